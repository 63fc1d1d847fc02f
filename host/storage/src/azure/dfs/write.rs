//! Uploads and appenders on ADLS Gen2. Parts are sent by position, and become part of the file
//! when it is flushed to their end.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Method;
use tokio_util::task::AbortOnDropHandle;

use super::DataLake;
use crate::azure::{PARALLEL, PART_BYTES};
use crate::http::{Buffer, Call, InFlight, Repeat};
use crate::staging::publish_by_rename;
use crate::{
    Appender, Backend, Condition, EntryKind, Error, ErrorKind, Location, Mode, OrMissing, Result,
    Upload, UploadOptions,
};

/// How long a dead appender keeps others out.
const LEASE: Duration = Duration::from_secs(30);

struct Parts {
    lake: DataLake,
    at: Location,
    lease: Option<String>,
    sent: u64,
    flushed: u64,
    buffer: Buffer,
    in_flight: InFlight,
}

impl Parts {
    fn new(lake: &DataLake, at: &Location, length: u64, lease: Option<String>) -> Self {
        Self {
            lake: lake.clone(),
            at: at.clone(),
            lease,
            sent: length,
            flushed: length,
            buffer: Buffer::default(),
            in_flight: InFlight::default(),
        }
    }

    fn call(&self, action: &str) -> Result<Call> {
        let call = self
            .lake
            .0
            .call(Method::PATCH, &self.at)
            .query("action", action)
            .query("position", self.sent.to_string());
        self.lease.iter().try_fold(call, |call, id| call.header("x-ms-lease-id", id))
    }

    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while let Some(part) = self.buffer.fill(&mut bytes, PART_BYTES) {
            self.send(part).await?;
        }
        Ok(())
    }

    async fn send(&mut self, part: Vec<Bytes>) -> Result<()> {
        let (call, lake, at) =
            (self.call("append")?.body(part), self.lake.clone(), self.at.clone());
        self.sent += call.body_length() as u64;
        self.in_flight
            .start(&self.lake.0.http, PARALLEL, async move {
                lake.0.ask(call, &at, Repeat::Harmless).await.map(drop)
            })
            .await
    }

    async fn flush(&mut self, is_last: bool) -> Result<()> {
        if !self.buffer.is_empty() {
            let part = self.buffer.take();
            self.send(part).await?;
        }
        self.in_flight.finish().await?;
        if self.sent > self.flushed || is_last {
            self.lake
                .0
                .ask(
                    self.call("flush")?.query("close", is_last.to_string()),
                    &self.at,
                    Repeat::Harmless,
                )
                .await?;
            self.flushed = self.sent;
        }
        Ok(())
    }
}

pub(super) struct LakeUpload {
    parts: Parts,
    target: Location,
    condition: Condition,
}

impl LakeUpload {
    pub async fn start(lake: &DataLake, at: &Location, options: UploadOptions) -> Result<Self> {
        let (staged, existing) =
            (at.sibling(&options.staged_name)?, lake.status(at).await.or_missing()?);
        let mode = options.mode_over(at, existing.as_ref())?;
        // Folders that a create makes on its way would get the same umask as the file.
        if let Some(folder) = at.parent().filter(|_| existing.is_none() && mode.exact().is_some()) {
            lake.make_directory(&folder, Mode::default()).await?;
        }
        match lake.create(&staged, "file", mode, mode.for_file(0)).await {
            // Nobody else has this name, so an earlier try of the same request made it.
            Err(error) if error.kind == ErrorKind::AlreadyExists => {}
            created => created.map_err(|mut error| {
                error.message = error.message.replace(staged.path(), at.path());
                error
            })?,
        }
        Ok(Self {
            parts: Parts::new(lake, &staged, 0, None),
            target: at.clone(),
            condition: options.condition,
        })
    }
}

#[async_trait]
impl Upload for LakeUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.parts.write(bytes).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.parts.flush(false).await
    }

    async fn commit(&mut self) -> Result<()> {
        self.parts.flush(true).await?;
        publish_by_rename(
            &self.parts.lake,
            &self.parts.at,
            &self.target,
            self.condition,
            Some(self.parts.sent),
        )
        .await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.in_flight = InFlight::default();
        self.parts.lake.delete(&self.parts.at, false).await.or_missing().map(drop)
    }
}

/// Holds a lease, without which two appenders' parts for one position could mix.
pub(super) struct LakeAppender {
    parts: Parts,
    initial_length: u64,
    release: Call,
    _renewing: AbortOnDropHandle<()>,
}

impl LakeAppender {
    pub async fn open(lake: &DataLake, at: &Location) -> Result<Self> {
        let id = uuid::Uuid::new_v4().to_string();
        let lease = |action| lake.0.call(Method::POST, at).header("x-ms-lease-action", action);
        let acquire = lease("acquire")?
            .header("x-ms-proposed-lease-id", &id)?
            .header("x-ms-lease-duration", LEASE.as_secs().to_string())?;
        let (renew, release) = (
            lease("renew")?.header("x-ms-lease-id", &id)?,
            lease("release")?.header("x-ms-lease-id", &id)?,
        );
        lake.0.ask(acquire, at, Repeat::Harmless).await?;
        let status = lake.status(at).await.and_then(|status| {
            if status.kind == EntryKind::File { Ok(status) } else { Err(Error::is_folder(at)) }
        });
        let status = match status {
            Ok(status) => status,
            Err(error) => return lake.0.ask(release, at, Repeat::Harmless).await.and(Err(error)),
        };
        let (client, file) = (lake.0.clone(), at.clone());
        let renewing = tokio::spawn(async move {
            loop {
                tokio::time::sleep(LEASE / 3).await;
                // If the lease is lost, the next part is refused.
                let _ = client.ask(renew.clone(), &file, Repeat::Harmless).await;
            }
        });
        let parts = Parts::new(lake, at, status.length, Some(id));
        Ok(Self {
            parts,
            initial_length: status.length,
            release,
            _renewing: AbortOnDropHandle::new(renewing),
        })
    }
}

#[async_trait]
impl Appender for LakeAppender {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.parts.write(bytes).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.parts.flush(false).await
    }

    async fn close(&mut self, _: &Location) -> Result<()> {
        self.parts.in_flight = InFlight::default();
        self.parts.lake.0.ask(self.release.clone(), &self.parts.at, Repeat::Never).await.map(drop)
    }
}
