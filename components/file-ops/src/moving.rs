//! `move`: a rename where the store can, else copy, verify and delete.

use howdah_sdk::files;
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, Condition, EntryKind};
use howdah_sdk::{Error, ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::copy::shell_layout;
use crate::paths::{Lookup, OneOrMany, source_status};
use crate::transfer::{
    Layout, OnExisting, Preserve, Report, Rules, Transfer, name_clash, needed_for,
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
    let mut sources = Vec::new();
    for path in settings.source.as_slice() {
        sources.extend(settings.lookup.expand(path, message.is_computed("source"))?);
    }
    let (destination, layout) =
        shell_layout(&settings.lookup.access, &settings.destination, sources.len())?;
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
    sources.iter().try_for_each(|url| {
        let target = target_of(url);
        let moved = move_one(settings, url, &target)
            .and_then(|()| messages::emit(&json!({"source": url, "path": target}), None));
        moved.or_else(|error| message.ticket.report(&error))
    })
}

fn move_one(settings: &Settings, url: &str, target: &str) -> Result<()> {
    let access = &settings.lookup.access;
    let (from, to) = (access.place(url), access.place(target));
    refuse_into_itself(&from, &to)?;
    if storage::get_kind(&to)? == Some(EntryKind::Directory) {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("the folder {target} already exists"),
            "To merge folders, copy and then delete.",
        ));
    }
    // Two sources of one job must not become one file either.
    match storage::rename(
        &from,
        &to,
        if settings.overwrite { Condition::ReplaceOthers } else { Condition::IfAbsent },
    ) {
        Err(error) if error.kind == ErrorKind::Unsupported => {}
        renamed => return renamed,
    }
    let can = storage::get_capabilities(&to)?;
    let rules = Rules {
        access: access.clone(),
        on_existing: if settings.overwrite { OnExisting::Overwrite } else { OnExisting::Fail },
        preserve: [Preserve::Permission, Preserve::Times]
            .into_iter()
            .filter(|what| can.contains(needed_for(*what)))
            .collect(),
        is_move: true,
        // A validation run only pretends to write, so there would be nothing to verify.
        is_dry_run: howdah_sdk::job::validating(),
        ..Rules::default()
    };
    let transfer = Transfer {
        sources: vec![(url.into(), source_status(access, url)?)],
        destination: target.into(),
        rules,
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
