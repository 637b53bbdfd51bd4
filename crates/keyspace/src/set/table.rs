//! A large set: a linear hash table whose buckets each pack a few members into one allocation.
//!
//! A member costs its bytes and about seven more, where a record of its own would cost over twenty.
//! The table grows and shrinks one bucket at a time, and a clone shares chunks of buckets.
//!
//! Invariant: a member is in the bucket that [`MemberTable::index_of`] gives for its hash.

use fastrand::Rng;
use smallvec::SmallVec;
use triomphe::Arc;

use crate::chunk::assemble;
use crate::counted;
use crate::large::{Collection, Retains};
use crate::packed::{self, Items, Scratch};
use crate::table::KeyHash;

const CHUNK_BUCKETS: usize = 16;
/// The table has a bucket for each this much [weight](weight_of), and for no less than half of it.
const BUCKET_WEIGHT: usize = 128;
/// A bucket's count of owners, and what the allocator rounds a small one up by on average.
const BUCKET_SLACK_BYTES: usize = 16;

/// Eight short members share a bucket, or three of 100 bytes. A long one is slow to move, and gets its own.
#[inline]
fn weight_of(member: &[u8]) -> usize {
    (member.len().min(BUCKET_WEIGHT / 4) + member.len() / 8).clamp(BUCKET_WEIGHT / 8, BUCKET_WEIGHT)
}

#[inline]
fn hash_of(member: &[u8]) -> usize {
    KeyHash::of(member).position() as usize
}

#[derive(Clone, Default)]
pub(crate) struct Bucket {
    /// Shared, so that copying a chunk copies no members.
    bytes: Option<Arc<[u8]>>,
    len: usize,
}

impl Bucket {
    #[inline]
    fn new(parts: [&[u8]; 2], len: usize) -> Self {
        let bytes = (len > 0).then(|| assemble(&parts, parts[0].len() + parts[1].len(), 0));
        Self { bytes, len }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }

    /// Reads from each of the few cache lines that it usually spans.
    #[inline]
    pub(crate) fn touch(&self) -> u8 {
        self.bytes.as_ref().map_or(0, |bytes| bytes[0] ^ bytes[bytes.len() / 2] ^ bytes[bytes.len() - 1])
    }

    #[inline]
    fn members(&self) -> Items<'_> {
        Items::new(self.bytes())
    }
}

#[derive(Clone)]
pub(crate) struct MemberTable {
    chunks: Vec<Arc<[Bucket; CHUNK_BUCKETS]>>,
    buckets: usize,
    len: usize,
    weight: usize,
    packed_bytes: usize,
    /// No bucket has more members than this.
    fullest: usize,
}

impl Default for MemberTable {
    fn default() -> Self {
        Self { chunks: vec![Arc::default()], buckets: 1, len: 0, weight: 0, packed_bytes: 0, fullest: 0 }
    }
}

impl MemberTable {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The low bits of the hash, with one fewer if they name a bucket that is yet to be split off.
    #[inline]
    fn index_of(&self, hash: usize) -> usize {
        let mask = self.buckets.next_power_of_two() - 1;
        if hash & mask < self.buckets { hash & mask } else { hash & mask >> 1 }
    }

    #[inline]
    fn bucket(&self, index: usize) -> &Bucket {
        &self.chunks[index / CHUNK_BUCKETS][index % CHUNK_BUCKETS]
    }

    #[inline]
    fn bucket_mut(&mut self, index: usize) -> &mut Bucket {
        &mut Arc::make_mut(&mut self.chunks[index / CHUNK_BUCKETS])[index % CHUNK_BUCKETS]
    }

    #[inline]
    pub(crate) fn bucket_of(&self, member: &[u8]) -> &Bucket {
        self.bucket(self.index_of(hash_of(member)))
    }

    #[inline]
    pub(super) fn contains(&self, member: &[u8]) -> bool {
        counted::find(self.bucket_of(member).bytes(), member).is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.chunks.iter().flat_map(|chunk| chunk.iter()).flat_map(Bucket::members)
    }

    /// The table must not be empty.
    pub(super) fn random(&self, rng: &mut Rng) -> &[u8] {
        loop {
            let (bucket, rank) = (self.bucket(rng.usize(..self.buckets)), rng.usize(..self.fullest));
            if rank < bucket.len {
                return bucket.members().nth(rank).expect("the count is right");
            }
        }
    }

    /// Visits whole buckets until it has seen `count` members, and returns where to go on, or zero.
    ///
    /// With its bits reversed, a hash keeps its position however the table changes, and each bucket covers
    /// one range of positions. So a member that is there for a whole scan is visited at least once.
    pub(super) fn scan<'a>(
        &'a self,
        mut position: u32,
        count: usize,
        mut visit: impl FnMut(&'a [u8]),
    ) -> u32 {
        let (span, mut visited) = (self.buckets.next_power_of_two(), 0);
        loop {
            let index = self.index_of(position.reverse_bits() as usize);
            self.bucket(index).members().for_each(&mut visit);
            visited += self.bucket(index).len;
            let is_split = index | (span / 2) < self.buckets;
            let bits = span.ilog2() - u32::from(!is_split);
            position = (position | u32::MAX >> bits).wrapping_add(1);
            if position == 0 || visited >= count && count < self.len {
                return position;
            }
        }
    }

    /// Returns whether the member is new.
    #[inline]
    pub(super) fn insert(&mut self, member: &[u8]) -> bool {
        let index = self.index_of(hash_of(member));
        if counted::find(self.bucket(index).bytes(), member).is_some() {
            return false;
        }
        let mut encoded = Scratch::new();
        packed::push(&mut encoded, member);
        self.append(index, &encoded, 1);
        self.len += 1;
        self.packed_bytes += encoded.len();
        self.weight += weight_of(member);
        if self.weight > self.buckets * BUCKET_WEIGHT {
            self.split();
        }
        true
    }

    /// Returns whether the member was there.
    #[inline]
    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        let index = self.index_of(hash_of(member));
        let Some(range) = counted::find(self.bucket(index).bytes(), member) else { return false };
        self.len -= 1;
        self.packed_bytes -= range.len();
        self.weight -= weight_of(member);
        let bucket = self.bucket_mut(index);
        *bucket = Bucket::new([&bucket.bytes()[..range.start], &bucket.bytes()[range.end..]], bucket.len - 1);
        while self.buckets > 1 && self.weight < self.buckets * BUCKET_WEIGHT / 2 {
            self.merge();
        }
        true
    }

    #[inline]
    fn append(&mut self, index: usize, encoded: &[u8], members: usize) {
        let bucket = self.bucket_mut(index);
        let len = bucket.len + members;
        *bucket = Bucket::new([bucket.bytes(), encoded], len);
        self.fullest = self.fullest.max(len);
    }

    /// Adds a bucket, with its share of the one that has stood in for it.
    fn split(&mut self) {
        let (old_index, new_index) = (self.index_of(self.buckets), self.buckets);
        if new_index == self.chunks.len() * CHUNK_BUCKETS {
            self.chunks.push(Arc::default());
        }
        self.buckets += 1;
        let old = std::mem::take(self.bucket_mut(old_index));
        let mut halves = [old_index, new_index].map(|index| (index, Scratch::new(), 0));
        for member in old.members() {
            let (_, encoded, members) = &mut halves[usize::from(self.index_of(hash_of(member)) == new_index)];
            packed::push(encoded, member);
            *members += 1;
        }
        halves.iter().for_each(|(index, encoded, members)| self.append(*index, encoded, *members));
    }

    /// Takes the last bucket away.
    fn merge(&mut self) {
        self.buckets -= 1;
        let last = std::mem::take(self.bucket_mut(self.buckets));
        self.append(self.index_of(self.buckets), last.bytes(), last.len);
        self.chunks.truncate(self.buckets.div_ceil(CHUNK_BUCKETS));
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to_fit();
        }
    }
}

/// A member that was added or removed. Taking either back does the other.
pub(crate) struct Toggled(pub(super) SmallVec<[u8; 16]>);

impl Retains for Toggled {
    #[inline]
    fn retained_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Collection for MemberTable {
    type Inverse = Toggled;

    #[inline]
    fn memory_bytes(&self) -> usize {
        let chunk_bytes = size_of::<[Bucket; CHUNK_BUCKETS]>() + 2 * size_of::<usize>();
        // Pages that buckets have grown out of are left with holes.
        self.packed_bytes * 9 / 8 + self.buckets * BUCKET_SLACK_BYTES + self.chunks.len() * chunk_bytes
    }

    fn undo(&mut self, Toggled(member): Toggled) {
        if !self.remove(&member) {
            self.insert(&member);
        }
    }
}
