//! The lengths in commands that a server has written, to a file or a replica.
//!
//! Unlike a client's requests these are never inline, so that damage is not mistaken for a command.

use crate::number::parse_i64;

const MAX_LINE_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadLength {
    /// The line starts with another byte.
    Mark,
    Number,
}

/// Reads a line of `mark` and a length that fits 31 bits. Gives that and the line's own length, or `None`
/// if the line is unfinished.
#[inline]
pub fn length_line(bytes: &[u8], mark: u8) -> Result<Option<(usize, usize)>, BadLength> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *bytes {
        [] => Ok(None),
        [first, ..] if first != mark => Err(BadLength::Mark),
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((digit(ones), 4))),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok(Some((digit(tens) * 10 + digit(ones), 5)))
        }
        _ => match bytes.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
            None if bytes.len() < MAX_LINE_BYTES => Ok(None),
            None => Err(BadLength::Number),
            Some(end) => match bytes[1..end].strip_suffix(b"\r").and_then(parse_i64) {
                Some(length @ 0..=0x7fff_ffff) => Ok(Some((length as usize, end + 1))),
                _ => Err(BadLength::Number),
            },
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_whole_unfinished_or_bad() {
        for length in [0, 9, 10, 99, 100, i32::MAX as usize] {
            let line = format!("${length}\r\n").into_bytes();
            assert_eq!(length_line(&line, b'$'), Ok(Some((length, line.len()))));
            assert!((0..line.len()).all(|cut| length_line(&line[..cut], b'$') == Ok(None)));
            assert_eq!(length_line(&line, b'*'), Err(BadLength::Mark));
        }
        for line in ["$\r\n", "$-1\r\n", "$01\r\n", "$1\n", "$2147483648\r\n", &"$".repeat(30)] {
            assert_eq!(length_line(line.as_bytes(), b'$'), Err(BadLength::Number), "{line}");
        }
    }
}
