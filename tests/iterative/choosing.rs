//! The preconditioner that chooses for itself.

use hotloop::gpu::Arch;
use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Auto, Jacobi};
use hotloop::iterative::{Controls, Method, Outcome, Preconditioner, Solver, Stop};
use hotloop::matrix::{Csr, Generator};
use hotloop::{Backend, Gpu};

use crate::solving::{diffusion, waves};

on_every_backend!(an_easy_system_gets_jacobis_bits, a_hard_system_gets_a_hierarchy_and_keeps_it);

fn solve(solver: &mut Solver, controls: &Controls) -> (Outcome, Vec<f64>) {
    let mut x = vec![0.0; solver.rows()];
    (solver.solve(&waves(x.len()), &mut x, controls).unwrap(), x)
}

/// With the preconditioner that it ended with.
fn solve_once(
    backend: &Backend,
    a: &Csr,
    (method, preconditioner): (Method, Preconditioner),
) -> (Outcome, Vec<f64>, Preconditioner) {
    let mut solver = Solver::new(backend, a, method, preconditioner).unwrap();
    let (outcome, x) = solve(&mut solver, &Controls::default());
    (outcome, x, solver.preconditioner())
}

fn an_easy_system_gets_jacobis_bits(backend: &Backend) {
    let a = Generator::Poisson(8).sparse().unwrap();
    for method in [Pcg, BiCgStab] {
        let [(outcome, x, used), (_, expected, _)] =
            [Auto, Jacobi].map(|kind| solve_once(backend, &a, (method, kind)));
        assert!(
            (outcome.stop, outcome.setups, used) == (Stop::Converged, 0, Jacobi) && outcome.iterations > 16
        );
        assert!(x == expected);
    }
}

fn a_hard_system_gets_a_hierarchy_and_keeps_it(backend: &Backend) {
    let a = diffusion(24, 1.0, |cell, axis| if axis == 0 { 1.0 } else { 1.3f64.powi(cell as i32 / 24) });
    for method in [Pcg, BiCgStab] {
        let mut solver = Solver::new(backend, &a, method, Auto).unwrap();
        let (first, x) = solve(&mut solver, &Controls::default());
        assert!((first.stop, first.setups) == (Stop::Converged, 1) && first.iterations <= 45, "{first:?}");
        assert!(x == solve_once(backend, &a, (method, Auto)).1);
        let (second, _) = solve(&mut solver, &Controls::default());
        assert!(
            second.setups == 0 && second.iterations <= 20 && solver.preconditioner() == Amg,
            "{second:?}"
        );
    }
}

#[test]
fn a_low_limit_on_the_iterations_calls_for_multigrid_sooner() {
    let a = Generator::Poisson(14).sparse().unwrap();
    let controls = Controls { max_iterations: 36, ..Controls::default() };
    let stop = |kind| solve(&mut Solver::new(&Backend::Cpu, &a, Pcg, kind).unwrap(), &controls).0.stop;
    assert_eq!([stop(Jacobi), stop(Auto)], [Stop::MaxIterations, Stop::Converged]);
}

/// Central differences far past a cell Peclet number of 2, on which multigrid's smoother diverges.
#[test]
fn multigrid_gives_way_where_it_does_harm() {
    let grid = diffusion(48, 0.0, |_, _| 1.0);
    let entry = |i: usize, (j, value): (usize, f64)| {
        (j as u32, if i == j { 4.0 } else { value + if j > i { 5.0 } else { -5.0 } })
    };
    let a =
        Csr::from_rows(grid.rows(), grid.rows(), |i, row| row.extend(grid.entries(i).map(|e| entry(i, e))))
            .unwrap();
    let [jacobi, amg, auto] = [Jacobi, Amg, Auto].map(|kind| solve_once(&Backend::Cpu, &a, (BiCgStab, kind)));
    assert!(jacobi.0.stop == Stop::Converged && amg.0.stop != Stop::Converged, "{:?} {:?}", jacobi.0, amg.0);
    assert_eq!((auto.0.stop, auto.0.setups, auto.2), (Stop::Converged, 1, Jacobi));
}

#[test]
fn what_jacobi_has_spoilt_is_undone() {
    let n = 5000;
    let row =
        |i: usize| [(i.wrapping_sub(1), -2.0), (i, 1.0), (i + 1, 0.3)].into_iter().filter(|&(j, _)| j < n);
    let a = Csr::from_rows(n, n, |i, entries| entries.extend(row(i).map(|(j, value)| (j as u32, value))))
        .unwrap();
    let residual = |kind, max_iterations| {
        solve(
            &mut Solver::new(&Backend::Cpu, &a, BiCgStab, kind).unwrap(),
            &Controls { max_iterations, ..Controls::default() },
        )
        .0
        .residual
    };
    assert!(residual(Jacobi, 16) > 1.0);
    assert_eq!(residual(Auto, 17), residual(Amg, 1));
}

#[test]
fn a_hierarchy_that_does_not_fit_is_an_error_only_if_it_was_asked_for() {
    let (gpu, a) = (Gpu::emulated(Arch::Sm90), diffusion(24, 1.0, |_, _| 1.0));
    let backend = Backend::Gpu(gpu.clone());
    let [mut asked, mut chosen] = [Amg, Auto].map(|kind| Solver::new(&backend, &a, Pcg, kind).unwrap());
    let stream = hotloop_core::gpu::Stream::of(&gpu);
    let _all_but_a_little = stream.allocate::<u8>(gpu.free_bytes().unwrap() - 40_000).unwrap();
    let error = asked.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &Controls::default()).unwrap_err();
    assert!(error.exit_status() == 3 && error.to_string().contains("out of memory"), "{error}");
    assert!(error.remedies().contains(&hotloop::Remedy::OtherPreconditioner), "{error}");
    assert_eq!(
        (solve(&mut chosen, &Controls::default()).0.stop, chosen.preconditioner()),
        (Stop::Converged, Jacobi)
    );
}
