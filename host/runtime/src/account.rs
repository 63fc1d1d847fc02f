//! Whom a job runs for: the operator or a tenant, with all that the configuration gives them.

use std::collections::BTreeMap;
use std::sync::Arc;

use globset::{Glob, GlobSet, GlobSetBuilder};
use howdah_storage::{Error, ErrorKind, Result};

use crate::config::{Config, GrantConfig, Limits, ProjectConfig, Secret, TenantConfig};
use crate::document::{child, unknown};
use crate::gate::{Grant, Store, Stores};
use crate::job::{Meter, Share};

const OPERATOR_JOBS: u64 = 1024;
const TENANT_JOBS: u64 = 16;
const TENANT_OPEN_FILES: u64 = 4096;

pub(crate) struct Account {
    /// `None` for the operator.
    pub tenant: Option<String>,
    /// Whom `impersonate = true` means.
    pub user: String,
    pub stores: Stores,
    pub grants: Vec<Grant>,
    pub secrets: BTreeMap<String, Secret>,
    pub project: ProjectConfig,
    pub limits: Limits,
    /// Beside the bundled ones.
    pub plugins: Vec<String>,
    pub running_jobs: Arc<Meter>,
    pub open_files: Arc<Meter>,
    /// `None` for the operator, who has no neighbours.
    pub share: Option<Arc<Share>>,
    other_users: GlobSet,
}

impl Account {
    pub fn operator(config: &Config, stores: &[Arc<Store>]) -> Result<Self> {
        let stores = Stores::of_operator(stores.to_vec());
        let plugins: Vec<_> = config.plugins.keys().cloned().collect();
        Ok(Self {
            tenant: None,
            user: howdah_storage::local::login_name(),
            grants: compile_grants(config, "", &config.grants, &stores, &plugins)?,
            stores,
            secrets: config.secrets.clone(),
            project: config.project.clone(),
            limits: config.limits,
            plugins,
            running_jobs: Meter::new("jobs", config.limits.jobs.unwrap_or(OPERATOR_JOBS)),
            open_files: Meter::new("open-files", config.limits.open_files.unwrap_or(u64::MAX)),
            share: None,
            other_users: user_patterns(&config.impersonate)
                .map_err(|error| config.origin.at("/impersonate", error))?,
        })
    }

    pub fn tenant(
        name: &str,
        tenant: &TenantConfig,
        config: &Config,
        all_stores: &[Arc<Store>],
    ) -> Result<Self> {
        let pointer = child("/tenants", name);
        let at = |key: &str, error| config.origin.at(&child(&pointer, key), error);
        let find_store = |name: &String| {
            let found = all_stores.iter().find(|store| store.name == *name).cloned();
            found.ok_or_else(|| {
                at("stores", unknown("store", name, config.stores.keys().map(String::as_str)))
            })
        };
        let stores =
            Stores::of_tenant(tenant.stores.iter().map(find_store).collect::<Result<_>>()?);
        let is_known = |name: &String| {
            config.plugins.contains_key(name) || bundled_names().any(|known| known == name)
        };
        if let Some(plugin) = tenant.plugins.iter().find(|name| !is_known(name)) {
            return Err(at(
                "plugins",
                unknown("plugin", plugin, config.plugins.keys().map(String::as_str)),
            ));
        }
        let project = ProjectConfig {
            root: tenant.project.root.clone().or_else(|| config.project.root.clone()),
            org: tenant.project.org.clone().or_else(|| Some(name.into())),
            name: tenant.project.name.clone().or_else(|| Some(name.into())),
            max_file_size: tenant.project.max_file_size.or(config.project.max_file_size),
        };
        Ok(Self {
            tenant: Some(name.into()),
            user: tenant.user.clone().unwrap_or_else(|| name.into()),
            grants: compile_grants(config, &pointer, &tenant.grants, &stores, &tenant.plugins)?,
            stores,
            secrets: tenant.secrets.clone(),
            project,
            limits: tenant.limits,
            plugins: tenant.plugins.clone(),
            running_jobs: Meter::new("jobs", tenant.limits.jobs.unwrap_or(TENANT_JOBS)),
            open_files: Meter::new(
                "open-files",
                tenant.limits.open_files.unwrap_or(TENANT_OPEN_FILES),
            ),
            share: Some(Arc::default()),
            other_users: user_patterns(&tenant.impersonate)
                .map_err(|error| at("impersonate", error))?,
        })
    }

    /// Counts in what the same account's jobs use under an earlier configuration.
    pub fn succeeding(self, earlier: Option<&Arc<Self>>) -> Self {
        let Some(earlier) = earlier else { return self };
        Self {
            running_jobs: earlier.running_jobs.with_limit(self.running_jobs.limit()),
            open_files: earlier.open_files.with_limit(self.open_files.limit()),
            share: earlier.share.clone(),
            ..self
        }
    }

    /// Has nothing. A plugin describes itself under this account.
    pub fn nobody() -> Result<Self> {
        let limits = Limits { wall: Some(std::time::Duration::from_secs(10)), ..Limits::default() };
        Self::tenant(
            "nobody",
            &TenantConfig { limits, ..TenantConfig::default() },
            &Config::default(),
            &[],
        )
    }

    /// Sets this account's files in the state folder apart from any other's.
    pub fn key(&self) -> String {
        self.tenant.as_ref().map_or("operator".into(), |name| format!("tenant {name}"))
    }

    pub fn check_impersonation(&self, user: &str) -> Result<()> {
        if user == self.user || self.other_users.is_match(user) {
            return Ok(());
        }
        let table = self
            .tenant
            .as_ref()
            .map_or("at the top".into(), |name| format!("under [tenants.{name}]"));
        Err(Error::new(ErrorKind::Denied, format!("acting as the user {user} is not allowed"))
            .fix(format!("Add {user:?} to `impersonate` {table} in the configuration.")))
    }
}

pub(crate) fn bundled_names<'a>() -> impl Iterator<Item = &'a str> {
    howdah_bundled::PLUGINS.iter().map(|(name, _)| *name)
}

fn compile_grants(
    config: &Config,
    pointer: &str,
    grants: &[GrantConfig],
    stores: &Stores,
    plugins: &[String],
) -> Result<Vec<Grant>> {
    let compile = |grant: &GrantConfig| {
        // A misspelt plugin would turn a deny into nothing.
        let mut known = bundled_names().chain(plugins.iter().map(String::as_str)).chain(["*"]);
        if !known.any(|name| name == grant.plugin) {
            return Err(unknown(
                "plugin",
                &grant.plugin,
                bundled_names().chain(plugins.iter().map(String::as_str)),
            ));
        }
        Grant::configured(grant, stores)
    };
    let located = |(index, grant)| {
        compile(grant)
            .map_err(|error| config.origin.at(&format!("{pointer}/grants/{index}"), error))
    };
    grants.iter().enumerate().map(located).collect::<Result<Vec<_>>>().map(Vec::into_flattened)
}

fn user_patterns(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(Glob::new(pattern).map_err(|fault| Error::invalid(fault.to_string()))?);
    }
    set.build().map_err(|fault| Error::invalid(fault.to_string()))
}
