//! The choice of pivots within a window, and its factorisation.

use super::{BatchLayout, FrontLayout, Kind, Panels, WINDOW};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_max};
use crate::{Out, Plain, RealScalar, Scalar, Shared, SharedMemory};

/// Threads form a square of this side, and each holds `SHARE` x `SHARE` entries, interleaved.
const SIDE: usize = 16;
const SHARE: usize = WINDOW / SIDE;
const WARPS: usize = SIDE * SIDE / WARP_SIZE;
const STRIDE: usize = WINDOW + 1;

const fn shared_bytes<T>() -> usize {
    size_of::<T>() * (WINDOW * STRIDE + 6 * WINDOW) + 2 * WINDOW + 4 * WARPS
}

/// What became of a window.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WindowPivots {
    /// How many pivots passed the threshold test, counted from the first. See [`WindowPivots::accepted`].
    pub passed: u32,
    /// How many pivots were taken, a 2 x 2 one counting twice. What remained was as good as zero or, for
    /// Cholesky, not positive.
    pub taken: u32,
    /// Bit `k` is set if pivots `k` and `k + 1` are one 2 x 2 pivot.
    pub pairs: u64,
    /// Each pivot's row and column in the window.
    pub places: [[u8; 2]; WINDOW],
    /// A bit for each negative eigenvalue of `D`.
    pub negative: u64,
}

// SAFETY: integers, with no padding.
unsafe impl Plain for WindowPivots {}

impl WindowPivots {
    /// How many of the `passed` pivots stand: a 2 x 2 pivot does so whole or not at all.
    #[inline(always)]
    pub fn accepted(passed: u32, pairs: u64) -> u32 {
        passed - u32::from(passed > 0 && pairs >> (passed - 1) & 1 == 1)
    }
}

/// The rule by which both backends choose a pivot: the largest entry, where for LDLt a diagonal entry counts
/// for more, and an entry off the diagonal stands for a 2 x 2 pivot.
///
/// Bunch and Parlett (1971), "Direct methods for solving symmetric indefinite systems of linear equations", SIAM J.
/// Numer. Anal. 8.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Pivot(u32);

impl Pivot {
    /// A factor of 1.6 to 1.75 in the bits of a size, which bounds growth nearly as well as the textbook's 1.56.
    const DIAGONAL_BONUS: u32 = 3 << 18;

    /// Compares sizes to 8 bits, and of equals prefers the first.
    #[inline(always)]
    pub fn offer<T: Scalar>(value: T, row: usize, column: usize, kind: Kind) -> Self {
        let size =
            value.size_bits() + if kind == Kind::Ldlt && row == column { Self::DIAGONAL_BONUS } else { 0 };
        Self(size & !0xfff | (0xfff - (column * WINDOW + row) as u32))
    }

    /// The row and column, unless the entry is below `negligible`, a power of two.
    #[inline(always)]
    pub fn place(self, negligible: f64) -> Option<(usize, usize)> {
        let at = (0xfff - (self.0 & 0xfff)) as usize;
        (self.0 >= (negligible.to_bits() >> 32) as u32).then_some((at % WINDOW, at / WINDOW))
    }

    /// The inverse of `[a b; b c]`, where `b` is the largest, as its diagonal and then its other entry.
    #[inline(always)]
    pub fn invert_pair<T: Scalar>(a: T, b: T, c: T) -> [T; 3] {
        let reciprocal = T::fma(a, c, -(b * b)).reciprocal();
        [c * reciprocal, a * reciprocal, -b * reciprocal]
    }
}

/// Factors window `step` of each front, one block a front, and leaves `T` and `V^T` in its place.
///
/// The window lives in registers. Each pivot is one Gauss-Jordan sweep that spares the entries whose row and
/// column are both done, so that the inverses of both triangles build up where the eliminated entries were.
/// Rows of `T` and `V^T` past the pivots taken are zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FactorWindow<'a, T, const KIND: u32> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub window_pivots: Out<'a, WindowPivots>,
    /// As in [`super::PivotLimits`].
    pub negligible: f64,
    pub step: u32,
}
kernel!(
    for<T: Scalar> window_cholesky(FactorWindow<'_, T, { Kind::Cholesky as u32 }>),
    threads = SIDE * SIDE,
    shared = shared_bytes::<T>(),
    resident = 2
);
kernel!(
    for<T: Scalar> window_ldlt(FactorWindow<'_, T, { Kind::Ldlt as u32 }>),
    threads = SIDE * SIDE,
    shared = shared_bytes::<T>(),
    resident = 2
);
kernel!(
    for<T: Scalar> window_lu(FactorWindow<'_, T, { Kind::Lu as u32 }>),
    threads = SIDE * SIDE,
    shared = shared_bytes::<T>(),
    resident = 2
);

/// A thread's entries, and which rows and columns of the window are still to be eliminated.
struct ThreadEntries<T> {
    entries: [[T; SHARE]; SHARE],
    open_rows: u64,
    open_columns: u64,
}

#[inline(always)]
fn row_of(a: usize) -> usize {
    thread_idx_x() % SIDE + SIDE * a
}

#[inline(always)]
fn column_of(b: usize) -> usize {
    thread_idx_x() / SIDE + SIDE * b
}

impl<T: Scalar> ThreadEntries<T> {
    #[inline(always)]
    fn is_open(&self, a: usize, b: usize) -> (bool, bool) {
        (
            (self.open_rows >> row_of(0)) >> (SIDE * a) & 1 == 1,
            (self.open_columns >> column_of(0)) >> (SIDE * b) & 1 == 1,
        )
    }

    #[inline(always)]
    fn choose(&self, kind: Kind, offers: Shared<u32>) -> Pivot {
        let mut best = Pivot::default();
        for a in 0..SHARE {
            for b in 0..SHARE {
                if self.is_open(a, b) == (true, true) {
                    best = best.max(Pivot::offer(self.entries[a][b], row_of(a), column_of(b), kind));
                }
            }
        }
        let of_warp = warp_max(best.0);
        if lane_id() == 0 {
            offers.set(warp_id(), of_warp);
        }
        sync_threads();
        Pivot(offers.cast::<[u32; WARPS]>().get(0).iter().fold(0, |best, &offer| best.max(offer)))
    }

    #[inline(always)]
    fn publish_column(&self, column: usize, to: Shared<T>) {
        for b in 0..SHARE {
            if column_of(b) == column {
                (0..SHARE).for_each(|a| to.set(row_of(a), self.entries[a][b]));
            }
        }
    }

    #[inline(always)]
    fn publish_row(&self, row: usize, to: Shared<T>) {
        for a in 0..SHARE {
            if row_of(a) == row {
                (0..SHARE).for_each(|b| to.set(column_of(b), self.entries[a][b]));
            }
        }
    }

    /// Sweeps with an `N` x `N` pivot at `rows` and `columns`, whose lines are `down` and `across`.
    #[inline(always)]
    fn sweep<const N: usize>(
        &mut self,
        (rows, columns): ([usize; N], [usize; N]),
        (down, across): ([Shared<T>; N], [Shared<T>; N]),
        inverse: [[T; N]; N],
    ) {
        for k in 0..N {
            self.open_rows &= !(1 << rows[k]);
            self.open_columns &= !(1 << columns[k]);
        }
        // With the identity in the pivot's place, its own lines need no formula of their own.
        let line = |lines: [Shared<T>; N], pivots: [usize; N], at: usize| {
            let is_pivot = (0..N).fold(false, |any, k| any | (pivots[k] == at));
            let value = |k: usize| if is_pivot { T::one_if(pivots[k] == at) } else { lines[k].get(at) };
            (is_pivot, core::array::from_fn::<T, N, _>(value))
        };
        let right: [_; SHARE] = core::array::from_fn(|b| line(across, columns, column_of(b)));
        for a in 0..SHARE {
            let (is_pivot_row, left) = line(down, rows, row_of(a));
            let multiplier =
                |k: usize| (1..N).fold(left[0] * inverse[0][k], |sum, m| T::fma(left[m], inverse[m][k], sum));
            let multipliers: [T; N] = core::array::from_fn(multiplier);
            for b in 0..SHARE {
                if self.is_open(a, b) != (false, false) {
                    let start = if is_pivot_row || right[b].0 { T::ZERO } else { self.entries[a][b] };
                    self.entries[a][b] =
                        (0..N).fold(start, |sum, k| T::fma(-multipliers[k], right[b].1[k], sum));
                }
            }
        }
    }
}

/// The pivots in the order taken: their places, and `D^-1` as each diagonal entry with the one below.
#[derive(Clone, Copy)]
struct TakenPivots<T> {
    places: Shared<[u8; 2]>,
    inverses: Shared<[T; 2]>,
    taken: usize,
    pairs: u64,
    negative: u64,
}

impl<T: Scalar> TakenPivots<T> {
    #[inline(always)]
    fn push(&mut self, row: usize, column: usize, inverse: [T; 2], negative: bool) {
        if thread_idx_x() == 0 {
            self.places.set(self.taken, [row as u8, column as u8]);
            self.inverses.set(self.taken, inverse);
        }
        self.negative |= u64::from(negative) << self.taken;
        self.taken += 1;
    }
}

impl<T: Scalar, const KIND: u32> FactorWindow<'_, T, KIND> {
    const KIND: Kind = [Kind::Cholesky, Kind::Ldlt, Kind::Lu][KIND as usize];

    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (swept, lines) = (memory.take::<T>(WINDOW * STRIDE), memory.take::<T>(4 * WINDOW));
        let (places, inverses, offers) = (memory.take(WINDOW), memory.take(WINDOW), memory.take(WARPS));
        let (front, _) = self.batch.task();
        let start = self.step * WINDOW as u32;
        let width = (front.pivots - start).min(WINDOW as u32) as usize;

        let window = self.panels.of(front).0.skip(front.at(start, start));
        let entry = |a: usize, b: usize| {
            let (i, j) = (row_of(a) as u32, column_of(b) as u32);
            let at = if Self::KIND == Kind::Lu || i >= j { front.at(i, j) } else { front.at(j, i) };
            if (i.max(j) as usize) < width { window.get(at) } else { T::ZERO }
        };
        let entries = core::array::from_fn(|a| core::array::from_fn(|b| entry(a, b)));
        let mut share = ThreadEntries { entries, open_rows: u64::MAX, open_columns: u64::MAX };
        let mut record = TakenPivots { places, inverses, taken: 0, pairs: 0, negative: 0 };
        while record.taken < width {
            // Cholesky has one barrier a step, so it needs two sets of lines. The others have two barriers.
            let first = lines.skip(record.taken % 2 * 2 * WINDOW);
            let second = first.skip(WINDOW);
            let (row, column) = match Self::KIND {
                Kind::Cholesky => (record.taken, record.taken),
                _ => match share.choose(Self::KIND, offers).place(self.negligible) {
                    Some(place) => place,
                    None => break,
                },
            };
            let is_pair = Self::KIND == Kind::Ldlt && row != column;
            share.publish_column(column, first);
            if Self::KIND == Kind::Lu {
                share.publish_row(row, second);
            } else if is_pair {
                share.publish_column(row, second);
            }
            sync_threads();
            if is_pair {
                let [a, c, b] = Pivot::invert_pair(first.get(column), first.get(row), second.get(row));
                share.sweep(
                    ([column, row], [column, row]),
                    ([first, second], [first, second]),
                    [[a, b], [b, c]],
                );
                record.pairs |= 1 << record.taken;
                record.push(column, column, [a, b], true);
                record.push(row, row, [c, T::ZERO], false);
            } else {
                let pivot = first.get(row);
                let is_positive = pivot.real() > T::Real::ZERO;
                if Self::KIND == Kind::Cholesky && !is_positive {
                    break;
                }
                let across = if Self::KIND == Kind::Lu { second } else { first };
                share.sweep(([row], [column]), ([first], [across]), [[pivot.reciprocal()]]);
                record.push(row, column, [pivot.reciprocal(), T::ZERO], pivot.real() < T::Real::ZERO);
            }
        }
        for a in 0..SHARE {
            (0..SHARE).for_each(|b| swept.set(row_of(a) + column_of(b) * STRIDE, share.entries[a][b]));
        }
        sync_threads();
        self.store(front, width, swept, record, [share.open_rows, share.open_columns]);
    }

    /// Unpacks the swept window. Thread `t` writes row `t % 64` of `T` and of `V^T`, in every fourth column.
    #[inline(always)]
    fn store(
        self,
        front: FrontLayout,
        width: usize,
        swept: Shared<T>,
        record: TakenPivots<T>,
        open: [u64; 2],
    ) {
        let (start, k, taken) = (self.step * WINDOW as u32, thread_idx_x() % WINDOW, record.taken);
        let (lower, upper) = self.panels.of(front);
        let at = |slot: usize| front.at(start + k as u32, start + slot as u32);
        let place = |k: usize| record.places.get(k).map(usize::from);
        let joins = |k: usize| record.pairs >> k & 1 == 1;
        // Entry `(k, m)` of an inverted unit triangle, in the order of the pivots.
        let triangle = |k: usize, m: usize, transposed: bool| {
            if m < k && !(m + 1 == k && joins(m)) {
                let (i, j) = if transposed { (m, k) } else { (k, m) };
                swept.get(place(i)[0] + place(j)[1] * STRIDE)
            } else {
                T::one_if(m == k)
            }
        };
        if k >= width {
            return;
        }
        let [diagonal, below] = if k < taken { record.inverses.get(k) } else { [T::ZERO; 2] };
        let scale =
            if Self::KIND == Kind::Cholesky { T::from_real(diagonal.real().square_root()) } else { T::ONE };
        let is_second = k > 0 && joins(k - 1);
        let (partner, coupling) = if is_second {
            (k - 1, record.inverses.get(k - 1)[1])
        } else {
            (k + usize::from(joins(k)), below)
        };
        for m in (thread_idx_x() / WINDOW..width).step_by(SIDE * SIDE / WINDOW) {
            if m < taken {
                let t = if k < taken { triangle(k, m, false) } else { T::ZERO };
                lower.set(at(place(m)[0]), scale * t);
                let v = match Self::KIND {
                    _ if k >= taken => T::ZERO,
                    Kind::Lu => diagonal * triangle(k, m, true),
                    _ => T::fma(diagonal, t, coupling * triangle(partner, m, false)),
                };
                if Self::KIND != Kind::Cholesky {
                    upper.set(at(place(m)[1]), v);
                }
            }
            if open[0] >> m & 1 == 1 {
                lower.set(at(m), T::ZERO);
            }
            if open[1] >> m & 1 == 1 && Self::KIND != Kind::Cholesky {
                upper.set(at(m), T::ZERO);
            }
        }

        let outcome = self.window_pivots.skip((front.first_window + self.step) as usize);
        if thread_idx_x() < WINDOW {
            if Self::KIND == Kind::Ldlt {
                lower.skip(front.at(0, front.pivots)).cast().set(start as usize + k, [diagonal, below]);
            }
            if k < taken {
                outcome.cast().set(core::mem::offset_of!(WindowPivots, places) / 2 + k, record.places.get(k));
            }
        }
        if thread_idx_x() == 0 {
            outcome.cast().set(0, [taken as u32; 2]);
            outcome.cast().set(core::mem::offset_of!(WindowPivots, pairs) / 8, record.pairs);
            outcome.cast().set(core::mem::offset_of!(WindowPivots, negative) / 8, record.negative);
        }
    }
}
