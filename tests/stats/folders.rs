//! Run folders, some of them bad.

use std::time::Instant;

use crate::support::*;

const OPEN_LOG: &str = "Program Version,EnergyPlus\n";

/// An `.eso` file whose last record is this value.
fn records_ending_in(value: u32) -> String {
    format!(
        "Program Version,EnergyPlus\nEnd of Data Dictionary\n7,{value}.0,1,1\nEnd of Data\n Number of Records Written= 6\n"
    )
}

#[test]
fn runs_that_failed_are_left_out_and_named_even_when_they_come_first() {
    let scratch = Scratch::new();
    let names: Vec<_> = "bad1 bad2 bad3 bad4 bad5 bad6 bad7 bad8 bad9 good1 good2 good3".split(' ').collect();
    for name in &names {
        scratch.finished_run(name, name.strip_prefix("good").map_or(100, |number| number.parse().unwrap()));
        scratch.write(&format!("{name}/eplusmtr.csv"), table(1));
        scratch.write(&format!("{name}/epluszsz.csv"), format!("Time,{name}\n00:10:00,1\n"));
    }
    let whole = table(100);
    scratch.write("bad1/eplusout.csv", &whole[..whole.find(" 01/03").unwrap()]);
    scratch.write("bad2/eplusout.end", FATAL);
    scratch.write("bad3/eplusout.csv", whole.trim_end());
    scratch.write("bad4/eplusmtr.csv", "");
    scratch.shell("rm bad5/eplusout.end");
    scratch.write("bad6/eplusout.err", OPEN_LOG);
    scratch.age("bad7/eplusout.csv", 60);
    scratch.write("bad7/eplusout.eso", records_ending_in(77));
    scratch.write("bad8/eplusout.csv", whole.replace("3000.0 \n", "3e"));
    scratch.write("bad9/eplusout.csv", "Date/Ti");

    let causes = [
        "eplusout has 2 rows",
        "Fatal Error",
        "cut short",
        "empty",
        "no .end file",
        "eplusout.end is from an earlier run",
        "eplusout.csv is from an earlier run",
        "line 4",
        "line 1",
    ];
    for first in 0..causes.len() {
        let line = format!("stats {} -o out --check", [&names[first..], &names[..first]].concat().join(" "));
        scratch.assert_exits(1, &line, &[&names[..9], &causes, &["only 3 of 12"]].concat());
        scratch.assert_exits(0, &format!("{line} --min-runs 3"), &[&names[..9], &causes].concat());
        assert_eq!(scratch.cells("out/eplusout/mean.csv.gz"), "2.0,20.0;4.0,40.0;6.0,60.0");
        assert_eq!(scratch.first("out/eplusmtr/count.csv.gz"), 3.0);
        for (name, cause) in names.iter().zip(causes) {
            assert!(scratch.field("out/manifest.csv", &[name, "left out"], "note").contains(cause), "{name}");
        }
    }
    assert!(!scratch.path("out/epluszsz").exists());
    scratch.assert_exits(1, "stats good1 good2 good3 --min-runs 4 -o other", &["asks for 4"]);
    assert!(!scratch.path("other").exists());
}

#[test]
fn the_evidence_counts_when_a_table_is_named_as_a_file() {
    let scratch = Scratch::new();
    for (prefix, value) in [("one", 1), ("one2", 3), ("fatal", 100), ("killed", 100)] {
        for table_name in
            [format!("{prefix}.csv"), format!("{prefix}Meter.csv"), format!("{prefix}/eplusmtr.csv")]
        {
            scratch.write(&table_name, table(value));
        }
        for logs in [prefix.to_owned(), format!("{prefix}/eplusout")] {
            match prefix {
                "killed" => scratch.write(&format!("{logs}.err"), OPEN_LOG),
                _ => scratch.write(&format!("{logs}.end"), if prefix == "fatal" { FATAL } else { SUCCESS }),
            };
        }
    }
    for end in [".csv", "Meter.csv", "/eplusmtr.csv"] {
        scratch.assert_refuses(
            &format!("stats one{end} fatal{end} one2{end} -o out"),
            &["fatal", "Fatal Error"],
        );
        scratch.assert_refuses(&format!("stats one{end} killed{end} -o out"), &["killed", "breaks off"]);
        scratch.run(&format!("stats one{end} fatal{end} killed{end} one2{end} --min-runs 2 -o out"));
        assert_eq!(scratch.first("out/mean.csv.gz"), 2.0);
    }
    // Another program's log is no evidence.
    scratch.write("other.csv", table(3));
    scratch.write("other.err", "warning: the mesh is coarse\n");
    assert_eq!(scratch.run("stats one.csv other.csv -o out")["runs"], 2);
}

#[test]
fn no_order_of_file_times_changes_a_verdict() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(6));
    for (name, value) in [("a", 1), ("b", 3), ("killed", 100)] {
        scratch.finished_run(name, value);
        scratch.write(&format!("{name}/eplusout.eso"), records_ending_in(30 * value));
        scratch.write(
            &format!("{name}/eplusout.err"),
            format!("{OPEN_LOG}{}", if name == "killed" { "" } else { SUCCESS }),
        );
    }
    for _ in 0..12 {
        for name in ["a", "b", "killed"] {
            ["csv", "end", "eso", "err"]
                .iter()
                .for_each(|end| scratch.age(&format!("{name}/eplusout.{end}"), random.u64(..1000)));
        }
        assert_eq!(scratch.run("stats a b killed -o out")["runs"], 2);
        assert_eq!(scratch.first("out/eplusout/mean.csv.gz"), 2.0);
    }
}

#[test]
fn whole_runs_join_by_the_union_of_columns_and_tables() {
    let scratch = Scratch::new();
    for (name, text) in
        [("r1", "a,b\n1,1,10"), ("r2", "B,c,a\n1,30,5,3"), ("r3", "d\n1,7"), ("failed", "e\n1,1")]
    {
        scratch.write(&format!("{name}/out.csv"), format!("t,{text}\n2\n"));
    }
    scratch.write("failed/out.csv", "t,e\n1,1\n");
    scratch.write("r2/more.csv", "t,x\n1,9\n");
    for order in ["r1 r2 r3 failed", "failed r3 r2 r1", "r3 r1 failed r2"] {
        let report = scratch.run(&format!("stats {order} -o out --quantiles 100 --check"));
        assert_has(&report["notes"], "only 1 of the 3 runs have more");
        for (result, expected) in
            [("mean", "2.0 20.0 5.0 7.0"), ("count", "2 2 1 1"), ("quantile.100", "3.0 30.0 5.0 7.0")]
        {
            let rows = records(&scratch.path(&format!("out/out/{result}.csv.gz")));
            let mut cells: Vec<_> =
                rows[0].iter().map(|name| name.to_lowercase()).zip(&rows[1]).skip(1).collect();
            cells.sort();
            assert_eq!(
                cells.iter().map(|(_, cell)| &***cell).collect::<Vec<_>>().join(" "),
                expected,
                "{order}"
            );
        }
        assert_eq!(scratch.first("out/more/mean.csv.gz"), 9.0);
        assert_eq!(scratch.field("out/out/runs.csv.gz", &["r2", "c", "run"], "sum"), "5.0");
    }
}

#[test]
fn a_whole_run_with_other_rows_or_a_bad_number_is_an_error_that_names_it() {
    let scratch = Scratch::new();
    (1..=4).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    for text in [
        table(9).replace("01/0", "07/0"),
        table(9).replace(" 01/02,18.0,180.0 \n", ""),
        table(9).replace("18.0", "1x"),
    ] {
        scratch.finished_run("odd", 9);
        scratch.write("odd/eplusout.csv", text);
        for order in ["r1 r2 r3 r4 odd", "odd r1 r2 r3 r4"] {
            scratch.assert_refuses(&format!("stats {order} --min-runs 1 -o out"), &["odd"]);
        }
    }
}

#[test]
fn short_runs_never_outvote_a_long_one_and_cost_linear_time() {
    let seconds = |runs: usize| {
        let scratch = Scratch::new();
        // Each is longer than those before, in steps, and so ousts all that were counted.
        for run in 0..runs {
            let rows: String = (0..=run * 40 / runs).map(|row| format!("{row},{run}\n")).collect();
            scratch.write(&format!("runs/{run:05}/out.csv"), format!("t,a\n{rows}"));
        }
        let start = Instant::now();
        assert_eq!(scratch.run("stats runs/* --min-runs 1 -o out")["runs"], runs / 40);
        assert_eq!(scratch.first("out/out/min.csv.gz"), (runs - runs / 40) as f64);
        start.elapsed().as_secs_f64()
    };
    let (few, many) = (seconds(200), seconds(3200));
    assert!(many < 64.0 * few, "{few} s, then {many} s");
}

#[test]
fn a_done_file_decides_outside_a_watch_too() {
    let scratch = Scratch::new();
    (1..=3).for_each(|run| drop(scratch.write(&format!("runs/r{run}/out.csv"), table(run))));
    scratch.shell("touch runs/r1/.done runs/r3/.done");
    assert_has(&scratch.run("stats runs/* --done-file .done -o out")["left_out"], "it has no .done");
    assert_eq!(scratch.first("out/out/sum.csv.gz"), 4.0);
}

#[test]
fn a_table_is_found_in_a_subfolder_with_the_evidence_beside_it() {
    let scratch = Scratch::new();
    (1..=3).for_each(|run| scratch.finished_run(&format!("runs/dp{run}/run"), run));
    scratch.write("runs/dp1/reports/summary.csv", "name,value\narea,5\n");
    scratch.write("runs/dp3/run/eplusout.end", FATAL);
    for options in ["", " --file run/eplusout.csv", " --file eplusout.csv"] {
        assert_has(&scratch.run(&format!("stats runs/* -o out{options}"))["left_out"], "Fatal");
        assert_eq!(scratch.first("out/eplusout/sum.csv.gz"), 3.0);
    }
}

#[test]
fn columns_are_picked_by_any_part_of_their_names_or_by_a_pattern() {
    let scratch = Scratch::new();
    (1..=2).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    (1..=2).for_each(|run| {
        drop(scratch.write(&format!("r{run}/eplusmtr.csv"), "Date/Time,Gas [J](Daily)\n 01/01,1\n"))
    });
    for (patterns, expected) in [
        ("b:t", "15.0;30.0;45.0"),
        ("A*[C]*", "1.5;3.0;4.5"),
        ("?:T* --columns a:", "1.5,15.0;3.0,30.0;4.5,45.0"),
    ] {
        scratch.run(&format!("stats r1 r2 --columns {patterns} -o out --check"));
        assert_eq!(scratch.cells("out/eplusout/mean.csv.gz"), expected);
        assert_eq!(scratch.list("out"), ["eplusout", "manifest.csv"]);
    }
    scratch.assert_refuses("stats r1 r2 --columns Gas --columns T* -o out", &["matches `T*`"]);
}

#[test]
fn of_two_runs_the_shorter_is_the_one_left_out() {
    let scratch = Scratch::new();
    scratch.finished_run("a", 1);
    scratch.finished_run("b", 2);
    scratch.write("a/eplusout.csv", table(1).replace(" 01/03,3.0,30.0 \n", ""));
    assert_eq!(scratch.run("stats a b -o out")["left_out"][0]["run"], "a");
}

#[test]
fn tables_are_picked_by_name_and_mistakes_are_explained() {
    let scratch = Scratch::new();
    for (name, value) in [("runs/a", 1), ("runs/b", 3)] {
        scratch.finished_run(name, value);
        scratch.write(&format!("{name}/own.CSV"), format!("t,x\n1,{value}\n"));
    }
    scratch.run("stats runs/a runs/b --file own.csv -o out");
    assert_eq!(scratch.cells("out/own/mean.csv.gz"), "2.0");
    assert!(!scratch.path("out/eplusout").exists());
    scratch.assert_refuses("stats runs/a runs/b --file own.csv --file typo.csv -o out", &["no typo.csv"]);
    scratch.assert_refuses("stats runs -o out", &["runs/*/"]);
    scratch.assert_refuses("stats runs/a runs/b/own.CSV -o out", &["all files or all folders"]);
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn the_office_gives_a_folder_for_each_of_its_six_tables() {
    let scratch = Scratch::new();
    let mut command = scratch.command("stats -o out --check");
    command.arg(in_data("quirks/fatal_midrun")).args(office(&in_data("office"), ""));
    let report = report(command.output().unwrap());
    assert!(report["runs"] == 8 && report["check_difference"].as_f64().unwrap() < 1e-13);
    for name in ["daily", "eplusmtr", "eplusout", "hourly", "monthly", "timestep"] {
        assert_eq!(scratch.first(&format!("out/{name}/count.csv.gz")), 8.0);
    }
}
