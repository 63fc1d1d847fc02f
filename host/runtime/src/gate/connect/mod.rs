//! Making backends, and keeping them for later jobs.

#![cfg_attr(
    not(all(
        feature = "azure",
        feature = "ftp",
        feature = "gcs",
        feature = "hdfs",
        feature = "http",
        feature = "s3",
        feature = "sftp",
        feature = "smb"
    )),
    allow(dead_code, unused_imports, reason = "each backend uses a part")
)]

pub(super) mod ambient;
#[cfg(feature = "azure")]
mod azure;
#[cfg(any(feature = "gcs", feature = "s3"))]
mod bucket;
mod file_servers;
#[cfg(feature = "webhdfs")]
mod hadoop;
#[cfg(feature = "http-client")]
mod http;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use howdah_storage::local::LocalDisk;
use howdah_storage::mounts::Mounts;
use howdah_storage::{
    Backend, Endpoint, Error, ErrorKind, Location, Result, Scheme, Swaps, unsupported,
};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use super::{Impersonation, Place, Route, Target};
use crate::StoreConfig;
use crate::account::Account;
use crate::job::JobContext;
use crate::state::{StateDir, name_for};

const DEFAULT_MAX_PROJECT_FILE: u64 = 100_000_000;
/// Clients that are kept for later jobs, and for how long. A job holds on to those that it uses.
const MAX_CLIENTS: usize = 1024;
const MAX_IDLE: Duration = Duration::from_secs(600);

/// All that sets one client apart from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    endpoint: Endpoint,
    store: Option<String>,
    acting_as: Option<String>,
    ssl_config: Option<String>,
    tenant: Option<String>,
}

/// Filled by the first job that needs it, while others wait, so that a store logs in once.
type Slot = Arc<OnceCell<(Arc<dyn Backend>, Arc<Swaps>)>>;

#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<Key, (Slot, Instant)>>);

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
            _ if Location::is_url(text.trim_start()) => {
                return Err(Error::invalid("the URL starts with a space").fix("Remove it."));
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
        let at = at.with_query(place.query.as_deref());
        Ok(Target { route: route_by(account.stores.serving(&at, named)?), at })
    }

    pub(super) async fn backend(
        &self,
        job: &JobContext,
        target: &Target,
    ) -> Result<Arc<dyn Backend>> {
        if target.at.endpoint().scheme() != Scheme::Project {
            return self.pooled(job, &job.account, target).await;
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
        let inner = self.pooled(job, operator, &Target { at: root.clone(), route }).await?;
        let (org, name) = (
            project.org.as_deref().unwrap_or("local"),
            project.name.as_deref().unwrap_or("default"),
        );
        let max_file_size = project.max_file_size.unwrap_or(DEFAULT_MAX_PROJECT_FILE);
        Ok(Arc::new(Mounts::project(inner, &root, org, name, max_file_size)?))
    }

    async fn pooled(
        &self,
        job: &JobContext,
        account: &Account,
        target: &Target,
    ) -> Result<Arc<dyn Backend>> {
        if target.at.endpoint().scheme() == Scheme::File && target.route.acting_as.is_none() {
            return Ok(Arc::new(LocalDisk));
        }
        let key = Key {
            endpoint: target.at.endpoint().clone(),
            store: target.route.store.as_ref().map(|store| store.name.clone()),
            acting_as: target.route.acting_as.clone(),
            ssl_config: target.route.ssl_config.clone(),
            tenant: account.tenant.clone(),
        };
        let slot = self.slot(key);
        let connecting = async || {
            let swaps = Arc::new(swaps_of(&job.host.0.state, account, target));
            connect(account, target, &swaps).boxed().await.map(|backend| (backend, swaps))
        };
        let (backend, swaps) = slot.get_or_try_init(connecting).await?;
        if !job.is_validating() {
            swaps.settle(backend.as_ref(), &target.at).await?;
        }
        Ok(backend.clone())
    }

    fn slot(&self, key: Key) -> Slot {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        if !slots.contains_key(&key) {
            slots.retain(|_, (_, used)| now - *used < MAX_IDLE);
            let oldest =
                slots.iter().min_by_key(|(_, (_, used))| *used).map(|(key, _)| key.clone());
            oldest.filter(|_| slots.len() >= MAX_CLIENTS).map(|oldest| slots.remove(&oldest));
        }
        let (slot, used) = slots.entry(key).or_insert_with(|| (Slot::default(), now));
        *used = now;
        slot.clone()
    }
}

/// Clients share their notes if they see the same files, whichever configuration made them.
fn swaps_of(state: &StateDir, account: &Account, Target { at, route }: &Target) -> Swaps {
    let config = route.store.as_ref().map(|store| &store.config);
    let may_swap = match at.endpoint().scheme().family() {
        Scheme::Hdfs => config.is_some_and(|config| config.webhdfs.is_some()),
        Scheme::WebHdfs | Scheme::SWebHdfs | Scheme::Adl => true,
        Scheme::Sftp | Scheme::Ftp | Scheme::Ftps | Scheme::Smb => true,
        _ => false,
    };
    let server = at.endpoint().key();
    let parts = [
        account.tenant.as_deref(),
        config.and_then(|config| config.user.as_deref()).or(Some(&account.user)),
        config.and_then(|config| config.principal.as_deref()),
        route.acting_as.as_deref(),
        config.and_then(|config| config.endpoint.as_deref()),
        config.and_then(|config| config.via.as_deref()),
        Some(&server),
    ];
    let folder = Path::new("swaps").join(name_for(&parts.map(Option::unwrap_or_default)));
    state.path(folder).filter(|_| may_swap).map(Swaps::noted_in).unwrap_or_default()
}

/// All that a new client is made from.
struct Connecting<'a> {
    root: Location,
    account: &'a Account,
    route: &'a Route,
    /// The store's, or empty.
    config: &'a StoreConfig,
    /// Whether the process's environment may fill in what `config` leaves out.
    is_ambient: bool,
    swaps: &'a Arc<Swaps>,
}

impl Connecting<'_> {
    fn idle_timeout(&self) -> Duration {
        self.config.idle_timeout.unwrap_or(howdah_storage::IDLE_TIMEOUT)
    }

    /// Empty if the store has none.
    fn password(&self) -> Result<SecretString> {
        self.config.password.as_ref().map_or(Ok("".into()), crate::Secret::reveal)
    }
}

fn not_built(root: &Location) -> Error {
    let message =
        format!("{root}: this build was made without {}", root.endpoint().scheme().name());
    Error::new(ErrorKind::Unsupported, message).fix("Build Howdah with its default features.")
}

async fn connect(
    account: &Account,
    Target { at, route }: &Target,
    swaps: &Arc<Swaps>,
) -> Result<Arc<dyn Backend>> {
    let none = StoreConfig::default();
    let config = route.store.as_ref().map_or(&none, |store| &store.config);
    let connecting = Connecting {
        root: at.root(),
        account,
        route,
        config,
        is_ambient: account.tenant.is_none(),
        swaps,
    };
    let scheme = at.endpoint().scheme();
    if route.acting_as.is_some()
        && !matches!(scheme, Scheme::Hdfs | Scheme::ViewFs | Scheme::WebHdfs | Scheme::SWebHdfs)
    {
        return Err(unsupported(at, "impersonation"));
    }
    match scheme.family() {
        #[cfg(feature = "hdfs")]
        Scheme::Hdfs | Scheme::ViewFs => connecting.hdfs().await,
        #[cfg(feature = "webhdfs")]
        Scheme::WebHdfs | Scheme::SWebHdfs | Scheme::Adl => connecting.webhdfs().await,
        #[cfg(feature = "azure")]
        Scheme::Wasb | Scheme::Abfs => connecting.azure(),
        #[cfg(feature = "s3")]
        Scheme::S3 => connecting.s3(),
        #[cfg(feature = "gcs")]
        Scheme::Gs => connecting.gcs(),
        #[cfg(feature = "sftp")]
        Scheme::Sftp => connecting.sftp().await,
        #[cfg(feature = "ftp")]
        Scheme::Ftp | Scheme::Ftps => connecting.ftp().await,
        #[cfg(feature = "smb")]
        Scheme::Smb => connecting.smb(),
        #[cfg(feature = "http")]
        Scheme::Http | Scheme::Https => connecting.web(),
        Scheme::Custom => config.backend.clone().map(|custom| custom.0).ok_or_else(|| {
            Error::invalid(format!("{}: this program has no such backend", connecting.root))
        }),
        _ => Err(not_built(&connecting.root)),
    }
}
