//! Harwell-Boeing, Rutherford-Boeing and CalculiX files: tidy, untidy and bad.

#[path = "support/mangle.rs"]
mod mangle;

use std::fs;
use std::path::Path;

use hotloop::Error;
use hotloop::formats::{calculix, harwell, load_system, read_vector};
use hotloop::matrix::{Matrix, System, norm_inf};

const CLEAN: [f64; 9] = [4.0, -1.5, 0.0, -1.5, 0.0, 2.0, 0.0, 2.0, 5.0];

const RSA: &str = "Three rows                                                              THREE
             6             1             1             2             2
RSA                        3             3             4             0
(4I5)           (4I1)           (1P,3D10.3)         (2F6.2)
F                          1             0
    1    3    4    5
1233
 4.000D+00-1.500D+00 2.000D+00
 5.000D+00
  1.00-22.50
  3.00
";

const STI: &str = "1 1  4.0000e+00\n1 2 -1.5000e+00\n2 2  0.0000e+00\n2 3  2.0000e+00\n3 3  5.0000e+00\n";

fn read_harwell(text: impl AsRef<[u8]>) -> hotloop::Result<System> {
    harwell::read(text.as_ref(), Path::new("a.rsa"))
}

fn read_calculix(text: impl AsRef<[u8]>) -> hotloop::Result<Matrix> {
    calculix::read(text.as_ref(), Path::new("a.sti")).map(Matrix::Sparse)
}

fn by_columns(matrix: Matrix) -> Vec<f64> {
    matrix.into_dense().unwrap().into_values()
}

/// What any text file goes through on its way between people.
fn untidy(text: &str) -> Vec<String> {
    vec![
        text.to_owned(),
        text.replace('\n', "  \r\n\r\n"),
        text.trim_end().to_owned(),
        format!("{}   ", text.trim_end()),
        text.to_lowercase(),
        text.to_uppercase(),
        format!("\u{feff}{text}"),
        format!("Stiffness, run 7\n\n{text}"),
    ]
}

fn assert_refused(error: Error, line: u64, cause: &str) {
    let message = error.to_string();
    assert_eq!(error.exit_status(), 2);
    assert!(message.contains(&format!("line {line}:")) && message.contains(cause), "{message}");
}

#[test]
fn untidy_harwell_files_give_the_clean_system() {
    let sparse_side = RSA.replace("F     ", "M 1 3").replace("     1             0\n    1", "\n    1");
    let others = [
        RSA.replace("1233", "1 2 3 3").replace("-1.500D+00 2", "\t-1.500D+00\t2"),
        RSA.replace("D+00", "D 00"),
        RSA.replace("1P,3D10.3", "1P3E10.3E2"),
        RSA.replace("1    3    4    5\n1233", "1    2    3    5\n1123"),
        sparse_side.replace("  1.00", "    1    4\n123\n  1.00"),
    ];
    for text in untidy(RSA).into_iter().chain(others) {
        let system = read_harwell(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!((system.rhs, system.x0), (Some(vec![1.0, -22.5, 3.0]), None), "{text}");
        assert_eq!(by_columns(system.matrix), CLEAN, "{text}");
    }
    let guessed = read_harwell(RSA.replace("F  ", "FGX") + "7.0 8.0\n9.0\n1.0 1.0\n1.0\n").unwrap();
    assert_eq!(guessed.x0, Some(vec![7.0, 8.0, 9.0]));
}

#[test]
fn rutherford_files_of_each_kind() {
    let file = |rest| by_columns(read_harwell(format!("title\n3 1 1 1\n{rest}")).unwrap().matrix);
    assert_eq!(file("iza 2 2 1 0\n(9i2) (9i2) (9i3)\n 1 2 2\n 2\n  3"), [0.0, 3.0, -3.0, 0.0]);
    assert_eq!(file("pra 1 3 2 0\n(9i2) (9i2)\n 1 2 2 3\n 1 1"), [1.0, 0.0, 1.0]);
    assert_eq!(file("rua 2 2 2 0\n(9i2) (9i2) (3e9.1)\n 1 3 3\n 2 1\n1.0e0 2.0e0\n"), [2.0, 1.0, 0.0, 0.0]);
}

#[test]
fn bad_harwell_files_name_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        ("RSA", "XYZ", 1, "no Harwell-Boeing header"),
        ("\n", "\r", 1, "carriage return"),
        ("RSA", "CSA", 3, "complex"),
        ("RSA", "RSE", 3, "elements"),
        ("RSA", "RZA", 8, "diagonal"),
        ("  4   ", " 1000000000000 ", 3, "limit"),
        ("3             3", "2000000000 2000000000", 3, "empty"),
        ("3             3", "3 4", 3, "symmetry"),
        ("(4I1)", "(4A1)", 4, "Fortran format"),
        ("(2F6.2)", "", 4, "missing"),
        ("F  ", "Q  ", 5, "right-hand sides"),
        ("3    4    5", "4    3    5", 6, "ascend"),
        ("3    4    5", "3    4    4", 6, "ascend"),
        ("1233", "1243", 7, "row 4"),
        ("1233", "12333", 7, "more row indices"),
        ("1233", "1213", 8, "one triangle"),
        (" 5.000D+00", "NaN", 9, "not finite"),
        (" 5.000D+00", "5,000D+00", 9, "point"),
        (" 5.000D+00", "5.0", 9, "power of ten"),
        ("  3.00", "300", 11, "power of ten"),
        ("  3.00", "", 11, "cut short"),
    ] {
        assert_refused(read_harwell(RSA.replace(from, to)).unwrap_err(), line, cause);
    }
    let without_side = RSA[..RSA.find("  1.00").unwrap()]
        .replace("2             2", "2")
        .replace("F                          1             0\n", "");
    assert!(read_harwell(&without_side).is_ok());
    assert_refused(read_harwell(without_side.clone() + " 6.000D+00\n").unwrap_err(), 9, "more values");
    for length in 0..without_side.trim_end().len() {
        assert!(read_harwell(&without_side[..length]).is_err(), "cut at {length}");
    }
}

#[test]
fn untidy_calculix_files_give_the_clean_matrix() {
    let others = [
        STI.replace(' ', "\t"),
        STI.replace('e', "D"),
        STI.replace("1 2 ", "2 1 ").replace("2 3 ", "3 2 "),
        STI.replace("1 2 -1.5000e+00", "1 2 -1\n1 2 -0.5"),
        STI.lines().rev().flat_map(|line| [line, "\n"]).collect(),
    ];
    for text in untidy(STI).into_iter().chain(others) {
        assert_eq!(by_columns(read_calculix(&text).unwrap()), CLEAN, "{text}");
    }
}

#[test]
fn bad_calculix_files_name_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        (STI, "", 1, "nothing"),
        ("1 1 ", "-1 1 ", 1, "row -1"),
        ("1 2 ", "0 2 ", 2, "row 0"),
        ("1 2 ", "1 1000000000000 ", 2, "outside"),
        ("3 3 ", "2000000000 2000000000 ", 5, "empty"),
        ("-1.5000e+00", "nan", 2, "not finite"),
        ("-1.5000e+00", "-1.5 0.5", 2, "row column value"),
        ("2 2 ", "2 1 ", 3, "one triangle"),
        ("3 3  5.0000e+00\n", "", 4, "cut short"),
        ("5.0000e+00\n", "5.0000e+0", 5, "cut short"),
    ] {
        assert_refused(read_calculix(STI.replacen(from, to, 1)).unwrap_err(), line, cause);
    }
}

#[test]
fn the_list_of_freedoms_shows_missing_columns() {
    let folder = tempfile::tempdir().unwrap();
    let (matrix, list) = (folder.path().join("job.STI"), folder.path().join("job.dof"));
    fs::write(&matrix, STI).unwrap();
    fs::write(&list, "1.1\n1.2\n1.3\n").unwrap();
    assert_eq!(by_columns(load_system(&matrix).unwrap().matrix), CLEAN);
    fs::write(&list, "1.1\n1.2\n1.3\n2.1\n").unwrap();
    assert!(load_system(&matrix).unwrap_err().to_string().contains("lists 4"));
}

#[test]
fn mangled_files_never_panic() {
    let pieces =
        ["", "0", "9", "-", " ", "\n", "(", ")", ".", "P", "D", "M", "G", "é", "2147483647", "1e308"];
    let sparse_side = RSA
        .replace("F                          1             0", "MG 1 2")
        .replace("  1.00", "1 3\n13\n  1.00");
    let mut mangle = mangle::mangler(&pieces);
    for _ in 0..mangle::rounds() {
        let errors = [
            read_harwell(mangle(RSA)).err(),
            read_harwell(mangle(&sparse_side)).err(),
            read_calculix(mangle(STI)).err(),
        ];
        assert!(errors.iter().flatten().all(|error| matches!(error, Error::File { .. })), "{errors:?}");
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn published_and_exported_files_match_their_references() {
    let data = std::path::PathBuf::from(std::env::var_os("HOTLOOP_DATA").unwrap());
    let load = |name| load_system(&data.join(name)).unwrap().matrix;
    assert_eq!(
        by_columns(load("matrices/bcsstk02.rsa.gz")),
        by_columns(load("matrices/bcsstk02_array.mtx.gz"))
    );

    let [k, m] = ["calculix/cylinder.sti.gz", "calculix/cylinder.mas.gz"]
        .map(|name| load(name).into_sparse().unwrap());
    assert_eq!((k.rows(), k.nnz(), k.columns()), (6912, 449_280, m.columns()));
    let [u, f] = ["sol", "rhs"]
        .map(|name| read_vector(&data.join(format!("calculix/cylinder.{name}.mtx.gz")), 6912).unwrap());
    let misfit: Vec<f64> =
        (0..6912).map(|i| f[i] - k.entries(i).map(|(j, value)| value * u[j]).sum::<f64>()).collect();
    // The displacements were printed with seven digits.
    assert!(norm_inf(&misfit) < 1e-4 * norm_inf(&f));
}
