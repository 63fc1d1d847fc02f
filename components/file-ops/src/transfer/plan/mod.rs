//! Planning: what a transfer has to copy and to delete.

mod strays;
mod walk;

use std::collections::{HashMap, HashSet};

use howdah_sdk::files::{self, Ahead};
use howdah_sdk::storage::{self, Capabilities, EntryKind, Place, Status};
use howdah_sdk::{Error, ErrorKind, Result};
use regex_lite::Regex;

pub use self::strays::StrayCheck;
pub use self::walk::TargetLook;
use self::walk::Walk;
use super::batches::{Batches, Strategy};
use super::file::needed_for;
use super::manifest::{Ending, Existing, Next, Piece, Rules};
use crate::chores::AT_ONCE;
use crate::dates::Period;
use crate::transfer::lines::Lines;

/// Where the sources go.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Layout {
    /// The one source becomes the destination.
    #[default]
    AsDestination,
    /// The same, where nothing was just now, which saves another look.
    AsNew,
    /// Each source goes into the destination under its own name.
    ByName,
    /// Files go in by name, and folders give their contents.
    Contents,
}

impl Layout {
    pub fn takes_the_name(self) -> bool {
        matches!(self, Self::AsDestination | Self::AsNew)
    }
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
        let existing = Existing::of(status);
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
        let batches = Batches::new(&self.rules, self.strategy, self.workers(), next);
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
            maps: self.maps,
            batches,
            max_delete: self.max_delete,
            staged_folder,
            ..ending
        };
        next(Piece::End(ending), Some(finishing.read(0, u64::MAX)?))
    }

    fn workers(&self) -> u32 {
        self.maps.unwrap_or(AT_ONCE)
    }

    fn is_one_file(&self) -> bool {
        self.layout.takes_the_name()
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
        if self.layout.takes_the_name() || self.gives_contents(status) {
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
