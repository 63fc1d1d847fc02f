//! Walking the sources beside the target.

use std::collections::HashSet;

use howdah_sdk::files::{self, Access, Ahead, Entries, Found};
use howdah_sdk::storage::{self, Entry, EntryKind, NewMode, Status};
use howdah_sdk::{Error, ErrorKind, OrMissing, Result, job};
use serde::{Deserialize, Serialize};

use super::{Layout, Present, Transfer};
use crate::chores::Chore;
use crate::transfer::batches::Batches;
use crate::transfer::lines::Lines;
use crate::transfer::manifest::{Ending, Existing, Facts, Finishing, Item};

/// Deeper than any real tree. It ends a copy that has met itself under another name.
const MAX_DEPTH: usize = 256;
const SOURCES_AT_ONCE: usize = 64;

pub(super) struct Walk<'a, 'b> {
    pub transfer: &'a Transfer,
    pub batches: Batches<'a, 'b>,
    pub finishing: Lines,
    pub ending: Ending,
    /// Those that no filter excludes.
    pub files: u64,
    /// A folder among the sources that has none of them.
    pub empty_source: Option<String>,
    pub has_strays: bool,
    pub ahead: Ahead,
    /// Target folders that were made ahead of their turn.
    pub made: HashSet<String>,
    pub depth: usize,
}

impl Walk<'_, '_> {
    pub fn top(&mut self) -> Result<()> {
        let Transfer { sources, destination, layout, rules, .. } = self.transfer;
        let is_there = layout.takes_the_name() || files::exists(&rules.access.place(destination))?;
        if !is_there {
            let only_folder =
                sources.first().filter(|_| sources.len() == 1 && *layout == Layout::Contents);
            self.make_folders([(
                destination.clone(),
                only_folder.and_then(|(_, status)| status.mode),
            )])?;
        }
        if *layout == Layout::Contents {
            let (folders, files): (Vec<_>, Vec<_>) =
                sources.iter().partition(|(_, status)| status.kind == EntryKind::Directory);
            return self.merge(
                &folders.iter().map(|(url, _)| url.as_str()).collect::<Vec<_>>(),
                &files,
                destination,
                is_there,
            );
        }
        let may_be_taken = is_there && *layout != Layout::AsNew;
        sources.chunks(SOURCES_AT_ONCE).try_for_each(|some| self.place_sources(some, may_be_taken))
    }

    /// Looks at their targets together, and makes the folders among them together.
    fn place_sources(&mut self, sources: &[(String, Status)], may_be_taken: bool) -> Result<()> {
        let (transfer, access) = (self.transfer, &self.transfer.rules.access);
        let targets = || sources.iter().map(|(url, status)| transfer.target_of(url, status));
        let mut present = Vec::new();
        if may_be_taken {
            TargetLook { access: access.clone(), workers: transfer.workers() }.spread(
                |looks| targets().try_for_each(|url| looks.add_in_any_order(url, ())),
                |_, (), found| found.map(|found| present.push(found)),
            )?;
        }
        present.resize(sources.len(), None);
        let (entries, mut new) = (sources.iter().zip(targets()).zip(present), Vec::new());
        for (((url, status), target), present) in entries.clone() {
            if status.kind == EntryKind::Directory && sources.len() > 1 {
                self.ahead.fetch(access, url.clone());
                match present {
                    Some((EntryKind::Directory, _)) => self.ahead.fetch(access, target),
                    None if transfer.makes(url, status) => new.push((target, status.mode)),
                    _ => {}
                }
            }
        }
        self.make_ahead(new)?;
        entries.into_iter().try_for_each(|(((url, status), target), present)| {
            self.entry(url, status, target, present)
        })
    }

    fn make_ahead(&mut self, mut folders: Vec<(String, Option<u16>)>) -> Result<()> {
        folders.retain(|(url, _)| self.made.insert(url.clone()));
        self.make_folders(folders)
    }

    /// By name. A target that may only be written counts as empty: each commit still checks.
    pub fn listing_of(&mut self, url: &str) -> Result<Vec<Present>> {
        let (mut present, listing) =
            (Vec::new(), self.ahead.open(&self.transfer.rules.access, url));
        loop {
            let page =
                match listing.as_ref().map_err(Error::clone).and_then(|open| open.next_page()) {
                    Err(error) if error.kind == ErrorKind::Denied && !self.transfer.deletes => {
                        break;
                    }
                    Ok(page) if page.is_empty() => break,
                    page => page?,
                };
            present.extend(page.into_iter().map(|entry| Present::new(entry.name, &entry.status)));
        }
        present.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(present)
    }

    /// Puts the contents of `folders`, and `files`, into the folder `target`.
    fn merge(
        &mut self,
        folders: &[&str],
        files: &[&(String, Status)],
        target: &str,
        is_there: bool,
    ) -> Result<()> {
        let rules = &self.transfer.rules;
        let mut present = if is_there { self.listing_of(target)? } else { Vec::new() };
        let (mut new_names, may_have_strays) =
            (HashSet::new(), self.transfer.deletes && !present.is_empty());
        let mut place = |walk: &mut Self, url: &str, status: &Status, next_folders: &[&Entry]| {
            let name = files::base_name(url);
            let find = |name: &str| present.binary_search_by(|entry| (*entry.name).cmp(name)).ok();
            let (folder, mut new) = (&url[..url.len() - name.len()], Vec::new());
            for Entry { name, status } in next_folders {
                let (source, target) = ([folder, name].concat(), files::join(target, name));
                match find(name).map(|index| present[index].kind) {
                    Some(EntryKind::Directory) => walk.ahead.fetch(&rules.access, target),
                    None if walk.transfer.makes(&source, status) => new.push((target, status.mode)),
                    _ => {}
                }
                walk.ahead.fetch(&rules.access, source);
            }
            // Neighbouring folders are made together, which costs the round trips of one.
            let own = files::join(target, name);
            let is_due = !new.is_empty() && find(name).is_none() && !walk.made.contains(&own);
            if is_due && walk.transfer.makes(url, status) {
                new.push((own, status.mode));
                walk.make_ahead(new)?;
            }
            let found = find(name).map(|index| {
                present[index].has_source = true;
                (present[index].kind, present[index].existing)
            });
            if may_have_strays && found.is_none() {
                new_names.insert(name.to_lowercase());
            }
            walk.entry(url, status, files::join(target, name), found)
        };
        files.iter().try_for_each(|(url, status)| place(self, url, status, &[]))?;
        for folder in folders {
            let mut entries = self.ahead.open(&rules.access, folder).map(Entries::of);
            let files_before = self.files;
            loop {
                match entries.as_mut().map_err(|error| error.clone()).and_then(Entries::read) {
                    Ok(Some(entry)) => {
                        let open =
                            entries.iter().filter(|_| entry.status.kind == EntryKind::Directory);
                        let next: Vec<_> = open.flat_map(Entries::next_folders).collect();
                        place(self, &files::join(folder, &entry.name), &entry.status, &next)?
                    }
                    Ok(None) => break,
                    Err(error) => {
                        self.ending.is_incomplete = true;
                        break self
                            .ending
                            .tally
                            .note_failure(rules, folder, target, &error, true)?;
                    }
                }
            }
            if self.depth == 0 && self.files == files_before {
                self.empty_source = Some((*folder).into());
            }
        }
        if self.transfer.deletes {
            self.condemn_strays(folders, target, &present, &new_names)?;
        }
        Ok(())
    }

    fn entry(
        &mut self,
        url: &str,
        status: &Status,
        target: String,
        present: Option<(EntryKind, Existing)>,
    ) -> Result<()> {
        let (transfer, rules) = (self.transfer, &self.transfer.rules);
        let is_folder = status.kind == EntryKind::Directory;
        if present.is_some_and(|(kind, _)| {
            kind != EntryKind::Other && (kind == EntryKind::Directory) != is_folder
        }) && !transfer.excludes(url)
        {
            let (ours, theirs) = if is_folder { ("folder", "file") } else { ("file", "folder") };
            let error = Error::invalid(
                format!("the {ours} {url} cannot take the place of the {theirs} {target}"),
                "Move one of them away.",
            );
            self.ahead.forget(url);
            self.ending.is_incomplete = true;
            return self.ending.tally.note_failure(rules, url, &target, &error, false);
        }
        if is_folder {
            return self.folder(url, status, target, present.is_some());
        }
        // A move would turn a link into a file.
        let found = Found { url, relative: "", status };
        let Some(status) = found
            .file_status(&rules.access)?
            .filter(|_| !rules.is_move || status.kind == EntryKind::File)
        else {
            job::count("links-passed-over", 1);
            return Ok(());
        };
        if transfer.excludes(url) || !transfer.period.includes(url, &status)? {
            return Ok(());
        }
        self.files += 1;
        job::expect(1, status.length);
        self.batches.add(&Item {
            source: url.into(),
            target,
            facts: Facts::of(&status, rules),
            existing: present.map(|(_, existing)| existing),
        })
    }

    /// As in Hadoop, a filter that matches a folder leaves out the folder and not what is in it.
    fn folder(&mut self, url: &str, status: &Status, target: String, is_there: bool) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{url} is more than {MAX_DEPTH} folders deep"),
                "Check that the destination is not inside the source.",
            ));
        }
        let (rules, is_excluded) = (&self.transfer.rules, self.transfer.excludes(url));
        if !is_there && self.transfer.makes(url, status) && !self.made.remove(&target) {
            self.make_folders([(target.clone(), status.mode)])?;
        }
        self.depth += 1;
        self.merge(&[url], &[], &target, is_there)?;
        self.depth -= 1;
        if is_excluded || (rules.preserve.is_empty() && !rules.is_move) {
            return Ok(());
        }
        self.finishing.push(&Finishing::Folder(Item {
            source: url.into(),
            target,
            facts: Facts::of(status, rules),
            existing: None,
        }))
    }

    /// Each no more open to others than its source, and open to its owner, who has yet to fill it.
    fn make_folders(&self, folders: impl IntoIterator<Item = (String, Option<u16>)>) -> Result<()> {
        let rules = &self.transfer.rules;
        let folders = folders.into_iter().filter(|_| !rules.is_dry_run).map(|(url, mode)| {
            (rules.access.place(&url), NewMode::choose(None, mode.map(|mode| mode | 0o700)))
        });
        storage::make_directories(&folders.collect::<Vec<_>>())
    }
}

/// Finding what is at a source's target.
#[derive(Deserialize, Serialize)]
pub struct TargetLook {
    access: Access,
    workers: u32,
}

impl Chore for TargetLook {
    type Item = ();
    type Outcome = Option<(EntryKind, Existing)>;

    fn run(&self, url: &str, (): &()) -> Result<Self::Outcome> {
        let at = self.access.place(url);
        match storage::get_status(&at).or_missing() {
            Err(error) if error.kind == ErrorKind::Denied => {
                Ok(storage::get_kind(&at)?.map(|kind| (kind, Existing::default())))
            }
            status => Ok(status?.map(|status| (status.kind, Existing::of(&status)))),
        }
    }

    fn workers(&self) -> u32 {
        self.workers
    }
}
