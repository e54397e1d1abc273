//! How many digits a matrix's values really have, and errors of that size to try a verdict against.

use std::collections::BTreeMap;

use hotloop_device::refinement::{bits_used, double_bound, draw};

use crate::matrix::Scalar;

const UNIT_ROUND_OFF: f64 = f64::EPSILON / 2.0;

/// What a set of values was rounded to, as far as they show it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    /// Doubles in full, or exact numbers.
    Double,
    Single,
    /// This many significant decimal digits.
    Digits(i32),
    /// A fixed number of decimal `places`, which leaves a typical value these `digits`.
    Places {
        places: i32,
        digits: i32,
    },
}

/// The shortest decimal form of a value.
struct Decimal {
    digits: i32,
    places: i32,
    /// How strongly it suggests that it was cut off. 3, 4.00000001, 0.99999999, 1/1024 and 12345678 do not at all.
    evidence: i32,
}

impl Decimal {
    /// What 0.333333 gives alone, and it takes twelve values of six digits to give, as round dimensions yield a few.
    const CONVINCING: i32 = 12;

    /// `value` is positive.
    fn of(value: f64) -> Self {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value).as_bytes();
        let (number, exponent) =
            text.split_at(text.iter().position(|&byte| byte == b'e').unwrap_or(text.len()));
        let exponent: i32 =
            exponent.get(1..).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0);
        // The digits as a whole number, without their trailing zeros.
        let mut mantissa = number
            .iter()
            .filter(|byte| byte.is_ascii_digit())
            .fold(0, |sum: u64, byte| 10 * sum + u64::from(byte - b'0'));
        let mut places =
            number.iter().position(|&byte| byte == b'.').map_or(0, |point| (number.len() - point - 1) as i32)
                - exponent;
        while mantissa.is_multiple_of(10) {
            (mantissa, places) = (mantissa / 10, places - 1);
        }
        let (mut counts, mut recurs) = ([0; 10], false);
        while mantissa > 0 {
            counts[(mantissa % 10) as usize] += 1;
            (recurs, mantissa) = (recurs | matches!(mantissa % 10_000, 3333 | 6666), mantissa / 10);
        }
        let digits: i32 = counts.iter().sum();
        let is_near_round = 2 * counts[0].max(counts[9]) > digits;
        let is_short_in_binary = bits_used(value) as i32 <= (10 * digits / 3 + 4).min(48);
        let evidence = match digits {
            _ if is_near_round || is_short_in_binary => 0,
            ..6 => i32::from(digits == 5),
            _ if recurs => Self::CONVINCING,
            _ => digits - 5,
        };
        Self { digits, places, evidence }
    }
}

/// The length at which the values stop abruptly, if most have it, and the digits of a typical one that does.
fn cliff(decimals: &[Decimal], length: impl Fn(&Decimal) -> i32) -> Option<(i32, i32)> {
    let mut by_length = BTreeMap::<i32, Vec<&Decimal>>::new();
    decimals.iter().for_each(|decimal| by_length.entry(length(decimal)).or_default().push(decimal));
    let (&edge, at_edge) = by_length.iter().max_by_key(|(_, alike)| alike.len())?;
    let (count, typical) = (at_edge.len(), at_edge[at_edge.len() / 2].digits);
    // Values in full are sums or shifts of rounded ones, unless they are barely longer.
    let is_longer = |decimal: &&Decimal| length(decimal) > edge && (decimal.digits < 16 || typical == 15);
    let is_abrupt = 2 * count > decimals.len() && 10 * decimals.iter().filter(is_longer).count() <= count;
    let evidence: i32 = at_edge.iter().map(|decimal| decimal.evidence).sum();
    (is_abrupt && (6..16).contains(&typical) && evidence >= Decimal::CONVINCING).then_some((edge, typical))
}

impl Rounding {
    /// The values that are looked at.
    pub(crate) const SAMPLE: usize = 512;

    /// Judges by a seeded sample. Values count as rounded if most of the distinct ones end at the same digit.
    pub fn of(values: &[f64]) -> Self {
        let mut random = fastrand::Rng::with_seed(3);
        let pick = |stretch: &[f64]| {
            let (before, after) = stretch.split_at(random.usize(..stretch.len()));
            after.iter().chain(before).find(|value| value.is_normal()).map(|value| value.abs())
        };
        let mut sample: Vec<f64> =
            values.chunks(values.len().div_ceil(Self::SAMPLE).max(1)).filter_map(pick).collect();
        sample.sort_unstable_by_key(|value| value.to_bits());
        sample.dedup();

        let fills_a_single =
            |value: &&f64| bits_used(**value) >= 22 && (value.fract() != 0.0 || **value > 1e8);
        if sample.iter().all(|&value| bits_used(value) <= 24)
            && sample.iter().filter(fills_a_single).count() >= 12
        {
            return Self::Single;
        }
        let decimals: Vec<_> =
            sample.into_iter().map(Decimal::of).filter(|decimal| decimal.evidence > 0).collect();
        let by_digits = cliff(&decimals, |decimal| decimal.digits).map(|(digits, _)| Self::Digits(digits));
        let by_places = cliff(&decimals, |decimal| decimal.places)
            .map(|(places, digits)| Self::Places { places, digits });
        by_digits.or(by_places).unwrap_or(Self::Double)
    }

    pub(crate) fn of_scalars<T: Scalar>(values: &[T]) -> Self {
        Self::of(bytemuck::cast_slice(values))
    }

    /// The significant decimal digits of a typical value, unless it is a double in full.
    pub fn digits(self) -> Option<u32> {
        match self {
            Self::Double => None,
            Self::Single => Some(7),
            Self::Digits(digits) | Self::Places { digits, .. } => Some(digits as u32),
        }
    }

    /// About the largest relative error of a typical value.
    pub fn relative(self) -> f64 {
        self.digits().map_or(UNIT_ROUND_OFF, |digits| 5.0 * 10f64.powi(-(digits as i32)))
    }

    /// How far `value` can lie from the number that it stands for. One with few bits stands for itself.
    #[inline(always)]
    pub(super) fn bound<T: Scalar>(self, value: T) -> f64 {
        value.map_parts(|part| self.bound_of_part(part)).abs()
    }

    #[inline(always)]
    fn bound_of_part(self, value: f64) -> f64 {
        let half_unit = |place: f64| 0.5 * 10f64.powf(place);
        match self {
            Self::Double => double_bound(value),
            _ if bits_used(value) <= 10 => 0.0,
            Self::Single => f64::from(f32::EPSILON) / 2.0 * value.abs(),
            Self::Digits(digits) => half_unit(value.abs().log10().floor() + f64::from(1 - digits)),
            Self::Places { places, .. } => half_unit(f64::from(-places)),
        }
    }

    /// A random error for each `sample` from 0 to 7, of either sign, and from a half to three halves of
    /// [`Rounding::bound`].
    ///
    /// Equal values were rounded alike, so they get the same error: on a regular mesh their errors add up, where on
    /// an irregular one they mostly cancel. In binary the same holds for values a power of two apart.
    #[inline(always)]
    pub(super) fn error<T: Scalar>(self, value: T, sample: usize) -> T {
        let shift = if matches!(self, Self::Double | Self::Single) { 12 } else { 1 };
        value
            .map_parts(|part| self.bound_of_part(part).copysign(part) * draw(part.to_bits() << shift, sample))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(values: &[f64], write: impl Fn(f64) -> String) -> Rounding {
        Rounding::of(&Vec::from_iter(values.iter().map(|&value| write(value).parse::<f64>().unwrap())))
    }

    #[test]
    fn values_show_what_they_were_rounded_to() {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<f64> =
            (0..2000).map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(1..6))).collect();
        assert_eq!(Rounding::of(&values), Rounding::Double);
        for digits in 6..16 {
            assert_eq!(written(&values, |x| format!("{x:.*e}", digits - 1)), Rounding::Digits(digits as i32));
        }
        assert!(matches!(
            written(&values, |x| format!("{x:.6}")),
            Rounding::Places { places: 6, digits: 8..=10 }
        ));
        assert_eq!(written(&values, |x| f64::from(x as f32).to_string()), Rounding::Single);
        let of_a_regular_mesh = [1.0, 2.0, 4.0, 8.0, 0.5].map(|k| k / 3.0);
        assert_eq!(written(&of_a_regular_mesh, |x| format!("{x:.13e}")), Rounding::Digits(14));
        assert_eq!(written(&[-1.0 / 3.0, 4.0 / 3.0], |x| format!("{x:.5e}")), Rounding::Digits(6));
    }

    #[test]
    fn short_exact_values_are_not_taken_for_rounded_ones() {
        let beam = [2.62395e15, 5.2479e15, 2.62395e12, 1.7493e9, 3.4986e9, 6.9972e9];
        let shifted = [-1.0, 2.000000000001, 3.000000000001, 4.000000000001];
        let whole = Vec::from_iter((1..20).map(|k| 232792560.0 / f64::from(k)));
        let halves = Vec::from_iter((1..500).map(|k| f64::from(2 * k + 1) / 1024.0));
        for values in [&beam[..], &shifted, &whole, &halves, &[0.0], &[]] {
            assert_eq!(Rounding::of(values), Rounding::Double, "{values:?}");
        }
    }
}
