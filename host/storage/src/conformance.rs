//! The suite that every backend must pass. What a backend's [`crate::Capabilities`] leave out
//! must be an `unsupported` error.
#![expect(clippy::unwrap_used, reason = "this is test code: a failure must panic")]

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;

use crate::staging::{StagedNames, token_of};
use crate::{
    Attributes, Backend, Condition, EntryKind, ErrorKind, Location, Mode, Result, Status, Upload,
    UploadOptions,
};

/// Runs every check in a folder of its own under `root`, and panics at the first that fails.
pub async fn run(backend: Arc<dyn Backend>, root: Location) {
    macro_rules! checks {
        ($($check:ident),* $(,)?) => {$(
            println!("{root}: {}", stringify!($check));
            let folder = root.child(stringify!($check)).unwrap();
            Box::pin($check(Bench::new(backend.clone(), folder))).await;
        )*};
    }
    checks![round_trip, ranges, owners_and_times, copying_in_the_server, appending];
    if !backend.capabilities().folders {
        checks![without_folders];
        return;
    }
    checks![
        names_are_literal,
        missing_things,
        staged_until_committed,
        abort_leaves_nothing,
        one_racing_writer_wins,
        files_and_folders_do_not_mix,
        modes,
        listing,
        renaming,
        deleting,
        appenders_are_exclusive,
    ];
}

/// A backend and a folder, with helpers that panic on failure.
pub struct Bench {
    backend: Arc<dyn Backend>,
    root: Location,
    staged: StagedNames,
}

impl Bench {
    /// Works in `root`.
    pub fn new(backend: Arc<dyn Backend>, root: Location) -> Self {
        Self { backend, root, staged: StagedNames::default() }
    }

    /// The location of `path`.
    pub fn at(&self, path: &str) -> Location {
        self.root.resolve(path).unwrap()
    }

    /// Starts an upload.
    pub async fn start(
        &self,
        path: &str,
        condition: Condition,
        mode: Mode,
    ) -> Result<Box<dyn Upload>> {
        let options = UploadOptions {
            condition,
            mode,
            staged_name: self.staged.issue(),
            ..UploadOptions::default()
        };
        self.backend.upload(&self.at(path), options).await
    }

    /// Writes a file, replacing any other.
    pub async fn put(&self, path: &str, content: &[u8]) {
        self.try_put(path, content, Mode::default()).await.unwrap();
    }

    async fn try_put(&self, path: &str, content: &[u8], mode: Mode) -> Result<()> {
        let mut upload = self.start(path, Condition::Replace, mode).await?;
        for chunk in content.chunks(300_000) {
            upload.write(Bytes::copy_from_slice(chunk)).await?;
        }
        upload.commit().await
    }

    /// Reads a whole file.
    pub async fn get(&self, path: &str) -> Vec<u8> {
        let Status { length, modified, .. } = self.backend.status(&self.at(path)).await.unwrap();
        // The gate compares these two to tell whether a file has changed since it was read.
        let opened = self.backend.open(&self.at(path)).await.unwrap();
        assert_eq!((opened.status().length, opened.status().modified), (length, modified));
        drop(opened);
        self.get_range(path, 0..length).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Vec<u8> {
        let file = self.backend.open(&self.at(path)).await.unwrap();
        file.read(range).try_collect::<Vec<_>>().await.unwrap().concat()
    }

    /// The sorted names in a folder, staged ones too.
    pub async fn names(&self, path: &str) -> Vec<String> {
        let entries = self.backend.list(&self.at(path)).await.unwrap();
        let mut names: Vec<_> = entries.map_ok(|entry| entry.name).try_collect().await.unwrap();
        names.sort();
        names
    }

    async fn mode(&self, path: &str) -> Option<u16> {
        self.backend.status(&self.at(path)).await.unwrap().mode
    }
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind) {
    let error = outcome.err().unwrap_or_else(|| panic!("expected {kind:?}, but it worked"));
    assert_eq!(error.kind, kind, "{error}");
}

#[track_caller]
fn assert_same<T: PartialEq + Debug>(got: &[T], want: &[T]) {
    assert!(got == want, "{} items differ from the {} expected", got.len(), want.len());
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % 251) as u8).collect()
}

async fn round_trip(bench: Bench) {
    for length in [0, 1, 512, 65_537, 20_000_001] {
        let (path, content) = (format!("new/folders/{length}"), pattern(length));
        bench.put(&path, &content).await;
        assert_same(&bench.get(&path).await, &content);
        let status = bench.backend.status(&bench.at(&path)).await.unwrap();
        assert_eq!((status.kind, status.length), (EntryKind::File, length as u64));
        assert!(status.modified.unwrap() > 1_600_000_000_000);
    }
}

async fn ranges(bench: Bench) {
    let content = pattern(2_000_000);
    bench.put("f", &content).await;
    for range in [0..0, 0..1, 511..513, 700_001..1_900_000, 1_999_999..2_000_000] {
        let want = &content[range.start as usize..range.end as usize];
        assert_same(&bench.get_range("f", range).await, want);
    }
}

async fn names_are_literal(bench: Bench) {
    let mut names =
        ["a b", "a+b", "a%20b", "a+b %25;c=d#?é", "<世界>&'", "*[x]{y}", "😀", "~a,b@c$"];
    names.sort_unstable();
    for name in names {
        bench.put(&format!("{name}/{name}"), name.as_bytes()).await;
    }
    assert_eq!(bench.names("").await, names);
    for name in names {
        let (path, moved) = (format!("{name}/{name}"), format!("{name}/{name}2"));
        assert_eq!(bench.get(&path).await, name.as_bytes());
        let (from, to) = (bench.at(&path), bench.at(&moved));
        bench.backend.rename(&from, &to, Condition::IfAbsent, None).await.unwrap();
        assert_eq!(bench.names(name).await, [format!("{name}2")]);
        bench.backend.delete(&to, false).await.unwrap();
    }
}

async fn missing_things(bench: Bench) {
    bench.put("there", b"x").await;
    let (backend, gone) = (&bench.backend, &bench.at("gone"));
    assert_fails(backend.status(gone).await, ErrorKind::NotFound);
    assert_fails(backend.open(gone).await, ErrorKind::NotFound);
    assert_fails(backend.list(gone).await, ErrorKind::NotFound);
    assert_fails(backend.delete(gone, true).await, ErrorKind::NotFound);
    let renamed = backend.rename(gone, &bench.at("there"), Condition::Replace, None).await;
    assert_fails(renamed, ErrorKind::NotFound);
    assert_eq!(bench.get("there").await, b"x");
}

async fn staged_until_committed(bench: Bench) {
    bench.put("f", b"old").await;
    let mut upload = bench.start("f", Condition::Replace, Mode::default()).await.unwrap();
    upload.write(pattern(1_000_000).into()).await.unwrap();
    upload.flush().await.unwrap();
    upload.write(Bytes::from_static(b"end")).await.unwrap();
    assert_eq!(bench.get("f").await, b"old");
    assert!(bench.names("").await.iter().all(|name| name == "f" || token_of(name).is_some()));
    upload.commit().await.unwrap();
    assert_same(&bench.get("f").await, &[&pattern(1_000_000)[..], b"end"].concat());
    assert_eq!(bench.names("").await, ["f"]);
}

async fn abort_leaves_nothing(bench: Bench) {
    bench.put("f", b"old").await;
    for length in [0, 10, 20_000_000] {
        let mut upload = bench.start("f", Condition::Replace, Mode::default()).await.unwrap();
        upload.write(pattern(length).into()).await.unwrap();
        upload.abort().await.unwrap();
        assert_eq!(bench.get("f").await, b"old");
        assert_eq!(bench.names("").await, ["f"]);
    }
}

async fn without_folders(bench: Bench) {
    let (backend, name) = (&bench.backend, "a+b %25;c=d#?é <世界>&'*");
    assert_fails(backend.open(&bench.at(name)).await, ErrorKind::NotFound);
    bench.put(name, b"old").await;
    assert_fails(
        bench.start(name, Condition::IfAbsent, Mode::default()).await,
        ErrorKind::AlreadyExists,
    );
    for length in [0, 10, 20_000_000] {
        let mut upload = bench.start(name, Condition::Replace, Mode::default()).await.unwrap();
        upload.write(pattern(length).into()).await.unwrap();
        upload.flush().await.unwrap();
        upload.abort().await.unwrap();
        assert_eq!(bench.get(name).await, b"old");
    }
    assert_fails(backend.list(&bench.at("")).await, ErrorKind::Unsupported);
    assert_fails(
        backend.rename(&bench.at(name), &bench.at("b"), Condition::Replace, None).await,
        ErrorKind::Unsupported,
    );
    backend.delete(&bench.at(name), false).await.unwrap();
    assert_fails(backend.status(&bench.at(name)).await, ErrorKind::NotFound);
}

async fn one_racing_writer_wins(bench: Bench) {
    for length in [5, 20_000_000] {
        let path = length.to_string();
        let mut first = bench.start(&path, Condition::IfAbsent, Mode::default()).await.unwrap();
        let mut second = bench.start(&path, Condition::IfAbsent, Mode::default()).await.unwrap();
        first.write(vec![1; length].into()).await.unwrap();
        second.write(vec![2; length].into()).await.unwrap();
        let outcomes = match bench.backend.capabilities().exclusive_create {
            true => tokio::join!(first.commit(), second.commit()),
            false => (first.commit().await, second.commit().await),
        };
        let (winner, lost, mut loser) = match outcomes {
            (Ok(()), lost) => (1, lost, second),
            (lost, won) => (won.map(|()| 2).unwrap(), lost, first),
        };
        assert_fails(lost, ErrorKind::AlreadyExists);
        loser.abort().await.unwrap();
        assert_same(&bench.get(&path).await, &vec![winner; length]);
        assert_fails(
            bench.start(&path, Condition::IfAbsent, Mode::default()).await,
            ErrorKind::AlreadyExists,
        );
    }
    assert_eq!(bench.names("").await, ["20000000", "5"]);
}

async fn files_and_folders_do_not_mix(bench: Bench) {
    bench.put("folder/file", b"x").await;
    assert_fails(bench.try_put("folder", b"y", Mode::default()).await, ErrorKind::Invalid);
    assert_fails(
        bench.try_put("folder/file/below", b"y", Mode::default()).await,
        ErrorKind::Invalid,
    );
    assert_fails(bench.backend.open(&bench.at("folder")).await, ErrorKind::Invalid);
    assert_fails(bench.backend.list(&bench.at("folder/file")).await, ErrorKind::Invalid);
    assert_fails(
        bench.backend.make_directory(&bench.at("folder/file"), Mode::default()).await,
        ErrorKind::Invalid,
    );
    assert_eq!(bench.get("folder/file").await, b"x");
}

async fn modes(bench: Bench) {
    let set = async |mode| {
        let attributes = Attributes::of_mode(mode);
        bench.backend.set_attributes(&bench.at("f"), &attributes).await
    };
    if !bench.backend.capabilities().modes {
        bench.put("f", b"x").await;
        return assert_fails(set(0o600).await, ErrorKind::Unsupported);
    }
    for mode in [0o666, 0o640, 0o777] {
        bench.try_put("f", b"x", Mode::Exact(mode)).await.unwrap();
        assert_eq!(bench.mode("f").await, Some(mode));
    }
    set(0o662).await.unwrap();
    bench.put("f", b"replaced").await;
    assert_eq!(bench.mode("f").await, Some(0o662));
    for path in ["f", "new"] {
        bench.try_put(path, b"private", Mode::AtMost(0o600)).await.unwrap();
        assert_eq!(bench.mode(path).await, Some(0o600));
    }
    for (path, asked, mode) in [
        ("open", Mode::Exact(0o777), 0o777),
        ("open", Mode::Exact(0o700), 0o777),
        ("shut", Mode::AtMost(0o700), 0o700),
    ] {
        bench.backend.make_directory(&bench.at(path), asked).await.unwrap();
        assert_eq!(bench.mode(path).await, Some(mode));
    }
}

async fn owners_and_times(bench: Bench) {
    bench.put("f", b"x").await;
    let (at, can) = (bench.at("f"), bench.backend.capabilities());
    let Status { owner, group, .. } = bench.backend.status(&at).await.unwrap();
    let ownership =
        Attributes { owner: owner.clone().or(Some("etl".into())), group, ..Attributes::default() };
    let times = Attributes { modified: Some(1_500_000_000_000), ..Attributes::default() };
    for (attributes, is_supported) in [(ownership, can.owners), (times, can.times)] {
        match bench.backend.set_attributes(&at, &attributes).await {
            outcome if is_supported => outcome.unwrap(),
            outcome => assert_fails(outcome, ErrorKind::Unsupported),
        }
    }
    let after = bench.backend.status(&at).await.unwrap();
    assert_eq!((after.owner, after.modified == Some(1_500_000_000_000)), (owner, can.times));
    assert_eq!(bench.get("f").await, b"x");
}

async fn copying_in_the_server(bench: Bench) {
    bench.put("a b+é", b"a").await;
    bench.put("taken", b"old").await;
    let copy = async |to, condition| {
        let options = UploadOptions {
            condition,
            staged_name: bench.staged.issue(),
            ..UploadOptions::default()
        };
        bench.backend.copy(&bench.at("a b+é"), &bench.at(to), &options).await
    };
    let copied = copy("new/copy", Condition::IfAbsent).await;
    if !bench.backend.capabilities().server_copy {
        return assert_fails(copied, ErrorKind::Unsupported);
    }
    copied.unwrap();
    assert_fails(copy("taken", Condition::IfAbsent).await, ErrorKind::AlreadyExists);
    assert_eq!(bench.get("taken").await, b"old");
    copy("taken", Condition::Replace).await.unwrap();
    assert_eq!([bench.get("new/copy").await, bench.get("taken").await], [b"a", b"a"]);
}

async fn listing(bench: Bench) {
    bench.put("empty-file", b"").await;
    bench.put("folder/inner", b"abc").await;
    for _ in 0..2 {
        bench.backend.make_directory(&bench.at("empty/folder"), Mode::default()).await.unwrap();
    }
    let entries = bench.backend.list(&bench.at("")).await.unwrap();
    let kinds = entries.map_ok(|entry| (entry.name, entry.status.kind == EntryKind::Directory));
    let mut kinds: Vec<_> = kinds.try_collect().await.unwrap();
    kinds.sort();
    let want = [("empty", true), ("empty-file", false), ("folder", true)];
    assert_eq!(kinds, want.map(|(name, is_folder)| (name.to_owned(), is_folder)));
    assert!(bench.names("empty/folder").await.is_empty());

    // More than one page.
    let many: Vec<_> = (0..1100).map(|n| format!("{n:04}")).collect();
    for batch in many.chunks(20) {
        let make = async |name| {
            bench.backend.make_directory(&bench.at(&format!("many/{name}")), Mode::default()).await
        };
        futures::future::try_join_all(batch.iter().map(make)).await.unwrap();
    }
    assert_same(&bench.names("many").await, &many);
}

async fn renaming(bench: Bench) {
    let rename = async |from, to, condition| {
        bench.backend.rename(&bench.at(from), &bench.at(to), condition, None).await
    };
    bench.put("a", b"a").await;
    bench.put("b", b"b").await;
    assert_fails(rename("a", "b", Condition::IfAbsent).await, ErrorKind::AlreadyExists);
    assert_eq!(bench.get("b").await, b"b");
    rename("a", "b", Condition::Replace).await.unwrap();
    assert_eq!(bench.get("b").await, b"a");

    bench.put("folder/c", b"c").await;
    assert!(rename("b", "folder", Condition::Replace).await.is_err());
    assert_eq!(bench.names("folder").await, ["c"]);
    let moved = rename("folder", "moved", Condition::IfAbsent).await;
    if !bench.backend.capabilities().atomic_rename {
        return assert_fails(moved, ErrorKind::Unsupported);
    }
    assert_eq!(bench.names("").await, ["b", "moved"]);
    assert_eq!(bench.get("moved/c").await, b"c");
}

async fn deleting(bench: Bench) {
    bench.put("folder/deep/a", b"a").await;
    bench.put("folder2", b"b").await;
    bench.backend.make_directory(&bench.at("empty"), Mode::default()).await.unwrap();
    assert_fails(bench.backend.delete(&bench.at("folder"), false).await, ErrorKind::Invalid);
    assert_eq!(bench.get("folder/deep/a").await, b"a");
    bench.backend.delete(&bench.at("empty"), false).await.unwrap();
    bench.backend.delete(&bench.at("folder"), true).await.unwrap();
    assert_eq!(bench.names("").await, ["folder2"]);
}

async fn appending(bench: Bench) {
    let at = bench.at("f");
    if !bench.backend.capabilities().append {
        return assert_fails(bench.backend.append(&at, false).await, ErrorKind::Unsupported);
    }
    assert_fails(bench.backend.append(&at, false).await, ErrorKind::NotFound);
    let mut content = b"start".to_vec();
    bench.put("f", &content).await;
    for length in [0, 1, 700, 1_000_000] {
        let mut appender = bench.backend.append(&at, false).await.unwrap();
        assert_eq!(appender.initial_length(), content.len() as u64);
        for _ in 0..2 {
            appender.write(pattern(length).into()).await.unwrap();
            appender.sync().await.unwrap();
            content.extend(pattern(length));
        }
        appender.close(&at).await.unwrap();
        assert_same(&bench.get("f").await, &content);
    }
}

async fn appenders_are_exclusive(bench: Bench) {
    if !bench.backend.capabilities().durable_append {
        return;
    }
    let (at, renamed) = (bench.at("new/f"), bench.at("new/g"));
    let mut appender = bench.backend.append(&at, true).await.unwrap();
    appender.write(Bytes::from_static(b"one")).await.unwrap();
    appender.sync().await.unwrap();
    assert_fails(bench.backend.append(&at, false).await, ErrorKind::Busy);
    bench.backend.rename(&at, &renamed, Condition::IfAbsent, None).await.unwrap();
    assert_fails(bench.backend.append(&renamed, false).await, ErrorKind::Busy);
    appender.write(Bytes::from_static(b"two")).await.unwrap();
    appender.sync().await.unwrap();
    appender.close(&renamed).await.unwrap();
    assert_eq!(bench.get("new/g").await, b"onetwo");
    assert_fails(bench.backend.append(&renamed, true).await, ErrorKind::AlreadyExists);
}
