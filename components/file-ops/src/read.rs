//! `read`: a message for each file.

use howdah_sdk::files::{self, Entries, Found, Located};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, EntryKind, File};
use howdah_sdk::{Result, job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::paths::{Lookup, Paths, probes_its_paths};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    #[serde(flatten)]
    paths: Paths,
    /// Reads the files in a folder and all its folders. Otherwise a folder is an error.
    #[serde(default)]
    recursive: bool,
}

probes_its_paths!(Settings);

crate::operation!(
    Read(Settings),
    "read",
    "Emits each file as a message, with its URL as `content-location`",
    [Read, List],
    read
);

fn read(message: &Message, settings: &Settings) -> Result<()> {
    let reading = Reading { message, settings };
    settings
        .paths
        .path
        .as_slice()
        .iter()
        .try_for_each(|path| reading.or_report(reading.source(path)))
}

struct Reading<'a> {
    message: &'a Message,
    settings: &'a Settings,
}

impl Reading<'_> {
    /// A file that fails does not keep the others from being read.
    fn or_report(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| self.message.ticket.report(&error))
    }

    fn source(&self, path: &str) -> Result<()> {
        let (Lookup { access, wildcards }, recursive) =
            (&self.settings.paths.lookup, self.settings.recursive);
        match wildcards.locate(access, "", path, self.message.is_computed("path"))? {
            Located::One(url)
                if recursive
                    && storage::get_kind(&access.place(&url))? == Some(EntryKind::Directory) =>
            {
                self.tree(&url, files::base_name(&url))
            }
            Located::One(url) => self.file(&url, files::base_name(&url)),
            Located::Many(pattern) => {
                pattern.expand(access, &mut |found| match found.status.kind {
                    EntryKind::Directory if recursive => {
                        self.tree(found.url, found.relative).map(|()| true)
                    }
                    _ => self.found(&found, found.relative),
                })
            }
        }
    }

    fn tree(&self, url: &str, name: &str) -> Result<()> {
        let (mut entries, mut is_empty) = (Entries::open(self.settings.paths.access(), url)?, true);
        while let Some(entry) = entries.read()? {
            let (url, relative) = (files::join(url, &entry.name), files::join(name, &entry.name));
            is_empty = false;
            match entry.status.kind {
                EntryKind::Directory => self.tree(&url, &relative)?,
                _ => drop(self.found(
                    &Found { url: &url, relative: &relative, status: &entry.status },
                    &relative,
                )?),
            }
        }
        job::count("empty-folders-passed-over", is_empty.into());
        Ok(())
    }

    /// Answers whether the entry is a file.
    fn found(&self, found: &Found, relative: &str) -> Result<bool> {
        match found.file_status(self.settings.paths.access()) {
            Ok(None) => {
                job::count("links-passed-over", u64::from(found.status.kind == EntryKind::Other));
                Ok(false)
            }
            status => {
                self.or_report(status.and_then(|_| self.file(found.url, relative))).map(|()| true)
            }
        }
    }

    fn file(&self, url: &str, relative: &str) -> Result<()> {
        let file = File::open(&self.settings.paths.access().place(url))?;
        let status = file.get_status();
        let mut header = json!({"content-location": url, "relative-path": relative, "content-length": status.length});
        if let Some(time) =
            status.modified.and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok())
        {
            header["last-modified"] = time.to_string().into();
        }
        if let Some(mode) = status.mode {
            header["permission"] = format!("{mode:03o}").into();
        }
        messages::emit(&header, Some(file.read(0, status.length)))
    }
}
