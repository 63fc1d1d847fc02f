//! The engine of `copy`, `distcp` and a `move` between stores: plan, copy batches, commit.

mod batches;
mod commit;
mod file;
mod manifest;
mod maps;
mod plan;

use howdah_sdk::Result;

pub use self::batches::{HEAVY_BYTES, Strategy};
pub use self::commit::{Commit, Finish, Report};
pub use self::file::{copy_batch, needed_for};
pub use self::manifest::{Counts, Event, Fate, OnExisting, Piece, Preserve, Rules};
pub use self::maps::Maps;
pub use self::plan::{Layout, StrayCheck, TargetLook, Transfer, name_clash, refuse_into_itself};

impl Transfer {
    /// Runs all three parts in this step. Copying starts while planning goes on.
    pub fn run(self, report: Report) -> Result<Counts> {
        self.run_telling(report, |_| Ok(()))
    }

    /// The same, and tells `hear` of each file, if the rules keep events.
    pub fn run_telling(
        self,
        report: Report,
        mut hear: impl FnMut(&Event) -> Result<()>,
    ) -> Result<Counts> {
        let (mut maps, mut commit) = (Maps::new(self.maps), Commit::new(report));
        let mut end = |piece: Piece, body| {
            piece.events().iter().try_for_each(&mut hear)?;
            commit.take(piece, body)
        };
        self.plan(&mut |piece, body| maps.take(piece, body, &mut end))?;
        commit.finish()
    }
}
