//! Running this library inside a program that is not Rust.

use std::ffi::c_int;
use std::panic::{self, AssertUnwindSafe};

/// Room for any platform's `fenv_t`.
#[repr(C, align(16))]
struct FloatEnvironment([u8; 64]);

unsafe extern "C" {
    safe fn feholdexcept(saved: &mut FloatEnvironment) -> c_int;
    fn fesetenv(saved: &FloatEnvironment) -> c_int;
}

/// Runs the body of a function that C or Fortran calls. A panic gives its message as the error.
///
/// Rust code and the CUDA driver take it that floating-point exceptions do not trap, and threads inherit the
/// setting from the one that starts them. So the caller's traps are off until the return.
pub fn sheltered<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    let mut saved = FloatEnvironment([0; 64]);
    feholdexcept(&mut saved);
    let outcome = catching(body);
    // SAFETY: `feholdexcept` has filled `saved`.
    unsafe { fesetenv(&saved) };
    outcome
}

/// Not inlined, so that no arithmetic is moved out to where traps are on.
#[inline(never)]
fn catching<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        format!("a bug in hotloop: {}", message.unwrap_or("no message"))
    })
}
