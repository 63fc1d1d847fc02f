//! Logging in to an SSH server whose host key is known.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::client::{self, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use russh::{Preferred, cipher};
use secrecy::{ExposeSecret, SecretString};

use crate::net::{dial, host_of, lost};
use crate::{Error, ErrorKind, Location, Result};

/// What a server may send ahead on one channel.
const WINDOW_BYTES: u32 = 16 << 20;

/// How to reach and trust an SSH server.
#[derive(Clone)]
pub struct SshOptions {
    /// Who logs in.
    pub user: String,
    /// Tried after the keys.
    pub password: Option<SecretString>,
    /// Files in OpenSSH's, PEM or PuTTY's format, tried in turn.
    pub private_keys: Vec<PathBuf>,
    /// Of the private keys.
    pub passphrase: Option<SecretString>,
    /// Files in OpenSSH's format.
    pub known_hosts: Vec<PathBuf>,
    /// A host key's `SHA256:` fingerprint.
    pub fingerprint: Option<String>,
    /// How long the server may make no progress.
    pub idle_timeout: Duration,
}

pub(super) type Connection = client::Handle<HostKeyCheck>;

pub(super) struct HostKeyCheck {
    known: Vec<PublicKey>,
    fingerprint: Option<String>,
    refused: Arc<Mutex<Vec<PublicKey>>>,
}

impl client::Handler for HostKeyCheck {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let is_pinned = self.fingerprint.as_deref().is_some_and(|pinned| {
            pinned.trim().trim_end_matches('=') == key.fingerprint(HashAlg::Sha256).to_string()
        });
        let is_trusted =
            is_pinned || self.known.iter().any(|known| known.key_data() == key.key_data());
        if !is_trusted {
            self.refused.lock().push(key.clone());
        }
        Ok(is_trusted)
    }
}

pub(super) async fn connect(root: &Location, options: &SshOptions) -> Result<Connection> {
    let connecting = async {
        let (keys, mut faults): (Vec<_>, Vec<_>) = options
            .private_keys
            .iter()
            .map(|path| load_key(path, options))
            .partition(Result::is_ok);
        faults.pop().filter(|_| keys.is_empty()).transpose()?;
        let (keys, mut connection) =
            (keys.into_iter().flatten().collect(), shake_hands(root, options).await?);
        if log_in(&mut connection, options, keys).await.map_err(|cause| lost(root, cause))? {
            return Ok(connection);
        }
        let message = format!("{root}: the server refused the login of {}", options.user);
        Err(Error::new(ErrorKind::Unauthenticated, message)
            .fix("Check the store's user, and its password or private-key."))
    };
    let connected = tokio::time::timeout(options.idle_timeout, connecting).await;
    connected.map_err(|_| lost(root, "the server does not answer as SSH does"))?
}

fn load_key(path: &PathBuf, options: &SshOptions) -> Result<PrivateKey> {
    let passphrase = options.passphrase.as_ref().map(ExposeSecret::expose_secret);
    russh::keys::load_secret_key(path, passphrase).map_err(|cause| {
        let message = format!("cannot use the private key {}: {cause}", path.display());
        Error::new(ErrorKind::Unauthenticated, message)
            .fix("Check the file, and give its passphrase if it has one.")
    })
}

fn known_keys(root: &Location, port: u16, options: &SshOptions) -> Result<Vec<PublicKey>> {
    let mut known = Vec::new();
    for path in &options.known_hosts {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("{}: {cause}", path.display()));
        // The library neither reports a missing file nor knows `@revoked`.
        let text = std::fs::read_to_string(path).map_err(|cause| unreadable(&cause))?;
        let revoked = text.lines().filter(|line| line.starts_with("@revoked"));
        let revoked: Vec<_> = revoked
            .filter_map(|line| {
                russh::keys::parse_public_key_base64(line.split_whitespace().nth(3)?).ok()
            })
            .collect();
        let listed = known_host_keys_path(&host_of(root).to_ascii_lowercase(), port, path)
            .map_err(|cause| unreadable(&cause))?;
        known.extend(listed.into_iter().map(|(_, key)| key).filter(|key| !revoked.contains(key)));
    }
    Ok(known)
}

fn has_type(key: &PublicKey, algorithm: &Algorithm) -> bool {
    key.algorithm() == *algorithm || (key.algorithm().is_rsa() && algorithm.clone().is_rsa())
}

/// A server has a key of each type and shows one, so it is asked for the others in turn.
async fn shake_hands(root: &Location, options: &SshOptions) -> Result<Connection> {
    let port = root.endpoint().port().unwrap_or(22);
    let (known, refused) = (known_keys(root, port, options)?, Arc::new(Mutex::new(Vec::new())));
    let mut algorithms = Preferred::DEFAULT.key.to_vec();
    algorithms.sort_by_key(|algorithm| !known.iter().any(|key| has_type(key, algorithm)));
    loop {
        let ciphers = [cipher::AES_256_GCM].into_iter().chain(Preferred::DEFAULT.cipher.to_vec());
        let mut config = client::Config::default();
        config.preferred.key = algorithms.clone().into();
        config.preferred.cipher = ciphers.collect();
        config.window_size = WINDOW_BYTES;
        config.keepalive_interval = Some(options.idle_timeout / 3);
        let check = HostKeyCheck {
            known: known.clone(),
            fingerprint: options.fingerprint.clone(),
            refused: refused.clone(),
        };
        let cause =
            match client::connect_stream(config.into(), dial(root, port).await?, check).await {
                Ok(connection) => return Ok(connection),
                Err(cause) => cause,
            };
        let (refused, before) = (refused.lock(), algorithms.len());
        algorithms.retain(|algorithm| !refused.iter().any(|key| has_type(key, algorithm)));
        let trusts_some = !known.is_empty() || options.fingerprint.is_some();
        if !trusts_some || algorithms.is_empty() || algorithms.len() == before {
            return Err(refused
                .first()
                .map_or_else(|| lost(root, cause), |key| untrusted(root, key, trusts_some)));
        }
    }
}

fn untrusted(root: &Location, key: &PublicKey, has_changed: bool) -> Error {
    let verdict = if has_changed { "has changed, or is another server's" } else { "is not known" };
    let message = format!("{root}: the host key {} {verdict}", key.fingerprint(HashAlg::Sha256));
    Error::new(ErrorKind::Unauthenticated, message)
        .fix("Have the server's owner confirm it, then give it as the store's fingerprint or put it in its known-hosts.")
}

async fn log_in(
    connection: &mut Connection,
    options: &SshOptions,
    keys: Vec<PrivateKey>,
) -> Result<bool, russh::Error> {
    let user = &options.user;
    for key in keys {
        let hash = match key.algorithm().is_rsa() {
            true => connection.best_supported_rsa_hash().await?.flatten(),
            false => None,
        };
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
        if connection.authenticate_publickey(user, key).await?.success() {
            return Ok(true);
        }
    }
    let Some(password) = options.password.as_ref().map(ExposeSecret::expose_secret) else {
        return Ok(false);
    };
    // Only one of the two ways is tried, since each wrong try counts towards a lock-out.
    let ways = match connection.authenticate_none(user).await? {
        client::AuthResult::Success => return Ok(true),
        client::AuthResult::Failure { remaining_methods, .. } => remaining_methods,
    };
    if ways.contains(&russh::MethodKind::Password) {
        return Ok(connection.authenticate_password(user, password).await?.success());
    }
    let (mut challenge, mut unsent) =
        (connection.authenticate_keyboard_interactive_start(user, None).await?, Some(password));
    loop {
        let answers = match (challenge, unsent) {
            (Challenge::Success, _) => return Ok(true),
            (Challenge::InfoRequest { prompts, .. }, _) if prompts.is_empty() => Vec::new(),
            (Challenge::InfoRequest { prompts, .. }, Some(_)) if prompts.len() == 1 => {
                unsent.take().into_iter().map(Into::into).collect()
            }
            _ => return Ok(false),
        };
        challenge = connection.authenticate_keyboard_interactive_respond(answers).await?;
    }
}
