//! The decimal digits of a double, by Florian Loitsch's Grisu2.
//!
//! Redis prints doubles this way. The digits always read back as the same double, but now and then
//! they are not the fewest or the nearest, so a crate that finds those would give other replies.

/// `significand` times two to the `exponent`.
#[derive(Clone, Copy)]
struct Binary {
    significand: u64,
    exponent: i32,
}

const LOWEST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
const POWER_COUNT: usize = 87;

/// Every eighth power of ten, rounded to 64 bits.
static POWERS: [Binary; POWER_COUNT] = {
    let mut powers = [Binary { significand: 0, exponent: 0 }; POWER_COUNT];
    let mut index = 0;
    while index < POWER_COUNT {
        powers[index] = power_of_ten(LOWEST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// Works with 124 bits, so that the errors of all its steps stay far below the 64 that it keeps.
const fn power_of_ten(mut power: i32) -> Binary {
    let (mut wide, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        wide = if power > 0 { wide * 10 } else { wide / 10 };
        power -= power.signum();
        let zeros = wide.leading_zeros();
        wide = wide << zeros >> 4;
        exponent += 4 - zeros as i32;
    }
    Binary { significand: ((wide + (1 << 59)) >> 60) as u64, exponent: exponent + 60 }
}

/// A power of ten that leaves a number with this binary exponent 32 to 60 bits after its point.
fn scale_for(exponent: i32) -> (Binary, i32) {
    let estimate = (f64::from(-exponent - POWER_COUNT as i32) * std::f64::consts::LOG10_2) as i32;
    let mut index = ((estimate - LOWEST_POWER) / POWER_STEP) as usize;
    loop {
        match exponent + POWERS[index].exponent + 64 {
            ..-60 => index += 1,
            -31.. => index -= 1,
            _ => return (POWERS[index], LOWEST_POWER + POWER_STEP * index as i32),
        }
    }
}

/// Splits a positive, finite double into digits and a power of ten.
pub(crate) fn decimal(value: f64) -> (u64, i32) {
    const IMPLIED_BIT: u64 = 1 << 52;
    let (fraction, biased) = (value.to_bits() % IMPLIED_BIT, (value.to_bits() >> 52) as i32);
    let significand = if biased == 0 { fraction } else { fraction | IMPLIED_BIT };
    let shift = significand.leading_zeros();
    let (middle, exponent) = (significand << shift, biased.max(1) - 1075 - shift as i32);
    // What lies less than halfway to a neighbouring double reads back as this one.
    let reach = 1 << (shift - 1);
    let (low, high) = (middle - if significand == IMPLIED_BIT { reach / 2 } else { reach }, middle + reach);

    let (scale, power) = scale_for(exponent);
    let scaled = |bits: u64| ((u128::from(bits) * u128::from(scale.significand) + (1 << 63)) >> 64) as u64;
    let (low, middle, high) = (scaled(low) + 1, scaled(middle), scaled(high) - 1);
    let (digits, place) = shorten(high, high - low, high - middle, -(exponent + scale.exponent + 64) as u32);
    (digits, place - power)
}

/// Cuts the fixed-point number `high` after as few digits as lose at most `slack`, and then moves
/// the last digit towards the value, which lies `excess` below `high`. Gives that digit's place too.
fn shorten(high: u64, mut slack: u64, mut excess: u64, point: u32) -> (u64, i32) {
    let (one, mut digits, mut place) = (1 << point, high >> point, 0);
    let (mut lost, mut unit) = (high % one, one);
    if lost <= slack {
        while digits >= 10 && lost + digits % 10 * unit <= slack {
            (lost, digits, unit, place) = (lost + digits % 10 * unit, digits / 10, unit * 10, place + 1);
        }
    } else {
        while lost >= slack {
            (lost, slack, excess, place) = (lost * 10, slack * 10, excess * 10, place - 1);
            (digits, lost) = (digits * 10 + (lost >> point), lost % one);
        }
    }
    while lost < excess && slack - lost >= unit && (lost + unit).abs_diff(excess) < excess - lost {
        (digits, lost) = (digits - 1, lost + unit);
    }
    (digits, place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_read_back_at_every_exponent() {
        for biased in 0..2047 {
            for fraction in [0, 1, 0x5_5555_5555_5555, 0x9_e377_9b97_f4a7, (1 << 52) - 1] {
                let value = f64::from_bits((biased << 52 | fraction).max(1));
                let (digits, power) = decimal(value);
                assert_eq!(format!("{digits}e{power}").parse(), Ok(value));
            }
        }
    }
}
