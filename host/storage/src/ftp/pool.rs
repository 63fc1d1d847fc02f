//! Logged-in control connections. Each carries one command or transfer at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use suppaftp::tokio::{AsyncRustlsConnector, AsyncRustlsFtpStream};
use suppaftp::types::{FileType, Response};
use suppaftp::{FtpError, FtpResult, Mode, Status};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedMutexGuard, Semaphore};
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::{FtpOptions, Tls};
use crate::backend::CONNECT_TIMEOUT;
use crate::net::{dial, host_of, lost};
use crate::{Error, ErrorKind, Location, Result, Trust};

/// Servers drop a connection that is idle for long, commonly for 60 s or more.
const MAX_IDLE: Duration = Duration::from_secs(15);
/// How long a caller waits for a connection in use before it makes another.
const PATIENCE: Duration = Duration::from_millis(100);
/// Connections that are made at once when they are wanted.
const EAGER_CONNECTIONS: usize = 16;

pub(super) struct Pool {
    root: Location,
    pub options: FtpOptions,
    tls: Option<ClientConfig>,
    idle: Mutex<Vec<(Link, Instant)>>,
    returned: Notify,
    logging_in: Semaphore,
    names: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    open: Arc<AtomicUsize>,
}

pub(super) struct Link {
    pub ftp: AsyncRustlsFtpStream,
    /// Whether the server has MLST and MLSD, whose facts are exact.
    pub has_facts: bool,
    pub home: String,
    open: Arc<AtomicUsize>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.open.fetch_sub(1, Relaxed);
    }
}

impl Pool {
    pub fn new(root: &Location, options: FtpOptions) -> Result<Self> {
        let tls = options.tls.map(|_| tls_config(options.trust.as_ref())).transpose();
        Ok(Self {
            root: root.clone(),
            tls: tls.map_err(|cause| Error::invalid(format!("cannot set up TLS: {cause}")))?,
            options,
            idle: Mutex::default(),
            returned: Notify::new(),
            logging_in: Semaphore::new(4),
            names: Mutex::default(),
            open: Arc::default(),
        })
    }

    /// There is no fixed maximum, because a copy within the server needs two connections at once.
    /// A server that has a maximum says so, some by refusing the login, and then callers wait for
    /// one another.
    pub async fn take(&self) -> Result<Link> {
        let (started, mut pause) = (Instant::now(), PATIENCE);
        loop {
            let mut returned = std::pin::pin!(self.returned.notified());
            returned.as_mut().enable();
            if let Some(link) = self.take_idle() {
                return Ok(link);
            }
            let must_wait = pause > PATIENCE || self.open.load(Relaxed) >= EAGER_CONNECTIONS;
            let turn = async {
                if must_wait {
                    tokio::time::sleep(pause).await;
                }
                self.logging_in.acquire().await
            };
            let _turn = tokio::select! {
                () = returned => continue,
                turn = turn => turn,
            };
            match self.log_in().await {
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Unavailable | ErrorKind::Unauthenticated
                    ) && self.open.load(Relaxed) > 0
                        && started.elapsed() < self.options.idle_timeout =>
                {
                    pause = (pause * 2).min(MAX_IDLE);
                }
                outcome => return outcome,
            }
        }
    }

    /// Keeps this client's other callers from a name, in any letter case, since a server may
    /// ignore that.
    pub async fn reserve(&self, at: &Location) -> OwnedMutexGuard<()> {
        let lock = {
            let mut names = self.names.lock();
            names.retain(|_, lock| lock.strong_count() > 0);
            let known = names.entry(at.path().to_lowercase()).or_default();
            let lock = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }

    fn take_idle(&self) -> Option<Link> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(link, _)| link)
    }

    /// Keeps the connection if `outcome` shows that the server and the client are in step.
    pub fn put_back<T>(&self, link: Link, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            // Whatever broke this one has most likely broken the others.
            self.idle.lock().clear();
        } else {
            self.idle.lock().push((link, Instant::now()));
            self.returned.notify_one();
        }
        outcome
    }

    /// One step of the protocol, within the idle time-out.
    pub async fn step<T>(
        &self,
        at: &Location,
        step: impl Future<Output = FtpResult<T>>,
    ) -> Result<T> {
        let outcome = tokio::time::timeout(self.options.idle_timeout, step).await;
        outcome
            .map_err(|_| lost(at, "the server makes no progress"))?
            .map_err(|error| failed(at, error))
    }

    async fn log_in(&self) -> Result<Link> {
        let (root, FtpOptions { user, password, .. }) = (&self.root, &self.options);
        let mut ftp = self.greet().await?;
        self.step(root, ftp.login(&**user, password.expose_secret())).await.map_err(|error| {
            match error.kind {
                ErrorKind::Unavailable => error,
                _ => Error::new(
                    ErrorKind::Unauthenticated,
                    format!("{error} (the login of {user})"),
                )
                .fix("Check the store's user and password, and whether the server wants ftps."),
            }
        })?;
        let setting_up = async {
            if self.options.tls == Some(Tls::Implicit) {
                ftp.custom_command("PBSZ 0", &[Status::CommandOk]).await?;
                ftp.custom_command("PROT P", &[Status::CommandOk]).await?;
            }
            ftp.transfer_type(FileType::Binary).await?;
            let features = refusable(ftp.feat().await)?.unwrap_or_default();
            for (option, value) in [("UTF8", "ON"), ("MLST", "type;size;modify;unix.mode;")] {
                if features.contains_key(option) {
                    any_reply(ftp.custom_command(format!("OPTS {option} {value}"), &[]).await)?;
                }
            }
            Ok((features.contains_key("MLST"), ftp.pwd().await?))
        };
        let (has_facts, home) = self.step(root, setting_up).await?;
        self.open.fetch_add(1, Relaxed);
        Ok(Link { ftp, has_facts, home, open: self.open.clone() })
    }

    async fn greet(&self) -> Result<AsyncRustlsFtpStream> {
        let (root, tls) = (&self.root, self.options.tls);
        let usual_port = if tls == Some(Tls::Implicit) { 990 } else { 21 };
        let socket = dial(root, root.endpoint().typed_port().unwrap_or(usual_port)).await?;
        let server = socket.peer_addr().map_err(|cause| lost(root, cause))?.ip();
        // Servers want a data connection to resume the TLS session of its own control connection.
        let connector = self.tls.clone().map(|mut config| {
            config.resumption = Resumption::in_memory_sessions(32);
            AsyncRustlsConnector::from(tokio_rustls::TlsConnector::from(Arc::new(config)))
        });
        let greeting = async {
            match connector {
                Some(connector) if tls == Some(Tls::Implicit) => {
                    AsyncRustlsFtpStream::connect_secure_implicit_with_stream(
                        socket,
                        connector,
                        host_of(root),
                    )
                    .await
                }
                Some(connector) => {
                    let plain = AsyncRustlsFtpStream::connect_with_stream(socket).await?;
                    plain.into_secure(connector, host_of(root)).await
                }
                None => AsyncRustlsFtpStream::connect_with_stream(socket).await,
            }
        };
        let mut ftp = self.step(root, greeting).await.map_err(|error| match tls {
            Some(_) if error.kind != ErrorKind::Unauthenticated => {
                error.fix("Check that the server is up, and whether its store needs tls = \"implicit\" or \"explicit\".")
            }
            _ => error,
        })?;
        ftp.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        // Only the port of a PASV reply is used: its address may be private, or somebody else's.
        Ok(ftp.passive_stream_builder(move |announced| {
            Box::pin(async move {
                let connecting = TcpStream::connect((server, announced.port()));
                let socket = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
                let socket = socket.unwrap_or_else(|late| Err(late.into()));
                socket.and_then(tuned).map_err(FtpError::ConnectionError)
            })
        }))
    }
}

/// Little waits unsent in a data connection, so the bytes are still in the processor's cache when
/// they go. It does not limit what is on its way.
fn tuned(socket: TcpStream) -> std::io::Result<TcpStream> {
    // A system without the option is only slower.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_notsent_lowat(128 << 10);
    socket.set_nodelay(true).map(|()| socket)
}

/// `None` if the server refused for good.
pub(super) fn refusable<T>(outcome: FtpResult<T>) -> FtpResult<Option<T>> {
    match outcome {
        Err(FtpError::UnexpectedResponse(reply)) if reply.status.code() >= 500 => Ok(None),
        other => other.map(Some),
    }
}

/// As [`refusable`], but a refusal that speaks of rights does not mean that nothing is there.
pub(super) fn unless_missing<T>(outcome: FtpResult<T>, at: &Location) -> FtpResult<Option<T>> {
    match outcome {
        Err(FtpError::UnexpectedResponse(reply)) if speaks_of_rights(&reply, at) => {
            Err(FtpError::UnexpectedResponse(reply))
        }
        other => refusable(other),
    }
}

/// A reply less the path that it may echo, whose words must not pass for the server's.
pub(super) fn own_words(reply: &Response, at: &Location) -> String {
    String::from_utf8_lossy(&reply.body).replace(at.path(), "")
}

fn speaks_of_rights(reply: &Response, at: &Location) -> bool {
    let text = own_words(reply, at).to_lowercase();
    ["permission", "denied", "privileges"].iter().any(|word| text.contains(word))
}

/// The reply, whatever its code.
pub(super) fn any_reply(outcome: FtpResult<Response>) -> FtpResult<Response> {
    match outcome {
        Err(FtpError::UnexpectedResponse(reply)) => Ok(reply),
        other => other,
    }
}

fn tls_config(trust: Option<&Trust>) -> Result<ClientConfig, rustls::Error> {
    use rustls_platform_verifier::BuilderVerifierExt;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let Some(trust) = trust else {
        return Ok(builder.with_platform_verifier()?.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    trust.0.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn failed(at: &Location, error: FtpError) -> Error {
    let reply = match error {
        FtpError::UnexpectedResponse(reply) => reply,
        FtpError::SecureError(cause) if cause.contains("certificate") => {
            return Error::new(ErrorKind::Unauthenticated, format!("{at}: the server's certificate is not trusted: {cause}"))
                .fix("Give the store a ca-file with the server's CA, and use the name on its certificate.");
        }
        cause => return lost(at, cause),
    };
    let text = String::from_utf8_lossy(&reply.body);
    let (said, lower) =
        (format!("{at}: the server answered: {}", text.trim()), text.to_lowercase());
    let kind = match reply.status.code() {
        452 | 552 => ErrorKind::Limit,
        // All that some servers say when they cannot write.
        426 | 451
            if ["no space", "quota", "failure writing to local file"]
                .iter()
                .any(|hint| lower.contains(hint)) =>
        {
            return Error::new(ErrorKind::Limit, format!("{said} (its disk or a quota is full)"));
        }
        450 => ErrorKind::Busy,
        400..500 => ErrorKind::Unavailable,
        530 | 532 => ErrorKind::Unauthenticated,
        500 | 502 | 504 => ErrorKind::Unsupported,
        550 | 553 if speaks_of_rights(&reply, at) => ErrorKind::Forbidden,
        _ => ErrorKind::Other,
    };
    Error::new(kind, said)
}
