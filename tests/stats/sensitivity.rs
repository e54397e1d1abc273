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
pub fn group(design: Saltelli, random: &mut fastrand::Rng) -> Vec<[f64; 3]> {
    let [a, b] = [(); 2].map(|()| [(); 3].map(|()| (2.0 * random.f64() - 1.0) * PI));
    let crossed = |base: [f64; 3], donor: [f64; 3]| {
        (0..3).map(move |i| [0, 1, 2].map(|j| if i == j { donor[j] } else { base[j] }))
    };
    let second = crossed(b, a).filter(|_| design == Saltelli::SecondOrder);
    [a].into_iter().chain(crossed(a, b)).chain(second).chain([b]).collect()
}

pub fn ishigami([x, y, z]: [f64; 3]) -> f64 {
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

/// Six runs in two climates, in which y is 2 u, and 10 more in the cold one.
fn climates() -> Scratch {
    let scratch = Scratch::new();
    let mut table = String::from("run,u,climate,homes\n");
    for (run, (u, climate, homes)) in
        [(1, "4C", 1), (2, "4C", 3), (3, "4C", 0), (1, "6A", 2), (2, "6A", 1), (3, "6A", 1)]
            .into_iter()
            .enumerate()
    {
        scratch.write(
            &format!("runs/r{run}.csv"),
            format!("t,y\n1,{}\n", 2 * u + if climate == "6A" { 10 } else { 0 }),
        );
        table += &format!("r{run},{u},{climate},{homes}\n");
    }
    scratch.write("p.csv", table);
    scratch
}

#[test]
fn a_categorical_parameter_has_a_correlation_ratio_and_a_place_in_the_fit() {
    let scratch = climates();
    scratch.run("stats runs/* --params p.csv -o out --check");
    let share: f64 = 25.0 / (25.0 + 8.0 / 3.0);
    for (name, expected) in [
        ("correlation_ratio.climate", share.sqrt()),
        ("src.climate", share.sqrt()),
        ("src.u", (1.0 - share).sqrt()),
        ("r2", 1.0),
    ] {
        assert_near(scratch.first(&format!("out/{name}.csv.gz")), expected);
        let (kind, parameter) = name.split_once('.').unwrap_or((name, ""));
        assert_near(
            scratch
                .field("out/runs.sensitivity.csv.gz", &["y", "run", "sum", kind, parameter], "value")
                .parse()
                .unwrap(),
            expected,
        );
    }
}

#[test]
fn each_scenario_has_its_own_results_and_a_weight_counts_as_that_many_runs() {
    let scratch = climates();
    let options = "--params p.csv --by climate --weights homes --quantiles 50 --threshold 3 --higher-moments";
    assert_eq!(
        scratch.run(&format!("stats runs/* {options} -o out --check"))["parameters"],
        serde_json::json!(["u", "climate"])
    );
    // The values are 2, 4, 4, 4, and 12, 12, 14, 16.
    for (name, expected) in
        [("count", 5.0), ("sum", 68.0), ("variance", 26.75), ("quantile.50", 4.0), ("exceedance.3", 0.875)]
    {
        assert_near(scratch.first(&format!("out/{name}.csv.gz")), expected);
    }
    for (folder, mean) in [("out", 8.5), ("out/climate=4C", 3.5), ("out/climate=6A", 13.5)] {
        assert_near(scratch.first(&format!("{folder}/mean.csv.gz")), mean);
        assert_near(
            scratch
                .field(&format!("{folder}/runs.statistics.csv.gz"), &["y", "run", "sum"], "mean")
                .parse()
                .unwrap(),
            mean,
        );
    }
    assert_near(scratch.first("out/climate=6A/pearson.u.csv.gz"), 1.0);

    // Each node has a table of its own, with one of the levels.
    scratch.shell("grep -v ,6A, p.csv > warm.csv; grep -v ,4C, p.csv > cold.csv");
    scratch.run(&format!(
        "stats runs/r3.csv runs/r4.csv runs/r5.csv {} --state cold -o part",
        options.replace("p.csv", "cold.csv")
    ));
    scratch.run(&format!(
        "stats runs/r0.csv runs/r1.csv runs/r2.csv {} --state warm -o part",
        options.replace("p.csv", "warm.csv")
    ));
    scratch.run("merge cold warm -o merged --check");
    scratch.run(&format!("stats runs/* {options} --state cold -o resumed --check"));
    for name in
        ["kurtosis", "src.u", "correlation_ratio.climate", "climate=4C/mean", "climate=6A/quantile.50"]
    {
        let [whole, merged, resumed] =
            ["out", "merged", "resumed"].map(|folder| scratch.first(&format!("{folder}/{name}.csv.gz")));
        [merged, resumed].into_iter().for_each(|found| assert_near(found, whole));
    }
    scratch.write("p.csv", scratch.text("p.csv").replace("4C,3", "4C,-3"));
    scratch.assert_refuses(&format!("stats runs/* {options} -o out"), &["line 3", "weight"]);
    scratch.assert_refuses("stats runs/* --params p.csv --by zone -o out", &["no column `zone`"]);
}
