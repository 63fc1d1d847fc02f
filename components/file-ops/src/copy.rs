//! `copy`, which lays files out as `hadoop fs -cp` does.

use howdah_sdk::files::{self, Access};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::permissions::Permissions;
use howdah_sdk::storage::{self, Capabilities, EntryKind};
use howdah_sdk::{Error, ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::chores::AT_ONCE;
use crate::dates::Dates;
use crate::paths::{Lookup, OneOrMany};
use crate::transfer::{Layout, OnExisting, Preserve, Report, Rules, Transfer};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// Files, folders or patterns, in any stores.
    sources: OneOrMany,
    /// A folder that exists takes the sources inside it. Otherwise the one source takes this name,
    /// whose folder must exist, except on object stores and HTTP.
    destination: String,
    /// Replaces files that exist. Otherwise each is an error.
    #[serde(default)]
    overwrite: bool,
    /// Each file's exact mode. Without it a copy is never more open than its source.
    permissions: Option<Permissions>,
    /// What the copies keep of their sources.
    #[serde(default)]
    preserve: Vec<Preserve>,
    #[serde(flatten)]
    dates: Dates,
    /// Only counts what would be copied.
    #[serde(default)]
    dry_run: bool,
    #[serde(flatten)]
    lookup: Lookup,
}

impl Settings {
    fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        self.lookup.probe(&self.sources, verb, computed)?;
        self.lookup.access.probe(&self.destination, Verb::Create, true, computed)
    }
}

crate::operation!(
    Copy(Settings),
    "copy",
    "Copies files and folders between any two stores",
    [Read, List, Create, Overwrite, Chmod, Chown],
    copy
);

fn copy(message: &Message, settings: &Settings) -> Result<()> {
    let (access, sources) = (
        &settings.lookup.access,
        settings.lookup.sources(&settings.sources, message.is_computed("sources"), AT_ONCE)?,
    );
    let (destination, layout) = shell_layout(access, &settings.destination, sources.len())?;
    let rules = Rules {
        access: access.clone(),
        on_existing: if settings.overwrite { OnExisting::Overwrite } else { OnExisting::Fail },
        preserve: settings.preserve.clone(),
        mode: settings.permissions.as_ref().map(Permissions::for_file),
        is_dry_run: settings.dry_run,
        ..Rules::default()
    };
    let transfer = Transfer {
        sources,
        destination,
        layout,
        rules,
        period: settings.dates.period()?,
        ..Transfer::default()
    };
    messages::emit(&transfer.run(Report::default())?, None)
}

/// The destination's URL, and where `count` sources go by the rules of Hadoop's shell.
pub fn shell_layout(access: &Access, destination: &str, count: usize) -> Result<(String, Layout)> {
    let url = access.resolve(destination)?;
    let missing = |folder: &str| {
        Error::new(
            ErrorKind::NotFound,
            format!("the folder {folder} does not exist"),
            "Make it first, with mkdir.",
        )
    };
    let needs_folder = count > 1 || destination.ends_with('/');
    match storage::get_kind(&access.place(&url))? {
        Some(EntryKind::Directory) => return Ok((url, Layout::ByName)),
        Some(_) if needs_folder => {
            return Err(Error::invalid(
                format!("{url} is a file, where a folder is needed"),
                "Name a folder.",
            ));
        }
        Some(_) => return Ok((url, Layout::AsDestination)),
        // Where folders are only the starts of names, nobody makes them first.
        None if !storage::get_capabilities(&access.place(&url))?
            .contains(Capabilities::ATOMIC_RENAME) =>
        {
            return Ok((url, if needs_folder { Layout::ByName } else { Layout::AsNew }));
        }
        None if needs_folder => return Err(missing(&url)),
        None => {
            let parent = &url[..url.len() - files::base_name(&url).len()];
            // A grant on the destination need not cover its folder.
            if matches!(storage::get_kind(&access.place(parent)), Ok(None)) {
                return Err(missing(parent));
            }
        }
    }
    Ok((url, Layout::AsNew))
}
