//! Receives a full copy. It is parsed as it arrives, beside the old data, which stays in service until the end.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc;

use crate::Host;
use crate::wire::{HEARTBEAT, Wire, unexpected};

const PIECE_BYTES: usize = 256 << 10;
const MARK_BYTES: usize = 40;

/// The pieces that have arrived, as a file for a thread that may block.
struct Arriving {
    pieces: mpsc::Receiver<Vec<u8>>,
    piece: io::Cursor<Vec<u8>>,
}

impl BufRead for Arriving {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.fill_buf()?.is_empty() {
            self.piece = io::Cursor::new(self.pieces.blocking_recv().unwrap_or_default());
        }
        self.piece.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.piece.consume(bytes);
    }
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.piece.read(buffer)
    }
}

pub(crate) async fn receive<H: Host>(host: &Arc<H>, wire: &mut Wire<H::Socket>) -> io::Result<H::Loaded> {
    // A primary that sends straight from memory does not know the length. It ends with a mark, and then waits.
    let header = wire.line().await?;
    let mark = header.strip_prefix("$EOF:").map(str::as_bytes).filter(|mark| mark.len() == MARK_BYTES);
    let length = header.strip_prefix('$').and_then(|length| length.parse::<u64>().ok());
    let mut left = length.or(mark.map(|_| u64::MAX)).ok_or_else(|| unexpected("PSYNC", &header))?;

    let ((sender, pieces), host) = (mpsc::channel(4), host.clone());
    let loader = tokio::task::spawn_blocking(move || {
        let mut file = Arriving { pieces, piece: io::Cursor::default() };
        let loaded = host.load(&mut file)?;
        io::copy(&mut file, &mut io::sink()).map(|_| loaded)
    });
    let (mut tail, mut beaten_at) = (Vec::new(), Instant::now());
    while left > 0 && Some(&tail[..]) != mark {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        left -= wire.read(&mut piece, left).await? as u64;
        tail.extend_from_slice(&piece[piece.len().saturating_sub(MARK_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(MARK_BYTES));
        // Only an error makes the loader leave early.
        if sender.send(piece).await.is_err() {
            break;
        }
        if beaten_at.elapsed() > HEARTBEAT {
            beaten_at = Instant::now();
            wire.write(b"\n").await?;
        }
    }
    drop(sender);
    wire.during(loader).await?
}
