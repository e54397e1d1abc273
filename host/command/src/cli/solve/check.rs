//! `hotloop solve --check`

use std::borrow::Cow;

use crate::check::direct_reference;
use hotloop_core::direct::{Kind, Solver, Summary, Transpose};
use hotloop_core::matrix::{Csr, Dense, Scalar};
use hotloop_core::{Backend, Error, Result};

use crate::cli::factored::Second;

/// The matrix that a solve is with.
pub fn oriented<T: Scalar>(a: &Csr<T>, transpose: Transpose) -> Cow<'_, Csr<T>> {
    if transpose == Transpose::No {
        return Cow::Borrowed(a);
    }
    let mut a = a.transpose();
    a.values_mut().iter_mut().for_each(|value| *value = value.mirror(transpose == Transpose::Conjugate));
    Cow::Owned(a)
}

/// Solves again, by other code. The free unknowns and dependent rows of `summary` are those of the [`oriented`] matrix.
pub fn second<T: Scalar>(
    solver: &mut Solver<T>,
    backend: &Backend,
    summary: &Summary,
    transpose: Transpose,
    (b, x): (&Dense<T>, &Dense<T>),
) -> Result<Second<T>> {
    let Summary { free_unknowns, dependent_rows, .. } = summary;
    if let Backend::Gpu(_) = backend {
        solver.move_to(&Backend::Cpu);
        let on_cpu = solver.factor()?;
        if (on_cpu.rank, on_cpu.inertia) != (summary.rank, summary.inertia) {
            return Err(Error::Numerical("the CPU finds another rank or inertia".into()));
        }
        if free_unknowns.is_empty() {
            return solver.solve_transposed(b, transpose).map(Second::OnCpu);
        }
    }
    // Each dependent equation gives way to one that holds a free unknown where x has it.
    let (a, mut b) = (oriented(solver.matrix(), transpose), b.clone());
    for (&i, &j) in dependent_rows.iter().zip(free_unknowns) {
        (0..b.cols()).for_each(|c| b[(i, c)] = x[(j, c)]);
    }
    let held = Csr::from_rows(a.rows(), a.cols(), |i, entries| match dependent_rows.binary_search(&i) {
        Ok(k) => entries.push((free_unknowns[k] as u32, T::ONE)),
        Err(_) => entries.extend(a.entries(i).map(|(j, value)| (j as u32, value))),
    })?;
    Ok(Second::Reference(direct_reference(&held, &b, summary.kind == Kind::Cholesky)))
}
