//! Accepts connections and hands them to the shard threads.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shards::Engine;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use crate::connection;
use crate::login::NO_ROOM;
use crate::server::Server;
use crate::transport::{Handshakes, Preamble, Stream, Unfinished, accept, bind};

/// For a PROXY header and a TLS handshake, if `login-timeout` sets no bound.
const PREAMBLE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Doorman {
    pub(crate) server: Arc<Server>,
    pub(crate) engine: Arc<Engine>,
    /// The one that accepts connections, which is no shard's.
    pub(crate) runtime: Handle,
    handshakes: Handshakes,
    connections: AtomicUsize,
}

/// Counts as one connection until it is dropped.
pub(crate) struct Place(Arc<Doorman>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

impl Doorman {
    pub(crate) fn new(server: Arc<Server>, engine: Arc<Engine>) -> Self {
        Self {
            connections: AtomicUsize::new(0),
            server,
            engine,
            runtime: Handle::current(),
            handshakes: Handshakes::default(),
        }
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    /// The port is closed while the daemon drains, so that a load balancer tries another node.
    pub(crate) async fn admit_from(self: Arc<Self>, mut listener: TcpListener) {
        let (drain, Ok(address)) = (&self.server.drain, listener.local_addr()) else { return };
        let tls = self.server.config().tls.clone();
        let uses_tls = tls.is_on_every_port || tls.port == Some(address.port());
        let mut preambles = Unfinished::default();
        loop {
            let receive = async {
                loop {
                    if let Err(error) = self.receive(accept(&listener).await, uses_tls, &mut preambles) {
                        tracing::debug!("a connection failed as it arrived: {error}");
                    }
                }
            };
            tokio::select! { () = drain.until_ports(true) => drop(listener), () = receive => return }
            drain.until_ports(false).await;
            match bind(address.ip(), &mut address.port(), "port") {
                Ok(reopened) => listener = reopened,
                Err(error) => return tracing::error!("{error}"),
            }
        }
    }

    fn receive(
        self: &Arc<Self>,
        socket: TcpStream,
        uses_tls: bool,
        preambles: &mut Unfinished,
    ) -> io::Result<()> {
        let (peer, config) = (socket.peer_addr()?, self.server.config());
        socket.set_nodelay(true)?;
        if let seconds @ 1.. = config.tcp_keepalive_seconds {
            SockRef::from(&socket)
                .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(seconds)))?;
        }
        let preamble = Preamble {
            has_proxy_header: config.proxy_protocol_from.iter().any(|network| network.contains(&peer.ip())),
            tls: uses_tls.then(|| {
                self.server.tls.read().acceptor.clone().expect("TLS is loaded before any port is served")
            }),
        };
        let patience = Some(config.login_timeout).filter(|time| !time.is_zero()).unwrap_or(PREAMBLE_TIMEOUT);
        drop(config);
        if preamble.is_empty() {
            self.admit(Stream::Plain(socket), peer);
            return Ok(());
        }
        let doorman = self.clone();
        self.handshakes
            .begin(preambles, preamble, socket, patience, move |stream, peer| doorman.admit(stream, peer))
    }

    fn admit(self: &Arc<Self>, stream: Stream, peer: SocketAddr) {
        let place = Place(self.clone());
        if self.connections.fetch_add(1, Relaxed) >= self.server.config().daemon_maxclients {
            self.server.rejected_connections.fetch_add(1, Relaxed);
            // Connections that never log in must not keep out those that will.
            match self.engine.lobby().oldest_client() {
                Some(client) => client.kill(),
                None => return stream.refuse(&format!("-{NO_ROOM} (daemon-maxclients)\r\n")),
            }
        }
        let server = self.server.clone();
        self.engine.on_shard(self.engine.next_home(), move |shard| {
            connection::log_failure(connection::open(shard, server, stream, peer, place));
        });
    }
}
