//! What a running script needs from the server.

use std::borrow::Cow;

use crate::LuaReply;

/// The host wants the run ended, and remembers why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallError {
    /// The full text, code first. `redis.call` raises it, and `redis.pcall` returns it.
    Reply(Cow<'static, [u8]>),
    Stop,
}

impl From<Stop> for CallError {
    fn from(_: Stop) -> Self {
        Self::Stop
    }
}

/// `call` and `poll` may suspend the stack that they are called on, and run other states meanwhile.
pub trait Host {
    /// Runs a command. `args` is never empty. On an error, whatever was written to `out` is dropped.
    fn call(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError>;

    /// Called after every few tens of microseconds of work, and so never for a short script.
    fn poll(&mut self, heap_bytes: usize) -> Result<(), Stop>;

    /// The size of the run's undo and journal records, which counts toward its quota.
    fn pending_bytes(&self) -> usize;

    /// `level` goes from 0 for debugging to 3 for a warning.
    fn log(&mut self, level: u8, message: &[u8]);

    /// Hears, as a run ends, that it has seen a clock, an address, the heap or the order of a hash table.
    fn note_unrepeatable(&mut self) {}

    fn replicate_commands(&mut self) -> bool;

    /// Bit 0 of `flags` stands for the journal, and bit 1 for replicas.
    fn set_repl(&mut self, flags: u8) -> Result<(), CallError>;

    /// Whether the caller may run this command.
    fn acl_check(&mut self, args: &[&[u8]]) -> Result<bool, CallError>;
}

/// A host with no server, for code that can reach no command, such as a library as it loads. It drops what is
/// logged, and its function answers the polls.
pub struct Detached<F>(pub F);

impl<F: FnMut() -> Result<(), Stop>> Host for Detached<F> {
    fn call(&mut self, _: &[&[u8]], _: &mut LuaReply) -> Result<(), CallError> {
        Err(CallError::Stop)
    }

    fn poll(&mut self, _: usize) -> Result<(), Stop> {
        self.0()
    }

    fn pending_bytes(&self) -> usize {
        0
    }

    fn log(&mut self, _: u8, _: &[u8]) {}

    fn replicate_commands(&mut self) -> bool {
        true
    }

    fn set_repl(&mut self, _: u8) -> Result<(), CallError> {
        Err(CallError::Stop)
    }

    fn acl_check(&mut self, _: &[&[u8]]) -> Result<bool, CallError> {
        Err(CallError::Stop)
    }
}
