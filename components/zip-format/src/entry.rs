//! The central directory's record of one entry.

use std::io::{BufRead, Read};

use howdah_sdk::Result;
use howdah_sdk::charset::Charset;
use serde::{Deserialize, Serialize};

use crate::fields::Fields;
use crate::{CENTRAL_HEADER, IN_ZIP64, UNIX_TIME_FIELD, UTF8_NAME, ZIP64_FIELD, corrupt, time};

const HEADER_LENGTH: usize = 46;
const NTFS_FIELD: u16 = 0x000A;
const OLD_UNIX_FIELD: u16 = 0x5855;
const UNICODE_PATH_FIELD: u16 = 0x7075;
const AES_FIELD: u16 = 0x9901;
/// The method of an entry whose real method is in its AES field.
const AES_METHOD: u16 = 99;
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

/// What it takes to extract an entry.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Layout {
    /// Of the local header, from the start of the file.
    pub offset: u64,
    pub compressed_length: u64,
    pub length: u64,
    pub crc32: u32,
    pub method: u16,
    pub flags: u16,
    pub dos_time: u16,
    pub aes: Option<Aes>,
}

/// WinZip's AES parameters.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Aes {
    /// AE-2 leaves the CRC out.
    pub has_crc: bool,
    /// 1, 2 or 3, for keys of 128, 192 or 256 bits.
    pub strength: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
}

#[derive(Debug)]
pub struct Entry {
    /// Decoded, with `\` as `/`, and otherwise unchecked. The error holds a lossy spelling.
    pub name: Result<String, String>,
    pub kind: Kind,
    /// Seconds since 1970.
    pub modified: Option<i64>,
    pub layout: Layout,
}

/// Reads records one after another.
pub struct Entries<'a, R> {
    input: R,
    base: u64,
    name_encoding: Option<&'a Charset>,
    record: Vec<u8>,
}

impl<'a, R: BufRead> Entries<'a, R> {
    /// `input` is the central directory; `base` is the length of any stub.
    pub fn new(input: R, base: u64, name_encoding: Option<&'a Charset>) -> Self {
        Self { input, base, name_encoding, record: Vec::new() }
    }

    pub fn read(&mut self) -> Result<Option<Entry>> {
        self.record.clear();
        self.input.by_ref().take(HEADER_LENGTH as u64).read_to_end(&mut self.record)?;
        // A digital signature may close the directory.
        if self.record.is_empty() || self.record.starts_with(b"PK\x05\x05") {
            return Ok(None);
        }
        let mut lengths = Fields(self.record.get(28..34).unwrap_or_default());
        let rest: u64 = std::iter::from_fn(|| lengths.u16()).map(u64::from).sum();
        self.input.by_ref().take(rest).read_to_end(&mut self.record)?;
        self.parse().map(Some).ok_or_else(|| corrupt("its directory is damaged"))
    }

    fn parse(&self) -> Option<Entry> {
        let mut fields = Fields(&self.record);
        fields.signature(CENTRAL_HEADER)?;
        let (_, system, _) = (fields.u8()?, fields.u8()?, fields.u16()?);
        let (flags, method) = (fields.u16()?, fields.u16()?);
        let (dos_time, dos_date, crc32) = (fields.u16()?, fields.u16()?, fields.u32()?);
        let (compressed_length, length) = (fields.u32()?.into(), fields.u32()?.into());
        let (name_length, extra_length, comment_length) =
            (fields.u16()?, fields.u16()?, fields.u16()?);
        let (_, attributes, offset) = (fields.u32()?, fields.u32()?, fields.u32()?.into());
        let raw_name = fields.bytes(name_length.into())?;
        let extra = Fields(fields.bytes(extra_length.into())?);
        fields.bytes(comment_length.into())?;

        let mut layout =
            Layout { offset, compressed_length, length, crc32, method, flags, dos_time, aes: None };
        let dos_modified = time::from_dos(dos_date, dos_time);
        let (mut modified, mut unicode_name) = (None, None);
        for (id, block) in extra.blocks() {
            match id {
                ZIP64_FIELD => widen(&mut layout, block)?,
                AES_FIELD if method == AES_METHOD => read_aes(&mut layout, block)?,
                UNICODE_PATH_FIELD => unicode_name = unicode_path(block, raw_name),
                _ => modified = modified.or(extra_time(id, block, dos_modified)),
            }
        }
        layout.offset = layout.offset.checked_add(self.base)?;

        let name = unicode_name.or_else(|| self.decode(raw_name, flags));
        let name = name
            .map(|name| name.replace('\\', "/"))
            .ok_or_else(|| String::from_utf8_lossy(raw_name).into());
        let kind = kind(name.as_deref().unwrap_or_default(), system, attributes, layout.length);
        Some(Entry { name, kind, modified: modified.or(dos_modified), layout })
    }

    fn decode(&self, raw: &[u8], flags: u16) -> Option<String> {
        match (std::str::from_utf8(raw), self.name_encoding) {
            (Ok(name), None) => Some(name.into()),
            (Ok(name), _) if flags & UTF8_NAME != 0 => Some(name.into()),
            (_, Some(charset)) => charset.decode(raw),
            (_, None) => Charset::cp437().decode(raw),
        }
    }
}

/// Anything with data is a file: what was zipped from a pipe has the mode of a pipe.
fn kind(name: &str, system: u8, attributes: u32, length: u64) -> Kind {
    const UNIX_SYSTEMS: [u8; 2] = [3, 19];
    const DOS_FOLDER: u32 = 0x10;
    let unix_type = if UNIX_SYSTEMS.contains(&system) { attributes >> 16 & 0o170_000 } else { 0 };
    let is_folder = name.ends_with('/')
        || unix_type == 0o040_000
        || (unix_type == 0 && attributes & DOS_FOLDER != 0);
    match unix_type {
        0o120_000 => Kind::Link,
        _ if is_folder && length == 0 => Kind::Folder,
        _ => Kind::File,
    }
}

fn widen(layout: &mut Layout, mut block: Fields) -> Option<()> {
    for value in [&mut layout.length, &mut layout.compressed_length, &mut layout.offset] {
        if *value == IN_ZIP64 {
            *value = block.u64()?;
        }
    }
    Some(())
}

fn read_aes(layout: &mut Layout, mut block: Fields) -> Option<()> {
    let (version, _, strength) = (block.u16()?, block.u16()?, block.u8()?);
    layout.aes = Some(Aes { has_crc: version == 1, strength });
    layout.method = block.u16()?;
    Some(())
}

/// The field is stale, and void, if a tool renamed the entry without knowing of it.
fn unicode_path(mut block: Fields, raw_name: &[u8]) -> Option<String> {
    let is_current = block.u8()? == 1 && block.u32()? == crc32fast::hash(raw_name);
    String::from_utf8(block.0.to_vec()).ok().filter(|name| is_current && !name.is_empty())
}

fn extra_time(id: u16, mut block: Fields, dos_modified: Option<i64>) -> Option<i64> {
    // The Unix fields are signed, but tools go on past 2038, as the DOS date then shows.
    let unix = |raw: u32| match dos_modified {
        Some(dos) if dos > i32::MAX.into() => i64::from(raw),
        _ => i64::from(raw as i32),
    };
    match id {
        UNIX_TIME_FIELD if block.u8()? & 1 != 0 => block.u32().map(unix),
        OLD_UNIX_FIELD => block.u32().and(block.u32()).map(unix),
        NTFS_FIELD => {
            block.u32()?;
            let (_, mut times) = block.blocks().find(|(tag, _)| *tag == 1)?;
            Some((times.u64()? / 10_000_000) as i64 - SECONDS_FROM_1601_TO_1970)
        }
        _ => None,
    }
}
