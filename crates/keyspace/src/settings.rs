//! The settings that shape stored data. Names and defaults are Redis's.

use crate::{Events, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    /// A number of elements or, from -1 to -5, 4 to 64 KB.
    pub list_max_listpack_size: i64,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_entries: usize,
    pub stream_node_max_bytes: usize,
    pub hll_sparse_max_bytes: usize,
    /// The longest string.
    pub proto_max_bulk_len: usize,
    pub notify_keyspace_events: Events,
    pub maxmemory_policy: Policy,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            hll_sparse_max_bytes: 3000,
            proto_max_bulk_len: 512 << 20,
            notify_keyspace_events: Events::empty(),
            maxmemory_policy: Policy::NoEviction,
        }
    }
}
