//! Builds a stream apart from any key, from parts that may be inconsistent, such as a file's.

use super::group::Change;
use super::{Activity, Counters, Delivery, Group, Progress, Stream, StreamId};
use crate::settings::Settings;
use crate::value::{Kind, Value};

/// Each method refuses what would break the stream, and names the fault.
#[derive(Default)]
pub struct StreamBuilder(Stream);

type Checked = Result<(), &'static str>;

fn require(condition: bool, fault: &'static str) -> Checked {
    if condition { Ok(()) } else { Err(fault) }
}

impl StreamBuilder {
    /// `fields` are names and values, alternating.
    pub fn entry(&mut self, id: StreamId, fields: &[&[u8]], settings: &Settings) -> Checked {
        let bytes: usize = fields.iter().map(|text| text.len()).sum();
        require(id > self.0.counters().last_id, "stream entries are out of order")?;
        require(fields.len().is_multiple_of(2), "a stream field has no value")?;
        require(bytes <= Stream::MAX_ENTRY_BYTES, "a stream entry is too large")?;
        self.0.entries.append(id, fields, settings);
        Ok(())
    }

    /// Follows the entries.
    pub fn counters(&mut self, counters: Counters) -> Checked {
        require(counters.last_id >= self.0.counters().last_id, "a stream entry is above the last ID")?;
        self.0.entries.counters = counters;
        Ok(())
    }

    pub fn group(&mut self, name: &[u8], progress: Progress) -> Checked {
        require(self.0.groups.insert(Group::new(name, progress)).is_none(), "a consumer group occurs twice")
    }

    fn change(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&Group) -> Result<Change, &'static str>,
    ) -> Checked {
        let change = change(self.0.group(name).ok_or("a consumer group is missing")?)?;
        self.0.groups.update(name, |group| group.apply(change));
        Ok(())
    }

    /// Follows its group.
    pub fn consumer(&mut self, group: &[u8], name: &[u8], activity: Activity) -> Checked {
        self.change(group, |group| {
            require(group.consumer(name).is_none(), "a consumer occurs twice")?;
            Ok(Change::AddConsumer(name.into(), activity))
        })
    }

    /// Follows its consumer.
    pub fn pending(&mut self, group: &[u8], consumer: &[u8], id: StreamId, delivery: Delivery) -> Checked {
        self.change(group, |group| {
            require(group.pending(id).is_none(), "a stream entry is pending twice")?;
            group.assignment(id, consumer, delivery).ok_or("a consumer is missing")
        })
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.entries.memory_bytes() + self.0.groups.memory_bytes()
    }

    pub fn finish(self) -> Value<'static> {
        Value::large(Kind::Stream, self.0)
    }
}
