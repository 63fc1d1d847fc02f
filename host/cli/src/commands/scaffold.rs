//! `howdah plugin new`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use howdah_runtime::Error;
use include_dir::{Dir, DirEntry, include_dir};

use crate::failure::Failure;
use crate::session::Session;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
static CONTRACT: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit");
/// What the templates call the plugin.
const PLACEHOLDER: &str = "my-plugin";

#[derive(Args)]
pub struct New {
    /// The folder to make. Its name is the plugin's
    folder: PathBuf,
    #[arg(long, value_enum, default_value = "rust", ignore_case = true, visible_alias = "lang")]
    language: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Python,
    #[value(alias = "js")]
    Javascript,
}

impl New {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
        };
        if !name.split('-').all(is_word) {
            let error = Error::invalid(format!("`{name}` cannot be a plugin's name"));
            return Err(error
                .fix("Use lower-case words with hyphens between them, as in mask-emails.")
                .into());
        }
        let template = TEMPLATES.get_dir(["rust", "python", "javascript"][self.language as usize]);
        let making = std::fs::create_dir(&self.folder)
            .and_then(|()| {
                template.into_iter().try_for_each(|template| copy(template, &self.folder, &name))
            })
            .and_then(|()| copy(&CONTRACT, &self.folder.join("wit"), &name));
        making.map_err(|error| {
            Failure::of_job(
                Error::io(&error, self.folder.display())
                    .fix("Name a new folder in one that exists.")
                    .into(),
            )
        })?;
        let folder = self.folder.display().to_string();
        let done = match session.is_json {
            true => serde_json::json!({ "path": folder }).to_string(),
            false => format!(
                "Made {folder}. In it, run ./build and then howdah --config howdah.toml run pipeline.toml"
            ),
        };
        session.print([done]).await
    }
}

fn copy(template: &Dir, folder: &Path, name: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for entry in template.entries() {
        let file_name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        // The suffix keeps Cargo and Git from taking a template's files for this project's own.
        let path = folder.join(file_name.trim_end_matches(".in"));
        match entry {
            DirEntry::Dir(inner) => copy(inner, &path, name)?,
            DirEntry::File(file) => std::fs::write(
                &path,
                String::from_utf8_lossy(file.contents()).replace(PLACEHOLDER, name),
            )?,
        }
        if file_name == "build" {
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
        }
    }
    Ok(())
}
