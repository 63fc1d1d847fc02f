//! Authorised requests to one container, and Azure's errors as Howdah's.

use base64::Engine;
use hmac::KeyInit;
use reqwest::{Method, Response, Url};
use secrecy::{ExposeSecret, SecretString};

use super::{AzureOptions, Credential, sign};
use crate::http::{Call, Http, Repeat, Reply, Setback, Tokens, base_url, with_path};
use crate::{Condition, Error, ErrorKind, Location, Login, Result};

const VERSION: &str = "2023-11-03";
const RESOURCE: &str = "https://storage.azure.com/";
const SCOPE: &str = "https://storage.azure.com/.default";

enum Authority {
    Key(Box<sign::Key>),
    Sas(SecretString),
    Tokens(Box<Tokens>),
    Anonymous,
}

pub(super) struct Client {
    pub http: Http,
    /// The container's URL.
    base: Url,
    account: String,
    authority: Authority,
}

impl Client {
    pub fn new(root: &Location, options: &AzureOptions) -> Result<Self> {
        let (endpoint, bad_key) = (root.endpoint(), || {
            Error::new(ErrorKind::Unauthenticated, format!("{root}: the account key is not Base64"))
        });
        if endpoint.container().is_empty() {
            return Err(Error::invalid(format!("{root} names no container"))
                .fix("Write the URL as container@account."));
        }
        // Always TLS, whatever the scheme's last letter: accounts refuse anything else by default.
        let port = endpoint.port().map_or(String::new(), |port| format!(":{port}"));
        let account_url = options
            .endpoint
            .clone()
            .unwrap_or_else(|| format!("https://{}{port}", endpoint.host()));
        let base = with_path(&base_url(&account_url)?, &format!("/{}", endpoint.container()));
        let authority = match options.credential.clone() {
            Credential::Key(key) => {
                let key = base64::engine::general_purpose::STANDARD
                    .decode(key.expose_secret().trim())
                    .ok();
                Authority::Key(Box::new(
                    key.and_then(|key| sign::Key::new_from_slice(&key).ok()).ok_or_else(bad_key)?,
                ))
            }
            Credential::Sas(sas) => Authority::Sas(
                sas.expose_secret().trim().rsplit('?').next().unwrap_or_default().into(),
            ),
            Credential::Identity(identity) => {
                Authority::Tokens(Box::new(Tokens::new(identity, RESOURCE, SCOPE, &options.http)?))
            }
            Credential::Anonymous => Authority::Anonymous,
        };
        let account = endpoint.host().split('.').next().unwrap_or_default().to_lowercase();
        Ok(Self {
            http: Http::new(&options.http, base.scheme() == "https")?,
            base,
            account,
            authority,
        })
    }

    pub fn uses_tokens(&self) -> bool {
        matches!(self.authority, Authority::Tokens(_))
    }

    pub fn login(&self) -> Login {
        let (user, authentication) = match &self.authority {
            Authority::Key(_) => (&self.account, "key"),
            Authority::Sas(_) => (&self.account, "sas"),
            Authority::Anonymous => (&self.account, "anonymous"),
            Authority::Tokens(tokens) => (&tokens.user, tokens.authentication),
        };
        Login { user: user.clone(), authentication }
    }

    pub fn call(&self, method: Method, at: &Location) -> Call {
        Call::new(method, with_path(&self.base, at.path()))
    }

    pub fn container_call(&self, method: Method) -> Call {
        Call::new(method, self.base.clone())
    }

    /// The source of a copy or a rename needs the SAS too.
    pub fn with_sas(&self, source: String) -> String {
        match &self.authority {
            Authority::Sas(sas) => format!("{source}?{}", sas.expose_secret()),
            _ => source,
        }
    }

    /// Sends a request and reads its whole reply.
    pub async fn ask(&self, call: Call, at: &Location, repeat: Repeat) -> Result<Reply> {
        self.http
            .retrying(repeat, || async {
                self.http.read(self.attempt(call.clone(), at).await?, at).await
            })
            .await
    }

    /// Sends a request that changes nothing, for a reply that is streamed.
    pub async fn open(&self, call: Call, at: &Location) -> Result<Response> {
        self.http.retrying(Repeat::Harmless, || self.attempt(call.clone(), at)).await
    }

    async fn attempt(&self, call: Call, at: &Location) -> Result<Response, Setback> {
        let now = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
        let mut call = call.header("x-ms-version", VERSION)?.header("x-ms-date", now)?;
        call = match &self.authority {
            Authority::Key(key) => {
                let signature = sign::authorization(key, &self.account, &call);
                call.header("authorization", signature)?
            }
            Authority::Sas(sas) => {
                let query = call
                    .url
                    .query()
                    .into_iter()
                    .chain([sas.expose_secret()])
                    .collect::<Vec<_>>()
                    .join("&");
                call.url.set_query(Some(&query));
                call
            }
            Authority::Tokens(tokens) => tokens.authorize(call, at).await?,
            Authority::Anonymous => call,
        };
        let wants_absent = call.headers.contains_key("if-none-match");
        let response = self.http.send(call, at).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self.refusal(&self.http.read(response, at).await?, at, wants_absent))
    }

    /// Only the code is used: the server's text can quote the request's signature.
    fn refusal(&self, reply: &Reply, at: &Location, wants_absent: bool) -> Setback {
        let code = reply.header("x-ms-error-code").unwrap_or("no error code");
        let message = format!("{at}: Azure answered {} ({code})", reply.status);
        let error = match (reply.status, code) {
            (_, "ContainerNotFound" | "FilesystemNotFound") => {
                Error::invalid(format!("the container of {at} does not exist"))
                    .fix("Make the container, or correct its name.")
            }
            (404, _) => Error::not_found(at),
            (_, "BlobAlreadyExists" | "PathAlreadyExists") => Error::already_exists(at),
            (412, "ConditionNotMet") if wants_absent => Error::already_exists(at),
            (_, "DirectoryNotEmpty") => Error::not_empty(at),
            (
                _,
                "PathConflict"
                | "InvalidDestinationPath"
                | "InvalidSourceOrDestinationResourceType",
            ) => Error::file_in_the_way(at),
            (412, _) | (_, "LeaseAlreadyPresent" | "InvalidBlockList" | "InvalidBlobOrBlock") => {
                Error::new(
                    ErrorKind::Busy,
                    format!("{at} was changed or is held by another writer ({code})"),
                )
            }
            (_, "BlockCountExceedsLimit") => Error::new(ErrorKind::Limit, message),
            (403, _)
                if code.starts_with("AuthorizationPermission") || code == "AccountIsDisabled" =>
            {
                Error::new(ErrorKind::Forbidden, message)
            }
            (401 | 403, _) => self.credentials_refused(at, code),
            _ => return Setback::of_status(reply, message),
        };
        error.into()
    }

    fn credentials_refused(&self, at: &Location, code: &str) -> Error {
        let (cause, fix) = match &self.authority {
            Authority::Key(_) => (
                "the account key is refused".into(),
                "Check the store's key, this machine's clock and the account's firewall.",
            ),
            Authority::Sas(sas) => match expiry(sas.expose_secret())
                .filter(|expiry| *expiry < jiff::Timestamp::now())
            {
                Some(expiry) => {
                    (format!("the SAS expired at {expiry}"), "Give the store a new SAS.")
                }
                None => {
                    ("the SAS is refused".into(), "Check that it is whole, and for this container.")
                }
            },
            Authority::Tokens(tokens) => (
                format!("the token of {} is refused", tokens.user),
                "Give that identity a data role on the account.",
            ),
            Authority::Anonymous => (
                "there are no credentials".into(),
                "Configure a store with a key, a SAS or a service principal, or set AZURE_STORAGE_KEY.",
            ),
        };
        Error::new(ErrorKind::Unauthenticated, format!("{at}: {cause} ({code})")).fix(fix)
    }
}

fn expiry(sas: &str) -> Option<jiff::Timestamp> {
    let encoded = sas.split('&').find_map(|pair| pair.strip_prefix("se="))?;
    let text = percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?;
    text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok()
}

/// Makes a request fail if its target exists, where `condition` asks for that.
pub(super) fn conditional(call: Call, condition: Condition) -> Result<Call> {
    if condition == Condition::IfAbsent { call.header("if-none-match", "*") } else { Ok(call) }
}
