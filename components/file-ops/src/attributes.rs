//! `mkdir`, `set-permissions` and `chown`.

use howdah_sdk::files::{self, Access};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::permissions::Permissions;
use howdah_sdk::storage::{self, Attributes, EntryKind, NewMode, Status};
use howdah_sdk::{Error, Result, Verb};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::operation;
use crate::paths::{OneOrMany, Paths, probes_its_paths};

const UNCHANGED: Attributes = Attributes {
    mode: None,
    owner: None,
    group: None,
    modified: None,
    accessed: None,
    replication: None,
};

#[derive(Deserialize, JsonSchema)]
pub struct MkdirSettings {
    /// A location or a list of them. Parents are made, and a folder that exists is no error.
    path: OneOrMany,
    /// A new folder's exact mode, whatever the umask.
    permissions: Option<Permissions>,
    #[serde(flatten)]
    access: Access,
}

impl MkdirSettings {
    fn probe(&self, verb: Verb, computed: &[String]) -> Result<()> {
        self.path
            .as_slice()
            .iter()
            .try_for_each(|path| self.access.probe(path, verb, false, computed))
    }
}

operation!(Mkdir(MkdirSettings), "mkdir", "Makes folders", [Create], mkdir);

fn mkdir(_: &Message, settings: &MkdirSettings) -> Result<()> {
    let mode = NewMode::choose(settings.permissions.as_ref().map(Permissions::for_folder), None);
    settings.path.as_slice().iter().try_for_each(|path| {
        let url = settings.access.resolve(path)?;
        storage::make_directory(&settings.access.place(&url), mode)?;
        messages::emit(&json!({"path": url}), None)
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct PermissionSettings {
    #[serde(flatten)]
    paths: Paths,
    /// The new mode, or a change such as `g+w`.
    permissions: Permissions,
    /// Changes all within a folder too. Links are passed over.
    #[serde(default)]
    recursive: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct OwnerSettings {
    #[serde(flatten)]
    paths: Paths,
    /// The new user.
    owner: Option<String>,
    /// The new group.
    group: Option<String>,
    /// Changes all within a folder too. Links are passed over.
    #[serde(default)]
    recursive: bool,
}

probes_its_paths!(PermissionSettings, OwnerSettings);

operation!(
    SetPermissions(PermissionSettings),
    "set-permissions",
    "Changes modes",
    [Chmod, List],
    set_permissions
);

fn set_permissions(message: &Message, settings: &PermissionSettings) -> Result<()> {
    change(message, &settings.paths, settings.recursive, |status| {
        let is_folder = status.kind == EntryKind::Directory;
        let old = status.mode.unwrap_or(if is_folder { 0o755 } else { 0o644 });
        Attributes { mode: Some(settings.permissions.applied_to(old, is_folder)), ..UNCHANGED }
    })
}

operation!(Chown(OwnerSettings), "chown", "Changes owners and groups", [Chown, List], chown);

fn chown(message: &Message, settings: &OwnerSettings) -> Result<()> {
    let OwnerSettings { paths, owner, group, recursive } = settings;
    if owner.is_none() && group.is_none() {
        return Err(Error::invalid("there is nothing to change", "Set `owner`, `group` or both."));
    }
    change(message, paths, *recursive, |_| Attributes {
        owner: owner.clone(),
        group: group.clone(),
        ..UNCHANGED
    })
}

fn change(
    message: &Message,
    paths: &Paths,
    is_recursive: bool,
    wanted: impl Fn(&Status) -> Attributes,
) -> Result<()> {
    let access = paths.access();
    paths.for_each(message, |top| {
        let (mut changed, mut last) = (0u64, Vec::new());
        let mut visit = |url: &str, status: &Status| {
            let attributes = wanted(status);
            // A folder that its owner could no longer search is changed after all within it.
            let shuts_out = attributes.mode.is_some_and(|mode| mode & 0o500 != 0o500);
            match status.kind {
                EntryKind::Other => return Ok(false),
                EntryKind::Directory if shuts_out => last.push((url.to_owned(), attributes)),
                _ => storage::set_attributes(&access.place(url), &attributes)?,
            }
            changed += 1;
            Ok(is_recursive && status.kind == EntryKind::Directory)
        };
        if visit(top, &storage::get_status(&access.place(top))?)? {
            files::walk(access, top, &mut |found| visit(found.url, found.status))?;
        }
        last.iter().rev().try_for_each(|(url, attributes)| {
            storage::set_attributes(&access.place(url), attributes)
        })?;
        messages::emit(&json!({"path": top, "changed": changed}), None)
    })
}
