//! Making backends, and keeping them for later jobs.

pub(super) mod ambient;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "webhdfs")]
mod hadoop;
#[cfg(any(feature = "azure", feature = "webhdfs"))]
mod http;

use std::collections::HashMap;
use std::sync::Arc;

use howdah_storage::local::LocalDisk;
use howdah_storage::mounts::Mounts;
use howdah_storage::{Backend, Endpoint, Error, ErrorKind, Location, Result, Scheme, unsupported};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Impersonation, Place, Route, Target};
use crate::StoreConfig;
use crate::account::Account;
use crate::job::JobContext;

const DEFAULT_MAX_PROJECT_FILE: u64 = 100_000_000;

/// All that sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    endpoint: Endpoint,
    store: Option<String>,
    acting_as: Option<String>,
    ssl_config: Option<String>,
    tenant: Option<String>,
}

/// Filled by the first job that needs it, while others wait, so that a store logs in once.
type Slot = Arc<OnceCell<Arc<dyn Backend>>>;

#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<Key, Slot>>);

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
        let route_by = |store| Route {
            store,
            acting_as: acting_as.clone(),
            ssl_config: place.ssl_config.clone(),
        };
        let at = match named {
            _ if Location::is_url(text) => {
                account.stores.complete(Location::parse(text)?, named)?
            }
            None => Location::parse("sldb:///")?.resolve(text)?,
            Some(store) => {
                let mut start = store.root.clone();
                if start.name().is_none() && !text.starts_with('/') {
                    let root = Target { at: start, route: route_by(Some(store.clone())) };
                    start =
                        root.route.home(&root.at, self.backend(job, &root).await?.as_ref()).await?;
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
        Ok(Target { route: route_by(account.stores.serving(&at, named)?), at })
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
        let route = Route { store: operator.stores.serving(&root, None)?, ..target.route.clone() };
        let inner = self.pooled(operator, &Target { at: root.clone(), route }).await?;
        let (org, name) = (
            project.org.as_deref().unwrap_or("local"),
            project.name.as_deref().unwrap_or("default"),
        );
        let max_file_size = project.max_file_size.unwrap_or(DEFAULT_MAX_PROJECT_FILE);
        Ok(Arc::new(Mounts::project(inner, &root, org, name, max_file_size)?))
    }

    async fn pooled(&self, account: &Account, target: &Target) -> Result<Arc<dyn Backend>> {
        let key = Key {
            endpoint: target.at.endpoint().clone(),
            store: target.route.store.as_ref().map(|store| store.name.clone()),
            acting_as: target.route.acting_as.clone(),
            ssl_config: target.route.ssl_config.clone(),
            tenant: account.tenant.clone(),
        };
        let slot = self.0.lock().entry(key).or_default().clone();
        slot.get_or_try_init(|| connect(account, target)).await.cloned()
    }
}

/// All that a new client is made from.
#[cfg_attr(
    not(all(feature = "azure", feature = "webhdfs")),
    allow(dead_code, reason = "each backend uses a part")
)]
struct Connecting<'a> {
    root: Location,
    account: &'a Account,
    route: &'a Route,
    /// The store's, or empty.
    config: &'a StoreConfig,
    /// Whether the process's environment may fill in what `config` leaves out.
    is_ambient: bool,
}

async fn connect(account: &Account, Target { at, route }: &Target) -> Result<Arc<dyn Backend>> {
    let none = StoreConfig::default();
    let config = route.store.as_ref().map_or(&none, |store| &store.config);
    let connecting = Connecting {
        root: at.root(),
        account,
        route,
        config,
        is_ambient: account.tenant.is_none(),
    };
    let scheme = at.endpoint().scheme();
    if route.acting_as.is_some()
        && !matches!(scheme, Scheme::Hdfs | Scheme::ViewFs | Scheme::WebHdfs | Scheme::SWebHdfs)
    {
        return Err(unsupported(at, "impersonation"));
    }
    match scheme.family() {
        Scheme::File => Ok(Arc::new(LocalDisk)),
        #[cfg(feature = "hdfs")]
        Scheme::Hdfs | Scheme::ViewFs => connecting.hdfs().await,
        #[cfg(feature = "webhdfs")]
        Scheme::WebHdfs | Scheme::SWebHdfs | Scheme::Adl => connecting.webhdfs().await,
        #[cfg(feature = "azure")]
        Scheme::Wasb | Scheme::Abfs => connecting.azure(),
        _ => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{}: this build was made without {}", connecting.root, scheme.name()),
        )
        .fix("Build Howdah with its default features.")),
    }
}
