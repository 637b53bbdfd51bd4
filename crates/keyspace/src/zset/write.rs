//! Changing and building sorted sets. A set that has become large stays so.

use std::ops::Range;

use super::indexed::{Indexed, Taken};
use super::order::{Cut, Scored, by_score};
use super::read::{Encoding, ZsetRef};
use super::small::{self, Small};
use crate::counted;
use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::packed::Scratch;
use crate::settings::Settings;
use crate::value::{Kind, Value};

#[inline]
fn fits_packed(settings: &Settings, len: usize, member: &[u8]) -> bool {
    len <= settings.zset_max_listpack_entries.min(counted::MAX_COUNT)
        && member.len() <= settings.zset_max_listpack_value
}

impl Db {
    #[inline]
    pub fn zset_mut<'a>(&'a mut self, key: &'a [u8]) -> Result<ZsetMut<'a>, WrongType> {
        Ok(ZsetMut { edit: self.edit_kind(key, Kind::Zset)?, expected_len: 0 })
    }

    /// Puts elements into a sorted set's order.
    pub fn sort_by_score(&self, elements: &mut [Scored<'_>]) {
        sort(elements, |steps| self.pace(steps));
    }

    /// A sorted set of distinct members, given in any order, unless there are none.
    pub fn build_zset(&self, elements: Vec<Scored<'_>>) -> Option<Value<'static>> {
        Value::zset(elements, &self.settings, |steps| self.pace(steps))
    }
}

fn sort(elements: &mut [Scored<'_>], pace: impl Fn(usize)) {
    // The stable sort merges the sorted runs that the algebra's results often consist of.
    elements.sort_by(|left, right| {
        pace(1);
        by_score(left, right)
    });
}

impl Value<'static> {
    /// [`Db::build_zset`] apart from any keyspace. `pace` is told of the work, as [`Db::pace`] is.
    pub fn zset(mut elements: Vec<Scored<'_>>, settings: &Settings, pace: impl Fn(usize)) -> Option<Self> {
        sort(&mut elements, &pace);
        if !elements.iter().all(|(member, _)| fits_packed(settings, elements.len(), member)) {
            let large = Indexed::from_sorted(elements.into_iter().inspect(|_| pace(2)));
            return Some(Self::large(Kind::Zset, large));
        }
        let mut bytes = Scratch::new();
        elements.iter().for_each(|&element| small::push(&mut bytes, element));
        bytes.extend_from_slice(&counted::trailer(elements.len()));
        (!elements.is_empty()).then(|| Self::packed(Kind::Zset, bytes.into_vec()))
    }
}

/// A member's score before [`ZsetMut::rescore`], and the one that was chosen for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rescored {
    pub old: Option<f64>,
    pub new: Option<f64>,
}

impl Rescored {
    /// The new score, if it is another than the old.
    #[inline]
    pub fn change(self) -> Option<f64> {
        self.new.filter(|_| self.new != self.old)
    }
}

pub struct ZsetMut<'a> {
    edit: Edit<'a>,
    expected_len: usize,
}

impl ZsetMut<'_> {
    #[inline]
    pub fn view(&self) -> ZsetRef<'_> {
        self.edit.record().map_or_else(ZsetRef::default, ZsetRef::of)
    }

    #[inline]
    pub fn db(&self) -> &Db {
        self.edit.db
    }

    /// Says how many members are about to be written, so that a large batch is never packed first.
    #[inline]
    pub fn expect(&mut self, len: usize) {
        self.expected_len = len;
    }

    /// Gives a member, present or not, the score that `choose` makes of its current one. `None` leaves
    /// it alone. The score must not be NaN.
    #[inline]
    pub fn rescore(&mut self, member: &[u8], choose: impl FnOnce(Option<f64>) -> Option<f64>) -> Rescored {
        let (view, decide) = (self.view(), |old| Rescored { old, new: choose(old) });
        match view.encoding {
            Encoding::Small(small) => {
                let found = small.find(member);
                let rescored = decide(found.as_ref().map(|found| found.score));
                if let Some(score) = rescored.change() {
                    self.set_packed(found.map(|found| found.bytes), (member, score));
                }
                rescored
            }
            Encoding::Large(large) => {
                let lookup = large.look_up(member);
                let rescored = decide(large.score(lookup));
                if let Some(score) = rescored.change() {
                    self.change_large(|large| large.set(lookup, (member, score)));
                }
                rescored
            }
        }
    }

    /// `old` is where the member lies now.
    fn set_packed(&mut self, old: Option<Range<usize>>, element: Scored<'_>) {
        let (small, len) = Small::open(self.edit.bytes());
        let fits =
            |len: usize, member| fits_packed(&self.edit.db.settings, len.max(self.expected_len), member);
        if !(if old.is_some() { fits(0, &[]) } else { fits(len + 1, element.0) }) {
            let mut large = Indexed::from_sorted(small);
            large.set(large.look_up(element.0), element);
            return self.edit.put(Value::large(Kind::Zset, large), self.edit.deadline());
        }
        let (at, end, mut new) = (small.offset_at(Cut::after(element)), small.byte_len(), Scratch::new());
        let trailer = counted::trailer(len + 1);
        small::push(&mut new, element);
        match old {
            // One splice moves the element past those that lie between its two places.
            Some(old) if at <= old.start => {
                new.extend_from_slice(&self.edit.bytes()[at..old.start]);
                self.edit.splice(at..old.end, &new);
            }
            Some(old) => {
                new.insert_from_slice(0, &self.edit.bytes()[old.end..at]);
                self.edit.splice(old.start..at, &new);
            }
            None if at == end => {
                new.extend_from_slice(&trailer);
                match len {
                    0 => self.edit.put(Value::packed(Kind::Zset, &new[..]), None),
                    _ => self.edit.splice(end..end + trailer.len(), &new),
                }
            }
            None => {
                self.edit.splice(end..end + trailer.len(), &trailer);
                self.edit.splice(at..at, &new);
            }
        }
    }

    /// Returns whether it was a member.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let view = self.view();
        match view.encoding {
            Encoding::Small(small) => {
                let Some(found) = small.find(member) else { return false };
                counted::remove(&mut self.edit, found.bytes);
            }
            Encoding::Large(large) => {
                let lookup = large.look_up(member);
                match (large.score(lookup), view.len()) {
                    (None, _) => return false,
                    (_, 1) => _ = self.edit.delete(),
                    _ => self.change_large(|large| large.remove(lookup)),
                }
            }
        }
        true
    }

    /// The ranks must exist.
    #[inline]
    pub fn remove_range(&mut self, mut ranks: Range<usize>) {
        if ranks.is_empty() {
            return;
        }
        let view = self.view();
        match (view.encoding, view.len() - ranks.len()) {
            (_, 0) => _ = self.edit.delete(),
            (Encoding::Small(small), _) => {
                let run = small.bytes_of(ranks.clone());
                counted::remove_run(&mut self.edit, run, ranks.len());
            }
            (Encoding::Large(_), _) => {
                while let before @ 1.. = ranks.len() {
                    self.change_large(|large| large.remove_run(&mut ranks));
                    self.edit.db.pace(before - ranks.len());
                }
            }
        }
    }

    #[inline]
    fn change_large(&mut self, change: impl FnOnce(&mut Indexed) -> Taken) {
        self.edit.change(|large, undo| {
            let (inverse, retained_bytes) = change(large);
            undo.push(inverse, retained_bytes);
        });
    }
}
