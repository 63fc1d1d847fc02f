//! `howdah ls`, `stat`, `count`, `checksum`, `home` and `login`.

use clap::{ArgAction, Args};
use howdah_runtime::{Header, Pipeline, Verb};
use indicatif::HumanBytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{Access, Dates, Targets};
use crate::failure::Failure;
use crate::paths;
use crate::print::{Format, field};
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

/// `drwxr-xr-x`.
fn symbolic_mode(header: &Header) -> String {
    let kind = match &*field(header, "type") {
        "directory" => 'd',
        "file" => '-',
        _ => '?',
    };
    let mode = u32::from_str_radix(&field(header, "permission"), 8).ok();
    let letter = |(index, letter): (usize, char)| match mode {
        None => '?',
        Some(mode) if index == 8 && mode & 0o1000 != 0 => {
            if mode & 1 != 0 {
                't'
            } else {
                'T'
            }
        }
        Some(mode) if mode & (0o400 >> index) != 0 => letter,
        Some(_) => '-',
    };
    std::iter::once(kind).chain("rwxrwxrwx".char_indices().map(letter)).collect()
}

fn status_row(sizes: Sizes) -> Format {
    let zone = TimeZone::system();
    Box::new(move |header| {
        let millis = header.get("modificationTime").and_then(Value::as_i64);
        let time = millis.and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let time =
            time.map_or("-".into(), |time| zone.to_datetime(time).strftime("%F %R").to_string());
        let [replication, owner, group, path] =
            ["replication", "owner", "group", "path"].map(|name| field(header, name));
        let (mode, size) = (symbolic_mode(header), sizes.show(header, "length"));
        let replication = if mode.starts_with('d') { "-" } else { &replication };
        Some(format!("{mode}\t{replication}\t{owner}\t{group}\t{size}\t{time}\t{path}"))
    })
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
                .show_each(job, Box::new(|header| Some(field(header, "path").into())), None)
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
        let format: Format = Box::new(move |header| {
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
        let format: Format = Box::new(|header| {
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
        self.ask(session, "file-ops.home", Box::new(|header| Some(field(header, "path").into())))
            .await
    }

    pub async fn login(self, session: &Session) -> Result<(), Failure> {
        let format: Format = Box::new(|header| {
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
