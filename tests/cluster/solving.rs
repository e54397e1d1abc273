//! The solvers across ranks, against those of a single process.

use std::path::Path;

use hotloop::cluster::{Balancer, Lap, Solver, System};
use hotloop::formats::{load_system, read_vector};
use hotloop::gpu::Arch;
use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Auto, Jacobi};
use hotloop::iterative::{self, Controls, Method, Norm, Outcome, Preconditioner, Stop, rigid_body_modes};
use hotloop::matrix::{Csr, Dense, Generator, LinearMap, backward_error};
use hotloop::{Backend, Gpu};
use hotloop_command::check::relative_difference;

use crate::on_ranks;

pub type Backends = fn(usize) -> Backend;

pub const CPUS: Backends = |_| Backend::Cpu;
pub const MIXED: Backends =
    |rank| if rank == 1 { Backend::Cpu } else { Backend::Gpu(Gpu::emulated(Arch::Sm90)) };
pub const ON_A_GPU: Backends =
    |rank| if rank == 1 { Backend::Cpu } else { Backend::Gpu(Gpu::open(0).unwrap()) };

/// Moves to each of these shares, one for each look at the scalars.
pub struct Script(pub Vec<Vec<f64>>);

impl Balancer for Script {
    fn note(&mut self, _: &Lap) {}

    fn advise(&mut self, _: f64, _: &[f64]) -> Option<Vec<f64>> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }
}

struct Case {
    a: Csr,
    b: Vec<f64>,
    x0: Vec<f64>,
    method: Method,
    preconditioner: Preconditioner,
    controls: Controls,
    near_null_space: Option<Dense>,
}

impl Case {
    fn new(a: Csr, method: Method, preconditioner: Preconditioner) -> Self {
        let mut random = fastrand::Rng::with_seed(7);
        let (b, x0) = (a.multiply(&Vec::from_iter((0..a.rows()).map(|_| random.f64()))), vec![0.0; a.rows()]);
        Self {
            a,
            b,
            x0,
            method,
            preconditioner,
            controls: Controls { tolerance: 1e-11, ..Controls::default() },
            near_null_space: None,
        }
    }

    fn alone(&self) -> (Outcome, Vec<f64>) {
        let mut solver =
            iterative::Solver::new(&Backend::Cpu, &self.a, self.method, self.preconditioner).unwrap();
        self.near_null_space.iter().for_each(|vectors| solver.set_near_null_space(vectors.clone()).unwrap());
        let mut x = self.x0.clone();
        (solver.solve(&self.b, &mut x, &self.controls).unwrap(), x)
    }

    /// Starts from the first of `splits`, and checks that it moves to each of the others.
    fn spread(&self, backends: Backends, splits: &[&[f64]]) -> (Outcome, Vec<f64>) {
        let mut results = on_ranks(splits[0].len(), |ranks| {
            let is_first = ranks.rank() == 0;
            let whole = is_first.then(|| self.a.clone());
            let (system, numbering) = System::scatter(ranks, whole, self.method, splits[0]).unwrap();
            let [b, mut x] = [&self.b, &self.x0]
                .map(|whole| numbering.scatter(if is_first { whole } else { &[] }).unwrap());
            let script = Box::new(Script(splits[1..].iter().map(|shares| shares.to_vec()).collect()));
            let mut solver =
                Solver::new(ranks, &backends(ranks.rank()), system, self.preconditioner, Some(script))
                    .unwrap();
            if let Some(vectors) = &self.near_null_space {
                let own = (0..vectors.cols())
                    .flat_map(|c| numbering.scatter(if is_first { vectors.column(c) } else { &[] }).unwrap());
                solver
                    .set_near_null_space(Dense::new(b.len(), vectors.cols(), own.collect()).unwrap())
                    .unwrap();
            }
            let outcome = solver.solve(&b, &mut x, &self.controls).unwrap();
            let moves: Vec<_> =
                solver.periods().iter().filter(|period| period.seconds_moving > 0.0).collect();
            assert_eq!(moves.len(), splits.len() - 1);
            for (period, asked) in moves.iter().zip(&splits[1..]) {
                let asked = Vec::from_iter(asked.iter().map(|share| share / asked.iter().sum::<f64>()));
                assert!(relative_difference(&period.lap.shares, &asked) < 0.02, "{period:?}");
            }
            (outcome, solver.residual(&b, &x).unwrap().backward_error, numbering.gather(&x).unwrap())
        });
        let (outcome, error, x) = results.remove(0);
        let ending = |outcome: &Outcome| (outcome.stop, outcome.iterations, outcome.residual.to_bits());
        assert!(results.iter().all(|(other, ..)| ending(other) == ending(&outcome)));
        let expected = backward_error(&self.a, &x, &self.b);
        assert!((error - expected).abs() <= 1e-15 + 1e-6 * expected, "{error} for {expected}");
        (outcome, x)
    }
}

/// Upwind convection and diffusion on the cells of a cube.
pub fn convection(n: usize) -> Csr {
    let a = Generator::Poisson(n).sparse().unwrap();
    let drift = |i: usize, j: usize| if j == i { 2.0 } else { -2.0 * f64::from(j + 1 == i) };
    Csr::from_rows(a.rows(), a.rows(), |i, row| {
        row.extend(a.entries(i).map(|(j, value)| (j as u32, value + drift(i, j))))
    })
    .unwrap()
}

fn each_method(n: usize) -> impl Iterator<Item = Case> {
    [Jacobi, Amg].into_iter().flat_map(move |preconditioner| {
        let diffusion = Generator::TwoPhase(n).sparse().unwrap();
        [Case::new(diffusion, Pcg, preconditioner), Case::new(convection(n), BiCgStab, preconditioner)]
    })
}

fn assert_same(
    case: &Case,
    (found, x): &(Outcome, Vec<f64>),
    (expected, reference): &(Outcome, Vec<f64>),
    share: f64,
) {
    let name =
        format!("{:?}, {:?}, {} rows: {found:?} for {expected:?}", case.method, case.preconditioner, x.len());
    assert_eq!((found.stop, expected.stop), (Stop::Converged, Stop::Converged), "{name}");
    assert!(
        f64::from(found.iterations.abs_diff(expected.iterations))
            <= 1.0 + share * f64::from(expected.iterations),
        "{name}"
    );
    assert!(relative_difference(x, reference) < 1e-6, "{name}");
}

#[test]
fn any_split_gives_the_serial_solution() {
    for case in each_method(22) {
        let alone = case.alone();
        assert_eq!(case.spread(CPUS, &[&[1.0]]).0.iterations, alone.0.iterations);
        for shares in [&[1.0, 1.0][..], &[3.0, 0.0, 1.0], &[0.0, 1.0], &[1.0, 2.0, 0.001, 3.0, 1.0, 1.0, 1.0]]
        {
            let share = if case.preconditioner == Amg { 0.5 } else { 0.1 };
            assert_same(&case, &case.spread(CPUS, &[shares]), &alone, share);
        }
    }
}

#[test]
fn reruns_give_the_same_bits() {
    for case in each_method(12) {
        assert_eq!(case.spread(CPUS, &[&[1.0, 2.0, 1.0]]).1, case.spread(CPUS, &[&[1.0, 2.0, 1.0]]).1);
    }
}

/// From a rank alone to all, past an idle one, and back. A restart would show in the number of iterations.
fn migrations(backends: Backends, n: usize) {
    let splits: [&[f64]; 4] = [&[0.0, 0.0, 1.0], &[2.0, 1.0, 3.0], &[1.0, 4.0, 0.0], &[0.0, 0.0, 1.0]];
    for case in each_method(n) {
        assert_same(&case, &case.spread(backends, &splits), &case.spread(CPUS, &splits[..1]), 0.03);
    }
}

#[test]
fn forced_migrations_on_the_cpu() {
    migrations(CPUS, 22);
}

#[test]
fn forced_migrations_between_the_emulator_and_the_cpu() {
    migrations(MIXED, 10);
}

#[test]
#[ignore = "needs a GPU"]
fn forced_migrations_between_a_gpu_and_the_cpu() {
    migrations(ON_A_GPU, 40);
}

/// Cuts fall within nodes, and the first coarse level is large enough to be spread too.
#[test]
fn a_structure_keeps_its_count_on_ranks_and_through_moves() {
    for (size, backends) in [([60, 9, 9], CPUS), ([20, 3, 3], MIXED)] {
        let (a, x) = crate::structures::truss(size, 0.3, 10.0);
        for near_null_space in [Some(rigid_body_modes(&x, a.rows()).unwrap()), None] {
            let case = Case { near_null_space, ..Case::new(a.clone(), Pcg, Amg) };
            let splits: [&[f64]; 3] = [&[1.0, 1.3, 0.9], &[0.0, 1.0, 0.0], &[3.1, 0.0, 1.0]];
            let still = case.spread(CPUS, &splits[..1]);
            assert_same(&case, &still, &case.alone(), 0.3);
            assert_same(&case, &case.spread(backends, &splits), &still, 0.05);
        }
    }
}

#[test]
fn all_ranks_turn_to_multigrid_together() {
    let case = Case::new(Generator::TwoPhase(24).sparse().unwrap(), Pcg, Auto);
    let (alone, splits) = (case.alone(), [&[1.0, 0.0, 2.0][..], &[0.0, 1.0, 0.0], &[1.0; 3]]);
    for splits in [&splits[..1], &splits] {
        let spread = case.spread(CPUS, splits);
        assert_eq!((alone.0.setups, spread.0.setups), (1, 1));
        assert_same(&case, &spread, &alone, 0.2);
    }
}

#[test]
fn ranks_may_outnumber_rows() {
    for backends in [CPUS, MIXED] {
        for case in each_method(1).chain(each_method(2)) {
            assert_same(&case, &case.spread(backends, &[&[1.0; 5]]), &case.alone(), 0.5);
        }
    }
}

#[test]
fn couplings_may_go_one_way_and_reach_every_rank() {
    let mut random = fastrand::Rng::with_seed(3);
    let scattered = (0..1500).map(|_| (random.u32(..500), random.u32(..500), -random.f64()));
    let entries = scattered.chain((0..500).flat_map(|i| [(i, i, 12.0), (7, i, -0.01)])).collect();
    let a = Csr::from_entries(500, 500, entries).unwrap();
    for preconditioner in [Jacobi, Amg] {
        let case = Case::new(a.clone(), BiCgStab, preconditioner);
        assert_same(&case, &case.spread(MIXED, &[&[1.0; 4]]), &case.alone(), 0.5);
    }
}

/// Graphs with rows that are alone, hubs, and couplings that go one way, under splits that leave ranks idle.
#[test]
fn moves_keep_the_preconditioner_on_irregular_matrices() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (n, method) =
            (random.u32(300..if seed % 3 == 0 { 9000 } else { 900 }), [Pcg, BiCgStab][seed as usize % 2]);
        let mut entries = Vec::from_iter((0..n).map(|i| (i, i, 0.01)));
        for _ in 0..3 * n {
            let (i, weight) = (random.u32(..n), 10f64.powf(-2.0 * random.f64()));
            let j = match random.u8(..40) {
                0 => random.u32(..n),
                1..4 => 7,
                _ => (i + random.u32(..20)) % n,
            };
            let back = if method == Pcg || random.bool() { weight } else { 0.0 };
            if i % 50 != 0 && j % 50 != 0 {
                entries.extend([(i, i, weight), (i, j, -weight)]);
                entries.extend([(j, j, back), (j, i, -back)].into_iter().filter(|_| back > 0.0));
            }
        }
        let case = Case::new(Csr::from_entries(n as usize, n as usize, entries).unwrap(), method, Amg);
        let size = random.usize(2..6);
        let mut split = || {
            let mut shares = Vec::from_iter((0..size).map(|_| f64::from(random.u8(..3))));
            shares[random.usize(..size)] += 1.0;
            shares
        };
        let (first, second, third) = (split(), split(), split());
        let still = case.spread(CPUS, &[&first]);
        assert_same(&case, &still, &case.alone(), 0.5);
        assert_same(&case, &case.spread(CPUS, &[&first, &second, &third]), &still, 0.03);
    }
}

#[test]
fn a_fault_in_one_ranks_rows_stops_all_alike() {
    for (diagonal, stop) in [(0.0, Stop::ZeroDiagonal), (-6.0, Stop::Indefinite)] {
        for preconditioner in [Jacobi, Amg] {
            let mut a = Generator::Poisson(6).sparse().unwrap();
            *a.values_mut().last_mut().unwrap() = diagonal;
            assert_eq!(Case::new(a, Pcg, preconditioner).spread(CPUS, &[&[1.0; 3]]).0.stop, stop);
        }
    }
}

#[test]
fn generated_rows_and_multigrid_keep_their_count_on_many_ranks() {
    let iterations = |size| {
        on_ranks(size, |ranks| {
            let (system, numbering) =
                System::generate(ranks, Generator::Poisson(32), Pcg, &vec![1.0; size]).unwrap();
            let (b, mut x) = (system.row_sums(), vec![0.0; numbering.own_rows()]);
            let mut solver = Solver::new(ranks, &Backend::Cpu, system, Amg, None).unwrap();
            let outcome = solver.solve(&b, &mut x, &Controls::default()).unwrap();
            assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-6));
            let [rows, ghosts] = solver.own_rows_and_ghosts();
            assert!(rows == 32768 / size && ghosts <= 2 * 32 * 32);
            outcome.iterations
        })[0]
    };
    let [one, four, sixteen] = [1, 4, 16].map(iterations);
    println!("poisson:32, AMG: {one}, {four} and {sixteen} iterations on 1, 4 and 16 ranks");
    assert!(four.max(sixteen) <= one + one / 4);
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn openfoams_systems_take_the_serial_counts() {
    let folder = Path::new(&std::env::var_os("HOTLOOP_DATA").unwrap()).join("openfoam");
    let pressures = [
        "cavity_p",
        "damBreak2d_p_rgh",
        "damBreak2d_np2_p_rgh",
        "channelCyclic_p",
        "pitzDaily_p",
        "damBreak3d_p_rgh",
    ];
    for (name, method) in pressures.map(|name| (name, Pcg)).into_iter().chain([("pitzDaily_Ux", BiCgStab)]) {
        let a = load_system(&folder.join(format!("{name}.mtx.gz"))).unwrap().matrix.into_sparse().unwrap();
        let [b, x0] = ["b", "x0"]
            .map(|which| read_vector(&folder.join(format!("{name}_{which}.mtx.gz")), a.rows()).unwrap());
        let controls = Controls { norm: Norm::OpenFoam, tolerance: 1e-6, ..Controls::default() };
        let mut case = Case { a, b, x0, method, preconditioner: Jacobi, controls, near_null_space: None };
        for (preconditioner, share) in [(Jacobi, 0.02), (Amg, 0.5)] {
            case.preconditioner = preconditioner;
            let serial = case.alone().0;
            let outcomes = [1, 2, 3, 4].map(|size| case.spread(CPUS, &[&vec![1.0; size]]).0);
            println!(
                "{name}, {preconditioner:?}: {} alone, {:?}",
                serial.iterations,
                outcomes.each_ref().map(|outcome| outcome.iterations)
            );
            for outcome in outcomes {
                assert_eq!(outcome.stop, Stop::Converged);
                assert!((outcome.initial_residual / serial.initial_residual - 1.0).abs() < 1e-9);
                assert!(
                    f64::from(outcome.iterations.abs_diff(serial.iterations))
                        <= share * f64::from(serial.iterations)
                );
            }
        }
    }
}
