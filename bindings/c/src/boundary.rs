//! Crossing from C and back: statuses, the last error, panics, floating-point traps and pointers.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::{ptr, slice};

use hotloop::process::{self, with_threads};
use hotloop::{Error, Result, memory};

/// How a call ended. For all but `HOTLOOP_OK`, `hotloop_last_error` gives the cause.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum hotloop_status {
    HOTLOOP_OK = 0,
    /// The method does not suit the matrix, broke down, or failed its check.
    HOTLOOP_NUMERICAL = 1,
    HOTLOOP_BAD_INPUT = 2,
    /// No GPU, too little memory, or a fault of the driver.
    HOTLOOP_MACHINE = 3,
    /// The matrix has no inverse, to the digits that it has.
    HOTLOOP_SINGULAR = 4,
    /// An iterative solve stopped above its tolerance. Its last iterate and its outcome are written.
    HOTLOOP_NOT_CONVERGED = 5,
    /// A bug in hotloop. Destroy the handle that met it.
    HOTLOOP_INTERNAL = 6,
    /// A solver on ranks has failed on some of them, and the others may be waiting. End the job.
    HOTLOOP_STRANDED = 7,
}

use hotloop_status::*;

pub(crate) struct Failure(pub hotloop_status, pub String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match (&error, error.exit_status()) {
            (Error::Singular(_), _) => HOTLOOP_SINGULAR,
            (_, 1) => HOTLOOP_NUMERICAL,
            (_, 2) => HOTLOOP_BAD_INPUT,
            _ => HOTLOOP_MACHINE,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The cause of this thread's latest failure, or "". Valid until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_last_error() -> *const c_char {
    LAST_ERROR.try_with(|text| text.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "1.2.3".
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of an entry point.
pub(crate) fn guarded(body: impl FnOnce() -> Result<(), Failure>) -> hotloop_status {
    let body = Lent(body);
    sheltered(move || with_threads(move || Ok(body.into_inner()()))?)
}

/// The same without starting the library's threads.
pub(crate) fn sheltered(body: impl FnOnce() -> Result<(), Failure>) -> hotloop_status {
    let outcome = process::sheltered(body).unwrap_or_else(|bug| Err(Failure(HOTLOOP_INTERNAL, bug)));
    let Err(Failure(status, cause)) = outcome else { return HOTLOOP_OK };
    // While a thread exits, its text may be gone already.
    let _ = LAST_ERROR.try_with(|last| last.replace(text(&cause)));
    status
}

/// In a forked child, a call runs on a thread of the child's own pool.
struct Lent<T>(T);

// SAFETY: the caller's thread waits meanwhile, and neither its pointers nor the handles are tied to a thread.
unsafe impl<T> Send for Lent<T> {}

impl<T> Lent<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

pub(crate) fn text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::Input(format!("{name} is NULL")))
}

/// The choice that a constant of the header stands for.
pub(crate) fn chosen<T: Copy>(constant: u32, name: &str, choices: &[(u32, T)]) -> Result<T> {
    let found = choices.iter().find(|choice| choice.0 == constant).map(|choice| choice.1);
    found.ok_or_else(|| Error::Input(format!("{constant} is none of the header's constants for {name}")))
}

pub(crate) fn check_array<T>(start: *const T, length: usize, name: &str) -> Result<()> {
    if length > isize::MAX as usize / size_of::<T>() {
        return Err(Error::Input(format!("{name} cannot have {length} elements")));
    }
    if start.is_null() || !start.is_aligned() {
        return Err(Error::Input(format!("{name} is NULL or misaligned, but needs {length} elements")));
    }
    Ok(())
}

/// # Safety
/// Unless it is null, `start` must point at `length` elements that nothing writes during `'a`.
pub(crate) unsafe fn input<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    check_array(start, length, name)?;
    // SAFETY: checked above, and otherwise the caller's duty.
    Ok(unsafe { slice::from_raw_parts(start, length) })
}

/// # Safety
/// Unless it is null, `start` must point at `length` elements that nothing else uses during `'a`.
pub(crate) unsafe fn output<'a, T>(start: *mut T, length: usize, name: &str) -> Result<&'a mut [T]> {
    if length == 0 {
        return Ok(&mut []);
    }
    check_array(start, length, name)?;
    // SAFETY: checked above, and otherwise the caller's duty.
    Ok(unsafe { slice::from_raw_parts_mut(start, length) })
}

/// # Safety
/// As for [`output`], with as many elements as `values`.
pub(crate) unsafe fn write<T: Copy>(start: *mut T, values: &[T], name: &str) -> Result<()> {
    // SAFETY: the caller's duty.
    unsafe { output(start, values.len(), name) }.map(|to| to.copy_from_slice(values))
}

/// A copy of the caller's array, if there is memory for it.
pub(crate) fn copied<T: Copy>(array: &[T]) -> Result<Vec<T>> {
    memory::ensure(size_of_val(array), "a copy of the caller's array").map(|()| array.to_vec())
}

/// Writes a new handle, or NULL if `make` fails.
pub(crate) fn create<T>(handle: Option<&mut *mut T>, make: impl FnOnce() -> Result<T>) -> hotloop_status {
    guarded(|| fill(handle, || Ok(make()?)))
}

/// The body of [`create`].
pub(crate) fn fill<T>(
    handle: Option<&mut *mut T>,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<(), Failure> {
    let handle = required(handle, "the place for the handle")?;
    *handle = ptr::null_mut();
    *handle = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// # Safety
/// `handle` is null, or comes from [`create`] and is not used again.
pub(crate) unsafe fn destroy<T>(handle: *mut T) {
    guarded(|| {
        // SAFETY: the caller's duty.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guarded(|| panic!("index {} is wrong", std::hint::black_box(7))), HOTLOOP_INTERNAL);
        assert_eq!(LAST_ERROR.take().to_str(), Ok("a bug in hotloop: index 7 is wrong"));
    }

    #[test]
    fn the_header_is_fresh() {
        let folder = env!("CARGO_MANIFEST_DIR");
        let config = cbindgen::Config::from_file(format!("{folder}/cbindgen.toml")).unwrap();
        let builder = cbindgen::Builder::new().with_config(config).with_src(format!("{folder}/src/lib.rs"));
        let mut fresh = Vec::new();
        builder.generate().unwrap().write(&mut fresh);
        let path = format!("{folder}/include/hotloop.h");
        if std::env::var_os("HOTLOOP_WRITE_HEADER").is_some() {
            std::fs::write(&path, &fresh).unwrap();
        }
        assert!(std::fs::read(path).unwrap() == fresh, "run this test with HOTLOOP_WRITE_HEADER=1");
    }
}
