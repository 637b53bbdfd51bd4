//! A connection's bytes, with or without TLS.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// A peer that is silent for this long after the last reply has no more requests on their way.
const LINGER_SILENCE: Duration = Duration::from_millis(200);

pub(crate) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Stream {
    pub(crate) fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.get_ref().0,
        }
    }

    /// Has the calling thread's runtime watch the socket from now on.
    pub(crate) fn adopt(self) -> io::Result<Self> {
        match self {
            Self::Plain(socket) => Ok(Self::Plain(TcpStream::from_std(socket.into_std()?)?)),
            Self::Tls(mut tls) => {
                // TLS only lends its socket, so a copy takes its place. With no descriptor to spare,
                // the old thread goes on passing the wake-ups along.
                let socket = tls.get_mut().0;
                if let Ok(copy) = socket.as_fd().try_clone_to_owned() {
                    *socket = TcpStream::from_std(copy.into())?;
                }
                Ok(Self::Tls(tls))
            }
        }
    }

    /// Whether bytes that it has taken still wait for a flush.
    #[inline]
    pub(crate) fn holds_output(&self) -> bool {
        matches!(self, Self::Tls(tls) if tls.get_ref().1.wants_write())
    }

    /// Whether a read could give bytes while the socket has none.
    #[inline]
    pub(crate) fn may_hold_input(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    /// Says why it is not served, without waiting.
    pub(crate) fn refuse(mut self, line: &str) {
        match &mut self {
            // The runtime has yet to hear that a new socket can be written to.
            Self::Plain(socket) => _ = SockRef::from(&*socket).send(line.as_bytes()),
            Self::Tls(tls) => {
                _ = Pin::new(tls).poll_write(&mut Context::from_waker(Waker::noop()), line.as_bytes())
            }
        }
        self.close();
    }

    /// Closes it, with TLS's last word if the socket has room for that.
    pub(crate) fn close(self) {
        if let Self::Tls(mut tls) = self {
            _ = Pin::new(&mut tls).poll_shutdown(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Closes it once the peer has stopped sending. Closing over unread input would reset the
    /// connection, and so destroy the replies that have yet to arrive.
    pub(crate) async fn linger(mut self) -> io::Result<()> {
        self.shutdown().await?;
        let mut unwanted = vec![0; 4096];
        while let Ok(Ok(1..)) = tokio::time::timeout(LINGER_SILENCE, self.read(&mut unwanted)).await {}
        Ok(())
    }
}

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket).poll_read(context, buffer),
            Self::Tls(tls) => Pin::new(tls).poll_read(context, buffer).map(|outcome| match outcome {
                // Most clients just hang up. RESP frames itself, so nothing cut short can pass for whole.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
                outcome => outcome,
            }),
        }
    }
}

impl AsyncWrite for Stream {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket).poll_write(context, bytes),
            Self::Tls(tls) => Pin::new(tls).poll_write(context, bytes),
        }
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(_) => Poll::Ready(Ok(())),
            Self::Tls(tls) => Pin::new(tls).poll_flush(context),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket).poll_shutdown(context),
            Self::Tls(tls) => Pin::new(tls).poll_shutdown(context),
        }
    }
}
