//! File operations between any two stores.

mod attributes;
mod checksum;
mod chores;
mod copy;
mod dates;
mod delete;
mod distcp;
mod inspect;
mod moving;
mod paths;
mod read;
mod statuses;
mod transfer;

use howdah_sdk::Result;
use howdah_sdk::tasks::{self, Work};

use self::chores::serve;

/// Declares an operation that calls `$handle` with each message and its settings. The settings
/// have a `probe` of their own.
macro_rules! operation {
    ($type:ident($settings:ty), $name:literal, $summary:literal, [$($verb:ident),*], $handle:expr) => {
        pub struct $type;

        impl howdah_sdk::Operation for $type {
            const NAME: &str = $name;
            const SUMMARY: &str = $summary;
            const KIND: howdah_sdk::OperationKind = howdah_sdk::OperationKind::Source;
            const VERBS: &[howdah_sdk::Verb] = &[$(howdah_sdk::Verb::$verb),*];
            type Settings = $settings;

            fn probe(settings: &$settings, computed: &[String]) -> howdah_sdk::Result<()> {
                settings.probe(Self::VERBS[0], computed)
            }

            fn run() -> howdah_sdk::Result<()> {
                howdah_sdk::messages::for_each(|message, settings: $settings| $handle(&*message, &settings))
            }

            fn run_task(work: howdah_sdk::tasks::Work) -> howdah_sdk::Result<serde_json::Value> {
                $crate::run_task(work)
            }
        }
    };
}
use operation;

/// A task is a chore, or else a batch of a transfer.
fn run_task(work: Work) -> Result<serde_json::Value> {
    let kinds = [
        serve::<paths::Look>,
        serve::<attributes::Change>,
        serve::<attributes::MakeFolder>,
        serve::<checksum::Summing>,
        serve::<delete::Removal>,
        serve::<inspect::Counting>,
        serve::<moving::Rename>,
        serve::<moving::Carry>,
        serve::<transfer::Finish>,
        serve::<transfer::StrayCheck>,
        serve::<transfer::TargetLook>,
    ];
    let served = kinds.iter().find_map(|serve| serve(&work));
    served.unwrap_or_else(|| tasks::reply(transfer::copy_batch(work)?))
}

howdah_sdk::plugin!(
    read::Read,
    copy::Copy,
    distcp::Distcp,
    distcp::Plan,
    distcp::Batch,
    distcp::Commit,
    moving::Move,
    delete::Delete,
    attributes::Mkdir,
    attributes::SetPermissions,
    attributes::Chown,
    inspect::Stat,
    inspect::List,
    inspect::Summary,
    checksum::Checksum,
    inspect::Home,
    inspect::Login,
);
