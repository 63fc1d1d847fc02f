//! Long lists, kept outside the instance's memory.

use std::io::BufRead;

use howdah_sdk::io::{CHUNK, Reader, Sink};
use howdah_sdk::{Error, Result, Source, Spool};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// JSON lines in a spool, so that their number costs no memory.
pub struct Lines {
    spool: Spool,
    unsent: Vec<u8>,
}

impl Lines {
    pub fn new() -> Self {
        Self { spool: Spool::new(), unsent: Vec::new() }
    }

    pub fn push(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.unsent, line).map_err(Error::bug)?;
        self.unsent.push(b'\n');
        if self.unsent.len() >= CHUNK { self.send() } else { Ok(()) }
    }

    pub fn length(&self) -> u64 {
        self.spool.length() + self.unsent.len() as u64
    }

    pub fn read(&mut self, offset: u64, length: u64) -> Result<Source> {
        self.send().map(|()| self.spool.read(offset, length))
    }

    fn send(&mut self) -> Result<()> {
        self.spool.put(&std::mem::take(&mut self.unsent))
    }
}

pub fn for_each_line<T: DeserializeOwned>(
    source: &Source,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let damaged =
        |fault| Error::invalid(format!("a manifest is damaged: {fault}"), "Plan the copy again.");
    Reader::new(source)
        .lines()
        .try_for_each(|line| take(serde_json::from_str(&line?).map_err(damaged)?))
}
