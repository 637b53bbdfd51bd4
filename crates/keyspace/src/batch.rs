//! Commands from a primary, as replication hands them to the engine.

use resp::Args;

#[derive(Clone, Copy, Debug)]
pub struct Placing {
    pub database: u8,
    /// The data may be shown as it is after this command.
    pub ends_transaction: bool,
}

/// Whole transactions. Its methods are called while every slice is held.
pub trait Batch: Send + 'static {
    /// Whether the tenant still follows the primary that sent it.
    fn is_current(&self) -> bool;

    /// Puts into `args` the command that comes `ahead` after those confirmed, or nothing if it has no effect.
    fn command<'a>(&'a self, ahead: usize, args: &mut Args<'a>) -> Option<Placing>;

    /// Hears that this many more commands are committed.
    fn confirm(&mut self, count: usize);
}

/// Why some of a batch has not been applied.
#[derive(Debug)]
pub enum Trouble {
    /// It may be tried again.
    Refused(String),
    /// It cannot be repeated here, so only a full copy helps.
    Diverged(String),
}
