//! `hotloop schur --check`
//!
//! With the kept unknowns last the matrix is `[A B; C D]`. For random vectors `v`, another solver finds `x` from
//! `A x = -B v`, and `C x + D v` must be the complement times `v`.

use crate::check::direct_reference;
use crate::report::Report;
use hotloop_core::direct::{Complement, Kind, Options, Solver};
use hotloop_core::matrix::{Csr, Dense, LinearMap, Scalar};
use hotloop_core::{Backend, Result};

use crate::cli::factored::{AGREEMENT, NOT_CHECKED};

const PROBES: usize = 2;

/// Reports the difference in the worst row, as a share of that row's terms, and a failure if it is too large.
pub fn compare<T: Scalar>(
    a: &Csr<T>,
    kept: &[u32],
    complement: &Complement<T>,
    backend: &Backend,
    report: &mut Report,
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let probes = Dense::from_fn(kept.len(), PROBES, |_, _| T::from_real(random.f64() - 0.5));
    let is_on_gpu = matches!(backend, Backend::Gpu(_));
    let solve = |block: Csr<T>, b: &Dense<T>| {
        if !is_on_gpu {
            return Ok(direct_reference(&block, b, complement.summary.kind == Kind::Cholesky));
        }
        let mut solver = Solver::analyse(&Backend::Cpu, block, Options::default())?;
        solver.factor()?;
        solver.solve(b).map(|solution| Some(solution.x))
    };
    let Some(whole) = extend(a, kept, &probes, solve)? else {
        report.note(NOT_CHECKED);
        return Ok(());
    };

    let mut difference = 0f64;
    for c in 0..PROBES {
        let add = |(sum, size): (T, f64), term: T| (sum + term, size + term.abs());
        let products = complement
            .matrix
            .fold_rows(|_| (T::ZERO, 0.0), |sums, j, value| add(sums, value * probes[(j, c)]));
        for (product, &i) in products.into_iter().zip(kept) {
            let terms = a.entries(i as usize).map(|(j, value)| -(value * whole[(j, c)]));
            let (gap, size) = terms.fold(product, add);
            // A NaN becomes infinite.
            difference = difference.max((gap.abs() / size.max(f64::MIN_POSITIVE)).min(f64::INFINITY));
        }
    }
    let name = if is_on_gpu { "cpu" } else { "reference" };
    report.fact(&format!("difference_from_{name}"), difference);
    if difference > (10.0 * complement.summary.condition * f64::EPSILON).max(AGREEMENT) {
        report.failure = Some(format!(
            "the {name} solver's products differ from the complement's by {difference:.1e} of their terms"
        ));
    }
    Ok(())
}

/// Vectors with the `probes` at the kept unknowns, and elsewhere what makes the eliminated equations zero. `None` if
/// `solve` gives that.
fn extend<T: Scalar>(
    a: &Csr<T>,
    kept: &[u32],
    probes: &Dense<T>,
    solve: impl FnOnce(Csr<T>, &Dense<T>) -> Result<Option<Dense<T>>>,
) -> Result<Option<Dense<T>>> {
    let (mut whole, mut is_kept) = (Dense::from_fn(a.rows(), PROBES, |_, _| T::ZERO), vec![false; a.rows()]);
    for (k, &i) in kept.iter().enumerate() {
        is_kept[i as usize] = true;
        (0..PROBES).for_each(|c| whole[(i as usize, c)] = probes[(k, c)]);
    }
    let eliminated = Vec::from_iter((0..a.rows()).filter(|&i| !is_kept[i]));
    if eliminated.is_empty() {
        return Ok(Some(whole));
    }
    let (order, mut places) = (eliminated.len(), vec![0; a.rows()]);
    eliminated.iter().zip(0..).for_each(|(&i, place)| places[i] = place);
    let block = Csr::from_rows(order, order, |i, row| {
        row.extend(
            a.entries(eliminated[i]).filter(|&(j, _)| !is_kept[j]).map(|(j, value)| (places[j], value)),
        );
    })?;
    let load = |i: usize, c| a.entries(eliminated[i]).map(|(j, value)| -(value * whole[(j, c)])).sum();
    let Some(x) = solve(block, &Dense::from_fn(order, PROBES, load))? else { return Ok(None) };
    for (k, &i) in eliminated.iter().enumerate() {
        (0..PROBES).for_each(|c| whole[(i, c)] = x[(k, c)]);
    }
    Ok(Some(whole))
}
