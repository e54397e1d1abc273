//! Runs that finish while the command waits.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Stdio};

use hotloop::ensemble::Ensemble;

use crate::support::*;

struct Watcher {
    child: Child,
    progress: Lines<BufReader<ChildStderr>>,
}

impl Watcher {
    fn start(scratch: &Scratch, line: &str) -> Self {
        let mut child = scratch.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { progress: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    #[track_caller]
    fn wait_for(&mut self, words: &str) {
        assert!(self.progress.any(|line| line.unwrap().contains(words)), "the watch ended before `{words}`");
    }

    fn finish(self) -> serde_json::Value {
        self.progress.for_each(|line| println!("{}", line.unwrap()));
        report(self.child.wait_with_output().unwrap())
    }
}

#[test]
fn each_run_counts_once_through_a_kill_a_stale_marker_and_a_late_table() {
    const COMMAND: &str = "stats --watch runs --expect 5 --state s -o runs/out --timeout 30";
    let scratch = Scratch::new();
    // The marker comes before the table is whole.
    scratch.finished_run("runs/a", 1);
    scratch.write("runs/a/eplusout.csv", table(1).replace(" 01/03,3.0,30.0 \n", ""));
    // A new run has started over an old one.
    scratch.finished_run("runs/b", 100);
    scratch.age("runs/b/eplusout.end", 60);
    scratch.write("runs/b/eplusout.err", "Program Version,EnergyPlus\n");
    scratch.write("runs/c/eplusout.end", FATAL);

    let wait_for_state = |runs: &[&str]| {
        let has_them = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            Ensemble::load(&scratch.path("s")).unwrap().record.members.iter().map(|run| &run.name).eq(runs)
        };
        assert!((0..3000).any(has_them), "no checkpoint has {runs:?}");
    };
    let mut watcher = Watcher::start(&scratch, COMMAND);
    watcher.wait_for("1 of 5 runs counted, 1 left out");
    scratch.finished_run("runs/d", 4);
    watcher.wait_for("1 of 5 runs counted, 2 left out");
    wait_for_state(&["d"]);
    scratch.finished_run("runs/a", 1);
    watcher.wait_for("2 of 5 runs counted, 1 left out");
    wait_for_state(&["d", "a"]);
    watcher.child.kill().unwrap();
    watcher.child.wait().unwrap();

    let mut watcher = Watcher::start(&scratch, COMMAND);
    scratch.finished_run("runs/e", 8);
    watcher.wait_for("3 of 5 runs counted");
    scratch.finished_run("runs/b", 2);
    scratch.write("runs/b/eplusout.err", SUCCESS);
    let report = watcher.finish();
    assert_eq!(scratch.cells("runs/out/eplusout/sum.csv.gz"), "15.0,150.0;30.0,300.0;45.0,450.0");
    assert_eq!((&report["runs"], &report["left_out"][0]["run"]), (&4.into(), &"c".into()));
    assert!(report["resumed_runs"].as_u64() >= Some(2));
}

#[test]
fn a_watch_gives_up_on_a_killed_run_and_on_one_that_never_starts() {
    let scratch = Scratch::new();
    scratch.finished_run("runs/a", 1);
    scratch.finished_run("runs/b", 3);
    scratch.write("runs/killed/eplusout.err", "Program Version,EnergyPlus\n");
    scratch.finished_run("runs/queued", 100);
    ["csv", "end"].iter().for_each(|end| scratch.age(&format!("runs/queued/eplusout.{end}"), 60));
    scratch.write("runs/queued/in.idf", "Version,25.2;");
    scratch.assert_exits(1, "stats --watch runs --expect 5 --timeout 2 -o out", &["only 2 of 5"]);
    let report = scratch.run("stats --watch runs --expect 5 --timeout 2 --min-runs 2 -o out");
    assert_has(&report["notes"], "2 of the runs had finished before the watch began");
    assert_eq!(scratch.first("out/eplusout/mean.csv.gz"), 2.0);
    assert_has(&report["left_out"], "it was killed or is still running");
    assert_has(&report["left_out"], "in.idf is newer");
    assert_has(&report["notes"], "only 4 of 5 runs had appeared");
}

#[test]
fn a_run_with_nothing_but_tables_needs_a_done_file_or_a_time_to_settle() {
    let scratch = Scratch::new();
    (1..=2).for_each(|run| drop(scratch.write(&format!("runs/r{run}/out.csv"), table(run))));
    scratch.assert_exits(1, "stats --watch runs --expect 2 --timeout 2 -o out", &["--done-file or --settle"]);
    assert_eq!(scratch.run("stats --watch runs --expect 2 --settle 0.2 -o out")["runs"], 2);

    scratch.write("runs/r1/DONE", "");
    let mut watcher = Watcher::start(&scratch, "stats --watch runs --expect 2 --done-file DONE -o out");
    watcher.wait_for("1 of 2 runs counted");
    scratch.write("runs/r2/out.csv", table(5));
    scratch.write("runs/r2/DONE", "");
    watcher.finish();
    assert_eq!(scratch.first("out/out/sum.csv.gz"), 6.0);
}

#[test]
fn runs_older_than_their_parameters_need_someone_to_vouch_for_them() {
    const COMMAND: &str = "stats --watch runs --expect 2 --params p.csv -o out";
    let scratch = Scratch::new();
    (1..=2).for_each(|run| scratch.finished_run(&format!("runs/r{run}"), run));
    scratch.shell("touch -d '1 minute ago' runs/*/*");
    scratch.write("p.csv", "run,p\nr1,1\nr2,2\n");
    scratch.assert_refuses(COMMAND, &["runs/r1", "older than its parameters", "--existing"]);
    scratch.run(&format!("{COMMAND} --existing --state s"));
    assert_eq!(scratch.run(&format!("{COMMAND} --state s"))["resumed_runs"], 2);

    // A new study in the same folders, with the state of the last.
    scratch.shell("rm -r runs/*");
    scratch.write("p.csv", "run,p\nr1,11\nr2,12\n");
    scratch.assert_refuses(&format!("{COMMAND} --state s"), &["other parameters"]);
}

#[test]
#[cfg(unix)]
fn a_watch_holds_its_state_and_writes_interim_results_now_and_then_and_on_ctrl_c() {
    use std::os::unix::process::ExitStatusExt;
    const COMMAND: &str = "stats --watch runs --expect 3 --params p.csv --state s -o out --html page.html";
    let scratch = Scratch::new();
    scratch.write("p.csv", "run,p\nr1,1\nr2,2\nr3,4\n");
    scratch.finished_run("runs/r1", 1);
    let mut watcher = Watcher::start(&scratch, COMMAND);
    watcher.wait_for("1 of 3 runs counted");
    scratch
        .shell("ln -s s link; for try in $(seq 600); do [ -e page.html ] && exit; sleep 0.1; done; exit 1");
    assert_eq!(scratch.first("out/eplusout/sum.csv.gz"), 1.0);
    scratch.assert_refuses("stats runs/r1 --params p.csv --state link -o other", &["another command"]);

    scratch.finished_run("runs/r2", 2);
    watcher.wait_for("2 of 3 runs counted");
    scratch.shell(&format!("kill -INT {}", watcher.child.id()));
    assert_eq!(watcher.child.wait().unwrap().signal(), Some(2));
    assert_eq!(scratch.first("out/eplusout/sum.csv.gz"), 3.0);
    assert!(
        ["out/INTERIM.txt", "out/manifest.csv", "page.html"]
            .iter()
            .all(|name| scratch.text(name).contains("interim"))
    );

    scratch.finished_run("runs/r3", 4);
    assert_eq!(scratch.run(COMMAND)["resumed_runs"], 2);
    assert_eq!(scratch.list("out"), ["eplusout", "manifest.csv"]);
    assert!(!scratch.text("page.html").contains("are interim"));
}

#[test]
fn a_run_waits_for_its_saltelli_group_so_that_its_folder_can_go_once_it_is_counted() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "p,q\n1,7\n2,7\n1,8\n2,8\n3,5\n4,5\n3,6\n4,6\n");
    let finish =
        |runs: &[u32]| runs.iter().for_each(|&run| scratch.finished_run(&format!("runs/r{run}"), run * run));
    finish(&[1, 2, 3, 5]);
    let mut watcher = Watcher::start(&scratch, "stats --watch runs --expect 8 --params p.csv -o out");
    finish(&[0]);
    watcher.wait_for("4 of 8 runs counted");
    scratch.shell("rm -r runs/r[0-3]");
    finish(&[4, 6]);
    scratch.write("runs/r7/eplusout.end", FATAL);
    let report = watcher.finish();
    assert_eq!((&report["runs"], &report["saltelli_groups"]), (&7.into(), &1.into()));
    assert_near(scratch.first("out/eplusout/sobol_total.q.csv.gz"), 8.0 / 4.5_f64.powi(2));
}
