//! Opening inputs, and replacing outputs whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use tempfile::TempPath;

use crate::{Error, Result};

const BUFFER_BYTES: usize = 1 << 18;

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

/// A finished output under a temporary name. Dropped without [`Staged::commit`], it leaves no trace.
///
/// A command with several outputs stages them all before it commits the first.
pub struct Staged {
    temporary: TempPath,
    path: PathBuf,
}

impl Staged {
    /// Writes what will become `path`, creating its folder if need be.
    pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let stage = || {
            let folder = std::path::absolute(path)?.with_file_name("");
            fs::create_dir_all(&folder)?;
            // Created as any other file is, so that the umask decides who may read the result.
            let mut file = tempfile::Builder::new()
                .prefix(".hotloop-")
                .make_in(folder, |name| File::create_new(name))?;
            let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file.as_file_mut());
            fill(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            Ok(file.into_temp_path())
        };
        Ok(Self { temporary: stage().map_err(|source| Error::writing(path, source))?, path: path.to_owned() })
    }

    /// Gives the output its name, replacing any earlier file.
    pub fn commit(self) -> Result<()> {
        self.temporary.persist(&self.path).map_err(|failure| Error::writing(&self.path, failure.error))
    }
}
