//! Misbehaves on request. The tests check that the host refuses or stops each act.

use std::hint::black_box;

use howdah_sdk::files::{self, Access};
use howdah_sdk::io::{CHUNK, Sink};
use howdah_sdk::storage::{self, Appender, Condition, File, NewMode, Upload, UploadOptions};
use howdah_sdk::tasks::{self, Work};
use howdah_sdk::{Body, Operation, OperationKind, Result, Spool, Verb, job, messages, pipe};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Act {
    Spin,
    Sleep,
    Allocate,
    AllocateInTasks,
    HoardHandles,
    FillSpool,
    FloodLog,
    HugeHeader,
    SpawnInTask,
    AbandonBody,
    Read,
    List,
    Overwrite,
    Append,
    TrapInUpload,
    SpinInUpload,
    FloodTasks,
    FloodMessages,
    FloodDenials,
    HoardFiles,
    HoardReads,
    Status,
    Move,
    Copy,
    DeleteTree,
    Nothing,
}

#[derive(Deserialize, JsonSchema)]
struct Settings {
    act: Act,
    #[serde(default)]
    path: String,
    /// The other end of a move or a copy.
    #[serde(default)]
    to: String,
    /// Of whatever the act uses up.
    #[serde(default)]
    amount: u64,
    #[serde(flatten)]
    access: Access,
}

struct Misbehave;

impl Operation for Misbehave {
    const NAME: &str = "misbehave";
    const SUMMARY: &str = "Does what `act` names";
    const KIND: OperationKind = OperationKind::Source;
    /// `append` is left out, so that it can be tried without being declared.
    const VERBS: &[Verb] = &[Verb::Read, Verb::List, Verb::Create, Verb::Overwrite, Verb::Delete];
    type Settings = Settings;

    fn run() -> Result<()> {
        messages::for_each(|_, settings| act(&settings))
    }

    fn run_task(work: Work) -> Result<Value> {
        match work.request::<Option<u64>>()? {
            Some(bytes) => {
                black_box(vec![1u8; bytes as usize]).leak();
                job::sleep(200);
            }
            None => drop(tasks::spawn(&0, None, Vec::new())?),
        }
        Ok(Value::Null)
    }
}

howdah_sdk::plugin!(Misbehave);

fn spin() -> ! {
    loop {
        black_box(0);
    }
}

fn act(settings: &Settings) -> Result<()> {
    let Settings { act, path, to, amount, access } = settings;
    let at = access.place(path);
    let start_upload = || {
        let mut upload = Upload::open(&at, UploadOptions::new(Condition::Replace, NewMode::Usual))?;
        upload.put(&vec![b'x'; 4 * CHUNK]).map(|()| upload)
    };
    match act {
        Act::Spin => spin(),
        Act::Sleep => job::sleep(*amount),
        Act::Allocate => drop(black_box(vec![1u8; *amount as usize])),
        Act::AllocateInTasks => {
            let spawn = |_| tasks::spawn(amount, None, Vec::new());
            let spawned: Result<Vec<_>> = (0..tasks::set_workers(8)).map(spawn).collect();
            spawned?.into_iter().try_for_each(tasks::join::<()>)?;
        }
        Act::HoardHandles => drop((0..*amount).map(|_| Spool::new()).collect::<Vec<_>>()),
        Act::FillSpool => Spool::new().put(&vec![0; *amount as usize])?,
        Act::FloodLog => {
            (0..*amount).for_each(|_| job::log(job::Level::Warning, &"x".repeat(1000)))
        }
        Act::HugeHeader => messages::emit(&json!({"text": "x".repeat(*amount as usize)}), None)?,
        Act::SpawnInTask => tasks::join::<()>(tasks::spawn(&Value::Null, None, Vec::new())?)?,
        Act::AbandonBody => {
            let (body, source): (Body, _) = pipe();
            body.write(b"half")?;
            messages::emit(&json!({"content-location": "abandoned"}), Some(source))?;
        }
        Act::Read => {
            let chunk = File::open(&at)?.read(0, u64::MAX).read(u32::MAX)?;
            messages::emit(&json!({"bytes": chunk.len()}), None)?;
        }
        Act::List => {
            let mut names = Vec::new();
            files::walk(access, path, &mut |found| {
                names.push(found.relative.to_owned());
                Ok(false)
            })?;
            messages::emit(&json!({"names": names}), None)?;
        }
        Act::Overwrite => drop(Upload::commit(start_upload()?)?),
        Act::Append => drop(Appender::open(&at)?),
        Act::FloodTasks => {
            let spawn = |_| tasks::spawn(&0, None, Vec::new());
            drop((0..*amount).map(spawn).collect::<Result<Vec<_>>>()?);
        }
        Act::FloodMessages => {
            let header = json!({"text": "x".repeat(100_000)});
            (0..*amount).try_for_each(|_| messages::emit(&header, None))?;
        }
        Act::FloodDenials => (0..*amount).for_each(|_| drop(File::open(&at))),
        Act::HoardFiles => drop((0..*amount).map(|_| File::open(&at)).collect::<Result<Vec<_>>>()?),
        Act::HoardReads => {
            let file = File::open(&at)?;
            let start = |_| {
                let source = file.read(0, u64::MAX);
                source.read(1).map(|_| source)
            };
            drop((0..*amount).map(start).collect::<Result<Vec<_>>>()?);
        }
        Act::Status => drop(storage::get_status(&at)?),
        Act::Move => storage::rename(&at, &access.place(to), Condition::IfAbsent)?,
        Act::Copy => {
            let (to, options) =
                (access.place(to), UploadOptions::new(Condition::IfAbsent, NewMode::Usual));
            if storage::copy(&at, &to, options)?.is_none() {
                let (bytes, mut upload) =
                    (File::open(&at)?.read(0, u64::MAX), Upload::open(&to, options)?);
                upload.take_all(&bytes)?;
                Upload::commit(upload)?;
            }
        }
        Act::DeleteTree => drop(storage::delete(&at, true, false)?),
        Act::Nothing => {}
        Act::TrapInUpload => {
            let _upload = start_upload()?;
            std::process::abort();
        }
        Act::SpinInUpload => {
            let _upload = start_upload()?;
            spin();
        }
    }
    Ok(())
}
