//! Packed elements followed by their number, as small hashes, sets and sorted sets are stored.
//!
//! The number comes last, so that one splice both adds an element and counts it.

use std::ops::Range;

use crate::edit::Edit;
use crate::packed::{self, Scratch};

pub(crate) const TRAILER_BYTES: usize = size_of::<u16>();
/// Leaves the trailer's top bit free, for a type to mark another layout with.
pub(crate) const MAX_COUNT: usize = i16::MAX as usize;

/// What precedes the trailer, and its value. A missing key's empty bytes hold nothing.
#[inline]
pub(crate) fn split(bytes: &[u8]) -> (&[u8], usize) {
    bytes.split_last_chunk().map_or((&[], 0), |(body, count)| (body, u16::from_le_bytes(*count).into()))
}

#[inline]
pub(crate) fn trailer(count: usize) -> [u8; TRAILER_BYTES] {
    (count as u16).to_le_bytes()
}

/// Equality that seldom needs a call: names that differ mostly do so in length or at one end.
#[inline]
pub(crate) fn is_same(first: &[u8], second: &[u8]) -> bool {
    if first.len() != second.len() {
        return false;
    }
    match first.len() {
        8.. => have_same_ends::<8>(first, second) && (first.len() <= 16 || first == second),
        4.. => have_same_ends::<4>(first, second),
        _ => first.last() == second.last() && first.iter().zip(second).all(|(one, other)| one == other),
    }
}

#[inline]
fn have_same_ends<const N: usize>(first: &[u8], second: &[u8]) -> bool {
    first.last_chunk::<N>() == second.last_chunk() && first.first_chunk::<N>() == second.first_chunk()
}

/// The range of an element's whole encoding.
#[inline]
pub(crate) fn find(body: &[u8], wanted: &[u8]) -> Option<Range<usize>> {
    let mut offset = 0;
    loop {
        let start = offset;
        let len = packed::read_varint(body, &mut offset)? as usize;
        offset += len;
        if len == wanted.len() && is_same(&body[offset - len..offset], wanted) {
            return Some(start..offset);
        }
    }
}

/// Adds the element that `encode` writes. The key must exist.
#[inline]
pub(crate) fn append(edit: &mut Edit<'_>, encode: impl FnOnce(&mut Scratch)) {
    let (body, count) = split(edit.bytes());
    let mut tail = Scratch::new();
    encode(&mut tail);
    tail.extend_from_slice(&trailer(count + 1));
    edit.splice(body.len()..body.len() + TRAILER_BYTES, &tail);
}

/// Removes one element, and the key if that was the last.
#[inline]
pub(crate) fn remove(edit: &mut Edit<'_>, element: Range<usize>) {
    remove_run(edit, element, 1);
}

/// Removes the bytes of `removed` neighbouring elements, and the key if they were the last.
#[inline]
pub(crate) fn remove_run(edit: &mut Edit<'_>, run: Range<usize>, removed: usize) {
    let (body, count) = split(edit.bytes());
    let (end, left) = (body.len(), count - removed);
    if left == 0 {
        edit.delete();
    } else if run.end == end {
        edit.splice(run.start..end + TRAILER_BYTES, &trailer(left));
    } else {
        edit.splice(end..end + TRAILER_BYTES, &trailer(left));
        edit.splice(run, &[]);
    }
}
