//! A tree of fronts, known by their sizes alone.

/// The parent of a root. It is later than every front.
pub const ROOT: u32 = u32::MAX;

/// So many fronts are not worth sharing among threads.
const SERIAL_FRONTS: usize = 512;

/// Fronts in postorder, each with the number of its pivots and of the rows in its border.
#[derive(Default)]
pub struct Forest {
    pub pivots: Vec<u32>,
    pub border: Vec<u32>,
    pub parent: Vec<u32>,
}

impl Forest {
    pub fn len(&self) -> usize {
        self.parent.len()
    }

    /// The entries of L, with its diagonal.
    pub fn entries(&self) -> u64 {
        let of_front = |(&p, &b): (&u32, &u32)| u64::from(p) * (u64::from(p) + 1 + 2 * u64::from(b)) / 2;
        self.pivots.iter().zip(&self.border).map(of_front).sum()
    }

    /// Each front that has a parent, with that parent, children first.
    pub fn edges(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.parent
            .iter()
            .enumerate()
            .filter(|(_, above)| **above != ROOT)
            .map(|(f, &above)| (f, above as usize))
    }

    /// Makes each front that `is_merged` part of its parent. Also gives the new number of each old front.
    pub fn merged(&self, is_merged: impl Fn(usize) -> bool) -> (Self, Vec<u32>) {
        let mut count = (0..self.len()).filter(|&f| !is_merged(f)).count();
        let mut new = Self { pivots: vec![0; count], border: vec![0; count], parent: vec![0; count] };
        let mut numbers = vec![0; self.len()];
        for f in (0..self.len()).rev() {
            let above = numbers.get(self.parent[f] as usize).copied().unwrap_or(ROOT);
            numbers[f] = if is_merged(f) {
                above
            } else {
                count -= 1;
                (new.border[count], new.parent[count]) = (self.border[f], above);
                count as u32
            };
            new.pivots[numbers[f] as usize] += self.pivots[f];
        }
        (new, numbers)
    }
}

/// Where each front's subtree begins, from which its children follow.
pub struct Subtrees(Vec<u32>);

/// The states of the fronts below one.
pub struct Below<'a, S> {
    start: usize,
    states: &'a mut [S],
}

impl<S> Below<'_, S> {
    pub fn get(&mut self, front: usize) -> &mut S {
        &mut self.states[front - self.start]
    }
}

impl Subtrees {
    pub fn of(forest: &Forest) -> Self {
        let mut first = Vec::from_iter(0..forest.len() as u32);
        forest.edges().for_each(|(f, above)| first[above] = first[above].min(first[f]));
        Self(first)
    }

    /// The last child comes first.
    pub fn children(&self, front: usize) -> impl Iterator<Item = usize> {
        let before = move |end: usize| (end > self.0[front] as usize).then(|| end - 1);
        std::iter::successors(before(front), move |&child| before(self.0[child] as usize))
    }

    /// Sets the state of each front after those below it, with subtrees side by side.
    pub fn bottom_up<S: Send, Scratch: Default>(
        &self,
        states: &mut [S],
        visit: &(impl Fn(&mut Scratch, usize, Below<S>) -> S + Sync),
    ) {
        self.visit_range(0, states, visit);
    }

    /// Returns the fronts whose subtrees begin before `start`, unvisited.
    fn visit_range<S: Send, Scratch: Default>(
        &self,
        start: usize,
        states: &mut [S],
        visit: &(impl Fn(&mut Scratch, usize, Below<S>) -> S + Sync),
    ) -> Vec<usize> {
        let mut waiting = if states.len() <= SERIAL_FRONTS {
            Vec::from_iter(start..start + states.len())
        } else {
            let half = states.len() / 2;
            let (early, late) = states.split_at_mut(half);
            let (mut early, late) = rayon::join(
                || self.visit_range(start, early, visit),
                || self.visit_range(start + half, late, visit),
            );
            early.extend(late);
            early
        };
        let mut scratch = Scratch::default();
        waiting.retain(|&f| {
            let is_inside = self.0[f] as usize >= start;
            if is_inside {
                states[f - start] = visit(&mut scratch, f, Below { start, states });
            }
            !is_inside
        });
        waiting
    }
}
