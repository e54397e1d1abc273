//! PCG and BiCGStab across ranks: the solver of a single process, on a backend that spans them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use hotloop_device::halo::RelaxBorder;

use super::backend::Distributed;
use super::border::BorderKernels;
use super::halo::Halo;
use super::ledger::{Ledger, Period};
use super::partition::{Partition, check_shares};
use super::pattern::DistributedPattern;
use super::rows::RowBlock;
use super::{Balancer, Ranks, System};
use crate::gpu::Stream;
use crate::iterative::cpu::CpuKernels;
use crate::iterative::gpu::GpuKernels;
use crate::iterative::kernels::Vector;
use crate::iterative::near_null_space::{self, NearNullSpace};
use crate::iterative::operator::Assembled;
use crate::iterative::outer::{Caller, OuterLoop};
use crate::iterative::solver::{check_values, check_vectors, on_either};
use crate::iterative::{Controls, Method, Outcome, Preconditioner, Residual};
use crate::matrix::{Csr, Dense};
use crate::{Backend, Error, Result};

/// One rank's part in an iterative solver for one pattern. Each rank chooses its own backend.
///
/// The caller's vectors and values are always those of the rows that the [`System`] gave this rank, also after a
/// balancer has moved rows.
pub struct Solver {
    on: OnBackend,
    rows: HostRows,
}

enum OnBackend {
    Cpu(Box<OuterLoop<Distributed<CpuKernels>>>),
    Gpu(Box<OuterLoop<Distributed<GpuKernels>>>),
}

/// What a rank keeps in host memory.
struct HostRows {
    ranks: Ranks,
    /// The rows that it now works on.
    a: RowBlock,
    /// Who had which rows at the start, and which entries.
    home: Partition,
    home_entries: Partition,
    /// The caller's, for the rows of the start.
    near_null_space: Option<Dense>,
    /// What it took to put `a` on the backend.
    seconds_placing: f64,
    /// Those of the solves that have ended. As many are taken to follow, which can repay a move.
    earlier_iterations: f64,
    /// Those that it was to start with.
    first_shares: Option<Vec<f64>>,
}

/// What a solver can hand on to one for another pattern, on the same ranks.
#[derive(Default)]
pub(super) struct Experience {
    /// Without them, the rows stay where they are given.
    pub shares: Option<Vec<f64>>,
    pub balancer: Option<Box<dyn Balancer>>,
    pub iterations: f64,
}

/// Rows stay where they are given unless a rank would have this many times its share.
const MOST_OVERLOAD: f64 = 1.1;

impl Solver {
    pub fn new(
        ranks: &Ranks,
        backend: &Backend,
        system: System,
        preconditioner: Preconditioner,
        balancer: Option<Box<dyn Balancer>>,
    ) -> Result<Self> {
        Self::with_experience(
            ranks,
            backend,
            system,
            preconditioner,
            Experience { balancer, ..Experience::default() },
        )
    }

    pub(super) fn with_experience(
        ranks: &Ranks,
        backend: &Backend,
        System { mut a, method, .. }: System,
        preconditioner: Preconditioner,
        Experience { shares, balancer, iterations }: Experience,
    ) -> Result<Self> {
        let mut ledger = Ledger::new(ranks, &a, balancer)?;
        let (home, home_entries) = (a.rows.clone(), Partition::of_lengths(ranks.all(a.own.nnz())?));
        let is_overloaded = |shares: &&Vec<f64>| {
            let sum: f64 = shares.iter().sum();
            ledger.shares.iter().zip(*shares).any(|(given, share)| given * sum > MOST_OVERLOAD * share)
        };
        if let Some(shares) = shares.as_ref().filter(is_overloaded) {
            a.move_to(ranks, &Partition::by_weight(ranks, &a.own, shares)?)?;
            ledger.take_stock(ranks, &a)?;
        }
        let mut rows = HostRows {
            ranks: ranks.clone(),
            a,
            home,
            home_entries,
            near_null_space: None,
            seconds_placing: 0.0,
            earlier_iterations: iterations,
            first_shares: shares,
        };
        let on = match backend {
            Backend::Cpu => {
                let k = Distributed::new(CpuKernels::default(), ranks, ledger)?;
                OnBackend::Cpu(rows.place(k, method, preconditioner)?)
            }
            Backend::Gpu(gpu) => {
                let stream = Stream::of(gpu).fork()?;
                // Compiles the module now, so that no timed iteration waits for it.
                stream.resident_blocks::<RelaxBorder>()?;
                let k = Distributed::new(GpuKernels::new(&stream)?, ranks, ledger)?;
                OnBackend::Gpu(rows.place(k, method, preconditioner)?)
            }
        };
        Ok(Self { on, rows })
    }

    pub(super) fn into_experience(self) -> Experience {
        let Ledger { shares, balancer, .. } = on_either!(self.on, solver => solver.k.ledger);
        let shares = if balancer.is_some() { Some(shares) } else { self.rows.first_shares };
        Experience { shares, balancer, iterations: self.rows.earlier_iterations }
    }

    /// As [`OuterLoop::take_as_diffusion`].
    pub(super) fn take_as_diffusion(&mut self, is_diffusion: bool) {
        on_either!(&mut self.on, solver => solver.take_as_diffusion(is_diffusion))
    }

    /// Each rank's part of the work.
    pub(super) fn shares(&self) -> &[f64] {
        on_either!(&self.on, solver => &solver.k.ledger.shares)
    }

    /// New values for the entries of [`System::own_rows`], in their order. The multigrid levels are kept, and refreshed
    /// in the next solve. Symmetry is not tested again; the final residual still is.
    pub fn set_values(&mut self, values: &[f64]) -> Result<()> {
        let HostRows { ranks, a, home_entries, .. } = &mut self.rows;
        ranks.together(check_values(values.len(), home_entries.of(ranks.rank()).len()))?;
        let entries = Partition::of_lengths(ranks.all(a.own.nnz())?);
        a.own.values_mut().copy_from_slice(&shifted(ranks, [home_entries, &entries], values)?);
        let values = a.local_values(ranks)?;
        on_either!(&mut self.on, solver => {
            solver.values_have_changed();
            write_values(solver, &values)
        })
    }

    /// As [`crate::iterative::Solver::set_near_null_space`], with this rank's rows of the vectors.
    pub fn set_near_null_space(&mut self, vectors: Dense) -> Result<()> {
        let HostRows { ranks, home, .. } = &self.rows;
        ranks.together(near_null_space::check_vectors(&vectors, home.of(ranks.rank()).len()))?;
        if ranks.all(vectors.cols())?.iter().any(|&count| count != vectors.cols()) {
            return Err(Error::Input("the ranks give different numbers of vectors".into()));
        }
        self.rows.near_null_space = Some(vectors);
        let space = self.rows.present_space()?;
        on_either!(&mut self.on, solver => solver.set_near_null_space(space));
        Ok(())
    }

    /// The one that is now in use, which is never [`Preconditioner::Auto`].
    pub fn preconditioner(&self) -> Preconditioner {
        on_either!(&self.on, solver => solver.preconditioner())
    }

    /// As [`crate::iterative::Solver::solve`]. All ranks give the same controls, and get the same outcome but for
    /// its times.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64], controls: &Controls) -> Result<Outcome> {
        self.rows.ranks.together(controls.check().and_then(|()| self.rows.check_vectors(b, x)))?;
        on_either!(&mut self.on, solver => solver.solve(&mut OnRanks { rows: &mut self.rows, b, x }, controls))
            .inspect(|outcome| self.rows.earlier_iterations += f64::from(outcome.iterations))
    }

    /// Recomputes the residual from the rows in host memory, with none of the backends' code.
    pub fn residual(&self, b: &[f64], x: &[f64]) -> Result<Residual> {
        let HostRows { ranks, home, a, .. } = &self.rows;
        ranks.together(self.rows.check_vectors(b, x))?;
        let (b, x) = (shifted(ranks, [home, &a.rows], b)?, shifted(ranks, [home, &a.rows], x)?);
        let (DistributedPattern { map, local, .. }, values) = a.to_local(ranks)?;
        let x = [&x[..], &Halo::new(ranks, &map)?.fetch(ranks, &x)?].concat();
        let local = Arc::unwrap_or_clone(local);
        let a = Csr::new(local.cols, local.offsets, local.columns, values)?;
        Residual::among(&a, &x, &b, |own| ranks.all(own))
    }

    /// The rows of each multigrid level over all ranks, from the finest. Only that one until a solve has set up the others.
    pub fn level_rows(&self) -> Vec<usize> {
        on_either!(&self.on, solver => solver.level_rows())
    }

    /// The entries of each level after the finest, over all ranks.
    pub fn coarse_entries(&self) -> Vec<usize> {
        on_either!(&self.on, solver => solver.coarse_entries())
    }

    /// The rows that this rank now works on, and the elements that it needs from others for a product.
    pub fn own_rows_and_ghosts(&self) -> [usize; 2] {
        on_either!(&self.on, solver => [solver.a.rows(), solver.a.pattern.map.ghosts.len()])
    }

    /// The shares and times of all iterations so far.
    pub fn periods(&self) -> &[Period] {
        on_either!(&self.on, solver => &solver.k.ledger.periods)
    }
}

/// This rank's elements under the partition `to`, from those under `from`.
fn shifted<'a>(ranks: &Ranks, [from, to]: [&Partition; 2], own: &'a [f64]) -> Result<Cow<'a, [f64]>> {
    if from == to { Ok(own.into()) } else { from.shift(ranks, to, own).map(Cow::Owned) }
}

fn write_values<K: BorderKernels>(solver: &mut OuterLoop<Distributed<K>>, values: &[f64]) -> Result<()> {
    solver.k.own.write(&mut solver.a.matrix.local.values, 0, values)
}

impl HostRows {
    fn check_vectors(&self, b: &[f64], x: &[f64]) -> Result<()> {
        check_vectors([b.len(), x.len()], self.home.of(self.ranks.rank()).len())
    }

    /// For the rows that it now works on.
    fn present_space(&self) -> Result<Option<NearNullSpace>> {
        let shift = |vectors| self.home.shift_columns(&self.ranks, &self.a.rows, vectors);
        self.a.near_null_space(&self.ranks, self.near_null_space.as_ref().map(shift).transpose()?)
    }

    /// Gives a matrix that was just placed its values and its near-null space.
    fn fill<K: BorderKernels>(&self, solver: &mut OuterLoop<Distributed<K>>, values: &[f64]) -> Result<()> {
        write_values(solver, values)?;
        if solver.may_coarsen() {
            solver.a.near_null_space = self.present_space()?;
        }
        Ok(())
    }

    fn place<K: BorderKernels>(
        &mut self,
        k: Distributed<K>,
        method: Method,
        preconditioner: Preconditioner,
    ) -> Result<Box<OuterLoop<Distributed<K>>>> {
        let started = Instant::now();
        let (pattern, values) = self.a.to_local(&self.ranks)?;
        let mut solver = Box::new(OuterLoop::new(k, pattern, method, preconditioner)?);
        self.fill(&mut solver, &values)?;
        self.seconds_placing = started.elapsed().as_secs_f64();
        Ok(solver)
    }

    /// Moves the rows, with their elements of every vector and of every multigrid level.
    fn move_to<K: BorderKernels>(
        &mut self,
        solver: &mut OuterLoop<Distributed<K>>,
        shares: &[f64],
    ) -> Result<()> {
        let (ranks, old, started) = (&self.ranks, self.a.rows.clone(), Instant::now());
        check_shares(shares, ranks.size())?;
        self.a.move_to(ranks, &Partition::by_weight(ranks, &self.a.own, shares)?)?;
        solver.k.ledger.take_stock(ranks, &self.a)?;

        // The old rows go first, to make room.
        let (none, placing) = (Partition::of_lengths(vec![0; ranks.size()]), Instant::now());
        solver.a = Assembled::new(&mut solver.k, DistributedPattern::full(ranks, &none)?)?;
        let (pattern, values) = self.a.to_local(ranks)?;
        solver.a = Assembled::new(&mut solver.k, pattern)?;
        self.fill(solver, &values)?;
        self.seconds_placing = placing.elapsed().as_secs_f64();

        solver.rows_have_moved(|k, vector| {
            let values = old.shift(ranks, &self.a.rows, &k.own.download(vector)?)?;
            *vector = k.own.zeros(values.len())?;
            k.own.write(vector, 0, &values)
        })?;
        solver.k.ledger.seconds_moving = ranks.all(started.elapsed().as_secs_f64())?[0];
        Ok(())
    }
}

/// Takes the caller's elements to the ranks that now own them, and back.
struct OnRanks<'a> {
    rows: &'a mut HostRows,
    b: &'a [f64],
    x: &'a mut [f64],
}

impl<K: BorderKernels> Caller<Distributed<K>> for OnRanks<'_> {
    fn load(&mut self, k: &mut Distributed<K>, b: &mut Vector<K>, x: &mut Vector<K>) -> Result<()> {
        let HostRows { ranks, home, a, .. } = &*self.rows;
        k.own.write(b, 0, &shifted(ranks, [home, &a.rows], self.b)?)?;
        k.own.write(x, 0, &shifted(ranks, [home, &a.rows], self.x)?)
    }

    fn store(&mut self, k: &mut Distributed<K>, x: &Vector<K>) -> Result<()> {
        let HostRows { ranks, home, a, .. } = &*self.rows;
        if *home == a.rows {
            return k.own.read(self.x, x);
        }
        self.x.copy_from_slice(&a.rows.shift(ranks, home, &k.own.download(x)?)?);
        Ok(())
    }

    fn between_batches(
        &mut self,
        solver: &mut OuterLoop<Distributed<K>>,
        iterations_left: f64,
    ) -> Result<()> {
        let Some(balancer) = &mut solver.k.ledger.balancer else { return Ok(()) };
        let seconds_placing = self.rows.ranks.all(self.rows.seconds_placing + solver.seconds_setting_up)?;
        balancer
            .advise(iterations_left + self.rows.earlier_iterations, &seconds_placing)
            .map_or(Ok(()), |shares| self.rows.move_to(solver, &shares))
    }
}
