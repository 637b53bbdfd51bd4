//! One set of Redis's ACL rules for commands, keys and channels, and the check of a command against it.

use std::collections::BTreeSet;

use commands::flags::*;
use commands::parse::is;
use commands::{Catalog, Group, Spec, glob, printable};

use super::needs::{self, Rights};
use crate::table::Action;

pub(super) const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and \
    does not have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not \
    valid and does not have any effect. Try 'resetchannels' to start with an empty list of channels";
/// Redis 7.4's commands that moonshard lacks, wholly or in part. Rules that are brought over often name them.
const ABSENT: &str = "acl|load acl|save client|no-touch cluster command|docs command|getkeysandflags debug latency \
    lolwut memory migrate pfdebug pfselftest restore-asking script|debug waitaof";

/// Why a user may not run a command. Of several, the latest kind is the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial<'a> {
    Operator,
    Command,
    Key(&'a [u8]),
    /// An option of `SORT` that could read any key.
    Lookup(&'a [u8]),
    Channel(&'a [u8]),
}

impl Denial<'_> {
    /// Names the key or channel, which is only for an operator to see.
    pub fn explanation(self, user: &str, spec: &Spec) -> String {
        let command = spec.name.trim_end_matches('|');
        let deed = match self {
            Self::Operator if spec.flags.contains(FAILOVER) => {
                format!("run the '{command}' command, which is for operators and failover users")
            }
            Self::Operator => format!("run the '{command}' command, which is for operators"),
            Self::Command => format!("run the '{command}' command"),
            Self::Key(key) => format!("access the '{}' key", printable(key)),
            Self::Lookup(option) => format!("use the {} option of SORT", printable(option)),
            Self::Channel(channel) => format!("access the '{}' channel", printable(channel)),
        };
        format!("User {user} has no permissions to {deed}")
    }

    pub(crate) fn error(self, user: &str, spec: &Spec) -> String {
        match self {
            Self::Operator | Self::Command => format!("NOPERM {}", self.explanation(user, spec)),
            Self::Key(_) => "NOPERM No permissions to access a key".into(),
            Self::Channel(_) => "NOPERM No permissions to access a channel".into(),
            Self::Lookup(option) => {
                format!(
                    "ERR {} option of SORT denied due to insufficient ACL permissions.",
                    printable(option)
                )
            }
        }
    }

    pub(super) fn error_in_script(self, user: &str, spec: &Spec) -> String {
        self.error(user, spec).replacen("NOPERM", "ERR ACL failure in script:", 1)
    }

    pub(super) fn error_at_exec(self) -> String {
        let reason = match self {
            Self::Operator | Self::Command => "execute the command or subcommand",
            Self::Key(_) | Self::Lookup(_) => "touch the specified keys",
            Self::Channel(_) => "access one of the channels used as arguments",
        };
        format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. \
             This command is no longer allowed for the following reason: no permission to {reason}"
        )
    }
}

/// The names of the ACL categories.
pub fn categories(catalog: &Catalog<Action>) -> BTreeSet<String> {
    catalog.commands().iter().flat_map(|row| row.spec.categories()).collect()
}

/// Whether `inner` is the command `outer`, or one of its subcommands.
fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('|'))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    /// The rules start from `+@all`, and not from `-@all`.
    starts_from_all: bool,
    /// The later rules about commands, as they are shown.
    command_rules: Vec<String>,
    /// By index in the catalog: the commands that those rules turn the other way. Empty for none.
    exceptions: Vec<u64>,
    /// Commands that are allowed only with a given first argument.
    first_args: Vec<(usize, String)>,
    keys: Vec<(String, Rights)>,
    channels: Vec<String>,
}

impl Selector {
    pub(super) fn apply(&mut self, rule: &str, catalog: &Catalog<Action>) -> Result<(), &'static str> {
        let lower = rule.to_ascii_lowercase();
        match (lower.as_str(), rule.split_at_checked(1).ok_or(SYNTAX)?) {
            _ if rule.contains(|letter: char| letter.is_whitespace() || letter == '\0') => {
                return Err(SYNTAX);
            }
            ("allkeys" | "~*", _) => self.keys = vec![("*".into(), Rights::BOTH)],
            ("resetkeys", _) => self.keys.clear(),
            ("allchannels" | "&*", _) => self.channels = vec!["*".into()],
            ("resetchannels", _) => self.channels.clear(),
            ("allcommands" | "+@all", _) => self.start_from(true),
            ("nocommands" | "-@all", _) => self.start_from(false),
            (_, ("~", pattern)) => self.add_keys(pattern, Rights::BOTH)?,
            (_, ("%", rest)) => {
                let (letters, pattern) = rest.split_once('~').unwrap_or((rest, ""));
                if letters.is_empty() || !letters.chars().all(|letter| "rRwW".contains(letter)) {
                    return Err(SYNTAX);
                }
                let (reads, writes) = (letters.contains(['r', 'R']), letters.contains(['w', 'W']));
                self.add_keys(pattern, Rights { reads, writes })?;
            }
            (_, ("&", _)) if self.has_all_channels() => return Err(AFTER_ALL_CHANNELS),
            (_, ("&", pattern)) if self.channels.iter().any(|known| known == pattern) => {}
            (_, ("&", pattern)) => self.channels.push(pattern.into()),
            (_, (sign @ ("+" | "-"), _)) => self.rule_on_commands(sign, &lower[1..], catalog)?,
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn start_from(&mut self, starts_from_all: bool) {
        let (keys, channels) = (std::mem::take(&mut self.keys), std::mem::take(&mut self.channels));
        *self = Self { starts_from_all, keys, channels, ..Self::default() };
    }

    fn add_keys(&mut self, pattern: &str, rights: Rights) -> Result<(), &'static str> {
        if self.has_all_keys() {
            return Err(AFTER_ALL_KEYS);
        }
        match self.keys.iter_mut().find(|(known, _)| known == pattern) {
            Some((_, old)) => {
                *old = Rights { reads: old.reads | rights.reads, writes: old.writes | rights.writes }
            }
            None => self.keys.push((pattern.into(), rights)),
        }
        if self.has_all_keys() {
            self.keys.retain(|(pattern, _)| pattern == "*");
        }
        Ok(())
    }

    fn rule_on_commands(
        &mut self,
        sign: &str,
        name: &str,
        catalog: &Catalog<Action>,
    ) -> Result<(), &'static str> {
        let specs = || catalog.commands().iter().map(|row| &row.spec);
        let index_of = |name: &str| specs().position(|spec| spec.name == name);
        let is_meant = |spec: &Spec| match name.strip_prefix('@') {
            Some(category) => spec.categories().iter().any(|known| known == category),
            None => is_within(spec.name, name),
        };
        let meant: Vec<_> =
            specs().enumerate().filter(|(_, spec)| is_meant(spec)).map(|(index, _)| index).collect();
        match name.rsplit_once('|') {
            Some((_, "")) => return Err(SYNTAX),
            _ if !meant.is_empty() => {}
            Some((command, first_arg))
                if sign == "+"
                    && let Some(index) = index_of(command) =>
            {
                if command.contains('|') {
                    return Err("Allowing first-arg of a subcommand is not supported");
                }
                self.first_args.push((index, first_arg.into()));
            }
            _ if ABSENT.split(' ').any(|absent| is_within(name, absent)) => {}
            _ => return Err(UNKNOWN),
        }
        self.first_args.retain(|(index, _)| !meant.contains(index));
        self.exceptions.resize(specs().len().div_ceil(64), 0);
        for index in meant {
            let is_exception = u64::from((sign == "+") != self.starts_from_all);
            let word = &mut self.exceptions[index / 64];
            *word = *word & !(1 << (index % 64)) | is_exception << (index % 64);
        }
        self.command_rules.retain(|rule| !is_within(&rule[1..], name));
        self.command_rules.push(format!("{sign}{name}"));
        Ok(())
    }

    fn has_all_keys(&self) -> bool {
        self.keys.iter().any(|(pattern, rights)| pattern == "*" && *rights == Rights::BOTH)
    }

    fn has_all_channels(&self) -> bool {
        self.channels.first().is_some_and(|pattern| pattern == "*")
    }

    pub(super) fn allows_everything(&self) -> bool {
        let has_all_commands = self.starts_from_all && self.exceptions.iter().all(|&word| word == 0);
        has_all_commands && self.has_all_keys() && self.has_all_channels()
    }

    /// A pattern that a client gives must be one of the user's own, letter for letter.
    pub(super) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |own: &[u8]| if is_pattern { own == name } else { glob::matches(own, name) };
        self.has_all_channels() || self.channels.iter().any(|own| allows(own.as_bytes()))
    }

    pub(super) fn check<'a>(&self, command: usize, spec: &Spec, args: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        let is_exception =
            self.exceptions.get(command / 64).is_some_and(|word| word >> (command % 64) & 1 == 1);
        let has_first_arg = |(index, first): &(usize, String)| {
            *index == command && args.get(1).is_some_and(|given| is(given, first))
        };
        if self.starts_from_all == is_exception
            && !spec.flags.contains(NO_AUTH)
            && !self.first_args.iter().any(has_first_arg)
        {
            return Err(Denial::Command);
        }
        if !self.has_all_keys() {
            self.check_keys(spec, args)?;
        }
        if spec.group != Group::PubSub {
            return Ok(());
        }
        let (names, are_patterns) = needs::channels(spec, args);
        let denied = names.iter().find(|name| !self.allows_channel(name, are_patterns));
        denied.map_or(Ok(()), |name| Err(Denial::Channel(name)))
    }

    fn check_keys<'a>(&self, spec: &Spec, args: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        let mut denial = None;
        spec.keys.for_each(args, |index| {
            let allows = |(pattern, rights): &(String, Rights)| {
                (pattern == "*" || glob::matches(pattern.as_bytes(), args[index]))
                    && (*rights == Rights::BOTH || rights.covers(needs::of_key(spec, args, index)))
            };
            if denial.is_none() && !self.keys.iter().any(allows) {
                denial = Some(Denial::Key(args[index]));
            }
        });
        if spec.flags.contains(ALL_SLICES)
            && !self.keys.iter().any(|(pattern, rights)| pattern == "*" && rights.reads)
        {
            denial = denial.or(needs::lookup(spec, args).map(Denial::Lookup));
        }
        denial.map_or(Ok(()), Err)
    }

    pub fn command_rules(&self) -> String {
        let start = if self.starts_from_all { "+@all" } else { "-@all" };
        [start].into_iter().chain(self.command_rules.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
    }

    pub fn key_rules(&self) -> String {
        let rule = |(pattern, rights): &(String, Rights)| match rights {
            Rights { writes: false, .. } => format!("%R~{pattern}"),
            Rights { reads: false, .. } => format!("%W~{pattern}"),
            _ => format!("~{pattern}"),
        };
        self.keys.iter().map(rule).collect::<Vec<_>>().join(" ")
    }

    pub fn channel_rules(&self) -> String {
        self.channels.iter().map(|pattern| format!("&{pattern}")).collect::<Vec<_>>().join(" ")
    }

    /// All its rules, in a form that gives the same selector again.
    pub(super) fn rules(&self) -> String {
        let reset = if self.has_all_channels() { "" } else { "resetchannels" };
        let parts = [&self.key_rules(), reset, &self.channel_rules(), &self.command_rules()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    }
}
