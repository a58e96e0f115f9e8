//! Keeps the read buffers of connections small.
//!
//! hyper (1.13) doubles a connection's read buffer whenever a read fills it, and keeps it for as long as the connection
//! lives. After one large body each, thousands of idle connections would hold hundreds of megabytes. So only a few
//! connections may make reads large enough for that, and the others take a large body in more reads.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many connections may make large reads. It is more than a load balancer or a bulk upload usually opens.
pub const LARGE_READERS: usize = 64;
/// One byte less than the buffer that hyper begins with.
const SMALL_READ: usize = 8191;

pub struct SmallReads<S> {
    stream: Take<S>,
    large_readers: Arc<Semaphore>,
    /// Held until the connection closes, as its buffer is.
    permit: Option<OwnedSemaphorePermit>,
}

impl<S: AsyncRead> SmallReads<S> {
    pub fn new(stream: S, large_readers: Arc<Semaphore>) -> Self {
        Self { stream: stream.take(0), large_readers, permit: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for SmallReads<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, large_readers, permit } = self.get_mut();
        stream.set_limit(if permit.is_some() { u64::MAX } else { SMALL_READ as u64 });
        ready!(Pin::new(&mut *stream).poll_read(context, buffer))?;
        if stream.limit() == 0 {
            *permit = Arc::clone(large_readers).try_acquire_owned().ok();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for SmallReads<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(self.stream.get_mut()).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.stream.get_mut()).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.get_ref().is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_shutdown(context)
    }
}
