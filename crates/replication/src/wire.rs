//! The small exchanges on a link, each with a bound on its time.

use std::io;
use std::pin::pin;
use std::time::Duration;

use resp::{Reply, RespWriter};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::Settings;

const MAX_LINE_BYTES: u64 = 4096;
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let timed_out = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "it has timed out (repl-timeout)"));
    timeout(limit, work).await.unwrap_or_else(timed_out)
}

pub(crate) fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the other end has closed the connection")
}

/// A peer's words, escaped so that they are safe in the log.
pub(crate) fn unexpected(question: &str, answer: &str) -> io::Error {
    io::Error::other(format!("the primary answers {question} with {answer:?}"))
}

pub struct Wire<S> {
    pub(crate) socket: BufReader<S>,
    pub(crate) timeout: Duration,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    pub(crate) fn new(socket: S, settings: &Settings) -> Self {
        Self { socket: BufReader::new(socket), timeout: settings.timeout() }
    }

    /// Connects to a primary, and logs in.
    pub async fn open(connect: impl Future<Output = io::Result<S>>, settings: &Settings) -> io::Result<Self> {
        let mut wire = Self::new(within(settings.timeout(), connect).await?, settings);
        let answer = match (&*settings.user, &*settings.password) {
            ("", "") => return Ok(wire),
            ("", password) => wire.ask(&["AUTH", password]).await?,
            (user, password) => wire.ask(&["AUTH", user, password]).await?,
        };
        if answer.starts_with('+') { Ok(wire) } else { Err(unexpected("AUTH (masterauth)", &answer)) }
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let write = async {
            self.socket.write_all(bytes).await?;
            self.socket.flush().await
        };
        within(self.timeout, write).await
    }

    pub(crate) async fn send(&mut self, words: &[&str]) -> io::Result<()> {
        let mut command = RespWriter::default();
        command.array(words.len());
        words.iter().for_each(|word| command.text(word));
        self.write(command.as_bytes()).await
    }

    /// Gives the first line of the answer.
    pub(crate) async fn ask(&mut self, words: &[&str]) -> io::Result<String> {
        self.send(words).await?;
        self.line().await
    }

    /// For an answer that is a bulk string of `max_bytes` at most. Any other is [`io::ErrorKind::Unsupported`].
    pub async fn ask_for_text(&mut self, words: &[&str], max_bytes: usize) -> io::Result<String> {
        let (header, mut text) = (self.ask(words).await?, String::new());
        let length = header.strip_prefix('$').and_then(|length| length.parse().ok());
        let refused = || io::Error::new(io::ErrorKind::Unsupported, unexpected(words[0], &header));
        let length: usize = length.filter(|&length| length <= max_bytes).ok_or_else(refused)?;
        within(self.timeout, (&mut self.socket).take(length as u64).read_to_string(&mut text)).await?;
        if text.len() == length { Ok(text) } else { Err(closed()) }
    }

    /// Passes over the empty lines with which a busy peer shows that it lives.
    pub(crate) async fn line(&mut self) -> io::Result<String> {
        loop {
            let (mut line, mut source) = (Vec::new(), (&mut self.socket).take(MAX_LINE_BYTES));
            within(self.timeout, source.read_until(b'\n', &mut line)).await?;
            match line.trim_ascii() {
                _ if line.len() as u64 == MAX_LINE_BYTES => {
                    return Err(io::Error::other("a line is too long"));
                }
                _ if !line.ends_with(b"\n") => return Err(closed()),
                [] => {}
                text => return Ok(String::from_utf8_lossy(text).into()),
            }
        }
    }

    /// Adds some bytes to `buffer`, which has room, and `most` at most.
    pub(crate) async fn read(&mut self, buffer: &mut Vec<u8>, most: u64) -> io::Result<usize> {
        let bytes = within(self.timeout, (&mut self.socket).take(most).read_buf(buffer)).await?;
        if bytes == 0 { Err(closed()) } else { Ok(bytes) }
    }

    /// Keeps the peer from timing out. `work` is seen to its end, and a broken link shows at its next use.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            match timeout(HEARTBEAT, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) => _ = self.write(b"\n").await,
            }
        }
    }
}
