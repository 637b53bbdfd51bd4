//! An executor's clock, and the suspension of the request that it runs.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use keyspace::{Pacer, SliceSet};

use crate::clock::{Moment, Stopwatch};
use crate::schedule::fiber;
use crate::schedule::turns::TIME_SLICE;
use crate::scripts::Warden;

/// How far the clock may be ahead. No client's round trip is this quick, so none can see it go back.
const MAX_LEAD: Duration = Duration::from_micros(8);

/// The present time slice, as seen from on the fiber and off it.
#[derive(Default)]
pub(crate) struct Turn {
    /// The last reading of the clock.
    pub(super) now: Cell<Moment>,
    stopwatch: Cell<Stopwatch>,
    /// When the running request began or was last resumed. It is suspended a time slice after this.
    pub(super) running_since: Cell<Moment>,
    pub(super) held: Cell<SliceSet>,
    pub(super) suspensions: Cell<u32>,
    /// What must happen before the suspended request is resumed.
    pub(super) awaited: Cell<Option<Pin<Box<dyn Future<Output = ()>>>>>,
    pub(crate) warden: Warden,
}

impl Turn {
    #[inline]
    pub(crate) fn now(&self) -> Moment {
        self.now.get()
    }

    #[inline]
    pub(crate) fn read_clock(&self) -> Moment {
        self.now.update(|now| now.max(self.stopwatch.get().read()));
        self.now.get()
    }

    /// Moves on to the next microsecond, a little ahead of time if need be.
    pub(crate) fn skip_microsecond(&self) -> Moment {
        let next = Moment { nanos: (self.now().nanos + 1).next_multiple_of(1000) };
        while self.stopwatch.get().read() + MAX_LEAD < next {
            std::hint::spin_loop();
        }
        self.now.set(next);
        next
    }

    /// Starts a time slice.
    pub(super) fn start(&self) -> Moment {
        self.stopwatch.set(Stopwatch::start());
        self.now.update(|now| now.max(self.stopwatch.get().started));
        self.now.get()
    }

    #[inline]
    pub(crate) fn suspensions(&self) -> u32 {
        self.suspensions.get()
    }

    /// Suspends the running request, with its slices, until `future` is ready.
    pub(crate) fn wait_for<T: 'static>(&self, future: impl Future<Output = T> + 'static) -> T {
        let outcome = Rc::new(Cell::new(None));
        let slot = outcome.clone();
        self.awaited.set(Some(Box::pin(async move { slot.set(Some(future.await)) })));
        fiber::suspend();
        outcome.take().expect("it is resumed only after the wait")
    }

    pub(crate) fn is_used_up(&self) -> bool {
        self.read_clock() >= self.running_since.get() + TIME_SLICE
    }
}

impl Pacer for Turn {
    fn give_way(&self) {
        if self.is_used_up() {
            fiber::suspend();
        }
    }

    fn is_called_off(&self) -> bool {
        self.warden.is_called_off.get()
    }
}
