//! Accepts connections and deals them out to the shard threads.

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
    /// How many connections each shard's thread has.
    loads: Box<[AtomicUsize]>,
}

impl Doorman {
    pub(crate) fn new(server: Arc<Server>, engine: Arc<Engine>, tenant: Arc<Tenant>) -> Self {
        Self { loads: (0..engine.shards()).map(|_| AtomicUsize::new(0)).collect(), server, engine, tenant }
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
        let loads = || self.loads.iter().map(|load| load.load(Relaxed));
        if loads().sum::<usize>() >= config.maxclients {
            self.server.rejected_connections.fetch_add(1, Relaxed);
            return stream.write_all(b"-ERR max number of clients reached\r\n");
        }
        stream.set_nodelay(true)?;
        if let seconds @ 1.. = config.tcp_keepalive_seconds {
            SockRef::from(&stream)
                .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(seconds)))?;
        }
        let (_, index) = loads().zip(0..).min().expect("there is a shard");
        self.loads[index].fetch_add(1, Relaxed);
        let doorman = self.clone();
        self.engine.on_shard(index, move |shard| {
            let shard = shard.clone();
            tokio::task::spawn_local(async move {
                if let Err(error) =
                    connection::serve(&shard, &doorman.server, doorman.tenant.clone(), stream).await
                {
                    tracing::debug!("a connection failed: {error}");
                }
                doorman.loads[index].fetch_sub(1, Relaxed);
            });
        });
        Ok(())
    }
}
