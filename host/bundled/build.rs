//! Hashes the components now, since doing so at each start would take a tenth of a small command.

use sha2::{Digest, Sha256};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=wasm");
    for entry in std::fs::read_dir("wasm")? {
        let entry = entry?;
        let digest = hex::encode(Sha256::digest(std::fs::read(entry.path())?));
        println!("cargo::rustc-env={}={digest}", entry.file_name().display());
    }
    Ok(())
}
