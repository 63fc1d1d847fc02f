//! What SFTP, FTP and SMB have in common: each offers a few plain calls, from which this module
//! makes staged uploads, appends, folders with their parents and recursive deletes.

mod write;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use self::write::{GrowingFile, StagedFile, about};
use crate::backend::{refuse_hidden_climbs, refuse_line_breaks};
use crate::{
    Appender, Attributes, Backend, Capabilities, Condition, EntryKind, EntryStream, Error,
    ErrorKind, FileReader, Location, Login, Mode, OrMissing, Result, Status, Swaps, Upload,
    UploadOptions, unsupported,
};

const PARALLEL_DELETES: usize = 8;

/// The plain calls. They may fail vaguely, as these protocols do: the caller finds out why.
#[async_trait]
pub(crate) trait Protocol: Send + Sync + 'static {
    fn capabilities(&self) -> Capabilities;

    fn login(&self) -> Login;

    async fn home(&self) -> Result<String>;

    /// Follows links.
    async fn status(&self, at: &Location) -> Result<Status>;

    /// False also where the protocol cannot tell.
    async fn is_link(&self, _at: &Location) -> Result<bool> {
        Ok(false)
    }

    /// For a protocol that cannot tell: removes what looks like a folder if it is really a link.
    async fn remove_if_link(&self, _at: &Location) -> Result<bool> {
        Ok(false)
    }

    async fn list(&self, at: &Location) -> Result<EntryStream>;

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>>;

    /// Makes a file that does not exist, in a folder that does.
    async fn create(&self, at: &Location, mode: Mode) -> Result<Box<dyn Writer>>;

    /// Writes at the end of a file that was just seen to have this length.
    async fn extend(&self, at: &Location, length: u64) -> Result<Box<dyn Writer>>;

    async fn make_folder(&self, at: &Location, mode: Mode) -> Result<()>;

    async fn remove(&self, at: &Location, is_folder: bool) -> Result<()>;

    /// Under `Replace`, a server that cannot replace in one step may fail instead.
    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()>;

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()>;
}

/// An open file.
#[async_trait]
pub(crate) trait Writer: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    async fn flush(&mut self) -> Result<()>;

    /// Succeeds only if the server has confirmed every byte.
    async fn finish(self: Box<Self>, is_durable: bool) -> Result<()>;

    /// Lets go of the file, so that it can be removed.
    async fn abandon(self: Box<Self>);
}

#[derive(Clone)]
pub(crate) struct FileServer {
    server: Arc<dyn Protocol>,
    /// The protocols have no locks, so only this client's own appenders are kept apart.
    appending: Arc<Mutex<HashSet<Location>>>,
    swaps: Arc<Swaps>,
}

impl FileServer {
    pub fn backend(server: impl Protocol, swaps: Arc<Swaps>) -> Arc<dyn Backend> {
        Arc::new(Self { server: Arc::new(server), appending: Arc::default(), swaps })
    }

    async fn kind(&self, at: &Location) -> Result<Option<EntryKind>> {
        Ok(self.server.status(at).await.or_missing()?.map(|status| status.kind))
    }

    /// Replaces a vague failure with `clear` if the entry is of this kind.
    async fn explain<T>(
        &self,
        outcome: Result<T>,
        at: &Location,
        kind: EntryKind,
        clear: fn(Location) -> Error,
    ) -> Result<T> {
        match outcome {
            Err(error) if is_vague(&error) => Err(match self.kind(at).await? {
                Some(found) if found == kind => clear(at.clone()),
                None if error.kind != ErrorKind::NotFound => Error::not_found(at),
                _ => error,
            }),
            outcome => outcome,
        }
    }

    async fn empty(&self, folder: &Location) -> Result<()> {
        // Listed whole first: a server may skip entries of a folder that shrinks under its listing.
        let entries: Vec<_> = self.server.list(folder).await?.try_collect().await?;
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.status.kind == EntryKind::Directory);
        let removals = stream::iter(files).map(|file| async move {
            self.server.remove(&folder.child(&file.name)?, false).await.or_missing().map(drop)
        });
        removals.buffer_unordered(PARALLEL_DELETES).try_collect::<()>().await?;
        for inner in folders {
            let inner = folder.child(&inner.name)?;
            if !self.server.remove_if_link(&inner).await? {
                Box::pin(self.empty(&inner)).await?;
                self.server.remove(&inner, true).await?;
            }
        }
        Ok(())
    }
}

fn is_vague(error: &Error) -> bool {
    use ErrorKind::{AlreadyExists, Forbidden, Invalid, NotFound, Other};
    matches!(error.kind, AlreadyExists | Forbidden | Invalid | NotFound | Other)
}

#[async_trait]
impl Backend for FileServer {
    fn capabilities(&self) -> Capabilities {
        self.server.capabilities()
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        refuse_line_breaks(at).and(refuse_hidden_climbs(at))
    }

    /// Stricter than it must be: no link at all is followed beneath the fence.
    async fn check_fence(&self, at: &Location) -> Result<()> {
        let (crate::Fence::Beneath(depth) | crate::Fence::NoLinksBeneath(depth)) = at.fence()
        else {
            return Ok(());
        };
        let fenced = std::iter::successors(Some(at.clone()), Location::parent)
            .take(at.names().count().saturating_sub(depth));
        let checks = fenced.map(|step| async move { self.server.is_link(&step).await });
        match futures::future::try_join_all(checks).await?.contains(&true) {
            true => Err(Error::escapes(at)),
            false => Ok(()),
        }
    }

    fn login(&self) -> Login {
        self.server.login()
    }

    async fn home(&self) -> Result<String> {
        self.server.home().await
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.server.status(at).await
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        self.explain(self.server.list(at).await, at, EntryKind::File, Error::file_in_the_way).await
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        let opened = self.server.open(at).await;
        let file = self.explain(opened, at, EntryKind::Directory, Error::is_folder).await?;
        match file.status().kind {
            EntryKind::Directory => Err(Error::is_folder(at)),
            _ => Ok(file),
        }
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        let existing = match self.server.status(at).await.or_missing() {
            // A drop folder may allow writing and nothing else.
            Err(error) if error.kind == ErrorKind::Forbidden => None,
            existing => existing?,
        };
        let (mode, staged) =
            (options.mode_over(at, existing.as_ref())?, at.sibling(&options.staged_name)?);
        let mut writer = self.server.create(&staged, mode).await;
        let is_refused = |error: &Error| is_vague(error) || error.kind == ErrorKind::Unsupported;
        if let Some(folder) = at.parent().filter(|_| writer.as_ref().is_err_and(is_refused)) {
            self.make_directory(&folder, Mode::default()).await?;
            // A server that cannot set modes must still be able to replace a file.
            let ceiling = mode.exact().filter(|_| mode != options.mode).map_or(mode, Mode::AtMost);
            writer = self.server.create(&staged, ceiling).await;
        }
        Ok(Box::new(StagedFile {
            backend: self.clone(),
            writer: Some(writer.map_err(|error| about(error, &staged, at))?),
            staged,
            target: at.clone(),
            condition: options.condition,
            length: 0,
            // Otherwise a power cut could lose the old bytes before the new ones are on disk.
            is_durable: options.is_durable || existing.is_some(),
        }))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        if create {
            return Err(unsupported(at, "durable append"));
        }
        if !self.appending.lock().insert(at.clone()) {
            return Err(Error::busy(at));
        }
        let mut appender = GrowingFile {
            backend: self.clone(),
            at: at.clone(),
            writer: None,
            initial_length: 0,
            synced: 0,
            unsynced: 0,
        };
        let status = self.server.status(at).await?;
        if status.kind == EntryKind::Directory {
            return Err(Error::is_folder(at));
        }
        (appender.initial_length, appender.synced) = (status.length, status.length);
        Ok(Box::new(appender))
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        let mut missing = Vec::new();
        for folder in std::iter::successors(Some(at.clone()), Location::parent) {
            match self.kind(&folder).await? {
                Some(EntryKind::Directory) => break,
                Some(_) => return Err(Error::file_in_the_way(at)),
                None => missing.push(folder),
            }
        }
        for folder in missing.iter().rev() {
            let mode = if folder == at { mode } else { Mode::default() };
            if let Err(error) = self.server.make_folder(folder, mode).await
                && !(is_vague(&error) && self.kind(folder).await? == Some(EntryKind::Directory))
            {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        let error = match self.server.rename(from, to, condition).await {
            Err(error) if is_vague(&error) => error,
            renamed => return renamed,
        };
        let source = self.server.status(from).await.or_missing()?;
        let source = source.ok_or_else(|| Error::not_found(from))?;
        match (source.kind, self.kind(to).await?, condition) {
            (_, None, _) => Err(error),
            (_, Some(_), Condition::IfAbsent) => Err(Error::already_exists(to)),
            (_, Some(EntryKind::Directory), _) => Err(Error::is_folder(to)),
            (EntryKind::File, ..) => self.swaps.replace(self, from, to, &source).await,
            _ => Err(error),
        }
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        if self.server.is_link(at).await? || self.status(at).await?.kind != EntryKind::Directory {
            return self.server.remove(at, false).await;
        }
        if self.server.remove_if_link(at).await? {
            return Ok(());
        }
        if recursive {
            self.empty(at).await?;
        } else if self.server.list(at).await?.try_next().await?.is_some() {
            return Err(Error::not_empty(at));
        }
        self.server.remove(at, true).await
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let can = self.capabilities();
        let lacking = [
            (attributes.mode.is_some() && !can.modes, "permissions"),
            (attributes.has_ownership() && !can.owners, "owners"),
            (attributes.has_times() && !can.times, "setting times"),
        ];
        match lacking.into_iter().find(|(lacks, _)| *lacks) {
            Some((_, feature)) => Err(unsupported(at, feature)),
            None if attributes.mode.is_none() && !attributes.has_times() => Ok(()),
            None => self.server.set_attributes(at, attributes).await,
        }
    }
}

/// Answers `busy` unless a file is as it was when it was opened.
pub(crate) fn check_same(at: &Location, then: &Status, now: &Status) -> Result<()> {
    if (then.length, then.modified) == (now.length, now.modified) {
        return Ok(());
    }
    Err(Error::being_written(at))
}
