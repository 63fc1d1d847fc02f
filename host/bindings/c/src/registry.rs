//! The ids that C holds in place of pointers, so that a closed one is an error and not a crash.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use howdah_runtime::{Error, ErrorKind, Host, Result};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::task::Task;

#[derive(Clone)]
pub(crate) enum Object {
    Host(Host),
    Task(Arc<Task>),
}

struct Registry {
    last_id: u64,
    /// Each with its parent.
    objects: BTreeMap<u64, (Object, Option<u64>)>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { last_id: 0, objects: BTreeMap::new() });

/// The threads that all hosts share.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<(std::io::Result<Runtime>, u32)> = OnceLock::new();
    match RUNTIME.get_or_init(|| (Runtime::new(), std::process::id())) {
        // A fork has none of the threads, so every call would wait for ever.
        (_, process) if *process != std::process::id() => Err(Error::new(
            ErrorKind::Unsupported,
            "this process was forked from one that had used Howdah",
        )
        .fix("Open hosts only after forking, or start processes by spawning.")),
        (runtime, _) => runtime.as_ref().map_err(|error| Error::io(error, "cannot start threads")),
    }
}

fn unknown(what: &str, id: u64) -> Error {
    Error::invalid(format!("the {what} {id} is closed, or never existed")).fix("Open another.")
}

pub(crate) fn register(object: Object, parent: Option<u64>) -> Result<u64> {
    let mut registry = REGISTRY.lock();
    if let Some(parent) = parent.filter(|parent| !registry.objects.contains_key(parent)) {
        return Err(unknown("id", parent));
    }
    registry.last_id += 1;
    let id = registry.last_id;
    registry.objects.insert(id, (object, parent));
    Ok(id)
}

pub(crate) fn find_host(id: u64) -> Result<Host> {
    match REGISTRY.lock().objects.get(&id) {
        Some((Object::Host(host), _)) => Ok(host.clone()),
        _ => Err(unknown("host", id)),
    }
}

pub(crate) fn find_task(id: u64) -> Result<Arc<Task>> {
    match REGISTRY.lock().objects.get(&id) {
        Some((Object::Task(task), _)) => Ok(task.clone()),
        _ => Err(unknown("task", id)),
    }
}

pub(crate) fn close(id: u64) -> Result<()> {
    let (runtime, mut registry) = (runtime()?, REGISTRY.lock());
    let mut closed = vec![(id, registry.objects.remove(&id).ok_or_else(|| unknown("id", id))?.0)];
    // A parent has a lower id than its children, so one pass finds the whole tree.
    let later =
        registry.objects.range(id..).map(|(id, (_, parent))| (*id, *parent)).collect::<Vec<_>>();
    for (child, parent) in later {
        if closed.iter().any(|(id, _)| Some(*id) == parent) {
            closed.extend(registry.objects.remove(&child).map(|(object, _)| (child, object)));
        }
    }
    drop(registry);
    let _in_runtime = runtime.enter();
    let tasks = closed.iter().filter_map(|(_, object)| match object {
        Object::Task(task) => Some(task.stop()),
        Object::Host(_) => None,
    });
    runtime.block_on(futures::future::join_all(tasks));
    drop(closed);
    Ok(())
}
