//! A reply as a tree, and its notation in `.cases` files.

use std::fmt::{self, Display};
use std::io::{self, BufRead, ErrorKind};

/// One RESP2 or RESP3 reply. Values that differ on the wire differ here.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Status(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP2's null bulk string.
    Nil,
    NilArray,
    /// RESP3's null.
    Null,
    /// As it was spelled.
    Double(Vec<u8>),
    Boolean(bool),
    BigNumber(Vec<u8>),
    /// With its format, as in `txt:`.
    Verbatim(Vec<u8>),
    Array(Vec<Value>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    /// Keys and values, alternating.
    Map(Vec<Value>),
}

impl Value {
    /// Reads one reply. Input that ends early gives `UnexpectedEof`.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let malformed = || io::Error::new(ErrorKind::InvalidData, format!("not RESP: {}", Printable(&line)));
        let Some([kind, rest @ ..]) = line.strip_suffix(b"\r\n") else { return Err(malformed()) };
        let number = || resp::number::parse_i64(rest).ok_or_else(malformed);
        let len = || usize::try_from(number()?).map_err(|_| malformed());
        Ok(match (kind, rest) {
            (b'+', _) => Self::Status(rest.to_vec()),
            (b'-', _) => Self::Error(rest.to_vec()),
            (b':', _) => Self::Integer(number()?),
            (b',', _) => Self::Double(rest.to_vec()),
            (b'(', _) => Self::BigNumber(rest.to_vec()),
            (b'#', b"t" | b"f") => Self::Boolean(rest == b"t"),
            (b'_', b"") => Self::Null,
            (b'$', b"-1") => Self::Nil,
            (b'*', b"-1") => Self::NilArray,
            (b'$' | b'=', _) => {
                let mut body = vec![0; len()? + 2];
                input.read_exact(&mut body)?;
                if body.split_off(len()?) != b"\r\n" {
                    return Err(malformed());
                }
                if *kind == b'$' { Self::Bulk(body) } else { Self::Verbatim(body) }
            }
            (b'*', _) => Self::Array(Self::read_many(input, len()?)?),
            (b'~', _) => Self::Set(Self::read_many(input, len()?)?),
            (b'>', _) => Self::Push(Self::read_many(input, len()?)?),
            (b'%', _) => Self::Map(Self::read_many(input, len()? * 2)?),
            _ => return Err(malformed()),
        })
    }

    fn read_many(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Self>> {
        (0..count).map(|_| Self::read(input)).collect()
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }

    /// The text of a string, an error or a number other than an integer.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Status(bytes)
            | Self::Error(bytes)
            | Self::Bulk(bytes)
            | Self::Double(bytes)
            | Self::BigNumber(bytes)
            | Self::Verbatim(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// What an aggregate holds, and nothing for other values.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) | Self::Map(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn items_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) | Self::Map(items) => items,
            _ => &mut [],
        }
    }

    /// Looks `name` up in a map, or in the flat array that RESP2 makes of one.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let mut pairs = self.items().chunks_exact(2);
        pairs.find(|pair| pair[0].as_bytes() == Some(name.as_bytes())).map(|pair| &pair[1])
    }

    /// Orders an aggregate's items by their notation, in runs of `width`, and a map's in pairs.
    pub fn sort(&mut self, width: usize) {
        let width = if matches!(self, Self::Map(_)) { 2 } else { width };
        let mut runs: Vec<Vec<Self>> = self.items().chunks(width).map(<[Self]>::to_vec).collect();
        runs.sort_by_cached_key(|run| run.iter().map(Self::to_string).collect::<Vec<_>>().join(": "));
        self.items_mut().swap_with_slice(&mut runs.concat());
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = |mark: &str, pair_separator: &str| {
            write!(out, "{mark}[")?;
            for (index, item) in self.items().iter().enumerate() {
                let separator = if index % 2 == 1 { pair_separator } else { ", " };
                write!(out, "{}{item}", if index == 0 { "" } else { separator })?;
            }
            out.write_str("]")
        };
        match self {
            Self::Array(_) => list("", ", "),
            Self::Set(_) => list("~", ", "),
            Self::Push(_) => list(">", ", "),
            Self::Map(_) => list("%", ": "),
            Self::Status(text) => write!(out, "+{}", Printable(text)),
            Self::Error(text) => write!(out, "-{}", Printable(text)),
            Self::Integer(integer) => write!(out, ":{integer}"),
            Self::Bulk(bytes) => write!(out, "\"{}\"", Printable(bytes)),
            Self::Verbatim(bytes) => write!(out, "=\"{}\"", Printable(bytes)),
            Self::Double(text) => write!(out, ",{}", Printable(text)),
            Self::BigNumber(digits) => write!(out, "({}", Printable(digits)),
            Self::Boolean(boolean) => out.write_str(if *boolean { "#t" } else { "#f" }),
            Self::Nil => out.write_str("nil"),
            Self::NilArray => out.write_str("nil-array"),
            Self::Null => out.write_str("_"),
        }
    }
}

/// Shows backslashes, and all that is not printable ASCII, as `\xNN`.
pub(crate) struct Printable<'a>(pub(crate) &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'\\' => write!(out, "{}", char::from(byte)),
            _ => write!(out, "\\x{byte:02x}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_has_its_notation() {
        let wire = b"*8\r\n+OK\r\n-ERR x\r\n$3\r\na\\\n\r\n$-1\r\n*-1\r\n%2\r\n:1\r\n_\r\n,1.5\r\n#t\r\n\
                     ~1\r\n(12\r\n>1\r\n=5\r\ntxt:a\r\n";
        assert_eq!(
            Value::read(&mut &wire[..]).unwrap().to_string(),
            r#"[+OK, -ERR x, "a\x5c\x0a", nil, nil-array, %[:1: _, ,1.5: #t], ~[(12], >[="txt:a"]]"#
        );
    }

    #[test]
    fn a_broken_reply_is_an_error() {
        for wire in ["", "+OK\n", "*2\r\n:1\r\n", "$1\r\nabc\r\n", ":x\r\n", "?\r\n"] {
            assert!(Value::read(&mut wire.as_bytes()).is_err(), "{wire:?}");
        }
    }
}
