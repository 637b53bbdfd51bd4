//! Splits a line into words, with the quoting of redis-cli and of inline commands.

use std::fmt::{self, Display};

/// Shows a word in double quotes and in ASCII, such that it reads back.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, text: &mut fmt::Formatter<'_>) -> fmt::Result {
        text.write_str("\"")?;
        self.0.iter().try_for_each(|byte| match byte {
            b'\'' => text.write_str("'"),
            0x07 => text.write_str("\\a"),
            0x08 => text.write_str("\\b"),
            _ => byte.escape_ascii().fmt(text),
        })?;
        text.write_str("\"")
    }
}

/// Returns the words of `line`, or `None` if a quote is left open or runs into the next word.
pub fn split_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let mut word = Vec::new();
        rest = read_word(rest, &mut word)?.trim_ascii_start();
        words.push(word);
    }
    Some(words)
}

fn read_word<'a>(text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let bare_len =
        text.iter().take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte)).count();
    word.extend_from_slice(&text[..bare_len]);
    let rest = match &text[bare_len..] {
        [quote @ (b'"' | b'\''), quoted @ ..] => read_quoted(quoted, *quote, word)?,
        rest => rest,
    };
    rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest)
}

fn read_quoted<'a>(mut text: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, used) = match (quote, text) {
            (_, []) => return None,
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (b'"', [b'\\', b'x', high, low, ..]) if let Some(byte) = hex_byte(*high, *low) => (byte, 4),
            (b'"', [b'\\', escape, ..]) => (unescape(*escape), 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, ..]) => (*byte, 1),
        };
        word.push(byte);
        text = &text[used..];
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

fn unescape(escape: u8) -> u8 {
    match escape {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes() {
        let words = split_words(br#"  set "a\x41\n b" 'it\'s \n' "" k"v" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"aA\n b", b"it's \\n", b"", b"kv"]);
    }

    #[test]
    fn unbalanced_quotes() {
        for line in [r#"a "b"#, "a 'b", r#""a"b"#, r#""a\"#] {
            assert_eq!(split_words(line.as_bytes()), None, "{line}");
        }
    }
}
