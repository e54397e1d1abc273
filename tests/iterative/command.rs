//! `spmv`, `pcg` and `bicgstab` as a user runs them.

use std::fs;
use std::path::Path;
use std::process::Command;

use hotloop::formats::{read_vector, write_block};
use hotloop::iterative::rigid_body_modes;
use hotloop::matrix::Dense;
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
    let (status, report, _) = run(&samples, "pcg cavity_p.ldu.gz --norm openfoam --precond jacobi --check");
    assert_eq!((status, &report["iterations"]), (0, &Value::from(97)));
    assert!((report["initial_residual"].as_f64().unwrap() / 3.669850779535e-02 - 1.0).abs() < 1e-9);
    let (status, report, _) =
        run(&samples, "pcg damBreak2d_np2_p_rgh.rank0.ldu.gz --norm openfoam --precond amg --repeat 2");
    assert!(status == 0 && report["iterations"].as_u64().unwrap() <= 12 && report["rows"] == 2268);
    assert!(["setup", "refresh", "solve"].iter().all(|phase| report["seconds"][phase].is_f64()));
}

#[test]
fn the_default_names_the_preconditioner_that_it_took() {
    for (line, used) in [("pcg poisson:6", "jacobi"), ("pcg twophase:24 --rhs ones --check", "amg")] {
        let (status, report, _) = run(Path::new("."), line);
        assert!(
            status == 0 && report["preconditioner"] == used && report["iterations"].as_u64().unwrap() <= 45
        );
        assert_eq!(report["level_entries"].is_array(), used == "amg");
    }
}

#[test]
fn coordinates_are_read_as_users_save_them() {
    let (folder, (a, x)) = (tempfile::tempdir().unwrap(), crate::structures::truss([24, 3, 3], 0.3, 10.0));
    let folder = folder.path();
    let entries = (0..a.rows())
        .flat_map(|i| a.entries(i).map(move |(j, value)| format!("{} {} {value:e}\n", i + 1, j + 1)));
    let head = format!("%%MatrixMarket matrix coordinate real general\n{0} {0} {1}\n", a.rows(), a.nnz());
    fs::write(folder.join("K.mtx"), head + &String::from_iter(entries)).unwrap();
    let lines = |separator: &str, nodes: usize| {
        String::from_iter(
            (0..nodes)
                .map(|node| [0, 1, 2].map(|axis| format!("{:.9}", x[(node, axis)])).join(separator) + "\r\n"),
        )
    };
    fs::write(folder.join("x.txt"), lines(" ", x.rows())).unwrap();
    fs::write(folder.join("x.csv"), format!("Nodes of the beam\n\nX;Y;Z\n{}\n", lines(";", x.rows())))
        .unwrap();
    fs::write(folder.join("short.txt"), lines(" ", x.rows() - 1)).unwrap();
    write_block(&folder.join("x.npy"), &Dense::from_fn(3, x.rows(), |axis, node| x[(node, axis)])).unwrap();
    write_block(&folder.join("modes.mtx"), &rigid_body_modes(&x, a.rows()).unwrap()).unwrap();
    let solve = |option: &str| run(folder, &format!("pcg K.mtx --rhs ones {option}"));
    let (status, first, _) = solve("--near-null-space modes.mtx");
    assert!(status == 0 && first["iterations"].as_u64().unwrap() <= 45, "{first}");
    for file in ["x.txt", "x.csv", "x.npy"] {
        let (_, report, message) = solve(&format!("--coordinates {file}"));
        assert_eq!(report["iterations"], first["iterations"], "{file}: {message}");
    }
    for (option, cause) in [
        ("--coordinates short.txt", "short.txt: the coordinates are those of 215 nodes"),
        ("--near-null-space x.txt", "216 rows"),
        ("--coordinates x.txt --precond jacobi", "no use"),
        ("--coordinates x.txt -o x.txt", "x.txt"),
    ] {
        let (status, _, message) = solve(option);
        assert!(status == 2 && message.contains(cause), "{option}: {message}");
    }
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
