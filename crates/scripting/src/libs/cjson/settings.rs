//! The settings of a cjson instance, and how a script reads and changes them.

use std::ops::RangeInclusive;

use crate::lua::{Frame, Index, Raise, Value};

/// What becomes of NaN and the infinities when they are encoded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NonFinite {
    Refused,
    Spelled,
    Null,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(super) sparse_becomes_object: bool,
    /// An array is too sparse if it is this many times longer than its item count. Zero allows all.
    pub(super) sparse_ratio: i32,
    /// No array up to this length is too sparse.
    pub(super) sparse_safe_len: i32,
    pub(super) encode_depth: i32,
    pub(super) decode_depth: i32,
    pub(super) precision: i32,
    /// Only reported back: the buffer is reused either way.
    pub(super) keeps_buffer: bool,
    pub(super) non_finite: NonFinite,
    /// Whether hexadecimal, leading zeros, a plus sign, NaN and infinity are read.
    pub(super) reads_loose_numbers: bool,
    pub(super) marks_arrays: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sparse_becomes_object: false,
            sparse_ratio: 2,
            sparse_safe_len: 10,
            encode_depth: 1000,
            decode_depth: 1000,
            precision: 14,
            keeps_buffer: true,
            non_finite: NonFinite::Refused,
            reads_loose_numbers: true,
            marks_arrays: false,
        }
    }
}

impl Settings {
    pub(super) fn sparse_arrays(&mut self) -> [Setting<'_>; 3] {
        [
            Setting::Switch(&mut self.sparse_becomes_object),
            Setting::Integer(&mut self.sparse_ratio, 0..=i32::MAX),
            Setting::Integer(&mut self.sparse_safe_len, 0..=i32::MAX),
        ]
    }
}

pub(super) enum Setting<'a> {
    Switch(&'a mut bool),
    Integer(&'a mut i32, RangeInclusive<i32>),
    NonFinite(&'a mut NonFinite),
}

impl<'a> Setting<'a> {
    pub(super) fn positive(value: &'a mut i32) -> Self {
        Self::Integer(value, 1..=i32::MAX)
    }

    fn assign(&mut self, frame: &mut Frame, position: Index) -> Result<(), Raise> {
        let mut choose = |options| match frame.arg(position) {
            Value::Boolean(is_on) => Ok(usize::from(is_on)),
            _ => frame.check_option(position, options),
        };
        match self {
            Self::Switch(is_on) => **is_on = choose(&["off", "on"])? == 1,
            Self::NonFinite(mode) => {
                **mode = [NonFinite::Refused, NonFinite::Spelled, NonFinite::Null]
                    [choose(&["off", "on", "null"])?];
            }
            Self::Integer(value, range) => {
                let given = frame.check_int(position)?;
                if !range.contains(&given) {
                    // Redis blames the first argument, whichever it was.
                    let (low, high) = (range.start(), range.end());
                    return Err(frame.arg_error(1, format!("expected integer between {low} and {high}")));
                }
                **value = given;
            }
        }
        Ok(())
    }

    fn push(&self, frame: &mut Frame) {
        match self {
            Self::Switch(is_on) => frame.push_boolean(**is_on),
            Self::Integer(value, _) => frame.push_number((**value).into()),
            Self::NonFinite(NonFinite::Null) => frame.push_bytes(b"null"),
            Self::NonFinite(mode) => frame.push_boolean(**mode == NonFinite::Spelled),
        }
    }
}

/// Changes each setting whose argument is not nil, and returns all their values.
pub(super) fn configure(frame: &mut Frame, settings: &mut [Setting]) -> Result<usize, Raise> {
    let count = settings.len();
    if frame.arg_count() as usize > count {
        return Err(frame.arg_error(count as Index + 1, "found too many arguments"));
    }
    for (position, setting) in (1..).zip(settings) {
        frame.optional(position, |frame, position| setting.assign(frame, position))?;
        setting.push(frame);
    }
    Ok(count)
}
