//! `maxmemory-clients`: what a tenant's connections hold in requests, replies, messages, transactions,
//! watches and subscriptions. Past it, the connections that hold the most are closed.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use resp::Reply;

use super::{Charge, Quota};
use crate::executor::{Executor, Halt, Outcome};
use crate::session::{Caller, Session};
use crate::shard::Shard;
use crate::tenant::Tenant;

/// Several times the largest request that may come before a login.
const MAX_BYTES_BEFORE_LOGIN: usize = 512 << 10;
/// For all connections that have not logged in, since what they hold counts against `daemon-maxmemory`.
const MAX_LOBBY_BYTES: usize = 16 << 20;
const TOO_MUCH: &[u8] =
    b"OOM the tenant's connections hold too much (maxmemory-clients), so this one is closed";
const NO_ROOM: &str = "OOM the tenant's connections have no room for this reply (maxmemory-clients)";
/// More is slow to free, so another thread does it.
const QUICK_TO_FREE_BYTES: usize = 64 << 10;

/// The sum over a tenant's connections.
#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<AtomicUsize>);

/// A part of that sum.
#[derive(Default)]
pub(crate) struct BufferCharge {
    buffers: Buffers,
    charge: Charge,
}

impl BufferCharge {
    pub(crate) fn new(buffers: &Buffers) -> Self {
        Self { buffers: buffers.clone(), charge: Charge::default() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// Returns whether it has grown.
    #[inline]
    pub(crate) fn set(&self, bytes: usize) -> bool {
        let change = self.charge.set(bytes);
        if change != 0 {
            self.buffers.0.fetch_add(change.cast_unsigned(), Relaxed);
        }
        change > 0
    }
}

impl Drop for BufferCharge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Tenant {
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.0.load(Relaxed)
    }

    /// The connections that must go for the others to fit, the largest first.
    #[cold]
    pub(crate) fn surplus_clients(&self, limit_bytes: usize) -> Vec<Arc<crate::Client>> {
        if limit_bytes == 0 || self.buffer_bytes() <= limit_bytes {
            return Vec::new();
        }
        let open = self.clients().into_iter().filter(|client| !client.is_killed());
        let mut sized: Vec<_> = open.map(|client| (client.held_bytes(), client)).collect();
        sized.sort_by_key(|(bytes, _)| Reverse(*bytes));
        let mut total: usize = sized.iter().map(|(bytes, _)| bytes).sum();
        let is_surplus = |(bytes, _): &(usize, _)| {
            total -= bytes;
            total + bytes > limit_bytes
        };
        let surplus: Vec<_> = sized.into_iter().take_while(is_surplus).map(|(_, client)| client).collect();
        if !surplus.is_empty() && self.may_log() {
            tracing::warn!(
                tenant = self.name(),
                "closing the connections that hold the most (maxmemory-clients)"
            );
        }
        surplus
    }
}

impl Executor {
    /// Charges for a blocked client's reply as it is made, since one write may give each of many a copy.
    pub(crate) fn charge_reply(&self, charge: &BufferCharge, bytes: usize) -> Outcome {
        let limit_bytes = self.view.settings.maxmemory_clients;
        if charge.set(bytes) && limit_bytes != 0 && self.local.tenant.buffer_bytes() > limit_bytes {
            charge.set(0);
            return Err(Halt::Refused(self.over(Quota::Buffers, NO_ROOM).into()));
        }
        Ok(())
    }
}

impl Caller {
    pub(crate) fn is_quick_to_free(&self) -> bool {
        self.kept_bytes() <= QUICK_TO_FREE_BYTES
    }

    #[inline]
    fn kept_bytes(&self) -> usize {
        let queued_bytes = self.transaction.as_ref().map_or(0, |transaction| transaction.memory_bytes());
        queued_bytes + self.watch.memory_bytes() + self.subscriptions.memory_bytes()
    }
}

impl Session {
    /// Charges the tenant for what the connection now holds. If that is more than before, this returns
    /// true, and may have closed it or others.
    #[inline]
    pub fn charge_buffers(&mut self, shard: &Shard) -> bool {
        let bytes = self.requests.buffered_bytes() + self.out.len() + self.caller.kept_bytes();
        let has_grown = self.caller.client.buffer_charge.set(bytes);
        if has_grown {
            self.enforce_buffer_limit(shard, bytes);
        }
        has_grown
    }

    #[cold]
    fn enforce_buffer_limit(&mut self, shard: &Shard, bytes: usize) {
        let Self { caller, out, .. } = self;
        if !caller.is_authenticated
            && (bytes > MAX_BYTES_BEFORE_LOGIN || caller.tenant.buffer_bytes() > MAX_LOBBY_BYTES)
        {
            return caller.client.kill();
        }
        for client in caller.tenant.surplus_clients(caller.tenant.settings().maxmemory_clients) {
            shard.count_refusal(&caller.tenant, Quota::Buffers);
            // A client that reads its replies can be told why.
            if client.id == caller.client.id && out.len() < QUICK_TO_FREE_BYTES && !caller.is_closing {
                out.allow(usize::MAX);
                out.error(TOO_MUCH);
                caller.is_closing = true;
            } else {
                client.kill();
            }
        }
    }
}

impl Shard {
    /// Drops the session of a connection that has ended.
    pub fn close(&self, mut session: Box<Session>) {
        session.caller.wait = None;
        if !session.caller.is_quick_to_free() {
            session.caller.client.kill();
            self.engine().dispose(session);
        }
    }
}
