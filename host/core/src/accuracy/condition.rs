//! The estimate of an inverse's norm, and the proof that factors are good enough to refine with.
//!
//! Hager (1984), "Condition estimates", SIAM J. Sci. Stat. Comput. 5; and Higham (1988), "FORTRAN codes for estimating
//! the one-norm of a real or complex matrix, with applications to condition estimation", ACM Trans. Math. Softw. 14.

use hotloop_device::refinement::{blurred, random_element, sign};
use rayon::prelude::*;

use super::null::VANISHED;
use super::{Inverse, Scaling, norm_over};
use crate::Result;
use crate::matrix::{Dense, LinearMap, Scalar};

const MOST_CLIMBS: usize = 4;
/// A row that is less than this much larger is not worth a climb.
const WORTHWHILE: f64 = 1.5;
/// What each step of refinement must leave of the error, at most.
const LEAST_GAIN: f64 = 0.1;
/// Signs alone can lack any part along a null vector: that of two equal rows, half the time. So the first solve takes them
/// [`blurred`]: random ones by much, and those of an earlier estimate, which may be all that it takes, by little.
const BLURS: [f64; 2] = [0.5, 1.0 / 64.0];
const CHUNK: usize = 1 << 12;

/// A step of refinement on `A x = 0`, which shares a solve with the estimate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contraction {
    None,
    /// From a random `x` of size one.
    First,
    Next,
}

/// What a solve with the scaled matrix makes of the signs.
pub(crate) struct Response {
    /// The largest element, and where it is.
    pub peak: f64,
    pub peak_row: usize,
    /// The element asked for.
    pub at_row: f64,
    /// The size of `x` after the [`Contraction`].
    pub rest: f64,
}

/// Solves with factors, on the processor that keeps a vector of signs for them.
pub(crate) trait Probes {
    /// Keeps the signs of this row of the inverse, or random ones.
    fn take_signs(&mut self, row: Option<usize>) -> Result<()>;

    fn respond(&mut self, row: usize, blur: f64, contraction: Contraction) -> Result<Response>;
}

/// How far refinement must shrink a random error, gaining a digit with every step. If it does, the matrix has an
/// inverse, and the same inertia as the factors.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    None,
    Usual,
    /// For factors in single precision, where no condition marks a singular matrix.
    Thorough,
}

/// A lower bound for `|(R A C)^-1|` in the infinity norm. Infinite if a solve overflows.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub norm: f64,
    /// Whether a [`Proof`] was asked for, and found.
    pub is_proven: bool,
    /// The row whose signs the probes keep, and its sum when they took them.
    row: usize,
    row_sum: f64,
}

impl Estimate {
    /// By Hager's method, which climbs toward the row with the largest sum. With the estimate for `earlier` values, whose
    /// signs the probes still keep, one solve shows whether that row is still the one.
    pub fn of(probes: &mut dyn Probes, earlier: Option<Self>, proof: Proof) -> Result<Self> {
        let mut estimate =
            earlier.unwrap_or(Self { norm: 0.0, is_proven: false, row: 0, row_sum: f64::INFINITY });
        (estimate.norm, estimate.is_proven) = (0.0, false);
        if earlier.is_none() {
            probes.take_signs(None)?;
        }
        let mut contraction = if proof == Proof::None { Contraction::None } else { Contraction::First };
        let (mut rest, mut climbs, mut has_new_signs) = (1.0, 0, false);
        let mut blur = BLURS[usize::from(earlier.is_some())];
        loop {
            let response = probes.respond(estimate.row, std::mem::take(&mut blur), contraction)?;
            if !response.peak.is_finite() {
                return Ok(Self { norm: f64::INFINITY, is_proven: false, ..estimate });
            }
            estimate.norm = estimate.norm.max(response.peak).max(response.at_row);
            if has_new_signs {
                estimate.row_sum = response.at_row;
            }
            if contraction != Contraction::None {
                estimate.is_proven =
                    response.rest < if proof == Proof::Thorough { VANISHED * VANISHED } else { VANISHED };
                let gains = response.rest <= LEAST_GAIN * std::mem::replace(&mut rest, response.rest);
                contraction =
                    if gains && !estimate.is_proven { Contraction::Next } else { Contraction::None };
            }
            let is_on_top =
                response.peak <= WORTHWHILE * response.at_row && response.at_row >= estimate.row_sum / 2.0;
            has_new_signs = !is_on_top && climbs < MOST_CLIMBS && response.peak > 0.0;
            if has_new_signs {
                (estimate.row, climbs) = (response.peak_row, climbs + 1);
                probes.take_signs(Some(estimate.row))?;
            } else if contraction == Contraction::None {
                return Ok(estimate);
            }
        }
    }
}

/// Probes with their vectors on the host. The factors may be anywhere.
pub(crate) struct HostProbes<'a, T, A> {
    pub a: &'a A,
    pub scaling: &'a Scaling,
    pub inverse: &'a mut dyn Inverse<T>,
    pub signs: &'a mut Vec<T>,
    /// The `x` of the contraction.
    pub rest: Vec<T>,
}

impl<T: Scalar, A: LinearMap<T>> Probes for HostProbes<'_, T, A> {
    fn take_signs(&mut self, row: Option<usize>) -> Result<()> {
        let (order, scales) = (self.scaling.rows.len(), &self.scaling.columns);
        let mut block = Dense::from_fn(order, 1, |i, _| match row {
            Some(row) => T::one_if(i == row) / scales[i],
            None => T::from_real(random_element(!i)),
        });
        if row.is_some() {
            self.inverse.apply(&mut block, true)?;
        }
        *self.signs = block.into_values();
        self.signs.par_iter_mut().with_min_len(CHUNK).for_each(|element| *element = sign(*element).conj());
        Ok(())
    }

    fn respond(&mut self, row: usize, blur: f64, contraction: Contraction) -> Result<Response> {
        let (Scaling { rows, columns, .. }, order) = (self.scaling, self.signs.len());
        if contraction == Contraction::First {
            let element = |i: usize| T::from_real(random_element(i) * columns[i]);
            self.rest = (0..order).into_par_iter().with_min_len(CHUNK).map(element).collect();
        }
        let count = if contraction == Contraction::None { 1 } else { 2 };
        let mut loads = Vec::with_capacity(count * order);
        let load = |i: usize| blurred(self.signs[i], i, blur) / rows[i].abs();
        loads.par_extend((0..order).into_par_iter().with_min_len(CHUNK).map(load));
        if count == 2 {
            loads.extend(self.a.multiply(&self.rest));
        }
        let mut block = Dense::new(order, count, loads)?;
        self.inverse.apply(&mut block, false)?;
        let (solution, steps) = block.values().split_at(order);
        self.rest.par_iter_mut().with_min_len(CHUNK).zip(steps).for_each(|(x, &step)| *x -= step);
        let size = |i: usize| solution.get(i).map_or(0.0, |x| (x.abs() / columns[i]).abs());
        let largest = (0..order).into_par_iter().with_min_len(CHUNK).map(|i| (size(i).to_bits(), i)).max();
        let peak_row = largest.map_or(0, |largest| largest.1);
        Ok(Response {
            peak: size(peak_row),
            peak_row,
            at_row: size(row),
            rest: norm_over(&self.rest, columns),
        })
    }
}
