//! One cell's quantile sketch: a batch of the latest values, and a summary of all before them.
//!
//! The summary is that of Greenwald and Khanna (2001), with weights and of a fixed size: some of the values in
//! ascending order, each with bounds on its rank. Merging two summaries adds those bounds, and thinning one keeps
//! them true. So every quantile comes with a bound on its own error, and nothing is random.

/// The runs whose values are kept as they are, before they enter the summary.
pub const BATCH: usize = 128;
/// The entries in a summary.
pub const ENTRIES: usize = 256;

/// A value, and where it ranks by weight.
#[derive(Clone, Copy)]
pub struct Entry {
    value: f64,
    /// At most this weight comes before the value.
    before: f64,
    /// At least this weight comes before it or is its own.
    through: f64,
}

/// An entry as it is stored: the value, then both ranks in single precision. All zeros is no entry.
pub type Packed = [f64; 2];

impl Entry {
    #[inline(always)]
    fn packed(self) -> Packed {
        let bits = |rank: f64| u64::from((rank as f32).to_bits());
        [self.value, f64::from_bits(bits(self.before) << 32 | bits(self.through))]
    }

    #[inline(always)]
    fn unpacked([value, ranks]: Packed) -> Self {
        let rank = |bits: u64| f64::from(f32::from_bits(bits as u32));
        Self { value, before: rank(ranks.to_bits() >> 32), through: rank(ranks.to_bits()) }
    }
}

/// Entries in ascending order, and the weight of all the values that they stand for.
#[derive(Clone)]
pub struct Ranked<I> {
    entries: I,
    /// There are no more entries than this.
    most: usize,
    weight: f64,
}

pub trait Entries: Iterator<Item = Entry> + Clone {}
impl<I: Iterator<Item = Entry> + Clone> Entries for I {}

/// A stored summary.
#[inline(always)]
pub fn summary(stored: &[Packed]) -> Ranked<impl Entries> {
    let used = stored.partition_point(|entry| entry[1] != 0.0);
    let entries = stored.iter().take(used).map(|&entry| Entry::unpacked(entry));
    Ranked { weight: entries.clone().next_back().map_or(0.0, |last| last.through), entries, most: used }
}

/// A batch's values that are present, in ascending order, each with its run.
pub struct Sorted {
    values: [f64; BATCH],
    runs: [u8; BATCH],
    len: usize,
}

impl Sorted {
    pub const EMPTY: Self = Self { values: [0.0; BATCH], runs: [0; BATCH], len: 0 };

    /// Sorts `value` of the first `runs` runs by Batcher's merge exchange, in which a warp's threads keep step.
    #[inline(always)]
    pub fn fill(&mut self, runs: usize, value: impl Fn(usize) -> f64) {
        self.len = 0;
        for run in 0..runs {
            let value = value(run);
            (self.values[self.len % BATCH], self.runs[self.len % BATCH]) = (value, run as u8);
            self.len += usize::from(!value.is_nan());
        }
        let top = self.len.next_power_of_two() / 2;
        let mut p = top;
        while p > 0 {
            self.exchange(p, 0, p);
            let mut q = top;
            while q > p {
                self.exchange(p, p, q - p);
                q /= 2;
            }
            p /= 2;
        }
    }

    /// Orders each pair that is `distance` apart, and whose first index has `bit` as in `pattern`.
    #[inline(always)]
    fn exchange(&mut self, bit: usize, pattern: usize, distance: usize) {
        let mut first = pattern;
        while first + distance < self.len {
            let (i, j) = (first % BATCH, (first + distance) % BATCH);
            let (a, b, of_a, of_b) = (self.values[i], self.values[j], self.runs[i], self.runs[j]);
            (self.values[i], self.values[j]) = (if b < a { b } else { a }, if b < a { a } else { b });
            (self.runs[i], self.runs[j]) =
                core::hint::select_unpredictable(b < a, (of_b, of_a), (of_a, of_b));
            first = ((first | bit) + 1) & !bit | pattern;
        }
    }

    /// The values with their exact ranks. `weights` has one for each run.
    #[inline(always)]
    pub fn ranked<'a>(&'a self, weights: &'a [f64]) -> Ranked<impl Entries> {
        let weight = move |i: usize| weights.get(usize::from(self.runs[i % BATCH])).copied().unwrap_or(0.0);
        let entries = (0..self.len).scan(0.0, move |through: &mut f64, i| {
            let before = core::mem::replace(through, *through + weight(i));
            Some(Entry { value: self.values[i % BATCH], before, through: *through })
        });
        Ranked { entries, most: self.len, weight: (0..self.len).fold(0.0, |sum, i| sum + weight(i)) }
    }
}

impl<I: Entries> Ranked<I> {
    /// The values of both.
    #[inline(always)]
    pub fn merged(self, other: Ranked<impl Entries>) -> Ranked<impl Entries> {
        let (mut ours, mut theirs) = (self.entries, other.entries);
        let (mut a, mut b) = (ours.next(), theirs.next());
        let (our_weight, their_weight) = (self.weight, other.weight);
        // Each side's `through`, at the last entry taken from it.
        let (mut past_a, mut past_b) = (0.0, 0.0);
        let entries = core::iter::from_fn(move || {
            let value = match (a, b) {
                (Some(a), Some(b)) if b.value < a.value => b.value,
                _ => a.or(b)?.value,
            };
            let before = a.map_or(our_weight, |a| a.before) + b.map_or(their_weight, |b| b.before);
            while let Some(entry) = a.filter(|entry| entry.value <= value) {
                (past_a, a) = (entry.through, ours.next());
            }
            while let Some(entry) = b.filter(|entry| entry.value <= value) {
                (past_b, b) = (entry.through, theirs.next());
            }
            Some(Entry { value, before, through: past_a + past_b })
        });
        Ranked { entries, most: self.most + other.most, weight: our_weight + their_weight }
    }

    /// Keeps the ends, and as few entries between as leave at most `gap` of unknown weight between neighbours.
    /// Returns how many that is.
    #[inline(always)]
    fn thin(&self, gap: f64, mut keep: impl FnMut(usize, Entry)) -> usize {
        let mut entries = self.entries.clone();
        let Some(mut held) = entries.next() else { return 0 };
        let (mut kept, mut reach) = (0, f64::NEG_INFINITY);
        for entry in entries {
            if entry.before > reach {
                keep(kept, held);
                (kept, reach) = (kept + 1, held.through + gap);
            }
            held = entry;
        }
        keep(kept, held);
        kept + 1
    }

    /// Hands `store` each of the [`ENTRIES`] of the most exact summary that has no more; perhaps several times.
    #[inline(always)]
    pub fn summarise(&self, mut store: impl FnMut(usize, Packed)) {
        let mut keep = |index: usize, entry: Entry| store(index.min(ENTRIES - 1), entry.packed());
        // The gap between evenly spaced entries. Those whose ranks are less sure need more.
        let even = self.weight / ENTRIES as f64;
        let mut gap = if self.most <= ENTRIES { -self.weight } else { 1.25 * even };
        let kept = loop {
            match self.thin(gap, &mut keep) {
                kept if kept > ENTRIES && gap < self.weight => gap += even / 4.0,
                kept => break kept,
            }
        };
        (kept..ENTRIES).for_each(|index| store(index, [0.0; 2]));
    }

    /// The value whose rank is surest to be near `rank`, and the most by which it can miss.
    #[inline(always)]
    fn nearest(&self, rank: f64) -> (f64, f64) {
        let mut best = (f64::NAN, f64::INFINITY);
        for entry in self.entries.clone() {
            let miss = (entry.before - rank).max(rank - entry.through).max(0.0);
            if miss < best.1 {
                best = (entry.value, miss);
            }
            if entry.through >= rank {
                break;
            }
        }
        best
    }

    /// The quantile at `share` of the weight, and a bound on its error as such a share. NaN if there is no value.
    ///
    /// It is NumPy's `linear` quantile, or with weights its `inverted_cdf`, where the bound is 0.
    #[inline(always)]
    pub fn quantile(&self, share: f64, is_weighted: bool) -> (f64, f64) {
        if self.weight == 0.0 {
            return (f64::NAN, 0.0);
        }
        let place = share * if is_weighted { self.weight } else { self.weight - 1.0 };
        let whole = place as u64 as f64;
        let (low, miss) = self.nearest(if is_weighted { place } else { whole + 0.5 });
        if is_weighted || place == whole {
            return (low, miss / self.weight);
        }
        let (high, other_miss) = self.nearest(whole + 1.5);
        (between(low, high, place - whole), miss.max(other_miss) / self.weight)
    }
}

/// The point `part` of the way from `low` to `high`, rounded as NumPy rounds it.
#[inline(always)]
pub fn between(low: f64, high: f64, part: f64) -> f64 {
    match high - low {
        step if !step.is_finite() => low * (1.0 - part) + high * part,
        step if part < 0.5 => low + step * part,
        step => high - step * (1.0 - part),
    }
}
