//! Decides on which thread, and when, a request runs.

pub(crate) mod fiber;
pub(crate) mod inbox;
pub(crate) mod lane;
pub(crate) mod lock;
pub(crate) mod turns;
pub(crate) mod width;

/// What the lock is built from. The model-checking test builds it from loom's instead.
mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::AtomicU32;
}
