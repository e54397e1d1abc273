//! A program that brings its own ranks, rows and new values.

use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use hotloop::cluster::{Ranks, Solver, System};
use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Jacobi};
use hotloop::iterative::{self, Controls, Stop};
use hotloop::matrix::{Csr, Generator};
use hotloop::{Backend, Error};
use hotloop_command::check::relative_difference;

use crate::on_ranks;
use crate::solving::{Backends, CPUS, MIXED, ON_A_GPU, Script, convection};

/// Each rank has more rows than the one before, and the second has none if there are over two.
pub fn own_range(ranks: &Ranks, rows: usize) -> Range<usize> {
    let weight = |rank: usize| if rank == 1 && ranks.size() > 2 { 0 } else { rank + 2 };
    let start = |rank: usize| {
        rows * (0..rank).map(weight).sum::<usize>() / (0..ranks.size()).map(weight).sum::<usize>()
    };
    start(ranks.rank())..start(ranks.rank() + 1)
}

pub fn rows_of(a: &Csr, rows: Range<usize>) -> Csr {
    Csr::from_rows(rows.len(), a.cols(), |i, row| {
        row.extend(a.entries(rows.start + i).map(|(j, value)| (j as u32, value)))
    })
    .unwrap()
}

/// `a` with its rows and columns scaled by a wave that moves with the `step`.
pub fn at_step(a: &Csr, step: usize) -> Csr {
    let scale = |i: usize| (1.0 + step as f64) * (1.0 + 0.1 * (0.01 * i as f64 + step as f64).sin());
    let entry = |i: usize, (j, value): (usize, f64)| (j as u32, scale(i) * scale(j) * value);
    Csr::from_rows(a.rows(), a.cols(), |i, row| row.extend(a.entries(i).map(|e| entry(i, e)))).unwrap()
}

/// Three steps with new values each, against a single process. Rows move to each of the `moves` in the first step.
fn follow_new_values(ranks: &Ranks, backend: &Backend, side: usize, moves: &[Vec<f64>]) {
    let diffusion = Generator::TwoPhase(side).sparse().unwrap();
    for (a, method, preconditioner) in
        [(&diffusion, Pcg, Amg), (&convection(side), BiCgStab, Amg), (&diffusion, Pcg, Jacobi)]
    {
        let (own, controls) =
            (own_range(ranks, a.rows()), Controls { tolerance: 1e-10, ..Controls::default() });
        let system = System::from_rows(ranks, rows_of(a, own.clone()), method).unwrap();
        assert_eq!((system.rows(), system.nnz()), (a.rows(), a.nnz()));
        let mut solver =
            Solver::new(ranks, backend, system, preconditioner, Some(Box::new(Script(moves.to_vec()))))
                .unwrap();
        let mut serial = iterative::Solver::new(&Backend::Cpu, a, method, preconditioner).unwrap();
        let b = Vec::from_iter((0..a.rows()).map(|i| (i as f64).cos()));
        for step in 0..3 {
            let (a, mut x, mut expected) = (at_step(a, step), vec![0.0; own.len()], vec![0.0; a.rows()]);
            serial.set_values(a.values()).unwrap();
            let alone = serial.solve(&b, &mut expected, &controls).unwrap();
            solver.set_values(rows_of(&a, own.clone()).values()).unwrap();
            let outcome = solver.solve(&b[own.clone()], &mut x, &controls).unwrap();
            assert_eq!(
                (outcome.stop, outcome.setups),
                (Stop::Converged, u32::from(step == 0 && preconditioner == Amg))
            );
            assert!(outcome.iterations <= alone.iterations * 3 / 2, "{outcome:?} for {alone:?}");
            assert!(relative_difference(&x, &expected[own.clone()]) < 1e-6);
            assert!(solver.residual(&b[own.clone()], &x).unwrap().scaled < 1e-10);
        }
        assert_eq!(solver.periods().iter().filter(|period| period.seconds_moving > 0.0).count(), moves.len());
    }
}

fn with_and_without_moves(backends: Backends, side: usize) {
    for moves in [&[][..], &[vec![1.0, 0.0, 0.0, 0.0], vec![0.0, 3.0, 1.0, 2.0]]] {
        on_ranks(4, |ranks| follow_new_values(ranks, &backends(ranks.rank()), side, moves));
    }
}

#[test]
fn values_are_refreshed_across_ranks_on_the_cpu() {
    with_and_without_moves(CPUS, 24);
}

#[test]
fn values_are_refreshed_across_ranks_in_the_emulator() {
    with_and_without_moves(MIXED, 7);
}

#[test]
#[ignore = "needs a GPU"]
fn values_are_refreshed_across_ranks_on_a_gpu() {
    with_and_without_moves(ON_A_GPU, 32);
}

/// A send waits for its receive, as MPI's may, so any wrong order of messages would stop all ranks.
#[test]
fn blocking_callbacks_carry_a_solve_on_the_callers_thread() {
    const SIZE: usize = 5;
    let mut senders = vec![Vec::new(); SIZE];
    let mut listen = || {
        let connect = |to: &mut Vec<_>| {
            let (sender, receiver) = sync_channel::<Vec<u8>>(0);
            to.push(sender);
            receiver
        };
        Vec::from_iter(senders.iter_mut().map(connect))
    };
    let receivers: Vec<_> = (0..SIZE).map(|_| listen()).collect();
    std::thread::scope(|scope| {
        for (rank, (to, from)) in senders.into_iter().zip(receivers).enumerate() {
            scope.spawn(move || {
                let thread = std::thread::current().id();
                let send = move |rank: usize, bytes: &[u8]| {
                    assert_eq!(std::thread::current().id(), thread);
                    to[rank].send(bytes.to_vec()).map_err(|cause| Error::Machine(cause.to_string()))
                };
                let receive = move |rank: usize, room: &mut [u8]| {
                    room.copy_from_slice(&from[rank].recv_timeout(Duration::from_secs(300)).unwrap());
                    Ok(())
                };
                let ranks = Ranks::from_callbacks(rank, SIZE, send, receive).unwrap();
                follow_new_values(&ranks, &Backend::Cpu, 12, &[vec![1.0; SIZE]]);
            });
        }
    });
}

#[test]
fn a_fault_in_one_ranks_arguments_reaches_all() {
    let a = Generator::Poisson(4).sparse().unwrap();
    let mut lopsided = a.clone();
    // Row 63 is the last rank's, and column 47 another's.
    lopsided.values_mut()[a.span(63).start] *= 2.0;
    on_ranks(3, |ranks| {
        let own = ranks.rank() * 24..64.min(ranks.rank() * 24 + 24);
        let refusal = System::from_rows(ranks, rows_of(&lopsided, own.clone()), Pcg).err().unwrap();
        assert!(matches!(&refusal, Error::Numerical(text) if text.contains("(64, 48)")), "{refusal}");
        let scatter =
            |a: &Csr| System::scatter(ranks, (ranks.rank() == 0).then(|| a.clone()), Pcg, &[1.0; 3]);
        assert!(matches!(scatter(&lopsided), Err(Error::Numerical(_))));
        let (_, numbering) = scatter(&a).unwrap();
        assert!(matches!(numbering.scatter(&[]), Err(Error::Input(_))));
        let uneven = vec![0.0; numbering.own_rows() + usize::from(ranks.rank() == 2)];
        assert!(matches!(numbering.gather(&uneven), Err(Error::Input(_))));
        let short = own.start..own.end - usize::from(ranks.rank() == 1);
        let refusal = System::from_rows(ranks, rows_of(&a, short.clone()), Pcg).err().unwrap();
        assert!(refusal.to_string().contains("63 x 64"), "{refusal}");

        let system = System::from_rows(ranks, rows_of(&a, own.clone()), Pcg).unwrap();
        let mut solver = Solver::new(ranks, &Backend::Cpu, system, Jacobi, None).unwrap();
        assert!(matches!(solver.set_values(rows_of(&a, short.clone()).values()), Err(Error::Input(_))));
        let (b, mut x) = (vec![1.0; own.len()], vec![0.0; own.len()]);
        let refusal = solver.solve(&b[..short.len()], &mut x, &Controls::default()).unwrap_err();
        assert!(refusal.to_string().contains("b has 23 elements"), "{refusal}");
        assert_eq!(solver.solve(&b, &mut x, &Controls::default()).unwrap().stop, Stop::Converged);
    });
}

/// Under `mpirun`, this program starts MPI itself and splits its ranks in two, which solve side by side.
#[test]
#[cfg(feature = "mpi")]
fn a_program_lends_its_own_mpi_communicator() {
    use hotloop::cluster::mpi::traits::{Communicator, Destination, Source};
    use hotloop::cluster::mpi::{self, topology::Color};

    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_none() {
        let (mut launcher, _sessions) = crate::command::launcher();
        let name = "own_ranks::a_program_lends_its_own_mpi_communicator";
        let output = launcher
            .args(["-n", "5"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", name])
            .output()
            .unwrap();
        let passes = String::from_utf8_lossy(&output.stdout).matches("1 passed").count();
        assert!(output.status.success() && passes == 5, "{output:?}");
        return;
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let half = universe.world().split_by_color(Color::with_value(universe.world().rank() % 2)).unwrap();
    let ranks = Ranks::from_communicator(&half);
    // The program's own message is under way meanwhile, and must not be taken for one of the library's.
    if half.rank() == 0 {
        half.process_at_rank(1).send(&7u8);
    }
    follow_new_values(&ranks, &Backend::Cpu, 10, &[]);
    if half.rank() == 1 {
        assert_eq!(half.process_at_rank(0).receive::<u8>().0, 7);
    }
    drop((half, universe));
    drop(ranks);
}
