//! A card's blocks of split fronts. Each is a front to the kernels, with its slots for its variables and no update matrix.

use std::ops::Range;

use hotloop_device::direct::{
    BlockUpdate, Entries, FrontLayout, FrontTable, Panels, PivotLimits, SolveArrays, Substitute, Tally,
    WindowPivots,
};
use hotloop_device::{In, Out};

use super::forest::Class;
use super::launches::{Launcher, Step};
use super::memory::too_little;
use super::substitute::not_pending;
use super::tables::HostTables;
use super::tasks::Tasks;
use crate::direct::Kind;
use crate::direct::distributed::{Blocks, Multipliers, Pass, Shape};
use crate::gpu::{Buffer, Stream};
use crate::matrix::{FactorScalar, zeroed};
use crate::{Result, memory};

enum Values<F> {
    Card(Buffer<F>),
    /// An eliminated block's, for want of room. Each solve brings them back.
    Host(Vec<F>),
}

struct Block<F> {
    shape: Shape,
    values: Values<F>,
    /// Once it has been eliminated.
    described: Option<Described>,
}

struct Described {
    fronts: Buffer<FrontLayout>,
    words: Buffer<u32>,
    tasks: Tasks,
}

pub(in crate::direct) struct GpuBlocks<F> {
    gpu: Stream,
    kind: Kind,
    is_hermitian: bool,
    /// The most values to have on the card.
    cap: usize,
    blocks: Vec<Block<F>>,
    /// For multipliers, `L D`, or a block that is brought back.
    staging: Buffer<F>,
    vectors: Buffer<F>,
    /// Counts up from 0.
    borders: Buffer<u32>,
    tickets: Buffer<u32>,
}

fn no_entries<'a, F: FactorScalar>() -> Entries<'a, F> {
    Entries { starts: In::empty(), entries: In::empty(), values: In::empty(), scales: In::empty() }
}

impl Described {
    fn table<'a>(&'a self, borders: &'a Buffer<u32>, kind: Kind, is_hermitian: bool) -> FrontTable<'a> {
        let (fronts, words, borders) = (self.fronts.input(), self.words.input(), borders.input());
        FrontTable { fronts, words, borders, places: In::empty(), kind, is_hermitian: is_hermitian.into() }
    }
}

impl<F: FactorScalar> GpuBlocks<F> {
    /// The values that it takes beside its blocks, of which this is the largest.
    pub fn work_len(largest: Shape, width: usize) -> usize {
        2 * largest.panel_len() + 2 * largest.columns + 3 * largest.height * width
    }

    pub fn new(gpu: &Stream, kind: Kind, is_hermitian: bool, cap_bytes: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            kind,
            is_hermitian,
            cap: cap_bytes / size_of::<F>(),
            blocks: Vec::new(),
            staging: gpu.allocate(0)?,
            vectors: gpu.allocate(0)?,
            borders: gpu.allocate(0)?,
            tickets: gpu.zeroed(1)?,
        })
    }

    /// A new array under the cap, for which the oldest factors may have to go to the host.
    fn allocate(&mut self, len: usize) -> Result<Buffer<F>> {
        let on_card =
            |block: &Block<F>| if let Values::Card(values) = &block.values { values.len() } else { 0 };
        let mut needed =
            len + self.staging.len() + self.vectors.len() + self.blocks.iter().map(on_card).sum::<usize>();
        for block in self.blocks.iter_mut().filter(|block| block.described.is_some()) {
            if let (Values::Card(values), true) = (&block.values, needed > self.cap) {
                let mut on_host = zeroed(values.len())?;
                self.gpu.read(&mut on_host, values.input())?;
                (needed, block.values) = (needed - on_host.len(), Values::Host(on_host));
            }
        }
        if needed > self.cap {
            let more = memory::size_text(size_of::<F>() * (needed - self.cap));
            return Err(too_little(format!(
                "delayed pivots need at least {more} more on the card than it may use"
            )));
        }
        self.gpu.allocate(len)
    }

    fn reserve(&mut self, array: fn(&mut Self) -> &mut Buffer<F>, len: usize) -> Result<()> {
        if array(self).len() < len {
            *array(self) = self.gpu.allocate(0)?;
            *array(self) = self.allocate(len)?;
        }
        Ok(())
    }

    /// Runs one half of a block's tasks.
    fn substitute(
        &mut self,
        block: usize,
        Pass { side, width }: Pass,
        vector: &mut [F],
        is_forward: bool,
    ) -> Result<()> {
        let shape = self.blocks[block].shape;
        self.reserve(|own| &mut own.vectors, 3 * vector.len())?;
        let Self { gpu, blocks, staging, vectors, borders, tickets, .. } = self;
        let factors = match &blocks[block].values {
            Values::Card(values) => values.input(),
            Values::Host(values) => {
                gpu.send(staging.output().slice(0..values.len()), values)?;
                staging.input()
            }
        };
        let (own, all, work) = (shape.columns * width, vector.len(), vectors.output());
        let (reduced, solved, loads) =
            (work.slice(0..all), work.slice(all..2 * all), work.slice(2 * all..3 * all));
        gpu.fill_bytes(work.slice(0..2 * all), u8::MAX)?;
        vector.iter_mut().for_each(|value| *value = not_pending(*value));
        if is_forward {
            gpu.send(loads.slice(0..own), &vector[..own])?;
        } else {
            gpu.send(reduced.slice(0..own), &vector[..own])?;
            gpu.send(solved.skip(own), &vector[own..])?;
        }
        let described = blocks[block].described.as_ref().expect("it has been eliminated");
        let tasks = described.tasks.launches[usize::from(!is_forward)].1.clone();
        let arrays = SolveArrays {
            table: described.table(borders, self.kind, self.is_hermitian),
            tasks: described.tasks.tasks.input().slice(tasks.clone()),
            members: described.tasks.members.input(),
            factors,
            couplings: no_entries(),
            loads: loads.as_input(),
            reduced,
            solved,
            tickets: tickets.output(),
            width: width as u32,
            side,
        };
        if width == 1 {
            gpu.launch(tasks.len(), Substitute::<F, 1> { arrays })?;
        } else {
            gpu.launch(tasks.len() * width / 2, Substitute::<F, 2> { arrays })?;
        }
        if is_forward {
            gpu.read(vector, reduced.as_input())
        } else {
            gpu.read(&mut vector[..own], solved.slice(0..own).as_input())
        }
    }
}

impl<F> Block<F> {
    fn on_card(&mut self) -> &mut Buffer<F> {
        match &mut self.values {
            Values::Card(values) => values,
            Values::Host(_) => unreachable!("only eliminated blocks leave the card"),
        }
    }
}

impl<F: FactorScalar> Blocks<F> for GpuBlocks<F> {
    fn len(&self) -> usize {
        self.blocks.len()
    }

    fn truncate(&mut self, first: usize) {
        self.blocks.truncate(first);
    }

    fn push(&mut self, shape: Shape, values: Vec<F>) -> Result<()> {
        let mut on_card = self.allocate(shape.front().factor_len(self.kind))?;
        self.gpu.send(on_card.output().slice(0..values.len()), &values)?;
        if self.borders.len() < shape.height {
            self.borders = self.gpu.upload(&Vec::from_iter(0..shape.height as u32))?;
        }
        self.blocks.push(Block { shape, values: Values::Card(on_card), described: None });
        Ok(())
    }

    fn take(&mut self, block: usize) -> Result<Vec<F>> {
        let block = &mut self.blocks[block];
        let mut on_host = zeroed(block.shape.len(self.kind))?;
        let len = on_host.len();
        self.gpu.read(&mut on_host, block.on_card().input().slice(0..len))?;
        block.values = Values::Host(Vec::new());
        Ok(on_host)
    }

    fn eliminate(
        &mut self,
        block: usize,
        limits: PivotLimits,
        multipliers: &mut Multipliers<F>,
    ) -> Result<Vec<WindowPivots>> {
        let (kind, shape) = (self.kind, self.blocks[block].shape);
        self.reserve(|own| &mut own.staging, shape.front().factor_len(kind))?;
        let Self { gpu, blocks, staging, borders, .. } = self;
        let upper = if kind == Kind::Lu { shape.panel_len() } else { 0 };
        let layout = FrontLayout { upper, ..shape.front().shape() };
        let mut host = HostTables::of_front(layout, shape.front().head().flatten().collect());
        let step = Step::new::<F>(&mut host, 0..1, Class::Tiled, kind, true);
        let (fronts, words) = host.upload(gpu)?;
        let described = Described { fronts, words, tasks: Tasks::of_front::<F>(gpu, layout)? };

        let (mut outcomes, mut tally) = (gpu.allocate(layout.windows() as usize)?, gpu.zeroed::<Tally>(1)?);
        let (lower, scratch) = (blocks[block].on_card().output(), staging.output());
        let launcher = Launcher {
            gpu,
            table: described.table(borders, kind, self.is_hermitian),
            number: 0,
            panels: Panels {
                lower,
                upper: if kind == Kind::Ldlt { scratch } else { lower },
                updates: Out::empty(),
            },
            entries: no_entries(),
            window_pivots: outcomes.output(),
            done: Out::empty(),
            tickets: Out::empty(),
            tally: tally.output(),
            limits,
        };
        launcher.factor_panels_alone(&step)?;
        let (own, rest) = multipliers.values.split_at_mut(shape.len(kind));
        gpu.read(own, lower.slice(0..own.len()).as_input())?;
        gpu.read(rest, scratch.slice(0..rest.len()).as_input())?;
        blocks[block].described = Some(described);
        gpu.download(outcomes.input())
    }

    fn update(&mut self, multipliers: &Multipliers<F>, blocks: Range<usize>) -> Result<()> {
        self.reserve(|own| &mut own.staging, multipliers.values.len())?;
        self.gpu.send(self.staging.output().slice(0..multipliers.values.len()), &multipliers.values)?;
        for block in &mut self.blocks[blocks] {
            let (shape, Shape { height: stride, columns: depth }) = (block.shape, multipliers.shape);
            let [left, right] = [0, multipliers.second()]
                .map(|first| self.staging.input().skip(first + stride - shape.height));
            let lower = BlockUpdate {
                a: left,
                b: right,
                stride,
                c: block.on_card().output(),
                rows: shape.height as u32,
                columns: shape.columns as u32,
                depth: depth as u32,
                is_hermitian: self.is_hermitian.into(),
                multiprocessors: self.gpu.card().multiprocessors as u32,
            };
            self.gpu.launch(lower.blocks(), lower)?;
            if self.kind == Kind::Lu {
                let upper = BlockUpdate { a: right, b: left, c: lower.c.skip(shape.panel_len()), ..lower };
                self.gpu.launch(upper.blocks(), upper)?;
            }
        }
        Ok(())
    }

    fn forward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()> {
        self.substitute(block, pass, vector, true)
    }

    fn backward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()> {
        self.substitute(block, pass, vector, false)
    }

    fn streamed_bytes(&self) -> usize {
        let on_host = |block: &Block<F>| {
            if let Values::Host(values) = &block.values { size_of_val(&values[..]) } else { 0 }
        };
        self.blocks.iter().map(on_host).sum()
    }
}
