//! Making a set, and changing one.

use std::ops::Deref;

use resp::number::parse_i64;
use smallvec::SmallVec;

use super::table::Toggled;
use super::{Element, Form, MemberTable, SetRef, integers};
use crate::counted;
use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::packed::{self, Scratch};
use crate::settings::Settings;
use crate::value::{Kind, Value};

impl Settings {
    /// Whether a packed set may have this member among `len`.
    #[inline]
    fn allows_packed_set(&self, len: usize, member: &[u8]) -> bool {
        len <= self.set_max_listpack_entries.min(counted::MAX_COUNT)
            && member.len() <= self.set_max_listpack_value
    }
}

impl Value<'static> {
    /// The smallest form that the settings allow, or `None` if there are no members. They may repeat.
    pub fn set<M: Deref<Target = [u8]>>(
        members: impl Iterator<Item = M> + Clone,
        settings: &Settings,
    ) -> Option<Self> {
        members.clone().next()?;
        Some(match encode_small(members.clone(), settings) {
            Some(bytes) => Self::packed(Kind::Set, bytes.into_vec()),
            None => table_of(members),
        })
    }
}

fn encode_small<M: Deref<Target = [u8]>>(
    members: impl Iterator<Item = M> + Clone,
    settings: &Settings,
) -> Option<Scratch> {
    let numbers = members
        .clone()
        .enumerate()
        .map(|(index, member)| parse_i64(&member).filter(|_| index < settings.set_max_intset_entries));
    if let Some(mut numbers) = numbers.collect::<Option<SmallVec<[i64; 16]>>>() {
        numbers.sort_unstable();
        numbers.dedup();
        return Some(integers::encode(&numbers));
    }
    let (mut bytes, mut len) = (Scratch::new(), 0);
    for member in members {
        if counted::find(&bytes, &member).is_none() {
            len += 1;
            settings.allows_packed_set(len, &member).then(|| packed::push(&mut bytes, &member))?;
        }
    }
    bytes.extend_from_slice(&counted::trailer(len));
    Some(bytes)
}

fn table_of<M: Deref<Target = [u8]>>(members: impl Iterator<Item = M>) -> Value<'static> {
    let mut table = MemberTable::default();
    members.for_each(|member| _ = table.insert(&member));
    Value::large(Kind::Set, table)
}

impl SetRef<'_> {
    /// A new set with these members too, which shares this one's chunks, and its length. `None` if this
    /// one is small, since the result might then have a small form.
    pub fn extended<'m>(
        self,
        members: impl Iterator<Item = Element<'m>>,
        settings: &Settings,
    ) -> Option<(Value<'static>, usize)> {
        let Form::Table(table) = self.0 else { return None };
        (table.len() > settings.set_max_intset_entries.max(settings.set_max_listpack_entries)).then(|| {
            let mut table = table.clone();
            members.for_each(|member| _ = table.insert(&member));
            let len = table.len();
            (Value::large(Kind::Set, table), len)
        })
    }
}

impl Db {
    /// Opens a set, present or not.
    #[inline]
    pub fn set_mut<'a>(&'a mut self, key: &'a [u8]) -> Result<SetMut<'a>, WrongType> {
        self.edit_kind(key, Kind::Set).map(SetMut)
    }
}

pub struct SetMut<'a>(Edit<'a>);

impl SetMut<'_> {
    /// `None` before the first member is added and after the last is removed.
    #[inline]
    pub fn get(&self) -> Option<SetRef<'_>> {
        self.0.record().map(SetRef::of)
    }

    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8]) -> bool {
        self.0.db.pace(1);
        let settings = self.0.db.settings();
        match self.get().map(|set| set.0) {
            Some(Form::Table(_)) => return self.toggle(member, MemberTable::insert),
            Some(Form::Packed { body, .. }) if counted::find(body, member).is_some() => return false,
            Some(Form::Packed { len, .. }) if settings.allows_packed_set(len + 1, member) => {
                counted::append(&mut self.0, |out| packed::push(out, member));
            }
            Some(Form::Integers(integers)) if let Some(number) = parse_i64(member) => {
                let Err(index) = integers.search(number) else { return false };
                let has_room = integers.len() < settings.set_max_intset_entries;
                if has_room && integers.is_wide_enough_for(number) {
                    let range = integers.range(index);
                    self.0.splice(range.start..range.start, &number.to_le_bytes()[..range.len()]);
                } else {
                    self.rebuild_with(member, has_room);
                }
            }
            Some(Form::Packed { .. }) => self.rebuild_with(member, false),
            Some(Form::Integers(_)) => self.rebuild_with(member, true),
            None => match encode_small([member].into_iter(), settings) {
                Some(bytes) => self.0.put(Value::packed(Kind::Set, &bytes[..]), None),
                None => self.rebuild_with(member, false),
            },
        }
        true
    }

    /// Returns whether the member was there. The key goes with its last member.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.0.db.pace(1);
        let Some(set) = self.get() else { return false };
        match set.0 {
            _ if set.len() == 1 => set.contains(member) && self.0.delete(),
            Form::Table(_) => self.toggle(member, MemberTable::remove),
            Form::Packed { body, .. } => {
                counted::find(body, member).map(|range| counted::remove(&mut self.0, range)).is_some()
            }
            Form::Integers(integers) => {
                let index = parse_i64(member).and_then(|number| integers.search(number).ok());
                index.map(|index| integers.range(index)).map(|range| self.0.splice(range, &[])).is_some()
            }
        }
    }

    /// Adds or removes a member of a large set, if `change` does.
    #[inline]
    fn toggle(&mut self, member: &[u8], change: impl FnOnce(&mut MemberTable, &[u8]) -> bool) -> bool {
        self.0.change(|table: &mut MemberTable, undo| {
            change(table, member).then(|| undo.push_sized(Toggled(SmallVec::from_slice(member)))).is_some()
        })
    }

    /// Moves the set to a form that can take a new member.
    #[cold]
    fn rebuild_with(&mut self, member: &[u8], may_be_small: bool) {
        let members = self.get().into_iter().flat_map(SetRef::iter).chain([Element::Stored(member)]);
        let members = members.inspect(|_| self.0.db.pace(1));
        let small = may_be_small.then(|| Value::set(members.clone(), self.0.db.settings())).flatten();
        let value = small.unwrap_or_else(|| table_of(members));
        self.0.put(value, self.0.deadline());
    }
}
