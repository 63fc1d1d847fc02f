//! Counters with a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use howdah_storage::{Error, ErrorKind, Result};

/// A job that uses no more than this may draw on the last quarter of what all tenants share.
const SMALL_JOB_BYTES: u64 = 32 << 20;

pub(super) fn exceeded(name: &str, limit: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Limit, format!("the limit `{name}` of {limit} is reached"))
        .fix(format!("Make the job smaller, or raise `{name}` in the configuration."))
}

pub(crate) struct Meter {
    name: &'static str,
    limit: u64,
    used: Arc<AtomicU64>,
    /// Is charged too.
    shared: Option<Arc<Meter>>,
}

impl Meter {
    pub fn new(name: &'static str, limit: u64) -> Arc<Self> {
        Self::within(name, limit, None)
    }

    pub fn within(name: &'static str, limit: u64, shared: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { name, limit, used: Arc::default(), shared })
    }

    /// The same count under another limit.
    pub fn with_limit(&self, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            name: self.name,
            limit,
            used: self.used.clone(),
            shared: self.shared.clone(),
        })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn has_half_left_after(&self, amount: u64) -> bool {
        self.used().saturating_add(amount) <= self.limit / 2
            && self.shared.as_ref().is_none_or(|shared| shared.has_half_left_after(amount))
    }

    /// Uses up `amount` for good.
    pub fn charge(&self, amount: u64) -> Result<()> {
        let total = self.add(amount, self.limit)?;
        let Some(shared) = &self.shared else { return Ok(()) };
        let ceiling = if total <= SMALL_JOB_BYTES { shared.limit } else { shared.limit / 4 * 3 };
        shared.add(amount, ceiling).map(drop).inspect_err(|_| {
            self.used.fetch_sub(amount, Relaxed);
        })
    }

    fn add(&self, amount: u64, ceiling: u64) -> Result<u64> {
        let add =
            |used: u64| used.checked_add(amount).filter(|total| *total <= ceiling || amount == 0);
        let before = self.used.fetch_update(Relaxed, Relaxed, add);
        before.map(|before| before + amount).map_err(|_| exceeded(self.name, self.limit))
    }

    pub fn reset(&self) {
        self.used.store(0, Relaxed);
    }

    /// Uses `amount` until the lease is dropped.
    pub fn lease(self: &Arc<Self>, amount: u64) -> Result<Lease> {
        self.charge(amount).map(|()| Lease { meter: self.clone(), amount })
    }

    pub fn empty_lease(self: &Arc<Self>) -> Lease {
        Lease { meter: self.clone(), amount: 0 }
    }
}

pub(crate) struct Lease {
    meter: Arc<Meter>,
    amount: u64,
}

impl Lease {
    pub fn grow(&mut self, amount: u64) -> Result<()> {
        self.meter.charge(amount).map(|()| self.amount += amount)
    }

    pub fn grow_to(&mut self, amount: u64) -> Result<()> {
        self.grow(amount.saturating_sub(self.amount))
    }

    pub fn shrink(&mut self, amount: u64) {
        let amount = amount.min(self.amount);
        self.amount -= amount;
        for meter in [&self.meter].into_iter().chain(&self.meter.shared) {
            meter.used.fetch_sub(amount, Relaxed);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink(self.amount);
    }
}
