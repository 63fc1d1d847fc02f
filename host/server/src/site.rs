//! All that one version of the configuration says.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{Config, Error, Host, Pipeline, Result, Secret, TenantConfig, Webhook};
use reqwest::Url;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

pub(crate) struct Site {
    pub host: Host,
    pub tenants: HashMap<String, Arc<Tenant>>,
    /// By the start of the token's digest, which tells a caller nothing about the token.
    tokens: HashMap<[u8; 8], ([u8; 32], Arc<Tenant>)>,
    pub tls: Option<TlsAcceptor>,
    pub max_request: usize,
    pub max_results: u64,
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub keep_jobs: Duration,
    pub shutdown_grace: Duration,
    state_dir: Option<PathBuf>,
}

pub(crate) struct Tenant {
    pub name: String,
    pub pipelines: BTreeMap<String, Pipeline>,
    pub webhooks: BTreeMap<String, (Url, Option<Secret>)>,
}

impl Site {
    pub async fn load(config: Config, earlier: Option<&Self>, address: SocketAddr) -> Result<Self> {
        if earlier.is_some_and(|earlier| earlier.state_dir != config.state_dir) {
            return Err(
                Error::invalid("state-dir cannot change while the server runs").fix("Restart it.")
            );
        }
        let server = &config.server;
        let tls = match (&server.tls_certificate, &server.tls_key) {
            (Some(certificate), Some(key)) => Some(acceptor(certificate, key)?),
            (None, None) if address.ip().is_loopback() || server.behind_proxy => None,
            (None, None) => {
                return Err(Error::invalid(format!("on {address} without TLS, tokens would cross the network in the clear"))
                    .fix("Set tls-certificate and tls-key under [server], or behind-proxy if a proxy provides TLS."));
            }
            _ => {
                return Err(
                    Error::invalid("tls-certificate and tls-key go together").fix("Set both.")
                );
            }
        };
        let host = match earlier {
            Some(earlier) => earlier.host.reconfigured(config.clone())?,
            None => Host::new(config.clone())?,
        };
        host.load_plugins().await?;
        let (mut tenants, mut tokens) = (HashMap::new(), HashMap::new());
        for (name, settings) in &config.tenants {
            let tenant = Arc::new(Tenant::load(name, settings, &config, &host).await?);
            tenants.insert(name.clone(), tenant.clone());
            let Some(typed) = &settings.token_sha256 else { continue };
            let refused = |fault: &str| {
                config.at_tenant(
                    name,
                    "token-sha256",
                    Error::invalid(fault).fix("Make a token with howdah token."),
                )
            };
            let mut digest = [0; 32];
            hex::decode_to_slice(typed.trim(), &mut digest)
                .map_err(|_| refused("token-sha256 is not 64 hex digits"))?;
            if digest == *Sha256::digest("") {
                return Err(refused("token-sha256 is the digest of an empty token"));
            }
            if let Some((_, other)) = tokens.insert(start_of(&digest), (digest, tenant)) {
                return Err(refused(&format!("{name} and {} have the same token", other.name)));
            }
        }
        Ok(Self {
            host,
            tenants,
            tokens,
            tls,
            max_request: server.max_request.unwrap_or(1 << 20).try_into().unwrap_or(usize::MAX),
            max_results: server.max_results.unwrap_or(64 << 20),
            max_connections: server.max_connections.unwrap_or(8192).max(1) as usize,
            idle_timeout: server.idle_timeout.unwrap_or(Duration::from_secs(30)),
            keep_jobs: server.keep_jobs.unwrap_or(Duration::from_secs(24 * 3600)),
            shutdown_grace: server.shutdown_grace.unwrap_or(Duration::from_secs(25)),
            state_dir: config.state_dir,
        })
    }

    pub fn tenant_of(&self, token: &str) -> Option<&Arc<Tenant>> {
        let shown: [u8; 32] = Sha256::digest(token).into();
        let (digest, tenant) = self.tokens.get(&start_of(&shown))?;
        bool::from(digest.ct_eq(&shown)).then_some(tenant)
    }
}

fn start_of(digest: &[u8; 32]) -> [u8; 8] {
    std::array::from_fn(|index| digest[index])
}

impl Tenant {
    async fn load(
        name: &str,
        settings: &TenantConfig,
        config: &Config,
        host: &Host,
    ) -> Result<Self> {
        let mut tenant =
            Self { name: name.into(), pipelines: BTreeMap::new(), webhooks: BTreeMap::new() };
        for (key, path) in &settings.pipelines {
            let pipeline =
                Pipeline::load(path).map_err(|error| config.at_tenant(name, "pipelines", error))?;
            match host.job(pipeline.clone()).tenant(Some(name)).prepare().await {
                // During a reload the tenant's jobs may use all that it has.
                Err(error) if error.kind != howdah_runtime::ErrorKind::Limit => return Err(error),
                _ => tenant.pipelines.insert(key.clone(), pipeline),
            };
        }
        for (key, webhook) in &settings.webhooks {
            let refused = |fault: &str| {
                config.at_tenant(
                    name,
                    "webhooks",
                    Error::invalid(format!("the webhook {key} {fault}")),
                )
            };
            let (url, token) = match webhook {
                Webhook::Url(url) => (url, None),
                Webhook::Authorized { url, token } => (url, token.clone()),
            };
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            if tenant.pipelines.contains_key(key) {
                return Err(refused("has the name of a pipeline"));
            }
            tenant.webhooks.insert(
                key.clone(),
                (url.ok_or_else(|| refused("is not an http or https URL"))?, token),
            );
        }
        Ok(tenant)
    }

    pub fn callback_names(&self) -> impl Iterator<Item = &str> {
        self.pipelines.keys().chain(self.webhooks.keys()).map(String::as_str)
    }

    pub fn pipeline(&self, name: &str) -> Result<Pipeline> {
        self.pipelines.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = self.pipelines.keys().collect();
            Error::not_found(format_args!("the pipeline {name}"))
                .fix(format!("The tenant's pipelines are {known:?}."))
        })
    }
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot use {} for TLS: {cause}", path.display()))
            .fix("Give a certificate chain and its key, in PEM.")
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(certificate, &cause))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, &cause))?;
    let config =
        ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    Ok(Arc::new(config.map_err(|cause| unusable(certificate, &cause))?).into())
}
