//! The records of a ZIP archive, as PKWARE's APPNOTE defines them.

pub mod directory;
pub mod entry;
mod fields;
pub mod time;
pub mod write;

use howdah_sdk::{Error, ErrorKind};

pub const LOCAL_HEADER: &[u8; 4] = b"PK\x03\x04";
pub const LOCAL_HEADER_LENGTH: u64 = 30;
const CENTRAL_HEADER: &[u8; 4] = b"PK\x01\x02";
const DATA_DESCRIPTOR: &[u8; 4] = b"PK\x07\x08";
const END: &[u8; 4] = b"PK\x05\x06";
const END64: &[u8; 4] = b"PK\x06\x06";
const END64_LOCATOR: &[u8; 4] = b"PK\x06\x07";

const ZIP64_FIELD: u16 = 0x0001;
const UNIX_TIME_FIELD: u16 = 0x5455;
/// In a 32-bit field: the value is in the zip64 field.
const IN_ZIP64: u64 = u32::MAX as u64;

pub const ENCRYPTED: u16 = 1;
pub const HAS_DESCRIPTOR: u16 = 1 << 3;
pub const STRONGLY_ENCRYPTED: u16 = 1 << 6;
const UTF8_NAME: u16 = 1 << 11;

pub const STORED: u16 = 0;
pub const DEFLATED: u16 = 8;

pub fn corrupt(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Corrupt, cause, "Get a good copy of the archive.")
}
