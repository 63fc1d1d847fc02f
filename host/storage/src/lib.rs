//! Locations and storage backends for Howdah.
//!
//! A [`Location`] is a parsed, normalised URL. A [`Backend`] serves the locations of one store.
//! This crate knows nothing of plugins or grants.

#[cfg(feature = "azure")]
pub mod azure;
mod backend;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod error;
#[cfg(feature = "webhdfs")]
pub mod hadoop;
#[cfg(feature = "hdfs")]
pub mod hdfs;
#[cfg(feature = "http")]
pub mod http;
pub mod local;
mod location;
mod metadata;
pub mod mounts;
#[cfg(feature = "http")]
mod ranges;
pub mod staging;
#[cfg(feature = "webhdfs")]
pub mod webhdfs;

pub use backend::{
    Appender, Backend, ByteStream, Capabilities, Condition, EntryStream, FileReader, Upload,
    UploadOptions, unsupported,
};
pub use error::{Error, ErrorKind, OrMissing, Result};
pub use location::{Endpoint, Fence, Location, Scheme};
pub use metadata::{
    Attributes, Checksum, Entry, EntryKind, Extended, Login, Mode, Status, Summary,
};
