//! Real systems, against the figures of OpenFOAM v2412's own solvers.

use hotloop::Backend;
use hotloop::formats::{load_system, read_vector};
use hotloop::iterative::{Controls, Method, Norm, Outcome, Preconditioner, Solver, Stop};
use hotloop::matrix::{Csr, LinearMap, backward_error};

use crate::{data, emulator, gpu};

/// The initial residual, then the iterations of PCG with the diagonal to 1e-6 and to 1e-9.
const PRESSURE: [(&str, f64, [u32; 2]); 6] = [
    ("cavity_p", 3.669850779535e-02, [97, 116]),
    ("damBreak2d_p_rgh", 2.561506768815e-02, [180, 257]),
    ("damBreak2d_np2_p_rgh", 2.558916395348e-02, [180, 258]),
    ("channelCyclic_p", 7.348771888278e-02, [141, 191]),
    ("pitzDaily_p", 1.628921421503e-02, [802, 972]),
    ("damBreak3d_p_rgh", 4.842622696074e-02, [180, 253]),
];

fn matrix(name: &str) -> Csr {
    load_system(&data(name)).unwrap().matrix.into_sparse().unwrap()
}

/// Solves to 1e-6 and to 1e-9.
fn solve(backend: &Backend, name: &str, method: Method, preconditioner: Preconditioner) -> [Outcome; 2] {
    let a = matrix(&format!("openfoam/{name}.mtx.gz"));
    let [b, x0] = ["b", "x0"]
        .map(|which| read_vector(&data(&format!("openfoam/{name}_{which}.mtx.gz")), a.rows()).unwrap());
    let mut solver = Solver::new(backend, &a, method, preconditioner).unwrap();
    [1e-6, 1e-9].map(|tolerance| {
        let controls = Controls { norm: Norm::OpenFoam, tolerance, ..Controls::default() };
        let outcome = solver.solve(&b, &mut x0.clone(), &controls).unwrap();
        println!("{name}, {method:?}, {preconditioner:?}, {tolerance:e}: {} iterations", outcome.iterations);
        assert_eq!(outcome.stop, Stop::Converged);
        outcome
    })
}

fn assert_near(outcomes: [Outcome; 2], initial_residual: f64, counts: [u32; 2], share: f64) {
    for (outcome, count) in outcomes.iter().zip(counts) {
        assert!((outcome.initial_residual / initial_residual - 1.0).abs() < 1e-9, "{outcome:?}");
        assert!(f64::from(outcome.iterations.abs_diff(count)) <= share * f64::from(count), "{outcome:?}");
    }
}

fn pressure_systems(backend: &Backend, systems: &[(&str, f64, [u32; 2])]) {
    for &(name, initial_residual, counts) in systems {
        assert_near(
            solve(backend, name, Method::Pcg, Preconditioner::Jacobi),
            initial_residual,
            counts,
            0.02,
        );
        assert!(solve(backend, name, Method::Pcg, Preconditioner::Amg)[0].iterations <= 12);
    }
}

fn all_systems(backend: &Backend) {
    pressure_systems(backend, &PRESSURE);
    let momentum = |preconditioner| solve(backend, "pitzDaily_Ux", Method::BiCgStab, preconditioner);
    assert_near(momentum(Preconditioner::Jacobi), 4.155159124713e-03, [30, 55], 0.2);
    assert!(momentum(Preconditioner::Amg)[0].iterations <= 12);
    for name in ["matrices/494_bus_upper.mtx.gz", "matrices/bcsstk14.mtx.gz", "calculix/cylinder.sti.gz"] {
        let a = matrix(name);
        let b = a.multiply(&vec![1.0; a.rows()]);
        for preconditioner in [Preconditioner::Jacobi, Preconditioner::Amg, Preconditioner::Auto] {
            let (mut solver, mut x) =
                (Solver::new(backend, &a, Method::Pcg, preconditioner).unwrap(), vec![0.0; a.rows()]);
            assert_eq!(
                solver.solve(&b, &mut x, &Controls::default()).unwrap().stop,
                Stop::Converged,
                "{name}"
            );
            assert!(backward_error(&a, &x, &b) < 1e-7, "{name}");
        }
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn on_the_cpu() {
    all_systems(&Backend::Cpu);
}

/// The most iterations of multigrid to 1e-6 and to 1e-9.
#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn multigrid_and_the_default_take_few_iterations() {
    for (name, method, most) in [
        ("cavity_p", Method::Pcg, [9, 14]),
        ("damBreak2d_p_rgh", Method::Pcg, [8, 13]),
        ("damBreak2d_np2_p_rgh", Method::Pcg, [8, 14]),
        ("channelCyclic_p", Method::Pcg, [9, 14]),
        ("pitzDaily_p", Method::Pcg, [9, 16]),
        ("damBreak3d_p_rgh", Method::Pcg, [8, 15]),
        ("bump2D_p", Method::Pcg, [15, 20]),
        ("pitzDaily_Ux", Method::BiCgStab, [3, 7]),
        ("squareBend_transonic_p", Method::BiCgStab, [8, 13]),
    ] {
        let [amg, auto] =
            [Preconditioner::Amg, Preconditioner::Auto].map(|kind| solve(&Backend::Cpu, name, method, kind));
        assert!(
            amg[0].iterations <= most[0] && amg[1].iterations <= most[1] && auto[0].iterations <= 60,
            "{name}"
        );
        assert_eq!(auto[0].setups, u32::from(name != "pitzDaily_Ux"), "{name}");
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn in_the_emulator() {
    pressure_systems(&emulator(), &PRESSURE[..1]);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    all_systems(&gpu());
}
