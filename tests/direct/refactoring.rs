//! Many sets of values on one pattern, which must get the verdicts that they would get afresh.

use fastrand::Rng;
use hotloop::accuracy::componentwise_error;
use hotloop::direct::{Kind, Options, Solver, Summary, Transpose};
use hotloop::gpu::{CallerStream, DeviceArray};
use hotloop::matrix::{Csr, Dense, Generator};
use hotloop::{Backend, Error, Result};

use crate::on_every_backend;

on_every_backend!(
    an_interior_point_run_keeps_its_inertia,
    changed_pivots_are_delayed_anew,
    faulty_values_are_refused
);

/// On a card, from an array there.
fn refactor(backend: &Backend, solver: &mut Solver, a: &Csr) -> Result<Summary> {
    match backend {
        Backend::Cpu => solver.refactor(a.values()).cloned(),
        Backend::Gpu(gpu) => solver
            .refactor_on_device(DeviceArray::from_slice(gpu, a.values())?.as_slice(), CallerStream::NONE)
            .cloned(),
    }
}

fn assert_solves(solver: &mut Solver, a: &Csr) {
    let b = Dense::from_fn(a.rows(), 1, |i, _| 1.0 + (i % 7) as f64);
    for (transpose, a) in [(Transpose::No, a), (Transpose::Yes, &a.transpose())] {
        assert!(
            componentwise_error(a, solver.solve_transposed(&b, transpose).unwrap().x.values(), b.values())
                <= 1e-14
        );
    }
}

fn side(backend: &Backend) -> usize {
    if backend.device() == "emulator" { 4 } else { 10 }
}

/// `[H G; G 0]`, where `G` is a grid and the diagonal `H` spreads over so many decades.
fn saddle_point(side: usize, decades: f64) -> Csr {
    let (grid, random) = (Generator::Poisson(side).sparse().unwrap(), &mut Rng::with_seed(1));
    let (n, mut entries) = (grid.rows() as u32, Vec::new());
    for i in 0..n {
        entries.push((i, i, 10f64.powf(decades * (random.f64() - 0.5))));
        entries.extend(
            grid.entries(i as usize)
                .flat_map(|(j, value)| [(n + i, j as u32, value), (j as u32, n + i, value)]),
        );
    }
    Csr::from_entries(2 * n as usize, 2 * n as usize, entries).unwrap()
}

fn an_interior_point_run_keeps_its_inertia(backend: &Backend) {
    let side = side(backend);
    let mut solver = Solver::analyse(backend, saddle_point(side, 1.0), Options::default()).unwrap();
    solver.factor().unwrap();
    for decades in [1.01, 1.02, 4.0, 8.0, 12.0, 1.0] {
        let (a, before) = (saddle_point(side, decades), solver.substitutions());
        let summary = refactor(backend, &mut solver, &a).unwrap();
        assert_eq!(summary.inertia.unwrap().negative, side.pow(3), "{decades}");
        if decades > 1.0 && decades < 2.0 {
            assert_eq!(
                solver.substitutions() - before,
                1,
                "values that change little need one solve for their verdict"
            );
            let afresh = Solver::analyse(&Backend::Cpu, a.clone(), Options::default())
                .unwrap()
                .factor()
                .unwrap()
                .condition;
            assert!((0.2..5.0).contains(&(summary.condition / afresh)), "{} for {afresh}", summary.condition);
        }
        assert_solves(&mut solver, &a);
    }
}

fn changed_pivots_are_delayed_anew(backend: &Backend) {
    let grid = Generator::Poisson(side(backend) + 2).sparse().unwrap();
    for kind in [Kind::Ldlt, Kind::Lu] {
        let mut solver =
            Solver::analyse(backend, grid.clone(), Options { kind: Some(kind), ..Options::default() })
                .unwrap();
        solver.factor().unwrap();
        for seed in [1, 1, 2] {
            let random = &mut Rng::with_seed(seed);
            let diagonal = Vec::from_iter(
                (0..grid.rows()).map(|_| if random.bool() { 0.0 } else { 6.0 + random.f64() }),
            );
            let entry = |i: usize, (j, value): (usize, f64)| {
                (j as u32, if i == j { diagonal[i] } else { value * (1.0 + ((i + j) as f64).sin() / 3.0) })
            };
            let a = Csr::from_rows(grid.rows(), grid.rows(), |i, row| {
                row.extend(grid.entries(i).map(|found| entry(i, found)))
            })
            .unwrap();
            let summary = refactor(backend, &mut solver, &a).unwrap();
            let mut afresh =
                Solver::analyse(&Backend::Cpu, a.clone(), Options { kind: Some(kind), ..Options::default() })
                    .unwrap();
            assert!(
                summary.delayed_pivots > 0 && summary.inertia == afresh.factor().unwrap().inertia,
                "{summary:?}"
            );
            assert_solves(&mut solver, &a);
            let (found, expected) = (solver.log_determinant().unwrap(), afresh.log_determinant().unwrap());
            assert!(
                found.sign == expected.sign && (found.log - expected.log).abs() < 1e-6,
                "{found:?} for {expected:?}"
            );
        }
    }
}

fn faulty_values_are_refused(backend: &Backend) {
    let grid = Generator::Poisson(side(backend)).sparse().unwrap();
    let changed = |value: &(dyn Fn(usize, usize, f64) -> f64 + Sync)| {
        Csr::from_rows(grid.rows(), grid.rows(), |i, row| {
            row.extend(grid.entries(i).map(|(j, old)| (j as u32, value(i, j, old))))
        })
        .unwrap()
    };
    let mut solver = Solver::analyse(backend, grid.clone(), Options::default()).unwrap();
    let mut after_good_values = |a: Csr| {
        (0..2).for_each(|_| drop(refactor(backend, &mut solver, &grid).unwrap()));
        refactor(backend, &mut solver, &a).inspect(|_| assert_solves(&mut solver, &a))
    };
    let not_finite = changed(&|i, j, old| if (i, j) == (3, 2) { f64::NAN } else { old });
    assert!(
        matches!(after_good_values(not_finite), Err(Error::Input(cause)) if cause.contains("not finite"))
    );
    let rescaled =
        after_good_values(changed(&|i, j, old| old * 1e3f64.powi((i % 9 + j % 9) as i32))).unwrap();
    assert!(rescaled.kind == Kind::Cholesky && rescaled.condition < 1e6, "{rescaled:?}");
    let floating = changed(&|i, j, old| 0.1 * if i == j { (grid.span(i).len() - 1) as f64 } else { old });
    assert!(
        matches!(after_good_values(floating), Err(Error::Singular(found)) if found.rank + 1 == grid.rows())
    );
    let lopsided = changed(&|i, j, old| if (i, j) == (3, 2) { old * (1.0 + 1e-9) } else { old });
    assert_eq!(after_good_values(lopsided).unwrap().kind, Kind::Lu);
}
