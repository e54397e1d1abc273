//! Faults of the machine: each gives a clear message and the right status, and spares earlier results.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use crate::{shell, text};

fn assert_fails(folder: &Path, line: &str, status: i32, cause: &str) {
    fs::write(folder.join("x.mtx"), "earlier").unwrap();
    let output = shell(folder, line);
    let message = text(&output.stderr);
    assert!(
        output.status.code() == Some(status) && message.contains(cause),
        "{line}: {:?} {message}",
        output.status
    );
    assert_eq!(fs::read_to_string(folder.join("x.mtx")).unwrap(), "earlier");
    assert_eq!(text(&shell(folder, "ls -A | grep '^.hotloop'").stdout), "", "{line} left a temporary file");
}

#[test]
fn a_failing_driver_is_named_and_only_auto_goes_on_without_it() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/driver.c");
    assert!(shell(folder.path(), &format!("cc -shared -fPIC '{source}' -o libcuda.so.1")).status.success());
    // The toolkit's stub comes first by name, and must be passed over.
    assert!(
        shell(folder.path(), &format!("cc -shared -fPIC -DSTUB '{source}' -o libcuda.so")).status.success()
    );
    for (fault, device, cause) in [
        ("old driver", 0, "update it to 11.4"),
        ("no device", 0, "finds no device"),
        ("old card", 0, "compute capability 6.0"),
        ("memory taken", 0, "create a context: out of memory"),
        ("stub", 0, "the toolkit's stub"),
        ("context 46", 0, "busy or unavailable (error 46)"),
        ("compiler 221", 0, "JIT compiler is not found (error 221)"),
        ("compiler 222", 0, "unsupported (error 222)"),
        ("start 802", 0, "Fabric Manager"),
        ("start 803", 0, "kernel module mismatch (error 803)"),
        ("start 9999", 0, "(error 9999)"),
        ("memory taken", 3, "there is no GPU 3"),
    ] {
        let hotloop = format!("FAULT='{fault}' LD_LIBRARY_PATH=. hotloop --device {device}");
        for command in ["solve", "lu", "pcg", "spmv"] {
            assert_fails(
                folder.path(),
                &format!("{hotloop} {command} poisson:4 -o x.mtx --backend gpu"),
                3,
                cause,
            );
        }
        let output = shell(folder.path(), &format!("{hotloop} info 2>&1"));
        let report = text(&output.stdout);
        assert!(
            output.status.success() && report.contains("cpu (") && report.contains(cause),
            "{fault}: {report}"
        );
    }
}

#[test]
fn auto_takes_the_cpu_for_a_large_job_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/driver.c");
    assert!(shell(folder.path(), &format!("cc -shared -fPIC '{source}' -o libcuda.so.1")).status.success());
    for (fault, job) in [
        ("compiler 222", "pcg poisson:40"),
        ("compiler 221", "lu dense:1900"),
        ("start 803", "solve solid:17"),
    ] {
        let output = shell(
            folder.path(),
            &format!("FAULT='{fault}' LD_LIBRARY_PATH=. RAYON_NUM_THREADS=1 hotloop {job}"),
        );
        let message = text(&output.stderr);
        let says_why = message.contains(&fault[fault.len() - 3..]) && message.contains("running on the CPU");
        assert!(output.status.success() && says_why, "{job}: {message}");
    }
    assert!(shell(folder.path(), "FAULT=stub LD_LIBRARY_PATH=. hotloop demo").status.success());
}

/// A driver function that the shim does not define would be looked up by cudarc, which prefers the stub.
#[test]
fn no_driver_call_goes_through_another_loader() {
    let command = fs::read(env!("CARGO_BIN_EXE_hotloop")).unwrap();
    let has = |text: &str| memchr::memmem::find(&command, text.as_bytes()).is_some();
    assert!(has("libcuda.so.1") && !has("Unable to dynamically load"));
}

#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for command in ["solve", "lu", "pcg", "spmv"] {
        // A limit on the size of files fails a write as a full disk does.
        let line = format!("trap '' XFSZ; ulimit -f 1; hotloop {command} twophase:9 -o x.mtx");
        assert_fails(folder.path(), &line, 3, "cannot write x.mtx");
        assert_fails(
            folder.path(),
            &format!("hotloop {command} poisson:3 -o x.mtx/below.mtx"),
            3,
            "cannot write",
        );
    }
    assert_fails(folder.path(), "hotloop info > /dev/full", 3, "cannot write the report");
}

#[test]
fn a_closed_pipe_ends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let output = shell(folder.path(), "(sleep 0.2; hotloop solve poisson:3 -o x.mtx; echo $? >&2) | true");
    assert_eq!(text(&output.stderr), "0\n");
    assert!(folder.path().join("x.mtx").exists());
}

#[test]
fn a_header_that_claims_too_much_is_refused_in_little_memory() {
    let folder = tempfile::tempdir().unwrap();
    let header = "%%MatrixMarket matrix coordinate real general\n1000000 1000000 1000000000000\n1 1 1\n";
    fs::write(folder.path().join("huge.mtx"), header).unwrap();
    for command in ["solve", "lu", "pcg", "spmv"] {
        assert_fails(
            folder.path(),
            &format!("ulimit -v 1000000; hotloop {command} huge.mtx -o x.mtx"),
            2,
            "huge.mtx, line 2",
        );
    }
}

#[test]
fn running_out_of_memory_is_a_fault_of_the_machine() {
    let folder = tempfile::tempdir().unwrap();
    let line = "ulimit -v 1000000; RAYON_NUM_THREADS=2 hotloop pcg poisson:220 --backend cpu -o x.mtx";
    assert_fails(folder.path(), line, 3, "out of memory");
}
