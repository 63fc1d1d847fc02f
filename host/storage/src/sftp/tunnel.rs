//! Connections through an SSH jump host. The HTTP client takes no sockets from outside, so it
//! gets a SOCKS 5 proxy on loopback, with a password that only it knows.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::ssh::{self, Connection, SshOptions};
use crate::backend::CONNECT_TIMEOUT;
use crate::{Error, Location, Result};

const SOCKS: u8 = 5;
const BY_PASSWORD: u8 = 2;
const HOST_UNREACHABLE: u8 = 4;
const BUFFER_BYTES: usize = 256 * 1024;

/// A logged-in jump host.
pub struct Tunnel {
    url: String,
    _accepting: AbortOnDropHandle<()>,
}

struct JumpHost {
    root: Location,
    options: SshOptions,
    connection: Mutex<Arc<Connection>>,
    password: String,
}

impl Tunnel {
    /// Logs in to the SSH server of `root`.
    pub async fn open(root: &Location, options: SshOptions) -> Result<Self> {
        let failed = |error| Error::io(&error, "cannot listen on loopback for the jump host");
        let connection = Mutex::new(Arc::new(ssh::connect(root, &options).await?));
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let password = uuid::Uuid::new_v4().simple().to_string();
        let url = format!("socks5h://howdah:{password}@{}", listener.local_addr().map_err(failed)?);
        let host = Arc::new(JumpHost { root: root.clone(), options, connection, password });
        let accepting = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(tokio::spawn(host.clone().carry(client))),
                    Err(_) => tokio::time::sleep(CONNECT_TIMEOUT / 40).await,
                }
            }
        });
        Ok(Self { url, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }
}

impl JumpHost {
    async fn carry(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let (host, port) =
            tokio::time::timeout(CONNECT_TIMEOUT, self.request(&mut client)).await??;
        let opened = async {
            let connection = self.connection().await.map_err(io::Error::other)?;
            let channel = connection.channel_open_direct_tcpip(&host, port.into(), "127.0.0.1", 0);
            channel.await.map_err(io::Error::other)
        };
        let opened = opened.await.inspect_err(|cause| {
            tracing::warn!("the jump host {} cannot reach {host}:{port}: {cause}", self.root);
        });
        let verdict = if opened.is_ok() { 0 } else { HOST_UNREACHABLE };
        client.write_all(&[SOCKS, verdict, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        let mut server = opened?.into_stream();
        tokio::io::copy_bidirectional_with_sizes(
            &mut client,
            &mut server,
            BUFFER_BYTES,
            BUFFER_BYTES,
        )
        .await
        .map(drop)
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock().await;
        if connection.is_closed() {
            *connection = Arc::new(ssh::connect(&self.root, &self.options).await?);
        }
        Ok(connection.clone())
    }

    /// RFC 1928 and 1929, as far as the host and port that the client wants.
    async fn request(&self, client: &mut TcpStream) -> io::Result<(String, u16)> {
        let (_version, _methods) = (client.read_u8().await?, counted(client).await?);
        client.write_all(&[SOCKS, BY_PASSWORD]).await?;
        let (_version, _user) = (client.read_u8().await?, counted(client).await?);
        if counted(client).await? != self.password.as_bytes() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        client.write_all(&[1, 0]).await?;
        let host = match client.read_u32().await?.to_be_bytes() {
            [.., 1] => std::net::Ipv4Addr::from(client.read_u32().await?).to_string(),
            [.., 4] => std::net::Ipv6Addr::from(client.read_u128().await?).to_string(),
            _ => String::from_utf8_lossy(&counted(client).await?).into(),
        };
        Ok((host, client.read_u16().await?))
    }
}

async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}
