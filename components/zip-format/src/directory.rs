//! Finding the central directory from the end of an archive.

use std::io::Read;

use howdah_sdk::io::Reader;
use howdah_sdk::storage::File;
use howdah_sdk::{Error, ErrorKind, Result};

use crate::fields::Fields;
use crate::{CENTRAL_HEADER, END, END64, END64_LOCATOR, LOCAL_HEADER, corrupt};

const LOCATOR_LENGTH: u64 = 20;
const END64_LENGTH: u64 = 56;
/// First the end records with the longest comment, then as much junk as a transfer may add.
const TAIL_LENGTHS: [u64; 2] = [66 * 1024, 1024 * 1024];
/// Each false end record can cost a request.
const MAX_CANDIDATES: usize = 64;

/// Bytes that can be read at any offset.
pub trait RandomAccess {
    fn length(&self) -> u64;
    /// Fewer bytes only at the end.
    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>>;
}

impl RandomAccess for File {
    fn length(&self) -> u64 {
        File::length(self)
    }

    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Reader::new(&self.read(offset, length)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Where the central directory is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Directory {
    pub start: u64,
    pub length: u64,
    /// The length of a stub that the archive's own offsets do not count.
    pub base: u64,
    /// Without zip64 some tools let this wrap at 65,536, so it is no limit on what to read.
    pub declared_entries: u64,
    is_zip64: bool,
}

impl Directory {
    pub fn find(file: &impl RandomAccess) -> Result<Self> {
        let mut fault = None;
        let mut tail = Tail { file, start: file.length(), bytes: Vec::new() };
        for length in TAIL_LENGTHS {
            let start = file.length().saturating_sub(length);
            if start == tail.start {
                break;
            }
            tail = Tail { file, start, bytes: file.read_at(start, length)? };
            let windows = tail.bytes.windows(END.len()).enumerate().rev();
            for (position, _) in windows.filter(|(_, window)| window == END).take(MAX_CANDIDATES) {
                match tail.directory_ending_at(start + position as u64) {
                    Ok(Some(directory)) => return Ok(directory),
                    Err(error) if error.kind != ErrorKind::Corrupt => return Err(error),
                    other => fault = fault.or(other.err()),
                }
            }
        }
        Err(match fault {
            Some(fault) => fault,
            None if tail.starts_with(0, LOCAL_HEADER)? => truncated(),
            None => Error::new(
                ErrorKind::Corrupt,
                if file.length() == 0 {
                    "it is empty, so not a ZIP archive"
                } else {
                    "it is not a ZIP archive"
                },
                "Check that this is the right file, and that it was transferred as binary.",
            ),
        })
    }

    /// Checks the number of entries that were read against the end record.
    pub fn check_count(&self, found: u64) -> Result<()> {
        let declared = self.declared_entries;
        let has_overflowed =
            !self.is_zip64 && found > 0xFFFF && (declared == 0xFFFF || declared == found & 0xFFFF);
        if found == declared || has_overflowed {
            return Ok(());
        }
        Err(corrupt(format!("its directory has {found} entries but declares {declared}")))
    }
}

fn truncated() -> Error {
    Error::new(
        ErrorKind::Corrupt,
        "the archive is truncated: it has no directory at its end",
        "Wait until its transfer is complete, or send it again.",
    )
}

/// The end of a file, which holds most of what is looked at.
struct Tail<'a, F> {
    file: &'a F,
    start: u64,
    bytes: Vec<u8>,
}

impl<F: RandomAccess> Tail<'_, F> {
    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let Some(skip) = offset.checked_sub(self.start) else {
            return self.file.read_at(offset, length);
        };
        let rest = &self.bytes[skip.min(self.bytes.len() as u64) as usize..];
        Ok(rest[..rest.len().min(length as usize)].to_vec())
    }

    fn starts_with(&self, offset: u64, signature: &[u8; 4]) -> Result<bool> {
        Ok(self.read_at(offset, 4)? == signature)
    }

    /// The directory of the end record at `position`, unless those bytes only look like one.
    fn directory_ending_at(&self, position: u64) -> Result<Option<Directory>> {
        let Some(end) =
            self.end64_before(position)?.or(parse_end(&self.read_at(position, 22)?, position))
        else {
            return Ok(None);
        };
        let Some(adjoining) = end.position.checked_sub(end.length) else { return Ok(None) };
        let mut start = None;
        // The directory adjoins its end record, or else junk lies between them.
        for candidate in [adjoining, end.offset] {
            let fits = candidate >= end.offset && candidate <= adjoining;
            if fits && (end.length == 0 || self.starts_with(candidate, CENTRAL_HEADER)?) {
                start = Some(candidate);
                break;
            }
        }
        let Some(start) = start else { return Ok(None) };
        if end.disk != 0 {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "it is the last part of a split archive",
                "Join the parts first, for example with zip -s 0.",
            ));
        }
        let base = start - end.offset;
        // A stub is no ZIP, so this directory belongs to an archive stored inside the real one.
        if base > 0 && self.starts_with(0, LOCAL_HEADER)? {
            return Err(if base % (1 << 32) == 0 { wrapped_offsets() } else { truncated() });
        }
        let EndRecord { length, entries: declared_entries, is_zip64, .. } = end;
        Ok(Some(Directory { start, length, base, declared_entries, is_zip64 }))
    }

    fn end64_before(&self, end: u64) -> Result<Option<EndRecord>> {
        let Some(locator) = end.checked_sub(LOCATOR_LENGTH) else { return Ok(None) };
        let Some(declared) = parse_locator(&self.read_at(locator, LOCATOR_LENGTH)?) else {
            return Ok(None);
        };
        // The declared position is wrong after a stub.
        for position in [locator.saturating_sub(END64_LENGTH), declared.min(locator)] {
            if let Some(record) = parse_end64(&self.read_at(position, END64_LENGTH)?, position) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn wrapped_offsets() -> Error {
    Error::new(
        ErrorKind::Corrupt,
        "it is over 4 GiB but lacks zip64 records, so its offsets have wrapped round",
        "Make it again with a tool that writes zip64, such as 7-Zip or Info-ZIP.",
    )
}

struct EndRecord {
    position: u64,
    disk: u32,
    entries: u64,
    length: u64,
    offset: u64,
    is_zip64: bool,
}

fn parse_end(bytes: &[u8], position: u64) -> Option<EndRecord> {
    let mut fields = Fields(bytes);
    fields.signature(END)?;
    let (disk, _) = (fields.u16()?.into(), fields.bytes(4)?);
    let (entries, length, offset) =
        (fields.u16()?.into(), fields.u32()?.into(), fields.u32()?.into());
    Some(EndRecord { position, disk, entries, length, offset, is_zip64: false })
}

/// The number of disks is ignored, because Windows writes 0 there.
fn parse_locator(bytes: &[u8]) -> Option<u64> {
    let mut fields = Fields(bytes);
    fields.signature(END64_LOCATOR)?;
    fields.u32()?;
    fields.u64()
}

fn parse_end64(bytes: &[u8], position: u64) -> Option<EndRecord> {
    let mut fields = Fields(bytes);
    fields.signature(END64)?;
    let (_, disk, _) = (fields.bytes(12)?, fields.u32()?, fields.bytes(12)?);
    let (entries, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    Some(EndRecord { position, disk, entries, length, offset, is_zip64: true })
}
