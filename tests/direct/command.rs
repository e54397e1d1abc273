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
        assert_eq!((&report["rank"], &report["componentwise_error"]), (&2.into(), &0.0.into()));
        assert!(report["forward_error"].as_f64().unwrap() < 1e-14);
        assert_eq!(report["difference_from_reference"], 0.0);
        if command == "solve" {
            assert_eq!(report["nnz"], 3);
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
    write_array(folder.path(), "indefinite.mtx", "2 2,1,2,2,1");
    write_array(folder.path(), "wide.mtx", "1 2,1,2");
    write_array(folder.path(), "outside.mtx", "3 1,1,0,0");
    fs::write(folder.path().join("x.mtx"), "earlier").unwrap();
    for (line, status, cause) in [
        ("lu singular.mtx", 1, "singular"),
        ("solve singular.mtx", 1, "singular"),
        ("solve singular.mtx --kind ldlt", 1, "--kind lu"),
        ("solve indefinite.mtx --kind cholesky", 1, "--kind ldlt"),
        ("lu wide.mtx", 2, "wide.mtx"),
        ("solve wide.mtx", 2, "wide.mtx: the matrix is 1 x 2"),
        ("pcg wide.mtx", 2, "wide.mtx: the matrix is 1 x 2"),
        ("bicgstab wide.mtx", 2, "wide.mtx: the matrix is 1 x 2"),
        ("solve singular.mtx --null-space n.mtx", 1, "--allow-singular"),
        ("solve singular.mtx --allow-singular --rhs outside.mtx", 1, "inconsistent"),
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

#[test]
fn a_free_structure_names_its_nodes_and_can_be_solved() {
    let folder = tempfile::tempdir().unwrap();
    // A grounded spring, and a pair of nodes that float.
    let stiffness = "1 1  2.0000000000000e+00\n2 2  3.3333333333333e-01\n2 3 -3.3333333333333e-01\n3 3  3.3333333333334e-01\n";
    fs::write(folder.path().join("k.sti"), stiffness).unwrap();
    fs::write(folder.path().join("k.dof"), "7.1\n12.3\n13.3\n").unwrap();
    write_array(folder.path(), "balanced.mtx", "3 1,2,1,-1");
    for command in ["solve", "lu"] {
        let output = hotloop(folder.path(), &format!("{command} k.sti --rhs balanced.mtx"));
        let message = String::from_utf8_lossy(&output.stderr);
        let names_a_node = ["2 (node 12, direction 3) is free", "3 (node 13, direction 3) is free"]
            .map(|name| message.contains(name));
        assert!(output.status.code() == Some(1) && names_a_node.contains(&true), "{message}");
    }
    let line = "solve k.sti --rhs balanced.mtx --allow-singular --null-space n.mtx -o x.mtx --check --json";
    let report: Value = serde_json::from_slice(&hotloop(folder.path(), line).stdout).unwrap();
    assert_eq!(
        (&report["rank"], &report["inertia"]),
        (&2.into(), &json!({ "positive": 2, "negative": 0, "zero": 1 }))
    );
    let [x, null] =
        ["x.mtx", "n.mtx"].map(|name| read_block(&folder.path().join(name), 3).unwrap().into_values());
    assert!(x[0] == 1.0 && (x[1] - x[2] - 3.0).abs() < 1e-12 && x[1] * x[2] == 0.0, "{x:?}");
    assert!(null[0] == 0.0 && (null[1] - 1.0).abs() < 1e-13 && (null[2] - 1.0).abs() < 1e-13, "{null:?}");
    assert!(hotloop(folder.path(), "solve k.sti --null-space n.mtx").status.success());
}

#[test]
fn lost_digits_are_told() {
    let folder = tempfile::tempdir().unwrap();
    let hilbert = |name: &str, n: usize, digits: usize| {
        let entries = (0..n * n).map(|k| format!("{:.digits$e}", 1.0 / (k / n + k % n + 1) as f64));
        write_array(folder.path(), name, &format!("{n} {n},{}", Vec::from_iter(entries).join(",")));
    };
    let report = |line: &str| serde_json::from_slice::<Value>(&hotloop(folder.path(), line).stdout).unwrap();
    hilbert("rounded.mtx", 6, 7);
    for command in ["lu", "solve"] {
        assert!(
            report(&format!("{command} rounded.mtx --json"))["notes"].to_string().contains("only 8 digits")
        );
    }
    // Exact arithmetic on these doubles gives 8.885e-14.
    hilbert("full.mtx", 12, 17);
    fs::write(folder.path().join("last.txt"), "12").unwrap();
    let schur = report("schur full.mtx --keep last.txt -o s.mtx --json");
    let error = (read_block(&folder.path().join("s.mtx"), 1).unwrap().values()[0] / 8.885e-14 - 1.0).abs();
    assert!(
        error <= schur["forward_error"].as_f64().unwrap()
            && schur["notes"].to_string().contains("far larger terms")
    );
}
