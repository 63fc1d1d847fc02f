//! Cutting a plan's files into batches.

use howdah_sdk::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::manifest::{Item, Next, Piece, Rules};

/// A file of this size keeps buffers of its own busy.
pub const HEAVY_BYTES: u64 = 4 << 20;
/// Opening and closing a file takes about as long as moving this many bytes.
const FILE_COST: u64 = 256 * 1024;
const MAX_BATCH_FILES: u64 = 256;
/// So that a share of `uniformsize` fits in one body, wherever it is sent.
const MAX_SHARE_FILES: u64 = 100_000;

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Uniformsize,
    #[default]
    Dynamic,
}

pub struct Batches<'a, 'b> {
    rules: &'a Rules,
    strategy: Strategy,
    maps: u64,
    next: &'a mut Next<'b>,
    lines: Lines,
    /// For `uniformsize`: where in `lines` each file ends, and the cost up to there.
    marks: Vec<(u64, u64)>,
    files: u64,
    open_files: u64,
    open_bytes: u64,
    count: u64,
}

impl<'a, 'b> Batches<'a, 'b> {
    pub fn new(rules: &'a Rules, strategy: Strategy, maps: u32, next: &'a mut Next<'b>) -> Self {
        Self {
            rules,
            strategy,
            maps: maps.into(),
            next,
            lines: Lines::new(),
            marks: Vec::new(),
            files: 0,
            open_files: 0,
            open_bytes: 0,
            count: 0,
        }
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        self.lines.push(item)?;
        (self.files, self.open_files, self.open_bytes) =
            (self.files + 1, self.open_files + 1, self.open_bytes + item.facts.length);
        if self.strategy == Strategy::Uniformsize {
            self.marks.push((self.lines.length(), self.open_bytes + self.files * FILE_COST));
            return Ok(());
        }
        // Batches start small, so that a few files still spread over the maps, and then grow.
        let is_full = self.open_files >= (self.files / (8 * self.maps)).clamp(1, MAX_BATCH_FILES);
        if is_full || self.open_bytes >= HEAVY_BYTES { self.send_open() } else { Ok(()) }
    }

    /// Sends what is left. Answers the number of batches, and gives `next` back.
    pub fn finish(mut self) -> Result<(u64, &'a mut Next<'b>)> {
        let (marks, mut start, mut sent) = (std::mem::take(&mut self.marks), 0, 0);
        // A batch's events must fit in one header.
        let most_files = if self.rules.keeps_events { MAX_BATCH_FILES } else { MAX_SHARE_FILES };
        if let Some((_, total)) = marks.last() {
            for map in 1..=self.maps {
                let share = (u128::from(*total) * u128::from(map) / u128::from(self.maps)) as u64;
                let files = marks.partition_point(|(_, cost)| *cost < share) + 1;
                while sent < files {
                    sent = files.min(sent + most_files as usize);
                    let (end, _) = marks[sent - 1];
                    self.send(start, end - start, self.open_bytes / self.files >= HEAVY_BYTES)?;
                    start = end;
                }
            }
        } else if self.open_files > 0 {
            self.send_open()?;
        }
        Ok((self.count, self.next))
    }

    fn send_open(&mut self) -> Result<()> {
        self.send(0, u64::MAX, self.open_bytes >= HEAVY_BYTES)?;
        (self.lines, self.open_files, self.open_bytes) = (Lines::new(), 0, 0);
        Ok(())
    }

    fn send(&mut self, offset: u64, length: u64, is_heavy: bool) -> Result<()> {
        self.count += 1;
        (self.next)(
            Piece::Batch { rules: self.rules.clone(), is_heavy },
            Some(self.lines.read(offset, length)?),
        )
    }
}
