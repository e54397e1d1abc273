//! The intrinsics on the CPU, for the emulator. Their documentation stands here for both targets.

#[cfg(feature = "emulator")]
use crate::emulator::thread as current;
use crate::{Arch, Plain};

/// Outside tests no kernel runs on the CPU, so nothing reaches these.
#[cfg(not(feature = "emulator"))]
mod current {
    macro_rules! absent {
        ($($name:ident $(<$t:ident, $r:ident>)? ($($argument:ty),*) -> $result:ty;)*) => {$(
            pub fn $name $(<$t, $r>)? ($(_: $argument),*) -> $result {
                panic!("a kernel was called on the host")
            }
        )*};
    }
    absent! {
        place() -> super::Place;
        barrier() -> ();
        spin() -> ();
        exchange<T, R>(T, impl FnOnce(&dyn Fn(usize) -> T) -> R) -> R;
        shared(u32, usize) -> *mut u8;
        queue_copy(u32, [u64; 2]) -> ();
        commit_copies() -> ();
        wait_for_copies(usize) -> ();
    }
}

/// Where an emulated thread stands in its launch.
#[derive(Clone, Copy)]
pub struct Place {
    pub arch: Arch,
    pub thread: usize,
    pub threads: usize,
    pub block: usize,
    pub blocks: usize,
}

pub fn thread_idx_x() -> usize {
    current::place().thread
}

pub fn block_idx_x() -> usize {
    current::place().block
}

pub fn block_dim_x() -> usize {
    current::place().threads
}

pub fn grid_dim_x() -> usize {
    current::place().blocks
}

/// The PTX build that is running: a constant on a GPU.
pub fn arch() -> Arch {
    current::place().arch
}

/// Waits for every thread of the block, and makes their writes visible to it.
pub fn sync_threads() {
    current::barrier()
}

/// Waits for every lane of the warp, and makes their writes visible to it.
pub fn sync_warp() {
    current::exchange(0u32, |_| ())
}

/// Orders this thread's memory accesses as the whole device sees them.
pub fn device_fence() {}

/// Called in each turn of a loop that waits for another thread's write.
pub fn spin() {
    current::spin()
}

/// Hides a value's origin from the compiler, which then recomputes what depends on it and does not keep
/// it in registers from an earlier use.
pub fn opaque(value: u32) -> u32 {
    value
}

pub fn shuffle<T: Plain>(value: T, lane: usize) -> T {
    current::exchange(value, |of| of(lane))
}

/// Every lane's vote, lane 0 in the lowest bit.
pub fn warp_ballot(vote: bool) -> u32 {
    current::exchange(u32::from(vote), |of| (0..32).map(|lane| of(lane) << lane).sum())
}

/// The largest value in the warp.
pub fn warp_max(value: u32) -> u32 {
    current::exchange(value, |of| (0..32).map(of).fold(0, u32::max))
}

/// `C + A B` on the tensor cores, from [`Arch::Sm80`] on: `A` is 16 x 8, and `B` is 8 x 8.
///
/// With `g = lane / 4` and `t = lane % 4`, a lane holds `A[g + 8 (i % 2)][t + 4 (i / 2)]` in `a[i]`,
/// `B[t + 4 i][g]` in `b[i]`, and `C[g + 8 (i / 2)][2 t + i % 2]` in `c[i]`.
pub fn mma_16x8x8(a: [f64; 4], b: [f64; 2], mut c: [f64; 4]) -> [f64; 4] {
    assert!(arch() >= Arch::Sm80, "this build has no FP64 tensor cores");
    let (g, t) = (thread_idx_x() % 32 / 4, thread_idx_x() % 4);
    current::exchange((a, b), |of| {
        for k in 0..4 {
            let (a, b) = (of(4 * g + k).0, [of(8 * t + k).1, of(8 * t + 4 + k).1]);
            for (i, sum) in c.iter_mut().enumerate() {
                *sum += a[i / 2] * b[i % 2][0] + a[i / 2 + 2] * b[i % 2][1];
            }
        }
        c
    })
}

/// `a * b + c`, rounded once. rustc never fuses the two by itself.
#[inline]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[inline]
pub fn sqrt(x: f64) -> f64 {
    x.sqrt()
}

#[inline]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

#[inline]
pub fn sqrtf(x: f32) -> f32 {
    x.sqrt()
}

/// A condition that the emulator checks and a GPU takes on trust.
#[track_caller]
#[inline]
pub fn check(holds: bool, what: &'static str) {
    assert!(holds, "{what}");
}

pub fn shared_base() -> u32 {
    0
}

/// Panics outside an emulated kernel. There a view's address is the card's, and the host must not follow it.
pub fn require_kernel() {
    current::place();
}

/// # Safety
/// `at` must be readable.
pub unsafe fn load<T: Plain>(at: *const T) -> T {
    require_kernel();
    check(at.addr().is_multiple_of(crate::view::piece_bytes::<T>()), "misaligned load");
    // SAFETY: the caller vouches for `at`.
    unsafe { at.read_unaligned() }
}

/// # Safety
/// `at` must be writable.
pub unsafe fn store<T: Plain>(at: *mut T, value: T) {
    require_kernel();
    check(at.addr().is_multiple_of(crate::view::piece_bytes::<T>()), "misaligned store");
    // SAFETY: the caller vouches for `at`.
    unsafe { at.write_unaligned(value) }
}

pub use {load as load_constant, load as load_streaming, load as load_relaxed, store as store_relaxed};

/// # Safety
/// None here: the emulator checks the address.
pub unsafe fn load_shared<T: Plain>(at: u32) -> T {
    // SAFETY: `shared` has checked the range.
    unsafe { load(current::shared(at, size_of::<T>()).cast()) }
}

/// # Safety
/// None here: the emulator checks the address.
pub unsafe fn store_shared<T: Plain>(at: u32, value: T) {
    // SAFETY: `shared` has checked the range.
    unsafe { store(current::shared(at, size_of::<T>()).cast(), value) }
}

/// # Safety
/// None here: it does nothing.
pub unsafe fn prefetch<T>(_: *const T) {}

macro_rules! atomics {
    ($($name:ident = $value:ty, $op:expr;)*) => {$(
        /// # Safety
        /// `at` must be writable and aligned.
        pub unsafe fn $name(at: *mut $value, value: $value) -> $value {
            require_kernel();
            // SAFETY: the caller vouches for `at`, and a launch's threads take turns on one CPU thread.
            unsafe { at.replace($op(*at, value)) }
        }
    )*};
}
atomics! {
    atomic_add = u32, u32::wrapping_add;
    atomic_min = u32, u32::min;
    atomic_max = u64, u64::max;
}

/// # Safety
/// `from` must be readable if `present`.
pub unsafe fn copy_async(to: u32, from: *const [u64; 2], present: bool) {
    require_kernel();
    check(to.is_multiple_of(16) && from.addr().is_multiple_of(16), "misaligned asynchronous copy");
    // SAFETY: the caller vouches for `from`.
    current::queue_copy(to, if present { unsafe { from.read() } } else { [0; 2] })
}

/// Closes a group of this thread's asynchronous copies.
pub fn commit_copies() {
    current::commit_copies()
}

/// Waits until at most the `PENDING` latest groups of this thread's copies are unfinished.
pub fn wait_for_copies<const PENDING: usize>() {
    current::wait_for_copies(PENDING)
}
