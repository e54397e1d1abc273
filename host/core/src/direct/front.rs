//! A front's slots, and how they change when pivots are delayed. `hotloop_device::direct` has the layout.

use std::ops::Range;

use hotloop_device::direct::{FrontLayout, NO_VARIABLE, Side, WINDOW, WindowPivots};

use super::Kind;
use super::analysis::AssemblyTree;

/// A slot's row variable and its column variable.
pub(super) type Slot = [u32; 2];

#[derive(Clone, Default)]
pub(super) struct Front {
    /// The variables whose matrix entries are assembled here.
    pub own: Range<u32>,
    /// Where the last slots' variables lie in the tree's `borders`.
    pub border: Range<usize>,
    pub pivots: usize,
    amendment: Option<Box<Amendment>>,
}

/// What delayed pivots have done to a front.
#[derive(Clone, Default)]
struct Amendment {
    inherited: Vec<Slot>,
    /// The pivot slots, own ones first, and then the delayed slots.
    head: Vec<Slot>,
    /// The delayed variables that go to the parent, and those that are set aside.
    handed_on: Vec<Slot>,
    null: Vec<Slot>,
}

impl Front {
    /// Front `f` of the tree, with no pivot delayed.
    #[inline]
    pub fn of(tree: &AssemblyTree, f: usize) -> Self {
        Self::new(tree.first[f]..tree.first[f + 1], tree.border_offsets[f]..tree.border_offsets[f + 1])
    }

    #[inline]
    pub fn new(own: Range<u32>, border: Range<usize>) -> Self {
        Self { pivots: own.len().next_multiple_of(2), own, border, amendment: None }
    }

    #[inline]
    pub fn is_amended(&self) -> bool {
        self.amendment.is_some()
    }

    /// Whether its pivot slots are its own variables and these, which its children have delayed.
    #[inline]
    pub fn has_inherited(&self, inherited: &[Slot]) -> bool {
        self.amendment.as_ref().map_or(inherited.is_empty(), |amendment| amendment.inherited == inherited)
    }

    /// Makes that so, and forgets which pivots had failed here.
    #[inline]
    pub fn inherit(&mut self, inherited: Vec<Slot>) {
        self.pivots = (self.own.len() + inherited.len()).next_multiple_of(2);
        self.amendment = (!inherited.is_empty()).then(|| self.amended_by(inherited));
    }

    fn amended_by(&self, inherited: Vec<Slot>) -> Box<Amendment> {
        let mut head = Vec::from_iter(self.own.clone().map(|v| [v; 2]).chain(inherited.iter().copied()));
        head.resize(self.pivots, [NO_VARIABLE; 2]);
        Box::new(Amendment { inherited, head, ..Amendment::default() })
    }

    /// A pivot slot or a delayed one.
    #[inline]
    pub fn slot(&self, slot: usize) -> Slot {
        match &self.amendment {
            Some(amendment) => amendment.head[slot],
            None if slot < self.own.len() => [self.own.start + slot as u32; 2],
            None => [NO_VARIABLE; 2],
        }
    }

    pub fn head(&self) -> impl Iterator<Item = Slot> + '_ {
        (0..self.pivots + self.delayed().len()).map(|slot| self.slot(slot))
    }

    #[inline]
    pub fn delayed(&self) -> &[Slot] {
        self.amendment.as_ref().map_or(&[], |amendment| &amendment.head[self.pivots..])
    }

    #[inline]
    pub fn handed_on(&self) -> &[Slot] {
        self.amendment.as_ref().map_or(&[], |amendment| &amendment.handed_on)
    }

    #[inline]
    pub fn null(&self) -> &[Slot] {
        self.amendment.as_ref().map_or(&[], |amendment| &amendment.null)
    }

    /// The number of pivot slots that hold a variable.
    #[inline]
    pub fn eliminated(&self) -> usize {
        self.own.len() + self.amendment.as_ref().map_or(0, |amendment| amendment.inherited.len())
            - self.delayed().len()
    }

    /// The number of slots after the pivots.
    #[inline]
    pub fn passed(&self) -> usize {
        self.delayed().len() + self.border.len()
    }

    #[inline]
    pub fn update_order(&self) -> usize {
        self.passed().next_multiple_of(2)
    }

    #[inline]
    pub fn height(&self) -> usize {
        self.pivots + self.update_order()
    }

    #[inline]
    pub fn windows(&self) -> usize {
        self.pivots.div_ceil(WINDOW)
    }

    /// The sizes as the kernels take them, with no offset in any array but the tree's.
    #[inline]
    pub fn shape(&self) -> FrontLayout {
        FrontLayout {
            border: self.border.start,
            pivots: self.pivots as u32,
            delayed: self.delayed().len() as u32,
            slots: (self.pivots + self.passed()) as u32,
            first_own: self.own.start,
            own: self.own.len() as u32,
            ..FrontLayout::default()
        }
    }

    /// The variables of the slots after the pivots.
    pub fn passed_variables<'a>(
        &'a self,
        tree: &'a AssemblyTree,
        side: Side,
    ) -> impl Iterator<Item = u32> + 'a {
        self.delayed()
            .iter()
            .map(move |slot| slot[side as usize])
            .chain(tree.borders[self.border.clone()].iter().copied())
    }

    /// The values in one panel.
    #[inline]
    pub fn panel_len(&self) -> usize {
        self.height() * self.pivots
    }

    /// The values that stay: one panel, with `D^-1` or with the other panel.
    #[inline]
    pub fn factor_len(&self, kind: Kind) -> usize {
        match kind {
            Kind::Cholesky => self.panel_len(),
            Kind::Ldlt => self.panel_len() + 2 * self.pivots,
            Kind::Lu => 2 * self.panel_len(),
        }
    }

    /// The values needed only while this front is worked on.
    #[inline]
    pub fn scratch_len(&self, kind: Kind) -> usize {
        if kind == Kind::Ldlt { self.panel_len() } else { 0 }
    }

    #[inline]
    pub fn update_len(&self) -> usize {
        self.update_order().pow(2)
    }

    /// The operations that factor it.
    #[inline]
    pub fn operations(&self, kind: Kind) -> f64 {
        let cube = |n: usize| (n as f64).powi(3);
        (cube(self.eliminated() + self.passed()) - cube(self.passed()))
            / if kind == Kind::Lu { 1.5 } else { 3.0 }
    }

    /// The row and column variables of each pivot, from the `places` of all in their windows.
    pub fn pivot_variables<'a>(
        &'a self,
        window: usize,
        places: &'a [[u8; 2]],
    ) -> impl Iterator<Item = Slot> + 'a {
        places
            .iter()
            .map(move |place| [0, 1].map(|side| self.slot(window * WINDOW + usize::from(place[side]))[side]))
    }

    /// Whether every variable in its pivot slots has a pivot that stands.
    #[inline]
    pub fn stands(&self, outcomes: &[WindowPivots]) -> bool {
        outcomes.iter().map(|outcome| outcome.standing().len()).sum::<usize>() == self.eliminated()
    }

    /// Moves the variables whose pivots did not stand to the delayed slots, and says whether there were any.
    ///
    /// Their slots stay, empty, so that a second attempt has the same windows and takes the same pivots.
    pub fn delay_failures(&mut self, outcomes: &[WindowPivots]) -> bool {
        if self.stands(outcomes) {
            return false;
        }
        let mut amendment = self.amendment.take().unwrap_or_else(|| self.amended_by(Vec::new()));
        let (pivots, delayed) = amendment.head.split_at_mut(self.pivots);
        let [rows, columns] = [0, 1].map(|side| {
            let mut delayed: Vec<u32> = delayed.iter().map(|slot| slot[side]).collect();
            for (window, outcome) in pivots.chunks_mut(WINDOW).zip(outcomes) {
                let stood: u64 = outcome.standing().iter().map(|place| 1 << place[side]).sum();
                for (i, slot) in window.iter_mut().enumerate() {
                    if stood >> i & 1 == 0 && slot[side] != NO_VARIABLE {
                        delayed.push(std::mem::replace(&mut slot[side], NO_VARIABLE));
                    }
                }
            }
            delayed.sort_unstable();
            delayed
        });
        (amendment.handed_on, amendment.null) =
            (rows.into_iter().zip(columns).map(Slot::from).collect(), Vec::new());
        amendment.head.truncate(self.pivots);
        amendment.head.extend(&amendment.handed_on);
        self.amendment = Some(amendment);
        true
    }

    /// Keeps from the parent as many of the delayed rows and columns that are null as can be paired.
    pub fn set_aside(&mut self, is_null: &[Vec<bool>; 2]) {
        let count = is_null.iter().map(|of_side| of_side.iter().filter(|&&is| is).count()).min().unwrap_or(0);
        let [rows, columns] = [0, 1].map(|side| {
            let (mut null, mut others) = (Vec::new(), Vec::new());
            for (slot, &is_null) in self.delayed().iter().zip(&is_null[side]) {
                if is_null && null.len() < count { null.push(slot[side]) } else { others.push(slot[side]) }
            }
            [null, others]
        });
        if let Some(amendment) = &mut self.amendment {
            [amendment.null, amendment.handed_on] =
                [0, 1].map(|part| rows[part].iter().zip(&columns[part]).map(|(&i, &j)| [i, j]).collect());
        }
    }
}

/// Who is whose child, among the fronts of a tree and any that are added above its roots.
#[derive(Clone)]
pub(super) struct Family {
    starts: Vec<u32>,
    children: Vec<u32>,
}

impl Family {
    pub fn of(tree: &AssemblyTree) -> Self {
        let mut starts = vec![0; tree.parent.len() + 2];
        tree.parent.iter().flatten().for_each(|&parent| starts[parent as usize + 2] += 1);
        (2..starts.len()).for_each(|f| starts[f] += starts[f - 1]);
        let mut children = vec![0; starts[starts.len() - 1] as usize];
        for (child, parent) in
            (0..).zip(&tree.parent).filter_map(|(child, parent)| Some((child, (*parent)? as usize)))
        {
            children[starts[parent + 1] as usize] = child;
            starts[parent + 1] += 1;
        }
        starts.pop();
        Self { starts, children }
    }

    #[inline]
    pub fn children(&self, f: u32) -> &[u32] {
        &self.children[self.starts[f as usize] as usize..self.starts[f as usize + 1] as usize]
    }

    /// For each front, about the time of its whole subtree, in operations.
    pub fn subtree_work(&self, tree: &AssemblyTree, kind: Kind) -> Vec<f64> {
        /// What a front and each of its entries cost beside their arithmetic.
        const OF_A_FRONT: f64 = 2e4;
        const OF_AN_ENTRY: f64 = 60.0;
        let mut work = Vec::<f64>::with_capacity(tree.parent.len());
        for f in 0..tree.parent.len() {
            let front = Front::of(tree, f);
            let own = OF_A_FRONT
                + OF_AN_ENTRY * (front.panel_len() + front.update_len() / 2) as f64
                + front.operations(kind);
            work.push(own + self.children(f as u32).iter().map(|&c| work[c as usize]).sum::<f64>());
        }
        work
    }

    /// Adds a front with this one child, and gives its number.
    pub fn add_above(&mut self, child: u32) -> u32 {
        self.children.push(child);
        self.starts.push(self.children.len() as u32);
        self.starts.len() as u32 - 2
    }
}

/// The fronts that have no parent.
pub(super) fn roots(tree: &AssemblyTree) -> impl Iterator<Item = u32> + '_ {
    (0..).zip(&tree.parent).filter(|(_, parent)| parent.is_none()).map(|(f, _)| f)
}
