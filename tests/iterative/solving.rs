//! The solver object: its stopping rule, its failures, and its life over many solves.

use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Auto, Jacobi};
use hotloop::iterative::{Controls, Method, Norm, Outcome, Preconditioner, Solver, Stop};
use hotloop::matrix::{Csr, Generator, LduPattern, LduValues, LinearMap, norm_2, residual};
use hotloop::{Backend, Remedy};

on_every_backend!(
    the_stopping_rule_is_openfoams,
    unsuitable_matrices_are_named,
    bicgstab_recovers_from_a_breakdown,
    any_scale_takes_the_same_iterations,
    no_row_hides_the_others,
    two_solvers_on_one_backend_work_side_by_side,
    neumann_systems_converge,
    reruns_give_the_same_bits,
    a_stale_hierarchy_is_set_up_again,
);

/// Diffusion on `n` by `n` cells with closed walls. `coefficient(cell, axis)` is that of a cell's far face,
/// and `anchor` is added to the first diagonal.
pub fn diffusion(n: usize, anchor: f64, coefficient: impl Fn(usize, usize) -> f64) -> Csr {
    let mut entries = vec![(0, 0, anchor)];
    for cell in 0..n * n {
        for (axis, stride) in [1, n].into_iter().enumerate().filter(|&(_, stride)| cell / stride % n + 1 < n)
        {
            let (i, j, value) = (cell as u32, (cell + stride) as u32, coefficient(cell, axis));
            entries.extend([(i, i, value), (j, j, value), (i, j, -value), (j, i, -value)]);
        }
    }
    Csr::from_entries(n * n, n * n, entries).unwrap()
}

fn by_rows<const N: usize>(rows: [[f64; N]; N]) -> Csr {
    Csr::from_rows(N, N, |i, entries| entries.extend((0..).zip(rows[i]))).unwrap()
}

pub fn waves(n: usize) -> Vec<f64> {
    (0..n).map(|i| (i as f64).sin() + 0.3).collect()
}

/// Solves from zero. A claim of convergence is held to the plain residual.
fn solve(
    backend: &Backend,
    a: &Csr,
    b: &[f64],
    (method, preconditioner): (Method, Preconditioner),
) -> Outcome {
    let (mut solver, mut x) = (Solver::new(backend, a, method, preconditioner).unwrap(), vec![0.0; b.len()]);
    let outcome = solver.solve(b, &mut x, &Controls::default()).unwrap();
    assert!(outcome.stop != Stop::Converged || norm_2(&residual(a, &x, b)) <= 1.01e-8 * norm_2(b));
    outcome
}

fn the_stopping_rule_is_openfoams(backend: &Backend) {
    let a = Generator::Poisson(4).sparse().unwrap();
    let b = waves(64);
    for method in [Pcg, BiCgStab] {
        let mut solver = Solver::new(backend, &a, method, Jacobi).unwrap();
        let mut run = |tolerance, relative_tolerance, min_iterations, max_iterations| {
            let controls = Controls {
                norm: Norm::Sum { factor: 2.0 },
                tolerance,
                relative_tolerance,
                min_iterations,
                max_iterations,
            };
            let outcome = solver.solve(&b, &mut [0.0; 64], &controls).unwrap();
            assert!(
                (2.0 * outcome.initial_residual / b.iter().map(|b| b.abs()).sum::<f64>() - 1.0).abs() < 1e-14
            );
            (outcome.iterations, outcome.stop)
        };
        assert_eq!(run(100.0, 0.0, 0, 9), (0, Stop::Converged));
        assert_eq!(run(100.0, 0.0, 3, 1).1, Stop::Converged);
        assert_eq!(run(100.0, 0.0, 3, 3), (3, Stop::Converged));
        assert_eq!(run(1e-9, 0.0, 0, 0), (1, Stop::MaxIterations));
        assert_eq!(run(1e-9, 0.0, 4, 2), (4, Stop::MaxIterations));
        let (loose, _) = run(1e-9, 0.01, 0, 99);
        assert_eq!(run(1e-9, 0.01, 0, loose - 1), (loose - 1, Stop::MaxIterations));
        assert!(loose < run(1e-9, 0.0, 0, 99).0);
        assert_eq!(run(1e-18, 0.0, 0, 999).1, Stop::Stalled);
    }
}

fn unsuitable_matrices_are_named(backend: &Backend) {
    let stop = |rows, method| solve(backend, &by_rows::<2>(rows), &[1.0, -0.5], (method, Jacobi)).stop;
    assert_eq!(stop([[1.0, 3.0], [3.0, 1.0]], Pcg), Stop::Indefinite);
    assert_eq!(stop([[1.0, 0.0], [0.0, -1.0]], Pcg), Stop::Indefinite);
    assert_eq!(stop([[1.0, 0.0], [0.0, -1.0]], BiCgStab), Stop::Converged);
    assert_eq!(stop([[0.0, 1.0], [1.0, 1.0]], BiCgStab), Stop::ZeroDiagonal);
    assert_eq!(stop([[1.0, 1.0], [1.0, 1.0]], BiCgStab), Stop::Breakdown);
    assert_ne!(stop([[1.0, 1.0], [1.0, 1.0]], Pcg), Stop::Converged);
    let refusal = Solver::new(backend, &by_rows([[2.0, 1.0], [0.0, 2.0]]), Pcg, Jacobi).err().unwrap();
    assert_eq!(refusal.remedies(), [Remedy::BiCgStab, Remedy::DirectSolver]);
    let mut solver = Solver::new(backend, &by_rows([[2.0]]), Pcg, Amg).unwrap();
    solver.set_values(&[f64::NAN]).unwrap();
    assert_eq!(solver.solve(&[1.0], &mut [0.0], &Controls::default()).unwrap_err().exit_status(), 2);
    solver.set_values(&[4.0]).unwrap();
    let mut x = [0.0];
    solver.solve(&[1.0], &mut x, &Controls::default()).unwrap();
    assert_eq!(x, [0.25]);
    solver.solve(&[0.0], &mut x, &Controls::default()).unwrap();
    assert_eq!(x, [0.0]);
}

fn bicgstab_recovers_from_a_breakdown(backend: &Backend) {
    // r.Ar = 0 at the very start.
    assert_eq!(
        solve(backend, &by_rows([[1.0, -3.0], [1.0, 1.0]]), &[1.0, 1.0], (BiCgStab, Jacobi)).stop,
        Stop::Converged
    );
    // The second residual is orthogonal to the first.
    let shift = by_rows([[1.0, 0.0, 0.0], [-1.0, 1.0, 0.0], [0.0, -1.0, 1.0]]);
    assert_eq!(solve(backend, &shift, &[1.0, 0.0, 0.0], (BiCgStab, Jacobi)).stop, Stop::Converged);
}

fn any_scale_takes_the_same_iterations(backend: &Backend) {
    for choice in [(Pcg, Jacobi), (Pcg, Amg), (BiCgStab, Jacobi), (BiCgStab, Amg)] {
        let iterations = |sign: f64, exponent: i32, exponent_of_b: i32| {
            let mut a = Generator::TwoPhase(5).sparse().unwrap();
            a.values_mut().iter_mut().for_each(|value| *value *= sign * 2f64.powi(exponent));
            let b = Vec::from_iter(waves(125).iter().map(|b| b * 2f64.powi(exponent_of_b)));
            let outcome = solve(backend, &a, &b, choice);
            assert_eq!(outcome.stop, Stop::Converged);
            outcome.iterations
        };
        let scaled = [(-1.0, 800, 700), (1.0, -800, -700), (1.0, -980, -980), (1.0, -980, 0), (1.0, 980, 0)];
        assert_eq!(scaled.map(|(sign, of_a, of_b)| iterations(sign, of_a, of_b)), [iterations(1.0, 0, 0); 5]);
    }
}

/// Whole numbers and powers of two, so the solution is known to the last bit.
fn no_row_hides_the_others(backend: &Backend) {
    for seed in 0..if backend.device() == "emulator" { 3 } else { 30 } {
        let mut random = fastrand::Rng::with_seed(seed);
        let (grid, n) = (Generator::Poisson(5).sparse().unwrap(), 125);
        let mut powers = |most: i32| Vec::from_iter((0..n).map(|_| 2f64.powi(random.i32(-most..=most))));
        let (ones, scales) = (powers(0), powers(50));
        let (rows, columns) = [(&ones, &ones), (&scales, &scales), (&scales, &ones)][seed as usize % 3];
        let penalty = |i: usize| if i % 41 == seed as usize { 2f64.powi(40 + 2 * seed as i32) } else { 0.0 };
        let entry = |i: usize, (j, value): (usize, f64)| {
            (j as u32, rows[i] * (value + if i == j { penalty(i) } else { 0.0 }) * columns[j])
        };
        let a = Csr::from_rows(n, n, |i, row| row.extend(grid.entries(i).map(|e| entry(i, e)))).unwrap();
        let exact = Vec::from_iter(columns.iter().map(|scale| f64::from(random.u8(16..32)) / scale));
        for method in [Pcg, BiCgStab].into_iter().filter(|&method| method == BiCgStab || rows == columns) {
            let (mut solver, mut x) = (Solver::new(backend, &a, method, Jacobi).unwrap(), vec![0.0; n]);
            let outcome = solver.solve(&a.multiply(&exact), &mut x, &Controls::default()).unwrap();
            let error = x.iter().zip(&exact).map(|(x, exact)| (x / exact - 1.0).abs()).fold(0.0, f64::max);
            assert!(
                outcome.stop == Stop::Converged && error < 1e-5,
                "seed {seed}, {method:?}: {error:e}, {outcome:?}"
            );
            assert!(outcome.scaled_residual.unwrap() < 1e-8);
        }
    }
}

/// Each thread records its iterations as a graph while the other works, and while pinned memory is freed.
fn two_solvers_on_one_backend_work_side_by_side(backend: &Backend) {
    let is_real = backend.name() == "gpu" && backend.device() != "emulator";
    let a = Generator::TwoPhase(6).sparse().unwrap();
    let run = || {
        let mut x = vec![0.0; a.rows()];
        let mut solver = Solver::new(backend, &a, Pcg, Amg).unwrap();
        assert_eq!(
            solver.solve(&waves(a.rows()), &mut x, &Controls::default()).unwrap().stop,
            Stop::Converged
        );
        x
    };
    let alone = run();
    std::thread::scope(|scope| {
        let threads =
            [(); 2].map(|()| scope.spawn(|| (0..if is_real { 200 } else { 3 }).all(|_| run() == alone)));
        while let (Backend::Gpu(gpu), true) =
            (backend, is_real && !threads.iter().all(|thread| thread.is_finished()))
        {
            drop(hotloop_core::gpu::Stream::of(gpu).pinned::<u8>(32 << 20).unwrap());
        }
        assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
    });
}

fn neumann_systems_converge(backend: &Backend) {
    let water_and_air = |cell: usize, _| if cell % 18 < 6 && cell / 18 < 9 { 1e-3 } else { 1.0 };
    for anchor in [1e-3, 0.0] {
        let a = diffusion(18, anchor, water_and_air);
        let outcome = solve(backend, &a, &a.multiply(&waves(a.rows())), (Pcg, Amg));
        assert!(outcome.stop == Stop::Converged && outcome.iterations <= 20, "{outcome:?}");
    }
}

fn reruns_give_the_same_bits(backend: &Backend) {
    let a = Generator::TwoPhase(8).sparse().unwrap();
    let new = || Solver::new(backend, &a, Pcg, Amg).unwrap();
    let run = |solver: &mut Solver| {
        let mut x = vec![0.0; a.rows()];
        solver.set_values(a.values()).unwrap();
        solver.solve(&waves(a.rows()), &mut x, &Controls::default()).unwrap();
        x
    };
    let mut solver = new();
    assert_eq!([run(&mut solver), run(&mut solver)], [run(&mut new()), run(&mut new())]);
}

fn a_stale_hierarchy_is_set_up_again(backend: &Backend) {
    let stretched =
        |along, strength| diffusion(24, 1.0, |_, axis| if axis == along { strength } else { 1.0 });
    let mut solver = Solver::new(backend, &stretched(0, 1e4), Pcg, Amg).unwrap();
    let mut step = |a: Csr| {
        solver.set_values(a.values()).unwrap();
        let controls = Controls { tolerance: 1e-5, ..Controls::default() };
        let outcome = solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &controls).unwrap();
        assert_eq!(outcome.stop, Stop::Converged);
        (outcome.setups, outcome.iterations)
    };
    assert!(matches!(step(stretched(0, 1e4)), (1, ..20)));
    assert!(matches!(step(stretched(0, 3e3)), (0, ..20)));
    assert!(matches!(step(stretched(1, 1e4)), (1, ..55)));
    assert!(matches!(step(stretched(1, 1e4)), (0, ..20)));
}

#[test]
fn a_refreshed_hierarchy_follows_a_moving_interface() {
    let at_time = |time: f64| {
        let is_water =
            |cell: usize| (cell / 64) as f64 <= 30.0 + 20.0 * (0.1 * (cell % 64) as f64 + time).sin();
        let density = |cell| if is_water(cell) { 1000.0 } else { 1.0 };
        diffusion(64, 1.0, |cell, axis| 2.0 / (density(cell) + density(cell + [1, 64][axis])))
    };
    let mut solver = Solver::new(&Backend::Cpu, &at_time(0.0), Pcg, Amg).unwrap();
    for step in 0..12 {
        solver.set_values(at_time(0.4 * f64::from(step)).values()).unwrap();
        let outcome = solver
            .solve(&waves(4096), &mut [0.0; 4096], &Controls { tolerance: 1e-6, ..Controls::default() })
            .unwrap();
        assert!(outcome.stop == Stop::Converged && outcome.iterations <= 28, "step {step}: {outcome:?}");
    }
}

#[test]
fn multigrid_copes_with_froth_and_with_stretched_cells() {
    let density = |cell: usize| if fastrand::Rng::with_seed(cell as u64).f64() < 0.7 { 1000.0 } else { 1.0 };
    let froth = diffusion(64, 1.0, |cell, axis| 2.0 / (density(cell) + density(cell + [1, 64][axis])));
    let height = |cell: usize| 1.15f64.powi((cell / 64) as i32 - 50);
    let wall = diffusion(64, 1.0, |cell, axis| if axis == 0 { height(cell) } else { 1.0 / height(cell) });
    for a in [froth, wall] {
        let outcome = solve(&Backend::Cpu, &a, &a.multiply(&waves(4096)), (Pcg, Amg));
        assert!(outcome.stop == Stop::Converged && outcome.iterations <= 22, "{outcome:?}");
    }
}

/// A channel whose wall cells are 1000 times longer than thick.
#[test]
fn no_coarse_level_outgrows_the_one_above_on_stretched_cells() {
    let (n, mut entries) = (64usize, Vec::new());
    for cell in 0..n * n * n {
        let widths = [0.5, 1e-3f64.powf(1.0 - (cell / n % n) as f64 / (n - 1) as f64), 1.0];
        for (axis, stride) in [1, n, n * n].into_iter().enumerate() {
            let (i, j) = (cell as u32, (cell + stride) as u32);
            let value = widths.iter().product::<f64>() / widths[axis].powi(2);
            match (cell / stride % n + 1 < n, axis) {
                (true, _) => entries.extend([(i, i, value), (j, j, value), (i, j, -value), (j, i, -value)]),
                (false, 2) => entries.push((i, i, 2.0 * value)),
                _ => {}
            }
        }
    }
    let a = Csr::from_entries(n * n * n, n * n * n, entries).unwrap();
    let mut solver = Solver::new(&Backend::Cpu, &a, Pcg, Amg).unwrap();
    let outcome = solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &Controls::default()).unwrap();
    assert!(outcome.stop == Stop::Converged && outcome.iterations <= 25, "{outcome:?}");
    let entries = solver.coarse_entries();
    assert!(entries.is_sorted_by(|above, below| 2 * below <= 3 * above), "{entries:?}");
    assert!(2 * entries.iter().sum::<usize>() <= 3 * a.nnz(), "{entries:?}");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let a = Generator::TwoPhase(36).sparse().unwrap();
    let [alone, shared] = [1, 3].map(|threads| {
        let mut x = vec![0.0; a.rows()];
        let solve = || {
            Solver::new(&Backend::Cpu, &a, Pcg, Amg)?.solve(&waves(a.rows()), &mut x, &Controls::default())
        };
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(solve).unwrap();
        x
    });
    assert!(alone == shared);
}

#[test]
fn arrays_of_the_wrong_length_are_refused() {
    let pattern = LduPattern { cells: 2, lower_addr: &[0], upper_addr: &[1], ..LduPattern::default() };
    let mut solver = Solver::for_ldu(&Backend::Cpu, &pattern, Pcg, Jacobi).unwrap();
    let values = LduValues { diag: &[2.0, 2.0], upper: &[1.0], ..LduValues::default() };
    assert!(solver.set_ldu_values(&LduValues { upper: &[], ..values }).is_err());
    assert!(solver.set_ldu_values(&LduValues { lower: Some(&[0.5]), ..values }).is_err());
    assert!(solver.set_values(&[1.0]).is_err());
    solver.set_ldu_values(&values).unwrap();
    assert!(solver.solve(&[1.0], &mut [0.0; 2], &Controls::default()).is_err());
    assert!(
        solver
            .solve(&[1.0; 2], &mut [0.0; 2], &Controls { tolerance: f64::NAN, ..Controls::default() })
            .is_err()
    );
}

/// OpenFOAM traps these three exceptions in a plug-in's host code.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn valid_input_raises_no_floating_point_exception() {
    const INVALID_ZERO_DIVIDE_OVERFLOW: i32 = 0x01 | 0x04 | 0x08;
    unsafe extern "C" {
        safe fn feclearexcept(exceptions: i32) -> i32;
        safe fn fetestexcept(exceptions: i32) -> i32;
    }
    let identity = Csr::from_rows(100, 100, |i, entries| entries.push((i as u32, 1.0))).unwrap();
    let matrices = [
        identity,
        by_rows([[-3.0]]),
        diffusion(12, 0.0, |_, _| 1e-200),
        diffusion(12, 1e200, |_, _| 1e200),
        crate::structures::truss([5, 3, 3], 0.0, 1.0).0,
    ];
    let solves = || {
        for (a, size) in matrices.iter().flat_map(|a| [0.0, 1.0].map(|size| (a, size))) {
            let b = a.multiply(&Vec::from_iter(waves(a.rows()).iter().map(|wave| size * wave)));
            for choice in
                [Pcg, BiCgStab].into_iter().flat_map(|method| [Jacobi, Amg, Auto].map(|kind| (method, kind)))
            {
                for (norm, tolerance) in [(Norm::L2, 1e-8), (Norm::OpenFoam, 1e-6), (Norm::OpenFoam, 0.0)] {
                    feclearexcept(INVALID_ZERO_DIVIDE_OVERFLOW);
                    let controls = Controls {
                        norm,
                        tolerance,
                        min_iterations: 3,
                        max_iterations: 600,
                        ..Controls::default()
                    };
                    let mut solver = Solver::new(&Backend::Cpu, a, choice.0, choice.1).unwrap();
                    solver.solve(&b, &mut vec![0.0; a.rows()], &controls).unwrap();
                    assert_eq!(
                        fetestexcept(INVALID_ZERO_DIVIDE_OVERFLOW),
                        0,
                        "{choice:?}, {controls:?}, {:e}",
                        a.get(0, 0)
                    );
                }
            }
        }
    };
    // The flags belong to a thread, so all the work must run on one.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(solves);
}
