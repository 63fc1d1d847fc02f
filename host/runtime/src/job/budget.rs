//! What a job may use, and how much of it is used.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use howdah_storage::{Error, ErrorKind, Result};

use crate::account::Account;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const HOUR: u64 = 3600;

/// The meters of one job.
pub(crate) struct Budget {
    pub memory: Arc<Meter>,
    pub spool: Arc<Meter>,
    pub handles: Arc<Meter>,
    pub bytes_written: Arc<Meter>,
    pub files_created: Arc<Meter>,
    pub log_bytes: Arc<Meter>,
    pub workers: u32,
    pub wall: Duration,
    cpu: Duration,
    cpu_used_ns: AtomicU64,
}

impl Budget {
    /// The operator's defaults only catch a runaway; a tenant's also protect its neighbours.
    pub fn new(account: &Account) -> Self {
        let limits = account.limits;
        let default = |operator, tenant| if account.tenant.is_some() { tenant } else { operator };
        let meter = |name, set: Option<u64>, operator, tenant| {
            Meter::new(name, set.unwrap_or(default(operator, tenant)))
        };
        Self {
            memory: meter("memory", limits.memory, 2 * GIB, 512 * MIB),
            spool: meter("spool", limits.spool, 1024 * GIB, 16 * GIB),
            handles: meter("handles", limits.handles, 100_000, 10_000),
            bytes_written: meter("bytes-written", limits.bytes_written, u64::MAX, 1024 * GIB),
            files_created: meter("files-created", limits.files_created, u64::MAX, 1_000_000),
            log_bytes: meter("log-bytes", limits.log_bytes, 64 * MIB, MIB),
            workers: limits.workers.unwrap_or(default(64, 32) as u32).max(1),
            wall: limits.wall.unwrap_or(Duration::from_secs(default(7 * 24 * HOUR, HOUR))),
            cpu: limits.cpu.unwrap_or(Duration::from_secs(default(24 * HOUR, HOUR / 6))),
            cpu_used_ns: AtomicU64::new(0),
        }
    }

    pub fn charge_cpu(&self, time: Duration) -> Result<()> {
        let nanos = time.as_nanos() as u64;
        if Duration::from_nanos(self.cpu_used_ns.fetch_add(nanos, Relaxed) + nanos) > self.cpu {
            return Err(exceeded("cpu", humantime::format_duration(self.cpu)));
        }
        Ok(())
    }

    /// Gives back all that is used up for good. A handle gets that much for each write.
    pub fn renew(&self) {
        self.cpu_used_ns.store(0, Relaxed);
        for meter in [&self.bytes_written, &self.files_created] {
            meter.used.store(0, Relaxed);
        }
    }

    pub fn out_of_time(&self) -> Error {
        exceeded("wall", humantime::format_duration(self.wall))
    }
}

fn exceeded(name: &str, limit: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Limit, format!("the limit `{name}` of {limit} is reached"))
        .fix(format!("Make the job smaller, or raise `{name}` under limits in the configuration."))
}

/// A counter with a limit.
pub(crate) struct Meter {
    name: &'static str,
    limit: u64,
    used: AtomicU64,
}

impl Meter {
    pub fn new(name: &'static str, limit: u64) -> Arc<Self> {
        Arc::new(Self { name, limit, used: AtomicU64::new(0) })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Uses up `amount` for good.
    pub fn charge(&self, amount: u64) -> Result<()> {
        let add = |used: u64| used.checked_add(amount).filter(|total| *total <= self.limit);
        self.used
            .fetch_update(Relaxed, Relaxed, add)
            .map(drop)
            .map_err(|_| exceeded(self.name, self.limit))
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
        self.meter.used.fetch_sub(amount, Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink(self.amount);
    }
}

/// Charges every memory and table of one wasmtime store to the job, whose limit is their sum.
pub(crate) struct MemoryLimiter(Lease);

impl MemoryLimiter {
    pub fn new(budget: &Budget) -> Self {
        Self(budget.memory.empty_lease())
    }
}

impl AsMut<Self> for MemoryLimiter {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl wasmtime::ResourceLimiter for MemoryLimiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.0.grow(desired.saturating_sub(current) as u64)?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.0.grow(
            (desired.saturating_sub(current) as u64).saturating_mul(size_of::<usize>() as u64),
        )?;
        Ok(true)
    }

    /// Each memory reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
