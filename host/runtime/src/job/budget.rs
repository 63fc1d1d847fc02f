//! What a job may use, and how much of it is used.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use howdah_storage::{Error, Result};

use super::meter::exceeded;
use super::{Lease, Meter, Share};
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
    share: Option<Arc<Share>>,
}

impl Budget {
    /// The operator's defaults only catch a runaway; a tenant's also protect its neighbours.
    pub fn new(account: &Account, tenant_memory: Option<Arc<Meter>>) -> Self {
        let limits = account.limits;
        let default = |operator, tenant| if account.tenant.is_some() { tenant } else { operator };
        let meter = |name, set: Option<u64>, operator, tenant| {
            Meter::new(name, set.unwrap_or(default(operator, tenant)))
        };
        Self {
            memory: Meter::within(
                "memory",
                limits.memory.unwrap_or(default(2 * GIB, 512 * MIB)),
                tenant_memory,
            ),
            share: account.share.clone(),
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
        let used = Duration::from_nanos(self.cpu_used_ns.fetch_add(nanos, Relaxed) + nanos);
        self.share.iter().for_each(|share| share.note_job_time(used));
        if used > self.cpu {
            return Err(exceeded("cpu", humantime::format_duration(self.cpu)));
        }
        Ok(())
    }

    /// Gives back all that is used up for good. A handle gets that much for each write.
    pub fn renew(&self) {
        self.cpu_used_ns.store(0, Relaxed);
        for meter in [&self.bytes_written, &self.files_created, &self.log_bytes] {
            meter.reset();
        }
    }

    pub fn out_of_time(&self) -> Error {
        exceeded("wall", humantime::format_duration(self.wall))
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
