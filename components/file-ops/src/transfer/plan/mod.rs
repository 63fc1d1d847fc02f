//! Planning: walking the sources beside the target, to find what to copy and what to delete.

mod strays;

use std::collections::{HashMap, HashSet};

use howdah_sdk::files::{self, Ahead, Entries, Found};
use howdah_sdk::storage::{self, Capabilities, Entry, EntryKind, NewMode, Place, Status};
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
            files: 0,
            empty_source: None,
            has_strays: false,
            ahead: Ahead::default(),
            made: HashSet::new(),
            depth: 0,
        };
        walk.top()?;
        let is_suspect = self.deletes && (walk.files == 0 || walk.has_strays);
        if let Some(source) = walk.empty_source.as_ref().filter(|_| is_suspect)
            && !self.allows_empty
            && !walk.ending.is_incomplete
        {
            let message = format!(
                "the source has no files in {source}, so all of it in {} would be deleted",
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
        let mut claim = |name: &str, source: &str| match taken
            .insert(name.to_owned(), source.to_owned())
        {
            Some(other) => Err(name_clash(&other, source, &files::join(&self.destination, name))),
            None => Ok(()),
        };
        for (url, status) in &self.sources {
            let (source, target) = (access.place(url), access.place(&self.target_of(url, status)));
            self.check_preserved(url, Capabilities::EXTENDED)?;
            refuse_into_itself(&source, &target)?;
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

    /// Whether a source folder gets its like. One that is excluded but private does: made only on
    /// the way to a file in it, it would be as open as any.
    fn makes(&self, url: &str, status: &Status) -> bool {
        !self.excludes(url) || status.mode.is_some_and(|mode| mode & 0o055 != 0o055)
    }

    fn excludes(&self, url: &str) -> bool {
        self.filters.iter().any(|filter| filter.is_match(url))
    }
}

pub fn refuse_into_itself(source: &Place, target: &Place) -> Result<()> {
    if !storage::contains(source, target)? {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{} cannot be copied or moved onto or into itself", source.location),
        "Choose a destination outside it.",
    ))
}

pub fn name_clash(one: &str, other: &str, target: &str) -> Error {
    Error::invalid(
        format!("{one} and {other} would both become {target}"),
        "Put them into different folders.",
    )
}

struct Walk<'a, 'b> {
    transfer: &'a Transfer,
    batches: Batches<'a, 'b>,
    finishing: Lines,
    ending: Ending,
    /// Those that no filter excludes.
    files: u64,
    /// A folder among the sources that has none of them.
    empty_source: Option<String>,
    has_strays: bool,
    ahead: Ahead,
    /// Target folders that were made ahead of their turn.
    made: HashSet<String>,
    depth: usize,
}

impl Walk<'_, '_> {
    fn top(&mut self) -> Result<()> {
        let Transfer { sources, destination, layout, rules, .. } = self.transfer;
        let is_there =
            *layout == Layout::AsDestination || files::exists(&rules.access.place(destination))?;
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
    fn listing_of(&mut self, url: &str) -> Result<Vec<Present>> {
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
                new.retain(|(url, _)| walk.made.insert(url.clone()));
                walk.make_folders(new)?;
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
