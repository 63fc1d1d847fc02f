//! Naming files: the settings that every storage step takes, and paths as text.

mod sources;
mod walk;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::sources::{Located, Pattern, Wildcards};
pub use self::walk::{Ahead, Entries, Found, walk};
use crate::filter::Filter;
use crate::operation::parse_settings;
use crate::storage::{self, EntryKind, Impersonation, Place};
use crate::{Error, Result, Verb};

/// More than anyone can choose from in a form.
const MAX_SUGGESTIONS: usize = 1000;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(untagged)]
enum Impersonate {
    Own(bool),
    User(String),
}

/// Which store, as whom. Flatten it into a storage step's settings.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Access {
    /// A store in the configuration, for locations that name no host or no scheme.
    store: Option<String>,
    /// A user to act as, or `true` for the job's own user.
    impersonate: Option<Impersonate>,
    /// Only an operation that declares the setting itself can have it.
    #[schemars(skip)]
    #[serde(rename = "ssl-config")]
    pub ssl_config: Option<String>,
    /// Taken from `file` by [`Folder::access_to`].
    #[schemars(skip)]
    #[serde(rename = "http-query")]
    query: Option<String>,
}

impl Access {
    pub fn place(&self, location: &str) -> Place {
        let impersonate = match &self.impersonate {
            Some(Impersonate::User(name)) => Some(Impersonation::User(name.clone())),
            Some(Impersonate::Own(true)) => Some(Impersonation::JobUser),
            Some(Impersonate::Own(false)) | None => None,
        };
        let access = storage::Access {
            store: self.store.clone(),
            impersonate,
            ssl_config: self.ssl_config.clone(),
            query: self.query.clone(),
        };
        Place { location: location.into(), access }
    }

    /// The whole, normalised URL.
    pub fn resolve(&self, location: &str) -> Result<String> {
        if location.is_empty() {
            return Err(Error::invalid(
                "a location is empty",
                "Check the parameter or expression behind it.",
            ));
        }
        storage::resolve(&self.place(location))
    }

    /// See [`storage::probe`]. Does nothing if the store or the user comes from an expression.
    pub fn probe(
        &self,
        location: &str,
        verb: Verb,
        is_folder: bool,
        computed: &[String],
    ) -> Result<()> {
        if computed.iter().any(|name| name == "store" || name == "impersonate") {
            return Ok(());
        }
        storage::probe(&self.place(location), verb, is_folder)
    }
}

/// `directory` and what goes with it. Flatten it into the settings of a step that also has `file`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Folder {
    /// The folder that `file` is relative to.
    directory: Option<String>,
    /// Takes `directory` and `file` as already percent-encoded, instead of as literal text.
    #[serde(default)]
    prevent_url_encoding: bool,
    #[serde(flatten)]
    pub access: Access,
}

impl Folder {
    /// `directory`, as literal text.
    pub fn directory(&self) -> Result<Option<Cow<'_, str>>> {
        if self.directory.as_deref() == Some("") {
            return Err(Error::invalid(
                "`directory` is empty",
                "Check the parameter or expression behind it, or leave it out.",
            ));
        }
        self.directory.as_deref().map(|directory| self.literal(directory)).transpose()
    }

    /// A setting as literal text.
    pub fn literal<'a>(&self, setting: &'a str) -> Result<Cow<'a, str>> {
        if !self.prevent_url_encoding {
            return Ok(setting.into());
        }
        let setting = self.split_query(setting).0;
        percent_encoding::percent_decode_str(setting).decode_utf8().map_err(|_| {
            let resolution = "Encode it as UTF-8, or leave out prevent-url-encoding.";
            Error::invalid(format!("`{setting}` does not decode to UTF-8 text"), resolution)
        })
    }

    /// Only text that is already encoded, on the way to a web server, can have a query string.
    fn split_query<'a>(&self, setting: &'a str) -> (&'a str, Option<&'a str>) {
        let start =
            self.directory.as_deref().unwrap_or(setting).split(':').next().unwrap_or_default();
        let is_web = ["http", "https"].iter().any(|scheme| start.eq_ignore_ascii_case(scheme));
        match setting.split_once('?').filter(|_| is_web && self.prevent_url_encoding) {
            Some((path, query)) => (path, Some(query)),
            None => (setting, None),
        }
    }

    /// The step's access, with the query string of `file` or else of `directory`.
    pub fn access_to(&self, file: Option<&str>) -> Access {
        let query = [file, self.directory.as_deref()]
            .into_iter()
            .find_map(|text| self.split_query(text?).1);
        Access { query: query.map(Into::into), ..self.access.clone() }
    }

    /// The URL of a literal `file`: inside `directory` or, without one, a whole location.
    pub fn locate(&self, file: &str) -> Result<String> {
        match self.directory()? {
            Some(directory) => self.access.resolve(&join(&directory, &relative_path(file)?)),
            None if file.is_empty() || file.ends_with('/') => Err(names_no_file(file)),
            None => self.access.resolve(file),
        }
    }

    /// Tries the grant and the connection, as far as the settings that are not computed allow.
    pub fn probe(&self, file: Option<&str>, verb: Verb, computed: &[String]) -> Result<()> {
        if computed.iter().any(|name| name == "directory") {
            return Ok(());
        }
        match (file, self.directory()?) {
            (Some(file), _) => {
                self.access.probe(&self.locate(&self.literal(file)?)?, verb, false, computed)
            }
            (None, Some(directory)) => self.access.probe(&directory, verb, true, computed),
            (None, None) => Ok(()),
        }
    }
}

/// Whether anything is at a place. Needs any verb on it.
pub fn exists(at: &Place) -> Result<bool> {
    Ok(storage::get_kind(at)?.is_some())
}

/// Whether `text` starts with a scheme.
pub fn is_url(text: &str) -> bool {
    let scheme = text.split_once(":/").map_or("", |(scheme, _)| scheme);
    scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric())
}

/// The last name of a path or URL.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub fn join(folder: &str, path: &str) -> String {
    let separator = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
    [folder, separator, path].concat()
}

/// Normalises the path of a file within some folder, refusing one that leads anywhere else.
pub fn relative_path(path: &str) -> Result<String> {
    let refuse = |fault| {
        Error::invalid(format!("`{path}` {fault}"), "Use a path that stays inside the folder.")
    };
    if path.starts_with('/') || is_url(path) {
        return Err(refuse("is an absolute path"));
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or_else(|| refuse("climbs out of its folder"))?),
            _ => names.push(name),
        }
    }
    if matches!(base_name(path), "" | "." | "..") {
        return Err(names_no_file(path));
    }
    Ok(names.join("/"))
}

fn names_no_file(path: &str) -> Error {
    Error::invalid(format!("`{path}` names no file"), "End it with a file name.")
}

/// For `directory`, the URLs of the folders in it; for `file`, the names of the files in it.
pub fn suggest(setting: &str, chosen: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Chosen {
        #[serde(flatten)]
        folder: Folder,
        #[serde(default)]
        file_filter: Filter,
    }
    let wanted = match setting {
        "directory" => EntryKind::Directory,
        "file" => EntryKind::File,
        _ => return Ok(Vec::new()),
    };
    let Chosen { folder, file_filter } = parse_settings(chosen)?;
    let url = folder.access.resolve(&folder.directory()?.unwrap_or(".".into()))?;
    let mut values = Vec::new();
    walk(&folder.access, &url, &mut |found| {
        if found.status.kind == wanted
            && file_filter.matches(found.relative)
            && values.len() < MAX_SUGGESTIONS
        {
            values.push(
                if wanted == EntryKind::File { found.relative } else { found.url }.to_owned(),
            );
        }
        Ok(values.len() < MAX_SUGGESTIONS && file_filter.may_match_within(found.relative))
    })?;
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_stay_inside() {
        assert_eq!(relative_path("./a//b/../c d").unwrap(), "a/c d");
        assert_eq!(relative_path("..a/10:30.csv").unwrap(), "..a/10:30.csv");
        for path in ["/a", "../a", "a/../../b", "file:/etc/x", "hdfs://nn/a", "", "a/", "a/.."] {
            assert!(relative_path(path).is_err(), "{path}");
        }
    }
}
