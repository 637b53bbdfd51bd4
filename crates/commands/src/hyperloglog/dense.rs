//! Dense registers: six bits each, lowest bits first, so that four make a group of three bytes.

use super::estimate::{Observation, RANKS, REGISTERS, Registers};
use crate::vectorized::vectorized;

pub(super) const BYTES: usize = REGISTERS / 4 * 3;

type Group = [u8; 3];

#[inline(always)]
fn unpack([a, b, c]: Group) -> [u8; 4] {
    let low = |bits: u8| bits % RANKS as u8;
    [low(a), low(a >> 6 | b << 2), low(b >> 4 | c << 4), c >> 2]
}

#[inline(always)]
fn pack([a, b, c, d]: [u8; 4]) -> Group {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

/// If the observation raises its register: where its group starts, and the group's new bytes.
#[inline]
pub(super) fn raised(body: &[u8], Observation { index, rank }: Observation) -> Option<(usize, Group)> {
    let mut ranks = unpack(body.as_chunks().0[index / 4]);
    let old = std::mem::replace(&mut ranks[index % 4], rank);
    (old < rank).then(|| (index / 4 * size_of::<Group>(), pack(ranks)))
}

pub(super) fn merge_into(body: &[u8], registers: &mut Registers) {
    vectorized(
        #[inline(always)]
        || {
            for (ranks, &group) in registers.as_chunks_mut::<4>().0.iter_mut().zip(body.as_chunks().0) {
                for (rank, other) in ranks.iter_mut().zip(unpack(group)) {
                    *rank = other.max(*rank);
                }
            }
        },
    );
}

/// For each byte, the low bits that end a register. Its other bits start the next one.
static ENDING_BITS: [Group; BYTES / 3] = [[0x3f, 0x0f, 0x03]; BYTES / 3];

/// Raises each register of `body` to that of `other`, without unpacking either.
pub(super) fn merge_packed(body: &mut [u8], other: &[u8]) {
    // The high bits of the greater register are the greater high bits. Its low bits, in the byte before,
    // come from the side that won there, or are the greater ones after a tie.
    #[inline(always)]
    fn merged([own, own_next]: [u8; 2], [other, other_next]: [u8; 2], ending: u8) -> u8 {
        let (own_high, other_high) = (own_next & ending >> 2, other_next & ending >> 2);
        let own_low = if own_high >= other_high { own & !ending } else { 0 };
        let other_low = if other_high >= own_high { other & !ending } else { 0 };
        (own & ending).max(other & ending) | own_low.max(other_low)
    }
    const LAST: usize = BYTES - 1;
    vectorized(
        #[inline(always)]
        || {
            let (body, other, endings) = (&mut body[..BYTES], &other[..BYTES], ENDING_BITS.as_flattened());
            for at in 0..LAST {
                body[at] = merged([body[at], body[at + 1]], [other[at], other[at + 1]], endings[at]);
            }
            body[LAST] = merged([body[LAST], 0], [other[LAST], 0], endings[LAST]);
        },
    );
}

pub(super) fn encode(registers: &Registers) -> Vec<u8> {
    let mut body = vec![0; BYTES];
    vectorized(
        #[inline(always)]
        || {
            for (group, &ranks) in body.as_chunks_mut().0.iter_mut().zip(registers.as_chunks().0) {
                *group = pack(ranks);
            }
        },
    );
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_bodies_merge_as_their_registers_do() {
        // Every pair of ranks meets at each of a group's four places.
        let own: Registers = std::array::from_fn(|index| (index / 4 % RANKS) as u8);
        let other: Registers =
            std::array::from_fn(|index| ((index / 4 / RANKS + index % 4 * 21) % RANKS) as u8);
        let mut body = encode(&own);
        merge_packed(&mut body, &encode(&other));
        assert!(body == encode(&std::array::from_fn(|index| own[index].max(other[index]))));
    }
}
