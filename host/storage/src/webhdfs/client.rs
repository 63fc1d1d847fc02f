//! Requests to WebHDFS: authentication, failover between NameNodes, redirects and errors.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::Engine;
use bytes::Bytes;
use reqwest::{Method, Response, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::{Authentication, WebHdfsOptions};
use crate::hadoop::{Kerberos, Proof, exception};
use crate::http::{
    Call, Http, Repeat, Reply, Setback, Tokens, base_url, encode, unexpected, with_path,
};
use crate::{Error, ErrorKind, Location, Login, Result, Scheme};

const ADL_RESOURCE: &str = "https://datalake.azure.net/";
const ADL_SCOPE: &str = "https://datalake.azure.net//.default";

/// One operation on one path.
#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    pub at: Location,
    parameters: Vec<(&'static str, String)>,
    body: Vec<Bytes>,
}

impl Request {
    pub fn new(method: Method, operation: &str, at: &Location) -> Self {
        Self {
            method,
            at: at.clone(),
            parameters: vec![("op", operation.into())],
            body: Vec::new(),
        }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.push((name, value.to_string()));
        self
    }

    pub fn with_any(self, name: &'static str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |request, value| request.with(name, value))
    }

    /// Only ADL takes data in the first request.
    pub fn with_body(self, body: Vec<Bytes>) -> Self {
        Self { body, ..self }
    }
}

enum Credentials {
    /// The cell holds the process's ticket once a server has asked for one.
    Simple {
        user: String,
        ticket_cache: Option<OnceCell<Arc<Kerberos>>>,
    },
    Kerberos(Arc<Kerberos>),
    Delegation(SecretString),
    Basic {
        user: String,
        header: SecretString,
    },
    OAuth(Box<Tokens>),
}

pub(super) struct Client {
    pub http: Http,
    pub is_adl: bool,
    name_nodes: Vec<Url>,
    active: AtomicUsize,
    credentials: Credentials,
    acting_as: Option<String>,
    /// Without one of its own, a NameNode would issue a token for every read and write.
    token: Mutex<Option<SecretString>>,
}

impl Client {
    pub fn new(root: &Location, options: &WebHdfsOptions) -> Result<Self> {
        let (endpoint, is_adl) = (root.endpoint(), root.endpoint().scheme() == Scheme::Adl);
        let protocol = if endpoint.scheme() == Scheme::WebHdfs { "http" } else { "https" };
        let mut addresses =
            options.config.name_nodes(endpoint.host(), &format!("{protocol}-address"));
        if addresses.is_empty() {
            addresses.push(format!("{}:{}", endpoint.host(), endpoint.port().unwrap_or(443)));
        }
        let bases = match &options.endpoint {
            Some(base) => {
                vec![base.trim_end_matches('/').trim_end_matches("/webhdfs/v1").to_owned()]
            }
            None => addresses.iter().map(|address| format!("{protocol}://{address}")).collect(),
        };
        let name_nodes = bases
            .iter()
            .map(|base| base_url(&format!("{base}/webhdfs/v1")))
            .collect::<Result<Vec<_>>>()?;
        let credentials = match options.authentication.clone() {
            Authentication::Simple { user, may_use_ticket_cache } => {
                Credentials::Simple { user, ticket_cache: may_use_ticket_cache.then(OnceCell::new) }
            }
            Authentication::Kerberos(login) => Credentials::Kerberos(login),
            Authentication::Delegation(token) => Credentials::Delegation(token),
            Authentication::Basic { user, password } => {
                let pair = base64::engine::general_purpose::STANDARD
                    .encode(format!("{user}:{}", password.expose_secret()));
                Credentials::Basic { user, header: format!("Basic {pair}").into() }
            }
            Authentication::OAuth(identity) => Credentials::OAuth(Box::new(Tokens::new(
                identity,
                ADL_RESOURCE,
                ADL_SCOPE,
                &options.http,
            )?)),
        };
        if options.acting_as.is_some()
            && matches!(credentials, Credentials::Delegation(_) | Credentials::OAuth(_))
        {
            return Err(crate::unsupported(root, "impersonation with a token"));
        }
        let http = Http::new(&options.http, name_nodes[0].scheme() == "https")?;
        Ok(Self {
            http,
            is_adl,
            name_nodes,
            active: AtomicUsize::new(0),
            credentials,
            acting_as: options.acting_as.clone(),
            token: None.into(),
        })
    }

    fn kerberos(&self) -> Option<&Arc<Kerberos>> {
        match &self.credentials {
            Credentials::Kerberos(login) => Some(login),
            Credentials::Simple { ticket_cache, .. } => ticket_cache.as_ref()?.get(),
            _ => None,
        }
    }

    pub fn login(&self) -> Login {
        let (user, authentication) = match (&self.credentials, self.kerberos()) {
            (Credentials::Kerberos(login), _) | (_, Some(login)) => (login.user(), "kerberos"),
            (Credentials::Simple { user, .. }, _) => (user.as_str(), "simple"),
            (Credentials::Basic { user, .. }, _) => (user.as_str(), "basic"),
            (Credentials::Delegation(_), _) => ("the token's owner", "token"),
            (Credentials::OAuth(tokens), _) => (tokens.user.as_str(), tokens.authentication),
        };
        Login { user: self.acting_as.as_deref().unwrap_or(user).into(), authentication }
    }

    /// Runs an operation whose reply is small.
    pub async fn ask(&self, request: Request, repeat: Repeat) -> Result<Reply> {
        let attempt = || async { self.http.read(self.follow(&request).await?, &request.at).await };
        self.http.retrying(repeat, attempt).await
    }

    /// Runs an operation that changes nothing, and answers one member of its reply.
    pub async fn get<T: serde::de::DeserializeOwned>(
        &self,
        request: Request,
        pointer: &str,
    ) -> Result<T> {
        let at = request.at.clone();
        let member = self
            .ask(request, Repeat::Harmless)
            .await?
            .json::<Value>(&at)?
            .pointer_mut(pointer)
            .map(Value::take);
        member
            .and_then(|member| serde_json::from_value(member).ok())
            .ok_or_else(|| unexpected(&at, "JSON"))
    }

    /// One try of both steps, for an operation that sends no data to a DataNode.
    pub async fn follow(&self, request: &Request) -> Result<Response, Setback> {
        let (first, response) = self.first_step(request).await?;
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let second = self.second_step(&first, &response, &request.at)?;
        self.last_reply(self.http.send(second, &request.at).await?, &request.at).await
    }

    /// The reply to a second step. A further redirect means that nothing was done.
    pub async fn last_reply(&self, response: Response, at: &Location) -> Result<Response, Setback> {
        if response.status().is_redirection() {
            let error = Error::new(ErrorKind::Other, format!("{at}: the server redirects twice"));
            return Err(error.fix("Name the NameNode or the gateway itself.").into());
        }
        self.checked(response, at).await
    }

    /// Where to send the data of a `CREATE` or an `APPEND`.
    pub async fn data_call(&self, request: &Request) -> Result<Call> {
        let (first, response) =
            self.http.retrying(Repeat::Harmless, || self.first_step(request)).await?;
        self.second_step(&first, &response, &request.at)?
            .header("content-type", "application/octet-stream")
    }

    /// The URL is used as it is. Credentials go along only to the same origin, as a gateway needs.
    fn second_step(&self, first: &Call, redirect: &Response, at: &Location) -> Result<Call> {
        let location =
            redirect.headers().get("location").filter(|_| redirect.status().is_redirection());
        let url = location
            .and_then(|location| first.url.join(location.to_str().ok()?).ok())
            .ok_or_else(|| unexpected(at, "redirect"))?;
        if first.url.scheme() == "https" && url.scheme() != "https" {
            return Err(Error::new(
                ErrorKind::Unauthenticated,
                format!("{at}: the server redirects from HTTPS to plain HTTP"),
            )
            .fix("Set dfs.http.policy on the DataNodes."));
        }
        let mut call = Call { url, body: Vec::new(), ..first.clone() };
        if call.url.origin() != first.url.origin() {
            call.headers.remove("authorization");
        }
        Ok(call)
    }

    async fn first_step(&self, request: &Request) -> Result<(Call, Response), Setback> {
        let mut outcome = self.on_active_name_node(request).await;
        if let Err(Setback::Final(error)) = &outcome
            && error.kind == ErrorKind::Unauthenticated
            && self.can_do_better(error).await?
        {
            outcome = self.on_active_name_node(request).await;
        }
        outcome
    }

    /// Only a handshake and an expired token of the client's own get a second try.
    async fn can_do_better(&self, refusal: &Error) -> Result<bool> {
        match &self.credentials {
            Credentials::Simple { ticket_cache: Some(ticket), .. }
                if refusal.message.ends_with(WANTS_KERBEROS)
                    && self.token.lock().await.is_none() =>
            {
                ticket
                    .get_or_try_init(|| Kerberos::log_in(None, Proof::Cache(None)))
                    .await
                    .map(|_| true)
            }
            _ => Ok(self.token.lock().await.take().is_some()),
        }
    }

    async fn on_active_name_node(&self, request: &Request) -> Result<(Call, Response), Setback> {
        let (start, count) = (self.active.load(Relaxed), self.name_nodes.len());
        let mut refusal = None;
        for index in (start..start + count).map(|index| index % count) {
            let attempt = async {
                let call = self.authorized(&self.name_nodes[index], request).await?;
                let response = self
                    .checked(self.http.send(call.clone(), &request.at).await?, &request.at)
                    .await?;
                Ok((call, response))
            };
            match attempt.await {
                // A standby is a sign that a failover is under way, so it outweighs a dead node.
                Err(standby @ Setback::PutOff(..)) => refusal = Some(standby),
                Err(dead @ Setback::NotSent(_)) => refusal = refusal.or(Some(dead)),
                outcome => {
                    let next =
                        if matches!(outcome, Err(Setback::Lost(_))) { index + 1 } else { index };
                    self.active.store(next % count, Relaxed);
                    return outcome;
                }
            }
        }
        Err(refusal.unwrap_or_else(|| unexpected(&request.at, "NameNode").into()))
    }

    fn unauthorized(&self, base: &Url, request: &Request) -> Result<Call> {
        let mut call = Call::new(request.method.clone(), with_path(base, request.at.path()))
            .body(request.body.clone());
        call = request.parameters.iter().fold(call, |call, (name, value)| call.query(name, value));
        if self.is_adl {
            Ok(call.query("api-version", "2018-09-01"))
        } else {
            call.header("x-xsrf-header", "howdah")
        }
    }

    fn on_behalf(&self, call: Call) -> Call {
        self.acting_as.iter().fold(call, |call, user| call.query("doas", user))
    }

    async fn authorized(&self, base: &Url, request: &Request) -> Result<Call, Setback> {
        let call = self.unauthorized(base, request)?;
        Ok(match (&self.credentials, self.kerberos()) {
            (Credentials::Kerberos(login), _) | (_, Some(login)) => call.query(
                "delegation",
                self.own_token(login, base, &request.at).await?.expose_secret(),
            ),
            (Credentials::Simple { user, .. }, _) => self.on_behalf(call.query("user.name", user)),
            (Credentials::Delegation(token), _) => call.query("delegation", token.expose_secret()),
            (Credentials::Basic { header, .. }, _) => {
                self.on_behalf(call.header("authorization", header.expose_secret())?)
            }
            (Credentials::OAuth(tokens), _) => tokens.authorize(call, &request.at).await?,
        })
    }

    /// The token names both the real user and the one acted for.
    async fn own_token(
        &self,
        login: &Kerberos,
        base: &Url,
        at: &Location,
    ) -> Result<SecretString, Setback> {
        let mut token = self.token.lock().await;
        if let Some(token) = &*token {
            return Ok(token.clone());
        }
        let request = Request::new(Method::GET, "GETDELEGATIONTOKEN", &at.root())
            .with("renewer", login.user());
        let call = self
            .on_behalf(self.unauthorized(base, &request)?)
            .header("authorization", login.negotiate(base.host_str().unwrap_or_default()).await?)?;
        let reply =
            self.http.read(self.checked(self.http.send(call, at).await?, at).await?, at).await?;
        let issued =
            reply.json::<Value>(at)?["Token"]["urlString"].as_str().map(SecretString::from);
        let insecure = || {
            Error::new(
                ErrorKind::Unauthenticated,
                format!("{at}: the server does not use Kerberos"),
            )
            .fix("Give the store a user instead of a principal.")
        };
        Ok(token.insert(issued.ok_or_else(insecure)?).clone())
    }

    /// Passes a reply that is no error. Hadoop's statuses say little, so the exception decides.
    pub async fn checked(&self, response: Response, at: &Location) -> Result<Response, Setback> {
        if response.status().as_u16() < 400 {
            return Ok(response);
        }
        let token = response
            .url()
            .query_pairs()
            .find(|(name, _)| name == "delegation")
            .map(|(_, token)| token.into_owned());
        let reply = self.http.read(response, at).await?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let (class, message) = (
            body["RemoteException"]["exception"].as_str(),
            body["RemoteException"]["message"].as_str().unwrap_or_default(),
        );
        let message = token
            .iter()
            .filter(|token| !token.is_empty())
            .fold(message.to_owned(), |text, token| {
                text.replace(token, "[token]").replace(&encode(token), "[token]")
            });
        let wants_kerberos = reply
            .headers
            .get_all("www-authenticate")
            .iter()
            .any(|challenge| challenge.as_bytes().starts_with(b"Negotiate"));
        let error = match class {
            _ if reply.status == 401 && wants_kerberos && self.kerberos().is_none() => {
                Error::new(ErrorKind::Unauthenticated, format!("{at}: {WANTS_KERBEROS}"))
                    .fix("Give the store a principal, or run kinit.")
            }
            Some(_) if self.is_adl && message.contains(ADL_FILE_IS_LEASED) => Error::busy(at),
            Some("BadOffsetException") => Error::busy(at),
            Some(class) if reply.status != 429 && reply.status != 503 => {
                exception(class, &message, at)
            }
            _ => {
                let reason = body["error"]["code"].as_str().or(class).unwrap_or("no reason given");
                return Err(Setback::of_status(
                    &reply,
                    format!("{at}: the server answered {} ({reason})", reply.status),
                ));
            }
        };
        Err(if error.kind == ErrorKind::Unavailable && !message.contains("afe mode") {
            Setback::PutOff(error, None)
        } else {
            error.into()
        })
    }
}

const WANTS_KERBEROS: &str = "the server wants Kerberos";
const ADL_FILE_IS_LEASED: &str = "0x83090a16";
