//! A store's settings.

use std::path::PathBuf;
use std::time::Duration;

use howdah_storage::{Error, Location, Result, Scheme};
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
}

/// A source of credentials that a store must ask for.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credentials {
    /// The cloud's instance metadata.
    Instance,
}

/// The settings that go with any credentials, and each set of credentials. A key that ends in
/// `?` may be left out of its set.
fn keys_of(scheme: Scheme) -> (&'static [&'static str], &'static [&'static [&'static str]]) {
    const PRINCIPAL: &[&str] = &["tenant-id", "client-id", "client-secret", "authority?"];
    const INSTANCE: &[&str] = &["credentials", "client-id?", "authority?"];
    const KEYTAB: &[&str] = &["keytab", "principal?"];
    const CACHE: &[&str] = &["ticket-cache?", "principal?"];
    const PASSWORD: &[&str] = &["principal", "password"];
    match scheme.family() {
        Scheme::Hdfs | Scheme::ViewFs => (
            &["hadoop-conf-dir", "webhdfs", "ssl-config", "ca-file", "idle-timeout"],
            &[&["user"], KEYTAB, PASSWORD, CACHE],
        ),
        Scheme::WebHdfs | Scheme::SWebHdfs => (
            &["hadoop-conf-dir", "endpoint", "ssl-config", "ca-file", "idle-timeout"],
            &[&["user", "password?"], KEYTAB, PASSWORD, CACHE, &["delegation-token"]],
        ),
        Scheme::Wasb | Scheme::Abfs => {
            (&["endpoint", "ca-file", "idle-timeout"], &[&["key?"], &["sas"], PRINCIPAL, INSTANCE])
        }
        Scheme::Adl => (&["endpoint", "ca-file", "idle-timeout"], &[&[], PRINCIPAL, INSTANCE]),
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
            client_id "client-id", client_secret "client-secret", authority "authority", credentials "credentials")
    }

    /// The store's root. A key that would do nothing is an error.
    pub(crate) fn root(&self) -> Result<Location> {
        let root = Location::parse(&self.url)?;
        let scheme = root.endpoint().scheme();
        if root.endpoint().lacks_host() || scheme == Scheme::Project {
            return Err(
                Error::invalid(format!("the URL {root} names no server")).fix("Add the host.")
            );
        }
        let ((general, sets), mut keys) = (keys_of(scheme), self.keys());
        if self.ssl_config.is_some() && self.ca_file.is_some() {
            return Err(Error::invalid("`ssl-config` and `ca-file` both say whom to trust")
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
        ];
        let files =
            [&mut self.hadoop_conf_dir, &mut self.keytab, &mut self.ssl_config, &mut self.ca_file];
        files.into_iter().flatten().chain(secrets.into_iter().flatten().filter_map(Secret::path))
    }
}
