//! `move`: a rename where the store can, else copy, verify and delete.

use howdah_sdk::files::{self, Access};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, Condition, EntryKind, Status};
use howdah_sdk::{Error, ErrorKind, Result, Verb, job, tasks};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chores::{AT_ONCE, Chore, Chores};
use crate::copy::shell_layout;
use crate::paths::{Lookup, OneOrMany, source_status};
use crate::transfer::{
    Existing, Facts, HEAVY_BYTES, Item, Layout, OnExisting, Preserve, Report, Rules, Transfer,
    copy_file, heavy_at_once, name_clash, needed_for, refuse_into_itself,
};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// A file, folder or pattern, or a list of them.
    source: OneOrMany,
    /// A folder that exists takes the sources inside it. Otherwise the one source takes this name,
    /// whose folder must exist, except on object stores and HTTP.
    destination: String,
    /// Replaces a file that exists. A folder is never replaced.
    #[serde(default)]
    overwrite: bool,
    #[serde(flatten)]
    lookup: Lookup,
}

impl Settings {
    fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        self.lookup.probe(&self.source, verb, computed)?;
        self.lookup.access.probe(&self.destination, Verb::Create, true, computed)
    }
}

crate::operation!(
    Move(Settings),
    "move",
    "Moves files and folders. Between stores it copies, verifies and only then deletes",
    [Delete, Read, List, Create, Overwrite, Chmod],
    move_all
);

fn move_all(message: &Message, settings: &Settings) -> Result<()> {
    let (lookup, mut sources) = (&settings.lookup, Vec::new());
    for path in settings.source.as_slice() {
        lookup.expand(lookup.locate(path, message.is_computed("source"))?)?.for_each(
            |url, _| {
                sources.push(url);
                Ok(())
            },
        )?;
    }
    let (destination, layout) = shell_layout(&lookup.access, &settings.destination, sources.len())?;
    let target_of = |url: &str| {
        if layout == Layout::ByName {
            files::join(&destination, files::base_name(url))
        } else {
            destination.clone()
        }
    };
    let mut names: Vec<_> = sources.iter().map(|url| (files::base_name(url), url)).collect();
    names.sort_unstable();
    if let Some([(_, one), (_, other)]) =
        names.array_windows().find(|[one, other]| one.0 == other.0)
    {
        return Err(name_clash(one, other, &target_of(one)));
    }
    let rename = Rename { access: lookup.access.clone(), overwrite: settings.overwrite };
    let feed = |renames: &mut Chores<Rename>| {
        sources.iter().try_for_each(|url| renames.add(url.clone(), target_of(url)))
    };
    let report = |error: Error| message.ticket.report(&error);
    let (carry, mut files) = (Carry::new(&rename, &destination)?, Vec::new());
    let is_serial = tasks::set_workers(AT_ONCE) == 1;
    rename.spread(feed, |url, target, outcome| match outcome {
        Ok(Some(Unmoved { status, is_taken })) if status.kind == EntryKind::File => {
            let (facts, existing) =
                (Facts::of(&status, &carry.0), is_taken.then(Existing::default));
            files.push(Item { source: url.into(), target, facts, existing });
            if is_serial { carry.files(&mut files, &report) } else { Ok(()) }
        }
        outcome => {
            carry.files(&mut files, &report)?;
            let moved = outcome.and_then(|unmoved| {
                unmoved.map_or(Ok(()), |unmoved| carry.folder(url, unmoved.status, &target))
            });
            moved.and_then(|()| tell(url, &target)).or_else(report)
        }
    })?;
    carry.files(&mut files, &report)
}

fn tell(url: &str, target: &str) -> Result<()> {
    messages::emit(&json!({"source": url, "path": target}), None)
}

/// Moving an entry within its store.
#[derive(Deserialize, Serialize)]
pub struct Rename {
    access: Access,
    overwrite: bool,
}

/// A source that must be copied instead.
#[derive(Deserialize, Serialize)]
pub struct Unmoved {
    status: Status,
    /// Whether something is at its target.
    is_taken: bool,
}

impl Chore for Rename {
    /// The target.
    type Item = String;
    type Outcome = Option<Unmoved>;

    fn run(&self, url: &str, target: &String) -> Result<Option<Unmoved>> {
        let (from, to) = (self.access.place(url), self.access.place(target));
        refuse_into_itself(&from, &to)?;
        let present = storage::get_kind(&to)?;
        if present == Some(EntryKind::Directory) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the folder {target} already exists"),
                "To merge folders, copy and then delete.",
            ));
        }
        // Two sources of one job must not become one file either.
        let condition = if self.overwrite { Condition::ReplaceOthers } else { Condition::IfAbsent };
        match storage::rename(&from, &to, condition) {
            Err(error) if error.kind == ErrorKind::Unsupported => {
                let status = source_status(&self.access, url)?;
                Ok(Some(Unmoved { status, is_taken: present.is_some() }))
            }
            renamed => renamed.map(|()| None),
        }
    }

    fn has_changed(unmoved: &Option<Unmoved>) -> bool {
        unmoved.is_none()
    }
}

/// Moving by a copy.
#[derive(Deserialize, Serialize)]
pub struct Carry(Rules);

impl Chore for Carry {
    type Item = Item;
    type Outcome = ();

    fn run(&self, _: &str, item: &Item) -> Result<()> {
        copy_file(&self.0, item)
    }

    fn has_changed((): &()) -> bool {
        true
    }
}

impl Carry {
    fn new(Rename { access, overwrite }: &Rename, destination: &str) -> Result<Self> {
        let can = storage::get_capabilities(&access.place(destination))?;
        Ok(Self(Rules {
            access: access.clone(),
            on_existing: if *overwrite { OnExisting::Overwrite } else { OnExisting::Fail },
            preserve: [Preserve::Permission, Preserve::Times]
                .into_iter()
                .filter(|what| can.contains(needed_for(*what)))
                .collect(),
            is_move: true,
            // A validation run only pretends to write, so there would be nothing to verify.
            is_dry_run: job::validating(),
            ..Rules::default()
        }))
    }

    fn files(&self, files: &mut Vec<Item>, report: &impl Fn(Error) -> Result<()>) -> Result<()> {
        files.iter().for_each(|file| job::expect(1, file.facts.length));
        let feed = |chores: &mut Chores<Self>| {
            files.drain(..).try_for_each(|file| {
                if file.facts.length >= HEAVY_BYTES {
                    chores.wait_for_fewer_than(heavy_at_once())?;
                }
                chores.add_in_any_order(file.source.clone(), file)
            })
        };
        self.spread(feed, |url, file, moved| {
            moved.and_then(|()| tell(url, &file.target)).or_else(report)
        })
    }

    fn folder(&self, url: &str, status: Status, target: &str) -> Result<()> {
        let transfer = Transfer {
            sources: vec![(url.into(), status)],
            destination: target.into(),
            rules: self.0.clone(),
            ..Transfer::default()
        };
        match transfer.run(Report::default())?.failed {
            0 => Ok(()),
            failed => Err(Error::new(
                ErrorKind::Other,
                format!("{failed} files of {url} were not moved"),
                "See the errors before this one.",
            )),
        }
    }
}
