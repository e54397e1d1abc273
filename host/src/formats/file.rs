//! Opening inputs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::{Error, Result};

pub(super) const BUFFER_BYTES: usize = 1 << 18;

/// Whether the name ends in `.gz`, in any letter case.
pub fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"))
}

/// Opens a file for reading, through gzip if its name says so.
pub fn open(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    let plain = BufReader::with_capacity(BUFFER_BYTES, file);
    Ok(if is_gzipped(path) {
        Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(plain)))
    } else {
        Box::new(plain)
    })
}
