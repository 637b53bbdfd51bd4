//! How each kind of value is read and shown.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use replication::Address;
use shards::OutputLimit;
use storage::SyncPolicy;
use tracing::level_filters::LevelFilter;

use super::{Config, LogFormat};
use crate::transport::tls::ClientAuth;

pub(super) trait Syntax<T> {
    fn read(&self, text: &str) -> Result<T, String>;
    fn show(&self, value: &T) -> String;
}

/// Whatever the type itself reads and shows.
pub(super) struct Plain;

impl<T: FromStr<Err: Display> + Display> Syntax<T> for Plain {
    fn read(&self, text: &str) -> Result<T, String> {
        text.parse().map_err(|error: T::Err| error.to_string())
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

pub(super) struct Integer(pub RangeInclusive<i64>);

impl<T: TryFrom<i64> + Display> Syntax<T> for Integer {
    fn read(&self, text: &str) -> Result<T, String> {
        within(text.trim().parse().map_err(|_| "argument couldn't be parsed into an integer")?, &self.0)
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

fn within<T: TryFrom<i64>>(number: i64, range: &RangeInclusive<i64>) -> Result<T, String> {
    let value = T::try_from(number).ok().filter(|_| range.contains(&number));
    value.ok_or_else(|| format!("argument must be between {} and {} inclusive", range.start(), range.end()))
}

/// Bytes, with Redis's units: `1k` is 1,000 and `1kb` is 1,024.
pub(super) struct Memory(pub RangeInclusive<i64>);

impl Syntax<usize> for Memory {
    fn read(&self, text: &str) -> Result<usize, String> {
        const UNITS: [(&str, i64); 8] = [
            ("", 1),
            ("b", 1),
            ("k", 1000),
            ("kb", 1 << 10),
            ("m", 1_000_000),
            ("mb", 1 << 20),
            ("g", 1_000_000_000),
            ("gb", 1 << 30),
        ];
        let text = text.trim();
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()));
        let bytes = unit.and_then(|(_, size)| digits.parse::<i64>().ok()?.checked_mul(*size));
        within(bytes.ok_or("argument must be a memory value, such as 256mb")?, &self.0)
    }

    fn show(&self, bytes: &usize) -> String {
        bytes.to_string()
    }
}

/// One of a few words.
pub(super) struct Choice<T: 'static>(&'static [(&'static str, T)]);

pub(super) const FSYNC: Choice<SyncPolicy> = Choice(&[
    ("everysec", SyncPolicy::EverySecond),
    ("always", SyncPolicy::Always),
    ("no", SyncPolicy::Never),
]);
pub(super) const CLIENT_AUTH: Choice<ClientAuth> =
    Choice(&[("no", ClientAuth::Off), ("yes", ClientAuth::Required), ("optional", ClientAuth::Optional)]);
pub(super) const LOG_FORMAT: Choice<LogFormat> =
    Choice(&[("text", LogFormat::Text), ("json", LogFormat::Json)]);
/// Redis's names for levels.
pub(super) const LEVEL: Choice<LevelFilter> = Choice(&[
    ("debug", LevelFilter::TRACE),
    ("verbose", LevelFilter::DEBUG),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("nothing", LevelFilter::OFF),
]);

impl<T: Copy + PartialEq> Syntax<T> for Choice<T> {
    fn read(&self, text: &str) -> Result<T, String> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|(name, _)| *name).collect();
            format!("argument(s) must be one of the following: {}", names.join(", "))
        })
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().filter(|(_, named)| named == value).map(|(name, _)| *name).collect()
    }
}

/// A port, or `off`.
pub(super) struct OptionalPort;

impl Syntax<Option<u16>> for OptionalPort {
    fn read(&self, text: &str) -> Result<Option<u16>, String> {
        let is_on = !text.trim().eq_ignore_ascii_case("off");
        is_on.then(|| Integer(0..=u16::MAX.into()).read(text)).transpose()
    }

    fn show(&self, port: &Option<u16>) -> String {
        port.map_or("off".into(), |port| port.to_string())
    }
}

/// Addresses, and networks such as `10.0.0.0/8`.
pub(super) struct Networks;

impl Syntax<Vec<IpNet>> for Networks {
    fn read(&self, text: &str) -> Result<Vec<IpNet>, String> {
        let network = |word: &str| {
            let network = word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| format!("'{word}' is not an IP address or a network such as 10.0.0.0/8"))
        };
        text.split_whitespace().map(network).collect()
    }

    fn show(&self, networks: &Vec<IpNet>) -> String {
        networks.iter().map(IpNet::to_string).collect::<Vec<_>>().join(" ")
    }
}

/// Pairs of seconds and changes, or nothing.
pub(super) struct SavePoints;

impl Syntax<Vec<(u64, u64)>> for SavePoints {
    fn read(&self, text: &str) -> Result<Vec<(u64, u64)>, String> {
        let numbers: Option<Vec<u64>> = text.split_whitespace().map(|word| word.parse().ok()).collect();
        match numbers.as_deref().map(<[u64]>::as_chunks) {
            Some((pairs, [])) if pairs.iter().all(|&[seconds, _]| seconds > 0) => {
                Ok(pairs.iter().map(|&pair| pair.into()).collect())
            }
            _ => Err("Invalid save parameters".into()),
        }
    }

    fn show(&self, points: &Vec<(u64, u64)>) -> String {
        points.iter().map(|(seconds, changes)| format!("{seconds} {changes}")).collect::<Vec<_>>().join(" ")
    }
}

pub(super) struct Switch;

impl Syntax<bool> for Switch {
    fn read(&self, text: &str) -> Result<bool, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "yes" => Ok(true),
            "no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn show(&self, is_on: &bool) -> String {
        if *is_on { "yes" } else { "no" }.into()
    }
}

/// Milliseconds, or a time with a unit such as `60s`.
pub(super) enum Time {
    ShownInMilliseconds,
    ShownWithUnit,
}

impl Syntax<Duration> for Time {
    fn read(&self, text: &str) -> Result<Duration, String> {
        let text = text.trim().to_ascii_lowercase();
        let time = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(&text));
        time.map_err(|_| "argument must be milliseconds, or a time such as 500ms or 60s".into())
    }

    fn show(&self, time: &Duration) -> String {
        match self {
            Self::ShownInMilliseconds => time.as_millis().to_string(),
            Self::ShownWithUnit if time.subsec_nanos() == 0 => format!("{}s", time.as_secs()),
            Self::ShownWithUnit => format!("{}ms", time.as_millis()),
        }
    }
}

pub(super) struct Path;

impl Syntax<PathBuf> for Path {
    fn read(&self, text: &str) -> Result<PathBuf, String> {
        Ok(text.into())
    }

    fn show(&self, path: &PathBuf) -> String {
        path.display().to_string()
    }
}

pub(super) struct RequiredPath;

impl Syntax<PathBuf> for RequiredPath {
    fn read(&self, text: &str) -> Result<PathBuf, String> {
        if text.is_empty() { Err("the path is empty".into()) } else { Path.read(text) }
    }

    fn show(&self, path: &PathBuf) -> String {
        Path.show(path)
    }
}

/// One to listen on.
pub(super) struct LocalAddress;

impl Syntax<IpAddr> for LocalAddress {
    fn read(&self, text: &str) -> Result<IpAddr, String> {
        match text {
            "*" => Ok(Ipv4Addr::UNSPECIFIED.into()),
            "::*" => Ok(Ipv6Addr::UNSPECIFIED.into()),
            "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
            _ => text.parse().map_err(|_| format!("'{text}' is not an IP address")),
        }
    }

    fn show(&self, address: &IpAddr) -> String {
        address.to_string()
    }
}

pub(super) struct Addresses;

impl Syntax<Vec<IpAddr>> for Addresses {
    fn read(&self, text: &str) -> Result<Vec<IpAddr>, String> {
        let addresses =
            text.split_whitespace().map(|word| LocalAddress.read(word)).collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() { Err("at least one address is needed".into()) } else { Ok(addresses) }
    }

    fn show(&self, addresses: &Vec<IpAddr>) -> String {
        addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" ")
    }
}

/// `<class> <hard> <soft> <seconds>`, for any of the classes. Those left out stay as they are.
pub(super) struct OutputLimits;

impl OutputLimits {
    pub(super) fn apply(config: &mut Config, text: &str) -> Result<(), String> {
        const USAGE: &str = "argument must be 'pubsub' or 'replica', then '<hard> <soft> <seconds>'; other clients get back-pressure";
        let words: Vec<_> = text.split_whitespace().collect();
        let (classes @ [_, ..], []) = words.as_chunks() else { return Err(USAGE.into()) };
        for [class, hard, soft, seconds] in classes {
            let (hard_bytes, soft_bytes) =
                (Memory(0..=i64::MAX).read(hard)?, Memory(0..=i64::MAX).read(soft)?);
            let (soft_time, own) =
                (Duration::from_secs(Integer(0..=i64::MAX).read(seconds)?), &mut config.replication);
            match class.to_ascii_lowercase().as_str() {
                "pubsub" => {
                    config.tenant.subscriber_limit = OutputLimit { hard_bytes, soft_bytes, soft_time }
                }
                "replica" | "slave" => {
                    (own.hard_limit_bytes, own.soft_limit_bytes, own.soft_time) =
                        (hard_bytes, soft_bytes, soft_time)
                }
                "normal" if hard_bytes == 0 && soft_bytes == 0 => {}
                _ => return Err(USAGE.into()),
            }
        }
        Ok(())
    }

    /// The last word on each class that either has.
    pub(super) fn merge(earlier: &str, later: &str) -> String {
        let text = format!("{earlier} {later}").to_ascii_lowercase().replace("slave", "replica");
        let words: Vec<_> = text.split_whitespace().collect();
        let by_class: BTreeMap<_, _> = words.chunks(4).map(|limit| (limit[0], limit.join(" "))).collect();
        by_class.into_values().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn show(config: &Config) -> String {
        let (replica, pubsub) = (&config.replication, config.tenant.subscriber_limit);
        let show = |hard, soft, time: Duration| format!("{hard} {soft} {}", time.as_secs());
        format!(
            "normal 0 0 0 slave {} pubsub {}",
            show(replica.hard_limit_bytes, replica.soft_limit_bytes, replica.soft_time),
            show(pubsub.hard_bytes, pubsub.soft_bytes, pubsub.soft_time)
        )
    }
}

/// A host and a port, or nothing.
pub(super) struct Primary;

impl Syntax<Option<Address>> for Primary {
    fn read(&self, text: &str) -> Result<Option<Address>, String> {
        let is_none = text.trim().is_empty() || text.trim().eq_ignore_ascii_case("no one");
        Ok((!is_none).then(|| text.parse()).transpose()?)
    }

    fn show(&self, primary: &Option<Address>) -> String {
        primary.as_ref().map(Address::to_string).unwrap_or_default()
    }
}

/// Or nothing.
pub(super) struct HostName;

impl Syntax<String> for HostName {
    fn read(&self, text: &str) -> Result<String, String> {
        if text.is_empty() || Address::is_host(text) {
            Ok(text.into())
        } else {
            Err("argument must be a host".into())
        }
    }

    fn show(&self, host: &String) -> String {
        host.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_units_in_any_case() {
        let read = |text| Memory(0..=i64::MAX).read(text).ok();
        assert_eq!(
            ["7", "2k", "2KB", "256 Mb", "1gb"].map(read),
            [7, 2000, 2048, 256 << 20, 1 << 30].map(Some)
        );
        assert_eq!(["", "mb", "-1", "1.5gb", "1tb", "99999999999gb"].map(read), [None; 6]);
    }

    #[test]
    fn times_are_milliseconds_unless_they_have_a_unit() {
        let read = |text| Time::ShownWithUnit.read(text).ok().map(|time| time.as_millis());
        assert_eq!(
            ["250", "60s", "2M", "100MS", "soon"].map(read),
            [Some(250), Some(60_000), Some(120_000), Some(100), None]
        );
    }
}
