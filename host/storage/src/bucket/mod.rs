//! S3 and Google Cloud Storage as trees, laid out as Hadoop's S3A driver lays them out: a folder
//! exists while a key starts with its name and a slash, and an empty one has just that key.

mod client;
mod credentials;
mod list;
mod write;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, StatusCode};

use self::client::Client;
pub use self::credentials::Credential;
use self::list::{PAGE_ENTRIES, as_child};
use self::write::{NewVersion, Rewriter};
use crate::backend::refuse_line_breaks;
use crate::folders::KnownFolders;
use crate::http::{
    CONTENT_HEADERS, Call, HttpOptions, Reply, download_in_parts, parse_date, unexpected,
};
use crate::staging::{StagedNames, token_of};
use crate::{
    Appender, Backend, ByteStream, Capabilities, Condition, EntryKind, EntryStream, Error,
    ErrorKind, FileReader, Location, Login, Mode, OrMissing, Result, Status, Upload, UploadOptions,
    unsupported,
};

/// Parts of a large read or write, and how many are on their way at once.
const PART_BYTES: usize = 8 << 20;
const PARALLEL: usize = 4;
const PEEK_BYTES: usize = 64 * 1024;
const PARALLEL_DELETES: usize = 32;
const MAX_KEY_BYTES: usize = 1024;
/// On a staged object: the key and the id of the upload in parts that it stands for.
const UPLOAD_NOTE: &str = "meta-howdah-upload";

/// How to reach a bucket.
#[derive(Clone)]
pub struct BucketOptions {
    /// Who connects.
    pub credential: Credential,
    /// The service's URL, if not Amazon's or Google's. Buckets are named in its path.
    pub endpoint: Option<String>,
    /// Of S3. A wrong one is corrected by the server's first reply.
    pub region: Option<String>,
    /// TLS and time-outs.
    pub http: HttpOptions,
}

/// A backend for the bucket of `root`. The first call connects.
pub fn connect(root: &Location, options: BucketOptions) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Bucket {
        client: Arc::new(Client::new(root, options)?),
        folders: Arc::default(),
        made: Arc::default(),
        bare: Arc::default(),
    }))
}

#[derive(Clone)]
struct Bucket {
    client: Arc<Client>,
    /// Names that were just seen not to be files.
    folders: Arc<KnownFolders>,
    /// Folders that this client has just made, and so knows all the folders in.
    made: Arc<KnownFolders>,
    /// Those of them that it has put no file in.
    bare: Arc<KnownFolders>,
}

fn key_of(at: &Location) -> &str {
    at.path().trim_start_matches('/')
}

fn prefix_of(at: &Location) -> String {
    at.names().map(|name| format!("{name}/")).collect()
}

/// One version of an object.
struct Object {
    bucket: Bucket,
    at: Location,
    status: Status,
    /// The ETag or, at Google, the generation.
    version: String,
    /// The headers that hold its content type, metadata, storage class and encryption.
    description: Vec<(String, String)>,
    has_tags: bool,
    /// Its first bytes, if they came with the rest of this.
    start: Bytes,
}

impl Object {
    fn pin(&self, call: Call) -> Result<Call> {
        let header =
            if self.bucket.client.is_google { "x-goog-if-generation-match" } else { "if-match" };
        call.header(header, &self.version)
    }

    fn as_source(&self, call: Call) -> Result<Call> {
        let client = &self.bucket.client;
        let pin = if client.is_google {
            "copy-source-if-generation-match"
        } else {
            "copy-source-if-match"
        };
        call.header(&client.own("copy-source"), client.source(key_of(&self.at)))?
            .header(&client.own(pin), &self.version)
    }

    async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<reqwest::Response> {
        let call = self.bucket.client.call(Method::GET, key_of(&self.at))?;
        let call = call.range(&range)?;
        self.bucket.client.open(self.pin(self.bucket.as_stored(call)?)?, &self.at).await
    }
}

impl FileReader for Object {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read_ahead(&self) -> u64 {
        (PART_BYTES * PARALLEL) as u64
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        if range.start < range.end && range.end <= self.start.len() as u64 {
            let bytes = self.start.slice(range.start as usize..range.end as usize);
            return futures::stream::iter([Ok(bytes)]).boxed();
        }
        let (http, at) = (self.bucket.client.http.clone(), self.at.clone());
        download_in_parts(http, at, range, (PART_BYTES, PARALLEL), move |part| {
            self.clone().fetch(part)
        })
    }
}

impl Bucket {
    /// Google unpacks an object that is marked as gzip, and ignores ranges, unless it is accepted so.
    fn as_stored(&self, call: Call) -> Result<Call> {
        if self.client.is_google { call.header("accept-encoding", "gzip") } else { Ok(call) }
    }

    async fn head(&self, at: &Location) -> Result<Arc<Object>> {
        let client = &self.client;
        let reply =
            match client.ask(self.as_stored(client.call(Method::HEAD, key_of(at))?)?, at).await {
                // The reply to HEAD has no body, so a listing is asked what is wrong.
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
                    return Err(self.page(at, true, 1, None).await.err().unwrap_or(error));
                }
                reply => reply?,
            };
        let length =
            reply.header("content-length").or(reply.header("x-goog-stored-content-length"));
        self.object(at, &reply, length).map(Arc::new)
    }

    /// As `head`, but a small object comes whole, which saves it a round trip. `None` if `head`
    /// must be asked after all, as for an empty object or a folder.
    async fn peek(&self, at: &Location) -> Result<Option<Object>> {
        use ErrorKind::{Unauthenticated, Unavailable};
        let call = self.client.call(Method::GET, key_of(at))?;
        let call = self.as_stored(call.header("range", format!("bytes=0-{}", PEEK_BYTES - 1))?)?;
        let response = match self.client.open(call, at).await {
            Ok(response) if response.status() == StatusCode::PARTIAL_CONTENT => response,
            Err(error) if matches!(error.kind, Unauthenticated | Unavailable) => return Err(error),
            _ => return Ok(None),
        };
        let Ok(reply) = self.client.http.read(response, at).await else { return Ok(None) };
        let length = reply.header("content-range").and_then(|range| range.rsplit('/').next());
        Ok(self
            .object(at, &reply, length)
            .ok()
            .map(|object| Object { start: reply.body.into(), ..object }))
    }

    fn object(&self, at: &Location, reply: &Reply, length: Option<&str>) -> Result<Object> {
        let client = &self.client;
        let version = reply.header(if client.is_google { "x-goog-generation" } else { "etag" });
        let (length, version) = length
            .and_then(|length| length.parse().ok())
            .zip(version)
            .ok_or_else(|| unexpected(at, "headers"))?;
        let describes = |name: &&reqwest::header::HeaderName| {
            ["meta-", "storage-class", "server-side-encryption"]
                .iter()
                .any(|start| name.as_str().starts_with(&client.own(start)))
                || CONTENT_HEADERS.contains(&name.as_str())
        };
        let description = reply.headers.keys().filter(describes);
        Ok(Object {
            has_tags: reply.header("x-amz-tagging-count").is_some_and(|count| count != "0"),
            start: Bytes::new(),
            bucket: self.clone(),
            at: at.clone(),
            status: Status {
                length,
                modified: reply.header("last-modified").and_then(parse_date),
                ..Status::default()
            },
            version: version.into(),
            description: description
                .filter_map(|name| Some((name.to_string(), reply.header(name.as_str())?.into())))
                .collect(),
        })
    }

    /// `None` for a folder.
    async fn find(&self, at: &Location) -> Result<Option<Arc<Object>>> {
        let object = if at.name().is_some() { self.head(at).await.or_missing()? } else { None };
        match object.is_some() || self.has_keys_within(at).await? || at.name().is_none() {
            true => Ok(object),
            false => Err(Error::not_found(at)),
        }
    }

    async fn file(&self, at: &Location) -> Result<Arc<Object>> {
        self.find(at).await?.ok_or_else(|| Error::is_folder(at))
    }

    /// Refuses a folder whose name, or an ancestor's, is a file's.
    async fn check_folder(&self, at: &Location) -> Result<()> {
        let unknown = std::iter::successors(Some(at.clone()), Location::parent)
            .take_while(|folder| !self.folders.has(folder));
        let unknown: Vec<_> = unknown.collect();
        for found in futures::future::join_all(unknown.iter().map(|folder| self.head(folder))).await
        {
            match found {
                Ok(_) => return Err(Error::file_in_the_way(at)),
                // Keys may be confined to a prefix.
                Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => {}
                Err(error) => return Err(error),
            }
        }
        unknown.iter().for_each(|folder| self.folders.add(folder));
        Ok(())
    }

    async fn prepare(&self, at: &Location, options: &UploadOptions) -> Result<NewVersion> {
        let folder = at.parent().ok_or_else(|| Error::is_folder(at))?;
        self.bare.forget(&folder);
        // In a new folder the commit's own condition is enough.
        if folder.name().is_none() || !self.made.has(&folder) || self.folders.has(at) {
            let (existing, ()) = tokio::try_join!(
                async {
                    match self.status(at).await.or_missing() {
                        // Keys may allow writing and nothing else.
                        Err(error) if error.kind == ErrorKind::Forbidden => Ok(None),
                        existing => existing,
                    }
                },
                self.check_folder(&folder)
            )?;
            options.mode_over(at, existing.as_ref())?;
        }
        NewVersion::new(self, at, options.condition.into(), &options.staged_name)
    }

    async fn delete_key(&self, key: &str, at: &Location) -> Result<()> {
        self.client.ask(self.client.call(Method::DELETE, key)?, at).await.or_missing().map(drop)
    }

    async fn abort_upload(&self, key: &str, upload_id: &str, at: &Location) -> Result<()> {
        let call = self.client.call(Method::DELETE, key)?.query("uploadId", upload_id);
        self.client.ask(call, at).await.or_missing().map(drop)
    }

    /// A staged object takes with it the upload that it stands for.
    async fn delete_object(&self, object: &Object) -> Result<()> {
        let header = self.client.own(UPLOAD_NOTE);
        let note =
            object.description.iter().find(|(name, _)| *name == header).and_then(|(_, note)| {
                object.at.name().and_then(token_of)?;
                serde_json::from_slice(
                    &percent_encoding::percent_decode_str(note).collect::<Vec<_>>(),
                )
                .ok()
            });
        if let Some::<[String; 2]>([key, upload_id]) = note {
            self.abort_upload(&key, &upload_id, &object.at).await?;
        }
        self.delete_key(key_of(&object.at), &object.at).await
    }
}

#[async_trait]
impl Backend for Bucket {
    fn capabilities(&self) -> Capabilities {
        Capabilities { append: true, server_copy: true, ..Capabilities::PLAIN }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        if key_of(at).len() > MAX_KEY_BYTES {
            return Err(Error::invalid(format!("{at}: a key cannot be longer than 1,024 bytes"))
                .fix("Choose a shorter name."));
        }
        refuse_line_breaks(at)
    }

    fn login(&self) -> Login {
        self.client.authorizer.login.clone()
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        Ok(self.find(at).await?.map_or_else(Status::folder, |object| object.status.clone()))
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let first = self.page(at, true, PAGE_ENTRIES, None).await?;
        if first.entries.is_empty() && self.status(at).await?.kind != EntryKind::Directory {
            return Err(Error::file_in_the_way(at));
        }
        let folder = at.clone();
        Ok(self
            .pages(at, true, first)
            .try_filter_map(move |entry| std::future::ready(as_child(&folder, entry)))
            .boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        if at.name().is_some()
            && let Some(object) = self.peek(at).await?
        {
            return Ok(Arc::new(object));
        }
        Ok(self.file(at).await?)
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        Ok(Box::new(self.prepare(at, &options).await?))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        if create {
            return Err(unsupported(at, "durable append"));
        }
        let current = self.file(at).await?;
        let (initial_length, staged_name) = (current.status.length, StagedNames::default().issue());
        Ok(Box::new(Rewriter { initial_length, current, staged_name, next: None }))
    }

    async fn copy(&self, from: &Location, to: &Location, options: &UploadOptions) -> Result<()> {
        let (source, copy) = tokio::try_join!(self.file(from), self.prepare(to, options))?;
        copy.copy(source).await
    }

    async fn make_directory(&self, at: &Location, _: Mode) -> Result<()> {
        let has_only_folders = |folder: Location| folder.name().is_some() && self.bare.has(&folder);
        let is_new = (at.parent().is_some_and(has_only_folders) && !self.folders.has(at))
            || !tokio::try_join!(self.check_folder(at), self.has_keys_within(at))?.1;
        if is_new && at.name().is_some() {
            self.client.ask(self.client.call(Method::PUT, &prefix_of(at))?, at).await?;
            self.folders.add(at);
            self.made.add(at);
            self.bare.add(at);
        }
        Ok(())
    }

    /// A copy and a delete.
    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        staged_name: Option<String>,
    ) -> Result<()> {
        let staged_name = staged_name.unwrap_or_else(|| StagedNames::default().issue());
        let source =
            self.find(from).await?.ok_or_else(|| unsupported(from, "renaming a folder"))?;
        let options = UploadOptions { condition, staged_name, ..UploadOptions::default() };
        self.prepare(to, &options).await?.copy(source.clone()).await?;
        // Not every store takes a condition on a delete.
        if self.head(from).await?.version != source.version {
            return Err(Error::being_written(from).fix(format!("Its earlier version is now {to}.")));
        }
        self.delete_key(key_of(from), from).await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        if let Some(object) = self.find(at).await? {
            return self.delete_object(&object).await;
        }
        self.folders.forget_all();
        self.made.forget_all();
        self.bare.forget_all();
        let (prefix, first) = (&prefix_of(at), self.page(at, false, PAGE_ENTRIES, None).await?);
        // A marker that holds bytes is content, although no listing shows it.
        let within = self.pages(at, false, first).try_filter(|entry| {
            std::future::ready(!entry.name.is_empty() || entry.status.length > 0)
        });
        let delete = |entry: crate::Entry| async move {
            if !recursive {
                return Err(Error::not_empty(at));
            }
            self.delete_key(&format!("{prefix}{}", entry.name), at).await
        };
        within.try_for_each_concurrent(PARALLEL_DELETES, delete).await?;
        if prefix.is_empty() { Ok(()) } else { self.delete_key(prefix, at).await }
    }
}
