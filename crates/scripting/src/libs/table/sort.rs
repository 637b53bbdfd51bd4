//! `table.sort`: a quicksort around the median of three.
//!
//! Scripts can see where equal items end up, and what their comparison function is asked. So the
//! comparisons and exchanges are those of Lua 5.1.5, in its order, and no faster sort will do.

use smallvec::{SmallVec, smallvec};

use super::{TABLE, checked_len};
use crate::lua::{Frame, Index, Raise};

const ORDER: Index = 2;
const COMPARISON_STEPS: usize = 8;

pub(super) fn sort(frame: &mut Frame) -> Result<usize, Raise> {
    let len = checked_len(frame)?;
    let has_order = frame.optional(ORDER, Frame::check_function)?.is_some();
    let mut sorter = Sorter { frame, has_order };
    // The shorter side of a split goes first, so few ranges wait.
    let mut ranges: SmallVec<[_; 16]> = smallvec![(1, len)];
    while let Some((low, high)) = ranges.pop() {
        if low < high
            && let Some(pivot) = sorter.split(low, high)?
        {
            let (below, above) = ((low, pivot - 1), (pivot + 1, high));
            ranges.extend_from_slice(&if pivot - low < high - pivot {
                [above, below]
            } else {
                [below, above]
            });
        }
    }
    Ok(0)
}

struct Sorter<'f, 'a> {
    frame: &'f mut Frame<'a>,
    has_order: bool,
}

impl Sorter<'_, '_> {
    /// Compares two values on the stack, given by their distance from the top.
    #[inline(always)]
    fn is_less(&mut self, left: Index, right: Index) -> Result<bool, Raise> {
        let frame = &mut *self.frame;
        frame.charge(COMPARISON_STEPS)?;
        if self.has_order { frame.holds_for(ORDER, left, right) } else { frame.less_than(left, right) }
    }

    #[inline]
    fn push_pair(&mut self, first: i64, second: i64) {
        self.frame.push_item(TABLE, first);
        self.frame.push_item(TABLE, second);
    }

    /// Pops the items that came from `first` and `second`, each into the other's place.
    #[inline]
    fn store_crossed(&mut self, first: i64, second: i64) -> Result<(), Raise> {
        self.frame.set_item(TABLE, first)?;
        self.frame.set_item(TABLE, second)
    }

    fn exchange(&mut self, first: i64, second: i64) -> Result<(), Raise> {
        self.push_pair(first, second);
        self.store_crossed(first, second)
    }

    /// Exchanges two items if the later is less, and returns whether it was.
    fn put_in_order(&mut self, earlier: i64, later: i64) -> Result<bool, Raise> {
        self.push_pair(earlier, later);
        let is_reversed = self.is_less(-1, -2)?;
        if is_reversed {
            self.store_crossed(earlier, later)?;
        } else {
            self.frame.pop(2);
        }
        Ok(is_reversed)
    }

    /// Puts one item in its final place and returns that, or sorts up to three items outright.
    fn split(&mut self, low: i64, high: i64) -> Result<Option<i64>, Raise> {
        let middle = (low + high) / 2;
        self.put_in_order(low, high)?;
        if middle > low && !self.put_in_order(low, middle)? {
            self.put_in_order(middle, high)?;
        }
        if high - low < 3 {
            return Ok(None);
        }

        let parked = high - 1;
        self.frame.push_item(TABLE, middle);
        self.exchange(middle, parked)?;
        let (mut left, mut right) = (low, parked);
        loop {
            // The stack holds the pivot, and then the item at which each scan stopped.
            left = self.scan(left + 1..=high + 1, (-1, -2))?;
            right = self.scan((low - 1..=right - 1).rev(), (-3, -1))?;
            if right < left {
                break;
            }
            self.store_crossed(left, right)?;
        }
        self.frame.pop(3);
        self.exchange(parked, left)?;
        Ok(Some(left))
    }

    /// Pushes the first item for which the comparison is false, and returns its position. A sound
    /// order stops the scan within the range. As in Lua, a broken one is shown one item beyond it.
    #[inline]
    fn scan(
        &mut self,
        positions: impl Iterator<Item = i64>,
        (left, right): (Index, Index),
    ) -> Result<i64, Raise> {
        for position in positions {
            self.frame.push_item(TABLE, position);
            if !self.is_less(left, right)? {
                return Ok(position);
            }
            self.frame.pop(1);
        }
        Err(self.frame.error("invalid order function for sorting"))
    }
}
