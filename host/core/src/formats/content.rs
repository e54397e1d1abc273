//! The formats that are known by how a file starts, whatever its name.

use std::io::{BufRead, Cursor, Read};
use std::path::Path;

use super::plain::Layout;
use super::{file, market, numpy};
use crate::{Error, Result};

const START_BYTES: u64 = 1 << 16;

pub enum Content {
    Npy,
    Npz,
    Market,
    /// Anything else, with the start from which its layout can be told.
    Plain(Start),
}

pub struct Start {
    pub text: Vec<u8>,
    pub is_whole_file: bool,
}

impl Start {
    pub fn layout(&self, path: &Path) -> Result<Layout> {
        Layout::of(&self.text, self.is_whole_file, path)
    }
}

/// What a file holds, and all of it to read. It is opened once, so it may be a pipe.
pub fn open(path: &Path) -> Result<(Content, impl BufRead)> {
    let (mut reader, mut text) = (file::open_for_threads(path)?, Vec::new());
    if let Err(cause) = (&mut reader).take(START_BYTES).read_to_end(&mut text) {
        let line = memchr::memchr_iter(b'\n', &text).count() as u64 + 1;
        return Err(Error::at_line(path, line, format!("cannot read on: {cause}")));
    }
    let content = match &text[..] {
        start if start.starts_with(numpy::MAGIC) => Content::Npy,
        [b'P', b'K', 3, 4, ..] => Content::Npz,
        [0x1f, 0x8b, ..] => {
            return Err(Error::in_file(
                path,
                "the file is gzipped, which is known by a name that ends in .gz",
            ));
        }
        start if market::has_banner(start) => Content::Market,
        _ => Content::Plain(Start { text: text.clone(), is_whole_file: (text.len() as u64) < START_BYTES }),
    };
    Ok((content, Cursor::new(text).chain(reader)))
}
