//! Accepts connections and hands them to the shard threads.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shards::{Engine, Tenant};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::connection;
use crate::daemon::StartError;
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

pub(crate) struct Doorman {
    server: Arc<Server>,
    engine: Arc<Engine>,
    tenant: Arc<Tenant>,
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
    pub(crate) fn new(server: Arc<Server>, engine: Arc<Engine>, tenant: Arc<Tenant>) -> Self {
        Self { connections: AtomicUsize::new(0), server, engine, tenant }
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
        if self.connections.fetch_add(1, Relaxed) >= config.maxclients {
            self.server.rejected_connections.fetch_add(1, Relaxed);
            return stream.write_all(b"-ERR max number of clients reached\r\n");
        }
        stream.set_nodelay(true)?;
        if let seconds @ 1.. = config.tcp_keepalive_seconds {
            SockRef::from(&stream)
                .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(seconds)))?;
        }
        let (server, tenant) = (self.server.clone(), self.tenant.clone());
        self.engine.on_shard(self.engine.next_home(), move |shard| {
            connection::log_failure(connection::open(shard, server, tenant, stream, place));
        });
        Ok(())
    }
}
