//! Runs a launch on the CPU, each GPU thread a coroutine. For tests only.
//!
//! It is unkind on purpose: blocks start in a shuffled order, a warp runs as far as it can before the next starts,
//! odd blocks take their warps backwards, shared memory starts as NaN, and asynchronous copies land as late as they may.

pub(crate) mod thread;

use std::vec::Vec;

use self::thread::{BlockMemory, Stop, Thread};
use crate::Arch;
use crate::intrinsics::target::Place;
use crate::intrinsics::warp::WARP_SIZE;

/// Rounds in which every running thread only spins, before a launch counts as hung.
const PATIENCE: usize = 10_000;

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Launch {
    pub arch: Arch,
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
    /// Whether all blocks run at once. Otherwise each ends before the next starts.
    pub cooperative: bool,
}

/// Calls `kernel` once for each thread of the launch.
///
/// # Panics
/// On an access out of bounds or misaligned, and where a GPU would hang.
pub fn run(launch: Launch, kernel: &dyn Fn()) {
    assert!(launch.threads.is_multiple_of(WARP_SIZE) && launch.threads <= 1024, "bad block size");
    let resident = if launch.cooperative { launch.blocks.max(1) } else { 1 };
    let mut order = Vec::from_iter(0..launch.blocks);
    order.sort_by_key(|&block| (block as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for numbers in order.chunks(resident) {
        let memories: Vec<_> =
            (0..resident).map(|_| BlockMemory::new(launch.threads, launch.shared_bytes)).collect();
        let mut blocks: Vec<_> = numbers
            .iter()
            .zip(&memories)
            .map(|(&block, memory)| Block::new(launch, block, memory, kernel))
            .collect();
        let mut idle_rounds = 0;
        while !blocks.is_empty() {
            let advanced = blocks.iter_mut().fold(false, |any, block| block.advance() | any);
            blocks.retain(|block| block.threads.iter().any(|thread| thread.stop != Stop::Returned));
            idle_rounds = if advanced { 0 } else { idle_rounds + 1 };
            assert!(idle_rounds < PATIENCE, "the launch hangs: threads wait for each other");
        }
    }
}

struct Block<'a> {
    threads: Vec<Thread<'a>>,
    backwards: bool,
}

impl<'a> Block<'a> {
    fn new(launch: Launch, block: usize, memory: &'a BlockMemory, kernel: &'a dyn Fn()) -> Self {
        let Launch { arch, blocks, threads, .. } = launch;
        let start = |thread| Thread::new(Place { arch, thread, threads, block, blocks }, memory, kernel);
        Self { threads: (0..threads).map(start).collect(), backwards: block % 2 == 1 }
    }

    /// Runs each warp until it must wait for others. Returns whether any thread did more than spin.
    fn advance(&mut self) -> bool {
        let warps = self.threads.len() / WARP_SIZE;
        let mut advanced = false;
        for turn in 0..warps {
            let warp = if self.backwards { warps - 1 - turn } else { turn };
            let lanes = &mut self.threads[warp * WARP_SIZE..][..WARP_SIZE];
            loop {
                for lane in lanes.iter_mut().filter(|lane| lane.stop == Stop::Ready) {
                    lane.resume();
                    advanced |= lane.stop != Stop::Ready;
                }
                if !release(lanes, Stop::Exchange) {
                    break;
                }
            }
        }
        release(&mut self.threads, Stop::Barrier) || advanced
    }
}

/// Lets the threads go on if all that have not returned wait at `meeting`.
fn release(threads: &mut [Thread], meeting: Stop) -> bool {
    let live = || threads.iter().filter(|thread| thread.stop != Stop::Returned);
    let met = live().next().is_some() && live().all(|thread| thread.stop == meeting);
    if met {
        threads
            .iter_mut()
            .filter(|thread| thread.stop == meeting)
            .for_each(|thread| thread.stop = Stop::Ready);
    }
    met
}
