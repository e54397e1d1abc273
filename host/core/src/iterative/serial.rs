//! A solver on one processor, and the way of a caller's arrays to it.

use std::sync::Arc;
use std::time::Instant;

use hotloop_device::In;

use super::callers::{OnDevice, OnHost};
use super::controls::{Controls, Method, Outcome, Preconditioner, SYMMETRY_TOLERANCE};
use super::gpu::{CardPattern, GpuKernels};
use super::kernels::{Local, Vector};
use super::multigrid::Coarsening;
use super::near_null_space::{NearNullSpace, Nodes};
use super::ordering::Ordering;
use super::outer::{Caller, OuterLoop};
use crate::gpu::{Stream, is_large};
use crate::matrix::{Csr, Dense, LduValues};
use crate::report::Phase;
use crate::{Error, Remedy, Result};

pub struct Serial<K: Local + Coarsening> {
    pub solver: OuterLoop<K>,
    /// Where each entry lies in the LDU arrays, and room for those, end to end.
    ldu: Option<(K::Array<u32>, Vector<K>)>,
    renumbering: Option<Renumbering<K>>,
    /// For a matrix in a bad order, the iterations until it is renumbered.
    countdown: Option<u32>,
    choices: (Method, Preconditioner),
    /// On a GPU: a second stream, and room for the `b` and `x` that it brings.
    inbox: Option<(Stream, [Vector<K>; 2])>,
}

/// An [`Ordering`] on the backend, with room for arrays in the caller's order.
struct Renumbering<K: Local> {
    rows: K::Array<u32>,
    places: K::Array<u32>,
    entries: K::Array<u32>,
    values: Vector<K>,
    b: Vector<K>,
    x: Vector<K>,
}

fn permute<K: Local>(k: &mut K, sources: &K::Array<u32>, from: &Vector<K>, to: &mut Vector<K>) -> Result<()> {
    k.gather(sources, from, (K::length(from), 0), to)
}

impl<K: Local + Coarsening> Serial<K> {
    /// A solver for the pattern of `a`. A solid, which has a `space`, keeps its order: a node's rows share what they read.
    pub fn new(
        k: K,
        a: &Csr,
        space: Option<NearNullSpace>,
        choices: (Method, Preconditioner),
    ) -> Result<Box<Self>> {
        let is_shuffled =
            choices.1 != Preconditioner::Jacobi && space.is_none() && Ordering::is_worth_seeking(a);
        if is_shuffled
            && K::RENUMBERING_ITERATIONS == 0
            && let Some(ordering) = Ordering::improving(a)?
        {
            return Self::in_order(k, a, &ordering, choices).map(Box::new);
        }
        let pattern = k.place_pattern_of(a)?;
        let mut solver = OuterLoop::new(k, pattern, choices.0, choices.1)?;
        solver.a.near_null_space = space;
        let countdown = Some(K::RENUMBERING_ITERATIONS).filter(|&iterations| is_shuffled && iterations > 0);
        Ok(Box::new(Self { solver, ldu: None, renumbering: None, countdown, choices, inbox: None }))
    }

    fn in_order(k: K, a: &Csr, ordering: &Ordering, choices: (Method, Preconditioner)) -> Result<Self> {
        let (pattern, entries) = ordering.apply(a)?;
        let renumbering = Renumbering {
            rows: k.upload(&ordering.rows)?,
            places: k.upload(&ordering.places)?,
            entries: k.upload(&entries)?,
            values: k.zeros(a.nnz())?,
            b: k.zeros(a.rows())?,
            x: k.zeros(a.rows())?,
        };
        let pattern = k.place(&Arc::new(pattern))?;
        let solver = OuterLoop::new(k, pattern, choices.0, choices.1)?;
        Ok(Self { solver, ldu: None, renumbering: Some(renumbering), countdown: None, choices, inbox: None })
    }

    /// Changes nothing if it fails.
    fn renumber(&mut self) -> Result<()> {
        let a = self.solver.k.fetch_matrix(&self.solver.a.matrix)?;
        let Some(ordering) = Ordering::improving(&a)? else { return Ok(()) };
        let mut new = Self::in_order(self.solver.k.sibling()?, &a, &ordering, self.choices)?;
        new.solver.take_as_diffusion(self.solver.is_diffusion());
        new.set_values(|k, own| k.write(own, 0, a.values()))?;
        if let Some(space) = &self.solver.a.near_null_space {
            new.set_near_null_space(space.vectors.clone())?;
        }
        *self = Self { ldu: self.ldu.take(), ..new };
        Ok(())
    }

    pub fn set_near_null_space(&mut self, mut vectors: Dense) -> Result<()> {
        if let Some(renumbering) = &self.renumbering {
            let rows = self.solver.k.fetch(&renumbering.rows)?;
            vectors = Dense::from_fn(rows.len(), vectors.cols(), |i, c| vectors[(rows[i] as usize, c)]);
        }
        let found = self.solver.a.near_null_space.take().map(|space| space.nodes);
        let nodes = found.unwrap_or_else(|| Nodes::regular(0..vectors.rows(), 1));
        self.solver.set_near_null_space(Some(NearNullSpace { nodes, vectors }));
        Ok(())
    }

    /// `fill` writes the values in the caller's CSR order.
    pub fn set_values(&mut self, fill: impl FnOnce(&mut K, &mut Vector<K>) -> Result<()>) -> Result<()> {
        self.solver.values_have_changed();
        let (k, own) = (&mut self.solver.k, &mut self.solver.a.matrix.values);
        let Some(Renumbering { entries, values, .. }) = &mut self.renumbering else { return fill(k, own) };
        fill(k, values)?;
        permute(k, entries, values, own)
    }

    /// `sources` is the same in every call.
    pub fn set_ldu_values(&mut self, sources: &[u32], values: &LduValues, sums: &[f64]) -> Result<()> {
        let (k, faces) = (&self.solver.k, values.upper.len());
        let (sources, mut staged) = match self.ldu.take() {
            Some(ldu) => ldu,
            None => (k.upload(sources)?, k.zeros(values.diag.len() + sums.len() + 2 * faces)?),
        };
        self.set_values(|k, own| {
            let mut used = 0;
            for part in [values.diag, sums, values.upper].into_iter().chain(values.lower) {
                k.write(&mut staged, used, part)?;
                used += part.len();
            }
            // Without a lower triangle, the upper one stands in for it.
            k.gather(&sources, &staged, (used, faces), own)
        })?;
        self.ldu = Some((sources, staged));
        Ok(())
    }

    /// Runs `work` for a caller whose vectors are in the solver's order.
    pub fn serve<T>(
        &mut self,
        caller: &mut dyn Caller<K>,
        work: impl FnOnce(&mut OuterLoop<K>, &mut dyn Caller<K>) -> Result<T>,
    ) -> Result<T> {
        match &mut self.renumbering {
            None => work(&mut self.solver, caller),
            Some(renumbering) => work(&mut self.solver, &mut Renumbered { caller, renumbering }),
        }
    }

    pub fn solve(&mut self, caller: &mut dyn Caller<K>, controls: &Controls) -> Result<Outcome> {
        let started = Instant::now();
        // Without room for a second solver, this one goes on.
        let is_renumbered = self.countdown.take_if(|left| *left == 0).is_some() && self.renumber().is_ok();
        let seconds = started.elapsed().as_secs_f64();
        let mut outcome = self.serve(caller, |solver, caller| solver.solve(caller, controls))?;
        if is_renumbered {
            outcome.seconds.add(Phase::Setup, seconds);
        }
        self.countdown = self.countdown.map(|left| left.saturating_sub(outcome.iterations));
        Ok(outcome)
    }
}

impl Serial<GpuKernels> {
    /// A solver for a matrix that is on the card. Only a stretch of its rows goes to the host, unless that shows a solid's nodes.
    pub fn of_card(
        k: GpuKernels,
        pattern: CardPattern,
        values: In<f64>,
        choices: (Method, Preconditioner),
    ) -> Result<Box<Self>> {
        const SAMPLE_ROWS: usize = 4096;
        let gpu = k.stream().clone();
        let mut solver = OuterLoop::new(k, Arc::new(pattern), choices.0, choices.1)?;
        gpu.copy(solver.a.matrix.values.output(), values)?;
        if choices.0.needs_symmetric_definite() && !solver.k.is_symmetric(&solver.a, SYMMETRY_TOLERANCE)? {
            let remedies = [Remedy::BiCgStab, Remedy::DirectSolver];
            return Err(Error::Numerical(Remedy::advise(
                "the matrix is not symmetric, as PCG needs",
                &remedies,
            )));
        }
        let mut countdown = None;
        if solver.may_coarsen() {
            let (a, first) = (&solver.a.pattern, solver.a.rows().saturating_sub(SAMPLE_ROWS) / 2);
            let offsets = gpu.download(a.offsets.input().slice(first..a.rows() + 1 - first))?;
            let entries = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
            let (columns, values) = (
                gpu.download(a.columns.input().slice(entries.clone()))?,
                gpu.download(values.slice(entries))?,
            );
            let sample = Csr::new(
                a.cols,
                offsets.iter().map(|offset| offset - offsets[0]).collect(),
                columns,
                values,
            )?;
            if Nodes::find(&sample, first).is_some() {
                solver.a.near_null_space =
                    NearNullSpace::of_pattern(&solver.k.fetch_matrix(&solver.a.matrix)?)?;
            } else if Ordering::is_worth_seeking(&sample) {
                countdown = Some(GpuKernels::RENUMBERING_ITERATIONS);
            }
        }
        Ok(Box::new(Self { solver, ldu: None, renumbering: None, countdown, choices, inbox: None }))
    }

    /// The card refreshes its hierarchy while large vectors travel, before it is known that they need an iteration.
    pub fn solve_from_host(&mut self, b: &[f64], x: &mut [f64], controls: &Controls) -> Result<Outcome> {
        if !(is_large(b) && self.solver.expects_refresh()) {
            return self.solve(&mut OnHost { b, x }, controls);
        }
        let (started, gpu) = (Instant::now(), self.solver.k.stream());
        let (side, [mut sent_b, mut sent_x]) = match self.inbox.take() {
            Some(inbox) => inbox,
            None => (gpu.fork()?, [gpu.allocate(b.len())?, gpu.allocate(x.len())?]),
        };
        let send = || side.send(sent_b.output(), b).and(side.write(sent_x.output(), x));
        let (refreshed, sent) = rayon::join(|| self.solver.refresh_ahead(), send);
        let ahead = sent.and(refreshed)?;
        let mut outcome = self.solve(&mut OnDevice { b: sent_b.input(), x: sent_x.output() }, controls)?;
        side.read(x, sent_x.input())?;
        self.inbox = Some((side, [sent_b, sent_x]));
        ahead.iter().for_each(|(phase, seconds)| outcome.seconds.add(phase, seconds));
        let counted: f64 = outcome.seconds.iter().map(|(_, seconds)| seconds).sum();
        outcome.seconds.add(Phase::Solve, started.elapsed().as_secs_f64() - counted);
        Ok(outcome)
    }
}

struct Renumbered<'a, K: Local + Coarsening> {
    caller: &'a mut dyn Caller<K>,
    renumbering: &'a mut Renumbering<K>,
}

impl<K: Local + Coarsening> Caller<K> for Renumbered<'_, K> {
    fn load(&mut self, k: &mut K, own_b: &mut Vector<K>, own_x: &mut Vector<K>) -> Result<()> {
        let Renumbering { rows, b, x, .. } = self.renumbering;
        self.caller.load(k, b, x)?;
        permute(k, rows, b, own_b)?;
        permute(k, rows, x, own_x)
    }

    fn store(&mut self, k: &mut K, own_x: &Vector<K>) -> Result<()> {
        let Renumbering { places, x, .. } = self.renumbering;
        permute(k, places, own_x, x)?;
        self.caller.store(k, x)
    }

    fn wants_iterates(&self) -> bool {
        self.caller.wants_iterates()
    }

    fn show(&mut self, k: &mut K, own_x: &Vector<K>) -> Result<()> {
        let Renumbering { places, x, .. } = self.renumbering;
        permute(k, places, own_x, x)?;
        self.caller.show(k, x)
    }
}
