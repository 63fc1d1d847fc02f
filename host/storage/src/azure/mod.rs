//! Azure Blob Storage (`wasb`) and Azure Data Lake Storage Gen2 (`abfs`).

mod blob;
mod client;
mod dfs;
mod sign;

use std::ops::Range;
use std::sync::Arc;

use reqwest::Method;
use secrecy::SecretString;

use self::client::Client;
use crate::http::{HttpOptions, Identity, download_in_parts};
use crate::{Backend, ByteStream, EntryKind, Error, FileReader, Location, Result, Scheme, Status};

/// Parts of a large read or write, and how many are on their way at once.
const PART_BYTES: usize = 8 << 20;
const PARALLEL: usize = 4;
const MAX_PATH_CHARS: usize = 1024;

/// How a client proves who it is.
#[derive(Clone)]
pub enum Credential {
    /// The account's key, in Base64.
    Key(SecretString),
    /// A shared access signature, as a query string.
    Sas(SecretString),
    /// Tokens from Entra ID.
    Identity(Identity),
    /// For a public container.
    Anonymous,
}

/// How to reach a storage account.
#[derive(Clone)]
pub struct AzureOptions {
    /// Who connects.
    pub credential: Credential,
    /// The account's URL, if not `https://` and the location's host: an emulator's, say.
    pub endpoint: Option<String>,
    /// The owner to note in the metadata that Hadoop's WASB driver reads.
    pub user: String,
    /// TLS and time-outs.
    pub http: HttpOptions,
}

/// A backend for one container. The first call connects.
pub fn connect(root: &Location, options: &AzureOptions) -> Result<Arc<dyn Backend>> {
    let client = Client::new(root, options)?;
    Ok(match root.endpoint().scheme().family() {
        Scheme::Wasb => Arc::new(blob::Blobs::new(client, &options.user)),
        _ => Arc::new(dfs::DataLake(Arc::new(client))),
    })
}

/// Azure would silently store these under another name, which could be another file's.
fn check_path(at: &Location) -> Result<()> {
    let fault = match at.path() {
        _ if at.names().any(|name| name.ends_with('.')) => "a name that ends in a dot",
        path if path.contains('\\') => "a backslash in a name",
        path if path.contains(char::is_control) => "a control character in a name",
        path if path.chars().count() > MAX_PATH_CHARS + 1 => "a path of more than 1,024 characters",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{at}: Azure cannot hold {fault}")).fix("Choose another name."))
}

/// `rwxr-x--t` as bits. A `+` after it marks an ACL.
fn parse_mode(text: &str) -> Option<u16> {
    let letters = text.as_bytes().get(..9)?;
    let sticky = if letters[8].eq_ignore_ascii_case(&b't') { 0o1000 } else { 0 };
    Some(
        letters
            .iter()
            .fold(0, |mode, letter| mode << 1 | u16::from(!matches!(letter, b'-' | b'T')))
            | sticky,
    )
}

fn spell_mode(mode: u16) -> String {
    let letter = |(index, letter): (usize, char)| match (
        mode & 0o400 >> index != 0,
        index == 8 && mode & 0o1000 != 0,
    ) {
        (true, false) => letter,
        (false, false) => '-',
        (true, true) => 't',
        (false, true) => 'T',
    };
    "rwxrwxrwx".chars().enumerate().map(letter).collect()
}

/// One version of a blob or a file. Both APIs read alike.
struct AzureFile {
    client: Arc<Client>,
    at: Location,
    status: Status,
    etag: String,
}

impl AzureFile {
    fn open(
        client: &Arc<Client>,
        at: &Location,
        status: Status,
        etag: String,
    ) -> Result<Arc<dyn FileReader>> {
        if status.kind == EntryKind::Directory {
            return Err(Error::is_folder(at));
        }
        Ok(Arc::new(Self { client: client.clone(), at: at.clone(), status, etag }))
    }

    async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<reqwest::Response> {
        let call = self.client.call(Method::GET, &self.at).range(&range)?;
        self.client.open(call.header("if-match", &self.etag)?, &self.at).await
    }
}

impl FileReader for AzureFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read_ahead(&self) -> u64 {
        (PART_BYTES * PARALLEL) as u64
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let (http, at) = (self.client.http.clone(), self.at.clone());
        download_in_parts(http, at, range, (PART_BYTES, PARALLEL), move |part| {
            self.clone().fetch(part)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_round_trip() {
        for (text, mode) in [("rw-r-----", 0o640), ("rwxrwxrwt", 0o1777), ("rwxrwx--T", 0o1770)] {
            assert_eq!(
                (parse_mode(&format!("{text}+")), spell_mode(mode)),
                (Some(mode), text.into())
            );
        }
    }
}
