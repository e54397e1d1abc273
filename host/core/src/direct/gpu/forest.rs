//! The fronts as they are now, and which kernels factor each.

use std::cmp::Reverse;

use hotloop_device::direct::WINDOW;

use super::schedule::Batch;
use crate::direct::Kind;
use crate::direct::analysis::AssemblyTree;
use crate::direct::front::{Family, Front, Slot, roots};

/// A front has at least the class of each child. So it depends on the tree alone, and no plan changes a bit of the factors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// One block holds it, of up to 32 slots or of up to 64.
    HalfWindow,
    Window,
    Tiled,
}

pub(super) struct Forest {
    fronts: Vec<Front>,
    family: Family,
    roots: Vec<u32>,
    classes: Vec<Class>,
    /// The most generations below each front.
    heights: Vec<u32>,
    is_inner: Vec<bool>,
}

impl Forest {
    /// With no pivot delayed.
    pub fn new(tree: &AssemblyTree) -> Self {
        let (count, family) = (tree.parent.len(), Family::of(tree));
        let (fronts, classes, heights) =
            (Vec::with_capacity(count), Vec::with_capacity(count), Vec::with_capacity(count));
        let mut forest =
            Self { fronts, family, roots: roots(tree).collect(), classes, heights, is_inner: Vec::new() };
        (0..count).for_each(|f| forest.push(Front::of(tree, f)));
        forest.is_inner = tree
            .parent
            .iter()
            .map(|parent| parent.is_some_and(|f| forest.class(f) != Class::Tiled))
            .collect();
        forest
    }

    fn push(&mut self, front: Front) {
        let f = self.fronts.len() as u32;
        self.heights.push(self.children(f).iter().map(|&c| self.heights[c as usize] + 1).max().unwrap_or(0));
        self.fronts.push(front);
        self.classes.push(Class::Tiled);
        self.classify(f);
    }

    /// Gives a root a parent, and that one's number.
    pub fn add_above(&mut self, root: u32, parent: Front) -> u32 {
        let f = self.family.add_above(root);
        self.push(parent);
        f
    }

    pub fn len(&self) -> usize {
        self.fronts.len()
    }

    pub fn front(&self, f: u32) -> &Front {
        &self.fronts[f as usize]
    }

    pub fn front_mut(&mut self, f: u32) -> &mut Front {
        &mut self.fronts[f as usize]
    }

    pub fn fronts(&self) -> impl Iterator<Item = &Front> {
        self.fronts.iter()
    }

    pub fn children(&self, f: u32) -> &[u32] {
        self.family.children(f)
    }

    /// The tree's own.
    pub fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// Whether its parent is small too, unless pivots are delayed.
    pub fn is_inner(&self, f: u32) -> bool {
        self.is_inner.get(f as usize) == Some(&true)
    }

    pub fn class(&self, f: u32) -> Class {
        self.classes[f as usize]
    }

    /// Brings a front's class up to date, after its children's.
    pub fn classify(&mut self, f: u32) {
        let own = match self.front(f).height() {
            height if height <= WINDOW / 2 => Class::HalfWindow,
            height if height <= WINDOW => Class::Window,
            _ => Class::Tiled,
        };
        self.classes[f as usize] = self.children(f).iter().map(|&c| self.class(c)).fold(own, Class::max);
    }

    /// Gives a front what its children hand on, and says whether that is news.
    pub fn inherit(&mut self, f: u32) -> bool {
        let inherited: Vec<Slot> =
            self.children(f).iter().flat_map(|&c| self.front(c).handed_on()).copied().collect();
        let is_news = !self.front(f).has_inherited(&inherited);
        if is_news {
            self.front_mut(f).inherit(inherited);
        }
        is_news
    }

    /// The values of all the factors, and of the largest front's.
    pub fn factor_lens(&self, kind: Kind) -> [usize; 2] {
        self.fronts()
            .map(|front| front.factor_len(kind))
            .fold([0; 2], |[sum, largest], len| [sum + len, largest.max(len)])
    }

    /// Some fronts of a batch, in the steps that factor them. A step of small fronts has children before parents. One of
    /// tiled fronts has no two related, and those with the most pivots first.
    pub fn steps(&self, batch: &Batch, fronts: &[u32]) -> Vec<Vec<u32>> {
        let height = |f: u32| if batch.level.is_none() { self.heights[f as usize] } else { 0 };
        let size = |f: u32| {
            if self.class(f) == Class::Tiled { self.front(f).pivots } else { self.front(f).panel_len() }
        };
        let mut keyed =
            Vec::from_iter(fronts.iter().map(|&f| (self.class(f), height(f), Reverse(size(f) as u32), f)));
        rayon::slice::ParallelSliceMut::par_sort_unstable(&mut keyed[..]);
        let steps = keyed.chunk_by(|a, b| a.0 == b.0 && (a.0 != Class::Tiled || a.1 == b.1));
        steps.map(|step| step.iter().map(|key| key.3).collect()).collect()
    }
}
