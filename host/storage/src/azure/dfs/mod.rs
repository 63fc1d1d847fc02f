//! Azure Data Lake Storage Gen2, through its DFS API.

mod write;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::Value;

use super::client::{Client, conditional};
use super::{AzureFile, parse_mode};
use crate::http::{Call, Repeat, encode, parse_date, unexpected};
use crate::{
    Appender, Attributes, Backend, Capabilities, Condition, Entry, EntryKind, EntryStream, Error,
    ErrorKind, FileReader, Location, Login, Mode, Result, Status, Upload, UploadOptions,
    unsupported,
};

const CONTINUATION: &str = "x-ms-continuation";

#[derive(Clone)]
pub(super) struct DataLake(pub Arc<Client>);

impl DataLake {
    /// An entry's status and ETag. The root answers only a request for its access control.
    async fn properties(&self, at: &Location) -> Result<(Status, String)> {
        if at.name().is_none() {
            return self.page(at, Some(1), None).await.map(|_| (Status::folder(), String::new()));
        }
        let reply = self.0.ask(self.0.call(Method::HEAD, at), at, Repeat::Harmless).await?;
        let is_folder = reply.header("x-ms-resource-type") == Some("directory");
        let names =
            ["content-length", "last-modified", "x-ms-permissions", "x-ms-owner", "x-ms-group"];
        let status = Status {
            created: reply.header("x-ms-creation-time").and_then(parse_date),
            ..status(is_folder, names.map(|name| reply.header(name)))
        };
        Ok((status, reply.header("etag").unwrap_or_default().into()))
    }

    async fn page(
        &self,
        at: &Location,
        most: Option<u32>,
        continuation: Option<String>,
    ) -> Result<(Vec<Entry>, Option<String>)> {
        let folder = at.path().trim_start_matches('/');
        let optional = [
            ("directory", at.name().map(|_| folder.into())),
            ("maxResults", most.map(|most| most.to_string())),
            ("continuation", continuation),
        ];
        let call = self
            .0
            .container_call(Method::GET)
            .query("resource", "filesystem")
            .query("recursive", "false");
        let call = optional.into_iter().fold(call, |call, (name, value)| {
            value.into_iter().fold(call, |call, value| call.query(name, value))
        });
        let reply = self.0.ask(call, at, Repeat::Harmless).await?;
        let listing: HashMap<String, Vec<HashMap<String, Value>>> = reply.json(at)?;
        let entry = |path: &HashMap<String, Value>| {
            // Numbers and truth values come as text.
            let field = |name: &str| {
                path.get(name)
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
            };
            let name = field("name").ok_or_else(|| unexpected(at, "listing"))?;
            if name == folder {
                return Err(Error::file_in_the_way(at));
            }
            let fields =
                ["contentLength", "lastModified", "permissions", "owner", "group"].map(field);
            let mut status = status(
                field("isDirectory").as_deref() == Some("true"),
                fields.each_ref().map(Option::as_deref),
            );
            status.created = field("creationTime").and_then(|ticks| from_windows_ticks(&ticks));
            Ok(Entry { name: name.rsplit('/').next().unwrap_or_default().into(), status })
        };
        let entries =
            listing.get("paths").into_iter().flatten().map(entry).collect::<Result<_>>()?;
        Ok((entries, reply.header(CONTINUATION).filter(|token| !token.is_empty()).map(Into::into)))
    }

    /// The service applies its own umask of 027, or the folder's default ACL, unless told otherwise.
    async fn create(&self, at: &Location, resource: &str, mode: Mode, bits: u16) -> Result<()> {
        let mut call = conditional(
            self.0.call(Method::PUT, at).query("resource", resource),
            Condition::IfAbsent,
        )?;
        if mode != Mode::default() {
            call = call.header("x-ms-permissions", format!("{bits:04o}"))?;
        }
        if mode.exact().is_some() {
            call = call.header("x-ms-umask", "0000")?;
        }
        self.0.ask(call, at, Repeat::Harmless).await.map(drop)
    }

    /// Repeats a rename or a delete while the service says that there is more of the tree.
    async fn to_the_end(&self, call: Call, at: &Location) -> Result<()> {
        let mut reply = self.0.ask(call.clone(), at, Repeat::Never).await?;
        while let Some(token) = reply.header(CONTINUATION).filter(|token| !token.is_empty()) {
            reply =
                self.0.ask(call.clone().query("continuation", token), at, Repeat::Harmless).await?;
        }
        Ok(())
    }
}

fn status(
    is_folder: bool,
    [length, modified, permissions, owner, group]: [Option<&str>; 5],
) -> Status {
    Status {
        kind: if is_folder { EntryKind::Directory } else { EntryKind::File },
        length: length.and_then(|length| length.parse().ok()).unwrap_or(0),
        mode: permissions.and_then(parse_mode),
        owner: owner.map(Into::into),
        group: group.map(Into::into),
        modified: modified.and_then(parse_date),
        ..Status::default()
    }
}

/// From tenths of a microsecond since 1601.
fn from_windows_ticks(ticks: &str) -> Option<i64> {
    ticks
        .parse::<i64>()
        .ok()
        .filter(|ticks| *ticks > 0)
        .map(|ticks| ticks / 10_000 - 11_644_473_600_000)
}

#[async_trait]
impl Backend for DataLake {
    fn capabilities(&self) -> Capabilities {
        Capabilities { durable_append: false, times: false, ..Capabilities::FILE_SYSTEM }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        super::check_path(at)
    }

    fn login(&self) -> Login {
        self.0.login()
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        Ok(self.properties(at).await?.0)
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let (first, continuation) = self.page(at, None, None).await?;
        let rest = stream::try_unfold(
            (self.clone(), at.clone(), continuation),
            async |(lake, at, continuation)| {
                let Some(token) = continuation else { return Ok::<_, Error>(None) };
                let (entries, continuation) = lake.page(&at, None, Some(token)).await?;
                Ok(Some((stream::iter(entries).map(Ok), (lake, at, continuation))))
            },
        );
        Ok(stream::iter(first).map(Ok).chain(rest.try_flatten()).boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        let (status, etag) = self.properties(at).await?;
        AzureFile::open(&self.0, at, status, etag)
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        Ok(Box::new(write::LakeUpload::start(self, at, options).await?))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        if create {
            return Err(unsupported(at, "durable append"));
        }
        Ok(Box::new(write::LakeAppender::open(self, at).await?))
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        let made = if at.name().is_some() {
            self.create(at, "directory", mode, mode.for_folder(0)).await
        } else {
            Ok(())
        };
        match made {
            Err(error) if error.kind == ErrorKind::AlreadyExists => {
                match self.status(at).await?.kind {
                    EntryKind::Directory => Ok(()),
                    _ => Err(Error::file_in_the_way(at)),
                }
            }
            made => made,
        }
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        let names = [from.endpoint().container()].into_iter().chain(from.names());
        let source = self.0.with_sas(names.map(|name| format!("/{}", encode(name))).collect());
        // Without `legacy`, a folder moves into one that is at its target.
        let call = conditional(
            self.0
                .call(Method::PUT, to)
                .query("mode", "legacy")
                .header("x-ms-rename-source", source)?,
            condition,
        )?;
        match self.to_the_end(call, to).await {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::AlreadyExists) => {
                self.status(from).await.and(Err(error))
            }
            renamed => renamed,
        }
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        let mut call = self.0.call(Method::DELETE, at).query("recursive", recursive.to_string());
        // With a token each entry's ACL is checked, which for a large tree outlasts one request.
        if recursive && self.0.uses_tokens() {
            call = call.query("paginated", "true");
        }
        self.to_the_end(call, at).await
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        if attributes.has_times() {
            return Err(unsupported(at, "setting times"));
        }
        let mode = attributes.mode.map(|mode| format!("{mode:04o}"));
        let headers = [
            ("x-ms-permissions", &mode),
            ("x-ms-owner", &attributes.owner),
            ("x-ms-group", &attributes.group),
        ];
        let mut call = self.0.call(Method::PATCH, at).query("action", "setAccessControl");
        for (name, value) in headers {
            call = value.iter().try_fold(call, |call, value| call.header(name, value))?;
        }
        if call.headers.is_empty() {
            Ok(())
        } else {
            self.0.ask(call, at, Repeat::Harmless).await.map(drop)
        }
    }
}
