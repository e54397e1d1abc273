//! Opening inputs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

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
        Box::new(BufReader::with_capacity(BUFFER_BYTES, Members(Some(GzDecoder::new(plain)))))
    } else {
        Box::new(plain)
    })
}

/// The text of each gzip member in turn. Zeros after one are padding, as from a tape or a block device.
struct Members(Option<GzDecoder<BufReader<File>>>);

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let length @ 1.. = member.read(buffer)? {
                return Ok(length);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}
