//! The only way from a plugin to a backend.
//!
//! A call names a [`Place`]. The gate resolves it to a location once, checks the grants, and only
//! then connects. Every call gets its backend from an [`Admitted`], which only [`Gate::admit`]
//! makes, and nothing outside this module can get a backend at all.

mod append;
mod audit;
mod change;
mod connect;
mod folders;
mod grants;
mod ledger;
mod list;
mod read;
mod rehearsal;
mod scope;
mod sightings;
mod stores;
mod upload;

use std::sync::Arc;

use howdah_storage::{Backend, Error, ErrorKind, Fence, Location, Result, Swaps, staging};

pub use self::append::Appender;
pub(crate) use self::audit::AuditLog;
pub(crate) use self::connect::Connections;
pub(crate) use self::folders::StagedFolders;
use self::grants::Reach;
pub(crate) use self::grants::{Grant, Policy};
pub use self::grants::{PathGrant, Verb};
pub(crate) use self::ledger::{Ledger, Sweeper};
pub use self::list::Listing;
pub use self::read::File;
use self::rehearsal::Rehearsal;
pub(crate) use self::sightings::Sightings;
pub(crate) use self::stores::{Impersonation, Place, Store, Stores};
use self::stores::{Route, Target};
pub use self::upload::Upload;
pub(crate) use self::upload::{Condition, NewFile};
use crate::job::{Chain, JobContext, Lease};

/// What one step may do to storage.
pub(crate) struct Gate {
    chain: Arc<Chain>,
    plugin: String,
    is_bundled: bool,
    declared: Vec<Verb>,
}

/// A target on which a verb is granted, with the backend that serves it.
#[derive(Clone)]
struct Admitted {
    /// As the plugin named it.
    target: Target,
    /// For the backend: behind the fence of its grant, and in the staged folder if it has one.
    at: Location,
    backend: Arc<dyn Backend>,
}

impl Gate {
    pub fn new(chain: Arc<Chain>, plugin: &str, is_bundled: bool, declared: &[Verb]) -> Arc<Self> {
        Arc::new(Self { chain, plugin: plugin.into(), is_bundled, declared: declared.to_vec() })
    }

    fn job(&self) -> &Arc<JobContext> {
        &self.chain.job
    }

    /// Parses a place, once, into a location in a store that the account may reach.
    async fn locate(&self, place: &Place) -> Result<Target> {
        let located = self.locate_unrecorded(place).await;
        if located.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied) {
            self.audit(None, &place.location, audit::Outcome::Denied);
        }
        located
    }

    async fn locate_unrecorded(&self, place: &Place) -> Result<Target> {
        self.chain.ensure_running()?;
        let job = self.job();
        match &place.ssl_config {
            // It names a file on the host, and decides whom credentials are sent to.
            Some(_) if !self.is_bundled || job.account.tenant.is_some() => Err(Error::new(
                ErrorKind::Denied,
                "only the operator's own steps may set ssl-config",
            )
            .fix("Set it on the store instead.")),
            _ => job.host.0.connections.locate(job, place).await,
        }
    }

    fn fence(&self, at: &Location, verb: Verb, reach: Reach) -> Option<Fence> {
        if self.is_hidden(at) || !self.declared.contains(&verb) {
            return None;
        }
        self.job().policy.fence(&self.plugin, self.is_bundled, verb, at, reach)
    }

    fn allows(&self, at: &Location, verb: Verb) -> bool {
        self.fence(at, verb, Reach::Entry).is_some()
    }

    /// Checks a grant and, only then, connects.
    async fn admit(&self, target: &Target, verb: Verb, reach: Reach) -> Result<Admitted> {
        self.chain.ensure_running()?;
        let fence = self
            .fence(&target.at, verb, reach)
            .ok_or_else(|| self.denial(&target.at, verb, reach))?;
        let job = self.job();
        let at = job
            .staged_folders
            .redirect(&target.at)?
            .fenced(target.route.confine(fence, &job.account));
        let mut backend = job.host.0.connections.backend(job, target).await?;
        backend.check_path(&at).inspect_err(|error| {
            if error.kind == ErrorKind::Denied {
                self.audit(Some(verb), &at.to_string(), audit::Outcome::Denied);
            }
        })?;
        backend.check_fence(&at).await?;
        // The operator's own links are followed, but not round a deny.
        if fence == Fence::None && job.policy.has_deny(&self.plugin, verb) {
            let real = backend.real_path(&at).await?;
            if job.policy.is_denied(&self.plugin, verb, &real, reach) {
                return Err(self.denial(&real, verb, reach));
            }
        }
        if job.is_validating() {
            backend = Arc::new(Rehearsal::new(backend));
        }
        Ok(Admitted { target: target.clone(), at, backend })
    }

    async fn admit_place(&self, place: &Place, verb: Verb, reach: Reach) -> Result<Admitted> {
        self.admit(&self.locate(place).await?, verb, reach).await
    }

    /// For a call that tells no more than any verb would.
    async fn admit_by_any_verb(&self, place: &Place, reach: Reach) -> Result<Admitted> {
        let target = self.locate(place).await?;
        let held =
            self.declared.iter().find(|verb| self.fence(&target.at, **verb, reach).is_some());
        self.admit(&target, held.or(self.declared.first()).copied().unwrap_or(Verb::List), reach)
            .await
    }

    /// Records a denial, and words it with the grant that would allow the call.
    fn denial(&self, at: &Location, verb: Verb, reach: Reach) -> Error {
        self.audit(Some(verb), &at.to_string(), audit::Outcome::Denied);
        let plugin = &self.plugin;
        let resolution = if !self.declared.contains(&verb) {
            format!("The plugin must declare `{verb}` in its description.")
        } else if self.is_hidden(at) {
            "That name belongs to an upload in progress. Choose another.".into()
        } else {
            self.job().policy.remedy(plugin, verb, at, reach)
        };
        Error::new(ErrorKind::Denied, format!("{plugin} is denied `{verb}` on {at}"))
            .fix(resolution)
    }

    fn audit(&self, verb: Option<Verb>, url: &str, outcome: audit::Outcome) {
        let job = self.job();
        let is_pretended = job.is_validating() && matches!(outcome, audit::Outcome::Done { .. });
        if let Some(log) = job.host.0.audit.as_ref().filter(|_| !is_pretended) {
            let bytes = log.record(job, &self.plugin, verb, url, outcome);
            // Every denial is recorded, so a flood of them must end the job.
            if matches!(outcome, audit::Outcome::Denied)
                && let Err(error) = job.budget.log_bytes.charge(bytes)
            {
                self.chain.fail(error.into());
            }
        }
    }

    /// Records the one denial that only a backend can find.
    pub fn note_escape(&self, error: &Error) {
        error.escaped().into_iter().for_each(|url| self.audit(None, url, audit::Outcome::Denied));
    }

    /// What an open file or folder takes of the account's descriptors and of the job's memory.
    fn hold_open(&self, bytes: u64) -> Result<[Lease; 2]> {
        Ok([self.job().account.open_files.lease(1)?, self.job().budget.memory.lease(bytes)?])
    }

    fn audit_change(&self, verb: Verb, admitted: &Admitted, bytes: u64) {
        self.audit(Some(verb), &admitted.target.at.to_string(), audit::Outcome::Done { bytes });
    }

    /// Such files hold the bytes of another name, whose grants they would get round. The operator
    /// may have to put an old file back by hand.
    fn is_hidden(&self, at: &Location) -> bool {
        let is_operators = self.is_bundled && self.job().account.tenant.is_none();
        at.names().any(|name| is_staged(name) || (Swaps::is_aside(name) && !is_operators))
    }
}

/// In any letter case, since some stores ignore it.
fn is_staged(name: &str) -> bool {
    name.starts_with('.') && staging::token_of(&name.to_ascii_lowercase()).is_some()
}
