//! Planning: walking the sources beside the target, to find what to copy and what to delete.

use std::collections::{HashMap, HashSet};

use howdah_sdk::files::{self, Entries, Found};
use howdah_sdk::storage::{self, Capabilities, EntryKind, Listing, NewMode, Status};
use howdah_sdk::{Error, ErrorKind, OrMissing, Result, job};
use regex_lite::Regex;

use super::batches::{Batches, Strategy};
use super::file::needed_for;
use super::manifest::{Ending, Existing, Facts, Finishing, Item, Lines, Next, Piece, Rules};
use super::maps::AUTOMATIC_MAPS;
use crate::dates::Period;

/// Deeper than any real tree. It ends a copy that has met itself under another name.
const MAX_DEPTH: usize = 256;

/// Where the sources go.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Layout {
    /// The one source becomes the destination.
    #[default]
    AsDestination,
    /// Each source goes into the destination under its own name.
    ByName,
    /// Files go in by name, and folders give their contents.
    Contents,
}

#[derive(Default)]
pub struct Transfer {
    pub sources: Vec<(String, Status)>,
    pub destination: String,
    pub layout: Layout,
    pub rules: Rules,
    pub period: Period,
    /// A source whose whole URL matches is left out.
    pub filters: Vec<Regex>,
    /// Deletes what the sources lack. Only for [`Layout::Contents`].
    pub deletes: bool,
    pub allows_empty: bool,
    pub max_delete: Option<u64>,
    pub is_atomic: bool,
    pub staging_folder: Option<String>,
    pub strategy: Strategy,
    pub maps: Option<u32>,
}

/// What is at the target, in few bytes, since one folder can have a million entries.
struct Present {
    name: Box<str>,
    kind: EntryKind,
    existing: Existing,
    has_source: bool,
}

impl Present {
    fn new(name: String, status: &Status) -> Self {
        let existing = Existing {
            length: Some(status.length),
            modified: status.modified,
            block_size: status.block_size,
        };
        Self { name: name.into(), kind: status.kind, existing, has_source: false }
    }
}

impl Transfer {
    pub fn plan(&self, next: &mut Next) -> Result<()> {
        self.check()?;
        let access = &self.rules.access;
        let is_staged = self.is_atomic && !self.rules.is_dry_run && !self.is_one_file();
        if is_staged {
            storage::stage_folder(
                &access.place(&self.destination),
                self.staging_folder.as_ref().map(|folder| access.place(folder)).as_ref(),
            )?;
        }
        let batches =
            Batches::new(&self.rules, self.strategy, self.maps.unwrap_or(AUTOMATIC_MAPS), next);
        let mut walk = Walk {
            transfer: self,
            batches,
            finishing: Lines::new(),
            ending: Ending::default(),
            has_files: false,
            depth: 0,
        };
        walk.top()?;
        if self.deletes && !walk.has_files && !self.allows_empty && !walk.ending.is_incomplete {
            let message = format!(
                "the source has no files, so everything in {} would be deleted",
                self.destination
            );
            return Err(Error::invalid(message, "Check the source, or set allow-empty."));
        }
        let Walk { batches, mut finishing, ending, .. } = walk;
        let (batches, next) = batches.finish()?;
        let staged_folder = is_staged.then(|| self.destination.clone());
        let ending = Ending {
            rules: self.rules.clone(),
            batches,
            max_delete: self.max_delete,
            staged_folder,
            ..ending
        };
        next(Piece::End(ending), Some(finishing.read(0, u64::MAX)?))
    }

    fn is_one_file(&self) -> bool {
        self.layout == Layout::AsDestination
            && self.sources.iter().all(|(_, status)| status.kind != EntryKind::Directory)
    }

    fn gives_contents(&self, status: &Status) -> bool {
        self.layout == Layout::Contents && status.kind == EntryKind::Directory
    }

    /// All that can be refused before anything is changed.
    fn check(&self) -> Result<()> {
        let access = &self.rules.access;
        self.check_preserved(&self.destination, Capabilities::all())?;
        let mut taken = HashMap::new();
        let mut claim =
            |name: &str, source: &str| match taken.insert(name.to_owned(), source.to_owned()) {
                Some(other) => Err(Error::invalid(
                    format!(
                        "{other} and {source} would both become {}",
                        files::join(&self.destination, name)
                    ),
                    "Copy them to different folders.",
                )),
                None => Ok(()),
            };
        for (url, status) in &self.sources {
            let (source, target) = (access.place(url), access.place(&self.target_of(url, status)));
            self.check_preserved(url, Capabilities::EXTENDED)?;
            if storage::contains(&source, &target)? {
                return Err(Error::invalid(
                    format!("{url} cannot be copied or moved onto or into itself"),
                    "Choose a destination outside it.",
                ));
            }
            if self.deletes && storage::contains(&access.place(&self.destination), &source)? {
                return Err(Error::invalid(
                    format!("{url} is inside the destination, so `delete` would remove it"),
                    "Choose another destination.",
                ));
            }
            if !self.gives_contents(status) {
                claim(files::base_name(url), url)?;
            } else if self.sources.len() > 1 {
                files::walk(access, url, &mut |found| {
                    claim(found.relative, found.url).map(|()| false)
                })?;
            }
        }
        Ok(())
    }

    /// Refuses to preserve what the store of `url` lacks, as far as that is `relevant`.
    fn check_preserved(&self, url: &str, relevant: Capabilities) -> Result<()> {
        for what in
            self.rules.preserve.iter().filter(|what| relevant.intersects(needed_for(**what)))
        {
            if !storage::get_capabilities(&self.rules.access.place(url))?
                .contains(needed_for(*what))
            {
                let message =
                    format!("the store of {url} cannot preserve {}", serde_json::json!(what));
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    message,
                    "Leave that out of what is preserved.",
                ));
            }
        }
        Ok(())
    }

    fn target_of(&self, url: &str, status: &Status) -> String {
        if self.layout == Layout::AsDestination || self.gives_contents(status) {
            self.destination.clone()
        } else {
            files::join(&self.destination, files::base_name(url))
        }
    }

    fn excludes(&self, url: &str) -> bool {
        self.filters.iter().any(|filter| filter.is_match(url))
    }
}

struct Walk<'a, 'b> {
    transfer: &'a Transfer,
    batches: Batches<'a, 'b>,
    finishing: Lines,
    ending: Ending,
    has_files: bool,
    depth: usize,
}

impl Walk<'_, '_> {
    fn top(&mut self) -> Result<()> {
        let Transfer { sources, destination, layout, rules, .. } = self.transfer;
        let is_there = files::exists(&rules.access.place(destination))?;
        if *layout != Layout::AsDestination && !is_there {
            let only_folder =
                sources.first().filter(|_| sources.len() == 1 && *layout == Layout::Contents);
            self.make_folder(destination, only_folder.and_then(|(_, status)| status.mode))?;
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
        sources.iter().try_for_each(|(url, status)| {
            let target = self.transfer.target_of(url, status);
            let present = self.look_at(&target)?;
            self.entry(url, status, target, present.map(|present| (present.kind, present.existing)))
        })
    }

    fn look_at(&self, url: &str) -> Result<Option<Present>> {
        let at = self.transfer.rules.access.place(url);
        match storage::get_status(&at).or_missing() {
            Err(error) if error.kind == ErrorKind::Denied => {
                let existing = Existing { length: None, modified: None, block_size: None };
                Ok(storage::get_kind(&at)?.map(|kind| Present {
                    name: "".into(),
                    kind,
                    existing,
                    has_source: false,
                }))
            }
            status => Ok(status?.map(|status| Present::new(String::new(), &status))),
        }
    }

    /// By name. A target that may only be written counts as empty: each commit still checks.
    fn listing_of(&self, url: &str) -> Result<Vec<Present>> {
        let (mut present, listing) = match Listing::open(&self.transfer.rules.access.place(url)) {
            Err(error) if error.kind == ErrorKind::Denied && !self.transfer.deletes => {
                return Ok(Vec::new());
            }
            listing => (Vec::new(), listing?),
        };
        while let page @ [_, ..] = &mut listing.next_page()?[..] {
            present.extend(
                page.iter_mut()
                    .map(|entry| Present::new(std::mem::take(&mut entry.name), &entry.status)),
            );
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
        let mut place = |walk: &mut Self, url: &str, status: &Status| {
            let name = files::base_name(url);
            let found =
                present.binary_search_by(|present| (*present.name).cmp(name)).ok().map(|index| {
                    present[index].has_source = true;
                    (present[index].kind, present[index].existing)
                });
            if may_have_strays && found.is_none() {
                new_names.insert(name.to_lowercase());
            }
            walk.entry(url, status, files::join(target, name), found)
        };
        files.iter().try_for_each(|(url, status)| place(self, url, status))?;
        for folder in folders {
            let mut entries = Entries::open(&rules.access, folder);
            loop {
                match entries.as_mut().map_err(|error| error.clone()).and_then(Entries::read) {
                    Ok(Some(entry)) => {
                        place(self, &files::join(folder, &entry.name), &entry.status)?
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
        }
        for stray in present.iter().filter(|present| self.transfer.deletes && !present.has_source) {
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
            if !is_copied_to && sources.iter().all(is_absent) {
                self.condemn(files::join(target, &stray.name), stray.kind, &sources)?;
            }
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
        self.has_files = true;
        if transfer.excludes(url) || !transfer.period.includes(url, &status)? {
            return Ok(());
        }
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
        if !is_there && !is_excluded {
            self.make_folder(&target, status.mode)?;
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

    /// No more open to others than its source, and open to its owner, who has yet to fill it.
    fn make_folder(&self, url: &str, source_mode: Option<u16>) -> Result<()> {
        let rules = &self.transfer.rules;
        if rules.is_dry_run {
            Ok(())
        } else {
            storage::make_directory(
                &rules.access.place(url),
                NewMode::choose(None, source_mode.map(|mode| mode | 0o700)),
            )
        }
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
