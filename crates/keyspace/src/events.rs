//! Keyspace notifications, as far as naming them.

use std::fmt;
use std::str::FromStr;

use crate::db::Db;

bitflags::bitflags! {
    /// The classes of events, and the two channels for them, that `notify-keyspace-events` turns on.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Events: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const NEW = 1 << 10;
        const KEYSPACE_CHANNEL = 1 << 11;
        const KEYEVENT_CHANNEL = 1 << 12;
        const KEY_MISS = 1 << 13;
    }
}

/// One letter for each flag, in order.
const LETTERS: &str = "g$lshzxetdnKEm";
/// What `A` stands for.
const USUAL: Events = Events::from_bits_retain(Events::NEW.bits() - 1);

impl FromStr for Events {
    type Err = &'static str;

    fn from_str(letters: &str) -> Result<Self, Self::Err> {
        let flag = |letter| match LETTERS.find(letter) {
            Some(bit) => Ok(Self::from_bits_retain(1 << bit)),
            None if letter == 'A' => Ok(USUAL),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdn'."),
        };
        letters.chars().map(flag).collect()
    }
}

impl fmt::Display for Events {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, rest) = if self.contains(USUAL) { ("A", self.difference(USUAL)) } else { ("", *self) };
        let letters = LETTERS.char_indices().filter(|(bit, _)| rest.bits() >> bit & 1 == 1);
        write!(out, "{prefix}{}", letters.map(|(_, letter)| letter).collect::<String>())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub database: u8,
    pub name: &'static str,
    pub key: Box<[u8]>,
}

impl Db {
    /// Announces that `name` happened to `key`, if that class of events is on.
    #[inline]
    pub fn notify(&self, class: Events, name: &'static str, key: &[u8]) {
        self.notify_in(self.database, class, name, key);
    }

    #[inline]
    pub(crate) fn notify_in(&self, database: u8, class: Events, name: &'static str, key: &[u8]) {
        if self.settings.notify_keyspace_events.intersects(class) {
            self.events.borrow_mut().push(Event { database, name, key: key.into() });
        }
    }

    /// The events since the last call. They are to be published when the request commits.
    #[inline]
    pub fn take_events(&mut self) -> Option<Vec<Event>> {
        let events = self.events.get_mut();
        (!events.is_empty()).then(|| std::mem::take(events))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_come_back_in_order() {
        for (given, shown) in
            [("", ""), ("KA", "AK"), ("EA", "AE"), ("gKE", "gKE"), ("$lshzxeKE", "$lshzxeKE")]
        {
            assert_eq!(given.parse::<Events>().unwrap().to_string(), shown);
        }
        assert!("K?".parse::<Events>().is_err());
    }
}
