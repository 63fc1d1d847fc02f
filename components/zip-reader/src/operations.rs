//! `read`, `list` and `test`.

use howdah_sdk::messages::{self, Ticket};
use howdah_sdk::tasks::{self, InFlight, Task, Work};
use howdah_sdk::{Error, ErrorKind, Operation, OperationKind, Result, Verb, files, job, pipe};
use serde::Serialize;
use serde_json::{Value, json};

use crate::archive::{Archive, Member};
use crate::settings::Settings;
use crate::{decompress, extract};

macro_rules! operation {
    ($type:ident, $name:literal, $summary:literal, $handle:ident) => {
        pub struct $type;

        impl Operation for $type {
            const NAME: &str = $name;
            const SUMMARY: &str = $summary;
            const KIND: OperationKind = OperationKind::Source;
            const VERBS: &[Verb] = &[Verb::Read, Verb::List];
            const EXECUTE_ONLY: bool = true;
            type Settings = Settings;

            fn probe(settings: &Settings, computed: &[String]) -> Result<()> {
                settings.probe(computed)
            }

            fn suggest(setting: &str, chosen: &str) -> Result<Vec<String>> {
                files::suggest(setting, chosen)
            }

            fn run() -> Result<()> {
                for_each_archive($handle)
            }

            fn run_task(work: Work) -> Result<Value> {
                tasks::reply(extract::run_batch(work)?)
            }
        }
    };
}

operation!(
    Read,
    "read",
    "Emits each file of a ZIP archive as a message, in the archive's order",
    read
);
operation!(List, "list", "Describes each file of a ZIP archive, reading only its directory", list);
operation!(Test, "test", "Unpacks and checks each file of a ZIP archive, and keeps nothing", test);

/// An archive that fails does not keep the others of a pattern from being read.
fn for_each_archive(handle: fn(&Archive, &Settings, &Ticket) -> Result<()>) -> Result<()> {
    messages::for_each(|message, settings: Settings| {
        let (urls, ticket) = (settings.archives(message)?, &message.ticket);
        let mut is_unmatched =
            !settings.file_filter.is_everything() && !settings.wildcards.allow_empty;
        for url in &urls {
            let matches = Archive::open(url.clone(), &settings, ticket)
                .and_then(|archive| handle(&archive, &settings, ticket).map(|()| archive.matches));
            is_unmatched &= matches!(matches, Ok(0));
            matches.map(drop).or_else(|error| ticket.report(&error))?;
        }
        match urls.first() {
            Some(url) if is_unmatched => Err(Error::new(
                ErrorKind::NotFound,
                format!("no entry of {url} matches {}", settings.file_filter.as_str()),
                "Check the filter, or set allow-empty if that is no error.",
            )),
            _ => Ok(()),
        }
    })
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Header<'a> {
    content_location: &'a str,
    archive: &'a str,
    content_length: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_modified: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission: Option<String>,
}

fn header<'a>(archive: &'a Archive, member: &'a Member) -> Header<'a> {
    let modified = member.modified.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    Header {
        content_location: &member.name,
        archive: &archive.url,
        content_length: member.layout.length,
        last_modified: modified.map(|time| time.to_string()),
        permission: archive.private_mode.map(|mode| format!("{:03o}", mode | 0o600)),
    }
}

fn read(archive: &Archive, settings: &Settings, _: &Ticket) -> Result<()> {
    job::expect(0, archive.members.iter().map(|member| member.layout.length).sum());
    for batch in extract::batches(&archive.members) {
        let (bodies, sources): (Vec<_>, Vec<_>) = batch.iter().map(|_| pipe()).unzip();
        // A body carries its own failure, so nobody needs to wait for the task.
        extract::spawn(archive, batch, settings, bodies)?;
        for (member, source) in batch.iter().zip(sources) {
            messages::emit(&header(archive, member), Some(source))?;
        }
    }
    Ok(())
}

fn list(archive: &Archive, _: &Settings, _: &Ticket) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Details<'a> {
        #[serde(flatten)]
        header: Header<'a>,
        compressed_length: u64,
        method: &'a str,
        crc32: String,
        encrypted: bool,
    }
    archive.members.iter().try_for_each(|member| {
        let details = Details {
            header: header(archive, member),
            compressed_length: member.layout.compressed_length,
            method: decompress::method_name(member.layout.method).unwrap_or("unsupported"),
            crc32: format!("{:08x}", member.layout.crc32),
            encrypted: member.layout.flags & zip_format::ENCRYPTED != 0,
        };
        messages::emit(&details, None)
    })
}

fn test(archive: &Archive, settings: &Settings, ticket: &Ticket) -> Result<()> {
    let mut failed = archive.matches - archive.members.len();
    let mut finish = |((), task): ((), Task)| {
        let faults: Vec<Error> = tasks::join(task)?;
        failed += faults.len();
        faults.iter().try_for_each(|fault| ticket.report(fault))
    };
    let mut testing = InFlight::new(job::cores());
    for batch in extract::batches(&archive.members) {
        testing.pop_if_full().map_or(Ok(()), &mut finish)?;
        testing.push((), extract::spawn(archive, batch, settings, Vec::new())?);
    }
    std::iter::from_fn(|| testing.pop()).try_for_each(finish)?;
    let bytes: u64 = archive.members.iter().map(|member| member.layout.length).sum();
    let summary =
        json!({"archive": archive.url, "files": archive.matches, "failed": failed, "bytes": bytes});
    messages::emit(&summary, None)
}
