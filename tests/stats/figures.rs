//! Each run's own figures: months, sizing days, and the time above a threshold.

use hotloop::Backend;
use hotloop::ensemble::Job;

use crate::support::*;

/// Each period's name and sum, in a table with this header and these rows.
fn sums(header: &str, rows: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("a.csv", format!("{header}\n{}\n", rows.replace('|', "\n")));
    scratch.run("stats a.csv -o out --check");
    let rows = records(&scratch.path("out/runs.csv.gz"));
    let sum = |row: &Vec<String>| format!("{}={}", row[2], row[4].trim_end_matches(".0"));
    rows[1..].iter().map(sum).collect::<Vec<_>>().join(" ")
}

#[test]
fn sizing_days_never_enter_the_totals() {
    let months = "January February March April May June July August September October November December";
    let year =
        |months: &str| months.split(' ').map(|month| format!("{month},1")).collect::<Vec<_>>().join("|");
    let each: String = months.split(' ').map(|month| format!(" {month}=1")).collect();
    for (frequency, rows, expected) in [
        // As ReadVarsESO writes them, first.
        (
            "Daily",
            "01/21,100|07/21,200|01/31,1|02/01,2",
            "run=3 sizing 01/21=100 sizing 07/21=200 January=1 February=2",
        ),
        (
            "Daily",
            "07/21,100|07/21,200|12/21,300|01/01,1|01/02,2",
            "run=3 sizing 07/21=100 sizing 07/21 (2)=200 sizing 12/21=300 January=3",
        ),
        ("Daily", "01/14,100|07/14,200|08/01,1|08/02,2", "run=3 sizing 01/14=100 sizing 07/14=200 August=3"),
        ("Daily", "01/21,100|07/21,200|03/05,1", "run=1 sizing 01/21=100 sizing 07/21=200 March=1"),
        ("Daily", "01/02,100|01/03,200|01/01,1|01/02,2|01/03,4", "run=7 sizing 01/02 to 01/03=300 January=7"),
        ("Daily", "01/21,100|07/21,200", "sizing 01/21=100 sizing 07/21=200"),
        (
            "Hourly",
            "01/21 01:00,50|01/21 02:00,50|01/21 01:00,1|01/21 24:00,2|01/22 01:00,4",
            "run=7 sizing 01/21=100 January=7",
        ),
        (
            "Hourly:WORK",
            "01/21 09:00,100|07/21 09:00,200|01/03 09:00,1|01/06 09:00,2|01/13 09:00,4",
            "run=7 sizing 01/21=100 sizing 07/21=200 January=7",
        ),
        (
            "Monthly",
            "01/21 24:00,100|07/21 24:00,200|01/31 24:00,1|02/02 24:00,2",
            "run=3 sizing 01/21=100 sizing 07/21=200 January=1 February=2",
        ),
        (
            "Monthly",
            "January,100|July,200|January,1|February,2",
            "run=3 sizing January=100 sizing July=200 January=1 February=2",
        ),
        (
            "Monthly",
            &format!("July,100|December,200|{}", year(months)),
            &format!("run=12 sizing July=100 sizing December=200{each}"),
        ),
        ("RunPeriod", "simdays=1,100|simdays=1,200|simdays=365,1", "run=1 sizing day=100 sizing day (2)=200"),
        // As the native writer sorts them in.
        (
            "Daily",
            "01/21 24:00,100|01/31 24:00,1|02/01 24:00,2|07/21 24:00,200",
            "run=3 sizing 01/21=100 January=1 February=2 sizing 07/21=200",
        ),
        ("Monthly", "June,1|July,100|July,2|August,4", "run=7 June=1 sizing July=100 July=2 August=4"),
        ("Daily", "0000-07-21T24:00:00,100|2011-07-22T24:00:00,1", "run=1 sizing 07/21=100 July=1"),
        // There are none.
        ("Daily", "01/21,1", "run=1 January=1"),
        ("Daily", "07/01,1|07/02,2|01/01,4|01/02,8", "run=15 July=3 January=12"),
        ("Daily", "12/30,1|12/31,2|01/01,4", "run=7 December=3 January=4"),
        ("Daily", "02/28,1|03/01,2", "run=3 February=1 March=2"),
        ("Hourly", "01/15 01:00,1|02/15 01:00,2", "run=3 January=1 February=2"),
        ("Annual", ",1|,2", "run=3"),
    ] {
        assert_eq!(sums(&format!("Date/Time,E [J]({frequency})"), rows), expected, "{rows}");
    }
}

#[test]
fn a_value_for_a_month_or_a_run_counts_only_where_that_ends() {
    let header = "Date/Time,D [J](Daily),M [J](Monthly),R [J](RunPeriod)";
    let rows = "01/21 24:00:00,1,900,900|01/22 24:00:00,2,3,3";
    assert_eq!(sums(header, rows), "run=3 January=3 run=3 January=3 run=3");
}

#[test]
fn dates_give_their_months_however_they_are_spelt() {
    for labels in [
        ["01/31  24:00:00", "02/01  01:00:00"],
        ["2024-01-31T23:00:00Z", "2024-02-01T01:00:00Z"],
        ["1/31/2024 11:00 PM", "2/1/2024 1:00 AM"],
        ["31.01.2024 23:00", "01.02.2024 01:00"],
        ["31-Jan", "01-Feb"],
        ["Jan 2024", "Feb 2024"],
    ] {
        assert_eq!(
            sums("Time,E", &format!("{},1|{},2", labels[0], labels[1])),
            "run=3 January=1 February=2",
            "{labels:?}"
        );
    }
    // Labels are the ends of their intervals, unless the first is at midnight.
    assert_eq!(sums("Time,E", "2007-12-31T23:00:00,1|2008-01-01T00:00:00,2"), "run=3 December=3");
    assert_eq!(sums("Time,E", "2007-01-31T00:00:00,1|2007-02-01T00:00:00,2"), "run=3 January=1 February=2");
    assert_eq!(sums("Time,E", "01/03/2024,1|02/03/2024,2|03/03/2024,4"), "run=7 March=7");
    assert_eq!(sums("Time,E", "2023-01-05,1|2024-01-05,2"), "run=3 January 2023=1 January 2024=2");
    assert_eq!(sums("Time,E", "01/03/2024,1|05/07/2024,2"), "run=3");
    assert_eq!(sums("item,E", "Heating,1|Cooling,2"), "run=3 Heating=1 Cooling=2");
}

#[test]
fn a_logger_s_days_count_in_any_order() {
    for days in [[22, 21, 20, 19], [19, 21, 20, 22]] {
        let rows = days.map(|day| format!("2024-03-{day} 00:00:00,1|2024-03-{day} 23:00:00,1")).join("|");
        assert_eq!(sums("Date/Time,E", &rows), "run=8 March=8");
    }
}

#[test]
fn rows_of_totals_at_the_foot_are_not_added_again() {
    for (rows, expected) in [
        ("2024-01-31,1|2024-02-01,2|Sum,3|Average,1.5", "run=3 January=1 February=2 Sum=3 Average=1.5"),
        ("01/31 23:00:00,1|01/31 24:00:00,2|,3", "run=3 January=3 row 3=3"),
        ("0.5,1|1.0,2|all,3", "run=3 all=3"),
        ("Heating,1|Cooling,2|Total End Uses,3", "run=3 Heating=1 Cooling=2 Total End Uses=3"),
        ("Heating,1|Summer,2|Sum,3|Mean:,1.5", "run=3 Heating=1 Summer=2 Sum=3 Mean:=1.5"),
    ] {
        assert_eq!(sums("Time,E", rows), expected);
    }
    let scratch = Scratch::new();
    scratch.write("a.csv", "Time,E\n2024-01-30,1\n2024-01-41,2\n2024-02-01,4\n");
    assert_has(&scratch.run("stats a.csv -o out"), "the label `2024-01-41` is no time");
}

#[test]
fn the_time_above_a_threshold_goes_by_each_column_s_frequency() {
    let scratch = Scratch::new();
    let mut text = String::from("Date/Time,S [C](TimeStep),H [C](Hourly),D [C](Daily),M [C](Monthly)\n");
    for (day, step) in ["01/30", "01/31"].into_iter().flat_map(|day| (1..=96).map(move |step| (day, step))) {
        let ends = [4, 96, if day == "01/31" { 96 } else { 97 }]
            .map(|every| if step % every == 0 { step.to_string() } else { String::new() });
        text += &format!(" {day}  {:02}:{:02}:00,{step},{}\n", step / 4, step % 4 * 15, ends.join(","));
    }
    scratch.write("a.csv", text);
    scratch.run("stats a.csv --threshold 85 --threshold 96 -o out --check");
    assert_eq!(
        records(&scratch.path("out/runs.csv.gz"))[0].join(","),
        "run,variable,period,count,sum,mean,min,max,peak_label,hours_above.85,hours_above.96"
    );
    for (variable, hours, peak) in [
        ("S [C](TimeStep)", "5.5", "30"),
        ("H [C](Hourly)", "6.0", "30"),
        ("D [C](Daily)", "48.0", "30"),
        ("M [C](Monthly)", "48.0", "31"),
    ] {
        let field = |heading| scratch.field("out/runs.csv.gz", &["a.csv", variable, "January"], heading);
        assert_eq!(
            [field("hours_above.85"), field("hours_above.96"), field("peak_label")],
            [hours, "0.0", &format!("01/{peak}  24:00:00")]
        );
    }
    scratch.write("a.csv", "t,x\n0,1\n10,5\n20,7\n");
    scratch.run("stats a.csv --threshold 2 -o out");
    assert_eq!(scratch.field("out/runs.csv.gz", &["a.csv"], "rows_above.2"), "2.0");
}

#[test]
fn intervals_repeat_in_any_order_of_the_runs_and_narrow_as_they_grow() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(8));
    (0..100).for_each(|run| {
        drop(scratch.write(&format!("runs/r{run}.csv"), format!("t,x\n1,{}\n", random.f64())))
    });
    scratch.run("stats runs/* -o one");
    scratch.run(&format!(
        "stats {} -o two",
        (0..100).rev().map(|run| format!("runs/r{run}.csv")).collect::<Vec<_>>().join(" ")
    ));
    for name in ["runs", "runs.statistics", "runs.convergence"] {
        assert_eq!(
            records(&scratch.path(&format!("one/{name}.csv.gz"))),
            records(&scratch.path(&format!("two/{name}.csv.gz")))
        );
    }
    for runs in ["32", "100"] {
        let figure = |statistic, heading| {
            scratch
                .field("one/runs.convergence.csv.gz", &["x", "run", "sum", runs, statistic], heading)
                .parse::<f64>()
                .unwrap()
        };
        let expected = 1.96 * figure("std", "value") / runs.parse::<f64>().unwrap().sqrt();
        // The standard deviation of 500 resamples is good to 3%.
        assert!(((figure("mean", "high") - figure("mean", "value")) / expected - 1.0).abs() < 0.1);
    }
}

/// EnergyPlus's own sums for the months and the run are in the same files.
fn the_office_s_totals_are_energyplus_s(backend: &Backend) {
    let scratch = Scratch::new();
    let output = hotloop::ensemble::Output { folder: scratch.path("out"), ..Default::default() };
    for writer in ["", "native/"] {
        let paths = office(&in_data("office"), &format!("{writer}eplusout.csv.gz"));
        output.write(&collect(backend, &paths[..2], Job::default()).unwrap(), &[]).unwrap();
        let sum = |variable: &str, period| {
            let start = [&format!("run02/{writer}eplusout.csv.gz"), variable, period];
            scratch.field("out/runs.csv.gz", &start, "sum").parse::<f64>().unwrap()
        };
        for period in ["run", "January", "February"] {
            assert_near(
                sum("Electricity:Facility [J](TimeStep)", period),
                sum("Electricity:Facility [J](Monthly)", period),
            );
        }
        assert_near(
            sum("NaturalGas:Facility [J](Hourly)", "run"),
            sum("NaturalGas:Facility [J](RunPeriod)", "run"),
        );
    }
}
on_each_backend!(
    #[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
    the_office_s_totals_are_energyplus_s
);
