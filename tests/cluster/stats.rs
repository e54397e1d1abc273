//! Ensembles across ranks, against one pass over all runs.

use std::fs;
use std::path::{Path, PathBuf};

use hotloop::cluster::{own_runs, reduce};
use hotloop::ensemble::{Collector, Design, Ensemble, Job, Run, Sighting};
use hotloop::{Backend, Result};

use crate::on_ranks;

fn start(paths: &[PathBuf], parameters: Option<&Path>) -> (Job, Vec<Sighting>) {
    let runs = Run::named(paths, &[]).unwrap();
    let design = parameters.map(|path| Design::read(path, &runs).unwrap());
    let job =
        Job { design, higher_moments: true, thresholds: vec![20.0], expected: paths.len(), state: None };
    (job, Sighting::of_all(runs, &[]).unwrap())
}

fn spread(size: usize, paths: &[PathBuf], parameters: Option<&Path>) -> Vec<Result<Option<Ensemble>>> {
    on_ranks(size, |ranks| {
        let (job, sightings) = start(paths, parameters);
        reduce(ranks, Collector::new(&job, &Backend::Cpu, &|_| {})?, &own_runs(ranks, &job, sightings))
    })
}

/// Gives the ensemble of one pass.
fn assert_as_one_pass(sizes: &[usize], paths: &[PathBuf], parameters: Option<&Path>) -> Ensemble {
    let (job, sightings) = start(paths, parameters);
    let mut collector = Collector::new(&job, &Backend::Cpu, &|_| {}).unwrap();
    collector.offer(&sightings).unwrap();
    let expected = collector.finish(&sightings).unwrap();
    let left_out =
        |ensemble: &Ensemble| Vec::from_iter(ensemble.record.left_out.iter().map(|run| run.run.clone()));
    for &size in sizes {
        let [found, again] = [(); 2].map(|()| spread(size, paths, parameters).remove(0).unwrap().unwrap());
        assert_eq!(
            (&found.record.members, &found.record.tables),
            (&expected.record.members, &expected.record.tables)
        );
        assert_eq!(left_out(&found), left_out(&expected));
        for ((found, again), expected) in found.moments.iter().zip(&again.moments).zip(&expected.moments) {
            assert!(found.summary(0).difference(&expected.summary(0)) < 1e-9);
            assert!(found.parts().1.iter().zip(again.parts().1).all(|(a, b)| a.to_bits() == b.to_bits()));
        }
    }
    expected
}

fn write_runs(folder: &Path, texts: impl IntoIterator<Item = String>, name: &str) -> Vec<PathBuf> {
    let write = |(run, text)| {
        let run = folder.join(format!("run{run}"));
        fs::create_dir(&run).and_then(|()| fs::write(run.join(name), text)).unwrap();
        run
    };
    texts.into_iter().enumerate().map(write).collect()
}

#[test]
fn the_office_with_its_parameters() {
    let office = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/office");
    let paths: Vec<_> = (1..=8).map(|run| office.join(format!("run0{run}"))).collect();
    assert_as_one_pass(&[1, 3, 4], &paths, Some(&office.join("params.csv")));
}

#[test]
fn a_rank_whose_runs_are_all_odd_follows_the_others() {
    let text = |run: usize| match run {
        0 => "Date/Time,a\n01/01 01:00:00,1\n".to_owned(),
        3 => format!("Date/Time,b,a\n01/01 01:00:00,{},{run}\n", run * run),
        5 => "Date/Time,a,b\n01/01 01:00:00,1,broken\n".to_owned(),
        _ => format!("Date/Time,a,b\n01/01 01:00:00,{run},{}\n", run * run),
    };
    let folder = tempfile::tempdir().unwrap();
    let paths = write_runs(folder.path(), (0..7).map(text), "out.csv");
    assert_eq!(assert_as_one_pass(&[2, 7, 9], &paths, None).record.members.len(), 5);

    // Among files, a run that does not fit is an error.
    let files: Vec<_> = paths[..3].iter().map(|run| run.join("out.csv")).collect();
    assert!(spread(3, &files, None).remove(0).is_err());
}

#[test]
fn saltelli_groups_stay_whole() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let group = |_| {
        let [a, b, c, d] = [(); 4].map(|()| random.f64());
        [(a, b), (c, b), (a, d), (c, d)]
    };
    let rows: Vec<_> = (0..5).flat_map(group).collect();
    let texts = rows.iter().map(|(p, q)| format!("Date/Time,y\n01/01 01:00:00,{}\n", p + 3.0 * q * q));
    let paths = write_runs(folder.path(), texts, "out.csv");
    let table: String = rows.iter().enumerate().map(|(run, (p, q))| format!("run{run},{p},{q}\n")).collect();
    let parameters = folder.path().join("params.csv");
    fs::write(&parameters, format!("run,p,q\n{table}")).unwrap();
    assert!(assert_as_one_pass(&[3, 4], &paths, Some(&parameters)).record.plan.saltelli.is_some());
}
