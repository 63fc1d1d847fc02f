//! A configuration that is made in code.

use std::path::PathBuf;
use std::sync::Arc;

use howdah_storage::{Backend, Result};

use crate::{
    Config, CustomBackend, GrantConfig, Host, PluginConfig, Secret, StoreConfig, TenantConfig,
};

/// A host that is being set up. Start with [`Host::builder`], or from a [`Config`].
#[must_use]
pub struct HostBuilder(Config);

impl From<Config> for HostBuilder {
    fn from(config: Config) -> Self {
        Self(config)
    }
}

impl HostBuilder {
    /// Adds a store.
    pub fn store(mut self, name: &str, store: StoreConfig) -> Self {
        self.0.stores.insert(name.into(), store);
        self
    }

    /// Adds a store of this name whose URLs start with `custom://NAME/`, served by `backend`.
    /// Grants, limits, staging and the audit log apply to it as to any other.
    pub fn backend(self, name: &str, backend: Arc<dyn Backend>) -> Self {
        let (url, backend) = (format!("custom://{name}"), Some(CustomBackend(backend)));
        self.store(name, StoreConfig { url, backend, ..StoreConfig::default() })
    }

    /// Adds a tenant.
    pub fn tenant(mut self, name: &str, tenant: TenantConfig) -> Self {
        self.0.tenants.insert(name.into(), tenant);
        self
    }

    /// Adds somebody else's plugin, pinned by its digest in hex.
    pub fn plugin(mut self, name: &str, path: impl Into<PathBuf>, sha256: &str) -> Self {
        self.0
            .plugins
            .insert(name.into(), PluginConfig { path: path.into(), sha256: sha256.into() });
        self
    }

    /// Adds a grant for the operator's jobs.
    pub fn grant(mut self, grant: GrantConfig) -> Self {
        self.0.grants.push(grant);
        self
    }

    /// Adds a secret for the operator's pipelines.
    pub fn secret(mut self, name: &str, secret: Secret) -> Self {
        self.0.secrets.insert(name.into(), secret);
        self
    }

    /// Checks the configuration.
    pub fn build(self) -> Result<Host> {
        Host::new(self.0)
    }
}
