//! What the page shows.

use crate::support::*;

/// Every whole number that a percent sign follows.
pub fn percentages(page: &str) -> Vec<u64> {
    let ends =
        page.split('%').map(|before| &before[before.trim_end_matches(|c: char| c.is_ascii_digit()).len()..]);
    ends.filter_map(|digits| digits.parse().ok()).collect()
}

#[test]
fn the_page_opens_with_the_study_and_keeps_a_peak_of_one_hour() {
    let scratch = Scratch::new();
    let mut parameters = String::from("run,u,glass\n");
    for run in 0..21 {
        let line = |hour: usize| {
            format!(
                "2023-{:02}-{:02}T{:02}:00,{}\n",
                hour / 672 + 1,
                hour / 24 % 28 + 1,
                hour % 24,
                if hour == 1001 { 36e6 * (1 + run) as f64 } else { 0.0 }
            )
        };
        scratch.write(
            &format!("runs/r{run}/out.csv"),
            format!("Time,Gas [J]\n{}", (0..8064).map(line).collect::<String>()),
        );
        parameters += &format!("r{run},{},{}\n", 0.5 + run as f64, ["single", "double"][run % 2]);
    }
    scratch.write("runs/r21/out.csv", "Time,Gas [J]\n");
    scratch.write("p.csv", parameters + "r21,1,single\n");
    scratch.run("stats runs/* --params p.csv --by glass -o out --html page.html");
    let page = scratch.text("page.html");
    let in_order = [
        "21 of 22 are counted",
        "0.500 to 20.5",
        "double <small>(10 runs)",
        "110 kWh <small>396 MJ",
        "20.0 to 200 kWh",
        "u <b>↑ 100%</b> <small>(100–100%)",
        "By glass",
        "210 kWh",
        "<details><summary>Not counted: 1 run<",
        "r21 is left out",
    ];
    in_order
        .iter()
        .fold(&*page, |rest, text| &rest[rest.find(text).unwrap_or_else(|| panic!("{text} in {page}"))..]);
    // The band's top, at 200 of the scale's 210 kWh.
    assert!(page.split("class=\"band\"").nth(1).unwrap().split('>').next().unwrap().contains(",24 "));
    assert!(
        percentages(&page).iter().all(|&percent| percent <= 100)
            && !scratch.path("out/out/quantile.5.csv.gz").exists()
    );
}

#[test]
fn shares_stay_between_0_and_100_where_their_estimates_do_not() {
    let scratch = Scratch::new();
    // Only crossed runs respond, so the variance of A and B, which the indices divide by, is next to nothing.
    let mut parameters = String::from("p,q\n");
    for run in 0..24 {
        scratch.write(
            &format!("runs/r{run}.csv"),
            format!("t,y\n1,{}\n2,1\n", if run % 4 == 1 { 5.0 } else { 1e-6 * run as f64 }),
        );
        parameters += &format!("{},{}\n", run / 4 * 2 + run % 2, run / 2);
    }
    scratch.write("p.csv", parameters);
    scratch.run("stats runs/* --params p.csv -o out --html page.html");
    assert!(scratch.first("out/sobol_total.p.csv.gz") > 1e9);
    let page = scratch.text("page.html");
    assert!(
        page.contains("100%</b> <small>(0–100%)") && percentages(&page).iter().all(|&percent| percent <= 100)
    );
}

#[test]
fn the_page_has_the_time_above_a_threshold_unless_that_is_all_the_time() {
    let scratch = Scratch::new();
    scratch.write(
        "a.csv",
        "Date/Time,T [C](Hourly),E [J](Hourly)\n 03/01  01:00:00,27,5e6\n 03/01  02:00:00,25,6e6\n",
    );
    scratch.run("stats a.csv --threshold 26 -o out --html page.html");
    let page = scratch.text("page.html");
    assert_eq!(page.matches("Hours above 26").count(), 1);
    assert!(page.contains("Hours above 26<td class=\"number\">1"), "{page}");
}

#[test]
fn the_benchmark_s_page_has_its_kernels_and_jobs() {
    let scratch = Scratch::new();
    scratch.run("bench stats --html page.html");
    let page = scratch.text("page.html");
    for text in ["on the CPU</h1>", "1. welford", "<circle", "title=\"Ingest: ", "stats: values"] {
        assert!(page.contains(text), "{text} in {page}");
    }
}
