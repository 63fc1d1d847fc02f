//! Locations and storage backends for Howdah.
//!
//! A [`Location`] is a parsed, normalised URL. A [`Backend`] serves the locations of one store.
//! This crate knows nothing of plugins or grants.

mod backend;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod error;
#[cfg(feature = "hdfs")]
pub mod hdfs;
pub mod local;
mod location;
pub mod project;
pub mod staging;

pub use backend::{
    Appender, Attributes, Backend, ByteStream, Capabilities, Condition, Entry, EntryKind,
    EntryStream, FileReader, Status, Upload, UploadOptions, unsupported,
};
pub use error::{Error, ErrorKind, OrMissing, Result};
pub use location::{Endpoint, Fence, Location, Scheme};
