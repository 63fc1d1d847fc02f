//! Finding what a target has and its sources lack.

use std::collections::HashSet;

use howdah_sdk::files::{self, Access};
use howdah_sdk::storage::{self, EntryKind};
use howdah_sdk::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Present, Walk};
use crate::chores::{Chore, Chores};
use crate::transfer::manifest::Finishing;

/// Making sure that an entry of a target has no source, as the listings say.
#[derive(Deserialize, Serialize)]
pub struct StrayCheck {
    access: Access,
    /// The sources of the entry's folder.
    folders: Vec<String>,
    workers: u32,
}

impl StrayCheck {
    fn sources_of(&self, name: &str) -> Vec<String> {
        self.folders.iter().map(|folder| files::join(folder, name)).collect()
    }
}

impl Chore for StrayCheck {
    /// Its kind, and whether a new name differs from its own only in letter case.
    type Item = (EntryKind, bool);
    type Outcome = bool;

    fn run(&self, url: &str, (_, has_twin): &Self::Item) -> Result<bool> {
        let name = files::base_name(url);
        // A listing leaves out what a grant hides, and a store may ignore letter case.
        let is_absent = |source: &String| {
            let status = storage::get_status(&self.access.place(source));
            status
                .is_err_and(|error| matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid))
        };
        // On such a target the stray may be the very file that a new name is copied to.
        let is_copied_to = *has_twin && {
            let spellings = [name.to_uppercase(), name.to_lowercase()];
            let other = spellings.iter().map(String::as_str).find(|other| *other != name);
            let twin = [&url[..url.len() - name.len()], other.unwrap_or(name)].concat();
            files::exists(&self.access.place(&twin))?
        };
        // A rolling file has another name while it is open.
        let is_rolling = |open: &String| files::exists(&self.access.place(open)).unwrap_or(false);
        Ok(!is_copied_to
            && self.sources_of(name).iter().all(is_absent)
            && !self.sources_of(&format!(".{name}.tmp")).iter().any(is_rolling))
    }

    fn workers(&self) -> u32 {
        self.workers
    }
}

impl Walk<'_, '_> {
    /// `new_names` are those about to be copied into `target`, in lower case.
    pub(super) fn condemn_strays(
        &mut self,
        folders: &[&str],
        target: &str,
        present: &[Present],
        new_names: &HashSet<String>,
    ) -> Result<()> {
        let check = StrayCheck {
            access: self.transfer.rules.access.clone(),
            folders: folders.iter().map(|folder| (*folder).into()).collect(),
            workers: self.transfer.workers(),
        };
        let feed = |checks: &mut Chores<StrayCheck>| {
            present.iter().filter(|present| !present.has_source).try_for_each(|stray| {
                let has_twin = new_names.contains(&stray.name.to_lowercase());
                checks.add_in_any_order(files::join(target, &stray.name), (stray.kind, has_twin))
            })
        };
        check.spread(feed, |url, (kind, _), is_stray| {
            if !is_stray? {
                return Ok(());
            }
            self.has_strays = true;
            self.condemn(url.into(), kind, &check.sources_of(files::base_name(url)))
        })
    }

    /// Notes the deletion of a target that has no source, or of all in it that no filter spares.
    /// `sources` are the URLs that it would have in the sources.
    fn condemn(&mut self, url: String, kind: EntryKind, sources: &[String]) -> Result<()> {
        let transfer = self.transfer;
        let is_spared = |relative: &str| {
            sources.iter().any(|source| {
                transfer.excludes(files::join(source, relative).trim_end_matches('/'))
            })
        };
        if is_spared("") {
            return Ok(());
        }
        let (mut files, mut spares_any) = (u64::from(kind != EntryKind::Directory), false);
        if kind == EntryKind::Directory {
            files::walk(&transfer.rules.access, &url, &mut |found| {
                files += u64::from(found.status.kind != EntryKind::Directory);
                spares_any |= is_spared(found.relative);
                Ok(!spares_any)
            })?;
        }
        if !spares_any {
            return self.finishing.push(&Finishing::Delete(url, files));
        }
        self.listing_of(&url)?.iter().try_for_each(|inner| {
            let sources: Vec<_> =
                sources.iter().map(|source| files::join(source, &inner.name)).collect();
            self.condemn(files::join(&url, &inner.name), inner.kind, &sources)
        })
    }
}
