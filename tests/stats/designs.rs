//! Saltelli's and Morris's designs, however their table is written.

use fastrand::Rng;
use hotloop::stats::Saltelli;

use crate::sensitivity::{group, ishigami};
use crate::support::*;

const GROUPS: usize = 6;

/// A run for each row, and a table with these cells for each.
fn study(rows: &[[f64; 3]], y: impl Fn([f64; 3]) -> f64) -> Scratch {
    let scratch = Scratch::new();
    for (run, &x) in rows.iter().enumerate() {
        scratch.write(&format!("runs/run{run}/out.csv"), format!("Date/Time,y\n1,{}\n", y(x)));
        scratch.write(&format!("runs/run{run}/out.end"), SUCCESS);
    }
    scratch
}

fn write_table(scratch: &Scratch, header: &str, rows: impl IntoIterator<Item = (usize, String)>) {
    let lines: String = rows.into_iter().map(|(run, cells)| format!("run{run},{cells}\n")).collect();
    scratch.write("p.csv", format!("run,{header}\n{lines}"));
}

/// The total index of the second factor, and the first-order one, over these groups of values.
fn indices(groups: &[&[f64]]) -> [f64; 2] {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let over = |term: &dyn Fn(&[f64]) -> f64| mean(&groups.iter().map(|y| term(y)).collect::<Vec<_>>());
    let (centre, of_ends) = (mean(&groups.concat()), over(&|y| y[0].midpoint(y[y.len() - 1])));
    let variance = over(&|y| (y[0] - of_ends).powi(2).midpoint((y[y.len() - 1] - of_ends).powi(2)));
    [over(&|y| (y[2] - y[0]).powi(2) / 2.0), over(&|y| (y[y.len() - 1] - centre) * (y[2] - y[0]))]
        .map(|term| term / variance)
}

#[track_caller]
fn assert_indices(scratch: &Scratch, factor: &str, expected: [f64; 2]) {
    for (kind, expected) in ["sobol_total", "sobol_first"].into_iter().zip(expected) {
        assert_near(scratch.first(&format!("out/out/{kind}.{factor}.csv.gz")), expected);
        let of_figure =
            scratch.field("out/out/runs.sensitivity.csv.gz", &["y", "run", "sum", kind, factor], "value");
        assert_near(of_figure.parse().unwrap(), expected);
    }
}

#[test]
fn saltelli_is_found_in_any_order_with_any_further_columns() {
    type Cells = fn([f64; 3]) -> String;
    let tables: [(&str, Cells); 6] = [
        ("a,b,c", |[a, b, c]| format!("{a},{b},{c}")),
        ("a,b,c", |[a, b, c]| format!("{a:.1},{b:.2},{c:.2}")),
        ("area,a,b,c,site", |[a, b, c]| format!("250,{a},{b},{c},north")),
        ("a,b,c,b2,ab,abc", |[a, b, c]| format!("{a},{b},{c},{},{},{}", -3.0 * b, a * b, a + b + c)),
        ("a,b,kind", |[a, b, c]| format!("{a},{b},{}", if c > 0.0 { "triple" } else { "double" })),
        ("a,size,b,c", |[a, b, c]| format!("{a},{},{b},{c}", if b > 0.0 { "large" } else { "small" })),
    ];
    for design in [Saltelli::FirstOrder, Saltelli::SecondOrder] {
        let mut random = Rng::with_seed(2);
        let rows: Vec<_> = (0..GROUPS).flat_map(|_| group(design, &mut random)).collect();
        let y = |[a, b, c]: [f64; 3]| ishigami([a, b, c.signum() + 1.0]);
        let (scratch, values) = (study(&rows, y), rows.iter().copied().map(y).collect::<Vec<_>>());
        let groups: Vec<_> = values.chunks(design.group_len(3)).collect();
        let mut order = Vec::from_iter(0..rows.len());
        for (header, cells) in tables {
            random.shuffle(&mut order);
            write_table(&scratch, header, order.iter().map(|&run| (run, cells(rows[run]))));
            assert_has(&scratch.run("stats runs/* --params p.csv -o out --check")["design"], "with 6 groups");
            assert_indices(&scratch, "b", indices(&groups));
        }

        // The runs are numbered as the shuffled rows stand, so only their values show the groups.
        let shuffled: Vec<_> = order.iter().map(|&run| rows[run]).collect();
        let scratch = study(&shuffled, y);
        for (header, cells) in tables {
            write_table(&scratch, header, shuffled.iter().copied().map(cells).enumerate());
            assert_eq!(
                scratch.run("stats runs/* --params p.csv -o out --check")["saltelli_groups"],
                GROUPS,
                "{header}"
            );
            // With second-order runs, the runs that are taken as A and B are as good as those that were meant.
            if design == Saltelli::FirstOrder && !header.contains("kind") {
                assert_indices(&scratch, "b", indices(&groups));
            }
        }
    }
}

#[test]
fn a_failed_run_or_a_missing_row_costs_its_group_only_the_indices() {
    for design in [Saltelli::FirstOrder, Saltelli::SecondOrder] {
        let mut random = Rng::with_seed(3);
        let rows: Vec<_> = (0..GROUPS).flat_map(|_| group(design, &mut random)).collect();
        let (scratch, len) = (study(&rows, ishigami), design.group_len(3));
        let values: Vec<_> = rows.iter().copied().map(ishigami).collect();
        scratch.shell("rm -r runs/run0");
        scratch.write(&format!("runs/run{}/out.end", len + 2), FATAL);
        write_table(
            &scratch,
            "a,b,c",
            rows.iter().map(|[a, b, c]| format!("{a},{b},{c}")).enumerate().skip(1),
        );
        let report = scratch.run("stats runs/* --params p.csv -o out --check");
        assert_eq!((&report["saltelli_groups"], &report["runs"]), (&4.into(), &(rows.len() - 2).into()));
        assert_near(
            scratch.first("out/out/sum.csv.gz"),
            values.iter().sum::<f64>() - values[0] - values[len + 2],
        );
        assert_indices(&scratch, "b", indices(&values.chunks(len).skip(2).collect::<Vec<_>>()));

        // Once that run has been done again, its group is read again.
        scratch.run("stats runs/* --params p.csv --state s -o out");
        scratch.write(&format!("runs/run{}/out.end", len + 2), SUCCESS);
        let report =
            scratch.run(&format!("stats runs/run{} --params p.csv --state s -o out --check", len + 2));
        assert!(report["left_out"].is_null());
        assert_indices(&scratch, "b", indices(&values.chunks(len).skip(1).collect::<Vec<_>>()));
    }
}

#[test]
fn parameters_that_change_together_are_one_factor() {
    let mut random = Rng::with_seed(4);
    let group = |_| {
        let [a, b] = [(); 2].map(|()| [(); 3].map(|()| random.f64()));
        [a, [b[0], a[1], a[2]], [a[0], b[1], b[2]], b]
    };
    let rows: Vec<_> = (0..GROUPS).flat_map(group).collect();
    let (scratch, values) = (study(&rows, ishigami), rows.iter().copied().map(ishigami).collect::<Vec<_>>());
    scratch.write(
        "p.txt",
        rows.iter().map(|[a, b, c]| format!("{a:.18e} {b:.18e} {c:.18e}\n")).collect::<String>(),
    );
    assert_has(&scratch.run("stats runs/* --params p.txt -o out --check")["design"], "factors x1, x2+x3");
    assert_indices(&scratch, "x2+x3", indices(&values.chunks(4).collect::<Vec<_>>()));
}

#[test]
fn morris_gives_the_mean_size_and_the_spread_of_the_effects() {
    // Levels from 0 to 3, and steps of 2. The effects of c are 2 a, with a at 0, 3 and 3.
    let trajectories = [
        [[0, 1, 0], [0, 1, 2], [2, 1, 2], [2, 3, 2]],
        [[1, 2, 3], [1, 0, 3], [3, 0, 3], [3, 0, 1]],
        [[3, 3, 1], [3, 3, 3], [3, 1, 3], [1, 1, 3]],
    ];
    let rows: Vec<_> = trajectories.as_flattened().iter().map(|row| row.map(f64::from)).collect();
    let scratch = study(&rows, |[a, b, c]| a * c - 5.0 * b);
    write_table(
        &scratch,
        "a,b,c,area",
        rows.iter().map(|[a, b, c]| format!("{a},{b},{c},250")).enumerate().rev(),
    );
    assert_has(
        &scratch.run("stats runs/* --params p.csv -o out --check --html page.html")["design"],
        "Morris, with 3 trajectories",
    );
    for (name, expected) in
        [("mu.b", -15.0), ("mu_star.b", 15.0), ("mu_star.c", 6.0), ("sigma.c", 27.0_f64.sqrt())]
    {
        assert_near(scratch.first(&format!("out/out/{name}.csv.gz")), expected);
        let (kind, factor) = name.split_once('.').unwrap();
        assert_near(
            scratch
                .field("out/out/runs.sensitivity.csv.gz", &["y", "run", "max", kind, factor], "value")
                .parse()
                .unwrap(),
            expected,
        );
    }
}

#[test]
fn what_is_no_design_is_not_taken_for_one_and_the_report_says_why() {
    let mut random = Rng::with_seed(5);
    let grid = |[i, j, k]: [usize; 3]| {
        (0..i * j * k).map(|n| [n % i, n / i % j, n / i / j].map(|level| level as f64)).collect::<Vec<_>>()
    };
    let sample = (0..20).map(|_| [(); 3].map(|()| random.f64())).collect();
    let one_at_a_time =
        (0..12).map(|run| [0, 1, 2].map(|j| if run % 3 == j { run as f64 + 1.0 } else { 0.0 })).collect();
    for (rows, why) in [
        (sample, "Latin hypercube"),
        (grid([5, 1, 1]), "fewer than two"),
        (grid([2, 2, 4]), "do not fall into groups"),
        (grid([4, 4, 1]), "do not fall into groups"),
        (grid([2, 6, 1]), "do not fall into groups"),
        (grid([3, 3, 3]), "do not fall into groups"),
        (one_at_a_time, "do not fall into groups"),
    ] {
        let scratch = study(&rows, ishigami);
        write_table(&scratch, "a,b,c", rows.iter().map(|[a, b, c]| format!("{a},{b},{c}")).enumerate());
        assert_has(&scratch.run("stats runs/* --params p.csv -o out")["design"], why);
    }
}

#[test]
fn a_design_of_any_number_of_factors_has_them_all() {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(6));
    scratch.write("run0.csv", "t,y\n1,1\n");
    for (factors, kind) in
        (2..=15).flat_map(|factors| ["first", "second", "Morris"].map(|kind| (factors, kind)))
    {
        let mut rows = Vec::new();
        for _ in 0..GROUPS {
            let draw =
                |random: &mut Rng| if kind == "Morris" { f64::from(random.u8(..4)) } else { random.f64() };
            let [a, b] = [(); 2].map(|()| (0..factors).map(|_| draw(&mut random)).collect::<Vec<_>>());
            let cross = |x: &[f64], y: &[f64], i: usize| [&x[..i], &y[i..=i], &x[i + 1..]].concat();
            rows.push(a.clone());
            if kind == "Morris" {
                let (mut order, moved) = (Vec::from_iter(0..factors), a.iter().map(|x| (x + 2.0) % 4.0));
                let moved: Vec<_> = moved.collect();
                random.shuffle(&mut order);
                order.into_iter().for_each(|i| rows.push(cross(&rows[rows.len() - 1], &moved, i)));
                continue;
            }
            rows.extend((0..factors).map(|i| cross(&a, &b, i)));
            rows.extend((0..factors).filter(|_| kind == "second").map(|i| cross(&b, &a, i)));
            rows.push(b);
        }
        let names: Vec<_> = (0..factors).map(|i| format!("p{i}")).collect();
        let cells = |row: &Vec<f64>| row.iter().map(f64::to_string).collect::<Vec<_>>().join(",");
        let mut lines: Vec<_> = rows.iter().map(cells).enumerate().collect();
        // In order, and then shuffled with a row missing.
        for groups in [GROUPS, GROUPS - 1] {
            write_table(&scratch, &names.join(","), lines.clone());
            let design = &scratch.run("stats run0.csv --params p.csv --min-runs 1 -o out")["design"];
            assert_has(design, &format!("with {groups} "));
            assert_has(design, &format!(" of {} runs", rows.len() / GROUPS));
            assert_has(design, &format!("over the factors {}", names.join(", ")));
            lines.remove(1);
            random.shuffle(&mut lines);
        }
    }
}
