//! What a blocking command waits for.
//!
//! Its handler only ever tries once. If there is nothing to take, it says so with a [`Block`], and is
//! run again when one of the keys has changed. In a script or a transaction it times out at once.

use std::ops::Range;

use keyspace::Kind;

use crate::error::CommandError;
use crate::parse::parse_f64;

#[derive(Debug, PartialEq)]
pub struct Block {
    /// Zero waits for ever.
    pub timeout_ms: u64,
    /// The indexes of the arguments whose keys are waited on.
    pub keys: Range<usize>,
    /// Only a value of this type is worth another try.
    pub kind: Kind,
    /// A key that is deleted or takes another type is worth a try too, since that is an error.
    pub wakes_on_removal: bool,
    /// It moves what it takes to another key. In a script or a transaction it then gives a null, where
    /// the others give a null array.
    pub moves: bool,
    /// The arguments to try again with, if they are not the same: `$` must keep its first meaning.
    pub retry_args: Option<Vec<Vec<u8>>>,
}

impl Block {
    pub(crate) fn on(keys: Range<usize>, kind: Kind, timeout_ms: u64) -> Self {
        Self { timeout_ms, keys, kind, wakes_on_removal: false, moves: false, retry_args: None }
    }

    /// Reads a timeout in seconds, which may have a fraction.
    pub(crate) fn parse_timeout_ms(seconds: &[u8], now_ms: i64) -> Result<u64, CommandError> {
        let seconds = parse_f64(seconds).map_err(|_| "ERR timeout is not a float or out of range")?;
        let timeout_ms = (seconds * 1000.0).ceil();
        if timeout_ms < 0.0 {
            return Err("ERR timeout is negative".into());
        }
        (timeout_ms as i64).checked_add(now_ms.max(1)).ok_or("ERR timeout is out of range")?;
        Ok(timeout_ms as u64)
    }
}

impl From<Block> for CommandError {
    fn from(block: Block) -> Self {
        Self::WouldBlock(Box::new(block))
    }
}
