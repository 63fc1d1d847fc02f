//! Staged folders: a whole tree that gets its name in one step, or never.

use std::sync::Arc;

use howdah_storage::staging::publish_by_rename;
use howdah_storage::{Condition, Error, Location, Mode, OrMissing, Result, unsupported};
use parking_lot::RwLock;

use super::{Admitted, Gate, Ledger, Place, Reach, Verb};

/// Each is looked at in every storage call of its job.
const MAX_STAGED_FOLDERS: usize = 16;

struct Staged {
    /// The final name.
    admitted: Admitted,
    hidden: Location,
}

#[derive(Default)]
pub(crate) struct StagedFolders(RwLock<Vec<Staged>>);

impl StagedFolders {
    /// Where a location really is for now.
    pub(super) fn redirect(&self, at: &Location) -> Result<Location> {
        let staged = self.0.read();
        let hidden = staged
            .iter()
            .find_map(|staged| Some(staged.hidden.resolve(staged.admitted.target.at.path_to(at)?)));
        hidden.unwrap_or_else(|| Ok(at.clone()))
    }

    pub fn has_any(&self) -> bool {
        !self.0.read().is_empty()
    }

    /// Removes those that were not published.
    pub async fn remove_all(&self, ledger: &Ledger) {
        let unpublished = std::mem::take(&mut *self.0.write());
        for Staged { admitted, hidden } in unpublished {
            if let Err(error) = admitted.backend.delete(&hidden, true).await.or_missing() {
                tracing::info!("a staged folder stays until a later run: {error}");
                ledger.keep();
            }
        }
    }
}

impl Gate {
    pub async fn stage_folder(&self, place: &Place, within: Option<&Place>) -> Result<()> {
        let (job, admitted) =
            (self.job(), self.admit_place(place, Verb::Create, Reach::Subtree).await?);
        let Admitted { at, backend, .. } = &admitted;
        if !backend.capabilities().atomic_rename {
            return Err(unsupported(at, "the atomic rename that a staged folder needs"));
        }
        if backend.status(at).await.or_missing()?.is_some() {
            return Err(Error::already_exists(at)
                .fix("An atomic copy needs a destination that does not exist."));
        }
        let mut beside = admitted.clone();
        if let Some(folder) = within {
            beside = self.admit_place(folder, Verb::Create, Reach::Subtree).await?;
            if !beside.target.shares_backend(&admitted.target) {
                return Err(Error::invalid(format!("{} is not in the store of {at}", beside.at))
                    .fix("Choose a folder in the same store."));
            }
            beside.at = beside.at.child(at.name().unwrap_or_default())?;
        }
        let hidden = beside.at.sibling(&job.ledger.stage(job, &beside).await)?;
        let mut staged = job.staged_folders.0.write();
        if staged.len() == MAX_STAGED_FOLDERS
            || staged.iter().any(|other| other.admitted.target.at.contains(&admitted.target.at))
        {
            return Err(Error::invalid(format!(
                "{at} is staged already, or the job has {MAX_STAGED_FOLDERS} staged folders"
            )));
        }
        staged.push(Staged { admitted, hidden });
        Ok(())
    }

    pub async fn publish_folder(self: &Arc<Self>, place: &Place) -> Result<()> {
        let (gate, Admitted { target, at: hidden, .. }) =
            (self.clone(), self.admit_place(place, Verb::Create, Reach::Subtree).await?);
        let publishing = async move {
            let staged_folders = &gate.job().staged_folders.0;
            let find = |staged: &Vec<Staged>| {
                staged.iter().position(|staged| staged.admitted.target.at == target.at)
            };
            let admitted = {
                let staged = staged_folders.read();
                find(&staged).map(|index| staged[index].admitted.clone())
            };
            let admitted =
                admitted.ok_or_else(|| Error::invalid(format!("{} is not staged", target.at)))?;
            let Admitted { at, backend, .. } = &admitted;
            if let Some(folder) = at.parent() {
                backend.make_directory(&folder, Mode::default()).await?;
            }
            publish_by_rename(backend.as_ref(), &hidden, at, Condition::IfAbsent, None).await?;
            staged_folders.write().retain(|staged| staged.admitted.target.at != target.at);
            gate.audit_change(Verb::Create, &admitted, 0);
            Ok(())
        };
        self.job().shield(publishing).await
    }
}
