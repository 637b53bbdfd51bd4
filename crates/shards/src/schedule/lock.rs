//! The lock on one slice: one atomic operation when it is free, first come first served when not.
//!
//! Invariant: whoever set `HELD`, or was granted the lock by its last holder, is the only one to have
//! the value. `WAITED` is set while anybody is in the queue, so no release can miss a waiter.

use std::collections::VecDeque;
use std::ops::DerefMut;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Waker};

use crossbeam_utils::atomic::AtomicCell;

use super::sync::{AtomicU32, Mutex};

const HELD: u32 = 1;
const WAITED: u32 = 1 << 1;
const SUSPENDED: u32 = 1 << 2;
const BUSY: u32 = 1 << 3;
/// The bits from here up count the jobs in the owner's inbox.
const ONE_QUEUED: u32 = 1 << 4;

/// What stands between a thread and a slice, from the briefest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// Somebody is running on it this instant.
    Running,
    /// Others have come first.
    Queue,
    /// Its holder has outlasted a time slice.
    Suspended,
    /// Its holder is a script that has outlasted `lua-time-limit`.
    Busy,
}

impl Obstacle {
    fn of(state: u32) -> Self {
        match state {
            HELD => Self::Running,
            _ if state & BUSY != 0 => Self::Busy,
            _ if state & SUSPENDED != 0 => Self::Suspended,
            _ => Self::Queue,
        }
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(u64, Waker)>,
    granted: Option<u64>,
    next_ticket: u64,
}

#[derive(Default)]
pub(crate) struct SliceLock<T> {
    state: AtomicU32,
    /// The first holder makes the value, so a slice that is never used takes no memory.
    has_been_held: AtomicBool,
    value: AtomicCell<Option<Box<T>>>,
    /// Made when somebody first waits.
    queue: OnceLock<Box<Mutex<Queue>>>,
}

impl<T: Default> SliceLock<T> {
    fn queue(&self) -> impl DerefMut<Target = Queue> {
        self.queue.get_or_init(Box::default).lock().expect("nothing panics under this lock")
    }

    /// Takes the value if it is free and nothing is queued for it.
    #[inline]
    pub(crate) fn try_borrow(&self) -> Result<Box<T>, Obstacle> {
        self.try_take_if(|state| state == 0)
    }

    /// Takes the value if it is free, ahead of the jobs in the inbox.
    pub(crate) fn try_seize(&self) -> Result<Box<T>, Obstacle> {
        self.try_take_if(|state| state & HELD == 0)
    }

    #[inline]
    fn try_take_if(&self, may_take: impl Fn(u32) -> bool) -> Result<Box<T>, Obstacle> {
        let taken =
            self.state.fetch_update(Acquire, Relaxed, |state| may_take(state).then_some(state | HELD));
        taken.map(|_| self.take_value()).map_err(Obstacle::of)
    }

    #[inline]
    fn take_value(&self) -> Box<T> {
        self.value.take().unwrap_or_else(|| self.first_value())
    }

    #[cold]
    fn first_value(&self) -> Box<T> {
        assert!(!self.has_been_held.swap(true, Relaxed), "the lock has one holder at a time");
        Box::default()
    }

    /// Waits in line for the value, unless or until the obstacle is `limit` or worse.
    pub(crate) fn acquire(&self, limit: Obstacle) -> Acquiring<'_, T> {
        Acquiring { lock: self, limit, ticket: None }
    }

    #[inline]
    pub(crate) fn release(&self, value: Box<T>) {
        self.value.store(Some(value));
        let free = |state| (state & WAITED == 0).then_some(state & !(HELD | SUSPENDED | BUSY));
        if self.state.fetch_update(Release, Relaxed, free).is_err() {
            self.hand_over();
        }
    }

    #[cold]
    fn hand_over(&self) {
        let mut queue = self.queue();
        let next = queue.waiting.pop_front();
        let unheld = if next.is_none() { HELD } else { 0 };
        let unwaited = if queue.waiting.is_empty() { WAITED } else { 0 };
        self.state.fetch_and(!(unheld | unwaited | SUSPENDED | BUSY), Release);
        queue.granted = next.as_ref().map(|(ticket, _)| *ticket);
        drop(queue);
        if let Some((_, waker)) = next {
            waker.wake();
        }
    }

    /// The holder says that it is suspended, so that waiters may give up.
    pub(crate) fn mark_suspended(&self) {
        self.mark(SUSPENDED);
    }

    pub(crate) fn set_busy(&self, is_busy: bool) {
        if is_busy {
            self.mark(BUSY);
        } else {
            self.state.fetch_and(!BUSY, Relaxed);
        }
    }

    fn mark(&self, flag: u32) {
        let old = self.state.fetch_or(flag, Relaxed);
        if old & flag == 0 && old & WAITED != 0 {
            let queue = self.queue();
            queue.waiting.iter().for_each(|(_, waker)| waker.wake_by_ref());
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.state.load(Relaxed) & BUSY != 0
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.state.load(Relaxed) & SUSPENDED != 0
    }

    pub(crate) fn is_waited_for(&self) -> bool {
        self.state.load(Relaxed) & WAITED != 0
    }

    pub(crate) fn queued_jobs(&self) -> usize {
        (self.state.load(Relaxed) / ONE_QUEUED) as usize
    }

    /// Counts a job into the owner's inbox. Nobody borrows the slice until it is counted out.
    pub(crate) fn job_queued(&self) {
        self.state.fetch_add(ONE_QUEUED, Relaxed);
    }

    pub(crate) fn job_started(&self) {
        self.state.fetch_sub(ONE_QUEUED, Relaxed);
    }
}

/// A place in line. Dropping it gives the place up.
pub(crate) struct Acquiring<'a, T: Default> {
    lock: &'a SliceLock<T>,
    limit: Obstacle,
    ticket: Option<u64>,
}

impl<T: Default> Future for Acquiring<'_, T> {
    type Output = Result<Box<T>, Obstacle>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let lock = self.lock;
        let mut queue = lock.queue();
        let state = match self.ticket {
            None => {
                let join = |state| Some(state | if state & HELD == 0 { HELD } else { WAITED });
                let (Ok(state) | Err(state)) = lock.state.fetch_update(Acquire, Relaxed, join);
                if state & HELD == 0 {
                    return Poll::Ready(Ok(lock.take_value()));
                }
                let ticket = *self.ticket.insert(queue.next_ticket);
                queue.next_ticket += 1;
                queue.waiting.push_back((ticket, context.waker().clone()));
                state
            }
            ticket if queue.granted == ticket => {
                (queue.granted, self.ticket) = (None, None);
                return Poll::Ready(Ok(lock.take_value()));
            }
            ticket => {
                let mine = queue.waiting.iter_mut().filter(|(waiting, _)| Some(*waiting) == ticket);
                mine.for_each(|(_, waker)| waker.clone_from(context.waker()));
                lock.state.load(Relaxed)
            }
        };
        match Obstacle::of(state) {
            obstacle if obstacle >= self.limit => Poll::Ready(Err(obstacle)),
            _ => Poll::Pending,
        }
    }
}

impl<T: Default> Drop for Acquiring<'_, T> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let mut queue = self.lock.queue();
        queue.waiting.retain(|(waiting, _)| *waiting != ticket);
        if queue.granted == Some(ticket) {
            drop(queue);
            self.lock.hand_over();
        }
    }
}
