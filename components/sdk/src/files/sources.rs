//! Sources that may be patterns.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Found, exists, is_url, join, walk};
use crate::filter::Filter;
use crate::{Error, ErrorKind, Result};

/// How sources are read as patterns. Flatten it into a step's settings.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Wildcards {
    /// Whether wildcards count. By default they do, except in the result of an expression and in
    /// a name that exists as typed.
    glob: Option<bool>,
    /// Lets a pattern match nothing.
    #[serde(default)]
    pub allow_empty: bool,
}

/// What a source stands for.
pub enum Located {
    /// One URL, at which there may be nothing.
    One(String),
    Many(Pattern),
}

impl Wildcards {
    /// Reads `path`, which is within the literal `directory` unless that is empty.
    pub fn locate(
        self,
        access: &Access,
        directory: &str,
        path: &str,
        is_computed: bool,
    ) -> Result<Located> {
        // A store may refuse the text as a name, or a grant may not cover it, and yet have matches.
        let is_there = |location: &str| exists(&access.place(location)).unwrap_or(false);
        let one = |location: &str| access.resolve(location).map(Located::One);
        let (as_typed, (prefix, rest)) = (join(directory, path), split_at_wildcard(path));
        let folder = join(directory, &prefix);
        let unescaped = if rest.is_empty() { folder.clone() } else { join(&folder, rest) };
        if !self.glob.unwrap_or(!is_computed)
            || (rest.is_empty() && unescaped == as_typed)
            || is_there(&as_typed)
        {
            return one(&as_typed);
        }
        // Once the file `!a` is gone, its name must not come to mean all the others.
        let is_plain_name = self.glob.is_none() && !rest.contains(['*', '?', '[', '{']);
        if rest.is_empty() || is_plain_name || (unescaped != as_typed && is_there(&unescaped)) {
            return one(&unescaped);
        }
        let filter = Filter::try_from(rest.trim_end_matches('/').to_owned()).map_err(|fault| {
            Error::invalid(fault, "Correct it, or put \\ before a literal character.")
        })?;
        Ok(Located::Many(Pattern {
            folder: access.resolve(&join(&folder, "."))?,
            filter,
            allows_empty: self.allow_empty,
        }))
    }
}

/// The names before the first wildcard, with their escapes removed, and the rest.
fn split_at_wildcard(path: &str) -> (String, &str) {
    // A host may have brackets, and is never a pattern.
    let host_names = if is_url(path) && path.contains("://") { 3 } else { 0 };
    let (mut prefix, mut rest) = (String::new(), path);
    for (index, name) in path.split_inclusive('/').enumerate() {
        let Some(literal) =
            (if index < host_names { Some(name.into()) } else { Filter::literal(name) })
        else {
            break;
        };
        prefix += &literal;
        rest = &rest[name.len()..];
    }
    (prefix, rest)
}

/// A literal folder, and a filter for the paths beneath it.
pub struct Pattern {
    folder: String,
    filter: Filter,
    allows_empty: bool,
}

impl Pattern {
    /// Visits the matches by name. `visit` answers whether it takes one; a folder that it takes
    /// is not searched further. Taking none is an error, unless that is allowed.
    pub fn expand(
        &self,
        access: &Access,
        visit: &mut dyn FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        let mut is_enough = self.allows_empty;
        if exists(&access.place(&self.folder))? {
            walk(access, &self.folder, &mut |found| {
                let relative = found.relative;
                let is_taken = self.filter.matches(relative) && visit(found)?;
                is_enough |= is_taken;
                Ok(!is_taken && self.filter.may_match_within(relative))
            })?;
        }
        let unmatched = || format!("nothing matches {}", join(&self.folder, self.filter.as_str()));
        if is_enough {
            Ok(())
        } else {
            Err(Error::new(
                ErrorKind::NotFound,
                unmatched(),
                "Check the pattern, or set allow-empty if that is no error.",
            ))
        }
    }
}
