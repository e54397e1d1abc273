//! The intrinsics on a GPU.
//!
//! What a whole warp or block must reach together comes from LLVM, which marks it convergent: written as
//! `asm!` it gets copied into divergent branches. Memory accesses are `asm!`, which fixes their state
//! space and width.

use core::arch::{asm, global_asm, nvptx};
use core::mem::MaybeUninit;

use crate::{Arch, Plain};

const ALL_LANES: u32 = u32::MAX;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap ends the launch, and the host reports it.
    unsafe { nvptx::trap() }
}

global_asm!(".extern .shared .align 16 .b8 dynamic_shared[];");

#[repr(C)]
struct Two(f64, f64);
#[repr(C)]
struct Four(f64, f64, f64, f64);

// None of these touches memory, so a misuse can give a wrong value or hang, but corrupts nothing.
unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_word(mask: u32, value: u32, lane: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn ballot(mask: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.redux.sync.umax"]
    safe fn redux_max(value: u32, mask: u32) -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn block_barrier(id: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn warp_barrier(mask: u32);
    #[link_name = "llvm.nvvm.mma.m8n8k4.row.col.f64"]
    safe fn mma_small(a: f64, b: f64, c0: f64, c1: f64) -> Two;
    #[link_name = "llvm.nvvm.mma.m16n8k8.row.col.f64"]
    safe fn mma_large(
        a0: f64,
        a1: f64,
        a2: f64,
        a3: f64,
        b0: f64,
        b1: f64,
        c0: f64,
        c1: f64,
        c2: f64,
        c3: f64,
    ) -> Four;
    #[link_name = "llvm.fma.f64"]
    safe fn fused_f64(a: f64, b: f64, c: f64) -> f64;
    #[link_name = "llvm.fma.f32"]
    safe fn fused_f32(a: f32, b: f32, c: f32) -> f32;
    #[link_name = "llvm.sqrt.f32"]
    safe fn root_f32(x: f32) -> f32;
    #[link_name = "llvm.sqrt.f64"]
    safe fn root(x: f64) -> f64;
}

macro_rules! special_registers {
    ($($name:ident = $read:ident),*) => {$(
        #[inline(always)]
        pub fn $name() -> usize {
            // SAFETY: reads a special register.
            unsafe { nvptx::$read() as u32 as usize }
        }
    )*};
}
special_registers!(
    thread_idx_x = _thread_idx_x,
    block_idx_x = _block_idx_x,
    block_dim_x = _block_dim_x,
    grid_dim_x = _grid_dim_x
);

#[inline(always)]
pub fn arch() -> Arch {
    if cfg!(sm = "90") {
        Arch::Sm90
    } else if cfg!(sm = "80") {
        Arch::Sm80
    } else {
        Arch::Sm70
    }
}

#[inline(always)]
pub fn sync_threads() {
    // The form that is not `.aligned` stays defined should the compiler copy it into divergent branches.
    block_barrier(0)
}

#[inline(always)]
pub fn sync_warp() {
    warp_barrier(ALL_LANES)
}

#[inline(always)]
pub fn device_fence() {
    // SAFETY: only orders this thread's accesses.
    unsafe { asm!("fence.acq_rel.gpu;", options(nostack)) }
}

#[inline(always)]
pub fn spin() {}

#[inline(always)]
pub fn opaque(mut value: u32) -> u32 {
    // SAFETY: changes nothing.
    unsafe { asm!("mov.b32 {0}, {0};", inout(reg32) value, options(nostack)) };
    value
}

#[inline(always)]
pub fn shuffle<T: Plain>(mut value: T, lane: usize) -> T {
    const { assert!(size_of::<T>() % 4 == 0) };
    let words = (&raw mut value).cast::<u32>();
    for i in 0..size_of::<T>() / 4 {
        // SAFETY: word `i` lies inside `value`, for which any bits are valid.
        unsafe {
            let word = words.add(i);
            word.write_unaligned(shuffle_word(ALL_LANES, word.read_unaligned(), lane as u32, 31));
        }
    }
    value
}

#[inline(always)]
pub fn warp_ballot(vote: bool) -> u32 {
    ballot(ALL_LANES, vote)
}

#[inline(always)]
pub fn warp_max(value: u32) -> u32 {
    if cfg!(sm = "70") { crate::warp::reduce(value, u32::max) } else { redux_max(value, ALL_LANES) }
}

#[inline(always)]
pub fn mma_16x8x8(a: [f64; 4], b: [f64; 2], c: [f64; 4]) -> [f64; 4] {
    if cfg!(sm = "90") {
        let Four(d0, d1, d2, d3) = mma_large(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
        [d0, d1, d2, d3]
    } else if cfg!(sm = "80") {
        let (top, bottom) = (mma_small(a[0], b[0], c[0], c[1]), mma_small(a[1], b[0], c[2], c[3]));
        let (top, bottom) = (mma_small(a[2], b[1], top.0, top.1), mma_small(a[3], b[1], bottom.0, bottom.1));
        [top.0, top.1, bottom.0, bottom.1]
    } else {
        unreachable!()
    }
}

#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    fused_f64(a, b, c)
}

#[inline(always)]
pub fn sqrt(x: f64) -> f64 {
    root(x)
}

#[inline(always)]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    fused_f32(a, b, c)
}

#[inline(always)]
pub fn sqrtf(x: f32) -> f32 {
    root_f32(x)
}

#[inline(always)]
pub fn require_kernel() {}

#[inline(always)]
pub fn check(_: bool, _: &'static str) {}

#[inline(always)]
pub fn shared_base() -> u32 {
    let base: u32;
    // SAFETY: takes the address of a symbol.
    unsafe { asm!("mov.u32 {}, dynamic_shared;", out(reg32) base, options(pure, nomem, nostack)) };
    base
}

/// Defines a load of any plain value, in the widest pieces that divide its size.
macro_rules! load {
    ($name:ident, $op:literal, $address:ty, $integer:ty, $class:ident $(, $option:ident)*) => {
        /// # Safety
        /// `at` must be readable, and aligned to the widest piece.
        #[inline(always)]
        pub unsafe fn $name<T: Plain>(at: $address) -> T {
            let mut value = MaybeUninit::<T>::uninit();
            let piece = crate::view::piece_bytes::<T>();
            for i in 0..size_of::<T>() / piece {
                let from = at as $integer + (i * piece) as $integer;
                // SAFETY: the caller vouches for `from`, and `to` lies inside `value`.
                unsafe {
                    let to = value.as_mut_ptr().cast::<u8>().add(i * piece);
                    let (word, low, high): (u32, u64, u64);
                    match piece {
                        16 => {
                            asm!(concat!($op, ".v2.b64 {{{}, {}}}, [{}];"), out(reg64) low, out(reg64) high, in($class) from, options(nostack $(, $option)*));
                            to.cast::<u64>().write_unaligned(low);
                            to.cast::<u64>().add(1).write_unaligned(high);
                        }
                        8 => {
                            asm!(concat!($op, ".b64 {}, [{}];"), out(reg64) low, in($class) from, options(nostack $(, $option)*));
                            to.cast::<u64>().write_unaligned(low);
                        }
                        4 => {
                            asm!(concat!($op, ".b32 {}, [{}];"), out(reg32) word, in($class) from, options(nostack $(, $option)*));
                            to.cast::<u32>().write_unaligned(word);
                        }
                        2 => {
                            asm!(concat!($op, ".u16 {}, [{}];"), out(reg32) word, in($class) from, options(nostack $(, $option)*));
                            to.cast::<u16>().write_unaligned(word as u16);
                        }
                        _ => {
                            asm!(concat!($op, ".u8 {}, [{}];"), out(reg32) word, in($class) from, options(nostack $(, $option)*));
                            to.write(word as u8);
                        }
                    }
                }
            }
            // SAFETY: the pieces cover the value, and any bits are a valid `T`.
            unsafe { value.assume_init() }
        }
    };
}
load!(load_constant, "ld.global.nc", *const T, u64, reg64, pure, readonly);
load!(load_streaming, "ld.global.cs", *const T, u64, reg64, pure, readonly);
load!(load, "ld.global", *const T, u64, reg64, pure, readonly);
load!(load_relaxed, "ld.relaxed.gpu.global", *const T, u64, reg64);
load!(load_shared, "ld.shared", u32, u32, reg32, pure, readonly);

/// Defines a store of any plain value, in the widest pieces that divide its size.
macro_rules! store {
    ($name:ident, $op:literal, $address:ty, $integer:ty, $class:ident) => {
        /// # Safety
        /// `at` must be writable, and aligned to the widest piece.
        #[inline(always)]
        pub unsafe fn $name<T: Plain>(at: $address, value: T) {
            let piece = crate::view::piece_bytes::<T>();
            for i in 0..size_of::<T>() / piece {
                let to = at as $integer + (i * piece) as $integer;
                // SAFETY: the caller vouches for `to`, and `from` lies inside `value`.
                unsafe {
                    let from = (&raw const value).cast::<u8>().add(i * piece);
                    let long = |k: usize| from.cast::<u64>().add(k).read_unaligned();
                    match piece {
                        16 => asm!(concat!($op, ".v2.b64 [{}], {{{}, {}}};"), in($class) to, in(reg64) long(0), in(reg64) long(1), options(nostack)),
                        8 => asm!(concat!($op, ".b64 [{}], {};"), in($class) to, in(reg64) long(0), options(nostack)),
                        4 => asm!(concat!($op, ".b32 [{}], {};"), in($class) to, in(reg32) from.cast::<u32>().read_unaligned(), options(nostack)),
                        2 => asm!(concat!($op, ".u16 [{}], {};"), in($class) to, in(reg32) u32::from(from.cast::<u16>().read_unaligned()), options(nostack)),
                        _ => asm!(concat!($op, ".u8 [{}], {};"), in($class) to, in(reg32) u32::from(from.read()), options(nostack)),
                    }
                }
            }
        }
    };
}
store!(store, "st.global", *mut T, u64, reg64);
store!(store_relaxed, "st.relaxed.gpu.global", *mut T, u64, reg64);
store!(store_shared, "st.shared", u32, u32, reg32);

/// # Safety
/// `at` must be readable.
#[inline(always)]
pub unsafe fn prefetch<T>(at: *const T) {
    // SAFETY: the caller vouches for `at`.
    unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) at, options(nostack)) }
}

macro_rules! atomics {
    ($($name:ident = $op:literal, $value:ty, $class:ident;)*) => {$(
        /// # Safety
        /// `at` must be writable and aligned.
        #[inline(always)]
        pub unsafe fn $name(at: *mut $value, value: $value) -> $value {
            let old;
            // SAFETY: the caller vouches for `at`.
            unsafe { asm!(concat!("atom.global.", $op, " {}, [{}], {};"), out($class) old, in(reg64) at, in($class) value, options(nostack)) };
            old
        }
    )*};
}
atomics! {
atomic_add = "add.u32", u32, reg32;
atomic_min = "min.u32", u32, reg32;
atomic_max = "max.u64", u64, reg64;
}

/// # Safety
/// Both addresses must be aligned to 16 bytes, `to` writable, and `from` readable if `present`.
#[inline(always)]
pub unsafe fn copy_async(to: u32, from: *const [u64; 2], present: bool) {
    // SAFETY: the caller vouches for both ends.
    unsafe {
        if cfg!(sm = "70") {
            store_shared(to, if present { load(from) } else { [0; 2] });
        } else {
            let bytes: u32 = if present { 16 } else { 0 };
            asm!("cp.async.cg.shared.global [{}], [{}], 16, {};", in(reg32) to, in(reg64) from, in(reg32) bytes, options(nostack));
        }
    }
}

#[inline(always)]
pub fn commit_copies() {
    if !cfg!(sm = "70") {
        // SAFETY: only groups the copies already issued.
        unsafe { asm!("cp.async.commit_group;", options(nostack)) }
    }
}

#[inline(always)]
pub fn wait_for_copies<const PENDING: usize>() {
    if !cfg!(sm = "70") {
        // SAFETY: only waits.
        unsafe { asm!("cp.async.wait_group {};", const PENDING, options(nostack)) }
    }
}
