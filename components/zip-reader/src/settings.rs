//! The settings that all three operations take, and the archives that they name.

use howdah_sdk::charset::Charset;
use howdah_sdk::files::{Folder, Located, Wildcards};
use howdah_sdk::filter::Filter;
use howdah_sdk::messages::Message;
use howdah_sdk::units::Size;
use howdah_sdk::{Error, Result, Verb};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    #[serde(flatten)]
    pub folder: Folder,
    /// The archive: a path inside `directory` or, without that, a whole location. May be a
    /// pattern. Without it, the `filename` that a writing step put in the message.
    pub file: Option<String>,
    /// The entries to take. With no `/` it is tried on the last name at any depth, otherwise on
    /// the whole path.
    #[serde(default)]
    pub file_filter: Filter,
    #[serde(flatten)]
    pub wildcards: Wildcards,
    /// For ZipCrypto and AES entries.
    #[schemars(extend("writeOnly" = true))]
    pub password: Option<String>,
    /// The character set of names that declare none. Without it: UTF-8 if valid, else cp437.
    pub name_encoding: Option<Charset>,
    /// The most entries that an archive may have.
    #[serde(default = "default_max_entries")]
    pub max_entries: u64,
    /// The most bytes that the selected entries of one archive may unpack to.
    #[serde(default = "default_max_total_size")]
    pub max_total_size: Size,
    /// The most that the selected entries may grow by. Without it: 1100, which is just above what
    /// deflate can reach, once they unpack to more than 1 GiB.
    pub max_ratio: Option<u64>,
}

fn default_max_entries() -> u64 {
    2_000_000
}

fn default_max_total_size() -> Size {
    Size(1 << 40)
}

impl Settings {
    /// The URLs of the archives to read for one message.
    pub fn archives(&self, message: &Message) -> Result<Vec<String>> {
        match (&self.file, message.text("filename")) {
            (Some(file), _) => self.expand(file, message.is_computed("file")),
            (None, Some(url)) => Ok(vec![self.folder.access.resolve(url)?]),
            (None, None) => Err(Error::invalid("the step names no archive", "Set `file`.")),
        }
    }

    fn expand(&self, file: &str, is_computed: bool) -> Result<Vec<String>> {
        let (access, file) = (&self.folder.access, self.folder.literal(file)?);
        // Refuses a path that leads out of the directory, wildcards or not.
        self.folder.locate(&file)?;
        let pattern = match self.wildcards.locate(
            access,
            &self.folder.directory()?.unwrap_or_default(),
            &file,
            is_computed,
        )? {
            Located::One(url) => return Ok(vec![url]),
            Located::Many(pattern) => pattern,
        };
        let mut urls = Vec::new();
        pattern.expand(access, &mut |found| {
            let is_file = found.file_status(access)?.is_some();
            urls.extend(is_file.then(|| found.url.to_owned()));
            Ok(is_file)
        })?;
        Ok(urls)
    }

    /// The archive may not have arrived yet, so only its grant and its store are tried.
    pub fn probe(&self, computed: &[String]) -> Result<()> {
        self.folder.probe(self.file.as_deref(), Verb::Read, computed)
    }
}
