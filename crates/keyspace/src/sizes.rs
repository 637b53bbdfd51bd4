//! What the allocator makes of a request for memory.

/// Rounds up as the allocator does anyway, so that most changes of length need no move.
#[inline]
pub(crate) fn size_class(bytes: usize) -> usize {
    let step = if bytes <= 128 { 16 } else { 1 << ((bytes - 1).ilog2() - 2) };
    (bytes + step - 1) & !(step - 1)
}

/// How much of a block is resident once this many bytes are written. Pages beyond them are not touched.
#[inline]
pub(crate) fn resident_size(bytes: usize) -> usize {
    size_class(bytes).min(bytes.next_multiple_of(4096))
}
