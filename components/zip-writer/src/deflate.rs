//! The task that deflates: a body into an entry with its records, or one part of a large entry.

use std::cell::RefCell;
use std::ops::Range;

use flate2::{Compress, Compression, FlushCompress, Status};
use howdah_sdk::io::{self, CHUNK, Reader, Sink, fill};
use howdah_sdk::tasks::{self, Work};
use howdah_sdk::{Body, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use zip_format::entry::Layout;
use zip_format::write::NewEntry;
use zip_format::{DEFLATED, HAS_DESCRIPTOR, STORED};

#[derive(Deserialize, Serialize)]
pub enum Packing<R = Request> {
    /// Answers the entry's layout, and whether its local header is zip64.
    Entry(R),
    /// The first `overlap` bytes of the input end the part before.
    Part { level: u32, overlap: usize },
}

#[derive(Deserialize, Serialize)]
pub struct Request {
    pub name: String,
    /// Seconds since 1970.
    pub modified: i64,
    pub mode: u16,
    pub may_be_huge: bool,
    pub level: u32,
}

impl Request {
    pub fn entry(&self, layout: Layout, is_zip64: bool) -> NewEntry<'_> {
        NewEntry { name: &self.name, modified: self.modified, mode: self.mode, is_zip64, layout }
    }

    /// An entry whose lengths and CRC follow its data.
    pub fn streamed(&self) -> NewEntry<'_> {
        let layout = Layout { method: DEFLATED, flags: HAS_DESCRIPTOR, ..Layout::default() };
        self.entry(layout, self.may_be_huge)
    }
}

/// Kept between tasks, because making them costs more than deflating a small entry.
struct Tools {
    compress: Compress,
    chunk: Vec<u8>,
    packed: Vec<u8>,
}

thread_local! {
    static TOOLS: RefCell<Option<Tools>> = const { RefCell::new(None) };
}

pub fn run(mut work: Work) -> Result<serde_json::Value> {
    let packing: Packing = work.request()?;
    let (Packing::Entry(Request { level, .. }) | Packing::Part { level, .. }) = packing;
    let mut body = work.outputs.pop().ok_or_else(|| Error::bug("an entry has no output"))?;
    let source = work.input.unwrap_or_else(io::empty);
    let outcome = TOOLS.with_borrow_mut(|tools| {
        let tools = tools.get_or_insert_with(|| Tools {
            compress: Compress::new(Compression::new(level), false),
            chunk: vec![0; CHUNK],
            packed: Vec::new(),
        });
        tools.compress.reset();
        let input = &mut Reader::new(&source);
        match packing {
            Packing::Entry(request) => tasks::reply(tools.write_entry(&request, input, &mut body)?),
            Packing::Part { overlap, .. } => {
                tasks::reply(tools.write_part(overlap, input, &mut body)?)
            }
        }
    });
    Body::finish(body, outcome.as_ref().map(drop));
    outcome
}

impl Tools {
    fn write_entry(
        &mut self,
        request: &Request,
        input: &mut Reader,
        body: &mut Body,
    ) -> Result<(Layout, bool)> {
        let mut filled = self.pack_next(input)?;
        if filled < CHUNK {
            return self.write_whole(request, filled, body).map(|layout| (layout, false));
        }

        let mut entry = request.streamed();
        body.put(&entry.local_header())?;
        let mut crc = crc32fast::Hasher::new();
        loop {
            crc.update(&self.chunk[..filled]);
            body.put(&self.packed)?;
            if filled < CHUNK {
                break;
            }
            filled = self.pack_next(input)?;
        }
        let (length, compressed_length) = (self.compress.total_in(), self.compress.total_out());
        entry.layout = Layout { crc32: crc.finalize(), length, compressed_length, ..entry.layout };
        body.put(&entry.data_descriptor())?;
        Ok((entry.layout, entry.is_zip64))
    }

    /// An entry that fits one chunk needs no descriptor, and is stored if deflate gains nothing.
    fn write_whole(&self, request: &Request, length: usize, body: &mut Body) -> Result<Layout> {
        let plain = &self.chunk[..length];
        let (method, data) =
            if self.packed.len() < length { (DEFLATED, &self.packed[..]) } else { (STORED, plain) };
        let layout = Layout {
            method,
            crc32: crc32fast::hash(plain),
            length: length as u64,
            compressed_length: data.len() as u64,
            ..Layout::default()
        };
        body.put(&[&request.entry(layout, false).local_header(), data].concat())?;
        Ok(layout)
    }

    fn write_part(&mut self, overlap: usize, input: &mut Reader, body: &mut Body) -> Result<()> {
        let filled = fill(input, &mut self.chunk)?;
        if overlap > 0 {
            self.compress.set_dictionary(&self.chunk[..overlap]).map_err(Error::bug)?;
        }
        self.pack(overlap..filled, FlushCompress::Sync)?;
        match body.put(&self.packed) {
            // The entry has failed, and its own error says why.
            Err(error) if error.kind == ErrorKind::Cancelled => Ok(()),
            put => put,
        }
    }

    /// Reads a chunk and deflates it. A chunk that is not full ends the stream.
    fn pack_next(&mut self, input: &mut Reader) -> Result<usize> {
        let filled = fill(input, &mut self.chunk)?;
        let flush = if filled < CHUNK { FlushCompress::Finish } else { FlushCompress::None };
        self.pack(0..filled, flush).map(|()| filled)
    }

    /// Deflates a range of `chunk` into `packed`.
    fn pack(&mut self, range: Range<usize>, flush: FlushCompress) -> Result<()> {
        let mut rest = &self.chunk[range];
        self.packed.clear();
        loop {
            self.packed.reserve(rest.len() + 1024);
            let before = self.compress.total_in();
            let status =
                self.compress.compress_vec(rest, &mut self.packed, flush).map_err(Error::bug)?;
            rest = &rest[(self.compress.total_in() - before) as usize..];
            // A flush is complete only once it leaves room unused.
            let is_flushed = rest.is_empty() && self.packed.len() < self.packed.capacity();
            if status == Status::StreamEnd || (is_flushed && flush != FlushCompress::Finish) {
                return Ok(());
            }
        }
    }
}
