//! The same commands through Hadoop's tools and through Howdah must leave the same trees.

use std::collections::BTreeMap;

use super::fact;
use super::hdfs::Cluster;
use crate::support::{MIB, Run, noise};

/// Runs each case in a copy of one tree, once for each tool. `~/` stands for that copy.
fn compare(hadoop_tool: &str, cases: &[&str]) {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    let files = [
        "one",
        "two",
        "d/a",
        "d/sub/b",
        "e/a",
        "e/c",
        "f/g",
        "private/p",
        "full/a",
        "full/d/a",
        "full/stale",
        "full/old/x",
        "clash/sub",
    ];
    for (index, tool) in (0..cases.len()).flat_map(|index| [(index, "hadoop"), (index, "howdah")]) {
        for name in files {
            desk.put(&format!("start/{tool}/{index}/{name}"), name);
        }
        for folder in ["hollow", "d/hollow"] {
            std::fs::create_dir(desk.path(&format!("start/{tool}/{index}/{folder}"))).unwrap();
        }
    }
    desk.howdah(&["distcp", "start", &cluster.url("")]).ok();
    desk.howdah(&["chmod", "600", &cluster.url("*/*/private/p")]).ok();
    desk.howdah(&["chown", "alice:staff", &cluster.url("*/*/private/p")]).ok();
    desk.put("skip-sub", ".*/sub(/.*)?\n");

    let run = |tool: &str, index: usize| -> Run {
        let words: Vec<_> = cases[index]
            .split(' ')
            .map(|word| word.replace("~/", &cluster.url(&format!("{tool}/{index}/"))))
            .collect();
        let mut words: Vec<_> = words.iter().map(String::as_str).collect();
        let dashed = format!("-{}", words[0]);
        match (tool, hadoop_tool) {
            ("howdah", _) => desk.howdah(&words),
            (_, "distcp") => desk.tool(fact("/hadoop/command"), &words),
            _ => {
                words[0] = &dashed;
                cluster.fs(&words)
            }
        }
    };
    let runs: Vec<_> =
        (0..cases.len()).map(|index| [run("hadoop", index), run("howdah", index)]).collect();

    // Hadoop's own client is the judge of both.
    cluster.fs(&["-get", &cluster.path, "end"]).ok();
    let mut trees: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for line in cluster.fs(&["-ls", "-R", &cluster.path]).ok().text().lines() {
        let cells: Vec<_> = line.split_whitespace().collect();
        let path = &cells[7][cluster.path.len() + 1..];
        if let [tool, index, name] = path.splitn(3, '/').collect::<Vec<_>>()[..] {
            let content = if line.starts_with('d') {
                String::new()
            } else {
                desk.text(&format!("end/{path}"))
            };
            trees
                .entry(format!("{tool}/{index}"))
                .or_default()
                .push(format!("{name} {} {content}", cells[..5].join(" ")));
        }
    }
    let mut differences = String::new();
    for (index, [theirs, ours]) in runs.iter().enumerate() {
        let [expected, found] = ["hadoop", "howdah"].map(|tool| &trees[&format!("{tool}/{index}")]);
        let only = |one: &[String], other: &[String]| {
            one.iter().filter(|line| !other.contains(line)).cloned().collect::<Vec<_>>()
        };
        if expected != found || (theirs.code == Some(0)) != (ours.code == Some(0)) {
            let [their_words, our_words] =
                [theirs, ours].map(|run| run.stderr.chars().take(300).collect::<String>());
            differences += &format!(
                "{}\n  Hadoop: {:?} {:?} {their_words}\n",
                cases[index],
                theirs.code,
                only(expected, found)
            );
            differences +=
                &format!("  Howdah: {:?} {:?} {our_words}\n", ours.code, only(found, expected));
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn the_shells_commands_agree() {
    compare(
        "fs",
        &[
            "cp ~/one ~/new",
            "cp ~/one ~/two",
            "cp -f ~/one ~/two",
            "cp ~/one ~/hollow",
            "cp ~/one ~/no/new",
            "cp ~/one ~/one",
            "cp ~/d ~/new",
            "cp ~/d ~/hollow",
            "cp ~/d ~/full",
            "cp -f ~/d ~/full",
            "cp ~/d ~/one",
            "cp ~/d ~/d/sub",
            "cp ~/one ~/d ~/hollow",
            "cp ~/one ~/two ~/new",
            "cp ~/one ~/d ~/two",
            "cp ~/e/* ~/hollow",
            "cp ~/e/*.csv ~/hollow",
            "cp -p ~/private ~/new",
            "put skip-sub ~/new",
            "put skip-sub ~/one",
            "put -f skip-sub ~/one",
            "put skip-sub ~/hollow",
            "mv ~/one ~/new",
            "mv ~/one ~/two",
            "mv ~/one ~/hollow",
            "mv ~/d ~/new",
            "mv ~/d ~/hollow",
            "mv ~/d ~/full",
            "mv ~/d ~/d/sub",
            "mv ~/one ~/no/new",
            "mv ~/one ~/d ~/hollow",
            "mv ~/one ~/two ~/new",
            "rm -skipTrash ~/one",
            "rm -skipTrash ~/d",
            "rm -r -skipTrash ~/d",
            "rm -skipTrash ~/no",
            "rm -f -skipTrash ~/no",
            "rm -skipTrash ~/one ~/no ~/two",
            "rm -skipTrash ~/e/*",
            "mkdir ~/new",
            "mkdir -p ~/x/y/z ~/d",
            "mkdir -p ~/one",
            "mkdir -p ~/one/x",
            "chmod 640 ~/one",
            "chmod -R 1750 ~/d",
            "chmod -R o-r,g+w ~/d",
            "chmod -R a=rX ~/d",
            "chown -R bob:ops ~/d",
            "chown :ops ~/one",
        ],
    );
}

#[test]
fn distcp_lays_files_out_alike() {
    let rows = [
        "~/one ~/new",
        "~/one ~/two",
        "~/one ~/hollow",
        "~/d ~/new",
        "~/d ~/full",
        "~/d ~/f ~/hollow",
        "~/d ~/f ~/new",
        "~/d ~/one",
        "~/one ~/two ~/f/g",
    ];
    let mut cases: Vec<_> = ["", "-update ", "-overwrite "]
        .iter()
        .flat_map(|flag| rows.map(|row| format!("distcp {flag}{row}")))
        .collect();
    let more = [
        "-update ~/d ~/e ~/new",
        "-update -delete ~/d ~/full",
        "-pugp ~/private ~/new",
        "-atomic ~/d ~/new",
        "-atomic ~/d ~/full",
        "-filters skip-sub ~/d ~/new",
        "-m 2 -strategy uniformsize ~/e/* ~/hollow",
    ];
    cases.extend(more.map(|row| format!("distcp {row}")));
    compare("distcp", &cases.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn checksums_counts_and_statuses_are_hadoops() {
    let cluster = Cluster::new();
    let (desk, names) = (&cluster.desk, ["empty", "five-blocks", "one-block", "two-blocks"]);
    for (name, length) in names.iter().zip([0, 4 * MIB + 1000, 70_000, 2 * MIB]) {
        desk.put(&format!("in/{name}"), noise(length));
    }
    desk.howdah(&["distcp", "-Ddfs.blocksize=1m", "in", &cluster.url("")]).ok();
    let (all, hadoop) = (cluster.url("*"), fact("/hadoop/url"));
    let expected = cluster.fs(&["-checksum", &all]).ok().text();
    assert!(expected.contains("MD5-of-2048MD5-of-512CRC32C"), "{expected}");
    for (server, is_computed) in [(hadoop, "true"), (fact("/hadoop/webhdfs"), "false")] {
        let all = all.replace(hadoop, server);
        assert_eq!(desk.howdah(&["checksum", &all]).ok().text().replace(server, hadoop), expected);
        assert_eq!(
            desk.howdah(&["checksum", &all, "--json"]).ok().column("computed")[1],
            is_computed
        );
    }
    let composite =
        cluster.fs(&["-Ddfs.checksum.combine.mode=COMPOSITE_CRC", "-checksum", &all]).ok().text();
    assert_eq!(
        desk.howdah(&["checksum", "--algorithm", "composite-crc32c", &all]).ok().text(),
        composite
    );

    let (folder, words) = (format!("{hadoop}{}", cluster.path), |run: Run| {
        run.ok().text().split_whitespace().map(String::from).collect::<Vec<_>>()
    });
    desk.tool(fact("/hadoop/command"), &["dfsadmin", "-setQuota", "100", &cluster.path]).ok();
    assert_eq!(
        words(desk.howdah(&["count", "-q", &folder])),
        words(cluster.fs(&["-count", "-q", &folder]))
    );
    assert_eq!(words(desk.howdah(&["ls", &folder])), words(cluster.fs(&["-ls", &folder]))[3..]);
    let status = desk.howdah(&["stat", &all, "--json"]).ok();
    let columns =
        ["permission", "length", "owner", "group", "blockSize", "replication", "modificationTime"]
            .map(|name| status.column(name));
    let ours: Vec<_> = (0..names.len())
        .flat_map(|row| columns.iter().map(move |column| column[row].clone()))
        .collect();
    assert_eq!(ours, words(cluster.fs(&["-stat", "%a %b %u %g %o %r %Y", &all])));
}
