//! Extracting entries in tasks. Neighbouring small entries share one task and one ranged read.

use std::cell::RefCell;
use std::io::{self, BufRead, Read, Take};

use howdah_sdk::io::{CHUNK, Reader, Sink, fill};
use howdah_sdk::tasks::{self, Task, Work};
use howdah_sdk::{Body, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use zip_format::entry::Layout;
use zip_format::{LOCAL_HEADER, LOCAL_HEADER_LENGTH, corrupt};

use crate::archive::{Archive, Member};
use crate::decrypt::Decrypted;
use crate::settings::Settings;
use crate::{decompress, decrypt};

const BATCH_ENTRIES: usize = 128;
const BATCH_BYTES: u64 = 1 << 20;
/// Reading through a gap this small is cheaper than another request.
const MAX_GAP: u64 = 16 * 1024;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK]);
}

#[derive(Deserialize, Serialize)]
struct Batch<M> {
    archive: String,
    password: Option<String>,
    members: M,
}

pub fn batches(mut members: &[Member]) -> impl Iterator<Item = &[Member]> {
    std::iter::from_fn(move || {
        let mut bytes = members.first()?.layout.length;
        let joining = members.windows(2).take(BATCH_ENTRIES - 1).take_while(|pair| {
            let gap = pair[1].layout.offset.checked_sub(pair[0].limit);
            bytes = bytes.saturating_add(pair[1].layout.length);
            bytes <= BATCH_BYTES && gap.is_some_and(|gap| gap <= MAX_GAP)
        });
        let count = 1 + joining.count();
        members.split_off(..count)
    })
}

/// With no `bodies` the entries are only checked, and the task's reply lists their faults.
pub fn spawn(
    archive: &Archive,
    members: &[Member],
    settings: &Settings,
    bodies: Vec<Body>,
) -> Result<Task> {
    let (start, end) = (members[0].range().start, members[members.len() - 1].range().end);
    let batch =
        Batch { archive: archive.url.clone(), password: settings.password.clone(), members };
    tasks::spawn(&batch, Some(archive.file.read(start, end - start)), bodies)
}

pub fn run_batch(work: Work) -> Result<Vec<Error>> {
    let Batch::<Vec<Member>> { archive, password, members } = work.request()?;
    let source = work.input.ok_or_else(|| Error::bug("a batch has no input"))?;
    let (mut input, mut bodies) = (Reader::new(&source), work.outputs.into_iter());
    let (mut position, mut faults) =
        (members.first().map_or(0, |first| first.layout.offset), Vec::new());
    for member in &members {
        let mut body = bodies.next();
        let mut range = input.by_ref().take(member.limit - position);
        let outcome = skip(&mut range, member.layout.offset - position)
            .and_then(|()| extract(&mut range, &member.layout, password.as_deref(), body.as_mut()));
        position = member.limit - range.limit();
        let outcome = outcome.map_err(|error| match input.failure() {
            Some(lost) => lost.clone(),
            None => error.within(format_args!("{archive}: {}", member.name)),
        });
        match body {
            Some(body) => Body::finish(body, outcome.as_ref().copied()),
            None => faults.extend(outcome.err()),
        }
    }
    Ok(faults)
}

fn skip(input: &mut impl Read, length: u64) -> Result<()> {
    io::copy(&mut input.take(length), &mut io::sink())?;
    Ok(())
}

/// `input` starts at the local header, whose own lengths and CRC may be blank and are not used.
fn extract(
    input: &mut Take<impl BufRead>,
    layout: &Layout,
    password: Option<&str>,
    body: Option<&mut Body>,
) -> Result<()> {
    let mut header = [0; LOCAL_HEADER_LENGTH as usize];
    input.read_exact(&mut header)?;
    if !header.starts_with(LOCAL_HEADER) {
        return Err(corrupt("there is no entry where the directory says"));
    }
    let field = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
    skip(input, field(26) + field(28))?;
    if layout.compressed_length > input.limit() {
        return Err(corrupt("it overlaps the next entry"));
    }
    let mut data = Decrypted::new(input.take(layout.compressed_length), layout, password)?;
    let unpacked = BUFFER.with_borrow_mut(|buffer| unpack(&mut data, layout, buffer, body));
    unpacked.map_err(|error| match error.kind {
        ErrorKind::Corrupt => decrypt::with_password_doubt(error, layout),
        _ => error,
    })
}

/// The last chunk is held back until all is checked, so a small damaged entry gives no bytes.
fn unpack(
    data: &mut Decrypted<impl BufRead>,
    layout: &Layout,
    buffer: &mut [u8],
    mut body: Option<&mut Body>,
) -> Result<()> {
    let mut put = |bytes: &[u8]| body.as_mut().map_or(Ok(()), |body| body.put(bytes));
    let (mut crc, mut length) = (crc32fast::Hasher::new(), 0);
    let mut unpacked = decompress::open(&mut *data, layout)?;
    let last = loop {
        let filled = fill(&mut unpacked, buffer)
            .map_err(|error| Error::from(error).within("its data is damaged"))?;
        length += filled as u64;
        if length > layout.length {
            return Err(corrupt(format!(
                "it unpacks to more than the {} bytes that it declares",
                layout.length
            )));
        }
        crc.update(&buffer[..filled]);
        if filled < buffer.len() {
            break &buffer[..filled];
        }
        put(buffer)?;
    };
    drop(unpacked);
    data.authenticate()?;
    if length < layout.length {
        return Err(corrupt(format!(
            "it unpacks to {length} bytes, but declares {}",
            layout.length
        )));
    }
    let (found, wanted) = (crc.finalize(), layout.crc32);
    if found != wanted && layout.aes.is_none_or(|aes| aes.has_crc) {
        return Err(corrupt(format!(
            "wrong CRC: its data gives {found:08x}, but it declares {wanted:08x}"
        )));
    }
    put(last)
}
