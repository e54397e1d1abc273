//! A folder of small systems, for the tests of `solve` and `schur`.

use std::fs;
use std::path::PathBuf;

use hotloop::formats::read_any_block;
use hotloop::matrix::{AnyBlock, Complex};
use serde_json::Value;

use crate::{shell, text};

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// `real.mtx` is `[2 1; 3 4]`, and `complex.mtx` is `[2+i 1; 3i 4]`. `x.mtx` stands for an earlier result.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.market("real.mtx", "array real general", "2 2,2,3,1,4");
        folder.market("complex.mtx", "array complex general", "2 2,2 1,0 3,1 0,4 0");
        folder.write("x.mtx", "earlier");
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Commas end the lines.
    pub fn write(&self, name: &str, lines: &str) {
        fs::write(self.path(name), lines.replace(',', "\n") + "\n").unwrap();
    }

    pub fn market(&self, name: &str, kind: &str, lines: &str) {
        self.write(name, &format!("%%MatrixMarket matrix {kind},{lines}"));
    }

    pub fn report(&self, line: &str) -> Value {
        let output = shell(self.0.path(), &format!("hotloop {line} --json"));
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The report of a line that passes `--check`, and writes these values in this many rows.
    pub fn gives<T: Copy + Into<Complex>>(&self, line: &str, rows: usize, expected: &[T]) -> Value {
        let report = self.report(&format!("{line} --backend cpu --check -o out.mtx"));
        assert!(
            report["difference_from_reference"].as_f64().is_some_and(|gap| gap < 1e-14),
            "{line}: {report}"
        );
        let found = read_any_block(&self.path("out.mtx"), rows).unwrap();
        assert_eq!(matches!(found, AnyBlock::Complex(_)), size_of::<T>() == size_of::<Complex>(), "{line}");
        let found = found.into_complex().unwrap().into_values();
        let is_near = |(found, &expected): (&Complex, &T)| (found - expected.into()).l1_norm() < 1e-14;
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(is_near),
            "{line}: {found:?}"
        );
        report
    }

    /// Gives the message. Every file must be left as it was.
    pub fn refuses(&self, line: &str, status: i32, cause: &str) -> String {
        let files = || shell(self.0.path(), "ls -A; cksum *").stdout;
        let (before, output) = (files(), shell(self.0.path(), &format!("hotloop {line}")));
        let message = text(&output.stderr);
        assert!(output.status.code() == Some(status) && message.contains(cause), "{line}: {message}");
        assert_eq!(text(&files()), text(&before), "{line}");
        message
    }
}

pub fn complex<const N: usize>(parts: [(f64, f64); N]) -> [Complex; N] {
    parts.map(|(real, imaginary)| Complex::new(real, imaginary))
}
