//! Accepts connections and hands them to the shard threads.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shards::Engine;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::connection;
use crate::daemon::StartError;
use crate::login::NO_ROOM;
use crate::server::Server;

const BACKLOG: i32 = 4096;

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
    server: Arc<Server>,
    pub(crate) engine: Arc<Engine>,
    /// The one that accepts connections, which is no shard's.
    pub(crate) runtime: Handle,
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
        Self { connections: AtomicUsize::new(0), server, engine, runtime: Handle::current() }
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

    pub(crate) async fn admit_from(self: Arc<Self>, listener: TcpListener) {
        loop {
            if let Err(error) = self.admit(accept(&listener).await) {
                tracing::debug!("a connection failed as it arrived: {error}");
            }
        }
    }

    fn admit(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let (mut stream, config) = (stream.into_std()?, self.server.config());
        let place = Place(self.clone());
        if self.connections.fetch_add(1, Relaxed) >= config.daemon_maxclients {
            self.server.rejected_connections.fetch_add(1, Relaxed);
            // Connections that never log in must not keep out those that will.
            match self.engine.lobby().oldest_client() {
                Some(client) => client.kill(),
                None => return stream.write_all(format!("-{NO_ROOM} (daemon-maxclients)\r\n").as_bytes()),
            }
        }
        stream.set_nodelay(true)?;
        if let seconds @ 1.. = config.tcp_keepalive_seconds {
            SockRef::from(&stream)
                .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(seconds)))?;
        }
        let server = self.server.clone();
        self.engine.on_shard(self.engine.next_home(), move |shard| {
            connection::log_failure(connection::open(shard, server, stream, place));
        });
        Ok(())
    }
}
