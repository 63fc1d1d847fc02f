//! Listing blobs.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use roxmltree::Node;

use super::Blobs;
use super::metadata::Metadata;
use crate::http::xml::{child, parse_xml, text};
use crate::http::{Repeat, unexpected};
use crate::{Entry, EntryKind, EntryStream, Error, Location, Result, Status};

/// The service's own maximum.
const PAGE_ENTRIES: u32 = 5000;

/// Blobs and prefixes, by their names after the folder's, and the marker of the next page.
pub(super) struct Page {
    pub blobs: Vec<Entry>,
    pub prefixes: Vec<String>,
    pub next: Option<String>,
}

impl Blobs {
    /// Without `is_shallow` it gives every blob beneath the folder. A page may be empty and
    /// still have a next one.
    pub(super) async fn page(
        &self,
        at: &Location,
        is_shallow: bool,
        most: Option<u32>,
        marker: Option<&str>,
    ) -> Result<Page> {
        let prefix = at.names().map(|name| format!("{name}/")).collect::<String>();
        let mut call = self
            .0
            .client
            .container_call(Method::GET)
            .query("restype", "container")
            .query("comp", "list")
            .query("include", "metadata");
        call = call.query("maxresults", most.unwrap_or(PAGE_ENTRIES).to_string());
        let optional = [
            ("prefix", Some(&*prefix).filter(|prefix| !prefix.is_empty())),
            ("delimiter", is_shallow.then_some("/")),
            ("marker", marker),
        ];
        call = optional.into_iter().fold(call, |call, (name, value)| {
            value.into_iter().fold(call, |call, value| call.query(name, value))
        });
        let reply = self.0.client.ask(call, at, Repeat::Harmless).await?;
        let document = parse_xml(&reply, at)?;

        let root = document.root_element();
        let mut page = Page {
            blobs: Vec::new(),
            prefixes: Vec::new(),
            next: text(root, "NextMarker").map(Into::into),
        };
        for node in child(root, "Blobs")
            .ok_or_else(|| unexpected(at, "listing"))?
            .children()
            .filter(Node::is_element)
        {
            let name = name_of(node)
                .and_then(|name| name.strip_prefix(&prefix).map(String::from))
                .ok_or_else(|| unexpected(at, "listing"))?;
            if node.has_tag_name("BlobPrefix") {
                page.prefixes.push(name.strip_suffix('/').unwrap_or(&name).into());
                continue;
            }
            let property = |name| text(child(node, "Properties")?, name);
            let pairs =
                child(node, "Metadata").into_iter().flat_map(|metadata| metadata.children());
            let metadata = Metadata::new(
                pairs.map(|pair| (pair.tag_name().name(), pair.text().unwrap_or_default())),
            );
            let length =
                property("Content-Length").and_then(|length| length.parse().ok()).unwrap_or(0);
            page.blobs.push(Entry {
                name,
                status: metadata.status(
                    length,
                    property("Last-Modified"),
                    property("Creation-Time"),
                ),
            });
        }
        Ok(page)
    }

    /// Whether any blob lies beneath the folder.
    pub(super) async fn has_blobs_within(&self, at: &Location) -> Result<bool> {
        let mut page = self.page(at, false, Some(1), None).await?;
        while page.blobs.is_empty() && page.next.is_some() {
            page = self.page(at, false, Some(1), page.next.as_deref()).await?;
        }
        Ok(!page.blobs.is_empty())
    }

    pub(super) fn entries(&self, at: &Location, first: Page) -> EntryStream {
        let pages = stream::try_unfold(
            (self.clone(), at.clone(), Some(Ok(first)), HashSet::new()),
            async |(blobs, at, page, mut marked)| {
                let mut page = match page {
                    None => return Ok::<_, Error>(None),
                    Some(Ok(page)) => page,
                    Some(Err::<_, String>(marker)) => {
                        blobs.page(&at, true, None, Some(&marker)).await?
                    }
                };
                // A folder's marker `a` sorts before its prefix `a/`, and both are one entry. A blob
                // with no name is another tool's marker for this very folder.
                page.blobs.retain(|blob| !blob.name.is_empty());
                marked.extend(
                    page.blobs
                        .iter()
                        .filter(|blob| blob.status.kind == EntryKind::Directory)
                        .map(|blob| blob.name.clone()),
                );
                let unmarked = page.prefixes.into_iter().filter(|name| !marked.remove(name));
                page.blobs.extend(unmarked.map(|name| Entry { name, status: Status::folder() }));
                Ok(Some((
                    stream::iter(page.blobs).map(Ok),
                    (blobs, at, page.next.map(Err), marked),
                )))
            },
        );
        pages.try_flatten().boxed()
    }
}

/// A name with characters that XML cannot hold comes percent-encoded.
fn name_of(node: Node) -> Option<String> {
    let name = child(node, "Name")?;
    match name.attribute("Encoded") {
        Some("true") => {
            percent_encoding::percent_decode_str(name.text()?).decode_utf8().ok().map(Into::into)
        }
        _ => name.text().map(Into::into),
    }
}
