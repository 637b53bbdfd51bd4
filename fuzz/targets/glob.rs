//! A glob matches as a slow matcher says, which follows every way to match at once.
//!
//! The first line is the pattern, and the rest is the text.
#![no_main]

use std::ops::RangeInclusive;

/// Takes the inside of a class and its closing bracket off the pattern.
fn take_ranges(pattern: &mut &[u8]) -> Vec<RangeInclusive<i8>> {
    let mut ranges = Vec::new();
    while let Some(&first) = pattern.split_off_first().filter(|&&byte| byte != b']') {
        let (mut ends, used) = match (first, *pattern) {
            (b'\\', &[escaped, ..]) => ([escaped; 2], 1),
            (_, &[b'-', last, ..]) => ([first, last], 2),
            _ => ([first; 2], 0),
        };
        *pattern = &pattern[used..];
        ends.sort_by_key(|end| end.cast_signed());
        ranges.push(ends[0].cast_signed()..=ends[1].cast_signed());
    }
    ranges
}

fn slowly_matches(mut pattern: &[u8], text: &[u8]) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    // The lengths of text that the pattern so far can take, in order.
    let mut lengths = vec![0];
    while let Some(&first) = pattern.split_off_first() {
        let only = |byte: u8| vec![byte.cast_signed()..=byte.cast_signed()];
        let (is_negated, ranges) = match first {
            b'*' => {
                lengths = lengths.first().map_or(Vec::new(), |&least| (least..=text.len()).collect());
                continue;
            }
            b'?' => (true, Vec::new()),
            b'[' => {
                let negation = pattern.strip_prefix(b"^");
                pattern = negation.unwrap_or(pattern);
                (negation.is_some(), take_ranges(&mut pattern))
            }
            b'\\' => (false, only(pattern.split_off_first().copied().unwrap_or(first))),
            _ => (false, only(first)),
        };
        let accepts =
            |byte: &u8| is_negated != ranges.iter().any(|range| range.contains(&byte.cast_signed()));
        lengths.retain(|&length| text.get(length).is_some_and(accepts));
        lengths.iter_mut().for_each(|length| *length += 1);
    }
    lengths.contains(&text.len())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (pattern, text) = moonshard_fuzz::halves(input);
    // A longer one may have more stars than any match is allowed.
    if pattern.len() <= 2000 {
        assert_eq!(commands::glob::matches(pattern, text), slowly_matches(pattern, text));
    }
});
