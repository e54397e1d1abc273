//! What can go wrong, sorted by whose move it is next.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every failure of the library and the command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The matrix has no inverse in double precision.
    #[error("the matrix is singular: {0}")]
    Singular(String),
    /// The method does not suit the problem, did not converge, or failed its check.
    #[error("{0}")]
    Numerical(String),
    /// Arguments or data that cannot be used.
    #[error("{0}")]
    Input(String),
    /// A file that cannot be read, or whose content cannot be used.
    #[error("{}{}: {cause}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    File { path: PathBuf, line: Option<u64>, cause: String },
    /// A result that could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    /// A CUDA call that failed.
    #[error("CUDA could not {operation}: {cause}")]
    Cuda { operation: String, cause: String },
    /// The machine lacks something, such as a GPU or memory.
    #[error("{0}")]
    Machine(String),
}

impl Error {
    /// A fault of a whole input file.
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), line: None, cause: cause.to_string() }
    }

    /// A fault on one line of an input file, counted from 1.
    pub fn at_line(path: &Path, line: u64, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), line: Some(line), cause: cause.to_string() }
    }

    /// A failure to write `path`.
    pub fn writing(path: &Path, source: io::Error) -> Self {
        Self::Write { path: path.to_owned(), source }
    }

    /// 1 for a numerical failure, 2 for bad input, 3 for the machine.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Singular(_) | Self::Numerical(_) => 1,
            Self::Input(_) | Self::File { .. } => 2,
            Self::Write { .. } | Self::Cuda { .. } | Self::Machine(_) => 3,
        }
    }
}
