//! The `path` and `sources` settings: locations or patterns.

use howdah_sdk::files::{Access, Found, Located, Wildcards};
use howdah_sdk::messages::Message;
use howdah_sdk::storage::{self, EntryKind, File, Status};
use howdah_sdk::{Error, ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chores::{AT_ONCE, Chore, Chores};

/// Of further matches only the URL is kept, to save memory.
const MAX_KEPT_STATUSES: usize = 50_000;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::Many(paths) => paths,
        }
    }
}

/// How a step reaches its locations and reads its patterns.
#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    #[serde(flatten)]
    pub wildcards: Wildcards,
    #[serde(flatten)]
    pub access: Access,
}

impl Lookup {
    pub fn probe(&self, paths: &OneOrMany, verb: Verb, computed: &[String]) -> Result<()> {
        paths.as_slice().iter().try_for_each(|path| self.access.probe(path, verb, true, computed))
    }

    pub fn locate(&self, path: &str, is_computed: bool) -> Result<Located> {
        self.wildcards.locate(&self.access, "", path, is_computed)
    }

    /// All matches are found before any is used, so that the search is not disturbed by what is
    /// done to them.
    pub fn expand(&self, located: Located) -> Result<Matches> {
        let pattern = match located {
            Located::One(url) => return Ok(Matches(vec![(url, None)])),
            Located::Many(pattern) => pattern,
        };
        let mut matches = Vec::new();
        pattern.expand(&self.access, &mut |found| {
            let is_kept = matches.len() < MAX_KEPT_STATUSES && is_whole(&found);
            matches.push((found.url.to_owned(), is_kept.then(|| found.status.clone().into())));
            Ok(true)
        })?;
        Ok(Matches(matches))
    }

    /// Each source with its status. One that is missing fails them all.
    pub fn sources(
        &self,
        paths: &OneOrMany,
        is_computed: bool,
        workers: u32,
    ) -> Result<Vec<(String, Status)>> {
        let mut sources = Vec::new();
        Look { access: self.access.clone(), is_of_source: true, workers }.spread(
            |looks| {
                paths.as_slice().iter().try_for_each(|path| {
                    let matches = self.expand(self.locate(path, is_computed)?)?;
                    matches.for_each(|url, status| looks.add_unless_known(url, status))
                })
            },
            |url, (), status| status.map(|status| sources.push((url.into(), status))),
        )?;
        Ok(sources)
    }
}

/// Whether a listing has told all that asking would. It does not of a link, of a mount point, which
/// it gives no mode, nor on SMB, where it lacks access times.
fn is_whole(Found { url, status, .. }: &Found) -> bool {
    match status.kind {
        _ if url.starts_with("smb:") => false,
        EntryKind::File => true,
        EntryKind::Directory => status.mode.is_some(),
        EntryKind::Other => false,
    }
}

/// What one location or pattern stands for. It is not spooled, since a delete must work on a full
/// disk.
pub struct Matches(Vec<(String, Option<Box<Status>>)>);

impl Matches {
    /// Gives each URL, with its status if a listing has told that.
    pub fn for_each(
        self,
        mut visit: impl FnMut(String, Option<Status>) -> Result<()>,
    ) -> Result<()> {
        self.0.into_iter().try_for_each(|(url, status)| visit(url, status.map(|status| *status)))
    }
}

/// Getting an entry's status.
#[derive(Deserialize, Serialize)]
pub struct Look {
    access: Access,
    is_of_source: bool,
    workers: u32,
}

impl Chore for Look {
    type Item = ();
    type Outcome = Status;

    fn run(&self, url: &str, (): &()) -> Result<Status> {
        match self.is_of_source {
            true => source_status(&self.access, url),
            false => storage::get_status(&self.access.place(url)),
        }
    }

    fn workers(&self) -> u32 {
        self.workers
    }
}

impl Chores<'_, Look> {
    fn add_unless_known(&mut self, url: String, status: Option<Status>) -> Result<()> {
        match status {
            Some(status) => self.give(&url, (), status),
            None => self.add(url, ()),
        }
    }
}

/// Whoever may read a file may know its status, with or without `list`.
pub fn source_status(access: &Access, url: &str) -> Result<Status> {
    let at = access.place(url);
    match storage::get_status(&at) {
        Err(denial) if denial.kind == ErrorKind::Denied => match File::open(&at) {
            Err(error) if error.kind == ErrorKind::Invalid => Err(denial),
            opened => Ok(opened?.get_status()),
        },
        status => status,
    }
}

/// `path`, and what goes with it.
#[derive(Deserialize, JsonSchema)]
pub struct Paths {
    /// A location or a list of them. Each may be a pattern.
    pub path: OneOrMany,
    #[serde(flatten)]
    pub lookup: Lookup,
}

impl Paths {
    pub fn access(&self) -> &Access {
        &self.lookup.access
    }

    pub fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        self.lookup.probe(&self.path, verb, computed)
    }

    /// Has `add` start `chore` on each match, and gives the outcomes to `take`. One that fails does
    /// not keep the others from their turn.
    pub fn spread<C: Chore>(
        &self,
        message: &Message,
        chore: &C,
        mut add: impl FnMut(&mut Chores<C>, String, Option<Status>) -> Result<()>,
        mut take: impl FnMut(&str, C::Outcome) -> Result<()>,
    ) -> Result<()> {
        let report = |error: Error| message.ticket.report(&error);
        let mut feed = |chores: &mut Chores<C>, path: &String| {
            let located = self.lookup.locate(path, message.is_computed("path"));
            // A pattern must find what the paths before it have left.
            if !matches!(located, Ok(Located::One(_))) {
                chores.finish()?;
            }
            match located.and_then(|located| self.lookup.expand(located)) {
                Ok(matches) => matches.for_each(|url, status| add(chores, url, status)),
                Err(error) => report(error),
            }
        };
        chore.spread(
            |chores| self.path.as_slice().iter().try_for_each(|path| feed(chores, path)),
            |url, _, outcome| outcome.and_then(|outcome| take(url, outcome)).or_else(report),
        )
    }

    /// Calls `visit` with the URL and the status of each match.
    pub fn for_each(
        &self,
        message: &Message,
        mut visit: impl FnMut(&str, &Status) -> Result<()>,
    ) -> Result<()> {
        let look = Look { access: self.access().clone(), is_of_source: false, workers: AT_ONCE };
        self.spread(
            message,
            &look,
            |looks, url, status| looks.add_unless_known(url, status),
            |url, status| visit(url, &status),
        )
    }
}

/// Settings that flatten [`Paths`] in as `paths` probe through it.
macro_rules! probes_its_paths {
    ($($settings:ty),*) => {$(
        impl $settings {
            fn probe(&self, verb: howdah_sdk::Verb, computed: &[String]) -> howdah_sdk::Result<()> {
                self.paths.probe(verb, computed)
            }
        }
    )*};
}
pub(crate) use probes_its_paths;
