//! Periodic work for each tenant, of which an idle one gets none.
//!
//! Invariant: a visit that asks for no next one has left its waker wherever new work can come from.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use shards::Agenda;

pub(crate) const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Rounds<T> {
    /// Wakers take this lock under others, so no other is taken under it.
    agenda: Mutex<Agenda<Arc<Bell<T>>>>,
    ticks: AtomicI64,
}

struct Bell<T> {
    subject: Weak<T>,
    rounds: Weak<Rounds<T>>,
}

impl<T: Send + Sync + 'static> Rounds<T> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { agenda: Mutex::default(), ticks: AtomicI64::new(0) })
    }

    /// Waking it has the subject visited on the next tick.
    pub(crate) fn waker(self: &Arc<Self>, subject: Weak<T>) -> Waker {
        Arc::new(Bell { subject, rounds: Arc::downgrade(self) }).into()
    }

    /// To be called once a [`TICK`]. `visit` gets the subject's waker, and returns when to come again.
    pub(crate) fn tick(&self, visit: impl Fn(&Arc<T>, &Waker) -> Option<Duration>) {
        let now = self.ticks.fetch_add(1, Relaxed);
        let due = self.agenda.lock().take_due(now);
        for bell in due {
            if let Some(delay) = bell.subject.upgrade().and_then(|it| visit(&it, &bell.clone().into())) {
                self.book(bell, now.saturating_add(delay.div_duration_f64(TICK).round() as i64));
            }
        }
    }

    fn book(&self, bell: Arc<Bell<T>>, tick: i64) {
        self.agenda.lock().book(Arc::as_ptr(&bell).addr() as u64, tick, bell);
    }
}

impl<T: Send + Sync + 'static> Wake for Bell<T> {
    fn wake(self: Arc<Self>) {
        if let Some(rounds) = self.rounds.upgrade() {
            rounds.book(self, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_that_are_woken_or_due_are_visited() {
        let (rounds, subjects) = (Rounds::new(), ['a', 'b', 'c'].map(Arc::new));
        let wakers = subjects.each_ref().map(|subject| rounds.waker(Arc::downgrade(subject)));
        let tick = |woken: &str| {
            woken.bytes().for_each(|name| wakers[usize::from(name - b'a')].wake_by_ref());
            let visited = Mutex::new(String::new());
            rounds.tick(|name, _| {
                visited.lock().push(**name);
                (**name == 'a').then_some(3 * TICK)
            });
            visited.into_inner()
        };
        let visited = ["a", "bb", "", "", "", "a", "", "", ""].map(tick);
        assert_eq!(visited, ["a", "b", "", "a", "", "a", "", "", "a"]);
    }
}
