//! The options of `hotloop solve`, on systems whose answers are known.

use std::fs;

use serde_json::json;

use crate::systems::{Folder, complex};

#[test]
fn the_matrix_and_the_right_hand_sides_may_each_be_complex() {
    let folder = Folder::new();
    folder.market("b.mtx", "array complex general", "2 1,2 2,0 7");
    let report = folder.gives("solve complex.mtx --rhs b.mtx", 2, &complex([(1.0, 0.0), (0.0, 1.0)]));
    assert!(report["complex"] == true && report["kind"] == "lu" && report.get("symmetry").is_none());

    folder.market("b.mtx", "array real general", "2 1,0,65");
    folder.gives("solve complex.mtx --rhs b.mtx", 2, &complex([(-8.0, 1.0), (17.0, 6.0)]));

    folder.market("b.mtx", "array complex general", "2 2,2 1,3 4,1 0,4 0");
    let expected = complex([(1.0, 0.0), (0.0, 1.0), (0.0, 0.0), (1.0, 0.0)]);
    assert_eq!(folder.gives("solve real.mtx --rhs b.mtx --repeat 2", 2, &expected)["right_hand_sides"], 2);
}

#[test]
fn a_complex_solution_is_written_in_the_format_of_its_ending() {
    let folder = Folder::new();
    for (name, start) in [
        ("y.mtx", &b"%%MatrixMarket matrix array complex"[..]),
        ("y.npy", b"\x93NUMPY"),
        ("y.npz", b"PK"),
        ("y.mtx.gz", b"\x1f\x8b"),
    ] {
        folder.report(&format!("solve complex.mtx -o {name}"));
        assert!(fs::read(folder.path(name)).unwrap().starts_with(start), "{name}");
        folder.gives(&format!("solve real.mtx --rhs {name}"), 2, &complex([(0.6, 0.0), (-0.2, 0.0)]));
    }
}

#[test]
fn transposes_are_solved_with() {
    let folder = Folder::new();
    for (option, b) in [("--transpose", "2 1,-1 1,1 4"), ("--conjugate-transpose", "2 1,5 -1,1 4")] {
        folder.market("b.mtx", "array complex general", b);
        let line = format!("solve complex.mtx {option}");
        folder.gives(&format!("{line} --rhs b.mtx"), 2, &complex([(1.0, 0.0), (0.0, 1.0)]));
        let report = folder.gives(&line, 2, &complex([(1.0, 0.0); 2]));
        assert!(report["notes"][0].as_str().unwrap().contains("transpose of A times ones"));
        folder.gives(&format!("solve real.mtx {option} --rhs ones"), 2, &[0.2, 0.2]);
    }
    folder.refuses("solve real.mtx --transpose --conjugate-transpose", 2, "cannot be used with");
    folder.refuses("solve real.mtx --transpose --null-space n.mtx", 2, "cannot be used with");
}

#[test]
fn a_singular_transpose_has_its_own_free_unknowns() {
    let folder = Folder::new();
    // The first column is empty, and so is the last row.
    folder.market("a.mtx", "coordinate real general", "3 3 3,1 2 2,1 3 1,2 3 4");
    for (option, free) in [("", 1), ("--transpose", 3)] {
        let report = folder.gives(&format!("solve a.mtx --allow-singular {option}"), 3, &[1.0; 3]);
        assert_eq!(report["free_unknowns"], json!([free]));
    }
}

#[test]
fn a_triangle_is_completed_as_the_option_says() {
    let folder = Folder::new();
    folder.market("upper.mtx", "coordinate real general", "2 2 3,1 1 2,1 2 1,2 2 3");
    assert_eq!(folder.gives("solve upper.mtx --symmetric --rhs ones", 2, &[0.4, 0.2])["nnz"], 4);

    folder.write("upper.txt", "1 1 2.5,1 2 0.5");
    folder.gives("solve upper.txt --symmetric --rhs ones", 2, &[2.0, -8.0]);

    folder.market("lower.mtx", "coordinate complex general", "2 2 3,1 1 1 0,2 1 0 2,2 2 1 0");
    let report = folder.gives("solve lower.mtx --symmetric --rhs ones", 2, &complex([(0.2, -0.4); 2]));
    assert!(report["symmetry"] == "symmetric" && report.get("inertia").is_none(), "{report}");
    let expected = complex([(-1.0 / 3.0, -2.0 / 3.0), (-1.0 / 3.0, 2.0 / 3.0)]);
    let report = folder.gives("solve lower.mtx --hermitian --rhs ones", 2, &expected);
    assert!(report["symmetry"] == "hermitian" && report["inertia"]["negative"] == 1, "{report}");

    let cause = "real.mtx: --symmetric is for one triangle, but the matrix has entry (2, 1) below";
    folder.refuses("solve real.mtx --symmetric -o x.mtx", 2, cause);
    folder.market("lower.mtx", "coordinate complex general", "2 2 2,1 1 1 0,2 2 1 1");
    folder.refuses("solve lower.mtx --hermitian -o x.mtx", 2, "entry (2, 2) is not real");
    folder.refuses("solve lower.mtx --hermitian --symmetric", 2, "cannot be used with");
}

#[test]
fn an_ordering_is_followed() {
    const ORDER: usize = 200;
    let folder = Folder::new();
    // An arrow fills in completely if its hub goes first.
    let spokes = String::from_iter((2..=ORDER).map(|i| format!(",{i} 1 1,{i} {i} 2")));
    let entries = format!("{ORDER} {ORDER} {},1 1 {ORDER}{spokes}", 2 * ORDER - 1);
    folder.market("arrow.mtx", "coordinate real symmetric", &entries);
    let fill = |unknowns: Vec<usize>| {
        folder.write("p.txt", &Vec::from_iter(unknowns.iter().map(usize::to_string)).join(" "));
        folder.gives("solve arrow.mtx --ordering p.txt", ORDER, &[1.0; ORDER])["factor_nnz"].as_u64().unwrap()
    };
    let full = (ORDER * (ORDER + 1) / 2) as u64;
    assert_eq!(fill((1..=ORDER).collect()), full);
    assert!(fill((1..=ORDER).rev().collect()) < full / 4);

    folder.refuses("solve arrow.mtx --ordering p.txt -o p.txt", 2, "p.txt");
    for (list, cause) in [
        ("2", "p.txt: an ordering must list all 2 unknowns"),
        ("2,2", "p.txt, line 2: unknown 2 is listed a second time"),
        ("0,1", "they count from 1"),
    ] {
        folder.write("p.txt", list);
        folder.refuses("solve real.mtx --ordering p.txt -o x.mtx", 2, cause);
    }
}

#[test]
fn either_precision_gives_a_solution_in_double() {
    let folder = Folder::new();
    for (asked, used) in [("auto", "double"), ("single", "single"), ("double", "double")] {
        let report = folder.gives(&format!("solve poisson:4 --precision {asked}"), 64, &[1.0; 64]);
        assert!(report["precision"] == used && report.get("stages").is_none(), "{report}");
    }
}

#[test]
fn a_block_triangular_matrix_reports_its_stages() {
    const HALF: usize = 200;
    let folder = Folder::new();
    // Two chains, and scattered entries by which the first depends on the second.
    let (mut random, mut entries) = (fastrand::Rng::with_seed(1), Vec::new());
    for i in 1..=2 * HALF {
        entries.push(format!("{i} {i} 32"));
        if i % HALF != 0 {
            entries.extend([format!("{i} {} 1", i + 1), format!("{} {i} 2", i + 1)]);
        }
        if i <= HALF {
            entries.extend((0..8).map(|_| format!("{i} {} 1", HALF + random.usize(1..=HALF))));
        }
    }
    let lines = format!("{0} {0} {1},{2}", 2 * HALF, entries.len(), entries.join(","));
    folder.market("a.mtx", "coordinate real general", &lines);
    assert_eq!(folder.gives("solve a.mtx", 2 * HALF, &[1.0; 2 * HALF])["stages"], 2);
}

#[test]
fn the_determinant_has_its_sign() {
    let folder = Folder::new();
    folder.market("negative.mtx", "array real general", "2 2,1,3,2,1");
    let near = |found: &serde_json::Value, expected: f64| (found.as_f64().unwrap() - expected).abs() < 1e-14;
    for precision in ["auto", "single"] {
        let report = folder.report(&format!("solve negative.mtx --log-determinant --precision {precision}"));
        assert!(
            near(&report["log_determinant"], 5f64.ln()) && report["determinant_sign"] == -1.0,
            "{report}"
        );
    }
    // The determinant is 8 + i.
    let (report, size) = (folder.report("solve complex.mtx --log-determinant"), 65f64.sqrt());
    let sign = &report["determinant_sign"];
    assert!(near(&report["log_determinant"], size.ln()), "{report}");
    assert!(near(&sign[0], 8.0 / size) && near(&sign[1], 1.0 / size), "{report}");

    folder.market("singular.mtx", "array real general", "2 2,1,2,2,4");
    let report = folder.report("solve singular.mtx --log-determinant --allow-singular");
    assert!(
        report.get("log_determinant").unwrap().is_null() && report["determinant_sign"] == 0.0,
        "{report}"
    );
}

#[test]
fn an_analysis_alone_foretells_the_factors_without_a_card() {
    let folder = Folder::new();
    let needs = folder.report("solve solid:5 --analyse-only --backend gpu --device 999");
    let factored = folder.report("solve solid:5 --backend cpu");
    let number = |name: &str| needs[name].as_f64().unwrap();
    assert_eq!(needs["factor_nnz"], factored["factor_nnz"]);
    assert!((number("operations") / factored["operations"].as_f64().unwrap() - 1.0).abs() < 1e-12);
    assert!(number("cpu_bytes").min(number("gpu_bytes")) >= 8.0 * number("factor_nnz"), "{needs}");
    assert!((1.0..=number("gpu_bytes")).contains(&number("least_gpu_bytes")), "{needs}");
    assert!(needs["seconds"]["analyse"].is_f64() && needs["seconds"].get("factor").is_none(), "{needs}");
    folder.refuses("solve solid:5 --analyse-only -o x.mtx", 2, "cannot be used with");
}

#[test]
fn the_real_commands_send_complex_input_to_solve() {
    let folder = Folder::new();
    folder.market("b.mtx", "array complex general", "2 1,2 2,0 7");
    for (command, option) in [("lu", "--rhs"), ("pcg", "--rhs"), ("bicgstab", "--x0"), ("spmv", "--x")] {
        for (input, culprit) in
            [("complex.mtx".into(), "complex.mtx"), (format!("real.mtx {option} b.mtx"), "b.mtx")]
        {
            let message =
                folder.refuses(&format!("{command} {input} -o x.mtx"), 2, "`hotloop solve` takes complex");
            assert!(message.contains(culprit), "{message}");
        }
    }
}
