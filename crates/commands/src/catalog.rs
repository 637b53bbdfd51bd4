//! Finds a command by the first words of a request, in any letter case.

use crate::error::{CommandError, printable};
use crate::spec::Command;

/// A name of up to 24 bytes, in lower case, as three words that compare at once.
#[derive(Clone, Copy)]
struct Name {
    first: u64,
    rest: [u64; 2],
    len: usize,
}

/// Lowers eight ASCII letters at once.
#[inline]
fn to_lowercase(bytes: u64) -> u64 {
    const EACH: u64 = u64::MAX / 0xff;
    let is_at_least = |byte: u8| (bytes & (EACH * 0x7f)) + EACH * u64::from(0x80 - byte);
    let is_upper = is_at_least(b'A') & !is_at_least(b'Z' + 1) & !bytes & (EACH * 0x80);
    bytes | is_upper >> 2
}

impl Name {
    #[inline(always)]
    fn new(text: &[u8]) -> Option<Self> {
        if text.len() > 24 {
            return None;
        }
        // Loads that overlap cover the text with no loop, and its length tells their results apart.
        let (len, load) =
            (text.len(), |at: usize| u64::from_le_bytes(text[at..at + 8].try_into().expect("8 bytes")));
        let half = |at: usize| u64::from(u32::from_le_bytes(text[at..at + 4].try_into().expect("4 bytes")));
        let (first, rest) = match len {
            0 => (0, [0, 0]),
            1..4 => {
                (u64::from(text[0]) | u64::from(text[len / 2]) << 8 | u64::from(text[len - 1]) << 16, [0, 0])
            }
            4..=8 => (half(0) | half(len - 4) << 32, [0, 0]),
            _ => (load(0), [load(len - 8), load(len / 2 - 4)].map(to_lowercase)),
        };
        Some(Self { first: to_lowercase(first), rest, len })
    }

    #[inline(always)]
    fn is(&self, other: Self) -> bool {
        self.first == other.first
            && self.len == other.len
            && (other.len <= 8 || self.rest[0] == other.rest[0] && self.rest[1] == other.rest[1])
    }

    /// Needs no secret key, since the table's contents are fixed.
    #[inline]
    fn hash(self) -> usize {
        ((self.first ^ self.rest[0].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
    }
}

enum Target {
    Command(usize),
    Container(Names),
}

/// A table with linear probing, so sparse that nearly every name is found at the first try.
struct Names {
    /// Indexes into `entries`, and [`Names::FREE`].
    slots: Box<[u16]>,
    entries: Vec<(Name, Target)>,
}

impl Names {
    const FREE: u16 = u16::MAX;

    fn with_capacity(names: usize) -> Self {
        Self { slots: vec![Self::FREE; (8 * names).next_power_of_two()].into(), entries: Vec::new() }
    }

    /// The name's entry, or the slot where it would go.
    #[inline(always)]
    fn search(&self, name: Name) -> Result<usize, usize> {
        let mut slot = name.hash();
        loop {
            slot &= self.slots.len() - 1;
            let index = usize::from(self.slots[slot]);
            match self.entries.get(index) {
                Some((known, _)) if known.is(name) => return Ok(index),
                Some(_) => slot += 1,
                None => return Err(slot),
            }
        }
    }

    #[inline(always)]
    fn get(&self, text: &[u8]) -> Option<&Target> {
        Some(&self.entries[self.search(Name::new(text)?).ok()?].1)
    }

    #[inline(never)]
    fn subcommand(&self, word: Option<&[u8]>) -> Result<usize, Unmatched> {
        match (word, self.get(word.unwrap_or_default())) {
            (None | Some([_, ..]), Some(Target::Command(index))) => Ok(*index),
            (None, _) => Err(Unmatched::BareContainer),
            (Some(_), _) => Err(Unmatched::Subcommand),
        }
    }

    fn get_or_insert(&mut self, text: &str, target: impl FnOnce() -> Target) -> &mut Target {
        let name = Name::new(text.as_bytes()).expect("command names are short");
        let index = self.search(name).unwrap_or_else(|slot| {
            self.slots[slot] = self.entries.len() as u16;
            self.entries.push((name, target()));
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }
}

/// Why a request is not a call of any command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmatched {
    Command,
    Subcommand,
    /// A container's name, with nothing after it.
    BareContainer,
    Arity(&'static str),
}

impl Unmatched {
    /// The error for a client that sent `args`.
    pub fn error(self, args: &[&[u8]]) -> CommandError {
        const SHOWN_BYTES: usize = 128;
        let shown = |word: &[u8], room: usize| printable(&word[..word.len().min(room)]).into_owned();
        let name = shown(args[0], SHOWN_BYTES);
        match self {
            Self::Command if is_module_command(&name) => {
                format!("ERR unknown command '{name}': moonshard has no modules, so no JSON, search, time series or filters").into()
            }
            Self::Command => {
                let mut rest = String::new();
                for arg in &args[1..] {
                    let Some(room @ 1..) = SHOWN_BYTES.checked_sub(rest.len()) else { break };
                    rest += &format!("'{}' ", shown(arg, room));
                }
                let lead = if rest.is_empty() { "" } else { ", with args beginning with: " };
                format!("ERR unknown command '{name}'{lead}{rest}").into()
            }
            Self::Subcommand => {
                let (subcommand, name) = (shown(args[1], SHOWN_BYTES), name.to_ascii_uppercase());
                format!("ERR unknown subcommand '{subcommand}'. Try {name} HELP.").into()
            }
            Self::BareContainer => CommandError::arity(&name),
            Self::Arity(name) => CommandError::arity(name),
        }
    }
}

fn is_module_command(name: &str) -> bool {
    const MODULES: [&str; 8] = ["json", "ft", "ts", "bf", "cf", "cms", "topk", "tdigest"];
    name.split_once('.')
        .is_some_and(|(prefix, _)| MODULES.iter().any(|module| prefix.eq_ignore_ascii_case(module)))
}

/// A table of commands. A command's index in it is its identity.
pub struct Catalog<H> {
    commands: Vec<Command<H>>,
    names: Names,
}

impl<H> Catalog<H> {
    /// A container may have a row of its own, as `container|`, for when no subcommand is given.
    pub fn new(commands: Vec<Command<H>>) -> Self {
        let mut names = Names::with_capacity(commands.len());
        for (index, command) in commands.iter().enumerate() {
            let (names, name) = match command.spec.name.split_once('|') {
                None => (&mut names, command.spec.name),
                Some((container, name)) => {
                    let members = commands.iter().filter(|other| other.spec.name.starts_with(container));
                    let empty = || Target::Container(Names::with_capacity(members.count()));
                    match names.get_or_insert(container, empty) {
                        Target::Container(names) => (names, name),
                        Target::Command(_) => panic!("{container} is both a command and a container"),
                    }
                }
            };
            let target = names.get_or_insert(name, || Target::Command(index));
            assert!(matches!(target, Target::Command(found) if *found == index), "{name} is declared twice");
        }
        Self { commands, names }
    }

    #[inline]
    pub fn commands(&self) -> &[Command<H>] {
        &self.commands
    }

    /// The index of the command that `args` names, whatever follows the name.
    #[inline(always)]
    pub fn identify(&self, args: &[&[u8]]) -> Result<usize, Unmatched> {
        match self.names.get(args[0]).ok_or(Unmatched::Command)? {
            Target::Command(index) => Ok(*index),
            Target::Container(names) => names.subcommand(args.get(1).copied()),
        }
    }

    /// The command that `args` calls, and its index.
    #[inline(always)]
    pub fn find(&self, args: &[&[u8]]) -> Result<(usize, &Command<H>), Unmatched> {
        let index = self.identify(args)?;
        let command = &self.commands[index];
        if command.spec.arity.allows(args.len()) {
            Ok((index, command))
        } else {
            Err(Unmatched::Arity(command.spec.name))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_same(first: &[u8], second: &[u8]) -> bool {
        Name::new(first).unwrap().is(Name::new(second).unwrap())
    }

    #[test]
    fn names_are_equal_only_if_they_differ_in_case_alone() {
        for len in 1..=24 {
            let name = &b"abcdefghijklmnopqrstuvwz"[24 - len..];
            for (at, byte) in (0..len).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut other = name.to_vec();
                other[at] = byte;
                assert_eq!(are_same(name, &other), name.eq_ignore_ascii_case(&other));
            }
        }
        assert!(!are_same(b"aaaa", b"aaaaa"));
    }
}
