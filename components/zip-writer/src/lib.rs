//! The ZIP writer: packs its input into one archive, deflating entries in parallel.

mod archive;
mod deflate;
mod parts;

use howdah_sdk::destination::{Destination, FileAction, Outcome, Written};
use howdah_sdk::messages::{self, Header, Message, Ticket};
use howdah_sdk::storage::{Appender, Condition, File, NewMode, Place};
use howdah_sdk::tasks::Work;
use howdah_sdk::{Error, ErrorKind, Operation, OperationKind, Result, Verb, files};
use schemars::JsonSchema;
use serde::Deserialize;

use self::archive::Archive;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Settings {
    #[serde(flatten)]
    destination: Destination,
    /// What to do when the archive exists. `append` writes it anew with the new entries after its
    /// own, so it needs the verbs `read`, `append` and `overwrite`.
    #[serde(default)]
    file_action: FileAction,
    /// A folder inside the archive that holds every entry.
    base_directory: Option<String>,
    /// From 0, which stores, to 9, which is the smallest and the slowest.
    #[serde(default = "default_level")]
    #[schemars(range(max = 9))]
    level: u32,
    /// Writes an archive even if there is no message. Otherwise that is `skipped`.
    #[serde(default)]
    write_empty_file: bool,
}

fn default_level() -> u32 {
    6
}

struct Write;

impl Operation for Write {
    const NAME: &str = "write";
    const SUMMARY: &str =
        "Packs all messages into one ZIP archive, each named by its `content-location`";
    const KIND: OperationKind = OperationKind::Aggregate;
    const VERBS: &[Verb] = &[Verb::Create, Verb::Overwrite, Verb::Append, Verb::Read, Verb::List];
    type Settings = Settings;

    fn probe(settings: &Settings, computed: &[String]) -> Result<()> {
        settings.destination.probe(computed)
    }

    fn suggest(setting: &str, chosen: &str) -> Result<Vec<String>> {
        files::suggest(setting, chosen)
    }

    fn run() -> Result<()> {
        let outcome = messages::step_settings().and_then(|settings| write(&settings));
        outcome.or_else(|error| messages::report(&error))?;
        // What is left belongs to an archive that was ignored or has failed.
        while let Some(message) = messages::next()? {
            Ticket::done(message.ticket);
        }
        Ok(())
    }

    fn run_task(work: Work) -> Result<serde_json::Value> {
        deflate::run(work)
    }
}

howdah_sdk::plugin!(Write);

fn write(settings: &Settings) -> Result<()> {
    let url = settings.destination.url()?;
    let first = messages::next()?;
    let original = first.as_ref().map_or_else(Header::new, |message| message.header.clone());
    let outcome = match first {
        None if !settings.write_empty_file => (Outcome::Skipped, 0),
        first => pack(&url, first, settings)?,
    };
    messages::emit(&Written::new(url, outcome, original), None)
}

fn pack(url: &str, mut next: Option<Message>, settings: &Settings) -> Result<(Outcome, u64)> {
    let at = settings.destination.access().place(url);
    let (action, old) = match settings.file_action {
        FileAction::Append if files::exists(&at)? => {
            (FileAction::Overwrite, Some(File::open(&at)?))
        }
        FileAction::Append => (FileAction::Error, None),
        action => (action, None),
    };
    // Keeps a second writer from adding to the same old archive, where the store can.
    let held = old.as_ref().map(|_| Appender::open(&at)).transpose()?;
    let replace = if old.is_some() { Condition::Replace } else { Condition::ReplaceOthers };
    // Unless it is given a mode, the archive is no more open than any file in it.
    let ceiling_of = |message: &Message| message.permission().map(|mode| mode | 0o711);
    let (mode, mut ceiling) = (settings.destination.mode(), next.as_ref().and_then(ceiling_of));
    let (outcome, bytes) =
        action.upload(&at, replace, NewMode::choose(mode, ceiling), |upload| {
            let base_directory = settings.base_directory.as_deref().unwrap_or_default();
            let mut archive = Archive::start(upload, old.as_ref(), settings.level)
                .map_err(|error| error.within(url))?;
            let mut add_all = || {
                while let Some(message) = next.take() {
                    match message.text("content-location") {
                        // The archive lies in a folder that is being packed.
                        Some(source) if source == url => Ticket::done(message.ticket),
                        _ => {
                            let before = ceiling.unwrap_or(0o777);
                            let now = before & ceiling_of(&message).unwrap_or(0o777);
                            // Only who may read matters, and few files differ in that.
                            if mode.is_none() && (before ^ now) & 0o044 != 0 {
                                archive.upload.narrow(now)?;
                                ceiling = Some(now);
                            }
                            archive.add(message, base_directory)?;
                        }
                    }
                    next = messages::next()?;
                }
                Ok(())
            };
            add_all()
                .and_then(|()| archive.finish())
                .map_err(|error: Error| error.within(format_args!("{url} was not written")))?;
            match (&old, &held) {
                (Some(old), Some(held))
                    if held.landed()? != old.length() || is_replaced(&at, old) =>
                {
                    Err(Error::new(
                        ErrorKind::Busy,
                        format!("another writer changed {url} meanwhile"),
                        "Try again.",
                    ))
                }
                _ => Ok(()),
            }
        })?;
    Ok((if old.is_some() { Outcome::Appended } else { outcome }, bytes))
}

/// For stores on which an appender keeps nobody out. Where it does, the file cannot be opened.
fn is_replaced(at: &Place, old: &File) -> bool {
    File::open(at).is_ok_and(|now| now.length() != old.length())
}
