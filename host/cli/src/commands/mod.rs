//! The commands.

mod cat;
mod plugin;
mod run;
mod suggest;
mod unzip;
mod write;
mod zip;

use clap::{Args, Subcommand, ValueEnum};
use howdah_runtime::Step;
use serde::Serialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::print::{Format, field};
use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Run a pipeline
    Run(run::Run),
    /// Write standard input to a file
    Write(write::Write),
    /// Print files
    Cat(cat::Cat),
    /// Unpack, list or test a ZIP archive
    Unzip(unzip::Unzip),
    /// Pack files and folders into a ZIP archive
    Zip(zip::Zip),
    /// List values for one setting of an operation
    Suggest(suggest::Suggest),
    /// List and describe plugins
    #[command(subcommand)]
    Plugin(plugin::Plugin),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        match self {
            Self::Run(command) => command.run(session).await,
            Self::Write(command) => command.run(session).await,
            Self::Cat(command) => command.run(session).await,
            Self::Unzip(command) => command.run(session).await,
            Self::Zip(command) => command.run(session).await,
            Self::Suggest(command) => command.run(session).await,
            Self::Plugin(command) => command.run(session).await,
        }
    }
}

/// What to do when a file exists.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Action {
    Overwrite,
    Append,
    Ignore,
    Error,
}

/// Parses `NAME=VALUE`.
fn name_and_value(typed: &str) -> Result<(String, String), &'static str> {
    typed
        .split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

/// The settings that every storage step takes.
#[derive(Args)]
struct Access {
    /// The configured store to use, where a URL names no host or several stores hold it
    #[arg(long, value_name = "NAME")]
    store: Option<String>,
    /// Act as this user, as a Hadoop proxy user does
    #[arg(long, value_name = "USER")]
    impersonate: Option<String>,
}

impl Access {
    fn step(&self, uses: &str, mut settings: Value) -> Step {
        settings["store"] = self.store.clone().into();
        settings["impersonate"] = self.impersonate.clone().into();
        Step::new(uses, settings)
    }
}

/// A file that was written as asked needs no word.
fn only_if_left_out() -> Format {
    Box::new(|header| {
        let result = field(header, "result");
        matches!(&*result, "ignored" | "skipped")
            .then(|| format!("{result} {}", field(header, "filename")))
    })
}
