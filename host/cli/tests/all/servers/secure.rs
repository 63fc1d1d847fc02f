//! Hadoop with Kerberos, two NameNodes, protected traffic and an encryption zone.

use std::io::Write;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use super::{assert_keeps_secret, fact, unique_name};
use crate::support::{Desk, MIB, Run, noise};

static NAME_NODES: RwLock<()> = RwLock::new(());

/// Holds off failovers.
pub fn steady() -> RwLockReadGuard<'static, ()> {
    NAME_NODES.read().unwrap_or_else(PoisonError::into_inner)
}

fn keytab(user: &str) -> String {
    format!("keytab = {:?}", fact(&format!("/secure_hadoop/keytabs/{user}")))
}

fn store(name: &str, scheme: &str, keys: &str) -> String {
    format!(
        "[stores.{name}]\nurl = '{scheme}://secure'\nhadoop-conf-dir = {:?}\n{keys}\n",
        fact("/secure_hadoop/conf_dir")
    )
}

fn desk_with(config: &str) -> Desk {
    let desk = Desk::new()
        .with_env("KRB5_CONFIG", fact("/secure_hadoop/krb5_conf"))
        .with_env("HOWDAH_CONFIG", "howdah.toml");
    desk.put("howdah.toml", config);
    desk
}

fn hadoop(user: &str, arguments: &[&str]) -> Run {
    Desk::new().with_env("HADOOP_USER_NAME", user).tool(fact("/secure_hadoop/command"), arguments)
}

#[test]
fn two_principals_in_one_job_each_own_their_files() {
    let _steady = steady();
    let password = fact("/secure_hadoop/alice_password");
    for scheme in ["hdfs", "swebhdfs"] {
        let alice = format!("principal = 'alice'\npassword = '{password}'");
        let desk =
            desk_with(&(store("alice", scheme, &alice) + &store("bob", scheme, &keytab("bob"))));
        let name = unique_name(&desk);
        let pipeline = format!(
            "[[steps]]\nuse = 'writer'\nwith = {{ store = 'alice', file = '{name}', permissions = '644' }}\n\
             [[steps]]\nuse = 'file-ops.copy'\nwith = {{ store = 'bob', sources = '/user/alice/{name}', destination = '{name}' }}"
        );
        assert_keeps_secret(
            &desk.run(&pipeline, &["--log-level", "trace"], noise(MIB)).ok(),
            &[password, "delegation="],
        );
        let files = ["alice", "bob"].map(|user| format!("/user/{user}/{name}"));
        assert_eq!(
            hadoop("hdfs", &["fs", "-stat", "%u", &files[0], &files[1]]).ok().text(),
            "alice\nbob\n"
        );
        assert!(hadoop("bob", &["fs", "-cat", &files[1]]).ok().stdout == noise(MIB));
    }
}

#[test]
fn the_ticket_cache_and_hadoops_xml_need_no_configuration() {
    let _steady = steady();
    let mut desk = desk_with("").with_env("HADOOP_CONF_DIR", fact("/secure_hadoop/conf_dir"));
    desk.environment
        .push(("KRB5CCNAME".into(), format!("FILE:{}", desk.path("tickets").display())));
    desk.howdah(&["login"]).fails(1, &["kinit"]);
    desk.tool("kinit", &["-kt", fact("/secure_hadoop/keytabs/carol"), "carol"]).ok();
    for server in ["hdfs:///", "swebhdfs://secure/"] {
        let run = desk.howdah(&["login", server, "--json"]).ok();
        assert_eq!([run.column("user"), run.column("authentication")], [["carol"], ["kerberos"]]);
    }
    assert_eq!(desk.howdah(&["home"]).ok().text(), "hdfs://secure/user/carol\n");
}

#[test]
fn an_impersonated_user_owns_the_file_in_an_encryption_zone_too() {
    let _steady = steady();
    for scheme in ["hdfs", "swebhdfs"] {
        let desk =
            desk_with(&format!("impersonate = ['*']\n{}", store("lake", scheme, &keytab("etl"))));
        let [plain, sealed] =
            ["tmp", "zone"].map(|folder| format!("/{folder}/{}", unique_name(&desk)));
        for path in [&plain, &sealed] {
            let url = format!("{scheme}://secure{path}");
            desk.feed(&["write", &url, "--impersonate", "alice"], noise(MIB)).ok();
            desk.feed(&["write", &url, "--impersonate", "alice", "--action", "append"], "end").ok();
            assert!(
                desk.howdah(&["cat", &url, "--impersonate", "bob"]).ok().stdout
                    == [&noise(MIB)[..], b"end"].concat()
            );
            desk.feed(&["write", &format!("{url}-carol"), "--impersonate", "carol"], "x")
                .fails(1, &["etl", "impersonate carol"]);
        }
        assert_eq!(
            hadoop("hdfs", &["fs", "-stat", "%u", &plain, &sealed]).ok().text(),
            "alice\nalice\n"
        );
        assert!(
            hadoop("alice", &["fs", "-cat", &sealed]).ok().stdout
                == [&noise(MIB)[..], b"end"].concat()
        );
        assert!(
            !hadoop("hdfs", &["fs", "-cat", &format!("/.reserved/raw{sealed}")])
                .ok()
                .stdout
                .starts_with(&noise(MIB)[..64])
        );
        // The proxy user itself may not have the zone's key.
        if scheme == "hdfs" {
            desk.howdah(&["cat", &format!("hdfs://secure{sealed}")]).fails(1, &["etl"]);
        }
    }
}

#[test]
fn a_zone_is_written_natively_and_has_its_own_trash() {
    let _steady = steady();
    let desk = desk_with(&store("lake", "hdfs", &keytab("alice")));
    let url = format!("hdfs://secure/zone/{}", unique_name(&desk));
    desk.feed(&["write", &url], noise(3 * MIB + 5)).ok();
    assert!(desk.howdah(&["cat", &url]).ok().stdout == noise(3 * MIB + 5));
    let trash = desk.howdah(&["rm", &url, "--json"]).ok().column("trash").remove(0);
    assert!(trash.starts_with("hdfs://secure/zone/.Trash/alice/Current/zone/"), "{trash}");
    assert!(hadoop("alice", &["fs", "-cat", &trash]).ok().stdout == noise(3 * MIB + 5));
}

#[test]
fn a_job_outlives_a_failover_and_its_ticket() {
    let _alone = NAME_NODES.write().unwrap_or_else(PoisonError::into_inner);
    let mut jobs = ["hdfs", "swebhdfs"].map(|scheme| {
        let desk = desk_with(&store("lake", scheme, &keytab("brief")));
        let url = format!("{scheme}://secure/tmp/{}", unique_name(&desk));
        let job = desk.start(&["write", &url]);
        (desk, url, job)
    });
    for (.., job) in &mut jobs {
        // More than the pipe and the buffers hold, so the file is open when this returns.
        job.stdin.as_mut().unwrap().write_all(&noise(40 * MIB)).unwrap();
    }
    // This principal's tickets last 10 s, and clocks may differ by 5 s.
    std::thread::sleep(Duration::from_secs(16));
    hadoop("hdfs", &["failover"]).ok();
    for (desk, url, job) in jobs {
        Run::of(job, b"after").ok();
        assert!(
            desk.howdah(&["cat", &url]).ok().stdout == [&noise(40 * MIB)[..], b"after"].concat()
        );
        desk.howdah(&["rm", "-skipTrash", &url]).ok();
    }
}

#[test]
fn each_kind_of_trust_store_is_read_and_a_stranger_is_refused() {
    let _steady = steady();
    let password = fact("/secure_hadoop/truststores/password");
    let login = |desk: &Desk, trust: &str| {
        let nodes =
            ["nn1", "nn2"].map(|node| fact(&format!("/secure_hadoop/namenodes/{node}/https")));
        let site = [
            ("dfs.ha.namenodes.secure", "a,b"),
            ("dfs.namenode.https-address.secure.a", nodes[0]),
            ("dfs.namenode.https-address.secure.b", nodes[1]),
        ];
        desk.put("conf/hdfs-site.xml", super::hadoop_xml(&site));
        desk.put(
            "howdah.toml",
            format!(
                "[stores.web]\nurl = 'swebhdfs://secure'\nhadoop-conf-dir = 'conf'\n{}\n{trust}",
                keytab("bob")
            ),
        );
        desk.howdah(&["login", "--store", "web", "--log-level", "trace"])
    };
    let desk = desk_with("");
    for kind in ["jks", "pkcs12"] {
        let file = fact(&format!("/secure_hadoop/truststores/{kind}"));
        desk.put(
            "ssl.xml",
            super::hadoop_xml(&[
                ("ssl.client.truststore.location", file),
                ("ssl.client.truststore.password", password),
            ]),
        );
        assert_keeps_secret(&login(&desk, "ssl-config = 'ssl.xml'").ok(), &[password]);
    }
    login(&desk, &format!("ca-file = {:?}", fact("/secure_hadoop/ca_file"))).ok();
    assert!(
        login(&desk, "").fails(1, &["certificate", "ca-file"]).elapsed < Duration::from_secs(5)
    );
}

#[test]
fn a_delegation_token_stands_in_for_a_ticket() {
    let _steady = steady();
    let mut desk = desk_with("");
    desk.environment
        .push(("KRB5CCNAME".into(), format!("FILE:{}", desk.path("tickets").display())));
    desk.tool("kinit", &["-kt", fact("/secure_hadoop/keytabs/bob"), "bob"]).ok();
    let ask = |node| {
        let url = format!(
            "https://{}/webhdfs/v1/?op=GETDELEGATIONTOKEN",
            fact(&format!("/secure_hadoop/namenodes/{node}/https"))
        );
        let reply = desk
            .tool(
                "curl",
                &["-s", "--negotiate", "-u:", "--cacert", fact("/secure_hadoop/ca_file"), &url],
            )
            .ok();
        reply.documents()[0]["Token"]["urlString"].as_str().map(String::from)
    };
    let token = ["nn1", "nn2"].into_iter().find_map(ask).unwrap();
    let desk = desk_with(&store("web", "swebhdfs", &format!("delegation-token = '{token}'")));
    let url = format!("swebhdfs://secure/tmp/{}", unique_name(&desk));
    assert_keeps_secret(&desk.feed(&["write", &url, "--log-level", "trace"], "x").ok(), &[&token]);
    assert_eq!(desk.howdah(&["stat", &url, "--json"]).ok().column("owner"), ["bob"]);
    let refused =
        desk.feed(&["write", "swebhdfs://secure/user/alice/x", "--log-level", "trace"], "x");
    assert_keeps_secret(&refused.fails(1, &["Permission denied"]), &[&token]);
}

#[test]
fn bad_credentials_fail_quickly_by_name() {
    let _steady = steady();
    let cases = [
        ("keytab = 'junk'".to_owned(), "junk"),
        ("keytab = 'absent'".into(), "absent"),
        (keytab("bob") + "\nprincipal = 'alice'", "alice"),
        ("principal = 'alice'\npassword = 'not-her-password'".into(), "password"),
    ];
    for (scheme, (keys, cause)) in ["hdfs", "swebhdfs"]
        .into_iter()
        .flat_map(|scheme| cases.iter().map(move |case| (scheme, case)))
    {
        let desk = desk_with(&store("lake", scheme, keys));
        desk.put("junk", "no keytab");
        let run = desk
            .howdah(&["ls", &format!("{scheme}://secure/"), "--json", "--log-level", "trace"])
            .fails(1, &["unauthenticated", cause]);
        assert_keeps_secret(&run, &["not-her-password"]);
        assert!(run.elapsed < Duration::from_secs(5), "{keys}");
    }
}
