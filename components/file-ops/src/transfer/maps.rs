//! Running batches in tasks, as many at once as there are maps.

use howdah_sdk::tasks::{self, Task};
use howdah_sdk::{Result, Source, job};

use super::manifest::{Next, Piece};
use crate::chores::AT_ONCE;

/// Large files are limited by bandwidth, not by waiting, and each holds megabytes of buffers.
pub fn heavy_at_once() -> usize {
    job::cores().clamp(4, 16) as usize
}

pub struct Maps {
    running: Vec<(Task, bool)>,
    capacity: usize,
    heavy_capacity: usize,
}

impl Maps {
    pub fn new(maps: Option<u32>) -> Self {
        let capacity = 2 * tasks::set_workers(maps.unwrap_or(AT_ONCE)) as usize;
        Self {
            running: Vec::new(),
            capacity,
            heavy_capacity: if maps.is_some() { capacity } else { heavy_at_once() },
        }
    }

    /// Starts a batch. Any other piece is passed on after the tallies of all batches before it.
    pub fn take(&mut self, piece: Piece, body: Option<Source>, next: &mut Next) -> Result<()> {
        let Piece::Batch { rules, is_heavy } = piece else {
            self.finish(next)?;
            return next(piece, body);
        };
        let heavy =
            |running: &[(Task, bool)]| running.iter().filter(|(_, is_heavy)| *is_heavy).count();
        while self.running.len() >= self.capacity
            || (is_heavy && heavy(&self.running) >= self.heavy_capacity)
        {
            self.finish_one(next)?;
        }
        self.running.push((tasks::spawn(&rules, body, Vec::new())?, is_heavy));
        Ok(())
    }

    pub fn finish(&mut self, next: &mut Next) -> Result<()> {
        while !self.running.is_empty() {
            self.finish_one(next)?;
        }
        Ok(())
    }

    fn finish_one(&mut self, next: &mut Next) -> Result<()> {
        let ended = tasks::wait_any(&self.running.iter().map(|(task, _)| task).collect::<Vec<_>>());
        next(Piece::Tally(tasks::join(self.running.remove(ended as usize).0)?), None)
    }
}
