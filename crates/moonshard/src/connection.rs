//! Moves one client's bytes between its socket and its session.
//!
//! A client that does not read gets back-pressure in three stages. Its requests stop running. They are
//! still read up to a bound, since many clients send a whole pipeline before they read any reply, and
//! then run up to a bound on their replies. Only then does the socket fill.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use resp::{Reply, Requests};
use shards::{Counter, Session, Shard};
use tokio::io::{AsyncReadExt, AsyncWrite};

use crate::drain::Phase;
use crate::listener::Place;
use crate::login::NO_ROOM;
use crate::replicating::Enlistment;
use crate::server::Server;
use crate::transport::Stream;

const USUAL_UNSENT_BYTES: usize = 64 << 10;
const MAX_READ_AHEAD_BYTES: usize = 32 << 20;
const MAX_UNSENT_BYTES: usize = 32 << 20;
/// A larger buffer is given back when it empties.
const KEPT_BUFFER_BYTES: usize = 256 << 10;
/// About what the kernel copies in half a time slice. After this much, the thread's other work goes first.
const BURST_BYTES: usize = 256 << 10;
const SPARE_INPUTS: usize = 32;

thread_local! {
    /// Input buffers are borrowed for one read, so an idle client has none, and a busy one gets a warm one.
    static SPARES: RefCell<Vec<Requests>> = const { RefCell::new(Vec::new()) };
}

/// What a connection does next, once there is no more I/O for it to do.
enum Next {
    Run,
    WaitForTurn,
    End,
}

struct Connection {
    server: Arc<Server>,
    stream: Stream,
    /// How much of the session's output has been written.
    sent: usize,
    /// What it has read and written since it last let go of the thread.
    burst_bytes: usize,
    has_input_ended: bool,
    /// Its place among `maxclients`.
    _place: Place,
}

/// Serves a new client, starting on this shard's thread.
pub(crate) fn open(
    shard: &Rc<Shard>,
    server: Arc<Server>,
    stream: Stream,
    peer: SocketAddr,
    place: Place,
) -> io::Result<()> {
    let lobby = shard.engine().lobby().clone();
    let mut session = Session::new(shard, lobby, peer.to_string(), stream.socket().local_addr()?.to_string());
    if !server.greet(shard, &mut session.caller) {
        session.out.error(NO_ROOM.as_bytes());
        session.caller.is_closing = true;
    }
    Connection {
        server,
        stream: stream.adopt()?,
        sent: 0,
        burst_bytes: 0,
        has_input_ended: false,
        _place: place,
    }
    .spawn(shard, session);
    Ok(())
}

pub(crate) fn log_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!("a connection failed: {error}");
    }
}

#[inline]
fn return_if_spent(requests: &mut Requests) {
    if let Some(spent) = requests.take_spent() {
        SPARES.with_borrow_mut(|spares| {
            if spent.capacity() <= KEPT_BUFFER_BYTES && spares.len() < SPARE_INPUTS {
                spares.push(spent);
            }
        });
    }
}

impl Connection {
    fn spawn(self, shard: &Rc<Shard>, session: Box<Session>) {
        let shard = shard.clone();
        tokio::task::spawn_local(async move { log_failure(self.serve(&shard, session).await) });
    }

    async fn serve(mut self, shard: &Rc<Shard>, mut session: Box<Session>) -> io::Result<()> {
        loop {
            let next = poll_fn(|context| {
                let next = self.poll_io(context, shard, &mut session);
                if next.is_pending() {
                    return_if_spent(&mut session.requests);
                    session.caller.end_turn();
                }
                next
            });
            match next.await {
                Ok(Next::Run) => {
                    if let Some(home) = shard.better_home(&mut session.caller) {
                        session.caller.end_turn();
                        shard.engine().on_shard(home, |shard| log_failure(self.arrive(shard, session)));
                        return Ok(());
                    }
                    session = shard.serve(session).await;
                    return_if_spent(&mut session.requests);
                    shard.end_of_round().await;
                }
                Ok(Next::WaitForTurn) => shard.wait_for_turn(&mut session.caller).await,
                Ok(Next::End) => return self.end(shard, session).await,
                Err(error) => {
                    shard.close(session);
                    return Err(error);
                }
            }
        }
    }

    async fn end(self, shard: &Shard, session: Box<Session>) -> io::Result<()> {
        let Self { server, stream, .. } = self;
        if Enlistment::is_on(&session) {
            server.replication.take_over(session, move || stream.adopt());
            return Ok(());
        }
        shard.close(session);
        if server.drain.has_reached(Phase::Finishing) {
            return stream.linger().await;
        }
        stream.close();
        Ok(())
    }

    /// Goes on, on the thread that it has been sent to.
    fn arrive(self, shard: &Rc<Shard>, session: Box<Session>) -> io::Result<()> {
        Self { stream: self.stream.adopt()?, ..self }.spawn(shard, session);
        Ok(())
    }

    /// Does all the I/O there is.
    fn poll_io(
        &mut self,
        context: &mut Context<'_>,
        shard: &Shard,
        session: &mut Session,
    ) -> Poll<io::Result<Next>> {
        self.burst_bytes = 0;
        loop {
            if session.caller.client.is_killed() {
                return Poll::Ready(Ok(Next::End));
            }
            self.split_requests(session);
            if self.server.drain.has_reached(Phase::Ending) {
                self.server.drain.wind_down(session, false);
            }
            if session.caller.poll_output_safe(context).is_pending() {
                std::task::ready!(session.caller.client.poll_attention(context, false));
                continue;
            }
            self.flush(context, shard, session)?;
            if session.charge_buffers(shard) {
                continue;
            }
            if self.burst_bytes >= BURST_BYTES {
                shard.charge_transfer(&session.caller, self.burst_bytes);
                return Poll::Ready(Ok(Next::WaitForTurn));
            }
            let unsent_bytes = session.out.len() - self.sent + usize::from(self.stream.holds_output());
            let is_backed_up = session.requests.backlog_bytes() >= MAX_READ_AHEAD_BYTES;
            session.output_mark =
                self.sent + if is_backed_up { MAX_UNSENT_BYTES } else { USUAL_UNSENT_BYTES };
            if session.can_run() {
                return Poll::Ready(Ok(Next::Run));
            }
            let is_waiting = session.caller.wait.is_some();
            let is_finished =
                session.caller.is_closing || self.has_input_ended && session.requests.is_empty();
            // A client that leaves while it is blocked must take nothing with it.
            if !session.caller.is_wait_brief
                && (is_finished && unsent_bytes == 0 && session.caller.download.is_none()
                    || self.has_input_ended && is_waiting)
            {
                return Poll::Ready(Ok(Next::End));
            }
            let wants_input = !is_backed_up || is_waiting || session.requests.is_empty() && unsent_bytes == 0;
            if wants_input && !session.caller.is_closing && !self.has_input_ended {
                let has_input = self.stream.socket().poll_read_ready(context)?.is_ready();
                if has_input && !is_waiting && shard.is_turn_awaited(&session.caller) {
                    return Poll::Ready(Ok(Next::WaitForTurn));
                }
                if (has_input || self.stream.may_hold_input())
                    && self.poll_read(context, shard, session)?.is_ready()
                {
                    continue;
                }
            }
            if let Some(Poll::Ready(reply)) =
                session.caller.wait.as_mut().map(|wait| wait.as_mut().poll(context))
            {
                session.caller.wait = None;
                session.out.append_encoded(reply.as_bytes());
                // What a brief wait answers shows no data.
                if !std::mem::take(&mut session.caller.is_wait_brief) {
                    session.caller.note_output();
                }
                continue;
            }
            // Mail left in the mailbox is what counts against a subscriber's limit.
            let wants_mail = unsent_bytes < USUAL_UNSENT_BYTES;
            if wants_mail
                && let Some(Poll::Ready(bytes)) =
                    session.caller.download.as_mut().map(|it| it.poll_recv(context))
            {
                match bytes {
                    Some(bytes) => session.out.append_encoded(&bytes),
                    None => session.caller.download = None,
                }
                continue;
            }
            if session.caller.client.poll_attention(context, wants_mail).is_pending() {
                let drain = &self.server.drain;
                if drain.has_reached(Phase::Finishing) && drain.wind_down(session, true) {
                    continue;
                }
                return Poll::Pending;
            }
            session.caller.client.collect_mail(&mut session.out);
            session.caller.note_output();
        }
    }

    fn split_requests(&self, session: &mut Session) {
        let Session { requests, caller, out, .. } = session;
        if caller.wait.is_none()
            && !caller.is_closing
            && let Err(error) = requests.split(&self.server.limits(caller.is_authenticated))
        {
            out.allow(usize::MAX);
            out.error(format!("ERR Protocol error: {error}").as_bytes());
            caller.is_closing = true;
        }
    }

    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        shard: &Shard,
        session: &mut Session,
    ) -> Poll<io::Result<()>> {
        if session.requests.backlog_bytes() > self.server.limits(true).request_bytes + MAX_READ_AHEAD_BYTES {
            return Poll::Ready(Err(io::Error::other("its unread input is past client-query-buffer-limit")));
        }
        if session.requests.capacity() == 0 {
            session.requests = SPARES.with_borrow_mut(Vec::pop).unwrap_or_default();
        }
        let mut input = (&mut self.stream).take(BURST_BYTES as u64);
        pin!(input.read_buf(session.requests.room())).poll(context).map_ok(|bytes| {
            self.burst_bytes += bytes;
            self.has_input_ended = bytes == 0;
            shard.count(session.caller.tenant(), Counter::BytesRead, bytes as u64);
        })
    }

    /// Writes as much as the socket takes, up to the end of the burst.
    fn flush(&mut self, context: &mut Context<'_>, shard: &Shard, session: &mut Session) -> io::Result<()> {
        let out = &mut session.out;
        while self.sent < out.len() && self.burst_bytes < BURST_BYTES {
            let piece = &out.as_bytes()[self.sent..out.len().min(self.sent + BURST_BYTES)];
            let Poll::Ready(bytes) = Pin::new(&mut self.stream).poll_write(context, piece)? else { break };
            self.burst_bytes += bytes;
            self.sent += bytes;
            shard.count(session.caller.tenant(), Counter::BytesWritten, bytes as u64);
        }
        if self.stream.holds_output() {
            _ = Pin::new(&mut self.stream).poll_flush(context)?;
        }
        // Moving no more bytes than were sent keeps the total cost linear. Much is moved only to make room.
        let most_moved = if session.requests.is_empty() { self.sent.min(BURST_BYTES) } else { self.sent };
        if self.sent > 0 && out.len() - self.sent <= most_moved {
            out.discard_front(std::mem::take(&mut self.sent));
            if session.requests.is_empty() {
                out.shrink_to(KEPT_BUFFER_BYTES);
            }
        }
        Ok(())
    }
}
