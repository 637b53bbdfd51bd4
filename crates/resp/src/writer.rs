//! The reply sink that writes RESP2 or RESP3 into a buffer.

use crate::number::DoubleText;
use crate::{Protocol, Reply};

/// Strings up to this long are written without a call.
const MAX_SHORT_BYTES: usize = 32;

/// Encoded replies on their way to a client.
#[derive(Debug)]
pub struct RespWriter {
    bytes: Vec<u8>,
    protocol: Protocol,
    /// Strings are dropped once the buffer is longer than this.
    ceiling: usize,
}

impl Default for RespWriter {
    fn default() -> Self {
        Self::new(Protocol::Resp2)
    }
}

impl RespWriter {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), protocol, ceiling: usize::MAX }
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    /// Lets `bytes` more be written before the sink [is full](Reply::is_full). A full sink holds a
    /// broken reply, which its owner must [truncate](Self::truncate).
    #[inline]
    pub fn allow(&mut self, bytes: usize) {
        self.ceiling = self.bytes.len().saturating_add(bytes);
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes back everything written since the buffer was `len` long.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    /// Forgets the first `len` bytes, which have been sent.
    pub fn discard_front(&mut self, len: usize) {
        self.bytes.drain(..len);
    }

    /// Gives back spare room beyond `capacity`.
    pub fn shrink_to(&mut self, capacity: usize) {
        self.bytes.shrink_to(capacity);
    }

    /// Appends replies that are encoded already.
    pub fn append_encoded(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    /// Starts a message that no request asked for, such as a published one.
    pub fn push(&mut self, len: usize) {
        self.header(self.pick(b'*', b'>'), len);
    }

    #[inline]
    fn pick<T>(&self, resp2: T, resp3: T) -> T {
        match self.protocol {
            Protocol::Resp2 => resp2,
            Protocol::Resp3 => resp3,
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, len: usize) {
        // Whole-array appends compile to a single store, and most lengths are this short.
        match len {
            0..10 => self.bytes.extend_from_slice(&[kind, b'0' + len as u8, b'\r', b'\n']),
            10..100 => {
                let (tens, ones) = (len as u8 / 10, len as u8 % 10);
                self.bytes.extend_from_slice(&[kind, b'0' + tens, b'0' + ones, b'\r', b'\n']);
            }
            _ => self.number_line(kind, len as i64),
        }
    }

    #[inline(never)]
    fn number_line(&mut self, kind: u8, number: i64) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.reserve(text.len() + 3);
        self.bytes.push(kind);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Makes room once, and fills it with moves of fixed sizes.
    #[inline]
    fn short_bulk(&mut self, text: &[u8]) {
        const ROOM: usize = "$00\r\n".len() + MAX_SHORT_BYTES + "\r\n".len();
        let (start, len) = (self.bytes.len(), text.len());
        self.bytes.extend_from_slice(&[b'$'; ROOM]);
        let room = &mut self.bytes[start..][..ROOM];
        let digits = 1 + usize::from(len >= 10);
        room[1] = b'0' + len as u8 / 10;
        room[digits..][..3].copy_from_slice(&[b'0' + len as u8 % 10, b'\r', b'\n']);
        let body = &mut room[digits + 3..];
        match len {
            16.. => copy_ends::<16>(body, text),
            8.. => copy_ends::<8>(body, text),
            4.. => copy_ends::<4>(body, text),
            2.. => copy_ends::<2>(body, text),
            1 => body[0] = text[0],
            0 => {}
        }
        body[len..][..2].copy_from_slice(b"\r\n");
        self.bytes.truncate(start + digits + len + 5);
    }

    /// Writes a line whose text may come from a user, and so may try to end it early.
    fn guarded_line(&mut self, kind: u8, text: &[u8]) {
        if self.is_full() {
            return;
        }
        self.bytes.reserve(text.len() + 3);
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
        self.bytes.extend_from_slice(b"\r\n");
    }
}

/// Copies a text of from `N` to twice as many bytes.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], text: &[u8]) {
    for at in [0, text.len() - N] {
        to[at..][..N].copy_from_slice(&text[at..][..N]);
    }
}

impl Reply for RespWriter {
    #[inline]
    fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.bytes.len() > self.ceiling
    }

    #[inline]
    fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    fn status(&mut self, text: &[u8]) {
        self.guarded_line(b'+', text);
    }

    fn error(&mut self, text: &[u8]) {
        self.guarded_line(b'-', text);
    }

    #[inline]
    fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(natural) => self.header(b':', natural),
            Err(_) => self.number_line(b':', value),
        }
    }

    #[inline]
    fn bulk(&mut self, bytes: &[u8]) {
        if self.is_full() {
            return;
        }
        if bytes.len() <= MAX_SHORT_BYTES {
            return self.short_bulk(bytes);
        }
        self.header(b'$', bytes.len());
        self.bytes.reserve(bytes.len() + 2);
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn null(&mut self) {
        self.bytes.extend_from_slice(self.pick(&b"$-1\r\n"[..], b"_\r\n"));
    }

    fn null_array(&mut self) {
        self.bytes.extend_from_slice(self.pick(&b"*-1\r\n"[..], b"_\r\n"));
    }

    fn double(&mut self, value: f64) {
        let text = DoubleText::new(value);
        match self.protocol {
            Protocol::Resp2 => self.bulk(&text),
            Protocol::Resp3 => self.line(b',', &text),
        }
    }

    fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(value.into()),
            Protocol::Resp3 => self.line(b'#', if value { b"t" } else { b"f" }),
        }
    }

    fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits),
            Protocol::Resp3 => self.guarded_line(b'(', digits),
        }
    }

    fn verbatim(&mut self, format: &[u8; 3], text: &[u8]) {
        if self.protocol == Protocol::Resp2 || self.is_full() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        self.bytes.extend_from_slice(format);
        self.line(b':', text);
    }

    #[inline]
    fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    fn map(&mut self, pairs: usize) {
        self.header(self.pick(b'*', b'%'), self.pick(pairs.saturating_mul(2), pairs));
    }

    fn set(&mut self, len: usize) {
        self.header(self.pick(b'*', b'~'), len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(write: impl Fn(&mut RespWriter), resp2: &str, resp3: &str) {
        for (protocol, expected) in [(Protocol::Resp2, resp2), (Protocol::Resp3, resp3)] {
            let mut out = RespWriter::new(protocol);
            write(&mut out);
            assert_eq!(String::from_utf8_lossy(out.as_bytes()), expected);
        }
    }

    #[test]
    fn resp3_types_are_lowered_for_resp2() {
        check(|out| out.null(), "$-1\r\n", "_\r\n");
        check(|out| out.null_array(), "*-1\r\n", "_\r\n");
        check(|out| out.double(1.5), "$3\r\n1.5\r\n", ",1.5\r\n");
        check(|out| out.boolean(true), ":1\r\n", "#t\r\n");
        check(|out| out.map(60), "*120\r\n", "%60\r\n");
        check(|out| out.set(2), "*2\r\n", "~2\r\n");
        check(|out| out.verbatim(b"txt", b"hi"), "$2\r\nhi\r\n", "=6\r\ntxt:hi\r\n");
    }

    #[test]
    fn integers_of_every_width() {
        for value in [0, 9, 10, 99, 100, -1, i64::MAX, i64::MIN] {
            let expected = format!(":{value}\r\n");
            check(|out| out.integer(value), &expected, &expected);
        }
    }

    #[test]
    fn strings_of_every_length() {
        for len in 0..=100 {
            let text: String = ('!'..='~').cycle().take(len).collect();
            let expected = format!("${len}\r\n{text}\r\n");
            check(|out| out.bulk(text.as_bytes()), &expected, &expected);
        }
    }

    #[test]
    fn line_breaks_never_split_a_reply() {
        check(|out| out.error(b"ERR a\r\n+OK"), "-ERR a  +OK\r\n", "-ERR a  +OK\r\n");
        check(|out| out.status(b"a\nb"), "+a b\r\n", "+a b\r\n");
    }

    #[test]
    fn a_full_sink_stops_growing() {
        let mut out = RespWriter::default();
        out.allow(10);
        (0..1000).for_each(|_| out.bulk(b"0123456789"));
        assert!(out.is_full());
        assert_eq!(out.len(), 17);
    }
}
