//! Each run counts once, wherever it lies and however it is named.

use crate::support::*;

/// The sum of the first cell, after a command with a state.
fn sum(scratch: &Scratch, runs: &str) -> f64 {
    scratch.run(&format!("stats {runs} --state s -o out"));
    scratch.first("out/eplusout/sum.csv.gz")
}

#[test]
fn a_counted_run_may_be_copied_packed_or_removed_and_counts_anew_if_it_changes() {
    let scratch = Scratch::new();
    (1..=4).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    assert_eq!(sum(&scratch, "r1 r2"), 3.0);
    scratch.finished_run("r2", 20);
    assert_eq!(sum(&scratch, "r1 r2"), 21.0);
    scratch.finished_run("copy/r1", 1);
    assert_eq!(sum(&scratch, "copy/r1 r2 r3"), 24.0);
    scratch.shell("rm -r copy; gzip r2/eplusout.csv; touch r3/*");
    assert_eq!(sum(&scratch, "r2 r3 r4"), 28.0);
    scratch.finished_run("r3", 30);
    scratch.assert_refuses("stats r2 r3 r4 --state s -o out", &["`r3`", "changed", "without `r1`"]);
}

#[test]
fn runs_that_differ_only_in_the_middle_are_two() {
    let scratch = Scratch::new();
    let rows = |row: usize| (row..row + 1000).map(|row| format!("{row},0\n")).collect::<String>();
    let text = |value: u32| format!("Date/Time,a\n{}1000,{value}\n{}", rows(0), rows(1001));
    let middle = |runs: &str| {
        scratch.run(&format!("stats {runs} --state s -o out"));
        scratch.field("out/eplusout/sum.csv.gz", &["1000"], "a")
    };
    scratch.write("batch1/run1/eplusout.csv", text(1));
    scratch.write("batch2/run1/eplusout.csv", text(2));
    assert_eq!([middle("batch1/run1"), middle("batch2/run1")], ["1.0", "3.0"]);
    assert_eq!(scratch.field("out/manifest.csv", &["batch2/run1"], "status"), "counted");

    // Nor does a change hide behind the old size and time.
    scratch.write("new.csv", text(7));
    scratch.shell("touch -r batch1/run1/eplusout.csv new.csv; cp -p new.csv batch1/run1/eplusout.csv");
    assert_eq!(middle("batch1/run1 batch2/run1"), "9.0");
}

#[test]
fn moved_runs_count_once_though_their_names_repeat() {
    let scratch = Scratch::new();
    for (name, value) in [("a/run1", 1), ("a/run2", 2), ("b/run1", 4), ("b/run2", 8)] {
        scratch.finished_run(&format!("study/{name}"), value);
    }
    assert_eq!(sum(&scratch, "study/a/* study/b/*"), 15.0);
    scratch.shell("mv study moved");
    assert_eq!(sum(&scratch, "moved/b/* moved/a/*"), 15.0);
    scratch.shell("cp -r moved/a first; cp -r moved/b second; rm -r moved");
    assert_eq!(sum(&scratch, "first/* second/*"), 15.0);
    scratch.shell("mv first/run1 first/baseline");
    assert_eq!(sum(&scratch, "first/*"), 15.0);
}

#[test]
fn equal_results_in_other_places_are_other_runs() {
    let scratch = Scratch::new();
    for (name, value) in [("a/run1", 1), ("a/run2", 2), ("b/run1", 1), ("b/run2", 4), ("c/run3", 1)] {
        scratch.finished_run(name, value);
        scratch.age(&format!("{name}/eplusout.csv"), name.as_bytes()[0].into());
    }
    assert_eq!(sum(&scratch, "a/*"), 3.0);
    scratch.shell("rm -r a");
    assert_eq!(sum(&scratch, "b/*"), 8.0);
    assert_eq!(sum(&scratch, "c/*"), 9.0);
    scratch.run("stats b/run1/eplusout.csv --state files -o out");
    assert_has(&scratch.run("stats c/run3/eplusout.csv --state files -o out")["notes"], "each counts");
    assert_eq!(scratch.first("out/count.csv.gz"), 2.0);
}

#[test]
#[cfg(unix)]
fn a_link_to_a_run_is_that_run() {
    let scratch = Scratch::new();
    (1..=2).for_each(|run| scratch.finished_run(&format!("runs/r{run}"), run));
    scratch.shell("ln -s r2 runs/latest; ln -s runs/r1/eplusout.csv best.csv");
    scratch.write("p.csv", "run,p\nr1,1\nr2,2\n");
    assert_has(
        &scratch.run("stats runs/* --params p.csv -o out")["notes"],
        "runs/latest is a link to the run r2",
    );
    assert_eq!([sum(&scratch, "runs/*"), sum(&scratch, "runs/latest")], [3.0; 2]);
    assert_eq!(scratch.run("stats --watch runs --expect 2 -o out")["runs"], 2);
    assert_eq!(scratch.run("stats best.csv runs/r1/eplusout.csv runs/r2/eplusout.csv -o out")["runs"], 2);
}
