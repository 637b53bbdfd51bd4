//! `LCS`: the longest common subsequence of two strings.
//!
//! Along a row of the classic table the length grows by one or not at all, so a cell needs one bit,
//! and an addition works out 64 of them at once (the bit-vector method of Crochemore and others).

use crate::prelude::*;

/// Redis limits the strings by the size of its own table, whose cells take this much.
const REDIS_CELL_BYTES: usize = 4;

/// A stretch of the subsequence that is contiguous in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub(super) fn lcs(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let [Ok(first), Ok(second)] = [args[1], args[2]].map(|key| db.string(key).map(Option::unwrap_or_default))
    else {
        return Err("ERR The specified keys must contain string values".into());
    };
    let (mut wants_len, mut wants_runs, mut with_run_len, mut min_run_len) = (false, false, false, 0);
    let mut options = args[3..].iter();
    while let Some(name) = options.next() {
        match name {
            _ if is(name, "len") => wants_len = true,
            _ if is(name, "idx") => wants_runs = true,
            _ if is(name, "withmatchlen") => with_run_len = true,
            _ if is(name, "minmatchlen") => {
                min_run_len = parse_i64(options.next().ok_or(CommandError::Syntax)?)?
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    if wants_len && wants_runs {
        return Err("ERR If you want both the length and indexes, please just use IDX.".into());
    }
    let cells = (first.len() + 1).saturating_mul(second.len() + 1);
    if cells > db.settings().proto_max_bulk_len / REDIS_CELL_BYTES {
        return Err("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len".into());
    }

    let mut runs = find_runs(db, first, second);
    let len = runs.iter().map(|run| run.len).sum();
    if wants_len {
        out.count(len);
    } else if wants_runs {
        runs.retain(|run| run.len as i64 >= min_run_len);
        out.map(2);
        out.text("matches");
        out.array(runs.len());
        runs.iter().for_each(|run| reply_run(out, run, with_run_len));
        out.text("len");
        out.count(len);
    } else {
        let stretches: Vec<_> = runs.iter().rev().map(|run| &first[run.starts[0]..][..run.len]).collect();
        out.bulk(&stretches.concat());
    }
    Ok(())
}

fn reply_run(out: &mut impl Reply, run: &Run, with_len: bool) {
    out.array(2 + usize::from(with_len));
    for start in run.starts {
        out.array(2);
        out.count(start);
        out.count(start + run.len - 1);
    }
    if with_len {
        out.count(run.len);
    }
}

/// From last to first. Among subsequences of equal length it picks the one that Redis does.
fn find_runs(db: &Db, first: &[u8], second: &[u8]) -> Vec<Run> {
    let (table, row_bytes) = (flat_cells(db, first, second), second.len().div_ceil(8));
    let mut runs: Vec<Run> = Vec::new();
    let (mut rows, mut columns) = (first.len(), second.len());
    while let (Some(row), Some(column)) = (rows.checked_sub(1), columns.checked_sub(1)) {
        if first[row] == second[column] {
            match runs.last_mut() {
                Some(run) if run.starts == [rows, columns] => {
                    *run = Run { starts: [row, column], len: run.len + 1 }
                }
                _ => runs.push(Run { starts: [row, column], len: 1 }),
            }
            (rows, columns) = (row, column);
        } else if table[row * row_bytes + column / 8] >> (column % 8) & 1 == 1 {
            columns = column;
        } else {
            rows = row;
        }
        db.pace(1);
    }
    runs
}

/// A row of whole bytes for each byte of `first`. A bit is set where the subsequence is no longer than
/// in the column before.
fn flat_cells(db: &Db, first: &[u8], second: &[u8]) -> Vec<u8> {
    let (row_words, row_bytes) = (second.len().div_ceil(64), second.len().div_ceil(8));
    let mut table = Vec::with_capacity(first.len() * row_bytes);
    let mut row = vec![u64::MAX; row_words];
    // For each byte value that `first` uses, where `second` has it.
    let mut places: [Option<Box<[u64]>>; 256] = [const { None }; 256];
    for &byte in first {
        let places = places[usize::from(byte)].get_or_insert_with(|| {
            let word =
                |chunk: &[u8]| chunk.iter().rfold(0, |word, &other| word << 1 | u64::from(other == byte));
            second.chunks(64).inspect(|_| db.pace(1)).map(word).collect()
        });
        let mut carry = false;
        for (flat, places) in row.iter_mut().zip(&*places) {
            let sum;
            (sum, carry) = flat.carrying_add(*flat & places, carry);
            *flat = sum | *flat & !places;
        }
        table.extend(row.iter().flat_map(|word| word.to_le_bytes()).take(row_bytes));
        db.pace(1 + row_words / 8);
    }
    table
}
