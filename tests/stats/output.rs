//! What is written, and what happens when it cannot be.

use std::fs;

use hotloop_core::formats::table::{self, Compression, Layout};

use crate::support::*;

#[test]
fn every_compression_reads_back_exactly_across_blocks() {
    let scratch = Scratch::new();
    let mut layout = Layout::new(b"t".into(), vec![b"a,\"b\"".into(); 10]);
    (0..4000).for_each(|row| layout.push_row(format!(" {row}").as_bytes()).unwrap());
    let value = |cell: usize| match cell {
        ..20_000 => f64::from_bits(fastrand::Rng::with_seed(cell as u64).u64(..f64::INFINITY.to_bits())),
        _ => [0.0, f64::NAN][cell % 2],
    };
    for compression in [Compression::Gzip, Compression::Zstd, Compression::None] {
        let path = scratch.path(&format!("x.{}", compression.extension()));
        table::write(&path, &layout, compression, false, &value).unwrap().commit().unwrap();
        let rows = records(&path);
        assert_eq!((rows.len(), &*rows[0][1], &*rows[4000][0]), (4001, "a,\"b\"", " 3999"));
        for (cell, field) in rows[1..].iter().flat_map(|row| &row[1..]).enumerate() {
            assert_eq!(field.parse().unwrap_or(f64::NAN).to_bits(), value(cell).to_bits());
        }
    }
}

#[test]
fn blank_cells_stay_blank_and_the_divisor_is_reported() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "t,x,y,z\n1,1,5\n1,2\n");
    scratch.write("b.csv", "t,x,y,z\n1,3\n1,2\n");
    assert_eq!(scratch.run("stats a.csv b.csv -o out --compress none --ddof 1")["variance_divisor"], "n - 1");
    let text = |name| fs::read_to_string(scratch.path(name)).unwrap();
    assert_eq!(text("out/count.csv"), "t,x,y,z\n1,2,1,0\n1,2,0,0\n");
    assert_eq!(text("out/variance.csv"), "t,x,y,z\n1,2.0,,\n1,0.0,,\n");
    assert_eq!(text("out/sum.csv"), "t,x,y,z\n1,4.0,5.0,\n1,4.0,,\n");
}

#[test]
fn names_and_labels_stay_text() {
    let scratch = Scratch::new();
    for (run, value) in [("=a", 1), ("<b>", 2)] {
        scratch.write(&format!("{run}/...csv"), "ignored");
        scratch.write(
            &format!("{run}/<i>.csv"),
            format!("Date/Time,=1+1,<script>x</script>\n@cmd,{value},1\n-5,1,{value}\n<img>,1,1\n"),
        );
    }
    scratch.write("p.csv", "run,../../<u>\n=a,1\n<b>,2\n");
    scratch.run("stats =a <b> --params p.csv -o deep/out --html page.html");
    let mean = records(&scratch.path("deep/out/%3Ci%3E/mean.csv.gz"));
    assert_eq!([&mean[0][1], &mean[1][0], &mean[2][0]], ["'=1+1", "'@cmd", "-5"]);
    assert_eq!(records(&scratch.path("deep/out/manifest.csv"))[1][0], "'=a");
    assert_eq!(scratch.first("deep/out/%3Ci%3E/pearson.%2E.%2F..%2F%3Cu%3E.csv.gz").round(), 1.0);
    assert_eq!(fs::read_dir(scratch.path("deep")).unwrap().count(), 1);
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert!(
        ["<script", "<img", "<u>", "<i>", "NaN", "http:", "https:"].iter().all(|text| !page.contains(text)),
        "{page}"
    );
    assert!(page.contains("&lt;script&gt;") && page.contains("../../&lt;u&gt; <b>↑ 100%"));
}

#[test]
#[cfg(unix)]
fn no_output_replaces_an_input_or_another_output_by_any_path() {
    let scratch = Scratch::new();
    scratch.write("mean.csv", table(1));
    scratch.write("manifest.csv", "run,p\nmean,1\n");
    (1..=2).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    scratch.write("p.csv", "run,p\nr1,1\nr2,2\n");
    scratch.run("stats r1 --state s1 -o first");
    scratch.run("stats r2 --state s2 -o first");
    // This one could not be read, so a refusal for any other cause comes before the work.
    scratch.write("bad.csv", table(1).replace("2.0", "2x"));
    scratch.shell(
        "ln -s r1/eplusout.csv soft; ln p.csv hard; ln -s r2 folder; cp -r . ../$(basename $PWD).copy",
    );
    for line in [
        "stats mean.csv bad.csv -o . --compress none",
        "stats mean.csv bad.csv -o . --params manifest.csv",
        "stats mean.csv bad.csv -o out --html mean.csv",
        "stats mean.csv bad.csv -o out --html ./r1/../bad.csv",
        "stats mean.csv bad.csv -o out --state mean.csv",
        "stats r1 r2 -o out --html soft",
        "stats r1 r2 -o out --html folder/eplusout.end",
        "stats r1 r2 -o out --params p.csv --html hard",
        "stats --watch . --expect 2 -o out --html r2/eplusout.csv",
        "stats first/eplusout/mean.csv.gz -o first",
        "merge s1 s2 -o out --html s2",
        "merge s1 s2 -o out --state s1",
        "merge s1 s2 -o out --html r1/eplusout.csv",
    ] {
        scratch.assert_refuses(line, &["would replace the input"]);
    }
    for line in [
        "--state s1 --html s1",
        "--html out/manifest.csv",
        "--state out/manifest.csv",
        "--html out/mean.csv.gz",
    ] {
        scratch.assert_refuses(&format!("stats mean.csv bad.csv -o out {line}"), &["is also the output"]);
    }
    scratch.shell("copy=../$(basename $PWD).copy; diff -r . $copy; same=$?; rm -r $copy; exit $same");
}

#[test]
fn the_folder_holds_one_study_and_all_the_files_of_its_user() {
    let scratch = Scratch::new();
    (1..=4).for_each(|run| scratch.finished_run(&format!("runs/r{run}"), run));
    scratch.write("p.csv", "run,p,kind\nr1,1,a\nr2,2,a\nr3,4,b\nr4,3,b\n");
    scratch.run("stats runs/* --params p.csv --by kind --threshold 2 -o runs/out --html runs/out/page.html");
    let own = ["notes.txt", "eplusout/pearson.mine.csv.gz", "kind=b/eplusout/mean.csv", "eplusout/r2.csv.gz"];
    own.iter().for_each(|name| drop(scratch.write(&format!("runs/out/{name}"), "mine")));
    scratch.shell("cp -r runs/out copy");
    for folder in ["runs/out", "copy"] {
        assert_eq!(scratch.run(&format!("stats runs/* --compress zstd -o {folder}"))["runs"], 4);
        assert_eq!(scratch.list(folder), ["eplusout", "kind=b", "manifest.csv", "notes.txt"]);
        let old: Vec<_> = scratch
            .list(&format!("{folder}/eplusout"))
            .into_iter()
            .filter(|name| !name.ends_with(".zst"))
            .collect();
        assert_eq!(old, ["pearson.mine.csv.gz", "r2.csv.gz"]);
        assert!(own.iter().all(|name| scratch.text(&format!("{folder}/{name}")) == "mine"));
    }
    scratch.write("copy/eplusout/runs.csv", "mine");
    scratch.assert_refuses("stats runs/* --compress none -o copy", &["runs.csv", "did not write"]);

    // The results of version 0.1.0 have a manifest, and no inventory.
    scratch.run("stats runs/* --params p.csv -o old");
    scratch.shell("rm old/.hotloop-results; touch old/manifest.csv; sleep 0.05; echo mine > old/eplusout/src.mine.csv.gz");
    scratch.run("stats runs/r1/eplusout.csv -o old");
    assert_eq!(scratch.list("old/eplusout"), ["src.mine.csv.gz"]);
}

/// Kills the command at each of its renames in turn.
#[test]
#[cfg(target_os = "linux")]
fn a_kill_at_any_moment_leaves_all_old_results_or_all_new() {
    let scratch = Scratch::new();
    (1..=2).for_each(|run| scratch.finished_run(&format!("r{run}"), run));
    scratch
        .shell(&format!("cc -shared -fPIC -o kill.so {} -ldl", in_project("tests/stats/kill.c").display()));
    let (old, new) = ("stats r1 --threshold 1 -o out", "stats r1 r2 --quantiles 50 -o out");
    let readable = || {
        let names = ["out", "out/eplusout"]
            .iter()
            .flat_map(|folder| scratch.list(folder).into_iter().map(move |name| format!("{folder}/{name}")));
        names.filter_map(|name| Some((fs::read(scratch.path(&name)).ok()?, name))).collect::<Vec<_>>()
    };
    let [after, before] = [new, old].map(|line| (scratch.run(line), readable()).1);
    let mut outcomes = Vec::new();
    for rename in 1.. {
        let mut command = scratch.command(new);
        let status = command
            .env("LD_PRELOAD", scratch.path("kill.so"))
            .env("FATAL_RENAME", rename.to_string())
            .output()
            .unwrap()
            .status;
        outcomes.push(readable() == after);
        assert!(readable() == after || readable() == before, "at rename {rename}");
        scratch.run(old);
        assert!(readable() == before && scratch.list("out/eplusout").len() + 1 == before.len());
        assert!(!scratch.path("out/manifest.csv").is_symlink());
        if status.success() {
            break;
        }
    }
    assert!(outcomes.is_sorted() && outcomes.len() > 20 && !outcomes[0], "{outcomes:?}");
}

#[cfg(unix)]
fn snapshot(scratch: &Scratch) -> std::collections::BTreeSet<(std::path::PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(scratch.path("out")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
#[cfg(unix)]
fn ctrl_c_while_writing_leaves_earlier_results_and_nothing_else() {
    use std::os::unix::process::ExitStatusExt;
    let scratch = Scratch::new();
    scratch.write("a.csv", table(1));
    scratch.run("stats a.csv -o out");
    let before = snapshot(&scratch);
    scratch.write("a.csv", format!("t,a\n{}", "1,0.1234567890123\n".repeat(20_000)));
    // So many results take seconds to write.
    let thresholds: String = (0..1000).map(|value| format!(" --threshold {value}")).collect();
    let mut child = scratch.command(&format!("stats a.csv -o out{thresholds}")).spawn().unwrap();
    while fs::read_dir(scratch.path("out")).unwrap().count() == before.len() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(2));
    assert_eq!(snapshot(&scratch), before);
}

/// A limit on the size of files stands in for a full disk.
#[test]
#[cfg(unix)]
fn a_failed_write_exits_3_and_leaves_earlier_results() {
    let scratch = Scratch::new();
    scratch.write("a.csv", table(1));
    scratch.run("stats a.csv -o out");
    let before = snapshot(&scratch);
    let output = std::process::Command::new("sh")
        .args([
            "-c",
            "trap '' XFSZ; ulimit -f 16; exec \"$0\" stats \"$1\" -o \"$2\"",
            env!("CARGO_BIN_EXE_hotloop"),
        ])
        .args([in_project("examples/office/run01/hourly.csv.gz"), scratch.path("out")])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write"));
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn the_page_names_no_folder_above_the_runs() {
    let scratch = Scratch::new();
    for (run, rows) in [("a", "1,1\n2,2\n"), ("b", "1,2\n2,3\n"), ("c", "1,3\n2,")] {
        scratch.write(&format!("private/runs/{run}/t.csv"), format!("Date/Time,y\n{rows}"));
    }
    scratch.write("private/p.csv", "run,p,remark\na,1,x\nb,2,y\nc,3,z\n");
    let whole = |name: &str| scratch.path(&format!("private/{name}")).display().to_string();
    let [a, b, c, parameters] = ["runs/a", "runs/b", "runs/c", "p.csv"].map(whole);
    scratch.run(&format!("stats {a} {b} {c} --params {parameters} -o out --html page.html"));
    let page = scratch.text("page.html");
    assert!(page.contains("t.csv") && page.contains("p.csv") && !page.contains("private"), "{page}");
}
