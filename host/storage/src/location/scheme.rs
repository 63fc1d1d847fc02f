//! The protocols, and how their URLs differ.

use crate::{Error, ErrorKind, Result};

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
    /// Amazon S3, or a store that speaks its protocol.
    S3,
    /// The same store as [`Self::S3`].
    S3a,
    /// Google Cloud Storage.
    Gs,
    /// Files over SSH.
    Sftp,
    /// FTP in the clear.
    Ftp,
    /// FTP over TLS.
    Ftps,
    /// Windows shares.
    Smb,
    /// GET and PUT.
    Http,
    /// GET and PUT over TLS.
    Https,
    /// A backend that the embedding program supplies. The host is its name.
    Custom,
    /// The project store.
    Project,
}

/// Each scheme with its name and default port.
const SCHEMES: [(Scheme, &str, Option<u16>); 21] = [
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
    (Scheme::S3, "s3", None),
    (Scheme::S3a, "s3a", None),
    (Scheme::Gs, "gs", None),
    (Scheme::Sftp, "sftp", Some(22)),
    (Scheme::Ftp, "ftp", Some(21)),
    (Scheme::Ftps, "ftps", Some(990)),
    (Scheme::Smb, "smb", Some(445)),
    (Scheme::Http, "http", Some(80)),
    (Scheme::Https, "https", Some(443)),
    (Scheme::Custom, "custom", None),
    (Scheme::Project, "sldb", None),
];

impl Scheme {
    pub(super) fn row(self) -> (&'static str, Option<u16>) {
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
            Self::S3a => Self::S3,
            other => other,
        }
    }

    /// Whether a URL of this scheme names a container before its host.
    pub fn has_container(self) -> bool {
        matches!(self.family(), Self::Wasb | Self::Abfs)
    }

    /// Whether a URL of this scheme has a bucket in place of a host.
    pub fn has_bucket(self) -> bool {
        matches!(self.family(), Self::S3 | Self::Gs)
    }

    /// Whether a server may take names that differ in letter case for one.
    pub fn may_ignore_case(self) -> bool {
        matches!(self, Self::Smb | Self::Ftp | Self::Ftps | Self::Sftp | Self::Http | Self::Https)
    }

    /// What a host that is only an account's name stands for.
    pub(super) fn domain(self) -> Option<&'static str> {
        match self.family() {
            Self::Wasb => Some("blob.core.windows.net"),
            Self::Abfs => Some("dfs.core.windows.net"),
            Self::Adl => Some("azuredatalakestore.net"),
            _ => None,
        }
    }

    pub(super) fn parse(name: &str) -> Result<Self> {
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
