//! Sparse registers: runs of one rank. Lengths and ranks are stored less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1rrrrrll            up to 4 registers with a rank of up to 32
//! ```

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Corrupt;
use super::estimate::{Histogram, Observation, RANKS, REGISTERS, Registers};

const LONG_ZEROS: u8 = 0x40;
const RANKED: u8 = 0x80;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_LEN: usize = 4;
const MAX_RANK: u8 = 32;
/// How far Redis looks for runs to join after a change. The same reach gives the same bytes.
const JOINING_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    /// The run that starts at a byte, and where the next one starts.
    #[inline]
    fn at(body: &[u8], at: usize) -> Option<(Self, usize)> {
        let code = *body.get(at)?;
        let (rank, stored_len, bytes) = match code {
            ..LONG_ZEROS => (0, code.into(), 1),
            LONG_ZEROS..RANKED => (0, u16::from_be_bytes([code - LONG_ZEROS, *body.get(at + 1)?]), 2),
            RANKED.. => ((code - RANKED) / 4 + 1, (code % 4).into(), 1),
        };
        Some((Self { rank, len: usize::from(stored_len) + 1 }, at + bytes))
    }

    /// An empty run takes no bytes.
    fn write(self, body: &mut impl Extend<u8>) {
        let Some(stored_len) = self.len.checked_sub(1) else { return };
        match self.rank {
            0 if self.len <= MAX_SHORT_ZEROS => body.extend([stored_len as u8]),
            0 => body.extend([LONG_ZEROS | (stored_len >> 8) as u8, stored_len as u8]),
            _ => body.extend([self.ranked_code()]),
        }
    }

    fn ranked_code(self) -> u8 {
        RANKED | (self.rank - 1) << 2 | (self.len - 1) as u8
    }
}

/// Visits each run with the index of its first register.
#[inline]
fn for_each_run(body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Corrupt> {
    let (mut at, mut first) = (0, 0);
    while let Some((run, next)) = Run::at(body, at).filter(|(run, _)| first + run.len <= REGISTERS) {
        visit(first, run);
        (at, first) = (next, first + run.len);
    }
    if (at, first) == (body.len(), REGISTERS) { Ok(()) } else { Err(Corrupt) }
}

pub(super) fn histogram(body: &[u8]) -> Result<Histogram, Corrupt> {
    let mut counts = [0; RANKS];
    for_each_run(body, |_, run| counts[usize::from(run.rank)] += run.len as u16)?;
    Ok(Histogram(counts))
}

pub(super) fn merge_into(body: &[u8], registers: &mut Registers) -> Result<(), Corrupt> {
    for_each_run(body, |first, run| {
        if run.rank > 0 {
            registers[first..][..run.len].iter_mut().for_each(|rank| *rank = run.rank.max(*rank));
        }
    })
}

/// No rank may be above what a sparse sketch holds.
pub(super) fn encode(registers: &Registers) -> Vec<u8> {
    let (mut body, mut rest) = (Vec::new(), &registers[..]);
    while let Some(&rank) = rest.first() {
        debug_assert!(rank <= MAX_RANK);
        let len = if rank == 0 {
            let whole = rest.as_chunks::<16>().0.iter().take_while(|&&ranks| ranks == [0; 16]).count() * 16;
            whole + rest[whole..].iter().take_while(|&&rank| rank == 0).count()
        } else {
            rest.iter().take(MAX_RANKED_LEN).take_while(|&&other| other == rank).count()
        };
        Run { rank, len }.write(&mut body);
        rest = &rest[len..];
    }
    body
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Raised {
    /// The register now has at least that rank.
    Done,
    /// The rank is too high, or the body would grow too long. Nothing has changed.
    NeedsDense,
}

/// Copies the body only if it changes.
pub(super) fn raise(
    body: &mut Cow<'_, [u8]>,
    Observation { index, rank }: Observation,
    max_bytes: usize,
) -> Result<Raised, Corrupt> {
    if rank > MAX_RANK {
        return Ok(Raised::NeedsDense);
    }
    let (mut previous, mut at, mut before) = (0, 0, index);
    let runs: &[u8] = body;
    let (old, next) = loop {
        let (run, next) = Run::at(runs, at).ok_or(Corrupt)?;
        if before < run.len {
            break (run, next);
        }
        (previous, at, before) = (at, next, before - run.len);
    };
    if old.rank >= rank {
        return Ok(Raised::Done);
    }
    let mut split = SmallVec::<[u8; 8]>::new();
    for run in [Run { len: before, ..old }, Run { rank, len: 1 }, Run { len: old.len - before - 1, ..old }] {
        run.write(&mut split);
    }
    if body.len() - (next - at) + split.len() > max_bytes.max(body.len()) {
        return Ok(Raised::NeedsDense);
    }
    match body {
        Cow::Borrowed(runs) => *body = [&runs[..at], &split, &runs[next..]].concat().into(),
        Cow::Owned(runs) => _ = runs.splice(at..next, split),
    }
    join_runs(body.to_mut(), previous);
    Ok(Raised::Done)
}

fn join_runs(body: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOINING_STEPS {
        let Some((run, next)) = Run::at(body, at) else { return };
        match Run::at(body, next) {
            Some((Run { rank: rank @ 1.., len }, _))
                if rank == run.rank && run.len + len <= MAX_RANKED_LEN =>
            {
                body[at] = Run { rank, len: run.len + len }.ranked_code();
                body.remove(next);
            }
            _ => at = next,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::{dense, no_registers};
    use super::*;

    fn decode(body: &[u8]) -> Result<Box<Registers>, Corrupt> {
        let mut registers = no_registers();
        merge_into(body, &mut registers).map(|()| registers)
    }

    fn observations() -> impl Strategy<Value = Vec<Observation>> {
        let index = prop_oneof![0..20usize, 0..REGISTERS, REGISTERS - 70..REGISTERS];
        let rank = prop_oneof![1..3u8, 1..=MAX_RANK];
        vec((index, rank).prop_map(|(index, rank)| Observation { index, rank }), 0..120)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn both_encodings_behave_like_plain_registers(observations in observations()) {
            let mut model = no_registers();
            let (mut body, mut packed) = (Cow::Owned(encode(&model)), dense::encode(&model));
            for observation in observations {
                prop_assert_eq!(raise(&mut body, observation, usize::MAX), Ok(Raised::Done));
                if let Some((at, group)) = dense::raised(&packed, observation) {
                    packed[at..][..3].copy_from_slice(&group);
                }
                model[observation.index] = model[observation.index].max(observation.rank);
            }
            let mut unpacked = no_registers();
            dense::merge_into(&packed, &mut unpacked);
            prop_assert!(unpacked == model && packed == dense::encode(&model));
            prop_assert!(decode(&body).unwrap() == model && decode(&encode(&model)).unwrap() == model);
            prop_assert_eq!(histogram(&body), Ok(Histogram::of(&model)));
        }

        #[test]
        fn a_corrupt_body_stays_corrupt(noise in vec(any::<u8>(), 0..12), observations in observations()) {
            let was_corrupt = histogram(&noise).is_err();
            let mut body = Cow::Borrowed(&noise[..]);
            for observation in observations {
                prop_assert!(raise(&mut body, observation, 40).is_ok() || was_corrupt);
            }
            prop_assert_eq!(decode(&body).is_err(), was_corrupt);
        }
    }
}
