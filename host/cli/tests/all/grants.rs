//! Tenants, stores and grants.

use std::os::unix::fs::symlink;

use crate::support::{Desk, Run, json_lines, zip};

/// A tenant with the store `@/data` and these grants.
fn tenant(grants: &[(&str, &str, &str)]) -> Desk {
    let desk = Desk::new();
    let mut config = "audit-log = 'audit.jsonl'\n[stores.disk]\nurl = '@/data'\n[tenants.acme]\nstores = ['disk']\n".to_owned();
    for (plugin, rule, on) in grants {
        config += &format!("[[tenants.acme.grants]]\nplugin = '{plugin}'\n{rule}\non = '{on}'\n");
    }
    desk.put_text("howdah.toml", &config);
    desk
}

fn as_acme(desk: &Desk, arguments: &[&str]) -> Run {
    desk.feed(&[&["--config", "howdah.toml", "--tenant", "acme"], arguments].concat(), "new")
}

#[test]
fn a_denial_prints_the_grant_that_would_allow_it() {
    let desk = tenant(&[
        ("zip-reader", "allow = ['read']", "@/data/in/*.zip"),
        ("writer", "allow = ['create']", "@/data/acme/**"),
    ]);
    desk.put("data/in/a.zip", zip::of(&[("f", "1")]));
    let grant = desk.expand(
        r#"[[tenants.acme.grants]]: plugin = "writer", allow = ["create"], on = "@/data/other/f""#,
    );
    as_acme(&desk, &["unzip", "data/in/a.zip", "--to", "data/other"]).fails(3, &[&grant]);
    as_acme(&desk, &["unzip", "data/in/a.zip", "--to", "data/acme"]).ok();
    as_acme(&desk, &["cat", "data/in/a.zip"]).fails(3, &["file-ops is denied `read`"]);
    assert_eq!(desk.files("data"), ["acme/f", "in/a.zip"]);

    let records = json_lines(&desk.text("audit.jsonl"));
    let summary = |record: &serde_json::Value| {
        ["tenant", "plugin", "verb", "outcome", "bytes"]
            .map(|key| record[key].to_string())
            .join(" ")
            .replace('"', "")
    };
    let want =
        ["acme writer create denied 0", "acme writer create done 1", "acme file-ops read denied 0"];
    assert_eq!(records.iter().map(summary).collect::<Vec<_>>(), want);
    assert_eq!(records[1]["url"], desk.expand("@/data/acme/f"));
}

#[test]
fn create_alone_writes_new_files_under_every_action_and_changes_none() {
    let desk = tenant(&[("writer", "allow = ['create']", "@/data/**")]);
    for (action, code) in [("overwrite", 3), ("append", 3), ("ignore", 0), ("error", 1)] {
        let file = format!("data/{action}");
        as_acme(&desk, &["write", &file, "--action", action, "--permissions", "640"]).ok();
        desk.put(&file, "old");
        as_acme(&desk, &["write", &file, "--action", action]).fails(code, &[]);
        assert_eq!(desk.text(&file), "old");
    }
}

#[test]
fn overwrite_alone_makes_no_file() {
    let desk = tenant(&[("*", "allow = ['overwrite', 'append']", "@/data/**")]);
    as_acme(desk.put("data/old", "old"), &["write", "data/old"]).ok();
    as_acme(&desk, &["write", "data/new"]).fails(3, &["`create`"]);
    as_acme(&desk, &["write", "data/old", "--action", "append", "--permissions", "777"])
        .fails(3, &["`chmod`"]);
    assert_eq!(desk.tree("data"), [("old".into(), b"new".into())].into());
}

#[test]
fn a_deny_wins() {
    let desk = tenant(&[
        ("*", "deny = ['read', 'list']", "@/data/hr/**"),
        ("*", "allow = ['read', 'list']", "@/data/**"),
    ]);
    desk.put("data/hr/pay", "secret").put("data/ops/plan", "open");
    for path in ["@/data/hr/pay", "@/data//hr/./pay", "@/data/ops/../hr/pay"] {
        as_acme(&desk, &["cat", path]).fails(3, &["a deny wins"]);
    }
    symlink("../hr", desk.path("data/ops/link")).unwrap();
    as_acme(&desk, &["cat", "data/ops/link/pay"]).fails(3, &["symbolic link"]);
    assert_eq!(as_acme(&desk, &["cat", "data/*/p*"]).ok().text(), "open");
}

#[test]
fn a_tenant_reaches_nothing_outside_its_stores() {
    let desk = tenant(&[
        ("*", "allow = ['read', 'create']", "file:///**"),
        ("*", "allow = ['read']", "hdfs://127.0.0.1:1/**"),
    ]);
    desk.put("outside", "secret").put("data/inside", "open");
    symlink("..", desk.path("data/up")).unwrap();
    symlink("inside", desk.path("data/alias")).unwrap();
    as_acme(&desk, &["cat", "outside"]).fails(3, &["none of the tenant's stores"]);
    as_acme(&desk, &["cat", "hdfs://127.0.0.1:1/f"]).fails(3, &["none of the tenant's stores"]);
    as_acme(&desk, &["cat", "data/up/outside"]).fails(3, &["symbolic link"]);
    as_acme(&desk, &["write", "data/up/planted"]).fails(3, &["symbolic link"]);
    as_acme(&desk, &["cat", "data/inside", "--impersonate", "root"])
        .fails(3, &["acting as the user root"]);
    as_acme(&desk, &["run", "job.toml", "--allow", "read:@/"]).fails(2, &["cannot widen"]);
    assert_eq!(as_acme(&desk, &["cat", "data/alias"]).ok().text(), "open");
}

#[test]
fn a_command_grants_just_what_was_typed() {
    let desk = Desk::new();
    desk.put("a.zip", zip::of(&[("link/f", "1")])).put("elsewhere/keep", "").put("out/keep", "");
    symlink("../elsewhere", desk.path("out/link")).unwrap();
    desk.howdah(&["unzip", "a.zip", "--to", "out"]).fails(3, &["symbolic link"]);
    assert_eq!(desk.files("elsewhere"), ["keep"]);
    desk.howdah(&["unzip", "a.zip", "--to", "out/link"]).ok();
    desk.howdah(&["write", ".howdah-0123456789abcdef0123456789abcdef-1.tmp"])
        .fails(3, &["upload in progress"]);
}

#[test]
fn an_old_file_that_has_stepped_aside_is_hidden_from_tenants() {
    let desk = tenant(&[("*", "allow = ['read', 'list']", "@/data/**")]);
    desk.put("data/.howdah-replaced-1", "old").put("data/f", "");
    assert!(!as_acme(&desk, &["ls", "data"]).ok().text().contains("replaced"));
    as_acme(&desk, &["cat", "data/.howdah-replaced-1"]).fails(3, &["upload in progress"]);
    assert_eq!(desk.howdah(&["cat", "data/.howdah-replaced-1"]).ok().text(), "old");
}

#[test]
fn validation_tries_grants() {
    let desk = tenant(&[
        ("zip-reader", "allow = ['read']", "@/data/in/**"),
        ("writer", "allow = ['create']", "@/data/acme/*.csv"),
    ]);
    let pipeline = |folder| {
        format!(
            "steps = [{{ use = 'zip-reader', with.file = '@/data/in/a.zip' }}, {{ use = 'writer', with.directory = '@/data/{folder}' }}]"
        )
    };
    desk.run(&pipeline("acme"), &["--tenant", "acme", "--validate"], "").ok();
    desk.run(&pipeline("other"), &["--tenant", "acme", "--validate"], "")
        .fails(3, &["data/other/**"]);
}

#[test]
fn each_tenant_has_its_own_project_and_secrets() {
    let desk = tenant(&[("writer", "allow = ['create']", "sldb:///**")]);
    desk.put(
        "howdah.toml",
        desk.text("howdah.toml") + "[project]\nroot = 'store'\n[secrets]\nown = 'x'",
    );
    desk.run("[[steps]]\nuse = 'writer'\nwith.file = 'f'", &["--tenant", "acme"], "1").ok();
    assert_eq!(desk.files("store"), ["acme/projects/acme/f"]);
    desk.run("[[steps]]\nuse = 'writer'\nwith.file.secret = 'own'", &["--tenant", "acme"], "1")
        .fails(2, &["unknown secret"]);
}

#[test]
fn mistakes_in_the_configuration_name_the_line() {
    let desk = Desk::new();
    for (config, words) in [
        ("\n[store.a]", ["line 2", "`stores`"]),
        ("[stores.a]\nurl = '@/'\nuser = 'etl'", ["line 1", "`user` means nothing"]),
        ("[stores.a]\nurl = 'nn.example:8020'", ["line 1", "not a URL"]),
        ("[tenants.a]\nstores = ['lake']", ["line 2", "unknown store `lake`"]),
        ("[tenants.a]\nlimits = { memory = 'lots' }", ["line 2", "256MiB"]),
        ("[[grants]]\nplugin = 'writter'\ndeny = ['create']\non = '@/**'", ["line 1", "`writer`"]),
        (
            "[[grants]]\nplugin = '*'\ndeny = ['write']\non = '@/**'",
            ["line 3", "unknown verb `write`"],
        ),
        ("[[grants]]\nplugin = '*'\non = '@/**'", ["line 1", "neither allows nor denies"]),
    ] {
        desk.put_text("howdah.toml", config)
            .howdah(&["--config", "howdah.toml", "cat", "x"])
            .fails(2, &words);
    }
}

#[test]
fn listing_a_folder_is_enough_to_delete_its_files_by_date() {
    let desk = tenant(&[
        ("file-ops", "allow = ['list']", "@/data/in"),
        ("file-ops", "allow = ['delete']", "@/data/in/*"),
    ]);
    desk.put("data/in/a", "").put("data/in/b", "");
    as_acme(&desk, &["rm", "data/in", "--before", "2999-01-01"]).ok();
    assert!(desk.files("data").is_empty());
}
