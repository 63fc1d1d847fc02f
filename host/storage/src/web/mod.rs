//! Plain HTTP: GET to read, PUT to write. It has no folders to list.

mod put;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, Response, Url};
use secrecy::{ExposeSecret, SecretString};

use crate::backend::{refuse_hidden_climbs, refuse_line_breaks};
use crate::http::xml::parse_xml;
use crate::http::{
    Call, Http, HttpOptions, Repeat, Setback, base_url, download, parse_date, unexpected, with_path,
};
use crate::{
    Backend, ByteStream, Capabilities, Condition, EntryKind, EntryStream, Error, ErrorKind,
    FileReader, Location, Login, Mode, OrMissing, Result, Status, Upload, UploadOptions,
    unsupported,
};

const MAX_REDIRECTS: usize = 5;

/// What goes into the `Authorization` header.
#[derive(Clone)]
pub enum Authorization {
    /// Nothing.
    Anonymous,
    /// A user and a password.
    Basic(String, SecretString),
    /// A token.
    Bearer(SecretString),
}

/// How to reach a web server.
#[derive(Clone)]
pub struct WebOptions {
    /// Sent to this server, and to no other that it redirects to.
    pub authorization: Authorization,
    /// Whether a redirect may lead to another server.
    pub may_leave_host: bool,
    /// TLS and time-outs.
    pub http: HttpOptions,
}

/// A backend for the server of `root`. The first call connects.
pub fn connect(root: &Location, options: WebOptions) -> Result<Arc<dyn Backend>> {
    let base = base_url(&root.endpoint().to_string())?;
    let http = Http::new(&options.http, base.scheme() == "https")?;
    Ok(Arc::new(Web(Arc::new(Site { base, http, secure_http: Default::default(), options }))))
}

#[derive(Clone)]
struct Web(Arc<Site>);

struct Site {
    base: Url,
    http: Http,
    /// For a redirect from HTTP to HTTPS. Loading certificates takes milliseconds.
    secure_http: tokio::sync::OnceCell<Http>,
    options: WebOptions,
}

impl Web {
    fn call(&self, method: Method, at: &Location) -> Call {
        let mut url = with_path(&self.0.base, at.path());
        url.set_query(at.query());
        Call::new(method, url)
    }

    fn authorized(&self, call: Call) -> Result<Call> {
        match &self.0.options.authorization {
            _ if call.url.origin() != self.0.base.origin() => Ok(call),
            Authorization::Anonymous => Ok(call),
            Authorization::Bearer(token) => {
                call.header("authorization", format!("Bearer {}", token.expose_secret()))
            }
            Authorization::Basic(user, password) => {
                let pair = base64::engine::general_purpose::STANDARD
                    .encode(format!("{user}:{}", password.expose_secret()));
                call.header("authorization", format!("Basic {pair}"))
            }
        }
    }

    /// Where a reply sends its request on to. Only 307 and 308 keep a method and its body.
    fn redirect(&self, call: &Call, response: &Response, at: &Location) -> Result<Option<Url>> {
        let is_followed = match response.status().as_u16() {
            301..=303 => call.method == Method::GET,
            status => matches!(status, 307 | 308),
        };
        let target = response
            .headers()
            .get("location")
            .and_then(|target| call.url.join(target.to_str().ok()?).ok());
        let Some(target) = target.filter(|_| is_followed) else { return Ok(None) };
        let server = target.origin().ascii_serialization();
        if target.scheme() != "https" && (call.url.scheme(), target.scheme()) != ("http", "http") {
            return Err(Error::new(
                ErrorKind::Forbidden,
                format!("{at} redirects to {server}, without TLS"),
            )
            .fix("Name that URL, if you trust it."));
        }
        if target.origin() != self.0.base.origin() && !self.0.options.may_leave_host {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("{at} redirects to {server}, which is not its store's host"),
            )
            .fix("Name that URL, in a store of its own."));
        }
        Ok(Some(target))
    }

    /// One try. Answers a success or a 416.
    async fn follow(&self, mut call: Call, at: &Location) -> Result<Response, Setback> {
        for _ in 0..=MAX_REDIRECTS {
            let http = match call.url.scheme() == self.0.base.scheme() {
                true => &self.0.http,
                false => {
                    self.0
                        .secure_http
                        .get_or_try_init(async || Http::new(&self.0.options.http, true))
                        .await?
                }
            };
            let response = http.send(self.authorized(call.clone())?, at).await?;
            match self.redirect(&call, &response, at)? {
                // How servers say that a name is a folder's.
                Some(target) if target.path().strip_suffix('/') == Some(call.url.path()) => {
                    return Err(Error::is_folder(at).into());
                }
                Some(target) => call.url = target,
                // A server that takes PUT and no GET has nothing to show.
                None if call.method == Method::GET && response.status() == 405 => {
                    return Err(Error::not_found(at).into());
                }
                None => return self.checked(response, at).await,
            }
        }
        Err(Error::new(ErrorKind::Other, format!("{at} redirects more than {MAX_REDIRECTS} times"))
            .into())
    }

    async fn checked(&self, response: Response, at: &Location) -> Result<Response, Setback> {
        let said = format!("{at}: the server answered {}", response.status());
        match response.status().as_u16() {
            200..300 | 416 => Ok(response),
            404 | 410 => Err(Error::not_found(at).into()),
            _ => match self.0.http.read(response, at).await? {
                reply if reply.status == 412 => Err(Error::being_written(at).into()),
                reply => Err(Setback::of_status(&reply, said)),
            },
        }
    }

    async fn send(&self, call: Call, at: &Location) -> Result<Response> {
        self.0.http.retrying(Repeat::Harmless, || self.follow(call.clone(), at)).await
    }

    /// A WebDAV server may answer a GET of a folder with a page, as if it were a file.
    async fn is_collection(&self, at: &Location) -> Result<bool> {
        let method = Method::from_bytes(b"PROPFIND").map_err(|_| unexpected(at, "method"))?;
        match self.send(self.call(method, at).header("depth", "0")?, at).await {
            Ok(response) if response.status() == 207 => {
                let reply = self.0.http.read(response, at).await?;
                let is_mark = |node: roxmltree::Node| node.has_tag_name(("DAV:", "collection"));
                Ok(parse_xml(&reply, at)?.descendants().any(is_mark))
            }
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            _ => Ok(false),
        }
    }

    /// By GET, since a signed URL is good for one method only.
    async fn look_up(&self, at: &Location) -> Result<WebFile> {
        let response =
            self.send(self.call(Method::GET, at).header("range", "bytes=0-0")?, at).await?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let (etag, modified) =
            (header("etag").map(String::from), header("last-modified").and_then(parse_date));
        let length = match response.status().as_u16() {
            206 => header("content-range").and_then(|range| range.rsplit_once('/')?.1.parse().ok()),
            416 => Some(0),
            _ => response.content_length(),
        };
        if response.status() == 206 {
            // So that the connection can be used again.
            self.0.http.read(response, at).await?;
        }
        let length = length.ok_or_else(|| {
            unsupported(at, "reading what has no stated length")
                .fix("Fetch it with curl, and pipe it to howdah write.")
        })?;
        Ok(WebFile {
            web: self.clone(),
            at: at.clone(),
            etag,
            status: Status { length, modified, ..Status::default() },
        })
    }
}

#[async_trait]
impl Backend for Web {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            folders: false,
            exclusive_create: false,
            atomic_replace: false,
            ..Capabilities::PLAIN
        }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        refuse_line_breaks(at).and(refuse_hidden_climbs(at))
    }

    fn login(&self) -> Login {
        let (user, authentication) = match &self.0.options.authorization {
            Authorization::Anonymous => ("anonymous", "anonymous"),
            Authorization::Basic(user, _) => (&**user, "password"),
            Authorization::Bearer(_) => ("bearer", "token"),
        };
        Login { user: user.into(), authentication }
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        match self.look_up(at).await {
            Err(error) if error == Error::is_folder(at) => Ok(Status::folder()),
            found => found.map(|file| file.status),
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        Err(unsupported(at, "listing"))
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        Ok(Arc::new(self.look_up(at).await?))
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        let mut call = self.call(Method::PUT, at);
        // Many servers ignore the header, so the name is looked at too.
        if options.condition == Condition::IfAbsent {
            options.mode_over(at, self.status(at).await.or_missing()?.as_ref())?;
            call = call.header("if-none-match", "*")?;
        }
        Ok(Box::new(put::Put::new(self, at, call)))
    }

    /// A server makes the folders of what is put, or has none.
    async fn make_directory(&self, _: &Location, _: Mode) -> Result<()> {
        Ok(())
    }

    async fn rename(
        &self,
        from: &Location,
        _: &Location,
        _: Condition,
        _: Option<String>,
    ) -> Result<()> {
        Err(unsupported(from, "renaming"))
    }

    /// On a folder, DELETE would remove all in it, unseen.
    async fn delete(&self, at: &Location, _: bool) -> Result<()> {
        if self.status(at).await?.kind == EntryKind::Directory || self.is_collection(at).await? {
            return Err(unsupported(at, "deleting a folder"));
        }
        self.send(self.call(Method::DELETE, at), at).await.map(drop)
    }
}

struct WebFile {
    web: Web,
    at: Location,
    etag: Option<String>,
    status: Status,
}

impl WebFile {
    async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<Response> {
        let (at, length) = (&self.at, self.status.length);
        let call = self.web.call(Method::GET, at).range(&range)?;
        let response = self.web.send(call, at).await?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let is_whole = response.status() == 200;
        let has_length = match is_whole {
            true => response.content_length().is_none_or(|stated| stated == length),
            false => header("content-range")
                .is_some_and(|stated| stated.ends_with(&format!("/{length}"))),
        };
        if !has_length
            || header("etag") != self.etag.as_deref()
            || header("last-modified").and_then(parse_date) != self.status.modified
        {
            return Err(Error::being_written(at));
        }
        if is_whole && range != (0..length) {
            return Err(unsupported(at, RANGES));
        }
        if !is_whole
            && !header("content-range")
                .is_some_and(|stated| stated.starts_with(&format!("bytes {}-", range.start)))
        {
            return Err(unexpected(at, "range"));
        }
        Ok(response)
    }

    fn stream(self: &Arc<Self>, range: Range<u64>) -> ByteStream {
        let file = self.clone();
        download(self.web.0.http.clone(), self.at.clone(), range, move |range| {
            file.clone().fetch(range)
        })
    }
}

const RANGES: &str = "ranges on this server";

impl FileReader for WebFile {
    fn status(&self) -> &Status {
        &self.status
    }

    /// A server that ignores ranges is read from the start, and what is not wanted is dropped.
    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let start = async move {
            let mut chunks = self.stream(range.clone());
            match chunks.next().await {
                Some(Err(error)) if error == unsupported(&self.at, RANGES) => {
                    within(self.stream(0..self.status.length), range)
                }
                first => stream::iter(first).chain(chunks).boxed(),
            }
        };
        stream::once(start).flatten().boxed()
    }
}

fn within(whole: ByteStream, range: Range<u64>) -> ByteStream {
    let chunks = stream::try_unfold((whole, 0), move |(mut whole, offset)| async move {
        let chunk = if offset < range.end { whole.try_next().await? } else { None };
        Ok(chunk.map(|chunk| {
            let (length, place) = (chunk.len() as u64, |position: u64| {
                position.saturating_sub(offset).min(chunk.len() as u64) as usize
            });
            (chunk.slice(place(range.start)..place(range.end)), (whole, offset + length))
        }))
    });
    chunks.boxed()
}
