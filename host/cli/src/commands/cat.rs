//! `howdah cat`.

use clap::Args;
use howdah_runtime::{PathGrant, Result, Step, Verb};
use serde_json::json;

use super::{Access, Sources};
use crate::failure::Failure;
use crate::print::json_lines;
use crate::session::Session;

#[derive(Args)]
pub struct Cat {
    /// Files or patterns
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// Let a pattern match nothing
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    access: Access,
}

impl Cat {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        self.access.check_used(&self.urls)?;
        let (step, grants) = read_step(&self.urls, false, self.allow_empty, &self.access)?;
        session.show(self.access.command(session, [step], grants), json_lines()).await
    }
}

/// A step that reads what was typed, and the grants that it needs.
pub(super) fn read_step(
    typed: &[String],
    recursive: bool,
    allow_empty: bool,
    access: &Access,
) -> Result<(Step, Vec<PathGrant>)> {
    let sources = Sources::new(typed)?;
    let settings =
        json!({"path": sources.urls(), "recursive": recursive, "allow-empty": allow_empty});
    Ok((
        access.step("file-ops.read", settings),
        sources.grants(&[Verb::Read, Verb::List], recursive),
    ))
}
