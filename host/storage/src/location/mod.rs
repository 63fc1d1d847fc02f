//! URLs, parsed once into the only type that grants and backends accept.

mod endpoint;
mod scheme;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

pub use self::endpoint::Endpoint;
pub use self::scheme::Scheme;
use crate::{Error, Result};

/// Longer than any store allows, and short enough to keep matching and messages cheap.
const MAX_URL_BYTES: usize = 16 * 1024;

/// How far a backend may follow symbolic links on the way to a location.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fence {
    /// Anywhere.
    #[default]
    None,
    /// Freely in the first `n` names of the path, and after those only within that folder.
    Beneath(usize),
    /// Freely in the first `n` names of the path, and after those not at all.
    NoLinksBeneath(usize),
}

/// An endpoint and an absolute path with no empty, `.` or `..` names.
///
/// The path is literal: `%`, `?`, `#` and `\` are ordinary characters.
#[derive(Clone, Debug)]
pub struct Location {
    endpoint: Arc<Endpoint>,
    path: String,
    fence: Fence,
    query: Option<Arc<str>>,
}

impl Location {
    /// Whether `text` starts with a scheme, as opposed to being a bare path.
    pub fn is_url(text: &str) -> bool {
        split_scheme(text).is_some()
    }

    /// Parses a URL.
    pub fn parse(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(url) else {
            return Err(Error::invalid(format!("`{url}` is not a URL"))
                .fix("Start it with a scheme, as in hdfs://host/path or file:///path."));
        };
        let scheme = Scheme::parse(scheme)?;
        let after_slashes = match scheme.has_bucket() {
            true => Some(rest.trim_start_matches('/')),
            false => rest.strip_prefix("//"),
        };
        let (authority, path) = after_slashes
            .map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        Self::root_of(Endpoint::parse(scheme, authority)?).resolve(path)
    }

    fn root_of(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), path: "/".into(), fence: Fence::None, query: None }
    }

    /// A path on the local disk. A relative one starts at the working folder.
    pub fn local(path: &Path) -> Result<Self> {
        let mut absolute = std::path::absolute(path).map_err(|e| Error::io(&e, path.display()))?;
        // After a symbolic link, `..` means what the system says, not what the text suggests.
        if let Some(climb) = absolute.ancestors().find(|path| path.ends_with("..")) {
            let real = climb.canonicalize().map_err(|e| Error::io(&e, climb.display()))?;
            absolute = real.join(absolute.strip_prefix(climb).unwrap_or(Path::new("")));
        }
        match absolute.to_str() {
            Some(text) => Self::parse(&format!("file://{text}")),
            None => Err(Error::invalid(format!("{} is not valid UTF-8", absolute.display()))),
        }
    }

    /// This location, which names no host, on `server`. Where the scheme has containers, the
    /// first name of the path is one.
    pub fn on(&self, server: &Endpoint) -> Result<Self> {
        let mut names = self.names();
        let endpoint = self.endpoint.on(server, || {
            names.next().ok_or_else(|| {
                Error::invalid(format!("{self} names no container"))
                    .fix("Put it first in the path.")
            })
        })?;
        Self::root_of(endpoint).fenced(self.fence).resolve(&names.collect::<Vec<_>>().join("/"))
    }

    /// The root of the same endpoint.
    #[must_use]
    pub fn root(&self) -> Self {
        self.with_path("/".into())
    }

    /// The path of `other` from here, if it is this location or lies beneath it.
    pub fn path_to<'a>(&self, other: &'a Self) -> Option<&'a str> {
        let rest = other.path.strip_prefix(self.path.trim_end_matches('/'))?;
        (self.endpoint.covers(&other.endpoint) && (rest.is_empty() || rest.starts_with('/')))
            .then(|| rest.trim_start_matches('/'))
    }

    /// The scheme and server.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Starts with `/`, and ends with one only at the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The names along the path.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        // For names this short, a test of each character beats a search.
        self.path.split(['/']).filter(|name| !name.is_empty())
    }

    /// The last name; `None` at the root.
    pub fn name(&self) -> Option<&str> {
        self.names().next_back()
    }

    /// The folder that holds this; `None` at the root.
    pub fn parent(&self) -> Option<Self> {
        let end = self.path.len() - self.name()?.len();
        Some(self.with_path(self.path[..(end - 1).max(1)].into()))
    }

    /// Follows `path` from here, or from the root if it starts with `/`.
    pub fn resolve(&self, path: &str) -> Result<Self> {
        if self.path.len() + path.len() > MAX_URL_BYTES {
            return Err(Error::invalid(format!("a path is longer than {MAX_URL_BYTES} bytes")));
        }
        if path.contains('\0') {
            return Err(Error::invalid(format!("the path {path:?} holds a NUL character")));
        }
        let start = if path.starts_with('/') { "" } else { self.path.trim_end_matches('/') };
        let mut resolved = String::with_capacity(start.len() + 1 + path.len()) + start;
        let climbs = || Error::invalid(format!("the path `{path}` climbs above the root"));
        for name in path.split(['/']) {
            match name {
                "" | "." => {}
                ".." => resolved.truncate(resolved.rfind('/').ok_or_else(climbs)?),
                _ => resolved.extend(["/", name]),
            }
        }
        Ok(self.with_path(if resolved.is_empty() { "/".into() } else { resolved }))
    }

    /// The entry called `name` in this folder.
    pub fn child(&self, name: &str) -> Result<Self> {
        Self::check_name(name).and_then(|()| self.resolve(name))
    }

    /// Refuses what cannot be the name of an entry in a folder.
    pub fn check_name(name: &str) -> Result<()> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            return Err(Error::invalid(format!("`{name}` is not a file name")));
        }
        Ok(())
    }

    /// The entry called `name` in the same folder.
    pub fn sibling(&self, name: &str) -> Result<Self> {
        self.parent().ok_or_else(|| Error::is_folder(self))?.child(name)
    }

    /// Whether `other` is this location or lies beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        self.path_to(other).is_some()
    }

    /// How far links may be followed. Locations derived from this one inherit it.
    pub fn fence(&self) -> Fence {
        self.fence
    }

    /// The same location behind `fence`.
    #[must_use]
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence, ..self }
    }

    /// An HTTP query string. It may hold a signature, so it is never displayed.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// The same location with a query string, which only HTTP sends.
    #[must_use]
    pub fn with_query(self, query: Option<&str>) -> Self {
        Self { query: query.map(Into::into), ..self }
    }

    fn with_path(&self, path: String) -> Self {
        Self { endpoint: self.endpoint.clone(), path, fence: self.fence, query: None }
    }
}

/// A scheme needs `:/` after it and more than one letter, so `a:b.csv` and `D:/x` are paths.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
    (is_scheme && rest.starts_with('/')).then_some((scheme, rest))
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint && self.path == other.path
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.endpoint, &self.path).hash(state);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.endpoint, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Location {
        Location::parse(url).unwrap()
    }

    #[test]
    fn normalises() {
        for (typed, normal) in [
            ("hdfs://nn:8020/a//b/./c/", "hdfs://nn:8020/a/b/c"),
            ("HDFS://nn", "hdfs://nn/"),
            ("hdfs:///a/b/../c", "hdfs:///a/c"),
            ("hdfs:/a", "hdfs:///a"),
            ("hdfs://[::1]:9000/a", "hdfs://[::1]:9000/a"),
            ("abfs://box@[::1]/a", "abfs://box@[::1]/a"),
            ("file://localhost/a", "file:///a"),
            ("file:///D:/p", "file:///D:/p"),
            ("file:///a b+?#%2e%2e;\\<世>", "file:///a b+?#%2e%2e;\\<世>"),
        ] {
            assert_eq!(at(typed).to_string(), normal);
        }
    }

    #[test]
    fn refuses_by_name() {
        for (typed, cause) in [
            ("a/b", "not a URL"),
            ("gopher://h/a", "no scheme `gopher`"),
            ("hdfs://nn:port/a", "not a host"),
            ("hdfs://n n/a", "not a host"),
            ("hdfs://nn/../a", "climbs above"),
            ("file://tmp/a", "cannot name a host"),
            ("file:///a\0", "NUL"),
        ] {
            let error = Location::parse(typed).unwrap_err();
            assert!(error.message.contains(cause), "{typed}: {error}");
        }
        let error = Location::parse("hdfs://me:hunter2@nn/a").unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"));
    }

    #[test]
    fn equality_ignores_host_case_and_default_ports() {
        assert_eq!(at("hdfs://NN/a"), at("hdfs://nn:8020/a"));
        assert_ne!(at("hdfs://nn/a"), at("hdfs://nn:9000/a"));
        assert_ne!(at("hdfs://nn/a"), at("hdfs://nn/A"));
    }

    #[test]
    fn azure_forms() {
        let account = at("wasb://acct");
        assert_eq!(
            at("wasbs:///box/a/b").on(account.endpoint()).unwrap().to_string(),
            "wasbs://box@acct.blob.core.windows.net/a/b"
        );
        assert_eq!(at("abfss://Box@acct/a"), at("abfs://box@acct.dfs.core.windows.net/a"));
        assert_eq!(at("adl://lake/a").to_string(), "adl://lake.azuredatalakestore.net/a");
        assert!(
            account.contains(&at("wasbs://box@acct/a"))
                && !at("wasb://other@acct").contains(&at("wasb://box@acct/a"))
        );
        assert!(Location::parse("hftp://nn/a").unwrap_err().resolution.contains("webhdfs"));
    }

    #[test]
    fn contains_whole_names_only() {
        assert!(at("file:///a").contains(&at("file:///a")));
        assert!(at("file:///a").contains(&at("file:///a/b")));
        assert!(at("file:///").contains(&at("file:///a")));
        assert!(!at("file:///a").contains(&at("file:///ab")));
    }

    #[test]
    fn parents_end_at_the_root() {
        assert_eq!(at("file:///a/b").parent(), Some(at("file:///a")));
        assert_eq!(at("file:///a").parent(), Some(at("file:///")));
        assert_eq!(at("file:///").parent(), None);
    }
}
