//! The `streams` interface.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::wit::{streams, types};
use super::{Answer, Guest, answer};
use crate::Source;
use crate::body::{Body, Sink, Spool};

/// The most that one read gives, whatever was asked for.
const MAX_READ: u32 = 1 << 20;

impl Guest {
    /// The table lends one entry at a time, so a source steps out until it is put back.
    fn borrow_out(&mut self, source: &Resource<Source>) -> Result<Source> {
        Ok(std::mem::replace(self.table.get_mut(source)?, Source::from_bytes("")))
    }

    pub(super) async fn write_to<S: Sink + 'static>(
        &mut self,
        sink: Resource<S>,
        bytes: Vec<u8>,
    ) -> Answer<()> {
        answer(self.table.get_mut(&sink)?.write(bytes.into()).await)
    }

    pub(super) async fn splice_to<S: Sink + 'static>(
        &mut self,
        sink: &Resource<S>,
        from: Resource<Source>,
        limit: u64,
    ) -> Answer<u64> {
        let mut source = self.borrow_out(&from)?;
        let moved = source.splice(self.table.get_mut(sink)?, limit).await;
        *self.table.get_mut(&from)? = source;
        answer(moved)
    }
}

impl streams::Host for Guest {
    async fn pipe(&mut self) -> Result<(Resource<Body>, Resource<Source>)> {
        let (body, source) = self.step.buffers.pipe();
        Ok((self.give(body)?, self.give(source)?))
    }

    async fn same_bytes(&mut self, a: Resource<Source>, b: Resource<Source>) -> Answer<bool> {
        let mut first = self.borrow_out(&a)?;
        let second = self.table.get_mut(&b)?;
        let is_same =
            async { Ok(first.is_start_of(second).await? && second.at_end().await?) }.await;
        *self.table.get_mut(&a)? = first;
        answer(is_same)
    }
}

impl streams::HostSource for Guest {
    async fn read(&mut self, source: Resource<Source>, max: u32) -> Answer<Vec<u8>> {
        // At least 1, since no bytes would mean the end.
        answer(
            self.table.get_mut(&source)?.read(max.clamp(1, MAX_READ).into()).await.map(Into::into),
        )
    }

    async fn at_end(&mut self, source: Resource<Source>) -> Answer<bool> {
        answer(self.table.get_mut(&source)?.at_end().await)
    }

    async fn drop(&mut self, source: Resource<Source>) -> Result<()> {
        self.take(source).map(drop)
    }
}

impl streams::HostBody for Guest {
    async fn write(&mut self, body: Resource<Body>, bytes: Vec<u8>) -> Answer<()> {
        self.write_to(body, bytes).await
    }

    async fn splice(
        &mut self,
        body: Resource<Body>,
        from: Resource<Source>,
        limit: u64,
    ) -> Answer<u64> {
        self.splice_to(&body, from, limit).await
    }

    async fn finish(
        &mut self,
        body: Resource<Body>,
        outcome: Result<(), types::Error>,
    ) -> Result<()> {
        self.take(body)?.finish(outcome.map_err(Into::into));
        Ok(())
    }

    async fn drop(&mut self, body: Resource<Body>) -> Result<()> {
        self.take(body).map(drop)
    }
}

impl streams::HostSpool for Guest {
    async fn new(&mut self) -> Result<Resource<Spool>> {
        self.give(Spool::new(self.step.chain.job.clone()))
    }

    async fn write(&mut self, spool: Resource<Spool>, bytes: Vec<u8>) -> Answer<()> {
        self.write_to(spool, bytes).await
    }

    async fn splice(
        &mut self,
        spool: Resource<Spool>,
        from: Resource<Source>,
        limit: u64,
    ) -> Answer<u64> {
        self.splice_to(&spool, from, limit).await
    }

    async fn length(&mut self, spool: Resource<Spool>) -> Result<u64> {
        Ok(self.table.get(&spool)?.length())
    }

    async fn read(
        &mut self,
        spool: Resource<Spool>,
        offset: u64,
        length: u64,
    ) -> Result<Resource<Source>> {
        let source = self.table.get(&spool)?.read_range(offset, length);
        self.give(source)
    }

    async fn drop(&mut self, spool: Resource<Spool>) -> Result<()> {
        self.take(spool).map(drop)
    }
}
