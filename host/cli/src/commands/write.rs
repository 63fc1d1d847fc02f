//! `howdah write`.

use clap::Args;
use howdah_runtime::{Error, Verb};
use serde_json::json;

use super::Action;
use crate::failure::Failure;
use crate::paths;
use crate::session::Session;

#[derive(Args)]
pub struct Write {
    /// The file. Missing folders are made
    url: String,
    /// What to do if it exists
    #[arg(long, value_enum, ignore_case = true, default_value_t = Action::Overwrite)]
    action: Action,
    /// Its exact mode: 640, rw-r----- or u=rw,g=r
    #[arg(long, value_name = "MODE", allow_hyphen_values = true)]
    permissions: Option<String>,
    /// Take the input as UTF-8 text and write it in this character set
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Further tries after a lost connection. The input is then spooled first
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The pause before each further try, as in 500ms or 5s
    #[arg(long, value_name = "TIME")]
    retry_interval: Option<String>,
    /// Push to the server after each N KiB, or with 0 after every chunk
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    flush_kb: Option<i64>,
    #[command(flatten)]
    access: super::Access,
}

impl Write {
    /// `put - URL`.
    pub(super) fn for_put(
        url: String,
        overwrite: bool,
        permissions: Option<String>,
        access: super::Access,
    ) -> Self {
        let action = if overwrite { Action::Overwrite } else { Action::Error };
        Self {
            url,
            action,
            permissions,
            access,
            encoding: None,
            retries: None,
            retry_interval: None,
            flush_kb: None,
        }
    }

    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        self.access.check_used([&self.url])?;
        let at = paths::location(&self.url)?;
        if self.url.ends_with('/') {
            return Err(Error::is_folder(&self.url).into());
        }
        let settings = json!({
            "file": at.to_string(),
            "file-action": self.action,
            "permissions": self.permissions,
            "encoding": self.encoding,
            "retries": self.retries,
            "retry-interval": self.retry_interval,
            "flush-interval-kb": self.flush_kb,
            "write-empty-file": true,
        });
        let grant = paths::file_grant(
            &at,
            &[Verb::Create, Verb::Overwrite, Verb::Append, Verb::Read, Verb::Chmod],
        );
        let job = self.access.command(session, [self.access.step("writer", settings)], [grant]);
        session.show(job.input(session.signals.stdin()), super::only_if_left_out()).await
    }
}
