//! Consecutive entries of a stream, which share the field names of the first.
//!
//! Each entry is one element of a [`Chunk`], and holds three varints and then unmirrored elements:
//!
//! ```text
//! fields * 2 + has own names | ms after the base | seq (after the base's, in the same ms) | [name] value ...
//! ```

use triomphe::Arc;

use super::id::StreamId;
use crate::chunk::{Chunk, Limit};
use crate::element::{self, Element, Encodings, take_unmirrored};
use crate::packed::{self, Scratch};
use crate::run::Run;
use crate::settings::Settings;
use crate::tallied::Part;

/// No node grows beyond this, whatever the settings say, so that copying or searching one stays cheap.
const MAX_NODE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Node {
    /// No entry is lower, and every entry of the node before is.
    pub(super) base: StreamId,
    pub(super) highest_deleted: StreamId,
    pub(super) chunk: Chunk,
    pub(super) fill: Fill,
    names: Arc<[u8]>,
}

/// What has been appended to a node, deleted or not, as Redis measures it. Nodes that end where
/// Redis's do make approximate trimming give the same lengths.
#[derive(Clone, Copy)]
pub(crate) struct Fill {
    entries: u32,
    listpack_bytes: u32,
}

fn listpack_integer_bytes(value: i64) -> usize {
    match element::magnitude_bits(value) {
        ..8 if value >= 0 => 2,
        ..13 => 3,
        bits @ ..32 => bits / 8 + 3,
        _ => 10,
    }
}

fn listpack_text_bytes(text: &[u8]) -> usize {
    match (resp::number::parse_i64(text), text.len()) {
        (Some(value), _) => listpack_integer_bytes(value),
        (None, len @ ..64) => len + 2,
        (None, len @ ..126) => len + 3,
        (None, len @ ..4096) => len + 4,
        (None, len) => len + 7,
    }
}

impl Part for Node {
    #[inline]
    fn len(&self) -> usize {
        self.chunk.len()
    }

    /// Shared names are counted for each node.
    #[inline]
    fn memory_bytes(&self) -> usize {
        self.chunk.memory_bytes() + self.names.len()
    }
}

impl Node {
    /// A node that holds one entry. `fields` are names and values, alternating.
    pub(super) fn new(id: StreamId, fields: &[&[u8]], previous: Option<&Self>) -> Self {
        /// A listpack's frame, two counters and a terminator.
        const HEADER_BYTES: usize = 13;
        let names = match previous {
            Some(previous) if previous.has_names_of(fields) => previous.names.clone(),
            _ => {
                let mut names = Scratch::new();
                fields.iter().step_by(2).for_each(|name| element::encode_unmirrored(&mut names, name));
                Arc::from(&*names)
            }
        };
        let name_bytes: usize = fields.iter().step_by(2).map(|name| listpack_text_bytes(name)).sum();
        let listpack_bytes = HEADER_BYTES + listpack_integer_bytes(fields.len() as i64 / 2) + name_bytes;
        let fill = Fill { entries: 0, listpack_bytes: listpack_bytes as u32 };
        let chunk = Chunk::new(Run::default());
        let mut node = Self { base: id, highest_deleted: StreamId::MIN, chunk, fill, names };
        node.append(id, fields);
        node
    }

    #[inline]
    fn has_names_of(&self, fields: &[&[u8]]) -> bool {
        let mut names = &*self.names;
        let is_next = |name: &&[u8]| !names.is_empty() && *take_unmirrored(&mut names) == **name;
        fields.iter().step_by(2).all(is_next) && names.is_empty()
    }

    #[inline]
    pub(super) fn admits(&self, fields: &[&[u8]], settings: &Settings) -> bool {
        let or_unlimited = |limit| if limit == 0 { usize::MAX } else { limit };
        let bytes = self.fill.listpack_bytes as usize + fields.iter().map(|text| text.len()).sum::<usize>();
        bytes < or_unlimited(settings.stream_node_max_bytes).min(MAX_NODE_BYTES)
            && (self.fill.entries as usize) < or_unlimited(settings.stream_node_max_entries)
    }

    #[inline]
    pub(super) fn append(&mut self, id: StreamId, fields: &[&[u8]]) {
        let has_own_names = !self.has_names_of(fields);
        let (ms, seq_after_base) = (id.ms - self.base.ms, id.seq.wrapping_sub(self.base.seq));
        let mut body = Scratch::new();
        packed::push_varint(&mut body, fields.len() as u64 + u64::from(has_own_names));
        packed::push_varint(&mut body, ms);
        packed::push_varint(&mut body, if ms == 0 { seq_after_base } else { id.seq });

        let count = fields.len() as i64 / 2;
        let numbers =
            [0, ms as i64, seq_after_base as i64, if has_own_names { count * 2 + 4 } else { count + 3 }];
        let mut listpack_bytes: usize = numbers.into_iter().map(listpack_integer_bytes).sum();
        let mut store = |text: &[u8]| {
            element::encode_unmirrored(&mut body, text);
            listpack_text_bytes(text)
        };
        for field in fields.chunks_exact(2) {
            listpack_bytes += if has_own_names { store(field[0]) } else { 0 } + store(field[1]);
        }
        listpack_bytes += if has_own_names { listpack_integer_bytes(count) } else { 0 };
        self.fill.entries += 1;
        self.fill.listpack_bytes = self.fill.listpack_bytes.saturating_add(listpack_bytes as u32);

        let mut entry = Scratch::new();
        element::encode_verbatim(&mut entry, &body);
        self.insert(self.len(), Run::framed(&entry, 1));
    }

    #[inline]
    pub(super) fn insert(&mut self, index: usize, entries: Run<'_>) {
        self.chunk.insert(index, entries, Limit::SMALLEST);
    }

    /// The entries in `bytes`, which are part of the chunk.
    #[inline]
    pub(super) fn entries_in<'a>(
        &'a self,
        bytes: &'a [u8],
    ) -> impl DoubleEndedIterator<Item = Entry<'a>> + Clone {
        Encodings(bytes).map(|encoding| Entry { node: self, encoding })
    }

    #[inline]
    pub(super) fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.entries_in(self.chunk.run().bytes)
    }

    /// The index and offset of the first entry that is not `before`. It searches from both ends at once,
    /// since readers tend to be at the tail of a stream and removals at its head.
    #[inline]
    pub(super) fn seek(&self, before: impl Fn(StreamId) -> bool) -> (usize, usize) {
        let (mut low, mut high) = ((0, 0), (self.len(), self.chunk.run().bytes.len()));
        let mut entries = self.entries();
        loop {
            match entries.next() {
                Some(entry) if before(entry.id()) => low = (low.0 + 1, low.1 + entry.encoding.len()),
                _ => return low,
            }
            match entries.next_back() {
                Some(entry) if !before(entry.id()) => high = (high.0 - 1, high.1 - entry.encoding.len()),
                _ => return high,
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    node: &'a Node,
    encoding: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The first varint, the identifier, and the elements.
    #[inline]
    fn parts(self) -> (u64, StreamId, &'a [u8]) {
        let (base, body, mut offset) = (self.node.base, element::parts(self.encoding).1, 0);
        let mut take = || packed::read_varint(body, &mut offset).expect("an entry starts with three varints");
        let (shape, ms, seq) = (take(), take(), take());
        (
            shape,
            StreamId { ms: base.ms + ms, seq: if ms == 0 { base.seq + seq } else { seq } },
            &body[offset..],
        )
    }

    #[inline]
    pub fn id(self) -> StreamId {
        self.parts().1
    }

    /// Each field's name and value.
    #[inline]
    pub fn fields(self) -> impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> {
        let ((shape, _, mut elements), mut shared_names) = (self.parts(), &*self.node.names);
        (0..shape as usize / 2).map(move |_| {
            let name = take_unmirrored(if shape & 1 == 1 { &mut elements } else { &mut shared_names });
            (name, take_unmirrored(&mut elements))
        })
    }
}
