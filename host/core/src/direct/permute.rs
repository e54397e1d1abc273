//! Between the user's vectors and those of a substitution on the host, which are scaled, by variable, and have `width`
//! neighbouring columns.

use hotloop_device::Scalar as _;
use rayon::prelude::*;

use super::problem::Problem;
use crate::Result;
use crate::accuracy::nearest_power_of_two;
use crate::matrix::{FactorScalar, norm_inf_of, zeroed};

/// The elements in one thread's task.
const CHUNK: usize = 1 << 12;

pub(super) struct Permutation<'a, F: FactorScalar> {
    problem: &'a Problem<F::Double>,
    transposed: bool,
    width: usize,
    /// What each column is divided by, since single precision has too little range for a residual.
    units: Vec<f64>,
}

impl<'a, F: FactorScalar> Permutation<'a, F> {
    /// For these `columns`, which lie one after another, and are at most `width`.
    pub fn new(
        problem: &'a Problem<F::Double>,
        transposed: bool,
        columns: &[F::Double],
        width: usize,
    ) -> Self {
        let scales = problem.scaling.around_solve(transposed).0;
        let unit = |b: &[F::Double]| {
            if F::IS_SINGLE {
                nearest_power_of_two(norm_inf_of(b.len(), |i| b[i].abs() * scales[i]))
            } else {
                1.0
            }
        };
        Self { problem, transposed, width, units: columns.chunks(problem.order()).map(unit).collect() }
    }

    pub fn loads(&self, columns: &[F::Double]) -> Result<Vec<F>> {
        let Self { problem, transposed, width, ref units } = *self;
        let (order, scales) = (problem.order(), problem.scaling.around_solve(transposed).0);
        let rows = if transposed { &problem.tree.order } else { &problem.variable_rows };
        let mut loads: Vec<F> = zeroed(order * width)?;
        loads.par_chunks_mut(width).with_min_len(CHUNK / width).zip(rows).for_each(|(to, &i)| {
            for (c, (to, &unit)) in to.iter_mut().zip(units).enumerate() {
                *to = F::from_double(columns[i as usize + c * order] * scales[i as usize] / unit)
                    .mirror(problem.is_hermitian() && transposed);
            }
        });
        Ok(loads)
    }

    pub fn store(&self, solved: &[F], columns: &mut [F::Double]) {
        let Self { problem, transposed, width, ref units } = *self;
        let scales = problem.scaling.around_solve(transposed).1;
        let variables = if transposed { &problem.row_variables } else { &problem.column_variables };
        for (c, (column, &unit)) in columns.chunks_mut(problem.order()).zip(units).enumerate() {
            column.par_iter_mut().with_min_len(CHUNK).zip(scales).zip(variables).for_each(
                |((x, &scale), &v)| {
                    *x = solved[v as usize * width + c]
                        .mirror(problem.is_hermitian() && !transposed)
                        .to_double()
                        * unit
                        * scale
                },
            );
        }
    }
}
