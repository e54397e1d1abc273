//! The CPU's blocks of split fronts.

use std::ops::Range;

use hotloop_device::direct::{PivotLimits, Side, WINDOW, WindowPivots};
use rayon::prelude::*;

use super::eliminate::Panels;
use super::include_window;
use super::product::{Subtract, view, view_mut};
use super::substitute::{Panel, divide, transposed};
use crate::Result;
use crate::direct::Kind;
use crate::direct::determinant::PivotProduct;
use crate::direct::distributed::{Blocks, Multipliers, Pass, Shape};
use crate::matrix::{FactorScalar, with_fma};
use crate::process::in_pool;

struct Block<F> {
    shape: Shape,
    values: Vec<F>,
    /// As in a job's part.
    inverses: Vec<[F; 2]>,
    places: Vec<[u8; 2]>,
}

pub(in crate::direct) struct CpuBlocks<F> {
    kind: Kind,
    is_hermitian: bool,
    blocks: Vec<Block<F>>,
}

impl<F: FactorScalar> CpuBlocks<F> {
    pub fn new(kind: Kind, is_hermitian: bool) -> Result<Self> {
        crate::products::prepare().map(|()| Self { kind, is_hermitian, blocks: Vec::new() })
    }

    /// Lends one side's panel, and the columns of `vector` one after another.
    fn substitute(
        &self,
        (block, side): (usize, Side),
        vector: &mut [F],
        work: impl FnOnce(Panel<F>, &mut [F]) + Send,
    ) -> Result<()> {
        let Block { shape, values, places, .. } = &self.blocks[block];
        let first = if side == Side::Column { values.len() - shape.panel_len() } else { 0 };
        let panel = Panel {
            values: &values[first..][..shape.panel_len()],
            height: shape.height,
            places,
            side: side as usize,
        };
        let mut columns = transposed(vector, vector.len() / shape.height);
        in_pool(|| {
            work(panel, &mut columns);
            Ok(())
        })?;
        vector.copy_from_slice(&transposed(&columns, shape.height));
        Ok(())
    }
}

fn copy<F: FactorScalar>(to: &mut [F], from: &[F]) {
    const CHUNK: usize = 1 << 16;
    to.par_chunks_mut(CHUNK).zip(from.par_chunks(CHUNK)).for_each(|(to, from)| to.copy_from_slice(from));
}

impl<F: FactorScalar> Blocks<F> for CpuBlocks<F> {
    fn len(&self) -> usize {
        self.blocks.len()
    }

    fn truncate(&mut self, first: usize) {
        self.blocks.truncate(first);
    }

    fn push(&mut self, shape: Shape, values: Vec<F>) -> Result<()> {
        self.blocks.push(Block { shape, values, inverses: Vec::new(), places: Vec::new() });
        Ok(())
    }

    fn take(&mut self, block: usize) -> Result<Vec<F>> {
        Ok(std::mem::take(&mut self.blocks[block].values))
    }

    fn eliminate(
        &mut self,
        block: usize,
        limits: PivotLimits,
        multipliers: &mut Multipliers<F>,
    ) -> Result<Vec<WindowPivots>> {
        let Self { kind, is_hermitian, .. } = *self;
        let (Block { shape, values, inverses, places }, mut outcomes) = (&mut self.blocks[block], Vec::new());
        inverses.resize(shape.columns, [F::ZERO; 2]);
        in_pool(|| {
            let (copied, scratch) = multipliers.values.split_at_mut(values.len());
            let (lower, upper) = values.split_at_mut(shape.panel_len());
            let upper = if kind == Kind::Ldlt { scratch } else { upper };
            let mut panels =
                Panels { shape: shape.front().shape(), kind, is_hermitian, lower, upper, inverses };
            panels.eliminate(limits, &mut Vec::new(), &mut outcomes).map(|()| copy(copied, values))
        })?;
        for (outcome, inverses) in outcomes.iter_mut().zip(inverses.chunks(WINDOW)) {
            places.extend(&outcome.places[..inverses.len()]);
            let mut product = PivotProduct::ONE;
            include_window(&mut product, inverses, is_hermitian);
            (outcome.mantissa, outcome.exponent) = product.parts();
        }
        Ok(outcomes)
    }

    fn update(&mut self, multipliers: &Multipliers<F>, blocks: Range<usize>) -> Result<()> {
        let (subtract, is_lu) = (Subtract::FROM_C.conjugating_b(self.is_hermitian), self.kind == Kind::Lu);
        let panel = |first| {
            view(&multipliers.values[first..][..multipliers.shape.panel_len()], multipliers.shape.height)
        };
        let update = |Block { shape, values, .. }: &mut Block<F>| {
            let [left, right] = [0, multipliers.second()]
                .map(|first| panel(first).get(multipliers.shape.height - shape.height.., ..));
            let (lower, upper) = values.split_at_mut(shape.panel_len());
            subtract.lower(
                view_mut(lower, shape.height),
                left,
                right.subrows(0, shape.columns).transpose(),
                is_lu,
            );
            if is_lu {
                subtract.lower(
                    view_mut(upper, shape.height),
                    right,
                    left.subrows(0, shape.columns).transpose(),
                    false,
                );
            }
        };
        in_pool(|| {
            self.blocks[blocks].par_iter_mut().with_max_len(1).for_each(update);
            Ok(())
        })
    }

    fn forward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()> {
        self.substitute((block, pass.side), vector, |panel, columns| {
            with_fma(
                #[inline(always)]
                || panel.forward(columns, &mut [F::ZERO; WINDOW]),
            )
        })
    }

    fn backward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()> {
        let (form, inverses) = ((self.kind, self.is_hermitian), &self.blocks[block].inverses);
        self.substitute((block, pass.side.other()), vector, |panel, columns| {
            with_fma(
                #[inline(always)]
                || {
                    columns
                        .chunks_mut(panel.height)
                        .for_each(|y| divide(form, inverses, &mut y[..inverses.len()]));
                    panel.backward(columns, &mut [F::ZERO; WINDOW])
                },
            )
        })
    }
}
