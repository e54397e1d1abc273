//! Text with no banner: triplets, columns, and the exports of Abaqus and CalculiX.

use std::fs;

use hotloop::formats::{load_any_system, load_system, read_any_block, read_block, read_vector};
use hotloop::matrix::Complex;
use hotloop_core::formats::freedoms_of;

use crate::{assert_refused, fixture, fuzz, load_complex, load_real, untidy, with_file};

const TRIPLETS: &str = "1 1 4\n2 1 -1.5\n1 2 2e0\n2 2 5\n";
const CLEAN: [f64; 4] = [4.0, -1.5, 2.0, 5.0];

const BY_NODES: &str = "-1,1, -1,1,  4.0e+00\n7,2, -1,1, -1.5e+00\n7,2, 7,2,  5.0e+00\n7,6, 7,6,  1.0e+36\n";

#[test]
fn triplets_as_programs_and_people_write_them() {
    let others = [
        TRIPLETS.replace(' ', "\t"),
        format!("row;col;value\n;;\n{}", TRIPLETS.replace(' ', ";").replace('\n', ";\n")),
        TRIPLETS.replace(' ', " , "),
        TRIPLETS.replace(' ', "\",\"").lines().flat_map(|line| ["\"", line, "\"\n"]).collect(),
        "0 0 4\n1 0 -1.5\n0 1 2\n1 1 5\n".into(),
        "   1.0000000e+00   1.0000000e+00   4.0000000e+00\n2.0 1.0 -1.5\n1e0 2e0 2\n2 2 5\n2 2 0\n".into(),
        ",row,col,data\n0,0,0,4\n1,1,0,-1.5\n2,0,1,2\n3,1,1,5\n".into(),
        "Column,Row,Value\n1,1,4\n1,2,-1.5\n2,1,2\n2,2,5\n".into(),
        "4 2\n-1.5 5\n".into(),
    ];
    for text in untidy(TRIPLETS).into_iter().chain(others) {
        for name in ["a.txt", "Job-1_STIF1.mtx"] {
            assert_eq!(
                load_real(name, &text).unwrap_or_else(|error| panic!("{error}\n{text}")),
                CLEAN,
                "{text}"
            );
        }
    }
    let complex = "1 1 4.0 1.0\n2 1 1.0 2.0\n1 2 3.0 0.0\n";
    let expected = [(4.0, 1.0), (1.0, 2.0), (3.0, 0.0), (0.0, 0.0)].map(|(re, im)| Complex::new(re, im));
    assert_eq!(load_complex("a.dat", complex).unwrap(), expected);
    assert_refused(load_real("a.dat", complex), 1, "complex");
}

#[test]
fn three_lines_of_three_numbers_need_evidence() {
    assert_refused(load_real("a", "4 1 0\n1 4 1\n0 1 4\n"), 1, "3 x 3");
    assert_eq!(load_real("a", "4 -1 0\n-1 4 -1\n0 -1 4\n").unwrap().len(), 9);
    for text in ["1 1 4.0\n2 1 1.0\n1 2 2.0\n", "i j v\n1 1 4\n2 1 1\n1 2 2\n"] {
        assert_eq!(load_real("a", text).unwrap(), [4.0, 1.0, 2.0, 0.0]);
    }
}

#[test]
fn doubtful_and_bad_triplets_name_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        ("1 2 2e0\n", "2 1 1\n", 1, "half of a symmetric matrix"),
        ("1 2 ", "0 2 ", 3, "from 0 or from 1"),
        ("1 1 4", "2 2 4\n1 1 4", 1, "the matrix's size"),
        ("1 1 4", "1 1 x", 1, "\"x\""),
        ("1 1 4", "l 1 4", 1, "\"l\""),
        ("1 1 4", "1 1 1.#INF", 1, "not a number"),
        ("2 1 ", "2.5 1 ", 2, "whole number"),
        ("2 1 ", "-2 1 ", 2, "outside"),
        ("-1.5", "-1,5", 2, "point"),
        ("1 1 4", "1 1 4,5", 1, "point"),
        ("1 1 4", "value row col\n1 1 4", 2, "put them first"),
        ("-1.5", "", 2, "row column value"),
        ("2 2 5", "2000000000 2 5", 4, "empty"),
        ("\n", "\r", 1, "carriage return"),
        (TRIPLETS, "", 1, "no line of numbers"),
        (TRIPLETS, "3 1\n1\n2\n3\n", 2, "1 numbers here"),
        (TRIPLETS, "1 2\n2 1\n2 2\n", 3, "neither"),
        (TRIPLETS, "0,1,2\n0,0,4\n1,0,1\n1,1,5\n", 1, "number the columns"),
        (TRIPLETS, "1 1 1 4\n2 2 1 1\n3 1 2 5\n", 1, "count the lines"),
        (TRIPLETS, "row,col,imag,real\n1,1,0.5,4\n", 2, "then the imaginary part"),
        (TRIPLETS, "** Assembled nodal loads\n*CLOAD, REAL\n2,3, 5.4e+04\n", 2, "Abaqus keyword"),
    ] {
        assert_refused(load_complex("a.txt", TRIPLETS.replace(from, to)), line, cause);
    }
    assert_refused(load_real("a.txt", b"\xff\xfe1\0 \0"), 1, "UTF-16");
    assert_refused(load_real("a.txt", b"\x1f\x8b\x08"), 0, ".gz");
}

#[test]
fn abaqus_matrices_by_node_and_direction() {
    let symmetric = [4.0, -1.5, 0.0, -1.5, 5.0, 0.0, 0.0, 0.0, 1e36];
    for text in untidy(BY_NODES).into_iter().chain([BY_NODES.replace(',', " ")]) {
        assert_eq!(load_real("a.mtx", &text).unwrap(), symmetric, "{text}");
    }
    let unsymmetric = format!("{BY_NODES}-1,1, 7,2, 2.0e+00\n");
    assert_eq!(load_real("a.mtx", unsymmetric).unwrap()[..4], [4.0, -1.5, 0.0, 2.0]);
    assert_eq!(with_file("a.mtx", BY_NODES, freedoms_of).unwrap().unwrap(), ["-1.1", "7.2", "7.6"]);
    assert_eq!(with_file("a.mtx", TRIPLETS, freedoms_of).unwrap(), None);
    assert_refused(load_real("a.mtx", BY_NODES.replace("7,6, 7", "7,0, 7")), 4, "degree of freedom 0");
}

#[test]
fn calculix_exports_of_heat_and_cyclic_symmetry() {
    let load = |name| load_system(&fixture(name)).unwrap().matrix.into_sparse().unwrap();
    for a in [load("heat.con"), load("heat.sph")] {
        assert!(a.nnz() == 49 && a.is_symmetric(0.0));
    }
    let a = load("sector.sti");
    assert_eq!((a.rows(), a.get(1, 6)), (12, 6670.0216992141));
    assert_eq!((a.get(7, 0), a.get(6, 7)), (-a.get(1, 6), a.get(0, 1)));

    let other_job = fs::read_to_string(fixture("sector.sti")).unwrap().replace("7 7  9", "7 7  8");
    let outcome = with_file("a.sti", other_job, |path| {
        fs::copy(fixture("sector.dof"), path.with_extension("dof")).unwrap();
        load_system(path)
    });
    assert_refused(outcome, 0, "lists 6");
}

#[test]
fn vectors_as_programs_and_people_write_them() {
    let others = [
        "1.5 -2 3e0",
        "1.5, -2, 3",
        "load\n1.5\n-2\n3\n",
        ",0\n0,1.5\n1,-2.0\n2,3.0\n",
        "\"\",\"x\"\n\"1\",1.5\n\"2\",-2\n\"3\",3\n",
        "1.5;\n;\n-2;\n3;\n",
    ];
    for text in untidy("1.5\n-2\n3e0\n").into_iter().chain(others.map(String::from)) {
        assert_eq!(
            with_file("b.csv", &text, |path| read_vector(path, 3)).unwrap(),
            [1.5, -2.0, 3.0],
            "{text}"
        );
    }
    let block = |text: &str| with_file("b.csv", text, |path| read_block(path, 3));
    for text in ["1.0,4\n2.0,5\n3.0,6\n", "a\tb\n1.0\t4\n2\t5\n3\t6\n"] {
        assert_eq!(block(text).unwrap().values(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }
    for (text, line, cause) in [
        ("7,5\n2,25\n3,0\n", 1, "decimals"),
        ("7,5\n2\n3,0\n", 2, "decimals"),
        ("7,5;1\n2;1\n3;1\n", 1, "point"),
        ("n,load\n1,7.5\n2,1.5\n3,0.5\n", 2, "count the lines"),
        ("Node,load\n10,7.5\n20,1.5\n30,0.5\n", 2, "labels the lines"),
        ("Re(b),Im(b)\n1.5,7.5\n2.5,1.5\n3.5,0.5\n", 2, "1.5+2j"),
        ("nan\n1\n2\n3\n", 1, "not finite"),
        ("n/a,1\n2.0,1\n3.0,1\n", 1, "\"n/a\""),
        ("1\n2\n", 2, "needs 3"),
        ("1\n2\n3\n4\n", 4, "more rows"),
        ("1 2 3 4\n", 1, "4 values"),
    ] {
        assert_refused(block(text), line, cause);
    }
    let cut = "1.2500e-05\n".repeat(9) + "1.2500e-0";
    assert_refused(with_file("b.txt", cut, |path| read_vector(path, 10)), 10, "cut short");
    let long_row = "0.12345678901234567 ".repeat(60_000);
    assert_eq!(with_file("b.txt", long_row, |path| read_vector(path, 60_000)).unwrap().len(), 60_000);
}

#[test]
fn mangled_files_never_panic() {
    let pieces = ["", "0", "9", "-", " ", "\n", ",", ";", "\"", "#", ".", "j", "é", "2147483647", "1e308"];
    let files = [
        TRIPLETS,
        BY_NODES,
        ",i,j,v\n0,0,0,4\n1,1,1,5\n",
        "1;2\n3;4\n",
        "(1+2j)\n-3e-1j\n",
        ",0\n0,1\n1,2\n",
    ];
    fuzz(&files, &pieces, |path| {
        vec![load_any_system(path).err(), read_any_block(path, 2).err(), freedoms_of(path).err()]
    });
}
