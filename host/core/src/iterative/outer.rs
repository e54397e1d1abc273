//! The loop around a Krylov method: the preconditioner's updates, restarts, and the final check.

use std::time::Instant;

use hotloop_device::sparse::scalars::{Monitor, status};

use super::automatic::Automatic;
use super::controls::{Controls, Method, Norm, Outcome, Preconditioner, Stop, ZERO_DIAGONAL};
use super::kernels::{Batches, Relaxation, Scalars, Signs, Vector};
use super::krylov::{self, KrylovMethod, LinearSystem};
use super::multigrid::{Coarsening, Multigrid};
use super::near_null_space::NearNullSpace;
use super::norm::{Equations, ResidualNorms, ScaledNorm, Tolerances};
use super::operator::Assembled;
use super::preconditioner::{Jacobi, Pace, Precondition};
use crate::report::{Phase, Phases};
use crate::{Error, Remedy, Result, interruption};

/// The iterations that are queued as one with a diagonal preconditioner. With any other, one is long enough.
const DIAGONAL_BATCH: usize = 8;
/// The most batches between two looks at the scalars.
const MOST_BATCHES: usize = 12;

/// The restarts in a row that may fail to halve the residual, after a false convergence and after a breakdown.
const IDLE_RESTARTS: u32 = 1;
const IDLE_RESTARTS_AFTER_BREAKDOWN: u32 = 3;

/// The side of a solve that knows where the caller's vectors are.
pub trait Caller<K: Coarsening> {
    /// Brings the right-hand side and the starting guess.
    fn load(&mut self, k: &mut K, b: &mut Vector<K>, x: &mut Vector<K>) -> Result<()>;
    fn store(&mut self, k: &mut K, x: &Vector<K>) -> Result<()>;

    /// Whether [`Caller::show`] is to follow each iteration.
    fn wants_iterates(&self) -> bool {
        false
    }

    fn show(&mut self, _k: &mut K, _x: &Vector<K>) -> Result<()> {
        Ok(())
    }

    /// A pause in the iterations, in which rows may move between ranks.
    fn between_batches(&mut self, _solver: &mut OuterLoop<K>, _iterations_left: f64) -> Result<()> {
        Ok(())
    }
}

/// A solver on one backend.
pub struct OuterLoop<K: Coarsening> {
    /// Holds the addresses of the arrays below.
    recording: Option<K::Recording>,
    /// Whether that is of one iteration, to be shown to the caller.
    is_stepwise: bool,
    pub k: K,
    /// After a change of its values, call [`OuterLoop::values_have_changed`].
    pub a: Assembled<K>,
    method: Box<dyn KrylovMethod<K, Assembled<K>>>,
    preconditioner: Box<dyn Precondition<K, Assembled<K>>>,
    asked_for: Preconditioner,
    needs_definite: bool,
    /// Whether multigrid is to take the matrix for a symmetric one, with no test.
    is_diffusion: bool,
    /// Those of the diagonal, once it has been inverted for the present values.
    signs: Option<Signs>,
    is_preconditioner_current: bool,
    has_iterated: bool,
    /// What the latest setup of the preconditioner took.
    pub seconds_setting_up: f64,
    b: Vector<K>,
    x: Vector<K>,
    r: Vector<K>,
    /// Where a run started, in case its preconditioner does harm and gives way.
    safe_x: Option<Vector<K>>,
}

fn overflow() -> Error {
    Error::Numerical("the solution lies outside the range of double precision".into())
}

/// The powers of ten by which a residual has fallen.
fn decades(from: f64, to: f64) -> f64 {
    let logarithm = |residual: f64| residual.clamp(f64::MIN_POSITIVE, f64::MAX).log10();
    (logarithm(from) - logarithm(to)).max(0.0)
}

fn new_preconditioner<K: Coarsening>(
    kind: Preconditioner,
    is_known_symmetric: bool,
) -> Box<dyn Precondition<K, Assembled<K>>> {
    match kind {
        Preconditioner::Auto => Box::new(Automatic::new(is_known_symmetric)),
        Preconditioner::Jacobi => Box::new(Jacobi),
        Preconditioner::Amg => Box::new(Multigrid::new(is_known_symmetric)),
    }
}

/// How a run has ended.
struct RunEnd {
    monitor: Monitor,
    updated_residual: f64,
    is_hopeless: bool,
}

impl<K: Coarsening> OuterLoop<K> {
    /// A solver whose matrix holds zeros.
    pub fn new(
        mut k: K,
        pattern: K::Pattern,
        method: Method,
        preconditioner: Preconditioner,
    ) -> Result<Self> {
        let a = Assembled::new(&mut k, pattern)?;
        let (n, needs_definite) = (a.rows(), method.needs_symmetric_definite());
        Ok(Self {
            recording: None,
            is_stepwise: false,
            method: krylov::new(method, &k, n)?,
            preconditioner: new_preconditioner(preconditioner, needs_definite),
            asked_for: preconditioner,
            needs_definite,
            is_diffusion: needs_definite,
            signs: None,
            is_preconditioner_current: false,
            has_iterated: false,
            seconds_setting_up: 0.0,
            b: k.zeros(n)?,
            x: k.zeros(n)?,
            r: k.zeros(n)?,
            safe_x: None,
            a,
            k,
        })
    }

    pub fn values_have_changed(&mut self) {
        (self.signs, self.is_preconditioner_current) = (None, false);
    }

    /// Whether it may ever use a near-null space.
    pub fn may_coarsen(&self) -> bool {
        self.asked_for != Preconditioner::Jacobi
    }

    /// Drops any hierarchy, which was made for another space.
    pub fn set_near_null_space(&mut self, space: Option<NearNullSpace>) {
        (self.recording, self.is_preconditioner_current) = (None, false);
        self.preconditioner = new_preconditioner(self.asked_for, self.is_diffusion);
        self.a.near_null_space = space;
    }

    /// Tells a new solver that its matrix is one of diffusion, though a few rows may be asymmetric.
    pub fn take_as_diffusion(&mut self, is_diffusion: bool) {
        self.is_diffusion |= is_diffusion;
        self.preconditioner = new_preconditioner(self.asked_for, self.is_diffusion);
    }

    pub fn is_diffusion(&self) -> bool {
        self.is_diffusion
    }

    /// The one that is now in use.
    pub fn preconditioner(&self) -> Preconditioner {
        self.preconditioner.kind()
    }

    /// Goes on with the same matrix, of which `a` now has other rows. `shift` takes a vector to those rows.
    pub fn rows_have_moved(&mut self, shift: impl Fn(&mut K, &mut Vector<K>) -> Result<()>) -> Result<()> {
        self.recording = None;
        let own = [&mut self.b, &mut self.x, &mut self.r].into_iter().chain(&mut self.safe_x);
        for vector in self.method.vectors().into_iter().chain(own) {
            shift(&mut self.k, vector)?;
        }
        self.a.invert_diagonal(&mut self.k)?;
        self.preconditioner.follow_rows(&mut self.k, &self.a)
    }

    /// The rows of each multigrid level, from the finest.
    pub fn level_rows(&self) -> Vec<usize> {
        [self.a.order()]
            .into_iter()
            .chain(self.preconditioner.coarse_sizes().into_iter().map(|size| size[0]))
            .collect()
    }

    pub fn coarse_entries(&self) -> Vec<usize> {
        self.preconditioner.coarse_sizes().into_iter().map(|size| size[1]).collect()
    }

    /// Whether the next solve will refresh the preconditioner, if it iterates as the last did.
    pub fn expects_refresh(&self) -> bool {
        self.has_iterated && !self.is_preconditioner_current && self.preconditioner.would_refresh(&self.k)
    }

    /// Does that now, and gives its time.
    pub fn refresh_ahead(&mut self) -> Result<Phases> {
        let mut seconds = Phases::default();
        self.invert_diagonal(&mut seconds)?;
        self.update_preconditioner(false, &mut seconds).map(|_| seconds)
    }

    pub fn solve(&mut self, caller: &mut dyn Caller<K>, controls: &Controls) -> Result<Outcome> {
        let (started, mut seconds) = (Instant::now(), Phases::default());
        caller.load(&mut self.k, &mut self.b, &mut self.x)?;
        let sums = self.equations().residual_sums(0.0)?;
        if controls.norm == Norm::L2 {
            self.invert_diagonal(&mut seconds)?;
        }
        let (norm, initial) = ScaledNorm::new(&mut self.equations(), controls.norm, sums)?;
        let target = Tolerances::new(controls, initial);
        let residual = target.worst(initial);
        let mut outcome = Outcome {
            stop: Stop::Converged,
            iterations: 0,
            initial_residual: initial.plain,
            residual: initial.plain,
            scaled_residual: initial.scaled,
            updated_residual: residual,
            norm_factor: norm.norm_factor(),
            setups: 0,
            seconds,
            seconds_iterating: 0.0,
        };
        if residual > 0.0 && (residual >= target.plain || controls.min_iterations > 0) {
            outcome.stop = self.converge(caller, (norm, target), controls, &mut outcome)?;
        }
        self.has_iterated = outcome.iterations > 0;
        norm.restore(&mut self.equations())?;
        caller.store(&mut self.k, &self.x)?;
        // Outside the range of doubles, x is not what was measured.
        if norm.is_magnified() && outcome.stop == Stop::Converged {
            let sums = self.equations().residual_sums(0.0)?;
            let (_, norms) =
                ScaledNorm::new(&mut self.equations(), controls.norm, sums).map_err(|_| overflow())?;
            if target.worst(norms) > 2.0 * target.plain {
                return Err(overflow());
            }
        }
        let upkeep: f64 = outcome.seconds.iter().map(|(_, seconds)| seconds).sum();
        outcome.seconds.add(Phase::Solve, started.elapsed().as_secs_f64() - upkeep);
        Ok(outcome)
    }

    /// Gives the caller `M^-1 b` as its `x`.
    pub fn precondition(&mut self, caller: &mut dyn Caller<K>) -> Result<()> {
        let seconds = &mut Phases::default();
        caller.load(&mut self.k, &mut self.b, &mut self.x)?;
        let Signs { positive, negative } = self.invert_diagonal(seconds)?;
        if positive + negative < self.a.order() {
            return Err(Error::Numerical(Remedy::advise(ZERO_DIAGONAL, &[Remedy::DirectSolver])));
        }
        if !self.is_preconditioner_current {
            self.update_preconditioner(false, seconds)?;
        }
        self.preconditioner.apply(&mut self.k, &self.a, &self.b, &mut self.x)?;
        caller.store(&mut self.k, &self.x)
    }

    fn equations(&mut self) -> Equations<'_, K> {
        let Self { k, a, b, x, r, method, .. } = self;
        let mut vectors = method.vectors().into_iter();
        let scratch = [(); 2].map(|()| vectors.next().expect("a method has two vectors"));
        Equations { k, a, b, x, r, scratch }
    }

    fn with_method(
        &mut self,
        work: impl FnOnce(
            &mut dyn KrylovMethod<K, Assembled<K>>,
            &mut K,
            &mut LinearSystem<K, Assembled<K>>,
        ) -> Result<()>,
    ) -> Result<()> {
        let Self { k, a, x, r, method, preconditioner, .. } = self;
        work(&mut **method, k, &mut LinearSystem { a, m: &mut **preconditioner, x, r })
    }

    fn invert_diagonal(&mut self, seconds: &mut Phases) -> Result<Signs> {
        if let Some(signs) = self.signs {
            return Ok(signs);
        }
        let signs = seconds.time(Phase::Refresh, || {
            self.k.measured("refresh", &mut |k| self.a.invert_diagonal(k))?;
            self.k.signs()
        })?;
        Ok(*self.signs.insert(signs))
    }

    /// Gives the number of setups that it took.
    fn update_preconditioner(&mut self, was_failing: bool, seconds: &mut Phases) -> Result<u32> {
        let setup_seconds = |seconds: &Phases| seconds.get(Phase::Setup).unwrap_or(0.0);
        // A failed update may have freed what the recording points to.
        let (recording, before) = (self.recording.take(), setup_seconds(seconds));
        self.is_preconditioner_current = false;
        let is_new = self.preconditioner.update(&mut self.k, &self.a, was_failing, seconds)?;
        if is_new {
            self.seconds_setting_up = setup_seconds(seconds) - before;
        } else {
            self.recording = recording;
        }
        self.is_preconditioner_current = true;
        Ok(u32::from(is_new && !self.preconditioner.is_diagonal()))
    }

    /// Runs and restarts until the recomputed residual settles the matter.
    fn converge(
        &mut self,
        caller: &mut dyn Caller<K>,
        (norm, target): (ScaledNorm, Tolerances),
        controls: &Controls,
        outcome: &mut Outcome,
    ) -> Result<Stop> {
        let Signs { positive, negative } = self.invert_diagonal(&mut outcome.seconds)?;
        if positive + negative < self.a.order() {
            return Ok(Stop::ZeroDiagonal);
        }
        if self.needs_definite && positive.min(negative) > 0 {
            return Ok(Stop::Indefinite);
        }
        if !self.is_preconditioner_current {
            outcome.setups += self.update_preconditioner(false, &mut outcome.seconds)?;
        }
        let mut residual =
            target.worst(ResidualNorms { plain: outcome.residual, scaled: outcome.scaled_residual });
        let (mut best, mut idle_restarts, mut failures) = (residual, 0, 0);
        loop {
            let start = Monitor {
                iterations: outcome.iterations,
                min_iterations: controls.min_iterations,
                max_iterations: controls.max_iterations,
                sign: if negative > 0 { -1.0 } else { 1.0 },
                ..Monitor::default()
            };
            let is_on_trial = self.preconditioner.is_on_trial();
            let tries_jacobi = is_on_trial && self.preconditioner.is_diagonal();
            // PCG with the diagonal only ever lowers the error.
            let may_do_harm = is_on_trial && !(tries_jacobi && self.needs_definite);
            if may_do_harm {
                let safe_x = self.safe_x.take().map_or_else(|| self.k.zeros(self.a.rows()), Ok)?;
                self.k.relax(Relaxation::scaled(1.0, None, &self.x), self.safe_x.insert(safe_x))?;
            }
            let (started, before) = (Instant::now(), residual);
            let RunEnd { monitor: end, updated_residual: updated, is_hopeless } =
                self.run(caller, (norm, target), (start, residual), failures)?;
            outcome.seconds_iterating += started.elapsed().as_secs_f64();
            residual = self.measure((norm, target), outcome)?;
            (outcome.iterations, outcome.updated_residual) = (end.iterations, updated);
            idle_restarts = if residual < 0.5 * best { 0 } else { idle_restarts + 1 };
            failures = if end.status == status::BREAKDOWN { idle_restarts } else { 0 };
            best = best.min(residual);
            let is_spent = end.iterations >= controls.max_iterations.max(controls.min_iterations).max(1);
            let stop = match end.status {
                status::RUNNING if is_hopeless => Stop::TooSlow,
                status::RUNNING => {
                    outcome.setups += self.update_preconditioner(true, &mut outcome.seconds)?;
                    continue;
                }
                _ if residual < target.plain || residual == 0.0 => return Ok(Stop::Converged),
                status::INDEFINITE => Stop::Indefinite,
                _ if !residual.is_finite() || end.squares >= 1e100 => Stop::Breakdown,
                _ if is_spent => return Ok(Stop::MaxIterations),
                status::CONVERGED if idle_restarts > IDLE_RESTARTS => Stop::Stalled,
                status::BREAKDOWN if idle_restarts > IDLE_RESTARTS_AFTER_BREAKDOWN => {
                    if updated < 1e-3 * residual { Stop::Stalled } else { Stop::Breakdown }
                }
                _ => continue,
            };
            let has_remedy = match stop {
                _ if is_spent || !is_on_trial => false,
                // On a definite matrix, multigrid's slow iterations still gain more than Jacobi's would.
                Stop::TooSlow => tries_jacobi || !self.needs_definite,
                Stop::Indefinite => !tries_jacobi,
                _ => stop == Stop::Breakdown,
            };
            if !has_remedy {
                return Ok(stop);
            }
            self.preconditioner.give_way();
            self.recording = None;
            outcome.setups += self.update_preconditioner(false, &mut outcome.seconds)?;
            let did_harm = may_do_harm && (!residual.is_finite() || residual > before);
            if let Some(safe_x) = self.safe_x.take().filter(|_| did_harm) {
                self.k.relax(Relaxation::scaled(1.0, None, &safe_x), &mut self.x)?;
                residual = self.measure((norm, target), outcome)?;
            }
            (best, idle_restarts, failures) = (residual, 0, 0);
        }
    }

    /// Recomputes `r`, notes its norms, and gives the one that counts.
    fn measure(&mut self, (norm, target): (ScaledNorm, Tolerances), outcome: &mut Outcome) -> Result<f64> {
        let norms = norm.measure(&mut self.equations())?;
        (outcome.residual, outcome.scaled_residual) = (norms.plain, norms.scaled);
        Ok(target.worst(norms))
    }

    fn iterate(&mut self, batches: Batches) -> Result<Scalars> {
        let Self { k, a, x, r, method, preconditioner, recording, .. } = self;
        let mut system = LinearSystem { a: &*a, m: &mut **preconditioner, x, r };
        k.iterate(recording, batches, &mut |k| method.iterate(k, &mut system))
    }

    /// The same iterations after those that are `done`, each shown to the caller.
    fn iterate_stepwise(
        &mut self,
        caller: &mut dyn Caller<K>,
        norm: ScaledNorm,
        (batches, mut done): (Batches, u32),
    ) -> Result<Monitor> {
        let (mut iterate, mut shown) = (self.k.zeros(self.a.rows())?, self.k.zeros(self.a.rows())?);
        let end = done as usize + batches.count * batches.iterations_each;
        loop {
            let scalars = self.iterate(Batches { count: 1, iterations_each: 1 })?;
            if std::mem::replace(&mut done, scalars.monitor.iterations) < done {
                let (step, direction) = self.method.pending_step(&scalars).unwrap_or((0.0, &self.x));
                self.k.relax(
                    Relaxation { base: Some(&self.x), ..Relaxation::scaled(step, None, direction) },
                    &mut iterate,
                )?;
                self.k.relax(Relaxation::scaled(1.0 / norm.magnification(), None, &iterate), &mut shown)?;
                caller.show(&mut self.k, &shown)?;
            }
            if scalars.monitor.status != status::RUNNING || done as usize >= end {
                return Ok(scalars.monitor);
            }
        }
    }

    /// Iterates from the present `x` and `r` until the monitor says to stop, or the preconditioner is failing, which
    /// leaves it running. `first` is the size of `r`.
    fn run(
        &mut self,
        caller: &mut dyn Caller<K>,
        (norm, target): (ScaledNorm, Tolerances),
        (start, first): (Monitor, f64),
        failures: u32,
    ) -> Result<RunEnd> {
        self.with_method(|method, k, system| method.start(k, system, norm.scalars(target, start), failures))?;
        let iterations_each = if self.preconditioner.is_diagonal() { DIAGONAL_BATCH } else { 1 };
        let mut batches = Batches { count: 1, iterations_each };
        if std::mem::replace(&mut self.is_stepwise, caller.wants_iterates()) != self.is_stepwise {
            self.recording = None;
        }
        let mut done = start.iterations;
        loop {
            interruption::check()?;
            let now = if self.is_stepwise {
                self.iterate_stepwise(caller, norm, (batches, done))?
            } else {
                self.iterate(batches)?.monitor
            };
            done = now.iterations;
            let preconditioner = &mut self.preconditioner;
            let residual = norm.updated(now).map_or(first, |norms| target.worst(norms));
            let (spent, gained) = (now.iterations - start.iterations, decades(first, residual));
            let decades_left = decades(residual, target.plain);
            let pace = Pace {
                iterations: spent,
                decades: gained,
                decades_left,
                max_iterations: start.max_iterations,
            };
            let is_hopeless = preconditioner.is_hopeless(pace);
            if now.status != status::RUNNING || is_hopeless || preconditioner.is_failing(pace) {
                preconditioner.note(pace);
                let end = RunEnd { monitor: now, updated_residual: residual, is_hopeless };
                return self.with_method(|method, k, system| method.finish(k, system)).map(|()| end);
            }
            // A look costs a wait, and an iteration past the end its launches: so queue half of what seems to be left.
            let left = f64::from(spent) * decades_left / gained.max(1e-3);
            // A trial of Jacobi is judged after each batch, as it is across ranks.
            let most =
                if preconditioner.is_on_trial() && preconditioner.is_diagonal() { 1 } else { MOST_BATCHES };
            batches.count =
                ((left / 2.0) as usize).min(3 * spent as usize).div_ceil(iterations_each).clamp(1, most);
            caller.between_batches(
                self,
                left.min(f64::from(now.max_iterations.saturating_sub(now.iterations))),
            )?;
        }
    }
}
