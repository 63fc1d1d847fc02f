//! `howdah zip`.

use clap::Args;
use howdah_runtime::Verb;
use serde_json::json;

use super::{Access, Action, cat};
use crate::failure::Failure;
use crate::paths;
use crate::session::Session;

#[derive(Args)]
pub struct Zip {
    /// The archive to write
    archive: String,
    /// Files, folders or patterns. Each is stored under its own last name
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// What to do if the archive exists; append adds entries to it
    #[arg(long, value_enum, ignore_case = true, default_value_t = Action::Error)]
    action: Action,
    /// A folder inside the archive that holds every entry
    #[arg(long, value_name = "FOLDER")]
    base_directory: Option<String>,
    /// From 0, which stores, to 9, which is the smallest and the slowest [default: 6]
    #[arg(long)]
    level: Option<u32>,
    /// The archive's exact mode: 640, rw-r----- or u=rw,g=r
    #[arg(long, value_name = "MODE", allow_hyphen_values = true)]
    permissions: Option<String>,
    /// Let a pattern match nothing
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    access: Access,
}

impl Zip {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let at = paths::location(&self.archive)?;
        let (read, mut grants) =
            cat::read_step(&self.sources, true, self.allow_empty, &self.access)?;
        grants.push(paths::file_grant(
            &at,
            &[Verb::Create, Verb::Overwrite, Verb::Append, Verb::Read],
        ));
        let settings = json!({
            "file": at.to_string(),
            "file-action": self.action,
            "base-directory": self.base_directory,
            "level": self.level,
            "permissions": self.permissions,
        });
        let job =
            self.access.command(session, [read, self.access.step("zip-writer", settings)], grants);
        session.show(job, super::only_if_left_out()).await
    }
}
