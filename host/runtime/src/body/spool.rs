//! Scratch space that can be read many times.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use howdah_storage::local::{blocking, read_range};
use howdah_storage::{ByteStream, Error, Result};

use super::{Sink, Source};
use crate::job::{JobContext, Lease};

/// Up to this much waits in memory, so a small spool never touches the disk.
const IN_MEMORY_BYTES: usize = 256 * 1024;

/// Bytes in a file that has no name, followed by bytes in memory.
pub struct Spool {
    job: Arc<JobContext>,
    file: Option<Arc<File>>,
    file_length: u64,
    tail: Vec<u8>,
    leases: Arc<parking_lot::Mutex<Leases>>,
}

struct Leases {
    space: Lease,
    memory: Lease,
    descriptor: Lease,
}

struct Copied {
    bytes: Vec<u8>,
    _memory: Lease,
}

impl AsRef<[u8]> for Copied {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Spool {
    pub(crate) fn new(job: Arc<JobContext>) -> Self {
        let leases = Leases {
            space: job.budget.spool.empty_lease(),
            memory: job.budget.memory.empty_lease(),
            descriptor: job.account.open_files.empty_lease(),
        };
        Self { job, file: None, file_length: 0, tail: Vec::new(), leases: Arc::new(leases.into()) }
    }

    pub(crate) fn length(&self) -> u64 {
        self.file_length + self.tail.len() as u64
    }

    /// A range, cut at the end. It outlives the spool, and keeps the spool's space in use.
    pub(crate) fn pieces(&self, offset: u64, length: u64) -> Result<Vec<Piece>> {
        let end = offset.saturating_add(length).min(self.length());
        let in_tail = |position: u64| position.min(end).saturating_sub(self.file_length) as usize;
        let on_disk =
            self.file.clone().map(|file| Content::File(file, offset..end.min(self.file_length)));
        let bytes = &self.tail[in_tail(offset)..in_tail(end)];
        let _memory = self.job.budget.memory.lease(bytes.len() as u64)?;
        let in_memory = Content::Memory(Bytes::from_owner(Copied { bytes: bytes.into(), _memory }));
        let pieces = on_disk
            .into_iter()
            .chain([in_memory])
            .map(|content| Piece { content, _leases: Some(self.leases.clone()) });
        Ok(pieces.filter(|piece| piece.length() > 0).collect())
    }

    pub(crate) fn read(&self) -> Source {
        self.read_range(0, u64::MAX)
    }

    pub(crate) fn read_range(&self, offset: u64, length: u64) -> Source {
        match self.pieces(offset, length) {
            Ok(pieces) => Source::new(Piece::stream_all(pieces)),
            Err(error) => Source::new(stream::iter([Err(error)])),
        }
    }
}

#[async_trait]
impl Sink for Spool {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.leases.lock().space.grow(bytes.len() as u64)?;
        let tail_length = self.tail.len() + bytes.len();
        // Half of the memory is left for the copies that reading takes.
        if tail_length <= IN_MEMORY_BYTES
            && self.job.budget.memory.has_half_left_after(bytes.len() as u64)
            && self.leases.lock().memory.grow_to(tail_length as u64).is_ok()
        {
            self.tail.extend(&bytes);
            return Ok(());
        }
        self.leases.lock().descriptor.grow_to(1)?;
        let (file, state, offset) =
            (self.file.clone(), self.job.host.0.state.clone(), self.file_length);
        let tail = self.tail.clone();
        let file = blocking(move || {
            let failed = |error| Error::io(&error, "the spool in the state folder");
            let file = match file {
                Some(file) => file,
                None => Arc::new(tempfile::tempfile_in(state.folder("spool")?).map_err(failed)?),
            };
            file.write_all_at(&tail, offset).map_err(failed)?;
            file.write_all_at(&bytes, offset + tail.len() as u64).map_err(failed)?;
            Ok(file)
        });
        self.file = Some(file.await?);
        self.file_length += tail_length as u64;
        self.tail.clear();
        Ok(())
    }
}

/// Bytes that can be streamed any number of times.
#[derive(Clone)]
pub(crate) struct Piece {
    content: Content,
    _leases: Option<Arc<parking_lot::Mutex<Leases>>>,
}

#[derive(Clone)]
enum Content {
    Memory(Bytes),
    File(Arc<File>, Range<u64>),
}

impl Piece {
    pub fn of_file(file: Arc<File>, range: Range<u64>) -> Self {
        Self { content: Content::File(file, range), _leases: None }
    }

    pub fn length(&self) -> u64 {
        match &self.content {
            Content::Memory(bytes) => bytes.len() as u64,
            Content::File(_, range) => range.end.saturating_sub(range.start),
        }
    }

    /// Drops up to `bytes` from the front, and answers how many.
    pub fn advance(&mut self, bytes: u64) -> u64 {
        let dropped = bytes.min(self.length());
        match &mut self.content {
            Content::Memory(bytes) => drop(bytes.split_to(dropped as usize)),
            Content::File(_, range) => range.start += dropped,
        }
        dropped
    }

    /// Takes the next bytes off the front, on a thread that may block.
    pub fn take_blocking(&mut self, most: u64) -> Result<Bytes> {
        let length = most.min(self.length()) as usize;
        let taken = match &self.content {
            Content::Memory(bytes) => bytes.slice(..length),
            Content::File(file, range) => {
                let mut bytes = vec![0; length];
                let read = file.read_exact_at(&mut bytes, range.start);
                read.map(|()| bytes.into()).map_err(|error| Error::io(&error, "a spool"))?
            }
        };
        self.advance(length as u64);
        Ok(taken)
    }

    pub fn stream_all(pieces: Vec<Self>) -> ByteStream {
        let chunks = stream::iter(pieces).flat_map(|piece| {
            let chunks = match piece.content.clone() {
                Content::Memory(bytes) => stream::iter([Ok(bytes)]).boxed(),
                Content::File(file, range) => read_range(file, range, "a spool".into()),
            };
            chunks.inspect(move |_| {
                let _kept_while_streaming = &piece;
            })
        });
        chunks.boxed()
    }
}
