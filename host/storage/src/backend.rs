//! What every store offers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::{
    Attributes, Checksum, Entry, EntryKind, Error, ErrorKind, Extended, Location, Login, Mode,
    Result, Status, Summary,
};

/// Name look-up, TCP and TLS together. It keeps "nobody is there" under five seconds.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a server may make no progress, unless its store says otherwise.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The bytes of a file, in order. It ends early only with an error.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// The entries of a folder.
pub type EntryStream = BoxStream<'static, Result<Entry>>;

/// What a backend can do beyond reading and uploading. The rest is `unsupported`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// There are folders, which can be listed, and files can be renamed.
    pub folders: bool,
    /// Of two writers that race for a free name, exactly one wins.
    pub exclusive_create: bool,
    /// Files have permission bits.
    pub modes: bool,
    /// Files can be appended to.
    pub append: bool,
    /// An appender excludes others, and what it synced survives a crash.
    pub durable_append: bool,
    /// A file or a whole folder is renamed in one step.
    pub atomic_rename: bool,
    /// A reader sees the old file or the whole new one, and never none. It is only reported.
    pub atomic_replace: bool,
    /// Owners and groups can be set.
    pub owners: bool,
    /// Times can be set.
    pub times: bool,
    /// Files have ACLs and extended attributes, as in HDFS.
    pub extended: bool,
    /// A file can be copied without its bytes leaving the server.
    pub server_copy: bool,
    /// The store may have a trash.
    pub trash: bool,
}

impl Capabilities {
    /// What a POSIX file system has.
    pub const FILE_SYSTEM: Self = Self {
        folders: true,
        exclusive_create: true,
        modes: true,
        append: true,
        durable_append: true,
        atomic_rename: true,
        atomic_replace: true,
        owners: true,
        times: true,
        extended: false,
        server_copy: false,
        trash: false,
    };

    /// Files in folders, and nothing more.
    pub const PLAIN: Self = Self {
        modes: false,
        append: false,
        durable_append: false,
        atomic_rename: false,
        owners: false,
        times: false,
        ..Self::FILE_SYSTEM
    };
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
#[derive(Clone, Debug, Default)]
pub struct UploadOptions {
    /// Checked when the upload starts, and again, atomically, at its commit.
    pub condition: Condition,
    /// Set before the file has its name.
    pub mode: Mode,
    /// The name to stage under, in the target's folder. See [`crate::staging`].
    pub staged_name: String,
    /// Whether the file must be on the store's disks, not only in its memory, when it is committed.
    pub is_durable: bool,
    /// Ignored by a store that has no such thing.
    pub block_size: Option<u64>,
    /// Ignored by a store that has no such thing.
    pub replication: Option<u32>,
}

impl UploadOptions {
    /// Checks what is at `target` now against the condition, and answers the new file's mode.
    pub fn mode_over(&self, target: &Location, existing: Option<&Status>) -> Result<Mode> {
        let Some(existing) = existing else { return Ok(self.mode) };
        match (existing.kind, self.condition) {
            (EntryKind::Directory, _) => Err(Error::is_folder(target)),
            (_, Condition::IfAbsent) => Err(Error::already_exists(target)),
            (EntryKind::File, Condition::Replace) => {
                Ok(existing.mode.map_or(self.mode, |kept| Mode::Exact(self.mode.within(kept))))
            }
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

    /// Answers `denied` if a link leads `at` over its fence. It is asked before each call, for a
    /// backend that cannot keep to the fence within its calls.
    async fn check_fence(&self, _at: &Location) -> Result<()> {
        Ok(())
    }

    /// Who the store takes this client for. Any other call shows whether it agrees.
    fn login(&self) -> Login;

    /// The path of the user's home folder.
    async fn home(&self) -> Result<String> {
        Ok("/".into())
    }

    /// The location with its links resolved, as far as it exists.
    async fn real_path(&self, at: &Location) -> Result<Location> {
        Ok(at.clone())
    }

    /// Follows links.
    async fn status(&self, at: &Location) -> Result<Status>;

    /// Answers `forbidden` if the store can tell, without a change, that nothing may be made in
    /// this folder, which exists.
    async fn check_writable(&self, _folder: &Location) -> Result<()> {
        Ok(())
    }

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

    /// Copies a file inside the server, with all the promises of an upload.
    async fn copy(&self, from: &Location, _to: &Location, _options: &UploadOptions) -> Result<()> {
        Err(unsupported(from, "copying inside the server"))
    }

    /// Makes a folder and its parents. One that exists is no error, and keeps its mode.
    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()>;

    /// Gives an entry the name `to`, whose folder must exist. Never moves into a folder at `to`.
    /// A store that renames by copying stages under `staged_name`, beside `to`, if there is one.
    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        staged_name: Option<String>,
    ) -> Result<()>;

    /// Removes a file, an empty folder or, if `recursive`, any folder.
    async fn delete(&self, at: &Location, recursive: bool) -> Result<()>;

    /// Changes an entry's metadata.
    async fn set_attributes(&self, at: &Location, _attributes: &Attributes) -> Result<()> {
        Err(unsupported(at, "permissions"))
    }

    /// Moves an entry to the trash and answers where it is now. Answers `None`, having done
    /// nothing, if there is no trash or the entry is in it.
    async fn trash(&self, _at: &Location) -> Result<Option<Location>> {
        Ok(None)
    }

    /// `None` if the server does not add a tree up.
    async fn summary(&self, _at: &Location) -> Result<Option<Summary>> {
        Ok(None)
    }

    /// `None` if the server gives no Hadoop checksum.
    async fn checksum(&self, _at: &Location) -> Result<Option<Checksum>> {
        Ok(None)
    }

    /// An entry's ACL, its extended attributes, or both.
    async fn extended(&self, at: &Location, _acl: bool, _xattrs: bool) -> Result<Extended> {
        Err(unsupported(at, "ACLs or extended attributes"))
    }

    /// Replaces an entry's ACL and adds to its extended attributes.
    async fn set_extended(&self, at: &Location, _extended: &Extended) -> Result<()> {
        Err(unsupported(at, "ACLs or extended attributes"))
    }
}

/// An open file.
#[async_trait]
pub trait FileReader: Send + Sync {
    /// As it was when the file was opened.
    fn status(&self) -> &Status;

    /// Streams a range that lies within the file. Nothing is fetched until the first poll.
    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream;

    /// The most bytes that one stream holds ahead of its reader.
    fn read_ahead(&self) -> u64 {
        2 << 20
    }

    /// Answers `busy` if the file was changed in place since it was opened. A backend whose reads
    /// cannot see such a change has nothing to check.
    async fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }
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

    /// The name to stage under, beside the file, for a store that appends by rewriting it.
    fn stage_as(&mut self, _staged_name: &str) {}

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

/// A line break could end a command or a header, and start another.
pub(crate) fn refuse_line_breaks(at: &Location) -> Result<()> {
    if !at.path().contains(['\r', '\n']) {
        return Ok(());
    }
    Err(Error::invalid(format!("{:?} has a line break in a name", at.to_string()))
        .fix("Choose another name."))
}

/// Some servers take a backslash for a slash, and `..;` for `..`.
pub(crate) fn refuse_hidden_climbs(at: &Location) -> Result<()> {
    if at.path().split(['/', '\\']).all(|name| name.split(';').next() != Some("..")) {
        return Ok(());
    }
    Err(Error::invalid(format!("{at} may climb out of its folder on the server"))
        .fix("Choose another name."))
}
