//! The area of a search: which points lie in it, and which cells to look for them in.
//!
//! An unsorted search lists its points cell by cell, so the cells and their order are those of Redis.

use std::f64::consts::PI;
use std::ops::Range;

use smallvec::SmallVec;

use super::cell::{Cell, FINEST};
use super::sphere::{EARTH_RADIUS_M, Point};

/// Half the width of the Mercator map.
const HALF_MAP_M: f64 = 20_037_726.37;
/// Steps to the east and to the north.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Circle { radius_m: f64 },
    Box { half_width_m: f64, half_height_m: f64 },
}

pub(super) struct Area {
    center: Point,
    shape: Shape,
    /// No point inside differs from the center by more degrees of latitude, or of longitude.
    max_rise: f64,
    max_run: f64,
}

impl Area {
    pub(super) fn new(center: Point, shape: Shape) -> Self {
        let farthest_m = match shape {
            Shape::Circle { radius_m } => radius_m,
            Shape::Box { half_width_m, half_height_m } => half_width_m + half_height_m,
        };
        // The extra metre leaves close calls to the exact test.
        let (angle, latitude) = ((farthest_m + 1.0) / EARTH_RADIUS_M, center.latitude.to_radians());
        let holds_pole = angle + latitude.abs() >= PI / 2.0;
        let run = if holds_pole { PI } else { (angle.sin() / latitude.cos()).asin() };
        Self { center, shape, max_rise: angle.to_degrees(), max_run: run.to_degrees() }
    }

    /// How far the point is from the center, if it lies in the area.
    pub(super) fn distance_m(&self, point: Point) -> Option<f64> {
        // Most points of the cells lie well outside, and need no trigonometry.
        let run = (point.longitude - self.center.longitude).abs();
        if (point.latitude - self.center.latitude).abs() > self.max_rise
            || run.min(360.0 - run) > self.max_run
        {
            return None;
        }
        match self.shape {
            Shape::Circle { radius_m } => Some(self.center.distance_m(point)).filter(|&far| far <= radius_m),
            Shape::Box { half_width_m, half_height_m } => {
                let abreast = Point { longitude: self.center.longitude, ..point };
                let is_inside = point.meridian_distance_m(self.center) <= half_height_m
                    && point.distance_m(abreast) <= half_width_m;
                is_inside.then(|| self.center.distance_m(point))
            }
        }
    }

    /// The longitudes and latitudes that enclose it.
    fn extent(&self) -> (Range<f64>, Range<f64>) {
        let (half_width_m, half_height_m) = match self.shape {
            Shape::Circle { radius_m } => (radius_m, radius_m),
            Shape::Box { half_width_m, half_height_m } => (half_width_m, half_height_m),
        };
        let degrees = |radians: f64| radians / (PI / 180.0);
        let Point { longitude, latitude } = self.center;
        let rise = degrees(half_height_m / EARTH_RADIUS_M);
        // A metre is the most degrees of longitude on the side that faces the pole.
        let poleward = if latitude < 0.0 { latitude - rise } else { latitude + rise };
        let run = degrees(half_width_m / EARTH_RADIUS_M / poleward.to_radians().cos());
        (longitude - run..longitude + run, latitude - rise..latitude + rise)
    }

    /// A level whose cells are about as large as the area.
    fn level(&self) -> u32 {
        let reach_m = match self.shape {
            Shape::Circle { radius_m } => radius_m,
            Shape::Box { half_width_m, half_height_m } => half_width_m.hypot(half_height_m),
        };
        let doublings = std::iter::successors(Some(reach_m), |reach_m| Some(reach_m * 2.0));
        let doublings =
            doublings.take(2 * FINEST as usize).take_while(|&reach_m| reach_m < HALF_MAP_M).count();
        // Cells narrow towards the poles.
        let narrowing = [66.0, 80.0].iter().filter(|&&limit| self.center.latitude.abs() > limit).count();
        (doublings.saturating_sub(1 + narrowing) as u32).clamp(1, FINEST)
    }

    /// The center's cell, and those of its neighbours that the area may reach into.
    pub(super) fn cells(&self) -> SmallVec<[Cell; 9]> {
        let ((longitudes, latitudes), mut level) = (self.extent(), self.level());
        let guess = Cell::containing(self.center, level);
        let falls_short = guess.moved(0, 1).latitudes().end < latitudes.end
            || guess.moved(0, -1).latitudes().start > latitudes.start
            || guess.moved(1, 0).longitudes().end < longitudes.end
            || guess.moved(-1, 0).longitudes().start > longitudes.start;
        if falls_short && level > 1 {
            level -= 1;
        }
        let middle = Cell::containing(self.center, level);
        let is_needless = |step: i32, own: Range<f64>, wanted: &Range<f64>| {
            level > 1 && (step < 0 && own.start < wanted.start || step > 0 && own.end > wanted.end)
        };
        let mut cells = SmallVec::new();
        for (east, north) in NEIGHBOURHOOD {
            let cell = middle.moved(east, north);
            if !is_needless(east, middle.longitudes(), &longitudes)
                && !is_needless(north, middle.latitudes(), &latitudes)
                && !cells.contains(&cell)
            {
                cells.push(cell);
            }
        }
        cells
    }
}
