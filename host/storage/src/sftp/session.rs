//! One SFTP session, which all calls share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::{Config, RawSftpSession};
use russh_sftp::protocol::StatusCode;

use super::handles;
use super::ssh::{self, Connection, SshOptions};
use crate::net::lost;
use crate::{Error, ErrorKind, Location, Result};

/// What every server must take in one read or write.
const USUAL_CHUNK: u64 = 32 * 1024;
/// OpenSSH's, which leaves room for a header in a packet of 256 KiB.
const LARGEST_CHUNK: u64 = 255 * 1024;
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Session {
    pub raw: RawSftpSession,
    pub chunk_bytes: usize,
    extensions: Vec<String>,
    idle_timeout: Duration,
    /// `None` once the session is broken.
    last_reply: Mutex<Option<Instant>>,
    connection: Connection,
}

impl Session {
    pub async fn start(root: &Location, options: &SshOptions) -> Result<Arc<Self>> {
        let connection = ssh::connect(root, options).await?;
        let opening = async {
            let channel = connection.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await.map(|()| channel)
        };
        let channel = opening.await.map_err(|cause| lost(root, cause))?;
        // The library's time-out is for a whole request, however long the queue before it.
        let config = Config { request_timeout_secs: u32::MAX.into(), ..Config::default() };
        let mut session = Self {
            raw: RawSftpSession::new_with_config(handles::as_text(channel.into_stream()), config),
            chunk_bytes: USUAL_CHUNK as usize,
            extensions: Vec::new(),
            idle_timeout: options.idle_timeout,
            last_reply: Mutex::new(Some(Instant::now())),
            connection,
        };
        session.extensions =
            session.ask(root, session.raw.init()).await?.extensions.into_keys().collect();
        if session.offers(super::OPENSSH_LIMITS) {
            let limits = session.ask(root, session.raw.limits()).await?;
            let stated = [limits.max_read_len, limits.max_write_len].into_iter();
            session.chunk_bytes =
                stated.filter(|limit| *limit > 0).fold(LARGEST_CHUNK, u64::min) as usize;
        }
        Ok(Arc::new(session))
    }

    pub fn offers(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }

    pub fn is_alive(&self) -> bool {
        self.last_reply.lock().is_some() && !self.connection.is_closed()
    }

    pub async fn ask<T>(
        &self,
        at: &Location,
        request: impl Future<Output = Result<T, SftpError>>,
    ) -> Result<T> {
        self.until_end(at, request).await?.ok_or_else(|| Error::being_written(at))
    }

    /// `None` for "end of file". It waits for as long as the server answers any request.
    pub async fn until_end<T>(
        &self,
        at: &Location,
        request: impl Future<Output = Result<T, SftpError>>,
    ) -> Result<Option<T>> {
        let (mut request, asked) = (std::pin::pin!(request), Instant::now());
        // The library never answers a request that it took just as its connection broke.
        let outcome = loop {
            let is_stalled = || {
                self.last_reply
                    .lock()
                    .is_some_and(|last| last.max(asked).elapsed() > self.idle_timeout)
            };
            match tokio::time::timeout(WATCH_INTERVAL, &mut request).await {
                Ok(outcome) => break outcome,
                Err(_) if !self.is_alive() => break Err(SftpError::IO("closed".into())),
                Err(_) if is_stalled() => break Err(SftpError::Timeout),
                Err(_) => {}
            }
        };
        let mut last_reply = self.last_reply.lock();
        *last_reply = last_reply.map(|_| Instant::now());
        let status = match outcome {
            Ok(reply) => return Ok(Some(reply)),
            Err(SftpError::Status(status)) => status,
            Err(cause) => {
                *last_reply = None;
                return Err(lost(
                    at,
                    if matches!(cause, SftpError::Timeout) {
                        "the server makes no progress"
                    } else {
                        "the session has ended"
                    },
                ));
            }
        };
        let kind = match status.status_code {
            StatusCode::Eof => return Ok(None),
            StatusCode::NoSuchFile => return Err(Error::not_found(at)),
            StatusCode::PermissionDenied => ErrorKind::Forbidden,
            StatusCode::OpUnsupported => ErrorKind::Unsupported,
            StatusCode::BadMessage => ErrorKind::Invalid,
            StatusCode::NoConnection | StatusCode::ConnectionLost => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        };
        Err(Error::new(kind, format!("{at}: the server answered: {}", status.error_message)))
    }
}

/// An open file or folder on the server.
pub(super) struct Opened {
    pub session: Arc<Session>,
    pub at: Location,
    pub handle: String,
    runtime: Option<tokio::runtime::Handle>,
}

impl Opened {
    pub fn new(session: Arc<Session>, at: &Location, handle: String) -> Self {
        Self { session, at: at.clone(), handle, runtime: Some(tokio::runtime::Handle::current()) }
    }

    pub async fn close(mut self) -> Result<()> {
        self.runtime = None;
        self.session.ask(&self.at, self.session.raw.close(&self.handle)).await.map(drop)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            let (session, at, handle) =
                (self.session.clone(), self.at.clone(), self.handle.clone());
            runtime.spawn(Self { session, at, handle, runtime: None }.close());
        }
    }
}
