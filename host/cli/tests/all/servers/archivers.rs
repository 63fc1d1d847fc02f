//! Archives that Info-ZIP and 7-Zip make, and their verdict on Howdah's.

use crate::support::zip::{self, Entry};
use crate::support::{Desk, MIB, noise};
use crate::zip_writer::repack;

fn desk_with_files() -> Desk {
    let desk = Desk::new()
        .with_env("RIGHT", "pässword")
        .with_env("ASCII", "secret")
        .with_env("WRONG", "guess");
    let text: String =
        (0..60_000).map(|n| format!("{n},customer {},{}\n", n % 977, n * 31 % 1000)).collect();
    desk.put("in/text.csv", text)
        .put("in/d/noise", noise(100_000))
        .put("in/d/equal", [7; 65_539])
        .put("in/empty", "");
    desk
}

#[test]
fn every_method_and_cipher() {
    let desk = desk_with_files();
    for (index, method) in
        ["Copy", "Deflate", "Deflate64", "BZip2", "LZMA", "XZ", "PPMd"].into_iter().enumerate()
    {
        let cipher = format!("-mem={}", ["ZipCrypto", "AES128", "AES192", "AES256"][index % 4]);
        for options in [&[][..], &["-psecret", &cipher]] {
            let name = format!("{method}{}", options.len());
            let archive = format!("{name}.zip");
            desk.tool(
                "7z",
                &[&["a", "-tzip", &format!("-mm={method}"), &archive, "in"], options].concat(),
            )
            .ok();
            desk.howdah(&["unzip", &archive, "--to", &name, "--password-env", "ASCII"]).ok();
            assert!(desk.tree(&format!("{name}/in")) == desk.tree("in"), "{name}");
        }
    }
}

#[test]
fn a_wrong_or_missing_password_fails_by_name() {
    let desk = desk_with_files();
    desk.tool("zip", &["-qr", "-P", "pässword", "old.zip", "in"]).ok();
    desk.tool("7z", &["a", "-tzip", "-psecret", "-mem=AES256", "aes.zip", "in"]).ok();
    desk.howdah(&["unzip", "old.zip", "--test", "--password-env", "RIGHT"]).ok();
    for archive in ["old.zip", "aes.zip"] {
        desk.howdah(&[
            "unzip",
            archive,
            "--to",
            "out",
            "--filter",
            "*.csv",
            "--password-env",
            "WRONG",
        ])
        .fails(1, &["password is wrong"]);
        desk.howdah(&["unzip", archive, "--to", "out", "--filter", "*.csv"])
            .fails(1, &["no password"]);
    }
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn a_flipped_byte_under_aes_is_noticed_without_a_crc() {
    let desk = desk_with_files();
    desk.tool("7z", &["a", "-tzip", "-mm=Copy", "-psecret", "-mem=AES256", "a.zip", "in/d/noise"])
        .ok();
    let mut archive = desk.bytes("a.zip");
    archive[5000] ^= 1;
    desk.put("a.zip", archive)
        .howdah(&["unzip", "a.zip", "--test", "--password-env", "ASCII"])
        .fails(1, &["authentication code"]);
}

#[test]
fn other_tools_accept_what_zip_writer_makes() {
    let desk = desk_with_files();
    desk.howdah(&["zip", "a.zip", "in"]).ok();
    let from_a_stream = "steps = [{ use = 'zip-reader', with.file = '@/a.zip' }, { use = 'zip-writer', with.file = '@/b.zip' }]";
    desk.run(from_a_stream, &[], "").ok();
    desk.put("in/added é", noise(MIB))
        .howdah(&["zip", "b.zip", "in/added é", "--base-directory", "in", "--action", "append"])
        .ok();
    desk.tool("unzip", &["-tq", "b.zip"]).ok();
    desk.tool("7z", &["t", "b.zip"]).ok();
    desk.put("out/keep", "").tool("bsdtar", &["-xf", "b.zip", "-C", "out"]).ok();
    assert!(desk.tree("out/in") == desk.tree("in"));
}

#[test]
fn other_tools_accept_a_large_entry_that_is_deflated_in_parts() {
    let desk = Desk::new();
    // Only a part that sees the one before it can make much of this.
    let repeating = noise(30_000).repeat(1200);
    let whole_parts = (256 + 150 * 224) * 1024;
    desk.put("in/a", "1").put("in/b", &repeating).put("in/c", "2");
    desk.put("in/d", &repeating[..whole_parts]).put("in/e", noise(32 * MIB));
    desk.howdah(&["zip", "a.zip", "in"]).ok();
    assert!(desk.bytes("a.zip").len() < 33 * MIB);
    desk.tool("unzip", &["-tq", "a.zip"]).ok();
    desk.tool("7z", &["t", "a.zip"]).ok();
    desk.put("out/keep", "").tool("sh", &["-c", "cat a.zip | bsdtar -xf - -C out"]).ok();
    assert!(desk.tree("out/in") == desk.tree("in"));

    let mut damaged = zip::archive(&[Entry::stored("big", repeating)]);
    damaged[20 * MIB] ^= 1;
    desk.put("a.zip", damaged).run(&repack(4, "zip-reader"), &[], "").fails(1, &["wrong CRC"]);
    assert!(!desk.path("b.zip").exists());
}

#[test]
fn unzip_accepts_100_000_entries_and_one_over_4_gib() {
    let desk = Desk::new();
    desk.put("a.zip", zip::archive(&zip::numbered(100_000)));
    assert_eq!(desk.run(&repack(8, "zip-reader.test"), &[], "").ok().column("files"), ["100000"]);
    desk.tool("unzip", &["-tq", "b.zip"]).ok();

    desk.put("a.zip", zip::archive(&[Entry::zeros("zeros", 4100), Entry::stored("after", "x")]));
    let quickly = repack(8, "zip-reader.list").replace("b.zip\"", "b.zip\", level = 1");
    assert_eq!(
        desk.run(&quickly, &[], "").ok().column("content-length"),
        [(4100u64 << 20).to_string(), "1".into()]
    );
    desk.tool("unzip", &["-tq", "b.zip"]).ok();
}
