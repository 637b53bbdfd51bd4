//! The replicas that a stream is sent to: how far each has come, and when one is dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::Address;
use crate::script_cache::ScriptCache;
use crate::stream::State;

const MAX_ABSENT: usize = 64;

/// What a replica has said of itself.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Where its clients reach it.
    pub address: Address,
    /// It is a moonshard.
    pub is_kin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitingCopy,
    Copying,
    Online,
}

/// How the task that sends to a replica is woken. It also identifies the link.
#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) more: Notify,
    pub(crate) hurry: Notify,
    pub(crate) dropped: Notify,
}

/// Dropping it closes the connection.
pub(crate) struct Link {
    pub(crate) peer: Peer,
    pub(crate) phase: Phase,
    /// The backlog keeps everything from here on.
    pub(crate) sent: u64,
    pub(crate) acknowledged: Option<u64>,
    /// `None` for one that never acknowledges, as after `SYNC`.
    pub(crate) heard_at: Option<Instant>,
    /// It and all its own replicas are moonshards.
    pub(crate) takes_scripts: bool,
    /// Its task waits to be told of more bytes.
    pub(crate) is_idle: bool,
    over_soft_limit_since: Option<Instant>,
    tenant: String,
    signals: Arc<Signals>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.signals.dropped.notify_one();
    }
}

impl Link {
    #[inline]
    pub(crate) fn wake(&mut self) {
        if std::mem::take(&mut self.is_idle) {
            self.signals.more.notify_one();
        }
    }

    pub(crate) fn hurry(&self) {
        self.signals.hurry.notify_one();
    }

    /// Logs why it is about to be dropped. Returns false, for `retain`.
    pub(crate) fn give_up(&self, reason: &str) -> bool {
        tracing::warn!(tenant = self.tenant, "dropping the replica {}: {reason}", self.peer.address);
        false
    }

    pub(crate) fn has(&self, offset: u64) -> bool {
        self.acknowledged.is_some_and(|acknowledged| acknowledged >= offset)
    }

    pub(crate) fn silence(&self) -> Duration {
        self.heard_at.map_or(Duration::ZERO, |at| at.elapsed())
    }
}

impl State {
    /// Whether the backlog can bring up to date a replica that has history `id` up to `offset`.
    pub(crate) fn can_continue(&self, id: &str, offset: u64, peer: &Peer) -> bool {
        let is_earlier = |(previous, end): &(String, u64)| previous == id && offset <= *end;
        self.is_live
            && (self.id == id || self.previous.as_ref().is_some_and(is_earlier))
            && (self.backlog.start()..=self.offset()).contains(&offset)
            && (peer.is_kin || offset >= self.scripts_end)
    }

    pub(crate) fn add_link(
        &mut self,
        peer: Peer,
        phase: Phase,
        sent: u64,
        acknowledges: bool,
    ) -> Arc<Signals> {
        let signals = Arc::<Signals>::default();
        self.scripts = ScriptCache::default();
        self.has_kin |= peer.is_kin;
        self.links.push(Link {
            phase,
            sent,
            acknowledged: None,
            heard_at: acknowledges.then(Instant::now),
            takes_scripts: peer.is_kin,
            is_idle: false,
            over_soft_limit_since: None,
            tenant: self.tenant.clone(),
            signals: signals.clone(),
            peer,
        });
        signals
    }

    pub(crate) fn link(&mut self, signals: &Arc<Signals>) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| Arc::ptr_eq(&link.signals, signals))
    }

    pub(crate) fn remove_link(&mut self, signals: &Arc<Signals>, address: &Address) {
        self.links.retain(|link| !Arc::ptr_eq(&link.signals, signals));
        self.used_at = Some(Instant::now());
        self.absent.retain(|(other, _)| other != address);
        // A tool that only reads the stream announces no port.
        if address.port != 0 && self.absent.len() < MAX_ABSENT {
            self.absent.push((address.clone(), Instant::now()));
        }
        self.review_absent();
    }

    /// Forgets those that are back, or have been away for too long to be expected.
    pub(crate) fn review_absent(&mut self) {
        self.absent.retain(|(address, since)| {
            since.elapsed() < self.settings.timeout()
                && !self.links.iter().any(|link| link.peer.address == *address)
        });
    }

    pub(crate) fn count_having(&self, offset: u64) -> usize {
        self.links.iter().filter(|link| link.has(offset)).count()
    }

    /// Those that count for `min-replicas-to-write`.
    pub(crate) fn good_replicas(&self) -> usize {
        let is_good = |link: &&Link| link.has(0) && link.silence().as_secs() <= self.settings.max_lag_seconds;
        self.links.iter().filter(is_good).count()
    }

    /// Drops the replicas that are too far behind, and then the bytes that nobody needs.
    pub(crate) fn enforce_bounds(&mut self) {
        let (end, settings, count) = (self.offset(), &self.settings, self.links.len());
        self.links.retain_mut(|link| {
            // What the backlog keeps anyway costs nothing.
            let exceeds =
                |bound: usize| bound != 0 && end - link.sent > bound.max(settings.backlog_bytes) as u64;
            let (is_over_hard, since) = (exceeds(settings.hard_limit_bytes), link.over_soft_limit_since);
            let since = exceeds(settings.soft_limit_bytes).then(|| since.unwrap_or_else(Instant::now));
            link.over_soft_limit_since = since;
            let is_lost = is_over_hard || since.is_some_and(|since| since.elapsed() > settings.soft_time);
            !is_lost || link.give_up("it is too far behind (client-output-buffer-limit)")
        });
        self.dropped_for_lag += (count - self.links.len()) as u64;
        let kept_from = end.saturating_sub(settings.backlog_bytes as u64);
        self.backlog.trim(self.links.iter().map(|link| link.sent).fold(kept_from, u64::min));
    }
}
