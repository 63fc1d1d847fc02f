//! `howdah serve` and `howdah token`.

use std::net::SocketAddr;
use std::path::Path;

use clap::Args;
use howdah_runtime::{Config, Error};
use howdah_server::Server;
use sha2::{Digest, Sha256};
use tokio::signal::unix::{SignalKind, signal};

use crate::Options;
use crate::failure::Failure;
use crate::print::complain;
use crate::session::Session;

#[derive(Args)]
pub struct Serve {
    /// The address and port. Any but loopback needs TLS
    #[arg(long, default_value = "127.0.0.1:8640")]
    listen: SocketAddr,
}

impl Serve {
    pub async fn run(self, options: &Options) -> Result<(), Failure> {
        let path =
            options.config.as_deref().filter(|_| options.tenant.is_none()).ok_or_else(|| {
                Error::invalid("serve needs --config, and no --tenant")
                    .fix("Give it a configuration with tenants, each with a token-sha256.")
            })?;
        let watch =
            |kind| signal(kind).map_err(|error| Error::io(&error, "cannot watch for signals"));
        let (mut interrupts, mut terminations, mut hangups) = (
            watch(SignalKind::interrupt())?,
            watch(SignalKind::terminate())?,
            watch(SignalKind::hangup())?,
        );
        let mut stop =
            async || tokio::select! { _ = interrupts.recv() => {}, _ = terminations.recv() => {} };
        let server = tokio::select! {
            server = Server::start(Config::load(path)?, self.listen) => server?,
            () = stop() => return Ok(()),
        };
        tell(options, "listening", &server.url());
        let reloading = async {
            while hangups.recv().await.is_some() {
                match reload(&server, path).await {
                    Ok(()) => tell(options, "reloaded", &path.display().to_string()),
                    Err(error) => drop(
                        Failure::from(error.within("the configuration stays as it was"))
                            .printed(options.json),
                    ),
                }
            }
        };
        tokio::select! { () = reloading => {}, () = stop() => {} }
        server.shut_down(stop()).await;
        Ok(())
    }
}

async fn reload(server: &Server, path: &Path) -> Result<(), Error> {
    server.reload(Config::load(path)?).await
}

fn tell(options: &Options, event: &str, subject: &str) {
    complain(&match options.json {
        true => serde_json::json!({ event: subject }).to_string(),
        false => format!("howdah: {event}: {subject}"),
    });
}

pub async fn token(session: &Session) -> Result<(), Failure> {
    let token =
        format!("howdah_{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    let digest = hex::encode(Sha256::digest(&token));
    session
        .print(match session.is_json {
            true => vec![serde_json::json!({"token": token, "token-sha256": digest}).to_string()],
            false => vec![
                format!("Give the tenant this token: {token}"),
                format!("Put this in its table:      token-sha256 = \"{digest}\""),
            ],
        })
        .await
}
