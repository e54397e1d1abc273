//! Substitution through the split fronts.
//!
//! On the way up each rank adds into a vector of its own, and a block's owner gathers the sums for its pivots. On the way down
//! it sends their solutions to all.

use bytemuck::{cast_slice, cast_slice_mut};
use hotloop_device::direct::{NO_VARIABLE, Side};

use super::assemble::variables_of;
use super::backend::{Blocks, Pass};
use super::mapping::Block;
use super::split::Finished;
use crate::Result;
use crate::direct::front::Slot;
use crate::matrix::FactorScalar;
use crate::ranks::Ranks;

/// The variables that the top of the tree has, ascending, which number its vectors.
#[derive(Default)]
pub(super) struct Numbering {
    pub variables: Vec<u32>,
    /// The numbers for the slots of each root, and of each split front.
    pub roots: Vec<Vec<Slot>>,
    fronts: Vec<Vec<Slot>>,
}

impl Numbering {
    /// `roots` has the variables that each passes on.
    pub fn new(roots: Vec<Vec<Slot>>, finished: &[Finished], borders: &[u32]) -> Self {
        let fronts = Vec::from_iter(finished.iter().map(|finished| variables_of(&finished.front, borders)));
        let all = roots.iter().chain(&fronts).flatten().flatten().copied();
        let mut variables = Vec::from_iter(all.filter(|&v| v != NO_VARIABLE));
        variables.sort_unstable();
        variables.dedup();
        let [roots, fronts] = [roots, fronts].map(|mut lists| {
            for v in lists.iter_mut().flatten().flatten() {
                *v = variables.binary_search(v).map_or(NO_VARIABLE, |number| number as u32);
            }
            lists
        });
        Self { variables, roots, fronts }
    }
}

/// Shows `visit` each row of `by_slot`, with the one of `by_number` that this side of its slot names.
pub(super) fn pair<F>(
    slots: &[Slot],
    (side, width): (Side, usize),
    by_slot: &mut [F],
    by_number: &mut [F],
    visit: impl Fn(&mut F, &mut F),
) {
    for (row, slot) in
        by_slot.chunks_mut(width).zip(slots).filter(|(_, slot)| slot[side as usize] != NO_VARIABLE)
    {
        let named = &mut by_number[slot[side as usize] as usize * width..][..width];
        row.iter_mut().zip(named).for_each(|(of_slot, of_number)| visit(of_slot, of_number));
    }
}

/// Takes this rank's part of the right-hand sides, and gives all the solutions.
pub(super) fn substitute<F: FactorScalar>(
    (ranks, backend): (&Ranks, &mut dyn Blocks<F>),
    (finished, numbering): (&[Finished], &Numbering),
    pass: Pass,
    mut sums: Vec<F>,
) -> Result<Vec<F>> {
    let (me, Pass { side, width }) = (ranks.rank(), pass);
    let others = || (0..ranks.size()).filter(|&rank| rank != me);
    let mut steps = Vec::<(&Block, &[Slot], usize, Vec<F>)>::new();
    for (Finished { blocks, first_own, .. }, slots) in finished.iter().zip(&numbering.fronts) {
        let mut number = *first_own;
        for block in blocks {
            let (slots, own) =
                (slots.get(block.slots.start..).unwrap_or_default(), block.slots.len() * width);
            let mut vector = vec![F::ZERO; if block.owner == me { block.height * width } else { own }];
            pair(slots, (side, width), &mut vector[..own], &mut sums, |load, sum| *load = *sum);
            if block.owner == me {
                let mut parts = vec![F::ZERO; own * (ranks.size() - 1)];
                ranks.trade(Vec::new(), others().zip(parts.chunks_mut(own).map(cast_slice_mut)).collect())?;
                parts
                    .chunks(own)
                    .for_each(|part| vector.iter_mut().zip(part).for_each(|(sum, &term)| *sum += term));
                backend.forward(number, pass, &mut vector)?;
                let below = slots.get(block.slots.len()..).unwrap_or_default();
                pair(below, (side, width), &mut vector[own..], &mut sums, |gain, sum| *sum += *gain);
                vector = vector[..own].to_vec();
            } else {
                ranks.trade(vec![(block.owner, cast_slice(&vector))], Vec::new())?;
            }
            steps.push((block, slots, number, vector));
            number += usize::from(block.owner == me);
        }
    }

    let (mut solved, side) = (vec![F::ZERO; sums.len()], side.other());
    for (block, slots, number, mut vector) in steps.into_iter().rev() {
        let own = vector.len();
        if block.owner == me {
            vector.resize(block.height * width, F::ZERO);
            let below = slots.get(block.slots.len()..).unwrap_or_default();
            pair(below, (side, width), &mut vector[own..], &mut solved, |x, solution| *x = *solution);
            backend.backward(number, pass, &mut vector)?;
            ranks.trade(others().map(|rank| (rank, cast_slice(&vector[..own]))).collect(), Vec::new())?;
        } else {
            ranks.trade(Vec::new(), vec![(block.owner, cast_slice_mut(&mut vector))])?;
        }
        pair(slots, (side, width), &mut vector[..own], &mut solved, |x, solution| *solution = *x);
    }
    Ok(solved)
}
