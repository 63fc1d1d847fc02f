//! Reading replies in XML.

use roxmltree::{Document, Node};

use super::{Reply, unexpected};
use crate::{Location, Result};

pub(crate) fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(name))
}

pub(crate) fn text<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    child(node, name)?.text()
}

pub(crate) fn parse_xml<'a>(reply: &'a Reply, at: &Location) -> Result<Document<'a>> {
    let text = std::str::from_utf8(&reply.body).ok();
    text.and_then(|text| Document::parse(text.trim_start()).ok())
        .ok_or_else(|| unexpected(at, "XML"))
}

/// The tags in a reply of S3 or Azure, as the header that sets them wants them.
pub(crate) fn tags(reply: &Reply, at: &Location) -> Result<String> {
    let document = parse_xml(reply, at)?;
    let pairs = document.descendants().filter(|node| node.has_tag_name("Tag")).map(|tag| {
        ["Key", "Value"].map(|part| super::encode(text(tag, part).unwrap_or_default())).join("=")
    });
    Ok(pairs.collect::<Vec<_>>().join("&"))
}
