//! The data's `cases/ensembles`, each with the result that its README calls right.

use crate::page::percentages;
use crate::support::*;

fn case(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.shell(&format!(
        "cp -r '{}'/. . && chmod -R u+w .",
        in_data("../cases/ensembles").join(name).display()
    ));
    scratch
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn the_right_runs_count() {
    let scratch = case("different-zones");
    scratch.run("stats runs/* -o out");
    assert_eq!(
        ["mean", "count"].map(|name| scratch.cells(&format!("out/eplusout/{name}.csv.gz"))),
        ["180.0,21.0,22.0", "5,5,2"]
    );

    let scratch = case("short-majority");
    scratch.assert_exits(1, "stats runs/* -o out", &["r2 is left out", "r3 is left out", "r4 is left out"]);
    scratch.run("stats runs/* --min-runs 2 -o out");
    assert_eq!(scratch.first("out/res/mean.csv.gz"), 20.5);

    case("most-left-out").assert_exits(1, "stats runs/* -o out", &["only 1 of 10"]);
    let files = "runs/r0/eplusout.csv runs/r1/eplusout.csv runs/r2/eplusout.csv";
    case("fatal-run-as-file").assert_refuses(&format!("stats {files} -o out"), &["r2", "Fatal"]);

    let scratch = case("missing-folders");
    scratch.assert_exits(0, "stats runs/* --params params.csv -o out --html page.html", &["r4, r5, r6, r7"]);
    for run in ["r4", "r5", "r6", "r7"] {
        assert_eq!(scratch.field("out/manifest.csv", &[run], "status"), "missing");
        assert!(scratch.text("page.html").contains(&format!("{run} is missing")));
    }

    let scratch = case("infinite");
    scratch.run("stats runs/* --threshold 30 -o out");
    assert_eq!(
        ["max", "exceedance.30"].map(|name| scratch.first(&format!("out/eplusout/{name}.csv.gz"))),
        [f64::INFINITY, 1.0 / 3.0]
    );
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn runs_get_the_right_parameters() {
    let scratch = case("pandas-index-beats-run");
    scratch.run("stats runs/* --params params.csv -o out");
    assert_near(scratch.first("out/eplusout/pearson.u.csv.gz"), 1.0);
    case("off-by-one")
        .assert_refuses("stats --watch runs --expect 6 --params params.csv -o out", &["0 to 5", "1 to 6"]);
    case("thousands-parameter")
        .assert_refuses("stats runs/* --params params.csv -o out", &["line 2", "`capacity`"]);

    let scratch = case("jeplus");
    assert_eq!(scratch.run("stats output/* --params joblist.csv -o out")["runs"], 8);
    for (table, first) in [("SimJobIndex", "@@Glass@@"), ("zone", "climate")] {
        let report = scratch.run(&format!("stats output/* --params {table}.csv -o out --html page.html"));
        assert!(!report["parameters"].to_string().contains('#'));
        assert!(
            scratch
                .text("page.html")
                .split("<td class=\"drivers\"><span>")
                .nth(1)
                .unwrap()
                .starts_with(first),
            "{table}"
        );
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn designs_are_found_and_shares_are_shares() {
    let scratch = case("saltelli-unrecognised");
    let total = |table: &str| {
        scratch.run(&format!("stats runs/* --params {table}.csv -o out --check"));
        scratch.first("out/sobol_total.u.csv.gz")
    };
    for table in ["categorical", "constant_column", "derived", "hash_column", "sorted_by_name"] {
        assert_near(total(table), total("plain"));
    }
    assert_has(&scratch.run("stats runs/* --params salib_groups.csv -o out")["design"], "u+v, g");
    scratch.shell("rm runs/r7.csv");
    assert_eq!(scratch.run("stats runs/* --params row_removed.csv -o out --check")["saltelli_groups"], 3);

    let scratch = case("page-shares");
    scratch.run("stats runs/* --params params.csv -o out --html page.html");
    let page = scratch.text("page.html");
    assert!(page.contains("–100%)") && percentages(&page).iter().all(|&percent| percent <= 100));
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn a_watch_takes_no_run_of_the_last_study() {
    let scratch = case("reused-folders");
    scratch.shell("sleep 0.05; touch new.csv");
    scratch.assert_refuses(
        "stats --watch runs --expect 4 --params new.csv -o out",
        &["older than its parameters"],
    );

    let scratch = case("state-of-last-study");
    scratch.shell("cp -r old runs");
    scratch.run("stats --watch runs --expect 4 --params old.csv --state s -o out");
    scratch.shell("rm -r runs/*");
    scratch.assert_refuses(
        "stats --watch runs --expect 4 --params new.csv --state s -o out",
        &["other parameters"],
    );

    assert_eq!(
        case("nested-run-folder").run("stats --watch runs --expect 3 --file run/eplusout.csv -o out")["runs"],
        3
    );
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn other_simulators_tables_are_read() {
    let scratch = case("fds-units-above-header");
    scratch.run("stats fire1_devc.csv fire2_devc.csv -o out");
    assert_eq!(scratch.field("out/mean.csv.gz", &[" 1.0000000E+000"], "TC_door"), "21.5");
    let scratch = case("hpxml");
    for (table, mean) in [("results_annual", 52.5), ("results_timeseries", 1.2), ("units_only", 1.2)] {
        assert_eq!(
            scratch.run(&format!("stats b1/{table}.csv b2/{table}.csv b3/{table}.csv -o out"))["runs"],
            3
        );
        assert_near(scratch.first("out/mean.csv.gz"), mean);
    }
}
