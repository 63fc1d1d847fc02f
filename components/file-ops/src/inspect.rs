//! `status`, `list`, `summary`, `home` and `login`.

use howdah_sdk::files::{self, Access, Entries};
use howdah_sdk::filter::Filter;
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, EntryKind, File, Status};
use howdah_sdk::{ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chores::Chore;
use crate::dates::Dates;
use crate::operation;
use crate::paths::{Paths, probes_its_paths};
use crate::statuses::{Statuses, Type};

probes_its_paths!(Statuses);

operation!(Stat(Statuses), "status", "Describes each file or folder", [List], status);

fn status(message: &Message, statuses: &Statuses) -> Result<()> {
    statuses.for_each(message, |url, status, give| give(url, status))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ListSettings {
    #[serde(flatten)]
    statuses: Statuses,
    /// Lists the folders within too.
    #[serde(default)]
    recursive: bool,
    /// The entries to give. With no `/` it is tried on the last name at any depth, otherwise on
    /// the path from the listed folder.
    #[serde(default)]
    file_filter: Filter,
    /// Only entries of this type.
    r#type: Option<Type>,
    #[serde(flatten)]
    dates: Dates,
}

impl ListSettings {
    fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        self.statuses.probe(verb, computed)
    }
}

operation!(
    List(ListSettings),
    "list",
    "Describes each entry of a folder. With dates it gives only files",
    [List],
    list
);

fn list(message: &Message, settings: &ListSettings) -> Result<()> {
    let (access, period) = (settings.statuses.paths.access(), settings.dates.period()?);
    settings.statuses.for_each(message, |url, status, give| {
        let mut offer = |url: &str, relative: &str, status: &Status| {
            // An old folder can hold new files, and the next step may be a delete.
            let is_selected = settings.r#type.is_none_or(|wanted| wanted == status.kind.into())
                && settings.file_filter.selects(relative)
                && (period.is_all()
                    || (status.kind == EntryKind::File && period.includes(url, status)?));
            if is_selected { give(url, status) } else { Ok(()) }
        };
        if status.kind != EntryKind::Directory {
            return offer(url, files::base_name(url), status);
        }
        files::walk(access, url, &mut |found| {
            offer(found.url, found.relative, found.status).map(|()| settings.recursive)
        })
    })
}

operation!(
    Summary(Paths),
    "summary",
    "Counts the folders, files and bytes of a tree",
    [List],
    summary
);

fn summary(message: &Message, paths: &Paths) -> Result<()> {
    let counting = Counting(paths.access().clone());
    paths.spread(
        message,
        &counting,
        |chores, url, _| chores.add(url, ()),
        |url, counted| {
            let walk =
                || add_up(paths.access(), url, &storage::get_status(&paths.access().place(url))?);
            messages::emit(&counted.map_or_else(walk, Ok)?, None)
        },
    )
}

/// Getting a summary, unless that takes a walk: many at once would need too much memory.
#[derive(Deserialize, Serialize)]
pub struct Counting(Access);

impl Chore for Counting {
    type Item = ();
    type Outcome = Option<Value>;

    fn run(&self, url: &str, (): &()) -> Result<Option<Value>> {
        let at = self.0.place(url);
        if let Some(summary) = storage::get_summary(&at)? {
            return Ok(Some(summary_document(url, &summary)));
        }
        let status = storage::get_status(&at)?;
        (status.kind != EntryKind::Directory).then(|| add_up(&self.0, url, &status)).transpose()
    }
}

fn summary_document(url: &str, summary: &storage::Summary) -> Value {
    let or_minus_one = |quota: Option<u64>| quota.map_or(-1, |quota| quota as i64);
    json!({
        "path": url,
        "directoryCount": summary.directories,
        "fileCount": summary.files,
        "length": summary.length,
        "quota": or_minus_one(summary.quota),
        "spaceConsumed": summary.space_consumed,
        "spaceQuota": or_minus_one(summary.space_quota),
    })
}

fn add_up(access: &Access, url: &str, top: &Status) -> Result<Value> {
    let mut summary = storage::Summary {
        directories: 0,
        files: 0,
        length: 0,
        quota: None,
        space_consumed: 0,
        space_quota: None,
    };
    let mut add = |status: &Status| {
        summary.directories += u64::from(status.kind == EntryKind::Directory);
        summary.files += u64::from(status.kind == EntryKind::File);
        summary.length += status.length;
        summary.space_consumed += status.length * u64::from(status.replication.unwrap_or(1));
        status.kind == EntryKind::Directory
    };
    if add(top) {
        files::walk(access, url, &mut |found| Ok(add(found.status)))?;
    }
    Ok(summary_document(url, &summary))
}

#[derive(Deserialize, JsonSchema)]
pub struct StoreSettings {
    /// Any location in the store. By default the user's home in `store`.
    path: Option<String>,
    #[serde(flatten)]
    access: Access,
}

impl StoreSettings {
    fn location(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn probe(&self, _: Verb, computed: &[String]) -> Result<()> {
        if computed.is_empty() {
            storage::login(&self.access.place(self.location())).map(drop)
        } else {
            Ok(())
        }
    }
}

operation!(
    Home(StoreSettings),
    "home",
    "Gives the user's home folder in a store",
    [List, Read, Create],
    home
);

fn home(_: &Message, settings: &StoreSettings) -> Result<()> {
    messages::emit(
        &json!({"path": storage::home(&settings.access.place(settings.location()))?}),
        None,
    )
}

operation!(
    Login(StoreSettings),
    "login",
    "Checks a store's credentials. Later steps use the same connection",
    [List, Read, Create],
    login
);

fn login(_: &Message, settings: &StoreSettings) -> Result<()> {
    let identity = storage::login(&settings.access.place(settings.location()))?;
    match read_a_byte(&settings.access, settings.location()) {
        Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated) => {
            Err(error)
        }
        _ => messages::emit(
            &json!({"user": identity.user, "authentication": identity.authentication}),
            None,
        ),
    }
}

/// A NameNode can work while its DataNodes refuse this client, so a file at or in `location` is
/// tried too, if there is one.
fn read_a_byte(access: &Access, location: &str) -> Result<()> {
    let mut file = Some(location.to_owned());
    if storage::get_kind(&access.place(location))? == Some(EntryKind::Directory) {
        let mut entries = Entries::open(access, location)?;
        let found =
            std::iter::from_fn(|| entries.read().ok()?).find(|entry| entry.status.length > 0);
        file = found.map(|entry| files::join(location, &entry.name));
    }
    file.map_or(Ok(()), |file| File::open(&access.place(&file))?.read(0, 1).at_end().map(drop))
}
