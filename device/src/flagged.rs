//! Values that one block hands to others with no fence: every 8 bytes carry half data and half a flag, and arrive
//! whole. A reader polls until all the flags are the ones that it expects.

use crate::intrinsics::thread::spin;
use crate::{Out, Plain};

/// A value that can travel with flags.
pub trait Flaggable: Plain + Default {
    /// Twice as large.
    type Flagged: Plain;

    fn with_flag(self, flag: u32) -> Self::Flagged;
    fn has_flag(flagged: Self::Flagged, flag: u32) -> bool;
    fn without_flag(flagged: Self::Flagged) -> Self;
}

/// The flagged form of `T`.
pub type Flagged<T> = <T as Flaggable>::Flagged;

impl Flaggable for u64 {
    type Flagged = [u64; 2];

    #[inline(always)]
    fn with_flag(self, flag: u32) -> [u64; 2] {
        [self >> 32 << 32 | u64::from(flag), self << 32 | u64::from(flag)]
    }

    #[inline(always)]
    fn has_flag([high, low]: [u64; 2], flag: u32) -> bool {
        (high as u32 == flag) & (low as u32 == flag)
    }

    #[inline(always)]
    fn without_flag([high, low]: [u64; 2]) -> Self {
        high >> 32 << 32 | low >> 32
    }
}

impl Flaggable for f64 {
    type Flagged = [u64; 2];

    #[inline(always)]
    fn with_flag(self, flag: u32) -> [u64; 2] {
        self.to_bits().with_flag(flag)
    }

    #[inline(always)]
    fn has_flag(flagged: [u64; 2], flag: u32) -> bool {
        u64::has_flag(flagged, flag)
    }

    #[inline(always)]
    fn without_flag(flagged: [u64; 2]) -> Self {
        f64::from_bits(u64::without_flag(flagged))
    }
}

/// Puts `value` in `published[i]`. No earlier value there may have had this `flag`, nor may it be zero.
#[inline(always)]
pub fn publish<T: Flaggable>(published: Out<Flagged<T>>, i: usize, flag: u32, value: T) {
    published.publish(i, value.with_flag(flag));
}

/// Waits for the values with this `flag` at the given places, all at once. `None` gives zero.
#[inline(always)]
pub fn wait_for<T: Flaggable, const N: usize>(
    published: Out<Flagged<T>>,
    places: [Option<usize>; N],
    flag: u32,
) -> [T; N] {
    loop {
        let mut found = [T::default().with_flag(flag); N];
        for k in 0..N {
            if let Some(i) = places[k] {
                found[k] = published.observe(i);
            }
        }
        if found.iter().fold(true, |all, &flagged| all & T::has_flag(flagged, flag)) {
            return core::array::from_fn(|k| T::without_flag(found[k]));
        }
        spin();
    }
}
