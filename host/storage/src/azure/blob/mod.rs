//! Azure Blob Storage as a tree, laid out as Hadoop's WASB driver lays it out.

mod list;
mod metadata;
mod write;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;

use self::metadata::{Metadata, Properties};
use super::AzureFile;
use super::client::{Client, conditional};
use crate::folders::KnownFolders;
use crate::http::xml::tags;
use crate::http::{Call, Repeat, with_path};
use crate::{
    Appender, Attributes, Backend, Capabilities, Condition, Entry, EntryKind, EntryStream, Error,
    ErrorKind, FileReader, Location, Login, Mode, OrMissing, Result, Status, Upload, UploadOptions,
    unsupported,
};

/// Hadoop's default.
const UMASK: u16 = 0o022;
const PARALLEL_DELETES: usize = 32;

#[derive(Clone)]
pub(super) struct Blobs(Arc<Shared>);

struct Shared {
    client: Arc<Client>,
    user: String,
    folders: KnownFolders,
}

impl Blobs {
    pub fn new(client: Client, user: &str) -> Self {
        Self(Arc::new(Shared {
            client: Arc::new(client),
            user: user.into(),
            folders: KnownFolders::default(),
        }))
    }

    fn call(&self, method: Method, at: &Location) -> Call {
        self.0.client.call(method, at)
    }

    async fn properties(&self, at: &Location) -> Result<Properties> {
        Ok(Properties::new(
            &self.0.client.ask(self.call(Method::HEAD, at), at, Repeat::Harmless).await?,
        ))
    }

    /// The properties of a file.
    async fn file(&self, at: &Location) -> Result<Properties> {
        let found =
            if at.name().is_some() { self.properties(at).await.or_missing()? } else { None };
        match found {
            Some(file) if file.status.kind == EntryKind::File => Ok(file),
            _ => self.status(at).await.and(Err(Error::is_folder(at))),
        }
    }

    /// Checks a new file's name, makes its folders, and answers its metadata.
    async fn prepare(&self, at: &Location, options: &UploadOptions) -> Result<Metadata> {
        let existing = match self.status(at).await.or_missing() {
            // A SAS may allow writing and nothing else. The commit still checks its condition.
            Err(error) if error.kind == ErrorKind::Forbidden => {
                return Ok(self.new_metadata(options.mode.for_file(UMASK)));
            }
            existing => existing?,
        };
        let mode = options.mode_over(at, existing.as_ref())?;
        if let Some(folder) = at.parent().filter(|_| existing.is_none()) {
            self.make_directory(&folder, Mode::default()).await?;
        }
        Ok(self.new_metadata(mode.for_file(UMASK)))
    }

    fn new_metadata(&self, mode: u16) -> Metadata {
        Metadata::default().with_permission(Some(&self.0.user), None, Some(mode))
    }

    /// Sends a request that makes a version of a blob, and answers that version's ETag. When a
    /// reply is lost, the repeated request may fail on the first one's success, which the
    /// metadata then shows.
    async fn commit(&self, call: Call, at: &Location, metadata: Metadata) -> Result<String> {
        let metadata = metadata.with_new_commit();
        let error = match self.0.client.ask(metadata.add_to(call)?, at, Repeat::Harmless).await {
            Ok(reply) if reply.header("x-ms-copy-status") == Some("pending") => {
                return self.wait_for_copy(at).await;
            }
            Ok(reply) => return Ok(reply.header("etag").unwrap_or_default().into()),
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::AlreadyExists | ErrorKind::Busy | ErrorKind::Unavailable
                ) =>
            {
                error
            }
            Err(error) => return Err(error),
        };
        match self.properties(at).await.or_missing() {
            Ok(Some(found)) if found.metadata.has_commit_of(&metadata) => {
                self.wait_for_copy(at).await
            }
            Err(_) if error.kind == ErrorKind::Unavailable => Err(Error::in_doubt(at, &error)),
            _ => Err(error),
        }
    }

    /// A copy is done only when its status says so. Deleting its source earlier would lose both.
    async fn wait_for_copy(&self, at: &Location) -> Result<String> {
        let mut pause = Duration::from_millis(50);
        loop {
            let reply =
                self.0.client.ask(self.call(Method::HEAD, at), at, Repeat::Harmless).await?;
            match reply.header("x-ms-copy-status") {
                None | Some("success") => {
                    return Ok(reply.header("etag").unwrap_or_default().into());
                }
                Some("pending") => tokio::time::sleep(pause).await,
                Some(status) => {
                    return Err(Error::new(
                        ErrorKind::Other,
                        format!("the copy to {at} ended as `{status}`"),
                    ));
                }
            }
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    /// A copy or a commit drops a blob's tags unless it sends them again.
    async fn with_tags_of(&self, at: &Location, found: &Properties, call: Call) -> Result<Call> {
        if !found.has_tags {
            return Ok(call);
        }
        let asking = self.call(Method::GET, at).query("comp", "tags");
        call.header("x-ms-tags", tags(&self.0.client.ask(asking, at, Repeat::Harmless).await?, at)?)
    }

    async fn copy_version(
        &self,
        from: &Location,
        found: &Properties,
        to: &Location,
        condition: Condition,
        metadata: Metadata,
    ) -> Result<()> {
        let source = self.0.client.with_sas(self.call(Method::GET, from).url.into());
        let call = self
            .call(Method::PUT, to)
            .header("x-ms-copy-source", source)?
            .header("x-ms-source-if-match", &found.etag)?;
        let call = self.with_tags_of(from, found, call).await?;
        self.commit(conditional(call, condition)?, to, metadata).await.map(drop)
    }

    /// `name` is after the folder's, and may be one that no location can hold.
    async fn delete_within(&self, folder: &Location, name: &str) -> Result<()> {
        let call = self.call(Method::DELETE, folder);
        let call = Call { url: with_path(&call.url, &format!("/{name}")), ..call };
        self.0.client.ask(call, folder, Repeat::Harmless).await.or_missing().map(drop)
    }

    async fn make_marker(&self, at: &Location, mode: Mode) -> Result<()> {
        let metadata = Metadata::of_folder().with_permission(
            Some(&self.0.user),
            None,
            Some(mode.for_folder(UMASK)),
        );
        let call = conditional(
            self.call(Method::PUT, at).header("x-ms-blob-type", "BlockBlob")?,
            Condition::IfAbsent,
        )?;
        match self.0.client.ask(metadata.add_to(call)?, at, Repeat::Harmless).await {
            Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
            made => made.map(drop),
        }
    }
}

#[async_trait]
impl Backend for Blobs {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            durable_append: false,
            atomic_rename: false,
            times: false,
            server_copy: true,
            ..Capabilities::FILE_SYSTEM
        }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        super::check_path(at)
    }

    fn login(&self) -> Login {
        self.0.client.login()
    }

    /// A folder exists if it has a marker or anything in it.
    async fn status(&self, at: &Location) -> Result<Status> {
        if at.name().is_none() {
            return self.page(at, true, Some(1), None).await.map(|_| Status::folder());
        }
        match self.properties(at).await.or_missing()? {
            Some(found) => Ok(found.status),
            None if self.has_blobs_within(at).await? => Ok(Status::folder()),
            None => Err(Error::not_found(at)),
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let first = self.page(at, true, None, None).await?;
        if first.blobs.is_empty()
            && first.prefixes.is_empty()
            && self.status(at).await?.kind != EntryKind::Directory
        {
            return Err(Error::file_in_the_way(at));
        }
        Ok(self.entries(at, first))
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        let Properties { status, etag, .. } = self.file(at).await?;
        AzureFile::open(&self.0.client, at, status, etag)
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        Ok(Box::new(write::BlobUpload::new(
            self,
            at,
            options.condition,
            self.prepare(at, &options).await?,
        )))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        if create {
            return Err(unsupported(at, "durable append"));
        }
        write::appender(self, at, self.file(at).await?).await
    }

    async fn copy(&self, from: &Location, to: &Location, options: &UploadOptions) -> Result<()> {
        let source = self.file(from).await?;
        // A copy cannot replace a blob of another type.
        if source.blob_type != "BlockBlob" {
            return Err(unsupported(from, "copying this type of blob"));
        }
        self.copy_version(from, &source, to, options.condition, self.prepare(to, options).await?)
            .await
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        let mut missing = Vec::new();
        for folder in std::iter::successors(Some(at.clone()), Location::parent)
            .take_while(|folder| !self.0.folders.has(folder))
        {
            match self.properties(&folder).await.or_missing()? {
                Some(found) if found.status.kind == EntryKind::File => {
                    return Err(Error::file_in_the_way(at));
                }
                Some(_) => break,
                None => missing.push(folder),
            }
        }
        for folder in missing.iter().rev() {
            self.make_marker(folder, if folder == at { mode } else { Mode::default() }).await?;
            self.0.folders.add(folder);
        }
        self.0.folders.add(at);
        Ok(())
    }

    /// A copy and a delete, each on the very version that was seen.
    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        let source = self.file(from).await.map_err(|error| {
            if error.kind == ErrorKind::Invalid {
                unsupported(from, "renaming a folder")
            } else {
                error
            }
        })?;
        self.prepare(to, &UploadOptions { condition, ..UploadOptions::default() }).await?;
        self.copy_version(from, &source, to, condition, source.metadata.clone()).await?;
        let delete = self.call(Method::DELETE, from).header("if-match", &source.etag)?;
        self.0.client.ask(delete, from, Repeat::Harmless).await.or_missing().map(drop)
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        if self.status(at).await?.kind == EntryKind::Directory {
            self.0.folders.forget_all();
            let is_content = |blob: &Entry| !blob.name.is_empty() || blob.status.length > 0;
            let mut marker = None;
            loop {
                let page = self.page(at, false, None, marker.as_deref()).await?;
                if !recursive && page.blobs.iter().any(is_content) {
                    return Err(Error::not_empty(at));
                }
                let deletes: Vec<_> =
                    page.blobs.iter().map(|blob| self.delete_within(at, &blob.name)).collect();
                stream::iter(deletes)
                    .buffer_unordered(PARALLEL_DELETES)
                    .try_collect::<()>()
                    .await?;
                let Some(next) = page.next else { break };
                marker = Some(next);
            }
        }
        self.0
            .client
            .ask(self.call(Method::DELETE, at), at, Repeat::Harmless)
            .await
            .or_missing()
            .map(drop)
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        if attributes.has_times() {
            return Err(unsupported(at, "setting times"));
        }
        if attributes.mode.is_none() && !attributes.has_ownership() {
            return Ok(());
        }
        let found = match self.properties(at).await.or_missing()? {
            Some(found) => found,
            None => {
                self.status(at).await?;
                self.make_marker(at, Mode::default()).await?;
                self.properties(at).await?
            }
        };
        let metadata = found.metadata.with_permission(
            attributes.owner.as_deref(),
            attributes.group.as_deref(),
            attributes.mode,
        );
        let call =
            self.call(Method::PUT, at).query("comp", "metadata").header("if-match", &found.etag)?;
        self.commit(call, at, metadata).await.map(drop)
    }
}
