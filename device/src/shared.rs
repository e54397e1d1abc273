//! A block's shared memory. As with global views, only the emulator checks indices.

use core::marker::PhantomData;

use crate::intrinsics::target::{self, check};
use crate::{In, Plain};

/// Hands out the `shared` bytes that the kernel declared. Every thread takes the same arrays in the same order.
pub struct SharedMemory {
    next: u32,
}

impl SharedMemory {
    #[inline(always)]
    pub fn of_block() -> Self {
        Self { next: target::shared_base() }
    }

    /// The bytes that [`SharedMemory::take`] uses for `len` elements.
    pub const fn bytes<T>(len: usize) -> usize {
        (len * size_of::<T>()).next_multiple_of(16)
    }

    /// The next `len` elements, aligned to 16 bytes and not initialised.
    #[inline(always)]
    pub fn take<T: Plain>(&mut self, len: usize) -> Shared<T> {
        let array = Shared { start: self.next, len, element: PhantomData };
        self.next += Self::bytes::<T>(len) as u32;
        array
    }
}

/// An array in shared memory, reached by 32-bit addresses.
#[derive(Clone, Copy)]
pub struct Shared<T> {
    start: u32,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Plain> Shared<T> {
    #[inline(always)]
    #[track_caller]
    fn at(self, i: usize) -> u32 {
        check(i < self.len, "shared index out of bounds");
        self.start + i as u32 * size_of::<T>() as u32
    }

    #[inline(always)]
    #[track_caller]
    pub fn get(self, i: usize) -> T {
        // SAFETY: `i` is in bounds, as for global views.
        unsafe { target::load_shared(self.at(i)) }
    }

    #[inline(always)]
    #[track_caller]
    pub fn set(self, i: usize, value: T) {
        // SAFETY: `i` is in bounds, as for global views.
        unsafe { target::store_shared(self.at(i), value) }
    }

    /// All from element `start` on.
    #[inline(always)]
    #[track_caller]
    pub fn skip(self, start: usize) -> Self {
        Self { start: self.at(start), len: self.len - start, ..self }
    }

    /// The same bytes as whole elements of another type.
    #[inline(always)]
    pub fn cast<U: Plain>(self) -> Shared<U> {
        Shared { start: self.start, len: self.len * size_of::<T>() / size_of::<U>(), element: PhantomData }
    }

    /// Starts to fill elements `i` and `i + 1` from `source[from..]` if `present`, else with zeros. Both
    /// places must be even. See [`crate::intrinsics::pipeline`].
    #[inline(always)]
    #[track_caller]
    pub fn fetch_pair(self, i: usize, source: In<T>, from: usize, present: bool)
    where
        T: Default,
    {
        check(!present || from + 2 <= source.len(), "copy out of bounds");
        if size_of::<[T; 2]>() < 16 {
            return self
                .cast()
                .set(i / 2, if present { source.cast().get(from / 2) } else { [T::default(); 2] });
        }
        let from: *const [u64; 2] = source.address().wrapping_add(from).cast();
        for piece in 0..size_of::<[T; 2]>() / 16 {
            // SAFETY: both ends are in bounds, as for global views.
            unsafe { target::copy_async(self.at(i) + 16 * piece as u32, from.wrapping_add(piece), present) }
        }
    }
}
