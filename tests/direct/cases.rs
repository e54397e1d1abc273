//! Users' hard systems, from the folder that `HOTLOOP_DATA` names.

use hotloop::accuracy::{Solution, componentwise_error};
use hotloop::direct::{Inertia, Kind, OnSingular, Options, Solver};
use hotloop::formats::read_block;
use hotloop::iterative::{self, Controls, Method, Preconditioner, Stop};
use hotloop::matrix::{Csr, Dense, LinearMap, Matrix, backward_error, norm_inf, residual};
use hotloop::{Backend, Error, dense};
use hotloop_command::check::relative_difference;

use crate::device::solve_also_on_device;
use crate::real::{data, load};
use crate::{card, emulator, times_ones};

/// The matrix, with its own right-hand side or else ones.
fn case(name: &str) -> (Csr, Dense) {
    let (a, own) = (
        load(&format!("cases/solvers/{name}")),
        data(&format!("cases/solvers/{}", name.replace('.', "_b."))),
    );
    let b = if own.exists() {
        read_block(&own, a.rows()).unwrap()
    } else {
        Dense::from_column(vec![1.0; a.rows()])
    };
    (a, b)
}

fn factored(backend: &Backend, a: &Csr, choice: OnSingular) -> hotloop::Result<Solver> {
    let mut solver = Solver::analyse(backend, a.clone(), Options::default())?;
    solver.on_singular(choice);
    solver.factor()?;
    Ok(solver)
}

fn verified(a: &Csr, b: &Dense, solution: Solution) -> Vec<f64> {
    assert!(componentwise_error(a, solution.x.values(), b.values()) <= 1e-14);
    solution.x.into_values()
}

/// By `solve`, and by `lu`.
fn both_ways(backend: &Backend, (a, b): &(Csr, Dense)) -> [Vec<f64>; 2] {
    let full = Matrix::Sparse(a.clone()).into_dense().unwrap();
    let sparse = solve_also_on_device(backend, &mut factored(backend, a, OnSingular::Refuse).unwrap(), b);
    [sparse, dense::Solver::new(backend, &full).unwrap().solve(b)]
        .map(|solution| verified(a, b, solution.unwrap()))
}

fn badly_scaled_systems(backend: &Backend) {
    let kkt = case("kkt_unsym_1e20.mtx");
    for x in both_ways(backend, &kkt) {
        assert!(norm_inf(&residual(&kkt.0, &x, kkt.1.values())) < 1e-8);
    }
    let wilkinson = case("wilkinson130_penalty.mtx");
    assert!(factored(backend, &wilkinson.0, OnSingular::Refuse).unwrap().summary().unwrap().condition < 1e3);
    for x in both_ways(backend, &wilkinson) {
        assert!(x.iter().all(|x| (1.0 - 1e-12..=2.0).contains(x)));
    }
    let [sparse, full] = both_ways(backend, &case("columns12.mtx"));
    assert!(sparse.iter().zip(&full).all(|(sparse, full)| (sparse / full - 1.0).abs() < 1e-12));

    let penalty = case("penalty.mtx");
    let [exact, _] = both_ways(backend, &penalty);
    assert_eq!(norm_inf(&exact).round(), 32.0);
    for method in [Method::Pcg, Method::BiCgStab] {
        let mut solver = iterative::Solver::new(backend, &penalty.0, method, Preconditioner::Jacobi).unwrap();
        let mut x = vec![0.0; exact.len()];
        assert_eq!(
            solver.solve(penalty.1.values(), &mut x, &Controls::default()).unwrap().stop,
            Stop::Converged
        );
        assert!(relative_difference(&x, &exact) < 1e-7);
    }
}

fn sound_systems(backend: &Backend, largest_order: usize) {
    for (name, kind, negative) in [
        ("beam5000.mtx", Kind::Cholesky, 0),
        ("netlib_shell_kkt.mtx", Kind::Ldlt, 536),
        ("stokes_roundoff_asym.mtx", Kind::Ldlt, 144),
    ] {
        let (a, b) = case(name);
        if a.rows() > largest_order {
            continue;
        }
        let mut solver = factored(backend, &a, OnSingular::Refuse).unwrap();
        let x = verified(&a, &b, solver.solve(&b).unwrap());
        let summary = solver.summary().unwrap();
        assert_eq!(
            (summary.kind, summary.inertia),
            (kind, Some(Inertia { positive: a.rows() - negative, negative, zero: 0 }))
        );
        // F L^3 / 3 E I.
        assert!(name != "beam5000.mtx" || (x[9998] / (1e6 / 3.0 / 1_749_300.0) - 1.0).abs() < 1e-10);
    }
}

fn singular_systems(backend: &Backend) {
    for (name, negative, zero) in [
        ("b31_ff.sti", 0, 6),
        ("ccx_truss.mtx", 0, 1),
        ("ccx_pret1.mtx", 0, 1),
        ("ACOPP30_0001.mtx", 137, 1),
        ("FBRAIN3LS_0839.mtx", 0, 1),
    ] {
        let (a, ones) = case(name);
        let Err(Error::Singular(verdict)) = factored(backend, &a, OnSingular::Refuse) else {
            panic!("{name} is singular")
        };
        assert_eq!(
            (verdict.free_unknowns.len(), verdict.digits),
            (zero, (name == "b31_ff.sti").then_some(14)),
            "{name}"
        );
        let inertia = Some(Inertia { positive: a.rows() - negative - zero, negative, zero });

        let (mut solver, b) = (factored(backend, &a, OnSingular::Allow).unwrap(), times_ones(&a));
        assert_eq!(solver.summary().unwrap().inertia, inertia, "{name}");
        let x = solver.solve_holding(&b, hotloop::direct::Transpose::No, 1.0).unwrap().x;
        assert!(relative_difference(x.values(), ones.values()) < 1e-6, "{name}");
        assert!(zero > 1 || solver.solve(&b).unwrap().componentwise_error <= 1e-14, "{name}");
        let basis = solver.null_space().unwrap();
        let is_null =
            |c| norm_inf(&a.multiply(basis.column(c))) <= 1e-12 * a.norm_inf() * norm_inf(basis.column(c));
        assert!(basis.cols() == zero && (0..zero).all(is_null), "{name}");

        // An interior-point method wants its step whatever the right-hand side.
        if !name.starts_with(['b', 'c']) {
            let mut solver = factored(backend, &a, OnSingular::Proceed).unwrap();
            assert_eq!(solver.summary().unwrap().inertia, inertia, "{name}");
            assert!(
                backward_error(&a, solver.solve(&ones).unwrap().x.values(), ones.values()) <= 1e-14,
                "{name}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn on_the_cpu() {
    badly_scaled_systems(&Backend::Cpu);
    sound_systems(&Backend::Cpu, usize::MAX);
    singular_systems(&Backend::Cpu);
}

#[test]
#[cfg_attr(not(has_data), ignore = "set HOTLOOP_DATA")]
fn the_smaller_ones_in_the_emulator() {
    badly_scaled_systems(&emulator());
    sound_systems(&emulator(), 2000);
    singular_systems(&emulator());
}

#[test]
#[ignore = "needs a GPU, and HOTLOOP_DATA"]
fn on_a_gpu() {
    badly_scaled_systems(&card());
    sound_systems(&card(), usize::MAX);
    singular_systems(&card());
}
