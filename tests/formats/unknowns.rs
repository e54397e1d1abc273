//! Lists of unknowns.

use hotloop::Result;
use hotloop::formats::{read_unknowns, write_block};
use hotloop::matrix::Dense;

use crate::{assert_refused, fixture, fuzz, untidy, with_file};

const ARRAY: &str = "%%MatrixMarket matrix array integer general\n3 1\n7\n1\n9\n";

fn read(text: &str) -> Result<Vec<u32>> {
    with_file("keep.txt", text, |path| read_unknowns(path, 9))
}

#[test]
fn lists_as_people_type_and_save_them() {
    let others = [
        "7 1 9",
        "[1] 7 1\n[3] 9",
        "[[7]\n [1]\n [9]]",
        "7,1;\t9,",
        "[7, 1, 9]",
        "dof_1\n7\n1\n9",
        "7.000000e+00\n1.0e+00\n9.\n",
    ]
    .map(String::from);
    for text in untidy("7\n1\n9\n").into_iter().chain(untidy(ARRAY)).chain(others) {
        assert_eq!(read(&text).unwrap(), [6, 0, 8], "{text}");
    }
    let saved = with_file("keep.npy", "", |path| {
        write_block(path, &Dense::from_column(vec![7.0, 1.0, 9.0])).and_then(|()| read_unknowns(path, 9))
    });
    assert_eq!(saved.unwrap(), [6, 0, 8]);
}

#[test]
fn bad_lists_name_the_line_and_the_cause() {
    for (text, line, cause) in [
        ("1\n0\n", 2, "count from 1"),
        ("1 2\n\n3 2\n", 3, "second time"),
        ("1\n10\n", 2, "outside 1 to 9"),
        ("-1\n", 1, "outside"),
        ("1\n2.5\n", 2, "whole number"),
        ("1-5\n7\n", 1, "whole number"),
        ("keep: 1 2\n3\n", 1, "title"),
        ("keep=1\n3\n", 1, "title"),
        ("dof\nNaN\n3\n", 2, "\"NaN\""),
        ("1\nend\n", 2, "\"end\""),
        ("# none\n", 0, "no unknown"),
        (&ARRAY.replace("9\n", ""), 4, "header gives 3"),
        (&ARRAY.replace("3 1", "3 2"), 2, "one column"),
    ] {
        assert_refused(read(text), line, cause);
    }
    assert_refused(read_unknowns(&fixture("vector.npy"), 9), 0, "item 3");
    assert_refused(read_unknowns(&fixture("u16.npy"), 9), 0, "one column");
}

#[test]
fn mangled_lists_never_panic() {
    let pieces = ["", "0", "9", "-", " ", "\n", ",", "#", ".", "e", "é", "4294967297", "1e308"];
    fuzz(&["unknown\n7, 1 # two\n9.0\n", ARRAY], &pieces, |path| vec![read_unknowns(path, 9).err()]);
}
