//! Streams: nodes of entries, then counters, then consumer groups.
//!
//! A node is the identifier that its entries count from, and a listpack:
//!
//! ```text
//! live count | deleted count | name count | names | 0 | entry*
//! entry: flags | ms - node's | seq - node's | values, or field count and fields | how many elements that was
//! ```

mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;

const DELETED: i64 = 1;
/// The entry has the names that its node lists.
const SHARES_NAMES: i64 = 2;

/// Stands for a count or a time that is not known.
const UNKNOWN: i64 = -1;
