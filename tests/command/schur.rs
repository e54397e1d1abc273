//! `hotloop schur`, on matrices whose complements are known.

use crate::systems::{Folder, complex};

#[test]
fn the_complement_is_in_the_order_of_the_list() {
    let folder = Folder::new();
    // [2 4 0; 1 5 3; 2 0 7]
    folder.market("a.mtx", "array real general", "3 3,2,1,2,4,5,0,0,3,7");
    folder.write("keep.txt", "3,2");
    let report = folder.gives("schur a.mtx --keep keep.txt --repeat 2", 2, &[7.0, 3.0, -4.0, 3.0]);
    assert!(report["kept"] == 2 && report["rows"] == 3 && report["kind"] == "lu", "{report}");
    assert!(report["error"].as_f64().unwrap() < 1e-14 && report["seconds"]["factor"].is_f64(), "{report}");

    folder.write("keep.txt", "2,1");
    folder.gives("schur real.mtx --keep keep.txt", 2, &[4.0, 1.0, 3.0, 2.0]);
    folder.write("keep.txt", "1");
    folder.gives("schur complex.mtx --keep keep.txt", 1, &complex([(2.0, 0.25)]));
}

#[test]
fn a_free_structure_condenses_onto_its_ends() {
    let folder = Folder::new();
    // Two springs in a row, of stiffness 2.
    folder.market("k.mtx", "coordinate real general", "3 3 5,1 1 2,1 2 -2,2 2 4,2 3 -2,3 3 2");
    folder.write("ends.txt", "1 3");
    for (asked, kind) in [("auto", "cholesky"), ("ldlt", "ldlt"), ("lu", "lu")] {
        let line = format!("schur k.mtx --symmetric --keep ends.txt --kind {asked} --gpu-memory 1GB");
        assert_eq!(folder.gives(&line, 2, &[1.0, -1.0, -1.0, 1.0])["kind"], kind);
    }
    // One end alone meets no resistance, so the check must not measure against the result's own size.
    folder.write("end.txt", "3");
    folder.gives("schur k.mtx --symmetric --keep end.txt", 1, &[0.0]);
}

#[test]
fn a_singular_block_names_its_free_node() {
    let folder = Folder::new();
    // Node 7 is grounded, and nodes 12 and 13 are tied only to each other.
    folder.write("k.sti", "1 1 2.0,2 2 0.5,2 3 -0.5,3 3 0.5");
    folder.write("k.dof", "7.1,12.3,13.3");
    folder.write("keep.txt", "1");
    let message =
        folder.refuses("schur k.sti --keep keep.txt -o x.mtx", 1, "the block to be eliminated is singular");
    let names = ["2 (node 12, direction 3) is free", "3 (node 13, direction 3) is free"];
    assert!(names.iter().any(|name| message.contains(name)) && message.contains("--keep"), "{message}");
}

#[test]
fn failures_name_their_cause_and_leave_every_file() {
    let folder = Folder::new();
    folder.market("wide.mtx", "array real general", "1 2,1,2");
    folder.write("ones", "1");
    folder.write("far.txt", "1,3");
    for (line, status, cause) in [
        ("real.mtx -o x.mtx", 2, "--keep"),
        ("real.mtx --keep ones", 2, "--output"),
        ("real.mtx --keep ones -o ones", 2, "ones"),
        ("real.mtx --keep ones -o real.mtx", 2, "real.mtx"),
        ("real.mtx --keep far.txt -o x.mtx", 2, "far.txt, line 2"),
        ("real.mtx --keep absent.txt -o x.mtx", 2, "absent.txt"),
        ("wide.mtx --keep ones -o x.mtx", 2, "wide.mtx: the matrix is 1 x 2"),
        ("real.mtx --keep ones --kind ldlt -o x.mtx", 1, "--kind lu"),
    ] {
        folder.refuses(&format!("schur {line}"), status, cause);
    }
}
