//! Making backends, and keeping them for later jobs.

use std::collections::HashMap;
use std::sync::Arc;

#[cfg(feature = "hdfs")]
use howdah_storage::hdfs::{HadoopConfig, Hdfs, HdfsOptions};
use howdah_storage::local::LocalDisk;
use howdah_storage::project::ProjectStore;
use howdah_storage::{Backend, Endpoint, Error, ErrorKind, Location, Result, Scheme, unsupported};
use parking_lot::Mutex;

use super::{Impersonation, Place, Route, Target};
use crate::account::Account;
use crate::job::JobContext;

const DEFAULT_MAX_PROJECT_FILE: u64 = 100_000_000;

/// All that sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    endpoint: Endpoint,
    store: Option<String>,
    acting_as: Option<String>,
    tenant: Option<String>,
}

#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<Key, Arc<dyn Backend>>>);

impl Connections {
    /// Resolves a place for the job's account. Only a relative path may need the server.
    pub(super) async fn locate(&self, job: &JobContext, place: &Place) -> Result<Target> {
        let (account, text) = (&job.account, place.location.as_str());
        let named = place.store.as_deref().map(|name| account.stores.named(name)).transpose()?;
        let acting_as = match &place.impersonate {
            Some(Impersonation::User(user)) => {
                account.check_impersonation(user).map(|()| Some(user.clone()))?
            }
            Some(Impersonation::JobUser) => Some(account.user.clone()),
            None => None,
        };
        let at = match named {
            _ if Location::is_url(text) => {
                account.stores.complete(Location::parse(text)?, named)?
            }
            None => Location::parse("sldb:///")?.resolve(text)?,
            Some(store) => {
                let mut start = store.root.clone();
                if start.name().is_none() && !text.starts_with('/') {
                    let route = Route { store: Some(store.clone()), acting_as: acting_as.clone() };
                    let backend = self.backend(job, &Target { at: start.clone(), route }).await?;
                    start = start.resolve(&backend.home().await?)?;
                }
                let at = start.resolve(text)?;
                if !store.root.contains(&at) {
                    let kind = if account.tenant.is_some() {
                        ErrorKind::Denied
                    } else {
                        ErrorKind::Invalid
                    };
                    return Err(Error::new(
                        kind,
                        format!("{at} is outside the store {}", store.name),
                    )
                    .fix(format!("Use a relative path, which starts at {}.", store.root)));
                }
                at
            }
        };
        Ok(Target { route: Route { store: account.stores.serving(&at, named)?, acting_as }, at })
    }

    pub(super) async fn backend(
        &self,
        job: &JobContext,
        target: &Target,
    ) -> Result<Arc<dyn Backend>> {
        if target.at.endpoint().scheme() != Scheme::Project {
            return self.pooled(&job.account, target).await;
        }
        // The operator chose the root, so it is reached as the operator, whoever's project it is.
        let (operator, project) = (&job.host.0.operator, &job.account.project);
        let root = match project.root.as_deref() {
            Some(url) => operator.stores.complete(Location::parse(url)?, None)?,

            None => Location::local(
                &dirs::data_dir()
                    .ok_or_else(|| {
                        Error::not_found("a home folder").fix("Set root under [project].")
                    })?
                    .join("howdah/store"),
            )?,
        };
        let route = Route {
            store: operator.stores.serving(&root, None)?,
            acting_as: target.route.acting_as.clone(),
        };
        let inner = self.pooled(operator, &Target { at: root.clone(), route }).await?;
        let (org, name) = (
            project.org.as_deref().unwrap_or("local"),
            project.name.as_deref().unwrap_or("default"),
        );
        let max_file_size = project.max_file_size.unwrap_or(DEFAULT_MAX_PROJECT_FILE);
        Ok(Arc::new(ProjectStore::new(inner, &root, org, name, max_file_size)?))
    }

    async fn pooled(&self, account: &Account, target: &Target) -> Result<Arc<dyn Backend>> {
        let key = Key {
            endpoint: target.at.endpoint().clone(),
            store: target.route.store.as_ref().map(|store| store.name.clone()),
            acting_as: target.route.acting_as.clone(),
            tenant: account.tenant.clone(),
        };
        if let Some(backend) = self.0.lock().get(&key) {
            return Ok(backend.clone());
        }
        let backend = connect(account, target).await?;
        Ok(self.0.lock().entry(key).or_insert(backend).clone())
    }
}

/// The server that the operator's environment names for a scheme.
pub(super) fn default_root(scheme: Scheme) -> Result<Option<Location>> {
    #[cfg(feature = "hdfs")]
    if let Some(folder) = HadoopConfig::folder_from_environment() {
        let root = HadoopConfig::load(&folder)?.default_file_system();
        return Ok(
            root.filter(|root| root.endpoint().scheme() == scheme && !root.endpoint().lacks_host())
        );
    }
    let _ = scheme;
    Ok(None)
}

async fn connect(account: &Account, Target { at, route }: &Target) -> Result<Arc<dyn Backend>> {
    match at.endpoint().scheme() {
        Scheme::File if route.acting_as.is_some() => Err(unsupported(at, "impersonation")),
        Scheme::File => Ok(Arc::new(LocalDisk)),
        #[cfg(feature = "hdfs")]
        Scheme::Hdfs | Scheme::ViewFs => {
            let (config, is_operator) =
                (route.store.as_ref().map(|store| &store.config), account.tenant.is_none());
            let configured = config.and_then(|config| config.hadoop_conf_dir.clone());
            if let Some(missing) = configured.as_ref().filter(|folder| !folder.is_dir()) {
                return Err(Error::invalid(format!(
                    "the hadoop-conf-dir {} is not a folder",
                    missing.display()
                )));
            }
            let folder = configured
                .or_else(|| HadoopConfig::folder_from_environment().filter(|_| is_operator));
            let from_environment = || {
                std::env::var("HADOOP_USER_NAME")
                    .ok()
                    .filter(|user| is_operator && !user.is_empty())
            };
            let user =
                route.acting_as.clone().or_else(|| config?.user.clone()).or_else(from_environment);
            let options = HdfsOptions {
                user: user.unwrap_or_else(|| account.user.clone()),
                config: folder.as_deref().map(HadoopConfig::load).transpose()?.unwrap_or_default(),
            };
            Ok(Arc::new(Hdfs::new(at, options)?))
        }
        other => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{at}: this build cannot use {} there", other.name()),
        )
        .fix("Build Howdah with its default features.")),
    }
}
