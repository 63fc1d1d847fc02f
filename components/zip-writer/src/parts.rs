//! Deflating one large entry on every core.
//!
//! Each part is packed with the bytes before it as its dictionary, and flushed to a byte boundary,
//! so the parts make one deflate stream when they are put end to end.

use std::collections::VecDeque;

use howdah_sdk::io::{CHUNK, Reader, Sink, fill, spool_of};
use howdah_sdk::storage::Upload;
use howdah_sdk::tasks::{self, Task};
use howdah_sdk::{Result, Source, job, pipe};
use zip_format::entry::Layout;

use crate::deflate::{Packing, Request};

/// Smaller entries keep the cores as busy by being packed side by side.
pub const LARGE_BYTES: u64 = 32 << 20;
/// As far as deflate looks back.
const WINDOW: usize = 32 * 1024;
/// On their way at once. Far more would fill the queue of tasks, and wait for each other.
const MOST_PARTS: usize = 64;
/// An empty block that is marked as the last.
const END_OF_STREAM: [u8; 2] = [3, 0];

/// Puts `body` into `upload` as an entry. Answers its layout, and how many bytes it takes.
pub fn write_entry(request: &Request, body: &Source, upload: &mut Upload) -> Result<(Layout, u64)> {
    let mut entry = request.streamed();
    let header = entry.local_header();
    upload.put(&header)?;

    let (mut input, mut crc) = (Reader::new(body), crc32fast::Hasher::new());
    let (mut packing, most) =
        (VecDeque::<(Source, Task)>::new(), MOST_PARTS.min(2 * job::cores() as usize));
    // A spool keeps a chunk in memory.
    let (mut chunk, mut overlap) = (vec![0; CHUNK], 0);
    let mut has_ended = false;
    while !has_ended {
        let end = overlap + fill(&mut input, &mut chunk[overlap..])?;
        has_ended = end < CHUNK;
        crc.update(&chunk[overlap..end]);
        entry.layout.length += (end - overlap) as u64;
        let part: Packing = Packing::Part { level: request.level, overlap };
        let (output, packed) = pipe();
        let plain = spool_of(&chunk[..end])?.read_all();
        packing.push_back((packed, tasks::spawn(&part, Some(plain), vec![output])?));
        chunk.copy_within(CHUNK - WINDOW.., 0);
        overlap = WINDOW;

        let due = if has_ended { packing.len() } else { packing.len().saturating_sub(most) };
        for (packed, task) in packing.drain(..due) {
            entry.layout.compressed_length += upload.take_all(&packed)?;
            tasks::join::<()>(task)?;
        }
    }
    entry.layout.compressed_length += END_OF_STREAM.len() as u64;
    entry.layout.crc32 = crc.finalize();
    let descriptor = entry.data_descriptor();
    upload.put(&[&END_OF_STREAM, &descriptor[..]].concat())?;
    let records = (header.len() + descriptor.len()) as u64;
    Ok((entry.layout, records + entry.layout.compressed_length))
}
