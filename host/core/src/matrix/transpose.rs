//! Transposing a pattern on all threads, with a result that their number does not change.
//!
//! A task owns a stretch of the entries, and counts them in the columns that it reaches. Sums over the tasks then give
//! each its own places in every column.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::sort::{PART_ENTRIES, fresh, rows_of};

/// In a randomly ordered matrix every task reaches all columns. Tasks are merged until this many counters for each
/// entry are enough.
const COUNTERS_PER_ENTRY: usize = 4;

struct Task {
    entries: Range<usize>,
    reach: Range<usize>,
}

/// The offsets and columns of the transpose, and where each of its entries lies in the original.
pub(crate) fn transpose_pattern(cols: usize, offsets: &[u32], columns: &[u32]) -> [Vec<u32>; 3] {
    let tasks = plan(cols, columns);
    let count = |task: &Task| {
        let mut counts = fresh::<u32>(task.reach.len());
        columns[task.entries.clone()].iter().for_each(|&j| counts[j as usize - task.reach.start] += 1);
        counts
    };
    let mut counts: Vec<_> = tasks.par_iter().map(count).collect();

    // Each count becomes that of the tasks before it.
    let mut starts = fresh::<u32>(cols + 1);
    let shared_counts = Vec::from_iter(counts.iter_mut().map(|counts| shared(counts)));
    starts[..cols].par_chunks_mut(PART_ENTRIES).enumerate().for_each(|(chunk, lengths)| {
        let first = chunk * PART_ENTRIES;
        for (Task { reach, .. }, counts) in tasks.iter().zip(&shared_counts) {
            for j in reach.start.max(first)..reach.end.min(first + lengths.len()) {
                let (count, before) = (&counts[j - reach.start], lengths[j - first]);
                lengths[j - first] += count.load(Relaxed);
                count.store(before, Relaxed);
            }
        }
    });
    starts.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start));

    let (mut rows, mut sources) = (fresh(columns.len()), fresh(columns.len()));
    let (shared_rows, shared_sources) = (shared(&mut rows), shared(&mut sources));
    tasks.into_par_iter().zip(counts).for_each(|(Task { entries, reach }, mut next)| {
        next.iter_mut().zip(&starts[reach.clone()]).for_each(|(next, start)| *next += start);
        for (i, span) in rows_of(offsets, entries) {
            for (k, &j) in span.clone().zip(&columns[span]) {
                let at = &mut next[j as usize - reach.start];
                let place = std::mem::replace(at, *at + 1) as usize;
                shared_rows[place].store(i, Relaxed);
                shared_sources[place].store(k as u32, Relaxed);
            }
        }
    });
    [starts, rows, sources]
}

fn plan(cols: usize, columns: &[u32]) -> Vec<Task> {
    let length = columns.len().div_ceil(2 * rayon::current_num_threads()).max(PART_ENTRIES);
    let task = |(number, own): (usize, &[u32])| {
        let (least, greatest) = own.iter().fold((u32::MAX, 0), |(low, high), &j| (low.min(j), high.max(j)));
        Task {
            entries: number * length..number * length + own.len(),
            reach: least as usize..greatest as usize + 1,
        }
    };
    let mut tasks: Vec<_> = columns.par_chunks(length).enumerate().map(task).collect();
    while tasks.iter().map(|task| task.reach.len()).sum::<usize>() > cols + COUNTERS_PER_ENTRY * columns.len()
    {
        let merge = |pair: &[Task]| {
            let (a, b) = (&pair[0], &pair[pair.len() - 1]);
            let reach = a.reach.start.min(b.reach.start)..a.reach.end.max(b.reach.end);
            Task { entries: a.entries.start..b.entries.end, reach }
        };
        tasks = tasks.chunks(2).map(merge).collect();
    }
    tasks
}

/// Lets threads write to different places of one array. Relaxed stores cost no more than plain ones.
fn shared(items: &mut [u32]) -> &[AtomicU32] {
    const { assert!(align_of::<u32>() == align_of::<AtomicU32>()) };
    // SAFETY: the types have one size and alignment, and the exclusive borrow keeps plain accesses out.
    unsafe { &*(std::ptr::from_mut(items) as *const [AtomicU32]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_patterns_are_transposed_alike_on_any_number_of_threads() {
        let mut random = fastrand::Rng::with_seed(1);
        for (rows, cols, width) in [(0, 0, 0), (5, 3, 0), (3, 1, 1), (30_000, 900, 5), (150_000, 400_000, 1)]
        {
            let offsets = Vec::from_iter((0..=rows).map(|i| i * width));
            let columns = Vec::from_iter((0..rows * width).map(|_| random.u32(..cols)));
            let mut sources = Vec::from_iter(0..rows * width);
            sources.sort_by_key(|&k| columns[k as usize]);
            let starts = (0..=cols).map(|j| sources.partition_point(|&k| columns[k as usize] < j) as u32);
            let expected = [starts.collect(), sources.iter().map(|k| k / width).collect(), sources];
            for threads in [1, 3] {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                assert!(pool.install(|| transpose_pattern(cols as usize, &offsets, &columns)) == expected);
            }
        }
    }
}
