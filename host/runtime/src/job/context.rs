//! What the steps of one job share.

use std::collections::{BTreeMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use howdah_storage::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::shielded::Shielded;
use super::{Budget, ErrorView, Meter, Progress};
use crate::Host;
use crate::account::Account;
use crate::gate::{Ledger, Policy, Sightings, StagedFolders};

/// A plugin chooses the names, so their number and length need a bound.
const MAX_COUNTS: usize = 64;
const MAX_COUNT_NAME: usize = 64;
/// What a validation run may read from stores before its preview is cut short.
const PREVIEW_READ_BYTES: u64 = 256 << 20;
const FETCHES_AT_ONCE: usize = 32;
const CLEANUP_PATIENCE: Duration = Duration::from_secs(5);

/// How a job that did not fail went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Errors that were sent to the error view.
    pub routed: u64,
    /// Errors that were dropped.
    pub discarded: u64,
    /// Figures that the plugins kept, such as `links-passed-over`.
    pub counts: BTreeMap<String, u64>,
}

pub(crate) struct JobContext {
    pub id: String,
    pub host: Host,
    pub account: Arc<Account>,
    pub policy: Policy,
    pub budget: Budget,
    pub ledger: Ledger,
    pub cancel: CancellationToken,
    pub error_view: Mutex<Option<ErrorView>>,
    pub summary: Mutex<Summary>,
    pub progress: Progress,
    pub staged_folders: StagedFolders,
    /// Whether every commit waits for the store's disks.
    pub wants_durable_files: AtomicBool,
    /// Set once a validation run is past its static checks.
    pub is_validating: AtomicBool,
    pub preview_reads: Arc<Meter>,
    /// Digests of the URLs that this job wrote.
    pub written: Mutex<HashSet<u128>>,
    pub sightings: Sightings,
    /// Turns for small files that are fetched before they are read.
    pub fetches: Arc<Semaphore>,
    /// What has landed at the ends of files, which a second run would add again.
    pub bytes_appended: AtomicU64,
    /// Stands for the file of the last staged appender that was opened.
    pub rolling_file: Mutex<Option<String>>,
    /// The sequence of the message that a handle's step has taken, until it touches its file again.
    pub message_in_hand: Mutex<Option<u64>>,
    /// Those handed to plugins, to be kept out of errors and logs.
    pub secrets: Mutex<Vec<SecretString>>,
    /// Storage calls that must run to their end even if the job does not.
    cleanup: TaskTracker,
    indivisible: TaskTracker,
    has_given_up: AtomicBool,
    runtime: Handle,
}

impl JobContext {
    pub fn new(host: Host, account: Arc<Account>, policy: Policy) -> Self {
        let ledger = Ledger::default();
        Self {
            id: ledger.token().into(),
            budget: Budget::new(&account, account.tenant.as_ref().map(|_| host.tenant_memory())),
            host,
            account,
            policy,
            ledger,
            cancel: CancellationToken::new(),
            error_view: Mutex::default(),
            summary: Mutex::default(),
            progress: Progress::default(),
            staged_folders: StagedFolders::default(),
            wants_durable_files: AtomicBool::new(false),
            is_validating: AtomicBool::new(false),
            preview_reads: Meter::new("preview", PREVIEW_READ_BYTES),
            written: Mutex::default(),
            sightings: Sightings::default(),
            fetches: Arc::new(Semaphore::new(FETCHES_AT_ONCE)),
            bytes_appended: AtomicU64::new(0),
            rolling_file: Mutex::default(),
            message_in_hand: Mutex::default(),
            secrets: Mutex::default(),
            cleanup: TaskTracker::new(),
            indivisible: TaskTracker::new(),
            has_given_up: AtomicBool::new(false),
            runtime: Handle::current(),
        }
    }

    pub fn is_validating(&self) -> bool {
        self.is_validating.load(Relaxed)
    }

    pub fn count(&self, name: String, amount: u64) {
        let counts = &mut self.summary.lock().counts;
        let has_room = counts.len() < MAX_COUNTS || counts.contains_key(&name);
        if amount > 0 && has_room && name.len() <= MAX_COUNT_NAME {
            let count = counts.entry(name).or_default();
            *count = count.saturating_add(amount);
        }
    }

    pub fn redact(&self, text: String) -> String {
        let secrets = self.secrets.lock();
        let secrets =
            secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty());
        secrets.fold(text, |text, secret| text.replace(secret, "[secret]"))
    }

    pub fn redact_error(&self, error: Error) -> Error {
        Error {
            kind: error.kind,
            message: self.redact(error.message),
            resolution: self.redact(error.resolution),
        }
    }

    /// Runs `work` in the background. The job does not end before it.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.cleanup.spawn_on(work, &self.runtime);
    }

    /// Runs `work` to its end even if the caller is cancelled.
    pub async fn shield<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let work = self.cleanup.track_future(AssertUnwindSafe(work).catch_unwind());
        let outcome = Shielded { work: Some(work.boxed()), runtime: &self.runtime }.await;
        outcome.map_err(|_| Error::new(ErrorKind::Other, "a storage call panicked"))?
    }

    /// As [`Self::shield`], for work that would leave a file half changed if it were given up.
    pub async fn insist<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.shield(self.indivisible.track_future(work)).await
    }

    /// Waits for all that runs in the background. A job that has failed does not wait long for a
    /// server that does not answer: its ledger lets a later run clean up.
    pub async fn settle(&self, has_failed: bool) {
        self.cleanup.close();
        self.indivisible.close();
        let patience = async {
            if !has_failed {
                self.cancel.cancelled().await;
            }
            self.indivisible.wait().await;
            if !self.has_given_up.load(Relaxed) {
                tokio::time::sleep(CLEANUP_PATIENCE).await;
            }
            self.indivisible.wait().await;
        };
        tokio::select! {
            biased;
            () = self.cleanup.wait() => {}
            () = patience => {
                self.has_given_up.store(true, Relaxed);
                self.ledger.keep();
            }
        }
    }

    /// Ends the job, once no step is running.
    pub async fn finish(self: &Arc<Self>, has_failed: bool) -> Summary {
        self.settle(has_failed).await;
        if self.staged_folders.has_any() {
            let job = self.clone();
            self.in_background(async move { job.staged_folders.remove_all(&job.ledger).await });
            self.settle(false).await;
        }
        // After a failure the server is likely still away, and the next run sweeps anyway.
        if !has_failed && self.ledger.has_doubts() {
            let job = self.clone();
            self.in_background(async move { job.ledger.clear_doubts().await });
            self.settle(true).await;
        }
        self.ledger.close();
        self.summary.lock().clone()
    }
}
