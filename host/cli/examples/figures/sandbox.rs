//! What the sandbox adds to a copy, and what a job costs that does nothing.

use std::path::Path;
use std::time::Instant;

use futures::TryStreamExt;
use howdah_runtime::storage::local::LocalDisk;
use howdah_runtime::storage::staging::StagedNames;
use howdah_runtime::storage::{Backend, UploadOptions};
use howdah_runtime::{Config, HostBuilder, Location, Pipeline, Step};
use serde_json::json;

use crate::{HOSTILE, percentile, sha256};

async fn copy_directly(from: &Location, to: &Location) {
    let file = LocalDisk.open(from).await.unwrap();
    let options =
        UploadOptions { staged_name: StagedNames::default().issue(), ..UploadOptions::default() };
    let (mut upload, length) = (LocalDisk.upload(to, options).await.unwrap(), file.status().length);
    let mut chunks = file.read(0..length);
    while let Some(chunk) = chunks.try_next().await.unwrap() {
        upload.write(chunk).await.unwrap();
    }
    upload.commit().await.unwrap();
}

pub fn measure(folder: &Path, scaled: impl Fn(usize) -> usize) {
    let (source, target, mib, jobs) =
        (folder.join("source"), folder.join("target"), scaled(1024), scaled(20_000));
    std::fs::write(&source, vec![7; mib << 20]).unwrap();
    let config = Config { state_dir: Some(folder.join("state")), ..Config::default() };
    let host = HostBuilder::from(config)
        .plugin("idle", folder.join("hostile.wasm"), &sha256(HOSTILE))
        .build()
        .unwrap();
    let measuring = async move {
        let time = async |uses, settings| {
            let started = Instant::now();
            host.job(Pipeline::of([Step::new(uses, settings)]))
                .prepare()
                .await
                .unwrap()
                .collect()
                .await
                .unwrap();
            started.elapsed()
        };
        let (from, to) = (Location::local(&source).unwrap(), Location::local(&target).unwrap());
        let check = || {
            assert_eq!(target.metadata().unwrap().len(), (mib << 20) as u64);
            std::fs::remove_file(&target).unwrap();
            rustix::fs::sync();
        };
        let (mut direct, mut sandboxed, mut empty) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..15 {
            let started = Instant::now();
            copy_directly(&from, &to).await;
            direct.push(started.elapsed());
            check();
            sandboxed.push(
                time(
                    "file-ops.copy",
                    json!({"sources": from.to_string(), "destination": to.to_string()}),
                )
                .await,
            );
            check();
        }
        let (direct, sandboxed) = (percentile(&mut direct, 50), percentile(&mut sandboxed, 50));
        let ratio = sandboxed.as_secs_f64() / direct.as_secs_f64();
        println!(
            "| Copy {mib} MiB on local disk, in a job and by the backend alone | {sandboxed:.0?} and {direct:.0?}: {ratio:.2}x |"
        );
        for _ in 0..jobs {
            empty.push(time("idle", json!({"act": "nothing"})).await);
        }
        println!(
            "| A whole job that does nothing, in a warm host | {:.0?} |",
            percentile(&mut empty, 50)
        );
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(runtime.spawn(measuring)).unwrap();
}
