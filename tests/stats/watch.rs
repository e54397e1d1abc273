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
    scratch.finished_run("runs/stray", 100);
    scratch.write("p.csv", "run,p\na,1\nb,2\n");
    let report = scratch.run("stats --watch runs --expect 6 --timeout 2 --params p.csv -o out");
    assert_has(&report["left_out"], "no row for the run `stray`");
    assert_has(&report["notes"], "2 of the runs had finished before the watch began");
    assert_eq!(scratch.first("out/eplusout/mean.csv.gz"), 2.0);
    assert_has(&report["left_out"], "it was killed or is still running");
    assert_has(&report["left_out"], "in.idf is newer");
    assert_has(&report["notes"], "only 5 of 6 runs had appeared");
}
