//! Complex matrices and vectors in the text formats.

use hotloop::formats::{load_any_system, read_any_block, read_block, write_block};
use hotloop::matrix::{AnyBlock, AnySystem, Complex, Dense};

use crate::{assert_refused, by_columns, fuzz, load_complex, load_real, untidy, with_file};

const HERMITIAN: &str =
    "%%MatrixMarket matrix coordinate complex hermitian\n2 2 3\n1 1 4 0\n2 1 1 -2\n2 2 5 0\n";

const CHA: &str = "Two rows\n5 1 1 2 1\nCHA 2 2 3 0\n(3I2) (3I2) (3E8.1) (4E8.1)\nF 1 0\n 1 3 4\n 1 2 2\n\
    4.0e+00 0.0e+00 1.0e+00\n-2.0e+00 5.0e+00 0.0e+00\n1.0e+00 2.0e+00 3.0e+00 4.0e+00\n";

fn numbers<const N: usize>(parts: [(i8, i8); N]) -> Vec<Complex> {
    parts.iter().map(|&(re, im)| Complex::new(re.into(), im.into())).collect()
}

#[test]
fn each_symmetry_of_matrix_market() {
    for text in untidy(HERMITIAN) {
        assert_eq!(load_complex("a.mtx", text).unwrap(), numbers([(4, 0), (1, -2), (1, 2), (5, 0)]));
    }
    for (rest, expected) in [
        ("coordinate complex symmetric\n2 2 2\n1 1 4 1\n2 1 1 -2", [(4, 1), (1, -2), (1, -2), (0, 0)]),
        ("coordinate complex hermitian\n2 2 1\n1 2 1 2", [(0, 0), (1, -2), (1, 2), (0, 0)]),
        ("coordinate complex general\n2 2 2\n1 2 1 2\n1 2 1 1", [(0, 0), (0, 0), (2, 3), (0, 0)]),
        ("array complex hermitian\n2 2\n4 0\n1 -2\n5 0", [(4, 0), (1, -2), (1, 2), (5, 0)]),
        ("array complex skew-symmetric\n2 2\n1 -2", [(0, 0), (1, -2), (-1, 2), (0, 0)]),
        ("array real symmetric\n2 2\n1\n2\n3", [(1, 0), (2, 0), (2, 0), (3, 0)]),
    ] {
        assert_eq!(
            load_complex("a.mtx", format!("%%MatrixMarket matrix {rest}")).unwrap(),
            numbers(expected),
            "{rest}"
        );
    }
}

#[test]
fn harwell_files_with_a_right_hand_side() {
    for (kind, upper) in [("CHA", (1, 2)), ("CSA", (1, -2)), ("CUA", (0, 0))] {
        let AnySystem::Complex(system) =
            with_file("a.cua", CHA.replace("CHA", kind), load_any_system).unwrap()
        else {
            panic!("{kind} is complex")
        };
        assert_eq!(system.rhs, Some(numbers([(1, 2), (3, 4)])));
        assert_eq!(by_columns(system.matrix), numbers([(4, 0), (1, -2), upper, (5, 0)]));
    }
}

#[test]
fn bad_complex_files_name_the_line_and_the_cause() {
    assert_refused(load_real("a.mtx", HERMITIAN), 1, "complex");
    assert_refused(load_real("a.cha", CHA), 3, "complex");
    assert_refused(load_complex("a.mtx", HERMITIAN.replace("1 -2", "1")), 4, "real imaginary");
    assert_refused(load_complex("a.mtx", HERMITIAN.replace("5 0", "5 1")), 5, "diagonal");
    assert_refused(
        load_complex("a.mtx", "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n\n1 1\n5 1\n"),
        6,
        "diagonal",
    );
    assert_refused(load_complex("a.cha", CHA.replace(" 4.0e+00\n", "\n")), 10, "cut short");
}

#[test]
fn written_blocks_read_back_exactly() {
    let values = [0.1, 0.0, 5e-324, f64::MAX, 1.0 / 3.0, -7e22];
    let real = Dense::new(3, 2, values.to_vec()).unwrap();
    let complex = Dense::new(3, 2, values.map(|value| Complex::new(value, -value / 3.0)).to_vec()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for path in ["x.mtx", "x.NPY", "x.npy.gz", "x.npz"].map(|name| folder.path().join(name)) {
        write_block(&path, &real).unwrap();
        assert_eq!(read_any_block(&path, 3).unwrap(), AnyBlock::Real(real.clone()));
        write_block(&path, &complex).unwrap();
        assert_eq!(read_any_block(&path, 3).unwrap(), AnyBlock::Complex(complex.clone()));
        assert_refused(read_block(&path, 3), 0, "complex");
        assert_refused(read_any_block(&path, 4), 0, "needs 4");
    }
}

#[test]
fn mangled_files_never_panic() {
    let pieces = ["", "0", "9", "-", " ", "\n", "(", ".", "#", "M", "G", "é", "2147483647", "1e308"];
    let array = "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n1 -2\n5 0";
    fuzz(&[HERMITIAN, CHA, array], &pieces, |path| {
        let as_harwell = hotloop::formats::harwell::read_any(&std::fs::read(path).unwrap()[..], path);
        vec![load_any_system(path).err(), as_harwell.err()]
    });
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn a_public_matrix_has_its_published_count() {
    let path =
        std::path::PathBuf::from(std::env::var_os("HOTLOOP_DATA").unwrap()).join("matrices/young1c.mtx.gz");
    let a = load_any_system(&path).unwrap().into_complex().unwrap().matrix.into_sparse().unwrap();
    assert_eq!((a.rows(), a.nnz()), (841, 4089));
    assert!(a.values().iter().any(|value| value.im != 0.0));
}
