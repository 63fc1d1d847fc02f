//! The part of a URL before its path.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::Scheme;
use crate::{Error, Result};

/// A scheme with its server. Two endpoints are equal if they differ only in a default port.
#[derive(Clone, Debug, Eq)]
pub struct Endpoint {
    scheme: Scheme,
    container: String,
    host: String,
    port: Option<u16>,
    /// The host after `bucket@`. It only tells the region, so it sets no two endpoints apart.
    s3_host: Option<String>,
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

    /// The region in `bucket@s3.REGION.amazonaws.com`.
    pub fn region(&self) -> Option<&str> {
        region_of(self.s3_host.as_deref()?).filter(|region| !region.is_empty())
    }

    /// This endpoint, which names no host, on `server`. `container` supplies a missing container.
    pub(super) fn on<'a>(
        &self,
        server: &Self,
        container: impl FnOnce() -> Result<&'a str>,
    ) -> Result<Self> {
        let container = match self.container() {
            "" if self.scheme.has_container() => checked_container(container()?)?,
            named => named.into(),
        };
        Ok(Self { scheme: self.scheme, container, ..server.clone() })
    }

    pub(super) fn parse(scheme: Scheme, authority: &str) -> Result<Self> {
        if scheme.has_bucket() {
            return Self::of_bucket(scheme, authority);
        }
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
            Some(domain) if !host.is_empty() && !host.contains(['.', ':']) => {
                format!("{host}.{domain}")
            }
            _ => host.to_owned(),
        };
        Ok(Self { scheme, container, host, port, s3_host: None })
    }

    fn of_bucket(scheme: Scheme, authority: &str) -> Result<Self> {
        let (bucket, s3_host) = match authority.split_once('@') {
            Some((bucket, host)) => (bucket, Some(host.to_ascii_lowercase())),
            None => (authority, None),
        };
        let is_bucket = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b));
        let is_s3_host = |host| scheme.family() == Scheme::S3 && region_of(host).is_some();
        // Nothing is repeated, since what stands before an `@` may be a key.
        if !is_bucket || !s3_host.as_deref().is_none_or(is_s3_host) {
            let name = scheme.name();
            return Err(Error::invalid(format!(
                "the {name} URL does not start with a bucket's name"
            ))
            .fix(format!(
                "Write it as {name}://bucket/path, and put keys and any endpoint in a store."
            )));
        }
        Ok(Self { scheme, container: String::new(), host: bucket.into(), port: None, s3_host })
    }
}

/// Of `s3.REGION.amazonaws.com` or `s3-REGION.amazonaws.com`; empty for `s3.amazonaws.com`.
fn region_of(host: &str) -> Option<&str> {
    let rest = host.trim_end_matches(".cn").strip_suffix(".amazonaws.com")?.strip_prefix("s3")?;
    let region = rest.strip_prefix(['.', '-']).or(rest.is_empty().then_some(""))?;
    region.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-').then_some(region)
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
        self.s3_host.iter().try_for_each(|host| write!(f, "@{host}"))?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
