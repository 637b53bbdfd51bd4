//! All that Redis's ACL rules say about one user: its passwords, flags and selectors.

use std::fmt;

use commands::flags::{FAILOVER, OPERATOR};
use commands::{Catalog, Spec, printable};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::selector::{Denial, SYNTAX, Selector};
use crate::table::Action;

const BAD_HASH: &str =
    "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";

/// SHA-256, as in Redis. No password is kept in any other form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PasswordHash([u8; 32]);

impl PasswordHash {
    pub fn of(password: &[u8]) -> Self {
        Self(Sha256::digest(password).into())
    }

    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok().filter(|()| !text.iter().any(u8::is_ascii_uppercase))?;
        Some(Self(bytes))
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// A rule that cannot be applied.
#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("Error in ACL SETUSER modifier '{rule}': {problem}")]
    Invalid { rule: String, problem: &'static str },
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    UnclosedSelector(String),
}

/// Which of the commands for operators a user may run, if its rules allow them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    #[default]
    User,
    Failover,
    Operator,
}

impl Rank {
    pub(super) fn allows(self, spec: &Spec) -> bool {
        let needed = if spec.flags.contains(FAILOVER) { Self::Failover } else { Self::Operator };
        !spec.flags.contains(OPERATOR) || self >= needed
    }
}

/// A new one is off, and may do nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    is_enabled: bool,
    takes_any_password: bool,
    is_operator: bool,
    /// It may replicate its own tenant, and change its role.
    may_fail_over: bool,
    passwords: Vec<PasswordHash>,
    root: Selector,
    selectors: Vec<Selector>,
}

impl Profile {
    /// A selector may be one word, or spread over several. After an error the profile is half changed.
    pub fn apply(&mut self, rules: &[impl AsRef<[u8]>], catalog: &Catalog<Action>) -> Result<(), RuleError> {
        let mut words = rules.iter().map(AsRef::as_ref);
        while let Some(first) = words.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let next =
                    words.next().ok_or_else(|| RuleError::UnclosedSelector(printable(first).into()))?;
                rule.extend([b" ", next].concat());
            }
            self.apply_one(&rule, catalog)
                .map_err(|problem| RuleError::Invalid { rule: printable(&rule).into(), problem })?;
        }
        Ok(())
    }

    fn apply_one(&mut self, rule: &[u8], catalog: &Catalog<Action>) -> Result<(), &'static str> {
        let text = |bytes| str::from_utf8(bytes).map_err(|_| "Patterns must be UTF-8 text");
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"" | b"sanitize-payload" | b"skip-sanitize-payload", _) => {}
            (word @ (b"on" | b"off"), _) => self.is_enabled = word == b"on",
            (word @ (b"operator" | b"nooperator"), _) => self.is_operator = word == b"operator",
            (word @ (b"failover" | b"nofailover"), _) => self.may_fail_over = word == b"failover",
            (word @ (b"nopass" | b"resetpass"), _) => {
                (self.takes_any_password, self.passwords) = (word == b"nopass", Vec::new())
            }
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::default(),
            (_, [b'>', password @ ..]) => self.add_password(PasswordHash::of(password)),
            (_, [b'#', hex @ ..]) => self.add_password(PasswordHash::from_hex(hex).ok_or(BAD_HASH)?),
            (_, [b'<', password @ ..]) => self.remove_password(PasswordHash::of(password))?,
            (_, [b'!', hex @ ..]) => self.remove_password(PasswordHash::from_hex(hex).ok_or(BAD_HASH)?)?,
            (_, [b'(', inner @ .., b')']) => {
                let mut selector = Selector::default();
                for rule in text(inner)?.split_whitespace() {
                    // It would end the selector when the rules are read back.
                    if rule.ends_with(')') {
                        return Err(SYNTAX);
                    }
                    selector.apply(rule, catalog)?;
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(text(rule)?, catalog)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.takes_any_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    pub fn remove_password(&mut self, hash: PasswordHash) -> Result<(), &'static str> {
        let index = self.passwords.iter().position(|known| *known == hash);
        self.passwords
            .remove(index.ok_or("The password you are trying to remove from the user does not exist")?);
        Ok(())
    }

    pub fn passwords(&self) -> &[PasswordHash] {
        &self.passwords
    }

    /// Whether anybody can log in as this user.
    pub fn is_open(&self) -> bool {
        self.is_enabled && self.takes_any_password
    }

    /// Takes the same time whichever bytes differ, and whichever password is the right one.
    pub fn accepts(&self, given: PasswordHash) -> bool {
        let matches = self.passwords.iter().fold(Choice::from(0), |any, known| any | known.0.ct_eq(&given.0));
        self.is_enabled & (self.takes_any_password | bool::from(matches))
    }

    pub fn is_operator(&self) -> bool {
        self.is_operator
    }

    pub(super) fn rank(&self) -> Rank {
        match (self.is_operator, self.may_fail_over) {
            (true, _) => Rank::Operator,
            (false, true) => Rank::Failover,
            (false, false) => Rank::User,
        }
    }

    /// The root one first.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    pub(super) fn allows_everything(&self) -> bool {
        self.selectors().any(Selector::allows_everything)
    }

    pub(super) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.selectors().any(|selector| selector.allows_channel(name, is_pattern))
    }

    /// One selector must allow the whole command. `command` is its index in the catalog.
    pub fn check<'a>(&self, command: usize, spec: &Spec, args: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        if !self.rank().allows(spec) {
            return Err(Denial::Operator);
        }
        let mut worst = Denial::Command;
        for selector in self.selectors() {
            let Err(denial) = selector.check(command, spec, args) else { return Ok(()) };
            worst = worst.max(denial);
        }
        Err(worst)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.is_enabled, "on"),
            (!self.is_enabled, "off"),
            (self.takes_any_password, "nopass"),
            (true, "sanitize-payload"),
            (self.is_operator, "operator"),
            (self.may_fail_over, "failover"),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).collect()
    }
}

/// Rules that give the same profile again.
impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.flags().join(" "))?;
        self.passwords.iter().try_for_each(|hash| write!(formatter, " #{hash}"))?;
        write!(formatter, " {}", self.root.rules())?;
        self.selectors.iter().try_for_each(|selector| write!(formatter, " ({})", selector.rules()))
    }
}
