//! The solvers' operations on a GPU. An iteration is recorded once as a graph, and its scalars stay on the card.

mod layout;
mod pattern;
mod queue;

use std::sync::Arc;

use hotloop_device::sparse::hierarchy::{
    DENSE_ORDER, HELD_ENTRIES, Interpolate, Invert, InvertDiagonal, JacobiMatrix, MOST_PASSES,
    MultiplyMatrices, Weigh,
};
use hotloop_device::sparse::products::{Product, Relax, RoundValues};
use hotloop_device::sparse::tiles::{MultiplyPieces, Tiles};
use hotloop_device::sparse::vectors::{Dot, Fill, Gather, SumNorms, UpdateDirection, UpdateResidual};
use hotloop_device::{In, Out, Plain};

use self::layout::Layout;
pub use self::pattern::{CardPattern, scan};
use self::queue::{Queue, Recording, Sums};
use super::kernels::{
    Batches, DirectionUpdate, Interpolation, Kernels, Local, NormSums, Purpose, Recurrence, Register,
    Relaxation, ResidualUpdate, RoundedValues, Scalars, Sparse,
};
use super::pattern::Pattern;
use crate::Result;
use crate::gpu::Buffer;
use crate::gpu::Stream;
use crate::matrix::Csr;
use crate::report::Cost;

/// One block runs a step of this many tiles, or rows if it has no matrix, faster than a launch of its own does.
const MOST_FUSED_TILES: usize = 72;
const MOST_FUSED_ROWS: usize = 3072;

type Vector = Buffer<f64>;

pub struct GpuKernels {
    queue: Queue,
    sums: Sums,
    /// The sums of the pieces of huge rows, long enough for every matrix so far.
    pieces: Vector,
    iterations_seen: u32,
}

impl GpuKernels {
    pub fn new(gpu: &Stream) -> Result<Self> {
        // Compiles the module now, so that no timed kernel waits for it.
        gpu.resident_blocks::<Relax>()?;
        Ok(Self {
            queue: Queue::new(gpu)?,
            sums: Sums::new(gpu)?,
            pieces: gpu.allocate(0)?,
            iterations_seen: 0,
        })
    }

    pub fn stream(&self) -> &Stream {
        &self.queue.gpu
    }

    /// Checks the shapes of a product, charges it, and sums the pieces of its huge rows.
    fn prepare(&mut self, a: &Sparse<Self>, x: &Vector, rows: usize) -> Result<()> {
        let (layout, tiling) = (&a.layout, a.layout.tiling());
        assert!((layout.rows(), tiling.width, layout.nnz()) == (rows, x.len(), a.values.len()));
        self.queue.charge(tiling.cost);
        let (pieces, columns, values) = (tiling.pieces(), layout.columns.input(), a.values.input());
        if pieces.is_empty() {
            return Ok(());
        }
        self.queue.release(&self.sums)?;
        let sums = self.pieces.output().slice(0..pieces.len());
        self.queue
            .gpu
            .launch_for(32 * pieces.len(), MultiplyPieces { pieces, columns, values, x: x.input(), sums })
    }

    /// Checks that the vectors given are `length` long, and charges a pass over each.
    fn pass(&mut self, length: usize, vectors: &[Option<&Vector>]) {
        assert!(vectors.iter().flatten().all(|vector| vector.len() == length));
        let elements = (length * vectors.iter().flatten().count()) as f64;
        self.queue.charge(Cost { bytes: 8.0 * elements, flops: elements });
    }

    /// Charges one reading or writing of each matrix in CSR form.
    fn sweep(&mut self, matrices: &[&Sparse<Self>]) {
        let bytes = matrices.iter().map(|a| 12 * a.layout.nnz() + 4 * a.layout.rows()).sum::<usize>();
        self.queue.charge(Cost { bytes: bytes as f64, flops: 0.0 });
    }

    fn record<W>(
        whole: &mut W,
        part: fn(&mut W) -> &mut Self,
        times: usize,
        iteration: &mut dyn FnMut(&mut W) -> Result<()>,
    ) -> Result<Recording> {
        part(whole).queue.start_recording();
        let graph = part(whole).stream().clone().capture(|| {
            (0..times).try_for_each(|_| iteration(whole))?;
            let Self { queue, sums, .. } = part(whole);
            queue.release(sums)
        });
        let queue = &mut part(whole).queue;
        let (tables, Cost { bytes, flops }) = (queue.tables.take(), queue.cost);
        let cost_of_one = Cost { bytes: bytes / times as f64, flops: flops / times as f64 };
        Ok(Recording { graph: graph?, cost_of_one, _tables: tables.unwrap_or_default() })
    }
}

/// The power of two for a group of up to `lanes`.
fn lane_bits(lanes: usize) -> u32 {
    lanes.clamp(1, 32).ilog2()
}

fn input(vector: Option<&Vector>) -> In<'_, f64> {
    vector.map_or(In::empty(), Buffer::input)
}

fn output<T: Plain>(array: Option<&mut Buffer<T>>) -> Out<'_, T> {
    array.map_or(Out::empty(), Buffer::output)
}

impl Kernels for GpuKernels {
    type Array<T: Plain> = Buffer<T>;
    type Pattern = Arc<CardPattern>;
    type Matrix = Sparse<Self>;
    type Recording = Recording;

    fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.queue.gpu.upload(values)
    }

    fn zeros(&self, length: usize) -> Result<Vector> {
        self.queue.gpu.zeroed(length)
    }

    fn length(vector: &Vector) -> usize {
        vector.len()
    }

    fn fill(&mut self, to: &mut Vector, value: f64) -> Result<()> {
        self.queue.gpu.launch_for(to.len(), Fill { to: to.output(), value })
    }

    fn write(&mut self, to: &mut Vector, start: usize, values: &[f64]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        self.queue.gpu.send(to.output().slice(start..start + values.len()), values)
    }

    fn read(&mut self, to: &mut [f64], from: &Vector) -> Result<()> {
        self.queue.gpu.read(to, from.input())
    }

    fn matrix(&mut self, pattern: &Arc<CardPattern>, purpose: Purpose) -> Result<Sparse<Self>> {
        self.sparse(pattern, (purpose == Purpose::Vectors).then_some(pattern.cols))
    }

    fn own_rows(pattern: &Arc<CardPattern>) -> usize {
        pattern.rows()
    }

    fn scalars(&mut self) -> Result<Scalars> {
        Ok(self.queue.gpu.download(self.sums.scalars.input())?[0])
    }

    fn set_scalars(&mut self, scalars: Scalars) -> Result<()> {
        self.iterations_seen = scalars.monitor.iterations;
        self.queue.gpu.write(self.sums.scalars.output(), &[scalars])
    }

    fn iterate(
        &mut self,
        recording: &mut Option<Recording>,
        batches: Batches,
        iteration: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<Scalars> {
        Self::iterate_within(self, |this| this, recording, batches, iteration)
    }

    fn measured(&mut self, name: &'static str, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let gpu = self.queue.gpu.clone();
        self.queue.cost = Cost::default();
        gpu.measure(name, Cost::default(), || work(self))?;
        gpu.measure(name, self.queue.cost, || gpu.synchronize())
    }

    /// One that is small beside the cache is not bound by the memory's speed. The pieces of huge rows are never rounded.
    fn gains_by_rounding(&self, a: &Sparse<Self>) -> bool {
        64 * a.values.len() >= self.stream().card().l2_bytes && a.layout.tiling().pieces().is_empty()
    }

    fn round(&mut self, a: &Sparse<Self>, rounded: &mut RoundedValues<Self>) -> Result<()> {
        if !self.gains_by_rounding(a) {
            return Ok(());
        }
        let nnz = a.values.len();
        self.queue.charge(Cost { bytes: 12.0 * nnz as f64, flops: 0.0 });
        let rounded = match rounded {
            Some(rounded) => rounded,
            None => rounded.insert(self.stream().allocate(nnz)?),
        };
        assert_eq!(rounded.len(), nnz);
        self.stream()
            .launch_for(nnz.div_ceil(2), RoundValues { values: a.values.input(), rounded: rounded.output() })
    }

    fn relax(
        &mut self,
        Relaxation { product, rounded, b, weights, base, factor }: Relaxation<Self>,
        y: &mut Vector,
    ) -> Result<()> {
        let (rows, backwards) = (y.len(), self.queue.direction());
        let own_base = base.filter(|&base| product.is_none_or(|(_, x)| !std::ptr::eq(x, base)));
        self.pass(rows, &[b, weights, own_base, Some(y)]);
        let (a, threads, is_small) = match product {
            Some((a, x)) => {
                self.prepare(a, x, rows)?;
                let tiles = a.layout.tiling().tile_count();
                let is_small = tiles <= MOST_FUSED_TILES && a.layout.tiling().pieces().is_empty();
                (a.layout.by_tiles(&a.values, self.pieces.input(), backwards), 32 * tiles, is_small)
            }
            None => (Tiles { backwards: backwards.into(), ..Tiles::empty() }, rows, rows <= MOST_FUSED_ROWS),
        };
        let (x, gate) = (input(product.map(|(_, x)| x)), self.queue.gate(&self.sums));
        let step = Relax {
            a,
            x,
            b: input(b),
            weights: input(weights),
            base: input(base),
            y: y.output(),
            gate,
            factor,
        };
        if let Some(((a, _), values)) = product.zip(rounded) {
            let Relax { x, b, weights, base, y, gate, .. } = step;
            let a = a.layout.by_tiles(values, self.pieces.input(), backwards);
            self.queue.charge(Cost { bytes: -4.0 * values.len() as f64, flops: 0.0 });
            self.queue.release(&self.sums)?;
            return self.queue.launch_resident(threads, Relax { a, x, b, weights, base, y, gate, factor });
        }
        if is_small && self.queue.is_recording() {
            self.queue.hold(step);
            return Ok(());
        }
        self.queue.release(&self.sums)?;
        self.queue.launch_resident(threads, step)
    }

    fn product(
        &mut self,
        a: &Sparse<Self>,
        x: &Vector,
        y: &mut Vector,
        other: &Vector,
        then: Recurrence,
    ) -> Result<()> {
        self.pass(y.len(), &[Some(y), Some(other).filter(|&other| !std::ptr::eq(other, x))]);
        self.prepare(a, x, y.len())?;
        let threads = 32 * a.layout.tiling().tile_count();
        let a = a.layout.by_tiles(&a.values, self.pieces.input(), self.queue.direction());
        let sums = self.queue.reduction(&mut self.sums, then)?;
        self.queue
            .launch_resident(threads, Product { a, x: x.input(), other: other.input(), y: y.output(), sums })
    }

    fn update_direction(&mut self, step: DirectionUpdate<Vector>) -> Result<()> {
        let DirectionUpdate { x_and_alpha, p, weights, z, beta, omega_and_v } = step;
        let ((x, alpha), (omega, v)) = (x_and_alpha.unzip(), omega_and_v.unzip());
        self.pass(z.len(), &[Some(z), weights, v, Some(p), Some(p), x.as_deref(), x.as_deref()]);
        self.queue.release(&self.sums)?;
        let step = UpdateDirection {
            z: z.input(),
            weights: input(weights),
            v: input(v),
            p: p.output(),
            x: output(x),
            scalars: self.sums.scalars.input(),
            alpha: alpha.unwrap_or(Register::ZERO),
            beta,
            omega: omega.unwrap_or(Register::ZERO),
            gated: self.queue.is_recording().into(),
            backwards: self.queue.direction(),
        };
        self.queue.launch_resident(z.len(), step)
    }

    fn update_residual(&mut self, step: ResidualUpdate<Vector>, then: Recurrence) -> Result<()> {
        let ResidualUpdate { r, step, v, x_and_d, inverse_diagonal: weights, other } = step;
        let (x, d) = x_and_d.unzip();
        self.pass(v.len(), &[Some(r), Some(r), Some(v), x.as_deref(), x.as_deref(), d, Some(weights), other]);
        let step = UpdateResidual {
            v: v.input(),
            d: input(d),
            weights: weights.input(),
            other: input(other),
            r: r.output(),
            x: output(x),
            sums: self.queue.reduction(&mut self.sums, then)?,
            step,
            backwards: self.queue.direction(),
        };
        self.queue.launch_resident(v.len(), step)
    }

    fn dot(&mut self, r: &Vector, u: &Vector, then: Recurrence) -> Result<()> {
        self.pass(r.len(), &[Some(r), Some(u)]);
        let (sums, backwards) = (self.queue.reduction(&mut self.sums, then)?, self.queue.direction());
        self.queue.launch_resident(r.len(), Dot { r: r.input(), u: u.input(), sums, backwards })
    }

    fn sum_norms(&mut self, [x, b, r]: [&Vector; 3], y: Option<&Vector>, scale: f64) -> Result<NormSums> {
        self.pass(r.len(), &[Some(x), Some(b), Some(r), y]);
        let sums = self.queue.reduction(&mut self.sums, Recurrence::EMPTY)?;
        let step = SumNorms { x: x.input(), b: b.input(), r: r.input(), y: input(y), sums, scale };
        self.queue.launch_resident(r.len(), step)?;
        Ok(NormSums::named(self.scalars()?.sums()))
    }

    fn invert_diagonal(&mut self, a: &Sparse<Self>, inverses: &mut Vector) -> Result<()> {
        self.pass(a.layout.rows(), &[Some(inverses)]);
        self.sweep(&[a]);
        let sums = self.queue.reduction(&mut self.sums, Recurrence::EMPTY)?;
        let step = InvertDiagonal { a: a.layout.by_rows(&a.values), inverses: inverses.output(), sums };
        self.queue.launch_resident(a.layout.rows(), step)
    }

    fn weigh(&mut self, a: &Sparse<Self>, inverses: &Vector, weights: &mut Vector) -> Result<()> {
        self.pass(a.layout.cols, &[Some(inverses)]);
        self.pass(a.layout.rows(), &[Some(weights)]);
        self.sweep(&[a]);
        let lane_bits = lane_bits(a.layout.mean_length() / 4);
        let step = Weigh {
            a: a.layout.by_rows(&a.values),
            inverses: inverses.input(),
            weights: weights.output(),
            lane_bits,
        };
        self.queue.gpu.launch_for(a.layout.rows() << lane_bits, step)
    }

    fn interpolate(
        &mut self,
        a: &Sparse<Self>,
        inverses: &Vector,
        (plan, damping): (&Interpolation<Buffer<u8>>, f64),
        p: &mut Sparse<Self>,
    ) -> Result<()> {
        assert!(
            (plan.slots.len(), plan.own.len(), p.layout.rows())
                == (a.layout.nnz(), a.layout.rows(), a.layout.rows())
        );
        self.pass(a.layout.rows(), &[Some(inverses)]);
        self.sweep(&[a, p]);
        let step = Interpolate {
            a: a.layout.by_rows(&a.values),
            inverses: inverses.input(),
            slots: plan.slots.input(),
            own: plan.own.input(),
            offsets: p.layout.offsets.input(),
            values: p.values.output(),
            damping,
            lane_bits: lane_bits(a.layout.mean_length() / 4).min(3),
        };
        self.queue.gpu.launch_for(a.layout.rows() << step.lane_bits, step)
    }

    fn jacobi_matrix(
        &mut self,
        a: &Sparse<Self>,
        weights: &Vector,
        damping: f64,
        s: &mut Sparse<Self>,
    ) -> Result<()> {
        assert_eq!(a.values.len(), s.values.len());
        self.pass(a.layout.rows(), &[Some(weights)]);
        self.sweep(&[a, s]);
        let step = JacobiMatrix {
            a: a.layout.by_rows(&a.values),
            weights: weights.input(),
            values: s.values.output(),
            damping,
            lane_bits: lane_bits(a.layout.mean_length() / 2),
        };
        self.queue.gpu.launch_for(a.layout.rows() << step.lane_bits, step)
    }

    fn invert(&mut self, a: &Sparse<Self>, inverse: &mut Sparse<Self>) -> Result<()> {
        assert!(a.layout.rows() <= DENSE_ORDER);
        self.pass(a.layout.rows().pow(2), &[Some(&inverse.values)]);
        self.queue.gpu.launch(1, Invert { a: a.layout.by_rows(&a.values), inverse: inverse.values.output() })
    }
}

impl Local for GpuKernels {
    type Layout = Layout;

    const HOST_SETUP_ITERATIONS: f64 = 1000.0;
    const RENUMBERING_ITERATIONS: u32 = 500;

    fn sibling(&self) -> Result<Self> {
        Self::new(self.stream())
    }

    fn place(&self, pattern: &Arc<Pattern>) -> Result<Arc<CardPattern>> {
        CardPattern::upload(self.stream(), pattern.cols, &pattern.offsets, &pattern.columns).map(Arc::new)
    }

    fn place_pattern_of(&self, a: &Csr) -> Result<Arc<CardPattern>> {
        CardPattern::upload(self.stream(), a.cols(), a.offsets(), a.columns()).map(Arc::new)
    }

    fn fetch<T: Plain>(&self, array: &Buffer<T>) -> Result<Vec<T>> {
        crate::memory::ensure(array.len() * size_of::<T>(), "an array")?;
        self.stream().download(array.input())
    }

    fn fetch_matrix(&self, Sparse { layout, values }: &Sparse<Self>) -> Result<Csr> {
        Csr::new(layout.cols, self.fetch(&layout.offsets)?, self.fetch(&layout.columns)?, self.fetch(values)?)
    }

    fn sparse(&mut self, pattern: &Arc<CardPattern>, width: Option<usize>) -> Result<Sparse<Self>> {
        let layout = Layout::new(&self.queue.gpu, pattern, width)?;
        let pieces = layout.tiling.as_ref().map_or(0, |tiling| tiling.pieces().len());
        if pieces > self.pieces.len() {
            self.pieces = self.queue.gpu.allocate(pieces)?;
        }
        Ok(Sparse { layout, values: self.zeros(pattern.nnz())? })
    }

    fn copy(&mut self, to: &mut Vector, from: &Vector) -> Result<()> {
        self.queue.gpu.copy(to.output().slice(0..from.len()), from.input())
    }

    fn gather(
        &mut self,
        sources: &Buffer<u32>,
        from: &Vector,
        (used, fold): (usize, usize),
        to: &mut Vector,
    ) -> Result<()> {
        assert_eq!(sources.len(), to.len());
        self.queue.charge(Cost { bytes: (12 * to.len() + 8 * used) as f64, flops: 0.0 });
        let (sources, from) = (sources.input(), from.input().slice(0..used));
        self.queue.gpu.launch_for(sources.len(), Gather { sources, from, to: to.output(), fold })
    }

    fn multiply_matrices(&mut self, a: &Sparse<Self>, b: &Sparse<Self>, c: &mut Sparse<Self>) -> Result<()> {
        let rows = c.layout.rows();
        assert!((a.layout.rows(), a.layout.cols, b.layout.cols) == (rows, b.layout.rows(), c.layout.cols));
        self.sweep(&[a, b, c]);
        // About a lane for each entry in a row of `b`, and room for most rows of `c` in one pass.
        let lane_bits = lane_bits(
            (3 * b.layout.nnz() / (2 * b.layout.rows()).max(1))
                .max(3 * c.layout.mean_length() / HELD_ENTRIES)
                .max(4),
        );
        let held = HELD_ENTRIES << lane_bits;
        let cuts = if c.layout.longest > MOST_PASSES * held { c.layout.nnz().div_ceil(held) } else { 0 };
        let step = MultiplyMatrices {
            a: a.layout.by_rows(&a.values),
            b: b.layout.by_rows(&b.values),
            offsets: c.layout.offsets.input(),
            columns: c.layout.columns.input(),
            values: c.values.output(),
            lane_bits,
        };
        self.queue.gpu.launch_for((rows + cuts) << lane_bits, step)
    }

    fn wait(&mut self) -> Result<()> {
        self.queue.gpu.synchronize()
    }

    fn iterate_within<W>(
        whole: &mut W,
        part: fn(&mut W) -> &mut Self,
        recording: &mut Option<Recording>,
        Batches { count, iterations_each }: Batches,
        iteration: &mut dyn FnMut(&mut W) -> Result<()>,
    ) -> Result<Scalars> {
        let Recording { graph, cost_of_one, .. } = match recording {
            Some(recording) => recording,
            None => recording.insert(Self::record(whole, part, iterations_each, iteration)?),
        };
        let this = part(whole);
        let gpu = this.stream().clone();
        gpu.measure("iterations", Cost::default(), || (0..count).try_for_each(|_| gpu.replay(graph)))?;
        let scalars = this.scalars()?;
        // Only now is it known how many of them did any work.
        let iterations = scalars.monitor.iterations;
        let done = f64::from(iterations - std::mem::replace(&mut this.iterations_seen, iterations));
        let cost = Cost { bytes: done * cost_of_one.bytes, flops: done * cost_of_one.flops };
        gpu.measure("iterations", cost, || Ok(scalars))
    }
}
