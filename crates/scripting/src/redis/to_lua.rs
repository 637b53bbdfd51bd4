//! The reply sink that builds Lua values, with no RESP in between.

use std::cell::Cell;
use std::rc::Rc;

use resp::number::DoubleText;
use resp::{Protocol, Reply};
use smallvec::SmallVec;

use crate::lua::{Frame, Name, Value, grown_len};

/// The most items that an array is sized for on the strength of its header.
const MAX_PRESIZED_ITEMS: usize = 1 << 14;

#[derive(Clone, Copy)]
enum Kind {
    Array,
    Map,
    Set,
}

/// An aggregate whose table is on the stack, and which waits for values.
struct Open {
    kind: Kind,
    received: usize,
    expected: usize,
}

/// Pushes a command's reply onto the stack of the script that called it.
pub struct LuaReply {
    frame: Frame<'static>,
    open: SmallVec<[Open; 4]>,
    protocol: Protocol,
    /// Nothing can be collected while a command runs, so the reply alone is held to the quota here.
    ceiling_bytes: usize,
    is_over_quota: bool,
    is_error: bool,
    is_unwanted: Option<Rc<Cell<bool>>>,
}

impl LuaReply {
    #[inline]
    pub(super) fn new(mut frame: Frame<'static>) -> Self {
        let ceiling_bytes = frame.heap_bytes().saturating_add(frame.quota_bytes());
        let protocol = frame.session().protocol;
        Self {
            frame,
            open: SmallVec::new(),
            protocol,
            ceiling_bytes,
            is_over_quota: false,
            is_error: false,
            is_unwanted: None,
        }
    }

    /// Makes the sink full once the flag is set, which cuts a long reply short. The host must then stop the run.
    #[inline]
    pub fn give_up_when(&mut self, flag: Rc<Cell<bool>>) {
        self.is_unwanted = Some(flag);
    }

    #[inline]
    pub(super) fn is_over_quota(&self) -> bool {
        self.is_over_quota
    }

    #[inline]
    pub(super) fn is_error(&self) -> bool {
        self.is_error
    }

    /// Sorts the finished reply by its bytes, if it is an array of strings. Returns whether it is.
    pub fn sort_strings(&mut self) -> bool {
        let frame = &mut self.frame;
        if self.is_over_quota || !self.open.is_empty() || frame.get(-1) != Value::Table {
            return false;
        }
        let text_at = |position| match frame.item(-1, position) {
            Value::String(text) => Some((text, position)),
            _ => None,
        };
        let texts: Option<Vec<_>> = (1..=frame.raw_len(-1) as i64).map(text_at).collect();
        let Some(mut texts) = texts else { return false };
        if texts.len() <= 1 {
            return true;
        }
        texts.sort_unstable();
        let order: Vec<i64> = texts.into_iter().map(|(_, position)| position).collect();
        frame.owe(64 * order.len());
        frame.push_table(order.len(), 0);
        for (new_position, old_position) in (1..).zip(order) {
            frame.push_item(-2, old_position);
            frame.set_item(-2, new_position).expect("the table is new");
        }
        frame.replace(-2);
        true
    }

    /// The finished reply in Lua's notation, cut short if it is long. `None` if it was given up.
    pub fn describe(&mut self) -> Option<String> {
        let mut text = String::new();
        (!self.is_over_quota && self.open.is_empty())
            .then(|| super::describe::describe_top(&mut self.frame, &mut text))?;
        Some(text)
    }

    /// The line of the script that has called the command.
    pub fn calling_line(&mut self) -> Option<u32> {
        (1..=3).find_map(|level| self.frame.caller(level)?.line.try_into().ok())
    }

    /// Whether there is room for a value that holds `bytes`.
    #[inline]
    fn admits(&mut self, bytes: usize) -> bool {
        self.is_over_quota |= self.frame.heap_bytes() + bytes > self.ceiling_bytes
            || self.is_unwanted.as_ref().is_some_and(|flag| flag.get());
        !self.is_over_quota
    }

    /// Lets `push` put a whole value on the stack, and files it in the aggregate that waits for it.
    #[inline]
    fn value(&mut self, bytes: usize, push: impl FnOnce(&mut Frame<'static>)) {
        if self.admits(bytes) {
            push(&mut self.frame);
            match self.open.last_mut() {
                None => {}
                Some(Open { kind: Kind::Array, received, expected }) if *received + 1 < *expected => {
                    *received += 1;
                    self.frame.set_item(-2, *received as i64).expect("the table is new");
                }
                Some(_) => self.file(),
            }
        }
    }

    #[inline(never)]
    fn file(&mut self) {
        while let Some(open) = self.open.last_mut() {
            open.received += 1;
            let stored = match open.kind {
                Kind::Array => self.frame.set_item(-2, open.received as i64),
                Kind::Map if open.received % 2 == 1 => Ok(()),
                Kind::Map => self.frame.raw_set(-3),
                Kind::Set => {
                    self.frame.push_boolean(true);
                    self.frame.raw_set(-3)
                }
            };
            if stored.is_err() {
                // No table can hold a null key: drop the entry and the error.
                self.frame.pop(3);
            }
            if open.received < open.expected {
                return;
            }
            close(&mut self.frame, open.kind);
            self.open.pop();
        }
    }

    fn aggregate(&mut self, kind: Kind, expected: usize) {
        // A map is not presized, since that would change the order of `pairs`. Nor is an array that may hold
        // nils, since that would change its length.
        let items = match (kind, self.protocol) {
            (Kind::Array, Protocol::Resp2) => grown_len(expected.min(MAX_PRESIZED_ITEMS)),
            _ => 0,
        };
        if expected == 0 {
            self.value(0, |frame| {
                frame.push_table(0, 0);
                close(frame, kind);
            });
        } else if self.admits(0) {
            self.frame.owe(expected.saturating_mul(8));
            self.frame.push_table(items, 0);
            self.open.push(Open { kind, received: 0, expected });
        }
    }

    /// `{[name] = text}`.
    fn wrapped(&mut self, name: Name, text: &[u8]) {
        self.value(text.len(), |frame| super::errors::push_wrapped(frame, name, text));
    }
}

fn close(frame: &mut Frame<'_>, kind: Kind) {
    match kind {
        Kind::Array => {}
        Kind::Map => frame.wrap(Name::Map),
        Kind::Set => frame.wrap(Name::Set),
    }
}

impl Reply for LuaReply {
    #[inline]
    fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.is_over_quota
    }

    fn feeds_script(&self) -> bool {
        true
    }

    fn ok(&mut self) {
        self.value(0, |frame| {
            frame.push_name(Name::OkStatus);
            frame.wrap(Name::Ok);
        });
    }

    fn status(&mut self, text: &[u8]) {
        self.wrapped(Name::Ok, text);
    }

    fn error(&mut self, text: &[u8]) {
        self.is_error = self.open.is_empty();
        self.wrapped(Name::Err, text);
    }

    #[inline]
    fn integer(&mut self, value: i64) {
        self.value(0, |frame| frame.push_number(value as f64));
    }

    fn bulk(&mut self, bytes: &[u8]) {
        self.value(bytes.len(), |frame| frame.push_bytes(bytes));
    }

    fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.value(0, |frame| frame.push_boolean(false)),
            Protocol::Resp3 => self.value(0, Frame::push_nil),
        }
    }

    fn null_array(&mut self) {
        self.null();
    }

    fn double(&mut self, value: f64) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(&DoubleText::new(value)),
            Protocol::Resp3 => self.value(0, |frame| {
                frame.push_number(value);
                frame.wrap(Name::Double);
            }),
        }
    }

    fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(value.into()),
            Protocol::Resp3 => self.value(0, |frame| frame.push_boolean(value)),
        }
    }

    fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits),
            Protocol::Resp3 => self.wrapped(Name::BigNumber, digits),
        }
    }

    fn verbatim(&mut self, format: &[u8; 3], text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.value(text.len(), |frame| {
                super::errors::push_wrapped(frame, Name::String, text);
                frame.push_bytes(format);
                frame.force_named(-2, Name::Format);
                frame.wrap(Name::Verbatim);
            }),
        }
    }

    fn array(&mut self, len: usize) {
        self.aggregate(Kind::Array, len);
    }

    fn map(&mut self, pairs: usize) {
        let kind = if self.protocol == Protocol::Resp3 { Kind::Map } else { Kind::Array };
        self.aggregate(kind, pairs.saturating_mul(2));
    }

    fn set(&mut self, len: usize) {
        self.aggregate(if self.protocol == Protocol::Resp3 { Kind::Set } else { Kind::Array }, len);
    }
}
