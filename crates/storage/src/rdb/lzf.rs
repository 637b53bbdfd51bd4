//! Expands LZF, in which Redis compresses strings.
//!
//! A control byte below 32 is followed by that many literal bytes and one more. Any other holds three
//! bits of a length and five of a distance, and repeats earlier output.

/// Three bytes of input give at most 264 of output.
const MAX_RATIO: usize = 88;

/// Appends the expansion of `input`, which must be `len` bytes long.
pub(super) fn expand(mut input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.reserve(len.min(input.len().saturating_mul(MAX_RATIO)));
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        if control < 32 {
            out.extend_from_slice(input.split_off(..control + 1)?);
        } else {
            let mut run = (control >> 5) + 2;
            if run == 9 {
                run += usize::from(*input.split_off_first()?);
            }
            let distance = ((control & 31) << 8 | usize::from(*input.split_off_first()?)) + 1;
            let from = start + (out.len() - start).checked_sub(distance)?;
            // A run may overlap its own output, which then repeats.
            while run > 0 {
                let piece = run.min(out.len() - from);
                out.extend_from_within(from..from + piece);
                run -= piece;
            }
        }
        if out.len() - start > len {
            return None;
        }
    }
    (out.len() - start == len).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut out = b"before".to_vec();
        expand(input, len, &mut out).map(|()| out.split_off(6))
    }

    #[test]
    fn a_run_repeats_what_it_overlaps() {
        assert_eq!(expanded(b"\x01ab\xe0\x02\x01", 13).unwrap(), b"ababababababa");
    }

    #[test]
    fn a_run_stays_within_its_own_string() {
        assert_eq!(expanded(b"\x00a\x20\x01", 4), None);
    }

    #[test]
    fn the_stated_length_must_be_right() {
        assert_eq!([1, 3, usize::MAX].map(|len| expanded(b"\x01ab", len)), [None, None, None]);
    }
}
