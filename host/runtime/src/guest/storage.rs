//! The `storage` interface. Every call goes to the gate.

use futures::{StreamExt, TryStreamExt, stream};
use howdah_storage::{Checksum, Summary};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::wit::storage::{self, Capabilities, Condition, Place, Status, UploadOptions};
use super::wit::{messages, types};
use super::{Answer, Guest, answer};
use crate::Source;
use crate::body::Spool;
use crate::gate::{Appender, File, Gate, Listing, Upload};

/// Of the calls that take a list.
const AT_ONCE: usize = 32;

fn gated<T>(gate: &Gate, outcome: howdah_storage::Result<T>) -> Answer<T> {
    answer(outcome.inspect_err(|error| gate.note_escape(error)))
}

impl storage::Host for Guest {
    async fn resolve(&mut self, at: Place) -> Answer<String> {
        gated(&self.step.gate, self.step.gate.resolve(&at.into()).await)
    }

    async fn probe(&mut self, at: Place, verb: types::Verb, folder: bool) -> Answer<()> {
        gated(&self.step.gate, self.step.gate.probe(&at.into(), verb.into(), folder).await)
    }

    async fn get_status(&mut self, at: Place) -> Answer<Status> {
        gated(&self.step.gate, self.step.gate.status(&at.into()).await.map(Into::into))
    }

    async fn get_kind(&mut self, at: Place) -> Answer<Option<storage::EntryKind>> {
        gated(
            &self.step.gate,
            self.step.gate.kind(&at.into()).await.map(|kind| kind.map(Into::into)),
        )
    }

    async fn get_capabilities(&mut self, at: Place) -> Answer<Capabilities> {
        gated(
            &self.step.gate,
            self.step.gate.capabilities(&at.into()).await.map(|can| {
                let flags = [
                    (can.modes, Capabilities::MODES),
                    (can.owners, Capabilities::OWNERS),
                    (can.times, Capabilities::TIMES),
                    (can.extended, Capabilities::EXTENDED),
                    (can.append, Capabilities::APPEND),
                    (can.durable_append, Capabilities::DURABLE_APPEND),
                    (can.atomic_rename, Capabilities::ATOMIC_RENAME),
                ];
                flags
                    .into_iter()
                    .filter(|(is_set, _)| *is_set)
                    .fold(Capabilities::empty(), |all, (_, flag)| all | flag)
            }),
        )
    }

    async fn contains(&mut self, outer: Place, inner: Place) -> Answer<bool> {
        gated(&self.step.gate, self.step.gate.contains(&outer.into(), &inner.into()).await)
    }

    async fn home(&mut self, at: Place) -> Answer<String> {
        gated(&self.step.gate, self.step.gate.home(&at.into()).await)
    }

    async fn login(&mut self, at: Place) -> Answer<storage::Identity> {
        let login = self.step.gate.login(&at.into()).await;
        answer(login.map(|login| storage::Identity {
            user: login.user,
            authentication: login.authentication.into(),
        }))
    }

    async fn get_summary(&mut self, at: Place) -> Answer<Option<storage::Summary>> {
        let convert =
            |Summary { directories, files, length, quota, space_consumed, space_quota }| {
                storage::Summary { directories, files, length, quota, space_consumed, space_quota }
            };
        gated(
            &self.step.gate,
            self.step.gate.summary(&at.into()).await.map(|summary| summary.map(convert)),
        )
    }

    async fn get_checksum(&mut self, at: Place) -> Answer<Option<storage::Checksum>> {
        let convert = |Checksum { algorithm, bytes }| storage::Checksum { algorithm, bytes };
        gated(
            &self.step.gate,
            self.step.gate.checksum(&at.into()).await.map(|checksum| checksum.map(convert)),
        )
    }

    async fn copy(
        &mut self,
        from: Place,
        to: Place,
        options: UploadOptions,
    ) -> Answer<Option<u64>> {
        gated(&self.step.gate, self.step.gate.copy(&from.into(), &to.into(), options.into()).await)
    }

    async fn stage_folder(&mut self, at: Place, within: Option<Place>) -> Answer<()> {
        gated(
            &self.step.gate,
            self.step.gate.stage_folder(&at.into(), within.map(Into::into).as_ref()).await,
        )
    }

    async fn publish_folder(&mut self, at: Place) -> Answer<()> {
        gated(&self.step.gate, self.step.gate.publish_folder(&at.into()).await)
    }

    async fn make_directory(&mut self, at: Place, mode: storage::NewMode) -> Answer<()> {
        gated(&self.step.gate, self.step.gate.make_directory(&at.into(), mode.into()).await)
    }

    async fn make_directories(&mut self, folders: Vec<(Place, storage::NewMode)>) -> Answer<()> {
        let gate = &self.step.gate;
        let make = async |(at, mode): (Place, storage::NewMode)| {
            gate.make_directory(&at.into(), mode.into()).await
        };
        let making = stream::iter(folders).map(make).buffered(AT_ONCE);
        gated(gate, making.boxed().try_collect().await)
    }

    async fn rename(&mut self, from: Place, to: Place, condition: Condition) -> Answer<()> {
        gated(
            &self.step.gate,
            self.step.gate.rename(&from.into(), &to.into(), condition.into()).await,
        )
    }

    async fn delete(
        &mut self,
        at: Place,
        recursive: bool,
        to_trash: bool,
    ) -> Answer<Option<String>> {
        gated(&self.step.gate, self.step.gate.delete(&at.into(), recursive, to_trash).await)
    }

    async fn set_attributes(&mut self, at: Place, attributes: storage::Attributes) -> Answer<()> {
        gated(&self.step.gate, self.step.gate.set_attributes(&at.into(), &attributes.into()).await)
    }

    async fn copy_extended(
        &mut self,
        from: Place,
        to: Place,
        acl: bool,
        xattrs: bool,
    ) -> Answer<()> {
        gated(
            &self.step.gate,
            self.step.gate.copy_extended(&from.into(), &to.into(), acl, xattrs).await,
        )
    }
}

impl storage::HostListing for Guest {
    async fn open(&mut self, at: Place) -> Answer<Resource<Listing>> {
        let listing = self.step.gate.list(&at.into()).await;
        self.give_if_ok(listing)
    }

    async fn open_ahead(&mut self, at: Place) -> Result<Resource<Listing>> {
        let listing = self.step.gate.list_ahead(at.into())?;
        self.give(listing)
    }

    async fn next_page(&mut self, listing: Resource<Listing>) -> Answer<Vec<storage::Entry>> {
        let convert = |entry: howdah_storage::Entry| storage::Entry {
            name: entry.name,
            status: entry.status.into(),
        };
        let page = self.table.get_mut(&listing)?.next_page().await;
        answer(page.map(|page| page.into_iter().map(convert).collect()))
    }

    async fn drop(&mut self, listing: Resource<Listing>) -> Result<()> {
        self.take(listing).map(drop)
    }
}

impl storage::HostFile for Guest {
    async fn open(&mut self, at: Place) -> Answer<Resource<File>> {
        let file = self.step.gate.open(&at.into()).await;
        self.give_if_ok(file)
    }

    async fn open_all(
        &mut self,
        files: Vec<Place>,
    ) -> Result<Vec<Result<Resource<File>, types::Error>>> {
        let gate = self.step.gate.clone();
        let open = async |at: Place| gate.open(&at.into()).await.map(File::one_of_many);
        let (mut opening, mut answers) =
            (stream::iter(files).map(open).buffered(AT_ONCE).boxed(), Vec::new());
        while let Some(file) = opening.next().await {
            answers.push(self.give_if_ok(file)?);
        }
        Ok(answers)
    }

    async fn length(&mut self, file: Resource<File>) -> Result<u64> {
        Ok(self.table.get(&file)?.status().length)
    }

    async fn get_status(&mut self, file: Resource<File>) -> Result<Status> {
        Ok(self.table.get(&file)?.status().clone().into())
    }

    async fn check_unchanged(&mut self, file: Resource<File>) -> Answer<()> {
        answer(self.table.get(&file)?.check_unchanged().await)
    }

    async fn read(
        &mut self,
        file: Resource<File>,
        offset: u64,
        length: u64,
    ) -> Result<Resource<Source>> {
        let source = self.table.get(&file)?.read(offset, length);
        self.give(source)
    }

    async fn drop(&mut self, file: Resource<File>) -> Result<()> {
        self.take(file).map(drop)
    }
}

impl storage::HostUpload for Guest {
    async fn open(&mut self, at: Place, options: UploadOptions) -> Answer<Resource<Upload>> {
        let upload = self.step.gate.upload(&at.into(), options.into()).await;
        self.give_if_ok(upload)
    }

    async fn write(&mut self, upload: Resource<Upload>, bytes: Vec<u8>) -> Answer<()> {
        self.write_to(upload, bytes).await
    }

    async fn splice(
        &mut self,
        upload: Resource<Upload>,
        from: Resource<Source>,
        limit: u64,
    ) -> Answer<u64> {
        let moved = self.splice_to(&upload, from, limit).await?;
        if let Err(error) = &moved {
            self.table.get_mut(&upload)?.spoil(error.clone().into());
        }
        Ok(moved)
    }

    async fn flush(&mut self, upload: Resource<Upload>) -> Answer<()> {
        answer(self.table.get_mut(&upload)?.flush().await)
    }

    async fn narrow(&mut self, upload: Resource<Upload>, ceiling: u16) -> Answer<()> {
        answer(self.table.get_mut(&upload)?.narrow(ceiling).await)
    }

    async fn commit(&mut self, upload: Resource<Upload>) -> Answer<u64> {
        answer(self.take(upload)?.commit().await)
    }

    async fn drop(&mut self, upload: Resource<Upload>) -> Result<()> {
        self.take(upload).map(drop)
    }
}

impl storage::HostAppender for Guest {
    async fn open(&mut self, at: Place) -> Answer<Resource<Appender>> {
        let appender = self.step.gate.append(&at.into()).await;
        self.give_if_ok(appender)
    }

    async fn open_staged(&mut self, at: Place, adopt: bool) -> Answer<Resource<Appender>> {
        let appender = self.step.gate.append_staged(&at.into(), adopt).await;
        self.give_if_ok(appender)
    }

    async fn length(&mut self, appender: Resource<Appender>) -> Result<u64> {
        Ok(self.table.get(&appender)?.length().await)
    }

    async fn recovered(&mut self, appender: Resource<Appender>) -> Result<bool> {
        Ok(self.table.get(&appender)?.found.is_recovered)
    }

    async fn ends_mid_line(&mut self, appender: Resource<Appender>) -> Result<bool> {
        Ok(self.table.get(&appender)?.found.ends_mid_line)
    }

    async fn last_receipt(
        &mut self,
        appender: Resource<Appender>,
    ) -> Result<Option<messages::Receipt>> {
        Ok(self.table.get(&appender)?.found.last_receipt.clone().map(Into::into))
    }

    async fn set_mode(&mut self, appender: Resource<Appender>, mode: u16) -> Answer<()> {
        answer(self.table.get(&appender)?.set_mode(mode).await)
    }

    async fn add(
        &mut self,
        appender: Resource<Appender>,
        from: Resource<Spool>,
        offset: u64,
        length: u64,
    ) -> Answer<()> {
        match self.table.get(&from)?.pieces(offset, length) {
            Ok(pieces) => answer(self.table.get(&appender)?.add(pieces).await),
            Err(error) => answer(Err(error)),
        }
    }

    async fn sync(
        &mut self,
        appender: Resource<Appender>,
        flush_bytes: Option<u64>,
        receipt: Option<messages::Receipt>,
    ) -> Answer<()> {
        answer(self.table.get(&appender)?.sync(flush_bytes, receipt.map(Into::into)).await)
    }

    async fn landed(&mut self, appender: Resource<Appender>) -> Answer<u64> {
        answer(self.table.get(&appender)?.landed().await)
    }

    async fn publish(
        &mut self,
        appender: Resource<Appender>,
        name: String,
        condition: Condition,
    ) -> Answer<()> {
        answer(self.table.get(&appender)?.publish(name, condition.into()).await)
    }

    async fn close(&mut self, appender: Resource<Appender>) -> Answer<()> {
        answer(self.take(appender)?.close().await)
    }

    async fn drop(&mut self, appender: Resource<Appender>) -> Result<()> {
        self.take(appender).map(drop)
    }
}
