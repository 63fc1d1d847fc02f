//! One write to a handle, and its answer.

use std::path::PathBuf;

use bytes::Bytes;
use howdah_storage::Error;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Source;

/// One message for a handle. Of the five sources, the first that is given is used.
#[derive(Default)]
pub struct Write {
    /// Bytes in memory.
    pub bytes: Option<Bytes>,
    /// A stream, read to its end.
    pub stream: Option<Source>,
    /// Text.
    pub string: Option<String>,
    /// A file on this machine. A tenant needs a store that holds it and a grant to read it.
    pub local_file_path: Option<PathBuf>,
    /// A blocking reader, read to its end on a thread of its own.
    pub reader: Option<Box<dyn std::io::Read + Send>>,
    /// `binary`, `text` or `jsonl`, for this message.
    pub write_as: Option<String>,
    /// The character set, for this message.
    pub encoding: Option<String>,
    /// The mode of the open file, in any form that `permissions` takes.
    pub permissions: Option<Value>,
    /// Answers `submitted` once the message is on the local disk, and writes it afterwards.
    pub is_async: bool,
    /// The name of the callback that gets the outcome of an async write.
    pub callback: Option<String>,
    /// Makes it safe to repeat an async write whose answer was lost: one with the key of any of
    /// the handle's last 100,000 is answered as before, and not written again.
    pub key: Option<String>,
}

impl Write {
    /// A write of bytes in memory.
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: Some(bytes.into()), ..Self::default() }
    }

    pub(super) fn overrides(&mut self) -> Map<String, Value> {
        let settings = [
            ("write-as", self.write_as.take().map(Value::from)),
            ("encoding", self.encoding.take().map(Value::from)),
            ("permissions", self.permissions.take()),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

/// How a write went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteStatus {
    /// The message is flushed to the store.
    Success,
    /// The message is not acknowledged.
    Failure,
    /// The message is on the local disk, and will be written once, even after a crash.
    Submitted,
}

/// The answer to a write, and what a callback is given.
#[derive(Clone, Debug, Serialize)]
pub struct WriteReply {
    /// How it went.
    pub status: WriteStatus,
    /// The same for a person.
    pub message: String,
    /// Of an async write. A callback may come twice after a crash, with the same id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl WriteReply {
    pub(super) fn ended(outcome: Result<(), Error>, id: Option<String>) -> Self {
        match outcome {
            Ok(()) => {
                Self { status: WriteStatus::Success, message: "written".into(), id, error: None }
            }
            Err(error) => Self {
                status: WriteStatus::Failure,
                message: error.message.clone(),
                id,
                error: Some(error),
            },
        }
    }

    pub(super) fn submitted(id: String) -> Self {
        Self {
            status: WriteStatus::Submitted,
            message: "submitted".into(),
            id: Some(id),
            error: None,
        }
    }
}
