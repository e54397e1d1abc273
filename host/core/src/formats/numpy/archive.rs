//! A `.npz` file: arrays in a zip archive.

use std::io::{Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use super::array::Array;
use crate::{Error, Result};

/// An archive may unpack to this much, or else to [`MOST_EXPANSION`] times its size. Deflate reaches twice that ratio,
/// but only on one value repeated.
const FREELY_UNPACKED_BYTES: u64 = 256 << 20;
const MOST_EXPANSION: u64 = 500;

/// A clone reads the same bytes, so each thread can have one.
#[derive(Clone)]
pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    pub path: &'a Path,
}

impl<'a> Archive<'a> {
    pub fn new(bytes: &'a [u8], path: &'a Path) -> Result<Self> {
        let damaged = |cause| Error::in_file(path, format!("the archive is damaged or cut short: {cause}"));
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let mut unpacked = 0_u64;
        for member in 0..zip.len() {
            unpacked = unpacked.saturating_add(zip.by_index_raw(member).map_err(damaged)?.size());
        }
        if unpacked > FREELY_UNPACKED_BYTES.max(MOST_EXPANSION * bytes.len() as u64) {
            let cause = format!(
                "its {} bytes would unpack to {unpacked}; if that is meant, save it without compression",
                bytes.len()
            );
            return Err(Error::in_file(path, cause));
        }
        Ok(Self { zip, path })
    }

    pub fn names(&self) -> Vec<String> {
        self.zip
            .file_names()
            .flatten()
            .filter_map(|name| name.strip_suffix(".npy").map(str::to_owned))
            .collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    pub fn array(&mut self, name: &str) -> Result<Array<'a, impl Read + use<'_, 'a>>> {
        let (path, subject) = (self.path, format!("the array {name:?}"));
        let member = self.zip.by_name(&format!("{name}.npy"));
        let member =
            member.map_err(|cause| Error::in_file(path, format!("{subject} cannot be read: {cause}")))?;
        // The limit on unpacking holds only if the stated sizes do. One byte more reaches the checksum.
        let most = member.size().saturating_add(1);
        Array::open(member.take(most), path, &subject)
    }
}
