//! The order of a sorted set, by score and then by member, and places in it.

use std::cmp::Ordering;

/// A member and its score, which is never NaN.
pub type Scored<'a> = (&'a [u8], f64);

/// The order of a sorted set.
#[inline]
pub(super) fn by_score(left: &Scored<'_>, right: &Scored<'_>) -> Ordering {
    left.1.partial_cmp(&right.1).unwrap_or(Ordering::Equal).then_with(|| left.0.cmp(right.0))
}

/// A place between two neighbouring elements.
#[derive(Clone, Copy, Debug)]
pub struct Cut<'a> {
    score: Option<f64>,
    member: Option<&'a [u8]>,
    /// Whether the elements that match lie before the cut.
    is_after: bool,
}

impl<'a> Cut<'a> {
    pub const START: Self = Self { score: None, member: None, is_after: false };
    pub const END: Self = Self { score: None, member: None, is_after: true };

    /// Just before or just after all the elements with this score.
    #[inline]
    pub fn at_score(score: f64, is_after: bool) -> Self {
        Self { score: Some(score), member: None, is_after }
    }

    /// Just before or just after a member. Meaningful only where all scores are equal.
    #[inline]
    pub fn at_member(member: &'a [u8], is_after: bool) -> Self {
        Self { score: None, member: Some(member), is_after }
    }

    #[inline]
    pub(super) fn after((member, score): Scored<'a>) -> Self {
        Self { score: Some(score), member: Some(member), is_after: true }
    }

    #[inline]
    pub(super) fn is_start(&self) -> bool {
        matches!(self, Self { score: None, member: None, is_after: false })
    }

    #[inline]
    pub(super) fn is_end(&self) -> bool {
        matches!(self, Self { score: None, member: None, is_after: true })
    }

    /// Whether an element lies before the cut. Its member is fetched only if the score does not tell.
    #[inline]
    pub(super) fn follows<'m>(&self, score: f64, member: impl FnOnce() -> &'m [u8]) -> bool {
        match (self.score, self.member) {
            (Some(own), _) if score != own => score < own,
            (_, Some(own)) => member().cmp(own).then(self.tie()).is_lt(),
            (_, None) => self.is_after,
        }
    }

    /// How many of the sorted `slots` lie before the cut.
    ///
    /// It counts lower scores, by the block and then within one. Unlike the steps of a binary search, those
    /// reads do not wait for each other's cache misses.
    #[inline]
    pub(super) fn place_among<T>(
        &self,
        slots: &[T],
        score: impl Fn(&T) -> f64,
        member: impl Fn(&T) -> &[u8],
    ) -> usize {
        const BLOCK: usize = 8;
        let tied = self.score.map_or(0..slots.len(), |own| {
            let blocks = slots.as_chunks::<BLOCK>().0.iter();
            let passed = BLOCK * blocks.filter(|block| score(&block[BLOCK - 1]) < own).count();
            let block = &slots[passed..slots.len().min(passed + BLOCK)];
            let start = passed + block.iter().filter(|slot| score(slot) < own).count();
            start..start + slots[start..].iter().take_while(|slot| score(slot) == own).count()
        });
        tied.start + slots[tied].partition_point(|slot| self.follows(score(slot), || member(slot)))
    }

    #[inline]
    fn tie(&self) -> Ordering {
        if self.is_after { Ordering::Less } else { Ordering::Greater }
    }
}
