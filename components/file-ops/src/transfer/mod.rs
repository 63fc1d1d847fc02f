//! The engine of `copy`, `distcp` and a `move` between stores: plan, copy batches, commit.

mod batches;
mod commit;
mod file;
mod manifest;
mod maps;
mod plan;

use howdah_sdk::Result;

pub use self::batches::Strategy;
pub use self::commit::{Commit, Report};
pub use self::file::{copy_batch, needed_for};
pub use self::manifest::{Counts, OnExisting, Piece, Preserve, Rules};
pub use self::maps::Maps;
pub use self::plan::{Layout, Transfer, name_clash, refuse_into_itself};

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
