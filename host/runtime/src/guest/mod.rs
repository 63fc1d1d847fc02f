//! A plugin's instance, and the host's side of each interface that it imports.

mod job;
mod messages;
mod storage;
mod streams;
mod tasks;
pub(crate) mod wit;

use std::sync::Arc;

use howdah_storage::{Error, ErrorKind, Result};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::Host;
use crate::account::Account;
use crate::gate::Policy;
use crate::job::{Chain, Inbox, JobContext, Lease, MemoryLimiter, Outbox, StepContext, Work};
use crate::wasm::{Engine, fault};

/// The most random bytes that one WASI call may ask for.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What a call from a plugin answers: an error for it, or else a trap.
type Answer<T> = wasmtime::Result<Result<T, wit::types::Error>>;

fn answer<T>(outcome: Result<T>) -> Answer<T> {
    Ok(outcome.map_err(Into::into))
}

/// A component with its imports resolved.
#[derive(Clone)]
pub(crate) struct Code(wit::PluginPre<Guest>);

impl Code {
    pub fn link(engine: &Engine, component: &Component) -> Result<Self> {
        let link = || {
            let mut linker = Linker::new(&engine.inner);
            wit::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
            if component
                .component_type()
                .imports(&engine.inner)
                .any(|(name, _)| name.starts_with("wasi:"))
            {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            wit::PluginPre::new(linker.instantiate_pre(component)?)
        };
        link().map(Self).map_err(|error| {
            Error::new(
                ErrorKind::Unsupported,
                format!("it does not fit {}: {error:#}", wit::PACKAGE),
            )
            .fix(format!("Build it against {}.", wit::PACKAGE))
        })
    }
}

/// The host's state for one instance.
pub(crate) struct Guest {
    step: Arc<StepContext>,
    table: ResourceTable,
    handles: Lease,
    memory: MemoryLimiter,
    wasi: Option<WasiCtx>,
    /// Only the instance in `run` has them.
    inbox: Option<Inbox>,
    outbox: Option<Outbox>,
}

impl Guest {
    /// Gives the plugin a handle. One too many is a trap.
    fn give<T: Send + 'static>(&mut self, value: T) -> wasmtime::Result<Resource<T>> {
        self.handles.grow(1)?;
        Ok(self.table.push(value)?)
    }

    fn give_if_ok<T: Send + 'static>(&mut self, outcome: Result<T>) -> Answer<Resource<T>> {
        match outcome {
            Ok(value) => self.give(value).map(Ok),
            Err(error) => {
                self.step.gate.note_escape(&error);
                answer(Err(error))
            }
        }
    }

    fn take<T: 'static>(&mut self, handle: Resource<T>) -> wasmtime::Result<T> {
        self.handles.shrink(1);
        Ok(self.table.delete(handle)?)
    }
}

impl AsMut<MemoryLimiter> for Guest {
    fn as_mut(&mut self) -> &mut MemoryLimiter {
        &mut self.memory
    }
}

/// An empty context: no files, sockets, arguments or environment.
impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let empty = || {
            WasiCtx::builder()
                .allow_tcp(false)
                .allow_udp(false)
                .max_random_size(MAX_RANDOM_BYTES)
                .build()
        };
        WasiCtxView { ctx: self.wasi.get_or_insert_with(empty), table: &mut self.table }
    }
}

impl wit::types::Host for Guest {}

/// One instance of a plugin. After a trap or a limit it must be dropped.
pub(crate) struct Instance {
    step: Arc<StepContext>,
    store: Store<Guest>,
    exports: wit::Plugin,
}

async fn call<T>(step: &StepContext, call: impl Future<Output = wasmtime::Result<T>>) -> Result<T> {
    step.chain.supervise(None, call).await?.map_err(|trap| fault("the plugin crashed", &trap))
}

impl Instance {
    pub async fn new(step: Arc<StepContext>) -> Result<Self> {
        let job = &step.chain.job;
        let mut table = ResourceTable::new();
        // WASI's resources pass by `give`, so the table needs the limit too.
        table.set_max_capacity(
            job.budget.handles.limit().saturating_add(1).try_into().unwrap_or(usize::MAX),
        );
        let mut store = job.host.0.engine.store(Guest {
            step: step.clone(),
            table,
            handles: job.budget.handles.empty_lease(),
            memory: MemoryLimiter::new(&job.budget),
            wasi: None,
            inbox: None,
            outbox: None,
        });
        let exports = call(&step, step.code.0.instantiate_async(&mut store)).await?;
        Ok(Self { step, store, exports })
    }

    pub async fn check(&mut self, values: String, computed: Vec<String>) -> Result<()> {
        let (step, settings) = (&self.step, wit::types::Settings { values, computed });
        let checking = self.exports.howdah_plugin_operations().call_check(
            &mut self.store,
            &step.operation,
            &settings,
        );
        Ok(call(step, checking).await??)
    }

    pub async fn suggest(
        &mut self,
        setting: &str,
        values: String,
        computed: Vec<String>,
    ) -> Result<Vec<String>> {
        let (step, settings) = (&self.step, wit::types::Settings { values, computed });
        let asking = self.exports.howdah_plugin_operations().call_suggest(
            &mut self.store,
            &step.operation,
            setting,
            &settings,
        );
        Ok(call(step, asking).await??)
    }

    /// Gives the outbox back, for the caller to end.
    pub async fn run(&mut self, inbox: Inbox, outbox: Outbox) -> (Result<()>, Option<Outbox>) {
        let guest = self.store.data_mut();
        (guest.inbox, guest.outbox) = (Some(inbox), Some(outbox));
        let running =
            self.exports.howdah_plugin_operations().call_run(&mut self.store, &self.step.operation);
        let outcome = call(&self.step, running).await.and_then(|outcome| Ok(outcome?));
        (outcome, self.store.data_mut().outbox.take())
    }

    /// The outer error is the instance's end; the inner one is the task's result.
    pub async fn run_task(&mut self, work: Work) -> Result<Result<Vec<u8>>> {
        let Self { step, store, exports } = self;
        let running = async {
            let guest = store.data_mut();
            let input = work.input.map(|input| guest.give(input)).transpose()?;
            let outputs = work
                .outputs
                .into_iter()
                .map(|body| guest.give(body))
                .collect::<wasmtime::Result<Vec<_>>>()?;
            exports
                .howdah_plugin_operations()
                .call_run_task(store, &step.operation, &work.request, input, &outputs)
                .await
        };
        Ok(call(step, running).await?.map_err(Into::into))
    }
}

/// Asks a plugin for its description, as an account that has nothing.
pub(crate) async fn describe(host: &Host, code: &Code) -> Result<wit::operations::Description> {
    let account = Arc::new(Account::nobody()?);
    let policy = Policy::new(account.clone(), &[], true)?;
    let chain = Chain::new(Arc::new(JobContext::new(host.clone(), account, policy)));
    let describing = async {
        let mut instance =
            Instance::new(Arc::new(StepContext::new(chain.clone(), "describe", code.clone())))
                .await?;
        call(
            &instance.step,
            instance.exports.howdah_plugin_operations().call_describe(&mut instance.store),
        )
        .await
    };
    chain
        .within_wall_time(describing)
        .await
        .map_err(|error| chain.failure().map_or(error, |failure| failure.error))
}
