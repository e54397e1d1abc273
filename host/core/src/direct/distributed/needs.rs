//! What each rank will take, which is known before anything is factored.

use serde::{Deserialize, Serialize};

use super::assemble::PIECE;
use super::backend::Shape;
use super::mapping::{Block, Top};
use super::portion::Portion;
use super::shares::Member;
use crate::direct::Kind;
use crate::direct::cpu::CpuFactoriser;
use crate::direct::front::Front;
use crate::direct::gpu::{GpuBlocks, GpuFactoriser, too_little};
use crate::direct::summary::entries;
use crate::matrix::FactorScalar;
use crate::memory::size_text;
use crate::{Error, Result};

/// The most right-hand sides that go through the tree together.
pub(super) const WIDEST_PASS: usize = 32;

/// One rank's part of a factorisation, if no pivot is delayed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankNeeds {
    pub rank: usize,
    pub host: String,
    /// Such as `gpu (NVIDIA H200)`.
    pub backend: String,
    /// Of the work, as planned.
    pub share: f64,
    pub factor_nnz: usize,
    /// Of its host's memory. Rank 0 also has the matrix and its analysis.
    pub host_bytes: usize,
    /// Of its card's memory, for the fastest plan.
    pub gpu_bytes: usize,
    /// The least of that which will do, with the factors kept on the host.
    pub least_gpu_bytes: usize,
}

/// A rank's blocks, in values.
#[derive(Default)]
struct BlockSizes {
    entries: usize,
    factors: usize,
    /// The most at one time: of a front's blocks; of those with the factors before; and of what is on the host beside them.
    largest_front: usize,
    peak: usize,
    beside: usize,
    largest: Shape,
}

impl BlockSizes {
    fn of(top: &Top, kind: Kind, rank: usize) -> Self {
        let (mut sizes, panels) = (Self::default(), 1 + usize::from(kind == Kind::Lu));
        let of_root = |order: usize| panels * order * (order + PIECE.min(order)) / 2;
        let mut waiting = Vec::from_iter(
            top.roots.iter().map(|root| if root.rank == rank { of_root(root.border.len()) } else { 0 }),
        );
        for split in &top.fronts {
            let (front, blocks) = (split.front(), top.cut(&split.front(), split.first_turn));
            let own = blocks.iter().filter(|block| block.owner == rank);
            let (pivots, passed): (Vec<&Block>, _) = own.partition(|block| block.slots.start < front.pivots);
            let [factors, update] = [&pivots, &passed].map(|blocks| {
                blocks.iter().map(|block| block.shape().front().factor_len(kind)).sum::<usize>()
            });
            sizes.entries += pivots.iter().map(|block| entries(&block.shape().front(), kind)).sum::<usize>();
            if factors + update > 0 && blocks[0].shape().panel_len() > sizes.largest.panel_len() {
                sizes.largest = blocks[0].shape();
            }
            sizes.largest_front = sizes.largest_front.max(factors + update);
            sizes.peak = sizes.peak.max(sizes.factors + factors + update);
            // A child's columns arrive before they are added, and two blocks' multipliers are held.
            sizes.beside = sizes
                .beside
                .max(waiting.iter().sum::<usize>() + factors + update + 4 * sizes.largest.panel_len());
            split.children.iter().for_each(|&child| waiting[child] = 0);
            waiting.push(update);
            sizes.factors += factors;
        }
        sizes
    }
}

/// A rank's needs, and how its card is divided.
pub(super) struct Plan {
    pub needs: RankNeeds,
    /// The bytes for its subtrees, and for its blocks.
    pub caps: [usize; 2],
    /// Why it cannot work.
    pub shortage: Option<Error>,
}

impl Plan {
    /// `card_bytes` is what the rank may take on its card.
    pub fn new<F: FactorScalar>(
        portion: &Portion<F::Double>,
        top: &Top,
        (rank, member, share): (usize, &Member, f64),
        card_bytes: usize,
    ) -> Self {
        let (input, kind, tree) = (portion.input(), portion.problem.kind, &portion.problem.tree);
        let (blocks, fronts) =
            (BlockSizes::of(top, kind, rank), || (0..tree.parent.len()).map(|f| Front::of(tree, f)));
        let mut needs = RankNeeds {
            rank,
            host: member.host.clone(),
            backend: member.backend.clone(),
            share,
            factor_nnz: blocks.entries + fronts().map(|front| entries(&front, kind)).sum::<usize>(),
            host_bytes: portion.bytes() + size_of::<F>() * blocks.beside,
            gpu_bytes: 0,
            least_gpu_bytes: 0,
        };
        if member.card.is_none() {
            needs.host_bytes += CpuFactoriser::<F>::bytes(input) + size_of::<F>() * blocks.peak;
            let shortage = (needs.host_bytes > member.limit).then(|| {
                let [needed, limit] = [needs.host_bytes, member.limit].map(size_text);
                Error::Machine(format!(
                    "out of memory: the factorisation needs {needed}, and may use {limit}"
                ))
            });
            return Self { needs, caps: [0; 2], shortage };
        }

        let of_subtrees = if tree.parent.is_empty() { [0; 2] } else { GpuFactoriser::<F>::bytes(input) };
        // An eighth more, where pivots can be delayed.
        let of_blocks = [blocks.peak, blocks.largest_front]
            .map(|len| size_of::<F>() * (len + GpuBlocks::<F>::work_len(blocks.largest, WIDEST_PASS)))
            .map(|bytes| if kind == Kind::Cholesky { bytes } else { bytes + bytes / 8 });
        (needs.gpu_bytes, needs.least_gpu_bytes) =
            (of_subtrees[0] + of_blocks[0], of_subtrees[1] + of_blocks[1]);
        // Delayed pivots may want what is spare for either.
        let spare = if top.fronts.is_empty() { 0 } else { card_bytes.saturating_sub(needs.gpu_bytes) };
        let for_blocks = (of_blocks[0] + spare / 2).min(card_bytes.saturating_sub(of_subtrees[1]));
        let largest_root =
            top.roots.iter().filter(|root| root.rank == rank).map(|root| root.border.len().pow(2)).max();
        needs.host_bytes += size_of::<F>() * (blocks.largest_front + largest_root.unwrap_or(0))
            + needs.gpu_bytes.saturating_sub(card_bytes);
        let shortage = (needs.least_gpu_bytes > card_bytes).then(|| {
            let [needed, limit] = [needs.least_gpu_bytes, card_bytes].map(size_text);
            too_little(format!(
                "the factorisation needs at least {needed} on the card, with its factors kept on the host, and may use {limit}"
            ))
        });
        Self { needs, caps: [card_bytes - for_blocks, for_blocks], shortage }
    }
}

/// Refuses needs that the ranks of a host cannot all have.
pub(super) fn check_hosts(needs: &[RankNeeds], members: &[Member]) -> Result<()> {
    for member in members {
        let needed =
            needs.iter().filter(|needs| needs.host == member.host).map(|needs| needs.host_bytes).sum();
        if needed > member.free[0] {
            let ([needed, free], host) = ([needed, member.free[0]].map(size_text), &member.host);
            return Err(Error::Machine(format!(
                "out of memory: the ranks on {host} need {needed} of host memory, and {free} are available"
            )));
        }
    }
    Ok(())
}
