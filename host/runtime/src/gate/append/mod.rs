//! Appenders behind the gate. Each call runs to its end even if the job is stopped, because a
//! file cannot take half an append back.

mod journal;
mod staged;
mod tail;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use howdah_storage::{self as storage, Attributes, Error, OrMissing, Result, unsupported};
use tokio::sync::Mutex;

use self::staged::{Origin, Staged};
use self::tail::Tail;
use super::upload::{check_mode, digest};
use super::{Admitted, Condition, Gate, Place, Reach, Verb};
use crate::body::Piece;
use crate::job::{Lease, Receipt};

/// What a queued piece costs beyond its bytes, so that a flood of tiny ones is limited too.
const PIECE_BYTES: u64 = 128;

/// What was found when the file was opened.
#[derive(Default)]
pub(crate) struct Found {
    pub is_recovered: bool,
    pub ends_mid_line: bool,
    pub last_receipt: Option<Receipt>,
}

/// The only writer of a file that grows.
pub struct Appender {
    gate: Arc<Gate>,
    /// `None` once the file is closed.
    state: Arc<Mutex<Option<State>>>,
    pub(crate) found: Found,
}

struct State {
    gate: Arc<Gate>,
    /// The name that the grants were checked on.
    target: Admitted,
    tail: Tail,
    initial_length: u64,
    staged: Option<Staged>,
    queued: Lease,
    _open: Lease,
}

impl Gate {
    /// Another name for a file that existed is a move. The bundled writer makes one only to save
    /// a file whose name was taken, and so needs no more than that nobody is kept from reading it.
    async fn admit_renaming_adopted(&self, Admitted { target, .. }: &Admitted) -> Result<()> {
        if self.job().policy.is_denied_to_any(Verb::Read, &target.at) {
            return Err(self.denial(&target.at, Verb::Read, Reach::Entry));
        }
        for verb in [Verb::Read, Verb::Delete].into_iter().filter(|_| !self.is_bundled) {
            self.admit(target, verb, Reach::Entry).await?;
        }
        Ok(())
    }

    pub async fn append(self: &Arc<Self>, place: &Place) -> Result<Appender> {
        let (gate, target) = (
            self.clone(),
            self.admit(&self.locate(place).await?, Verb::Append, Reach::Entry).await?,
        );
        let held = self.hold_open(0)?;
        self.job()
            .shield(async move {
                let tail = Tail::open(target.backend.clone(), target.at.clone(), false).await?;
                gate.job().written.lock().insert(digest(&target.target.at));
                Ok(Appender::new(gate, target, tail, None, Found::default(), held))
            })
            .await
    }

    pub async fn append_staged(self: &Arc<Self>, place: &Place, adopt: bool) -> Result<Appender> {
        let (gate, target) = (self.clone(), self.locate(place).await?);
        self.admit(&target, Verb::Append, Reach::Entry).await?;
        let target = self.admit(&target, Verb::Create, Reach::Entry).await?;
        if !target.backend.capabilities().durable_append {
            return Err(unsupported(&target.at, "the durable append that a rolling file needs"));
        }
        let held = self.hold_open(0)?;
        self.job()
            .shield(async move {
                let (tail, staged, found) = staged::open(&gate, &target, adopt).await?;
                Ok(Appender::new(gate, target, tail, Some(staged), found, held))
            })
            .await
    }
}

/// Runs `$call` on the open file's state, shielded from cancellation.
macro_rules! shielded {
    ($appender:ident, |$state:ident| $call:expr) => {{
        $appender.gate.job().message_in_hand.lock().take();
        let mut state = $appender.state.clone().lock_owned().await;
        $appender
            .gate
            .job()
            .insist(async move {
                let $state = state.as_mut().ok_or_else(closed)?;
                $call.await
            })
            .await
    }};
}

fn closed() -> Error {
    Error::invalid("the appender is closed")
}

impl Appender {
    fn new(
        gate: Arc<Gate>,
        target: Admitted,
        tail: Tail,
        staged: Option<Staged>,
        found: Found,
        [_open, queued]: [Lease; 2],
    ) -> Self {
        let state = State {
            gate: gate.clone(),
            target,
            initial_length: tail.landed,
            tail,
            staged,
            queued,
            _open,
        };
        Self { gate, state: Arc::new(Mutex::new(Some(state))), found }
    }

    pub(crate) async fn length(&self) -> u64 {
        self.state
            .lock()
            .await
            .as_ref()
            .map_or(0, |state| state.tail.landed + state.tail.pending_length)
    }

    pub(crate) async fn add(&self, pieces: Vec<Piece>) -> Result<()> {
        let mut state = self.state.lock().await;
        let state = state.as_mut().ok_or_else(closed)?;
        if state
            .staged
            .as_ref()
            .and_then(|staged| staged.journal.as_ref())
            .is_some_and(journal::Journal::has_pending)
        {
            return Err(Error::invalid(
                "nothing can be added until the sync that failed is repeated",
            ));
        }
        self.gate.job().message_in_hand.lock().take();
        state.queued.grow(PIECE_BYTES * pieces.len() as u64)?;
        self.gate.job().budget.bytes_written.charge(pieces.iter().map(Piece::length).sum())?;
        state.tail.queue(pieces)
    }

    pub(crate) async fn set_mode(&self, mode: u16) -> Result<()> {
        shielded!(self, |state| state.set_mode(mode))
    }

    pub(crate) async fn sync(
        &self,
        flush_bytes: Option<u64>,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        self.gate.chain.ensure_running()?;
        shielded!(self, |state| state.sync(flush_bytes, receipt))
    }

    pub(crate) async fn landed(&self) -> Result<u64> {
        shielded!(self, |state| async { state.tail.hold().await.map(|()| state.tail.landed) })
    }

    pub(crate) async fn publish(&self, name: String, condition: Condition) -> Result<()> {
        shielded!(self, |state| state.rename(&name, condition))?;
        self.end(true).await
    }

    pub(crate) async fn close(self) -> Result<()> {
        self.end(false).await
    }

    async fn end(&self, is_published: bool) -> Result<()> {
        let state = self.state.lock().await.take().ok_or_else(closed)?;
        self.gate.job().insist(state.close(is_published)).await
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        let state = self.state.clone();
        self.gate.job().in_background(async move {
            if let Some(state) = state.lock().await.take()
                && let Err(error) = state.close(false).await
            {
                tracing::warn!("a file was not closed: {error}");
            }
        });
    }
}

impl State {
    async fn set_mode(&mut self, mode: u16) -> Result<()> {
        check_mode(&self.target, storage::Mode::Exact(mode))?;
        let Tail { backend, at, .. } = &self.tail;
        if self.staged.as_ref().is_none_or(|staged| staged.origin != Origin::Made) {
            if backend
                .status(at)
                .await
                .or_missing()?
                .is_some_and(|status| status.mode == Some(mode))
            {
                return Ok(());
            }
            self.gate.admit(&self.target.target, Verb::Chmod, Reach::Entry).await?;
            self.gate.audit_change(Verb::Chmod, &self.target, 0);
        }
        backend.set_attributes(at, &Attributes::of_mode(mode)).await
    }

    async fn sync(&mut self, flush_bytes: Option<u64>, receipt: Option<Receipt>) -> Result<()> {
        let mut journal = self.staged.as_mut().and_then(|staged| staged.journal.as_mut());
        if let Some(journal) = journal.as_mut().filter(|journal| !journal.has_pending()) {
            journal.begin(self.tail.landed, self.tail.pending.clone(), receipt).await?;
        }
        let (job, may_stage) = (self.gate.job(), self.tail.backend.capabilities().server_copy);
        if may_stage {
            self.tail.staged_name = Some(job.ledger.stage(job, &self.target).await);
        }
        let synced = self.tail.sync(flush_bytes).await;
        if may_stage && synced.is_err() {
            job.ledger.doubt(&self.target);
        }
        synced?;
        self.queued.shrink(u64::MAX);
        match journal {
            Some(journal) => journal.settle(true).await,
            None => Ok(()),
        }
    }

    /// Renames while the file is still held, so that no other writer can take it in between.
    async fn rename(&mut self, name: &str, condition: Condition) -> Result<()> {
        let staged = self
            .staged
            .as_mut()
            .ok_or_else(|| Error::invalid("only a staged file can be published"))?;
        if self.tail.pending_length > 0 {
            return Err(Error::invalid("a file cannot be published before it is synced"));
        }
        let naming = self.gate.admit_naming(&self.target.target.sibling(name)?, condition).await?;
        if let Some(journal) = &mut staged.journal {
            if journal.is_adopted() && self.target.target.at.name() != Some(name) {
                self.gate.admit_renaming_adopted(&self.target).await?;
            }
            journal.secure().await?;
        }
        let Tail { backend, at, landed, .. } = &self.tail;
        let rename = storage::staging::publish_by_rename(
            backend.as_ref(),
            at,
            &naming.admitted.at,
            naming.granted,
            Some(*landed),
        );
        self.gate.publish(&naming, *landed, rename).await?;
        self.tail.at = naming.admitted.at;
        Ok(())
    }

    async fn close(mut self, is_published: bool) -> Result<()> {
        let added = self.tail.landed.saturating_sub(self.initial_length);
        if added > 0 && !is_published {
            self.gate.audit_change(Verb::Append, &self.target, added);
        }
        let Some(Staged { origin, journal }) = self.staged else {
            self.gate.job().bytes_appended.fetch_add(added, Relaxed);
            return self.tail.release().await;
        };
        // A file whose last sync was cut short stays staged, for the next open to complete.
        let is_at_rest =
            !is_published && !journal.as_ref().is_some_and(journal::Journal::has_pending);
        let (backend, real_name) = (self.tail.backend.clone(), self.target.at.clone());
        let mut tidied = Ok(());
        if is_at_rest && origin == Origin::Adopted {
            tidied = backend
                .rename(&self.tail.at, &self.target.at, storage::Condition::IfAbsent, None)
                .await;
            if tidied.is_ok() {
                self.tail.at = self.target.at;
            }
        } else if is_at_rest && self.tail.landed == 0 {
            // Removed while it is held, as afterwards it could be another writer's.
            tidied = backend.delete(&self.tail.at, false).await.or_missing().map(drop);
        }
        let is_staged = !is_published && self.tail.at != real_name;
        if is_staged && self.tail.landed > 0 {
            tracing::warn!(
                "what was written stays in {}, and the next run goes on from it",
                self.tail.at
            );
        }
        let released = self.tail.release().await;
        if let Some(mut journal) = journal {
            if !is_staged {
                journal.set_adopted(false);
            }
            journal.close().await?;
        }
        tidied
            .and(released.or_else(|error| if self.tail.landed == 0 { Ok(()) } else { Err(error) }))
    }
}
