//! Plain TCP connections, for the protocols that make their own.

use tokio::net::TcpStream;

use crate::backend::CONNECT_TIMEOUT;
use crate::{Error, ErrorKind, Location, Result};

/// A location's host as sockets and certificates name it.
pub(crate) fn host_of(at: &Location) -> &str {
    at.endpoint().host().trim_matches(['[', ']'])
}

pub(crate) fn lost(at: &Location, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{at}: the connection failed: {cause}"))
}

pub(crate) async fn dial(at: &Location, port: u16) -> Result<TcpStream> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((host_of(at), port)));
    let stream = connected.await.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
        let message = format!("{at}: cannot reach {}:{port}: {cause}", host_of(at));
        Error::new(ErrorKind::Unavailable, message)
    })?;
    stream.set_nodelay(true).map_err(|cause| lost(at, cause)).map(|()| stream)
}
