//! JavaScript in settings.

use crate::support::{Desk, Run, zip};

/// Names the one file of an archive by `expression`.
fn name_by(expression: &str) -> (Vec<String>, Run) {
    let desk = Desk::new();
    let pipeline = format!(
        r#"params = {{ day = "2027-01-01", tags = {{ a = 1 }} }}
        steps = [
            {{ use = "zip-reader", with = {{ file = "@/a.zip" }} }},
            {{ use = "writer", with = {{ directory = "@/out", file = {{ expr = '''{expression} ''' }} }} }},
        ]"#
    );
    let run = desk.put("a.zip", zip::of(&[("in/orders.csv", "1")])).run(&pipeline, &[], "");
    (desk.files("out"), run)
}

#[test]
fn it_is_real_javascript() {
    for (expression, name) in [
        ("$['content-location'].match('([^/]+)[.]csv$')[1] + '.done'", "orders.done"),
        (
            "`${_day.replaceAll('-', '/')}/${$archive.split('/').pop().toUpperCase()}`",
            "2027/01/01/A.ZIP",
        ),
        ("'gone' in $ ? $gone : 'n' + ($['content-length'] + _tags.a)", "n2"),
        ("'at-' + new Date(Date.UTC(2027, 2, 9, 14, 5, 0, 120))", "at-2027-03-09T14:05:00.120Z"),
        ("String(Date.now() - new Date(0) > 1.7e12)", "true"),
        ("'null-island';", "null-island"),
    ] {
        let (files, run) = name_by(expression);
        run.ok();
        assert_eq!(files, [name]);
    }
}

#[test]
fn now_joins_as_iso_8601() {
    let (files, _) = name_by(r#""export-" + Date.now() + ".json""#);
    let shape: String =
        files[0].chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    assert_eq!(shape, "export-0000-00-00T00:00:00.000Z.json");
}

#[test]
fn what_is_missing_never_becomes_a_name() {
    for (expression, cause) in [
        ("$name + '.csv'", "no field `name`; there are: content-location"),
        ("$['content-locaton'] + '.csv'", "no field `content-locaton`"),
        ("_dy + '.csv'", "no parameter `dy`"),
        ("_tags.b + '.csv'", "no field `b`"),
        ("$archive.split('/')[99] + '.csv'", "`undefined` where a value is missing"),
        ("$archive.match(/nothing/) + '.csv'", "`null` where"),
        ("$archive.match(/nothing/)", "gives null"),
        ("$archive.match(/nothing/)[1]", "failed"),
        ("$archive * 2 + '.csv'", "`NaN` where"),
        ("42", "`file` cannot be this number"),
    ] {
        let (files, run) = name_by(expression);
        run.fails(1, &[cause]);
        assert_eq!(files, [""; 0]);
    }
}

#[test]
fn an_endless_expression_is_stopped() {
    name_by("(() => { for (;;) {} })()").1.fails(1, &["was stopped after 1s", "endless loop"]);
    name_by("'a'.repeat(99).concat('!').match(/^(a+)+$/)[0]").1.fails(1, &["was stopped"]);
    name_by("(function f() { return f() + 1 })()").1.fails(1, &["expression"]);
}

#[test]
fn its_result_is_no_pattern_unless_asked() {
    let desk = Desk::new();
    let read = |more| {
        desk.run(&format!("[[steps]]\nuse = 'file-ops.read'\nwith = {{ path = {{ expr = \"'@/*.csv'\" }}{more} }}"), &[], "")
    };
    desk.put("a.csv", "a");
    read("").fails(1, &["*.csv does not exist"]);
    assert_eq!(read(", glob = true").ok().text(), "a");
}

#[test]
fn an_aggregate_evaluates_its_destination_once() {
    let desk = Desk::new();
    let pipeline = r#"steps = [
        { use = "zip-reader", with = { file = "@/a.zip" } },
        { use = "writer.roll", with = { directory = "@/out", file = { expr = "$['content-location']" } } },
    ]"#;
    desk.put("a.zip", zip::of(&[])).run(pipeline, &[], "").ok();
    desk.put("a.zip", zip::of(&[("first", "1"), ("second", "2")])).run(pipeline, &[], "").ok();
    assert_eq!(desk.tree("out"), [("first".into(), b"12".into())].into());
}
