//! Uploads and appenders on the local disk.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::MetadataExt as _;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lane::briefly;
use super::paths::{Slot, failed, open_in};
use super::{blocking, open_regular, permission_bits, status};
use crate::{Appender, Error, ErrorKind, Location, OrMissing, Result, Upload, UploadOptions};

/// Chunks are gathered up to this size, so that a small file costs one hop to a blocking thread.
const BATCH_BYTES: usize = 1 << 20;
/// How many full batches may wait for the disk.
const BACKLOG: u32 = 2;

/// Chunks that wait to be written in one go.
#[derive(Default)]
struct Batch {
    chunks: Vec<Bytes>,
    bytes: usize,
}

impl Batch {
    /// Answers whether the batch is now full.
    fn push(&mut self, chunk: Bytes) -> bool {
        self.bytes += chunk.len();
        self.chunks.push(chunk);
        self.bytes >= BATCH_BYTES
    }

    fn write_to(&self, mut file: &File) -> io::Result<()> {
        let chunks = self.chunks.iter().filter(|chunk| !chunk.is_empty());
        let mut slices: Vec<_> = chunks.map(|chunk| IoSlice::new(chunk)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match file.write_vectored(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub(super) struct LocalUpload {
    staged: Arc<Mutex<StagedFile>>,
    batch: Batch,
    /// Full batches, which are written while this one fills.
    behind: Arc<Mutex<Backlog>>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Backlog {
    batches: VecDeque<(Batch, OwnedSemaphorePermit)>,
    has_thread: bool,
    failure: Option<Error>,
}

/// Writes until no batch waits, so that no thread idles on an upload that stalls.
fn work_off(backlog: &Mutex<Backlog>, staged: &Mutex<StagedFile>) {
    loop {
        let mut waiting = backlog.lock();
        let next = waiting.batches.pop_front();
        waiting.has_thread = next.is_some();
        let Some((batch, _room)) = next else { return };
        if waiting.failure.is_none() {
            drop(waiting);
            let mut staged = staged.lock();
            let written = staged.write(batch).map(drop);
            backlog.lock().failure = written.err().map(failed(&staged.at));
        }
    }
}

struct StagedFile {
    at: Location,
    target: Slot,
    options: UploadOptions,
    /// The user and group of the file that is replaced.
    replaces: Option<(u32, u32)>,
    /// Made by the first write.
    file: Option<File>,
    length: u64,
}

impl StagedFile {
    fn name(&self) -> &OsStr {
        self.options.staged_name.as_ref()
    }

    fn write(&mut self, batch: Batch) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let (flags, mode) =
                    (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, self.options.mode);
                let file = open_in(&self.target.folder, self.name(), flags, mode.for_file(0))?;
                // Only root may keep the user, and only a member the group.
                if let Some((user, group)) = self.replaces {
                    let _ = fchown(&file, Some(user), Some(group))
                        .or_else(|_| fchown(&file, None, Some(group)));
                }
                self.set_exact_mode(&file)?;
                file
            }
        };
        let file = self.file.insert(file);
        #[cfg(target_os = "linux")]
        if batch.bytes == BATCH_BYTES {
            super::ext4::reserve(file, self.length, BATCH_BYTES as u64);
        }
        self.length += batch.bytes as u64;
        batch.write_to(file)?;
        Ok(file)
    }

    fn set_exact_mode(&self, file: &File) -> io::Result<()> {
        let exact = self.options.mode.exact().map(permission_bits);
        Ok(exact.map_or(Ok(()), |mode| rustix::fs::fchmod(file, mode))?)
    }

    fn commit(&mut self, last: Batch) -> io::Result<()> {
        // Otherwise a power cut could lose the old bytes before the new ones are on disk.
        let must_sync = self.replaces.is_some() || self.options.is_durable;
        #[cfg(target_os = "linux")]
        if self.file.is_none() && !must_sync {
            let fill = |file: &File| self.set_exact_mode(file).and_then(|()| last.write_to(file));
            if super::ext4::create_whole(&self.target, self.options.mode.for_file(0), fill) {
                return Ok(());
            }
        }
        let file = self.write(last)?;
        if must_sync {
            file.sync_data()?;
        }
        // NFS may report a full disk only now.
        self.file.take().map_or(Ok(()), nix::unistd::close)?;
        self.target.take_from(&self.target.folder, self.name(), self.options.condition)?;
        if self.options.is_durable { self.target.sync_folder() } else { Ok(()) }
    }
}

impl LocalUpload {
    pub fn start(at: &Location, mut options: UploadOptions) -> Result<Self> {
        let (target, found) = Slot::look(at, true)?;
        let replaced = found.map_err(failed(at)).or_missing()?;
        options.mode = options.mode_over(at, replaced.as_ref().map(status::from).as_ref())?;
        let replaces = replaced.map(|old| (old.uid(), old.gid()));
        let staged =
            StagedFile { at: at.clone(), target, options, replaces, file: None, length: 0 };
        Ok(Self {
            staged: Arc::new(Mutex::new(staged)),
            batch: Batch::default(),
            behind: Arc::default(),
            room: Arc::new(Semaphore::new(BACKLOG as usize)),
        })
    }

    async fn room_for(&self, batches: u32) -> Result<OwnedSemaphorePermit> {
        let room = self.room.clone().acquire_many_owned(batches).await;
        let room = room.map_err(|closed| Error::new(ErrorKind::Other, closed.to_string()));
        self.behind.lock().failure.clone().map_or(room, Err)
    }

    /// Does `work` on the staged file, with what waits to be written.
    async fn with_batch(
        &mut self,
        work: impl FnOnce(&mut StagedFile, Batch) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let (staged, batch) = (self.staged.clone(), std::mem::take(&mut self.batch));
        briefly(move || {
            let mut staged = staged.lock();
            work(&mut staged, batch).map_err(failed(&staged.at))
        })
        .await
    }

    async fn catch_up(&self) -> Result<()> {
        self.room_for(BACKLOG).await.map(drop)
    }
}

#[async_trait]
impl Upload for LocalUpload {
    /// Batches are all of one size, so that the system can cache the file in large pages.
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while self.batch.push(bytes.split_to(bytes.len().min(BATCH_BYTES - self.batch.bytes))) {
            let room = self.room_for(1).await?;
            let mut backlog = self.behind.lock();
            backlog.batches.push_back((std::mem::take(&mut self.batch), room));
            if !std::mem::replace(&mut backlog.has_thread, true) {
                let (backlog, staged) = (self.behind.clone(), self.staged.clone());
                tokio::task::spawn_blocking(move || work_off(&backlog, &staged));
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.catch_up().await?;
        self.with_batch(|staged, batch| staged.write(batch)?.sync_data()).await
    }

    async fn commit(&mut self) -> Result<()> {
        self.catch_up().await?;
        self.with_batch(StagedFile::commit).await
    }

    async fn abort(&mut self) -> Result<()> {
        // How the last write went no longer matters.
        drop(self.catch_up().await);
        let removed = self.with_batch(|staged, _| {
            staged.file = None;
            staged.target.folder.remove_file(staged.name())
        });
        removed.await.or_missing().map(drop)
    }
}

pub(super) struct LocalAppender {
    at: Location,
    file: Arc<File>,
    initial_length: u64,
    batch: Batch,
}

impl LocalAppender {
    pub fn open(at: &Location, create: bool) -> Result<Self> {
        let slot = Slot::follow(at, create)?;
        let creation = if create { OFlags::CREATE | OFlags::EXCL } else { OFlags::empty() };
        let (file, _) = open_regular(&slot, OFlags::WRONLY | OFlags::APPEND | creation, at)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::busy(at),
            TryLockError::Error(error) => failed(at)(error),
        })?;
        // The last holder may have renamed the file just before it let go.
        let opened = file.metadata().map_err(failed(at))?;
        let named = slot.folder.symlink_metadata(&slot.name).map_err(failed(at))?;
        if (opened.dev(), opened.ino()) != (named.dev(), named.ino()) {
            return Err(Error::busy(at));
        }
        if create {
            slot.sync_folder().map_err(failed(at))?;
        }
        let (file, batch) = (Arc::new(file), Batch::default());
        Ok(Self { at: at.clone(), file, initial_length: opened.len(), batch })
    }

    async fn write_batch(&mut self, then: fn(&File) -> io::Result<()>) -> Result<()> {
        let (file, at, batch) =
            (self.file.clone(), self.at.clone(), std::mem::take(&mut self.batch));
        blocking(move || batch.write_to(&file).and_then(|()| then(&file)).map_err(failed(&at)))
            .await
    }
}

#[async_trait]
impl Appender for LocalAppender {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if self.batch.push(bytes) { self.write_batch(|_| Ok(())).await } else { Ok(()) }
    }

    async fn sync(&mut self) -> Result<()> {
        self.write_batch(File::sync_data).await
    }

    async fn close(&mut self, _at: &Location) -> Result<()> {
        self.write_batch(File::unlock).await
    }
}
