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
        "-" => Err(Error::invalid("`-` cannot stand for standard input or output here")
            .fix("Use cat or write, or ./- for a file of that name.")),
        _ if Location::is_url(typed) => Location::parse(typed),
        _ if is_mistyped_url(typed) => Err(Error::invalid(format!("`{typed}` is not a whole URL"))
            .fix("Write it as SCHEME://HOST/PATH, or start a local path with ./")),
        _ => Location::local(Path::new(typed)),
    }
}

/// `hdfs//nn/x` or `hdfs:nn/x`, which would quietly become a local folder.
fn is_mistyped_url(typed: &str) -> bool {
    let end = typed.find([':', ';']).into_iter().chain(typed.find("//")).min();
    end.is_some_and(|end| {
        Location::parse(&format!("{}://host/a/b", &typed[..end])).is_ok()
            && !typed[..end].contains('/')
    })
}

/// Something to read, which may be a pattern.
pub struct Source {
    /// As far as the path is literal. The working folder's name never counts as a pattern.
    base: Location,
    /// From the first name with a wildcard on.
    pattern: Option<String>,
}

fn is_wild(name: &str) -> bool {
    name.starts_with('!') || name.contains(WILDCARDS)
}

fn escape(name: &str) -> String {
    let is_special = |c: char| is_wild(name) && (WILDCARDS.contains(&c) || "!]}".contains(c));
    name.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}

impl Source {
    pub fn new(typed: &str) -> Result<Self> {
        let at = location(typed)?;
        let typed_path = if Location::is_url(typed) { at.path() } else { typed };
        let names = typed_path.split('/').filter(|name| !matches!(*name, "" | "."));
        let wild_depth = names.skip_while(|name| !is_wild(name)).count();
        let base =
            std::iter::successors(Some(at.clone()), Location::parent).take(wild_depth + 1).last();
        let base = base.unwrap_or_else(|| at.clone());
        let pattern = base.path_to(&at).filter(|rest| !rest.is_empty()).map(String::from);
        Ok(Self { base, pattern })
    }

    /// For a step's settings.
    pub fn url(&self) -> String {
        let names: Vec<_> = self.base.names().map(escape).chain(self.pattern.clone()).collect();
        format!("{}/{}", self.base.endpoint(), names.join("/"))
    }

    /// The path itself, or for a pattern or a `tree` all beneath its literal start.
    pub fn grant(&self, verbs: &[Verb], is_tree: bool) -> PathGrant {
        let only_reads = verbs.iter().all(|verb| matches!(verb, Verb::Read | Verb::List));
        let is_subtree = is_tree || self.pattern.is_some();
        PathGrant {
            verbs: verbs.to_vec(),
            at: self.base.clone(),
            is_subtree,
            follows_links: only_reads || !is_subtree,
            store: None,
        }
    }

    /// The folder before the first wildcard, and the rest. Without a wildcard the rest is the name.
    pub fn split(&self) -> (String, &str) {
        match (&self.pattern, self.base.parent().zip(self.base.name())) {
            (None, Some((folder, name))) => (folder.to_string(), name),
            (pattern, _) => (self.base.to_string(), pattern.as_deref().unwrap_or_default()),
        }
    }
}

/// A grant on just the file that was typed.
pub fn file_grant(at: &Location, verbs: &[Verb]) -> PathGrant {
    PathGrant {
        verbs: verbs.to_vec(),
        at: at.clone(),
        is_subtree: false,
        follows_links: true,
        store: None,
    }
}

/// A grant on a folder and all in it. No link leads out of it.
pub fn tree_grant(at: &Location, verbs: &[Verb]) -> PathGrant {
    PathGrant {
        verbs: verbs.to_vec(),
        at: at.clone(),
        is_subtree: true,
        follows_links: false,
        store: None,
    }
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
