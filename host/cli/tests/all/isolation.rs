//! A tenant reaches nothing but its own, whatever it names and whatever the process has.

use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use howdah_runtime::{CancellationToken, ErrorKind, Pipeline, Step};
use serde_json::json;

use crate::support::doors::{Door, assert_stopped, tenant};
use crate::support::served::{Listener, Served, token_of};
use crate::support::{Desk, json_lines};

const ALL: &str = "['read', 'list', 'create', 'overwrite', 'delete']";

#[tokio::test(flavor = "multi_thread")]
async fn no_way_of_naming_leads_out_of_a_grant() {
    let (desk, foreign) = (Desk::new(), Listener::start(|_, _| (200, "theirs".into())));
    desk.put("data/a/f", "mine")
        .put("data/a/tree/kept/f", "kept")
        .put("data/b/f", "theirs")
        .put("data/drop/f", "old")
        .put("other/f", "theirs");
    symlink("../b", desk.path("data/a/link")).unwrap();
    let grants = format!(
        "stores = ['disk', 'web']\ngrants = [{{ plugin = '*', allow = {ALL}, on = '@/data/a/**' }}, {{ plugin = '*', allow = ['create'], on = '@/data/drop/**' }},
        {{ plugin = '*', deny = ['delete'], on = '@/data/a/tree/kept/**' }}, {{ plugin = '*', allow = {ALL}, on = '{0}/**' }},
        {{ plugin = '*', allow = {ALL}, on = 'http://localhost:1/**' }}, {{ plugin = '*', deny = {ALL}, on = 'http://localhost:1/hr/**' }}]",
        foreign.url
    );
    let stores = "stores.disk.url = '@/data'\nstores.other.url = '@/other'\nstores.web.url = 'http://localhost:1'\n";
    let before =
        [desk.tree("data/b"), desk.tree("data/drop"), desk.tree("data/a/tree"), desk.tree("other")];
    let staged = "@/data/a/.howdah-0123456789abcdef0123456789abcdef-0.tmp";
    for door in Door::both(
        &desk,
        &format!("{stores}{}{}", tenant("a", &grants), tenant("b", "stores = ['other']")),
    ) {
        for (act, settings, words) in [
            ("read", json!({"path": "@/data/a/../b/f"}), "`read`"),
            ("read", json!({"path": "../b/f", "store": "disk"}), "outside the store"),
            ("read", json!({"path": "@/data/a//..//b//f"}), "`read`"),
            ("read", json!({"path": "@/data/A/f"}), "`read`"),
            ("read", json!({"path": "@/data/a/link/f"}), "symbolic link"),
            ("overwrite", json!({"path": "@/data/a/link/f"}), "symbolic link"),
            ("delete-tree", json!({"path": "@/data/a/link/f"}), "symbolic link"),
            ("read", json!({"path": "HTTP://LocalHost:1/HR//pay"}), "`read`"),
            ("move", json!({"path": "@/data/a/f", "to": "@/data/b/new"}), "`create`"),
            ("move", json!({"path": "@/data/b/f", "to": "@/data/a/new"}), "`delete`"),
            ("move", json!({"path": "@/data/a/tree", "to": "@/data/a/new"}), "`delete`"),
            ("copy", json!({"path": "@/data/a/f", "to": "@/data/b/new"}), "`create`"),
            ("copy", json!({"path": "@/data/b/f", "to": "@/data/a/new"}), "`read`"),
            ("overwrite", json!({"path": "@/data/drop/f"}), "`overwrite`"),
            ("delete-tree", json!({"path": "@/data/a/tree"}), "`delete`"),
            ("overwrite", json!({"path": staged}), "is denied"),
            ("read", json!({"path": staged.replace("howdah-", "HOWDAH-")}), "is denied"),
            ("read", json!({"path": "f", "store": "other"}), "unknown store"),
            ("read", json!({"path": "@/other/f"}), "none of the tenant's stores"),
            (
                "read",
                json!({"path": format!("{}/f", foreign.url), "store": "web"}),
                "none of the tenant's stores",
            ),
            (
                "read",
                json!({"path": "@/data/a/f", "impersonate": "root"}),
                "acting as the user root",
            ),
        ] {
            desk.put("audit.jsonl", "");
            let settings = serde_json::from_str(&desk.expand(&settings.to_string())).unwrap();
            assert_stopped(door.act("a", act, settings).await, ErrorKind::Denied, words);
            let records = json_lines(&desk.text("audit.jsonl"));
            assert!(
                records.len() == 1
                    && records[0]["outcome"] == "denied"
                    && records[0]["tenant"] == "a",
                "{act} {words}: {records:?}"
            );
        }
        // Nothing is ever decoded, so these are only odd names inside the grant.
        for path in ["@/data/a/%2e%2e/b/f", "@/data/a/..%2fb/f", "@/data/a/..\\b/f"] {
            assert_stopped(
                door.act("a", "read", json!({"path": desk.expand(path)})).await,
                ErrorKind::NotFound,
                "does not exist",
            );
        }
        let decoded = json!({"file": desk.expand("@/data/a/%2e%2e/b/f"), "prevent-url-encoding": true, "write-empty-file": true});
        assert_stopped(
            door.run("a", json!([{"use": "writer", "with": decoded}])).await,
            ErrorKind::Denied,
            "data/b/f",
        );
        assert_eq!(
            door.act("a", "read", json!({"path": desk.expand("@/data/a/f")})).await.unwrap()[0]["bytes"],
            4
        );
    }
    assert_eq!(
        [desk.tree("data/b"), desk.tree("data/drop"), desk.tree("data/a/tree"), desk.tree("other")],
        before
    );
    assert_eq!(desk.files("data/a"), ["f", "link", "tree/kept/f"]);
    assert!(foreign.requests.lock().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_takes_nothing_from_the_process() {
    let [store, decoy] = [404, 404].map(|code| Listener::start(move |_, _| (code, String::new())));
    let (address, mut desk) = (store.url.trim_start_matches("http://"), Desk::new());
    let conf = desk.path("conf").display().to_string();
    let decoys = [
        "HADOOP_USER_NAME",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AZURE_TENANT_ID",
        "AZURE_CLIENT_ID",
        "AZURE_CLIENT_SECRET",
    ];
    let addresses = [
        "AWS_ENDPOINT_URL",
        "AWS_METADATA_ENDPOINT",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AZURE_AUTHORITY_HOST",
        "IDENTITY_ENDPOINT",
        "http_proxy",
        "HTTP_PROXY",
        "ALL_PROXY",
    ];
    desk.environment.extend(decoys.map(|name| (name.into(), "decoy".into())));
    desk.environment.extend(addresses.map(|name| (name.into(), decoy.url.clone())));
    let desk = desk
        .with_env("AZURE_STORAGE_ACCOUNT", "acct")
        .with_env("AZURE_STORAGE_SAS_TOKEN", "sig=decoy")
        .with_env("GCE_METADATA_HOST", decoy.url.trim_start_matches("http://"))
        .with_env("HADOOP_CONF_DIR", &conf);
    let default_fs = decoy.url.replace("http", "webhdfs");
    desk.put("conf/core-site.xml", format!("<configuration><property><name>fs.defaultFS</name><value>{default_fs}</value></property></configuration>"));
    desk.put(
        ".home/.aws/credentials",
        "[default]\naws_access_key_id = decoy\naws_secret_access_key = decoy",
    );
    desk.put(".home/.config/gcloud/application_default_credentials.json", "decoy");
    let stores = [
        ("hadoop", format!("webhdfs://{address}"), "", "404"),
        ("blob", "wasb://data@acct".into(), "endpoint", "does not exist"),
        ("lake", "adl://acct".into(), "endpoint", "there are no credentials"),
        ("bucket", "s3://data".into(), "endpoint", "there are no credentials"),
        ("google", "gs://data".into(), "endpoint", "there are no credentials"),
    ];
    let mut config = format!(
        "[tenants.bare]\n{}\n[tenants.t]\n{}\nstores = {:?}\n",
        token_of("bare"),
        token_of("t"),
        stores.each_ref().map(|store| store.0)
    );
    for (name, url, key, _) in &stores {
        let endpoint =
            if key.is_empty() { String::new() } else { format!("endpoint = '{}'", store.url) };
        config += &format!(
            "[[tenants.t.grants]]\nplugin = '*'\nallow = ['list']\non = '{url}/**'\n[stores.{name}]\nurl = '{url}'\n{endpoint}\n"
        );
    }
    let server = Served::start(desk.put("howdah.toml", config));
    for (tenant, url, words) in
        stores.iter().map(|(_, url, _, words)| ("t", format!("{url}/f"), *words)).chain([
            ("bare", "webhdfs:///f".into(), "names no host"),
            ("bare", "wasb:///data/f".into(), "names no host"),
            ("bare", desk.expand("@/howdah.toml"), "none of the tenant's stores"),
        ])
    {
        let job =
            json!({"pipeline": {"steps": [{"use": "file-ops.status", "with": {"path": url}}]}});
        let reply = server.ask(tenant, "POST /v1/jobs", job).await;
        assert!(reply.json.to_string().contains(words), "{url}: {reply:?}");
        let run = desk
            .howdah(&["--config", "howdah.toml", "--tenant", tenant, "--json", "stat", &url])
            .says(&[words]);
        assert_ne!(run.code, Some(0));
    }
    let seen = format!("{:?}", store.requests.lock().unwrap());
    assert!(
        seen.contains("user.name=t") && !seen.contains("decoy") && !seen.contains("authorization"),
        "{seen}"
    );
    assert!(decoy.requests.lock().unwrap().is_empty());
    // The decoys do work: the operator gets them.
    desk.howdah(&["stat", "webhdfs:///f"]).fails(1, &[]);
    assert!(format!("{:?}", decoy.requests.lock().unwrap()).contains("user.name=decoy"));
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_reaches_a_call_that_a_server_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, host) = (silent.local_addr().unwrap(), Desk::new().host(""));
    for scheme in ["hdfs", "webhdfs", "sftp", "ftp", "smb", "http"] {
        for (uses, setting) in [("file-ops.status", "path"), ("writer", "file")] {
            let settings = json!({setting: format!("{scheme}://{address}/share/f")});
            let (token, input) =
                (CancellationToken::new(), futures::stream::iter([Ok("x".into())]));
            let job = host
                .job(Pipeline::of([Step::new(uses, settings)]))
                .input(howdah_runtime::Source::new(input))
                .cancel_on(&token);
            let running = tokio::spawn(job.prepare().await.unwrap().collect());
            tokio::time::sleep(Duration::from_millis(200)).await;
            let started = Instant::now();
            token.cancel();
            assert_eq!(
                running.await.unwrap().unwrap_err().error.kind,
                ErrorKind::Cancelled,
                "{scheme} {uses}"
            );
            assert!(started.elapsed() < Duration::from_secs(20), "{scheme} {uses}");
        }
    }
}
