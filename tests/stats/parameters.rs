//! Which row of the parameters each run has, and which columns are parameters.

use crate::support::*;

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
        ("run,p,q\nrun1,1,\"1,200.5\"\nrun2,2,\"2,200.5\"\n", &["line 2", "`1,200.5` is not a number"]),
        ("run,p,q\nrun1,1,1 200\nrun2,2,$2200\n", &["line 2", "`1 200` is not a number"]),
        ("run,p,q\nrun1,1,5%\nrun2,2,7%\n", &["line 2", "`5%` is not a number"]),
        ("run,p,q\nrun1,1,\"open\nrun2,2,shut\n", &["line 2", "never closed"]),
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

/// Runs with these numbers, in each of which y is that number.
fn numbered(numbers: std::ops::RangeInclusive<u32>) -> Scratch {
    let scratch = Scratch::new();
    numbers.for_each(|run| scratch.finished_run(&format!("runs/run{run}"), run));
    scratch
}

#[test]
fn a_named_column_goes_before_an_index_and_no_column_is_dropped_in_silence() {
    let scratch = numbered(0..=2);
    for (text, dropped) in [
        (",run,p\n0,1,10\n1,2,20\n2,0,0\n", "column 1, with no heading"),
        ("Unnamed: 0,p,case\n0,10,1\n1,20,2\n2,0,0\n", "`Unnamed: 0`"),
        ("#,id,Job_ID,p\n0,0,RUN1,10\n1,1,RUN2,20\n2,2,RUN0,0\n", "`id`"),
        ("id,run,p\n0,1.0,10\n1,2.0,20\n2,0.0,0\n", "`id`"),
        ("weather,where,p\na.epw,runs/run1/,10\nb.epw,runs/run2/,20\nc.epw,runs/run0/,0\n", "`weather`"),
        ("run,p,note\nrun1,10,\nrun2,20,redo\nrun0,0,\n", "`note`"),
    ] {
        scratch.write("p.csv", text);
        let report = scratch.run("stats runs/* --params p.csv -o out");
        assert_eq!(report["parameters"], serde_json::json!(["p"]), "{text}");
        assert_has(&report["notes"], dropped);
        assert_near(scratch.first("out/eplusout/pearson.p.csv.gz"), 1.0);
    }
    scratch.write("p.csv", "run,zone\nrun0,7\nrun1,7\nrun2,4C\n");
    scratch.run("stats runs/* --params p.csv -o out");
    assert_near(scratch.first("out/eplusout/correlation_ratio.zone.csv.gz"), 0.75_f64.sqrt());
    for text in ["run0,0\nrun1,10\nrun2,20\n", "0\n10\n20\n", "0,0\n1,10\n2,20\n"] {
        scratch.write("p.csv", text);
        let names = scratch.run("stats runs/* --params p.csv -o out")["parameters"].clone();
        assert_eq!(names.as_array().unwrap().len(), 1, "{text}");
        assert_near(
            scratch.first(&format!("out/eplusout/pearson.{}.csv.gz", names[0].as_str().unwrap())),
            1.0,
        );
    }
}

#[test]
fn a_match_that_is_not_one_to_one_is_refused() {
    let scratch = numbered(1..=3);
    for (text, words) in [
        (",p\n0,1\n1,2\n2,3\n", "no row for the run `run3`"),
        (",p\n0,1\n1,2\n2,3\n3,4\n", "numbered from 0 to 3, and the runs from 1 to 3"),
        ("p\n1\n2\n3\n4\n", "no column names the runs"),
        ("id,case,p\n1,2,1\n2,3,2\n3,1,3\n", "both `id` and `case`"),
        ("run,p\n1,1\n01,2\n2,3\n3,4\n", "line 3: a second row"),
        ("run,p\nruns,1\nother,2\n", "have the same row"),
    ] {
        scratch.write("p.csv", text);
        scratch.assert_refuses("stats runs/* --params p.csv -o out", &[words]);
        scratch.assert_refuses("stats --watch runs --expect 3 --existing --params p.csv -o out", &[words]);
    }
    // The run that gives the shift away has failed.
    scratch.write("runs/run3/eplusout.end", FATAL);
    scratch.write("p.csv", "run,p\n0,1\n1,2\n2,3\n");
    scratch.assert_refuses("stats runs/* --params p.csv -o out", &["no row for the run `run3`"]);
}

#[test]
fn a_row_with_no_run_is_named_as_missing_and_counts_against_the_half() {
    let scratch = numbered(1..=2);
    scratch.write("p.csv", "run,p\nrun1,1\nrun2,2\nrun3,3\nrun4,4\n");
    scratch.assert_exits(
        0,
        "stats runs/* --params p.csv -o out --html page.html",
        &["missing", "run3, run4"],
    );
    assert!(
        scratch.field("out/manifest.csv", &["run4"], "status") == "missing"
            && scratch.text("page.html").contains("run4 is missing")
    );
    scratch.assert_exits(
        1,
        "stats runs/run1 --params p.csv --state one -o out",
        &["only 1 of 4", "run2, run3, run4"],
    );
    scratch.run("stats runs/run2 --params p.csv --state two --min-runs 1 -o out");
    scratch.assert_exits(1, "merge one -o out", &["only 1 of 4"]);
    assert_eq!(scratch.run("merge one two -o out")["missing"], serde_json::json!(["run3", "run4"]));
}

#[test]
fn a_category_is_one_in_any_letter_case_and_a_lone_spelling_is_pointed_out() {
    let scratch = numbered(1..=5);
    scratch.write("p.csv", "run,glass\n1,Low E\n2,low  e\n3,clear\n4,clear\n5,claer\n");
    let report = scratch.run("stats runs/* --params p.csv --by glass -o out");
    assert_eq!(scratch.list("out").iter().filter(|name| name.starts_with("glass=")).count(), 3);
    assert_has(&report, "under `glass`, one row alone has `claer`;");
}
