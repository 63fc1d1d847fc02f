//! URLs, parsed once into the only type that grants and backends accept.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use crate::{Error, ErrorKind, Result};

/// Longer than any store allows, and short enough to keep matching and messages cheap.
const MAX_URL_BYTES: usize = 16 * 1024;

/// The protocol of a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// The local disk.
    File,
    /// HDFS over its native protocol.
    Hdfs,
    /// A client-side table of HDFS mounts.
    ViewFs,
    /// HDFS over HTTP.
    WebHdfs,
    /// HDFS over HTTPS.
    SWebHdfs,
    /// Azure Blob Storage.
    Wasb,
    /// The same store as [`Self::Wasb`].
    Wasbs,
    /// Azure Data Lake Storage Gen2.
    Abfs,
    /// The same store as [`Self::Abfs`].
    Abfss,
    /// Azure Data Lake Storage Gen1.
    Adl,
    /// The project store.
    Project,
}

/// Each scheme with its name and default port.
const SCHEMES: [(Scheme, &str, Option<u16>); 11] = [
    (Scheme::File, "file", None),
    (Scheme::Hdfs, "hdfs", Some(8020)),
    (Scheme::ViewFs, "viewfs", None),
    (Scheme::WebHdfs, "webhdfs", Some(9870)),
    (Scheme::SWebHdfs, "swebhdfs", Some(9871)),
    (Scheme::Wasb, "wasb", None),
    (Scheme::Wasbs, "wasbs", None),
    (Scheme::Abfs, "abfs", None),
    (Scheme::Abfss, "abfss", None),
    (Scheme::Adl, "adl", None),
    (Scheme::Project, "sldb", None),
];

impl Scheme {
    fn row(self) -> (&'static str, Option<u16>) {
        let row = SCHEMES.iter().find(|row| row.0 == self).expect("every scheme has a row");
        (row.1, row.2)
    }

    /// The name in a URL.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// Whether a URL of this scheme names a server.
    pub fn has_host(self) -> bool {
        !matches!(self, Self::File | Self::Project)
    }

    /// One scheme for all that name the same store.
    pub fn family(self) -> Self {
        match self {
            Self::Wasbs => Self::Wasb,
            Self::Abfss => Self::Abfs,
            other => other,
        }
    }

    /// Whether a URL of this scheme names a container before its host.
    pub fn has_container(self) -> bool {
        matches!(self.family(), Self::Wasb | Self::Abfs)
    }

    /// What a host that is only an account's name stands for.
    fn domain(self) -> Option<&'static str> {
        match self.family() {
            Self::Wasb => Some("blob.core.windows.net"),
            Self::Abfs => Some("dfs.core.windows.net"),
            Self::Adl => Some("azuredatalakestore.net"),
            _ => None,
        }
    }

    fn parse(name: &str) -> Result<Self> {
        match SCHEMES.iter().find(|row| row.1.eq_ignore_ascii_case(name)) {
            Some(row) => Ok(row.0),
            None if ["hftp", "hsftp"].iter().any(|old| old.eq_ignore_ascii_case(name)) => {
                Err(Error::new(ErrorKind::Unsupported, format!("Hadoop 3 has dropped {name}"))
                    .fix("Use webhdfs:// or swebhdfs:// with the same host and port."))
            }
            None => {
                let known = SCHEMES.map(|row| row.1).join(", ");
                Err(Error::new(ErrorKind::Unsupported, format!("there is no scheme `{name}`"))
                    .fix(format!("Use one of: {known}.")))
            }
        }
    }
}

/// A scheme with its server. Two endpoints are equal if they differ only in a default port.
#[derive(Clone, Debug, Eq)]
pub struct Endpoint {
    scheme: Scheme,
    container: String,
    host: String,
    port: Option<u16>,
}

impl Endpoint {
    /// The protocol.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// As typed, because the name of a name service is case-sensitive; empty if there is none.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The container or file system on that host; empty if there is none.
    pub fn container(&self) -> &str {
        &self.container
    }

    /// Whether both are on one server or account, whatever their containers.
    pub fn has_server_of(&self, other: &Self) -> bool {
        self.scheme.family() == other.scheme.family()
            && self.host.eq_ignore_ascii_case(&other.host)
            && self.port() == other.port()
    }

    /// Whether `other` is this endpoint or, if this is a whole account, one of its containers.
    pub fn covers(&self, other: &Self) -> bool {
        self.has_server_of(other)
            && (self.container.is_empty() || self.container == other.container)
    }

    /// The same text for equal endpoints.
    pub fn key(&self) -> String {
        format!(
            "{} {} {} {:?}",
            self.scheme.family().name(),
            self.container,
            self.host.to_ascii_lowercase(),
            self.port()
        )
    }

    /// The port as typed.
    pub fn typed_port(&self) -> Option<u16> {
        self.port
    }

    /// The port as typed, or the scheme's default.
    pub fn port(&self) -> Option<u16> {
        self.port.or(self.scheme.row().1)
    }

    /// Whether the server is still to be taken from a store.
    pub fn lacks_host(&self) -> bool {
        self.scheme.has_host() && self.host.is_empty()
    }

    fn parse(scheme: Scheme, authority: &str) -> Result<Self> {
        let (container, authority) = match authority.split_once('@') {
            Some((container, host)) if scheme.has_container() => {
                (checked_container(container)?, host)
            }
            _ => (String::new(), authority),
        };
        if authority.contains('@') {
            // The text before the `@` may be a password, so it is not repeated.
            return Err(Error::invalid(format!("a {} URL cannot hold a user", scheme.name()))
                .fix("Put the user and any password in a store in the configuration."));
        }
        let authority = match (scheme, authority) {
            (Scheme::File, "localhost") => "",
            _ => authority,
        };
        if !scheme.has_host() && !authority.is_empty() {
            let scheme = scheme.name();
            return Err(Error::invalid(format!("a {scheme} URL cannot name a host"))
                .fix(format!("Use three slashes: {scheme}:///{authority}/...")));
        }
        let bad = || {
            Error::invalid(format!("`{authority}` is not a host with an optional port"))
                .fix("Write it as host or host:port.")
        };
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| bad())?))
            }
            _ => (authority, None),
        };
        let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
            None => host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b)),
        };
        if !is_valid || (host.is_empty() && port.is_some()) {
            return Err(bad());
        }
        let host = match scheme.domain() {
            Some(domain) if !host.is_empty() && !host.contains('.') => format!("{host}.{domain}"),
            _ => host.to_owned(),
        };
        Ok(Self { scheme, container, host, port })
    }
}

/// The name is not repeated, since what stands before an `@` may be a password.
fn checked_container(name: &str) -> Result<String> {
    if !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-$".contains(&b)) {
        return Ok(name.to_ascii_lowercase());
    }
    Err(Error::invalid("the URL's container is not made of letters, digits and hyphens")
        .fix("Write it as container@account, and put any key in a store."))
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.has_server_of(other) && self.container == other.container
    }
}

impl Hash for Endpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.scheme.family(), &self.container, self.port()).hash(state);
        self.host.bytes().for_each(|byte| state.write_u8(byte.to_ascii_lowercase()));
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.container.is_empty() { "" } else { "@" };
        write!(f, "{}://{}{separator}{}", self.scheme.name(), self.container, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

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
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let endpoint = Arc::new(Endpoint::parse(Scheme::parse(scheme)?, authority)?);
        Self { endpoint, path: "/".into(), fence: Fence::None }.resolve(path)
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
        let mut endpoint = Endpoint { scheme: self.endpoint.scheme, ..server.clone() };
        let mut names = self.names();
        if endpoint.scheme.has_container() {
            let missing = || {
                Error::invalid(format!("{self} names no container"))
                    .fix("Put it first in the path.")
            };
            endpoint.container = match self.endpoint.container() {
                "" => checked_container(names.next().ok_or_else(missing)?)?,
                named => named.into(),
            };
        }
        Self { endpoint: Arc::new(endpoint), path: "/".into(), fence: self.fence }
            .resolve(&names.collect::<Vec<_>>().join("/"))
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
        self.path.split('/').filter(|name| !name.is_empty())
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
        let mut resolved = start.to_owned();
        for name in path.split('/') {
            match (name, resolved.rfind('/')) {
                ("" | ".", _) => {}
                ("..", Some(last)) => resolved.truncate(last),
                ("..", None) => {
                    return Err(Error::invalid(format!("the path `{path}` climbs above the root")));
                }
                _ => resolved.extend(["/", name]),
            }
        }
        Ok(self.with_path(if resolved.is_empty() { "/".into() } else { resolved }))
    }

    /// The entry called `name` in this folder.
    pub fn child(&self, name: &str) -> Result<Self> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(Error::invalid(format!("`{name}` is not a file name")));
        }
        self.resolve(name)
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

    fn with_path(&self, path: String) -> Self {
        Self { endpoint: self.endpoint.clone(), path, fence: self.fence }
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
