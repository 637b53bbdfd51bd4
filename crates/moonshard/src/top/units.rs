//! Numbers in a few columns. What is not known shows as a dash.

/// At most one decimal, and the first suffix under which the number is less than a thousand.
fn scaled(number: Option<f64>, step: f64, suffixes: &[&str]) -> String {
    let Some(mut number) = number else { return "-".into() };
    let mut index = 0;
    while number >= 999.5 && index + 1 < suffixes.len() {
        (number, index) = (number / step, index + 1);
    }
    let decimals = if number.fract() == 0.0 || number >= 99.95 { 0 } else { 1 };
    format!("{number:.decimals$}{}", suffixes[index])
}

pub(super) fn count(number: Option<f64>) -> String {
    scaled(number, 1000.0, &["", "k", "M", "G", "T"])
}

pub(super) fn bytes(number: Option<f64>) -> String {
    scaled(number, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub(super) fn micros(number: Option<f64>) -> String {
    scaled(number, 1000.0, &["µs", "ms", "s"])
}

pub(super) fn percent(part: Option<f64>, whole: Option<f64>) -> String {
    ratio(part, whole).map_or("-".into(), |ratio| format!("{:.0}%", ratio * 100.0))
}

pub(super) fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    Some(part? / whole.filter(|&whole| whole > 0.0)?)
}
