//! Winds the daemon down on SIGTERM, so that no client has to guess whether its request ran.
//!
//! Invariant: a connection is closed only between requests, with every reply sent. So a request that
//! has no reply when the connection ends has not run, and is safe to send to another node.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Acquire, Ordering::Release};
use std::time::Duration;

use parking_lot::Mutex;
use shards::Session;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::server::Server;

/// If `/readyz` has not been asked for this long, no load balancer is watching.
const WATCH_LAPSE: Duration = Duration::from_secs(60);
/// For the errors of killed scripts to reach their clients.
const LAST_REPLIES: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const UNBLOCKED: &str = "UNBLOCKED the server is shutting down";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Serving,
    /// Only `/readyz` has changed.
    Unready,
    /// The ports are closed, and each connection closes when it has nothing under way.
    Finishing,
    /// Scripts are killed, and no further request runs.
    Ending,
}

#[derive(Default)]
pub(crate) struct Drain {
    phase: AtomicU8,
    changed: Notify,
    last_asked: Mutex<Option<Instant>>,
}

impl Drain {
    #[inline]
    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(Acquire) >= phase as u8
    }

    /// Waits until the ports should be closed, or should be open.
    pub(crate) async fn until_ports(&self, are_closed: bool) {
        loop {
            let changed = self.changed.notified();
            if self.has_reached(Phase::Finishing) == are_closed {
                return;
            }
            changed.await;
        }
    }

    pub(crate) fn note_readiness_check(&self) {
        *self.last_asked.lock() = Some(Instant::now());
    }

    /// Moves a connection towards its end. `is_idle` says that it waits for its socket or for others.
    /// Returns whether it has more to do now.
    #[cold]
    pub(crate) fn wind_down(&self, session: &mut Session, is_idle: bool) -> bool {
        let Session { requests, caller, .. } = session;
        if caller.is_closing {
            return false;
        }
        if caller.client.unblock(Some(UNBLOCKED)) {
            return true;
        }
        let is_between_requests = requests.is_empty() && requests.backlog_bytes() == 0;
        let is_done = is_idle && is_between_requests && !caller.is_in_transaction();
        caller.is_closing = caller.wait.is_none() && (is_done || self.has_reached(Phase::Ending));
        caller.is_closing
    }
}

impl Server {
    /// Returns when the daemon may stop, which is within `shutdown-timeout`.
    pub(crate) async fn drain(self: Arc<Self>) {
        let (delay, allowed) = {
            let config = self.config();
            (config.drain_delay, Duration::from_secs(config.shutdown_timeout_seconds))
        };
        let (start, has_no_clients) = (Instant::now(), || self.doorman().connections() == 0);
        let deadline = start + allowed;

        self.enter(Phase::Unready);
        if self.drain.last_asked.lock().is_some_and(|asked| asked.elapsed() < WATCH_LAPSE) {
            wait_until(start + delay.min(allowed / 2), has_no_clients).await;
        }

        self.enter(Phase::Finishing);
        // The other half is for replicas, whatever clients do.
        let now = Instant::now();
        if !wait_until(now + (deadline - now) / 2, has_no_clients).await {
            tracing::warn!("no more time for the {} connections that are left", self.doorman().connections());
        }
        self.enter(Phase::Ending);
        wait_until(deadline.min(Instant::now() + LAST_REPLIES), has_no_clients).await;

        let replicators = self.replication.all();
        if replicators.iter().any(|replicator| !replicator.status().replicas.is_empty()) {
            tracing::info!("waiting for replicas");
        }
        for replicator in replicators {
            if timeout_at(deadline, replicator.caught_up()).await.is_err() {
                tracing::warn!(
                    tenant = replicator.host().tenant.name(),
                    "a replica has not caught up within shutdown-timeout"
                );
            }
        }
    }

    pub(crate) fn enter(&self, phase: Phase) {
        let engine = self.engine();
        self.drain.phase.store(phase as u8, Release);
        self.drain.changed.notify_waiters();
        engine.stop_scripts(phase == Phase::Ending);
        if phase >= Phase::Finishing {
            for tenant in engine.tenants().iter().chain([engine.lobby()]) {
                tenant.clients().iter().for_each(|client| client.wake());
            }
        }
    }
}

/// Returns whether it came true in time.
async fn wait_until(deadline: Instant, is_true: impl Fn() -> bool) -> bool {
    let poll = async {
        while !is_true() {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout_at(deadline, poll).await.is_ok()
}
