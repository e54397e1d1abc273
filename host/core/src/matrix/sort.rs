//! Sorting entries into rows: a stable counting sort in two levels, whose result no thread count changes.
//!
//! Each part of the input is grouped by bands of rows. Each band then collects its entries from all parts, into a stretch
//! of the output that is small enough for the cache.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::pages;

/// A row, a column, and what lies there.
pub(crate) type Entry<V> = (u32, u32, V);

pub(crate) const PART_ENTRIES: usize = 1 << 15;
const BAND_ENTRIES: usize = 1 << 16;
/// Every part has a table of the bands.
const MOST_BANDS: usize = 512;

/// Columns ascend within a row. Repeats stand in the order in which they were given.
pub(super) struct Rows<V> {
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<V>,
    pub has_repeats: bool,
}

impl<V: Pod + Send + Sync> Rows<V> {
    /// The most memory that [`Rows::sort`] takes.
    pub fn bytes(rows: usize, entries: usize) -> usize {
        4 * rows + entries * (size_of::<Entry<V>>() + 4 + size_of::<V>())
    }

    /// With a `mirror`, an entry off the diagonal also puts `mirror(value)` opposite itself. `entries` counts those
    /// too, and fits 32 bits. All rows lie below `rows`.
    pub fn sort(
        rows: usize,
        entries: usize,
        parts: impl IndexedParallelIterator<Item = Vec<Entry<V>>>,
        mirror: Option<impl Fn(V) -> V + Copy + Sync>,
    ) -> Self {
        let height = rows.div_ceil((entries / BAND_ENTRIES).clamp(1, MOST_BANDS)).next_power_of_two();
        let (shift, bands) = (height.ilog2(), rows.div_ceil(height));
        let parts: Vec<_> = parts.map(|part| Grouped::new(part, shift, bands, mirror)).collect();
        let size = |band| parts.iter().map(|part| part.of(band).len() + part.implied[band] as usize).sum();
        let sizes: Vec<usize> = (0..bands).into_par_iter().with_min_len(16).map(size).collect();

        let (mut offsets, mut columns, mut values) = (fresh(rows + 1), fresh(entries), fresh(entries));
        let (mut columns_left, mut values_left, mut start) = (&mut columns[..], &mut values[..], 0);
        let mut tasks = Vec::with_capacity(bands);
        for (number, (ends, size)) in offsets[1..].chunks_mut(height).zip(sizes).enumerate() {
            let shares = columns_left.split_off_mut(..size).zip(values_left.split_off_mut(..size));
            let (columns, values) = shares.expect("the caller counted the entries");
            tasks.push(Band { number, shift, start, ends, columns, values });
            start += size as u32;
        }
        let fill = |mut band: Band<V>| {
            band.collect(&parts, mirror);
            band.sort_rows()
        };
        let has_repeats = tasks.into_par_iter().with_max_len(1).map(fill).reduce(|| false, |a, b| a | b);
        // Returning their pages takes long enough to share out.
        parts.into_par_iter().for_each(drop);
        Self { offsets, columns, values, has_repeats }
    }
}

/// `entry(i, k)` for each position `k` of each row `i`, in parts for [`Rows::sort`].
pub(crate) fn parts_of_rows<E: Send>(
    offsets: &[u32],
    entry: impl Fn(u32, usize) -> E + Send + Sync,
) -> impl IndexedParallelIterator<Item = Vec<E>> {
    let count = offsets.last().map_or(0, |&count| count as usize);
    (0..count.div_ceil(PART_ENTRIES)).into_par_iter().map(move |part| {
        let positions = part * PART_ENTRIES..count.min((part + 1) * PART_ENTRIES);
        let mut entries = Vec::with_capacity(positions.len());
        rows_of(offsets, positions).for_each(|(i, span)| entries.extend(span.map(|k| entry(i, k))));
        entries
    })
}

/// The rows that hold these positions, each with its share of them.
pub(super) fn rows_of(offsets: &[u32], positions: Range<usize>) -> impl Iterator<Item = (u32, Range<usize>)> {
    let Range { start, end } = positions;
    let first = offsets.partition_point(|&offset| offset as usize <= start) - 1;
    let spans = offsets[first..].windows(2).take_while(move |span| (span[0] as usize) < end);
    (first as u32..).zip(spans.map(move |span| start.max(span[0] as usize)..end.min(span[1] as usize)))
}

/// Zeros, whose pages are already taken if there are many.
pub(crate) fn fresh<V: Pod + Send>(length: usize) -> Vec<V> {
    let mut zeros: Vec<V> = bytemuck::zeroed_vec(length);
    if size_of_val(&zeros[..]) >= 2 * pages::HUGE_PAGE_BYTES {
        // SAFETY: `MaybeUninit<V>` has the layout of `V`, and `take` writes only zeros, which are a valid `V`.
        pages::take(unsafe { &mut *(std::ptr::from_mut(&mut zeros[..]) as *mut [MaybeUninit<V>]) });
    }
    zeros
}

/// One part of the input, band after band.
struct Grouped<V> {
    entries: Vec<Entry<V>>,
    starts: Vec<u32>,
    /// For each band, the mirror images that are not stored, since their originals lie in the same band.
    implied: Vec<u32>,
}

impl<V: Pod> Grouped<V> {
    fn new(entries: Vec<Entry<V>>, shift: u32, bands: usize, mirror: Option<impl Fn(V) -> V>) -> Self {
        let band = |i: u32| (i >> shift) as usize;
        let (mut starts, mut implied) = (vec![0; bands + 1], vec![0; bands]);
        let (mut is_grouped, mut last) = (true, 0);
        for &(i, j, _) in &entries {
            starts[band(i) + 1] += 1;
            is_grouped &= last <= band(i);
            last = band(i);
            if mirror.is_some() {
                if band(i) == band(j) {
                    implied[band(i)] += u32::from(i != j);
                } else {
                    starts[band(j) + 1] += 1;
                    is_grouped = false;
                }
            }
        }
        (0..bands).for_each(|band| starts[band + 1] += starts[band]);
        if is_grouped {
            return Self { entries, starts, implied };
        }
        let (mut grouped, mut next) = (vec![(0, 0, V::zeroed()); starts[bands] as usize], starts.clone());
        let mut place = |entry: Entry<V>| {
            let at = &mut next[band(entry.0)];
            grouped[*at as usize] = entry;
            *at += 1;
        };
        for (i, j, value) in entries {
            place((i, j, value));
            if let Some(mirror) = mirror.as_ref().filter(|_| band(i) != band(j)) {
                place((j, i, mirror(value)));
            }
        }
        Self { entries: grouped, starts, implied }
    }

    fn of(&self, band: usize) -> &[Entry<V>] {
        &self.entries[self.starts[band] as usize..self.starts[band + 1] as usize]
    }
}

/// A band's share of the output.
struct Band<'a, V> {
    number: usize,
    shift: u32,
    /// Where the share starts in the whole.
    start: u32,
    ends: &'a mut [u32],
    columns: &'a mut [u32],
    values: &'a mut [V],
}

impl<V: Pod> Band<'_, V> {
    /// Puts each entry in its row, and leaves `ends` counted from the band's start.
    fn collect(&mut self, parts: &[Grouped<V>], mirror: Option<impl Fn(V) -> V>) {
        let (ends, columns, values) = (&mut *self.ends, &mut *self.columns, &mut *self.values);
        let (first, height) = ((self.number << self.shift) as u32, ends.len());
        let local = |i: u32| i.wrapping_sub(first) as usize;
        let implied = |i, j| mirror.as_ref().filter(|_| i != j && local(j) < height);
        for part in parts {
            for &(i, j, _) in part.of(self.number) {
                ends[local(i)] += 1;
                if implied(i, j).is_some() {
                    ends[local(j)] += 1;
                }
            }
        }
        ends.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start));
        let mut place = |i, j, value| {
            let at = &mut ends[local(i)];
            (columns[*at as usize], values[*at as usize]) = (j, value);
            *at += 1;
        };
        for part in parts {
            for &(i, j, value) in part.of(self.number) {
                place(i, j, value);
                if let Some(mirror) = implied(i, j) {
                    place(j, i, mirror(value));
                }
            }
        }
    }

    /// Sorts the rows that need it, and returns whether any has a column twice.
    fn sort_rows(self) -> bool {
        let ascend = |columns: &[u32]| columns.is_sorted_by(|a, b| a < b);
        let (mut start, mut has_repeats, mut row) = (0, false, Vec::new());
        for end in self.ends {
            let span = start..*end as usize;
            (start, *end) = (span.end, self.start + *end);
            let (columns, values) = (&mut self.columns[span.clone()], &mut self.values[span]);
            if !ascend(columns) {
                row.extend(columns.iter().copied().zip(values.iter().copied()));
                row.sort_by_key(|entry| entry.0);
                for (entry, (column, value)) in row.drain(..).zip(columns.iter_mut().zip(values)) {
                    (*column, *value) = entry;
                }
                has_repeats |= !ascend(columns);
            }
        }
        has_repeats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_comparison_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for (rows, count, reach) in
            [(0, 0, 1), (1, 9, 1), (700, 0, 1), (9001, 150_000, 40), (3000, 200_000, 3000)]
        {
            let entry = |k: u32| {
                let i = if reach < rows { (u64::from(k * 6) / 100) as u32 } else { random.u32(..rows) };
                (i, (i + random.u32(..reach)) % rows, k)
            };
            let given: Vec<_> = (0..count).map(entry).collect();
            for mirror in [None, Some(|k: u32| !k)] {
                let with_image = |&(i, j, k): &Entry<u32>| {
                    [(i, j, k)].into_iter().chain(mirror.filter(|_| i != j).map(|mirror| (j, i, mirror(k))))
                };
                let mut expected: Vec<_> = given.iter().flat_map(with_image).collect();
                expected.sort_by_key(|&(i, j, _)| (i, j));
                let parts = given.par_chunks(5000).map(<[_]>::to_vec);
                let sorted = Rows::sort(rows as usize, expected.len(), parts, mirror);
                let found = parts_of_rows(&sorted.offsets, |i, k| (i, sorted.columns[k], sorted.values[k]));
                assert!(found.flatten().collect::<Vec<_>>() == expected, "{rows} rows");
                assert_eq!(sorted.has_repeats, count > 0);
            }
        }
    }
}
