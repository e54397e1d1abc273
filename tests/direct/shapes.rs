//! Patterns that can make a multifrontal solver fill in or delay its pivots, and orders that the caller gives.

use fastrand::Rng;
use hotloop::accuracy::componentwise_error;
use hotloop::direct::{OnSingular, Options, Solver, Summary};
use hotloop::matrix::{Csr, Dense};
use hotloop::{Backend, Error};

use crate::{on_every_backend, times_ones};

on_every_backend!(
    awkward_grids_cost_about_what_a_grid_does,
    null_pivots_stay_where_they_arise,
    a_triangular_matrix_does_not_fill,
    a_singular_block_does_not_hide_the_rank,
    a_hub_has_any_number_of_leaves,
);

type Entries = Vec<(usize, usize, f64)>;

fn square(entries: Entries) -> Csr {
    let n = entries.iter().map(|entry| entry.0.max(entry.1) + 1).max().unwrap();
    Csr::from_entries(n, n, entries.into_iter().map(|(i, j, value)| (i as u32, j as u32, value)).collect())
        .unwrap()
}

fn side(backend: &Backend) -> usize {
    if backend.device() == "emulator" { 26 } else { 150 }
}

/// Each edge adds `[below, diagonal, above]`.
fn grid(side: usize, [below, diagonal, above]: [f64; 3]) -> Entries {
    let edges = (0..side * side).flat_map(|i| {
        [1, side].into_iter().filter(move |step| i / step % side > 0).map(move |step| (i, i - step))
    });
    edges.flat_map(|(i, j)| [(i, j, below), (i, i, diagonal), (j, j, diagonal), (j, i, above)]).collect()
}

fn solved(backend: &Backend, a: &Csr, choice: OnSingular) -> Summary {
    let (mut solver, b) = (Solver::analyse(backend, a.clone(), Options::default()).unwrap(), times_ones(a));
    solver.on_singular(choice);
    solver.factor().unwrap();
    assert!(componentwise_error(a, solver.solve(&b).unwrap().x.values(), b.values()) <= 1e-14);
    solver.summary().unwrap().clone()
}

fn awkward_grids_cost_about_what_a_grid_does(backend: &Backend) {
    let (side, n) = (side(backend), side(backend).pow(2));
    let plain = solved(backend, &square(grid(side, [-1.0, 1.1, -1.0])), OnSingular::Refuse).factor_nnz;
    let mean = (0..n).flat_map(|i| [(i, n, 1.0), (n, i, 1.0)]);
    let with_mean = solved(
        backend,
        &square(grid(side, [-1.0, 1.0, -1.0]).into_iter().chain(mean).collect()),
        OnSingular::Refuse,
    );
    assert!(with_mean.delayed_pivots < 10 && with_mean.factor_nnz < plain * 3 / 2, "{with_mean:?}");
    let convection = solved(backend, &square(grid(side, [-51.0, 1.0, 49.0])), OnSingular::Refuse);
    assert!(convection.delayed_pivots < n / 20 && convection.factor_nnz < 5 * plain, "{convection:?}");
}

fn null_pivots_stay_where_they_arise(backend: &Backend) {
    let (side, n) = (side(backend), side(backend).pow(2));
    let ties = (0..n / 15 * 2).flat_map(|k| [(n + k, k / 2 * 15, 1.0), (n + k, k / 2 * 15 + 1, -1.0)]);
    let a = square(
        grid(side, [-1.0, 1.1, -1.0])
            .into_iter()
            .chain(ties.flat_map(|(i, j, value)| [(i, j, value), (j, i, value)]))
            .collect(),
    );
    let summary = solved(backend, &a, OnSingular::Allow);
    assert_eq!((summary.rank, summary.inertia.unwrap().negative), (n + n / 15, n / 15));
    assert!(summary.delayed_pivots < n / 15, "{summary:?}");
}

fn a_triangular_matrix_does_not_fill(backend: &Backend) {
    let (n, random) = (side(backend).pow(2) / 2, &mut Rng::with_seed(1));
    let [mut rows, mut columns] = [(); 2].map(|()| Vec::from_iter(0..n));
    random.shuffle(&mut rows);
    random.shuffle(&mut columns);
    let lower =
        (0..n).flat_map(|i| [(i, i, 1.0), (i, random.usize(..=i), 0.3), (i, random.usize(..=i), 0.2)]);
    let a = square(lower.map(|(i, j, value)| (rows[i], columns[j], value)).collect());
    assert_eq!(solved(backend, &a, OnSingular::Refuse).factor_nnz, a.nnz());
}

fn a_singular_block_does_not_hide_the_rank(backend: &Backend) {
    // Both diagonal blocks lack one, but the entry between them makes one of those good.
    let ones = |first: usize| (0..4).map(move |k| (first + k / 2, first + k % 2, 1.0));
    let a = square(ones(0).chain(ones(2)).chain([(2, 0, 1.0)]).collect());
    assert_eq!(solved(backend, &a, OnSingular::Allow).rank, 3);
}

fn a_hub_has_any_number_of_leaves(backend: &Backend) {
    let n = side(backend).pow(2);
    let a = square((1..n).flat_map(|i| [(i, i, 2.0), (0, 0, 1.0), (i, 0, -1.0), (0, i, -1.0)]).collect());
    assert!(solved(backend, &a, OnSingular::Refuse).factor_nnz < 4 * n);
}

#[test]
fn a_drifting_band_is_regular_and_well_conditioned() {
    let (n, random) = (100_000, &mut Rng::with_seed(1));
    let links =
        (1..n).flat_map(|i| [(i, i - 1, 100.0 + i as f64 / n as f64), (i - 1, i, 100.0 + random.f64())]);
    let summary = solved(
        &Backend::Cpu,
        &square(links.chain((0..n).map(|i| (i, i, 1.0))).collect()),
        OnSingular::Refuse,
    );
    assert!(summary.condition < 1e10 && summary.factor_nnz < 12 * n, "{summary:?}");
}

#[test]
fn a_callers_order_is_kept_and_its_needs_are_known() {
    let (side, n) = (40, 1600);
    let (a, natural) = (square(grid(side, [-1.0, 1.1, -1.0])), Vec::from_iter(0..n as u32));
    let analyse =
        |ordering: &[u32]| Solver::analyse_in_order(&Backend::Cpu, a.clone(), Options::default(), ordering);
    let mut solver = analyse(&natural).unwrap();
    let (needs, summary) = (solver.needs(), solver.factor().unwrap().clone());
    assert_eq!(needs.factor_nnz, summary.factor_nnz);
    assert!(
        needs.least_gpu_bytes <= needs.gpu_bytes
            && needs.cpu_bytes.min(needs.gpu_bytes) > 8 * needs.factor_nnz
    );
    // The natural order fills the band.
    assert!((side * (n - side)..side * n * 3 / 2).contains(&summary.factor_nnz), "{summary:?}");
    assert!(solver.solve(&Dense::from_column(vec![0.2; n])).unwrap().componentwise_error <= 1e-14);
    for faulty in [&natural[1..], &[&natural[1..], &[5]].concat(), &[&natural[1..], &[n as u32]].concat()] {
        assert!(matches!(analyse(faulty), Err(Error::Input(_))));
    }
}
