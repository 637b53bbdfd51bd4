//! Writes a stream in its third version, one node at a time.

use std::io::{self, Write};

use keyspace::stream::{Entry, Group, Stream, StreamId};

use super::{SHARES_NAMES, UNKNOWN};
use crate::rdb::listpack::ListpackBuilder;
use crate::rdb::output::Output;

const NODE_ENTRIES: usize = 100;
const NODE_BYTES: usize = 4096;

pub(in crate::rdb) fn write(out: &mut Output<impl Write>, stream: &Stream) -> io::Result<()> {
    // The number of nodes comes first, so they are laid out twice.
    out.count(nodes(stream).count())?;
    let mut listpack = ListpackBuilder::default();
    for node in nodes(stream) {
        out.string(&id_bytes(node[0].id()))?;
        out.string(pack(&node, &mut listpack))?;
    }
    let counters = stream.counters();
    out.count(stream.len())?;
    [counters.last_id, stream.first_id(), counters.max_deleted_id]
        .into_iter()
        .try_for_each(|each| id(out, each))?;
    out.length(counters.entries_added)?;
    out.count(stream.group_count())?;
    stream.groups().try_for_each(|each| group(out, each))
}

fn id(out: &mut Output<impl Write>, id: StreamId) -> io::Result<()> {
    out.length(id.ms)?;
    out.length(id.seq)
}

fn id_bytes(id: StreamId) -> [u8; 16] {
    (u128::from(id.ms) << 64 | u128::from(id.seq)).to_be_bytes()
}

fn nodes(stream: &Stream) -> impl Iterator<Item = Vec<Entry<'_>>> {
    let mut entries = stream.iter();
    std::iter::from_fn(move || {
        let (mut node, mut bytes) = (Vec::new(), 0);
        while node.len() < NODE_ENTRIES
            && bytes < NODE_BYTES
            && let Some(entry) = entries.next()
        {
            bytes += entry.fields().map(|(name, value)| name.len() + value.len()).sum::<usize>();
            node.push(entry);
        }
        (!node.is_empty()).then_some(node)
    })
}

fn pack<'a>(node: &[Entry<'_>], listpack: &'a mut ListpackBuilder) -> &'a [u8] {
    let (base, names): (_, Vec<_>) = (node[0].id(), node[0].fields().map(|(name, _)| name).collect());
    listpack.start();
    [node.len(), 0, names.len()].into_iter().for_each(|count| listpack.integer(count as i64));
    names.iter().for_each(|name| listpack.text(name));
    listpack.integer(0);
    for entry in node {
        let (id, count) = (entry.id(), entry.fields().len());
        let shares_names =
            count == names.len() && entry.fields().zip(&names).all(|((name, _), shared)| *name == **shared);
        listpack.integer(if shares_names { SHARES_NAMES } else { 0 });
        listpack.integer(id.ms.wrapping_sub(base.ms) as i64);
        listpack.integer(id.seq.wrapping_sub(base.seq) as i64);
        if !shares_names {
            listpack.integer(count as i64);
        }
        for (name, value) in entry.fields() {
            if !shares_names {
                listpack.text(&name);
            }
            listpack.text(&value);
        }
        listpack.integer(if shares_names { count + 3 } else { 2 * count + 4 } as i64);
    }
    listpack.finish()
}

fn group(out: &mut Output<impl Write>, group: &Group) -> io::Result<()> {
    out.string(group.name())?;
    id(out, group.progress.last_id)?;
    out.length(group.progress.entries_read.unwrap_or(UNKNOWN as u64))?;
    out.count(group.pending_count())?;
    for pending in group.pending_from(StreamId::MIN) {
        out.bytes(&id_bytes(pending.id))?;
        out.time_ms(pending.delivery.time_ms)?;
        out.length(pending.delivery.count)?;
    }
    out.count(group.consumer_count())?;
    for consumer in group.consumers() {
        out.string(consumer.name())?;
        out.time_ms(consumer.activity.seen_ms)?;
        out.time_ms(consumer.activity.active_ms.unwrap_or(UNKNOWN))?;
        out.count(consumer.pending_count())?;
        consumer.pending_from(StreamId::MIN).try_for_each(|pending| out.bytes(&id_bytes(pending)))?;
    }
    Ok(())
}
