//! Looking at the iterates, using a preconditioner alone, and stopping a solve.

use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Auto, Jacobi};
use hotloop::iterative::{Controls, Solver, Stop};
use hotloop::matrix::{Generator, norm_2, residual};
use hotloop::{Backend, Error};

use crate::solving::{diffusion, waves};

on_every_backend!(each_iterate_is_where_a_shorter_solve_ends, a_cycle_alone_is_linear_and_lowers_the_error);

fn each_iterate_is_where_a_shorter_solve_ends(backend: &Backend) {
    let a = diffusion(14, 1.0, |cell, _| 1.2f64.powi(cell as i32 / 14));
    for (method, preconditioner, scale) in [(Pcg, Jacobi, 1e250), (Pcg, Auto, 1.0), (BiCgStab, Amg, 1.0)] {
        let b = Vec::from_iter(waves(a.rows()).into_iter().map(|b| b * scale));
        let new = || Solver::new(backend, &a, method, preconditioner).unwrap();
        let (mut x, mut iterates) = (vec![0.0; b.len()], Vec::new());
        let mut keep = |x: &[f64]| {
            iterates.push(x.to_vec());
            Ok(())
        };
        let outcome = new().solve_observed(&b, &mut x, &Controls::default(), &mut keep).unwrap();
        assert_eq!((outcome.stop, outcome.iterations as usize), (Stop::Converged, iterates.len()));
        let mut unobserved = vec![0.0; b.len()];
        new().solve(&b, &mut unobserved, &Controls::default()).unwrap();
        assert!(x == unobserved);

        let mut third = vec![0.0; b.len()];
        new().solve(&b, &mut third, &Controls { max_iterations: 3, ..Controls::default() }).unwrap();
        for (shown, expected) in [(&iterates[2], &third), (&iterates[iterates.len() - 1], &x)] {
            assert!(shown.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-12 * b.abs().max(scale)));
        }
    }
}

fn a_cycle_alone_is_linear_and_lowers_the_error(backend: &Backend) {
    let a = Generator::Poisson(9).sparse().unwrap();
    let (mut solver, b) = (Solver::new(backend, &a, Pcg, Amg).unwrap(), waves(a.rows()));
    let [mut x, mut z] = [0.0, f64::NAN].map(|value| vec![value; b.len()]);
    for _ in 0..12 {
        solver.precondition(&residual(&a, &x, &b), &mut z).unwrap();
        x.iter_mut().zip(&z).for_each(|(x, z)| *x += z);
    }
    assert!(norm_2(&residual(&a, &x, &b)) < 1e-2 * norm_2(&b));
    solver.precondition(&b, &mut x).unwrap();
    solver.precondition(&Vec::from_iter(b.iter().map(|b| -2.0 * b)), &mut z).unwrap();
    assert!(x.iter().zip(z).all(|(x, z)| z == -2.0 * x));
}

#[test]
fn a_solver_that_was_stopped_solves_again() {
    let a = Generator::Poisson(12).sparse().unwrap();
    let (mut solver, b) = (Solver::new(&Backend::Cpu, &a, Pcg, Jacobi).unwrap(), waves(a.rows()));
    let (mut x, controls) = (vec![0.0; b.len()], Controls::default());
    let refusal = solver.solve_observed(&b, &mut x, &controls, &mut |_| Err(Error::Input("enough".into())));
    assert_eq!(refusal.unwrap_err().to_string(), "enough");
    let mut dawdle = |_: &[f64]| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        Ok(())
    };
    let stopped = hotloop::process::interruptible(
        || true,
        || solver.solve_observed(&b, &mut x, &controls, &mut dawdle),
    );
    assert!(stopped.unwrap_err().to_string().contains("interrupted"));
    assert_eq!(solver.solve(&b, &mut x, &controls).unwrap().stop, Stop::Converged);
}
