//! Serves one replica: brings it up to date, then sends it the stream and hears its acknowledgements.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use resp::number::parse_i64;
use resp::{Limits, Requests};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::downstream::{Link, Peer, Phase, Signals};
use crate::stream::Stream;
use crate::wire::{Wire, closed};
use crate::{Address, FullCopy, Host, Replicator};

const PIECE_BYTES: usize = 256 << 10;
/// After a write, commits gather for this long unless somebody waits for them. So a busy primary makes few
/// system calls for its replicas, and its shard threads wake nobody.
const GATHERING: Duration = Duration::from_millis(1);
const ACK_LIMITS: Limits = Limits { bulk_bytes: 1024, request_bytes: 4096, authenticated: true };

#[derive(Clone, Debug)]
pub enum Request {
    /// `SYNC`: a full copy and the stream, with no offsets.
    Sync,
    /// `PSYNC`, with a history and the offset of the first byte that the replica lacks, counted from one.
    /// With `takes_over`, it comes from this node's primary, which hands its role over.
    Resume { id: String, next: i64, takes_over: bool },
}

/// A link's place in the stream.
struct Reader {
    stream: Arc<Stream>,
    signals: Arc<Signals>,
    address: Address,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stream.change(|state| state.remove_link(&self.signals, &self.address));
    }
}

impl<H: Host> Replicator<H> {
    /// Ends when the link does.
    pub async fn serve(
        self: &Arc<Self>,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        peer: Peer,
        request: Request,
    ) {
        let (tenant, address) = (self.host.tenant_name(), peer.address.clone());
        let mut wire = Wire::new(socket, &self.stream.settings());
        if let Request::Resume { id, takes_over: true, .. } = &request
            && let Err(line) = self.take_over(id.clone()).await
        {
            _ = wire.write(format!("-{}\r\n", line.replace(['\r', '\n'], " ")).as_bytes()).await;
            return;
        }
        let Some((reader, id, is_partial)) = self.enrol(peer, &request) else {
            _ = wire.write(b"-NOMASTERLINK Can't SYNC while not connected with my master\r\n").await;
            return;
        };
        tracing::info!(
            tenant,
            "the replica {address} gets {}",
            if is_partial { "the backlog" } else { "a full copy" }
        );
        let work = async {
            if is_partial {
                wire.write(format!("+CONTINUE {id}\r\n").as_bytes()).await?;
            } else {
                let copy = wire.during(self.host.make_copy()).await?;
                reader.update(|link| (link.phase, link.sent) = (Phase::Copying, copy.offset))?;
                if let Request::Resume { .. } = request {
                    wire.write(format!("+FULLRESYNC {id} {}\r\n", copy.offset).as_bytes()).await?;
                }
                send_copy(&mut wire, copy).await?;
            }
            reader.update(|link| {
                (link.phase, link.heard_at) = (Phase::Online, link.heard_at.map(|_| Instant::now()))
            })?;
            let (input, output) = tokio::io::split(wire.socket);
            tokio::select! {
                outcome = reader.send(output) => outcome,
                outcome = reader.listen(input, || self.review_replicas()) => outcome,
            }
        };
        tokio::select! {
            Err(error) = work => tracing::info!(tenant, "lost the replica {address}: {error}"),
            () = reader.signals.dropped.notified() => {}
        }
        drop(reader);
        self.review_replicas();
    }

    /// Gives the id of the history too, and whether the backlog will do. A replica has nothing to offer while
    /// its own link is down.
    fn enrol(&self, peer: Peer, request: &Request) -> Option<(Reader, String, bool)> {
        let standing = self.standing.lock();
        if standing.upstream.as_ref().is_some_and(|upstream| !upstream.is_up()) {
            return None;
        }
        let mut state = self.stream.state();
        let (start, acknowledges) = match request {
            Request::Sync => (None, false),
            Request::Resume { id, next, .. } => {
                let offset = u64::try_from(*next).ok().and_then(|next| next.checked_sub(1));
                let start = offset.filter(|&offset| state.can_continue(id, offset, &peer));
                state.refused_partial_syncs += u64::from(start.is_none() && id != "?");
                (start, true)
            }
        };
        *if start.is_some() { &mut state.partial_syncs } else { &mut state.full_syncs } += 1;
        let (phase, sent) =
            start.map_or((Phase::AwaitingCopy, state.offset()), |start| (Phase::Online, start));
        let address = peer.address.clone();
        let signals = state.add_link(peer, phase, sent, acknowledges);
        Some((Reader { stream: self.stream.clone(), signals, address }, state.id.clone(), start.is_some()))
    }
}

async fn send_copy(wire: &mut Wire<impl AsyncRead + AsyncWrite + Unpin>, copy: FullCopy) -> io::Result<()> {
    let (mut file, mut piece) = (copy.file, format!("${}\r\n", copy.bytes).into_bytes());
    while !piece.is_empty() {
        wire.write(&piece).await?;
        piece.clear();
        let read =
            move || file.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| (file, piece));
        (file, piece) = tokio::task::spawn_blocking(read).await??;
    }
    Ok(())
}

impl Reader {
    fn update(&self, change: impl FnOnce(&mut Link)) -> io::Result<()> {
        self.stream.change(|state| state.link(&self.signals).map(change)).ok_or_else(closed)
    }

    /// Adds the next bytes to `piece`, a block for each hold of the lock. Returns whether there may be more.
    fn take(&self, piece: &mut Vec<u8>) -> io::Result<bool> {
        while piece.len() < PIECE_BYTES {
            let mut state = self.stream.state();
            let (sent, length) = (state.link(&self.signals).ok_or_else(closed)?.sent, piece.len());
            piece.extend_from_slice(state.backlog.from(sent));
            let (end, link) = (state.offset(), state.link(&self.signals).ok_or_else(closed)?);
            link.sent += (piece.len() - length) as u64;
            if link.sent == end {
                link.is_idle = piece.is_empty();
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn send(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut piece = Vec::new();
        loop {
            piece.clear();
            let has_more = self.take(&mut piece)?;
            if piece.is_empty() {
                self.signals.more.notified().await;
                continue;
            }
            output.write_all(&piece).await?;
            output.flush().await?;
            if !has_more {
                _ = tokio::time::timeout(GATHERING, self.signals.hurry.notified()).await;
            }
        }
    }

    async fn listen(&self, mut input: impl AsyncRead + Unpin, on_news: impl Fn()) -> io::Result<()> {
        let mut requests = Requests::default();
        while input.read_buf(requests.room()).await? > 0 {
            let mut news = None;
            loop {
                requests.split(&ACK_LIMITS).map_err(io::Error::other)?;
                let Some(said) = requests.front().map(|args| parse_ack(&args)) else { break };
                news = said.or(news);
                requests.pop();
            }
            self.update(|link| {
                link.heard_at = link.heard_at.map(|_| Instant::now());
                if let Some((offset, has_strangers)) = news {
                    link.acknowledged = link.acknowledged.max(Some(offset.min(link.sent)));
                    link.takes_scripts = link.peer.is_kin && !has_strangers;
                }
            })?;
            on_news();
        }
        Err(closed())
    }
}

/// The offset of a `REPLCONF ACK`, and whether it asks for effects alone.
fn parse_ack(args: &[&[u8]]) -> Option<(u64, bool)> {
    let [name, option, offset, rest @ ..] = args else { return None };
    let is_ack = name.eq_ignore_ascii_case(b"replconf") && option.eq_ignore_ascii_case(b"ack");
    let offset = parse_i64(offset).filter(|_| is_ack)?.try_into().ok()?;
    Some((offset, matches!(rest, [b"SCRIPTS", b"no"])))
}
