//! Verdicts on seeded systems of whole numbers and powers of two, whose solutions, ranks and inertias are exact.

use fastrand::Rng;
use hotloop::accuracy::{Solution, componentwise_error};
use hotloop::direct::{Inertia, Kind, OnSingular, Options, Solver};
use hotloop::matrix::{Csr, Dense, LinearMap, Matrix, norm_inf};
use hotloop::{Backend, Error, dense};

use crate::device::solve_also_on_device;
use crate::{emulator, on_every_backend};

on_every_backend!(
    penalties_and_scalings_hide_no_error,
    planted_null_spaces_are_found,
    a_free_structure_is_singular_to_the_digits_that_it_has,
    repeated_constraints_are_set_aside,
    supports_take_what_does_not_balance,
    pivot_growth_is_overcome,
    an_ill_conditioned_system_is_told_its_digits,
    conditions_are_the_known_ones,
    a_pattern_is_analysed_before_its_values,
    round_off_beside_a_zero_is_symmetry,
);

type Entries = Vec<(usize, usize, f64)>;

fn seeds(backend: &Backend) -> impl Iterator<Item = (u64, Rng)> {
    (0..if backend.device() == "emulator" { 6 } else { 200 }).map(|seed| (seed, Rng::with_seed(seed)))
}

fn square(n: usize, entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Csr {
    Csr::from_entries(n, n, entries.into_iter().map(|(i, j, value)| (i as u32, j as u32, value)).collect())
        .unwrap()
}

fn factored(backend: &Backend, a: &Csr, choice: OnSingular) -> hotloop::Result<Solver> {
    let mut solver = Solver::analyse(backend, a.clone(), Options::default())?;
    solver.on_singular(choice);
    solver.factor()?;
    Ok(solver)
}

/// By the sparse solver and by the dense one.
fn both_ways(backend: &Backend, a: &Csr, b: &[f64]) -> [hotloop::Result<Solution>; 2] {
    let (full, b) = (Matrix::Sparse(a.clone()).into_dense().unwrap(), Dense::from_column(b.to_vec()));
    [
        factored(backend, a, OnSingular::Refuse)
            .and_then(|mut solver| solve_also_on_device(backend, &mut solver, &b)),
        dense::Solver::new(backend, &full).and_then(|mut solver| solver.solve(&b)),
    ]
}

/// Holds every element to `limit`, and the whole to the solver's own estimate.
fn assert_exact(solution: hotloop::Result<Solution>, exact: &[f64], limit: f64, name: &str) {
    let solution = solution.unwrap_or_else(|error| panic!("{name}: {error}"));
    let errors = Vec::from_iter(solution.x.values().iter().zip(exact).map(|(x, exact)| x - exact));
    let worst = norm_inf(&Vec::from_iter(errors.iter().zip(exact).map(|(error, exact)| error / exact)));
    assert!(worst <= limit, "{name}: an element is off by {worst:e}");
    let (error, estimate) = (norm_inf(&errors) / norm_inf(exact), solution.forward_error);
    assert!(error <= estimate && estimate <= limit.max(1e-9), "{name}: {error:e}, estimated as {estimate:e}");
}

/// Powers of two over 30 decades, or ones.
fn scales(random: &mut Rng, n: usize) -> Vec<f64> {
    let most = if random.u8(..4) == 0 { 0 } else { 50 };
    (0..n).map(|_| 2f64.powi(random.i32(-most..=most))).collect()
}

/// Two unit triangles `L` and `R` with small entries, renumbered, by columns whose first entry is the pivot's.
struct Planted([Vec<Vec<(usize, f64)>>; 2]);

impl Planted {
    fn new(random: &mut Rng, n: usize, is_symmetric: bool) -> Self {
        let mut triangle = || {
            let mut numbers = Vec::from_iter(0..n);
            random.shuffle(&mut numbers);
            let column = |j: usize| {
                let below = (0..2)
                    .map(|_| (random.usize(j..n), f64::from(random.i8(-3..=3)) / 8.0))
                    .filter(|&(i, _)| i > j);
                Vec::from_iter([(j, 1.0)].into_iter().chain(below).map(|(i, value)| (numbers[i], value)))
            };
            Vec::from_iter((0..n).map(column))
        };
        let left = triangle();
        Self([left.clone(), if is_symmetric { left } else { triangle() }])
    }

    /// `L D R^T`.
    fn product(&self, diagonal: &[f64]) -> Entries {
        let mut entries = Entries::new();
        for (k, pivot) in diagonal.iter().enumerate() {
            for &(i, l) in &self.0[0][k] {
                entries.extend(self.0[1][k].iter().map(|&(j, r)| (i, j, l * pivot * r)));
            }
        }
        entries
    }

    /// The vector that `L^T`, or for `side` 1 `R^T`, sends to unit vector `k`.
    fn dual(&self, side: usize, k: usize) -> Vec<f64> {
        let mut x = vec![0.0; self.0[side].len()];
        for (j, column) in self.0[side].iter().enumerate().rev() {
            x[column[0].0] =
                f64::from(j == k) - column[1..].iter().map(|&(i, value)| value * x[i]).sum::<f64>();
        }
        x
    }
}

fn pivots(random: &mut Rng, n: usize) -> Vec<f64> {
    let is_definite = random.bool();
    (0..n)
        .map(|_| f64::from(random.u8(1..8)) * if is_definite || random.bool() { 1.0 } else { -1.0 })
        .collect()
}

fn penalties_and_scalings_hide_no_error(backend: &Backend) {
    for (seed, mut random) in seeds(backend) {
        let (n, is_symmetric) = (random.usize(2..150), random.bool());
        let diagonal = pivots(&mut random, n);
        let planted = Planted::new(&mut random, n, is_symmetric);
        let mut entries = planted.product(&diagonal);
        // Penalties hold the unknowns of the last pivots, so the rest stays regular. Rounding their b moves no bit of x.
        for k in (0..n).rev().take(random.usize(..4)) {
            let [i, j] = [0, 1].map(|side| planted.0[side][k][0].0);
            entries.push((i, j, 2f64.powi(random.i32(60..100))));
        }
        let rows = scales(&mut random, n);
        let columns = if is_symmetric { rows.clone() } else { scales(&mut random, n) };
        let a = square(n, entries.into_iter().map(|(i, j, value)| (i, j, rows[i] * value * columns[j])));
        let exact = Vec::from_iter(columns.iter().map(|scale| f64::from(random.u8(16..32)) / scale));
        for (way, solution) in both_ways(backend, &a, &a.multiply(&exact)).into_iter().enumerate() {
            assert_exact(solution, &exact, 1e-10, &format!("seed {seed}, way {way}"));
        }
        // Loads that know nothing of the units, so that the unknowns span far more than the scales.
        let unit = Vec::from_iter((0..n).map(|i| f64::from(i == 0)));
        for b in [vec![1.0; n], a.multiply(&vec![1.0; n]), unit] {
            for solution in both_ways(backend, &a, &b) {
                let x = solution.unwrap_or_else(|error| panic!("seed {seed}: {error}")).x;
                assert!(componentwise_error(&a, x.values(), &b) <= 1e-14, "seed {seed}");
            }
        }
    }
}

fn planted_null_spaces_are_found(backend: &Backend) {
    for (seed, mut random) in seeds(backend) {
        let (n, is_symmetric) = (random.usize(2..150), random.bool());
        let mut diagonal = pivots(&mut random, n);
        let lost = Vec::from_iter((0..random.usize(1..=1 + n / 3)).map(|_| random.usize(..n)));
        lost.iter().for_each(|&k| diagonal[k] = 0.0);
        let planted = Planted::new(&mut random, n, is_symmetric);
        // Scales that are no powers of two leave round-off where the null pivots were.
        let is_rounded = random.bool();
        let mut uneven = || {
            Vec::from_iter(
                scales(&mut random, n)
                    .iter()
                    .map(|scale| scale * (1.0 + f64::from(is_rounded) * random.f64())),
            )
        };
        let rows = uneven();
        let columns = if is_symmetric { rows.clone() } else { uneven() };
        let plain = square(n, planted.product(&diagonal));
        let scaled = |i: usize, (j, value): (usize, f64)| (j as u32, rows[i] * columns[j] * value);
        let a = Csr::from_rows(n, n, |i, row| row.extend(plain.entries(i).map(|entry| scaled(i, entry))))
            .unwrap();

        let count = |sign: f64| diagonal.iter().filter(|&&pivot| pivot * sign > 0.0).count();
        let (rank, name) = (count(1.0) + count(-1.0), format!("seed {seed}"));
        assert!(
            both_ways(backend, &a, &vec![0.0; n])
                .iter()
                .all(|verdict| matches!(verdict, Err(Error::Singular(_)))),
            "{name}"
        );
        let mut solver =
            factored(backend, &a, OnSingular::Allow).unwrap_or_else(|error| panic!("{name}: {error}"));
        let summary = solver.summary().unwrap().clone();
        assert_eq!(summary.rank, rank, "{name}");
        assert!(
            !is_symmetric
                || summary.inertia
                    == Some(Inertia { positive: count(1.0), negative: count(-1.0), zero: n - rank }),
            "{name}"
        );

        // A planted null vector is the basis times its own values at the free unknowns.
        let (basis, null) =
            (solver.null_space().unwrap_or_else(|error| panic!("{name}: {error}")), planted.dual(1, lost[0]));
        let weights = Vec::from_iter(summary.free_unknowns.iter().map(|&j| null[j] / columns[j]));
        let misses =
            basis.multiply(&weights).into_iter().enumerate().map(|(j, value)| value * columns[j] - null[j]);
        assert!(norm_inf(&Vec::from_iter(misses)) < 1e-6, "{name}");

        let inside = plain.multiply(&Vec::from_iter((0..n).map(|_| f64::from(random.u8(16..32)))));
        let loads = |b: &[f64]| Dense::from_column(b.iter().zip(&rows).map(|(b, scale)| b * scale).collect());
        let x = solve_also_on_device(backend, &mut solver, &loads(&inside))
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .x;
        let x = Vec::from_iter(x.values().iter().zip(&columns).map(|(x, scale)| x * scale));
        assert!(hotloop::matrix::backward_error(&plain, &x, &inside) < 1e-13, "{name}");
        let outside = Vec::from_iter(inside.iter().zip(planted.dual(0, lost[0])).map(|(b, u)| b + u));
        assert!(
            solve_also_on_device(backend, &mut solver, &loads(&outside))
                .is_err_and(|error| error.to_string().contains("inconsistent")),
            "{name}"
        );
    }
}

/// A plane truss of `side` x `side` nodes, braced in every cell, with the nodes moved at random by up to `jitter`.
fn truss(random: &mut Rng, side: usize, jitter: f64) -> Entries {
    let places = Vec::from_iter(
        (0..side * side).map(|k| [k % side, k / side].map(|at| at as f64 + jitter * random.f64())),
    );
    let mut entries = Entries::new();
    for (from, step) in (0..side * side).flat_map(|k| [(k, 1), (k, side), (k, side + 1)]) {
        if from + step < side * side && (step == side || from % side + 1 < side) {
            let along = [0, 1].map(|axis| places[from + step][axis] - places[from][axis]);
            let ends = [0, 1, 2, 3]
                .map(|k| (2 * (from + k / 2 * step) + k % 2, along[k % 2] * if k < 2 { 1.0 } else { -1.0 }));
            let stiffness = 7e4 / 3.0 / along[0].hypot(along[1]).powi(3);
            entries.extend(ends.iter().flat_map(|&(i, a)| ends.map(|(j, b)| (i, j, stiffness * (a * b)))));
        }
    }
    entries
}

fn a_free_structure_is_singular_to_the_digits_that_it_has(backend: &Backend) {
    for (seed, mut random) in seeds(backend).take(48) {
        let (side, digits) = (random.usize(3..9), [17, 14, 12, 10, 8, 15][seed as usize % 6]);
        let (entries, n) = (truss(&mut random, side, if seed % 4 == 3 { 0.0 } else { 0.3 }), 2 * side * side);
        let written = |entries: Entries| {
            let mut a = square(n, entries);
            a.values_mut()
                .iter_mut()
                .for_each(|value| *value = format!("{value:.*e}", digits - 1).parse().unwrap());
            a
        };
        let solver = factored(backend, &written(entries.clone()), OnSingular::Allow).unwrap();
        assert_eq!(
            solver.summary().unwrap().inertia,
            Some(Inertia { positive: n - 3, negative: 0, zero: 3 }),
            "seed {seed}"
        );
        let supports = solver.summary().unwrap().free_unknowns.iter().map(|&j| (j, j, 1e4));
        let held =
            factored(backend, &written(entries.into_iter().chain(supports).collect()), OnSingular::Refuse);
        assert!(held.is_ok(), "seed {seed}");
    }
}

/// More null pivots at round-off than one search follows.
fn supports_take_what_does_not_balance(backend: &Backend) {
    let spring = |i: usize| [(i, i, 2.0), (i + 1, i + 1, 2.0), (i, i + 1, -2.0), (i + 1, i, -2.0)];
    let (chain, b) = (square(9, (0..8).flat_map(spring)), Dense::from_column(vec![1.0; 9]));
    assert!(factored(backend, &chain, OnSingular::Allow).unwrap().solve(&b).is_err());
    let mut solver = factored(backend, &chain, OnSingular::Support).unwrap();
    let (x, held) = (solver.solve(&b).unwrap().x, solver.summary().unwrap().dependent_rows[0]);
    for (i, force) in chain.multiply(x.values()).into_iter().enumerate() {
        assert!((force - if i == held { -8.0 } else { 1.0 }).abs() < 1e-13);
    }
}

fn repeated_constraints_are_set_aside(backend: &Backend) {
    let (n, ties, mut random) = (100, 45, Rng::with_seed(1));
    let mut entries = Entries::from_iter((0..n).map(|i| (i, i, 1.0 + random.f64())));
    for tie in 0..ties {
        let (weights, again) = ([random.f64() + 0.5, -random.f64() - 0.5], random.f64() + 0.5);
        for (k, j, value) in
            (0..4).map(|k| (n + 2 * tie + k / 2, 2 * tie + k % 2, weights[k % 2] * [1.0, again][k / 2]))
        {
            entries.extend([(k, j, value), (j, k, value)]);
        }
    }
    let a = square(n + 2 * ties, entries);
    let mut solver = factored(backend, &a, OnSingular::Allow).unwrap();
    assert_eq!(solver.summary().unwrap().inertia, Some(Inertia { positive: n, negative: ties, zero: ties }));
    let x = solver.solve(&crate::times_ones(&a)).unwrap().x;
    assert!(x.values()[..n].iter().all(|x| (x - 1.0).abs() < 1e-12));
}

fn wilkinson(n: usize) -> Csr {
    square(
        n,
        (0..n).flat_map(|i| {
            (0..i).map(move |j| (i, j, -1.0)).chain((i + 1 < n).then_some((i, i, 1.0))).chain([(
                i,
                n - 1,
                1.0,
            )])
        }),
    )
}

/// Multiple shooting for a boundary value problem.
fn wright(steps: usize) -> Csr {
    let flow = |k: usize| {
        [(0, 0), (0, 1), (1, 0), (1, 1)]
            .map(|(i, j)| (2 * k + i, 2 * k - 2 + j, if i == j { -0.984375 } else { -0.296875 }))
    };
    let closing = [0, 1].map(|i| (i, 2 * steps - 2 + i, 1.0));
    square(2 * steps, (0..2 * steps).map(|i| (i, i, 1.0)).chain((1..steps).flat_map(flow)).chain(closing))
}

fn pivot_growth_is_overcome(backend: &Backend) {
    let large = (backend.device() != "emulator").then(|| [wilkinson(1100), wilkinson(1101), wright(600)]);
    for a in [wilkinson(70), wilkinson(140), wright(170)].into_iter().chain(large.into_iter().flatten()) {
        let mut random = Rng::with_seed(1);
        let exact = Vec::from_iter((0..a.rows()).map(|_| f64::from(random.u32(1 << 30..1 << 31))));
        for solution in both_ways(backend, &a, &a.multiply(&exact)) {
            assert_exact(solution, &exact, 1e-11, &format!("order {}", a.rows()));
        }
    }
}

#[test]
fn a_lack_of_memory_in_the_second_try_is_not_singularity() {
    let statuses = (0..40).map(|step| {
        let options =
            Options { gpu_memory: Some((1.5e6 * 1.02f64.powi(step)) as usize), ..Options::default() };
        let mut solver = Solver::analyse(&emulator(), wilkinson(260), options).unwrap();
        (solver.prepare().is_ok(), solver.factor().map_or_else(|error| error.exit_status(), |_| 0))
    });
    let statuses = Vec::from_iter(statuses.take_while(|&(_, status)| status != 0));
    assert!(statuses.contains(&(true, 3)) && statuses.iter().all(|&(_, status)| status != 1), "{statuses:?}");
}

fn an_ill_conditioned_system_is_told_its_digits(backend: &Backend) {
    // Hilbert's matrices, rounded, and made whole by the least common multiple of 1 to 21.
    let hilbert = |n: usize, scale: f64| {
        square(n, (0..n * n).map(|k| (k / n, k % n, scale / (k / n + k % n + 1) as f64)))
    };
    let (rounded, whole, ones) = (hilbert(10, 1.0), hilbert(11, 232_792_560.0), [1.0; 14]);
    for solution in both_ways(backend, &rounded, &rounded.multiply(&ones)) {
        assert!(solution.as_ref().unwrap().forward_error > 1e-5);
        assert_exact(solution, &ones[..10], 1e-2, "rounded");
    }
    both_ways(backend, &whole, &whole.multiply(&ones))
        .into_iter()
        .for_each(|solution| assert_exact(solution, &ones[..11], 1e-11, "whole"));
    assert!(
        both_ways(backend, &hilbert(14, 1.0), &ones)
            .iter()
            .all(|verdict| matches!(verdict, Err(Error::Singular(_))))
    );

    // Regular by its structure, but the last bit of b decides x.
    let doubling = square(70, (0..70).map(|i| (i, i, 1.0)).chain((1..70).map(|i| (i - 1, i, -2.0))));
    let b = doubling.multiply(&Vec::from_iter((0..70).map(|i| f64::from(i).sin())));
    assert!(
        both_ways(backend, &doubling, &b)
            .iter()
            .all(|verdict| verdict.as_ref().is_err_and(|error| error.exit_status() == 1))
    );
}

fn conditions_are_the_known_ones(backend: &Backend) {
    let n = 99;
    let string = (0..n).map(|i| (i, i, 2.0)).chain((1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    // Only a solve with the transpose finds the long row of its inverse. In the 1-norm its condition is 4.
    let fan = (0..n).map(|i| (i, i, 1.0)).chain((1..n).map(|j| (0, j, if j % 3 == 0 { 1.0 } else { -1.0 })));
    for (a, known) in [(square(n, string), 5000.0), (square(n, fan), 9801.0)] {
        let full = Matrix::Sparse(a.clone()).into_dense().unwrap();
        let sparse = factored(backend, &a, OnSingular::Refuse).unwrap().summary().unwrap().condition;
        for estimate in [sparse, dense::Solver::new(backend, &full).unwrap().condition()] {
            assert!((estimate / known - 1.0).abs() < 1e-10, "{estimate} for {known}");
        }
    }
}

/// A chain whose neighbours are tied, with zeros stored on the diagonal of the ties.
fn saddle_point(mirror: impl Fn(f64) -> f64) -> Csr {
    let tie =
        |k: usize| [(2 * k, 1.0), (2 * k + 1, -0.5), (2 * k + 2, 0.0)].map(|(j, value)| (90 + k, j, value));
    let ties =
        (0..40).flat_map(tie).flat_map(|(i, j, value)| [(i, j, value), (j, i, mirror(value)), (i, i, 0.0)]);
    square(
        130,
        (0..90)
            .map(|i| (i, i, 3.0))
            .chain((1..90).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]))
            .chain(ties),
    )
}

fn a_pattern_is_analysed_before_its_values(backend: &Backend) {
    let known = saddle_point(|value| value);
    let mut definite = known.clone();
    (0..130).for_each(|i| {
        definite.values_mut()[known.span(i)][known.row(i).0.binary_search(&(i as u32)).unwrap()] = 9.0
    });
    let unsymmetric = saddle_point(|value| 2.0 * value);
    for (a, kind, asked) in [
        (&known, Kind::Ldlt, None),
        (&definite, Kind::Cholesky, None),
        (&definite, Kind::Cholesky, Some(Kind::Cholesky)),
        (&unsymmetric, Kind::Lu, None),
        (&unsymmetric, Kind::Lu, Some(Kind::Lu)),
    ] {
        let mut blank = a.clone();
        blank.values_mut().fill(0.0);
        let options = Options { kind: asked, ..Options::default() };
        let mut solver = Solver::analyse(backend, blank, options).unwrap();
        assert!(matches!(solver.factor(), Err(Error::Singular(verdict)) if verdict.rank == 0));
        let late = solver.refactor(a.values()).unwrap().clone();
        let early = Solver::analyse(backend, a.clone(), options).unwrap().factor().unwrap().clone();
        assert_eq!(
            (late.kind, late.factor_nnz, late.delayed_pivots),
            (kind, early.factor_nnz, early.delayed_pivots)
        );
        assert_exact(solver.solve(&crate::times_ones(a)), &[1.0; 130], 1e-13, "ones");
    }
}

fn round_off_beside_a_zero_is_symmetry(backend: &Backend) {
    let kind = |stray: f64| {
        let a = saddle_point(|value| if value == 0.0 { stray } else { value });
        let summary = factored(backend, &a, OnSingular::Refuse).unwrap().summary().unwrap().clone();
        (summary.kind, summary.inertia.map(|inertia| inertia.negative))
    };
    assert_eq!([kind(-3.5e-18), kind(1e-9)], [(Kind::Ldlt, Some(40)), (Kind::Lu, None)]);
}
