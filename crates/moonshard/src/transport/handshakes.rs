//! Gets new connections through their preambles, on a thread of its own. So a storm of handshakes delays
//! neither requests nor health checks.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use super::{Preamble, Stream};

/// One that is still unfinished when this many more have begun is dropped.
const MAX_UNFINISHED: usize = 8192;

/// One port's latest handshakes, oldest first.
#[derive(Default)]
pub(crate) struct Unfinished(VecDeque<AbortHandle>);

/// The thread starts with the first handshake.
#[derive(Default)]
pub(crate) struct Handshakes(OnceLock<Handle>);

impl Handshakes {
    /// Calls `admit` with the stream and its client's address, if it gets through within `patience`.
    pub(crate) fn begin(
        &self,
        Unfinished(tasks): &mut Unfinished,
        preamble: Preamble,
        socket: TcpStream,
        patience: Duration,
        admit: impl FnOnce(Stream, SocketAddr) + Send + 'static,
    ) -> io::Result<()> {
        while tasks.len() >= MAX_UNFINISHED || tasks.front().is_some_and(AbortHandle::is_finished) {
            tasks.pop_front().inspect(|oldest| oldest.abort());
        }
        let (mut peer, socket) = (socket.peer_addr()?, socket.into_std()?);
        let task = self.runtime()?.spawn(Box::pin(async move {
            let read = async { preamble.read(TcpStream::from_std(socket)?, &mut peer).await };
            match tokio::time::timeout(patience, read).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => admit(stream, peer),
                Err(error) => tracing::debug!("a connection from {peer} failed as it arrived: {error}"),
            }
        }));
        tasks.push_back(task.abort_handle());
        Ok(())
    }

    fn runtime(&self) -> io::Result<&Handle> {
        if let Some(handle) = self.0.get() {
            return Ok(handle);
        }
        let (sender, started) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("handshakes".into()).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    _ = sender.send(Ok(runtime.handle().clone()));
                    runtime.block_on(std::future::pending())
                }
                Err(error) => _ = sender.send(Err(error)),
            }
        })?;
        let handle = started.recv().map_err(io::Error::other)??;
        Ok(self.0.get_or_init(|| handle))
    }
}
