//! Sorted sets: packed while they are small, and then a member table beside an order-statistic tree.
//!
//! Every kind of range is first turned into a range of ranks, which is then read or removed.

mod indexed;
mod order;
mod read;
mod small;
mod tree;
mod write;

pub(crate) use indexed::Indexed;
pub use order::{Cut, Scored};
pub use read::ZsetRef;
pub use write::{Rescored, ZsetMut};

#[cfg(test)]
mod tests;
