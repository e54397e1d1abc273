//! Multigrid by nodes.

use hotloop::iterative::Method::Pcg;
use hotloop::iterative::Preconditioner::{Amg, Auto};
use hotloop::iterative::{Controls, Outcome, Solver, Stop, rigid_body_modes};
use hotloop::matrix::{Csr, Dense, Generator, LinearMap, norm_2, residual};
use hotloop::{Backend, Remedy};
use hotloop_core::iterative::galerkin_step;

use crate::solving::waves;
use crate::structures::truss;

on_every_backend!(rigid_body_modes_beat_translations, a_free_structure_converges, new_values_keep_the_nodes);

const BEAM: [usize; 3] = [40, 5, 5];

/// With the rows of each level.
fn solve(backend: &Backend, a: &Csr, b: &[f64], vectors: Option<Dense>) -> (u32, Vec<usize>) {
    let (mut solver, mut x) = (Solver::new(backend, a, Pcg, Amg).unwrap(), vec![0.0; a.rows()]);
    vectors.into_iter().for_each(|vectors| solver.set_near_null_space(vectors).unwrap());
    let Outcome { stop, iterations, .. } = solver.solve(b, &mut x, &Controls::default()).unwrap();
    assert!(stop == Stop::Converged && norm_2(&residual(a, &x, b)) <= 1.01e-8 * norm_2(b));
    (iterations, solver.level_rows())
}

fn iterations(a: &Csr, vectors: Option<Dense>) -> u32 {
    solve(&Backend::Cpu, a, &waves(a.rows()), vectors).0
}

fn modes(x: &Dense) -> Option<Dense> {
    Some(rigid_body_modes(x, 3 * x.rows()).unwrap())
}

/// The rows and columns that are `kept`, with each entry as `value` makes it, unless that is `None`.
fn altered(a: &Csr, kept: impl Fn(usize) -> bool, value: impl Fn(usize, usize, f64) -> Option<f64>) -> Csr {
    let rows = Vec::from_iter((0..a.rows()).filter(|&i| kept(i)));
    let place = |j: usize| rows.binary_search(&j).ok().map(|at| at as u32);
    let entries = rows.iter().flat_map(|&i| a.entries(i).map(move |(j, entry)| (i, j, entry)));
    let entries = entries.filter_map(|(i, j, entry)| Some((place(i)?, place(j)?, value(i, j, entry)?)));
    Csr::from_entries(rows.len(), rows.len(), entries.collect()).unwrap()
}

fn rigid_body_modes_beat_translations(backend: &Backend) {
    let (a, x) = truss(if backend.device() == "emulator" { [24, 3, 3] } else { BEAM }, 0.3, 10.0);
    let [(with_all, six), (with_three, three)] =
        [modes(&x), None].map(|vectors| solve(backend, &a, &waves(a.rows()), vectors));
    assert!(with_all <= 30 && 2 * with_all <= with_three, "{with_all} and {with_three}");
    assert!(six[1] == 2 * three[1] && three[1].is_multiple_of(3), "{six:?} and {three:?}");
}

fn a_free_structure_converges(backend: &Backend) {
    for size in [[3, 3, 4], [12, 3, 3]] {
        let (a, x) = truss(size, 0.3, 0.0);
        assert!(solve(backend, &a, &a.multiply(&waves(a.rows())), modes(&x)).0 <= 25);
    }
}

fn new_values_keep_the_nodes(backend: &Backend) {
    let (a, x) = truss([16, 3, 3], 0.3, 10.0);
    let mut solver = Solver::new(backend, &a, Pcg, Amg).unwrap();
    solver.set_near_null_space(modes(&x).unwrap()).unwrap();
    let mut step = |a: &Csr| {
        solver.set_values(a.values()).unwrap();
        let outcome = solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &Controls::default()).unwrap();
        assert!(outcome.stop == Stop::Converged && outcome.iterations <= 25, "{outcome:?}");
        outcome.setups
    };
    let with_mass = altered(&a, |_| true, |i, j, value| Some(-1e5 * (value + f64::from(i == j) * 1e-3)));
    assert_eq!([step(&a), step(&with_mass)], [1, 0]);
}

#[test]
fn the_modes_are_motions_of_no_energy() {
    let (a, x) = truss([4, 3, 3], 0.3, 0.0);
    let modes = modes(&x).unwrap();
    assert!((0..6).all(|mode| norm_2(&a.multiply(modes.column(mode))) < 1e-13 * norm_2(modes.column(mode))));
    // A plane frame's second node, at (2, 3) from the first, as the whole turns.
    let frame = rigid_body_modes(&Dense::new(2, 2, vec![1.0, 3.0, 1.0, 4.0]).unwrap(), 6).unwrap();
    assert_eq!(frame.column(2), [0.0, 0.0, 1.0, -3.0, 2.0, 1.0]);
}

#[test]
fn neither_the_origin_nor_the_units_nor_a_penalty_matter() {
    let (a, x) = truss(BEAM, 0.3, 10.0);
    let plain = iterations(&a, modes(&x));
    let far = Dense::from_fn(x.rows(), 3, |node, axis| 1e9 + 1e3 * x[(node, axis)]);
    assert!(iterations(&a, modes(&far)).abs_diff(plain) <= 1);
    for scale in [2f64.powi(900), -(2f64.powi(-900))] {
        assert_eq!(iterations(&altered(&a, |_| true, |_, _, value| Some(scale * value)), modes(&x)), plain);
    }
    let is_on_rollers = |i: usize| i % 3 == 2 && (i / 3).is_multiple_of(BEAM[2]);
    let penalty = |i, j, value| Some(if i == j && is_on_rollers(i) { 1e20 } else { value });
    assert!(iterations(&altered(&a, |_| true, penalty), modes(&x)) <= plain + 3);
}

#[test]
fn nodes_are_found_without_zeros_and_without_held_unknowns() {
    let (a, _) = truss([12, 8, 8], 0.0, 10.0);
    let by_hand = |kind_of_row: Vec<usize>| {
        Some(Dense::from_fn(kind_of_row.len(), 3, |i, kind| f64::from(kind_of_row[i] == kind)))
    };
    let is_free = |i: usize| !i.is_multiple_of(3) || !(i / 3).is_multiple_of(8);
    let on_rollers = altered(&a, is_free, |_, _, value| Some(value));
    let kinds = (0..a.rows()).filter(|&i| is_free(i)).map(|i| i % 3).collect();
    assert_eq!(iterations(&on_rollers, None), iterations(&on_rollers, by_hand(kinds)));

    let (a, _) = truss([12, 8, 8], 0.3, 10.0);
    let is_slight = |i: usize, j: usize, value: f64| i / 3 != j / 3 && value.abs() < 2e-3;
    let thinned = altered(
        &a,
        |_| true,
        |i, j, value| (!is_slight(i, j, value)).then_some(value + f64::from(i == j) * 0.05),
    );
    assert!(thinned.nnz() < a.nnz() * 19 / 20);
    assert_eq!(
        iterations(&thinned, None),
        iterations(&thinned, by_hand((0..a.rows()).map(|i| i % 3).collect()))
    );
    assert_eq!(
        solve(&Backend::Cpu, &thinned, &waves(a.rows()), None).1,
        solve(&Backend::Cpu, &a, &waves(a.rows()), None).1
    );
}

/// Each cell of a grid is split in three, so rows come in threes, but only the constant is in balance.
#[test]
fn like_rows_of_a_scalar_problem_are_no_nodes() {
    let grid = Generator::Poisson(9).sparse().unwrap();
    let a = Csr::from_rows(3 * grid.rows(), 3 * grid.rows(), |i, row| {
        for (cell, value) in grid.entries(i / 3) {
            let entry = |j: usize| if cell != i / 3 { value } else { f64::from(i == j) * 48.0 - 10.0 };
            row.extend((3 * cell..3 * cell + 3).map(|j| (j as u32, entry(j))));
        }
    })
    .unwrap();
    let has_nodes = |a: &Csr| galerkin_step(&Backend::Cpu, a, true).unwrap().is_smoothing.is_none();
    assert!(!has_nodes(&a) && has_nodes(&Generator::Solid(9).sparse().unwrap()));
}

#[test]
fn a_scalar_problem_takes_a_vector_of_its_own() {
    let grid = Generator::Poisson(16).sparse().unwrap();
    let sign = |i: usize| if fastrand::Rng::with_seed(i as u64).bool() { 1.0 } else { -1.0 };
    let a = altered(&grid, |_| true, |i, j, value| Some(sign(i) * sign(j) * value));
    let (told, untold) =
        (iterations(&a, Some(Dense::from_fn(a.rows(), 1, |i, _| sign(i)))), iterations(&a, None));
    assert!(told <= 14 && untold > 2 * told, "{told} and {untold}");
}

#[test]
fn a_slender_structure_stops_early_and_names_the_direct_solver() {
    let (a, _) = truss([6000, 2, 2], 0.3, 10.0);
    let mut solver = Solver::new(&Backend::Cpu, &a, Pcg, Auto).unwrap();
    let controls = Controls { max_iterations: 5000, ..Controls::default() };
    let outcome = solver.solve(&waves(a.rows()), &mut vec![0.0; a.rows()], &controls).unwrap();
    assert!(outcome.stop == Stop::TooSlow && outcome.iterations < 600, "{outcome:?}");
    assert!(outcome.failure().unwrap().contains(&Remedy::DirectSolver.to_string()));
}

#[test]
fn unsuitable_vectors_and_coordinates_are_refused() {
    let (a, x) = truss([3, 3, 3], 0.3, 10.0);
    let mut solver = Solver::new(&Backend::Cpu, &a, Pcg, Amg).unwrap();
    for (vectors, cause) in [
        (Dense::zeros(80, 3), "80 rows"),
        (Dense::zeros(81, 0), "0 vectors"),
        (Dense::zeros(81, 13), "13 vectors"),
        (Dense::from_column(vec![f64::NAN; 81]), "not finite"),
    ] {
        assert!(solver.set_near_null_space(vectors).unwrap_err().to_string().contains(cause));
    }
    assert!(rigid_body_modes(&x, 78).unwrap_err().to_string().contains("27 nodes"));
    assert!(rigid_body_modes(&Dense::zeros(27, 4), 81).unwrap_err().to_string().contains("4 columns"));
    // Vectors that say nothing leave the smoother alone.
    assert!(iterations(&a, Some(Dense::zeros(81, 2))) < 81);
}
