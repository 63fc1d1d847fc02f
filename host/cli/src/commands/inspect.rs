//! `howdah ls`, `stat`, `count`, `checksum`, `home` and `login`.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::sync::LazyLock;

use clap::{ArgAction, Args};
use howdah_runtime::{Header, Pipeline, Verb};
use indicatif::HumanBytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Dates, Targets};
use crate::failure::Failure;
use crate::paths;
use crate::print::{Format, by_fields, field, printable};
use crate::session::Session;
use crate::table::Table;

const STATUS_COLUMNS: &str = "<><<><";

/// `-h` is Hadoop's here, so help keeps only its long flag.
#[derive(Args, Clone, Copy)]
struct Sizes {
    /// Show sizes as in 1.50 GiB
    #[arg(short = 'h', long)]
    human_readable: bool,
    /// Print help
    #[arg(long = "help", action = ArgAction::Help)]
    _help: Option<bool>,
}

impl Sizes {
    fn show(self, header: &Header, name: &str) -> String {
        match header.get(name).and_then(Value::as_u64) {
            Some(bytes) if self.human_readable => HumanBytes(bytes).to_string(),
            Some(bytes) => bytes.to_string(),
            None => "none".into(),
        }
    }
}

/// What is shown of a status. A type of its own, since a listing may have millions.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    path: Text<'a>,
    r#type: &'a str,
    length: u64,
    permission: Option<&'a str>,
    owner: Option<Text<'a>>,
    group: Option<Text<'a>>,
    modification_time: Option<i64>,
    replication: Option<u32>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Status<'_> {
    /// `drwxr-xr-x`.
    fn symbolic_mode(&self) -> impl Iterator<Item = char> {
        let kind = match self.r#type {
            "directory" => 'd',
            "file" => '-',
            _ => '?',
        };
        let mode = self.permission.and_then(|digits| u32::from_str_radix(digits, 8).ok());
        let letter = move |(index, letter): (usize, char)| match mode {
            None => '?',
            Some(mode) if index == 8 && mode & 0o1001 == 0o1001 => 't',
            Some(mode) if index == 8 && mode & 0o1000 != 0 => 'T',
            Some(mode) if mode & (0o400 >> index) != 0 => letter,
            Some(_) => '-',
        };
        std::iter::once(kind).chain("rwxrwxrwx".char_indices().map(letter))
    }
}

fn status_row(sizes: Sizes) -> Format {
    // Finding the zone takes a millisecond, which passes while the job starts.
    let finding = std::thread::spawn(TimeZone::system);
    let zone = LazyLock::new(|| finding.join().unwrap_or(TimeZone::UTC));
    Box::new(move |json| {
        let status: Status = serde_json::from_str(json).ok()?;
        let time = status.modification_time.and_then(|ms| Timestamp::from_millisecond(ms).ok());
        let time = time.map(|time| zone.to_datetime(time).strftime("%F %R"));
        let replication = status.replication.filter(|_| status.r#type != "directory");
        let mut row = String::with_capacity(json.len());
        row.extend(status.symbolic_mode());
        add_cell(&mut row, replication);
        for name in [&status.owner, &status.group] {
            add_cell(&mut row, name.as_ref().map(|name| printable(&name.0)));
        }
        match sizes.human_readable {
            true => add_cell(&mut row, Some(HumanBytes(status.length))),
            false => add_cell(&mut row, Some(status.length)),
        }
        add_cell(&mut row, time);
        add_cell(&mut row, Some(printable(&status.path.0)));
        Some(row)
    })
}

fn add_cell(row: &mut String, value: Option<impl Display>) {
    // Writing to a string cannot fail.
    let _ = match value {
        Some(value) => write!(row, "\t{value}"),
        None => row.write_str("\t-"),
    };
}

#[derive(Args)]
#[command(disable_help_flag = true, mut_arg("urls", |urls| urls.required(false).default_value(".")))]
pub struct List {
    #[command(flatten)]
    targets: Targets,
    /// List the folders within too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Show a folder itself, not what is in it
    #[arg(short, conflicts_with_all = ["recursive", "file_filter", "kind", "since", "before"])]
    directory: bool,
    /// Show only the URLs
    #[arg(short = 'C')]
    only_paths: bool,
    /// Only the entries that match, as in '*.csv'
    #[arg(long, alias = "filter", value_name = "PATTERN")]
    file_filter: Option<String>,
    /// Only this type: file or directory
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[command(flatten)]
    dates: Dates,
    #[command(flatten)]
    sizes: Sizes,
}

impl List {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let settings = json!({"recursive": self.recursive, "file-filter": self.file_filter, "type": self.kind});
        let (operation, settings) = if self.directory {
            ("status", json!({}))
        } else {
            ("list", self.dates.add_to(settings))
        };
        let job = self.targets.job(session, operation, settings, &[Verb::List])?;
        if self.only_paths {
            return session
                .show_each(job, by_fields(|header| Some(field(header, "path").into())), None)
                .await;
        }
        session.show_each(job, status_row(self.sizes), Some(Table::new(STATUS_COLUMNS))).await
    }
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Stat {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    sizes: Sizes,
}

impl Stat {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let job = self.targets.job(session, "status", json!({}), &[Verb::List])?;
        session.show_each(job, status_row(self.sizes), Some(Table::new(STATUS_COLUMNS))).await
    }
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Count {
    #[command(flatten)]
    targets: Targets,
    /// Put the quota and the space quota first, each with what remains of it
    #[arg(short, long)]
    quotas: bool,
    #[command(flatten)]
    sizes: Sizes,
}

impl Count {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let job = self.targets.job(session, "summary", json!({}), &[Verb::List])?;
        let Self { quotas, sizes, .. } = self;
        let format: Format = by_fields(move |header| {
            let number = |name| header.get(name).and_then(Value::as_i64).unwrap_or(-1);
            let quota = |name, used: i64| match number(name) {
                ..0 => "none\tinf\t".into(),
                quota => format!("{quota}\t{}\t", quota - used),
            };
            let (folders, files) = (number("directoryCount"), number("fileCount"));
            let limits =
                quota("quota", folders + files) + &quota("spaceQuota", number("spaceConsumed"));
            let limits = if quotas { &limits } else { "" };
            Some(format!(
                "{limits}{folders}\t{files}\t{}\t{}",
                sizes.show(header, "length"),
                field(header, "path")
            ))
        });
        session
            .show_each(job, format, Some(Table::new(if quotas { ">>>>>>>" } else { ">>>" })))
            .await
    }
}

#[derive(Args)]
pub struct Checksum {
    #[command(flatten)]
    targets: Targets,
    /// COMPOSITE-CRC32C or SHA-256, instead of what Hadoop prints
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,
}

impl Checksum {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let settings = json!({"algorithm": self.algorithm.as_deref().map(str::to_uppercase)});
        let job = self.targets.job(session, "checksum", settings, &[Verb::Read, Verb::List])?;
        let format: Format = by_fields(|header| {
            Some(["path", "algorithm", "bytes"].map(|name| field(header, name)).join("\t"))
        });
        session.show_each(job, format, None).await
    }
}

/// What `home` and `login` ask about.
#[derive(Args)]
pub struct Server {
    /// Any location on the server [default: --store, else hdfs:///]
    url: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Server {
    pub async fn home(self, session: &Session) -> Result<(), Failure> {
        self.ask(session, "file-ops.home", by_fields(|header| Some(field(header, "path").into())))
            .await
    }

    pub async fn login(self, session: &Session) -> Result<(), Failure> {
        let format: Format = by_fields(|header| {
            Some(format!(
                "logged in as {} ({})",
                field(header, "user"),
                field(header, "authentication")
            ))
        });
        self.ask(session, "file-ops.login", format).await
    }

    async fn ask(self, session: &Session, operation: &str, format: Format) -> Result<(), Failure> {
        let Some(typed) = self.url.as_deref().or(self.access.store.is_none().then_some("hdfs:///"))
        else {
            return session
                .show(session.job(Pipeline::of([self.access.step(operation, json!({}))])), format)
                .await;
        };
        let at = paths::location(typed)?;
        let step = self.access.step(operation, json!({"path": at.to_string()}));
        let grant = paths::tree_grant(&at, &[Verb::List, Verb::Read]);
        session.show(self.access.command(session, [step], [grant]), format).await
    }
}
