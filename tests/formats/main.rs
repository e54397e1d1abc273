//! Files as users have them, and callers' arrays.

mod arrays;
mod complex;
mod large;
#[path = "../support/mangle.rs"]
mod mangle;
mod numpy;
mod plain;
mod unknowns;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use hotloop::Result;
use hotloop::formats::{load_any_system, load_system};
use hotloop::matrix::{Complex, Matrix, Scalar};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/fixtures").join(name)
}

/// Runs `read` on a file of this name and content.
fn with_file<T>(name: &str, content: impl AsRef<[u8]>, read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    read(&path)
}

fn by_columns<T: Scalar>(matrix: Matrix<T>) -> Vec<T> {
    matrix.into_dense().unwrap().into_values()
}

fn load_real(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<f64>> {
    with_file(name, content, load_system).map(|system| by_columns(system.matrix))
}

fn load_complex(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Complex>> {
    Ok(by_columns(with_file(name, content, load_any_system)?.into_complex()?.matrix))
}

/// What any text file goes through on its way between people.
fn untidy(text: &str) -> Vec<String> {
    vec![
        text.to_owned(),
        text.replace('\n', "  \r\n\r\n"),
        text.trim_end().to_owned(),
        text.to_uppercase(),
        format!("\u{feff}{text}"),
        format!("Steel frame, second run\n\n{text}# done\n"),
        format!("% by Zoë\n{}", text.replacen('\n', " # first\n", 1)),
    ]
}

/// A `line` of 0 stands for an error that names none.
#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T>, line: usize, cause: &str) {
    let error = outcome.expect_err(cause);
    let message = error.to_string();
    assert_eq!(error.exit_status(), 2, "{message}");
    assert!(
        (line == 0 || message.contains(&format!("line {line}:"))) && message.contains(cause),
        "{message}"
    );
}

/// Damages each of `files` many times. `read` may succeed, or blame the file.
fn fuzz(files: &[impl AsRef<[u8]>], pieces: &[&str], read: impl Fn(&Path) -> Vec<Option<hotloop::Error>>) {
    let mut mangle = mangle::mangler::<[u8]>(pieces);
    let mut refusals = 0;
    with_file("a", "", |path| {
        for file in files.iter().cycle().take(mangle::rounds()) {
            // Some file systems flush a file that is written over.
            std::fs::remove_file(path).and_then(|()| std::fs::write(path, mangle(file.as_ref()))).unwrap();
            for error in read(path).iter().flatten() {
                assert!(matches!(error, hotloop::Error::File { .. }), "{error}");
                refusals += 1;
            }
        }
    });
    assert!(refusals > 0);
}
