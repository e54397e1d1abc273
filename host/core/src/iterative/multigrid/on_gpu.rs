//! A setup on the card. The host sees only counts, except that it makes the tentative prolongator of a level with nodes.

use std::sync::Arc;

use hotloop_device::Out;
use hotloop_device::sparse::aggregation::{
    Commit, Join, ListSources, NumberAggregates, Reserve, StrongGraph,
};
use hotloop_device::sparse::hierarchy::LUMPED;
use hotloop_device::sparse::patterns::FindAsymmetry;
use hotloop_device::sparse::strength::{
    Condense, SignedRoots, Strengths, StrongestCouplings, longest_joining_row,
};

use super::aggregation::{Criteria, Pass, Smoothing};
use super::coarsening::{Coarsening, Slots};
use super::tentative;
use crate::Result;
use crate::gpu::{Buffer, Stream};
use crate::iterative::gpu::{CardPattern, GpuKernels, scan};
use crate::iterative::kernels::{Interpolation, Kernels, Local, Purpose, Sparse};
use crate::iterative::near_null_space::{NearNullSpace, Nodes};
use crate::iterative::operator::Assembled;
use crate::iterative::pattern::Pattern;
use crate::matrix::Csr;

const SETUP_ITERATIONS: f64 = 60.0;

/// As the host's `Aggregates`.
pub struct CardAggregates {
    strengths: Buffer<u8>,
    of_row: Buffer<u32>,
    count: usize,
}

fn graph<'a>(a: &'a CardPattern, strengths: &'a Buffer<u8>) -> StrongGraph<'a> {
    assert!(strengths.len() == a.nnz() && a.rows() == a.cols);
    let longest = longest_joining_row(a.rows(), a.nnz());
    StrongGraph { pattern: a.structure(), strengths: strengths.input(), longest }
}

fn strengths(
    gpu: &Stream,
    pattern: &CardPattern,
    values: &Buffer<f64>,
    threshold: f64,
) -> Result<Buffer<u8>> {
    let (a, rows) = (pattern.by_rows(values), pattern.rows());
    let (mut roots, mut strongest, mut strengths) =
        (gpu.allocate(rows)?, gpu.allocate(rows)?, gpu.zeroed(pattern.nnz())?);
    let longest = longest_joining_row(rows, pattern.nnz());
    gpu.launch_for(rows, SignedRoots { a, roots: roots.output(), longest })?;
    let roots = roots.input();
    gpu.launch_for(rows, StrongestCouplings { a, roots, strongest: strongest.output() })?;
    let step = Strengths { a, roots, strongest: strongest.input(), strengths: strengths.output(), threshold };
    gpu.launch_for(rows, step).map(|()| strengths)
}

/// The root of each row after the two passes of reservations.
fn found(gpu: &Stream, graph: StrongGraph, rows: usize, gaps: Pass) -> Result<Buffer<u32>> {
    let (mut roots, mut claims) = (gpu.allocate(rows)?, gpu.zeroed(rows)?);
    let (mut has_dropped_out, mut latest, mut round) = (gpu.allocate(rows)?, gpu.zeroed(1)?, 0);
    gpu.fill_bytes(roots.output(), u8::MAX)?;
    for pass in [Pass::WHOLE, gaps] {
        gpu.fill_bytes(has_dropped_out.output(), 0)?;
        loop {
            round += 1;
            let step = Reserve {
                graph,
                roots: roots.input(),
                has_dropped_out: has_dropped_out.output(),
                claims: claims.output(),
                latest: latest.output(),
                pass,
                round,
            };
            gpu.launch_for(rows, step)?;
            if gpu.download(latest.input())? != [round] {
                break;
            }
            gpu.launch_for(rows, Commit { graph, claims: claims.input(), roots: roots.output(), round })?;
        }
    }
    Ok(roots)
}

impl CardAggregates {
    fn new(gpu: &Stream, a: &CardPattern, values: &Buffer<f64>, criteria: Criteria) -> Result<Self> {
        let (strengths, rows) = (strengths(gpu, a, values, criteria.threshold)?, a.rows());
        let graph = graph(a, &strengths);
        let (mut of_row, mut joined) = (found(gpu, graph, rows, criteria.gaps)?, gpu.allocate(rows)?);
        gpu.launch_for(
            rows,
            Join { graph, roots: of_row.input(), joined: joined.output(), is_root: Out::empty() },
        )?;
        let mut numbers = gpu.zeroed(rows + 1)?;
        gpu.launch_for(
            rows,
            Join { graph, roots: joined.input(), joined: of_row.output(), is_root: numbers.output() },
        )?;
        let [count, _] = scan(gpu, &mut numbers)?;
        gpu.launch_for(rows, NumberAggregates { numbers: numbers.input(), aggregates: of_row.output() })?;
        Ok(Self { strengths, of_row, count: count + usize::from(count == 1) })
    }

    fn of_nodes(gpu: &Stream, a: &Assembled<GpuKernels>, nodes: &Nodes, criteria: Criteria) -> Result<Self> {
        let (rows, each) = (a.rows(), Vec::from_iter(0..=a.rows() as u32));
        let members = CardPattern::upload(gpu, rows, &nodes.starts, &each[..rows])?;
        let node_of = CardPattern::upload(gpu, nodes.count(), &each, &nodes.of_rows())?;
        let blocks = members.times(gpu, &a.pattern.times(gpu, &node_of, None)?, None)?;
        let mut sizes = gpu.allocate(blocks.nnz())?;
        let step = Condense {
            a: a.pattern.by_rows(&a.matrix.values),
            inverses: a.inverse_diagonal.input(),
            starts: members.offsets.input(),
            nodes: blocks.structure(),
            values: sizes.output(),
        };
        gpu.launch_for(blocks.nnz(), step)?;
        Self::new(gpu, &blocks, &sizes, criteria)
    }
}

impl Coarsening for GpuKernels {
    type Aggregates = CardAggregates;
    type Tentative = Csr;
    /// Where each entry of the transpose lies in the original.
    type TransposePlan = Buffer<u32>;
    type ProductPlan = ();

    fn setup_iterations(&self) -> f64 {
        SETUP_ITERATIONS
    }

    fn all_entries(&self, pattern: &Arc<CardPattern>) -> Result<usize> {
        Ok(pattern.nnz())
    }

    fn is_symmetric(&mut self, a: &Assembled<Self>, tolerance: f64) -> Result<bool> {
        let (gpu, mut found) = (self.stream(), self.stream().zeroed(1)?);
        let step = FindAsymmetry { a: a.pattern.by_rows(&a.matrix.values), found: found.output(), tolerance };
        gpu.launch_for(a.pattern.nnz(), step)?;
        Ok(gpu.download(found.input())? == [0])
    }

    fn aggregate(&mut self, a: &Assembled<Self>, criteria: Criteria) -> Result<Option<CardAggregates>> {
        let found = CardAggregates::new(self.stream(), &a.pattern, &a.matrix.values, criteria)?;
        Ok((found.count > 0).then_some(found))
    }

    fn aggregate_nodes(
        &mut self,
        (a, weights): (&Assembled<Self>, &Buffer<f64>),
        space: &NearNullSpace,
        criteria: Criteria,
    ) -> Result<Option<(Csr, NearNullSpace)>> {
        let CardAggregates { of_row, count, .. } =
            CardAggregates::of_nodes(self.stream(), a, &space.nodes, criteria)?;
        let (of_node, inverse_diagonal) = (self.fetch(&of_row)?, self.download(&a.inverse_diagonal)?);
        let (t, vectors) =
            tentative::factor(space, [&inverse_diagonal, &self.download(weights)?], (&of_node, count))?;
        Ok((count > 0).then(|| (t, tentative::coarse_space(vectors))))
    }

    fn prolongator(
        &mut self,
        a: &Arc<CardPattern>,
        aggregates: &CardAggregates,
        smoothing: Smoothing,
    ) -> Result<(Arc<CardPattern>, Slots<Self>)> {
        let (gpu, rows) = (self.stream(), a.rows());
        let (mut slots, mut own, mut lengths) =
            (gpu.allocate(a.nnz())?, gpu.allocate(rows)?, gpu.allocate(rows + 1)?);
        gpu.fill_bytes(slots.output(), LUMPED)?;
        let mut list = |offsets: Out<u32>, columns: Out<u32>| {
            let step = ListSources {
                graph: graph(a, &aggregates.strengths),
                aggregates: aggregates.of_row.input(),
                offsets,
                columns,
                slots: slots.output(),
                own: own.output(),
                weakest: smoothing.weakest().into(),
            };
            gpu.launch_for(rows, step)
        };
        list(lengths.output(), Out::empty())?;
        let mut p = CardPattern::with_lengths(gpu, aggregates.count, lengths)?;
        list(p.offsets.output(), p.columns.output())?;
        Ok((Arc::new(p), Interpolation { slots, own }))
    }

    fn tentative_matrix(&mut self, t: &Csr, purpose: Purpose) -> Result<(Arc<CardPattern>, Sparse<Self>)> {
        self.place_matrix(t, purpose)
    }

    fn full_pattern(&mut self, a: &Arc<CardPattern>) -> Result<Arc<CardPattern>> {
        self.place(&Arc::new(Pattern::full(a.rows(), a.cols)?))
    }

    fn symbolic_transpose(&mut self, p: &Arc<CardPattern>) -> Result<(Arc<CardPattern>, Buffer<u32>)> {
        p.transpose(self.stream()).map(|(r, sources)| (Arc::new(r), sources))
    }

    fn numeric_transpose(
        &mut self,
        sources: &mut Buffer<u32>,
        p: &Sparse<Self>,
        r: &mut Sparse<Self>,
    ) -> Result<()> {
        self.gather(sources, &p.values, (p.values.len(), 0), &mut r.values)
    }

    fn symbolic_product(
        &mut self,
        [a, b]: [&Arc<CardPattern>; 2],
        wanted: Option<&Arc<CardPattern>>,
    ) -> Result<(Arc<CardPattern>, ())> {
        Ok((Arc::new(a.times(self.stream(), b, wanted.map(Arc::as_ref))?), ()))
    }

    fn numeric_product(
        &mut self,
        (): &mut (),
        [a, b]: [&Sparse<Self>; 2],
        c: &mut Sparse<Self>,
    ) -> Result<()> {
        self.multiply_matrices(a, b, c)
    }
}
