//! Paths as typed on the command line, and the grants that they give.

use std::path::Path;

use howdah_runtime::{Error, Location, PathGrant, Result, Verb};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A URL, or else a local path.
pub fn location(typed: &str) -> Result<Location> {
    match typed {
        "" => {
            Err(Error::invalid("a path is empty").fix("Check that the variable behind it is set."))
        }
        _ if Location::is_url(typed) => Location::parse(typed),
        _ => Location::local(Path::new(typed)),
    }
}

/// Something to read, which may be a pattern.
pub struct Source {
    /// For a step's settings.
    pub url: String,
    /// Whether what was typed has a wildcard. The working folder's name never counts as one.
    pub is_pattern: bool,
    /// As far as the path is literal.
    base: Location,
}

impl Source {
    pub fn new(typed: &str) -> Result<Self> {
        let at = location(typed)?;
        let is_wild = |name: &str| name.starts_with('!') || name.contains(WILDCARDS);
        let typed_path = if Location::is_url(typed) { at.path() } else { typed };
        let names = typed_path.split('/').filter(|name| !matches!(*name, "" | "."));
        let wild_depth = names.skip_while(|name| !is_wild(name)).count();
        let base =
            std::iter::successors(Some(at.clone()), Location::parent).take(wild_depth + 1).last();
        Ok(Self { url: at.to_string(), is_pattern: wild_depth > 0, base: base.unwrap_or(at) })
    }

    /// The path itself, or for a pattern or a `tree` all beneath its literal start.
    pub fn grant(&self, verbs: &[Verb], is_tree: bool) -> PathGrant {
        let only_reads = verbs.iter().all(|verb| matches!(verb, Verb::Read | Verb::List));
        let is_subtree = is_tree || self.is_pattern;
        PathGrant {
            verbs: verbs.to_vec(),
            at: self.base.clone(),
            is_subtree,
            follows_links: only_reads || !is_subtree,
        }
    }

    /// The folder before the first wildcard, and the rest. Without a wildcard the rest is the name.
    pub fn split(&self) -> (String, &str) {
        let folder = if self.is_pattern { Some(self.base.clone()) } else { self.base.parent() };
        let folder = folder.map(|folder| folder.to_string()).unwrap_or_default();
        let rest = self.url[folder.len()..].trim_start_matches('/');
        (folder, rest)
    }
}

/// A grant on just the file that was typed.
pub fn file_grant(at: &Location, verbs: &[Verb]) -> PathGrant {
    PathGrant { verbs: verbs.to_vec(), at: at.clone(), is_subtree: false, follows_links: true }
}

/// A grant on a folder and all in it. No link leads out of it.
pub fn tree_grant(at: &Location, verbs: &[Verb]) -> PathGrant {
    PathGrant { verbs: verbs.to_vec(), at: at.clone(), is_subtree: true, follows_links: false }
}

/// Parses `--allow VERBS:URL`.
pub fn allowance(typed: &str) -> Result<PathGrant> {
    let fix = "Write it as VERBS:URL, as in --allow read,list:hdfs://nn/data.";
    let (verbs, url) = typed
        .split_once(':')
        .ok_or_else(|| Error::invalid(format!("`{typed}` names no verbs")).fix(fix))?;
    let verbs = verbs
        .split(',')
        .map(str::parse)
        .collect::<Result<Vec<Verb>>>()
        .map_err(|error| error.fix(fix))?;
    Ok(tree_grant(&Source::new(url)?.base, &verbs))
}
