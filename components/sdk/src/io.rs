//! Sources and sinks, and `std::io` over them.

use std::io::{self, BufRead, Read, Write};

use crate::storage::Upload;
use crate::{Body, Error, Result, Source, Spool};

/// A size that makes the cost of a call to the host vanish and still fits the CPU's cache.
pub const CHUNK: usize = 256 * 1024;

/// Something that takes bytes.
pub trait Sink {
    fn put(&mut self, bytes: &[u8]) -> Result<()>;

    /// Moves the rest of a source and answers its length. The host's own sinks splice; any other
    /// is given each chunk as it comes.
    fn take_all(&mut self, source: &Source) -> Result<u64> {
        let mut moved = 0;
        loop {
            let chunk = source.read(CHUNK as u32)?;
            if chunk.is_empty() {
                return Ok(moved);
            }
            self.put(&chunk)?;
            moved += chunk.len() as u64;
        }
    }
}

macro_rules! sinks {
    ($($resource:ty),*) => {$(
        impl Sink for $resource {
            fn put(&mut self, bytes: &[u8]) -> Result<()> {
                bytes.chunks(4 * CHUNK).try_for_each(|chunk| self.write(chunk))
            }

            fn take_all(&mut self, source: &Source) -> Result<u64> {
                self.splice(source, u64::MAX)
            }
        }
    )*};
}
sinks!(Body, Spool, Upload);

/// `std::io::Write` for a sink. Each write is a call to the host, so buffer small ones.
pub struct Writer<'a, S: ?Sized>(pub &'a mut S);

impl<S: Sink + ?Sized> Write for Writer<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.put(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `std::io::BufRead` for a source.
pub struct Reader<'a> {
    source: &'a Source,
    chunk: Vec<u8>,
    consumed: usize,
    failure: Option<Error>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, chunk: Vec::new(), consumed: 0, failure: None }
    }

    /// The source's own error, which a decoder may have disguised as damaged data.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }
}

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.chunk.len() {
            let chunk = self.source.read(CHUNK as u32);
            self.chunk = chunk.inspect_err(|error| self.failure = Some(error.clone()))?;
            self.consumed = 0;
        }
        Ok(&self.chunk[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// Reads until `buffer` is full or the input ends, and answers how much was read.
pub fn fill(input: &mut (impl Read + ?Sized), buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..])? {
            0 => break,
            length => filled += length,
        }
    }
    Ok(filled)
}

impl Spool {
    /// Everything written so far.
    pub fn read_all(&self) -> Source {
        self.read(0, u64::MAX)
    }
}

/// A spool that holds `bytes`.
pub fn spool_of(bytes: &[u8]) -> Result<Spool> {
    let mut spool = Spool::new();
    spool.put(bytes)?;
    Ok(spool)
}

/// A source with no bytes.
pub fn empty() -> Source {
    Spool::new().read_all()
}
