//! `bundler write` builds the components and stores them in the host's tree. `bundler check`
//! fails if the stored ones are stale: byte for byte on x86-64 Linux, where the build is
//! reproducible, and by a hash of their sources everywhere.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-unknown-unknown";
const BUNDLED: &str = "host/bundled/wasm";
/// Each component's package, and the folder that it is stored in.
const COMPONENTS: [(&str, &str); 6] = [
    ("expression", BUNDLED),
    ("file-ops", BUNDLED),
    ("writer", BUNDLED),
    ("zip-reader", BUNDLED),
    ("zip-writer", BUNDLED),
    ("hostile", "host/cli/tests/fixtures"),
];

fn main() -> Result<()> {
    let is_check = match env::args().nth(1).as_deref() {
        Some("write") => false,
        Some("check") => true,
        _ => bail!("usage: bundler write|check"),
    };
    let workspace = env::current_dir()?;
    let root = workspace.parent().context("run this in the components folder")?;

    let mut files = vec![(root.join(BUNDLED).join("sources.sha256"), sources_hash(&workspace)?)];
    if !is_check || cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        let built = build(&workspace)?;
        for (name, folder) in COMPONENTS {
            let module = fs::read(built.join(name.replace('-', "_")).with_extension("wasm"))?;
            let mut encoder = wit_component::ComponentEncoder::default();
            let component = encoder.validate(true).module(&module)?.encode()?;
            files.push((root.join(folder).join(name).with_extension("wasm"), component));
        }
    }
    for (path, content) in files {
        if fs::read(&path).is_ok_and(|stored| stored == content) {
            continue;
        }
        ensure!(!is_check, "{} is stale: run ./dev components and commit", path.display());
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, &content)?;
        println!("wrote {} ({} bytes)", path.display(), content.len());
    }
    Ok(())
}

/// Compiles the core modules and answers their folder.
fn build(workspace: &Path) -> Result<PathBuf> {
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or(workspace.join("target"), Into::into);
    let home = env::home_dir().context("there is no home folder")?;
    let cargo_home = env::var_os("CARGO_HOME").map_or(home.join(".cargo"), Into::into);
    let mut flags = vec![
        "-Ctarget-feature=+simd128".to_owned(),
        "--cfg=getrandom_backend=\"custom\"".to_owned(),
        format!("--remap-path-prefix={}=/target", target_dir.display()),
    ];
    // A registry's folder is named after its address, which differs between mirrors.
    for registry in fs::read_dir(cargo_home.join("registry/src"))? {
        flags.push(format!("--remap-path-prefix={}=/crates", registry?.path().display()));
    }
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--locked", "--release", "--target", TARGET])
        .args(COMPONENTS.iter().flat_map(|(name, _)| ["-p", name]))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .status()?;
    ensure!(status.success(), "the components do not compile");
    Ok(target_dir.join(TARGET).join("release"))
}

fn sources_hash(workspace: &Path) -> Result<Vec<u8>> {
    let mut hash = Sha256::new();
    // Following links brings in the WIT.
    let tree = walkdir::WalkDir::new(workspace).follow_links(true).sort_by_file_name();
    for entry in tree.into_iter().filter_entry(|entry| entry.file_name() != "target") {
        let path = entry?.into_path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("rs" | "js" | "wit" | "toml" | "lock")) {
            hash.update(path.strip_prefix(workspace)?.to_string_lossy().as_bytes());
            hash.update(Sha256::digest(fs::read(&path)?));
        }
    }
    Ok(format!("{}\n", hex::encode(hash.finalize())).into_bytes())
}
