//! Ziplists, in which Redis 6.2 stores small collections, and intsets, which every version uses.
//!
//! ```text
//! ziplist: total bytes (4) | last entry's offset (4) | count (2) | (previous entry's length | tag | data)* | 0xff
//! intset:  width (4) | count (4) | ascending integers
//! ```

use super::texts::{Packed, Texts};

const UNCOUNTED: u16 = u16::MAX;
/// The previous entry's length follows in four bytes.
const LONG_PREVIOUS: u8 = 0xfe;
const END: u8 = 0xff;

/// Appends the elements of a sound ziplist.
pub(super) fn unpack(bytes: &[u8], texts: &mut Texts) -> Option<()> {
    let &[a, b, c, d, _, _, _, _, low, high, ref body @ .., END] = bytes else { return None };
    let (mut body, mut previous_len, before) = (body, 0, texts.len());
    while let Some(&first) = body.first() {
        let left = body.len();
        let stated = match *body.split_off(..if first == LONG_PREVIOUS { 5 } else { 1 })? {
            [_, a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize,
            _ => first.into(),
        };
        texts.push(split_element(&mut body).filter(|_| stated == previous_len)?);
        previous_len = left - body.len();
    }
    let count = u16::from_le_bytes([low, high]);
    let is_counted_right = count == UNCOUNTED || usize::from(count) == texts.len() - before;
    (is_counted_right && u32::from_le_bytes([a, b, c, d]) as usize == bytes.len()).then_some(())
}

fn split_element<'a>(body: &mut &'a [u8]) -> Option<Packed<'a>> {
    let tag = *body.split_off_first()?;
    let text_len = match tag {
        ..0x40 => tag.into(),
        0x40..0x80 => u16::from_be_bytes([tag - 0x40, *body.split_off_first()?]).into(),
        0x80 => u32::from_be_bytes(body.split_off(..4)?.try_into().ok()?) as usize,
        0xf1..=0xfd => return Some(Packed::Integer((tag - 0xf1).into())),
        _ => {
            let widths = [(0xfe, 1), (0xc0, 2), (0xf0, 3), (0xd0, 4), (0xe0, 8)];
            let (_, width) = widths.into_iter().find(|&(known, _)| known == tag)?;
            return body.split_off(..width).map(Packed::signed);
        }
    };
    body.split_off(..text_len).map(Packed::Text)
}

/// Appends the members of a sound intset.
pub(super) fn unpack_intset(bytes: &[u8], texts: &mut Texts) -> Option<()> {
    let &[width @ (2 | 4 | 8), 0, 0, 0, a, b, c, d, ref body @ ..] = bytes else { return None };
    body.chunks_exact(width.into()).for_each(|member| texts.push(Packed::signed(member)));
    (body.len() as u64 == u64::from(u32::from_le_bytes([a, b, c, d])) * u64::from(width)).then_some(())
}
