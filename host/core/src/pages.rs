//! Large host arrays. Taking their pages 4 KiB at a time, on first touch, costs more than filling them does.

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem::MaybeUninit;

use rayon::prelude::*;

pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Asks for huge pages, if the range is sure to hold one. Gives `start`, which may be null.
fn advised(start: *mut u8, bytes: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE_BYTES && !start.is_null() {
        let skipped = start.align_offset(HUGE_PAGE_BYTES);
        // SAFETY: the advice changes the contents of no memory.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
    }
    start
}

/// Takes the pages of fresh memory now, in parallel, and as huge pages where the system has them.
pub(crate) fn take<T: Send>(memory: &mut [MaybeUninit<T>]) {
    advised(memory.as_mut_ptr().cast(), size_of_val(memory));
    memory.par_chunks_mut(HUGE_PAGE_BYTES / size_of::<T>()).for_each(|page| page[0] = MaybeUninit::zeroed());
}

/// The system's allocator, with huge pages for large arrays. It keeps no memory of its own, so it suits a shared library.
pub struct HugePages;

// SAFETY: every call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's duties are the same.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as for `alloc`.
        advised(unsafe { System.realloc(memory, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}
