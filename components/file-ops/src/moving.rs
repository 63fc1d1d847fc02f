//! `move`: a rename where the store can, else copy, verify and delete.

use howdah_sdk::files::{self, Access};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, Condition, EntryKind, Status};
use howdah_sdk::{Error, ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chores::{Chore, Chores};
use crate::copy::shell_layout;
use crate::paths::{Lookup, OneOrMany, source_status};
use crate::transfer::{
    Event, Fate, Layout, OnExisting, Preserve, Report, Rules, Transfer, name_clash, needed_for,
    refuse_into_itself,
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
    let (report, mut files) = (|error: Error| message.ticket.report(&error), Vec::new());
    let feed = |renames: &mut Chores<Rename>| {
        sources.iter().try_for_each(|url| renames.add(url.clone(), target_of(url)))
    };
    rename.spread(feed, |url, target, unmoved| {
        let moved = unmoved.and_then(|unmoved| match unmoved {
            None => tell(url, &target),
            Some(status) if status.kind == EntryKind::Directory => {
                rename.move_folder(url, status, &target)
            }
            Some(status) => {
                files.push((url.to_owned(), status));
                Ok(())
            }
        });
        moved.or_else(report)
    })?;
    if files.is_empty() {
        return Ok(());
    }
    let mut transfer = rename.transfer(files, &destination)?;
    transfer.rules.keeps_events = true;
    transfer.layout = if layout == Layout::ByName { layout } else { Layout::AsDestination };
    let hear = |Event { result, source, target, .. }: &Event| {
        let url = source.as_deref().unwrap_or_default();
        if *result == Fate::Failed { report(left_behind(1, url)) } else { tell(url, target) }
    };
    transfer.run_telling(Report::default(), hear).map(drop)
}

fn tell(url: &str, target: &str) -> Result<()> {
    messages::emit(&json!({"source": url, "path": target}), None)
}

fn left_behind(count: u64, url: &str) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("{count} files of {url} were not moved"),
        "See the errors before this one.",
    )
}

/// Moving an entry within its store.
#[derive(Deserialize, Serialize)]
pub struct Rename {
    access: Access,
    overwrite: bool,
}

impl Chore for Rename {
    /// The target.
    type Item = String;
    /// The status of a source that must be copied instead.
    type Outcome = Option<Status>;

    fn run(&self, url: &str, target: &String) -> Result<Option<Status>> {
        let (from, to) = (self.access.place(url), self.access.place(target));
        refuse_into_itself(&from, &to)?;
        if storage::get_kind(&to)? == Some(EntryKind::Directory) {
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
                source_status(&self.access, url).map(Some)
            }
            renamed => renamed.map(|()| None),
        }
    }

    fn has_changed(unmoved: &Option<Status>) -> bool {
        unmoved.is_none()
    }
}

impl Rename {
    fn move_folder(&self, url: &str, status: Status, target: &str) -> Result<()> {
        match self.transfer(vec![(url.into(), status)], target)?.run(Report::default())?.failed {
            0 => tell(url, target),
            failed => Err(left_behind(failed, url)),
        }
    }

    fn transfer(&self, sources: Vec<(String, Status)>, destination: &str) -> Result<Transfer> {
        let can = storage::get_capabilities(&self.access.place(destination))?;
        let rules = Rules {
            access: self.access.clone(),
            on_existing: if self.overwrite { OnExisting::Overwrite } else { OnExisting::Fail },
            preserve: [Preserve::Permission, Preserve::Times]
                .into_iter()
                .filter(|what| can.contains(needed_for(*what)))
                .collect(),
            is_move: true,
            // A validation run only pretends to write, so there would be nothing to verify.
            is_dry_run: howdah_sdk::job::validating(),
            ..Rules::default()
        };
        Ok(Transfer { sources, destination: destination.into(), rules, ..Transfer::default() })
    }
}
