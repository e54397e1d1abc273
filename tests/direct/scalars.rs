//! Real and complex matrices of every kind, in both precisions, against dense elimination.

use fastrand::Rng;
use hotloop::accuracy::componentwise_error;
use hotloop::direct::{Kind, OnSingular, Options, Precision, Schur, Solver, Transpose};
use hotloop::matrix::{Complex, Csr, Dense, Generator, LinearMap, Scalar, norm_inf};
use hotloop::{Backend, Error};

use crate::on_every_backend;

on_every_backend!(
    real_matrices_agree_with_dense_elimination,
    complex_matrices_agree_with_dense_elimination,
    single_factors_give_way_where_they_cannot_converge,
    singular_complex_systems_get_their_rank,
    a_complement_needs_a_regular_block,
    a_repeated_row_and_column_is_singular,
    a_complex_pattern_is_analysed_before_its_values,
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Definite,
    /// Hermitian, with a zero diagonal.
    Indefinite,
    Symmetric,
    General,
    BlockTriangular,
}

fn number<T: Scalar>(random: &mut Rng) -> T {
    T::from_parts(random.f64() - 0.5, random.f64() - 0.5)
}

/// A band with a few far entries. Where `n` allows, its last 70 unknowns are all joined, which makes a large front.
fn matrix<T: Scalar>(random: &mut Rng, n: usize, form: Form) -> Csr<T> {
    let mut entries = Vec::new();
    for i in 1..n {
        let joined = if n > 100 && i > n - 70 { n - 70..i } else { i.saturating_sub(2)..i };
        for j in joined.chain(random.bool().then(|| random.usize(..i))) {
            let value: T = number(random);
            let mirror = match form {
                Form::Definite | Form::Indefinite => Some(value.conj()),
                Form::Symmetric => Some(value),
                Form::General => Some(number(random)),
                Form::BlockTriangular => (i / 5 == j / 5).then(|| number(random)),
            };
            entries.extend([(i, j, value)].into_iter().chain(mirror.map(|mirror| (j, i, mirror))));
        }
    }
    let diagonal = |random: &mut Rng| match form {
        Form::Definite => T::from_real(12.0),
        Form::Indefinite => T::ZERO,
        Form::BlockTriangular => number::<T>(random) + T::from_real(3.0),
        _ => number(random),
    };
    entries.extend((0..n).map(|i| (i, i, diagonal(random))));
    Csr::from_entries(n, n, entries.into_iter().map(|(i, j, value)| (i as u32, j as u32, value)).collect())
        .unwrap()
}

/// Eliminates all but the `kept` unknowns with partial pivoting. Gives what is left, and the determinant of what is not as
/// a sign and a logarithm.
fn eliminated<T: Scalar>(a: &Csr<T>, kept: &[u32]) -> (Dense<T>, T, f64) {
    let order =
        Vec::from_iter((0..a.rows() as u32).filter(|i| !kept.contains(i)).chain(kept.iter().copied()));
    let mut rows = Vec::from_iter(
        order.iter().map(|&i| Vec::from_iter(order.iter().map(|&j| a.get(i as usize, j as usize)))),
    );
    let (count, mut sign, mut log) = (a.rows() - kept.len(), T::ONE, 0.0);
    for k in 0..count {
        let best = (k..count).max_by(|&i, &j| rows[i][k].abs().total_cmp(&rows[j][k].abs())).unwrap();
        rows.swap(k, best);
        let pivot_row = rows[k].clone();
        let pivot = pivot_row[k];
        (sign, log) =
            (sign * pivot / if best == k { pivot.abs() } else { -pivot.abs() }, log + pivot.abs().ln());
        for row in &mut rows[k + 1..] {
            let multiplier = row[k] * pivot.reciprocal();
            row.iter_mut().zip(&pivot_row).for_each(|(entry, &above)| *entry -= multiplier * above);
        }
    }
    (Dense::from_fn(kept.len(), kept.len(), |i, j| rows[count + i][count + j]), sign, log)
}

fn oriented<T: Scalar>(a: &Csr<T>, transpose: Transpose) -> Csr<T> {
    let mut a = if transpose == Transpose::No { a.clone() } else { a.transpose() };
    a.values_mut().iter_mut().for_each(|value| *value = value.mirror(transpose == Transpose::Conjugate));
    a
}

fn assert_solves<T: Scalar>(
    solver: &mut Solver<T>,
    random: &mut Rng,
    transpose: Transpose,
    columns: usize,
) -> usize {
    let a = oriented(solver.matrix(), transpose);
    let b = Dense::from_fn(a.rows(), columns, |_, _| number(random));
    let solution = solver.solve_transposed(&b, transpose).unwrap();
    for c in 0..columns {
        let error = componentwise_error(&a, solution.x.column(c), b.column(c));
        assert!(error <= 1e-14, "{transpose:?}, column {c} of {columns}: {error:e}");
    }
    solution.refinement_steps
}

fn agree_with_dense_elimination<T: Scalar>(backend: &Backend) {
    let is_emulated = backend.device() == "emulator";
    let forms = [Form::Definite, Form::Indefinite, Form::Symmetric, Form::General, Form::BlockTriangular];
    for (seed, form) in (0..if is_emulated { 5 } else { 30 }).zip(forms.into_iter().cycle()) {
        let random = &mut Rng::with_seed(seed);
        let n = 2 * if seed < 5 { 58 } else { random.usize(1..90) };
        let a = matrix::<T>(random, n, form);
        let mut solver = Solver::analyse(backend, a.clone(), Options::default()).unwrap();
        let summary = solver.factor().unwrap().clone();
        let context = format!("seed {seed}, {form:?}: {summary:?}");
        if seed < 5 {
            let kind = [Kind::Cholesky, Kind::Ldlt, Kind::Ldlt, Kind::Lu, Kind::Lu][form as usize];
            let has_inertia = kind != Kind::Lu && (form != Form::Symmetric || !T::IS_COMPLEX);
            let found = (summary.kind, summary.inertia.is_some(), summary.stages > 1);
            assert_eq!(found, (kind, has_inertia, form == Form::BlockTriangular), "{context}");
        }
        let many = if is_emulated { [5, 1, 1, 66, 7][seed as usize] } else { 130 };
        for (transpose, columns) in [(Transpose::No, 1), (Transpose::Yes, many), (Transpose::Conjugate, 3)] {
            // More steps would mean that refinement is hiding poor factors.
            assert!(assert_solves(&mut solver, random, transpose, columns) <= 2, "{context}");
        }

        let ((_, sign, log), found) = (eliminated(&a, &[]), solver.log_determinant().unwrap());
        assert!(
            (found.sign - sign).abs() < 1e-9 && (found.log - log).abs() < 1e-9,
            "{found:?} for {sign:?}, {log}; {context}"
        );
        if let Some(inertia) = summary.inertia {
            assert_eq!(inertia.negative % 2 == 1, sign.real() < 0.0, "{context}");
        }

        solver.precision(Precision::Single);
        let single = solver.factor().unwrap().clone();
        assert!(
            single.inertia == summary.inertia && (single.is_single || summary.condition > 1e4),
            "{context}"
        );
        assert_solves(
            &mut solver,
            random,
            Transpose::Conjugate,
            if is_emulated && seed != 1 { 1 } else { 6 },
        );
        assert!(
            solver.log_determinant().unwrap() == found && !solver.summary().unwrap().is_single,
            "{context}"
        );

        let mut kept = Vec::from_iter(0..n as u32);
        random.shuffle(&mut kept);
        kept.truncate(if n < 30 { n } else { 6 });
        let (expected, found) = (
            eliminated(&a, &kept).0,
            Schur::analyse(backend, &a, &kept, Options::default()).unwrap().complement().unwrap(),
        );
        let gaps = Vec::from_iter(
            expected.values().iter().zip(found.matrix.values()).map(|(&expected, &found)| expected - found),
        );
        assert!(norm_inf(&gaps) <= 1e-10 * norm_inf(expected.values()), "{:e}; {context}", norm_inf(&gaps));
        assert!(!found.is_solved_by_columns || found.summary.condition > 1e3, "{context}");
    }
}

fn real_matrices_agree_with_dense_elimination(backend: &Backend) {
    agree_with_dense_elimination::<f64>(backend)
}

fn complex_matrices_agree_with_dense_elimination(backend: &Backend) {
    agree_with_dense_elimination::<Complex>(backend)
}

/// A grid that nothing holds but a `spring` on each node.
fn floating(spring: f64) -> Csr {
    let a = Generator::Poisson(5).sparse().unwrap();
    let diagonal = |i: usize| spring + (a.span(i).len() - 1) as f64;
    Csr::from_rows(a.rows(), a.rows(), |i, row| {
        row.extend(a.entries(i).map(|(j, value)| (j as u32, if i == j { diagonal(i) } else { value })))
    })
    .unwrap()
}

fn single_factors_give_way_where_they_cannot_converge(backend: &Backend) {
    let single = |a: Csr| {
        let mut solver = Solver::analyse(backend, a, Options::default()).unwrap();
        solver.precision(Precision::Single);
        solver
    };
    for (spring, is_single) in [(1e-2, true), (1e-9, false)] {
        let mut solver = single(floating(spring));
        assert_eq!(solver.factor().unwrap().is_single, is_single);
        // Neither load is in the range of single precision.
        for load in [1e-200, 1e200] {
            let x = solver.solve(&Dense::from_column(vec![load; 125])).unwrap().x;
            assert!(x.values().iter().all(|x| (x * spring / load - 1.0).abs() < 1e-5));
        }
    }
    let mut solver = single(floating(1e-2));
    assert!(
        solver.factor().unwrap().is_single && solver.refactor(floating(2e-2).values()).unwrap().is_single
    );
    assert!(
        matches!(solver.refactor(floating(0.0).values()), Err(Error::Singular(found)) if found.rank == 124)
    );
}

fn singular_complex_systems_get_their_rank(backend: &Backend) {
    let (real, turn) = (floating(0.0), |i: usize| Complex::new(1.0 + (i % 3) as f64, (i % 5) as f64));
    let entry = |i: usize, (j, value): (usize, f64)| (j as u32, turn(i) * turn(j + 1) * value);
    let a =
        Csr::from_rows(125, 125, |i, row| row.extend(real.entries(i).map(|found| entry(i, found)))).unwrap();
    let mut solver = Solver::analyse(backend, a.clone(), Options::default()).unwrap();
    solver.on_singular(OnSingular::Allow);
    assert_eq!(solver.factor().unwrap().rank, 124);
    assert_eq!(solver.log_determinant().unwrap().log, f64::NEG_INFINITY);
    assert!(norm_inf(&a.multiply(solver.null_space().unwrap().values())) < 1e-11);
    for transpose in [Transpose::No, Transpose::Yes, Transpose::Conjugate] {
        let a = oriented(&a, transpose);
        let b = Dense::from_column(a.multiply(&Vec::from_iter((0..125).map(turn))));
        let x = solver.solve_transposed(&b, transpose).unwrap().x;
        assert!(componentwise_error(&a, x.values(), b.values()) <= 1e-14);
        assert!(solver.solve_transposed(&Dense::from_column(vec![Complex::ONE; 125]), transpose).is_err());
    }
}

fn a_complement_needs_a_regular_block(backend: &Backend) {
    let complement =
        |a: &Csr, kept: &[u32]| Schur::analyse(backend, a, kept, Options::default())?.complement();
    // Holding one node makes the rest regular, and nothing resists a motion of that one.
    assert!(complement(&floating(0.0), &[7]).unwrap().matrix[(0, 0)].abs() < 1e-13);
    let a = Csr::from_entries(3, 3, vec![(0, 0, 1.0), (0, 2, 1.0), (2, 0, 1.0), (1, 1, 1.0)]).unwrap();
    assert!(matches!(complement(&a, &[0]), Err(Error::Singular(found)) if found.free_unknowns == [2]));
    for kept in [&[][..], &[1, 1], &[3]] {
        assert!(matches!(complement(&a, kept), Err(Error::Input(_))), "{kept:?}");
    }
}

/// Full, and as [`matrix`] has it but for the last unknown, which is a copy of another if `is_repeated`.
fn with_a_repeat<T: Scalar>(seed: u64, form: Form, is_repeated: bool) -> Csr<T> {
    let random = &mut Rng::with_seed(seed);
    let n = random.usize(3..9);
    let (a, twin) = (matrix::<T>(random, n, form), random.usize(..n - 1));
    let source = |i: usize| if i + 1 == n && is_repeated { twin } else { i };
    let shift = |i: usize, j: usize| T::from_real(if i == j { 0.7 + 0.1 * (seed as f64).sin() } else { 0.0 });
    let entry = |i: usize, j: usize| a.get(source(i), source(j)) + shift(source(i), source(j));
    Csr::from_rows(n, n, |i, row| row.extend((0..n).map(|j| (j as u32, entry(i, j))))).unwrap()
}

/// The null vector is then at right angles to half of all vectors of signs.
fn a_repeated_row_and_column_is_singular(backend: &Backend) {
    fn assert_singular<T: Scalar>(backend: &Backend, seed: u64, form: Form) {
        let (regular, singular) = (with_a_repeat::<T>(seed, form, false), with_a_repeat(seed, form, true));
        let mut fresh = Solver::analyse(backend, singular.clone(), Options::default()).unwrap();
        fresh.on_singular(OnSingular::Allow);
        assert_eq!(fresh.factor().unwrap().rank, singular.rows() - 1, "{seed}, {form:?}");
        let mut reused = Solver::analyse(backend, regular, Options::default()).unwrap();
        reused.factor().unwrap();
        assert!(matches!(reused.refactor(singular.values()), Err(Error::Singular(_))), "{seed}, {form:?}");
    }
    for seed in 0..if matches!(backend, Backend::Cpu) { 300 } else { 8 } {
        for form in [Form::Definite, Form::Indefinite, Form::General] {
            assert_singular::<f64>(backend, seed, form);
            assert_singular::<Complex>(backend, seed, form);
        }
    }
}

fn a_complex_pattern_is_analysed_before_its_values(backend: &Backend) {
    let values = [(2.0, 1.0), (1.0, 0.0), (0.0, 3.0), (4.0, -1.0)].map(|(re, im)| Complex::new(re, im));
    let blank = Csr::from_rows(2, 2, |_, row| row.extend([(0, Complex::ZERO), (1, Complex::ZERO)])).unwrap();
    let mut solver = Solver::analyse(backend, blank, Options::default()).unwrap();
    assert_eq!(solver.refactor(&values).unwrap().inertia, None);
    let found = solver.log_determinant().unwrap();
    assert!((found.sign * found.log.exp() - Complex::new(9.0, -1.0)).norm() < 1e-14, "{found:?}");
}
