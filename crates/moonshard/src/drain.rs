//! Winds the daemon down on SIGTERM, so that no client has to guess whether its request ran.
//!
//! Invariant: a connection is closed only between requests, with every reply sent. So a request that
//! has no reply when the connection ends has not run, and is safe to send to another node.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU8, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, mpsc};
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
        let ports_close_at = start + delay.min(allowed / 2);
        if self.drain.last_asked.lock().is_some_and(|asked| asked.elapsed() < WATCH_LAPSE) {
            wait_until(ports_close_at, has_no_clients).await;
        }
        for replicator in self.replication.all().iter().filter(|it| it.misses_a_replica()) {
            let tenant = replicator.host().tenant.name();
            tracing::info!(tenant, "waiting for a replica to connect again");
            if !wait_until(ports_close_at, || !replicator.misses_a_replica()).await {
                tracing::warn!(tenant, "a replica has not connected again within drain-delay");
            }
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

    /// Ends the process after `shutdown-save-timeout`, unless what this returns is dropped first. It takes a
    /// thread, since nothing else can interrupt a call that waits for a disk.
    pub(crate) fn limit_last_save(&self) -> Option<mpsc::Sender<Infallible>> {
        let allowed = Some(self.config().shutdown_save_timeout).filter(|time| !time.is_zero())?;
        let (persistence, (guard, dropped)) = (self.persistence.clone(), mpsc::channel());
        let watch = move || {
            if dropped.recv_timeout(allowed) == Err(mpsc::RecvTimeoutError::Timeout) {
                for tenant in persistence.busy_tenants() {
                    tracing::error!(tenant, "its files are left as a crash would leave them");
                }
                tracing::error!("ending now, since shutdown-save-timeout has passed");
                std::process::exit(1);
            }
        };
        let spawned = std::thread::Builder::new().name("deadline".into()).spawn(watch);
        spawned.inspect_err(|error| tracing::error!("cannot keep shutdown-save-timeout: {error}")).ok()?;
        Some(guard)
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
