//! `spmv`, `pcg` and `bicgstab` as a user runs them.

use std::fs;
use std::path::Path;
use std::process::Command;

use hotloop::formats::read_vector;
use serde_json::Value;

/// The exit status, the report and the messages of a command line run in `folder`.
fn run(folder: &Path, line: &str) -> (i32, Value, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hotloop"));
    let output = command
        .current_dir(folder)
        .args(line.split(' '))
        .args(["--json", "--backend", "cpu"])
        .output()
        .unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap(), report, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_sample_takes_openfoams_iterations() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/openfoam");
    let (status, report, _) = run(&samples, "pcg cavity_p.ldu.gz --norm openfoam --check");
    assert_eq!((status, &report["iterations"]), (0, &Value::from(97)));
    assert!((report["initial_residual"].as_f64().unwrap() / 3.669850779535e-02 - 1.0).abs() < 1e-9);
    let (status, report, _) =
        run(&samples, "pcg damBreak2d_np2_p_rgh.rank0.ldu.gz --norm openfoam --precond amg --repeat 2");
    assert!(status == 0 && report["iterations"].as_u64().unwrap() <= 12 && report["rows"] == 2268);
    assert!(["setup", "refresh", "solve"].iter().all(|phase| report["seconds"][phase].is_f64()));
}

#[test]
fn a_written_solution_multiplies_back_and_needs_no_more_iterations() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_eq!(run(folder, "bicgstab twophase:6 --rhs ones --tol 1e-10 -o x.mtx.gz").0, 0);
    assert_eq!(run(folder, "spmv twophase:6 --x x.mtx.gz -o b.mtx --check").0, 0);
    assert!(read_vector(&folder.join("b.mtx"), 216).unwrap().iter().all(|b| (b - 1.0).abs() < 1e-8));
    assert_eq!(run(folder, "pcg twophase:6 --rhs b.mtx --x0 x.mtx.gz").1["iterations"], 0);
    assert!(run(folder, "pcg poisson:3").1["notes"][0].as_str().unwrap().contains("A times ones"));
}

#[test]
fn a_failure_says_what_to_do_and_keeps_the_earlier_result() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), format!("%%MatrixMarket matrix array real {text}")).unwrap()
    };
    write("indefinite.mtx", "symmetric\n2 2\n1\n3\n2\n");
    write("wide.mtx", "general\n1 2\n1e308\n1e308\n");
    fs::write(folder.path().join("x.mtx"), "earlier").unwrap();
    for (line, expected, words) in [
        ("pcg indefinite.mtx --rhs ones", 1, "hotloop solve"),
        ("pcg dense:5", 1, "hotloop bicgstab"),
        ("pcg poisson:9 --max-iter 2", 1, "--max-iter"),
        ("pcg twophase:5 --rhs ones --tol 1e-17", 1, "--tol"),
        ("spmv wide.mtx", 1, "too large"),
        ("bicgstab wide.mtx", 2, "square"),
        ("pcg poisson:2 --rhs indefinite.mtx", 2, "indefinite.mtx, line 2"),
        ("pcg poisson:2 --tol 0", 2, "above 0"),
        ("spmv absent.mtx", 2, "absent.mtx"),
    ] {
        let (status, _, message) = run(folder.path(), &format!("{line} -o x.mtx"));
        assert!(status == expected && message.contains(words), "{line}: {status}, {message}");
        assert_eq!(fs::read(folder.path().join("x.mtx")).unwrap(), b"earlier");
    }
}
