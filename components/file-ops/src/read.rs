//! `read`: a message for each file.

use howdah_sdk::files::{self, Ahead, Entries, Found, Located};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, Entry, EntryKind, File};
use howdah_sdk::{Error, Result, job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::paths::{Lookup, Paths, probes_its_paths};

/// Files are opened this many at a time, which costs the round trips of one.
const AT_ONCE: usize = 32;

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
    let mut reading = Reading { message, settings, ahead: Ahead::default(), due: Vec::new() };
    for path in settings.paths.path.as_slice() {
        reading.source(path).or_else(|error| reading.report(&error))?;
    }
    reading.emit_due()
}

/// All permissions of the owner, and of each class that may enter a folder of this mode.
fn reach(mode: Option<u16>) -> u16 {
    0o700 | ((mode.unwrap_or(0o777) & 0o011) * 7)
}

struct Reading<'a> {
    message: &'a Message,
    settings: &'a Settings,
    ahead: Ahead,
    due: Vec<Due>,
}

/// A file that is found and not yet opened.
struct Due {
    url: String,
    relative: String,
    /// The permissions that the folders on the way leave to it.
    ceiling: u16,
}

impl Reading<'_> {
    /// A file that fails does not keep the others from being read.
    fn report(&mut self, error: &Error) -> Result<()> {
        self.emit_due()?;
        self.message.ticket.report(error)
    }

    fn source(&mut self, path: &str) -> Result<()> {
        let Settings { paths, recursive } = self.settings;
        let Lookup { access, wildcards } = &paths.lookup;
        match wildcards.locate(access, "", path, self.message.is_computed("path"))? {
            Located::One(url)
                if *recursive
                    && storage::get_kind(&access.place(&url))? == Some(EntryKind::Directory) =>
            {
                let mode = storage::get_status(&access.place(&url))?.mode;
                self.tree(&url, files::base_name(&url), reach(mode))
            }
            Located::One(url) => self.file(&url, files::base_name(&url), 0o777),
            Located::Many(pattern) => {
                pattern.expand(access, &mut |found| match found.status.kind {
                    EntryKind::Directory if *recursive => {
                        self.tree(found.url, found.relative, reach(found.status.mode))?;
                        Ok(true)
                    }
                    _ => self.found(&found, 0o777),
                })
            }
        }
    }

    fn tree(&mut self, folder: &str, name: &str, ceiling: u16) -> Result<()> {
        let access = self.settings.paths.access();
        let (mut entries, mut is_empty) = (Entries::of(self.ahead.open(access, folder)?), true);
        while let Some(Entry { name: own, status }) = entries.read()? {
            let (url, relative) = (files::join(folder, &own), files::join(name, &own));
            is_empty = false;
            if status.kind == EntryKind::Directory {
                for next in entries.next_folders() {
                    self.ahead.fetch(access, files::join(folder, &next.name));
                }
                self.tree(&url, &relative, ceiling & reach(status.mode))?;
            } else {
                self.found(&Found { url: &url, relative: &relative, status: &status }, ceiling)?;
            }
        }
        job::count("empty-folders-passed-over", is_empty.into());
        Ok(())
    }

    /// Answers whether the entry is a file.
    fn found(&mut self, found: &Found, ceiling: u16) -> Result<bool> {
        match found.file_status(self.settings.paths.access()) {
            Ok(None) => {
                job::count("links-passed-over", u64::from(found.status.kind == EntryKind::Other));
                Ok(false)
            }
            Ok(Some(_)) => self.file(found.url, found.relative, ceiling).map(|()| true),
            Err(error) => self.report(&error).map(|()| true),
        }
    }

    fn file(&mut self, url: &str, relative: &str, ceiling: u16) -> Result<()> {
        self.due.push(Due { url: url.into(), relative: relative.into(), ceiling });
        if self.due.len() < AT_ONCE { Ok(()) } else { self.emit_due() }
    }

    fn emit_due(&mut self) -> Result<()> {
        let (due, access) = (std::mem::take(&mut self.due), self.settings.paths.access());
        let places: Vec<_> = due.iter().map(|file| access.place(&file.url)).collect();
        due.iter().zip(File::open_all(&places)).try_for_each(|(due, file)| {
            file.and_then(|file| emit(due, &file))
                .or_else(|error| self.message.ticket.report(&error))
        })
    }
}

fn emit(Due { url, relative, ceiling }: &Due, file: &File) -> Result<()> {
    let status = file.get_status();
    let mut header = json!({"content-location": url, "relative-path": relative, "content-length": status.length});
    if let Some(time) = status.modified.and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()) {
        header["last-modified"] = time.to_string().into();
    }
    if let Some(mode) = status.mode {
        header["permission"] = format!("{:03o}", mode & ceiling).into();
    }
    messages::emit(&header, Some(file.read(0, status.length)))
}
