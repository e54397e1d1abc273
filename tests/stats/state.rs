//! Checkpoints and merging.

use std::fs;

use hotloop::Backend;
use hotloop::ensemble::{Design, Ensemble, Job};

use crate::parsing::{mutated, rounds};
use crate::support::*;

fn four_runs() -> Scratch {
    let scratch = Scratch::new();
    (1..=4).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    scratch
}

fn resuming_gives_the_same_bits_and_merging_the_same_to_rounding(backend: &Backend) {
    let (scratch, paths) = (Scratch::new(), office(&in_project("examples/office"), ""));
    let run = |paths, state: &str| {
        let design = Design::read(&in_project("examples/office/params.csv"), &[]).ok();
        let job = Job {
            design,
            higher_moments: true,
            thresholds: vec![20.0],
            state: Some(scratch.path(state)),
            expected: 0,
        };
        collect(backend, paths, job).unwrap()
    };
    let whole = run(&paths, "whole");
    run(&paths[..3], "a");
    run(&paths[3..], "b");
    let merged = Ensemble::merge(&[scratch.path("a"), scratch.path("b")]).unwrap();
    for (merged, whole) in merged.moments.iter().zip(&whole.moments) {
        assert!(merged.summary(0).difference(&whole.summary(0)) < 1e-12);
    }
    assert_eq!(run(&paths, "a").moments, whole.moments);
}
on_each_backend!(resuming_gives_the_same_bits_and_merging_the_same_to_rounding);

#[test]
fn a_counted_run_may_be_moved_or_removed_and_counts_anew_if_it_changes() {
    let scratch = four_runs();
    let sum = |line: &str| {
        scratch.run(&format!("stats {line} --state s -o out"));
        scratch.first("out/eplusout/sum.csv.gz")
    };
    assert_eq!(sum("r1 r2"), 3.0);
    scratch.finished_run("r2", 20);
    assert_eq!(sum("r1 r2"), 21.0);
    scratch.finished_run("copy/r1", 1);
    assert_eq!(sum("copy/r1 r2 r3"), 24.0);
    fs::remove_dir_all(scratch.path("copy")).unwrap();
    assert_eq!(sum("r2 r3 r4"), 28.0);
    scratch.finished_run("r3", 30);
    scratch.assert_refuses("stats r2 r3 r4 --state s -o out", &["`r3`", "changed", "without `r1`"]);
    scratch.assert_refuses(
        "stats r4 --state s --higher-moments -o out",
        &["basic statistics alone, not with --higher-moments"],
    );
}

#[test]
fn merge_refuses_overlapping_and_mismatched_states() {
    let scratch = four_runs();
    scratch.finished_run("copy/r1", 1);
    scratch.write("other/eplusout.csv", table(1).replace("01/02", "02/02"));
    scratch.write("failed/eplusout.end", FATAL);
    for (state, line) in [
        ("a", "r1 r2"),
        ("b", "r3 r4 failed"),
        ("c", "copy/r1 r3"),
        ("d", "other"),
        ("e", "r3 --threshold -1"),
    ] {
        scratch.run(&format!("stats {line} --state {state} -o out"));
    }
    assert_has(&scratch.run("merge a b -o merged --ddof 1 --state ab --check")["left_out"], "Fatal");
    assert!((scratch.first("merged/eplusout/variance.csv.gz") - 5.0 / 3.0).abs() < 1e-15);
    scratch.assert_refuses("merge a a -o out", &["overlaps", "`r1`"]);
    scratch.assert_refuses("merge ab b -o out", &["overlaps", "`r3`"]);
    scratch.assert_refuses("merge a c -o out", &["overlaps", "`r1`"]);
    scratch.assert_refuses("merge a d -o out", &["cannot be merged", "`02/02`"]);
    scratch.assert_refuses("merge a e -o out", &["cannot be merged", "--threshold -1"]);
}

#[test]
fn a_damaged_state_is_refused_and_left_as_it_is() {
    let scratch = four_runs();
    scratch.run("stats r1 r2 --state s -o out");
    let (whole, mut random) = (fs::read(scratch.path("s")).unwrap(), fastrand::Rng::with_seed(4));
    let header_end = 24 + u64::from_le_bytes(whole[16..24].try_into().unwrap()) as usize;
    for round in 0..rounds(600) {
        let (head, rest) = whole.split_at(if round % 3 == 0 { whole.len() } else { header_end });
        let mut bytes = [mutated(head, &mut random), rest.into()].concat();
        assert_eq!(Ensemble::load(&scratch.write("t", &bytes)).is_ok(), bytes == whole);
        // With its length and checksum made good, a changed header may be read, but must not be trusted.
        let end = bytes.len() - 4;
        let length = (header_end + bytes.len() - whole.len() - 24) as u64;
        bytes[16..24].copy_from_slice(&length.to_le_bytes());
        let checksum = zlib_rs::crc32::crc32(0, &bytes[..end]);
        bytes[end..].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(ensemble) = Ensemble::load(&scratch.write("t", &bytes)) {
            let (summary, layout) = (ensemble.moments[0].summary(0), &ensemble.record.tables[0].layout);
            assert_eq!(summary.values(hotloop::stats::Statistic::Mean).len(), layout.cells());
            assert!((0..layout.rows()).all(|row| layout.label(row).len() < bytes.len()));
        }
    }
    for (bytes, cause) in [
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        ([&whole[..12], &[2], &whole[13..]].concat(), "version 2"),
        ([&whole[..16], &[255; 8], &whole[24..]].concat(), "cut short"),
        (table(1).into_bytes(), "not a state file"),
    ] {
        scratch.write("t", &bytes);
        scratch.assert_refuses("stats r1 r2 r3 --state t -o out", &[cause]);
        assert_eq!(fs::read(scratch.path("t")).unwrap(), bytes);
    }
}

/// The stored file is never made again: it stands for the states that users keep.
#[test]
fn a_state_of_version_1_opens() {
    let scratch = Scratch::new();
    let mut stored =
        hotloop::formats::file::open(&in_project("tests/stats/fixtures/version1.state.gz")).unwrap();
    std::io::copy(&mut stored, &mut fs::File::create(scratch.path("s")).unwrap()).unwrap();
    scratch.run("merge s -o out");
    // Two Saltelli groups of y = p + 2 q, which is 0, 1, 2, 3 and 3, 2, 1, 0.
    let names =
        "count mean variance max kurtosis exceedance.2 src.p r2 sobol_first.q sobol_total.p".split(' ');
    let expected = [8.0, 1.5, 1.25, 3.0, -1.36, 0.25, 0.2_f64.sqrt(), 1.0, 4.0 / 3.0, 2.0 / 9.0];
    for (name, expected) in names.zip(expected) {
        assert!((scratch.first(&format!("out/{name}.csv.gz")) - expected).abs() < 1e-14, "{name}");
    }
}
