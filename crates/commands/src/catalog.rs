//! Finds a command by the first words of a request, in any letter case.

use hashbrown::HashTable;

use crate::error::{CommandError, printable};
use crate::spec::Command;

/// A name of up to 24 bytes, in lower case, as three words that compare at once.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    #[inline]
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

    /// Needs no secret key, since the table's contents are fixed.
    #[inline]
    fn hash(self) -> u64 {
        let product = (self.first ^ self.rest[0].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    }
}

enum Target {
    Command(usize),
    Container(Names),
}

#[derive(Default)]
struct Names(HashTable<(Name, Target)>);

impl Names {
    #[inline]
    fn get(&self, text: &[u8]) -> Option<&Target> {
        let name = Name::new(text)?;
        self.0.find(name.hash(), |entry| entry.0 == name).map(|entry| &entry.1)
    }

    fn get_or_insert(&mut self, text: &str, target: Target) -> &mut Target {
        let name = Name::new(text.as_bytes()).expect("command names are short");
        let entry = self.0.entry(name.hash(), |entry| entry.0 == name, |entry| entry.0.hash());
        &mut entry.or_insert((name, target)).into_mut().1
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
        let mut names = Names::default();
        for (index, command) in commands.iter().enumerate() {
            let (names, name) = match command.spec.name.split_once('|') {
                None => (&mut names, command.spec.name),
                Some((container, name)) => {
                    match names.get_or_insert(container, Target::Container(Names::default())) {
                        Target::Container(names) => (names, name),
                        Target::Command(_) => panic!("{container} is both a command and a container"),
                    }
                }
            };
            let target = names.get_or_insert(name, Target::Command(index));
            assert!(matches!(target, Target::Command(found) if *found == index), "{name} is declared twice");
        }
        Self { commands, names }
    }

    #[inline]
    pub fn commands(&self) -> &[Command<H>] {
        &self.commands
    }

    /// The index of the command that `args` names, whatever follows the name.
    #[inline]
    pub fn identify(&self, args: &[&[u8]]) -> Result<usize, Unmatched> {
        match self.names.get(args[0]).ok_or(Unmatched::Command)? {
            Target::Command(index) => Ok(*index),
            Target::Container(names) => {
                match (args.get(1), names.get(args.get(1).copied().unwrap_or_default())) {
                    (None | Some([_, ..]), Some(Target::Command(index))) => Ok(*index),
                    (None, _) => Err(Unmatched::BareContainer),
                    (Some(_), _) => Err(Unmatched::Subcommand),
                }
            }
        }
    }

    /// The command that `args` calls, and its index.
    #[inline]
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

    #[test]
    fn names_are_equal_only_if_they_differ_in_case_alone() {
        for len in 1..=24 {
            let name = &b"abcdefghijklmnopqrstuvwz"[24 - len..];
            for (at, byte) in (0..len).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut other = name.to_vec();
                other[at] = byte;
                assert_eq!(Name::new(name) == Name::new(&other), name.eq_ignore_ascii_case(&other));
            }
        }
        assert!(Name::new(b"aaaa") != Name::new(b"aaaaa"));
    }
}
