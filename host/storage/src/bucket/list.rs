//! Listing keys.

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;

use super::{Bucket, prefix_of};
use crate::http::unexpected;
use crate::http::xml::{parse_xml, text};
use crate::{Entry, EntryStream, Error, ErrorKind, Location, Result, Status};

/// The services' own maximum.
pub(super) const PAGE_ENTRIES: u32 = 1000;

/// Objects and prefixes, by what follows the folder's prefix. Its own marker has no name.
pub(super) struct Page {
    pub entries: Vec<Entry>,
    pub next: Option<String>,
}

impl Bucket {
    /// A page may be empty and still have a next one.
    pub(super) async fn page(
        &self,
        at: &Location,
        is_shallow: bool,
        most: u32,
        token: Option<&str>,
    ) -> Result<Page> {
        let prefix = prefix_of(at);
        let call = self
            .client
            .call(Method::GET, "")?
            .query("list-type", "2")
            .query("encoding-type", "url");
        let call = call.query("max-keys", most.to_string()).query("prefix", &prefix);
        let optional = [("delimiter", is_shallow.then_some("/")), ("continuation-token", token)];
        let call = optional
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .fold(call, |call, (name, value)| call.query(name, value));
        let reply = self.client.ask(call, at).await?;
        let document = parse_xml(&reply, at)?;
        let root =
            Some(document.root_element()).filter(|root| root.has_tag_name("ListBucketResult"));
        let root = root.ok_or_else(|| unexpected(at, "listing"))?;
        let is_encoded = text(root, "EncodingType") == Some("url");
        let name = |node, tag| {
            let key = match text(node, tag)? {
                key if is_encoded => percent_encoding::percent_decode_str(&key.replace('+', " "))
                    .decode_utf8()
                    .ok()?
                    .into(),
                key => key.to_owned(),
            };
            key.strip_prefix(&prefix).map(String::from)
        };
        let entry = |node| match roxmltree::Node::tag_name(&node).name() {
            "Contents" => {
                let modified = text(node, "LastModified")
                    .and_then(|time| time.parse::<jiff::Timestamp>().ok());
                // In whole seconds, which is all that a single object's status gives.
                let modified = modified.map(|time| time.as_second() * 1000);
                let status = Status {
                    length: text(node, "Size")?.parse().ok()?,
                    modified,
                    ..Status::default()
                };
                Some(Entry { name: name(node, "Key")?, status })
            }
            _ => Some(Entry { name: name(node, "Prefix")?, status: Status::folder() }),
        };
        let nodes = root
            .children()
            .filter(|node| node.has_tag_name("Contents") || node.has_tag_name("CommonPrefixes"));
        let next = text(root, "NextContinuationToken").map(String::from);
        if next.is_none() && text(root, "IsTruncated") == Some("true") {
            return Err(unexpected(at, "continuation token"));
        }
        Ok(Page {
            entries: nodes
                .map(entry)
                .collect::<Option<_>>()
                .ok_or_else(|| unexpected(at, "listing"))?,
            next,
        })
    }

    pub(super) async fn has_keys_within(&self, at: &Location) -> Result<bool> {
        let mut page = self.page(at, true, 1, None).await?;
        while let Some(token) = page.next.filter(|_| page.entries.is_empty()) {
            page = self.page(at, true, 1, Some(&token)).await?;
        }
        Ok(!page.entries.is_empty())
    }

    /// The pages from `first` on.
    pub(super) fn pages(&self, at: &Location, is_shallow: bool, first: Page) -> EntryStream {
        let later = stream::try_unfold(
            (self.clone(), at.clone(), first.next),
            move |(bucket, at, token)| async move {
                let Some(token) = token else { return Ok(None) };
                let page = bucket.page(&at, is_shallow, PAGE_ENTRIES, Some(&token)).await?;
                Ok::<_, Error>(Some((page.entries, (bucket, at, page.next))))
            },
        );
        let pages = stream::iter([Ok(first.entries)]).chain(later);
        pages.map_ok(|entries| stream::iter(entries).map(Ok)).try_flatten().boxed()
    }
}

/// An entry of a shallow listing as a folder's entry; `None` for the folder's own marker.
pub(super) fn as_child(folder: &Location, Entry { name, status }: Entry) -> Result<Option<Entry>> {
    match name.strip_suffix('/').unwrap_or(&name) {
        _ if name.is_empty() => Ok(None),
        // Passing over it would make a copy, or a move, miss a file.
        "" | "." | ".." => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{folder} holds keys that start with `{name}`, which no path can name"),
        )
        .fix("Rename those objects with the store's own tool.")),
        name => Ok(Some(Entry { name: name.into(), status })),
    }
}
