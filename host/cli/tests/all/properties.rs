//! Seeded properties of locations, and of the order of messages.

use std::collections::BTreeMap;

use howdah_storage::Location;
use proptest::collection::vec;
use proptest::sample::select;
use proptest::test_runner::{Config as Cases, TestRunner};

use crate::support::zip::{self, Entry};
use crate::support::{Desk, MIB, noise};

#[test]
fn a_location_is_its_normal_path_and_survives_being_written_down() {
    let servers = ["hdfs://nn:8020", "file://", "s3://bucket", "SFTP://Host", "abfs://box@acct"];
    let names =
        ["", ".", "..", "...", "a", "ab", "A", "a b", "%2e%2e", "%2F", "?#", "\\", "世", ":"];
    let path = || vec(select(names.to_vec()), 0..6);
    let normal = |names: &[&'static str]| {
        names.iter().try_fold(Vec::new(), |mut kept, name| {
            match *name {
                "" | "." => {}
                ".." => drop(kept.pop()?),
                _ => kept.push(*name),
            }
            Some(kept)
        })
    };
    let cases = (select(servers.to_vec()), vec((path(), path()), 20));
    let outcome = TestRunner::deterministic().run(&cases, |(server, pairs)| {
        for (outer, inner) in pairs {
            let parse = |names: &[&str]| Location::parse(&format!("{server}/{}", names.join("/")));
            assert_eq!(parse(&outer).is_ok(), normal(&outer).is_some());
            let (Ok(folder), Some(outer_names)) = (parse(&outer), normal(&outer)) else { continue };
            assert_eq!(folder.names().collect::<Vec<_>>(), outer_names);
            assert_eq!(Location::parse(&folder.to_string()).unwrap(), folder);

            let whole = normal(&[&outer[..], &inner].concat());
            let resolved = folder.resolve(&format!("./{}", inner.join("/"))).ok();
            assert_eq!(resolved.as_ref().map(|at| at.names().collect()), whole);
            if let (Some(at), Some(names)) = (resolved, whole) {
                assert_eq!(folder.contains(&at), names.starts_with(&outer_names));
                let again = at.parent().map(|parent| parent.child(at.name().unwrap()).unwrap());
                assert_eq!(again, (!names.is_empty()).then_some(at));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn messages_keep_their_order_whatever_their_sizes_and_the_number_of_workers() {
    let sizes = select(vec![0, 1, 1, 1, 50, 50, 50, 70_000, MIB + 1]);
    let actions = select(vec!["append", "overwrite", "ignore"]);
    let cases = (vec((0..12_u8, sizes), 1..60), actions, select(vec![1, 2, 3, 64]));
    let settings = Cases { cases: 24, failure_persistence: None, ..Cases::default() };
    let mut runner = TestRunner::new_with_rng(settings, TestRunner::deterministic().new_rng());
    let outcome = runner.run(&cases, |(messages, action, workers)| {
        let (desk, mut entries) = (Desk::new(), Vec::new());
        let mut expected = BTreeMap::<String, Vec<u8>>::new();
        for (number, (file, size)) in messages.iter().enumerate() {
            let content = noise(if *size == 0 { 0 } else { size + number });
            entries.push(Entry::stored(file.to_string(), &content));
            let kept = expected.entry(file.to_string());
            match action {
                "append" => kept.or_default().extend(content),
                "overwrite" => *kept.or_default() = content,
                _ => drop(kept.or_insert(content)),
            }
        }
        desk.put("a.zip", zip::archive(&entries));
        desk.put("howdah.toml", format!("[limits]\nworkers = {workers}"));
        let command = ["--config", "howdah.toml", "unzip", "a.zip", "--to", "out", "--json"];
        let run = desk.howdah(&[&command[..], &["--action", action]].concat()).ok();
        let urls = messages.iter().map(|(file, _)| desk.expand(&format!("@/out/{file}")));
        assert_eq!(run.column("filename"), urls.collect::<Vec<_>>());
        assert!(desk.tree("out") == expected);
        Ok(())
    });
    outcome.unwrap();
}
