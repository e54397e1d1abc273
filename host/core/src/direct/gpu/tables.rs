//! The description of some batches on the card: their fronts, and each launch's share of blocks.

use std::marker::PhantomData;
use std::ops::Range;

use hotloop_device::direct::{
    BatchLayout, FrontLayout, FrontTable, Kind, PlaceChildren, SubstituteWide, Tally,
};
use hotloop_device::{In, Out};

use super::arena::Arena;
use super::forest::Forest;
use super::launches::Step;
use super::schedule::Batch;
use crate::Result;
use crate::direct::problem::Problem;
use crate::gpu::{Buffer, Stream};
use crate::matrix::FactorScalar;

/// The blocks of one launch: its first front, and where their `starts` lie.
#[derive(Clone)]
pub(super) struct BlockRanges {
    pub blocks: usize,
    first: usize,
    starts: Range<usize>,
}

impl BlockRanges {
    pub fn one_each(fronts: Range<usize>) -> Self {
        Self { blocks: fronts.len(), first: fronts.start, starts: 0..0 }
    }

    pub fn first(&self) -> usize {
        self.first
    }
}

/// Tables being filled on the host.
#[derive(Default)]
pub(super) struct HostTables {
    /// The batches' fronts, then any other children of those.
    pub fronts: Vec<FrontLayout>,
    /// The heads and children, then the `starts` of every launch.
    words: Vec<u32>,
}

impl HostTables {
    /// For one front with no children.
    pub fn of_front(front: FrontLayout, head: Vec<u32>) -> Self {
        Self { fronts: vec![front], words: head }
    }

    pub fn upload(&self, gpu: &Stream) -> Result<(Buffer<FrontLayout>, Buffer<u32>)> {
        Ok((gpu.upload(&self.fronts)?, gpu.upload(&self.words)?))
    }

    /// Shares a launch among these fronts.
    pub fn share(&mut self, fronts: Range<usize>, blocks_of: impl Fn(FrontLayout) -> u32) -> BlockRanges {
        let (first, mut blocks) = (self.words.len(), 0);
        for &front in &self.fronts[fronts.clone()] {
            self.words.push(blocks as u32);
            blocks += blocks_of(front) as usize;
        }
        if blocks == 0 {
            self.words.truncate(first);
        }
        BlockRanges { blocks, first: fronts.start, starts: first..self.words.len() }
    }
}

/// Some fronts of a batch, and the launches that factor them.
pub(super) struct DescribedBatch {
    pub number: usize,
    pub fronts: Range<usize>,
    pub steps: Vec<Step>,
}

pub(super) struct Tables {
    pub batches: Vec<DescribedBatch>,
    /// The batches' fronts: their numbers in the forest, and their layouts.
    pub members: Vec<u32>,
    pub layouts: Vec<FrontLayout>,
    pub slots: usize,
    kind: Kind,
    is_hermitian: bool,
    fronts: Buffer<FrontLayout>,
    words: Buffer<u32>,
    places: Buffer<u32>,
    /// Some words for each front, for the launch at hand.
    flags: Buffer<u32>,
}

impl Tables {
    /// About what the tables of a whole forest take, with the tasks of its solves.
    pub fn bytes(forest: &Forest) -> usize {
        let of = |f: u32| {
            let (front, children) = (forest.front(f), forest.children(f).len());
            let tiles = front.shape().row_tiles() as usize + front.windows();
            size_of::<FrontLayout>()
                + 32
                + 8 * front.pivots
                + 4 * children * (front.height() + 1)
                + 64 * tiles
        };
        (0..forest.len() as u32).map(of).sum()
    }

    /// Describes the given fronts of each numbered batch, which have been placed. With `clears`, a window's failure leaves
    /// the outcomes of the later ones exact.
    pub fn new<'a, F: FactorScalar>(
        (gpu, borders, tally): (&Stream, In<u32>, Out<Tally>),
        problem: &Problem<F::Double>,
        (forest, arena): (&Forest, &Arena<F>),
        parts: impl Iterator<Item = (usize, &'a Batch, &'a [u32])>,
        clears: bool,
    ) -> Result<Self> {
        let steps =
            Vec::from_iter(parts.map(|(number, batch, fronts)| (number, forest.steps(batch, fronts))));
        let mut members = Vec::from_iter(steps.iter().flat_map(|(_, steps)| steps.iter().flatten()).copied());
        let (count, mut numbers) = (members.len(), vec![u32::MAX; forest.len()]);
        members.iter().zip(0..).for_each(|(&f, number)| numbers[f as usize] = number);

        let (mut host, mut slots, mut places) = (HostTables::default(), 0, 0);
        host.fronts.reserve(count);
        while let Some(&f) = members.get(host.fronts.len()) {
            let (front, children) =
                (forest.front(f), if host.fronts.len() < count { forest.children(f) } else { &[] });
            let layout = arena.layout(forest, f);
            let of_side = children.len() * layout.slots as usize;
            let is_lopsided = problem.kind == Kind::Lu
                && (front.is_amended() || children.iter().any(|&c| forest.front(c).is_amended()));
            let sides = [places, places + if is_lopsided { of_side } else { 0 }];
            let (head, children_len) = (host.words.len(), children.len() as u32);
            host.fronts.push(FrontLayout {
                first_slot: slots,
                head,
                places: sides,
                children: children_len,
                ..layout
            });
            (slots, places) = (slots + front.height(), sides[1] + of_side);
            front.head().for_each(|slot| host.words.extend(slot));
            for &c in children {
                if numbers[c as usize] == u32::MAX {
                    numbers[c as usize] = members.len() as u32;
                    members.push(c);
                }
                host.words.push(numbers[c as usize]);
            }
        }

        let (mut batches, mut first) = (Vec::new(), 0);
        for (number, steps) in steps {
            let start = first;
            let step = |fronts: &Vec<u32>| {
                first += fronts.len();
                Step::new::<F>(
                    &mut host,
                    first - fronts.len()..first,
                    forest.class(fronts[0]),
                    problem.kind,
                    clears,
                )
            };
            let steps = steps.iter().map(step).collect();
            batches.push(DescribedBatch { number, fronts: start..first, steps });
        }
        let placing = host.share(0..count, PlaceChildren::<F>::blocks);

        // All are allocated first, since a copy waits for the kernels before it and allocating need not.
        let (mut fronts, mut words) = (gpu.allocate(host.fronts.len())?, gpu.allocate(host.words.len())?);
        let (mut places, flags) = (gpu.allocate(places)?, gpu.allocate(SubstituteWide::<F>::GROUPS * count)?);
        gpu.send(fronts.output(), &host.fronts)?;
        gpu.send(words.output(), &host.words)?;
        let (kind, is_hermitian) = (problem.kind, problem.is_hermitian());
        let table = FrontTable {
            fronts: fronts.input(),
            words: words.input(),
            borders,
            places: In::empty(),
            kind,
            is_hermitian: 0,
        };
        let batch = batch_layout(table, tally, 0, &placing);
        gpu.launch(
            placing.blocks,
            PlaceChildren::<F> { batch, places: places.output(), scalar: PhantomData },
        )?;
        members.truncate(count);
        Ok(Self {
            batches,
            members,
            layouts: host.fronts,
            slots,
            kind,
            is_hermitian,
            fronts,
            words,
            places,
            flags,
        })
    }

    /// The fronts, and their flags.
    pub fn open<'a>(
        &'a mut self,
        borders: In<'a, u32>,
    ) -> (FrontTable<'a>, Out<'a, u32>, &'a [DescribedBatch]) {
        let (fronts, words, places) = (self.fronts.input(), self.words.input(), self.places.input());
        let table = FrontTable {
            fronts,
            words,
            borders,
            places,
            kind: self.kind,
            is_hermitian: self.is_hermitian.into(),
        };
        (table, self.flags.output(), &self.batches)
    }
}

pub(super) fn batch_layout<'a>(
    table: FrontTable<'a>,
    tally: Out<'a, Tally>,
    number: usize,
    ranges: &BlockRanges,
) -> BatchLayout<'a> {
    let starts = table.words.slice(ranges.starts.clone());
    BatchLayout { table, starts, tally, first: ranges.first as u32, number: number as u32 }
}
