//! PARDISO's interface to the sparse direct solver. `include/hotloop_pardiso.h` states what callers must keep to.

#![allow(clippy::missing_safety_doc, reason = "the header states one contract for all functions")]

mod call;
mod controls;
mod environment;
mod failure;
mod handles;
mod matrix;
mod singular;
mod system;

use std::ffi::{c_int, c_void};

use call::{Call, Spelling};

#[global_allocator]
static ALLOCATOR: hotloop::memory::HugePages = hotloop::memory::HugePages;

macro_rules! pardiso {
    ($($name:ident: $integer:ty, $spelling:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            pt: *mut u64,
            maxfct: *const $integer,
            mnum: *const $integer,
            mtype: *const $integer,
            phase: *const $integer,
            n: *const $integer,
            a: *const c_void,
            ia: *const $integer,
            ja: *const $integer,
            perm: *mut $integer,
            nrhs: *const $integer,
            iparm: *mut $integer,
            msglvl: *const $integer,
            b: *mut c_void,
            x: *mut c_void,
            error: *mut $integer,
        ) {
            let call = Call { pt, maxfct, mnum, mtype, phase, n, a, ia, ja, perm, nrhs, iparm, msglvl, b, x, error };
            // SAFETY: the header's contract.
            unsafe { call.answer(Spelling::$spelling) }
        }
    )*};
}

pardiso! {
    pardiso: i32, C;
    pardiso_: i32, Fortran;
    PARDISO: i32, Fortran;
    pardiso_64: i64, C;
    pardiso_64_: i64, Fortran;
    PARDISO_64: i64, Fortran;
}

macro_rules! pardisoinit {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(
            pt: Option<&mut [u64; 64]>,
            _mtype: *const i32,
            _solver: *const i32,
            iparm: Option<&mut [i32; 64]>,
            _dparm: *mut f64,
            error: Option<&mut i32>,
        ) {
            let cleared = pt.zip(iparm).map(|(pt, iparm)| (pt.fill(0), iparm.fill(0)));
            if let Some(error) = error {
                *error = if cleared.is_some() { 0 } else { failure::BAD_INPUT };
            }
        }
    )*};
}

pardisoinit!(pardisoinit pardisoinit_ PARDISOINIT);

/// Ipopt looks for these two, and never calls them.
#[unsafe(no_mangle)]
pub extern "C" fn pardiso_ipopt_newinterface() {}

#[unsafe(no_mangle)]
pub extern "C" fn pardiso_exist_parallel() {}

/// With Intel's header, a program imports it under the second name.
#[unsafe(no_mangle)]
pub extern "C" fn mkl_domain_set_num_threads(threads: c_int, domain: c_int) -> c_int {
    const ALL: c_int = 0;
    const PARDISO: c_int = 4;
    if matches!(domain, ALL | PARDISO) {
        environment::ask_for_threads(threads.try_into().unwrap_or(0));
    }
    1
}

#[unsafe(no_mangle)]
pub extern "C" fn MKL_Domain_Set_Num_Threads(threads: c_int, domain: c_int) -> c_int {
    mkl_domain_set_num_threads(threads, domain)
}
