//! The rows of a product that read ghosts, on either processor.

use hotloop_device::halo::RelaxBorder;
use hotloop_device::{In, Kernel};
use rayon::prelude::*;

use crate::Result;
use crate::gpu::Buffer;
use crate::iterative::cpu::CpuKernels;
use crate::iterative::gpu::GpuKernels;
use crate::iterative::kernels::{Kernels, Local, Relaxation, Sparse, Vector};

pub struct Border<K: Kernels> {
    pub rows: K::Array<u32>,
    pub ghosts: Vector<K>,
    /// Two for each of [`BorderKernels::sum_parts`].
    pub sums: Vector<K>,
}

/// A [`Relaxation`] of the border rows. With `other` and a scale, it makes the sums of a product.
pub struct BorderStep<'a, K: Kernels> {
    pub x: &'a Vector<K>,
    pub terms: Relaxation<'a, K>,
    pub other: Option<(&'a Vector<K>, f64)>,
}

pub trait BorderKernels: Local {
    /// In how many parts the sums over so many border rows are kept.
    fn sum_parts(rows: usize) -> usize;
    /// Overwrites the border rows of `y`.
    fn relax_border(
        &mut self,
        a: &Sparse<Self>,
        border: &mut Border<Self>,
        step: BorderStep<Self>,
        y: &mut Vector<Self>,
    ) -> Result<()>;
}

impl BorderKernels for CpuKernels {
    fn sum_parts(_: usize) -> usize {
        1
    }

    fn relax_border(
        &mut self,
        a: &Sparse<Self>,
        Border { rows, ghosts, sums }: &mut Border<Self>,
        step: BorderStep<Self>,
        y: &mut Vec<f64>,
    ) -> Result<()> {
        let BorderStep { x, terms: Relaxation { b, weights, base, factor, .. }, other } = step;
        let element = |j: usize| if j < x.len() { x[j] } else { ghosts[j - x.len()] };
        let relax = |&row: &u32| {
            let term = |at: usize| a.values[at] * element(a.layout.columns[at] as usize);
            let sum = a.layout.span(row as usize).fold(0.0, |sum, at| sum + term(at));
            let or = |vector: Option<&Vec<f64>>, absent| vector.map_or(absent, |vector| vector[row as usize]);
            or(base, 0.0) + factor * or(weights, 1.0) * (or(b, 0.0) - sum)
        };
        let relaxed: Vec<f64> = rows.par_iter().with_min_len(4096).map(relax).collect();
        sums.fill(0.0);
        for (row, value) in rows.iter().map(|&row| row as usize).zip(relaxed) {
            y[row] = value;
            if let Some((other, scale)) = other {
                sums[0] += scale * value * other[row];
                sums[1] += (scale * value).powi(2);
            }
        }
        Ok(())
    }
}

impl BorderKernels for GpuKernels {
    fn sum_parts(rows: usize) -> usize {
        rows.div_ceil(RelaxBorder::THREADS)
    }

    fn relax_border(
        &mut self,
        a: &Sparse<Self>,
        border: &mut Border<Self>,
        BorderStep { x, terms, other }: BorderStep<Self>,
        y: &mut Buffer<f64>,
    ) -> Result<()> {
        let (other, scale) = other.unzip();
        let vectors = [terms.b, terms.weights, terms.base, other];
        assert!(vectors.iter().flatten().all(|vector| vector.len() == y.len()));
        assert!((a.layout.rows(), a.layout.cols) == (y.len(), x.len() + border.ghosts.len()));
        let [b, weights, base, other] = vectors.map(|vector| vector.map_or(In::empty(), Buffer::input));
        let step = RelaxBorder {
            rows: border.rows.input(),
            offsets: a.layout.offsets.input(),
            columns: a.layout.columns.input(),
            values: a.values.input(),
            x: x.input(),
            ghosts: border.ghosts.input(),
            b,
            weights,
            base,
            other,
            y: y.output(),
            sums: border.sums.output().cast(),
            factor: terms.factor,
            scale: scale.unwrap_or(0.0),
        };
        self.stream().launch_for(border.rows.len(), step)
    }
}
