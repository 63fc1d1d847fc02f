//! Which store, and which user, a location means for an account.

use std::collections::BTreeMap;
use std::sync::Arc;

use howdah_storage::{Backend, Error, ErrorKind, Fence, Location, Result, Scheme};

use super::connect;
use crate::StoreConfig;
use crate::account::Account;
use crate::document::unknown;

/// A location as a plugin names it.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub location: String,
    pub store: Option<String>,
    pub impersonate: Option<Impersonation>,
    pub ssl_config: Option<String>,
    pub query: Option<String>,
}

impl Place {
    /// The bytes of all its text.
    pub(super) fn length(&self) -> usize {
        let user = match &self.impersonate {
            Some(Impersonation::User(user)) => user.len(),
            _ => 0,
        };
        let further = [&self.store, &self.ssl_config, &self.query].into_iter().flatten();
        self.location.len() + user + further.map(String::len).sum::<usize>()
    }
}

#[derive(Clone)]
pub(crate) enum Impersonation {
    JobUser,
    User(String),
}

/// A store in the configuration.
pub(crate) struct Store {
    pub name: String,
    pub(super) root: Location,
    pub(super) config: StoreConfig,
    /// The jump host.
    #[cfg_attr(not(feature = "webhdfs"), expect(dead_code, reason = "only WebHDFS has one"))]
    pub(super) via: Option<Box<Store>>,
}

impl Store {
    pub fn new(name: &str, all: &BTreeMap<String, StoreConfig>) -> Result<Self> {
        let config =
            all.get(name).ok_or_else(|| unknown("store", name, all.keys().map(String::as_str)))?;
        let jump_host = |name: &String| match all.get(name).map(StoreConfig::root).transpose()? {
            Some(root) if root.endpoint().scheme() != Scheme::Sftp => {
                Err(Error::invalid(format!("`via` names {name}, which is not an sftp store")))
            }
            _ => Self::new(name, all).map(Box::new),
        };
        let (root, via) = (config.root()?, config.via.as_ref().map(jump_host).transpose()?);
        Ok(Self { name: name.into(), root, config: config.clone(), via })
    }
}

/// With whose credentials, and as whom, a location is reached.
#[derive(Clone)]
pub(super) struct Route {
    /// `None` for the project store, and for the operator's own credentials.
    pub store: Option<Arc<Store>>,
    pub acting_as: Option<String>,
    pub ssl_config: Option<String>,
}

impl Route {
    /// The store's own folder if it has one, else the user's home on the server of `at`.
    pub async fn home(&self, at: &Location, backend: &dyn Backend) -> Result<Location> {
        match self.store.as_ref().filter(|store| store.root.name().is_some()) {
            Some(store) => at.resolve(store.root.path()),
            None => at.resolve(&backend.home().await?),
        }
    }

    /// Whether `at` is all of a server or of its store.
    pub fn is_root(&self, at: &Location) -> bool {
        let is_share = at.endpoint().scheme() == Scheme::Smb && at.names().count() == 1;
        at.name().is_none()
            || is_share
            || self.store.as_ref().is_some_and(|store| store.root.path() == at.path())
    }

    /// A tenant's links must stay in its store too, however wide its grant.
    pub fn confine(&self, fence: Fence, account: &Account) -> Fence {
        let store = self.store.as_ref().filter(|_| account.tenant.is_some());
        let root_depth = store.map_or(0, |store| store.root.names().count());
        match fence {
            Fence::None => Fence::None,
            Fence::Beneath(depth) => Fence::Beneath(depth.max(root_depth)),
            Fence::NoLinksBeneath(depth) => Fence::NoLinksBeneath(depth.max(root_depth)),
        }
    }
}

#[derive(Clone)]
pub(super) struct Target {
    pub at: Location,
    pub route: Route,
}

impl Target {
    pub fn sibling(&self, name: &str) -> Result<Self> {
        Ok(Self { at: self.at.sibling(name)?, route: self.route.clone() })
    }

    /// Whether one client, with one set of credentials, serves both.
    pub fn shares_backend(&self, other: &Self) -> bool {
        let store = |target: &Self| {
            target
                .route
                .store
                .as_ref()
                .filter(|_| target.at.endpoint().scheme() != Scheme::File)
                .map(Arc::as_ptr)
        };
        self.at.endpoint() == other.at.endpoint()
            && store(self) == store(other)
            && self.route.acting_as == other.route.acting_as
    }
}

/// The stores of one account.
pub(crate) struct Stores {
    stores: Vec<Arc<Store>>,
    /// Whether anything else can be reached, with what the process's environment provides.
    has_ambient: bool,
}

impl Stores {
    pub fn of_operator(stores: Vec<Arc<Store>>) -> Self {
        Self { stores, has_ambient: true }
    }

    pub fn of_tenant(stores: Vec<Arc<Store>>) -> Self {
        Self { stores, has_ambient: false }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stores.iter().map(|store| store.name.as_str())
    }

    pub(super) fn named(&self, name: &str) -> Result<&Arc<Store>> {
        self.stores.iter().find(|store| store.name == name).ok_or_else(|| {
            let error = unknown("store", name, self.names());
            if self.has_ambient { error } else { Error { kind: ErrorKind::Denied, ..error } }
        })
    }

    /// Fills in a server that the URL leaves out.
    pub(super) fn complete(&self, at: Location, named: Option<&Arc<Store>>) -> Result<Location> {
        if !at.endpoint().lacks_host() {
            return Ok(at);
        }
        let scheme = at.endpoint().scheme();
        let is_of_kind =
            |store: &&Arc<Store>| store.root.endpoint().scheme().family() == scheme.family();
        let mut roots: Vec<_> = match named.filter(is_of_kind) {
            Some(store) => vec![store.root.clone()],
            None => self.stores.iter().filter(is_of_kind).map(|store| store.root.clone()).collect(),
        };
        if roots.is_empty() && self.has_ambient {
            roots.extend(connect::ambient::default_root(scheme)?);
        }
        match &roots[..] {
            [first, rest @ ..] if rest.iter().all(|root| root.endpoint().has_server_of(first.endpoint())) => at.on(first.endpoint()),
            [] => Err(Error::invalid(format!("{at} names no host, and no store supplies one"))
                .fix("Put the host in the URL, configure a store, or set HADOOP_CONF_DIR or AZURE_STORAGE_ACCOUNT.")),
            _ => Err(Error::invalid(format!(
                "{at} names no host, and several stores could supply one"
            ))
            .fix("Put the host in the URL, or set `store`.")),
        }
    }

    /// A bucket that no store names goes with the step's store, else with the environment's
    /// credentials, else with the only store of its kind.
    fn for_other_bucket<'a>(
        &'a self,
        at: &Location,
        named: Option<&'a Arc<Store>>,
    ) -> Option<&'a Arc<Store>> {
        let family = at.endpoint().scheme().family();
        let is_of_kind = |store: &&Arc<Store>| store.root.endpoint().scheme().family() == family;
        named.filter(is_of_kind).or_else(|| {
            match self.stores.iter().filter(is_of_kind).collect::<Vec<_>>()[..] {
                [only] if !connect::ambient::has_bucket_credentials(family) => Some(only),
                _ => None,
            }
        })
    }

    /// The store that serves a whole location. Credentials go only to their own store's host.
    pub(super) fn serving(
        &self,
        at: &Location,
        named: Option<&Arc<Store>>,
    ) -> Result<Option<Arc<Store>>> {
        if at.endpoint().scheme() == Scheme::Project {
            return Ok(None);
        }
        if let Some(store) = named.filter(|store| store.root.contains(at)) {
            return Ok(Some(store.clone()));
        }
        let mut holding: Vec<_> =
            self.stores.iter().filter(|store| store.root.contains(at)).collect();
        // The operator may use a store's credentials for any folder or container on its server.
        if holding.is_empty() && self.has_ambient && at.endpoint().scheme() != Scheme::File {
            let is_on_server =
                |store: &&Arc<Store>| store.root.endpoint().has_server_of(at.endpoint());
            holding = named
                .filter(is_on_server)
                .into_iter()
                .chain(self.stores.iter().filter(is_on_server))
                .take(1)
                .collect();
        }
        if holding.is_empty() && self.has_ambient && at.endpoint().scheme().has_bucket() {
            holding.extend(self.for_other_bucket(at, named));
        }
        let depth =
            |store: &Arc<Store>| (store.root.endpoint().container().len(), store.root.path().len());
        let deepest = holding.iter().map(|store| depth(store)).max();
        let nearest: Vec<_> =
            holding.into_iter().filter(|store| Some(depth(store)) == deepest).collect();
        match nearest[..] {
            [store] => Ok(Some(store.clone())),
            [] if self.has_ambient => Ok(None),
            [] => Err(Error::new(
                ErrorKind::Denied,
                format!("{at} is in none of the tenant's stores"),
            )
            .fix("Add a store that holds it to the tenant's `stores`, and a grant on it.")),
            [first, second, ..] => Err(Error::invalid(format!(
                "{at} is in both the stores {} and {}",
                first.name, second.name
            ))
            .fix("Choose one with `store`.")),
        }
    }
}
