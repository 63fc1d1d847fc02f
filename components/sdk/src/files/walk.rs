//! Listing folders and trees, and expanding patterns.

use super::{Access, join};
use crate::filter::Filter;
use crate::storage::{Entry, EntryKind, Listing, Status};
use crate::{Error, ErrorKind, OrMissing, Result};

/// An entry of a tree.
pub struct Found<'a> {
    pub url: &'a str,
    /// The path from the top of the tree.
    pub relative: &'a str,
    pub status: &'a Status,
}

/// The entries of one folder, by name.
pub fn list(access: &Access, url: &str) -> Result<Vec<Entry>> {
    let listing = Listing::open(&access.place(url))?;
    let mut entries = Vec::new();
    loop {
        let page = listing.next_page()?;
        if page.is_empty() {
            entries.sort_unstable_by(|a: &Entry, b| a.name.cmp(&b.name));
            return Ok(entries);
        }
        entries.extend(page);
    }
}

/// Visits a tree by name, each folder before its contents. `visit` answers whether to enter.
pub fn walk(
    access: &Access,
    top: &str,
    visit: &mut dyn FnMut(Found) -> Result<bool>,
) -> Result<()> {
    let mut open = vec![(String::new(), list(access, top)?.into_iter())];
    while let Some((folder, entries)) = open.last_mut() {
        let Some(Entry { name, status }) = entries.next() else {
            open.pop();
            continue;
        };
        let relative = join(folder, &name);
        let url = join(top, &relative);
        let enter = visit(Found { url: &url, relative: &relative, status: &status })?;
        if enter && status.kind == EntryKind::Directory {
            open.push((relative, list(access, &url)?.into_iter()));
        }
    }
    Ok(())
}

/// A location with wildcards: a literal folder and a filter for the paths beneath it.
pub struct Pattern {
    folder: String,
    filter: Filter,
}

impl Pattern {
    /// Reads `path` as a pattern within the literal `directory`. `None` if it has no wildcard.
    pub fn parse(access: &Access, directory: &str, path: &str) -> Result<Option<Self>> {
        // A host may have brackets, and is never a pattern.
        let host_names = if super::is_url(path) && path.contains("://") { 3 } else { 0 };
        let names = path.split_inclusive('/').enumerate();
        let literal =
            names.take_while(|(index, name)| *index < host_names || !Filter::is_pattern(name));
        let (prefix, pattern) = path.split_at(literal.map(|(_, name)| name.len()).sum());
        if pattern.is_empty() {
            return Ok(None);
        }
        let filter =
            Filter::try_from(pattern.trim_end_matches('/').to_owned()).map_err(|fault| {
                Error::invalid(fault, "Correct it, or put \\ before a literal character.")
            })?;
        let folder = access.resolve(&join(&join(directory, prefix), "."))?;
        Ok(Some(Self { folder, filter }))
    }

    /// Visits the matches by name, and answers how many `visit` took. A folder that it takes is
    /// not searched further.
    pub fn expand(
        &self,
        access: &Access,
        visit: &mut dyn FnMut(Found) -> Result<bool>,
    ) -> Result<u64> {
        if crate::storage::get_status(&access.place(&self.folder)).or_missing()?.is_none() {
            return Ok(0);
        }
        let mut taken = 0;
        walk(access, &self.folder, &mut |found| {
            let relative = found.relative;
            let is_taken = self.filter.matches(relative) && visit(found)?;
            taken += u64::from(is_taken);
            Ok(!is_taken && self.filter.may_match_within(relative))
        })?;
        Ok(taken)
    }

    /// The error for a pattern that matches nothing.
    pub fn unmatched(&self) -> Error {
        Error::new(
            ErrorKind::NotFound,
            format!("nothing matches {}", join(&self.folder, self.filter.as_str())),
            "Check the pattern, or set allow-empty if that is no error.",
        )
    }
}
