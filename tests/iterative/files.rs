//! Matrix Market and LDU files: tidy, untidy and bad.

#[path = "../support/mangle.rs"]
mod mangle;

use std::fs;
use std::path::Path;

use hotloop::Error;
use hotloop::formats::{ldu, load_system, market, read_block, read_vector, write_block};
use hotloop::matrix::{Dense, Matrix, System};

use crate::data;

const SYMMETRIC: &str =
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 4\n1 1 4\n2 1 -1.5\n3 2 2\n3 3 5\n";

const RING: &str = "FoamFile { format ascii; note \"a ; b\"; }\nnCells 3; // cells\n\
    lowerAddr List<label> 2(0 1);\nupperAddr (1 2);\n/* equal\n items */ diag List<scalar> 3{4};\n\
    upper 2(-1 -2);\nsource 3(1 2 3);\ninterfaces {\n\
    left { type cyclic; neighbourPatch right; faceCells 1(0); bouCoeffs 1(0.5); }\n\
    right { type cyclic; neighbourPatch left; faceCells 1(2); bouCoeffs 1(0.25); }\n}\n";

fn read_market(text: impl AsRef<[u8]>) -> hotloop::Result<Matrix> {
    market::read(text.as_ref(), Path::new("a.mtx"))
}

fn read_ldu(text: impl AsRef<[u8]>) -> hotloop::Result<System> {
    ldu::read(text.as_ref(), Path::new("a.ldu"))
}

fn by_columns(text: &str) -> Vec<f64> {
    read_market(text).unwrap().into_dense().unwrap().into_values()
}

fn assert_refused(error: Error, line: u64, cause: &str) {
    let message = error.to_string();
    assert_eq!(error.exit_status(), 2);
    assert!(message.contains(&format!("line {line}:")) && message.contains(cause), "{message}");
}

#[test]
fn untidy_files_give_the_clean_matrix() {
    let clean = by_columns(SYMMETRIC);
    assert_eq!(clean, [4.0, -1.5, 0.0, -1.5, 0.0, 2.0, 0.0, 2.0, 5.0]);
    for untidy in [
        SYMMETRIC.replace('\n', " \r\n\r\n"),
        SYMMETRIC.replace(' ', "\t"),
        SYMMETRIC.to_uppercase(),
        SYMMETRIC.replace("symmetric", "symmetric % Brücke"),
        SYMMETRIC.trim_end().to_owned(),
        format!("\u{feff}{SYMMETRIC}"),
        format!("Stiffness, run 7\n\n{SYMMETRIC}% done\n"),
        SYMMETRIC.replace("-1.5", "-0.15D+01 % beam"),
        SYMMETRIC.replace("2 1 ", "1 2 ").replace("3 2 ", "2 3 "),
        SYMMETRIC.replace("2 1 ", "1 2 "),
        SYMMETRIC.replace("3 3 4", "3 3 5").replace("2 1 -1.5", "2 1 -1\n2 1 -0.5"),
        "%%MatrixMarket matrix array real symmetric\n3 3\n4\n-1.5\n0\n0\n2\n5\n".to_owned(),
    ] {
        assert_eq!(by_columns(&untidy), clean, "{untidy}");
    }
}

#[test]
fn skew_pattern_and_rectangular_files() {
    let file = |rest| by_columns(&format!("%%MatrixMarket matrix {rest}"));
    assert_eq!(file("coordinate integer skew-symmetric\n2 2 1\n2 1 3"), [0.0, 3.0, -3.0, 0.0]);
    assert_eq!(file("array real skew-symmetric\n2 2\n3"), [0.0, 3.0, -3.0, 0.0]);
    assert_eq!(file("coordinate pattern general\n1 3 2\n1 3\n1 1"), [1.0, 0.0, 1.0]);
}

#[test]
fn bad_market_files_name_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        ("%%MatrixMarket", "", 1, "banner"),
        ("real", "complex", 1, "complex"),
        ("\n", "\r", 1, "carriage return"),
        ("symmetric", "lower", 1, "\"lower\""),
        ("3 3 4", "3 3 1000000000000", 2, "limits"),
        ("3 3 4", "2000000000 2000000000 4", 2, "empty"),
        ("3 3 4", "3 4 4", 2, "symmetry"),
        ("3 3 4", "3 3 2000000000", 6, "cut short"),
        ("3 3 4", "3 3 3", 6, "more entries"),
        ("2 1 ", "4 1 ", 4, "row 4"),
        ("2 1 ", "2 0 ", 4, "column 0"),
        ("-1.5", "NaN", 4, "not finite"),
        ("-1.5", "-1,5", 4, "point"),
        ("-1.5", "", 4, "row column value"),
        ("3 2 2", "1 2 -1.5", 5, "general"),
        ("symmetric", "skew-symmetric", 3, "diagonal"),
    ] {
        assert_refused(read_market(SYMMETRIC.replace(from, to)).unwrap_err(), line, cause);
    }
}

#[test]
fn a_file_cut_inside_its_last_number_is_refused() {
    let whole =
        format!("%%MatrixMarket matrix array real general\n10 1\n{}", "-1.2500e-05\n1.2500e-05\n".repeat(5));
    assert!(read_market(whole.trim_end()).is_ok());
    for cut in 2..whole.len() {
        assert!(read_market(&whole[..whole.len() - cut]).is_err(), "{cut} bytes cut");
    }
}

#[test]
fn an_ldu_file_with_cyclic_patches() {
    let system = read_ldu(RING).unwrap();
    assert_eq!(read_ldu(format!("\u{feff}{}", RING.replace('\n', "\r\n\r\n"))).unwrap(), system);
    assert_eq!((system.rhs, system.x0), (Some(vec![1.0, 2.0, 3.0]), None));
    assert_eq!(
        system.matrix.into_dense().unwrap().values(),
        [4.0, -1.0, -0.25, -1.0, 4.0, -2.0, -0.5, -2.0, 4.0]
    );
}

#[test]
fn ldu_files_of_two_ranks_with_lists_of_cells() {
    let folder = tempfile::tempdir().unwrap();
    let load = |across: &str| {
        for (rank, across) in ["2(1 1)", across].into_iter().enumerate() {
            let text = format!(
                "myProcNo {rank}; nProcs 2; nCells 1; lowerAddr 0(); upperAddr 0(); diag 1(4); upper 0();
                 interfaces {{ all {{ type cells; faceCells 2{{0}}; neighbourCells {across}; bouCoeffs 2(1 0.5); }} }}"
            );
            std::fs::write(folder.path().join(format!("p.rank{rank}.ldu")), text).unwrap();
        }
        load_system(&folder.path().join("p.rank0.ldu"))
    };
    assert_eq!(load("2(0 1)").unwrap().matrix.into_dense().unwrap().values(), [4.0, -1.0, -1.5, 3.5]);
    assert!(load("2(0 2)").unwrap_err().to_string().contains("only 2 cells"));
    assert!(load("1(0)").unwrap_err().to_string().contains("differ in length"));
}

#[test]
fn bad_ldu_files_name_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        ("(1 2)", "(1 3)", 4, "cell 3"),
        ("2(-1 -2)", "1000000000000(-1 -2)", 7, "promises"),
        ("3{4}", "1000000000000{4}", 6, "3 are needed"),
        ("nCells 3", "nCells 1000000000000", 12, "does not fit"),
        ("-2", "nan", 7, "not finite"),
        ("source", "Lower", 8, "not a key"),
        ("source", "diag", 8, "twice"),
        ("neighbourPatch right", "neighbourPatch top", 10, "no partner"),
        ("type cyclic", "type cyclicAMI", 10, "cyclicAMI"),
    ] {
        assert_refused(read_ldu(RING.replace(from, to)).unwrap_err(), line, cause);
    }
    for length in 0..RING.trim_end().len() {
        assert!(read_ldu(&RING[..length]).is_err(), "cut at {length}");
    }
}

#[test]
fn mangled_files_never_panic() {
    let pieces =
        ["0", "9", "-", " ", "\n", "(", ")", "{", "}", ";", "%", "/", "\"", "D", "é", "4294967296", "1e308"];
    let mut mangle = mangle::mangler(&pieces);
    let array = "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n";
    for _ in 0..mangle::rounds() {
        let errors = [
            read_market(mangle(SYMMETRIC)).err(),
            read_market(mangle(array)).err(),
            read_ldu(mangle(RING)).err(),
        ];
        assert!(errors.iter().flatten().all(|error| matches!(error, Error::File { .. })), "{errors:?}");
    }
}

#[test]
fn written_blocks_read_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let block = Dense::new(3, 2, vec![0.1, -0.0, 5e-324, f64::MAX, 1.0 / 3.0, -7e22]).unwrap();
    let bits = |block: &Dense| Vec::from_iter(block.values().iter().map(|value| value.to_bits()));
    for path in ["x.mtx", "x.mtx.gz"].map(|name| folder.path().join(name)) {
        write_block(&path, &block).unwrap();
        assert_eq!(bits(&read_block(&path, 3).unwrap()), bits(&block));
        assert_refused(read_block(&path, 4).unwrap_err(), 2, "needs 4");
        assert_refused(read_vector(&path, 3).unwrap_err(), 2, "one vector");
    }
    let packed = folder.path().join("x.mtx.gz");
    let bytes = fs::read(&packed).unwrap();
    fs::write(&packed, &bytes[..bytes.len() - 3]).unwrap();
    assert!(read_block(&packed, 3).unwrap_err().to_string().contains("cannot read on"));
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn real_ldu_files_equal_their_market_forms() {
    for (name, rank) in
        [("cavity_p", ""), ("channelCyclic_p", ""), ("pitzDaily_Ux", ""), ("damBreak2d_np2_p_rgh", ".rank1")]
    {
        let file = |ending: &str| data(&format!("openfoam/{name}{ending}.gz"));
        let system = load_system(&file(&format!("{rank}.ldu"))).unwrap();
        let vector = |ending| read_vector(&file(ending), system.matrix.shape().0).ok();
        assert!(system.matrix == load_system(&file(".mtx")).unwrap().matrix, "{name}");
        assert!(system.rhs == vector("_b.mtx") && system.x0 == vector("_x0.mtx"), "{name}");
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn public_matrices_have_their_published_counts() {
    for (name, order, nnz) in [
        ("494_bus_upper", 494, 1666),
        ("bcsstk02_array", 66, 4356),
        ("plskz362_mm", 362, 1760),
        ("dwt_878", 878, 7448),
        ("Ragusa16", 24, 81),
        ("adder_dcop_05", 1813, 11097),
    ] {
        let a = load_system(&data(&format!("matrices/{name}.mtx.gz"))).unwrap().matrix.into_sparse().unwrap();
        assert_eq!((a.rows(), a.values().iter().filter(|&&value| value != 0.0).count()), (order, nnz));
    }
}
