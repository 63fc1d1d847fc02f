//! Locations and storage backends for Howdah.
//!
//! A [`Location`] is a parsed, normalised URL. A [`Backend`] serves the locations of one store.
//! This crate knows nothing of plugins or grants.

#![cfg_attr(
    not(all(
        feature = "azure",
        feature = "ftp",
        feature = "gcs",
        feature = "hdfs",
        feature = "http",
        feature = "s3",
        feature = "sftp",
        feature = "smb"
    )),
    allow(dead_code, unused_imports, reason = "each backend uses a part")
)]

#[cfg(feature = "azure")]
pub mod azure;
mod backend;
#[cfg(any(feature = "gcs", feature = "s3"))]
pub mod bucket;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod error;
mod file_server;
mod folders;
#[cfg(feature = "ftp")]
pub mod ftp;
#[cfg(feature = "webhdfs")]
pub mod hadoop;
#[cfg(feature = "hdfs")]
pub mod hdfs;
#[cfg(feature = "http-client")]
pub mod http;
pub mod local;
mod location;
mod metadata;
pub mod mounts;
mod net;
mod ranges;
#[cfg(feature = "sftp")]
pub mod sftp;
#[cfg(feature = "smb")]
pub mod smb;
pub mod staging;
mod swaps;
#[cfg(feature = "tls")]
mod trust;
#[cfg(feature = "http")]
pub mod web;
#[cfg(feature = "webhdfs")]
pub mod webhdfs;

pub use backend::{
    Appender, Backend, ByteStream, Capabilities, Condition, EntryStream, FileReader, IDLE_TIMEOUT,
    Upload, UploadOptions, unsupported,
};
pub use error::{Error, ErrorKind, OrMissing, Result};
pub use location::{Endpoint, Fence, Location, Scheme};
pub use metadata::{
    Attributes, Checksum, Entry, EntryKind, Extended, Login, Mode, Status, Summary,
};
pub use swaps::Swaps;
#[cfg(feature = "tls")]
pub use trust::Trust;
