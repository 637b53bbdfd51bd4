//! The sizes at which values change to their large encodings.

use crate::Endpoint;

/// Each setting, its default, and a value that a few random commands pass.
const SETTINGS: [(&str, i64, i64); 11] = [
    ("hash-max-listpack-entries", 512, 3),
    ("hash-max-listpack-value", 64, 8),
    ("list-max-listpack-size", -2, 3),
    ("set-max-intset-entries", 512, 4),
    ("set-max-listpack-entries", 128, 3),
    ("set-max-listpack-value", 64, 8),
    ("zset-max-listpack-entries", 128, 3),
    ("zset-max-listpack-value", 64, 8),
    ("stream-node-max-entries", 100, 3),
    ("stream-node-max-bytes", 4096, 4096),
    ("hll-sparse-max-bytes", 3000, 60),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thresholds {
    Default,
    Tiny,
}

impl Thresholds {
    pub const ALL: [Self; 2] = [Self::Default, Self::Tiny];

    pub fn apply(self, endpoint: &mut impl Endpoint) {
        for (name, default, tiny) in SETTINGS {
            let value = if self == Self::Tiny { tiny } else { default };
            assert_eq!(endpoint.ask(&format!("CONFIG SET {name} {value}")), "+OK", "{name}");
        }
    }
}
