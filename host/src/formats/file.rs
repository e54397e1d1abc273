//! Opening inputs, and replacing outputs whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flate2::bufread::MultiGzDecoder;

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

/// The temporary names of the outputs that are staged.
fn temporaries() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is interrupted: removes every staged output, and calls `exit` before another can be staged.
pub fn abandon_outputs(exit: impl FnOnce()) {
    let temporaries = temporaries();
    temporaries.iter().for_each(|temporary| drop(fs::remove_file(temporary)));
    exit();
}

/// A finished output under a temporary name. Dropped without [`Staged::commit`], it leaves no trace.
///
/// A command with several outputs stages them all before it commits the first.
pub struct Staged {
    temporary: PathBuf,
    path: PathBuf,
}

impl Staged {
    /// Writes what will become `path`, creating its folder if need be.
    pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let stage = || {
            let (file, staged) = Self::create(path)?;
            let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
            fill(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            Ok(staged)
        };
        stage().map_err(|source| Error::writing(path, source))
    }

    fn create(path: &Path) -> io::Result<(File, Self)> {
        let folder = std::path::absolute(path)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut temporaries = temporaries();
        // Created as any other file is, so that the umask decides who may read the result.
        let file =
            tempfile::Builder::new().prefix(".hotloop-").make_in(folder, |name| File::create_new(name))?;
        let (file, temporary) = file.keep()?;
        temporaries.insert(temporary.clone());
        Ok((file, Self { temporary, path: path.to_owned() }))
    }

    /// Gives the output its name, replacing any earlier file.
    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self])
    }

    /// Commits several outputs, with no room for an interruption between them.
    pub fn commit_all(outputs: Vec<Self>) -> Result<()> {
        let mut temporaries = temporaries();
        for Self { temporary, path } in &outputs {
            fs::rename(temporary, path).map_err(|source| Error::writing(path, source))?;
            temporaries.remove(temporary);
        }
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut temporaries = temporaries();
        if temporaries.remove(&self.temporary) {
            let _ = fs::remove_file(&self.temporary);
        }
    }
}
