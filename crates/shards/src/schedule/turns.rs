//! Shares one thread among tenants by weight, however many connections or scripts each has.
//!
//! A tenant runs at once while it has credit, and pays for the time it takes. Without credit its
//! tasks line up. The dispenser then polls for I/O, and gives a time slice of credit to the waiting
//! tenant that has had the least for its weight. So nobody waits behind much more than one slice.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

pub(crate) const TIME_SLICE: Duration = Duration::from_micros(250);
const SLICE_NANOS: i64 = TIME_SLICE.as_nanos() as i64;
/// Resting earns a head start. A busy tenant with few connections has gaps between its requests, which
/// it must be able to make up for, but a long rest must not buy it the thread for long.
const MAX_HEAD_START_NANOS: u64 = 64 * SLICE_NANOS as u64;

/// The thread counts as shared for this many turns after one has gone to another tenant than the last.
const SHARED_TURNS: u32 = 1024;
/// About what the kernel takes to read a connection's requests and to send their replies, and the bytes of reply
/// that it copies in a nanosecond. This is known in advance, where a measurement would come after the turn.
const ROUND_TRIP_NANOS: u64 = 5000;
const BYTES_PER_NANO: usize = 2;

thread_local! {
    /// How often the thread has run out of work.
    static IDLE_SPELLS: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn transfer_nanos(bytes: usize) -> u64 {
    (bytes / BYTES_PER_NANO) as u64
}

/// A thread with nothing to do has no debts to collect.
pub(crate) fn note_idle() {
    IDLE_SPELLS.set(IDLE_SPELLS.get() + 1);
}

/// One tenant's standing on one thread.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) weight: Cell<u32>,
    credit_nanos: Cell<i64>,
    idle_spells_seen: Cell<u64>,
    /// All the credit that it has had, divided by its weight.
    virtual_time: Cell<u64>,
    waiting: RefCell<VecDeque<oneshot::Sender<()>>>,
    is_in_line: Cell<bool>,
}

impl Account {
    /// Whether a task may run now, without a [turn](Turns::wait).
    #[inline]
    pub(crate) fn may_run(&self) -> bool {
        if self.idle_spells_seen.replace(IDLE_SPELLS.get()) != IDLE_SPELLS.get() {
            self.credit_nanos.set(SLICE_NANOS);
        }
        self.credit_nanos.get() > 0 && !self.is_in_line.get()
    }

    #[inline]
    pub(crate) fn charge(&self, nanos: u64) {
        // The thread may have been preempted meanwhile, so one run's debt is capped.
        self.credit_nanos.update(|credit| credit - nanos.min(8 * SLICE_NANOS as u64) as i64);
    }
}

#[derive(Default)]
pub(crate) struct Turns {
    /// By virtual time, then by arrival.
    line: RefCell<BTreeMap<(u64, u64), Rc<Account>>>,
    arrivals: Cell<u64>,
    virtual_time: Cell<u64>,
    arrival: Notify,
    shared_turns_left: Cell<u32>,
    last_served: RefCell<Weak<Account>>,
    /// While a tenant's tasks are being let through: those that wait for the last of them.
    round: RefCell<Option<Vec<Waker>>>,
}

impl Turns {
    pub(crate) async fn wait(&self, account: &Rc<Account>) {
        let (sender, turn) = oneshot::channel();
        account.waiting.borrow_mut().push_back(sender);
        if !account.is_in_line.replace(true) {
            self.line_up(account.clone());
        }
        _ = turn.await;
    }

    /// Whether any task waits for a turn.
    #[inline]
    pub(crate) fn has_line(&self) -> bool {
        !self.line.borrow().is_empty() || self.round.borrow().is_some()
    }

    /// Has a tenant pay for one exchange with a client, if that takes time from another.
    #[inline]
    pub(crate) fn charge_round_trip(&self, account: impl FnOnce() -> Rc<Account>, reply_bytes: usize) {
        if self.shared_turns_left.get() > 0 {
            account().charge(ROUND_TRIP_NANOS + transfer_nanos(reply_bytes));
        }
    }

    fn line_up(&self, account: Rc<Account>) {
        let earliest = self.virtual_time.get().saturating_sub(MAX_HEAD_START_NANOS);
        account.virtual_time.update(|time| time.max(earliest));
        self.arrivals.update(|count| count + 1);
        self.line.borrow_mut().insert((account.virtual_time.get(), self.arrivals.get()), account);
        self.arrival.notify_one();
    }

    pub(crate) async fn dispense(&self) {
        loop {
            if self.line.borrow().is_empty() {
                self.arrival.notified().await;
            }
            tokio::task::yield_now().await;
            let Some(account) = self.credit_neediest() else { continue };
            self.round.replace(Some(Vec::new()));
            while account.credit_nanos.get() > 0 {
                let Some(task) = account.waiting.borrow_mut().pop_front() else { break };
                _ = task.send(());
                pause_once(Waker::wake_by_ref).await;
            }
            self.round.take().into_iter().flatten().for_each(Waker::wake);
            if account.waiting.borrow().is_empty() {
                account.is_in_line.set(false);
            } else {
                self.line_up(account);
            }
        }
    }

    /// Lets the other tasks that can run now go first.
    pub(crate) async fn end_of_round(&self) {
        pause_once(|waker| match &mut *self.round.borrow_mut() {
            Some(round) => round.push(waker.clone()),
            None => waker.wake_by_ref(),
        })
        .await;
    }

    fn credit_neediest(&self) -> Option<Rc<Account>> {
        loop {
            let ((time, _), account) = self.line.borrow_mut().pop_first()?;
            self.virtual_time.update(|latest| latest.max(time));
            let is_same = self.last_served.replace(Rc::downgrade(&account)).as_ptr() == Rc::as_ptr(&account);
            self.shared_turns_left.update(|left| if is_same { left.saturating_sub(1) } else { SHARED_TURNS });
            account.virtual_time.set(time + SLICE_NANOS as u64 / u64::from(account.weight.get().max(1)));
            account.credit_nanos.update(|credit| credit.min(0) + SLICE_NANOS);
            if account.credit_nanos.get() > 0 {
                return Some(account);
            }
            self.line_up(account);
        }
    }
}

/// Returns to the run queue, until `arrange` has the task woken. Unlike `yield_now`, it makes no system call.
async fn pause_once(arrange: impl FnOnce(&Waker)) {
    let mut arrange = Some(arrange);
    poll_fn(|context| {
        arrange.take().map(|arrange| arrange(context.waker())).map_or(Poll::Ready(()), |()| Poll::Pending)
    })
    .await;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(weight: u32) -> Rc<Account> {
        Rc::new(Account { weight: weight.into(), ..Account::default() })
    }

    #[test]
    fn time_follows_the_weights_with_round_trips_counted() {
        let (turns, chatty, quiet) = (Turns::default(), account(1), account(3));
        [&chatty, &quiet].into_iter().for_each(|account| turns.line_up(account.clone()));
        let mut nanos = [0; 2];
        for _ in 0..4000 {
            let account = turns.credit_neediest().unwrap();
            account.charge(SLICE_NANOS as u64);
            let trips = if Rc::ptr_eq(&account, &chatty) { 200 } else { 0 };
            (0..trips).for_each(|_| turns.charge_round_trip(|| account.clone(), 0));
            nanos[usize::from(trips == 0)] += SLICE_NANOS as u64 + trips * ROUND_TRIP_NANOS;
            turns.line_up(account);
        }
        assert_eq!((nanos[1] as f64 / nanos[0] as f64 * 10.0).round(), 30.0);
    }
}
