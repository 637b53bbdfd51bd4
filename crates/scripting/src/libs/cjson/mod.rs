//! The `cjson` library.
//!
//! The global instance keeps its settings in the session, which resets them after each run. One
//! made by `cjson.new` keeps its own in a userdata that its functions share as their upvalue.

mod decode;
mod encode;
mod escapes;
mod settings;
mod tokens;

pub(crate) use self::settings::Settings;
use self::settings::{Setting, configure};
use crate::lua::{Frame, Native, Raise, natives};

/// The field of a metatable that marks a table as an array, even if it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

/// What encoding or decoding one value costs.
const VALUE_STEPS: usize = 16;

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(functions::<false>())?;
    set_constants(frame)
}

fn new(frame: &mut Frame) -> Result<usize, Raise> {
    frame.push_userdata(Settings::default());
    frame.push_table(0, 0);
    for &(name, function) in functions::<true>() {
        frame.push_copy(-2);
        frame.push_native(function, 1);
        frame.set_field(-2, name)?;
    }
    set_constants(frame).map(|()| 1)
}

fn functions<const OWN: bool>() -> &'static [(&'static str, Native)] {
    const {
        natives![
            "encode" => |frame| sole_argument::<OWN>(frame).and_then(|settings| encode::encode(frame, &settings)),
            "decode" => |frame| sole_argument::<OWN>(frame).and_then(|settings| decode::decode(frame, &settings)),
            "decode_array_with_array_mt" => |frame| change::<OWN, _>(frame, |all| [Setting::Switch(&mut all.marks_arrays)]),
            "encode_sparse_array" => |frame| change::<OWN, _>(frame, Settings::sparse_arrays),
            "encode_max_depth" => |frame| change::<OWN, _>(frame, |all| [Setting::positive(&mut all.encode_depth)]),
            "decode_max_depth" => |frame| change::<OWN, _>(frame, |all| [Setting::positive(&mut all.decode_depth)]),
            "encode_number_precision" => |frame| change::<OWN, _>(frame, |all| [Setting::Integer(&mut all.precision, 1..=14)]),
            "encode_keep_buffer" => |frame| change::<OWN, _>(frame, |all| [Setting::Switch(&mut all.keeps_buffer)]),
            "encode_invalid_numbers" => |frame| change::<OWN, _>(frame, |all| [Setting::NonFinite(&mut all.non_finite)]),
            "decode_invalid_numbers" => |frame| change::<OWN, _>(frame, |all| [Setting::Switch(&mut all.reads_loose_numbers)]),
            "new" => new,
        ]
    }
}

fn set_constants(frame: &mut Frame) -> Result<(), Raise> {
    frame.push_null();
    frame.set_field(-2, "null")?;
    super::set_texts(frame, &[("_NAME", "cjson"), ("_VERSION", "2.1.0")])
}

/// Lends out the settings of the instance whose function is running.
#[inline]
fn with_settings<const OWN: bool, T>(frame: &mut Frame, body: impl FnOnce(&mut Settings) -> T) -> T {
    if !OWN {
        return body(&mut frame.session().json);
    }
    frame.push_upvalue(1);
    let result = body(frame.userdata(-1).expect("an instance's upvalue holds its settings"));
    frame.pop(1);
    result
}

/// Checks that there is one argument, and gives the settings to convert it with.
#[inline]
fn sole_argument<const OWN: bool>(frame: &mut Frame) -> Result<Settings, Raise> {
    if frame.arg_count() != 1 {
        return Err(frame.arg_error(1, "expected 1 argument"));
    }
    Ok(with_settings::<OWN, _>(frame, |settings| *settings))
}

fn change<const OWN: bool, const N: usize>(
    frame: &mut Frame,
    select: impl FnOnce(&mut Settings) -> [Setting<'_>; N],
) -> Result<usize, Raise> {
    let mut changed = with_settings::<OWN, _>(frame, |settings| *settings);
    let outcome = configure(frame, &mut select(&mut changed));
    with_settings::<OWN, _>(frame, |settings| *settings = changed);
    outcome
}
