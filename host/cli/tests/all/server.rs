//! `howdah serve`: jobs, pipelines and the server's own life.

use std::io::Read;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::doors::{hostile_plugin, tenant};
use crate::support::served::{Listener, Served};
use crate::support::{Desk, MIB, noise, wait_until, zip};

/// The tenants `a` and `b`, each with a folder of its name. `top` starts the file.
pub fn configure(desk: &Desk, top: &str, of_a: &str) {
    let pipelines = [
        (
            "land",
            "params.name = 'f'\n[[steps]]\nuse = 'writer'\nwith = { directory = '@/data/a', file.expr = '_name' }",
        ),
        (
            "fetch",
            "params.name = 'f'\n[[steps]]\nuse = 'zip-reader'\non-error = 'discard'\nwith = { directory = '@/data/a', file.expr = '_name' }",
        ),
        (
            "note",
            "[[steps]]\nuse = 'writer'\nwith = { directory = '@/data/a', file.expr = \"$status + '.log'\", file-action = 'append' }",
        ),
    ];
    for (name, text) in pipelines {
        desk.put_text(&format!("{name}.toml"), text);
    }
    let own = |name| {
        format!(
            "stores = ['disk']\ngrants = [{{ plugin = '*', allow = ['read', 'list', 'create', 'overwrite', 'append'], on = '@/data/{name}/**' }}]"
        )
    };
    let named = "pipelines = { land = 'land.toml', fetch = 'fetch.toml', note = 'note.toml' }";
    let tenants = tenant("a", &format!("{}\n{named}\n{of_a}", own("a"))) + &tenant("b", &own("b"));
    desk.put_text(
        "howdah.toml",
        &format!(
            "{top}\nstate-dir = 'state'\nstores.disk.url = '@/data'\n{tenants}{}",
            hostile_plugin(desk)
        ),
    );
}

fn serve(desk: &Desk, top: &str, of_a: &str) -> Served {
    configure(desk, top, of_a);
    Served::start(desk)
}

fn acting(desk: &Desk, act: &str, amount: u64) -> Value {
    json!({"steps": [{"use": "hostile", "with": {"act": act, "amount": amount, "path": desk.expand("@/data/a/f")}}]})
}

async fn submit(server: &Served, pipeline: Value, callback: Option<&str>) -> String {
    let reply = server
        .ask(
            "a",
            "POST /v1/jobs",
            json!({"pipeline": pipeline, "async": true, "callback": callback}),
        )
        .await;
    format!("/v1/jobs/{}", reply.is(202, "submitted")["id"].as_str().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_runs_and_its_results_are_paged_and_kept() {
    let desk = Desk::new();
    let names: Vec<_> = (0..2500).map(|number| format!("{number:04}")).collect();
    desk.put(
        "data/a/many.zip",
        zip::of(&names.iter().map(|name| (&**name, "x")).collect::<Vec<_>>()),
    );
    let server = serve(&desk, "", "");
    let pipeline = desk.expand("params.name = ''\n[[steps]]\nuse = 'zip-reader'\nwith = { directory = '@/data/a', file.expr = '_name' }");
    let mut page = server
        .ask("a", "POST /v1/jobs", json!({"pipeline": pipeline, "params": {"name": "many.zip"}}))
        .await
        .is(200, "success");
    let job = format!("/v1/jobs/{}", page["id"].as_str().unwrap());
    server.signal(Signal::TERM);
    server.wait();

    let (server, mut found) = (Served::start(&desk), Vec::new());
    loop {
        found.extend(
            page["outputs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|output| output["content-location"].as_str().unwrap().to_owned()),
        );
        let Some(next) = page.get("next") else { break };
        page = server.ask("a", &format!("GET {job}?from={next}"), "").await.is(200, "success");
    }
    assert_eq!(found, names);
    for method in ["GET", "DELETE"] {
        let (theirs, unknown) = (
            server.ask("b", &format!("{method} {job}"), "").await,
            server.ask("b", &format!("{method} /v1/jobs/0"), "").await,
        );
        assert_eq!(theirs.is(404, "the job"), unknown.json);
    }
    server
        .ask("a", "POST /v1/jobs", json!({"pipeline": "fetch", "params": {"name": "gone.zip"}}))
        .await
        .is(200, r#""discarded":1"#);
    server
        .ask("b", "POST /v1/jobs", json!({"pipeline": "fetch"}))
        .await
        .is(404, "the pipeline fetch");
    server
        .ask(
            "a",
            "POST /v1/jobs",
            json!({"pipeline": acting(&desk, "overwrite", 0), "validate": true}),
        )
        .await
        .is(200, "success");
    let failed = server
        .ask("b", "POST /v1/jobs", json!({"pipeline": acting(&desk, "overwrite", 0)}))
        .await
        .is(403, "failure");
    assert_eq!(
        (&failed["errors"][0]["error"], desk.files("data")),
        (&json!("denied"), vec!["a/many.zip".into()])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_that_spins_is_refused_more_and_holds_nobody_up() {
    let desk = Desk::new();
    let server = serve(desk.put("data/a/f", "old"), "", "limits.jobs = 8");
    let mut jobs = Vec::new();
    for _ in 0..8 {
        jobs.push(submit(&server, acting(&desk, "spin-in-upload", 0), None).await);
    }
    server
        .ask("a", "POST /v1/jobs", json!({"pipeline": acting(&desk, "nothing", 0)}))
        .await
        .is(429, "`jobs`");
    for _ in 0..50 {
        server
            .ask("b", "POST /v1/jobs", json!({"pipeline": acting(&desk, "nothing", 0)}))
            .await
            .is(200, "success");
    }
    server.ask("", "GET /metrics", "").await.is(200, "howdah_jobs_running 8");
    for job in jobs {
        server.ask("a", &format!("GET {job}"), "").await.is(200, "running");
        server.ask("a", &format!("DELETE {job}"), "").await.is(200, "cancelled");
    }
    assert_eq!(desk.tree("data"), [("a/f".into(), b"old".into())].into());
    server
        .ask("a", "POST /v1/jobs", json!({"pipeline": acting(&desk, "nothing", 0)}))
        .await
        .is(200, "success");
}

#[tokio::test(flavor = "multi_thread")]
async fn callbacks_arrive_after_failures_and_after_a_crash() {
    let (desk, hook) = (
        Desk::new(),
        Listener::start(|_, number| (if number < 2 { 500 } else { 200 }, String::new())),
    );
    let server = serve(
        &desk,
        "",
        &format!("webhooks.hook = {{ url = '{}/done', token = 'hook-secret' }}", hook.url),
    );
    let done = submit(&server, acting(&desk, "nothing", 0), Some("hook")).await;
    submit(&server, acting(&desk, "nothing", 0), Some("note")).await;
    let crashed = submit(&server, acting(&desk, "sleep", 600_000), Some("hook")).await;
    server
        .ask("a", "POST /v1/jobs", json!({"pipeline": "land", "async": true, "callback": hook.url}))
        .await
        .is(400, "unknown callback");
    wait_until("the callbacks are made", || {
        hook.documents().len() == 3 && desk.path("data/a/success.log").exists()
    });
    assert!(!server.log.lock().unwrap().contains("hook-secret"));
    drop(server);

    let server = Served::start(&desk);
    let has_come = |job: &str, status| {
        hook.documents()
            .iter()
            .any(|told| job.ends_with(told["id"].as_str().unwrap()) && told["status"] == status)
    };
    wait_until("the crash is told", || has_come(&done, "success") && has_come(&crashed, "failure"));
    server.ask("a", &format!("GET {crashed}"), "").await.is(200, "the server was stopped");
    assert!(hook.requests.lock().unwrap().iter().all(|(head, _)| head.starts_with("POST /done ") && head.contains("Bearer hook-secret")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_pipeline_streams_both_ways() {
    let (desk, content) = (Desk::new(), noise(20 * MIB));
    let (server, mut archive) =
        (serve(&desk, "", ""), zip::archive(&[zip::Entry::stored("big", &content)]));
    let land = async |name: &str, bytes: Vec<u8>| {
        let landing =
            server.request("a", &format!("POST /v1/pipelines/land?name={name}")).body(bytes);
        Served::send(landing).await.unwrap().is(200, "overwritten")
    };
    assert_eq!(land("a%20b.zip", archive.clone()).await["bytes"], archive.len());
    let fetch = async |name: &str| {
        server.request("a", &format!("POST /v1/pipelines/fetch?name={name}")).send().await.unwrap()
    };
    let response = fetch("a+b.zip").await;
    let job = format!("GET /v1/jobs/{}", response.headers()["howdah-job"].to_str().unwrap());
    assert!(response.bytes().await.unwrap() == content);
    server.ask("a", &job, "").await.is(200, "success");

    archive[10 * MIB] ^= 1;
    land("damaged.zip", archive).await;
    assert!(
        fetch("damaged.zip").await.bytes().await.is_err(),
        "a damaged body was sent as complete"
    );
    server.ask("a", "POST /v1/pipelines/land?name=../b/f", "x").await.is(422, "climbs out");
    server.ask("a", "POST /v1/pipelines/land?nmae=f", "x").await.is(400, "`name`");
    server.ask("b", "POST /v1/pipelines/land", "x").await.is(404, "the pipeline land");
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_requests_are_answered_at_once_and_leave_nothing() {
    let desk = Desk::new();
    let server = serve(
        desk.put("data/a/f", "old"),
        "server = { idle-timeout = '1s', max-request = 2000 }",
        "",
    );
    for token in ["", "A", "a b"] {
        server.ask(token, "GET /v1/plugins", "").await.is(401, "Authorization");
    }
    let nothing = json!({"pipeline": acting(&desk, "nothing", 0)}).to_string();
    for (route, body, code, words) in [
        ("POST /v1/jobs", "{".into(), 400, "line 1"),
        ("POST /v1/jobs", r#"{"pipeline": "land", "asnyc": true}"#.into(), 400, "asnyc"),
        (
            "POST /v1/jobs",
            r#"{"pipeline": {"steps": [{"use": "writter"}]}}"#.into(),
            400,
            "`writer`",
        ),
        (
            "POST /v1/jobs",
            format!("{{\"pipeline\": {}{}}}", "[".repeat(900), "]".repeat(900)),
            400,
            "failure",
        ),
        ("POST /v1/jobs", format!("{nothing:2000}"), 200, "success"),
        ("POST /v1/jobs", format!("{nothing:2001}"), 413, "2000 bytes"),
        (
            "POST /v1/jobs",
            json!({"pipeline": {"k".repeat(1100): [1]}}).to_string(),
            400,
            "longer than 1 KiB",
        ),
        (
            "POST /v1/jobs",
            json!({"pipeline": {"steps": [{"use": "writer", "label": "a\nb"}]}}).to_string(),
            400,
            "one line",
        ),
        ("POST /v1/handles", "[]".into(), 400, "JSON"),
        ("PUT /v1/jobs", String::new(), 405, "method"),
        ("GET /v2", String::new(), 404, "route"),
    ] {
        server.ask("a", route, body).await.is(code, words);
    }
    for (path, body) in [("/v1/jobs", b"{".to_vec()), ("/v1/pipelines/land", noise(MIB))] {
        let (mut reply, started) = (String::new(), Instant::now());
        server.half_send("a", path, &body).read_to_string(&mut reply).unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 408") && started.elapsed() < Duration::from_secs(10),
            "{reply}"
        );
    }
    let mut silent =
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    let hanging_up = server.half_send("a", "/v1/pipelines/land", &noise(MIB));
    wait_until("it is staged", || desk.files("data").len() == 2);
    drop(hanging_up);
    wait_until("it is removed", || desk.files("data").len() == 1);
    assert_eq!(desk.text("data/a/f"), "old");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_past_the_limit_waits_its_turn() {
    let desk = Desk::new();
    let server = serve(&desk, "server.max-connections = 2", "");
    let held = [(); 2].map(|()| server.half_send("a", "/v1/jobs", b"{"));
    let mut asking = std::pin::pin!(server.ask("", "GET /healthz", ""));
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut asking).await.is_err());
    drop(held);
    asking.await.is(200, "ok");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_platform_can_draw_its_forms() {
    let desk = Desk::new();
    let server = serve(desk.put("data/a/x.zip", "").put("data/a/y.txt", ""), "", "");
    let plugins = server.ask("a", "GET /v1/plugins", "").await.is(200, "settings-schema");
    assert_eq!(plugins.as_array().unwrap().last().unwrap()["name"], "hostile");
    let ask = json!({"use": "zip-reader", "setting": "file", "with": {"directory": desk.expand("@/data/a"), "file-filter": "*.zip"}});
    assert_eq!(server.ask("a", "POST /v1/suggest", &ask).await.is(200, ""), json!(["x.zip"]));
    server.ask("b", "POST /v1/suggest", &ask).await.is(403, "denied");
    server.ask("", "GET /healthz", "").await.is(200, "ok");
    let api = server.ask("", "GET /openapi.json", "").await.is(200, "bearer");
    assert_eq!(api["paths"].as_object().unwrap().len(), 10);
    let text = api.to_string();
    for name in
        text.split("#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap())
    {
        assert!(api["components"]["schemas"].get(name).is_some(), "{name} is not defined");
    }
    let metrics = server
        .ask("", "GET /metrics", "")
        .await
        .is(200, r#"howdah_requests_total{code=\"403\"} 1"#);
    assert!(!metrics.to_string().contains("tenant="));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_changes_tokens_and_a_bad_one_changes_nothing() {
    let desk = Desk::new();
    let (server, made) =
        (serve(&desk, "", ""), desk.howdah(&["token", "--json"]).ok().documents().remove(0));
    let running = submit(&server, acting(&desk, "sleep", 600_000), None).await;
    let (token, good) = (made["token"].as_str().unwrap(), desk.text("howdah.toml"));
    desk.put("howdah.toml", format!("misspelt = 1\n{good}"));
    server.reload("stays as it was");
    server.ask("a", "GET /v1/plugins", "").await.is(200, "writer");
    desk.put(
        "howdah.toml",
        good.replace(
            &crate::support::served::token_of("a"),
            &format!("token-sha256 = {}", made["token-sha256"]),
        ),
    );
    server.reload("reloaded");
    server.ask("a", "GET /v1/plugins", "").await.is(401, "token");
    server.ask(token, &format!("GET {running}"), "").await.is(200, "running");
}

#[tokio::test(flavor = "multi_thread")]
async fn shutting_down_lets_short_jobs_end_and_cleans_up_after_long_ones() {
    let desk = Desk::new();
    let server = serve(&desk, "server.shutdown-grace = '3s'", "");
    let long = submit(&server, acting(&desk, "spin-in-upload", 0), None).await;
    let short = submit(&server, acting(&desk, "sleep", 1000), None).await;
    server.signal(Signal::TERM);
    server.wait();
    assert_eq!(desk.files("data"), [""; 0]);
    let server = Served::start(&desk);
    server.ask("a", &format!("GET {short}"), "").await.is(200, "success");
    server.ask("a", &format!("GET {long}"), "").await.is(200, "the job was stopped");
    desk.howdah(&["serve", "--config", "howdah.toml", "--listen", "127.0.0.1:0"])
        .fails(2, &["Another server uses this state-dir"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn old_jobs_are_forgotten() {
    let desk = Desk::new();
    let server = serve(&desk, "server.keep-jobs = '1s'", "");
    let job = submit(&server, acting(&desk, "nothing", 0), None).await;
    for _ in 0..300 {
        if server.ask("a", &format!("GET {job}"), "").await.code == 404 {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the job is kept for ever");
}

#[test]
fn a_configuration_that_is_unsafe_or_wrong_is_refused() {
    let desk = Desk::new();
    let token = crate::support::served::token_of;
    for (config, listen, words) in [
        (String::new(), "0.0.0.0:0", "in the clear"),
        ("[tenants.a]\ntoken-sha256 = 'abc'".into(), "127.0.0.1:0", "line 2: token-sha256 is not"),
        (format!("[tenants.a]\n{}", token("")), "127.0.0.1:0", "an empty token"),
        (
            format!("[tenants.a]\n{0}\n[tenants.b]\n{0}", token("a")),
            "127.0.0.1:0",
            "the same token",
        ),
        (
            "[tenants.a]\npipelines.x = 'gone.toml'".into(),
            "127.0.0.1:0",
            "gone.toml does not exist",
        ),
        ("[tenants.a]\nwebhooks.x = 'file:///x'".into(), "127.0.0.1:0", "not an http or https URL"),
        (
            "server = { tls-certificate = 'howdah.toml', tls-key = 'howdah.toml' }".into(),
            "127.0.0.1:0",
            "for TLS",
        ),
    ] {
        desk.put("howdah.toml", config)
            .howdah(&["serve", "--config", "howdah.toml", "--listen", listen])
            .fails(2, &[words]);
    }
}
