//! `howdah unzip`.

use clap::Args;
use howdah_runtime::{Error, Verb};
use serde_json::json;

use super::{Access, Action};
use crate::failure::Failure;
use crate::paths::{self, Source};
use crate::print::{Format, by_fields, field, json_lines};
use crate::session::Session;

#[derive(Args)]
pub struct Unzip {
    /// The archive, or a pattern. Without --to, --list or --test its files go to standard output
    archive: String,
    /// Unpack into this folder
    #[arg(long, value_name = "DIR", group = "mode")]
    to: Option<String>,
    /// List the files
    #[arg(short, long, group = "mode")]
    list: bool,
    /// Unpack and check the files, and keep nothing
    #[arg(short, long, group = "mode")]
    test: bool,
    /// Only the files that match, as in '*.csv' or 'data/**'
    #[arg(long, value_name = "PATTERN")]
    filter: Option<String>,
    /// What to do if a file exists; with overwrite the last of two equal names wins
    #[arg(long, value_enum, ignore_case = true, default_value_t = Action::Error)]
    action: Action,
    /// Each file's exact mode: 640, rw-r----- or u=rw,g=r
    #[arg(long, value_name = "MODE", allow_hyphen_values = true, requires = "to")]
    permissions: Option<String>,
    /// The environment variable that holds the password
    #[arg(long, value_name = "VAR")]
    password_env: Option<String>,
    /// The character set of names that declare none, as in Shift_JIS or cp866
    #[arg(long, value_name = "NAME")]
    name_encoding: Option<String>,
    /// Let a pattern or the filter match nothing
    #[arg(long)]
    allow_empty: bool,
    /// The most entries that an archive may have [default: 2000000]
    #[arg(long, value_name = "N")]
    max_entries: Option<u64>,
    /// The most that an archive may unpack to [default: 1TiB]
    #[arg(long, value_name = "SIZE")]
    max_total_size: Option<String>,
    /// The most that an archive may grow by [default: 1100, from 1 GiB on]
    #[arg(long, value_name = "N")]
    max_ratio: Option<u64>,
    #[command(flatten)]
    access: Access,
}

impl Unzip {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let archive = Source::new(&self.archive)?;
        let password = self.password_env.map(|name| {
            std::env::var(&name).map_err(|_| {
                Error::invalid(format!("the environment variable {name} is not set"))
                    .fix("Set it to the password.")
            })
        });
        let (directory, file) = archive.split();
        let settings = json!({
            "directory": directory,
            "file": file,
            "file-filter": self.filter,
            "password": password.transpose()?,
            "name-encoding": self.name_encoding,
            "allow-empty": self.allow_empty,
            "max-entries": self.max_entries,
            "max-total-size": self.max_total_size,
            "max-ratio": self.max_ratio,
        });
        let (operation, format) = match (self.list, self.test, &self.to) {
            (true, ..) => ("zip-reader.list", listing()),
            (_, true, _) => ("zip-reader.test", verdict()),
            (.., Some(_)) => ("zip-reader", super::only_if_left_out()),
            _ => ("zip-reader", json_lines()),
        };
        let mut steps = vec![self.access.step(operation, settings)];
        let mut grants = vec![archive.grant(&[Verb::Read, Verb::List], false)];
        if let Some(folder) = &self.to {
            let folder = paths::location(folder)?;
            grants.push(paths::tree_grant(
                &folder,
                &[Verb::Create, Verb::Overwrite, Verb::Append, Verb::Chmod],
            ));
            let settings = json!({
                "directory": folder.to_string(),
                "file-action": self.action,
                "permissions": self.permissions,
                "replace-own-files": true,
                "output-for-each-file": true,
            });
            steps.push(self.access.step("writer", settings));
        }
        session.show(self.access.command(session, steps, grants), format).await
    }
}

fn listing() -> Format {
    by_fields(|header| {
        let [length, method, modified, name] =
            ["content-length", "method", "last-modified", "content-location"]
                .map(|name| field(header, name));
        Some(format!("{length:>12}  {method:<9}  {modified:<20}  {name}"))
    })
}

fn verdict() -> Format {
    by_fields(|header| {
        let [archive, files, bytes] = ["archive", "files", "bytes"].map(|name| field(header, name));
        Some(format!("{archive}: {files} files, {bytes} bytes, no errors"))
    })
}
