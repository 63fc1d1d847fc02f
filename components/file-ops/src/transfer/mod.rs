//! The engine of `copy`, `distcp` and a `move` between stores: plan, copy batches, commit.

mod batches;
mod commit;
mod file;
mod lines;
mod manifest;
mod maps;
mod plan;

use howdah_sdk::Result;

pub use self::batches::{HEAVY_BYTES, Strategy};
pub use self::commit::{Commit, Finish, Report};
pub use self::file::{copy_batch, copy_file, needed_for};
pub use self::manifest::{Counts, Existing, Facts, Item, OnExisting, Piece, Preserve, Rules};
pub use self::maps::{Maps, heavy_at_once};
pub use self::plan::{Layout, StrayCheck, TargetLook, Transfer, name_clash, refuse_into_itself};

impl Transfer {
    /// Runs all three parts in this step. Copying starts while planning goes on.
    pub fn run(self, report: Report) -> Result<Counts> {
        let (mut maps, mut commit) = (Maps::new(self.maps), Commit::new(report));
        self.plan(&mut |piece, body| {
            maps.take(piece, body, &mut |piece, body| commit.take(piece, body))
        })?;
        commit.finish()
    }
}
