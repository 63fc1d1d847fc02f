//! FTP, in the clear or over TLS.

mod listing;
mod pool;
mod transfer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt, stream};
use secrecy::SecretString;
use suppaftp::{FtpError, FtpResult, Status as Reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::listing::{from_facts, from_long_form, parse_time};
use self::pool::{Link, Pool, any_reply, own_words, refusable, unless_missing};
use self::transfer::{FtpFile, FtpWriter, Transfer};
use crate::file_server::{FileServer, Protocol, Writer};
use crate::net::lost;
use crate::{
    Attributes, Backend, Capabilities, Condition, Entry, EntryKind, EntryStream, Error, ErrorKind,
    FileReader, Location, Login, Mode, OrMissing, Result, Status, Trust,
};

/// Without MLSD, each file's time takes a command of its own.
const PARALLEL_LOOKUPS: usize = 4;
const MAX_LISTING_BYTES: usize = 512 << 20;

/// When TLS starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    /// After `AUTH TLS`, by default on port 21.
    Explicit,
    /// At once, by default on port 990.
    Implicit,
}

/// How to log in to an FTP server.
#[derive(Clone)]
pub struct FtpOptions {
    /// Who logs in.
    pub user: String,
    /// Of the user.
    pub password: SecretString,
    /// With TLS, data connections are encrypted too.
    pub tls: Option<Tls>,
    /// The certificates to trust instead of the system's.
    pub trust: Option<Trust>,
    /// How long the server may make no progress.
    pub idle_timeout: Duration,
}

/// Logs in to the server of `root`.
pub async fn connect(
    root: &Location,
    options: FtpOptions,
    swaps: Arc<crate::Swaps>,
) -> Result<Arc<dyn Backend>> {
    let pool = Arc::new(Pool::new(root, options)?);
    pool.put_back(pool.take().await?, Ok(()))?;
    Ok(FileServer::backend(Ftp { pool, usual_mode: Arc::default() }, swaps))
}

#[derive(Clone)]
struct Ftp {
    pool: Arc<Pool>,
    /// What the server's umask gives a new file, once one has been seen.
    usual_mode: Arc<OnceLock<Option<u16>>>,
}

/// Runs `$commands` on a connection of the pool.
macro_rules! on_link {
    ($ftp:ident, $at:expr, |$link:ident| $commands:expr) => {{
        let mut $link = $ftp.pool.take().await?;
        let outcome = $ftp.pool.step($at, $commands).await;
        $ftp.pool.put_back($link, outcome)
    }};
}

impl Ftp {
    async fn look_up(&self, at: &Location, wants_mode: bool) -> Result<Status> {
        on_link!(self, at, |link| describe(&mut link, at, wants_mode))?
            .ok_or_else(|| Error::not_found(at))
    }

    async fn store(&self, at: &Location, appends: bool) -> Result<Box<dyn Writer>> {
        let (pool, at) = (self.pool.clone(), at.clone());
        let mut link = pool.take().await?;
        let started = match appends {
            true => pool.step(&at, link.ftp.append_with_stream(at.path())).await,
            false => pool.step(&at, link.ftp.put_with_stream(at.path())).await,
        };
        match started {
            Ok(data) => Ok(Box::new(FtpWriter {
                transfer: Some(Transfer::new(pool, link, data, at)),
                length: (!appends).then_some(0),
            })),
            Err(error) => pool.put_back(link, Err(error)),
        }
    }

    /// Gives something new its mode. A mere ceiling is left unmet by a server that has no chmod.
    async fn apply(&self, at: &Location, mode: Mode, usual: Option<u16>) -> Result<()> {
        let wanted = mode.exact().or(usual.map(|usual| mode.within(usual)));
        let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != usual) else { return Ok(()) };
        match self.set_attributes(at, &Attributes::of_mode(wanted)).await {
            Err(error) if error.kind == ErrorKind::Unsupported && mode.exact().is_none() => Ok(()),
            set => set,
        }
    }

    async fn with_time(self, folder: Location, mut entry: Entry) -> Result<Entry> {
        if entry.status.kind == EntryKind::File && entry.status.modified.is_none() {
            let at = folder.child(&entry.name)?;
            entry.status.modified = on_link!(self, &at, |link| modified(&mut link, &at))?;
        }
        Ok(entry)
    }
}

/// The text of a 213 reply, or `None` if the server refuses.
async fn fact(link: &mut Link, command: &str, at: &Location) -> FtpResult<Option<String>> {
    let reply = link.ftp.custom_command(format!("{command} {}", at.path()), &[Reply::File]).await;
    Ok(refusable(reply)?
        .and_then(|reply| Some(String::from_utf8_lossy(&reply.body).get(4..)?.trim().into())))
}

async fn modified(link: &mut Link, at: &Location) -> FtpResult<Option<i64>> {
    Ok(fact(link, "MDTM", at).await?.as_deref().and_then(parse_time))
}

async fn describe(link: &mut Link, at: &Location, wants_mode: bool) -> FtpResult<Option<Status>> {
    if link.has_facts {
        let asking =
            link.ftp.custom_command(format!("MLST {}", at.path()), &[Reply::RequestedFileActionOk]);
        let Some(reply) = unless_missing(asking.await, at)? else { return Ok(None) };
        let text = String::from_utf8_lossy(&reply.body);
        let entry = text.lines().skip(1).find_map(|line| from_facts(line.trim_start()));
        return entry.map(|entry| Some(entry.status)).ok_or(FtpError::BadResponse);
    }
    let mut status = match fact(link, "SIZE", at).await?.and_then(|size| size.parse().ok()) {
        Some(length) => Status { length, modified: modified(link, at).await?, ..Status::default() },
        None if unless_missing(link.ftp.cwd(at.path()).await, at)?.is_some() => Status::folder(),
        None => return Ok(None),
    };
    if wants_mode {
        status.mode = mode_by_stat(link, at).await?;
    }
    Ok(Some(status))
}

/// STAT takes a pattern, and would list what is in a folder that is named exactly.
async fn mode_by_stat(link: &mut Link, at: &Location) -> FtpResult<Option<u16>> {
    let Some((folder, name)) = at.parent().zip(at.name()) else { return Ok(None) };
    let pattern: String =
        name.chars().map(|c| if "*{}[] -".contains(c) { '?' } else { c }).collect();
    link.ftp.cwd(folder.path()).await?;
    let asking = link.ftp.custom_command(format!("STAT -a {pattern}*"), &[]);
    // Servers differ in the code. Told to expect 211, the library would read only the first line.
    let reply = any_reply(asking.await)?;
    let text = String::from_utf8_lossy(&reply.body);
    let mut entries = text.lines().filter_map(from_long_form);
    Ok(entries.find(|entry| entry.name == name).and_then(|entry| entry.status.mode))
}

impl Ftp {
    /// A folder's lines, and whether they hold facts. LIST takes a pattern, so the folder is entered.
    async fn lines_of(&self, link: &mut Link, at: &Location) -> Result<(Vec<String>, bool)> {
        let (pool, command) = (&self.pool, if link.has_facts { "MLSD" } else { "LIST -a" });
        pool.step(at, link.ftp.cwd(at.path())).await?;
        let starting =
            link.ftp.custom_data_command(command, &[Reply::AboutToSend, Reply::AlreadyOpen]);
        let ((_, mut data), mut bytes) = (pool.step(at, starting).await?, Vec::new());
        while pool.step(at, data.read_buf(&mut bytes).map_err(FtpError::ConnectionError)).await? > 0
        {
            if bytes.len() > MAX_LISTING_BYTES {
                return Err(lost(at, "the listing is larger than 512 MiB"));
            }
        }
        // The library drops the text of the last reply, where servers admit that a listing is
        // short. So NOOP is sent to fetch that reply, and the library reads NOOP's in its place.
        let ending = async {
            drop(data.shutdown().await);
            let first = any_reply(link.ftp.custom_command("NOOP", &[]).await)?;
            match (data.finish().await, first.status) {
                (ended, Reply::CommandOk) => ended.map(|()| first),
                (
                    Err(FtpError::UnexpectedResponse(_)),
                    Reply::ClosingDataConnection | Reply::RequestedFileActionOk,
                ) => Ok(first),
                (Ok(()) | Err(FtpError::UnexpectedResponse(_)), _) => {
                    Err(FtpError::UnexpectedResponse(first))
                }
                (Err(broken), _) => Err(broken),
            }
        };
        let said = own_words(&pool.step(at, ending).await?, at).trim().to_owned();
        let short = [("truncated", ErrorKind::Limit), ("failed", ErrorKind::Forbidden)];
        if let Some((_, kind)) = short.into_iter().find(|(word, _)| said.contains(word)) {
            return Err(Error::new(kind, format!("{at}: the listing is not whole: {said}")));
        }
        let text = String::from_utf8(bytes).map_err(|_| Error::name_not_utf8(at, None))?;
        Ok((text.lines().map(Into::into).collect(), link.has_facts))
    }
}

/// Pure-FTPd would quietly use another name, which could be another file's.
fn check_new_name(at: &Location) -> Result<()> {
    if at.name().is_some_and(|name| name.trim_ascii() != name) {
        return Err(Error::invalid(format!(
            "{:?}: FTP cannot be trusted with a name that starts or ends with a space",
            at.to_string()
        ))
        .fix("Choose another name."));
    }
    Ok(())
}

#[async_trait]
impl Protocol for Ftp {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            exclusive_create: false,
            atomic_replace: false,
            modes: true,
            append: true,
            atomic_rename: true,
            ..Capabilities::PLAIN
        }
    }

    fn login(&self) -> Login {
        let user = self.pool.options.user.clone();
        Login { authentication: if user == "anonymous" { "anonymous" } else { "password" }, user }
    }

    async fn home(&self) -> Result<String> {
        let link = self.pool.take().await?;
        let home = link.home.clone();
        self.pool.put_back(link, Ok(home))
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.look_up(at, true).await
    }

    async fn remove_if_link(&self, at: &Location) -> Result<bool> {
        on_link!(self, at, |link| async {
            refusable(link.ftp.rm(at.path()).await).map(|removed| removed.is_some())
        })
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let mut link = self.pool.take().await?;
        let listed = self.lines_of(&mut link, at).await;
        let (lines, has_facts) = self.pool.put_back(link, listed)?;
        let lines =
            lines.into_iter().filter(|line| !line.is_empty() && !line.starts_with("total "));
        let (ftp, at) = (self.clone(), at.clone());
        let entries = lines.filter_map(move |line| {
            match if has_facts { from_facts(&line) } else { from_long_form(&line) } {
                Some(entry) if matches!(&*entry.name, "." | "..") => None,
                entry => {
                    let (ftp, at) = (ftp.clone(), at.clone());
                    Some(async move {
                        // Passing over it would make a copy, or a move, miss a file.
                        let unread = || {
                            Error::new(
                                ErrorKind::Unsupported,
                                format!("{at}: cannot read the server's line {line:?}"),
                            )
                        };
                        ftp.with_time(at.clone(), entry.ok_or_else(unread)?).await
                    })
                }
            }
        });
        Ok(stream::iter(entries).buffered(PARALLEL_LOOKUPS).boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        Ok(Arc::new(FtpFile { ftp: self.clone(), at: at.clone(), status: self.status(at).await? }))
    }

    /// A file cannot be made with a mode, so one that needs another is made empty first.
    async fn create(&self, at: &Location, mode: Mode) -> Result<Box<dyn Writer>> {
        let is_usual = |usual: &Option<u16>| match usual {
            Some(usual) => mode.within(*usual) == *usual,
            None => mode.exact().is_none(),
        };
        if mode != Mode::default() && !self.usual_mode.get().is_some_and(is_usual) {
            self.store(at, false).await?.finish(false).await?;
            let usual = match self.usual_mode.get() {
                Some(usual) => *usual,
                None => self.status(at).await.or_missing()?.and_then(|status| status.mode),
            };
            self.usual_mode.get_or_init(|| usual);
            // The owner must be able to write it until it is whole.
            let writable = |bits| bits | 0o200;
            let meanwhile =
                mode.exact().map_or(Mode::AtMost(writable(mode.within(0o1777))), |bits| {
                    Mode::Exact(writable(bits))
                });
            if let Err(error) = self.apply(at, meanwhile, usual).await {
                return self.remove(at, false).await.and(Err(error));
            }
            // A file that is stored over, ext4 writes out at once. So the probe goes, if it may.
            if is_usual(&usual) {
                let _ = self.remove(at, false).await;
            }
            if meanwhile != mode {
                let inner = self.store(at, false).await?;
                return Ok(Box::new(ReadOnly {
                    inner,
                    ftp: self.clone(),
                    at: at.clone(),
                    mode,
                    usual,
                }));
            }
        }
        self.store(at, false).await
    }

    async fn extend(&self, at: &Location, _: u64) -> Result<Box<dyn Writer>> {
        self.store(at, true).await
    }

    async fn make_folder(&self, at: &Location, mode: Mode) -> Result<()> {
        check_new_name(at)?;
        on_link!(self, at, |link| link.ftp.mkdir(at.path()))?;
        if mode == Mode::default() {
            return Ok(());
        }
        self.apply(at, mode, self.status(at).await?.mode).await
    }

    async fn remove(&self, at: &Location, is_folder: bool) -> Result<()> {
        on_link!(self, at, |link| async {
            if !is_folder {
                return link.ftp.rm(at.path()).await;
            }
            // Some servers refuse to remove the working folder.
            link.ftp.cwd(link.home.clone()).await?;
            link.ftp.rmdir(at.path()).await
        })
    }

    /// Most servers replace without asking, so another client can slip in after the check.
    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        check_new_name(to)?;
        let _reserved = self.pool.reserve(to).await;
        if condition == Condition::IfAbsent && self.look_up(to, false).await.or_missing()?.is_some()
        {
            return Err(Error::already_exists(to));
        }
        on_link!(self, to, |link| link.ftp.rename(from.path(), to.path()))
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let Some(mode) = attributes.mode else { return Ok(()) };
        on_link!(self, at, |link| link.ftp.site(format!("CHMOD {mode:03o} {}", at.path())))
            .map(drop)
    }
}

/// A file that loses its owner's right to write once it is whole.
struct ReadOnly {
    inner: Box<dyn Writer>,
    ftp: Ftp,
    at: Location,
    mode: Mode,
    usual: Option<u16>,
}

#[async_trait]
impl Writer for ReadOnly {
    async fn write(&mut self, bytes: bytes::Bytes) -> Result<()> {
        self.inner.write(bytes).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.inner.flush().await
    }

    async fn finish(self: Box<Self>, is_durable: bool) -> Result<()> {
        self.inner.finish(is_durable).await?;
        self.ftp.apply(&self.at, self.mode, self.usual).await
    }

    async fn abandon(self: Box<Self>) {
        self.inner.abandon().await;
    }
}
