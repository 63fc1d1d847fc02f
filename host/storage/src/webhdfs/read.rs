//! Listing and reading over WebHDFS.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;

use super::replies::{DirectoryListing, FileStatus, WholeListing};
use super::{Request, WebHdfs};
use crate::http::{Repeat, download};
use crate::{
    ByteStream, Entry, EntryKind, EntryStream, Error, FileReader, Location, Result, Status,
};

const ADL_PAGE: u32 = 4000;

pub(super) async fn list(hdfs: &WebHdfs, at: &Location) -> Result<EntryStream> {
    let (first, after) = page(hdfs, at, None).await?;
    let rest = stream::try_unfold((hdfs.clone(), at.clone(), after), async |(hdfs, at, after)| {
        let Some(after) = after else { return Ok::<_, Error>(None) };
        let (entries, next) = page(&hdfs, &at, Some(after.clone())).await?;
        if next.as_ref() == Some(&after) {
            return Err(crate::http::unexpected(&at, "next page"));
        }
        Ok(Some((stream::iter(entries).map(Ok), (hdfs, at, next))))
    });
    Ok(stream::iter(first).map(Ok).chain(rest.try_flatten()).boxed())
}

/// One page, and what the next one starts after.
async fn page(
    hdfs: &WebHdfs,
    at: &Location,
    after: Option<String>,
) -> Result<(Vec<Entry>, Option<String>)> {
    let (client, get) = (hdfs.client(), |operation| Request::new(Method::GET, operation, at));
    let batch: Option<DirectoryListing> = match client.is_adl {
        true => None,
        false => {
            hdfs.get_if_known(
                get("LISTSTATUS_BATCH").with_any("startafter", after.as_ref()),
                "/DirectoryListing",
            )
            .await?
        }
    };
    let (statuses, after) = match batch {
        Some(DirectoryListing {
            partial_listing: WholeListing { statuses },
            remaining_entries,
        }) => {
            let last = statuses
                .entries
                .last()
                .filter(|_| remaining_entries > 0)
                .map(|last| last.path_suffix.clone());
            (statuses.entries, last)
        }
        None => {
            let request = get("LISTSTATUS")
                .with_any("listSize", client.is_adl.then_some(ADL_PAGE))
                .with_any("listAfter", after);
            let WholeListing { statuses } =
                client.ask(request, Repeat::Harmless).await?.json(at)?;
            (statuses.entries, statuses.continuation.filter(|token| !token.is_empty()))
        }
    };
    // A file lists as itself, with no name.
    if statuses.iter().any(|status| status.path_suffix.is_empty()) {
        return Err(Error::file_in_the_way(at));
    }
    Ok((
        statuses
            .into_iter()
            .map(|mut status| Entry {
                name: std::mem::take(&mut status.path_suffix),
                status: status.into(),
            })
            .collect(),
        after,
    ))
}

pub(super) async fn open(hdfs: &WebHdfs, at: &Location) -> Result<Arc<dyn FileReader>> {
    // What Hadoop's own client calls, though the REST document leaves it out; a gateway may too.
    let is_open = async {
        let request = Request::new(Method::GET, "GET_BLOCK_LOCATIONS", at).with("length", 1);
        !hdfs.client().is_adl
            && hdfs
                .client()
                .get(request, "/LocatedBlocks/isUnderConstruction")
                .await
                .unwrap_or(false)
    };
    let (opened, is_open) = tokio::join!(hdfs.file_status(at), is_open);
    let opened = opened?;
    match Status::from(opened.clone()) {
        status if status.kind == EntryKind::Directory => Err(Error::is_folder(at)),
        _ if is_open => Err(Error::being_written(at)),
        status => Ok(Arc::new(WebFile { hdfs: hdfs.clone(), at: at.clone(), opened, status })),
    }
}

struct WebFile {
    hdfs: WebHdfs,
    at: Location,
    opened: FileStatus,
    status: Status,
}

impl FileReader for WebFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        download(self.hdfs.client().http.clone(), self.at.clone(), range, move |range| {
            self.clone().fetch(range)
        })
    }
}

impl WebFile {
    /// `OPEN` goes by name, so the file is looked at again once the DataNode has it open.
    async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<reqwest::Response> {
        let client = self.hdfs.client();
        let request = Request::new(Method::GET, "OPEN", &self.at)
            .with("offset", range.start)
            .with("length", range.end - range.start);
        let request = request.with_any("read", client.is_adl.then_some(true));
        let response = client.http.retrying(Repeat::Harmless, || client.follow(&request)).await?;
        let identity =
            |status: &FileStatus| (status.file_id, status.modification_time, status.length);
        if identity(&self.hdfs.file_status(&self.at).await?) != identity(&self.opened) {
            return Err(Error::being_written(&self.at));
        }
        Ok(response)
    }
}
