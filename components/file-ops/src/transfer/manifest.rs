//! What planning, copying and committing tell one another. All of it is JSON, so the three can
//! run in different processes.

use howdah_sdk::files::Access;
use howdah_sdk::storage::Status;
use howdah_sdk::{Error, Result, Source};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to do with a file that is at the target already.
#[derive(Clone, Copy, Default, Deserialize, Serialize, PartialEq, Eq)]
pub enum OnExisting {
    #[default]
    Fail,
    Skip,
    /// Copy if the content differs.
    Update,
    /// Copy if the length differs or the source is newer.
    UpdateByTime,
    Overwrite,
}

/// Something of the source's that the target gets too.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Preserve {
    Replication,
    BlockSize,
    User,
    Group,
    Permission,
    ChecksumType,
    Acl,
    Xattr,
    Times,
}

/// How each file of a transfer is treated.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Rules {
    pub access: Access,
    pub skips_trash: bool,
    pub on_existing: OnExisting,
    pub preserve: Vec<Preserve>,
    pub mode: Option<u16>,
    pub block_size: Option<u64>,
    pub replication: Option<u32>,
    /// For each map.
    pub bytes_per_second: Option<f64>,
    pub ignores_failures: bool,
    pub is_dry_run: bool,
    /// Each source is deleted once its copy is verified.
    pub is_move: bool,
    /// Whether a tally has an event for each file.
    pub keeps_events: bool,
}

impl Rules {
    pub fn preserves(&self, what: Preserve) -> bool {
        self.preserve.contains(&what)
    }
}

/// A file or folder to copy.
#[derive(Deserialize, Serialize)]
pub struct Item {
    pub source: String,
    pub target: String,
    pub facts: Facts,
    pub existing: Option<Existing>,
}

/// Of a source.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Facts {
    pub length: u64,
    pub mode: Option<u16>,
    pub modified: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accessed: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replication: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_size: Option<u64>,
}

impl Facts {
    /// Beyond the first three, only those that are to be preserved.
    pub fn of(status: &Status, rules: &Rules) -> Self {
        let keeps = |what| rules.preserves(what);
        Self {
            length: status.length,
            mode: status.mode,
            modified: status.modified,
            accessed: status.accessed.filter(|_| keeps(Preserve::Times)),
            owner: keeps(Preserve::User).then(|| status.owner.clone()).flatten(),
            group: keeps(Preserve::Group).then(|| status.group.clone()).flatten(),
            replication: status
                .replication
                .filter(|count| *count > 0 && keeps(Preserve::Replication)),
            block_size: status.block_size.filter(|size| {
                *size > 0 && (keeps(Preserve::BlockSize) || keeps(Preserve::ChecksumType))
            }),
        }
    }
}

/// Of a file at the target.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Existing {
    /// `None` if the target may not be listed.
    pub length: Option<u64>,
    pub modified: Option<i64>,
    pub block_size: Option<u64>,
}

impl Existing {
    pub fn of(status: &Status) -> Self {
        Self {
            length: Some(status.length),
            modified: status.modified,
            block_size: status.block_size,
        }
    }
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Copied,
    Skipped,
    Deleted,
    Failed,
}

#[derive(Deserialize, Serialize)]
pub struct Event {
    pub result: Fate,
    pub source: Option<String>,
    pub target: String,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Counts {
    pub copied: u64,
    pub skipped: u64,
    pub deleted: u64,
    pub failed: u64,
    /// Of the files that were copied.
    pub bytes: u64,
}

/// What became of some files.
#[derive(Default, Deserialize, Serialize)]
pub struct Tally {
    pub counts: Counts,
    /// Whether something failed that was not to be ignored.
    pub is_spoilt: bool,
    pub events: Vec<Event>,
}

impl Tally {
    pub fn note(&mut self, rules: &Rules, event: Event) {
        let counts = &mut self.counts;
        match event.result {
            Fate::Copied => {
                (counts.copied, counts.bytes) = (counts.copied + 1, counts.bytes + event.bytes)
            }
            Fate::Skipped => counts.skipped += 1,
            Fate::Deleted => counts.deleted += 1,
            Fate::Failed => counts.failed += 1,
        }
        if rules.keeps_events {
            self.events.push(event);
        }
    }

    /// As in Hadoop, only a source that cannot be read can be ignored.
    pub fn note_failure(
        &mut self,
        rules: &Rules,
        source: &str,
        target: &str,
        error: &Error,
        is_of_source: bool,
    ) -> Result<()> {
        if rules.ignores_failures && is_of_source {
            howdah_sdk::messages::discard(error);
        } else {
            self.is_spoilt = true;
            howdah_sdk::messages::report(error)?;
        }
        let message = Some(error.message.clone());
        self.note(
            rules,
            Event {
                result: Fate::Failed,
                source: Some(source.into()),
                target: target.into(),
                bytes: 0,
                message,
            },
        );
        Ok(())
    }
}

/// What is left to do once every file is copied, in order.
#[derive(Deserialize, Serialize)]
pub enum Finishing {
    /// With the number of files that go with it.
    Delete(String, u64),
    Folder(Item),
}

/// The last piece of a plan. Its body holds [`Finishing`] lines.
#[derive(Default, Deserialize, Serialize)]
pub struct Ending {
    pub rules: Rules,
    pub maps: Option<u32>,
    pub batches: u64,
    /// Of the planning itself.
    pub tally: Tally,
    /// Whether some folder of the source could not be listed.
    pub is_incomplete: bool,
    pub max_delete: Option<u64>,
    pub staged_folder: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "piece", rename_all = "lowercase")]
pub enum Piece {
    /// Its body holds [`Item`] lines.
    Batch {
        rules: Rules,
        is_heavy: bool,
    },
    /// Of one batch.
    Tally(Tally),
    End(Ending),
}

/// Takes the pieces of a transfer, each with its body.
pub type Next<'a> = dyn FnMut(Piece, Option<Source>) -> Result<()> + 'a;
