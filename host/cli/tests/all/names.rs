//! A file's name stays text wherever it is shown or recorded.

use crate::support::zip::{self, Entry};
use crate::support::{Desk, json_lines};

const NAME: &str = "a\x1b]0;title\x07\n WARN forged\r\u{9B}\u{202E}\u{200F}\u{2028}é\"'";

#[track_caller]
fn assert_plain(what: &str, text: &str) {
    let steers =
        |c: char| (c.is_control() && !"\n\t".contains(c)) || "\u{202E}\u{200F}\u{2028}".contains(c);
    assert!(text.contains("forged"), "{what} does not show the name: {text}");
    assert!(!text.contains(steers) && !text.contains("\n WARN"), "{what}: {text:?}");
}

#[test]
fn a_name_steers_no_terminal() {
    let (desk, path) = (Desk::new(), format!("in/{NAME}"));
    desk.put(&path, "x").put("a.zip", zip::archive(&[Entry::stored(NAME, "x").damaged()]));
    let (missing, flag) = (format!("{NAME}.gone"), format!("--{NAME}"));
    for command in [
        &["ls", "in"][..],
        &["ls", "-C", "in"],
        &["stat", "in/*"],
        &["count", "in/*"],
        &["checksum", "in/*"],
        &["rm", "--dry-run", "in/*"],
        &["distcp", "--output-messages", "--dry-run", "in", "out"],
        &["unzip", "--list", "a.zip"],
        &["unzip", "--test", "a.zip"],
        &["cat", &missing],
        &["ls", &flag],
    ] {
        let run = desk.howdah(command);
        assert_plain(&command.join(" "), &(run.text() + &run.stderr));
    }
}

#[test]
fn a_name_forges_no_line_of_a_log() {
    let desk = Desk::new();
    desk.put(&format!("in/{NAME}"), "x").put("howdah.toml", "audit-log = 'audit.jsonl'");
    desk.howdah(&["--config", "howdah.toml", "distcp", "-v", "-log", "logs", "in", "out"]).ok();
    let log = desk.text(&format!("logs/{}", desk.files("logs")[0]));
    assert_plain("the distcp log", &log);
    assert_eq!(log.lines().count(), 1);
    let url = desk.expand(&format!("@/out/{NAME}"));
    assert!(json_lines(&desk.text("audit.jsonl")).iter().any(|record| record["url"] == url));

    let run = desk.howdah(&["distcp", "-D", &format!("{NAME}=1"), "in", "again"]).ok();
    assert_plain("the log", &run.stderr);
}
