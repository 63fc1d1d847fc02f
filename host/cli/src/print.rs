//! Standard output and standard error.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use async_trait::async_trait;
use bytes::Bytes;
use howdah_runtime::{Error, ErrorKind, Header, Output, Result, Source};
use tokio::sync::{mpsc, oneshot};

use crate::table::Table;

/// Chunks on their way to the writing thread.
const QUEUE_LENGTH: usize = 16;

/// Prints a line on standard error. If that is closed, there is nobody left to tell.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text with its control characters spelt out, so that a file name cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// A header's field as text for a person.
pub fn field<'a>(header: &'a Header, name: &str) -> Cow<'a, str> {
    match header.get(name) {
        Some(serde_json::Value::String(text)) => printable(text),
        Some(serde_json::Value::Null) | None => "-".into(),
        Some(other) => other.to_string().into(),
    }
}

/// How a command shows a message that has no body to a person. `None` shows nothing.
pub type Format = Box<dyn FnMut(&Header) -> Option<String> + Send>;

pub fn json_lines() -> Format {
    Box::new(|header| serde_json::to_string(header).ok())
}

/// Standard output, written on a thread of its own and flushed whenever nothing more is waiting.
pub struct Printer {
    format: Format,
    prints_bodies: bool,
    table: Option<Table>,
    sender: Option<mpsc::Sender<Bytes>>,
    ended: Option<oneshot::Receiver<io::Result<()>>>,
    /// Whether the reader went away, as `head` does.
    pub is_unread: bool,
}

impl Printer {
    /// A message with a body is shown as its body if `prints_bodies`, else by `format` too.
    pub fn new(format: Format, prints_bodies: bool) -> Self {
        Self { format, prints_bodies, table: None, sender: None, ended: None, is_unread: false }
    }

    pub fn in_table(self, table: Option<Table>) -> Self {
        Self { table, ..self }
    }

    pub async fn line(&mut self, line: String) -> Result<()> {
        match self.table.as_mut() {
            None => self.put((line + "\n").into()).await,
            Some(table) => match table.add(line) {
                Some(page) => self.put(page.into()).await,
                None => Ok(()),
            },
        }
    }

    async fn put(&mut self, bytes: Bytes) -> Result<()> {
        let sender = self.sender.get_or_insert_with(|| {
            let ((sender, receiver), (report, ended)) =
                (mpsc::channel(QUEUE_LENGTH), oneshot::channel());
            self.ended = Some(ended);
            std::thread::spawn(move || report.send(write_all(receiver)));
            sender
        });
        if sender.send(bytes).await.is_ok() { Ok(()) } else { self.close().await }
    }

    async fn close(&mut self) -> Result<()> {
        self.sender = None;
        let Some(ended) = self.ended.take() else { return Ok(()) };
        ended.await.unwrap_or(Ok(())).map_err(|error| {
            self.is_unread = error.kind() == io::ErrorKind::BrokenPipe;
            let error = Error::io(&error, "standard output");
            if self.is_unread { Error::new(ErrorKind::Cancelled, error.message) } else { error }
        })
    }
}

fn write_all(mut chunks: mpsc::Receiver<Bytes>) -> io::Result<()> {
    // Not `Stdout` itself, which would search every chunk for line breaks.
    let mut out = BufWriter::with_capacity(
        32 * 1024,
        std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?),
    );
    while let Some(chunk) = chunks.blocking_recv() {
        out.write_all(&chunk)?;
        if chunks.is_empty() {
            out.flush()?;
        }
    }
    out.flush()
}

#[async_trait]
impl Output for Printer {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        if let Some(mut body) = body {
            while let Some(chunk) = body.next_chunk().await? {
                if self.prints_bodies {
                    self.put(chunk).await?;
                }
            }
            if self.prints_bodies {
                return Ok(());
            }
        }
        match (self.format)(&header) {
            Some(line) => self.line(line).await,
            None => Ok(()),
        }
    }

    async fn end(&mut self) -> Result<()> {
        if let Some(mut table) = self.table.take() {
            self.put(table.take_page().into()).await?;
        }
        self.close().await
    }
}
