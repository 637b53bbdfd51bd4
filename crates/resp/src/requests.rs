//! Buffers what a client sends and splits it into commands, without copying their arguments.
//!
//! Parsing resumes where it stopped, so a request that arrives in pieces is read once, and a
//! declared length reserves nothing: memory follows the bytes that have arrived.

use crate::number::parse_i64;
use crate::{Args, split_words};

/// The longest inline command, and the longest line that declares a length.
const MAX_LINE_BYTES: usize = 64 * 1024;
/// How many commands are split ahead of their execution.
const MAX_BATCH: usize = 1024;
const READ_BYTES: usize = 16 * 1024;

/// Bounds on one request.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bulk_bytes: usize,
    pub request_bytes: usize,
    /// Until it logs in a client may send only small commands, which are split one at a time
    /// because each may lift the limits.
    pub authenticated: bool,
}

impl Limits {
    const UNAUTHENTICATED_ARGS: usize = 10;
    const UNAUTHENTICATED_BULK_BYTES: usize = 16 * 1024;
    /// The most that `request_bytes` may be, so that offsets into the buffer fit 32 bits.
    pub const MAX_REQUEST_BYTES: usize = 1 << 30;
}

/// Input after which the stream cannot be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArrayLength,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("too big mbulk count string")]
    LongArrayHeader,
    #[error("too big bulk count string")]
    LongBulkHeader,
    #[error("too big inline request")]
    LongInline,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("unauthenticated multibulk length")]
    UnauthenticatedArrayLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedBulkLength,
    #[error("request is larger than client-query-buffer-limit")]
    LargeRequest,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    len: u32,
}

/// One client's input: commands that are ready to run, then bytes not yet split.
#[derive(Debug, Default)]
pub struct Requests {
    buffer: Vec<u8>,
    /// The arguments of the ready commands, then those of the unfinished one.
    spans: Vec<Span>,
    /// For each ready command, where its arguments end in `spans`.
    ends: Vec<u32>,
    /// The index in `ends` of the next command to run.
    next: usize,
    /// Where parsing resumes.
    parsed: usize,
    /// Where the last ready command ends, and so the unfinished one starts.
    boundary: usize,
    /// How many arguments the unfinished command still lacks.
    missing_args: usize,
}

impl Requests {
    /// The buffer, with room for a read. The caller may only append to it.
    pub fn room(&mut self) -> &mut Vec<u8> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
            self.buffer.reserve(READ_BYTES);
        }
        &mut self.buffer
    }

    /// The size of the buffer. Zero until it is first asked for [room](Self::room).
    #[inline]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Takes the buffers out, emptied for any client to use, if there are some and nothing waits in them.
    #[inline]
    pub fn take_spent(&mut self) -> Option<Self> {
        (self.capacity() > 0 && self.is_empty() && self.backlog_bytes() == 0).then(|| {
            self.forget_finished();
            std::mem::take(self)
        })
    }

    /// Bytes that follow the ready commands.
    pub fn backlog_bytes(&self) -> usize {
        self.buffer.len() - self.boundary
    }

    /// What the input and its index take, ready or not.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len() + self.spans.len() * size_of::<Span>()
    }

    /// Whether no command is ready to run.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.next == self.ends.len()
    }

    /// The next command to run.
    #[inline]
    pub fn front(&self) -> Option<Args<'_>> {
        self.peek(0).map(Args::from_iter)
    }

    /// The words of the command that comes `ahead` after the next, if it is ready.
    #[inline]
    pub fn peek(&self, ahead: usize) -> Option<impl Iterator<Item = &[u8]>> {
        let index = self.next + ahead;
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let (spans, buffer) = (&self.spans[start as usize..end as usize], &self.buffer[..]);
        Some(spans.iter().map(|span| &buffer[span.start as usize..span.start as usize + span.len as usize]))
    }

    /// Drops the command that [`Self::front`] gave.
    #[inline]
    pub fn pop(&mut self) {
        debug_assert!(!self.is_empty());
        self.next += 1;
    }

    /// Makes the next commands ready, once the earlier ones have all been popped.
    ///
    /// # Errors
    /// Only when every command before the fault has been popped.
    pub fn split(&mut self, limits: &Limits) -> Result<(), ProtocolError> {
        if !self.is_empty() {
            return Ok(());
        }
        self.forget_finished();
        let batch = if limits.authenticated { MAX_BATCH } else { 1 };
        while self.ends.len() < batch {
            match self.split_one(limits) {
                Ok(true) => self.boundary = self.parsed,
                Ok(false) => break,
                // A failed step consumes nothing, so the next call meets the same fault.
                Err(_) if !self.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn forget_finished(&mut self) {
        self.spans.drain(..self.ends.last().map_or(0, |&end| end as usize));
        self.ends.clear();
        self.next = 0;
        // Moving no more bytes than were consumed keeps the total cost linear.
        if self.boundary > 0 && self.boundary >= self.backlog_bytes() {
            self.buffer.drain(..self.boundary);
            self.spans.iter_mut().for_each(|span| span.start -= self.boundary as u32);
            self.parsed -= self.boundary;
            self.boundary = 0;
        }
    }

    /// Returns whether a whole request, possibly an empty one, was consumed.
    #[inline]
    fn split_one(&mut self, limits: &Limits) -> Result<bool, ProtocolError> {
        if self.missing_args == 0 {
            match self.buffer.get(self.parsed) {
                None => return Ok(false),
                Some(b'*') => {}
                Some(_) => return self.split_inline(),
            }
            let faults = (ProtocolError::LongArrayHeader, ProtocolError::ArrayLength);
            let Some((count, line_len)) = header(&self.buffer[self.parsed..], faults)? else {
                return Ok(false);
            };
            if count > i64::from(i32::MAX) {
                return Err(ProtocolError::ArrayLength);
            }
            if !limits.authenticated && count > Limits::UNAUTHENTICATED_ARGS as i64 {
                return Err(ProtocolError::UnauthenticatedArrayLength);
            }
            self.parsed += line_len;
            if count <= 0 {
                return Ok(true);
            }
            self.missing_args = count as usize;
        }
        // Locals stay in registers, which the fields would not while spans are pushed.
        let (buffer, mut parsed, mut missing) = (&self.buffer[..], self.parsed, self.missing_args);
        let bounds = Bounds::new(limits, self.boundary, buffer.len());
        let outcome = loop {
            match bulk_at(buffer, parsed, bounds) {
                Ok(Some((start, len))) => {
                    self.spans.push(Span { start: start as u32, len: len as u32 });
                    (parsed, missing) = (start + len + 2, missing - 1);
                }
                other => break other.map(|_| false),
            }
            if missing == 0 {
                self.ends.push(self.spans.len() as u32);
                break Ok(true);
            }
        };
        (self.parsed, self.missing_args) = (parsed, missing);
        outcome
    }

    #[cold]
    fn split_inline(&mut self) -> Result<bool, ProtocolError> {
        let rest = &self.buffer[self.parsed..];
        let Some(line_len) = find_in_line(b'\n', rest, ProtocolError::LongInline)? else { return Ok(false) };
        let words = split_words(&rest[..line_len]).ok_or(ProtocolError::UnbalancedQuotes)?;
        // Unquoting only shortens, so the words fit where the line was.
        let mut start = self.parsed;
        for word in &words {
            self.buffer[start..][..word.len()].copy_from_slice(word);
            self.spans.push(Span { start: start as u32, len: word.len() as u32 });
            start += word.len();
        }
        if !words.is_empty() {
            self.ends.push(self.spans.len() as u32);
        }
        self.parsed += line_len + 1;
        Ok(true)
    }
}

/// The limits as they apply to one request's arguments, with the tightest of each kind worked out.
#[derive(Clone, Copy)]
struct Bounds<'a> {
    limits: &'a Limits,
    max_len: usize,
    request_start: usize,
    max_end: usize,
}

impl<'a> Bounds<'a> {
    #[inline]
    fn new(limits: &'a Limits, request_start: usize, arrived: usize) -> Self {
        let allowed = if limits.authenticated { usize::MAX } else { Limits::UNAUTHENTICATED_BULK_BYTES };
        let max_end = arrived.min(request_start.saturating_add(limits.request_bytes));
        Self { limits, max_len: limits.bulk_bytes.min(allowed), request_start, max_end }
    }

    /// What is wrong with an argument that is out of bounds, unless it has only yet to arrive.
    #[cold]
    fn fault(self, start: usize, len: i64) -> Result<(), ProtocolError> {
        match usize::try_from(len).ok().filter(|&len| len <= self.limits.bulk_bytes) {
            None => Err(ProtocolError::BulkLength),
            Some(len) if len > self.max_len => Err(ProtocolError::UnauthenticatedBulkLength),
            Some(len) if start + len + 2 - self.request_start > self.limits.request_bytes => {
                Err(ProtocolError::LargeRequest)
            }
            Some(_) => Ok(()),
        }
    }
}

/// The start and length of the argument whose header is `at`, if all of it has arrived.
#[inline(always)]
fn bulk_at(buffer: &[u8], at: usize, bounds: Bounds<'_>) -> Result<Option<(usize, usize)>, ProtocolError> {
    let rest = &buffer[at..];
    match rest.first() {
        None => return Ok(None),
        Some(b'$') => {}
        Some(&other) => return Err(ProtocolError::NotBulk(other)),
    }
    let faults = (ProtocolError::LongBulkHeader, ProtocolError::BulkLength);
    let Some((len, line_len)) = header(rest, faults)? else { return Ok(None) };
    let start = at + line_len;
    if len as usize > bounds.max_len || start + len as usize + 2 > bounds.max_end {
        return bounds.fault(start, len).map(|()| None);
    }
    Ok(Some((start, len as usize)))
}

/// Reads the number that follows a type byte, and the length of its whole line.
#[inline(always)]
fn header(
    bytes: &[u8],
    faults: (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match bytes.first_chunk() {
        Some(&[_, ones @ b'0'..=b'9', b'\r', _, _]) => Ok(Some((digit(ones), 4))),
        Some(&[_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _]) => {
            Ok(Some((digit(tens) * 10 + digit(ones), 5)))
        }
        _ => long_header(bytes, faults),
    }
}

#[inline(never)]
fn long_header(
    bytes: &[u8],
    (too_long, not_a_number): (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    match find_in_line(b'\r', bytes, too_long)? {
        Some(end) if end + 1 < bytes.len() => {
            Ok(Some((parse_i64(&bytes[1..end]).ok_or(not_a_number)?, end + 2)))
        }
        _ => Ok(None),
    }
}

fn find_in_line(
    terminator: u8,
    bytes: &[u8],
    too_long: ProtocolError,
) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(terminator, &bytes[..bytes.len().min(MAX_LINE_BYTES + 1)]) {
        None if bytes.len() > MAX_LINE_BYTES => Err(too_long),
        found => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Reply, RespWriter};

    const LIMITS: Limits = Limits { bulk_bytes: 1000, request_bytes: 5000, authenticated: true };
    type Command = Vec<Vec<u8>>;

    fn read(input: &[u8], piece_len: usize, limits: Limits) -> (Vec<Command>, Option<ProtocolError>) {
        let (mut requests, mut commands) = (Requests::default(), Vec::new());
        for piece in input.chunks(piece_len) {
            requests.room().extend_from_slice(piece);
            loop {
                if let Err(error) = requests.split(&limits) {
                    return (commands, Some(error));
                }
                let Some(args) = requests.front() else { break };
                commands.push(args.into_iter().map(<[u8]>::to_vec).collect());
                requests.pop();
            }
        }
        (commands, None)
    }

    fn fault(input: &[u8]) -> Option<ProtocolError> {
        read(input, usize::MAX, LIMITS).1
    }

    #[test]
    fn inline_and_empty_requests() {
        let (commands, error) = read(b"\r\n*0\r\n*-1\r\nPING\nECHO \"a b\"\r\n", 3, LIMITS);
        assert_eq!(commands, [vec![b"PING".to_vec()], vec![b"ECHO".to_vec(), b"a b".to_vec()]]);
        assert_eq!(error, None);
    }

    #[test]
    fn malformed_requests() {
        assert_eq!(fault(b"*x\r\n"), Some(ProtocolError::ArrayLength));
        assert_eq!(fault(b"*3000000000\r\n"), Some(ProtocolError::ArrayLength));
        assert_eq!(fault(b"*1\r\n$-1\r\n"), Some(ProtocolError::BulkLength));
        assert_eq!(fault(b"*1\r\n$1001\r\n"), Some(ProtocolError::BulkLength));
        assert_eq!(fault(b"*1\r\n:1\r\n"), Some(ProtocolError::NotBulk(b':')));
        assert_eq!(fault(b"a \"b\r\n"), Some(ProtocolError::UnbalancedQuotes));
        assert_eq!(fault(&[b'a'; MAX_LINE_BYTES + 1]), Some(ProtocolError::LongInline));
        assert_eq!(
            fault(&[b"*9999\r\n", &b"$0\r\n\r\n".repeat(999)[..]].concat()),
            Some(ProtocolError::LargeRequest)
        );
    }

    #[test]
    fn commands_before_a_fault_still_run() {
        let (commands, error) = read(b"PING\r\n*1\r\nx", usize::MAX, LIMITS);
        assert_eq!((commands.len(), error), (1, Some(ProtocolError::NotBulk(b'x'))));
    }

    #[test]
    fn strangers_may_send_only_small_requests() {
        let limits = Limits { bulk_bytes: 1 << 20, request_bytes: 1 << 20, authenticated: false };
        assert_eq!(read(b"*11\r\n", 9, limits).1, Some(ProtocolError::UnauthenticatedArrayLength));
        assert_eq!(read(b"*1\r\n$16385\r\n", 9, limits).1, Some(ProtocolError::UnauthenticatedBulkLength));
    }

    #[test]
    fn declared_lengths_reserve_nothing() {
        let mut requests = Requests::default();
        requests.room().extend_from_slice(b"*2000000000\r\n$500000000\r\n");
        requests.split(&Limits { bulk_bytes: 1 << 29, request_bytes: 1 << 30, authenticated: true }).unwrap();
        assert!(requests.room().capacity() <= 2 * READ_BYTES);
        assert_eq!(requests.spans.capacity(), 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_fragmentation_gives_the_same_commands(
            commands in vec(vec(vec(any::<u8>(), 0..120), 1..6), 1..8),
            piece_len in 1usize..200,
        ) {
            let mut wire = RespWriter::default();
            for command in &commands {
                wire.array(command.len());
                command.iter().for_each(|arg| wire.bulk(arg));
            }
            prop_assert_eq!(read(wire.as_bytes(), piece_len, LIMITS), (commands, None));
        }
    }
}
