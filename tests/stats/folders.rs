//! Run folders, some of them bad.

use crate::support::*;

#[test]
fn bad_runs_are_left_out_and_named_even_when_they_come_first() {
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
    std::fs::remove_file(scratch.path("bad4/eplusmtr.csv")).unwrap();
    std::fs::remove_file(scratch.path("bad5/eplusout.end")).unwrap();
    scratch.age("bad6/eplusout.end", 60);
    scratch.write("bad6/eplusout.err", "Program Version,EnergyPlus\n");
    scratch.age("bad7/eplusout.csv", 60);
    scratch.write("bad7/eplusout.eso", "End of Data\n Number of Records Written= 6\n");
    scratch.write("bad8/eplusout.csv", whole.replace("300.0", "3x"));
    scratch.write("bad9/eplusout.csv", format!("{whole} 01/04,1.0,1.0 \n"));

    let causes = [
        "2 rows",
        "Fatal Error",
        "cut short",
        "no table `eplusmtr`",
        "no .end file",
        "eplusout.end is from an earlier run",
        "eplusout.csv is from an earlier run",
        "line 4",
        "4 rows",
    ];
    for first in 0..causes.len() {
        let order = [&names[first..], &names[..first]].concat();
        let report = scratch.run(&format!("stats {} -o out --check", order.join(" ")));
        assert_eq!(scratch.cells("out/eplusout/mean.csv.gz"), "2.0,20.0;4.0,40.0;6.0,60.0");
        assert_eq!(scratch.first("out/eplusmtr/count.csv.gz"), 3.0);
        let manifest = records(&scratch.path("out/manifest.csv"));
        for (name, cause) in names.iter().zip(causes) {
            let row = manifest.iter().find(|row| row[0] == *name).unwrap();
            assert!(row[1] == "left out" && row[2].contains(cause), "{row:?}");
            assert_has(&report["left_out"], cause);
        }
    }
    assert!(!scratch.path("out/epluszsz").exists());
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
    assert_eq!((&report["runs"], &report["check_difference"]), (&8.into(), &0.0.into()));
    for name in ["daily", "eplusmtr", "eplusout", "hourly", "monthly", "timestep"] {
        assert_eq!(scratch.first(&format!("out/{name}/count.csv.gz")), 8.0);
    }
}
