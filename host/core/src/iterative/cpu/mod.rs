//! The solvers' operations on the CPU. Sums go by fixed chunks, so no result depends on the number of threads.

mod hierarchy;

use std::array::from_fn;
use std::ops::{Deref, Range};
use std::sync::Arc;

use hotloop_device::Plain;
use hotloop_device::sparse::scalars::{norm_term, status};
use rayon::prelude::*;

pub use self::hierarchy::invert_in_place;
use super::kernels::{
    Batches, DirectionUpdate, Interpolation, Kernels, Local, NormSums, Purpose, Recurrence, Register,
    Relaxation, ResidualUpdate, Scalars, Sparse,
};
use super::pattern::Pattern;
use crate::Result;
use crate::matrix::Csr;

/// Elements in a task. The passes over one chunk find it in the cache.
const CHUNK: usize = 4096;

/// Fewer tasks than this are over before other threads would have woken.
const FEWEST_SHARED_TASKS: usize = 6;

/// A pattern, and its rows that products with vectors leave out, in ascending order.
pub struct Layout {
    pattern: Arc<Pattern>,
    left_out: Vec<usize>,
}

impl Deref for Layout {
    type Target = Pattern;

    fn deref(&self) -> &Pattern {
        &self.pattern
    }
}

#[derive(Default)]
pub struct CpuKernels {
    scalars: Scalars,
    is_iterating: bool,
}

impl CpuKernels {
    fn is_halted(&self) -> bool {
        self.is_iterating && self.scalars.monitor.status != status::RUNNING
    }
}

/// Runs the tasks, and adds their sums in order.
fn run<T: Send, const N: usize>(
    tasks: impl Iterator<Item = T>,
    task: impl Fn(T) -> [f64; N] + Sync,
) -> [f64; N] {
    let tasks: Vec<_> = tasks.collect();
    let add = |a: [f64; N], b: [f64; N]| from_fn(|k| a[k] + b[k]);
    if tasks.len() < FEWEST_SHARED_TASKS {
        return tasks.into_iter().map(task).fold([0.0; N], add);
    }
    tasks.into_par_iter().map(&task).collect::<Vec<_>>().into_iter().fold([0.0; N], add)
}

fn ranges(length: usize, chunk: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(chunk).map(move |start| start..length.min(start + chunk))
}

/// Each chunk of `vector`, and where it lies.
fn chunks(vector: &mut [f64], chunk: usize) -> impl Iterator<Item = (Range<usize>, &mut [f64])> {
    ranges(vector.len(), chunk).zip(vector.chunks_mut(chunk))
}

/// The chunks of a vector that may be absent, without end.
fn optional_chunks(vector: Option<&mut Vec<f64>>) -> impl Iterator<Item = Option<&mut [f64]>> {
    let present = vector.into_iter().flat_map(|vector| vector.chunks_mut(CHUNK)).map(Some);
    present.chain(std::iter::repeat_with(|| None))
}

/// The sum of `term` over two slices, in eight strands so that it is vectorised.
fn sum(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let strands = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| from_fn(|k| sums[k] + term(a[k], b[k])));
    strands.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}

/// `y = update(y, x)` element by element, if there is an `x`.
fn combine(y: &mut [f64], x: Option<&Vec<f64>>, at: &Range<usize>, update: impl Fn(f64, f64) -> f64) {
    if let Some(x) = x {
        y.iter_mut().zip(&x[at.clone()]).for_each(|(y, &x)| *y = update(*y, x));
    }
}

/// The product of the first `N` entries with `x`, unrolled.
#[inline(always)]
fn short_product<const N: usize>(columns: &[u32], values: &[f64], x: &[f64]) -> f64 {
    let (columns, values) = (&columns[..N], &values[..N]);
    (1..N).fold(values[0] * x[columns[0] as usize], |sum, k| sum + values[k] * x[columns[k] as usize])
}

/// Rows that are left out give zero.
fn multiply_rows(a: &Sparse<CpuKernels>, x: &[f64], rows: &Range<usize>, y: &mut [f64]) {
    let (left_out, mut first) = (&a.layout.left_out, rows.start);
    let within =
        left_out[left_out.partition_point(|&i| i < rows.start)..].iter().take_while(|&&i| i < rows.end);
    for &end in within.chain([&rows.end]) {
        let (inner, rest) = y[first - rows.start..].split_at_mut(end - first);
        multiply_inner_rows(a, x, &(first..end), inner);
        rest.first_mut().into_iter().for_each(|y| *y = 0.0);
        first = end + 1;
    }
}

/// Rows go eight entries at a time, then by one jump to the rest: a loop over entries would spend more on
/// counting than on multiplying.
fn multiply_inner_rows(a: &Sparse<CpuKernels>, x: &[f64], rows: &Range<usize>, y: &mut [f64]) {
    let (columns, values) = (&a.layout.columns[..], &a.values[..a.layout.nnz()]);
    for (y, span) in y.iter_mut().zip(a.layout.offsets[rows.start..=rows.end].windows(2)) {
        let span = span[0] as usize..span[1] as usize;
        let ((eights, columns), (their_values, values)) =
            (columns[span.clone()].as_chunks::<8>(), values[span].as_chunks::<8>());
        let most = eights
            .iter()
            .zip(their_values)
            .fold(0.0, |sum, (columns, values)| sum + short_product::<8>(columns, values, x));
        *y = most
            + match columns.len() {
                0 => 0.0,
                1 => short_product::<1>(columns, values, x),
                2 => short_product::<2>(columns, values, x),
                3 => short_product::<3>(columns, values, x),
                4 => short_product::<4>(columns, values, x),
                5 => short_product::<5>(columns, values, x),
                6 => short_product::<6>(columns, values, x),
                _ => short_product::<7>(columns, values, x),
            };
    }
}

impl Kernels for CpuKernels {
    type Array<T: Plain> = Vec<T>;
    type Pattern = Arc<Pattern>;
    type Matrix = Sparse<Self>;
    type Recording = ();

    fn upload<T: Plain>(&self, values: &[T]) -> Result<Vec<T>> {
        crate::memory::ensure(size_of_val(values), "an array").map(|()| values.to_vec())
    }

    fn zeros(&self, length: usize) -> Result<Vec<f64>> {
        crate::matrix::zeroed(length)
    }

    fn length(vector: &Vec<f64>) -> usize {
        vector.len()
    }

    fn fill(&mut self, to: &mut Vec<f64>, value: f64) -> Result<()> {
        to.fill(value);
        Ok(())
    }

    fn write(&mut self, to: &mut Vec<f64>, start: usize, values: &[f64]) -> Result<()> {
        run(chunks(&mut to[start..][..values.len()], 16 * CHUNK), |(at, to)| {
            to.copy_from_slice(&values[at]);
            []
        });
        Ok(())
    }

    fn read(&mut self, to: &mut [f64], from: &Vec<f64>) -> Result<()> {
        to.copy_from_slice(from);
        Ok(())
    }

    fn matrix(&mut self, pattern: &Arc<Pattern>, _: Purpose) -> Result<Sparse<Self>> {
        self.sparse(pattern, None)
    }

    fn own_rows(pattern: &Arc<Pattern>) -> usize {
        pattern.rows()
    }

    fn scalars(&mut self) -> Result<Scalars> {
        Ok(self.scalars)
    }

    fn set_scalars(&mut self, scalars: Scalars) -> Result<()> {
        self.scalars = scalars;
        Ok(())
    }

    fn iterate(
        &mut self,
        recording: &mut Option<()>,
        batches: Batches,
        iteration: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<Scalars> {
        Self::iterate_within(self, |this| this, recording, batches, iteration)
    }

    fn measured(&mut self, _: &'static str, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        work(self)
    }

    fn relax(&mut self, step: Relaxation<Self>, y: &mut Vec<f64>) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        let Relaxation { product, b, weights, base, factor, .. } = step;
        run(chunks(y, product.map_or(CHUNK, |(a, _)| a.layout.band())), |(at, y)| {
            match product {
                Some((a, x)) => multiply_rows(a, x, &at, y),
                None => y.fill(0.0),
            }
            match b {
                Some(_) => combine(y, b, &at, |y, b| factor * (b - y)),
                None => y.iter_mut().for_each(|y| *y *= -factor),
            }
            combine(y, weights, &at, |y, weight| y * weight);
            combine(y, base, &at, |y, base| y + base);
            []
        });
        Ok(())
    }

    fn product(
        &mut self,
        a: &Sparse<Self>,
        x: &Vec<f64>,
        y: &mut Vec<f64>,
        other: &Vec<f64>,
        then: Recurrence,
    ) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        let scale = self.scalars[Register::SCALE];
        let sums = run(chunks(y, a.layout.band()), |(at, y)| {
            multiply_rows(a, x, &at, y);
            [sum(y, &other[at], |y, other| scale * y * other), sum(y, y, |y, _| (scale * y).powi(2))]
        });
        self.scalars.absorb(sums, then);
        Ok(())
    }

    fn update_direction(&mut self, step: DirectionUpdate<Vec<f64>>) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        let DirectionUpdate { x_and_alpha, p, weights, z, beta, omega_and_v } = step;
        let ((x, alpha), (omega, v)) = (x_and_alpha.unzip(), omega_and_v.unzip());
        let [alpha, beta, omega] =
            [alpha, Some(beta), omega].map(|at| self.scalars[at.unwrap_or(Register::ZERO)]);
        run(chunks(p, CHUNK).zip(optional_chunks(x)), |((at, p), x)| {
            if let Some(x) = x {
                x.iter_mut().zip(&*p).for_each(|(x, p)| *x += alpha * p);
            }
            combine(p, v, &at, |p, v| p - omega * v);
            match weights {
                Some(weights) => {
                    let preconditioned = z[at.clone()].iter().zip(&weights[at]).map(|(z, weight)| weight * z);
                    p.iter_mut().zip(preconditioned).for_each(|(p, z)| *p = z + beta * *p);
                }
                None => combine(p, Some(z), &at, |p, z| z + beta * p),
            }
            []
        });
        Ok(())
    }

    fn update_residual(&mut self, step: ResidualUpdate<Vec<f64>>, then: Recurrence) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        let ResidualUpdate { r, step, v, x_and_d, inverse_diagonal: weights, other } = step;
        let (step, scale, row_scale) =
            (self.scalars[step], self.scalars[Register::SCALE], self.scalars.monitor.row_scale);
        let (x, d) = x_and_d.unzip();
        let sums = run(chunks(r, CHUNK).zip(optional_chunks(x)), |((at, r), x)| {
            combine(r, Some(v), &at, |r, v| r - step * v);
            if let Some(x) = x {
                combine(x, d, &at, |x, d| x + step * d);
            }
            let norm_terms = sum(r, &weights[at.clone()], |r, weight| norm_term(r, weight, row_scale));
            let dot = match other {
                Some(other) => sum(r, &other[at], |r, other| scale * r * other),
                None => sum(r, &weights[at], |r, weight| scale * r * (weight * r)),
            };
            [dot, sum(r, r, |r, _| (scale * r).powi(2)), norm_terms]
        });
        self.scalars.absorb(sums, then);
        Ok(())
    }

    fn dot(&mut self, r: &Vec<f64>, u: &Vec<f64>, then: Recurrence) -> Result<()> {
        if !self.is_halted() {
            let scale = self.scalars[Register::SCALE];
            let chunk = |at: Range<usize>| [sum(&r[at.clone()], &u[at], |r, u| scale * r * u)];
            self.scalars.absorb(run(ranges(r.len(), CHUNK), chunk), then);
        }
        Ok(())
    }

    fn sum_norms(&mut self, [x, b, r]: [&Vec<f64>; 3], y: Option<&Vec<f64>>, scale: f64) -> Result<NormSums> {
        let terms = |i: usize| NormSums::terms(x[i], b[i], r[i], y.map_or(0.0, |y| y[i]), scale);
        let chunk = |at: Range<usize>| at.map(terms).fold([0.0; 6], |a, b| from_fn(|k| a[k] + b[k]));
        Ok(NormSums::named(run(ranges(r.len(), CHUNK), chunk)))
    }

    fn invert_diagonal(&mut self, a: &Sparse<Self>, inverses: &mut Vec<f64>) -> Result<()> {
        self.scalars.absorb(hierarchy::invert_diagonal(a, inverses), Recurrence::EMPTY);
        Ok(())
    }

    fn weigh(&mut self, a: &Sparse<Self>, inverses: &Vec<f64>, weights: &mut Vec<f64>) -> Result<()> {
        hierarchy::weigh(a, inverses, weights);
        Ok(())
    }

    fn interpolate(
        &mut self,
        a: &Sparse<Self>,
        inverses: &Vec<f64>,
        plan: (&Interpolation<Vec<u8>>, f64),
        p: &mut Sparse<Self>,
    ) -> Result<()> {
        hierarchy::interpolate(a, inverses, plan, p);
        Ok(())
    }

    fn jacobi_matrix(
        &mut self,
        a: &Sparse<Self>,
        weights: &Vec<f64>,
        damping: f64,
        s: &mut Sparse<Self>,
    ) -> Result<()> {
        hierarchy::jacobi_matrix(a, weights, damping, s);
        Ok(())
    }

    fn invert(&mut self, a: &Sparse<Self>, inverse: &mut Sparse<Self>) -> Result<()> {
        hierarchy::invert(a, &mut inverse.values);
        Ok(())
    }
}

impl Local for CpuKernels {
    type Layout = Layout;

    const HOST_SETUP_ITERATIONS: f64 = 25.0;
    const RENUMBERING_ITERATIONS: u32 = 0;

    fn sibling(&self) -> Result<Self> {
        Ok(Self::default())
    }

    fn place(&self, pattern: &Arc<Pattern>) -> Result<Arc<Pattern>> {
        Ok(pattern.clone())
    }

    fn place_pattern_of(&self, a: &Csr) -> Result<Arc<Pattern>> {
        crate::memory::ensure(4 * (a.nnz() + a.rows()), "the matrix's pattern")
            .map(|()| Arc::new(Pattern::of(a)))
    }

    fn fetch<T: Plain>(&self, array: &Vec<T>) -> Result<Vec<T>> {
        self.upload(array)
    }

    fn fetch_matrix(&self, Sparse { layout, values }: &Sparse<Self>) -> Result<Csr> {
        Csr::new(layout.cols, self.fetch(&layout.offsets)?, self.fetch(&layout.columns)?, self.fetch(values)?)
    }

    fn sparse(&mut self, pattern: &Arc<Pattern>, width: Option<usize>) -> Result<Sparse<Self>> {
        let left_out = width.map(|width| pattern.rows_reaching(width)).unwrap_or_default();
        Ok(Sparse {
            layout: Layout { pattern: pattern.clone(), left_out },
            values: self.zeros(pattern.nnz())?,
        })
    }

    fn copy(&mut self, to: &mut Vec<f64>, from: &Vec<f64>) -> Result<()> {
        self.write(to, 0, from)
    }

    fn gather(
        &mut self,
        sources: &Vec<u32>,
        from: &Vec<f64>,
        (used, fold): (usize, usize),
        to: &mut Vec<f64>,
    ) -> Result<()> {
        run(chunks(to, 4 * CHUNK), |(at, to)| {
            for (to, source) in to.iter_mut().zip(sources[at].iter().map(|&source| source as usize)) {
                *to = from[if source < used { source } else { source - fold }];
            }
            []
        });
        Ok(())
    }

    fn multiply_matrices(&mut self, a: &Sparse<Self>, b: &Sparse<Self>, c: &mut Sparse<Self>) -> Result<()> {
        hierarchy::multiply_matrices(a, b, c);
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn iterate_within<W>(
        whole: &mut W,
        part: fn(&mut W) -> &mut Self,
        _: &mut Option<()>,
        Batches { count, iterations_each }: Batches,
        iteration: &mut dyn FnMut(&mut W) -> Result<()>,
    ) -> Result<Scalars> {
        part(whole).is_iterating = true;
        let result = (0..count * iterations_each).try_for_each(|_| iteration(whole));
        part(whole).is_iterating = false;
        result.map(|()| part(whole).scalars)
    }
}
