//! What ties an argument struct to its entry point and launch shape.

/// A PTX build, named for the oldest card that runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arch {
    /// Plain fused multiply-adds and synchronous copies.
    Sm70 = 70,
    /// 8 x 8 x 4 FP64 tensor-core products and asynchronous copies to shared memory.
    Sm80 = 80,
    /// 16 x 8 x 8 FP64 tensor-core products.
    Sm90 = 90,
}

impl Arch {
    pub const ALL: [Self; 3] = [Self::Sm70, Self::Sm80, Self::Sm90];
}

/// A kernel's arguments: one `#[repr(C)]` struct, passed by value. Implemented by `kernel!`.
pub trait Kernel: Copy {
    /// The Rust path of the declaration. Its second segment names the PTX module.
    const PATH: &'static str;
    /// The [`crate::Scalar::NAME`] of the module's build, or nothing if it has no scalar parameter.
    const SCALAR: &'static str;
    const ENTRY: &'static str;
    const THREADS: usize;
    const SHARED_BYTES: usize;

    /// One thread's work.
    fn run_thread(self);
}

/// Declares the entry point that calls `run` on an argument struct, and implements [`Kernel`] for it.
///
/// `shared` is the block's shared memory in bytes. `resident` is the number of blocks that must fit
/// on a multiprocessor, which caps the registers of a thread.
///
/// `for<T: Scalar> entry(Arguments<'_, T>)` declares a kernel with a scalar parameter. Its module is compiled once for each
/// scalar that meets the bound.
macro_rules! kernel {
    (for<$scalar:ident: $bound:ident> $entry:ident($args:ty), $($shape:tt)*) => {
        impl<$scalar: $bound> $crate::Kernel for $args {
            const SCALAR: &'static str = $scalar::NAME;
            kernel!(@items stringify!($entry), $($shape)*);
        }

        #[cfg(target_arch = "nvptx64")]
        mod $entry {
            use super::*;

            type $scalar = $crate::scalar::Instance;
            kernel!(@entry $entry($args), $($shape)*);
        }
    };
    ($entry:ident($args:ty), $($shape:tt)*) => {
        impl $crate::Kernel for $args {
            const SCALAR: &'static str = "";
            kernel!(@items stringify!($entry), $($shape)*);
        }
        kernel!(@entry $entry($args), $($shape)*);
    };
    (@items $name:expr, threads = $threads:expr $(, shared = $shared:expr)? $(, resident = $resident:expr)? $(,)?) => {
        const PATH: &'static str = module_path!();
        const ENTRY: &'static str = $name;
        const THREADS: usize = $threads;
        const SHARED_BYTES: usize = 0 $(+ $shared)?;

        #[inline(always)]
        fn run_thread(self) {
            self.run()
        }
    };
    (
        @entry $entry:ident($args:ty),
        threads = $threads:expr $(, shared = $shared:expr)? $(, resident = $resident:expr)? $(,)?
    ) => {
        // rustc cannot emit launch bounds, so the builder turns this comment into them.
        #[cfg(target_arch = "nvptx64")]
        core::arch::global_asm!(
            concat!("// bounds ", stringify!($entry), " {} {}"),
            const $threads,
            const 0 $(+ $resident)?,
        );

        /// # Safety
        /// The views must cover live device memory and meet the contract on the argument struct.
        #[cfg(target_arch = "nvptx64")]
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $entry(args: $args) {
            $crate::Kernel::run_thread(args)
        }
    };
}
