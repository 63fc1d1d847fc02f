//! Standard output and standard error.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use async_trait::async_trait;
use bytes::Bytes;
use howdah_runtime::{Error, ErrorKind, Header, Output, Result, Source};
use tokio::sync::{mpsc, oneshot};

use crate::table::Table;

/// Batches of chunks on their way to the writing thread.
const QUEUE_LENGTH: usize = 4;

/// Prints a line on standard error. If that is closed, there is nobody left to tell.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text with its control characters spelt out, so that a file name cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        let turns = matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2066}'..='\u{2069}');
        c.is_control() || turns || ('\u{2028}'..='\u{202E}').contains(&c)
    };
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unsafe) {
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

/// How a command shows a message that has no body to a person, given its header as JSON. `None`
/// shows nothing.
pub type Format = Box<dyn FnMut(&str) -> Option<String> + Send>;

/// A format that takes the header parsed.
pub fn by_fields(mut show: impl FnMut(&Header) -> Option<String> + Send + 'static) -> Format {
    Box::new(move |json| match serde_json::from_str(json) {
        Ok(header) => show(&header),
        Err(_) => Some(printable(json).into()),
    })
}

pub fn json_lines() -> Format {
    by_fields(|header| serde_json::to_string(header).ok())
}

/// Standard output, written on a thread of its own and flushed whenever nothing more is waiting.
pub struct Printer {
    format: Format,
    prints_bodies: bool,
    table: Option<Table>,
    sender: Option<mpsc::Sender<Vec<Bytes>>>,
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
            None => self.put(vec![(line + "\n").into()]).await,
            Some(table) => match table.add(line) {
                Some(page) => self.put(vec![page.into()]).await,
                None => Ok(()),
            },
        }
    }

    async fn put(&mut self, bytes: Vec<Bytes>) -> Result<()> {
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

fn write_all(mut chunks: mpsc::Receiver<Vec<Bytes>>) -> io::Result<()> {
    // Not `Stdout` itself, which would search every chunk for line breaks.
    let mut out = BufWriter::with_capacity(
        32 * 1024,
        std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?),
    );
    while let Some(batch) = chunks.blocking_recv() {
        batch.iter().try_for_each(|chunk| out.write_all(chunk))?;
        if chunks.is_empty() {
            out.flush()?;
        }
    }
    out.flush()
}

#[async_trait]
impl Output for Printer {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        self.message_as_json(&serde_json::Value::from(header).to_string(), body).await
    }

    async fn message_as_json(&mut self, header: &str, body: Option<Source>) -> Result<()> {
        if let Some(mut body) = body {
            while let Some(chunks) = Some(body.next_chunks().await?).filter(|c| !c.is_empty()) {
                if self.prints_bodies {
                    self.put(chunks).await?;
                }
            }
            if self.prints_bodies {
                return Ok(());
            }
        }
        match (self.format)(header) {
            Some(line) => self.line(line).await,
            None => Ok(()),
        }
    }

    async fn end(&mut self) -> Result<()> {
        if let Some(mut table) = self.table.take() {
            self.put(vec![table.take_page().into()]).await?;
        }
        self.close().await
    }
}
