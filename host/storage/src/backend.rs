//! What every store offers.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::{Error, ErrorKind, Location, Result};

/// The bytes of a file, in order. It ends early only with an error.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// The entries of a folder.
pub type EntryStream = BoxStream<'static, Result<Entry>>;

/// What a backend can do beyond reading, listing and uploading. The rest is `unsupported`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Files have permission bits.
    pub modes: bool,
    /// Files can be appended to.
    pub append: bool,
    /// An appender excludes others, and what it synced survives a crash.
    pub durable_append: bool,
    /// A file or a whole folder is renamed in one step.
    pub atomic_rename: bool,
}

/// What an entry is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    #[default]
    File,
    /// A folder.
    Directory,
    /// A symbolic link, device or pipe.
    Other,
}

/// What a store knows about an entry. Times are in milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// File, folder or neither.
    pub kind: EntryKind,
    /// In bytes; 0 for a folder.
    pub length: u64,
    /// Permission bits, with the sticky bit.
    pub mode: Option<u16>,
    /// The owning user.
    pub owner: Option<String>,
    /// The owning group.
    pub group: Option<String>,
    /// Last written.
    pub modified: Option<i64>,
    /// Last read.
    pub accessed: Option<i64>,
    /// Made.
    pub created: Option<i64>,
    /// How many copies the store keeps.
    pub replication: Option<u32>,
    /// In bytes.
    pub block_size: Option<u64>,
}

/// One entry of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name within the folder.
    pub name: String,
    /// Of the entry itself, not of what a link leads to.
    pub status: Status,
}

/// Changes to an entry's metadata. `None` leaves a value as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Exact permission bits.
    pub mode: Option<u16>,
}

/// When a file may take its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// Only if the name is free. Of two racing writers exactly one wins.
    #[default]
    IfAbsent,
    /// In place of any file of that name, in one step.
    Replace,
}

/// How to upload a file.
#[derive(Clone, Debug)]
pub struct UploadOptions {
    /// Checked when the upload starts, and again, atomically, at its commit.
    pub condition: Condition,
    /// Exact, whatever the umask. Without it a replaced file keeps its mode.
    pub mode: Option<u16>,
    /// The name to stage under, in the target's folder. See [`crate::staging`].
    pub staged_name: String,
}

impl UploadOptions {
    /// Checks what is at `target` now against the condition, and answers the new file's mode.
    pub fn mode_over(&self, target: &Location, existing: Option<&Status>) -> Result<Option<u16>> {
        let Some(existing) = existing else { return Ok(self.mode) };
        match (existing.kind, self.condition) {
            (EntryKind::Directory, _) => Err(Error::is_folder(target)),
            (_, Condition::IfAbsent) => Err(Error::already_exists(target)),
            (EntryKind::File, Condition::Replace) => Ok(self.mode.or(existing.mode)),
            (EntryKind::Other, Condition::Replace) => {
                Err(Error::invalid(format!("{target} is a link, device or pipe"))
                    .fix("Name a regular file, or remove it first."))
            }
        }
    }
}

/// One store, as one user.
///
/// Calls that change something, and every call on an [`Upload`] or [`Appender`], should be run to
/// their end: after one is cancelled, only `abort` or `close` may follow.
#[async_trait]
pub trait Backend: Send + Sync {
    /// What this backend can do.
    fn capabilities(&self) -> Capabilities;

    /// Refuses a path that the store cannot hold, or that is another name for some other path.
    fn check_path(&self, _at: &Location) -> Result<()> {
        Ok(())
    }

    /// The path of the user's home folder.
    async fn home(&self) -> Result<String>;

    /// Follows links.
    async fn status(&self, at: &Location) -> Result<Status>;

    /// The entries of one folder, in no promised order.
    async fn list(&self, at: &Location) -> Result<EntryStream>;

    /// Opens a file for reading.
    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>>;

    /// Starts a staged file, making missing folders.
    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>>;

    /// Becomes the only appender of a file, or answers `busy`. With `create`, the file is made,
    /// with its folders, and must not exist; without, it must.
    async fn append(&self, at: &Location, _create: bool) -> Result<Box<dyn Appender>> {
        Err(unsupported(at, "append"))
    }

    /// Makes a folder and its parents. One that exists is no error.
    async fn make_directory(&self, at: &Location) -> Result<()>;

    /// Gives an entry the name `to`, whose folder must exist. Never moves into a folder at `to`.
    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()>;

    /// Removes a file, an empty folder or, if `recursive`, any folder.
    async fn delete(&self, at: &Location, recursive: bool) -> Result<()>;

    /// Changes an entry's metadata.
    async fn set_attributes(&self, at: &Location, _attributes: &Attributes) -> Result<()> {
        Err(unsupported(at, "permissions"))
    }
}

/// An open file.
pub trait FileReader: Send + Sync {
    /// As it was when the file was opened.
    fn status(&self) -> &Status;

    /// Streams a range that lies within the file. Nothing is fetched until the first poll.
    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream;
}

/// A staged file. End it with `commit` or `abort`: dropping it may leave the staged file behind.
#[async_trait]
pub trait Upload: Send {
    /// Adds bytes.
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// Pushes what is written so far to the server.
    async fn flush(&mut self) -> Result<()>;

    /// Publishes the file atomically. After an error, call `abort`. `unavailable` promises that
    /// the file was not published.
    async fn commit(&mut self) -> Result<()>;

    /// Removes the staged file.
    async fn abort(&mut self) -> Result<()>;
}

/// The only writer of a file that grows. It keeps the file through a rename within its folder.
#[async_trait]
pub trait Appender: Send {
    /// The file's length when it was opened.
    fn initial_length(&self) -> u64;

    /// Refuses `bytes` more if they cannot fit, before any of them is written.
    fn check_room(&self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Adds bytes.
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// Makes what is written so far durable.
    async fn sync(&mut self) -> Result<()>;

    /// Lets go of the file, which is now called `at`.
    async fn close(&mut self, at: &Location) -> Result<()>;
}

/// The store of `at` does not have `feature`.
pub fn unsupported(at: &Location, feature: &str) -> Error {
    let scheme = at.endpoint().scheme().name();
    Error::new(ErrorKind::Unsupported, format!("{at}: {scheme} stores do not support {feature}"))
}
