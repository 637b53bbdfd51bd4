//! Seeded random Lua programs that end, and that return notes on all that they have seen.
//!
//! `grammar.txt` says what they may do, and `prelude.lua` has what they all share.

use std::collections::HashMap;

use crate::{Endpoint, Value};

/// Beyond this depth or length, a program takes no choice that would make it grow.
const MAX_DEPTH: usize = 14;
const MAX_BYTES: usize = 12 << 10;

struct Choice {
    text: &'static str,
    grows: bool,
}

pub struct Programs {
    /// A choice is listed as often as its weight says.
    rules: HashMap<&'static str, Vec<Choice>>,
}

impl Default for Programs {
    fn default() -> Self {
        let (mut rules, mut name) = (HashMap::<_, Vec<Choice>>::new(), "");
        for line in include_str!("grammar.txt").lines().filter(|line| !line.starts_with('#')) {
            if let Some(choice) = line.strip_prefix("  ") {
                let (weight, text) = choice.split_once(' ').unwrap_or((choice, ""));
                let count = weight.trim_end_matches('+').parse().expect("a choice starts with its weight");
                let copies = (0..count).map(|_| Choice { text, grows: weight.ends_with('+') });
                rules.entry(name).or_default().extend(copies);
            } else if let Some((rule, words)) = line.split_once(':') {
                name = rule;
                rules.insert(
                    name,
                    words.split_whitespace().map(|text| Choice { text, grows: false }).collect(),
                );
            }
        }
        Self { rules }
    }
}

impl Programs {
    /// The program, as the body of a script.
    pub fn script(&self, seed: u64) -> String {
        format!("local kept = {{}} {}", self.body(seed))
    }

    /// The program, as the function `program` of a library. With state, a call looks at what the last has left.
    pub fn library(&self, seed: u64, has_state: bool) -> String {
        let (outside, inside) = if has_state { ("local kept = {}", "") } else { ("", "local kept = {}") };
        let function = format!("function(KEYS, ARGV, ...) {inside} {} end", self.body(seed));
        format!("#!lua name=programs\n{outside} redis.register_function('program', {function})")
    }

    /// Runs one program on both servers, by `EVAL` and by `FCALL`. Returns how many notes were compared.
    pub fn compare(
        &self,
        reference: &mut impl Endpoint,
        subject: &mut impl Endpoint,
        seed: u64,
    ) -> Result<usize, String> {
        let (script, library) = (self.script(seed), self.library(seed, seed.is_multiple_of(2)));
        let call = ["FCALL", "program", "1", "key", "7", "word"];
        let requests: [(&[&str], &str); 4] = [
            (&["EVAL", &script, "1", "key", "7", "word"], &script),
            (&["FUNCTION", "LOAD", "REPLACE", &library], &library),
            (&call, &library),
            (&call, &library),
        ];
        requests.into_iter().try_fold(0, |notes, (request, source)| {
            let words: Vec<&[u8]> = request.iter().map(|word| word.as_bytes()).collect();
            let (expected, actual) = (reference.call(&words), subject.call(&words));
            // A program catches its own errors, so this one is the grammar's fault.
            assert!(!expected.is_error(), "seed {seed}: {expected}\n{source}");
            if expected == actual {
                return Ok(notes + expected.items().len());
            }
            let (want, got) = first_difference(&expected, &actual);
            Err(format!("{source}\nseed {seed}, {}\n  want {want}\n  got  {got}", request[0]))
        })
    }

    fn body(&self, seed: u64) -> String {
        let random = fastrand::Rng::with_seed(seed);
        let mut writer = Writer { programs: self, random, renames: Vec::new(), text: String::new() };
        writer.expand("program", 0);
        [include_str!("prelude.lua"), &writer.text].concat()
    }
}

fn first_difference<'a>(one: &'a Value, other: &'a Value) -> (&'a Value, &'a Value) {
    one.items().iter().zip(other.items()).find(|(one, other)| one != other).unwrap_or((one, other))
}

struct Writer<'a> {
    programs: &'a Programs,
    random: fastrand::Rng,
    /// The rules that stand in for others, the innermost last.
    renames: Vec<(&'static str, &'static str)>,
    text: String,
}

impl Writer<'_> {
    fn expand(&mut self, name: &str, depth: usize) {
        let name = self.renames.iter().rfind(|(from, _)| *from == name).map_or(name, |(_, to)| to);
        let choices = self.programs.rules.get(name).unwrap_or_else(|| panic!("no rule is named {name}"));
        let may_grow = self.random.usize(MAX_DEPTH / 3..MAX_DEPTH) > depth && self.text.len() < MAX_BYTES;
        let allowed: Vec<&Choice> = choices.iter().filter(|choice| may_grow || !choice.grows).collect();
        let choice = self.random.choice(allowed).unwrap_or_else(|| panic!("{name} always grows"));

        let mut pieces = choice.text.split('$');
        self.write(pieces.next().unwrap_or_default());
        for piece in pieces {
            let end = piece.find(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
            let (rule, rest) = piece.split_at(end.unwrap_or(piece.len()));
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (renames, rest) = braced.unwrap_or(("", rest));
            let outer_count = self.renames.len();
            self.renames.extend(renames.split(',').filter_map(|rename| rename.split_once('=')));
            self.expand(rule, depth + usize::from(choice.grows));
            self.renames.truncate(outer_count);
            self.write(rest);
        }
    }

    fn write(&mut self, text: &str) {
        self.text.push_str(&text.replace('|', "\n"));
    }
}
