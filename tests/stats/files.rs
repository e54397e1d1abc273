//! Tables as simulators, spreadsheets and people write them.

use std::io::Write;

use hotloop::Backend;
use hotloop::ensemble::Job;
use hotloop::formats::table;
use hotloop::stats::Statistic;

use crate::support::*;

const CLEAN: &str = "Date/Time,a,b\n 01/01,1.5,-2.25\n 01/02,,4000\n 01/03,5\n";

#[test]
fn untidy_tables_give_the_clean_result_first_or_second() {
    let untidy = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\r\n", 1),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replacen('.', ",", 1),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.to_uppercase(),
        format!("Office, run 2\n\nExported,2024\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        "\"Date/Time\",\"a\",\"b\"\n\"01/01\",\"1.5\",\"-2.25\"\n\"01/02\",\"\",\"4.0E+003\"\n\"01/03\",\"5\",\"\"".into(),
        "b,a,Date/Time\n-2.25,1.5,01/01\n4000,,01/02\n,5,01/03\n".into(),
        "Date/Time,a,remark,b\n01/01,1.5,checked,-2.25\n01/02,,,4000\n01/03,5,see note 2\n".into(),
    ];
    let scratch = Scratch::new();
    let clean = scratch.write("clean.csv", CLEAN);
    for text in untidy {
        let other = scratch.write("other.csv", &text);
        for paths in [[clean.clone(), other.clone()], [other, clean.clone()]] {
            let ensemble = collect(&Backend::Cpu, &paths, Job::default())
                .unwrap_or_else(|error| panic!("{text}: {error}"));
            let mut sums = ensemble.moments[0].summary(0).values(Statistic::Sum);
            if ensemble.record.tables[0].layout.names()[0] == b"b" {
                sums.chunks_mut(2).for_each(<[f64]>::reverse);
            }
            assert_eq!(format!("{sums:?}"), "[3.0, -4.5, NaN, 8000.0, 10.0, NaN]", "{text}");
        }
    }
}

#[test]
fn bad_and_ambiguous_tables_are_refused_with_file_line_and_cause() {
    let scratch = Scratch::new();
    scratch.write("a.csv", CLEAN);
    let cases: &[(&str, &[&str])] = &[
        ("", &["empty"]),
        ("Date/Time,a,b\n", &["no rows"]),
        (&CLEAN.replace(",b", ",c"), &["lacks the column `b`", "a.csv"]),
        (&CLEAN.replace(",b", ",b,c"), &["has the column `c`"]),
        (&CLEAN.replace("01/02", "01/04"), &["row 2", "`01/04`", "`01/02`"]),
        (&CLEAN.replace(" 01/03,5\n", ""), &["cut short", "2 rows"]),
        (&format!("{CLEAN} 01/04,1\n"), &["4 rows"]),
        (&CLEAN.replace("4000", "4000 kWh"), &["line 3", "`b`", "`4000 kWh` is not a number"]),
        (&CLEAN.replace("4000", "#DIV/0!").replace('\n', "\r\n\r\n"), &["line 5", "not a number"]),
        (&CLEAN.replace("4000", "4000,1"), &["line 3", "field 4"]),
        (&CLEAN.replace("4000", "\"4,000\""), &["line 3", "`4,000` may set off"]),
        ("Date/Time;a;b\n1;1,5;2.500\n", &["line 2", "`2.500` may set off"]),
        ("Date/Time\ta\tb\n1\t1,234\t5\n", &["line 2", "decimals or thousands"]),
        (&CLEAN.replace("1.5", "oops"), &["line 4", "words in its first row"]),
        (&CLEAN[..CLEAN.len() - 1], &["line 4", "cut short"]),
        ("Date/Time,a \n1,1.25 \n2,1.2", &["line 3", "cut short"]),
        (&CLEAN.replace(',', " "), &["line 1", "spaces"]),
        ("D\0a\0t\0e\0", &["UTF-8"]),
        ("Date/Time,A [C](Hourly:S),B [C](Daily)\n1,,2\n", &["line 2", "may belong to", "ReadVarsESO"]),
    ];
    for (text, words) in cases {
        scratch.write("b.csv", text);
        scratch.assert_refuses("stats a.csv b.csv -o out", &[words, &["b.csv"][..]].concat());
    }
    scratch.assert_refuses("stats a.csv ./a.csv -o out", &["named twice"]);
    scratch.assert_refuses("stats a.csv c.csv -o out", &["c.csv"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn truncated_gzip_and_tables_past_the_limits_are_refused() {
    let scratch = Scratch::new();
    let whole = std::fs::read(in_project("examples/office/run01/hourly.csv.gz")).unwrap();
    for length in [5, whole.len() / 2, whole.len() - 2] {
        scratch.write("a.csv.gz", &whole);
        scratch.write("b.csv.gz", &whole[..length]);
        scratch.assert_refuses("stats a.csv.gz b.csv.gz -o out", &["b.csv.gz, line", "cut short or damaged"]);
    }
    let mut endless = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    endless.write_all(&vec![b'1'; 33 << 20]).unwrap();
    scratch.write("line.csv.gz", endless.finish().unwrap());
    scratch.assert_refuses("stats line.csv.gz -o out", &["line 1", "32 MiB"]);
    scratch.write("wide.csv", format!("t,a\n{}1\n", ",".repeat(1 << 20)));
    scratch.assert_refuses("stats wide.csv -o out", &["line 2", "1000000 columns"]);
    scratch.write("sparse.csv", format!("t{}\n{}", ",a".repeat(100_000), "1,2\n".repeat(50_000)));
    scratch.assert_refuses("stats sparse.csv -o out", &["line 42951", "4294967295 cells"]);
}

#[test]
fn a_lone_value_goes_under_the_only_name_that_can_be_alone() {
    let scratch = Scratch::new();
    for (names, expected) in [
        ("A [J](Hourly)", "[7.0]"),
        ("A [J](TimeStep),B [J](Hourly)", "[7.0]"),
        ("A [J](Hourly),B [J](Hourly:S)", "[7.0]"),
        ("A [J](Daily),B [J](Hourly)", "[NaN, 7.0]"),
        ("A [J](Hourly),B [J](Hourly)", "[NaN, 7.0]"),
        ("A [J](Hourly:S),B [J](Daily) ", "[NaN, 7.0]"),
        ("a,b", "[NaN, 7.0]"),
    ] {
        let table =
            table::read(&scratch.write("a.csv", format!("Date/Time,{names}\n1,,7.0\n")), None).unwrap();
        assert_eq!(format!("{:?}", table.row(0)), expected, "{names}");
    }
}

#[test]
fn nan_and_infinity_are_absent_and_announced() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "t,a,b,c\n1,1.0,2.0,3.0\n");
    scratch.write("b.csv", "t,a,b,c\n1,1.797693134862316e308,2.696539702293474e308,NaN\n");
    assert_has(&scratch.run("stats a.csv b.csv -o out")["notes"], "b.csv: 3 cells are NaN or infinite");
    assert_eq!(
        [scratch.cells("out/mean.csv.gz"), scratch.cells("out/count.csv.gz")],
        ["1.0,2.0,3.0", "1,1,1"]
    );
    scratch.write("b.csv", "t,a,b,c\n1,1e300,2.0,3.0\n");
    assert_has(&scratch.run("stats a.csv b.csv -o out")["notes"], "in 1 cells the values are too large");
}

fn every_quirk_gives_its_values_or_its_cause(backend: &Backend) {
    let read = |names: &[&str]| {
        let paths: Vec<_> = names.iter().map(|name| in_data(name)).collect();
        collect(backend, &paths, Job::default()).map_err(|error| error.to_string())
    };
    let quirk = |name: &str| read(&[&format!("quirks/{name}")]);
    let means =
        |name: &str| format!("{:?}", quirk(name).unwrap().moments[0].summary(0).values(Statistic::Mean));
    // Where nothing is amiss, splitting at commas gives the answer.
    let plain = "annual_only comma_in_name daily_only daily_only_native each_call_a each_call_b interval_start_native \
                 iso8601_native monthly_only monthly_only_native runperiod_only runperiod_only_native scheduled separator";
    for name in plain.split(' ').map(|name| format!("{name}.csv")).chain(["wide.csv.gz".into()]) {
        let text =
            std::io::read_to_string(hotloop::formats::file::open(&in_data("quirks").join(&name)).unwrap())
                .unwrap();
        let columns = text.lines().next().unwrap().matches(',').count();
        let number =
            |line: &str, column| line.split(',').nth(column).and_then(|field| field.trim().parse().ok());
        let cells = text
            .lines()
            .skip(1)
            .flat_map(|line| (1..=columns).map(|column| number(line, column).unwrap_or(f64::NAN)));
        assert_eq!(means(&name), format!("{:?}", cells.collect::<Vec<_>>()), "{name}");
    }
    assert_eq!(means("separator.tab"), means("separator.csv"));
    assert_eq!(means("comma_in_name_native.csv"), means("comma_in_name.csv"));
    let names = quirk("comma_in_name_native.csv").unwrap().record.tables[0].layout.names().to_vec();
    assert_eq!(names[24], "BüRO, NORTH (2) [A]:Schedule Value [](Hourly)".as_bytes());
    assert!(means("one_column_native.csv").starts_with("[20.261289955180473, 20.279047508436694,"));
    assert!(
        means("extreme_numbers.csv")
            .starts_with("[1.5e-7, 2e-6, 1e-300, 1e20, 1.25e21, 1e22, 0.0, NaN, NaN, 1.5e-7")
    );
    assert!(quirk("extreme_numbers.csv").unwrap().warnings()[0].contains("192 cells are NaN or infinite"));
    assert!(quirk("separator.txt").unwrap_err().contains("spaces cannot show which cells are blank"));
    assert!(
        read(&["quirks/each_call_a.csv", "quirks/each_call_b.csv"]).unwrap_err().contains("`Each Call` rows")
    );
    for name in ["fatal_input", "fatal_midrun", "fatal_midrun_native"] {
        assert!(quirk(name).unwrap_err().contains("Fatal Error"), "{name}");
    }

    // The shifted meter is also a column of the main table, where it is not shifted.
    let native = read(&["office/run01/native", "office/run02/native"]).unwrap();
    let electricity = |table: usize| {
        let layout = &native.record.tables[table].layout;
        let column =
            layout.names().iter().position(|name| name == b"Electricity:Facility [J](TimeStep)").unwrap();
        let means = native.moments[table].summary(0).values(Statistic::Mean);
        means.into_iter().skip(column).step_by(layout.columns()).collect::<Vec<_>>()
    };
    assert_eq!(electricity(0), electricity(1));
    assert!(native.warnings()[0].contains("in 1008 rows"));
}
on_each_backend!(
    #[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
    every_quirk_gives_its_values_or_its_cause
);
