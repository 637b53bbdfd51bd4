//! `math.random` with the sequence that Redis gives, and quick forms of the everyday functions.

use crate::lua::{Callee, Frame, Raise, natives};

pub(super) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    frame.set_functions(natives![
        "abs" => |frame| apply(frame, f64::abs),
        "ceil" => |frame| apply(frame, f64::ceil),
        "floor" => |frame| apply(frame, f64::floor),
        "sqrt" => |frame| apply(frame, f64::sqrt),
        "max" => |frame| pick(frame, |candidate, best| candidate > best),
        "min" => |frame| pick(frame, |candidate, best| candidate < best),
        "random" => random,
        "randomseed" => randomseed,
    ])?;
    frame.set_shortcuts(&[
        ("abs", Callee::Abs),
        ("ceil", Callee::Ceil),
        ("floor", Callee::Floor),
        ("sqrt", Callee::Sqrt),
        ("max", Callee::Max),
        ("min", Callee::Min),
    ]);
    Ok(())
}

#[inline]
fn apply(frame: &mut Frame<'_>, function: impl Fn(f64) -> f64) -> Result<usize, Raise> {
    let number = frame.check_number(1)?;
    frame.push_number(function(number));
    Ok(1)
}

#[inline]
fn pick(frame: &mut Frame<'_>, beats: impl Fn(f64, f64) -> bool) -> Result<usize, Raise> {
    let mut best = frame.check_number(1)?;
    for position in 2..frame.arg_count() + 1 {
        let candidate = frame.check_number(position)?;
        best = if beats(candidate, best) { candidate } else { best };
    }
    frame.push_number(best);
    Ok(1)
}

/// The generator of POSIX's `lrand48`.
pub(crate) struct Random {
    /// The state's own stream, which differs from every other state's.
    own: u64,
    /// What a seed has put in its place for this run.
    seeded: Option<u64>,
}

impl Default for Random {
    fn default() -> Self {
        Self { own: ahash::RandomState::new().hash_one(0), seeded: None }
    }
}

impl Random {
    #[inline]
    pub(crate) fn seed(&mut self, seed: i32) {
        self.seeded = Some(u64::from(seed as u32) << 16 | 0x330e);
    }

    #[inline]
    pub(crate) fn unseed(&mut self) {
        self.seeded = None;
    }

    /// A number from 0 up to, but not including, 1.
    fn fraction(&mut self) -> f64 {
        const RANGE: u64 = i32::MAX as u64;
        let state = self.seeded.as_mut().unwrap_or(&mut self.own);
        *state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
        ((*state >> 17) % RANGE) as f64 / RANGE as f64
    }
}

fn random(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let fraction = frame.session().random.fraction();
    let (low, high) = match frame.arg_count() {
        0 => {
            frame.push_number(fraction);
            return Ok(1);
        }
        1 => (1, frame.check_int(1)?),
        2 => (frame.check_int(1)?, frame.check_int(2)?),
        _ => return Err(frame.error("wrong number of arguments")),
    };
    if low > high {
        return Err(frame.arg_error(frame.arg_count(), "interval is empty"));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    frame.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

fn randomseed(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let seed = frame.check_int(1)?;
    frame.session().random.seed(seed);
    Ok(0)
}
