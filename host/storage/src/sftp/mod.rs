//! SFTP, and SSH jump hosts.

mod handles;
mod session;
mod ssh;
mod transfer;
mod tunnel;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::protocol::{File, FileAttributes, OpenFlags, Packet, StatusCode};
use tokio::sync::Mutex;

use self::session::{Opened, Session};
pub use self::ssh::SshOptions;
use self::transfer::{FileWriter, Reader};
pub use self::tunnel::Tunnel;
use crate::OrMissing;
use crate::file_server::{FileServer, Protocol, Writer};
use crate::{
    Attributes, Backend, Capabilities, Condition, Entry, EntryKind, EntryStream, Error, ErrorKind,
    FileReader, Location, Login, Mode, Result, Status,
};

const OPENSSH_LIMITS: &str = "limits@openssh.com";
const POSIX_RENAME: &str = "posix-rename@openssh.com";

/// Logs in to the server of `root`.
pub async fn connect(
    root: &Location,
    options: SshOptions,
    swaps: Arc<crate::Swaps>,
) -> Result<Arc<dyn Backend>> {
    let session = Mutex::new(Session::start(root, &options).await?);
    Ok(FileServer::backend(Sftp { root: root.clone(), options, session }, swaps))
}

struct Sftp {
    root: Location,
    options: SshOptions,
    session: Mutex<Arc<Session>>,
}

impl Sftp {
    async fn session(&self) -> Result<Arc<Session>> {
        let mut session = self.session.lock().await;
        if !session.is_alive() {
            *session = Session::start(&self.root, &self.options).await?;
        }
        Ok(session.clone())
    }

    async fn open_with(
        &self,
        at: &Location,
        flags: OpenFlags,
        mode: Option<u16>,
    ) -> Result<Opened> {
        let session = self.session().await?;
        let opened = session.ask(at, session.raw.open(at.path(), flags, with_mode(mode))).await?;
        Ok(Opened::new(session, at, opened.handle))
    }
}

fn with_mode(mode: Option<u16>) -> FileAttributes {
    FileAttributes { permissions: mode.map(Into::into), ..FileAttributes::empty() }
}

fn status_of(attributes: &FileAttributes) -> Status {
    let kind = match attributes.permissions.map(|mode| mode & 0o170_000) {
        Some(0o040_000) => EntryKind::Directory,
        Some(0o100_000 | 0) | None => EntryKind::File,
        Some(_) => EntryKind::Other,
    };
    let millis = |seconds: u32| i64::from(seconds) * 1000;
    Status {
        kind,
        length: attributes.size.filter(|_| kind != EntryKind::Directory).unwrap_or(0),
        mode: attributes.permissions.map(|mode| (mode & 0o1777) as u16),
        owner: attributes.uid.map(|id| id.to_string()),
        group: attributes.gid.map(|id| id.to_string()),
        modified: attributes.mtime.map(millis),
        accessed: attributes.atime.map(millis),
        ..Status::default()
    }
}

#[async_trait]
impl Protocol for Sftp {
    fn capabilities(&self) -> Capabilities {
        Capabilities { durable_append: false, owners: false, ..Capabilities::FILE_SYSTEM }
    }

    fn login(&self) -> Login {
        let authentication = if self.options.private_keys.is_empty() { "password" } else { "key" };
        Login { user: self.options.user.clone(), authentication }
    }

    async fn home(&self) -> Result<String> {
        let session = self.session().await?;
        let mut names = session.ask(&self.root, session.raw.realpath(".")).await?.files;
        Ok(names.pop().map_or("/".into(), |home| home.filename))
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        let session = self.session().await?;
        Ok(status_of(&session.ask(at, session.raw.stat(at.path())).await?.attrs))
    }

    async fn is_link(&self, at: &Location) -> Result<bool> {
        let session = self.session().await?;
        match session.ask(at, session.raw.lstat(at.path())).await {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => {
                Ok(false)
            }
            found => Ok(found?.attrs.file_type().is_symlink()),
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let session = self.session().await?;
        let handle = session.ask(at, session.raw.opendir(at.path())).await?.handle;
        let pages = stream::try_unfold(Opened::new(session, at, handle), |folder| async move {
            let Opened { session, at, handle, .. } = &folder;
            let page = session.until_end(at, session.raw.readdir(handle)).await?;
            // The library puts this mark for what is not UTF-8, which names no file.
            for file in page.iter().flat_map(|page| &page.files) {
                if file.filename.contains(char::REPLACEMENT_CHARACTER) {
                    let named = at.child(&file.filename)?;
                    let found = session.ask(at, session.raw.lstat(named.path())).await;
                    found.or_missing()?.ok_or_else(|| Error::name_not_utf8(at, None))?;
                }
            }
            Ok::<_, Error>(page.map(|page| (page.files, folder)))
        });
        let entries = |files: Vec<File>| {
            let files = files.into_iter().filter(|file| !matches!(&*file.filename, "." | ".."));
            stream::iter(
                files.map(|file| Ok(Entry { status: status_of(&file.attrs), name: file.filename })),
            )
        };
        Ok(pages.map_ok(entries).try_flatten().boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        let file = self.open_with(at, OpenFlags::READ, None).await?;
        let status =
            status_of(&file.session.ask(at, file.session.raw.fstat(&file.handle)).await?.attrs);
        Ok(Arc::new(Reader { file, status }))
    }

    async fn create(&self, at: &Location, mode: Mode) -> Result<Box<dyn Writer>> {
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let file = self.open_with(at, flags, Some(mode.for_file(0))).await?;
        // The server's umask has applied.
        if let Some(exact) = mode.exact() {
            let setting = file.session.raw.fsetstat(&file.handle, with_mode(Some(exact)));
            if let Err(error) = file.session.ask(at, setting).await {
                return self.remove(at, false).await.and(Err(error));
            }
        }
        Ok(FileWriter::new(file, 0))
    }

    async fn extend(&self, at: &Location, length: u64) -> Result<Box<dyn Writer>> {
        Ok(FileWriter::new(
            self.open_with(at, OpenFlags::WRITE | OpenFlags::APPEND, None).await?,
            length,
        ))
    }

    async fn make_folder(&self, at: &Location, mode: Mode) -> Result<()> {
        let session = self.session().await?;
        session.ask(at, session.raw.mkdir(at.path(), with_mode(Some(mode.for_folder(0))))).await?;
        match mode.exact() {
            Some(exact) => self.set_attributes(at, &Attributes::of_mode(exact)).await,
            None => Ok(()),
        }
    }

    async fn remove(&self, at: &Location, is_folder: bool) -> Result<()> {
        let session = self.session().await?;
        match is_folder {
            true => session.ask(at, session.raw.rmdir(at.path())).await.map(drop),
            false => session.ask(at, session.raw.remove(at.path())).await.map(drop),
        }
    }

    /// The protocol's own rename must not replace, but only OpenSSH is known to keep to that.
    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        let session = self.session().await?;
        if condition == Condition::IfAbsent
            && !session.offers(OPENSSH_LIMITS)
            && self.status(to).await.is_ok()
        {
            return Err(Error::already_exists(to));
        }
        if condition == Condition::IfAbsent || !session.offers(POSIX_RENAME) {
            return session.ask(to, session.raw.rename(from.path(), to.path())).await.map(drop);
        }
        let counted = |path: &str| [&(path.len() as u32).to_be_bytes(), path.as_bytes()].concat();
        let paths = [counted(from.path()), counted(to.path())].concat();
        let renaming = async {
            match session.raw.extended(POSIX_RENAME, paths).await? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                Packet::Status(status) => Err(status.into()),
                _ => Err(russh_sftp::client::error::Error::UnexpectedPacket),
            }
        };
        session.ask(to, renaming).await
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let mut wanted = with_mode(attributes.mode);
        // The two times can only be set together.
        if attributes.has_times() {
            let now = self.status(at).await?;
            let seconds =
                |millis: Option<i64>| Some(u32::try_from(millis.unwrap_or(0) / 1000).unwrap_or(0));
            wanted.mtime = seconds(attributes.modified.or(now.modified));
            wanted.atime = seconds(attributes.accessed.or(now.accessed));
        }
        let session = self.session().await?;
        session.ask(at, session.raw.setstat(at.path(), wanted)).await.map(drop)
    }
}
