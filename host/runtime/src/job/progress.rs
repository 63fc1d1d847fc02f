//! How far a job is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

/// A live view of a job's progress. It can be read from any thread.
#[derive(Clone, Default)]
pub struct Progress(Arc<[AtomicU64; 4]>);

/// A job's progress at one moment. The totals grow while the job finds more, and are 0 if its
/// plugins do not tell.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ProgressReport {
    /// Files found.
    pub files_total: u64,
    /// Their bytes.
    pub bytes_total: u64,
    /// Files written or passed over.
    pub files_done: u64,
    /// Bytes written or passed over.
    pub bytes_done: u64,
}

impl Progress {
    /// The figures now.
    pub fn report(&self) -> ProgressReport {
        let [files_total, bytes_total, files_done, bytes_done] =
            self.0.each_ref().map(|figure| figure.load(Relaxed));
        ProgressReport { files_total, bytes_total, files_done, bytes_done }
    }

    pub(crate) fn expect(&self, files: u64, bytes: u64) {
        self.0[0].fetch_add(files, Relaxed);
        self.0[1].fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, files: u64, bytes: u64) {
        self.0[2].fetch_add(files, Relaxed);
        self.0[3].fetch_add(bytes, Relaxed);
    }
}
