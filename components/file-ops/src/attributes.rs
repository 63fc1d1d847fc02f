//! `mkdir`, `set-permissions` and `chown`.

use howdah_sdk::files::{self, Access};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::permissions::Permissions;
use howdah_sdk::storage::{self, Attributes, EntryKind, NewMode, Status};
use howdah_sdk::{Error, Result, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chores::{Chore, Chores};
use crate::operation;
use crate::paths::{OneOrMany, Paths, probes_its_paths};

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
    let MkdirSettings { path, permissions, access } = settings;
    let mode = permissions.as_ref().map(Permissions::for_folder);
    MakeFolder { access: access.clone(), mode }.spread(
        |chores| path.as_slice().iter().try_for_each(|path| chores.add(access.resolve(path)?, ())),
        |url, (), made| made.and_then(|()| messages::emit(&json!({"path": url}), None)),
    )
}

#[derive(Deserialize, Serialize)]
pub struct MakeFolder {
    access: Access,
    mode: Option<u16>,
}

impl Chore for MakeFolder {
    type Item = ();
    type Outcome = ();

    fn run(&self, url: &str, (): &()) -> Result<()> {
        storage::make_directory(&self.access.place(url), NewMode::choose(self.mode, None))
    }

    fn has_changed((): &()) -> bool {
        true
    }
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
    let PermissionSettings { paths, permissions, recursive } = settings;
    let (access, permissions) = (paths.access().clone(), Some(permissions.clone()));
    Change { access, permissions, owner: None, group: None }.apply(message, paths, *recursive)
}

operation!(Chown(OwnerSettings), "chown", "Changes owners and groups", [Chown, List], chown);

fn chown(message: &Message, settings: &OwnerSettings) -> Result<()> {
    let OwnerSettings { paths, owner, group, recursive } = settings;
    if owner.is_none() && group.is_none() {
        return Err(Error::invalid("there is nothing to change", "Set `owner`, `group` or both."));
    }
    let (access, owner, group) = (paths.access().clone(), owner.clone(), group.clone());
    Change { access, permissions: None, owner, group }.apply(message, paths, *recursive)
}

/// Changing an entry's mode or owners.
#[derive(Deserialize, Serialize)]
pub struct Change {
    access: Access,
    permissions: Option<Permissions>,
    owner: Option<String>,
    group: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub enum Changed {
    Entries(u64),
    /// Nothing yet, since the folder is to be changed with all within it.
    Tree(Status),
}

impl Chore for Change {
    /// Whether what is in a folder changes too, and the status if a listing has told that.
    type Item = (bool, Option<Status>);
    type Outcome = Changed;

    fn run(&self, url: &str, (is_recursive, known): &Self::Item) -> Result<Changed> {
        let status =
            known.clone().map_or_else(|| storage::get_status(&self.access.place(url)), Ok)?;
        match status.kind {
            EntryKind::Other => Ok(Changed::Entries(0)),
            EntryKind::Directory if *is_recursive => Ok(Changed::Tree(status)),
            _ => self.set(url, &status).map(|()| Changed::Entries(1)),
        }
    }

    fn has_changed(changed: &Changed) -> bool {
        matches!(changed, Changed::Entries(_))
    }
}

impl Change {
    fn apply(&self, message: &Message, paths: &Paths, is_recursive: bool) -> Result<()> {
        paths.spread(
            message,
            self,
            |chores, url, status| chores.add(url, (is_recursive, status)),
            |url, changed| {
                let changed = match changed {
                    Changed::Entries(count) => count,
                    Changed::Tree(status) => self.apply_to_tree(url, &status)?,
                };
                messages::emit(&json!({"path": url, "changed": changed}), None)
            },
        )
    }

    fn apply_to_tree(&self, top: &str, status: &Status) -> Result<u64> {
        let (mut changed, mut last) = (0, Vec::new());
        let walk = |chores: &mut Chores<Self>| {
            let mut visit = |url: &str, status: &Status| {
                match status.kind {
                    EntryKind::Other => return Ok(false),
                    // A folder that its owner could no longer search is changed after all within it.
                    EntryKind::Directory if shuts_out(self.mode_for(status)) => {
                        last.push((url.to_owned(), status.clone()));
                    }
                    EntryKind::Directory if url == top || shuts_out(status.mode) => {
                        self.set(url, status)?;
                    }
                    _ => chores.add_in_any_order(url.into(), (false, Some(status.clone())))?,
                }
                changed += 1;
                Ok(true)
            };
            visit(top, status)?;
            files::walk(&self.access, top, &mut |found| visit(found.url, found.status))?;
            last.drain(..)
                .rev()
                .try_for_each(|(url, status)| chores.add(url, (false, Some(status))))
        };
        self.spread(walk, |_, _, changed| changed.map(drop))?;
        Ok(changed)
    }

    fn mode_for(&self, status: &Status) -> Option<u16> {
        let is_folder = status.kind == EntryKind::Directory;
        let old = status.mode.unwrap_or(if is_folder { 0o755 } else { 0o644 });
        self.permissions.as_ref().map(|permissions| permissions.applied_to(old, is_folder))
    }

    fn set(&self, url: &str, status: &Status) -> Result<()> {
        let attributes = Attributes {
            mode: self.mode_for(status),
            owner: self.owner.clone(),
            group: self.group.clone(),
            modified: None,
            accessed: None,
            replication: None,
        };
        storage::set_attributes(&self.access.place(url), &attributes)
    }
}

fn shuts_out(mode: Option<u16>) -> bool {
    mode.is_some_and(|mode| mode & 0o500 != 0o500)
}
