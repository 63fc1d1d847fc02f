//! What native HDFS and WebHDFS share.

mod config;
mod exception;
mod gssapi;
mod kerberos;

use std::path::Path;

pub use self::config::HadoopConfig;
pub(crate) use self::exception::exception;
pub use self::kerberos::{Kerberos, Proof};
use crate::Trust;
use crate::{Backend, Condition, EntryKind, Error, ErrorKind, Location, Mode, OrMissing, Result};

/// The trust store that an `ssl-client.xml` names, if it names one.
pub fn trust_from_ssl_config(file: &Path) -> Result<Option<Trust>> {
    let config = HadoopConfig::load_file(file)?;
    let password = config.get("ssl.client.truststore.password").unwrap_or_default();
    let location =
        config.get("ssl.client.truststore.location").filter(|location| !location.is_empty());
    location
        .map(|location| Trust::load(&file.with_file_name("").join(location), password))
        .transpose()
}

/// The names that every Hadoop file system refuses.
pub(crate) fn check_path(at: &Location) -> Result<()> {
    if at.path().contains(':') {
        return Err(Error::invalid(format!("{at}: HDFS does not allow `:` in a name"))
            .fix("Replace the colon; in an expression, add .replaceAll(':', '')."));
    }
    if at.names().next() == Some(".reserved") {
        return Err(Error::new(ErrorKind::Denied, format!("{at} is a reserved path"))
            .fix("Use the file's ordinary path."));
    }
    Ok(())
}

/// `rwx` for the lowest three bits.
pub(crate) fn rights(bits: u16) -> String {
    "rwx"
        .chars()
        .zip([4, 2, 1])
        .map(|(letter, bit)| if bits & bit == 0 { '-' } else { letter })
        .collect()
}

/// A whole ACL from the entries that a NameNode lists, which leave out what the mode holds.
pub(crate) fn whole_acl(mode: u16, mut entries: Vec<String>) -> Vec<String> {
    let is_extended = entries.iter().any(|entry| !entry.starts_with("default:"));
    let middle = if is_extended { "mask" } else { "group" };
    entries.extend(
        [("user", 6), (middle, 3), ("other", 0)]
            .map(|(kind, shift)| format!("{kind}::{}", rights(mode >> shift))),
    );
    entries
}

/// Moves an entry into `Current` under `trash`, where Hadoop's own shell would put it.
pub(crate) async fn move_to_trash(
    backend: &dyn Backend,
    at: &Location,
    trash: &Location,
) -> Result<Option<Location>> {
    let skip = "To delete it for good, set skip-trash.";
    if trash.contains(at) {
        return Ok(None);
    }
    if at.contains(trash) {
        return Err(
            Error::invalid(format!("{at} holds the trash, so it cannot be moved there")).fix(skip)
        );
    }
    backend.status(at).await?;
    let stamped = |name: &str| format!("{name}{}", jiff::Timestamp::now().as_millisecond());
    let moving = async {
        let (mut names, mut folder) = (at.names(), trash.child("Current")?);
        let name = names.next_back().unwrap_or_default();
        let usual = folder.resolve(&names.collect::<Vec<_>>().join("/"))?;
        if backend.make_directory(&usual, Mode::AtMost(0o700)).await.is_ok() {
            folder = usual;
        } else {
            // A file that was deleted earlier may have the name of one of these folders.
            for name in at.parent().iter().flat_map(Location::names).collect::<Vec<_>>() {
                let is_taken = backend
                    .status(&folder.child(name)?)
                    .await
                    .or_missing()?
                    .is_some_and(|found| found.kind == EntryKind::File);
                folder = folder.child(&if is_taken { stamped(name) } else { name.into() })?;
            }
            backend.make_directory(&folder, Mode::AtMost(0o700)).await?;
        }
        let mut target = folder.child(name)?;
        while backend.status(&target).await.or_missing()?.is_some() {
            target = folder.child(&stamped(name))?;
        }
        backend.rename(at, &target, Condition::IfAbsent, None).await.map(|()| Some(target))
    };
    moving.await.map_err(|error: Error| {
        error.within(format_args!("cannot move {at} to the trash")).fix(skip)
    })
}
