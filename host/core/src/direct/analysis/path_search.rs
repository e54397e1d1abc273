//! Dijkstra's search for augmenting paths, from one free row or from many at once. It changes nothing itself.
//!
//! Azad, Buluç and Pothen (2017), "Computing maximum cardinality matchings in parallel on bipartite graphs via
//! tree-grafting", IEEE Trans. Parallel Distrib. Syst. 28, for the search from many rows.

use super::compress::Pattern;
use super::radix_heap::RadixHeap;

pub const UNMATCHED: u32 = u32::MAX;
/// The cost of an entry that may not be matched.
pub const FORBIDDEN: u16 = u16::MAX;

/// In place of a label's number.
const NONE: u32 = u32::MAX;

/// A cost for each entry of a pattern.
#[derive(Clone, Copy)]
pub struct Costs<'a> {
    pub pattern: Pattern<'a>,
    pub values: &'a [u16],
}

impl Costs<'_> {
    pub fn row(self, i: u32) -> impl Iterator<Item = (u32, u16)> {
        let (row, start) = (self.pattern.row(i as usize), self.pattern.offsets[i as usize] as usize);
        row.iter().copied().zip(self.values[start..].iter().copied()).filter(|entry| entry.1 != FORBIDDEN)
    }

    pub fn get(self, i: u32, j: u32) -> Option<u16> {
        let at = self.pattern.row(i as usize).binary_search(&j).ok()?;
        Some(self.values[self.pattern.offsets[i as usize] as usize + at])
    }
}

/// A column's price, and its matched entry. In that entry's row, no cost and price add up to less than these.
#[derive(Clone, Copy)]
pub struct Column {
    pub price: u64,
    pub row: u32,
    pub cost: u16,
}

/// The shortest known way to a column.
#[derive(Clone, Copy)]
struct Label {
    distance: u64,
    column: u32,
    /// The last entry on the way, and the label of the column to which its row is matched.
    row: u32,
    cost: u16,
    previous: u32,
    /// The place of the way's first row among the roots.
    tree: u32,
}

/// Arrays that are reused from search to search.
pub struct PathSearch<'a> {
    costs: Costs<'a>,
    labels: Vec<Label>,
    label_of: Vec<u32>,
    /// The distance that has been reached, the labels at it in order of arrival, and how many of those are dealt with.
    radius: u64,
    nearest: Vec<u32>,
    settled: usize,
    farther: RadixHeap,
    /// For each tree, the label of the free column that it has found.
    ends: Vec<u32>,
    /// In a search from one row, the distance of that column. Nothing as far is of use.
    horizon: u64,
    reads: usize,
}

impl<'a> PathSearch<'a> {
    pub fn new(costs: Costs<'a>) -> Self {
        Self {
            costs,
            labels: Vec::new(),
            label_of: vec![NONE; costs.pattern.rows()],
            radius: 0,
            nearest: Vec::new(),
            settled: 0,
            farther: RadixHeap::new(),
            ends: Vec::new(),
            horizon: u64::MAX,
            reads: 0,
        }
    }

    /// Whether the cheapest path from `root` to a free column is found within `most_reads` entries.
    pub fn find_path(&mut self, columns: &[Column], root: u32, most_reads: usize) -> bool {
        self.start(columns, &[root]);
        while self.radius < self.horizon {
            match self.next_nearest() {
                Some(label) => {
                    let row = columns[self.labels[label as usize].column as usize].row;
                    if self.reads + self.costs.pattern.row(row as usize).len() > most_reads {
                        return false;
                    }
                    self.scan_from(columns, label);
                }
                None if self.widen() => {}
                None => return false,
            }
        }
        true
    }

    /// Whether any of `roots` has a path. The search ends once it has gone on as long again without finding another.
    pub fn find_paths(&mut self, columns: &[Column], roots: &[u32]) -> bool {
        if let [root] = roots {
            return self.find_path(columns, *root, usize::MAX);
        }
        self.start(columns, roots);
        // A tree that has its path grows only after the others, so as not to take the free columns around it.
        let (mut found, mut most_reads, mut postponed) = (0, usize::MAX, Vec::new());
        while found < roots.len() && self.reads <= most_reads {
            if let Some(label) = self.next_nearest() {
                let Label { column, tree, .. } = self.labels[label as usize];
                let end = &mut self.ends[tree as usize];
                match (*end, columns[column as usize].row) {
                    (NONE, UNMATCHED) => (*end, found, most_reads) = (label, found + 1, 2 * self.reads),
                    (NONE, _) => self.scan_from(columns, label),
                    (_, UNMATCHED) => {}
                    _ => postponed.push(label),
                }
            } else if let Some(label) = postponed.pop() {
                self.scan_from(columns, label);
            } else if !self.widen() {
                break;
            }
        }
        found > 0
    }

    /// The columns that the paths just found change, as they are to be. A later mention replaces an earlier one.
    pub fn changes(&self, columns: &[Column], changes: &mut Vec<(u32, Column)>) {
        let raised = |label: &Label| {
            let column = columns[label.column as usize];
            Column { price: column.price + self.radius - label.distance, ..column }
        };
        let inside = self.labels.iter().filter(|label| label.distance < self.radius);
        changes.extend(inside.map(|label| (label.column, raised(label))));
        for &end in &self.ends {
            let path = std::iter::successors(self.labels.get(end as usize), |label| {
                self.labels.get(label.previous as usize)
            });
            changes.extend(
                path.map(|label| {
                    (label.column, Column { row: label.row, cost: label.cost, ..raised(label) })
                }),
            );
        }
    }

    /// How far each price can fall: no further than to zero, or than the other entries of its column allow.
    pub fn excess_prices(&mut self, columns: &[Column]) -> impl Iterator<Item = u64> {
        self.start(columns, &[]);
        for (&Column { price, row, cost }, column) in columns.iter().zip(0..) {
            self.offer(Label { distance: price, column, row, cost, previous: NONE, tree: 0 });
        }
        loop {
            match self.next_nearest() {
                Some(label) if columns[label as usize].row == UNMATCHED => {}
                Some(label) => self.scan_from(columns, label),
                None if self.widen() => {}
                None => return self.labels.iter().map(|label| label.distance),
            }
        }
    }

    fn start(&mut self, columns: &[Column], roots: &[u32]) {
        self.labels.drain(..).for_each(|label| self.label_of[label.column as usize] = NONE);
        (self.radius, self.settled, self.horizon, self.reads) = (0, 0, u64::MAX, 0);
        self.nearest.clear();
        self.farther.clear();
        self.ends.clear();
        self.ends.resize(roots.len(), NONE);
        for (&i, tree) in roots.iter().zip(0..) {
            let dual = self.costs.row(i).map(|(j, cost)| u64::from(cost) + columns[j as usize].price).min();
            self.scan(columns, i, dual.unwrap_or(0), NONE, tree);
        }
    }

    fn scan_from(&mut self, columns: &[Column], label: u32) {
        let Label { column, tree, .. } = self.labels[label as usize];
        let Column { price, row, cost } = columns[column as usize];
        self.scan(columns, row, u64::from(cost) + price, label, tree);
    }

    /// Offers the columns of `row`, which is at the radius. `dual` is the least sum of a cost and a price in it.
    fn scan(&mut self, columns: &[Column], row: u32, dual: u64, previous: u32, tree: u32) {
        for (column, cost) in self.costs.row(row) {
            let distance = self.radius + u64::from(cost) + columns[column as usize].price - dual;
            let known = self.labels.get(self.label_of[column as usize] as usize);
            if distance < self.horizon && known.is_none_or(|known| distance < known.distance) {
                let label = self.offer(Label { distance, column, row, cost, previous, tree });
                if let (UNMATCHED, [end]) = (columns[column as usize].row, &mut self.ends[..]) {
                    (*end, self.horizon) = (label, distance);
                }
            }
        }
        self.reads += self.costs.pattern.row(row as usize).len();
    }

    #[inline]
    fn offer(&mut self, label: Label) -> u32 {
        let number = &mut self.label_of[label.column as usize];
        match self.labels.get_mut(*number as usize) {
            Some(known) => *known = label,
            None => {
                *number = self.labels.len() as u32;
                self.labels.push(label);
            }
        }
        if label.distance == self.radius {
            self.nearest.push(*number)
        } else {
            self.farther.push(label.distance, *number)
        }
        *number
    }

    fn next_nearest(&mut self) -> Option<u32> {
        self.nearest.get(self.settled).copied().inspect(|_| self.settled += 1)
    }

    /// Moves on to the next distance, if there is one.
    fn widen(&mut self) -> bool {
        self.nearest.clear();
        self.settled = 0;
        let is_current = |distance, label: u32| self.labels[label as usize].distance == distance;
        let take = |distance, label| self.nearest.extend(is_current(distance, label).then_some(label));
        self.farther.take_least(take).map(|radius| self.radius = radius).is_some()
    }
}
