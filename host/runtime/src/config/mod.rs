//! The configuration file.

mod limits;
mod secret;
mod server;
mod store;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use howdah_storage::{Error, Location, Result};
use serde::Deserialize;

pub use self::limits::Limits;
pub use self::secret::{Secret, SecretSource};
pub use self::server::{ServerConfig, Webhook};
pub use self::store::{Credentials, CustomBackend, StoreConfig, TlsStart};
use crate::Verb;
use crate::document::{Document, child};

/// Stores, plugins, tenants and grants. The default is an operator with no file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Holds journals and spools. By default `howdah` in the user's state folder.
    pub state_dir: Option<PathBuf>,
    /// Holds compiled plugins. By default `howdah` in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// Gets a JSON line for every change and every denial.
    pub audit_log: Option<PathBuf>,
    /// By name.
    pub stores: BTreeMap<String, StoreConfig>,
    /// Beside the bundled ones, by name.
    pub plugins: BTreeMap<String, PluginConfig>,
    /// By name.
    pub tenants: BTreeMap<String, TenantConfig>,
    /// For the operator's jobs.
    pub grants: Vec<GrantConfig>,
    /// For the operator's pipelines, by name.
    pub secrets: BTreeMap<String, Secret>,
    /// The operator's project store, and the defaults for each tenant's.
    pub project: ProjectConfig,
    /// For the operator's jobs.
    pub limits: Limits,
    /// Patterns for the users that the operator's jobs may act as.
    pub impersonate: Vec<String>,
    /// Bytes of memory for all tenants' jobs together. By default half of the machine's.
    #[serde(deserialize_with = "limits::size")]
    pub tenant_memory: Option<u64>,
    /// For `howdah serve`.
    pub server: ServerConfig,
    #[doc(hidden)]
    #[serde(skip)]
    pub origin: Origin,
}

/// The file that something was read from, if any, for errors that name a line.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Origin(Option<Arc<Document>>);

impl Origin {
    pub(crate) fn new(mut document: Document) -> Self {
        // Only positions are needed from here on, and the values may be secrets.
        document.value.take();
        Self(Some(Arc::new(document)))
    }

    pub(crate) fn at(&self, pointer: &str, error: Error) -> Error {
        match &self.0 {
            Some(document) => document.at(pointer, error),
            None => error,
        }
    }
}

/// Somebody else's plugin.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct PluginConfig {
    /// The component file.
    pub path: PathBuf,
    /// The file's digest, in hex. A file that differs is refused.
    pub sha256: String,
}

/// A tenant has only what is given here.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TenantConfig {
    /// The names of the stores that it may reach.
    pub stores: Vec<String>,
    /// The names of the plugins that it may use beside the bundled ones.
    pub plugins: Vec<String>,
    /// Its own user. By default the tenant's name.
    pub user: Option<String>,
    /// Patterns for the other users that it may act as.
    pub impersonate: Vec<String>,
    /// For each of its jobs.
    pub limits: Limits,
    /// What its plugins may do.
    pub grants: Vec<GrantConfig>,
    /// For its pipelines, by name.
    pub secrets: BTreeMap<String, Secret>,
    /// Its project store. By default the tenant's name is both `org` and `name`.
    pub project: ProjectConfig,
    /// The digest, in hex, of the token that selects it in the server.
    pub token_sha256: Option<String>,
    /// Pipeline files that the server runs by name.
    pub pipelines: BTreeMap<String, PathBuf>,
    /// Where the server can post callbacks, by name.
    pub webhooks: BTreeMap<String, Webhook>,
}

/// Allows or denies verbs on the locations that match a pattern. A deny wins.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrantConfig {
    /// A plugin's name, or `*`.
    pub plugin: String,
    /// The verbs that it may use.
    #[serde(default)]
    pub allow: Vec<Verb>,
    /// The verbs that it may not use, whatever other grants say.
    #[serde(default)]
    pub deny: Vec<Verb>,
    /// A URL in which `*` is part of a name and `**` any number of folders.
    pub on: String,
}

impl GrantConfig {
    /// Allows `plugin` these verbs.
    pub fn allow(plugin: &str, verbs: &[Verb], on: &str) -> Self {
        Self { plugin: plugin.into(), allow: verbs.into(), deny: Vec::new(), on: on.into() }
    }

    /// Denies `plugin` these verbs.
    pub fn deny(plugin: &str, verbs: &[Verb], on: &str) -> Self {
        Self { deny: verbs.into(), ..Self::allow(plugin, &[], on) }
    }
}

/// Where `sldb:` is.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProjectConfig {
    /// A URL or, in a file, a local path. By default `howdah/store` in the user's data folder.
    pub root: Option<String>,
    /// The organisation, whose projects share the folder `shared`.
    pub org: Option<String>,
    /// The project.
    pub name: Option<String>,
    /// The largest file, in bytes. By default 100 MB.
    #[serde(deserialize_with = "limits::size")]
    pub max_file_size: Option<u64>,
}

impl Config {
    /// Reads a file in TOML or JSON. Relative paths in it start at the file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_document(Document::load(path)?, path)
    }

    /// Parses TOML or JSON. Relative paths in it start at the working folder.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_document(Document::parse("the configuration", text)?, Path::new("file"))
    }

    fn from_document(document: Document, path: &Path) -> Result<Self> {
        let mut config: Self = document.typed()?;
        config.origin = Origin::new(document);
        let file = std::path::absolute(path).map_err(|error| Error::io(&error, path.display()))?;
        config.anchor(&file.with_file_name(""))?;
        Ok(config)
    }

    /// Puts the file and line of a tenant's key before an error.
    pub fn at_tenant(&self, tenant: &str, key: &str, error: Error) -> Error {
        self.origin.at(&child(&child("/tenants", tenant), key), error)
    }

    fn anchor(&mut self, base: &Path) -> Result<()> {
        let mut paths: Vec<_> = [
            &mut self.state_dir,
            &mut self.cache_dir,
            &mut self.audit_log,
            &mut self.server.tls_certificate,
            &mut self.server.tls_key,
        ]
        .into_iter()
        .flatten()
        .collect();
        let mut projects = vec![&mut self.project];
        paths.extend(self.plugins.values_mut().map(|plugin| &mut plugin.path));
        paths.extend(self.stores.values_mut().flat_map(StoreConfig::paths));
        paths.extend(self.secrets.values_mut().filter_map(Secret::path));
        for tenant in self.tenants.values_mut() {
            paths.extend(tenant.secrets.values_mut().filter_map(Secret::path));
            paths.extend(tenant.pipelines.values_mut());
            paths.extend(tenant.webhooks.values_mut().filter_map(|webhook| match webhook {
                Webhook::Authorized { token, .. } => token.as_mut()?.path(),
                Webhook::Url(_) => None,
            }));
            projects.push(&mut tenant.project);
        }
        for path in paths {
            let text = path.to_string_lossy();
            refuse_stray_spaces(&text, format_args!("the path `{text}`"))?;
            *path = base.join(&*path);
        }
        let roots = projects.into_iter().filter_map(|project| project.root.as_mut());
        for url in roots.chain(self.stores.values_mut().map(|store| &mut store.url)) {
            // Only what starts like a path, so that a URL with its scheme forgotten is an error.
            if url.starts_with(['.', '/']) || !(Location::is_url(url) || url.contains([':', '.'])) {
                *url = Location::local(&base.join(&*url))?.to_string();
            }
        }
        Ok(())
    }
}

/// A URL from the configuration.
pub(crate) fn typed_url(text: &str) -> Result<Location> {
    refuse_stray_spaces(text, "the URL").map_err(|error| {
        error.fix("Remove it. If a name really ends so, put a / after it, or in a grant write [ ].")
    })?;
    Location::parse(text)
}

/// One would make a deny, say, miss what it was meant for.
fn refuse_stray_spaces(text: &str, what: impl std::fmt::Display) -> Result<()> {
    if text.trim() == text {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} starts or ends with a space")).fix("Remove it."))
}
