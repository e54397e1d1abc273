//! Real runs against statistics computed in exact arithmetic.

use std::path::Path;

use hotloop::Backend;
use hotloop::ensemble::{Ensemble, Job};
use hotloop::stats::Statistic::*;
use hotloop::stats::{Accumulator, Plan};

use crate::support::*;

fn assert_agrees(ensemble: &Ensemble, expected: &Path) {
    let (layout, moments) = (&ensemble.record.tables[0].layout, &ensemble.moments[0]);
    let (summary, sample) = (moments.summary(0), moments.summary(1));
    let rows = &records(expected)[1..];
    for row in rows {
        let numbers = [0, 1, 3, 4, 5, 6, 7, 8, 9, 10].map(|field| row[field].parse::<f64>().unwrap());
        let [line, column, count, sum, mean, variance, std, sample_variance, min, max] = numbers;
        let cell = (line as usize - 1) * layout.columns() + column as usize - 1;
        let (found, largest) = (|statistic| summary.value(statistic, cell), max.max(-min));
        assert_eq!(layout.label(line as usize - 1).trim_ascii(), row[2].as_bytes());
        assert_eq!([found(Count), found(Min), found(Max)], [count, min, max]);
        assert!((found(Mean) - mean).abs() <= 1e-15 * largest, "{row:?}");
        assert!((found(Sum) - sum).abs() <= 1e-14 * largest, "{row:?}");
        // Relative to the spread itself, so a constant cell must be exact.
        assert!((found(Std) - std).abs() <= 1e-14 * std, "{row:?}");
        assert!((found(Variance) - variance).abs() <= 1e-14 * variance, "{row:?}");
        assert!((sample.value(Variance, cell) - sample_variance).abs() <= 1e-14 * variance, "{row:?}");
    }
    assert_eq!(summary.values(Count).iter().filter(|&&count| count > 0.0).count(), rows.len());
    assert!(ensemble.check().unwrap().difference < 1e-14);
}

fn daily_tables_agree(backend: &Backend) {
    let ensemble =
        collect(backend, &office(&in_project("examples/office"), "daily.csv"), Job::default()).unwrap();
    assert_agrees(&ensemble, &in_project("tests/stats/fixtures/daily.stats.csv.gz"));
}
on_each_backend!(daily_tables_agree);

fn ragged_tables_agree(backend: &Backend) {
    let ensemble = collect(backend, &office(&in_data("office"), "eplusout.csv.gz"), Job::default()).unwrap();
    assert_agrees(&ensemble, &in_data("expected/eplusout.stats.csv.gz"));
}
on_each_backend!(
    #[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
    ragged_tables_agree
);

fn a_hand_worked_cell_agrees_and_a_refused_run_changes_nothing(backend: &Backend) {
    let plan = Plan { higher_moments: true, thresholds: vec![5.0], ..Plan::default() };
    let mut accumulator = Accumulator::new(backend, 1, plan).unwrap();
    for value in [2.0, 4.0, 4.0, 4.0, f64::NAN, 5.0, 5.0, 7.0, 9.0] {
        accumulator.push(&[value], &[]).unwrap();
        assert!(accumulator.push_weighted(&[1.0], &[], 2.0).is_err());
        assert!(accumulator.push(&[1.0, 2.0], &[]).is_err());
        assert!(accumulator.push(&[1.0], &[1.0]).is_err());
    }
    let moments = accumulator.into_moments().unwrap();
    let expected = [8.0, 40.0, 5.0, 4.0, 2.0, 2.0, 9.0, 42.0 / 64.0, 356.0 / 128.0 - 3.0, 0.25];
    for (statistic, expected) in moments.plan().statistics().into_iter().zip(expected) {
        assert!((moments.summary(0).value(statistic, 0) - expected).abs() < 1e-14, "{statistic:?}");
    }
    assert_eq!(moments.runs(), 9);
}
on_each_backend!(a_hand_worked_cell_agrees_and_a_refused_run_changes_nothing);
