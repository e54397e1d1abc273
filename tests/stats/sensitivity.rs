//! Parameters: correlation, regression and Sobol indices.

use std::f64::consts::PI;

use hotloop::Backend;
use hotloop::ensemble::{Design, Job};
use hotloop::stats::Statistic::*;
use hotloop::stats::{Accumulator, Plan, Saltelli};

use crate::support::*;

fn the_office_agrees_with_exact_arithmetic(backend: &Backend) {
    let design = Design::read(&in_project("examples/office/params.csv"), &[]).ok();
    let mut paths = office(&in_project("examples/office"), "daily.csv");
    paths.swap(0, 5);
    let ensemble = collect(backend, &paths, Job { design, ..Job::default() }).unwrap();
    let summary = ensemble.moments[0].summary(0);
    for row in &records(&in_project("tests/stats/fixtures/daily.sensitivity.csv.gz"))[1..] {
        let cell = (row[0].parse::<usize>().unwrap() - 1) * 8 + row[1].parse::<usize>().unwrap() - 1;
        let parameter = ensemble.record.parameter_names.iter().position(|name| *name == row[3]).unwrap();
        for (statistic, expected) in [(Pearson(parameter), &row[4]), (Src(parameter), &row[6]), (R2, &row[7])]
        {
            let found = summary.value(statistic, cell);
            assert!(
                expected.parse().map_or(found.is_nan(), |expected: f64| (found - expected).abs() < 1e-12),
                "{row:?}"
            );
        }
    }
}
on_each_backend!(the_office_agrees_with_exact_arithmetic);

/// The runs of one group, in SALib's order.
fn group(design: Saltelli, random: &mut fastrand::Rng) -> Vec<[f64; 3]> {
    let [a, b] = [(); 2].map(|()| [(); 3].map(|()| (2.0 * random.f64() - 1.0) * PI));
    let crossed = |base: [f64; 3], donor: [f64; 3]| {
        (0..3).map(move |i| [0, 1, 2].map(|j| if i == j { donor[j] } else { base[j] }))
    };
    let second = crossed(b, a).filter(|_| design == Saltelli::SecondOrder);
    [a].into_iter().chain(crossed(a, b)).chain(second).chain([b]).collect()
}

fn ishigami([x, y, z]: [f64; 3]) -> f64 {
    x.sin() + 7.0 * y.sin().powi(2) + 0.1 * z.powi(4) * x.sin()
}

#[test]
fn ishigami_has_its_analytic_indices_whatever_its_mean() {
    const GROUPS: usize = 1 << 14;
    let plan = Plan { parameters: 3, saltelli: Some(Saltelli::FirstOrder), ..Plan::default() };
    let mut accumulator = Accumulator::new(&Backend::Cpu, 3, plan).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..GROUPS {
        let runs = group(Saltelli::FirstOrder, &mut random);
        let values: Vec<_> = runs.iter().map(|&x| [ishigami(x), ishigami(x) + 1e9, 0.1]).collect();
        let runs: Vec<_> = values.iter().zip(&runs).map(|(values, x)| (&values[..], &x[..])).collect();
        accumulator.push_group(&runs).unwrap();
    }
    let moments = accumulator.into_moments().unwrap();
    let (first, second, joint) =
        ((1.0 + 0.02 * PI.powi(4)).powi(2) / 2.0, 49.0 / 8.0, 0.08 * PI.powi(8) / 225.0);
    let parts = [(first, first + joint), (second, second), (0.0, joint)];
    for (i, (alone, total)) in parts.into_iter().enumerate() {
        for (statistic, part) in [(SobolFirst(i), alone), (SobolTotal(i), total)] {
            let found = moments.summary(0).values(statistic);
            // The estimators' standard errors are at most about 1 / sqrt(GROUPS).
            assert!(
                (found[0] - part / (first + second + joint)).abs() < 3.0 / (GROUPS as f64).sqrt(),
                "{statistic:?}: {found:?}"
            );
            assert!((found[1] - found[0]).abs() < 1e-6 && found[2].is_nan(), "{statistic:?}: {found:?}");
        }
    }
}

#[test]
fn a_design_is_recognised_and_a_group_with_a_bad_run_is_dropped_whole() {
    for design in [Saltelli::FirstOrder, Saltelli::SecondOrder] {
        let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(2));
        let rows: Vec<_> = (0..5).flat_map(|_| group(design, &mut random)).collect();
        let len = design.group_len(3);
        scratch.write(
            "samples.txt",
            rows.iter().map(|[x, y, z]| format!("{x:.18e} {y:.18e} {z:.18e}\n")).collect::<String>(),
        );
        for (run, &x) in rows.iter().enumerate() {
            scratch.write(&format!("run{run}/out.csv"), format!("Date/Time,y\n1,{}\n", ishigami(x)));
            scratch.write(&format!("run{run}/out.end"), if run == 1 { FATAL } else { SUCCESS });
        }
        scratch.write(&format!("run{}/out.csv", len + 2), "Date/Time,y\n1,2x\n");
        let names: Vec<_> = (0..rows.len()).rev().map(|run| format!("run{run}")).collect();
        let report = scratch.run(&format!("stats {} --params samples.txt -o out --check", names.join(" ")));
        assert_eq!((&report["saltelli_groups"], &report["runs"]), (&3.into(), &(3 * len).into()));
        assert_has(&report["left_out"], "its Saltelli group is dropped, since it lacks the run of row 2");

        let groups: Vec<Vec<_>> =
            rows.chunks(len).skip(2).map(|runs| runs.iter().map(|&x| ishigami(x)).collect()).collect();
        let pooled: Vec<_> = groups.iter().flat_map(|y| [y[0], y[len - 1]]).collect();
        let variance =
            pooled.iter().map(|y| (y - pooled.iter().sum::<f64>() / 6.0).powi(2)).sum::<f64>() / 6.0;
        let total = groups.iter().map(|y| (y[2] - y[0]).powi(2)).sum::<f64>() / 6.0 / variance;
        assert!((scratch.first("out/out/sobol_total.x2.csv.gz") - total).abs() < 1e-12);
    }
}

fn three_runs() -> Scratch {
    let scratch = Scratch::new();
    for (run, cells) in [(1, "1,5,1"), (2, "2,5,"), (10, "4,5,3")] {
        scratch.write(&format!("run{run}.csv"), format!("t,a,b,c\n1,{cells}\n"));
    }
    scratch
}
const COMMAND: &str = "stats run1.csv run10.csv run2.csv --params p.csv -o out";

#[test]
fn rows_find_their_runs_however_the_table_is_written() {
    let scratch = three_runs();
    for text in [
        "run,p\nrun2,-1\nrun10,-2\nrun1,-0.5\n",
        "\u{feff}Design 4\r\n\r\np;Run\r\n-0,5;run1.csv\r\n-1;run2.csv\r\n\r\n-2;./run10.csv\r\n",
        "note\tmodel\tp\nok\trun1\t-0.5\nok\trun2\t-1\nok\trun10\t-2\nok\tTotal\t-3.5\n",
        "id,p\n10,-2\n2,-1\n1,-0.5\n",
        ",p\n1,-0.5\n2,-1\n10,-2\n",
    ] {
        scratch.write("p.csv", text);
        let report = scratch.run(COMMAND);
        for (name, expected) in [("pearson.p", -1.0), ("src.p", -1.0), ("r2", 1.0)] {
            let row = &records(&scratch.path(&format!("out/{name}.csv.gz")))[1];
            assert!(
                (row[1].parse::<f64>().unwrap() - expected).abs() < 1e-14 && row[2..] == ["", ""],
                "{text}: {row:?}"
            );
        }
        assert_has(&report["notes"], "1 cells are absent from some runs");
    }
}

#[test]
fn unusable_parameters_are_refused_or_announced() {
    let scratch = three_runs();
    for (text, words) in [
        ("run,p\nrun1,1\nrun2,2\n", &["no row for the run `run10.csv`"][..]),
        ("run,p\nrun1,1\nrun2,\nrun10,3\n", &["line 3", "missing"]),
        ("run,p\nrun1,1\nrun2,2 m\nrun10,3\n", &["line 3", "`2 m` is not a number"]),
        ("run,p,q\nrun1,1,1 m\nrun2,2,2 m\n", &["line 2", "`1 m` is not a number"]),
        ("run,p\nrun1,1\nrun1,2\n", &["line 3", "second row"]),
        ("run,p,p\nrun1,1,2\n", &["line 1", "two columns"]),
        ("p,q\n1,2\n3,4\n5,7\n", &["no column names the runs"]),
    ] {
        scratch.write("p.csv", text);
        scratch.assert_refuses(COMMAND, &[words, &["p.csv"]].concat());
    }
    scratch.write("p.csv", "run,p,twice,fixed\nrun1,1,2,0.1\nrun2,2,4,0.1\nrun10,7,14,0.1\n");
    let report = scratch.run(COMMAND);
    assert_has(&report["notes"], "collinear");
    assert_has(&report["notes"], "`fixed` is the same in every run");
    assert_eq!([scratch.cells("out/r2.csv.gz"), scratch.cells("out/pearson.fixed.csv.gz")], [",,", ",,"]);
}
