//! `howdah serve`: handles, through restarts and crashes.

use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::server::configure;
use crate::support::served::{Listener, Served, token_of};
use crate::support::{Desk, wait_until};

async fn open(server: &Served, settings: &Value) -> String {
    format!(
        "/v1/handles/{}",
        server.ask("a", "POST /v1/handles", settings).await.is(200, "handle")["handle"]
            .as_str()
            .unwrap()
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_outlives_a_reload_a_restart_and_a_crash() {
    for action in ["append", "overwrite", "error"] {
        let desk = Desk::new();
        configure(&desk, "server.idle-timeout = '2s'", "");
        let settings = json!({"directory": desk.expand("@/data/a"), "file": "e.log", "write-as": "text", "file-action": action});
        let mut server = Served::start(&desk);
        let handle = open(&server, &settings).await;
        let write = format!("POST {handle}/write");
        assert_eq!(open(&server, &settings).await, handle);
        server.ask("b", &write, "x").await.is(404, "the handle");
        server.ask("b", &format!("DELETE {handle}"), "").await.is(404, "the handle");
        server.ask("b", "POST /v1/handles", &settings).await.is(403, "denied");
        server.ask("a", &write, "1").await.is(200, "success");
        server.ask("a", &format!("{write}?writeAs=jsonl"), "{").await.is(422, "failure");
        server
            .ask("a", &format!("{write}?async=true&callback=nobody"), "x")
            .await
            .is(400, "unknown callback");
        let mut reply = String::new();
        server
            .half_send("a", &format!("{handle}/write"), b"half")
            .read_to_string(&mut reply)
            .unwrap();
        assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");

        server.reload("reloaded");
        server.ask("a", &write, "2").await.is(200, "success");
        server
            .ask("a", &format!("{write}?async=true&callback=note"), "3")
            .await
            .is(202, "submitted");
        server.signal(Signal::TERM);
        server.wait();
        server = Served::start(&desk);
        server.ask("a", &write, "4").await.is(200, "success");
        drop(server);
        server = Served::start(&desk);
        server.ask("a", &write, "5").await.is(200, "success");
        server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "e.log");
        server.ask("a", &write, "6").await.is(404, "the handle");
        assert_eq!(desk.text("data/a/e.log"), "1\n2\n3\n4\n5\n", "{action}");
        wait_until("the callback ran", || desk.files("data/a") == ["e.log", "success.log"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_takes_a_grant_from_an_open_handle() {
    let desk = Desk::new();
    configure(&desk, "", "");
    let (server, config) = (Served::start(&desk), desk.text("howdah.toml"));
    let handle = open(&server, &json!({"file": desk.expand("@/data/a/e.log")})).await;
    server.ask("a", &format!("POST {handle}/write"), "1").await.is(200, "success");
    desk.put("howdah.toml", config.replace("data/a/**", "data/c/**"));
    server.reload("is opened again");
    server.ask("a", &format!("POST {handle}/write"), "2").await.is(403, "denied");
    desk.put("howdah.toml", config);
    server.reload("reloaded");
    server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "closed");
    assert_eq!(desk.tree("data"), [("a/e.log".into(), b"1".into())].into());
}

/// Sends 1,000 async writes to `folder`, each again until it is acknowledged, while the server is
/// killed at `kills` random moments. Answers what the file must hold.
pub async fn write_through_kills(desk: &Desk, store: &str, folder: &str, kills: u64) -> String {
    let hook = Listener::start(|_, _| (200, String::new()));
    let grant =
        format!("{{ plugin = 'writer', allow = ['create', 'append'], on = '{folder}/**' }}");
    let config = format!(
        "state-dir = 'state'\n[stores.s]\n{store}\n[tenants.a]\n{}\nstores = ['s']\nwebhooks.hook = '{}'\ngrants = [{grant}]",
        token_of("a"),
        hook.url
    );
    let mut server = Served::start(desk.put("howdah.toml", config));
    let handle = open(&server, &json!({"directory": folder, "file": "e.log"})).await;
    let (mut random, mut ids) = (fastrand::Rng::with_seed(kills), HashSet::new());
    let doomed: HashSet<_> =
        (0..kills).map(|round| (1000 * round + random.u64(0..1000)) / kills).collect();
    for number in 0..1000 {
        let request = |server: &Served| {
            let request =
                server.request("a", &format!("POST {handle}/write?async=true&callback=hook"));
            Served::send(request.header("idempotency-key", number).body(format!("{number}\n")))
        };
        let sending = tokio::spawn(request(&server));
        if doomed.contains(&number) {
            std::thread::sleep(Duration::from_micros(random.u64(0..4000)));
            drop(server);
            server = Served::start(desk);
        }
        let reply = match sending.await.unwrap() {
            Ok(reply) => reply,
            Err(_) => request(&server).await.unwrap(),
        };
        ids.insert(reply.is(202, "submitted")["id"].clone());
    }
    server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "closed");
    drop(server);
    let _delivering = Served::start(desk);
    let told = || {
        hook.documents()
            .into_iter()
            .filter(|told| told["status"] == "success")
            .map(|told| told["id"].clone())
    };
    wait_until("every callback has come", || told().collect::<HashSet<_>>() == ids);
    assert_eq!(ids.len(), 1000);
    (0..1000).map(|number| format!("{number}\n")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn async_writes_land_once_through_kill_9() {
    let desk = Desk::new();
    let folder = desk.expand("@/data");
    let content = write_through_kills(&desk, &format!("url = '{folder}'"), &folder, 25).await;
    assert_eq!(desk.tree("data"), [("e.log".into(), content.into())].into());
}

fn with_hook(desk: &Desk, more: &str) -> Listener {
    let hook = Listener::start(|_, _| (200, String::new()));
    configure(desk, "", &format!("webhooks.hook = '{}'\n{more}", hook.url));
    hook
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_crashes_the_step_fails_and_the_next_lands() {
    let desk = Desk::new();
    let hook = with_hook(&desk, "limits.memory = '32MiB'");
    let server = Served::start(&desk);
    let handle =
        open(&server, &json!({"file": desk.expand("@/data/a/e"), "write-as": "jsonl"})).await;
    let write = format!("POST {handle}/write?async=true&callback=hook");
    server.ask("a", &write, json!("x".repeat(30 << 20))).await.is(202, "submitted");
    wait_until("it is called back", || !hook.documents().is_empty());
    assert_eq!(hook.documents()[0]["status"], "failure");
    server.ask("a", &write, "1").await.is(202, "submitted");
    server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "closed");
    assert_eq!(desk.text("data/a/e"), "1\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn quotas_are_for_each_write_and_a_failure_stands_after_a_crash() {
    let desk = Desk::new();
    let hook = with_hook(&desk, "limits.bytes-written = '1MiB'");
    let mut server = Served::start(&desk);
    let handle = open(&server, &json!({"file": desk.expand("@/data/a/e")})).await;
    let write = format!("POST {handle}/write?async=true&callback=hook");
    let backlog = (0..10).map(|_| server.ask("a", &write, "x".repeat(600_000)));
    for reply in futures::future::join_all(backlog).await {
        reply.is(202, "submitted");
    }
    let failed =
        server.ask("a", &write, "y".repeat(2 << 20)).await.is(202, "submitted")["id"].clone();
    server.ask("a", &format!("POST {handle}/write"), "z").await.is(200, "success");
    drop(server);
    desk.put("howdah.toml", desk.text("howdah.toml").replace("1MiB", "9MiB"));
    server = Served::start(&desk);
    server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "closed");
    assert!(desk.text("data/a/e") == "x".repeat(6_000_000) + "z");
    wait_until("it is called back", || hook.documents().iter().any(|told| told["id"] == failed));
    for told in hook.documents() {
        assert_eq!(told["status"] == "failure", told["id"] == failed, "{told}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_acknowledged_lands_although_the_name_was_taken() {
    for action in ["ignore", "error"] {
        let desk = Desk::new();
        configure(&desk, "", "");
        let server = Served::start(&desk);
        let handle =
            open(&server, &json!({"file": desk.expand("@/data/a/e"), "file-action": action})).await;
        server.ask("a", &format!("POST {handle}/write"), "ours").await.is(200, "success");
        desk.put("data/a/e", "theirs");
        server.reload("reloaded");
        server.ask("a", &format!("DELETE {handle}"), "").await.is(200, "closed");
        let texts: Vec<_> =
            desk.files("data/a").iter().map(|name| desk.text(&format!("data/a/{name}"))).collect();
        assert_eq!(texts, ["theirs", "ours"], "{action}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_does_not_carry_a_file_out_from_under_a_deny() {
    let desk = Desk::new();
    configure(&desk, "", "");
    let deny =
        desk.expand("grants = [{ plugin = 'file-ops', deny = ['read'], on = '@/data/a/secret' }, ");
    desk.put("howdah.toml", desk.text("howdah.toml").replacen("grants = [", &deny, 1));
    desk.put("data/a/secret", "pay");
    let server = Served::start(&desk);
    let handle = open(&server, &json!({"file": desk.expand("@/data/a/secret")})).await;
    let copy = json!({"sources": desk.expand("@/data/a/.secret.tmp"), "destination": desk.expand("@/data/a/open")});
    let job = json!({"pipeline": {"steps": [{"use": "file-ops.copy", "with": copy}]}});
    server.ask("a", "POST /v1/jobs", job).await.is(403, "is denied `read`");
    desk.put("data/a/secret", "in the way");
    server.ask("a", &format!("DELETE {handle}"), "").await.is(403, "denied");
    assert_eq!(desk.files("data/a"), [".secret.tmp", "secret"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_refuses_expressions_and_leaves_room_for_its_callbacks() {
    let desk = Desk::new();
    configure(&desk, "", "limits.jobs = 1");
    let (server, file) = (Served::start(&desk), desk.expand("@/data/a/e"));
    let computed = json!({"file": file, "permissions": {"owner": {"expr": "'rw'"}}});
    server.ask("a", "POST /v1/handles", computed).await.is(400, "cannot be an expression");
    let handle = open(&server, &json!({"file": file})).await;
    server
        .ask("a", &format!("POST {handle}/write?async=true&callback=note"), "1")
        .await
        .is(202, "submitted");
    wait_until("the callback ran", || desk.files("data/a").contains(&"success.log".into()));
}
