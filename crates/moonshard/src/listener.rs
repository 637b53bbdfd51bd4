//! Accepts connections and hands them to the shard threads.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use shards::Engine;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinSet};

use crate::connection;
use crate::daemon::StartError;
use crate::login::NO_ROOM;
use crate::server::Server;
use crate::transport::{Preamble, Stream};

const BACKLOG: i32 = 4096;
/// For a PROXY header and a TLS handshake, if `login-timeout` sets no bound.
const PREAMBLE_TIMEOUT: Duration = Duration::from_secs(10);
/// One that is still unfinished when this many more have begun is dropped.
const MAX_PREAMBLES: usize = 8192;

/// If `port` is zero it becomes the one that was picked.
pub(crate) fn bind(ip: IpAddr, port: &mut u16, setting: &'static str) -> Result<TcpListener, StartError> {
    let address = SocketAddr::new(ip, *port);
    let listen = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        TcpListener::from_std(socket.into())
    };
    let listener = listen().map_err(|source| StartError::Listen { address, setting, source })?;
    *port = listener.local_addr()?.port();
    Ok(listener)
}

/// Outlasts passing failures, such as running out of file descriptors.
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// A tenant's own port. It closes when this is dropped.
pub(crate) struct Door {
    /// Zero for any.
    pub(crate) asked_port: u16,
    pub(crate) port: u16,
    /// Bound, and not yet served.
    listeners: Vec<TcpListener>,
    tasks: JoinSet<()>,
}

pub(crate) struct Doorman {
    pub(crate) server: Arc<Server>,
    pub(crate) engine: Arc<Engine>,
    /// The one that accepts connections, which is no shard's.
    pub(crate) runtime: Handle,
    preamble_runtime: OnceLock<Handle>,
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
            preamble_runtime: OnceLock::new(),
        }
    }

    pub(crate) fn prepare_door(&self, addresses: &[IpAddr], asked_port: u16) -> Result<Door, StartError> {
        let (_entered, mut port) = (self.runtime.enter(), asked_port);
        let listeners = addresses.iter().map(|&ip| bind(ip, &mut port, "port")).collect::<Result<_, _>>()?;
        Ok(Door { asked_port, port, listeners, tasks: JoinSet::new() })
    }

    pub(crate) fn open_door(self: &Arc<Self>, door: &mut Door, tenant: &str) {
        tracing::info!("tenant {tenant} has port {}", door.port);
        for listener in door.listeners.drain(..) {
            door.tasks.spawn_on(self.clone().admit_from(listener), &self.runtime);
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
        let mut preambles = VecDeque::new();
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

    /// `preambles` are the port's latest connections that had one to get through, oldest first.
    fn receive(
        self: &Arc<Self>,
        socket: TcpStream,
        uses_tls: bool,
        preambles: &mut VecDeque<AbortHandle>,
    ) -> io::Result<()> {
        let (mut peer, config) = (socket.peer_addr()?, self.server.config());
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
        while preambles.len() >= MAX_PREAMBLES || preambles.front().is_some_and(AbortHandle::is_finished) {
            preambles.pop_front().inspect(|oldest| oldest.abort());
        }
        let (doorman, socket) = (self.clone(), socket.into_std()?);
        let task = self.preamble_runtime()?.spawn(Box::pin(async move {
            let read = async { preamble.read(TcpStream::from_std(socket)?, &mut peer).await };
            match tokio::time::timeout(patience, read).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => doorman.admit(stream, peer),
                Err(error) => tracing::debug!("a connection from {peer} failed as it arrived: {error}"),
            }
        }));
        preambles.push_back(task.abort_handle());
        Ok(())
    }

    /// Handshakes have a thread to themselves, so that a storm of them delays neither requests nor health checks.
    fn preamble_runtime(&self) -> io::Result<&Handle> {
        if let Some(handle) = self.preamble_runtime.get() {
            return Ok(handle);
        }
        let (sender, started) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("handshakes".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    _ = sender.send(Ok(runtime.handle().clone()));
                    runtime.block_on(std::future::pending())
                }
                Err(error) => _ = sender.send(Err(error)),
            }
        })?;
        let handle = started.recv().map_err(io::Error::other)??;
        Ok(self.preamble_runtime.get_or_init(|| handle))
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
