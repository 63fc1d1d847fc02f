//! Pipeline files, error policies, further chains and validation.

use crate::support::zip::{self, Entry};
use crate::support::{Desk, json_lines};

const LAND: &str = r#"
[params]
folder = "out"

[[steps]]
use = "zip-reader"
with = { directory = "@/", file = "a.zip" }

[[steps]]
label = "Land"
use = "writer"

[steps.with]
directory = { expr = "'@/' + _folder" }
file-action = "error"
"#;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.put("a.zip", zip::of(&[("a", "1"), ("b", "2"), ("c", "3")]));
    desk
}

#[test]
fn parameters() {
    let desk = desk();
    assert_eq!(
        desk.run(LAND, &["-p", "folder=a=b"], "").ok().column("filename"),
        [desk.expand("@/a=b/c")]
    );
    desk.run(LAND, &["-p", "foldr=x"], "").fails(2, &["parameter `foldr`", "`folder`"]);
    let typed = "[params]\nn = 1\nday = 2027-01-01\n[[steps]]\nuse = 'writer'\nwith.file.expr = \"'@/' + _day + (_n + 1)\"";
    assert_eq!(
        desk.run(typed, &["-p", "n=41"], "x").ok().column("filename"),
        [desk.expand("@/2027-01-0142")]
    );
    desk.run(typed, &["-p", "n=many"], "x").fails(2, &["`n` cannot be `many`"]);
}

#[test]
fn files_as_people_save_them() {
    let json = r#"{"steps": [
        {"use": "zip-reader", "with": {"file": "@/a.zip", "password": null}},
        {"use": "writer", "on-error": "STOP", "with": {"directory": "@/out", "file-action": "Overwrite"}}
    ]}"#;
    for text in [format!("\u{FEFF}{}", LAND.replace('\n', "  \r\n")), format!("\u{FEFF}\r\n{json}")]
    {
        let desk = desk();
        desk.run(&text, &[], "").ok();
        assert_eq!(desk.files("out"), ["a", "b", "c"]);
    }
}

#[test]
fn a_configuration_and_a_list_as_people_save_them() {
    let desk = Desk::new().with_env("HOWDAH_CONFIG", "howdah.toml");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let config = desk.expand("\u{FEFF}[stores.s] \r\nurl = '@/in'\t\r\n").replace("file:", "FILE:");
    let (list, copy) = ("\u{FEFF}in/a\r\n\r\nin/b \r\n", ["distcp", "-f", "list", "out"]);
    desk.put("in/a", "1").put("in/b", "2").put("howdah.toml", &config).put("list", list);
    desk.howdah(&copy).ok();
    assert_eq!(desk.files("out"), ["a", "b"]);
    for list in [list, &list[3..]] {
        desk.put("list", utf16(list)).howdah(&copy).fails(2, &["list is not UTF-8 text"]);
    }
    desk.put("howdah.toml", utf16(&config)).howdah(&["ls"]).fails(2, &["not UTF-8 text"]);
}

#[test]
fn mistakes_name_the_line_and_the_fix() {
    let desk = desk();
    for (right, wrong, words) in [
        ("label =", "lable =", ["line 10", "`lable`", "`label`"]),
        ("file-action =", "file-actoin =", ["line 15", "`file-actoin`", "`file-action`"]),
        ("\"error\"", "\"eror\"", ["line 15", "`eror`", "`error`"]),
        ("file-action = \"error\"", "retries = \"3\"", ["line 15", "`retries`", "a whole number"]),
        ("file-action = \"error\"", "retries = -1", ["line 15", "`retries`", "minimum of 0"]),
        ("file-action = \"error\"", "encoding = \"utf-9\"", ["line 15", "`utf-9`", "UTF-8"]),
        ("use = \"writer\"", "use = \"writter\"", ["line 11", "`writter`", "`writer`"]),
        ("use = \"writer\"", "use = \"writer.rol\"", ["line 11", "`rol`", "`roll`"]),
        ("label = \"Land\"", "on-error = \"rout\"", ["line 10", "`rout`", "`route`"]),
        ("label = \"Land\"", "label = 5", ["line 10", "label", "a string"]),
        ("label = \"Land\"", "label = \"zip-reader\"", ["line 10", "two steps", "its own"]),
        ("label = \"Land\"", "label = Land", ["line 10", "job.toml", "quotes"]),
        ("label = \"Land\"", "when = \"$a\"", ["line 10", "`when`", "{ expr ="]),
        ("{ expr =", "{ exp =", ["line 14", "`directory`", "{ expr ="]),
        ("_folder\"", "\"", ["line 14", "not valid JavaScript", "Correct it"]),
    ] {
        desk.run(&LAND.replace(right, wrong), &[], "").fails(2, &words);
    }
    desk.run("{\n\"steps\": [\n{\"use\": \"writer\",\n\"with\": {\"fiel\": 1}}]}", &[], "")
        .fails(2, &["line 4", "`file`"]);
    desk.run("{\"steps\": [],\n\"steps\": []}", &[], "").fails(2, &["line 2", "duplicate key"]);
    desk.run("{\"steps\": [\n,]}", &[], "").fails(2, &["line 2", "JSON"]);
    desk.run("", &[], "").fails(2, &["`steps` is missing"]);
    desk.run("[[steps]]\nuse = 'file-ops.read'", &[], "")
        .fails(2, &["line 1", "`path` is missing"]);
    assert_eq!(desk.files("out"), [""; 0]);
}

fn with_endings(policy: &str) -> String {
    let endings = r#"
        [[on-success]]
        use = "writer"
        with = { file = "@/ended/success", write-empty-file = true }

        [[on-failure]]
        use = "writer"
        with = { file = { expr = "'@/ended/' + $step + ' ' + $error" }, write-empty-file = true }
    "#;
    LAND.replace("label =", &format!("on-error = '{policy}'\nlabel =")) + endings
}

#[test]
fn on_success_runs_only_without_any_error() {
    let desk = desk();
    assert_eq!(
        desk.run(&with_endings("stop"), &[], "").ok().column("filename"),
        [desk.expand("@/out/c")]
    );
    assert_eq!(desk.files("ended"), ["success"]);
}

#[test]
fn stop_ends_the_job_and_runs_on_failure() {
    let desk = desk();
    desk.put("out/b", "old")
        .run(&with_endings("stop"), &[], "")
        .fails(1, &["Land", "out/b already exists"]);
    assert_eq!(desk.files("ended"), ["Land already-exists"]);
}

#[test]
fn discard_and_route_go_on_and_count() {
    for (policy, count, documents) in
        [("discard", "errors discarded: 1", 0), ("route", "errors routed: 1", 1)]
    {
        let desk = desk();
        desk.put("out/b", "old")
            .run(&with_endings(policy), &["--errors", "errors"], "")
            .ok()
            .says(&[count]);
        assert_eq!([desk.text("out/a"), desk.text("out/b"), desk.text("out/c")], ["1", "old", "3"]);
        assert_eq!(desk.files("ended"), [""; 0]);
        let errors = json_lines(&desk.text("errors"));
        assert_eq!(errors.len(), documents);
        for error in errors {
            let keys: Vec<_> = error.as_object().unwrap().keys().collect();
            assert_eq!(keys, ["error", "message", "resolution", "step", "original"]);
            assert_eq!(
                [&error["error"], &error["step"], &error["original"]["content-location"]],
                ["already-exists", "Land", "b"]
            );
        }
    }
}

#[test]
fn when_drops_messages() {
    let desk = desk();
    desk.run(
        &LAND.replace(
            "label =",
            "when = { expr = \"$['content-location'].match(/[ac]/)\" }\nlabel =",
        ),
        &[],
        "",
    )
    .ok();
    assert_eq!(desk.files("out"), ["a", "c"]);
}

#[test]
fn disabled_turns_off_a_step_and_all_after_it() {
    let desk = desk();
    let pipeline = LAND.replace("label =", "execution = 'disabled'\nlabel =")
        + "[[steps]]\nuse = 'zip-writer'\nwith.file = '@/out/b.zip'";
    assert_eq!(desk.run(&pipeline, &[], "").ok().text(), "123");
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn validation_previews_fifty_messages_and_changes_nothing() {
    let desk = Desk::new();
    desk.put("a.zip", zip::archive(&zip::numbered(500))).put("out/0/7.txt", "old");
    assert_eq!(
        desk.run(&with_endings("stop"), &["--validate"], "").ok().says(&["valid"]).text(),
        ""
    );

    let previewed = with_endings("stop")
        .replace("use = \"zip-reader\"", "use = 'zip-reader'\nexecution = 'validate-and-execute'");
    desk.run(&previewed, &["--validate"], "").fails(1, &["7.txt already exists"]);
    let appending = previewed
        .replace("file-action = \"error\"", "file-action = 'append'\noutput-for-each-file = true");
    let results = desk.run(&appending, &["--validate"], "").ok().column("result");
    assert_eq!((results.len(), &*results[6], &*results[7]), (50, "created", "appended"));
    let rolling = "[[steps]]\nuse = 'writer.roll'\nwith.file = '@/out/0/7.txt'";
    assert_eq!(desk.run(rolling, &["--validate"], "x").ok().column("result"), ["appended"]);
    assert_eq!(
        (desk.tree("out"), desk.files("ended").len()),
        ([("0/7.txt".into(), b"old".into())].into(), 0)
    );
}

#[test]
fn validation_reads_a_bounded_number_of_bytes() {
    let desk = Desk::new();
    desk.put("a.zip", zip::archive(&[Entry::zeros("zeros", 50 * 1024)]));
    let pipeline = LAND
        .replace("use = \"zip-reader\"", "use = 'zip-reader'\nexecution = 'validate-and-execute'");
    assert_eq!(desk.run(&pipeline, &["--validate"], "").ok().column("bytes"), ["1048576"]);
}

#[test]
fn validation_tries_connections() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let pipeline = format!("[[steps]]\nuse = 'zip-reader'\nwith.file = 'hdfs://{address}/a.zip'");
    Desk::new().run(&pipeline, &["--validate"], "").fails(1, &["cannot reach"]);
}

#[test]
fn secrets_reach_the_plugin_and_no_message() {
    let desk = Desk::new().with_env("FROM_ENV", "hunter2");
    desk.put("secret.txt", "from-file\r\n").put(
        "howdah.toml",
        "[secrets]\na = { env = 'FROM_ENV' }\nb = { file = 'secret.txt' }\nc = { env = 'UNSET' }",
    );
    let run = |setting: &str| {
        desk.run(
            &format!("[[steps]]\nuse = 'writer'\nwith = {{ directory = '@/out', {setting} }}"),
            &[],
            "x",
        )
    };
    run("file = { secret = 'b' }").ok();
    assert_eq!(desk.files("out"), ["from-file"]);
    assert!(
        !run("file = 'f', encoding = { secret = 'a' }")
            .fails(2, &["[secret]"])
            .stderr
            .contains("hunter2")
    );
    run("file = { secret = 'c' }").fails(2, &["UNSET"]);
    run("file = { secret = 'd' }").fails(2, &["unknown secret `d`"]);
    desk.put("howdah.toml", "[secrets]\na = 20270101");
    assert!(!run("file = 'f'").fails(2, &["line 2", "in quotes"]).stderr.contains("20270101"));
}
