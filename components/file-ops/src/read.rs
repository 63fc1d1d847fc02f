//! `file-ops.read`: a message for each file.

use howdah_sdk::files::{self, Access, Found, Wildcards};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, EntryKind, File};
use howdah_sdk::{Operation, OperationKind, Result, Verb, job};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// A location or a list of them. Each may be a pattern.
    path: OneOrMany,
    /// Reads the files in a folder and all its folders. Otherwise a folder is an error.
    #[serde(default)]
    recursive: bool,
    #[serde(flatten)]
    wildcards: Wildcards,
    #[serde(flatten)]
    access: Access,
}

impl Settings {
    fn paths(&self) -> &[String] {
        match &self.path {
            OneOrMany::One(path) => std::slice::from_ref(path),
            OneOrMany::Many(paths) => paths,
        }
    }
}

pub struct Read;

impl Operation for Read {
    const NAME: &str = "read";
    const SUMMARY: &str = "Emits each file as a message, with its URL as `content-location`";
    const KIND: OperationKind = OperationKind::Source;
    const VERBS: &[Verb] = &[Verb::Read, Verb::List];
    type Settings = Settings;

    fn probe(settings: &Settings, computed: &[String]) -> Result<()> {
        settings
            .paths()
            .iter()
            .try_for_each(|path| settings.access.probe(path, Verb::Read, true, computed))
    }

    fn run() -> Result<()> {
        messages::for_each(|message, settings: Settings| {
            let reading = Reading { message, settings: &settings };
            settings.paths().iter().try_for_each(|path| reading.or_report(reading.source(path)))
        })
    }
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
        let Settings { access, wildcards, recursive, .. } = self.settings;
        let Some(pattern) =
            wildcards.pattern(access, "", path, self.message.is_computed("path"))?
        else {
            let url = access.resolve(path)?;
            let is_tree = *recursive
                && storage::get_status(&access.place(&url))?.kind == EntryKind::Directory;
            let name = files::base_name(&url);
            return if is_tree { self.tree(&url, name) } else { self.file(&url, name) };
        };
        wildcards.expand(access, &pattern, &mut |found| match found.status.kind {
            EntryKind::Directory if *recursive => {
                self.tree(found.url, found.relative).map(|()| true)
            }
            _ => self.found(&found, found.relative),
        })
    }

    fn tree(&self, url: &str, name: &str) -> Result<()> {
        files::walk(&self.settings.access, url, &mut |found| {
            self.found(&found, &files::join(name, found.relative)).map(|_| true)
        })
    }

    /// Answers whether the entry is a file.
    fn found(&self, found: &Found, relative: &str) -> Result<bool> {
        match found.file_status(&self.settings.access) {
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
        let file = File::open(&self.settings.access.place(url))?;
        let mut header = json!({"content-location": url, "relative-path": relative, "content-length": file.length()});
        if let Some(time) =
            file.modified().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok())
        {
            header["last-modified"] = time.to_string().into();
        }
        messages::emit(&header, Some(file.read(0, file.length())))
    }
}
