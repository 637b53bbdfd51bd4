//! `os`, which has only a clock.

use std::sync::LazyLock;
use std::time::Instant;

use crate::lua::{Frame, Raise, natives};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    LazyLock::force(&START);
    frame.set_functions(natives!["clock" => clock])
}

/// Elapsed seconds. The process's CPU time would count every shard, and tell of other tenants.
fn clock(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    frame.mark_unrepeatable();
    frame.push_number(START.elapsed().as_micros() as f64 / 1e6);
    Ok(1)
}
