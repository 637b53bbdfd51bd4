//! Checks the slice lock under every interleaving of a few threads. Loom reports a lost wake-up as a
//! deadlock, and two holders at once as a race on the value.

#[path = "../src/schedule/lock.rs"]
mod lock;

mod sync {
    pub use loom::sync::Mutex;
    pub use loom::sync::atomic::AtomicU32;
}

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use lock::{Obstacle, SliceLock};
use loom::cell::Cell;
use loom::future::block_on;
use loom::thread::{self, JoinHandle};

type Lock = SliceLock<Cell<u32>>;

fn model(body: impl Fn(Arc<Lock>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || body(new_lock()));
}

fn new_lock() -> Arc<Lock> {
    let lock = Lock::default();
    lock.release(lock.try_borrow().unwrap());
    Arc::new(lock)
}

fn spawn<T: 'static>(lock: &Arc<Lock>, body: impl FnOnce(&Lock) -> T + 'static) -> JoinHandle<T> {
    let lock = lock.clone();
    thread::spawn(move || body(&lock))
}

fn add_one(lock: &Lock, value: Box<Cell<u32>>) {
    value.set(value.get() + 1);
    lock.release(value);
}

fn wait_and_add_one(lock: &Lock) {
    add_one(lock, block_on(lock.acquire(Obstacle::Busy)).unwrap());
}

fn join_line(place: std::pin::Pin<&mut impl Future>) {
    assert!(place.poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

/// The value, which must be free to borrow.
fn total(lock: &Lock) -> u32 {
    assert!(!lock.is_busy() && !lock.is_suspended() && !lock.is_waited_for());
    lock.try_borrow().unwrap().get()
}

#[test]
fn borrowers_and_waiters_exclude_each_other() {
    model(|lock| {
        let waiter = spawn(&lock, wait_and_add_one);
        let borrower = spawn(&lock, |lock| lock.try_borrow().map(|value| add_one(lock, value)).is_ok());
        wait_and_add_one(&lock);
        waiter.join().unwrap();
        let has_borrowed = borrower.join().unwrap();
        assert_eq!(total(&lock), 2 + u32::from(has_borrowed));
    });
}

#[test]
fn a_release_hands_over_to_the_first_in_line() {
    model(|lock| {
        let held = lock.try_borrow().unwrap();
        let mut first = Box::pin(lock.acquire(Obstacle::Busy));
        join_line(first.as_mut());
        let second = spawn(&lock, wait_and_add_one);
        lock.release(held);
        assert!(lock.try_seize().is_err());
        let value = block_on(first).unwrap();
        assert_eq!(value.get(), 0);
        add_one(&lock, value);
        second.join().unwrap();
        assert_eq!(total(&lock), 2);
    });
}

#[test]
fn a_cancelled_waiter_passes_its_place_on() {
    model(|lock| {
        let held = lock.try_borrow().unwrap();
        let (holder, second);
        {
            let mut first = pin!(lock.acquire(Obstacle::Busy));
            join_line(first.as_mut());
            holder = spawn(&lock, |lock| add_one(lock, held));
            second = spawn(&lock, wait_and_add_one);
        }
        holder.join().unwrap();
        second.join().unwrap();
        assert_eq!(total(&lock), 2);
    });
}

#[test]
fn a_waiter_gives_up_on_a_holder_that_is_suspended_or_busy() {
    for limit in [Obstacle::Suspended, Obstacle::Busy] {
        model(move |lock| {
            let held = lock.try_borrow().unwrap();
            let waiter = spawn(&lock, move |lock| block_on(lock.acquire(limit)).err());
            lock.mark_suspended();
            lock.set_busy(limit == Obstacle::Busy);
            assert_eq!(waiter.join().unwrap(), Some(limit));
            lock.release(held);
            assert_eq!(total(&lock), 0);
        });
    }
}

#[test]
fn giving_up_as_the_holder_lets_go_strands_nobody() {
    model(|lock| {
        let held = lock.try_borrow().unwrap();
        let hasty = spawn(&lock, |lock| {
            block_on(lock.acquire(Obstacle::Suspended)).map(|value| add_one(lock, value)).is_ok()
        });
        let patient = spawn(&lock, wait_and_add_one);
        lock.mark_suspended();
        lock.release(held);
        patient.join().unwrap();
        let has_added = hasty.join().unwrap();
        assert_eq!(total(&lock), 1 + u32::from(has_added));
    });
}

#[test]
fn a_queued_job_keeps_borrowers_out() {
    model(|lock| {
        lock.job_queued();
        assert_eq!(lock.queued_jobs(), 1);
        let borrower = spawn(&lock, |lock| lock.try_borrow().map(|value| add_one(lock, value)).is_ok());
        let value = lock.try_seize().unwrap();
        lock.job_started();
        assert_eq!(value.get(), 0);
        add_one(&lock, value);
        let has_borrowed = borrower.join().unwrap();
        assert_eq!(total(&lock), 1 + u32::from(has_borrowed));
    });
}

#[test]
fn waiting_in_ascending_order_cannot_deadlock() {
    fn take_both(low: &Lock, high: &Lock) {
        let first = block_on(low.acquire(Obstacle::Busy)).unwrap();
        wait_and_add_one(high);
        add_one(low, first);
    }
    model(|low| {
        let high = new_lock();
        let other_high = high.clone();
        // Holding the higher one, it may only try for the lower, and starts again if that fails.
        let downward = spawn(&low, move |low| {
            let first = block_on(other_high.acquire(Obstacle::Busy)).unwrap();
            if low.try_seize().map(|value| add_one(low, value)).is_ok() {
                return add_one(&other_high, first);
            }
            other_high.release(first);
            take_both(low, &other_high);
        });
        take_both(&low, &high);
        downward.join().unwrap();
        assert_eq!((total(&low), total(&high)), (2, 2));
    });
}
