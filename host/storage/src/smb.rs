//! SMB 2 and 3. The first name of a path is the share.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use secrecy::{ExposeSecret, SecretString};
use smb2::WriteBehind;
use smb2::client::connection::Connection;
use smb2::client::stream::{FileReader as SmbReader, FileWriter};
use smb2::pack::FileTime;
use smb2::types::status::NtStatus;
use smb2::{ClientConfig, DirectoryEntry, FileInfo, FileTimes, RenameOptions, SmbClient, Tree};
use tokio::sync::Mutex;

use crate::backend::CONNECT_TIMEOUT;
use crate::file_server::{FileServer, Protocol, Writer, check_same};
use crate::net::lost;
use crate::ranges::in_parallel;
use crate::{
    Attributes, Backend, ByteStream, Capabilities, Condition, Entry, EntryKind, EntryStream, Error,
    ErrorKind, FileReader, Location, Login, Mode, Result, Status,
};

const READ_PART: u64 = 512 << 10;
const READ_PARALLEL: usize = 8;
/// Of 512 KiB each. The library's own window leaves the server idle while the client signs.
const WRITES_AHEAD: usize = 8;
/// Up to this size a sync takes no longer than the checks that replace it.
const COSTLY_SYNC: u64 = 1 << 20;

/// How to log in to a file server.
#[derive(Clone)]
pub struct SmbOptions {
    /// `name`, or `DOMAIN\name`. Empty for a guest.
    pub user: String,
    /// Of the user.
    pub password: SecretString,
    /// How long the server may make no progress.
    pub idle_timeout: Duration,
}

/// A backend for the server of `root`. The first call connects.
pub fn connect(root: &Location, options: SmbOptions, swaps: Arc<crate::Swaps>) -> Arc<dyn Backend> {
    let smb = Smb {
        root: root.clone(),
        options,
        session: Mutex::default(),
        is_stale: AtomicBool::new(false),
    };
    FileServer::backend(smb, swaps)
}

struct Smb {
    root: Location,
    options: SmbOptions,
    session: Mutex<Option<Session>>,
    /// A session can expire while its connection lives.
    is_stale: AtomicBool,
}

struct Session {
    client: SmbClient,
    shares: HashMap<String, Arc<Tree>>,
}

/// A location as the library takes it.
struct Share<'a> {
    tree: Arc<Tree>,
    connection: Connection,
    path: &'a str,
}

/// The share's name, and the path in it.
fn split(at: &Location) -> (&str, &str) {
    let path = at.path().trim_start_matches('/');
    path.split_once('/').unwrap_or((path, ""))
}

impl Smb {
    fn failed(&self, at: &Location) -> impl Fn(smb2::Error) -> Error {
        let convert = failed(at);
        move |error| {
            let error = convert(error);
            self.is_stale.fetch_or(error.kind == ErrorKind::Unavailable, Relaxed);
            error
        }
    }

    async fn log_in(&self) -> Result<Session> {
        let (endpoint, SmbOptions { user, password, idle_timeout }) =
            (self.root.endpoint(), &self.options);
        let (domain, name) = user.split_once('\\').unwrap_or(("", user));
        let config = ClientConfig {
            addr: format!("{}:{}", endpoint.host(), endpoint.port().unwrap_or(445)),
            timeout: CONNECT_TIMEOUT,
            username: name.into(),
            password: password.expose_secret().into(),
            domain: domain.into(),
            auto_reconnect: false,
            // A referral would take the credentials to a host that is not the store's.
            dfs_enabled: false,
            response_timeout: Some(*idle_timeout),
            ..ClientConfig::default()
        };
        let client = SmbClient::connect(config).await.map_err(failed(&self.root))?;
        Ok(Session { client, shares: HashMap::new() })
    }

    async fn share<'a>(&self, at: &'a Location) -> Result<Share<'a>> {
        let ((name, path), mut session) = (split(at), self.session.lock().await);
        if name.is_empty() {
            return Err(Error::invalid(format!("{at} names no share"))
                .fix("Write it as smb://host/share/path."));
        }
        let Session { client, shares } = match &mut *session {
            Some(live) if !self.is_stale.swap(false, Relaxed) && !live.client.is_disconnected() => {
                live
            }
            dead => dead.insert(self.log_in().await?),
        };
        if !shares.contains_key(name) {
            let tree = client.connect_share(name).await.map_err(|error| match error.status() {
                Some(NtStatus::BAD_NETWORK_NAME) => Error::invalid(format!("{at}: the share {name} does not exist"))
                    .fix("The first name of the path is the share: check it."),
                // The library does not announce that it can encrypt, which Samba needs to hear.
                Some(NtStatus::ACCESS_DENIED) => failed(at)(error)
                    .fix("Check that the user may use the share. A Samba share that requires encryption cannot be used."),
                _ => failed(at)(error),
            })?;
            shares.insert(name.into(), Arc::new(tree));
        }
        let tree = shares[name].clone();
        Ok(Share { connection: client.connection_for(&tree).map_err(failed(at))?, tree, path })
    }
}

fn failed(at: &Location) -> impl Fn(smb2::Error) -> Error + use<> {
    use smb2::ErrorKind as Smb;
    let at = at.clone();
    move |error| {
        let kind = match error.kind() {
            _ if error.status() == Some(NtStatus::DIRECTORY_NOT_EMPTY) => {
                return Error::not_empty(&at);
            }
            Smb::NotFound | Smb::NotADirectory => return Error::not_found(&at),
            Smb::AlreadyExists => return Error::already_exists(&at),
            Smb::IsADirectory => return Error::is_folder(&at),
            Smb::SharingViolation => return Error::busy(&at),
            Smb::ConnectionLost | Smb::TimedOut | Smb::SessionExpired | Smb::Io => {
                return lost(&at, error);
            }
            Smb::AuthRequired | Smb::GuestSessionRefused | Smb::SigningRequired => {
                return Error::new(
                    ErrorKind::Unauthenticated,
                    format!("{at}: the server refused the login: {error}"),
                )
                .fix("Check the store's user and password.");
            }
            Smb::DiskFull => {
                return Error::new(ErrorKind::Limit, format!("{at}: the server's disk is full"));
            }
            Smb::DfsReferral => {
                return Error::new(
                    ErrorKind::Unsupported,
                    format!("{at} is a DFS link to another share"),
                )
                .fix("Name that share itself.");
            }
            Smb::AccessDenied => ErrorKind::Forbidden,
            Smb::InvalidName => ErrorKind::Invalid,
            Smb::Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        Error::new(kind, format!("{at}: {error}"))
    }
}

fn millis(time: FileTime) -> Option<i64> {
    Some(time.to_system_time()?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis() as i64)
}

fn status_with(
    is_link: bool,
    is_folder: bool,
    size: u64,
    created: FileTime,
    modified: FileTime,
) -> Status {
    let (kind, length) = match (is_link, is_folder) {
        (true, _) => (EntryKind::Other, 0),
        (_, true) => (EntryKind::Directory, 0),
        _ => (EntryKind::File, size),
    };
    Status {
        kind,
        length,
        created: millis(created),
        modified: millis(modified),
        ..Status::default()
    }
}

fn status_of(info: &FileInfo) -> Status {
    let status = status_with(false, info.is_directory, info.size, info.created, info.modified);
    Status { accessed: millis(info.accessed), ..status }
}

fn entry_of(entry: DirectoryEntry) -> Entry {
    let status =
        status_with(entry.is_link(), entry.is_directory, entry.size, entry.created, entry.modified);
    Entry { name: entry.name, status }
}

#[async_trait]
impl Protocol for Smb {
    fn capabilities(&self) -> Capabilities {
        Capabilities { append: true, atomic_rename: true, times: true, ..Capabilities::PLAIN }
    }

    fn login(&self) -> Login {
        let authentication = if self.options.user.is_empty() { "anonymous" } else { "password" };
        Login { user: self.options.user.clone(), authentication }
    }

    async fn home(&self) -> Result<String> {
        Ok("/".into())
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        if at.name().is_none() {
            return self.log_in().await.map(|_| Status::folder());
        }
        let Share { tree, mut connection, path } = self.share(at).await?;
        Ok(status_of(&tree.stat(&mut connection, path).await.map_err(self.failed(at))?))
    }

    async fn is_link(&self, at: &Location) -> Result<bool> {
        let Share { tree, mut connection, path } = self.share(at).await?;
        match tree.stat(&mut connection, path).await.map_err(self.failed(at)) {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => {
                Ok(false)
            }
            found => Ok(found?.is_link()),
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let Share { tree, connection, path } = self.share(at).await?;
        let reader = tree.open_directory_reader(connection, path).await.map_err(self.failed(at))?;
        let pages = stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next_batch().await?.map(|page| (page, reader)))
        });
        let entries = |page: Vec<DirectoryEntry>| {
            let page = page.into_iter().filter(|entry| !matches!(&*entry.name, "." | ".."));
            stream::iter(page.map(|entry| Ok(entry_of(entry))))
        };
        Ok(pages.map_err(failed(at)).map_ok(entries).try_flatten().boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        let Share { tree, connection, path } = self.share(at).await?;
        let reader =
            tree.open_file_reader(connection.clone(), path).await.map_err(self.failed(at))?;
        Ok(Arc::new(SmbFile {
            status: status_of(reader.info()),
            reader,
            tree,
            connection,
            at: at.clone(),
        }))
    }

    async fn create(&self, at: &Location, _: Mode) -> Result<Box<dyn Writer>> {
        let Share { tree, connection, path } = self.share(at).await?;
        let writer = tree.create_file_writer_exclusive(connection.clone(), path).await;
        Ok(SmbWriter::new(writer.map_err(self.failed(at))?, tree, connection, at))
    }

    async fn extend(&self, at: &Location, length: u64) -> Result<Box<dyn Writer>> {
        let Share { tree, connection, path } = self.share(at).await?;
        let writer = tree
            .create_file_writer_at(connection.clone(), path, length)
            .await
            .map_err(self.failed(at))?;
        // Nobody else can write from here on. Somebody who did just before must not be overwritten.
        if self.status(at).await?.length != length {
            return Err(Error::busy(at));
        }
        Ok(SmbWriter::new(writer, tree, connection, at))
    }

    async fn make_folder(&self, at: &Location, _: Mode) -> Result<()> {
        let Share { tree, mut connection, path } = self.share(at).await?;
        tree.create_directory(&mut connection, path).await.map_err(self.failed(at))
    }

    async fn remove(&self, at: &Location, is_folder: bool) -> Result<()> {
        let Share { tree, mut connection, path } = self.share(at).await?;
        let removed = match is_folder {
            true => tree.delete_directory(&mut connection, path).await,
            false => match tree.delete_file(&mut connection, path).await {
                Err(error) if error.kind() == smb2::ErrorKind::IsADirectory => {
                    tree.delete_link(&mut connection, path).await
                }
                removed => removed,
            },
        };
        removed.map_err(self.failed(at))
    }

    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        let (Share { tree, mut connection, path }, (share, new_path)) =
            (self.share(from).await?, split(to));
        if !share.eq_ignore_ascii_case(split(from).0) {
            return Err(crate::unsupported(from, "renaming between shares"));
        }
        let options = RenameOptions::new().replace_if_exists(condition == Condition::Replace);
        tree.rename_with(&mut connection, path, new_path, options).await.map_err(self.failed(to))
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let time = |millis: i64| {
            FileTime::from_system_time(
                SystemTime::UNIX_EPOCH + Duration::from_millis(millis.max(0) as u64),
            )
        };
        let times = attributes
            .modified
            .map(time)
            .into_iter()
            .fold(FileTimes::new(), FileTimes::set_modified);
        let times = attributes.accessed.map(time).into_iter().fold(times, FileTimes::set_accessed);
        let Share { tree, mut connection, path } = self.share(at).await?;
        tree.set_times(&mut connection, path, times).await.map_err(self.failed(at))
    }
}

struct SmbFile {
    reader: SmbReader,
    tree: Arc<Tree>,
    connection: Connection,
    at: Location,
    status: Status,
}

#[async_trait]
impl FileReader for SmbFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read_ahead(&self) -> u64 {
        READ_PART * READ_PARALLEL as u64
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        in_parallel(range, READ_PART, READ_PARALLEL, move |part| {
            let (file, length) = (self.clone(), part.end - part.start);
            let fetch = async move {
                match file.reader.read_at(part.start, length).await.map_err(failed(&file.at))? {
                    bytes if bytes.len() as u64 == length => Ok(Bytes::from(bytes)),
                    _ => Err(Error::being_written(&file.at)),
                }
            };
            stream::once(fetch).boxed()
        })
    }

    async fn check_unchanged(&self) -> Result<()> {
        let now = self.tree.stat(&mut self.connection.clone(), split(&self.at).1).await;
        check_same(&self.at, &self.status, &status_of(&now.map_err(failed(&self.at))?))
    }
}

struct SmbWriter {
    writer: FileWriter,
    tree: Arc<Tree>,
    connection: Connection,
    at: Location,
    written: u64,
}

impl SmbWriter {
    fn new(
        writer: FileWriter,
        tree: Arc<Tree>,
        connection: Connection,
        at: &Location,
    ) -> Box<Self> {
        let writer = writer.with_write_behind(WriteBehind::Fixed(WRITES_AHEAD));
        Box::new(Self { writer, tree, connection, at: at.clone(), written: 0 })
    }

    /// The library's `finish` always has the server sync the file. Its `abort` only waits for the
    /// writes and closes, but passes over their errors, so the outcome is checked here.
    async fn finish_unsynced(self) -> Result<()> {
        let Self { writer, tree, mut connection, at, written } = self;
        let confirmed = writer.abort().await.map_err(failed(&at))?;
        let stored = tree.stat(&mut connection, split(&at).1).await.map_err(failed(&at))?.size;
        if (confirmed, stored) == (written, written) {
            return Ok(());
        }
        let message = format!(
            "{at}: the server took only {} of {written} bytes, as it does when its disk is full",
            confirmed.min(stored)
        );
        Err(Error::new(ErrorKind::Limit, message))
    }
}

#[async_trait]
impl Writer for SmbWriter {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.written += bytes.len() as u64;
        self.writer.write_chunk(&bytes).await.map_err(failed(&self.at))
    }

    async fn flush(&mut self) -> Result<()> {
        self.writer.flush_checkpoint().await.map(drop).map_err(failed(&self.at))
    }

    async fn finish(self: Box<Self>, is_durable: bool) -> Result<()> {
        if !is_durable && self.written > COSTLY_SYNC {
            return self.finish_unsynced().await;
        }
        self.writer.finish().await.map(drop).map_err(failed(&self.at))
    }

    async fn abandon(self: Box<Self>) {
        // It fails only if the session is gone, and the file's handle with it.
        let _ = self.writer.abort().await;
    }
}
