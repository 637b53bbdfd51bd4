//! Turns the value that a script returns into its reply. No metamethod runs.

use resp::{Protocol, Reply, RespWriter};

use crate::Limit;
use crate::failure::MAX_REPLY_DEPTH;
use crate::lua::{Cursor, Frame, Name, Raise, Value, to_integer, up_to_zero};

/// A string this long is checked against the quota before it is copied, and not at the next poll.
const LONG_TEXT_BYTES: usize = 4096;

/// Small items are counted against the quota this many at a time.
const SETTLED_ITEMS: usize = 64;

/// Appends the value on top of the stack to `out`. After an error, `out` holds part of a reply.
#[inline]
pub(crate) fn write_reply(frame: &mut Frame<'_>, out: &mut RespWriter) -> Result<(), Raise> {
    let has_booleans = frame.session().protocol == Protocol::Resp3;
    frame.hold_bytes(0);
    let mut writer = Writer { start: out.len(), frame, out, has_booleans };
    writer.value(0)?;
    frame.check_memory(0)
}

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    out: &'a mut RespWriter,
    start: usize,
    has_booleans: bool,
}

impl Writer<'_, '_> {
    /// Checks that `bytes` more fit in the quota.
    #[inline]
    fn reserve(&mut self, bytes: usize) -> Result<(), Raise> {
        self.settle()?;
        self.frame.check_memory(bytes)
    }

    /// Writes and pops the value on top of the stack.
    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), Raise> {
        match self.frame.get(-1) {
            Value::Table => self.table(depth + 1)?,
            value if write_small(value, self.out, self.has_booleans) => {}
            _ => self.text(|out, text| out.bulk(text))?,
        }
        self.frame.pop(1);
        self.settle()
    }

    /// Counts what has been written since the last time as memory and as work.
    #[inline]
    fn settle(&mut self) -> Result<(), Raise> {
        let written = self.out.len() - self.start;
        let added = written - self.frame.held_bytes();
        self.frame.hold_bytes(written);
        // A full sink drops strings, so the quota would never end a wide reply of them.
        if self.out.is_full() { Err(self.frame.exceed(Limit::ReplySize)) } else { self.frame.charge(added) }
    }

    /// Lets `write` copy the string on top of the stack, once there is room for it.
    fn text(&mut self, write: impl FnOnce(&mut RespWriter, &[u8])) -> Result<(), Raise> {
        let len = self.frame.coerce_to_bytes(-1).map_or(0, <[u8]>::len);
        self.reserve(len)?;
        write(self.out, self.frame.coerce_to_bytes(-1).unwrap_or_default());
        Ok(())
    }

    fn table(&mut self, depth: usize) -> Result<(), Raise> {
        if depth > MAX_REPLY_DEPTH {
            return Err(self.frame.exceed(Limit::ReplyDepth));
        }
        if self.frame.may_have_fields(-1) && self.wrapper(depth)? {
            return Ok(());
        }
        let (table, len) = (self.frame.top(), self.frame.sequence_len(-1));
        self.out.array(len);
        // Most replies are a few small values.
        let mut written = 0;
        for item in self.frame.array_items(table) {
            if written == len.min(SETTLED_ITEMS) || !write_small(item, self.out, self.has_booleans) {
                break;
            }
            written += 1;
        }
        for position in written as i64 + 1..len as i64 + 1 {
            if !write_small(self.frame.item(table, position), self.out, self.has_booleans) {
                self.frame.push_item(table, position);
                self.value(depth)?;
            } else if position % SETTLED_ITEMS as i64 == 0 {
                self.settle()?;
            }
        }
        Ok(())
    }

    /// Writes a table such as `{ok = "text"}` or `{map = {}}`, or returns false if it is none of those.
    #[inline(never)]
    fn wrapper(&mut self, depth: usize) -> Result<bool, Raise> {
        let top = self.frame.top();
        for name in [Name::Err, Name::Ok, Name::Double, Name::BigNumber, Name::Verbatim, Name::Map, Name::Set]
        {
            let written = match (name, self.frame.push_named(top, name)) {
                (Name::Err, Value::String(_)) => {
                    self.text(|out, text| out.error(up_to_zero(text))).map(|()| true)
                }
                (Name::Ok, Value::String(_)) => {
                    self.text(|out, text| out.status(up_to_zero(text))).map(|()| true)
                }
                (Name::Double, Value::Number(number)) => {
                    self.out.double(number);
                    Ok(true)
                }
                (Name::BigNumber, Value::String(_)) => self.text(write_big_number).map(|()| true),
                (Name::Verbatim, Value::Table) => self.verbatim(),
                (Name::Map | Name::Set, Value::Table) => {
                    self.entries(name == Name::Map, depth).map(|()| true)
                }
                _ => Ok(false),
            }?;
            self.frame.truncate(top);
            if written {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn verbatim(&mut self) -> Result<bool, Raise> {
        let Value::String(given) = self.frame.push_named(-1, Name::Format) else { return Ok(false) };
        let given = up_to_zero(&given[..given.len().min(3)]);
        let format = std::array::from_fn(|at| given.get(at).copied().unwrap_or(b' '));
        let Value::String(_) = self.frame.push_named(-2, Name::String) else { return Ok(false) };
        self.text(|out, text| out.verbatim(&format, text)).map(|()| true)
    }

    /// Writes the table on top of the stack as a map, or its keys as a set.
    fn entries(&mut self, is_map: bool, depth: usize) -> Result<(), Raise> {
        // The entries are copied first: in a weak table some could vanish after they were counted.
        let (table, mut cursor, mut len) = (self.frame.top(), Cursor::default(), 0);
        while self.frame.push_next(table, &mut cursor) {
            len += 1;
            self.frame.charge(4)?;
        }
        if is_map {
            self.out.map(len)
        } else {
            self.out.set(len)
        }
        for index in (table + 1..=self.frame.top()).step_by(if is_map { 1 } else { 2 }) {
            self.frame.push_copy(index);
            self.value(depth)?;
        }
        Ok(())
    }
}

/// Writes any value but a table or a long string, for which it returns false.
#[inline(always)]
fn write_small(value: Value<'_>, out: &mut RespWriter, has_booleans: bool) -> bool {
    match value {
        Value::String(text) if text.len() < LONG_TEXT_BYTES => out.bulk(text),
        Value::Number(number) => out.integer(to_integer(number)),
        Value::String(_) | Value::Table => return false,
        Value::Boolean(value) if has_booleans => out.boolean(value),
        Value::Boolean(true) => out.integer(1),
        _ => out.null(),
    }
    true
}

fn write_big_number(out: &mut RespWriter, digits: &[u8]) {
    let on_one_line: Vec<u8> =
        digits.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
    out.big_number(&on_one_line);
}
