//! Lists. A small one is packed in its record, after a count. A large one is a deque of [`Chunks`].

mod chunks;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use self::chunks::Chunks;
use self::chunks::{Inverse, Span};
use crate::chunk::{Chunk, Limit};
use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::element::{self, Element, MAX_OVERHEAD_BYTES};
use crate::packed::Scratch;
use crate::record::Record;
use crate::run::Run;
use crate::settings::Settings;
use crate::value::{Kind, Value};

/// Beyond this, moving the packed bytes for each change at the front costs more than chunks do.
const MAX_PACKED_BYTES: usize = 1024;
const COUNT_BYTES: usize = size_of::<u16>();

/// One end of a list. Redis calls the front the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The indexes of up to `count` elements at this end of a list of `len`.
    #[inline]
    pub fn range(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count.min(len),
            Self::Back => len.saturating_sub(count)..len,
        }
    }

    /// Yields the items starting from this end.
    #[inline]
    pub fn walk<I: DoubleEndedIterator>(self, mut items: I) -> impl Iterator<Item = I::Item> {
        std::iter::from_fn(move || if self == Self::Front { items.next() } else { items.next_back() })
    }
}

#[derive(Clone, Copy)]
pub struct ListRef<'a>(Layout<'a>);

#[derive(Clone, Copy)]
enum Layout<'a> {
    Packed(Run<'a>),
    Chunked(&'a Chunks),
}

impl Default for ListRef<'_> {
    #[inline]
    fn default() -> Self {
        Self(Layout::Packed(Run::default()))
    }
}

impl<'a> ListRef<'a> {
    #[inline]
    fn of(record: &'a Record) -> Self {
        Self(match record.collection() {
            Some(chunks) => Layout::Chunked(chunks),
            None => {
                let (count, bytes) = record.bytes().split_first_chunk().expect("a count comes first");
                Layout::Packed(Run::framed(bytes, u16::from_le_bytes(*count).into()))
            }
        })
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Layout::Packed(run) => run.len,
            Layout::Chunked(chunks) => chunks.len(),
        }
    }

    /// Only a missing key reads as an empty list.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self.0 {
            Layout::Chunked(chunks) if !chunks.is_one_ordinary_chunk() => "quicklist",
            _ => "listpack",
        }
    }

    #[inline]
    fn span(self, range: Range<usize>) -> Span<'a> {
        match self.0 {
            _ if range.is_empty() => Span::default(),
            Layout::Packed(run) => (run.slice(range), Default::default(), Run::default()),
            Layout::Chunked(chunks) => chunks.span(range),
        }
    }

    /// A run for each element.
    #[inline]
    fn singles(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Run<'a>> + Clone {
        let (first, middle, last) = self.span(range);
        first.chain(middle.flat_map(Chunk::run)).chain(last)
    }

    /// The index must be within the list, as must all indexes that follow.
    #[inline]
    pub fn get(self, index: usize) -> Element<'a> {
        self.span(index..index + 1).0.decode()
    }

    #[inline]
    pub fn range(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Element<'a>> + Clone {
        self.singles(range).map(Run::decode)
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Element<'a>> + Clone {
        self.range(0..self.len())
    }

    /// The indexes of the elements equal to `text`, among the `within` nearest to an end, nearest first.
    pub fn positions(self, text: &[u8], from: End, within: usize, db: &Db) -> impl Iterator<Item = usize> {
        let (wanted, range) = (element::encoded(text), from.range(within, self.len()));
        let candidates = from.walk(self.singles(range.clone())).zip(from.walk(range));
        candidates.filter_map(move |(candidate, index)| {
            db.pace(1);
            candidate.matches(Run::framed(&wanted, 1)).then_some(index)
        })
    }
}

impl Record {
    #[inline]
    pub fn as_list(&self) -> Option<ListRef<'_>> {
        (self.kind() == Kind::List).then(|| ListRef::of(self))
    }
}

impl Value<'static> {
    /// A list of `elements`, unless there are none.
    pub fn list(elements: impl IntoIterator<Item: AsRef<[u8]>>, settings: &Settings) -> Option<Self> {
        let mut chunks = Chunks::new(Limit::new(settings.list_max_listpack_size));
        for text in elements {
            chunks.insert(chunks.len(), Run::framed(&element::encoded(text.as_ref()), 1));
        }
        let len = Some(chunks.len()).filter(|&len| len > 0)?;
        let (first, ..) = chunks.span(0..len);
        Some(if first.len == len && first.bytes.len() <= MAX_PACKED_BYTES {
            Self::packed(Kind::List, [&(len as u16).to_le_bytes(), first.bytes].concat())
        } else {
            Self::large(Kind::List, chunks)
        })
    }
}

impl Db {
    #[inline]
    pub fn list(&self, key: &[u8]) -> Result<Option<ListRef<'_>>, WrongType> {
        Ok(self.read_kind(key, Kind::List)?.map(ListRef::of))
    }

    #[inline]
    pub fn list_mut<'a>(&'a mut self, key: &'a [u8]) -> Result<ListMut<'a>, WrongType> {
        self.edit_kind(key, Kind::List).map(ListMut)
    }
}

/// A list, or a missing key that becomes one when it gets an element.
pub struct ListMut<'a>(Edit<'a>);

impl ListMut<'_> {
    #[inline]
    pub fn view(&self) -> ListRef<'_> {
        self.0.record().map(ListRef::of).unwrap_or_default()
    }

    #[inline]
    pub fn db(&self) -> &Db {
        self.0.db
    }

    #[inline]
    fn limit(&self) -> Limit {
        Limit::new(self.db().settings.list_max_listpack_size)
    }

    /// Adds each text at that end in turn, and returns the new length.
    #[inline]
    pub fn push(&mut self, end: End, texts: &[&[u8]]) -> usize {
        const BATCH: usize = 256;
        let mut len = self.view().len();
        for batch in texts.chunks(BATCH) {
            self.insert_all(if end == End::Front { 0 } else { len }, end, batch);
            self.db().pace(batch.len());
            len += batch.len();
        }
        len
    }

    /// Inserts `text` so that it has this index.
    pub fn insert(&mut self, index: usize, text: &[u8]) {
        self.insert_all(index, End::Back, &[text]);
    }

    /// Each text goes on that `side` of the one before it.
    #[inline]
    fn insert_all(&mut self, index: usize, side: End, texts: &[&[u8]]) {
        if let Layout::Packed(old) = self.view().0 {
            let added: usize = texts.iter().map(|text| text.len()).sum();
            let (len, bytes) = (old.len + texts.len(), old.bytes.len() + added + MAX_OVERHEAD_BYTES);
            if bytes <= MAX_PACKED_BYTES && self.limit().allows(len, bytes) {
                let mut new = Scratch::from_slice(&(len as u16).to_le_bytes());
                match side {
                    End::Front => texts.iter().rev().for_each(|text| element::encode(&mut new, text)),
                    End::Back => texts.iter().for_each(|text| element::encode(&mut new, text)),
                }
                if old.len == 0 {
                    return self.0.put(Value::packed(Kind::List, &*new), None);
                }
                return self.splice_packed(old.byte_range(index..index), &new);
            }
            let mut chunks = Chunks::new(self.limit());
            chunks.insert_chunks(0, (old.len > 0).then(|| Chunk::new(old)));
            self.0.put(Value::large(Kind::List, chunks), self.0.deadline());
        }
        self.0.change(|chunks: &mut Chunks, undo| {
            for (done, text) in texts.iter().enumerate() {
                let index = if side == End::Front { index } else { index + done };
                chunks.insert(index, Run::framed(&element::encoded(text), 1));
            }
            undo.push(Inverse::Remove(index..index + texts.len()), 0);
        });
    }

    /// `new` is the new count, and then what replaces that range of the elements' bytes.
    #[inline]
    fn splice_packed(&mut self, range: Range<usize>, new: &[u8]) {
        if range.start == 0 {
            return self.0.splice(0..COUNT_BYTES + range.end, new);
        }
        self.0.splice(COUNT_BYTES + range.start..COUNT_BYTES + range.end, &new[COUNT_BYTES..]);
        self.0.splice(0..COUNT_BYTES, &new[..COUNT_BYTES]);
    }

    pub fn set(&mut self, index: usize, text: &[u8]) {
        let new = element::encoded(text);
        let in_place = match self.view().0 {
            Layout::Packed(run) => {
                let old = run.byte_range(index..index + 1);
                let fits = run.bytes.len() - old.len() + new.len() <= MAX_PACKED_BYTES;
                fits.then(|| self.0.splice(COUNT_BYTES + old.start..COUNT_BYTES + old.end, &new))
            }
            Layout::Chunked(_) => self.0.change(|chunks: &mut Chunks, undo| {
                chunks.replace(index, Run::framed(&new, 1)).map(|old| undo.push_sized(old))
            }),
        };
        if in_place.is_none() {
            self.insert(index + 1, text);
            self.remove(index..index + 1);
        }
    }

    /// Deletes the key if no element is left.
    #[inline]
    pub fn remove(&mut self, range: Range<usize>) {
        let list = self.view();
        let left = list.len() - range.len();
        match list.0 {
            _ if range.is_empty() => {}
            _ if left == 0 => _ = self.0.delete(),
            Layout::Packed(run) => self.splice_packed(run.byte_range(range), &(left as u16).to_le_bytes()),
            Layout::Chunked(_) => {
                self.0.change(|chunks: &mut Chunks, undo| undo.push_sized(chunks.remove(range)))
            }
        }
    }

    /// Removes the `count` elements equal to `text` that are nearest to an end, and says how many there were.
    pub fn remove_equal(&mut self, text: &[u8], from: End, count: usize) -> usize {
        let (mut found, mut first, mut last) = (0, usize::MAX, 0);
        for index in self.view().positions(text, from, usize::MAX, self.db()).take(count) {
            (found, first, last) = (found + 1, first.min(index), last.max(index));
        }
        if found == 0 {
            return 0;
        }
        if found == last + 1 - first {
            self.remove(first..last + 1);
        } else {
            self.remove_scattered(Run::framed(&element::encoded(text), 1), first..last + 1);
        }
        found
    }

    /// Removes every such element from a range that holds others too.
    fn remove_scattered(&mut self, unwanted: Run<'_>, range: Range<usize>) {
        let list = self.view();
        let (first, middle, last) = list.span(range.clone());
        let filtered = |run: Run<'_>| {
            let (mut bytes, mut len) = (Vec::with_capacity(run.bytes.len()), 0);
            for single in run.filter(|single| !single.matches(unwanted)) {
                bytes.extend_from_slice(single.bytes);
                len += 1;
            }
            self.db().pace(run.len);
            (bytes, len)
        };
        if let Layout::Packed(run) = list.0 {
            let (bytes, len) = filtered(first);
            let count = (run.len - range.len() + len) as u16;
            return self.splice_packed(run.byte_range(range), &[&count.to_le_bytes(), &*bytes].concat());
        }
        let mut kept = Chunks::new(self.limit());
        let middle = middle.map(|chunk| (chunk.run(), Some(chunk)));
        for (run, whole) in [(first, None)].into_iter().chain(middle).chain([(last, None)]) {
            let chunk = match (filtered(run), whole) {
                ((_, 0), _) => continue,
                ((_, len), Some(untouched)) if len == run.len => untouched.clone(),
                ((bytes, len), _) => Chunk::new(Run { bytes: &bytes, len, ..run }),
            };
            kept.insert_chunks(kept.len(), [chunk]);
        }
        self.0.change(|chunks: &mut Chunks, undo| {
            undo.push(Inverse::Remove(range.end..range.end + kept.len()), 0);
            chunks.insert_chunks(range.end, kept.into_chunks());
        });
        self.remove(range);
    }
}
