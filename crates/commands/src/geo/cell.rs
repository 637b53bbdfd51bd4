//! The geohash grid. A cell's number interleaves the bits of its column and its row, so the points
//! of any coarser cell are one range of scores.

use std::ops::Range;

use super::sphere::Point;

/// How often each axis is halved for a score, which then has the 52 bits that a double holds.
pub(super) const FINEST: u32 = 26;
const MAX_LONGITUDE: f64 = 180.0;
/// Where the square Mercator map ends.
const MAX_LATITUDE: f64 = 85.051_128_78;

pub(super) fn is_on_map(point: Point) -> bool {
    point.longitude.abs() <= MAX_LONGITUDE && point.latitude.abs() <= MAX_LATITUDE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    pub(super) fn containing(point: Point, level: u32) -> Self {
        Self::on_grid(point, level, MAX_LATITUDE)
    }

    fn on_grid(point: Point, level: u32, max_latitude: f64) -> Self {
        let index = |degrees: f64, max: f64| ((degrees + max) / (2.0 * max) * f64::from(1 << level)) as u32;
        Self {
            column: index(point.longitude, MAX_LONGITUDE),
            row: index(point.latitude, max_latitude),
            level,
        }
    }

    /// Any score names a cell, though one that `GEOADD` did not make may lie off the map.
    pub(super) fn of_score(score: f64) -> Self {
        let number = if score < u64::MAX as f64 { score.max(i64::MIN as f64) as i128 as u64 } else { 0 };
        Self { column: even_bits(number >> 1), row: even_bits(number), level: FINEST }
    }

    fn number(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    pub(super) fn scores(self) -> Range<f64> {
        let score = |number: u64| (number << (2 * (FINEST - self.level))) as f64;
        score(self.number())..score(self.number() + 1)
    }

    fn edges(self, index: u32, max: f64) -> Range<f64> {
        let edge = |index: f64| index / f64::from(1 << self.level) * (2.0 * max) - max;
        edge(index.into())..edge(index.wrapping_add(1).into())
    }

    pub(super) fn longitudes(self) -> Range<f64> {
        self.edges(self.column, MAX_LONGITUDE)
    }

    pub(super) fn latitudes(self) -> Range<f64> {
        self.edges(self.row, MAX_LATITUDE)
    }

    pub(super) fn center(self) -> Point {
        let middle = |edges: Range<f64>, max: f64| ((edges.start + edges.end) / 2.0).clamp(-max, max);
        Point {
            longitude: middle(self.longitudes(), MAX_LONGITUDE),
            latitude: middle(self.latitudes(), MAX_LATITUDE),
        }
    }

    /// The grid wraps around in both directions.
    pub(super) fn moved(self, east: i32, north: i32) -> Self {
        let shift =
            |index: u32, by| if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.level) };
        Self { column: shift(self.column, east), row: shift(self.row, north), ..self }
    }
}

/// The standard geohash, whose grid reaches the poles. The score has bits for ten of its characters.
pub(super) fn geohash(point: Point) -> [u8; 11] {
    const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let number = Cell::on_grid(point, FINEST, 90.0).number();
    std::array::from_fn(|index| {
        ALPHABET[if index < 10 { (number >> (47 - 5 * index)) as usize % 32 } else { 0 }]
    })
}

/// Runs of 1, 2, 4, 8, 16 and 32 ones, with as many zeros between them.
const RUNS: [u64; 6] =
    [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65_537, u64::MAX >> 32];

/// Moves bit `n` to bit `2n`.
fn spread(bits: u32) -> u64 {
    (0..5).rev().fold(bits.into(), |bits: u64, round| (bits | bits << (1 << round)) & RUNS[round])
}

fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, round| (bits | bits >> (1 << round)) & RUNS[round + 1]) as u32
}
