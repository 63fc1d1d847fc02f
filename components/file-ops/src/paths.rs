//! The `path` and `sources` settings: locations or patterns.

use howdah_sdk::files::{Access, Located, Wildcards};
use howdah_sdk::messages::Message;
use howdah_sdk::storage::{self, File, Status};
use howdah_sdk::{ErrorKind, Result, Verb};
use schemars::JsonSchema;
use serde::Deserialize;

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

    /// The URLs that one location or pattern stands for. All are found before any is used, so
    /// that the search is not disturbed by what is done to them.
    pub fn expand(&self, path: &str, is_computed: bool) -> Result<Vec<String>> {
        let pattern = match self.wildcards.locate(&self.access, "", path, is_computed)? {
            Located::One(url) => return Ok(vec![url]),
            Located::Many(pattern) => pattern,
        };
        let mut urls = Vec::new();
        pattern.expand(&self.access, &mut |found| {
            urls.push(found.url.to_owned());
            Ok(true)
        })?;
        Ok(urls)
    }

    /// Each source with its status. One that is missing fails them all.
    pub fn sources(&self, paths: &OneOrMany, is_computed: bool) -> Result<Vec<(String, Status)>> {
        let mut sources = Vec::new();
        for path in paths.as_slice() {
            for url in self.expand(path, is_computed)? {
                let status = source_status(&self.access, &url)?;
                sources.push((url, status));
            }
        }
        Ok(sources)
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

    /// Calls `visit` with each URL. One that fails does not keep the others from their turn.
    pub fn for_each(
        &self,
        message: &Message,
        mut visit: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let report = |error| message.ticket.report(&error);
        self.path.as_slice().iter().try_for_each(|path| {
            match self.lookup.expand(path, message.is_computed("path")) {
                Ok(urls) => urls.iter().try_for_each(|url| visit(url).or_else(report)),
                Err(error) => report(error),
            }
        })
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
