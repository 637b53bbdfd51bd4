//! A server that only splits requests and answers `+OK`, to show what the kernel's share of a call is.

use std::io;

use resp::{Limits, Requests};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// The first word of the command line with which the runner starts itself as this server.
pub const NAME: &str = "only-reply";

const LIMITS: Limits = Limits { bulk_bytes: 1 << 20, request_bytes: 1 << 20, authenticated: true };

pub fn serve(flags: &[String]) {
    let port = flags.iter().skip_while(|flag| *flag != "--port").nth(1).expect("--port PORT");
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let listener = TcpListener::bind(("127.0.0.1", port.parse().unwrap())).await.unwrap();
        loop {
            tokio::spawn(answer(listener.accept().await.unwrap().0));
        }
    });
}

async fn answer(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut requests, mut replies) = (Requests::default(), Vec::new());
    while stream.read_buf(requests.room()).await? > 0 {
        while requests.split(&LIMITS).map(|()| !requests.is_empty()).map_err(io::Error::other)? {
            while !requests.is_empty() {
                requests.pop();
                replies.extend_from_slice(b"+OK\r\n");
            }
        }
        stream.write_all(&replies).await?;
        replies.clear();
    }
    Ok(())
}
