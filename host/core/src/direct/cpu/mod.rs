//! The factoriser on the CPU: subtrees in parallel, and faer's products within large fronts.

mod assemble;
mod blocks;
mod eliminate;
mod jobs;
mod part;
mod pool;
mod product;
mod slots;
mod substitute;
mod subtrees;
mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hotloop_device::Scalar as _;
use hotloop_device::direct::WINDOW;

pub(super) use self::blocks::CpuBlocks;
use self::jobs::Jobs;
use self::part::{Halt, Part, Scratch, factor_len};
use self::pool::Pool;
use super::delay::{Pivoting, Update};
use super::determinant::PivotProduct;
use super::entries::Listed;
use super::factoriser::{FactorInput, Factoriser, Factors, Run};
use super::front::{Family, Front};
use super::problem::Problem;
use super::schur::add_root;
use super::summary::Census;
use crate::matrix::{Complex, Dense, FactorScalar};
use crate::{Result, memory, products};

/// What fronts are made from.
#[derive(Clone, Copy)]
struct Sources<'a, F: FactorScalar> {
    problem: &'a Problem<F::Double>,
    values: &'a [F::Double],
    scales: &'a [[f64; 2]],
    listed: &'a Listed,
    border_slots: &'a [u32],
    pool: &'a Pool<F>,
}

pub(super) struct CpuFactoriser<F: FactorScalar> {
    family: Family,
    jobs: Jobs,
    listed: Listed,
    border_slots: Vec<u32>,
    scales: Vec<[f64; 2]>,
    pool: Pool<F>,
    /// For each job: the values of its factors if no pivot is delayed, those factors, and its slots' values in a solve.
    factor_lens: Vec<usize>,
    parts: Vec<Mutex<Part<F>>>,
    vectors: Vec<Mutex<Vec<F>>>,
    complement: Option<Dense<F::Double>>,
}

/// A job waits for no lock: it takes only its own, and those of jobs that have ended.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Multiplies by the determinant of a window's `D^-1`, and gives the number of its pivots.
fn include_window<F: FactorScalar>(
    product: &mut PivotProduct,
    inverses: &[[F; 2]],
    is_hermitian: bool,
) -> usize {
    let mut k = 0;
    while let Some(&[diagonal, below]) = inverses.get(k).filter(|&&inverse| inverse != [F::ZERO; 2]) {
        let of_pair = || diagonal * inverses[k + 1][0] - below * below.mirror(is_hermitian);
        let (factor, width) = if below == F::ZERO { (diagonal, 1) } else { (of_pair(), 2) };
        product.include(Complex::new(factor.to_double().real(), factor.to_double().imaginary()), 0);
        k += width;
    }
    k
}

impl<F: FactorScalar> CpuFactoriser<F> {
    /// About the bytes that it takes, with one thread. Each further one holds the update matrices of a subtree.
    pub fn bytes(FactorInput { problem, matrix }: FactorInput<F::Double>) -> usize {
        let (tree, family) = (&problem.tree, Family::of(&problem.tree));
        let (mut factors, mut held, mut peak) = (0, 0, 0);
        for f in 0..tree.parent.len() {
            let front = Front::of(tree, f);
            (factors, held) =
                (factors + factor_len(&front, problem.kind) + 3 * front.pivots, held + front.update_len());
            peak = peak.max(held + front.scratch_len(problem.kind));
            held -= family
                .children(f as u32)
                .iter()
                .map(|&c| Front::of(tree, c as usize).update_len())
                .sum::<usize>();
        }
        size_of::<F>() * (factors + peak)
            + Listed::bytes(problem, matrix)
            + 4 * tree.borders.len()
            + 128 * tree.parent.len()
    }

    pub fn new(input: FactorInput<F::Double>) -> Result<Self> {
        products::prepare()?;
        memory::ensure(Self::bytes(input), "the factorisation")?;
        let (problem, family) = (input.problem, Family::of(&input.problem.tree));
        let jobs = Jobs::new(problem, &family);
        let len_of = |&f: &u32| factor_len(&Front::of(&problem.tree, f as usize), problem.kind);
        Ok(Self {
            listed: Listed::of(problem, input.matrix)?,
            border_slots: slots::border_slots(&problem.tree),
            scales: Vec::new(),
            pool: Pool::default(),
            factor_lens: jobs.jobs.iter().map(|job| job.fronts.iter().map(len_of).sum()).collect(),
            parts: jobs.jobs.iter().map(|_| Mutex::default()).collect(),
            vectors: jobs.jobs.iter().map(|_| Mutex::default()).collect(),
            complement: None,
            family,
            jobs,
        })
    }

    fn sources<'a>(&'a self, FactorInput { problem, matrix }: FactorInput<'a, F::Double>) -> Sources<'a, F> {
        let Self { scales, listed, border_slots, pool, .. } = self;
        Sources { problem, values: problem.assembled(matrix).values(), scales, listed, border_slots, pool }
    }

    fn factor_job(&self, sources: Sources<F>, pivoting: Pivoting, job: usize) -> Result<Census, Halt> {
        let (start, tree, fronts) = (Instant::now(), &sources.problem.tree, &self.jobs.jobs[job].fronts);
        let (mut part, mut scratch) = (locked(&self.parts[job]), Scratch::default());
        part.clear(self.factor_lens[job])?;
        for &f in fronts {
            scratch.children.extend(self.family.children(f).iter().map(|&c| {
                match self.jobs.homes[c as usize].map(|k| k as usize) {
                    [home, place] if home == job => part.child(place),
                    [home, place] => locked(&self.parts[home]).child(place),
                }
            }));
            let mut front = Front::of(tree, f as usize);
            front.inherit(
                scratch.children.iter().flat_map(|child| child.front.handed_on()).copied().collect(),
            );
            part.factor(sources, pivoting, (front, None), &mut scratch)?;
        }
        for (place, _) in fronts.iter().enumerate().filter(|&(_, &f)| tree.parent[f as usize].is_none()) {
            part.finish_root(sources, pivoting, place, &mut scratch)?;
        }
        let (mut census, level) = (Census::default(), self.jobs.jobs[job].level);
        census.count(0, sources.problem.kind, part.held.iter().map(|held| &held.front));
        // Jobs of the last level share the threads. Above it, they are few and each uses many.
        let sharing =
            if fronts.len() > 1 { rayon::current_num_threads().min(self.jobs.jobs.len()) } else { 1 };
        *census.level(0) = super::Level {
            level,
            seconds: start.elapsed().as_secs_f64() / sharing as f64,
            ..*census.level(0)
        };
        Ok(census)
    }
}

impl<F: FactorScalar> Factoriser<F::Double> for CpuFactoriser<F> {
    fn is_single(&self) -> bool {
        F::IS_SINGLE
    }

    fn load(&mut self, input: FactorInput<F::Double>) -> Result<()> {
        self.scales = input.problem.variable_scales();
        Ok(())
    }

    fn factor(&mut self, input: FactorInput<F::Double>, run: Run) -> Result<Option<Factors>> {
        let (problem, sources, census) = (input.problem, self.sources(input), Mutex::new(Census::default()));
        let factor_job =
            |job| self.factor_job(sources, run.pivoting, job).map(|of_job| locked(&census).add(&of_job));
        match self.jobs.upward(0..self.jobs.stages(), &self.jobs.counts(), factor_job) {
            Ok(()) => {}
            Err(Halt::NotDefinite) => return Ok(None),
            Err(Halt::Failed(error)) => return Err(error),
        }
        let mut factors =
            Factors { census: std::mem::take(&mut locked(&census)), negative: 0, null: Vec::new() };
        let mut complement = (problem.kept() > 0)
            .then(|| Dense::try_filled_with_zeros(problem.kept(), problem.kept()))
            .transpose()?;
        let mut parts = Vec::from_iter(self.parts.iter().map(locked));
        for part in &parts {
            factors.negative += part.negative;
            factors.null.extend(part.held.iter().flat_map(|held| held.front.null()));
        }
        if let Some(sum) = &mut complement {
            // In an order that the cut into jobs does not change.
            let mut roots = Vec::from_iter(
                parts.iter_mut().flat_map(|part| &mut part.held).filter(|held| !held.update.is_empty()),
            );
            roots.sort_by_key(|held| held.front.border.start);
            for held in roots {
                add_root(
                    sum,
                    &held.front,
                    Update {
                        problem,
                        values: &std::mem::take(&mut held.update),
                        order: held.front.update_order(),
                    },
                );
            }
        }
        drop(parts);
        self.complement = complement;
        Ok(Some(factors))
    }

    fn solve(
        &mut self,
        input: FactorInput<F::Double>,
        block: &mut Dense<F::Double>,
        transposed: bool,
    ) -> Result<()> {
        crate::interruption::check()?;
        substitute::solve(self, self.sources(input), block, transposed)
    }

    fn pivot_product(&self, problem: &Problem<F::Double>) -> Result<PivotProduct> {
        let (mut product, parts) = (PivotProduct::ONE, Vec::from_iter(self.parts.iter().map(locked)));
        let mut fronts =
            Vec::from_iter(parts.iter().flat_map(|part| part.held.iter().map(move |held| (part, held))));
        fronts.sort_by_cached_key(|(_, held)| held.front.head().min());
        for (part, held) in fronts {
            let pivots = held.first_pivot..held.first_pivot + held.front.pivots;
            let windows =
                part.inverses[pivots.clone()].chunks(WINDOW).zip(part.places[pivots].chunks(WINDOW));
            for (window, (inverses, places)) in windows.enumerate() {
                let k = include_window(&mut product, inverses, problem.is_hermitian());
                product.places.extend(held.front.pivot_variables(window, &places[..k]));
            }
        }
        Ok(product)
    }

    fn take_complement(&mut self) -> Option<Dense<F::Double>> {
        self.complement.take()
    }
}
