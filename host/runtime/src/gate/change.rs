//! The calls behind the gate that change entries in place.

use std::sync::Arc;

use futures::TryStreamExt;
use howdah_storage::{
    Attributes, EntryKind, Error, ErrorKind, Mode, OrMissing, Result, unsupported,
};

use super::upload::check_mode;
use super::{Admitted, Condition, Gate, Place, Reach, Target, Verb};

impl Gate {
    pub async fn make_directory(&self, place: &Place, mode: Mode) -> Result<()> {
        let admitted = self.admit_place(place, Verb::Create, Reach::Entry).await?;
        check_mode(&admitted, mode)?;
        self.job().budget.files_created.charge(1)?;
        admitted.backend.make_directory(&admitted.at, mode).await?;
        self.audit_change(Verb::Create, &admitted, 0);
        Ok(())
    }

    /// Admits the removal of an entry and, if it is a folder and `is_recursive`, of all in it.
    /// Answers its reach too.
    pub(super) async fn admit_removal(
        &self,
        target: &Target,
        is_recursive: bool,
    ) -> Result<(Admitted, Reach)> {
        let admitted = self.admit(target, Verb::Delete, Reach::Entry).await?;
        if target.route.is_root(&target.at) {
            return Err(Error::invalid(format!(
                "{} is the root of a store, which cannot be removed",
                target.at
            ))
            .fix("Name what is in it."));
        }
        let is_guarded = self.job().sightings.guards(&target.at);
        // A link that leads nowhere has no status, and can still be removed.
        let status = match is_recursive || is_guarded {
            true => admitted.backend.status(&admitted.at).await.or_missing()?,
            false => None,
        };
        let is_folder = status.as_ref().is_some_and(|status| status.kind == EntryKind::Directory);
        let (admitted, reach) = match is_recursive && is_folder {
            true => (self.admit(target, Verb::Delete, Reach::Subtree).await?, Reach::Subtree),
            false => (admitted, Reach::Entry),
        };
        self.check_was_copied(&admitted, status.filter(|_| is_guarded), reach).await?;
        Ok((admitted, reach))
    }

    pub async fn delete(
        &self,
        place: &Place,
        is_recursive: bool,
        to_trash: bool,
    ) -> Result<Option<String>> {
        let (admitted, reach) =
            self.admit_removal(&self.locate(place).await?, is_recursive).await?;
        let Admitted { at, backend, .. } = &admitted;
        let mut trashed = None;
        if to_trash && backend.capabilities().trash {
            // The trash would take a folder with all in it.
            if reach == Reach::Entry
                && backend.status(at).await?.kind == EntryKind::Directory
                && backend.list(at).await?.try_next().await?.is_some()
            {
                return Err(Error::not_empty(at));
            }
            trashed = backend.trash(at).await?;
        }
        if trashed.is_none() {
            backend.delete(at, reach == Reach::Subtree).await?;
        }
        self.audit_change(Verb::Delete, &admitted, 0);
        Ok(trashed.map(|at| at.to_string()))
    }

    pub async fn rename(
        self: &Arc<Self>,
        from: &Place,
        to: &Place,
        condition: Condition,
    ) -> Result<()> {
        let (from, to) = (self.locate(from).await?, self.locate(to).await?);
        let (source, reach) = self.admit_removal(&from, true).await?;
        self.admit(&from, Verb::Read, reach).await?;
        if reach == Reach::Subtree {
            self.admit(&to, Verb::Create, reach).await?;
        }
        let naming = self
            .admit_naming(
                &to,
                if reach == Reach::Subtree { Condition::IfAbsent } else { condition },
            )
            .await?;
        if !from.shares_backend(&to) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{} and {} are in different stores", from.at, to.at),
            )
            .fix("Copy, then delete."));
        }
        if from.at.contains(&to.at) {
            return Err(Error::invalid(format!("{} cannot be moved onto or into itself", from.at)));
        }
        let gate = self.clone();
        // Shielded, because on some stores a rename is a copy and a delete.
        let renaming = async move {
            let (job, backend, to) = (gate.job(), &source.backend, &naming.admitted);
            let rename = async {
                if backend.capabilities().atomic_rename {
                    return backend.rename(&source.at, &to.at, naming.granted, None).await;
                }
                let staged_name = Some(job.ledger.stage(job, to).await);
                let renamed = backend.rename(&source.at, &to.at, naming.granted, staged_name).await;
                if renamed.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
                    job.ledger.doubt(to);
                }
                renamed
            };
            gate.publish(&naming, 0, rename).await?;
            gate.audit_change(Verb::Delete, &source, 0);
            Ok(())
        };
        self.job().shield(renaming).await
    }

    pub async fn set_attributes(&self, place: &Place, attributes: &Attributes) -> Result<()> {
        let (target, Attributes { mode, modified, accessed, replication, .. }) =
            (self.locate(place).await?, attributes);
        let needs_chmod =
            mode.is_some() || modified.is_some() || accessed.is_some() || replication.is_some();
        let verbs = [(Verb::Chmod, needs_chmod), (Verb::Chown, attributes.has_ownership())]
            .into_iter()
            .filter(|(_, is_needed)| *is_needed);
        let mut admitted = Vec::new();
        for (verb, _) in verbs {
            admitted.push((verb, self.admit(&target, verb, Reach::Entry).await?));
        }
        let Some((_, last @ Admitted { at, backend, .. })) = admitted.last() else { return Ok(()) };
        check_mode(last, mode.map_or_else(Mode::default, Mode::Exact))?;
        match backend.capabilities() {
            can if attributes.has_ownership() && !can.owners => {
                return Err(unsupported(at, "owners"));
            }
            can if attributes.has_times() && !can.times => {
                return Err(unsupported(at, "setting times"));
            }
            _ => backend.set_attributes(at, attributes).await?,
        }
        admitted.iter().for_each(|(verb, admitted)| self.audit_change(*verb, admitted, 0));
        Ok(())
    }

    pub async fn copy_extended(
        &self,
        from: &Place,
        to: &Place,
        acl: bool,
        xattrs: bool,
    ) -> Result<()> {
        let source = self.admit_place(from, Verb::Read, Reach::Entry).await?;
        let target = self.admit_place(to, Verb::Chmod, Reach::Entry).await?;
        target
            .backend
            .set_extended(&target.at, &source.backend.extended(&source.at, acl, xattrs).await?)
            .await?;
        self.audit_change(Verb::Chmod, &target, 0);
        Ok(())
    }
}
