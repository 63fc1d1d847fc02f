//! The Rust API, as a platform uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use howdah_runtime::storage::local::LocalDisk;
use howdah_runtime::storage::{
    Backend, Capabilities, Condition, EntryStream, FileReader, Login, Mode, Status, Upload,
    UploadOptions,
};
use howdah_runtime::{
    Config, ErrorKind, Event, GrantConfig, HostBuilder, Location, Pipeline, Result, Secret, Source,
    Step, TenantConfig, Verb, Write, blocking,
};
use serde_json::json;

use crate::support::{Desk, MIB, Run, noise, zip};

fn builder(desk: &Desk) -> HostBuilder {
    let cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("howdah"));
    Config { state_dir: Some(desk.path("state")), cache_dir, ..Config::default() }.into()
}

/// A platform's own store, which happens to keep its files in a folder.
struct Vault(Location);

impl Vault {
    fn real(&self, at: &Location) -> Result<Location> {
        self.0.resolve(&at.path()[1..])
    }
}

#[async_trait]
impl Backend for Vault {
    fn capabilities(&self) -> Capabilities {
        Capabilities::PLAIN
    }

    fn login(&self) -> Login {
        Login { user: "platform".into(), authentication: "none" }
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        LocalDisk.status(&self.real(at)?).await
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        LocalDisk.list(&self.real(at)?).await
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        LocalDisk.open(&self.real(at)?).await
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        LocalDisk.upload(&self.real(at)?, options).await
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        LocalDisk.make_directory(&self.real(at)?, mode).await
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        LocalDisk.rename(&self.real(from)?, &self.real(to)?, condition, None).await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        LocalDisk.delete(&self.real(at)?, recursive).await
    }
}

#[test]
fn a_platforms_backend_and_secrets_work_under_grants_made_in_code() {
    let (desk, asked) = (Desk::new(), Arc::new(AtomicUsize::new(0)));
    let count = asked.clone();
    let secret = Secret::from_fn(move || Ok(format!("name-{}", count.fetch_add(1, SeqCst))));
    let tenant = TenantConfig {
        stores: vec!["vault".into()],
        secrets: [("name".into(), secret)].into(),
        grants: vec![
            GrantConfig::allow("*", &[Verb::Create], "custom://vault/**"),
            GrantConfig::deny("*", &[Verb::Create], "custom://vault/hr/**"),
        ],
        ..TenantConfig::default()
    };
    let vault = Arc::new(Vault(Location::local(&desk.path("vault")).unwrap()));
    let host = blocking::Host::new(
        builder(&desk).backend("vault", vault).tenant("t", tenant).build().unwrap(),
    )
    .unwrap();
    let write = |folder: &str| {
        let step = Step::new(
            "writer",
            json!({"directory": format!("custom://vault/{folder}"), "file": {"secret": "name"}}),
        );
        host.run(
            host.job(Pipeline::of([step]))
                .tenant(Some("t"))
                .input(Source::from_blocking_reader(&b"x"[..])),
        )
    };
    assert_eq!(asked.load(SeqCst), 0);
    write("in").and(write("in")).unwrap();
    assert_eq!(write("hr").unwrap_err().error.kind, ErrorKind::Denied);
    assert_eq!(desk.files("vault"), ["in/name-0", "in/name-1"]);
}

#[test]
fn output_streams_and_on_success_waits_for_its_reader() {
    let (desk, content) = (Desk::new(), noise(3 * MIB));
    let host = blocking::Host::new(builder(&desk).build().unwrap()).unwrap();
    let text = desk.expand("[[steps]]\nuse = 'file-ops.read'\nwith.path = '@/f'\n[[on-success]]\nuse = 'file-ops.delete'\nwith.path = '@/f'");
    let start = || host.start(host.job(Pipeline::parse("the test", &text).unwrap())).unwrap();

    desk.put("f", "small");
    let mut abandoned = start();
    assert!(matches!(abandoned.next(), Some(Event::Message { has_body: true, .. })));
    std::thread::sleep(std::time::Duration::from_millis(200));
    drop(abandoned);
    assert_eq!(desk.text("f"), "small");

    desk.put("f", &content);
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    for event in start() {
        match event {
            Event::Chunk(chunk) => bytes.extend(chunk),
            Event::BodyEnd(end) => ends.push(end.is_ok()),
            Event::End(end) => ends.push(end.is_ok()),
            _ => {}
        }
    }
    assert!(bytes == content && ends == [true; 2] && !desk.path("f").exists());
}

#[test]
fn an_input_that_is_abandoned_publishes_nothing() {
    let desk = Desk::new();
    let host = blocking::Host::new(builder(&desk).build().unwrap()).unwrap();
    let (sender, input) = Source::channel();
    let running = host
        .start(
            host.job(Pipeline::of([Step::new("writer", json!({"file": desk.expand("@/out/f")}))]))
                .input(input),
        )
        .unwrap();
    sender.blocking_send(Some(Ok(noise(MIB).into()))).unwrap();
    drop(sender);
    assert!(
        matches!(running.last(), Some(Event::End(Err(failure))) if failure.error.message.contains("abandoned"))
    );
    assert_eq!(desk.files("out"), [""; 0]);

    let handle = host.open(host.handle(json!({"file": desk.expand("@/out/log")}))).unwrap();
    assert!(handle.write(Write::bytes("x")).error.is_none());
    drop(handle);
    assert_eq!(desk.text("out/log"), "x");
}

#[test]
fn the_example_runs_and_is_short() {
    let (desk, program) = (
        Desk::new(),
        std::path::Path::new(env!("CARGO_BIN_EXE_howdah")).with_file_name("examples/embed"),
    );
    desk.put("a.zip", zip::of(&[("d/f", "1")]));
    let run = || Run::of(desk.program(&program, &["a.zip", "out"]).spawn().unwrap(), b"");
    assert!(run().ok().text().contains("out/d/f") && desk.text("out/d/f") == "1");
    run().fails(1, &["`overwrite`"]);
    assert!(include_str!("../../examples/embed.rs").lines().count() < 40);
}
