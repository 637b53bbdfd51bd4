//! Reads replies to `TOP`, and works out rates from two of them.

use std::collections::HashMap;

use redis::{FromRedisValue, ParsingError, Value};
use shards::Histogram;

/// One of the reply's maps. A field that is missing, or of another type, reads as empty.
#[derive(Default)]
pub(super) struct Record(HashMap<String, Field>);

enum Field {
    Number(u64),
    Text(String),
    Numbers(Vec<u64>),
    Records(Vec<Record>),
}

impl FromRedisValue for Record {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        HashMap::from_redis_value(value).map(Self)
    }
}

impl FromRedisValue for Field {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        match &value {
            Value::Int(_) => u64::from_redis_value(value).map(Self::Number),
            Value::Array(items) if matches!(items[..], [Value::Int(_), ..]) => {
                Vec::from_redis_value(value).map(Self::Numbers)
            }
            Value::Array(_) => Vec::from_redis_value(value).map(Self::Records),
            _ => String::from_redis_value(value).map(Self::Text),
        }
    }
}

impl Record {
    pub(super) fn number(&self, name: &str) -> Option<f64> {
        if let Some(&Field::Number(number)) = self.0.get(name) { Some(number as f64) } else { None }
    }

    pub(super) fn text(&self, name: &str) -> &str {
        if let Some(Field::Text(text)) = self.0.get(name) { text } else { "" }
    }

    fn numbers(&self, name: &str) -> &[u64] {
        if let Some(Field::Numbers(numbers)) = self.0.get(name) { numbers } else { &[] }
    }

    fn records(&self, name: &str) -> &[Self] {
        if let Some(Field::Records(records)) = self.0.get(name) { records } else { &[] }
    }

    /// The same in each sample, and in no other record of its list.
    fn key(&self) -> ([&str; 4], Option<u64>) {
        (
            ["tenant", "digest", "name", "run"].map(|name| self.text(name)),
            self.number("shard").map(f64::to_bits),
        )
    }
}

/// A record in the latest sample, and in the one before if it was there.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub(super) now: &'a Record,
    before: Option<&'a Record>,
    seconds: f64,
    /// Whose it is.
    pub(super) tenant: &'a str,
}

impl<'a> Change<'a> {
    pub(super) fn between(before: Option<&'a Record>, now: &'a Record) -> Self {
        let whole = Self { now, before, seconds: 0.0, tenant: "" };
        Self { seconds: whole.growth("time_us").unwrap_or(0.0) / 1e6, ..whole }
    }

    /// The changes to the records of one of its lists.
    pub(super) fn list(self, name: &str) -> Vec<Self> {
        let earlier = self.before.map_or(&[][..], |before| before.records(name));
        let earlier: HashMap<_, _> = earlier.iter().map(|record| (record.key(), record)).collect();
        let change = |now: &'a Record| {
            let tenant = if self.tenant.is_empty() { now.text("tenant") } else { self.tenant };
            Self { now, before: earlier.get(&now.key()).copied(), tenant, ..self }
        };
        self.now.records(name).iter().map(change).collect()
    }

    /// `None` across a restart, too.
    pub(super) fn growth(self, name: &str) -> Option<f64> {
        Some(self.now.number(name)? - self.before?.number(name)?).filter(|&growth| growth >= 0.0)
    }

    pub(super) fn rate(self, name: &str) -> Option<f64> {
        self.growth(name).filter(|_| self.seconds > 0.0).map(|growth| growth / self.seconds)
    }

    /// The bound that 99% of the interval's requests kept to, in microseconds. It is infinite beyond the last.
    pub(super) fn latency_p99(self) -> Option<f64> {
        let counts = self.now.numbers("latency").iter().zip(self.before?.numbers("latency"));
        let counts = counts.map(|(now, before)| now.saturating_sub(*before) as f64);
        let mut left = Some(0.99 * counts.clone().sum::<f64>()).filter(|&wanted| wanted > 0.0)?;
        let bucket = counts.into_iter().position(|count| {
            left -= count;
            left <= 0.0
        })?;
        Some(Histogram::BOUNDS_US.get(bucket).map_or(f64::INFINITY, |&bound| bound as f64))
    }
}
