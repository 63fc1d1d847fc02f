//! `distcp`, whole and as its three parts, with Hadoop DistCp's layout rules.

use std::collections::BTreeMap;

use howdah_sdk::files::Access;
use howdah_sdk::messages::{self, Message, Ticket};
use howdah_sdk::storage::{self, EntryKind};
use howdah_sdk::tasks::Work;
use howdah_sdk::{Error, ErrorKind, Operation, OperationKind, Result, Verb, job};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chores::AT_ONCE;
use crate::operation;
use crate::paths::{Lookup, OneOrMany};
use crate::transfer::{
    self, Layout, Maps, OnExisting, Piece, Preserve, Report, Rules, Strategy, Transfer,
};

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum UpdateType {
    #[default]
    Update,
    Overwrite,
    Skip,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Reporting {
    /// Gets a file with a line for each file that was skipped, deleted or failed.
    log_dir: Option<String>,
    /// Logs the files that were copied too.
    #[serde(default)]
    verbose: bool,
    /// Emits a message for each file, before the totals.
    #[serde(default)]
    output_messages: bool,
}

impl Reporting {
    fn report(&self, access: &Access) -> Report {
        let log_folder = self.log_dir.clone().map(|folder| (access.clone(), folder));
        Report { emits_events: self.output_messages, log_folder, is_verbose: self.verbose }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// Files, folders or patterns, in any stores.
    sources: OneOrMany,
    /// Made if it is missing.
    destination: String,
    /// `update` copies what is missing or differs in content, `overwrite` everything; under both a
    /// folder's contents go into the destination. `skip` copies what is missing, and puts a
    /// folder itself into a destination that exists.
    #[serde(default)]
    update_type: UpdateType,
    /// For `update`, takes files of equal length as equal unless the source is newer.
    #[serde(default)]
    skip_crc_check: bool,
    /// Deletes what the sources lack, into the trash where there is one. Nothing is deleted if
    /// a source has no files (unless `allow-empty`) or could not be listed in full.
    #[serde(default)]
    delete: bool,
    /// Has `delete` delete for good, even where the cluster has a trash.
    #[serde(default)]
    skip_trash: bool,
    /// If more files than this would be deleted, none is, and the step fails.
    max_delete: Option<u64>,
    /// Regular expressions. A source whose whole URL matches one is neither copied nor deleted.
    #[serde(default)]
    filters: Vec<String>,
    /// What the copies keep of their sources.
    #[serde(default)]
    preserve: Vec<Preserve>,
    /// Counts a source that cannot be read as failed, and goes on.
    #[serde(default)]
    ignore_failures: bool,
    /// How many files are copied at once; -1 chooses.
    #[serde(default = "automatic")]
    #[schemars(range(min = -1))]
    maps: i64,
    /// `dynamic` hands batches out while the listing goes on; `uniformsize` lists everything
    /// first, and gives each map an equal share.
    #[serde(default)]
    strategy: Strategy,
    /// MiB a second for each map; -1 is no cap.
    #[serde(default = "no_cap")]
    bandwidth: f64,
    /// The destination appears whole or not at all. It must not exist, and its store must rename
    /// folders in one step.
    #[serde(default)]
    atomic: bool,
    /// For `atomic`, the folder to stage in. By default the destination's own.
    tmp: Option<String>,
    /// Fails if the destination exists.
    #[serde(default)]
    require_new_destination: bool,
    /// Only counts what would be copied and deleted.
    #[serde(default)]
    dry_run: bool,
    /// Hadoop's `ssl-client.xml` for WebHDFS, on the machine that runs the job. Not for tenants.
    ssl_config: Option<String>,
    /// Hadoop properties. `dfs.replication` and `dfs.blocksize` apply; any other gets a warning.
    #[serde(default)]
    properties: BTreeMap<String, Value>,
    #[serde(flatten)]
    reporting: Reporting,
    #[serde(flatten)]
    lookup: Lookup,
}

fn automatic() -> i64 {
    -1
}

fn no_cap() -> f64 {
    -1.0
}

impl Settings {
    fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        let lookup = self.lookup();
        lookup.probe(&self.sources, verb, computed)?;
        lookup.access.probe(&self.destination, Verb::Create, true, computed)
    }

    fn lookup(&self) -> Lookup {
        let mut access = self.lookup.access.clone();
        access.ssl_config = self.ssl_config.clone();
        Lookup { access, wildcards: self.lookup.wildcards }
    }

    fn rules(&self, access: &Access) -> Result<Rules> {
        if self.bandwidth <= 0.0 && self.bandwidth != -1.0 {
            return Err(Error::invalid(
                "`bandwidth` must be above 0",
                "Give MiB a second, or -1 for no cap.",
            ));
        }
        let mut rules = Rules {
            access: access.clone(),
            on_existing: match self.update_type {
                UpdateType::Update if self.skip_crc_check => OnExisting::UpdateByTime,
                UpdateType::Update => OnExisting::Update,
                UpdateType::Overwrite => OnExisting::Overwrite,
                UpdateType::Skip => OnExisting::Skip,
            },
            skips_trash: self.skip_trash,
            preserve: self.preserve.clone(),
            bytes_per_second: (self.bandwidth > 0.0).then_some(self.bandwidth * 1024.0 * 1024.0),
            ignores_failures: self.ignore_failures,
            is_dry_run: self.dry_run || job::validating(),
            keeps_events: self.reporting.report(access).wants_events(),
            ..Rules::default()
        };
        for (key, value) in &self.properties {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
            let bad =
                || Error::invalid(format!("{key} cannot be `{text}`"), "Give a whole number.");
            match key.as_str() {
                "dfs.replication" => {
                    rules.replication = Some(text.trim().parse().map_err(|_| bad())?)
                }
                "dfs.blocksize" | "dfs.block.size" => {
                    rules.block_size = Some(hadoop_size(text.trim()).ok_or_else(bad)?)
                }
                // The value is left out, since it may be a key.
                _ => job::log(
                    job::Level::Warning,
                    &format!("the property {key} means nothing here, and is ignored"),
                ),
            }
        }
        Ok(rules)
    }

    fn transfer(&self, message: &Message) -> Result<Transfer> {
        let lookup = self.lookup();
        let (mut rules, destination) =
            (self.rules(&lookup.access)?, lookup.access.resolve(&self.destination)?);
        if self.delete && self.update_type == UpdateType::Skip {
            return Err(Error::invalid(
                "`delete` needs the update type update or overwrite",
                "Add one of them.",
            ));
        }
        let maps = u32::try_from(self.maps).ok().map(|maps| maps.max(1));
        let sources = lookup.sources(
            &self.sources,
            message.is_computed("sources"),
            maps.unwrap_or(AT_ONCE),
        )?;
        let present = storage::get_kind(&lookup.access.place(&destination))?;
        if present.is_some() && (self.atomic || self.require_new_destination) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{destination} already exists"),
                "Choose a new destination.",
            ));
        }
        let (has_folder, merges) = (
            sources.iter().any(|(_, status)| status.kind == EntryKind::Directory),
            self.update_type != UpdateType::Skip,
        );
        let layout = match (sources.len(), present) {
            (1, None | Some(EntryKind::File)) if !has_folder => Layout::AsDestination,
            (_, Some(EntryKind::File | EntryKind::Other)) => {
                return Err(Error::invalid(
                    format!("{destination} is a file, where a folder is needed"),
                    "Name a folder.",
                ));
            }
            _ if merges && has_folder => Layout::Contents,
            (1, None) => Layout::AsDestination,
            _ => Layout::ByName,
        };
        if layout == Layout::AsDestination && present.is_some() && !merges {
            rules.on_existing = OnExisting::Overwrite;
        }
        if self.delete && layout != Layout::Contents {
            job::log(job::Level::Warning, "no source is a folder, so nothing is deleted");
        }
        let filter = |pattern: &String| {
            regex_lite::Regex::new(&format!("^(?:{})$", pattern.trim())).map_err(|fault| {
                Error::invalid(
                    format!("the filter `{pattern}` is not usable: {fault}"),
                    "Correct it.",
                )
            })
        };
        Ok(Transfer {
            sources,
            destination,
            layout,
            rules,
            filters: self.filters.iter().map(filter).collect::<Result<_>>()?,
            // With only files as sources there is no folder for the destination to mirror.
            deletes: self.delete && layout == Layout::Contents,
            allows_empty: lookup.wildcards.allow_empty,
            max_delete: self.max_delete,
            is_atomic: self.atomic,
            staging_folder: self.tmp.clone(),
            strategy: self.strategy,
            maps,
            ..Transfer::default()
        })
    }
}

/// `128m`: Hadoop's suffixes are powers of 1024.
fn hadoop_size(text: &str) -> Option<u64> {
    let power = text.chars().last().and_then(|last| "kmgt".find(last));
    let number: u64 = text[..text.len() - usize::from(power.is_some())].parse().ok()?;
    number.checked_mul(1 << power.map_or(0, |power| 10 * (power + 1)))
}

operation!(
    Distcp(Settings),
    "distcp",
    "Copies or synchronises trees between any two stores",
    [Read, List, Create, Overwrite, Delete, Chmod, Chown],
    distcp
);

fn distcp(message: &Message, settings: &Settings) -> Result<()> {
    messages::emit(
        &settings.transfer(message)?.run(settings.reporting.report(&settings.lookup().access))?,
        None,
    )
}

operation!(
    Plan(Settings),
    "distcp-plan",
    "The first part of distcp: makes the folders, and emits the batches and the end of the plan",
    [Read, List, Create],
    plan
);

fn plan(message: &Message, settings: &Settings) -> Result<()> {
    settings.transfer(message)?.plan(&mut |piece, body| messages::emit(&piece, body))
}

fn piece_of(message: &mut Message) -> Result<Piece> {
    let header = std::mem::take(&mut message.header);
    serde_json::from_value(header.into()).map_err(|fault| {
        Error::invalid(
            format!("the message is no part of a plan: {fault}"),
            "Put distcp-plan before this step.",
        )
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct BatchSettings {
    /// How many batches are copied at once; -1 chooses.
    #[serde(default = "automatic")]
    #[schemars(range(min = -1))]
    maps: i64,
}

pub struct Batch;

impl Operation for Batch {
    const NAME: &str = "distcp-batch";
    const SUMMARY: &str = "The second part of distcp: copies each batch and emits its tally. A batch can be run twice";
    const KIND: OperationKind = OperationKind::Aggregate;
    const VERBS: &[Verb] = &[Verb::Read, Verb::Create, Verb::Overwrite, Verb::Chmod, Verb::Chown];
    type Settings = BatchSettings;

    fn run() -> Result<()> {
        let mut maps =
            Maps::new(u32::try_from(messages::step_settings::<BatchSettings>()?.maps).ok());
        let emit = &mut |piece, body| messages::emit(&piece, body);
        while let Some(mut message) = messages::next()? {
            maps.take(piece_of(&mut message)?, message.body, emit)?;
            Ticket::done(message.ticket);
        }
        maps.finish(emit)
    }

    fn run_task(work: Work) -> Result<Value> {
        crate::run_task(work)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CommitSettings {
    #[serde(flatten)]
    reporting: Reporting,
    #[serde(flatten)]
    access: Access,
}

pub struct Commit;

impl Operation for Commit {
    const NAME: &str = "distcp-commit";
    const SUMMARY: &str = "The last part of distcp: given every tally and the end of the plan, deletes, finishes the folders and gives the totals";
    const KIND: OperationKind = OperationKind::Aggregate;
    const VERBS: &[Verb] = &[Verb::Create, Verb::Read, Verb::Delete, Verb::Chmod, Verb::Chown];
    type Settings = CommitSettings;

    fn run() -> Result<()> {
        let settings: CommitSettings = messages::step_settings()?;
        let mut commit = transfer::Commit::new(settings.reporting.report(&settings.access));
        while let Some(mut message) = messages::next()? {
            commit.take(piece_of(&mut message)?, message.body)?;
            Ticket::done(message.ticket);
        }
        messages::emit(&commit.finish()?, None)
    }

    fn run_task(work: Work) -> Result<Value> {
        crate::run_task(work)
    }
}
