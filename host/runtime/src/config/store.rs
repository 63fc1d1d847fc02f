//! A store's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use howdah_storage::{Backend, Error, Location, Result, Scheme};
use serde::Deserialize;

use super::Secret;

/// A server or a folder, with the credentials for it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct StoreConfig {
    /// The server and, optionally, a folder that tenants are confined to.
    pub url: String,
    /// Where requests really go: a gateway, an emulator or a private endpoint.
    pub endpoint: Option<String>,
    /// The user to connect as.
    pub user: Option<String>,
    /// Of `principal`, or else of `user`.
    pub password: Option<Secret>,
    /// Holds `core-site.xml` and `hdfs-site.xml`.
    pub hadoop_conf_dir: Option<PathBuf>,
    /// For Kerberos, with `keytab`, `password` or `ticket_cache`.
    pub principal: Option<String>,
    /// Holds the principal's keys.
    pub keytab: Option<PathBuf>,
    /// As in `KRB5CCNAME`.
    pub ticket_cache: Option<String>,
    /// For WebHDFS, in its URL form.
    pub delegation_token: Option<Secret>,
    /// The URL of the same cluster's WebHDFS.
    pub webhdfs: Option<String>,
    /// Hadoop's `ssl-client.xml`, whose trust store is used instead of the system's.
    pub ssl_config: Option<PathBuf>,
    /// Certificates in PEM, to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// How long a request may make no progress. By default 60 s.
    #[serde(default, deserialize_with = "super::limits::duration")]
    pub idle_timeout: Option<Duration>,
    /// An Azure account's key.
    pub key: Option<Secret>,
    /// An Azure shared access signature.
    pub sas: Option<Secret>,
    /// Of a service principal.
    pub tenant_id: Option<String>,
    /// Of a service principal or a managed identity.
    pub client_id: Option<String>,
    /// Of a service principal.
    pub client_secret: Option<Secret>,
    /// Where tokens come from, if not Azure's public cloud.
    pub authority: Option<String>,
    /// Asks the machine's instance metadata for credentials, which nothing else ever does.
    pub credentials: Option<Credentials>,
    /// The id of an S3 key.
    pub access_key: Option<Secret>,
    /// The secret of an S3 key.
    pub secret_key: Option<Secret>,
    /// Of a temporary S3 key.
    pub session_token: Option<Secret>,
    /// Of an S3 bucket. By default the server is asked.
    pub region: Option<String>,
    /// The JSON key of a Google service account.
    pub service_account: Option<Secret>,
    /// An SSH key's file.
    pub private_key: Option<PathBuf>,
    /// Of `private_key`.
    pub passphrase: Option<Secret>,
    /// A file of SSH host keys, in OpenSSH's format.
    pub known_hosts: Option<PathBuf>,
    /// An SSH host key, as `SHA256:...`.
    pub fingerprint: Option<String>,
    /// When FTPS starts TLS. By default at once on port 990, and else after `AUTH TLS`.
    pub tls: Option<TlsStart>,
    /// An HTTP bearer token.
    pub token: Option<Secret>,
    /// The name of an SFTP store whose server makes this WebHDFS store's connections.
    pub via: Option<String>,
    /// What serves a `custom://` store.
    #[serde(skip)]
    pub backend: Option<CustomBackend>,
}

/// When FTPS starts TLS.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TlsStart {
    /// After `AUTH TLS`.
    Explicit,
    /// At once.
    Implicit,
}

/// A backend of the embedding program's own.
#[derive(Clone)]
pub struct CustomBackend(pub Arc<dyn Backend>);

impl std::fmt::Debug for CustomBackend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CustomBackend")
    }
}

/// A source of credentials that a store must ask for.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credentials {
    /// The cloud's instance metadata.
    Instance,
    /// None, for a public bucket.
    Anonymous,
}

/// The settings that go with any credentials, and each set of credentials. A key that ends in
/// `?` may be left out of its set.
fn keys_of(scheme: Scheme) -> (&'static [&'static str], &'static [&'static [&'static str]]) {
    const PRINCIPAL: &[&str] = &["tenant-id", "client-id", "client-secret", "authority?"];
    const INSTANCE: &[&str] = &["credentials", "client-id?", "authority?"];
    const KEYTAB: &[&str] = &["keytab", "principal?"];
    const CACHE: &[&str] = &["ticket-cache?", "principal?"];
    const PASSWORD: &[&str] = &["principal", "password"];
    const LOGIN: &[&str] = &["user", "password?"];
    match scheme.family() {
        Scheme::Hdfs | Scheme::ViewFs => (
            &["hadoop-conf-dir", "webhdfs", "ssl-config", "ca-file", "idle-timeout"],
            &[&["user"], KEYTAB, PASSWORD, CACHE],
        ),
        Scheme::WebHdfs | Scheme::SWebHdfs => (
            &["hadoop-conf-dir", "endpoint", "ssl-config", "ca-file", "idle-timeout", "via"],
            &[&["user", "password?"], KEYTAB, PASSWORD, CACHE, &["delegation-token"]],
        ),
        Scheme::Wasb | Scheme::Abfs => {
            (&["endpoint", "ca-file", "idle-timeout"], &[&["key?"], &["sas"], PRINCIPAL, INSTANCE])
        }
        Scheme::Adl => (&["endpoint", "ca-file", "idle-timeout"], &[&[], PRINCIPAL, INSTANCE]),
        Scheme::S3 => (
            &["endpoint", "region", "ca-file", "idle-timeout"],
            &[&[], &["access-key", "secret-key", "session-token?"], &["credentials", "authority?"]],
        ),
        Scheme::Gs => (
            &["endpoint", "ca-file", "idle-timeout"],
            &[&["service-account?"], &["credentials", "authority?"]],
        ),
        Scheme::Sftp => (
            &["known-hosts", "fingerprint", "idle-timeout"],
            &[&["user?", "password?"], &["user?", "private-key", "passphrase?", "password?"]],
        ),
        Scheme::Ftp | Scheme::Smb => (&["idle-timeout"], &[&[], LOGIN]),
        Scheme::Ftps => (&["tls", "ca-file", "idle-timeout"], &[&[], LOGIN]),
        Scheme::Http | Scheme::Https => (&["ca-file", "idle-timeout"], &[&["token?"], LOGIN]),
        _ => (&[], &[&[]]),
    }
}

impl StoreConfig {
    fn keys(&self) -> Vec<&'static str> {
        macro_rules! set {
            ($($field:ident $key:literal),*) => { [$(self.$field.is_some().then_some($key)),*].into_iter().flatten().collect() };
        }
        set!(endpoint "endpoint", user "user", password "password", hadoop_conf_dir "hadoop-conf-dir", principal "principal",
            keytab "keytab", ticket_cache "ticket-cache", delegation_token "delegation-token", webhdfs "webhdfs",
            ssl_config "ssl-config", ca_file "ca-file", idle_timeout "idle-timeout", key "key", sas "sas", tenant_id "tenant-id",
            client_id "client-id", client_secret "client-secret", authority "authority", credentials "credentials",
            access_key "access-key", secret_key "secret-key", session_token "session-token", region "region",
            service_account "service-account", private_key "private-key", passphrase "passphrase", known_hosts "known-hosts",
            fingerprint "fingerprint", tls "tls", token "token", via "via")
    }

    /// The store's root. A key that would do nothing is an error.
    pub(crate) fn root(&self) -> Result<Location> {
        let root = super::typed_url(&self.url)?;
        let scheme = root.endpoint().scheme();
        if root.endpoint().lacks_host() || scheme == Scheme::Project {
            return Err(
                Error::invalid(format!("the URL {root} names no server")).fix("Add the host.")
            );
        }
        if (scheme == Scheme::Custom) != self.backend.is_some() {
            return Err(Error::invalid("a custom:// store and a backend go together")
                .fix("Add it in code, with HostBuilder::backend."));
        }
        let ((general, sets), mut keys) = (keys_of(scheme), self.keys());
        if self.ssl_config.is_some() && self.ca_file.is_some() {
            return Err(Error::invalid("`ssl-config` and `ca-file` both say whom to trust")
                .fix("Remove one."));
        }
        if matches!(self.credentials, Some(Credentials::Anonymous))
            && (self.authority.is_some() || self.client_id.is_some() || scheme == Scheme::Adl)
        {
            return Err(Error::invalid(
                "anonymous credentials go with no authority, client-id or adl store",
            )
            .fix("Remove one."));
        }
        keys.retain(|key| !general.contains(key));
        let has =
            |set: &[&str], key: &str| set.iter().any(|member| member.trim_end_matches('?') == key);
        if let Some(key) = keys.iter().find(|key| !sets.iter().any(|set| has(set, key))) {
            return Err(Error::invalid(format!(
                "`{key}` means nothing for a {} store",
                scheme.name()
            ))
            .fix("Remove it."));
        }
        let fits = |set: &&[&str]| {
            keys.iter().all(|key| has(set, key))
                && set.iter().all(|member| member.ends_with('?') || keys.contains(member))
        };
        if sets.iter().any(fits) {
            return Ok(root);
        }
        let ways: Vec<_> = sets
            .iter()
            .filter(|set| !set.is_empty())
            .map(|set| set.join(" + ").replace('?', ""))
            .collect();
        Err(Error::invalid(format!("{} is not one way to log in", keys.join(" + ")))
            .fix(format!("Give one of: {}.", ways.join("; "))))
    }

    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let secrets = [
            &mut self.password,
            &mut self.delegation_token,
            &mut self.key,
            &mut self.sas,
            &mut self.client_secret,
            &mut self.access_key,
            &mut self.secret_key,
            &mut self.session_token,
            &mut self.service_account,
            &mut self.passphrase,
            &mut self.token,
        ];
        let files = [
            &mut self.hadoop_conf_dir,
            &mut self.keytab,
            &mut self.ssl_config,
            &mut self.ca_file,
            &mut self.private_key,
            &mut self.known_hosts,
        ];
        files.into_iter().flatten().chain(secrets.into_iter().flatten().filter_map(Secret::path))
    }
}
