//! `hotloop lu` and `hotloop solve`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use hotloop::formats::read_block;
use serde_json::{Value, json};

fn hotloop(folder: &Path, line: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_hotloop")).current_dir(folder).args(line.split(' ')).output().unwrap()
}

fn write_array(folder: &Path, name: &str, body: &str) {
    fs::write(
        folder.join(name),
        format!("%%MatrixMarket matrix array real general\n{}\n", body.replace(',', "\n")),
    )
    .unwrap();
}

#[test]
fn several_right_hand_sides_are_solved_and_written() {
    let folder = tempfile::tempdir().unwrap();
    write_array(folder.path(), "a.mtx", "2 2,0,2,2,1");
    write_array(folder.path(), "b.mtx", "2 2,4,4,2,1");
    for command in ["lu", "solve"] {
        let output = hotloop(
            folder.path(),
            &format!("{command} a.mtx --rhs b.mtx -o {command}.mtx --json --check --repeat 2"),
        );
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(
            output.status.success()
                && report["backward_error"] == 0.0
                && report["seconds"]["factor"].is_f64(),
            "{report}"
        );
        if command == "solve" {
            assert_eq!(report["inertia"], json!({ "positive": 1, "negative": 1, "zero": 0 }));
        }
        assert_eq!(
            read_block(&folder.path().join(format!("{command}.mtx")), 2).unwrap().values(),
            [1.0, 2.0, 0.0, 1.0]
        );
    }
}

#[test]
fn failures_name_their_cause_and_leave_the_earlier_result() {
    let folder = tempfile::tempdir().unwrap();
    write_array(folder.path(), "singular.mtx", "3 3,1,4,7,2,5,8,3,6,9");
    write_array(folder.path(), "wide.mtx", "1 2,1,2");
    fs::write(folder.path().join("x.mtx"), "earlier").unwrap();
    for (line, status, cause) in [
        ("lu singular.mtx", 1, "singular"),
        ("solve singular.mtx", 1, "singular"),
        ("solve singular.mtx --kind ldlt", 1, "--kind lu"),
        ("lu wide.mtx", 2, "wide.mtx"),
        ("solve wide.mtx", 2, "square"),
        ("solve poisson:2 --rhs singular.mtx", 2, "singular.mtx"),
        ("solve poisson:2 --gpu-memory plenty", 2, "--gpu-memory"),
        ("lu poisson:50", 2, "hotloop solve"),
    ] {
        let output = hotloop(folder.path(), &format!("{line} -o x.mtx"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && message.contains(cause), "{line}: {message}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("x.mtx")).unwrap(), "earlier");
}
