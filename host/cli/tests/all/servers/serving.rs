//! The server and the sandbox against real servers.

use howdah_runtime::ErrorKind;
use serde_json::json;

use super::fact;
use super::hdfs::Cluster;
use crate::server_handles::write_through_kills;
use crate::support::Desk;
use crate::support::doors::{Door, assert_stopped, tenant};
use crate::support::served::{Served, token_of};

/// Each kill costs a minute, for which the NameNode keeps the dead writer's lease.
#[tokio::test(flavor = "multi_thread")]
async fn async_writes_land_once_on_hdfs_through_kill_9() {
    let cluster = Cluster::new();
    let store = format!("url = '{}'\nuser = 'hdfs'", fact("/hadoop/url"));
    let content = write_through_kills(&cluster.desk, &store, &cluster.url(""), 2).await;
    assert_eq!((cluster.names(), cluster.cat("e.log")), (vec!["e.log".into()], content.into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn reserved_paths_are_no_way_round_a_deny() {
    let cluster = Cluster::new();
    cluster.desk.feed(&["write", &cluster.url("hr/pay")], "secret").ok();
    let (mut stores, mut grants, servers) =
        (String::new(), String::new(), [fact("/hadoop/url"), fact("/hadoop/webhdfs")]);
    for (index, server) in servers.iter().enumerate() {
        stores += &format!("stores.s{index} = {{ url = '{server}', user = 'hdfs' }}\n");
        grants += &format!(
            "{{ plugin = '*', allow = ['read'], on = '{server}/**' }}, {{ plugin = '*', deny = ['read'], on = '{server}{}/hr/**' }},",
            cluster.path
        );
    }
    for door in Door::both(
        &cluster.desk,
        &(stores + &tenant("t", &format!("stores = ['s0', 's1']\ngrants = [{grants}]"))),
    ) {
        for server in servers {
            for (start, kind, words) in [
                ("", ErrorKind::Denied, "`read`"),
                ("/.reserved/raw", ErrorKind::Denied, "a reserved path"),
                ("//.reserved/.inodes/16385", ErrorKind::Denied, "a reserved path"),
            ] {
                let path = format!("{server}{start}{}/hr/pay", cluster.path);
                assert_stopped(door.act("t", "read", json!({ "path": path })).await, kind, words);
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_cannot_use_the_processs_ticket() {
    let _steady = super::secure::steady();
    let desk = Desk::new().with_env("KRB5_CONFIG", fact("/secure_hadoop/krb5_conf"));
    let cache = format!("FILE:{}", desk.path("ticket").display());
    let desk = desk.with_env("KRB5CCNAME", &cache).with_env("HOWDAH_CONFIG", "howdah.toml");
    desk.tool("kinit", &["-k", "-t", fact("/secure_hadoop/keytabs/bob"), "bob"]).ok();
    for scheme in ["hdfs", "swebhdfs"] {
        let store = format!(
            "stores.s = {{ url = '{scheme}://secure', hadoop-conf-dir = '{}' }}",
            fact("/secure_hadoop/conf_dir")
        );
        desk.put("howdah.toml", format!("{store}\ntenants.t = {{ stores = ['s'], grants = [{{ plugin = '*', allow = ['list'], on = '{scheme}://secure/**' }}] }}"));
        let url = format!("{scheme}://secure/user/bob");
        desk.howdah(&["stat", &url]).ok();
        desk.howdah(&["stat", &url, "--tenant", "t"]).fails(1, &["its store has no credentials"]);
    }
}

#[test]
fn the_server_speaks_tls() {
    let desk = Desk::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=howdah \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    desk.tool("openssl", &request.split_whitespace().collect::<Vec<_>>()).ok();
    desk.put(
        "howdah.toml",
        format!(
            "server = {{ tls-certificate = 'cert.pem', tls-key = 'key.pem' }}\n[tenants.a]\n{}",
            token_of("a")
        ),
    );
    let (mut server, trusted) =
        (Served::start(&desk), reqwest::Certificate::from_pem(&desk.bytes("cert.pem")).unwrap());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        assert!(server.request("a", "GET /v1/plugins").send().await.is_err());
        server.client =
            reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
        server.ask("a", "GET /v1/plugins", "").await.is(200, "writer");
    });
}
