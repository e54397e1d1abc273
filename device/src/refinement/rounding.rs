//! Random errors of the size that rounding makes, as a function of the value, so that no table of them is kept.

use core::array::from_fn;

use crate::DoubleScalar;

/// The draws of the rounding errors behind an estimate of the forward error.
pub const SAMPLES: usize = 4;

/// The bits of a mantissa down to its last one.
#[inline(always)]
pub fn bits_used(value: f64) -> u32 {
    53 - (value.to_bits() | 1 << 52).trailing_zeros()
}

/// How far a double can lie from the number that it stands for. One with few bits stands for itself.
#[inline(always)]
pub fn double_bound(value: f64) -> f64 {
    if bits_used(value) <= 45 { 0.0 } else { f64::EPSILON / 2.0 * value.abs() }
}

/// For each `sample` from 0 to 7, a number of either sign and of a size from 1/2 to 3/2: a byte of the first output of
/// Wang Yi's generator wyrand, seeded with `key`.
#[inline(always)]
pub fn draw(key: u64, sample: usize) -> f64 {
    let state = key.wrapping_add(0x2d35_8dcc_aa6c_78a5);
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    let centred = f64::from(((product as u64 ^ (product >> 64) as u64) >> (8 * sample)) as i8) + 0.5;
    centred / 128.0 + 0.5f64.copysign(centred)
}

/// Samples of what rounding to double precision did to `value`. Values a power of two apart were rounded alike, and
/// get the same relative errors.
#[inline(always)]
pub fn rounding_errors<T: DoubleScalar>(value: T) -> [T; SAMPLES] {
    from_fn(|sample| {
        value.map_parts(|part| double_bound(part).copysign(part) * draw(part.to_bits() << 12, sample))
    })
}
