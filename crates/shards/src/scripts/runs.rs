//! The scripts that have outlasted a time slice, which are the only ones that can be seen or killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use keyspace::SliceSet;
use parking_lot::Mutex;
use scripting::Digest;
use tokio::sync::Notify;

use crate::clock::Moment;
use crate::quota::Charge;

#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) slices: SliceSet,
    pub(crate) memory_bytes: usize,
    /// It is past `lua-time-limit`.
    pub(crate) is_overdue: bool,
    pub(crate) has_ended: bool,
    pub(crate) was_killed: bool,
}

/// One run. A kill names it, and so can never hit a later one.
pub(crate) struct Run {
    /// The script's, or the library's.
    pub(crate) digest: Option<Digest>,
    pub(crate) name: Arc<str>,
    pub(crate) is_function: bool,
    pub(crate) client: u64,
    pub(crate) thread: usize,
    pub(crate) started: Moment,
    pub(crate) progress: Mutex<Progress>,
    pub(super) charge: Charge,
    pub(super) is_condemned: AtomicBool,
}

impl Run {
    /// No other run of its tenant has the same.
    pub(crate) fn id(&self) -> String {
        format!("{}-{}", self.client, self.started.nanos)
    }

    pub(crate) fn condemn(&self) {
        self.is_condemned.store(true, SeqCst);
    }

    pub(super) fn is_condemned(&self) -> bool {
        self.is_condemned.load(SeqCst)
    }

    pub(crate) fn progress(&self) -> Progress {
        *self.progress.lock()
    }
}

#[derive(Default)]
pub(crate) struct Runs {
    running: Mutex<Vec<Arc<Run>>>,
    /// A run has ended or become overdue.
    pub(super) changed: Notify,
}

impl Runs {
    pub(super) fn add(&self, run: Run) -> Arc<Run> {
        self.running.lock().push_mut(Arc::new(run)).clone()
    }

    /// Returns whether it was killed: condemned, and stopped before it could return.
    pub(super) fn remove(&self, run: &Arc<Run>, is_stopped: bool) -> bool {
        let was_killed = is_stopped && run.is_condemned();
        let mut progress = run.progress.lock();
        (progress.has_ended, progress.was_killed) = (true, was_killed);
        drop(progress);
        self.running.lock().retain(|running| !Arc::ptr_eq(running, run));
        self.changed.notify_waiters();
        was_killed
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.running.lock().iter().map(|run| run.progress().memory_bytes).sum()
    }

    pub(crate) fn largest_bytes(&self) -> usize {
        self.running.lock().iter().map(|run| run.progress().memory_bytes).max().unwrap_or(0)
    }

    /// Oldest first.
    pub(crate) fn list(&self) -> Vec<Arc<Run>> {
        self.running.lock().clone()
    }

    pub(super) async fn wait_until(&self, is_done: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if is_done() {
                return;
            }
            changed.await;
        }
    }
}
