//! The names under which scripts appear in statistics. They end up in labels, logs and terminals.

pub const MAX_NAME_LETTERS: usize = 48;
/// A name is looked for no further into a body.
const HEAD_BYTES: usize = 1024;

/// Keeps letters, digits and harmless punctuation, and makes one space of whatever is between them.
pub fn plain_name(text: &str) -> String {
    let is_kept = |letter: char| letter.is_alphanumeric() || "_-.:/,'()+#@".contains(letter);
    let words = text.split(|letter| !is_kept(letter)).filter(|word| !word.is_empty());
    let mut name: String = words.flat_map(|word| word.chars().chain([' '])).take(MAX_NAME_LETTERS).collect();
    name.truncate(name.trim_end().len());
    name
}

/// What follows `name:` in the comments that open `source`, or else their first sentence. It may be empty.
pub(super) fn from_comments(source: &[u8]) -> String {
    let head = String::from_utf8_lossy(&source[..source.len().min(HEAD_BYTES)]);
    let lines = || {
        leading_comments(&head)
            .flat_map(|comment| comment.split(['\n', '\r']))
            .map(|line| line.trim_start_matches(|letter: char| !letter.is_alphanumeric()))
            .filter(|line| !line.is_empty())
    };
    let declared = lines()
        .filter_map(|line| line.split_once(':'))
        .find_map(|(key, name)| key.trim_end().eq_ignore_ascii_case("name").then_some(name));
    let sentence = || Some(lines().next()?.split(". ").next()?.trim_end().trim_end_matches('.'));
    plain_name(declared.or_else(sentence).unwrap_or_default())
}

fn leading_comments(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let text = rest.trim_start().strip_prefix("--")?;
        let long = text.strip_prefix('[').and_then(|text| text.split_once('['));
        let comment;
        (comment, rest) = match long.filter(|(level, _)| level.bytes().all(|byte| byte == b'=')) {
            Some((level, text)) => text.split_once(&format!("]{level}]")).unwrap_or((text, "")),
            None => text.split_once(['\n', '\r']).unwrap_or((text, "")),
        };
        Some(comment)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_from_the_leading_comments_alone() {
        for (source, name) in [
            ("-- name: limiter\nreturn 1", "limiter"),
            ("\r\n-- Copyright Acme\r\n--  Name : café crème \r\nreturn 1", "café crème"),
            ("--------\n--- Takes a lock. It may fail.\nreturn 1", "Takes a lock"),
            ("--[==[\n  Adds a job.\n  Input: ]] ]==] return 1", "Adds a job"),
            ("--[[]] return 1 -- name: late", ""),
            ("return 1 -- name: late", ""),
            ("--[[ never closed", "never closed"),
            ("--", ""),
        ] {
            assert_eq!(from_comments(source.as_bytes()), name, "{source:?}");
        }
    }

    #[test]
    fn a_name_is_short_and_plain() {
        assert_eq!(from_comments(b"-- name: a\"} 1\\n\x1b[2J\xff\0b\xe2\x80\xaec"), "a 1 n 2J b c");
        assert_eq!(plain_name(&"é".repeat(100)), "é".repeat(MAX_NAME_LETTERS));
    }
}
