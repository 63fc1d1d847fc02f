//! A job's output and error documents: kept in the database, and read back a page at a time.

use std::sync::Arc;

use async_trait::async_trait;
use howdah_runtime::{
    Error, ErrorDocument, ErrorKind, Header, Output, ProgressReport, Result, Source, Summary,
};
use parking_lot::Mutex;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::App;
use crate::http::Status;

const PAGE_DOCUMENTS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// Documents go to the database in batches of this size.
const BATCH_BYTES: usize = 64 << 10;

/// How a job stands.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Outcome {
    pub status: Status,
    /// The same for a person.
    pub message: String,
    /// Of a failure: `{error, message, resolution, step, original}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub failure: Option<Value>,
    /// Of a success: `{routed, discarded, counts}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub summary: Option<Value>,
    /// `{files_total, bytes_total, files_done, bytes_done}`.
    #[schema(value_type = Object)]
    pub progress: Value,
}

impl Outcome {
    pub fn new(ended: Result<Summary, ErrorDocument>, progress: ProgressReport) -> Self {
        let so_far = Self::so_far(Status::Success, progress);
        match ended {
            Ok(summary) => Self { summary: Some(json!(summary)), ..so_far },
            Err(failure) => Self {
                status: Status::Failure,
                message: failure.to_string(),
                failure: Some(json!(failure)),
                ..so_far
            },
        }
    }

    pub fn so_far(status: Status, progress: ProgressReport) -> Self {
        let message = match status {
            Status::Submitted => "submitted",
            Status::Running => "running",
            _ => "done",
        };
        Self {
            status,
            message: message.into(),
            failure: None,
            summary: None,
            progress: json!(progress),
        }
    }

    pub fn error(&self) -> Option<Error> {
        serde_json::from_value(self.failure.clone()?).ok()
    }
}

/// A job, with one page of its documents.
#[derive(Serialize, ToSchema)]
pub(crate) struct Report {
    id: String,
    #[serde(flatten)]
    outcome: Outcome,
    /// The headers of the last step's messages.
    #[schema(value_type = Vec<Object>)]
    outputs: Vec<Box<RawValue>>,
    /// The error view and, last of all, what made the job fail.
    #[schema(value_type = Vec<Object>)]
    errors: Vec<Box<RawValue>>,
    /// If there are more documents: the `from` of the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<u32>,
}

/// Whether it is an error, and its JSON.
type Document = (bool, String);

impl Report {
    /// The page that `documents`, which start at the position `from`, begin with.
    pub fn new(
        id: &str,
        outcome: Outcome,
        from: u32,
        documents: impl IntoIterator<Item = Document>,
    ) -> Self {
        let mut report =
            Self { id: id.into(), outcome, outputs: Vec::new(), errors: Vec::new(), next: None };
        let mut bytes = 0;
        for (count, (is_error, text)) in documents.into_iter().enumerate() {
            if count == PAGE_DOCUMENTS || bytes > PAGE_BYTES {
                return Self { next: Some(from + count as u32), ..report };
            }
            bytes += text.len();
            (if is_error { &mut report.errors } else { &mut report.outputs })
                .extend(RawValue::from_string(text));
        }
        report
            .errors
            .extend(report.outcome.failure.iter().flat_map(serde_json::value::to_raw_value));
        report
    }

    pub fn read(
        database: &Connection,
        id: &str,
        outcome: Outcome,
        from: u32,
    ) -> rusqlite::Result<Self> {
        let mut select = database.prepare_cached("SELECT is_error, json FROM documents WHERE job = ? AND position >= ? ORDER BY position")?;
        let mut fault = Ok(());
        let rows = select.query_map(params![id, from], |row| row.try_into())?;
        let report = Self::new(
            id,
            outcome,
            from,
            rows.map_while(|row| row.map_err(|error| fault = Err(error)).ok()),
        );
        fault.map(|()| report)
    }
}

/// Takes one job's documents.
#[derive(Clone)]
pub(super) struct Results {
    app: Arc<App>,
    id: Arc<str>,
    limit: u64,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// How many documents came before `batch`.
    stored: u32,
    batch: Vec<Document>,
    batch_bytes: usize,
    bytes: u64,
}

impl Results {
    pub fn new(app: &Arc<App>, id: &str, limit: u64) -> Self {
        Self { app: app.clone(), id: id.into(), limit, state: Arc::default() }
    }

    pub fn add(&self, is_error: bool, document: &impl Serialize) -> Result<()> {
        let (text, mut state) =
            (serde_json::to_string(document).unwrap_or_default(), self.state.lock());
        if state.bytes + text.len() as u64 > self.limit {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the limit `max-results` of {} is reached", self.limit),
            )
            .fix(
                "Run it by name, which streams its output, or raise `max-results` under [server].",
            ));
        }
        if state.batch_bytes >= BATCH_BYTES {
            let batch = std::mem::take(&mut state.batch);
            (state.stored, state.batch_bytes) = (state.stored + self.store(state.stored, batch), 0);
        }
        state.bytes += text.len() as u64;
        state.batch_bytes += text.len();
        state.batch.push((is_error, text));
        Ok(())
    }

    /// Answers how many there were.
    fn store(&self, start: u32, documents: Vec<Document>) -> u32 {
        let (id, count) = (self.id.clone(), documents.len() as u32);
        self.app.database.note(move |database| {
            let mut insert =
                database.prepare_cached("INSERT INTO documents VALUES (?, ?, ?, ?)")?;
            (start..).zip(documents).try_for_each(|(position, (is_error, text))| {
                insert.execute(params![&*id, position, is_error, text]).map(drop)
            })
        });
        count
    }

    /// Stores the rest, and answers the bytes of all.
    pub fn finish(&self) -> u64 {
        let state = self.state.lock();
        self.store(state.stored, state.batch.clone());
        state.bytes
    }

    /// The first page, once the job has ended. A small one needs no database.
    pub async fn report(&self, outcome: Outcome) -> Result<Report> {
        let id = self.id.clone();
        let State { stored, batch, .. } = std::mem::take(&mut *self.state.lock());
        if stored == 0 {
            return Ok(Report::new(&id, outcome, 0, batch));
        }
        self.app.database.read(move |database| Report::read(database, &id, outcome, 0)).await
    }
}

/// A body is read to its end, so that a damaged one is noticed, and is not kept.
#[async_trait]
impl Output for Results {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        let mut headers = Vec::new();
        headers.message(header, body).await?;
        let stored = self.state.lock().stored;
        headers.iter().try_for_each(|header| self.add(false, header))?;
        if self.state.lock().stored > stored {
            // A job goes no faster than its documents are stored.
            self.app.database.read(|_| Ok(())).await?;
        }
        Ok(())
    }
}
