//! What lies between a socket and RESP: a PROXY header, then TLS, each if the settings ask for it.

mod handshakes;
mod ports;
mod proxy;
mod stream;
pub(crate) mod tls;

use std::io;
use std::net::SocketAddr;

pub(crate) use handshakes::{Handshakes, Unfinished};
pub(crate) use ports::{accept, bind};
pub(crate) use stream::Stream;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

/// What a new connection must get through before its first request.
pub(crate) struct Preamble {
    pub(crate) has_proxy_header: bool,
    pub(crate) tls: Option<TlsAcceptor>,
}

impl Preamble {
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_proxy_header && self.tls.is_none()
    }

    /// `peer` becomes the client that a proxy speaks for, even if TLS then fails.
    async fn read(self, mut socket: TcpStream, peer: &mut SocketAddr) -> io::Result<Stream> {
        if self.has_proxy_header {
            *peer = proxy::read_source(&mut socket).await?.unwrap_or(*peer);
        }
        Ok(match self.tls {
            Some(acceptor) => Stream::Tls(Box::new(acceptor.accept(socket).await?.into())),
            None => Stream::Plain(socket),
        })
    }
}
