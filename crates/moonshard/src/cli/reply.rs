//! Prints one reply of the engine as redis-cli does.

use std::io::{self, Write};

/// What is left of a reply. Our own writer has made it, so it is well formed and of bounded depth.
#[derive(Clone, Copy)]
struct Wire<'a>(&'a [u8]);

impl<'a> Wire<'a> {
    /// A type, with its text or else its count of items. A null has the type `_`.
    fn next(&mut self) -> (u8, &'a [u8], usize) {
        let end = self.0.iter().position(|&byte| byte == b'\r').expect("a line has an end");
        let (kind, line) = (self.0[0], &self.0[1..end]);
        self.0 = &self.0[end + 2..];
        match (kind, resp::number::parse_i64(line).and_then(|len| usize::try_from(len).ok())) {
            (b'$' | b'*', None) => (b'_', b"", 0),
            (b'*' | b'~' | b'%', Some(count)) => (kind, b"", count),
            (b'$' | b'=', Some(len)) => {
                let text = &self.0[if kind == b'=' { "txt:".len() } else { 0 }..len];
                self.0 = &self.0[len + 2..];
                (kind, text, 0)
            }
            _ => (kind, line, 0),
        }
    }

    /// Whether the next value prints as one line. If it does, it is passed over.
    fn skip_if_one_line(&mut self) -> bool {
        let (kind, _, count) = self.next();
        count == 0 || count == 1 && self.skip_if_one_line() && (kind != b'%' || self.skip_if_one_line())
    }

    fn print(&mut self, indent: usize, is_raw: bool, out: &mut impl Write) -> io::Result<()> {
        let (kind, text, count) = self.next();
        let (mark, empty) = match kind {
            b'*' => (')', "(empty array)"),
            b'~' => ('~', "(empty set)"),
            b'%' => ('#', "(empty hash)"),
            _ => return print_scalar(kind, text, is_raw, out),
        };
        if count == 0 && !is_raw {
            return write!(out, "{empty}");
        }
        let width = count.to_string().len();
        for number in 1..=count {
            if number > 1 {
                write!(out, "\n{:1$}", "", if is_raw { 0 } else { indent })?;
            }
            if !is_raw {
                write!(out, "{number:width$}{mark} ")?;
            }
            self.print(indent + width + 2, is_raw, out)?;
            if kind == b'%' {
                write!(out, "{}", if is_raw { " " } else { " => " })?;
                if !is_raw && !{ *self }.skip_if_one_line() {
                    write!(out, "\n{:1$}", "", indent + width + 2)?;
                }
                self.print(indent + width + 2, is_raw, out)?;
            }
        }
        Ok(())
    }
}

fn print_scalar(kind: u8, text: &[u8], is_raw: bool, out: &mut impl Write) -> io::Result<()> {
    let label = match kind {
        b'#' => return write!(out, "({})", text == b"t"),
        b'-' if is_raw => return out.write_all(&[text, b"\n"].concat()),
        _ if is_raw => "",
        b'$' => return write!(out, "{}", resp::Quoted(text)),
        b'_' => "(nil)",
        b'-' => "(error) ",
        b':' => "(integer) ",
        b',' => "(double) ",
        b'(' => "(big number) ",
        _ => "",
    };
    out.write_all(&[label.as_bytes(), text].concat())
}

/// A raw reply has no types, quotes or numbering.
pub(super) fn print(reply: &[u8], is_raw: bool, out: &mut impl Write) -> io::Result<()> {
    Wire(reply).print(0, is_raw, out)?;
    writeln!(out)?;
    out.flush()
}
