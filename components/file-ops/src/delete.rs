//! `delete`.

use howdah_sdk::files::{self, Access, Entries};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, EntryKind, Status};
use howdah_sdk::{Error, ErrorKind, Result, Verb, job};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chores::{Chore, Chores};
use crate::dates::{Dates, Period};
use crate::paths::{Paths, probes_its_paths};

const TRASH: &str = ".Trash";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    #[serde(flatten)]
    paths: Paths,
    /// Deletes folders that are not empty. With dates, looks for files in the folders within too.
    #[serde(default)]
    force: bool,
    #[serde(flatten)]
    dates: Dates,
    /// Deletes for good, even where the cluster has a trash.
    #[serde(default)]
    skip_trash: bool,
    /// Only says what would be deleted.
    #[serde(default)]
    dry_run: bool,
}

probes_its_paths!(Settings);

crate::operation!(
    Delete(Settings),
    "delete",
    "Deletes files and folders, into the trash where there is one. With dates it deletes only files",
    [Delete, List],
    delete
);

fn delete(message: &Message, settings: &Settings) -> Result<()> {
    let removal = Removal {
        access: settings.paths.access().clone(),
        period: settings.dates.period()?,
        force: settings.force,
        skip_trash: settings.skip_trash,
        dry_run: settings.dry_run,
    };
    let allows_empty = settings.paths.lookup.wildcards.allow_empty;
    let origin = if allows_empty { Origin::Optional } else { Origin::Required };
    let mut was_in_trash = false;
    settings.paths.spread(
        message,
        &removal,
        |chores, url, status| match status {
            Some(status) if removal.passes_over(&url, &status) => Ok(()),
            _ => {
                // Emptying the trash must not race with filling it.
                let is_in_trash = url.split('/').any(|name| name == TRASH);
                if std::mem::replace(&mut was_in_trash, is_in_trash) != is_in_trash {
                    chores.finish()?;
                }
                chores.add(url, origin)
            }
        },
        |url, removed| match removed {
            Removed::DatedFolder => removal.remove_within(url),
            removed => tell(url, removed),
        },
    )
}

/// Removing an entry. One with dates is looked at just before, as it may have changed since a
/// listing showed it.
#[derive(Deserialize, Serialize)]
pub struct Removal {
    access: Access,
    period: Period,
    force: bool,
    skip_trash: bool,
    dry_run: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq)]
pub enum Origin {
    Required,
    /// It may be missing.
    Optional,
    /// A folder's listing has selected it by its date. It may be gone by now.
    Listed,
}

#[derive(Deserialize, Serialize)]
pub enum Removed {
    Deleted,
    Trashed(String),
    WouldDelete,
    Nothing,
    /// A folder's own date says nothing of what is in it, so it stays and is searched.
    DatedFolder,
}

impl Chore for Removal {
    type Item = Origin;
    type Outcome = Removed;

    fn run(&self, url: &str, origin: &Origin) -> Result<Removed> {
        match self.remove_if_selected(url, *origin) {
            Err(error) if error.kind == ErrorKind::NotFound && *origin != Origin::Required => {
                Ok(Removed::Nothing)
            }
            removed => removed,
        }
    }

    fn has_changed(removed: &Removed) -> bool {
        matches!(removed, Removed::Deleted | Removed::Trashed(_))
    }
}

impl Removal {
    /// Whether a listing's word is enough to leave an entry alone.
    fn passes_over(&self, url: &str, status: &Status) -> bool {
        status.kind == EntryKind::File && matches!(self.period.includes(url, status), Ok(false))
    }

    fn remove_if_selected(&self, url: &str, origin: Origin) -> Result<Removed> {
        if self.period.is_all() {
            return self.remove(url, self.force);
        }
        let status = match storage::get_status(&self.access.place(url)) {
            // With a grant to list only the folder, its listing has to do.
            Err(error) if error.kind == ErrorKind::Denied && origin == Origin::Listed => {
                return self.remove(url, false);
            }
            status => status?,
        };
        match status.kind {
            EntryKind::Directory => Ok(Removed::DatedFolder),
            EntryKind::File if self.period.includes(url, &status)? => self.remove(url, false),
            _ => Ok(Removed::Nothing),
        }
    }

    fn remove(&self, url: &str, is_recursive: bool) -> Result<Removed> {
        let at = self.access.place(url);
        if !self.dry_run {
            let trash = storage::delete(&at, is_recursive, !self.skip_trash)?;
            return Ok(trash.map_or(Removed::Deleted, Removed::Trashed));
        }
        storage::probe(&at, Verb::Delete, false)?;
        let is_folder = storage::get_status(&at)?.kind == EntryKind::Directory;
        if is_folder && !is_recursive && Entries::open(&self.access, url)?.read()?.is_some() {
            return Err(Error::invalid(
                format!("{url} is a folder that is not empty"),
                "Empty it first, or ask for a recursive delete.",
            ));
        }
        Ok(Removed::WouldDelete)
    }

    fn remove_within(&self, folder: &str) -> Result<()> {
        let search = |chores: &mut Chores<Self>| {
            files::walk(&self.access, folder, &mut |found| {
                match found.status.kind {
                    EntryKind::File if !self.passes_over(found.url, found.status) => {
                        chores.add(found.url.into(), Origin::Listed)?;
                    }
                    EntryKind::Directory if !self.force => job::count("folders-not-entered", 1),
                    _ => {}
                }
                // What was just moved to the trash must not be met there again and deleted for good.
                Ok(self.force && files::base_name(found.url) != TRASH)
            })
        };
        self.spread(search, |url, _, removed| tell(url, removed?))
    }
}

fn tell(url: &str, removed: Removed) -> Result<()> {
    let (result, trash) = match removed {
        Removed::Deleted => ("deleted", None),
        Removed::Trashed(trash) => ("trashed", Some(trash)),
        Removed::WouldDelete => ("would-delete", None),
        Removed::Nothing | Removed::DatedFolder => return Ok(()),
    };
    messages::emit(&json!({"path": url, "result": result, "trash": trash}), None)
}
