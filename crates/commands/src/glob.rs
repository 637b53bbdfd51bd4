//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.
//!
//! Everything but `*` takes exactly one byte, so a mismatch only ever needs to lengthen the latest
//! `*`. That bounds the time by the product of the two lengths, and needs no stack.

/// As in Redis, a pattern matches nothing if more runs of `*` than this come before its last element.
const MAX_STARS: usize = 1000;

/// No pattern is malformed. As in Redis, only the empty pattern matches the empty text.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_paced(pattern, text, |_| true)
}

/// For a pattern and a text that may both be long: it gives way to other work, and to a kill.
pub fn matches_giving_way(db: &keyspace::Db, pattern: &[u8], text: &[u8]) -> bool {
    db.pace(1 + pattern.len().max(text.len()) / 16);
    matches_paced(pattern, text, |bytes| db.goes_on(bytes / 16))
}

/// Tells `pace` how many bytes of the pattern each failed attempt has gone through, and gives up if it says so.
fn matches_paced(mut pattern: &[u8], mut text: &[u8], pace: impl Fn(usize) -> bool) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    // What follows the latest star, and the text from where it has last been tried.
    let mut attempt = None;
    let mut stars = 0;
    while let [byte, later_text @ ..] = text {
        if let [b'*', ..] = pattern {
            pattern = after_stars(pattern);
            stars += 1;
            if pattern.is_empty() || stars > MAX_STARS {
                return pattern.is_empty();
            }
            if pattern.len() <= text.len()
                && !pattern.iter().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'\\'))
            {
                return text.ends_with(pattern);
            }
            attempt = Some((pattern, text));
        }
        let (accepted, later_pattern) = match_element(pattern, *byte);
        if accepted {
            (pattern, text) = (later_pattern, later_text);
        } else if let Some((after_star, tried)) = &mut attempt {
            if !pace(after_star.len() - later_pattern.len()) {
                return false;
            }
            *tried = &tried[1..];
            (pattern, text) = (*after_star, *tried);
        } else {
            return false;
        }
    }
    after_stars(pattern).is_empty()
}

fn after_stars(pattern: &[u8]) -> &[u8] {
    &pattern[pattern.iter().take_while(|&&byte| byte == b'*').count()..]
}

/// Whether the pattern's first element accepts `byte`, and the rest of the pattern.
#[inline]
fn match_element(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = match_class(class, byte);
            (!is_member, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    }
}

/// A class that is never closed ends with the pattern.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', only, rest @ ..] => (only, only, rest),
            [from, b'-', to, rest @ ..] => (from, to, rest),
            [only, rest @ ..] => (only, only, rest),
        };
        // Redis orders the ends of a range as signed bytes.
        let (from, to) = (from.cast_signed(), to.cast_signed());
        is_member |= (from.min(to)..=from.max(to)).contains(&byte.cast_signed());
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cases: &[(&str, &str, bool)]) {
        for &(pattern, text, expected) in cases {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn stars_take_any_run_of_bytes() {
        check(&[("a*", "a", true), ("*b", "abab", true), ("*b", "aba", false), ("a**?*", "ab", true)]);
        check(&[("*ab*c", "aabxc", true), ("a*b*c", "acb", false), ("a", "ab", false), ("a?", "a", false)]);
        check(&[("", "", true), ("*", "", false), ("", "a", false)]);
    }

    #[test]
    fn classes_and_escapes_are_never_malformed() {
        check(&[("[a-c]", "b", true), ("[c-a]", "b", true), ("[^a-c]", "b", false), ("[^]", "x", true)]);
        check(&[("[]", "]", false), ("[ab", "b", true), ("[", "[", false), ("[a-]", "^", true)]);
        check(&[(r"[\]]", "]", true), (r"\*", "*", true), (r"\*", "a", false), (r"a\", r"a\", true)]);
    }

    #[test]
    fn a_long_pattern_gives_way_though_it_has_no_star() {
        struct Pauses(std::cell::Cell<usize>);
        impl keyspace::Pacer for Pauses {
            fn give_way(&self) {
                self.0.update(|pauses| pauses + 1);
            }

            fn is_called_off(&self) -> bool {
                false
            }
        }
        let pauses = std::rc::Rc::new(Pauses(0.into()));
        let db = keyspace::Db::new(keyspace::Router::new(1, 0), 1, Some(pauses.clone()));
        assert!(!matches_giving_way(&db, &[b'['; 100_000], b"a"));
        assert_eq!(pauses.0.get(), 1);
    }

    #[test]
    fn many_stars_cost_little() {
        let (text, steps) = ([b'a'; 5000], std::cell::Cell::new(0));
        let pattern = "a*".repeat(50) + "b";
        let pace = |more| {
            steps.update(|steps| steps + more);
            true
        };
        assert!(!matches_paced(pattern.as_bytes(), &text, pace));
        assert!(steps.get() <= text.len());
        assert!(matches("*?".repeat(MAX_STARS).as_bytes(), &text));
        assert!(!matches("*?".repeat(MAX_STARS + 1).as_bytes(), &text));
    }
}
