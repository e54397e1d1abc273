//! A mesh whose cells come in no order. The solver renumbers it, and the caller must not notice.

use hotloop::Backend;
use hotloop::gpu::{CallerStream, DeviceArray};
use hotloop::iterative::Method::Pcg;
use hotloop::iterative::Preconditioner::Amg;
use hotloop::iterative::{Controls, Solver, Stop};
use hotloop::matrix::{Csr, Dense, Generator, LduPattern, LduValues, norm_2, residual};

use crate::solving::waves;

/// Rows and columns alike are multiplied by `unit`.
fn shuffled(unit: impl Fn(u32) -> f64) -> Csr {
    let mesh = Generator::TwoPhase(47).sparse().unwrap();
    let (n, mut places) = (mesh.rows(), Vec::from_iter(0..mesh.rows() as u32));
    fastrand::Rng::with_seed(5).shuffle(&mut places);
    let places = &places;
    let entries = (0..n).flat_map(|i| mesh.entries(i).map(move |(j, value)| (places[i], places[j], value)));
    Csr::from_entries(n, n, entries.map(|(i, j, value)| (i, j, unit(i) * unit(j) * value)).collect()).unwrap()
}

fn solution(solver: &mut Solver, a: &Csr) -> Vec<f64> {
    let (b, mut x) = (waves(a.rows()), vec![0.0; a.rows()]);
    let outcome = solver.solve(&b, &mut x, &Controls::default()).unwrap();
    assert!(outcome.stop == Stop::Converged && outcome.iterations <= 22, "{outcome:?}");
    assert!(norm_2(&residual(a, &x, &b)) <= 1.01e-8 * norm_2(&b));
    assert_eq!(solver.solve(&b, &mut x.clone(), &Controls::default()).unwrap().iterations, 0);
    x
}

/// A GPU waits until renumbering would have paid, and then sets up once more.
fn renumbered(backend: &Backend, solver: &mut Solver, a: &Csr) -> Vec<f64> {
    if matches!(backend, Backend::Gpu(_)) {
        let mut solve = || solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &Controls::default());
        assert_eq!((0..50).map(|_| solve().unwrap().setups).sum::<u32>(), 2);
    }
    solution(solver, a)
}

fn every_array_keeps_the_callers_order(backend: &Backend) {
    let a = shuffled(|_| 1.0);
    let mut solver = Solver::new(backend, &a, Pcg, Amg).unwrap();
    let expected = renumbered(backend, &mut solver, &a);

    if let Backend::Gpu(gpu) = backend {
        let [values, b, mut x] = [a.values(), &waves(a.rows()), &vec![0.0; a.rows()]]
            .map(|host| DeviceArray::from_slice(gpu, host).unwrap());
        solver.set_values(&vec![0.0; a.nnz()]).unwrap();
        solver.set_values_on_device(values.as_slice(), CallerStream::NONE).unwrap();
        solver
            .solve_on_device(b.as_slice(), x.as_mut_slice(), &Controls::default(), CallerStream::NONE)
            .unwrap();
        assert!(x.to_vec().unwrap() == expected);
    }

    let faces = (0..a.rows()).flat_map(|i| {
        a.entries(i).filter(move |entry| entry.0 > i).map(move |(j, value)| (i as u32, j as u32, value))
    });
    let (lower_addr, upper_addr, upper): (Vec<_>, Vec<_>, Vec<_>) = faces.collect();
    let pattern = LduPattern {
        cells: a.rows(),
        lower_addr: &lower_addr,
        upper_addr: &upper_addr,
        ..LduPattern::default()
    };
    let mut of_faces = Solver::for_ldu(backend, &pattern, Pcg, Amg).unwrap();
    of_faces
        .set_ldu_values(&LduValues { diag: &a.diagonal(), upper: &upper, ..LduValues::default() })
        .unwrap();
    assert!(renumbered(backend, &mut of_faces, &a) == expected);

    // In other units the constant is no longer near the null space.
    let unit = |i: u32| f64::from(1 << (i % 3));
    let scaled = shuffled(unit);
    solver.set_values(scaled.values()).unwrap();
    solver.set_near_null_space(Dense::from_fn(a.rows(), 1, |i, _| 1.0 / unit(i as u32))).unwrap();
    let outcome = solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &Controls::default()).unwrap();
    assert!(outcome.stop == Stop::Converged && outcome.iterations <= 40, "{outcome:?}");
}

#[test]
fn on_the_cpu() {
    every_array_keeps_the_callers_order(&Backend::Cpu);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    every_array_keeps_the_callers_order(&crate::gpu());
}
