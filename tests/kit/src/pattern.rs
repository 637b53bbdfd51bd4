//! Reads one template's pattern, and draws words from it. The syntax is in [`crate::templates`].

use std::collections::HashMap;

use fastrand::Rng;

const USUAL_MOST_REPEATS: usize = 4;
const DELIMITERS: [char; 6] = [' ', '{', '}', '[', ']', '|'];

pub(crate) type Pools = HashMap<String, Pattern>;

#[derive(Debug)]
pub(crate) enum Pattern {
    Text(Vec<u8>),
    Pool(String),
    Integer(i64, i64),
    /// One word, made of all that its parts give.
    Joined(Vec<Pattern>),
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    Repeat {
        pattern: Box<Pattern>,
        least: usize,
        most: usize,
    },
}

impl Pattern {
    pub(crate) fn parse(mut text: &str) -> Result<Self, &'static str> {
        let pattern = choice(&mut text)?;
        if text.is_empty() { Ok(pattern) } else { Err("a bracket closes nothing") }
    }

    pub(crate) fn draw(&self, pools: &Pools, rng: &mut Rng, words: &mut Vec<Vec<u8>>) {
        match self {
            Self::Text(text) => words.push(text.clone()),
            Self::Pool(name) => {
                pools.get(name).unwrap_or_else(|| panic!("<{name}> is not defined")).draw(pools, rng, words);
            }
            Self::Integer(least, most) => words.push(rng.i64(least..=most).to_string().into_bytes()),
            Self::Joined(parts) => {
                let mut pieces = Vec::new();
                parts.iter().for_each(|part| part.draw(pools, rng, &mut pieces));
                words.push(pieces.concat());
            }
            Self::Sequence(parts) => parts.iter().for_each(|part| part.draw(pools, rng, words)),
            Self::Choice(options) => options[rng.usize(..options.len())].draw(pools, rng, words),
            Self::Repeat { pattern, least, most } => {
                (0..rng.usize(least..=most)).for_each(|_| pattern.draw(pools, rng, words));
            }
        }
    }
}

fn eat(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn choice(text: &mut &str) -> Result<Pattern, &'static str> {
    let mut options = vec![sequence(text)?];
    while eat(text, "|") {
        options.push(sequence(text)?);
    }
    Ok(Pattern::Choice(options))
}

fn sequence(text: &mut &str) -> Result<Pattern, &'static str> {
    let mut parts = Vec::new();
    loop {
        *text = text.trim_start();
        if text.is_empty() || text.starts_with(['|', '}', ']']) {
            return Ok(Pattern::Sequence(parts));
        }
        let pattern = term(text)?;
        parts.push(if eat(text, "...") {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            *text = rest;
            let most = digits.parse().unwrap_or(USUAL_MOST_REPEATS);
            Pattern::Repeat { pattern: Box::new(pattern), least: 1, most }
        } else {
            pattern
        });
    }
}

fn term(text: &mut &str) -> Result<Pattern, &'static str> {
    let enclosed = |text: &mut &str, closer| {
        let pattern = choice(text)?;
        if eat(text, closer) { Ok(pattern) } else { Err("a bracket is left open") }
    };
    if eat(text, "{") {
        enclosed(text, "}")
    } else if eat(text, "[") {
        Ok(Pattern::Repeat { pattern: Box::new(enclosed(text, "]")?), least: 0, most: 1 })
    } else if eat(text, "\"") {
        let (quoted, rest) = text.split_once('"').ok_or("a quote is left open")?;
        *text = rest;
        Ok(Pattern::Joined(word_parts(quoted)))
    } else {
        let word = &text[..text.find(DELIMITERS).unwrap_or(text.len())];
        let (word, rest) = text.split_at(word.find("...").unwrap_or(word.len()));
        *text = rest;
        let mut parts = word_parts(word);
        Ok(if parts.len() == 1 { parts.remove(0) } else { Pattern::Joined(parts) })
    }
}

fn word_parts(mut word: &str) -> Vec<Pattern> {
    let literal = |text: &str| Pattern::Text(crate::words(&format!("\"{text}\"")).concat());
    let mut parts = Vec::new();
    while let Some((before, (name, after))) =
        word.split_once('<').and_then(|(before, rest)| Some((before, rest.split_once('>')?)))
    {
        parts.extend((!before.is_empty()).then(|| literal(before)));
        let bounds =
            name.split_once("..").and_then(|(least, most)| least.parse().ok().zip(most.parse().ok()));
        parts.push(
            bounds.map_or_else(|| Pattern::Pool(name.into()), |(least, most)| Pattern::Integer(least, most)),
        );
        word = after;
    }
    parts.extend((!word.is_empty()).then(|| literal(word)));
    parts
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn all_lines(text: &str) -> Vec<String> {
        let pools = Pools::from([("pair".into(), Pattern::parse("a b").unwrap())]);
        let (pattern, mut rng) = (Pattern::parse(text).unwrap(), Rng::with_seed(1));
        let draw = |_| {
            let mut words = Vec::new();
            pattern.draw(&pools, &mut rng, &mut words);
            String::from_utf8(words.join(&b',')).unwrap()
        };
        (0..200).map(draw).collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn a_pattern_gives_all_its_lines_and_no_others() {
        assert_eq!(all_lines("X [A|B C] >"), ["X,>", "X,A,>", "X,B,C,>"]);
        assert_eq!(all_lines("<pair>...2"), ["a,b", "a,b,a,b"]);
        assert_eq!(all_lines(r#"{(<-1..0> | "[<pair> \x41"} """#), ["(-1,", "(0,", "[ab A,"]);
    }

    #[test]
    fn unbalanced_patterns_are_refused() {
        for text in ["{a", "a]", "[a}", "\"a"] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}
