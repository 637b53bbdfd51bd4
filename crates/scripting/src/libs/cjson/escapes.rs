//! The inside of JSON strings: finding, writing and reading escapes.
//!
//! Most strings are short and have none, so they are tested several bytes at a time, with no set-up.

/// The letter after a backslash, and the byte that the two stand for.
const SHORT_ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (b'b', 8), (b'f', 12), (b'n', 10), (b'r', 13), (b't', 9)];

/// For each byte, the letter that follows the backslash in its escape, or zero if it needs none.
const ESCAPES: [u8; 256] = {
    let mut escapes = [0; 256];
    let mut control = 0;
    while control < 0x20 {
        escapes[control] = b'u';
        control += 1;
    }
    escapes[0x7f] = b'u';
    let mut short = 0;
    while short < SHORT_ESCAPES.len() {
        let (letter, byte) = SHORT_ESCAPES[short];
        escapes[byte as usize] = letter;
        short += 1;
    }
    escapes
};

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Zero if no byte of `word` is `byte`. Otherwise its lowest set bit lies in the first that is.
#[inline]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    let differences = word ^ (ONES * u64::from(byte));
    differences.wrapping_sub(ONES) & !differences & (ONES << 7)
}

/// How many bytes come before the first quote, backslash or zero.
#[inline]
pub(super) fn plain_len(word: &[u8; 8]) -> usize {
    let word = u64::from_le_bytes(*word);
    (bytes_equal(word, b'"') | bytes_equal(word, b'\\') | bytes_equal(word, 0)).trailing_zeros() as usize / 8
}

#[inline(always)]
pub(super) fn is_plain(text: &[u8]) -> bool {
    let (quads, tail) = text.as_chunks::<4>();
    let letter = |byte: &u8| ESCAPES[usize::from(*byte)];
    quads.iter().all(|quad| quad.iter().fold(0, |any, byte| any | letter(byte)) == 0)
        && tail.iter().all(|byte| letter(byte) == 0)
}

pub(super) fn write_escaped(out: &mut Vec<u8>, text: &[u8]) {
    if is_plain(text) {
        return out.extend_from_slice(text);
    }
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    let mut len = out.len();
    // Room for the worst case spares each byte a trip through the vector's fields.
    out.resize(len + 6 * text.len(), 0);
    let room = out.as_mut_slice();
    let mut put = |bytes: &[u8]| {
        room[len..len + bytes.len()].copy_from_slice(bytes);
        len += bytes.len();
    };
    for &byte in text {
        match ESCAPES[usize::from(byte)] {
            0 => put(&[byte]),
            b'u' => put(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
            letter => put(&[b'\\', letter]),
        }
    }
    out.truncate(len);
}

/// The byte that a backslash and `letter` stand for.
#[inline]
pub(super) fn short_escape(letter: u8) -> Option<u8> {
    SHORT_ESCAPES.iter().find(|escape| escape.0 == letter).map(|escape| escape.1)
}

/// The character of a `\uXXXX` escape, or of a surrogate pair of them, and the text after it.
pub(super) fn unicode_escape(text: &[u8]) -> Option<(char, &[u8])> {
    let unit = |start: usize| {
        let mut bytes = [0; 2];
        hex::decode_to_slice(text.get(start..start + 6)?.strip_prefix(b"\\u")?, &mut bytes).ok()?;
        Some(u16::from_be_bytes(bytes))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((character, &text[6 * character.len_utf16()..]))
}
