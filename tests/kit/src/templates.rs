//! Seeded random commands, drawn from the files in `tests/templates`.
//!
//! A line is a comment (`# `), a pool (`<name> = pattern`) or a template: marks, a command's name and a
//! pattern for its arguments. `common.txt`, beside this file, defines the pools that every file has, and
//! commands that are mixed into every run so that keys vanish, expire and change type.
//!
//! ```text
//! <bound> = <score> | (<score> | -inf
//! 5x ZADD <key> [NX|XX] {<score> <member>}...
//! ~ SMEMBERS <key>
//! ```
//!
//! | Pattern | Gives |
//! |---|---|
//! | `WORD`, `"a word"` | That word. Quote spaces, brackets and bars. `\xNN` is a byte |
//! | `<name>` | A draw from the pool. It may be part of a word, as in `(<score>` or `"[<member>"` |
//! | `<-3..7>` | An integer from -3 to 7 |
//! | `{A\|B C}` | One of the alternatives |
//! | `[A\|B C]` | One of them or, half of the time, nothing |
//! | `X...`, `X...50` | `X` one to four times, or one to 50 times |
//!
//! | Mark | Meaning |
//! |---|---|
//! | `5x` | Drawn five times as often |
//! | `~` | The reply's elements come in any order |
//! | `~2` | The reply's pairs come in any order |
//! | `%` | The reply's numbers may differ in their last digits |
//! | `?` | The reply depends on chance or the clock: only errors are compared |
//! | `!` | So does the data that is left: two servers are never compared on it |
//! | `=` | Never damaged, because a wrong argument could block or take long |
//!
//! Now and then a command is damaged: an argument is dropped, added or replaced by nonsense.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use fastrand::Rng;

use crate::pattern::{Pattern, Pools};
use crate::value::Printable;

const COMMON_ONE_IN: u32 = 14;
const DAMAGED_ONE_IN: u32 = 20;
/// None of these is a valid timeout or a large size.
const NONSENSE: [&str; 6] = ["", "junk", "-1", "1x", " 1", "99999999999999999999"];

/// How far two servers must agree on a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Agreement {
    Exact,
    Unordered,
    UnorderedPairs,
    Approximate,
    ErrorsOnly,
    None,
}

struct Template {
    name: String,
    arguments: Pattern,
    weight: usize,
    agreement: Agreement,
    may_be_damaged: bool,
}

impl Template {
    fn parse(line: &str) -> Result<Self, &'static str> {
        let (mut weight, mut agreement, mut may_be_damaged, mut rest) = (1, Agreement::Exact, true, line);
        loop {
            let word;
            (word, rest) = rest.split_once(' ').unwrap_or((rest, ""));
            match word {
                "~" => agreement = Agreement::Unordered,
                "~2" => agreement = Agreement::UnorderedPairs,
                "%" => agreement = Agreement::Approximate,
                "?" => agreement = Agreement::ErrorsOnly,
                "!" => agreement = Agreement::None,
                "=" => may_be_damaged = false,
                _ if word.starts_with(char::is_alphabetic) => {
                    let arguments = Pattern::parse(rest)?;
                    return Ok(Self { name: word.into(), arguments, weight, agreement, may_be_damaged });
                }
                _ => {
                    let times = word.strip_suffix('x').and_then(|times| times.parse().ok());
                    weight = times.ok_or("a template starts with marks and a command's name")?;
                }
            }
        }
    }
}

/// One template file.
pub struct Templates {
    pools: Pools,
    common: Vec<Template>,
    own: Vec<Template>,
}

impl Templates {
    pub fn parse(text: &str) -> Self {
        let mut pools = Pools::new();
        let common = parse_lines(include_str!("common.txt"), &mut pools);
        let own = parse_lines(text, &mut pools);
        Self { pools, common, own }
    }

    /// Every file in `tests/templates`, with its name.
    pub fn all() -> Vec<(String, Self)> {
        crate::files_in("templates").into_iter().map(|(name, text)| (name, Self::parse(&text))).collect()
    }

    /// The names of the file's commands, in lower case.
    pub fn command_names(&self) -> BTreeSet<String> {
        self.own.iter().map(|template| template.name.to_ascii_lowercase()).collect()
    }

    /// Commands without end, the same for the same seed.
    pub fn samples(&self, seed: u64) -> impl Iterator<Item = Sample> {
        let mut rng = Rng::with_seed(seed);
        std::iter::repeat_with(move || self.draw(&mut rng))
    }

    fn draw(&self, rng: &mut Rng) -> Sample {
        let templates = if rng.u32(..COMMON_ONE_IN) == 0 { &self.common } else { &self.own };
        let tickets = templates.iter().flat_map(|template| std::iter::repeat_n(template, template.weight));
        let template = rng.choice(tickets.collect::<Vec<_>>()).expect("the file has a template");
        let mut words = vec![template.name.clone().into_bytes()];
        template.arguments.draw(&self.pools, rng, &mut words);
        if template.may_be_damaged && rng.u32(..DAMAGED_ONE_IN) == 0 {
            damage(&mut words, rng);
        }
        Sample { words, agreement: template.agreement }
    }
}

fn parse_lines(text: &str, pools: &mut Pools) -> Vec<Template> {
    let mut templates = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let parsed = match line.strip_prefix('<').and_then(|rest| rest.split_once("> = ")) {
            Some((name, pattern)) => Pattern::parse(pattern).map(|pool| _ = pools.insert(name.into(), pool)),
            None => Template::parse(line).map(|template| templates.push(template)),
        };
        parsed.unwrap_or_else(|fault| panic!("{fault}: {line}"));
    }
    templates
}

fn damage(words: &mut Vec<Vec<u8>>, rng: &mut Rng) {
    let nonsense = NONSENSE[rng.usize(..NONSENSE.len())].into();
    match rng.usize(1..=words.len()) {
        end if end == words.len() => words.push(nonsense),
        index if rng.u32(..3) == 0 => _ = words.remove(index),
        index => words[index] = nonsense,
    }
}

/// One random command. It is shown as a line for redis-cli.
#[derive(Clone, Debug)]
pub struct Sample {
    pub words: Vec<Vec<u8>>,
    pub(crate) agreement: Agreement,
}

impl Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &Vec<u8>| {
            let text = Printable(word).to_string().replace('"', "\\x22");
            if text.is_empty() || text.contains([' ', '\\', '\'']) { format!("\"{text}\"") } else { text }
        };
        out.write_str(&self.words.iter().map(quoted).collect::<Vec<_>>().join(" "))
    }
}

/// The commands as the steps of a case.
pub fn listing(samples: &[Sample]) -> String {
    samples.iter().map(|sample| format!("> {sample}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_repeat_by_seed_and_read_back_as_shown() {
        let templates = Templates::parse("3x ~ SADD <key> <member>...\n= SET <key> <value>");
        let draw = |seed| templates.samples(seed).take(500).collect::<Vec<_>>();
        assert_eq!(listing(&draw(1)), listing(&draw(1)));
        assert_ne!(listing(&draw(1)), listing(&draw(2)));
        for sample in draw(1) {
            assert_eq!(crate::words(&sample.to_string()), sample.words);
        }
    }
}
