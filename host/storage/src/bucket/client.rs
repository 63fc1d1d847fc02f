//! Requests in the XML API that S3 and Google Cloud Storage share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;
use reqwest::{Method, Response, Url};

use super::BucketOptions;
use super::credentials::Authorizer;
use crate::http::xml::{parse_xml, text};
use crate::http::{Call, Http, Repeat, Reply, Setback, base_url, encode};
use crate::{Error, ErrorKind, Location, Result, Scheme};

const GOOGLE: &str = "https://storage.googleapis.com";

pub(super) struct Client {
    pub http: Http,
    pub authorizer: Authorizer,
    pub is_google: bool,
    bucket: String,
    endpoint: Option<Url>,
    /// Corrected by the first reply that names another.
    region: RwLock<String>,
    /// A bucket with Object Lock takes no bytes without their MD5, which is slow to compute.
    wants_digests: AtomicBool,
}

impl Client {
    pub fn new(root: &Location, options: BucketOptions) -> Result<Self> {
        let is_google = root.endpoint().scheme() == Scheme::Gs;
        let endpoint = options
            .endpoint
            .as_deref()
            .or(is_google.then_some(GOOGLE))
            .map(base_url)
            .transpose()?;
        let region = root.endpoint().region().or(options.region.as_deref()).unwrap_or("us-east-1");
        if !is_region(region) {
            return Err(Error::invalid(format!("`{region}` is not a region"))
                .fix("Give one such as eu-west-1."));
        }
        let http =
            Http::new(&options.http, endpoint.as_ref().is_none_or(|url| url.scheme() == "https"))?;
        Ok(Self {
            authorizer: Authorizer::new(root, options.credential, region, &http, &options.http)?,
            http,
            is_google,
            bucket: root.endpoint().host().into(),
            endpoint,
            region: RwLock::new(region.into()),
            wants_digests: AtomicBool::new(false),
        })
    }

    /// A header of the service's own.
    pub fn own(&self, name: &str) -> String {
        format!("x-{}-{name}", if self.is_google { "goog" } else { "amz" })
    }

    /// The path by which a copy names its source.
    pub fn source(&self, key: &str) -> String {
        format!("/{}/{}", self.bucket, encode_key(key))
    }

    /// A request on a key or, with none, on the bucket. Its server is filled in for each try.
    pub fn call(&self, method: Method, key: &str) -> Result<Call> {
        // A URL would fold them away, and name another object.
        if key.split('/').any(|name| matches!(name, "." | "..")) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("the key `{key}` is not a path"),
            ));
        }
        Ok(Call::new(method, base_url(&format!("http://bucket/{}", encode_key(key)))?))
    }

    fn address(&self, call: &Call, region: &str) -> Result<Url> {
        let (bucket, domain) = (
            &self.bucket,
            if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" },
        );
        let is_label =
            bucket.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-');
        let base = match &self.endpoint {
            Some(endpoint) => format!("{}/{bucket}", endpoint.as_str().trim_end_matches('/')),
            None if is_label => format!("https://{bucket}.s3.{region}.{domain}"),
            // The certificate of S3 covers no name with a dot in it.
            None => format!("https://s3.{region}.{domain}/{bucket}"),
        };
        let mut url = base_url(&format!(
            "{base}{}",
            call.url
                .path()
                .strip_prefix('/')
                .filter(|key| !key.is_empty())
                .map_or("", |_| call.url.path())
        ))?;
        url.set_query(call.url.query());
        Ok(url)
    }

    async fn attempt(&self, call: &Call, at: &Location) -> Result<Response, Setback> {
        let region = self.region.read().clone();
        let mut addressed = Call { url: self.address(call, &region)?, ..call.clone() };
        let sends_digest = call.method == Method::PUT && self.wants_digests.load(Relaxed);
        if sends_digest {
            addressed = addressed.with_digest()?;
        }
        let response =
            self.http.send(self.authorizer.authorize(addressed, &region, at).await?, at).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let reply = self.http.read(response, at).await?;
        let setback = self.refusal(&reply, at);
        // After this conflict S3 wants a new upload, which only the file's own retry makes.
        if call.method == Method::POST && reply.status == 409 {
            return Err(Setback::Final(setback.into()));
        }
        let again =
            |setback: Setback| Setback::PutOff(setback.into(), Some(std::time::Duration::ZERO));
        if reply.status == 400
            && !sends_digest
            && String::from_utf8_lossy(&reply.body).contains("Content-MD5")
        {
            self.wants_digests.store(true, Relaxed);
            return Err(again(setback));
        }
        match reply
            .header("x-amz-bucket-region")
            .filter(|named| *named != region && is_region(named))
        {
            Some(named) => {
                *self.region.write() = named.into();
                Err(again(setback))
            }
            None => Err(setback),
        }
    }

    /// A reply whose body is still to be read.
    pub async fn open(&self, call: Call, at: &Location) -> Result<Response> {
        self.http.retrying(Repeat::Harmless, || self.attempt(&call, at)).await
    }

    pub async fn ask(&self, call: Call, at: &Location) -> Result<Reply> {
        let attempt = async || {
            let mut reply = self.http.read(self.attempt(&call, at).await?, at).await?;
            // S3 echoes a key's control characters as references that XML 1.0 forbids.
            if call.method == Method::POST {
                reply.body = String::from_utf8_lossy(&reply.body).replace("&#", "&amp;#").into();
            }
            // A copy, or the completion of an upload, can fail or break off after its status was
            // sent, so only its result counts.
            let has_result =
                call.method == Method::POST || call.headers.contains_key(self.own("copy-source"));
            let is_result =
                |xml: roxmltree::Document| xml.root_element().tag_name().name().ends_with("Result");
            match !has_result || parse_xml(&reply, at).is_ok_and(is_result) {
                true => Ok(reply),
                false => Err(self.refusal(&Reply { status: 500, ..reply }, at)),
            }
        };
        self.http.retrying(Repeat::Harmless, attempt).await
    }

    fn refusal(&self, reply: &Reply, at: &Location) -> Setback {
        let document = parse_xml(reply, at).ok();
        let field = |name| {
            document.as_ref().and_then(|xml| text(xml.root_element(), name)).unwrap_or_default()
        };
        let said = format!(
            "{at}: the server answered {} {} {}",
            reply.status,
            field("Code"),
            field("Message")
        );
        let said = said.trim_end().to_owned();
        let error = match (field("Code"), reply.status) {
            ("NoSuchBucket", _) => {
                Error::invalid(format!("{at}: the bucket {} does not exist", self.bucket))
                    .fix("Check its name, and the store's endpoint.")
            }
            (
                "InvalidAccessKeyId"
                | "SignatureDoesNotMatch"
                | "ExpiredToken"
                | "InvalidToken"
                | "InvalidTokenId"
                | "AuthenticationRequired",
                _,
            ) => Error::new(ErrorKind::Unauthenticated, said),
            ("RequestTimeTooSkewed", _) => {
                Error::new(ErrorKind::Unauthenticated, said).fix("Set this machine's clock.")
            }
            ("EntityTooLarge", _) => Error::new(ErrorKind::Limit, said),
            (code, 400..=403) if code.contains("Quota") => Error::new(ErrorKind::Limit, said),
            ("RequestTimeout" | "OperationAborted" | "ConditionalRequestConflict", _) => {
                return Setback::PutOff(Error::new(ErrorKind::Unavailable, said), None);
            }
            (_, 404) => Error::not_found(at),
            (_, 412) | ("PreconditionFailed", _) => Error::being_written(at),
            _ => return Setback::of_status(reply, said),
        };
        error.into()
    }
}

/// It becomes part of a host's name.
fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}

/// As a signature needs it: all is encoded but the slashes.
fn encode_key(key: &str) -> String {
    key.split('/').map(encode).collect::<Vec<_>>().join("/")
}
