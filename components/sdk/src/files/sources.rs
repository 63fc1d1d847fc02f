//! Sources that may be patterns.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Found, Pattern};
use crate::storage::{self, EntryKind, Status};
use crate::{OrMissing, Result};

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

impl Wildcards {
    /// The pattern that `path` within `directory` stands for, if it is to be read as one.
    pub fn pattern(
        self,
        access: &Access,
        directory: &str,
        path: &str,
        is_computed: bool,
    ) -> Result<Option<Pattern>> {
        if !self.glob.unwrap_or(!is_computed) {
            return Ok(None);
        }
        let pattern = Pattern::parse(access, directory, path);
        if matches!(pattern, Ok(None)) {
            return Ok(None);
        }
        // A store may refuse the text as a name, or a grant may not cover it, and yet have matches.
        let as_typed = storage::exists(&access.place(&super::join(directory, path)));
        if as_typed.unwrap_or(false) { Ok(None) } else { pattern }
    }

    /// Visits the matches of a pattern, as [`Pattern::expand`] does, and fails if there is none.
    pub fn expand(
        self,
        access: &Access,
        pattern: &Pattern,
        visit: &mut dyn FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        let is_enough = pattern.expand(access, visit)? > 0 || self.allow_empty;
        if is_enough { Ok(()) } else { Err(pattern.unmatched()) }
    }
}

impl Found<'_> {
    /// The status of a file, or of the file that a link leads to. `None` for anything else.
    pub fn file_status(&self, access: &Access) -> Result<Option<Status>> {
        let status = match self.status.kind {
            EntryKind::Other => storage::get_status(&access.place(self.url)).or_missing()?,
            _ => Some(self.status.clone()),
        };
        Ok(status.filter(|status| status.kind == EntryKind::File))
    }
}
