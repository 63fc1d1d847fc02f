//! Jobs: those that run, and the record of those that have ended.

mod results;
pub(crate) mod routes;
pub(crate) mod streamed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_runtime::{
    CancellationToken, Error, ErrorDocument, ErrorKind, Job, JobBuilder, Output, Progress, Result,
};
use parking_lot::Mutex;
use rusqlite::params;
use serde_json::json;
use tokio::sync::watch;

use self::results::{Outcome, Results};
use crate::database::now;
use crate::http::Caller;
use crate::{App, callbacks};

/// What is kept of one tenant's ended jobs, and what each counts as beside its documents.
const KEPT_BYTES: i64 = 1 << 30;
const JOB_BYTES: i64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Jobs {
    live: Mutex<HashMap<String, Live>>,
    /// The bytes recorded since old jobs were last forgotten.
    growth: watch::Sender<u64>,
}

#[derive(Clone)]
struct Live {
    tenant: String,
    progress: Progress,
    cancel: CancellationToken,
    ended: CancellationToken,
}

impl Jobs {
    pub fn count(&self) -> usize {
        self.live.lock().len()
    }

    fn find(&self, caller: &Caller, id: &str) -> Option<Live> {
        self.live.lock().get(id).filter(|live| live.tenant == caller.tenant.name).cloned()
    }
}

/// A job that is checked, and has its place.
struct Admitted {
    app: Arc<App>,
    id: String,
    job: Job,
    live: Live,
    callback: Option<String>,
    results: Results,
}

impl Admitted {
    async fn new(caller: &Caller, job: JobBuilder, callback: Option<String>) -> Result<Self> {
        let (app, cancel) = (caller.app.clone(), caller.app.stopping.child_token());
        let job = job.cancel_on(&cancel).prepare().await?;
        let id = job.id().to_owned();
        let results = Results::new(&app, &id, caller.site.max_results);
        let errors = results.clone();
        let live = Live {
            tenant: caller.tenant.name.clone(),
            progress: job.progress(),
            cancel,
            ended: CancellationToken::new(),
        };
        Ok(Self {
            app,
            id,
            job: job.error_view(move |document| errors.add(true, document)),
            live,
            callback,
            results,
        })
    }

    /// The row that lets a restart tell of this job.
    fn row(&self) -> impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<()> + use<> {
        let row = (self.id.clone(), self.live.tenant.clone(), self.callback.clone());
        move |database| {
            database
                .prepare_cached("INSERT INTO jobs (id, tenant, callback) VALUES (?, ?, ?)")?
                .execute(row)
                .map(drop)
        }
    }

    /// Runs it in a task of its own, so that it is recorded whatever becomes of its request.
    fn start(self, mut output: impl Output + 'static) -> tokio::task::JoinHandle<Outcome> {
        let Self { app, id, job, live, callback, results } = self;
        app.jobs.live.lock().insert(id.clone(), live.clone());
        app.work.clone().spawn(async move {
            let started = Instant::now();
            let ended = job.run(&mut output).await;
            let progress = live.progress.report();
            app.metrics.count_job(ended.is_ok(), started.elapsed(), progress.bytes_done);
            let outcome = Outcome::new(ended, progress);
            if let Err(error) =
                record(&app, &id, &live.tenant, callback, &outcome, results.finish()).await
            {
                tracing::error!("the callback of the job {id} waits for the next start: {error}");
            }
            app.jobs.live.lock().remove(&id);
            live.ended.cancel();
            outcome
        })
    }
}

async fn record(
    app: &Arc<App>,
    id: &str,
    tenant: &str,
    callback: Option<String>,
    outcome: &Outcome,
    bytes: u64,
) -> Result<()> {
    let (key, mut document) = (id.to_owned(), json!(outcome));
    let text = document.to_string();
    let bytes = bytes + text.len() as u64;
    app.jobs.growth.send_modify(|growth| *growth += bytes);
    let end = move |database: &rusqlite::Connection| {
        let mut update = database
            .prepare_cached("UPDATE jobs SET ended = ?, bytes = ?, outcome = ? WHERE id = ?")?;
        update.execute(params![now(), bytes as i64, text, key]).map(drop)
    };
    let Some(name) = callback else {
        app.database.note(end);
        return Ok(());
    };
    document["id"] = id.into();
    callbacks::enqueue(app, tenant, &name, &document, end).await
}

/// Ends the jobs that the last run left. They are not run again, since an append would double.
pub(crate) async fn recover(app: &Arc<App>) -> Result<()> {
    let unfinished = app.database.read(|database| {
        let mut select =
            database.prepare("SELECT id, tenant, callback FROM jobs WHERE ended IS NULL")?;
        select
            .query_map([], |row| row.try_into())?
            .collect::<rusqlite::Result<Vec<(String, String, Option<String>)>>>()
    });
    let error =
        Error::new(ErrorKind::Cancelled, "the server was stopped before it recorded the job's end")
            .fix("See what the job wrote, and run it again if need be.");
    let outcome = Outcome::new(Err(ErrorDocument::from(error)), Default::default());
    for (id, tenant, callback) in unfinished.await? {
        record(app, &id, &tenant, callback, &outcome, 0).await?;
    }
    Ok(())
}

/// Forgets jobs by their age, and each tenant's oldest once it has too many.
pub(crate) async fn expire(app: Arc<App>) {
    const EXPIRED: &str = "DELETE FROM jobs WHERE rowid IN (SELECT number FROM (
        SELECT rowid AS number, ended, sum(bytes + ?2) OVER (PARTITION BY tenant ORDER BY rowid DESC) - bytes AS newer FROM jobs
    ) WHERE ended < ?1 OR (ended IS NOT NULL AND newer > ?3)) RETURNING id";
    loop {
        let keep = app.site().keep_jobs;
        app.database.note(move |database| {
            let (mut delete, oldest) =
                (database.prepare(EXPIRED)?, now().saturating_sub_unsigned(keep.as_secs()));
            let ids =
                delete.query_map([oldest, JOB_BYTES, KEPT_BYTES], |row| row.get::<_, String>(0))?;
            let mut documents = database.prepare("DELETE FROM documents WHERE job = ?")?;
            ids.collect::<rusqlite::Result<Vec<_>>>()?
                .iter()
                .try_for_each(|id| documents.execute([id]).map(drop))
        });
        app.jobs.growth.send_replace(0);
        let mut growth = app.jobs.growth.subscribe();
        let pause = tokio::time::timeout(
            keep.clamp(Duration::from_secs(1), Duration::from_secs(300)),
            async { drop(growth.wait_for(|bytes| *bytes > KEPT_BYTES as u64 / 4).await) },
        );
        if app.draining.run_until_cancelled(pause).await.is_none() {
            return;
        }
    }
}
