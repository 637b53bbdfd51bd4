//! The numbers of the format: versions, the byte that starts each item, and the tags of lengths.

/// The two lines of versions, which give different meanings to some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    /// `None` for a version newer than we know.
    pub(super) fn of(version: u16) -> Option<Self> {
        match version {
            ..=14 => Some(Self::Redis),
            80 => Some(Self::Valkey),
            _ => None,
        }
    }
}

pub(super) const STRING: u8 = 0;
pub(super) const LIST: u8 = 1;
pub(super) const SET: u8 = 2;
pub(super) const ZSET_TEXT_SCORES: u8 = 3;
pub(super) const HASH: u8 = 4;
pub(super) const ZSET: u8 = 5;
pub(super) const MODULE: u8 = 7;
pub(super) const HASH_ZIPMAP: u8 = 9;
pub(super) const LIST_ZIPLIST: u8 = 10;
pub(super) const SET_INTSET: u8 = 11;
pub(super) const ZSET_ZIPLIST: u8 = 12;
pub(super) const HASH_ZIPLIST: u8 = 13;
pub(super) const LIST_ZIPLISTS: u8 = 14;
pub(super) const STREAM_1: u8 = 15;
pub(super) const HASH_LISTPACK: u8 = 16;
pub(super) const ZSET_LISTPACK: u8 = 17;
pub(super) const LIST_NODES: u8 = 18;
/// Adds the counters behind a group's lag.
pub(super) const STREAM_2: u8 = 19;
pub(super) const SET_LISTPACK: u8 = 20;
/// Adds when each consumer was last active.
pub(super) const STREAM_3: u8 = 21;
pub(super) const VALKEY_TIMED_HASH: u8 = 22;
pub(super) const TIMED_HASH: u8 = 24;
pub(super) const TIMED_HASH_LISTPACK: u8 = 25;
/// Adds what idempotent producers have sent.
pub(super) const STREAM_4: u8 = 26;
/// Adds pending entries that belong to no consumer.
pub(super) const STREAM_5: u8 = 27;
pub(super) const ARRAY: u8 = 28;

pub(super) const VALKEY_SLOT_IMPORT: u8 = 243;
pub(super) const KEY_METADATA: u8 = 243;
pub(super) const SLOT_SIZES: u8 = 244;
pub(super) const LIBRARY: u8 = 245;
pub(super) const PRERELEASE_FUNCTION: u8 = 246;
pub(super) const MODULE_AUX: u8 = 247;
pub(super) const IDLE_SECONDS: u8 = 248;
pub(super) const FREQUENCY: u8 = 249;
pub(super) const AUX: u8 = 250;
pub(super) const DATABASE_SIZES: u8 = 251;
pub(super) const DEADLINE_MS: u8 = 252;
pub(super) const DEADLINE_SECONDS: u8 = 253;
pub(super) const SELECT: u8 = 254;
pub(super) const END: u8 = 255;

/// The name of the aux field that holds a script.
pub(super) const SCRIPT_FIELD: &[u8] = b"lua";

/// Tags below this are a whole length. From here on they hold the high bits of one, and a byte follows.
pub(super) const LENGTH_14: u8 = 0x40;
pub(super) const LENGTH_32: u8 = 0x80;
pub(super) const LENGTH_64: u8 = 0x81;
/// In place of a string's length: the string is an integer, or is compressed.
pub(super) const INTEGER_8: u8 = 0xc0;
pub(super) const INTEGER_16: u8 = 0xc1;
pub(super) const INTEGER_32: u8 = 0xc2;
pub(super) const COMPRESSED: u8 = 0xc3;
