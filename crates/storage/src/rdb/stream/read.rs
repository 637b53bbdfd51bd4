//! Reads a stream in any of its five versions.

use std::collections::BTreeMap;
use std::io::BufRead;

use keyspace::Value;
use keyspace::stream::{Activity, Counters, Delivery, Progress, StreamBuilder, StreamId};

use super::{DELETED, SHARES_NAMES, UNKNOWN};
use crate::rdb::code;
use crate::rdb::decode::Target;
use crate::rdb::error::{Fault, require};
use crate::rdb::input::Input;
use crate::rdb::listpack::Listpack;
use crate::rdb::texts::Texts;

const DAMAGED: &str = "a stream node is damaged";
/// How many times its own size a node's entries may add up to. Shared names would otherwise let a small
/// payload take any amount of memory. With the usual 100 entries to a node it stays below 100.
const MAX_EXPANSION: usize = 1000;
/// Gets the pending entries that `XNACK` has released, under the name that Redis shows for them.
const NOBODY: &[u8] = b"";

pub(in crate::rdb) fn read(
    input: &mut Input<impl BufRead>,
    code: u8,
    target: Target<'_>,
) -> Result<Value<'static>, Fault> {
    let mut reader =
        StreamReader { input, code, target, stream: StreamBuilder::default(), len: 0, first_id: None };
    let (mut blob, mut texts) = (Vec::new(), Texts::default());
    for _ in 0..reader.input.length()? {
        let base = id_from(reader.input.string(&mut blob)?.try_into().map_err(|_| DAMAGED)?);
        texts.clear();
        texts.read_packed(reader.input, &mut blob)?;
        reader.node(base, &blob, &mut texts)?;
    }
    let counters = reader.counters()?;
    for _ in 0..reader.input.length()? {
        reader.input.string(&mut blob)?;
        reader.group(&blob, counters)?;
    }
    if code >= code::STREAM_4 {
        reader.skip_producers(&mut blob)?;
    }
    Ok(reader.stream.finish())
}

fn id_from(bytes: [u8; 16]) -> StreamId {
    let number = u128::from_be_bytes(bytes);
    StreamId { ms: (number >> 64) as u64, seq: number as u64 }
}

struct StreamReader<'a, R> {
    input: &'a mut Input<R>,
    code: u8,
    target: Target<'a>,
    stream: StreamBuilder,
    len: u64,
    first_id: Option<StreamId>,
}

impl<R: BufRead> StreamReader<'_, R> {
    fn id(&mut self) -> Result<StreamId, Fault> {
        Ok(StreamId { ms: self.input.length()?, seq: self.input.length()? })
    }

    fn check_size(&self) -> Result<(), Fault> {
        self.input.require_room(self.stream.memory_bytes())
    }

    fn node(&mut self, base: StreamId, bytes: &[u8], texts: &mut Texts) -> Result<(), Fault> {
        let mut listpack = Listpack::open(bytes)?;
        let (mut live, mut deleted) = (listpack.integer()?, listpack.integer()?);
        for _ in 0..listpack.integer()? {
            texts.push(listpack.element()?);
        }
        require(listpack.integer()? == 0, DAMAGED)?;
        let (names, mut allowance) = (texts.len(), bytes.len().saturating_mul(MAX_EXPANSION));
        while !listpack.is_spent() {
            let flags = listpack.integer()?;
            let ms = base.ms.wrapping_add_signed(listpack.integer()?);
            let id = StreamId { ms, seq: base.seq.wrapping_add_signed(listpack.integer()?) };
            let shares_names = flags & SHARES_NAMES != 0;
            let count = if shares_names { names as i64 } else { listpack.integer()?.saturating_mul(2) };
            texts.truncate(names);
            for _ in 0..count {
                texts.push(listpack.element()?);
            }
            require(count > 0 && listpack.integer()? == count + 3 + i64::from(!shares_names), DAMAGED)?;
            (self.target.pace)(count as usize);
            let tally = if flags & DELETED == 0 { &mut live } else { &mut deleted };
            *tally = tally.checked_sub(1).ok_or(DAMAGED)?;
            if flags & DELETED != 0 {
                continue;
            }
            let fields: smallvec::SmallVec<[&[u8]; 16]> = if shares_names {
                (0..names).flat_map(|index| [texts.get(index), texts.get(names + index)]).collect()
            } else {
                (names..texts.len()).map(|index| texts.get(index)).collect()
            };
            let entry_bytes = fields.iter().map(|text| text.len()).sum();
            allowance =
                allowance.checked_sub(entry_bytes).ok_or("a stream node repeats its names too often")?;
            self.stream.entry(id, &fields, self.target.settings)?;
            self.check_size()?;
            self.len += 1;
            self.first_id.get_or_insert(id);
        }
        require(live == 0 && deleted == 0, DAMAGED)
    }

    fn counters(&mut self) -> Result<Counters, Fault> {
        require(self.input.length()? == self.len, "a stream's length is wrong")?;
        let mut counters =
            Counters { last_id: self.id()?, max_deleted_id: StreamId::MIN, entries_added: self.len };
        if self.code >= code::STREAM_2 {
            let _first_id = self.id()?;
            counters.max_deleted_id = self.id()?;
            counters.entries_added = self.input.length()?;
        }
        self.stream.counters(counters)?;
        Ok(counters)
    }

    fn group(&mut self, name: &[u8], counters: Counters) -> Result<(), Fault> {
        let last_id = self.id()?;
        let entries_read = match self.first_id {
            _ if self.code >= code::STREAM_2 => {
                Some(self.input.length()?).filter(|&read| read != UNKNOWN as u64)
            }
            // The first version does not count, but at either end of the stream the count is plain.
            Some(first_id) if last_id <= first_id => Some(u64::from(last_id == first_id)),
            _ => Some(self.len).filter(|&len| len == 0 || last_id == counters.last_id),
        };
        self.stream.group(name, Progress { last_id, entries_read })?;
        self.check_size()?;
        let mut unowned = BTreeMap::new();
        for _ in 0..self.input.length()? {
            (self.target.pace)(1);
            let id = id_from(self.input.array()?);
            let delivery = Delivery { time_ms: self.input.time_ms()?, count: self.input.length()? };
            require(unowned.insert(id, delivery).is_none(), "a stream entry is pending twice")?;
        }
        let (mut consumer, mut has_nobody) = (Vec::new(), false);
        for _ in 0..self.input.length()? {
            has_nobody |= self.input.string(&mut consumer)? == NOBODY;
            let seen_ms = self.input.time_ms()?;
            let active_ms = if self.code >= code::STREAM_3 { self.input.time_ms()? } else { seen_ms };
            let activity = Activity { seen_ms, active_ms: Some(active_ms).filter(|&time| time != UNKNOWN) };
            self.stream.consumer(name, &consumer, activity)?;
            self.check_size()?;
            let count = self.input.length()?;
            self.assign(name, &consumer, count, &mut unowned)?;
        }
        if self.code >= code::STREAM_5 {
            let count = self.input.length()?;
            if count > 0 && !has_nobody {
                self.stream.consumer(name, NOBODY, Activity { seen_ms: 0, active_ms: None })?;
            }
            self.assign(name, NOBODY, count, &mut unowned)?;
        }
        require(unowned.is_empty(), "a pending stream entry has no consumer")
    }

    /// Reads which of the group's pending entries are this consumer's.
    fn assign(
        &mut self,
        group: &[u8],
        consumer: &[u8],
        count: u64,
        unowned: &mut BTreeMap<StreamId, Delivery>,
    ) -> Result<(), Fault> {
        for _ in 0..count {
            (self.target.pace)(1);
            let id = id_from(self.input.array()?);
            let delivery = unowned.remove(&id).ok_or("a consumer's entry is not pending in its group")?;
            self.stream.pending(group, consumer, id, delivery)?;
        }
        Ok(())
    }

    /// Passes over what `XADD IDMP` remembers: two limits, each producer's recent entries, and two counts.
    fn skip_producers(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        self.input.skip_lengths(2)?;
        for _ in 0..self.input.length()? {
            self.input.string(buffer)?;
            for _ in 0..self.input.length()? {
                self.input.string(buffer)?;
                self.id()?;
            }
        }
        self.input.skip_lengths(2)
    }
}
