//! Writes numbered lines of 100 bytes to `DIRECTORY/events.log` through a handle.
//!
//!     cargo run --release --example handle_writes -- file:///tmp/feed 1000 sync
//!
//! With a fourth argument, the first line's number, it prints each number once its write is
//! acknowledged.

use howdah_runtime::{Config, Host, Write};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [directory, count, mode, first @ ..] = &arguments[..] else {
        return Err("usage: handle_writes DIRECTORY_URL COUNT sync|async [FIRST]".into());
    };
    let start: u64 = first.first().map_or(Ok(0), |first| first.parse())?;

    let host = Host::new(Config::default())?;
    let settings = json!({"directory": directory, "file": "events.log", "write-as": "text"});
    let handle = host.handle(settings).open().await?;
    for number in start..start + count.parse::<u64>()? {
        let write = Write { is_async: mode == "async", ..Write::bytes(format!("{number:099}")) };
        if let Some(error) = handle.write(write).await.error {
            return Err(error.into());
        }
        if !first.is_empty() {
            println!("{number}");
        }
    }
    Ok(handle.close().await?)
}
