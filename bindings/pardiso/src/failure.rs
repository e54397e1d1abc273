//! PARDISO's error codes, and the lines on standard error.

use std::fmt::Display;
use std::io::Write;

use hotloop::{Error, Remedy};

pub const BAD_INPUT: i32 = -1;
pub const NO_MEMORY: i32 = -2;
pub const NUMERICAL: i32 = -4;
pub const INTERNAL: i32 = -5;
pub const SINGULAR: i32 = -7;

/// CalculiX's own, for an error.
pub const EXIT_STATUS: i32 = 201;

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure {
    pub code: i32,
    pub cause: String,
}

impl Failure {
    pub fn input(cause: impl Display) -> Self {
        Self { code: BAD_INPUT, cause: cause.to_string() }
    }

    pub fn numerical(cause: impl Display) -> Self {
        Self { code: NUMERICAL, cause: cause.to_string() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Singular(_) => SINGULAR,
            Error::Numerical(_) => NUMERICAL,
            Error::Input(_) | Error::File { .. } => BAD_INPUT,
            Error::Machine(_) => NO_MEMORY,
            Error::Cuda { .. } | Error::Write { .. } => INTERNAL,
        };
        Self { code, cause: error.to_string() }
    }
}

/// In one write, so that it stays whole in a log that the caller shares.
pub fn say(line: impl Display) {
    let own = |remedy| (remedy == Remedy::CpuBackend).then_some("set HOTLOOP_BACKEND=cpu");
    let _ = std::io::stderr().write_all(Remedy::reword(&format!("hotloop: {line}\n"), own).as_bytes());
}
