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
