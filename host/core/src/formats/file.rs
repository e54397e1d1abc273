//! Opening inputs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use crate::{Error, Result};

pub(super) const BUFFER_BYTES: usize = 1 << 18;

/// Whether the name ends in `.gz`, in any letter case.
pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"))
}

/// Opens a file for reading, through gzip if its name says so.
pub fn open(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, open_unbuffered(path)?)))
}

pub(super) fn open_unbuffered(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    Ok(if is_gzipped(path) {
        Box::new(Members(Some(GzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, file)))))
    } else {
        Box::new(file)
    })
}

/// As [`open`], but all threads share a large read from a plain file.
pub(super) fn open_for_threads(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    #[cfg(unix)]
    if !is_gzipped(path) && path.is_file() {
        let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
        return Ok(Box::new(BufReader::new(SharedReads { file, position: 0 })));
    }
    open(path)
}

/// Reads into `buffer` until it is full or the input ends. Returns how much was read, even if an error followed.
pub(super) fn fill(reader: &mut dyn Read, buffer: &mut [u8]) -> (usize, io::Result<()>) {
    fill_with(buffer, |rest, _| reader.read(rest))
}

fn fill_with(
    buffer: &mut [u8],
    mut read: impl FnMut(&mut [u8], usize) -> io::Result<usize>,
) -> (usize, io::Result<()>) {
    let mut filled = 0;
    while filled < buffer.len() {
        match read(&mut buffer[filled..], filled) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (filled, Err(error)),
        }
    }
    (filled, Ok(()))
}

/// One thread copies from the system's cache more slowly than many parse.
#[cfg(unix)]
struct SharedReads {
    file: File,
    position: u64,
}

#[cfg(unix)]
impl Read for SharedReads {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use std::os::unix::fs::FileExt;

        use rayon::prelude::*;

        const SHARE_BYTES: usize = 1 << 17;
        let read_share = |(number, share): (usize, &mut [u8])| {
            let start = self.position + (number * SHARE_BYTES) as u64;
            let (length, outcome) = fill_with(share, |rest, at| self.file.read_at(rest, start + at as u64));
            outcome.map(|()| length)
        };
        let lengths: Vec<_> =
            buffer.par_chunks_mut(SHARE_BYTES).enumerate().map(read_share).collect::<io::Result<_>>()?;
        let full = lengths.iter().take_while(|&&length| length == SHARE_BYTES).count();
        let length = lengths.iter().take(full + 1).sum();
        self.position += length as u64;
        Ok(length)
    }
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
