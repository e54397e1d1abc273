//! Verified solutions of dense systems.

use std::borrow::Cow;

use rayon::prelude::*;

use super::{Extent, Lu};
use crate::accuracy::{self, Inverse, Scaling, Solution, nearest_power_of_two};
use crate::matrix::{Dense, LinearMap, norm_inf};
use crate::{Backend, Result};

/// A dense matrix that has been scaled, factored and found not to be singular.
pub struct Solver<'a> {
    matrix: &'a Dense,
    scaling: Scaling,
    lu: Lu,
    condition: f64,
}

impl<'a> Solver<'a> {
    pub fn new(backend: &Backend, matrix: &'a Dense) -> Result<Self> {
        accuracy::check_square(matrix.rows(), matrix.cols())?;
        accuracy::check_finite(matrix.values(), "the matrix")?;
        let (scaling, scaled) = equilibrate(matrix)?;
        let mut lu = Lu::factor_in(backend, Cow::Owned(scaled), Extent::whole(matrix.rows()))?;
        let condition =
            accuracy::judge(matrix, &scaling, || None, &mut Unscaled { lu: &mut lu, scaling: &scaling })?;
        Ok(Self { matrix, scaling, lu, condition })
    }

    /// An estimate, in the infinity norm, for the scaled matrix.
    pub fn condition(&self) -> f64 {
        self.condition
    }

    /// Solves for each column of `b`, with refinement.
    pub fn solve(&mut self, b: &Dense) -> Result<Solution> {
        accuracy::check_right_hand_sides(b, self.matrix.rows())?;
        accuracy::refine(
            self.matrix,
            &self.scaling,
            &mut Unscaled { lu: &mut self.lu, scaling: &self.scaling },
            b,
        )
    }
}

/// Brings the largest entry of each row, and then of each column, near one.
fn equilibrate(matrix: &Dense) -> Result<(Scaling, Dense)> {
    let peaks = matrix.fold_rows(|_| 0.0, |peak: f64, _, value| peak.max(value.abs()));
    let rows: Vec<f64> = peaks.into_iter().map(|peak| nearest_power_of_two(1.0 / peak)).collect();
    let mut scaled = Dense::try_zeros(matrix.rows(), matrix.cols())?;
    let scale_column = |(j, column): (usize, &mut [f64])| {
        column
            .iter_mut()
            .zip(matrix.column(j))
            .zip(&rows)
            .for_each(|((to, value), scale)| *to = value * scale);
        let scale = nearest_power_of_two(1.0 / norm_inf(column));
        column.iter_mut().for_each(|value| *value *= scale);
        scale
    };
    let columns =
        scaled.values_mut().par_chunks_mut(matrix.rows().max(1)).enumerate().map(scale_column).collect();
    Ok((Scaling::new(rows, columns), scaled))
}

/// The inverse of `A`, from the factors of `R A C`.
struct Unscaled<'a> {
    lu: &'a mut Lu,
    scaling: &'a Scaling,
}

impl Inverse for Unscaled<'_> {
    fn apply(&mut self, block: &mut Dense, transposed: bool) -> Result<()> {
        let scale = |block: &mut Dense, scales: &[f64]| {
            block
                .values_mut()
                .iter_mut()
                .zip(scales.iter().cycle())
                .for_each(|(value, scale)| *value *= scale);
        };
        let (before, after) = self.scaling.around_solve(transposed);
        scale(block, before);
        self.lu.solve(block, transposed)?;
        scale(block, after);
        Ok(())
    }
}
