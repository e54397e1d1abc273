//! Outputs: never an input, through links, into pipes, and with the mode that they had.

use std::fs;

use crate::{shell, text};

const PREPARE: &str = "printf '%%%%MatrixMarket matrix array real general\\n1 1\\n4\\n' > a.mtx; cp a.mtx b.mtx; \
                       ln -s a.mtx soft.mtx; ln a.mtx hard.mtx; mkdir deep; ln -s .. deep/up";
const ONE: &str = "%%MatrixMarket matrix array real general\n1 1\n1e0\n";

#[test]
fn an_output_that_is_an_input_is_refused_by_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let ranks = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/openfoam/damBreak2d_np2_p_rgh.rank");
    let more = format!(
        "echo 1 1 2.0e+00 > k.sti; echo 1.1 > k.dof; for r in 0 1; do cp '{ranks}'$r.ldu.gz p.rank$r.ldu.gz; done"
    );
    assert!(shell(folder.path(), &format!("{PREPARE}; {more}")).status.success());
    let contents = || text(&shell(folder.path(), "cksum *.*").stdout);
    let before = contents();
    let names = ["a.mtx", "./soft.mtx", "hard.mtx", "deep/up/a.mtx", "absent/../a.mtx"];
    let plain = ["solve", "lu", "pcg", "bicgstab", "spmv"]
        .iter()
        .zip(names)
        .map(|(command, name)| format!("{command} a.mtx -o {name}"));
    let others = [
        "solve soft.mtx --null-space a.mtx",
        "solve a.mtx --null-space new.mtx -o deep/up/new.mtx",
        "lu a.mtx --rhs b.mtx -o b.mtx",
        "pcg a.mtx --x0 b.mtx -o b.mtx",
        "spmv a.mtx --x b.mtx -o b.mtx",
        "solve k.sti -o k.dof",
        "pcg p.rank0.ldu.gz -o p.rank1.ldu.gz",
    ];
    for line in plain.chain(others.map(String::from)) {
        let output = shell(folder.path(), &format!("hotloop {line}"));
        assert!(
            output.status.code() == Some(2) && text(&output.stderr).contains("this output"),
            "{line}: {output:?}"
        );
    }
    assert_eq!(contents(), before);
}

#[test]
fn links_are_written_through_and_modes_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let line = "echo old > deep/x.mtx; chmod 640 deep/x.mtx; ln -s deep/x.mtx link; ln -s deep/new.mtx dangling; \
                hotloop solve a.mtx -o link && hotloop solve a.mtx -o dangling && test -L link && test -L dangling";
    assert!(shell(folder.path(), &format!("{PREPARE}; {line}")).status.success());
    for name in ["deep/x.mtx", "deep/new.mtx"] {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), ONE);
    }
    assert!(text(&shell(folder.path(), "ls -l deep/x.mtx").stdout).starts_with("-rw-r-----"));
}

#[test]
fn a_pipe_is_written_into() {
    let folder = tempfile::tempdir().unwrap();
    let line =
        "mkfifo pipe; hotloop solve a.mtx -o pipe > report & timeout 60 cat pipe; wait $! && test -p pipe";
    let output = shell(folder.path(), &format!("{PREPARE}; {line}"));
    assert!(output.status.success() && text(&output.stdout) == ONE, "{output:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_file_is_added_to() {
    let folder = tempfile::tempdir().unwrap();
    let line = "ln -s /proc/self/fd/1 stdout; echo first > log; hotloop solve a.mtx -o stdout >> log";
    assert!(shell(folder.path(), &format!("{PREPARE}; {line}")).status.success());
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.starts_with(&format!("first\n{ONE}")) && log.contains("backward"), "{log}");
}
