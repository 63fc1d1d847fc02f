//! What a job's steps saw in the folders that they listed.
//!
//! `on-success` may remove or move "the sources" by the pattern that the steps read them by. A file
//! that has arrived or changed since was never copied, so that pattern must not find it.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use howdah_storage::{EntryKind, Location, Status};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Sightings {
    is_recording: AtomicBool,
    /// Hashes of the folders, and of their entries as they were.
    seen: Mutex<HashSet<u64>>,
}

impl Sightings {
    pub fn record(&self, is_on: bool) {
        self.is_recording.store(is_on, Relaxed);
    }

    pub(super) fn is_recording(&self) -> bool {
        self.is_recording.load(Relaxed)
    }

    /// With a `status` an entry, and without one a folder that is listed.
    pub(super) fn note(&self, at: &Location, status: Option<&Status>) {
        if self.is_recording() {
            let mut seen = self.seen.lock();
            let mark = mark(&seen, at, status);
            seen.insert(mark);
        }
    }

    pub(super) fn has(&self, at: &Location, status: Option<&Status>) -> bool {
        let seen = self.seen.lock();
        seen.contains(&mark(&seen, at, status))
    }
}

fn mark(seen: &HashSet<u64>, at: &Location, status: Option<&Status>) -> u64 {
    let version = |status: &Status| {
        (status.kind == EntryKind::File).then_some((status.length, status.modified))
    };
    seen.hasher().hash_one((at, status.map(version)))
}
