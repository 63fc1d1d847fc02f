//! A handle is any bytes, but the library keeps it as text and garbles what is not UTF-8, such as
//! OpenSSH's 129th. So on the way in each handle becomes hexadecimal, and on the way out itself again.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures::TryStreamExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

const HANDLE: u8 = 102;
/// Close, read, write, fstat, fsetstat and readdir.
const ON_HANDLE: [u8; 6] = [4, 5, 6, 8, 10, 12];
const EXTENDED: u8 = 200;
const FSYNC: &[u8] = b"\0\0\0\x11fsync@openssh.com";
/// A packet's length, type and id.
const HEAD: usize = 9;

/// The stream to give to the library.
pub(super) fn as_text(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
) -> impl AsyncRead + AsyncWrite + Send + Unpin + 'static {
    let (replies, requests) = tokio::io::split(stream);
    let mut framing = LengthDelimitedCodec::builder();
    let replies = framing.length_adjustment(4).num_skip(0).new_read(replies).map_ok(|packet| {
        let spelt = (packet.get(4) == Some(&HANDLE))
            .then(|| rewrite(&packet, HEAD, |handle| Some(hex::encode(handle).into())))
            .flatten();
        spelt.map_or(packet, |(head, _)| head)
    });
    let requests = Requests { inner: requests, head: Bytes::new(), replaced: 0, rest: 0 };
    tokio::io::join(StreamReader::new(replies), requests)
}

/// The start of `packet` with the string at `start` changed, and how many bytes that stands for.
fn rewrite(
    packet: &[u8],
    start: usize,
    change: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Option<(BytesMut, usize)> {
    let length = packet.get(start..)?.try_get_u32().ok()? as usize;
    let new = change(packet.get(start + 4..)?.get(..length)?)?;
    let [total, size] =
        [packet.len() - 4 - length + new.len(), new.len()].map(|size| (size as u32).to_be_bytes());
    let head = [&total, &packet[4..start], &size, &new].concat();
    Some((Bytes::from(head).into(), start + 4 + length))
}

/// Relies on the library offering one whole packet at a time.
struct Requests<W> {
    inner: W,
    /// What is unsent of a packet's new start, which stands for `replaced` of its bytes.
    head: Bytes,
    replaced: usize,
    /// What is unsent of the packet after that.
    rest: usize,
}

impl<W: AsyncWrite + Unpin> AsyncWrite for Requests<W> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.rest == 0 && this.replaced == 0 {
            let start = match bytes.get(4) {
                Some(kind) if ON_HANDLE.contains(kind) => Some(HEAD),
                Some(&EXTENDED) if bytes[HEAD..].starts_with(FSYNC) => Some(HEAD + FSYNC.len()),
                _ => None,
            };
            let restored = start.and_then(|at| rewrite(bytes, at, |text| hex::decode(text).ok()));
            let (mut head, mut replaced) = restored.unwrap_or_default();
            // Each write is an SSH packet, so a small request is sent in one.
            if bytes.len() <= 8192 {
                head.extend_from_slice(&bytes[replaced..]);
                replaced = bytes.len();
            }
            (this.head, this.replaced, this.rest) =
                (head.freeze(), replaced, bytes.len() - replaced);
        }
        while !this.head.is_empty() {
            match ready!(Pin::new(&mut this.inner).poll_write(cx, &this.head))? {
                0 => return Poll::Ready(Ok(0)),
                sent => this.head.advance(sent),
            }
        }
        if this.replaced > 0 {
            return Poll::Ready(Ok(std::mem::take(&mut this.replaced)));
        }
        let sent = ready!(Pin::new(&mut this.inner).poll_write(cx, bytes))?;
        this.rest -= sent;
        Poll::Ready(Ok(sent))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().inner).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().inner).poll_shutdown(cx)
    }
}
