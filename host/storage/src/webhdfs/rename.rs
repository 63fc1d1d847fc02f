//! Renaming over WebHDFS.
//!
//! A NameNode honours `renameoptions` and answers with an empty body. HttpFS ignores it and
//! answers with a Boolean: there a rename never replaces, and moves into a folder at its target.

use reqwest::Method;

use super::replies::Boolean;
use super::{Request, WebHdfs};
use crate::http::Repeat;
use crate::{Backend, Condition, EntryKind, Error, ErrorKind, Location, OrMissing, Result};

pub(super) async fn rename(
    hdfs: &WebHdfs,
    from: &Location,
    to: &Location,
    condition: Condition,
) -> Result<()> {
    let mut is_taken = false;
    if hdfs.0.renames_strictly.get() != Some(&true) {
        match (hdfs.status(to).await.or_missing()?, condition) {
            (None, _) => {}
            // A repeated rename that had worked must say that its source is gone.
            (Some(_), Condition::IfAbsent) => {
                return hdfs.status(from).await.and(Err(Error::already_exists(to)));
            }
            (Some(status), _) if status.kind == EntryKind::Directory => {
                return Err(Error::is_folder(to));
            }
            (Some(_), Condition::Replace) => is_taken = true,
        }
    }
    if request(hdfs, from, to, condition).await? {
        return Ok(());
    }
    let source = hdfs.status(from).await?;
    if is_taken {
        return hdfs.0.swaps.replace(hdfs, from, to, &source).await;
    }
    Err(match hdfs.status(to).await.or_missing()? {
        Some(_) => Error::already_exists(to),
        None => {
            Error::new(ErrorKind::Other, format!("the server refused to rename {from} to {to}"))
                .fix("Check that the target's folder exists.")
        }
    })
}

/// Answers whether the server did it.
async fn request(
    hdfs: &WebHdfs,
    from: &Location,
    to: &Location,
    condition: Condition,
) -> Result<bool> {
    let option = match condition {
        Condition::Replace => Some("OVERWRITE"),
        Condition::IfAbsent => (!hdfs.client().is_adl).then_some("NONE"),
    };
    let request = Request::new(Method::PUT, "RENAME", from)
        .with("destination", to.path())
        .with_any("renameoptions", option);
    let reply = hdfs.client().ask(request, Repeat::Never).await;
    let reply = reply.map_err(|error| {
        if error.kind == ErrorKind::AlreadyExists { Error::already_exists(to) } else { error }
    })?;
    let is_strict = *hdfs.0.renames_strictly.get_or_init(|| reply.body.is_empty());
    Ok(is_strict && reply.body.is_empty() || reply.json::<Boolean>(from)?.boolean)
}
