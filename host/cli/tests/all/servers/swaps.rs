//! Replacing a file on servers whose rename cannot.

use std::sync::Arc;

use super::chaos::Fault;
use super::faults::{OLD, SWAPPING, Scene};
use crate::support::Run;

const NEW: &[u8] = b"newer\n";

/// Replaces `f`, with a fault in the first request after `f` has come to hold `cue`.
fn replace(scene: &Arc<Scene>, cue: Option<&'static [u8]>, fault: Fault) -> Run {
    scene.put("f", OLD);
    let watched = scene.clone();
    scene.chaos.wait_for(move || watched.get("f") == Ok(cue.map(Vec::from)));
    let write = ["write", &scene.store.url("f"), "--retries", "0"].map(String::from);
    let (run, _, has_come) = scene.run(&write, NEW, Some((0, fault)));
    assert!(has_come, "{}", run.stderr);
    run
}

#[test]
fn the_next_command_settles_a_replace_that_was_cut_short() {
    for scene in SWAPPING.map(Scene::new).map(Arc::new) {
        let (desk, url) = (&scene.store.desk, scene.store.url("f"));
        for (cue, kept) in [(None, OLD), (Some(NEW), NEW)] {
            replace(&scene, cue, Fault::Crash);
            assert_eq!(scene.get("f"), Ok(cue.map(Vec::from)));
            // An append that found no file would start a new one.
            desk.feed(&["write", &url, "--action", "append"], "more").ok();
            assert_eq!(scene.get("f"), Ok(Some([kept, b"more"].concat())));
            desk.feed(&["write", &scene.store.url("sweeps")], "x").ok();
            assert_eq!(scene.hidden(""), [""; 0]);
        }
    }
}

#[test]
fn a_replace_outlives_a_broken_connection_at_each_step() {
    for scene in SWAPPING.map(Scene::new).map(Arc::new) {
        for cue in [None, Some(NEW)] {
            for fault in [Fault::Cut, Fault::LoseReply] {
                replace(&scene, cue, fault).ok();
                assert_eq!((scene.get("f"), scene.hidden("")), (Ok(Some(NEW.into())), vec![]));
            }
        }
    }
}

#[test]
fn a_file_that_was_replaced_and_then_collected_does_not_come_back() {
    let scene = Arc::new(Scene::new("plain sftp"));
    replace(&scene, Some(NEW), Fault::Crash);
    std::fs::remove_file(format!("{}/f", scene.store.path)).unwrap();
    scene.store.desk.howdah(&["stat", &scene.store.url("f")]).fails(1, &["does not exist"]);
    assert_eq!(scene.hidden(""), [""; 0]);
}

#[test]
fn an_old_file_stays_if_another_writer_has_taken_its_name() {
    let scene = Arc::new(Scene::new("plain sftp"));
    replace(&scene, None, Fault::Crash);
    scene.put("f", b"other\n");
    let stat = || scene.store.desk.howdah(&["stat", &scene.store.url("f")]).ok().stderr;
    assert!(stat().contains("another writer") && stat().is_empty());
    let old = scene.hidden("").into_iter().find(|name| name.contains("replaced"));
    assert_eq!(scene.store.cat(&old.unwrap()), OLD);
}

#[test]
fn many_files_are_replaced_at_once() {
    for scene in SWAPPING.map(Scene::new) {
        let (desk, url) = (&scene.store.desk, scene.store.url("tree"));
        for content in [OLD, NEW] {
            (0..100).for_each(|number| drop(desk.put(&format!("in/{number}"), content).path("")));
            assert_eq!(desk.howdah(&["distcp", "-overwrite", "in", &url]).ok().stderr, "");
        }
        assert!((0..100).all(|n| scene.get(&format!("tree/{n}")) == Ok(Some(NEW.into()))));
        assert_eq!(scene.hidden("tree"), [""; 0]);
    }
}
