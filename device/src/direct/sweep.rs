//! Elimination in a square that one block holds in its registers.
//!
//! Each pivot is one Gauss-Jordan sweep. It spares the entries whose row and column are both done, so the inverses of both
//! triangles build up where the eliminated entries were. Slots past the candidates are *passive*: they give no pivot, and
//! keep what a pivot's column and row held when it was taken.

use core::array::from_fn;
use core::mem::offset_of;

use super::{
    BatchLayout, FrontLayout, Kind, NO_VARIABLE, Panels, Pivot, PivotLimits, Side, WINDOW, WindowPivots,
};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_ballot, warp_id, warp_max};
use crate::{Out, RealScalar, Scalar, Shared, SharedMemory, warp};

/// Threads form a square, and each holds `SHARE` x `SHARE` entries, interleaved.
pub(super) const SHARE: usize = 4;
const MOST_WARPS: usize = 8;
/// The step of a slot that has given no pivot.
const UNTAKEN: u8 = u8::MAX;

/// Where entry `(i, j)` of a lower triangle lies, packed by rows.
#[inline(always)]
pub(super) const fn packed(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

/// What the sweeps of a square with `side` threads to a row take.
pub(super) const fn shared_bytes<T>(side: usize) -> usize {
    let order = SHARE * side;
    size_of::<T>() * (packed(order, 0) + 6 * order) + 4 * order + 4 * MOST_WARPS
}

/// A thread's part in the elimination of a window, or of a whole small front.
pub(super) struct Sweeps<T, const KIND: u32, const SIDE: usize> {
    pub entries: [[T; SHARE]; SHARE],
    /// A bit for each of this thread's rows, and for each of its columns.
    open: [u32; 2],
    passive: [u32; 2],
    is_hermitian: bool,
    /// Room for a packed triangle, which the caller may use before the sweeps.
    pub triangle: Shared<T>,
    lines: Shared<T>,
    offers: Shared<u32>,
    /// For each pivot, `D^-1` as its diagonal entry with the one below, and its row and column.
    inverses: Shared<[T; 2]>,
    places: Shared<[u8; 2]>,
    /// For each slot, the numbers of the pivots in its row and in its column. A passive slot has its own number.
    steps: Shared<u8>,
    taken: usize,
    pairs: u64,
    negative: u32,
}

impl<T: Scalar, const KIND: u32, const SIDE: usize> Sweeps<T, KIND, SIDE> {
    pub const ORDER: usize = SHARE * SIDE;
    const KIND: Kind = Kind::ALL[KIND as usize];
    const WARPS: usize = SIDE * SIDE / WARP_SIZE;

    #[inline(always)]
    pub fn row(a: usize) -> usize {
        thread_idx_x() % SIDE + SIDE * a
    }

    #[inline(always)]
    pub fn column(b: usize) -> usize {
        thread_idx_x() / SIDE + SIDE * b
    }

    /// All entries are zero, and the slots from `candidates` on are passive.
    #[inline(always)]
    pub fn new(memory: &mut SharedMemory, candidates: usize, is_hermitian: bool) -> Self {
        let open = [Self::row, Self::column].map(|slot| {
            (0..SHARE).map(|k| u32::from(candidates >= Self::ORDER || slot(k) < candidates) << k).sum()
        });
        let this = Self {
            entries: [[T::ZERO; SHARE]; SHARE],
            open,
            passive: open.map(|open| !open),
            is_hermitian,
            triangle: memory.take(packed(Self::ORDER, 0)),
            lines: memory.take(4 * Self::ORDER),
            offers: memory.take(MOST_WARPS),
            inverses: memory.take(Self::ORDER),
            places: memory.take(Self::ORDER),
            steps: memory.take(2 * Self::ORDER),
            taken: 0,
            pairs: 0,
            negative: 0,
        };
        if thread_idx_x() < 2 * Self::ORDER {
            let slot = thread_idx_x() / 2;
            this.steps.set(thread_idx_x(), if slot < candidates { UNTAKEN } else { slot as u8 });
        }
        this
    }

    /// The largest of the threads' values. Two calls need a barrier between them.
    #[inline(always)]
    fn block_max(&self, value: u32) -> u32 {
        let of_warp = warp_max(value);
        if lane_id() == 0 {
            self.offers.set(warp_id(), of_warp);
        }
        sync_threads();
        let offers: [u32; MOST_WARPS] = self.offers.cast().get(0);
        (0..Self::WARPS).fold(0, |best, warp| best.max(offers[warp]))
    }

    #[inline(always)]
    fn choose(&self) -> Pivot {
        let (is_symmetric, mut best) = (Self::KIND == Kind::Ldlt, Pivot::default());
        for a in 0..SHARE {
            for b in 0..if is_symmetric { a + 1 } else { SHARE } {
                let is_diagonal = is_symmetric && a == b && Self::row(0) == Self::column(0);
                if self.open[0] >> a & self.open[1] >> b & 1 == 1 {
                    let entry = Pivot::diagonal(self.entries[a][b], is_diagonal && self.is_hermitian);
                    best = best.max(Pivot::offer(entry, SIDE * a, SIDE * b, is_diagonal));
                }
            }
        }
        Pivot(self.block_max(best.moved(Self::row(0), Self::column(0)).0))
    }

    #[inline(always)]
    fn publish_column(&self, column: usize, to: Shared<T>) {
        for b in 0..SHARE {
            if Self::column(b) == column {
                (0..SHARE).for_each(|a| to.set(Self::row(a), self.entries[a][b]));
            }
        }
    }

    #[inline(always)]
    fn publish_row(&self, row: usize, to: Shared<T>) {
        for a in 0..SHARE {
            if Self::row(a) == row {
                (0..SHARE).for_each(|b| to.set(Self::column(b), self.entries[a][b]));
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
        // With the identity in the pivot's place, its own lines need no formula of their own.
        let line = |lines: [Shared<T>; N], pivots: [usize; N], at: usize| {
            let is_pivot = (0..N).fold(false, |any, k| any | (pivots[k] == at));
            let found: [T; N] = from_fn(|k| lines[k].get(at));
            (is_pivot, from_fn::<T, N, _>(|k| if is_pivot { T::one_if(pivots[k] == at) } else { found[k] }))
        };
        let left: [_; SHARE] = from_fn(|a| line(down, rows, Self::row(a)));
        let right: [_; SHARE] = from_fn(|b| line(across, columns, Self::column(b)));
        for k in 0..SHARE {
            self.open =
                [self.open[0] & !(u32::from(left[k].0) << k), self.open[1] & !(u32::from(right[k].0) << k)];
        }
        for a in 0..SHARE {
            let (is_pivot_row, left) = left[a];
            let multiplier =
                |k: usize| (1..N).fold(left[0] * inverse[0][k], |sum, m| T::fma(left[m], inverse[m][k], sum));
            let multipliers: [T; N] = from_fn(multiplier);
            for b in 0..SHARE {
                if (self.open[0] >> a | self.open[1] >> b | self.passive[0] >> a & self.passive[1] >> b) & 1
                    == 1
                {
                    let start = if is_pivot_row || right[b].0 { T::ZERO } else { self.entries[a][b] };
                    let term =
                        |sum, k: usize| T::fma(-multipliers[k], right[b].1[k].mirror(self.is_hermitian), sum);
                    self.entries[a][b] = (0..N).fold(start, term);
                }
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, row: usize, column: usize, inverse: [T; 2]) {
        if thread_idx_x() == 0 {
            self.places.set(self.taken, [row as u8, column as u8]);
            self.inverses.set(self.taken, inverse);
            self.steps.set(2 * row, self.taken as u8);
            self.steps.set(2 * column + 1, self.taken as u8);
        }
        self.taken += 1;
    }

    /// Takes up to `most` pivots.
    #[inline(always)]
    pub fn eliminate(&mut self, most: usize, negligible: f64) {
        while self.taken < most {
            // Cholesky has one barrier a step, so it needs two sets of lines. The others have two barriers.
            let first = self.lines.skip(self.taken % 2 * 2 * Self::ORDER);
            let second = first.skip(Self::ORDER);
            let (row, column) = match Self::KIND {
                Kind::Cholesky => (self.taken, self.taken),
                _ => match self.choose().place(negligible) {
                    Some(place) => place,
                    None => break,
                },
            };
            let is_pair = Self::KIND == Kind::Ldlt && row != column;
            self.publish_column(column, first);
            if Self::KIND == Kind::Lu {
                self.publish_row(row, second);
            } else if is_pair {
                self.publish_column(row, second);
            }
            sync_threads();
            if is_pair {
                let [a, c, b] = Pivot::invert_pair(
                    [first.get(column), second.get(row), first.get(row)],
                    self.is_hermitian,
                );
                let (slots, lines) = ([column, row], [first, second]);
                self.sweep((slots, slots), (lines, lines), [[a, b.mirror(self.is_hermitian)], [b, c]]);
                self.pairs |= 1 << self.taken;
                self.negative += 1;
                self.record(column, column, [a, b]);
                self.record(row, row, [c, T::ZERO]);
            } else {
                let pivot = Pivot::diagonal(first.get(row), self.is_hermitian);
                let is_positive = pivot.real() > T::Real::ZERO;
                if Self::KIND == Kind::Cholesky && !is_positive {
                    break;
                }
                let (across, inverse) =
                    (if Self::KIND == Kind::Lu { second } else { first }, pivot.reciprocal());
                self.sweep(([row], [column]), ([first], [across]), [[inverse]]);
                self.negative += u32::from(Self::KIND == Kind::Ldlt && !is_positive);
                self.record(row, column, [inverse, T::ZERO]);
            }
        }
    }

    /// Puts the entries below the pivots, or those to their right, in `triangle`, in the order of the pivots.
    #[inline(always)]
    fn stage(&self, side: Side) {
        sync_threads();
        let rows: [usize; SHARE] = from_fn(|a| self.steps.get(2 * Self::row(a)).into());
        let columns: [usize; SHARE] = from_fn(|b| self.steps.get(2 * Self::column(b) + 1).into());
        for a in 0..SHARE {
            for b in 0..SHARE {
                let (k, m) = if side == Side::Row { (rows[a], columns[b]) } else { (columns[b], rows[a]) };
                if m < k.min(self.taken) && k != UNTAKEN.into() {
                    self.triangle.set(packed(k, m), self.entries[a][b]);
                }
            }
        }
        sync_threads();
    }

    #[inline(always)]
    fn joins(&self, k: usize) -> bool {
        self.pairs >> k & 1 == 1
    }

    /// For pivot `k`: the diagonal entry of `D^-1`, the other pivot of its pair or else itself, and the entry of `D^-1` in
    /// the row of `k` and the column of that.
    #[inline(always)]
    fn inverse_row(&self, k: usize) -> (T, usize, T) {
        let [diagonal, below] = self.inverses.get(k);
        match Self::KIND {
            Kind::Cholesky => (T::from_real(diagonal.real().square_root()), k, T::ZERO),
            Kind::Ldlt if k > 0 && self.joins(k - 1) => (diagonal, k - 1, self.inverses.get(k - 1)[1]),
            _ => (diagonal, k + usize::from(self.joins(k)), below.mirror(self.is_hermitian)),
        }
    }

    /// Entry `k` of an inverted unit triangle in this slot's column.
    #[inline(always)]
    fn inverted(&self, k: usize, slot: usize, side: Side) -> T {
        let m = usize::from(self.steps.get(2 * slot + side as usize));
        if m < k && !(m + 1 == k && self.joins(m)) {
            self.triangle.get(packed(k, m))
        } else {
            T::one_if(m == k)
        }
    }

    /// Writes `T` and `V^T` for the window at `start`; their rows past the pivots taken are zero. With `limits` it is a
    /// whole front: the rest of the panels is written too, and the first pivot that fails them is given.
    #[inline(always)]
    pub fn store(
        &self,
        front: FrontLayout,
        panels: Panels<T>,
        start: u32,
        limits: Option<PivotLimits>,
    ) -> usize {
        let width = (front.pivots - start).min(WINDOW as u32) as usize;
        let (k, first) = (thread_idx_x() % Self::ORDER, thread_idx_x() / Self::ORDER);
        let ((lower, upper), at) =
            (panels.of(front), |m: usize| front.at(start + k as u32, start + m as u32));
        let columns = || (first..width).step_by(SIDE * SIDE / Self::ORDER);
        let passive = limits.filter(|_| k >= width && k < front.height() as usize);
        let mut failed = self.taken;

        self.stage(Side::Row);
        let (diagonal, partner, coupling) =
            if k < self.taken { self.inverse_row(k) } else { (T::ZERO, k, T::ZERO) };
        if k < width {
            for m in columns() {
                let t = if k < self.taken { self.inverted(k, m, Side::Row) } else { T::ZERO };
                lower.set(at(m), if Self::KIND == Kind::Cholesky { diagonal * t } else { t });
                if Self::KIND == Kind::Ldlt && limits.is_none() {
                    let other = if partner != k { self.inverted(partner, m, Side::Row) } else { T::ZERO };
                    upper.set(at(m), T::fma(diagonal, t, coupling * other));
                }
            }
            if Self::KIND == Kind::Ldlt && first == 0 {
                let inverse = if k < self.taken { self.inverses.get(k) } else { [T::ZERO; 2] };
                lower.skip(front.at(0, front.pivots)).cast().set(start as usize + k, inverse);
            }
        } else if let Some(limits) = passive {
            for m in columns() {
                let mut multiplier = T::ZERO;
                if m < self.taken {
                    let (entry, (diagonal, partner, coupling)) =
                        (self.triangle.get(packed(k, m)), self.inverse_row(m));
                    multiplier = entry * diagonal;
                    if Self::KIND == Kind::Ldlt && partner != m {
                        multiplier = T::fma(
                            self.triangle.get(packed(k, partner)),
                            coupling.mirror(self.is_hermitian),
                            multiplier,
                        );
                    }
                    let stands = limits.allows_multiplier(multiplier)
                        && (Self::KIND == Kind::Lu || limits.allows_growth(entry));
                    failed = if stands || Self::KIND == Kind::Cholesky { failed } else { failed.min(m) };
                }
                lower.set(at(m), multiplier);
            }
        }
        if Self::KIND == Kind::Lu {
            self.stage(Side::Column);
            if k < width {
                let entry =
                    |m| if k < self.taken { diagonal * self.inverted(k, m, Side::Column) } else { T::ZERO };
                columns().for_each(|m| upper.set(at(m), entry(m)));
            } else if let Some(limits) = passive {
                for m in columns() {
                    let entry = if m < self.taken { self.triangle.get(packed(k, m)) } else { T::ZERO };
                    failed = if limits.allows_growth(entry) { failed } else { failed.min(m) };
                    upper.set(at(m), entry);
                }
            }
        }
        if limits.is_some() && Self::KIND != Kind::Cholesky {
            !self.block_max(!(failed as u32)) as usize
        } else {
            failed
        }
    }

    /// The slots of the window at `start` that hold a variable. Whole warps take part.
    #[inline(always)]
    pub fn variables(batch: BatchLayout, front: FrontLayout, start: u32) -> u32 {
        let holds =
            |slot: u32| slot < front.pivots && batch.table.variable(front, slot, Side::Row) != NO_VARIABLE;
        let count =
            |half: usize| warp_ballot(holds(start + (half * WARP_SIZE + lane_id()) as u32)).count_ones();
        (0..Self::ORDER / WARP_SIZE).map(count).sum()
    }

    /// Has the last warp tell what became of the window, after [`Sweeps::store`].
    #[inline(always)]
    pub fn report(&self, batch: BatchLayout, outcome: Out<WindowPivots>, passed: usize, variables: u32) {
        if warp_id() != Self::WARPS - 1 {
            return;
        }
        let (mut mantissa, mut exponent) = (T::Double::ONE, 0);
        for k in (lane_id()..self.taken).step_by(WARP_SIZE) {
            outcome.cast().set(offset_of!(WindowPivots, places) / 2 + k, self.places.get(k));
            let [diagonal, below] = self.inverses.get(k).map(T::to_double);
            let is_second = k > 0 && self.joins(k - 1);
            if !T::IS_SINGLE && !is_second {
                let of_pair = || {
                    diagonal * self.inverses.get(k + 1)[0].to_double()
                        - below * below.mirror(self.is_hermitian)
                };
                let factor = if self.joins(k) { of_pair() } else { diagonal };
                let power = (factor.size_bits() >> 20) as i32 - 1023;
                mantissa = mantissa * (factor * f64::from_bits(((1023 - power) as u64) << 52));
                exponent += power;
            }
        }
        if !T::IS_SINGLE {
            (mantissa, exponent) =
                (warp::reduce(mantissa, |a, b| a * b), warp::reduce(exponent, i32::wrapping_add));
        }
        if lane_id() == 0 {
            let words = outcome.cast::<[u64; 2]>();
            words.set(0, [passed as u64 | (self.taken as u64) << 32, self.pairs]);
            words.set(1, [mantissa.real().to_bits(), mantissa.imaginary().to_bits()]);
            words.set(2, [i64::from(exponent) as u64, self.negative.into()]);
            if WindowPivots::accepted(passed as u32, self.pairs) < variables {
                batch.report_failure();
            } else if self.negative > 0 {
                batch.report_negative(self.negative);
            }
        }
    }
}
