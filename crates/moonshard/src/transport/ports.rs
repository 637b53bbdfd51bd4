//! Listening sockets.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::daemon::StartError;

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
