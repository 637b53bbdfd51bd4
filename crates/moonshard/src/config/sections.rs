//! How settings are presented in `--help` and in the manual.

use super::{Config, Setting, settings};

/// The setting that opens each section of the table.
const SECTIONS: [(&str, &str); 10] = [
    ("bind", "Daemon"),
    ("proxy-protocol-from", "Load balancers"),
    ("tls-port", "TLS"),
    ("cpu-weight", "Quotas"),
    ("lua-time-limit", "Scripts"),
    ("maxmemory", "Data and its logs"),
    ("appendonly", "Persistence"),
    ("replicaof", "Replication"),
    ("proto-max-bulk-len", "Sizes of requests and replies"),
    ("hash-max-listpack-entries", "Encodings"),
];

impl Setting {
    pub fn section(&self) -> &'static str {
        let earlier = settings().iter().rev().skip_while(|setting| setting.name != self.name);
        let mut openers =
            earlier.filter_map(|setting| SECTIONS.iter().find(|(first, _)| *first == setting.name));
        openers.next().expect("the first setting opens a section").1
    }

    /// Its default, as a person would write it, unless that depends on the machine.
    pub fn usual_value(&self) -> Option<String> {
        let (mut config, is_usual) = (Config::default(), !matches!(self.name, "shards" | "daemon-maxmemory"));
        let value = is_usual.then(|| self.get(&config))?;
        let bytes = value.parse::<u64>().unwrap_or(0);
        let with_unit = [(30, "gb"), (20, "mb"), (10, "kb")]
            .into_iter()
            .find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift)
            .map(|(shift, unit)| format!("{}{unit}", bytes >> shift));
        Some(with_unit.filter(|text| self.set(&mut config, text).is_ok()).unwrap_or(value))
    }
}
