//! What lives as long as the process: the engine, the plugins and the connections.

use std::collections::BTreeMap;
use std::sync::Arc;

use howdah_storage::{Error, Result};
use serde_json::Value;

use crate::account::{Account, bundled_names};
use crate::document::{child, unknown};
use crate::gate::{AuditLog, Connections, Store, Sweeper};
use crate::state::StateDir;
use crate::wasm::{Engine, Plugins};
use crate::{Config, Description, HandleBuilder, JobBuilder, Pipeline};

/// Runs jobs. Cloning it is cheap, and the clones share everything.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub plugins: Plugins,
    pub connections: Connections,
    pub sweeper: Sweeper,
    pub state: StateDir,
    pub audit: Option<AuditLog>,
    pub operator: Arc<Account>,
    tenants: BTreeMap<String, Arc<Account>>,
}

impl Host {
    /// Checks a configuration. Plugins are loaded, and stores connected, when first used.
    pub fn new(config: Config) -> Result<Self> {
        let mut stores = Vec::new();
        for (name, store) in &config.stores {
            let located = |error| config.origin.at(&child("/stores", name), error);
            stores.push(Arc::new(Store::new(name, store.clone()).map_err(located)?));
        }
        if let Some(name) = bundled_names().find(|name| config.plugins.contains_key(*name)) {
            let error = Error::invalid(format!("`{name}` is the name of a bundled plugin"))
                .fix("Choose another name.");
            return Err(config.origin.at(&child("/plugins", name), error));
        }
        let mut tenants = BTreeMap::new();
        for (name, tenant) in &config.tenants {
            tenants
                .insert(name.clone(), Arc::new(Account::tenant(name, tenant, &config, &stores)?));
        }
        Ok(Self(Arc::new(Shared {
            operator: Arc::new(Account::operator(&config, &stores)?),
            tenants,
            audit: config.audit_log.as_deref().map(AuditLog::open).transpose()?,
            engine: Engine::new(config.cache_dir)?,
            plugins: Plugins::new(config.plugins),
            connections: Connections::default(),
            sweeper: Sweeper::default(),
            state: StateDir::new(config.state_dir),
        })))
    }

    /// Starts setting up a run of `pipeline`.
    pub fn job(&self, pipeline: Pipeline) -> JobBuilder {
        JobBuilder::new(self.clone(), pipeline)
    }

    /// Starts setting up a handle. `settings` are those of `writer.roll`.
    pub fn handle(&self, settings: Value) -> HandleBuilder {
        HandleBuilder::new(self, settings)
    }

    /// The names of the plugins that a tenant, or else the operator, may use.
    pub fn plugin_names(&self, tenant: Option<&str>) -> Result<Vec<String>> {
        let account = self.account(tenant)?;
        let others =
            account.plugins.iter().filter(|name| !bundled_names().any(|bundled| bundled == *name));
        Ok(bundled_names().map(Into::into).chain(others.cloned()).collect())
    }

    /// What a plugin says of itself.
    pub async fn describe(&self, tenant: Option<&str>, plugin: &str) -> Result<Description> {
        Ok(self.0.plugins.get(self, &*self.account(tenant)?, plugin).await?.description.clone())
    }

    pub(crate) fn account(&self, tenant: Option<&str>) -> Result<Arc<Account>> {
        let Some(name) = tenant else { return Ok(self.0.operator.clone()) };
        let tenants = &self.0.tenants;
        tenants
            .get(name)
            .cloned()
            .ok_or_else(|| unknown("tenant", name, tenants.keys().map(String::as_str)))
    }
}
