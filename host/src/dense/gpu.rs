//! Dense LU's operations on the GPU.

use std::ops::Range;

use hotloop_device::Kernel;
use hotloop_device::dense::{Exchange, Panel, Substitute, Update};
use hotloop_device::grid::Letter;
use hotloop_device::product::Tiling;

use super::blocked::Storage;
use crate::gpu::Buffer;
use crate::matrix::Dense;
use crate::report::Cost;
use crate::{Error, Gpu, Result};

pub(crate) struct GpuStorage {
    gpu: Gpu,
    order: usize,
    pub matrix: Buffer<f64>,
    pivots: Buffer<u32>,
    mail: Buffer<Letter>,
    panel_blocks: usize,
    panel_width: usize,
}

impl GpuStorage {
    pub fn new(gpu: &Gpu, matrix: &Dense) -> Result<Self> {
        let order = matrix.rows();
        let panel_blocks = gpu.resident_blocks::<Panel>()?.min(Panel::MAX_BLOCKS);
        // A taller panel must be narrower to stay on the chip.
        let mut widths = (1..=Panel::MAX_WIDTH.ilog2()).rev().map(|power| 1 << power);
        let panel_width =
            widths.find(|&width| panel_blocks * Panel::capacity(width) >= order).ok_or_else(|| {
                let most = panel_blocks * Panel::capacity(2);
                Error::Machine(format!(
                    "this card factors dense matrices up to order {most}; use --backend cpu"
                ))
            })?;
        Ok(Self {
            gpu: gpu.clone(),
            order,
            matrix: gpu.upload(matrix.values())?,
            pivots: gpu.allocate(order)?,
            mail: gpu.allocate(Panel::MAIL)?,
            panel_blocks,
            panel_width,
        })
    }

    fn launch_exchange<const GROUP: usize>(
        &mut self,
        pivots: Range<usize>,
        columns: Range<usize>,
        solve: bool,
    ) -> Result<()>
    where
        for<'a> Exchange<'a, GROUP>: Kernel,
    {
        let exchange = Exchange::<GROUP> {
            matrix: self.matrix.output(),
            pivots: self.pivots.input(),
            order: self.order as u32,
            first: pivots.start as u32,
            count: pivots.len() as u32,
            left: columns.start as u32,
            columns: columns.len() as u32,
            solve: solve.into(),
        };
        self.gpu.launch(columns.len().div_ceil(GROUP).min(self.gpu.card().multiprocessors), exchange)
    }

    /// Few columns are spread thinly, to occupy the card.
    fn exchange_rows(&mut self, pivots: Range<usize>, columns: Range<usize>, solve: bool) -> Result<()> {
        if columns.len() <= 2 * self.gpu.card().multiprocessors {
            self.launch_exchange::<2>(pivots, columns, solve)
        } else {
            self.launch_exchange::<8>(pivots, columns, solve)
        }
    }

    fn launch_update<const SIDE: usize>(&mut self, pivots: Range<usize>, columns: Range<usize>) -> Result<()>
    where
        for<'a> Update<'a, SIDE>: Kernel,
    {
        let update = Update::<SIDE> {
            matrix: self.matrix.output(),
            order: self.order as u32,
            first: pivots.start as u32,
            depth: pivots.len() as u32,
            left: columns.start as u32,
            columns: columns.len() as u32,
        };
        self.gpu.launch(update.tiling().count() as usize, update)
    }
}

/// Whether products are better done in tiles of 128 than of 64: when the card can hold them, they are deep
/// enough to hide `C`'s traffic, and there are enough to occupy it.
pub(crate) fn suits_large_tiles(gpu: &Gpu, tiles: usize, depth: usize) -> bool {
    let card = gpu.card();
    card.shared_bytes >= Update::<128>::SHARED_BYTES && depth >= 192 && tiles >= 3 * card.multiprocessors
}

impl Storage for GpuStorage {
    fn order(&self) -> usize {
        self.order
    }

    fn panel_width(&self) -> usize {
        self.panel_width
    }

    fn factor_panel(&mut self, columns: Range<usize>, pivot_rows: usize) -> Result<()> {
        if columns.start == 0 {
            self.gpu.fill_bytes(self.mail.output(), 0)?;
        }
        let rows = self.order - columns.start;
        let rows_per_block = rows.div_ceil(self.panel_blocks).max(Panel::THREADS);
        let panel = Panel {
            matrix: self.matrix.output(),
            pivots: self.pivots.output(),
            mail: self.mail.output(),
            order: self.order as u32,
            pivot_rows: pivot_rows as u32,
            first: columns.start as u32,
            width: columns.len() as u32,
            rows_per_block: rows_per_block as u32,
        };
        self.gpu.launch_cooperative(rows.div_ceil(rows_per_block), panel)
    }

    fn exchange(&mut self, pivots: Range<usize>, columns: Range<usize>) -> Result<()> {
        self.exchange_rows(pivots, columns, false)
    }

    fn exchange_and_solve(&mut self, pivots: Range<usize>, columns: Range<usize>) -> Result<()> {
        self.exchange_rows(pivots, columns, true)
    }

    fn update(&mut self, pivots: Range<usize>, columns: Range<usize>) -> Result<()> {
        let tiles = Tiling::new((self.order - pivots.end) as u32, columns.len() as u32, 128, false).count();
        if suits_large_tiles(&self.gpu, tiles as usize, pivots.len()) {
            self.launch_update::<128>(pivots, columns)
        } else {
            self.launch_update::<64>(pivots, columns)
        }
    }

    fn pivots(&self, count: usize) -> Result<Vec<u32>> {
        self.gpu.download(self.pivots.input().slice(0..count))
    }

    fn values(&self) -> Result<Dense> {
        Dense::new(self.order, self.order, self.gpu.download(self.matrix.input())?)
    }

    fn substitute(&mut self, block: &mut Dense, transposed: bool) -> Result<()> {
        if block.values().is_empty() {
            return Ok(());
        }
        let gpu = &self.gpu;
        let (mut vectors, mut mail) = (gpu.upload(block.values())?, gpu.zeroed(block.values().len())?);
        let entries = (self.order * self.order) as f64;
        let cost = Cost { bytes: 8.0 * entries, flops: 2.0 * entries * block.cols() as f64 };
        gpu.measure("substitute", cost, || {
            [(1, transposed), (2, !transposed)].into_iter().try_for_each(|(stamp, upper)| {
                let substitute = Substitute {
                    matrix: self.matrix.input(),
                    vectors: vectors.output(),
                    mail: mail.output(),
                    order: self.order as u32,
                    upper: upper.into(),
                    transposed: transposed.into(),
                    stamp,
                };
                gpu.launch(substitute.blocks(), substitute)
            })
        })?;
        gpu.read(block.values_mut(), vectors.input())
    }
}
