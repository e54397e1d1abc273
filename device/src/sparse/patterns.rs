//! The patterns of a product and of a transpose. The references are the host's `Pattern::times` and `Pattern::transpose`.

use core::ops::Range;

use super::rows::{Group, NO_COLUMN, Rows, Structure, row_of};
use crate::intrinsics::math::sqrt;
use crate::intrinsics::thread::index_1d;
use crate::intrinsics::warp::{lane_id, warp_ballot};
use crate::{In, Out, warp};

/// The pattern of `A B`. With no `columns` it writes the length of each row to `offsets`; with them, it fills the rows.
///
/// A group of `2^lane_bits` lanes merges the rows of `B` that a row of `A` names, 32 columns at a time, as the bits of a
/// word. So rows come out sorted, and may have any length. A lane keeps its place in one row of `B` in a register, and in
/// further ones in `cursors`, which has an element for each entry of `A` if a row is longer than a group.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MultiplyPatterns<'a> {
    pub a: Structure<'a>,
    pub b: Structure<'a>,
    /// Optional offsets. A row that is empty in them stays empty.
    pub wanted: In<'a, u32>,
    pub cursors: Out<'a, u32>,
    pub offsets: Out<'a, u32>,
    pub columns: Out<'a, u32>,
    pub lane_bits: u32,
}
kernel!(multiply_patterns(MultiplyPatterns<'_>), threads = 128);

impl MultiplyPatterns<'_> {
    fn run(self) {
        let group = Group::new(self.lane_bits);
        let is_row = group.row < self.a.rows();
        let is_wanted = self.wanted.is_empty() || matches!(group.span(self.wanted), (from, to) if from < to);
        let (first, end) = if is_wanted { group.span(self.a.offsets) } else { (0, 0) };
        let row_of_b = |entry: usize| self.b.span(self.a.columns.get(entry) as usize);
        let head = |at: usize, end: usize| if at < end { self.b.columns.get(at) } else { NO_COLUMN };
        let mut own = if first + group.part < end { row_of_b((first + group.part) as usize) } else { 0..0 };
        let (further, mut least) = ((first + group.lanes, end), head(own.start, own.end));
        for entry in group.share(further) {
            let span = row_of_b(entry);
            self.cursors.set(entry, span.start as u32);
            least = least.min(head(span.start, span.end));
        }

        let mut next = if is_row && !self.columns.is_empty() { self.offsets.get(group.row) } else { 0 };
        while warp_ballot(least != NO_COLUMN) != 0 {
            let (base, mut bits) = (group.reduce(least, u32::min), 0u32);
            least = NO_COLUMN;
            let mut advance = |mut at: usize, end: usize| loop {
                let column = head(at, end);
                if column == NO_COLUMN || column - base >= u32::BITS {
                    least = least.min(column);
                    break at;
                }
                (bits, at) = (bits | 1 << (column - base), at + 1);
            };
            own.start = advance(own.start, own.end);
            for entry in group.share(further) {
                let at = advance(self.cursors.get(entry) as usize, row_of_b(entry).end);
                self.cursors.set(entry, at as u32);
            }
            let bits = group.reduce(bits, |a, b| a | b);
            let reach = if self.columns.is_empty() { 0 } else { u32::BITS - bits.leading_zeros() };
            for bit in group.share((0, reach)).filter(|bit| bits >> bit & 1 != 0) {
                let place = (bits & ((1 << bit) - 1)).count_ones();
                self.columns.set((next + place) as usize, base + bit as u32);
            }
            next += bits.count_ones();
        }
        if is_row && group.part == 0 && self.columns.is_empty() {
            self.offsets.set(group.row, next);
        }
    }
}

/// Thread `i` raises `longest[0]` to the length of row `i` of a square pattern that is not trusted, or to `u64::MAX` if its
/// offsets or columns are out of order or out of range. There is at least one offset.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CheckPattern<'a> {
    pub a: Structure<'a>,
    pub longest: Out<'a, u64>,
}
kernel!(check_pattern(CheckPattern<'_>), threads = 256);

impl CheckPattern<'_> {
    fn run(self) {
        let (Self { a, .. }, i) = (self, index_1d());
        let Range { start, end } = if i < a.rows() { a.span(i) } else { 0..0 };
        let bound = |k: usize| if k + 1 < end { a.columns.get(k + 1) } else { a.rows() as u32 };
        let is_right = start <= end
            && end <= a.columns.len()
            && (start..end).all(|k| a.columns.get(k) < bound(k))
            && (i > 0 || a.offsets.get(0) == 0 && a.offsets.get(a.rows()) as usize == a.columns.len());
        let longest = warp::reduce(if is_right { (end - start) as u64 } else { u64::MAX }, u64::max);
        if lane_id() == 0 {
            self.longest.atomic_max(0, longest);
        }
    }
}

/// Thread `k` counts entry `k` in its column, and notes how many had arrived there before it. `counts` starts at zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CountColumns<'a> {
    pub columns: In<'a, u32>,
    pub counts: Out<'a, u32>,
    pub arrivals: Out<'a, u32>,
}
kernel!(count_columns(CountColumns<'_>), threads = 256);

impl CountColumns<'_> {
    fn run(self) {
        let k = index_1d();
        if k < self.columns.len() {
            self.arrivals.set(k, self.counts.atomic_add(self.columns.get(k) as usize, 1));
        }
    }
}

/// Thread `i` lists each entry of row `i`, and that row, in its row of the transpose, in the order of `arrivals`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScatterEntries<'a> {
    pub a: Structure<'a>,
    pub arrivals: In<'a, u32>,
    pub offsets: In<'a, u32>,
    pub entries: Out<'a, [u32; 2]>,
}
kernel!(scatter_entries(ScatterEntries<'_>), threads = 256);

impl ScatterEntries<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.a.rows() {
            for k in self.a.span(i) {
                let at = self.offsets.get(self.a.columns.get(k) as usize) + self.arrivals.get(k);
                self.entries.set(at as usize, [k as u32, i as u32]);
            }
        }
    }
}

/// Sorts the rows of the transpose, so that the order of arrival leaves no trace. A thread counts the `entries` of its row that
/// come before its own. The work is quadratic in a row's length, which for a restriction is about an aggregate's size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RankEntries<'a> {
    pub entries: In<'a, [u32; 2]>,
    /// Of the matrix itself.
    pub columns_of_a: In<'a, u32>,
    pub offsets: In<'a, u32>,
    pub columns: Out<'a, u32>,
    pub sources: Out<'a, u32>,
}
kernel!(rank_entries(RankEntries<'_>), threads = 256);

impl RankEntries<'_> {
    fn run(self) {
        if index_1d() < self.entries.len() {
            let [source, column] = self.entries.get(index_1d());
            let row = self.columns_of_a.get(source as usize) as usize;
            let span = self.offsets.get(row) as usize..self.offsets.get(row + 1) as usize;
            let at = span.start + span.filter(|&other| self.entries.get(other)[0] < source).count();
            self.columns.set(at, column);
            self.sources.set(at, source);
        }
    }
}

/// Thread `k` sets `found[0]` if entry `k` differs from its mirror image, as `Csr::asymmetry` judges that.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindAsymmetry<'a> {
    pub a: Rows<'a>,
    pub found: Out<'a, u32>,
    pub tolerance: f64,
}
kernel!(find_asymmetry(FindAsymmetry<'_>), threads = 256);

impl FindAsymmetry<'_> {
    fn run(self) {
        let k = index_1d();
        if k < self.a.values.len() {
            let (i, (j, value)) = (row_of(self.a.pattern.offsets, k), self.a.entry(k));
            let (mirror, root) = (self.a.get(j, i as u32), |i: usize| sqrt(self.a.get(i, i as u32).abs()));
            if value != mirror
                && (value - mirror).abs()
                    > self.tolerance * value.abs().max(mirror.abs()).max(root(i) * root(j))
            {
                self.found.publish(0, 1);
            }
        }
    }
}
