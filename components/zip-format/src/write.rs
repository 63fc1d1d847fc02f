//! Writing the records.

use crate::entry::Layout;
use crate::{
    CENTRAL_HEADER, DATA_DESCRIPTOR, END, END64, END64_LOCATOR, HAS_DESCRIPTOR, IN_ZIP64,
    LOCAL_HEADER, UNIX_TIME_FIELD, UTF8_NAME, ZIP64_FIELD, time,
};

/// Made on Unix, by a tool that knows version 4.5 of the format.
const MADE_BY: u16 = 3 << 8 | 45;
const REGULAR_FILE: u32 = 0o100_000;

macro_rules! put {
    ($out:expr; $($field:expr),+ $(,)?) => {{ $($out.extend_from_slice(&$field.to_le_bytes());)+ }};
}

/// An entry to be written. Its name is at most 65,535 bytes long.
pub struct NewEntry<'a> {
    pub name: &'a str,
    /// Seconds since 1970.
    pub modified: i64,
    pub mode: u16,
    /// Whether its local header has room for 64-bit lengths.
    pub is_zip64: bool,
    pub layout: Layout,
}

impl NewEntry<'_> {
    /// With a data descriptor, the lengths and the CRC are still 0.
    pub fn local_header(&self) -> Vec<u8> {
        let Layout { length, compressed_length, .. } = self.layout;
        let wide: &[u64] = if self.is_zip64 { &[length, compressed_length] } else { &[] };
        let mut out = LOCAL_HEADER.to_vec();
        let extra = self.put_shared_fields(&mut out, wide);
        out.extend([self.name.as_bytes(), &extra].concat());
        out
    }

    pub fn data_descriptor(&self) -> Vec<u8> {
        let Layout { crc32, length, compressed_length, .. } = self.layout;
        let mut out = DATA_DESCRIPTOR.to_vec();
        if self.is_zip64 || length.max(compressed_length) >= IN_ZIP64 {
            put!(out; crc32, compressed_length, length);
        } else {
            put!(out; crc32, compressed_length as u32, length as u32);
        }
        out
    }

    pub fn put_central_header(&self, out: &mut Vec<u8>) {
        let Layout { length, compressed_length, offset, .. } = self.layout;
        let wide = [length, compressed_length, offset];
        let is_wide = wide.iter().any(|value| *value >= IN_ZIP64);
        out.extend(CENTRAL_HEADER);
        put!(out; MADE_BY);
        let extra = self.put_shared_fields(out, if is_wide { &wide } else { &[] });
        put!(out; 0u16, 0u16, 0u16, (REGULAR_FILE | u32::from(self.mode & 0o777)) << 16, if is_wide { u32::MAX } else { offset as u32 });
        out.extend([self.name.as_bytes(), &extra].concat());
    }

    /// Writes what both headers have, and answers the extra fields, with `wide` as zip64 values.
    fn put_shared_fields(&self, out: &mut Vec<u8>, wide: &[u64]) -> Vec<u8> {
        let mut extra = Vec::new();
        if !wide.is_empty() {
            put!(extra; ZIP64_FIELD, 8 * wide.len() as u16);
            wide.iter().for_each(|value| put!(extra; value));
        }
        if let Ok(seconds) = i32::try_from(self.modified) {
            put!(extra; UNIX_TIME_FIELD, 5u16, 1u8, seconds);
        }
        let Layout { flags, method, crc32, length, compressed_length, .. } = self.layout;
        let version: u16 = if self.is_zip64 || !wide.is_empty() { 45 } else { 20 };
        let narrow = |value: u64| if wide.is_empty() { value as u32 } else { u32::MAX };
        let (date, time) = time::to_dos(self.modified);
        put!(out; version, flags & HAS_DESCRIPTOR | UTF8_NAME, method, time, date, crc32);
        put!(out; narrow(compressed_length), narrow(length), self.name.len() as u16, extra.len() as u16);
        extra
    }
}

/// The records that end an archive whose directory has `length` bytes from `offset`.
pub fn end_records(entries: u64, offset: u64, length: u64) -> Vec<u8> {
    let mut out = Vec::new();
    if entries >= 0xFFFF || offset.max(length) >= IN_ZIP64 {
        out.extend(END64);
        put!(out; 44u64, MADE_BY, 45u16, 0u32, 0u32, entries, entries, length, offset);
        out.extend(END64_LOCATOR);
        put!(out; 0u32, offset + length, 1u32);
    }
    let (entries, narrow) = (entries.min(0xFFFF) as u16, |value: u64| value.min(IN_ZIP64) as u32);
    out.extend(END);
    put!(out; 0u16, 0u16, entries, entries, narrow(length), narrow(offset), 0u16);
    out
}
