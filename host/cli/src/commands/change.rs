//! `howdah rm`, `mkdir`, `chmod` and `chown`.

use clap::Args;
use howdah_runtime::{Result, Verb};
use serde_json::json;

use super::{Access, Dates, Targets};
use crate::failure::Failure;
use crate::paths;
use crate::print::{Format, by_fields, field};
use crate::session::Session;

fn silence() -> Format {
    Box::new(|_| None)
}

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    targets: Targets,
    /// Delete folders that are not empty
    #[arg(short = 'r', short_alias = 'R', long, alias = "recursive")]
    force: bool,
    /// Pass over what does not exist
    #[arg(short = 'f')]
    ignore_missing: bool,
    /// Delete for good, even where the cluster has a trash; also -skipTrash
    #[arg(long)]
    skip_trash: bool,
    /// Only say what would be deleted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    dates: Dates,
}

impl Remove {
    pub async fn run(mut self, session: &Session) -> Result<(), Failure> {
        self.targets.allow_empty |= self.ignore_missing;
        let settings =
            json!({"force": self.force, "skip-trash": self.skip_trash, "dry-run": self.dry_run});
        let job = self.targets.job(
            session,
            "delete",
            self.dates.add_to(settings),
            &[Verb::Delete, Verb::List],
        )?;
        let format: Format = by_fields(|header| {
            let path = field(header, "path");
            Some(match &*field(header, "result") {
                "trashed" => format!("moved {path} to the trash at {}", field(header, "trash")),
                result => format!("{} {path}", result.replace('-', " ")),
            })
        });
        session.show_each(job, format, None).await
    }
}

#[derive(Args)]
pub struct Mkdir {
    /// Folders. One that exists is no error
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// Make missing parents, as is done anyway
    #[arg(short, long = "parents")]
    _parents: bool,
    /// A new folder's exact mode: 750, rwxr-x--- or u=rwx,g=rx
    #[arg(short = 'm', long, value_name = "MODE", allow_hyphen_values = true)]
    permissions: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Mkdir {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        self.access.check_used(&self.urls)?;
        let folders =
            self.urls.iter().map(|typed| paths::location(typed)).collect::<Result<Vec<_>>>()?;
        let urls: Vec<_> = folders.iter().map(ToString::to_string).collect();
        let step = self
            .access
            .step("file-ops.mkdir", json!({"path": urls, "permissions": self.permissions}));
        let grants = folders.iter().map(|folder| paths::file_grant(folder, &[Verb::Create]));
        session.show(self.access.command(session, [step], grants), silence()).await
    }
}

#[derive(Args)]
pub struct Chmod {
    /// 640, rw-r-----, u=rw,g=r or a change such as g+w
    #[arg(allow_hyphen_values = true)]
    mode: String,
    #[command(flatten)]
    targets: Targets,
    /// Change all within a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

impl Chmod {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let settings = json!({"permissions": self.mode, "recursive": self.recursive});
        let job =
            self.targets.job(session, "set-permissions", settings, &[Verb::Chmod, Verb::List])?;
        session.show_each(job, silence(), None).await
    }
}

#[derive(Args)]
pub struct Chown {
    /// USER, USER:GROUP or :GROUP
    owner: String,
    #[command(flatten)]
    targets: Targets,
    /// Change all within a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

impl Chown {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let (owner, group) = self.owner.split_once(':').unwrap_or((&self.owner, ""));
        let [owner, group] = [owner, group].map(|name| Some(name).filter(|name| !name.is_empty()));
        let settings = json!({"owner": owner, "group": group, "recursive": self.recursive});
        let job = self.targets.job(session, "chown", settings, &[Verb::Chown, Verb::List])?;
        session.show_each(job, silence(), None).await
    }
}
