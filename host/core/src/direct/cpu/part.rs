//! The factors of one job's fronts, and how they are made.

use hotloop_device::direct::{Side, WINDOW, WindowPivots};

use super::Sources;
use super::assemble::{Assembly, Child};
use super::eliminate::Panels;
use crate::direct::Kind;
use crate::direct::delay::{Pivoting, Update};
use crate::direct::front::Front;
use crate::matrix::{FactorScalar, zeroed};
use crate::{Error, memory};

/// Why a factorisation stops.
pub(super) enum Halt {
    NotDefinite,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A finished front, with its offsets in its [`Part`].
pub(super) struct Held<F> {
    pub front: Front,
    pub first_factor: usize,
    pub first_pivot: usize,
    pub first_slot: usize,
    /// Until the parent takes it.
    pub update: Vec<F>,
    /// The place in this part of an extra root's child.
    pub below: Option<usize>,
}

#[derive(Default)]
pub(super) struct Part<F> {
    /// The job's fronts, and then any extra roots.
    pub held: Vec<Held<F>>,
    /// Kept from one factorisation to the next, so it may be longer than the `used` values.
    pub factors: Vec<F>,
    used: usize,
    /// By pivot slot: `D^-1` as its diagonal entry and the one below, and the row and column in the window.
    pub inverses: Vec<[F; 2]>,
    pub places: Vec<[u8; 2]>,
    pub slots: usize,
    pub negative: usize,
}

/// What one thread reuses from front to front.
#[derive(Default)]
pub(super) struct Scratch<F> {
    pub children: Vec<Child<F>>,
    strip: Vec<F>,
    spares: Vec<Vec<F>>,
    outcomes: Vec<WindowPivots>,
}

/// The values in a front's panels that stay.
pub(super) fn factor_len(front: &Front, kind: Kind) -> usize {
    front.panel_len() * if kind == Kind::Lu { 2 } else { 1 }
}

impl<F: FactorScalar> Part<F> {
    /// Forgets the last factorisation, and makes room for `len` values of the next.
    pub fn clear(&mut self, len: usize) -> Result<(), Error> {
        self.held.clear();
        self.inverses.clear();
        self.places.clear();
        (self.used, self.slots, self.negative) = (0, 0, 0);
        if self.factors.len() < len {
            self.factors = zeroed(len)?;
        }
        Ok(())
    }

    /// Factors a front, whose children are in `scratch`, again for as long as pivots fail. An extra root has a child `below`
    /// it, and is so many above the tree.
    pub fn factor(
        &mut self,
        sources: Sources<F>,
        pivoting: Pivoting,
        (mut front, below): (Front, Option<(usize, usize)>),
        scratch: &mut Scratch<F>,
    ) -> Result<(), Halt> {
        let (Sources { problem, pool, .. }, first_pivot) = (sources, self.inverses.len());
        let (kind, Scratch { children, strip, spares, outcomes }) = (problem.kind, scratch);
        self.inverses.resize(first_pivot + front.pivots, [F::ZERO; 2]);
        let mut update = Vec::new();
        for attempt in 0.. {
            let end = self.used + factor_len(&front, kind);
            if end > self.factors.len() {
                memory::ensure(size_of::<F>() * (end + end / 8), "the factorisation")?;
                self.factors.reserve_exact(end + end / 8 - self.factors.len());
                self.factors.resize(end + end / 8, F::ZERO);
            }
            let (lower, upper) = self.factors[self.used..end].split_at_mut(front.panel_len());
            let assembly = Assembly::new(sources, &front, children);
            assembly.fill_panels(lower, upper);
            let mut room = pool.take(front.scratch_len(kind), spares)?;
            let upper = if kind == Kind::Ldlt { &mut room[..front.panel_len()] } else { upper };
            let inverses = &mut self.inverses[first_pivot..];
            let mut panels = Panels {
                shape: front.shape(),
                kind,
                is_hermitian: problem.is_hermitian(),
                lower,
                upper,
                inverses,
            };
            panels.eliminate(
                pivoting.limits::<F>(problem, attempt, below.map_or(0, |below| below.1)),
                strip,
                outcomes,
            )?;
            let stands = front.stands(outcomes);
            if stands {
                update = pool.take(front.update_len(), spares)?;
                let is_filled = assembly.fill_update(&mut update[..front.update_len()]);
                panels.subtract_from(&mut update[..front.update_len()], is_filled);
            }
            pool.give(room, spares);
            match kind {
                _ if stands => break,
                Kind::Cholesky => return Err(Halt::NotDefinite),
                _ => _ = front.delay_failures(outcomes),
            }
        }
        children.drain(..).for_each(|child| pool.give(child.update, spares));
        if !front.delayed().is_empty() {
            let rest = Update { problem, values: &update, order: front.update_order() };
            front.set_aside(
                &[Side::Row, Side::Column].map(|side| rest.null_lines(&front, side, pivoting.negligible)),
            );
        }
        for (window, outcome) in outcomes.iter().enumerate() {
            self.places.extend(&outcome.places[..WINDOW.min(front.pivots - window * WINDOW)]);
            self.negative += outcome.negative as usize;
        }
        let (first_factor, first_slot) = (self.used, self.slots);
        (self.used, self.slots) = (self.used + factor_len(&front, kind), self.slots + front.height());
        self.held.push(Held {
            front,
            first_factor,
            first_pivot,
            first_slot,
            update,
            below: below.map(|below| below.0),
        });
        Ok(())
    }

    /// Takes a front's update matrix for its parent.
    pub fn child(&mut self, place: usize) -> Child<F> {
        let Held { front, update, .. } = &mut self.held[place];
        Child { front: front.clone(), update: std::mem::take(update) }
    }

    /// Factors what the root at this place hands on, in as many extra roots as that takes.
    pub fn finish_root(
        &mut self,
        sources: Sources<F>,
        pivoting: Pivoting,
        mut place: usize,
        scratch: &mut Scratch<F>,
    ) -> Result<(), Halt> {
        for extra_roots in 1.. {
            let Held { front, update, .. } = &self.held[place];
            if !sources.problem.needs_extra_root(front) {
                break;
            }
            let parent = Update { problem: sources.problem, values: update, order: front.update_order() }
                .extra_root(front)?;
            scratch.children.push(self.child(place));
            self.factor(sources, pivoting, (parent, Some((place, extra_roots))), scratch)?;
            place = self.held.len() - 1;
        }
        Ok(())
    }
}
