//! The command under Open MPI's `mpirun`, with all ranks on this machine.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use hotloop::formats::{read_vector, write_block};
use hotloop::matrix::Matrix;
use hotloop_command::check::relative_difference;
use serde_json::Value;

const HOTLOOP: &str = env!("CARGO_BIN_EXE_hotloop");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// The exit status, the report, and hotloop's own messages.
fn digest(output: Output) -> (i32, Value, Vec<String>) {
    let messages = String::from_utf8(output.stderr).unwrap();
    println!("{messages}");
    let own = messages.lines().filter_map(|line| line.strip_prefix("hotloop: "));
    (
        output.status.code().unwrap(),
        serde_json::from_slice(&output.stdout).unwrap_or_default(),
        own.map(str::to_owned).collect(),
    )
}

/// `mpirun`, and the folder that it needs while it runs.
pub fn launcher() -> (Command, tempfile::TempDir) {
    // Launchers that share a folder for their sessions can remove it under each other.
    let (mut command, sessions) = (Command::new("mpirun"), tempfile::tempdir().unwrap());
    command.env("TMPDIR", sessions.path());
    let options = "--allow-run-as-root --oversubscribe --timeout 100 --host localhost --mca btl self,vader --mca pml ob1 \
                   --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1";
    command.args(options.split(' ')).env("CUDA_VISIBLE_DEVICES", "");
    (command, sessions)
}

/// Runs each line on its number of ranks, in `folder`. `@` stands for the folder of examples.
fn mpirun(folder: &Path, lines: &[(usize, &str)]) -> (i32, Value, Vec<String>) {
    let (mut command, _sessions) = launcher();
    command.current_dir(folder);
    for (part, (ranks, line)) in lines.iter().enumerate() {
        command.args((part > 0).then_some(":")).args(["-n", &ranks.to_string(), HOTLOOP, "--json"]);
        command.args(line.split(' ').map(|word| word.replace('@', EXAMPLES)));
    }
    digest(command.output().expect("mpirun is installed"))
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn the_sample_takes_the_serial_iterations_on_1_to_4_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let solve = |(ranks, options): (usize, &str)| {
        let line =
            format!("pcg @/openfoam/cavity_p.ldu.gz --norm openfoam --precond jacobi -o x.mtx {options}");
        let (status, report, messages) = mpirun(folder.path(), &[(ranks, &line)]);
        assert_eq!((status, &report["iterations"]), (0, &Value::from(97)), "{messages:?}");
        assert_eq!(report["ranks"].as_array().map_or(1, Vec::len), ranks);
        read_vector(&folder.path().join("x.mtx"), report["rows"].as_u64().unwrap() as usize).unwrap()
    };
    let [alone, spread @ ..] =
        [(1, "--check"), (2, "--check"), (3, "--shares 1,0,2.5"), (4, "--balance dynamic")].map(solve);
    assert!(spread.iter().all(|x| relative_difference(x, &alone) < 1e-8));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn generators_multigrid_and_shares_are_reported() {
    let line = "bicgstab twophase:24 --precond amg --rhs ones --shares 2,1,1 --repeat 1 --check";
    let (status, report, messages) = mpirun(Path::new(EXAMPLES), &[(3, line)]);
    assert_eq!((status, &report["balance"]), (0, &Value::from("fixed")), "{messages:?}");
    assert_eq!((&report["ranks"][1]["rows"], &report["ranks"][1]["halo"]), (&3456.into(), &1152.into()));
    assert!((report["periods"][0]["shares"][0].as_f64().unwrap() - 0.5).abs() < 0.01);
    assert!(report["difference_from_reference"].as_f64().unwrap() < 1e-6);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn coordinates_reach_every_rank() {
    let (folder, (a, x)) = (tempfile::tempdir().unwrap(), crate::structures::truss([30, 3, 3], 0.3, 10.0));
    write_block(&folder.path().join("K.npz"), &Matrix::Sparse(a).into_dense().unwrap()).unwrap();
    write_block(&folder.path().join("x.npy"), &x).unwrap();
    let [told, untold] = [" --coordinates x.npy", ""].map(|option| {
        let (status, report, messages) =
            mpirun(folder.path(), &[(3, &format!("pcg K.npz --rhs ones{option}"))]);
        assert!(status == 0 && report["preconditioner"] == "amg", "{messages:?}");
        report["iterations"].as_u64().unwrap()
    });
    assert!(told <= 50 && untold >= told + 20, "{told} and {untold}");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn a_factorisation_is_planned_and_shared() {
    let [planned, solved] = ["--analyse-only", "--check --repeat 1"].map(|options| {
        let (status, report, messages) =
            mpirun(Path::new(EXAMPLES), &[(3, &format!("solve solid:9 --shares 2,0,1 {options}"))]);
        assert_eq!(status, 0, "{messages:?}");
        report
    });
    assert_eq!(planned["ranks"], solved["ranks"]);
    let entries = [0, 1, 2].map(|rank| solved["ranks"][rank]["factor_nnz"].as_u64().unwrap());
    assert!(entries[0] > entries[2] && entries[2] > 0 && entries[1] == 0, "{entries:?}");
    assert!(solved["difference_from_reference"].as_f64().unwrap() < 1e-11);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn statistics_pass_their_check() {
    let folder = tempfile::tempdir().unwrap();
    let runs: String = (1..=8).map(|run| format!(" @/office/run0{run}")).collect();
    for ranks in 2..=4 {
        let line = format!("stats{runs} --params @/office/params.csv -o summary --check");
        let (status, report, messages) = mpirun(folder.path(), &[(ranks, &line)]);
        assert_eq!((status, &report["runs"]), (0, &Value::from(8)), "{messages:?}");
        assert!(report["check_difference"].as_f64().unwrap() < 1e-9);
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn an_error_on_any_rank_ends_all_with_its_message() {
    let folder = tempfile::tempdir().unwrap();
    for (name, value) in [("a.csv", "1"), ("b.csv", "2"), ("c.csv", "broken")] {
        fs::write(folder.path().join(name), format!("time,y\n1,5\n2,{value}\n")).unwrap();
    }
    let cases = [
        (&[(3, "pcg absent.mtx")][..], 2, "absent.mtx"),
        (&[(2, "pcg dense:30")], 1, "not symmetric"),
        (&[(3, "pcg poisson:9 --shares 1,2")], 2, "2 shares for 3 ranks"),
        (&[(2, "pcg poisson:9 --max-iter 3")], 1, "not converged"),
        (&[(2, "pcg poisson:9 -o a.csv/x.mtx")], 3, "cannot write"),
        (&[(2, "pcg poisson:9"), (1, "pcg poisson:9 --backend gpu")], 3, "rank 2 on"),
        (&[(1, "pcg poisson:9"), (1, "pcg poisson:8")], 2, "different arguments"),
        (&[(3, "solve absent.mtx")], 2, "absent.mtx"),
        (&[(3, "solve poisson:9 --shares 1,2")], 2, "2 shares for 3 processes"),
        (&[(2, "solve @/springs.mtx -o x.mtx")], 1, "singular"),
        (&[(1, "solve poisson:9"), (1, "solve poisson:9 --backend gpu")], 3, "rank 1 on"),
        (&[(3, "stats a.csv b.csv c.csv -o summary")], 2, "c.csv, line 3"),
        (&[(2, "stats a.csv b.csv -o summary --state s")], 2, "hotloop merge"),
    ];
    for (lines, expected, cause) in cases {
        let (status, _, messages) = mpirun(folder.path(), lines);
        assert!(status == expected && messages[0].contains(cause), "{lines:?}: {status}, {messages:?}");
    }
    assert!(!folder.path().join("summary").exists());
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn processes_can_each_have_a_job_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let lines = [(1, "pcg poisson:2 --mpi off -o 8.mtx"), (1, "pcg poisson:3 --mpi off -o 27.mtx")];
    assert_eq!(mpirun(folder.path(), &lines).0, 0);
    assert!(
        [8, 27].iter().all(|&rows| read_vector(&folder.path().join(format!("{rows}.mtx")), rows).is_ok())
    );
}

#[test]
fn ranks_and_shares_that_cannot_be_used_are_refused() {
    let pcg = || {
        let mut command = Command::new(HOTLOOP);
        command.args(["pcg", "poisson:4"]);
        command
    };
    let (status, _, messages) = digest(pcg().args(["--shares", "1,2"]).output().unwrap());
    assert!(status == 2 && messages[0].contains("mpirun -n 2"));
    // MPICH's launcher, which is not that of any build that these tests make.
    let under_hydra = [("PMI_SIZE", "2"), ("PMI_RANK", "0"), ("MPI_LOCALNRANKS", "2")];
    let (status, _, messages) = digest(pcg().envs(under_hydra).output().unwrap());
    assert!(status == 2 && messages[0].contains("would do the whole job"), "{messages:?}");
    assert!(pcg().envs(under_hydra).args(["--mpi", "off"]).output().unwrap().status.success());
    for interface in [("PMI_SIZE", "4"), ("PMIX_RANK", "1")] {
        assert!(pcg().envs([("SLURM_PROCID", "1"), interface]).output().unwrap().status.success());
    }
    if !cfg!(feature = "mpi") {
        let (status, _, messages) = digest(pcg().env("OMPI_COMM_WORLD_SIZE", "2").output().unwrap());
        assert!(status == 2 && messages[0].contains("--features mpi"));
    }
}
