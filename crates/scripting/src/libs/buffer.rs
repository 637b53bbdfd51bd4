//! Builds a string outside the Lua heap, in a reused buffer that counts as work and as memory.

use std::mem;
use std::ops::{Deref, DerefMut};

use crate::lua::{Frame, Index, Raise, Value, spell_number, steps_for};
use crate::number_format::NUMBER_STEPS;
use crate::scan::PIECE_BYTES;

/// A larger buffer is freed after use.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// A few bytes may be written straight to the vector, if [`Buffer::settle`] follows before long.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    /// How much of the length has been charged and is held against the quota.
    counted: usize,
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

/// Pushes the string that `fill` writes. That may call Lua, and so build other strings meanwhile.
#[inline]
pub(super) fn push_built<'a, T>(
    frame: &mut Frame<'a>,
    fill: impl FnOnce(&mut Frame<'a>, &mut Buffer) -> Result<T, Raise>,
) -> Result<T, Raise> {
    let mut buffer = Buffer { bytes: mem::take(&mut frame.session().scratch), counted: 0 };
    let filled = fill(frame, &mut buffer);
    if buffer.counted > 0 {
        let held = frame.held_bytes();
        frame.hold_bytes(held - buffer.counted);
    }
    let pushed = filled.and_then(|result| push_checked(frame, &buffer).map(|()| result));
    if buffer.capacity() <= MAX_KEPT_BYTES {
        buffer.clear();
        frame.session().scratch = buffer.bytes;
    }
    pushed
}

/// Pushes a string that may be too long for the quota.
#[inline]
pub(super) fn push_checked(frame: &mut Frame, bytes: &[u8]) -> Result<(), Raise> {
    if bytes.len() > PIECE_BYTES {
        frame.check_memory(bytes.len())?;
    }
    frame.push_bytes(bytes);
    Ok(())
}

impl Buffer {
    /// Accounts for what has been written, once that is enough to matter.
    #[inline]
    pub(super) fn settle(&mut self, frame: &mut Frame) -> Result<(), Raise> {
        if self.len() < self.counted + PIECE_BYTES { Ok(()) } else { self.count(frame) }
    }

    #[cold]
    fn count(&mut self, frame: &mut Frame) -> Result<(), Raise> {
        let added = self.len() - self.counted;
        self.counted += added;
        let held = frame.held_bytes();
        frame.hold_bytes(held + added);
        frame.check_memory(0)?;
        frame.charge(steps_for(added))
    }

    #[inline]
    pub(super) fn append(&mut self, frame: &mut Frame, bytes: &[u8]) -> Result<(), Raise> {
        self.append_with(frame, bytes, Vec::extend_from_slice)
    }

    /// Appends what `write` makes of each piece of `bytes`.
    #[inline]
    pub(super) fn append_with(
        &mut self,
        frame: &mut Frame,
        mut bytes: &[u8],
        write: impl Fn(&mut Vec<u8>, &[u8]),
    ) -> Result<(), Raise> {
        while let Some(piece) = bytes.split_off(..PIECE_BYTES) {
            write(self, piece);
            self.settle(frame)?;
        }
        if !bytes.is_empty() {
            write(self, bytes);
        }
        self.settle(frame)
    }

    /// Like [`Buffer::append_with`], for the string at `index`, which cannot stay borrowed over a poll.
    #[inline]
    pub(super) fn append_from_stack(
        &mut self,
        frame: &mut Frame,
        index: Index,
        write: impl Fn(&mut Vec<u8>, &[u8]),
    ) -> Result<(), Raise> {
        let mut start = 0;
        loop {
            let Value::String(bytes) = frame.get(index) else { unreachable!("the caller saw a string") };
            let (end, len) = (bytes.len().min(start + PIECE_BYTES), bytes.len());
            write(self, &bytes[start..end]);
            self.settle(frame)?;
            if end == len {
                return Ok(());
            }
            start = end;
        }
    }

    /// Appends the value on top of the stack, if it is a string or a number.
    #[inline]
    pub(super) fn append_top(&mut self, frame: &mut Frame) -> Result<bool, Raise> {
        match frame.get(-1) {
            Value::String(_) => self.append_from_stack(frame, -1, Vec::extend_from_slice)?,
            Value::Number(number) => self.append_number(frame, number)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Appends a number as `tostring` spells it.
    pub(super) fn append_number(&mut self, frame: &mut Frame, number: f64) -> Result<(), Raise> {
        frame.owe(NUMBER_STEPS);
        self.append(frame, &spell_number(number))
    }
}
