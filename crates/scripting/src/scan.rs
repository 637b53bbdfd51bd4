//! Searches through strings of any length in pieces, so that a run can be stopped between them.

use memchr::memmem;

use crate::lua::{Frame, Raise, steps_for};

/// How much of a string is handled between two chances to stop.
pub(crate) const PIECE_BYTES: usize = 16 << 10;

/// The first index that `find` reports in a piece of `bytes`, or else the length.
#[inline]
fn first_in_pieces(
    frame: &mut Frame,
    bytes: &[u8],
    mut find: impl FnMut(&[u8]) -> Option<usize>,
) -> Result<usize, Raise> {
    let mut rest = bytes;
    loop {
        let piece = &rest[..rest.len().min(PIECE_BYTES)];
        let passed = find(piece).unwrap_or(piece.len());
        frame.charge(1 + passed)?;
        if passed < PIECE_BYTES {
            return Ok(bytes.len() - rest.len() + passed);
        }
        rest = &rest[PIECE_BYTES..];
    }
}

/// How many bytes at the start of `bytes` pass `test`.
#[inline]
pub(crate) fn count_while(
    frame: &mut Frame,
    bytes: &[u8],
    mut test: impl FnMut(u8) -> bool,
) -> Result<usize, Raise> {
    first_in_pieces(frame, bytes, |piece| piece.iter().position(|&byte| !test(byte)))
}

/// What comes before the first zero, which is where C stops reading.
#[inline]
pub(crate) fn before_zero<'a>(frame: &mut Frame, bytes: &'a [u8]) -> Result<&'a [u8], Raise> {
    first_in_pieces(frame, bytes, |piece| memchr::memchr(0, piece)).map(|len| &bytes[..len])
}

/// Where `needle` first occurs in `haystack`.
pub(crate) fn find_bytes(frame: &mut Frame, haystack: &[u8], needle: &[u8]) -> Result<Option<usize>, Raise> {
    if needle.len() <= PIECE_BYTES {
        return find_piece(frame, haystack, needle);
    }
    // Even preparing to search for a long needle takes long, so its head is found and its tail compared.
    let (head, tail) = needle.split_at(PIECE_BYTES);
    let (heads, mut start) = (&haystack[..haystack.len().saturating_sub(tail.len())], 0);
    while let Some(offset) = find_piece(frame, &heads[start..], head)? {
        start += offset;
        let mut pieces = haystack[start + head.len()..][..tail.len()].chunks(PIECE_BYTES);
        let differs = |piece: &[u8]| (pieces.next().unwrap_or_default() != piece).then_some(0);
        if first_in_pieces(frame, tail, differs)? == tail.len() {
            return Ok(Some(start));
        }
        start += 1;
    }
    Ok(None)
}

fn find_piece(frame: &mut Frame, haystack: &[u8], needle: &[u8]) -> Result<Option<usize>, Raise> {
    for start in (0..=haystack.len()).step_by(PIECE_BYTES) {
        let window = &haystack[start..haystack.len().min(start + PIECE_BYTES + needle.len())];
        let found = match *needle {
            [byte] => memchr::memchr(byte, window),
            _ => memmem::find(window, needle),
        };
        frame.charge(1 + steps_for(found.unwrap_or(window.len()) + needle.len()))?;
        if let Some(offset) = found {
            return Ok(Some(start + offset));
        }
    }
    Ok(None)
}
