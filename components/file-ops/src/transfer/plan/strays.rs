//! Finding what a target has and its sources lack.

use std::collections::HashSet;

use howdah_sdk::storage::{self, EntryKind};
use howdah_sdk::{ErrorKind, Result, files};

use super::{Present, Walk};
use crate::transfer::manifest::Finishing;

impl Walk<'_, '_> {
    /// `new_names` are those about to be copied into `target`, in lower case.
    pub(super) fn condemn_strays(
        &mut self,
        folders: &[&str],
        target: &str,
        present: &[Present],
        new_names: &HashSet<String>,
    ) -> Result<()> {
        let rules = &self.transfer.rules;
        for stray in present.iter().filter(|present| !present.has_source) {
            let sources: Vec<_> =
                folders.iter().map(|folder| files::join(folder, &stray.name)).collect();
            // A listing leaves out what a grant hides, and a store may ignore letter case.
            let is_absent = |source: &String| {
                let status = storage::get_status(&rules.access.place(source));
                status.is_err_and(|error| {
                    matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid)
                })
            };
            // On such a target the stray may be the very file that a new name is copied to.
            let is_copied_to = new_names.contains(&stray.name.to_lowercase()) && {
                let spellings = [stray.name.to_uppercase(), stray.name.to_lowercase()];
                let other = spellings
                    .iter()
                    .map(String::as_str)
                    .find(|name| *name != &*stray.name)
                    .unwrap_or(&stray.name);
                files::exists(&rules.access.place(&files::join(target, other)))?
            };
            // A rolling file has another name while it is open.
            let open_name = format!(".{}.tmp", stray.name);
            let is_rolling = |folder: &&str| {
                files::exists(&rules.access.place(&files::join(folder, &open_name)))
                    .unwrap_or(false)
            };
            if !is_copied_to && sources.iter().all(is_absent) && !folders.iter().any(is_rolling) {
                self.has_strays = true;
                self.condemn(files::join(target, &stray.name), stray.kind, &sources)?;
            }
        }
        Ok(())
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
