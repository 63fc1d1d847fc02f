//! `delete`.

use howdah_sdk::files::{self, Entries};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, EntryKind};
use howdah_sdk::{Error, ErrorKind, Result, Verb, job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::dates::{Dates, Period};
use crate::paths::{Paths, probes_its_paths};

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
    let period = settings.dates.period()?;
    settings.paths.for_each(message, |url| {
        let outcome = if period.is_all() {
            settings.remove(url, settings.force)
        } else {
            settings.remove_by_date(url, period)
        };
        match outcome {
            Err(error)
                if error.kind == ErrorKind::NotFound
                    && settings.paths.lookup.wildcards.allow_empty =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    })
}

impl Settings {
    fn remove(&self, url: &str, is_recursive: bool) -> Result<()> {
        let access = self.paths.access();
        if !self.dry_run {
            let trash = storage::delete(&access.place(url), is_recursive, !self.skip_trash)?;
            return messages::emit(
                &json!({"path": url, "result": if trash.is_some() { "trashed" } else { "deleted" }, "trash": trash}),
                None,
            );
        }
        storage::probe(&access.place(url), Verb::Delete, false)?;
        let is_folder = storage::get_status(&access.place(url))?.kind == EntryKind::Directory;
        if is_folder && !is_recursive && Entries::open(access, url)?.read()?.is_some() {
            return Err(Error::invalid(
                format!("{url} is a folder that is not empty"),
                "Empty it first, or ask for a recursive delete.",
            ));
        }
        messages::emit(&json!({"path": url, "result": "would-delete", "trash": null}), None)
    }

    /// A folder's own date says nothing of what is in it, so folders stay.
    fn remove_by_date(&self, url: &str, period: Period) -> Result<()> {
        let access = self.paths.access();
        let consider = |url: &str, status: &storage::Status| {
            let is_selected = status.kind == EntryKind::File && period.includes(url, status)?;
            if is_selected { self.remove(url, false) } else { Ok(()) }
        };
        match storage::get_status(&access.place(url))? {
            status if status.kind != EntryKind::Directory => consider(url, &status),
            // What was just moved to the trash must not be met there again and deleted for good.
            _ => files::walk(access, url, &mut |found| {
                let is_folder = found.status.kind == EntryKind::Directory;
                job::count("folders-not-entered", u64::from(is_folder && !self.force));
                consider(found.url, found.status)
                    .map(|()| self.force && files::base_name(found.url) != ".Trash")
            }),
        }
    }
}
