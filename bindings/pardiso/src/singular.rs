//! What each kind of caller gets for a singular matrix.

use std::ffi::c_int;
use std::sync::{Mutex, Once};

use hotloop::accuracy::Solution;
use hotloop::direct::{OnSingular, Solver, Summary, Transpose};
use hotloop::matrix::{Dense, Scalar};
use hotloop::{Error, Singularity};

use crate::controls::Caller;
use crate::failure::{EXIT_STATUS, Failure, NUMERICAL, Result, SINGULAR, say};
use crate::handles::locked;

/// Reactions up to this share of the sum of the loads are round-off, since decks give their numbers to a few digits.
const BALANCED: f64 = 1e-6;
/// An eigensolver makes at least so many solves with one matrix. A static step makes one.
const FEWEST_ITERATIONS: usize = 3;

#[derive(Default)]
pub struct Policy {
    /// With the solver's present choice.
    chosen: Option<(Caller, OnSingular)>,
    /// That of the last warning.
    told_rank: Option<usize>,
    /// The largest sum of loads: with earlier factors, and with the present ones.
    largest_loads: [f64; 2],
    solves: usize,
    doubt: Option<Doubt>,
}

/// Why a solution is none, unless it proves to be a step of inverse iteration.
struct Doubt {
    cause: String,
    /// Those that came before it.
    solves: usize,
}

/// The causes of all doubts. Some steps of CalculiX never release their factors.
static UNSETTLED: Mutex<Vec<String>> = Mutex::new(Vec::new());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

impl Doubt {
    fn new(cause: String, solves: usize) -> Self {
        extern "C" fn fail_if_unsettled() {
            if let Some(cause) = locked(&UNSETTLED).first() {
                say(format_args!("error {NUMERICAL}: {cause}; the results of this run are wrong"));
                _exit(EXIT_STATUS);
            }
        }
        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| _ = atexit(fail_if_unsettled));
        locked(&UNSETTLED).push(cause.clone());
        Self { cause, solves }
    }

    fn settle(self) -> String {
        let unsettled = &mut *locked(&UNSETTLED);
        unsettled.extract_if(.., |cause| *cause == self.cause).next();
        self.cause
    }
}

fn singularity(summary: &Summary) -> Singularity {
    let Summary { rank, free_unknowns, digits, .. } = summary.clone();
    Singularity { order: rank + free_unknowns.len(), rank, free_unknowns, digits }
}

impl Policy {
    fn choose<T: Scalar>(&mut self, solver: &mut Solver<T>, caller: Caller, choice: OnSingular) {
        if self.chosen.replace((caller, choice)).is_none_or(|before| before.1 != choice) {
            solver.on_singular(choice);
        }
    }

    pub fn prepare<T: Scalar>(&mut self, solver: &mut Solver<T>, caller: Caller) {
        let choice = match caller {
            // Ipopt cannot go on from a solve that fails, however ill-conditioned its step.
            Caller::Expert => OnSingular::Proceed,
            Caller::Plain => OnSingular::Allow,
            Caller::Calculix => OnSingular::Support,
        };
        self.choose(solver, caller, choice);
    }

    pub fn forget_warning(&mut self) {
        self.told_rank = None;
    }

    pub fn judge(&mut self, summary: &Summary, first_index: usize) -> Result<()> {
        if summary.free_unknowns.is_empty() {
            self.forget_warning();
            return Ok(());
        }
        let cause = singularity(summary).describe(|unknown| (unknown + first_index).to_string());
        if let Some((Caller::Expert, _)) = self.chosen {
            return Err(Failure { code: SINGULAR, cause: format!("the matrix is singular: {cause}") });
        } else if self.told_rank.replace(summary.rank) != Some(summary.rank) {
            say(format_args!("warning: the matrix is singular: {cause}"));
        }
        Ok(())
    }

    pub fn solve<T: Scalar>(
        &mut self,
        solver: &mut Solver<T>,
        b: &Dense<T>,
        transpose: Transpose,
    ) -> Result<Solution<T>> {
        let is_first = self.solves == 0;
        self.solves += b.cols();
        if let Some(doubt) = self.doubt.take_if(|doubt| self.solves >= doubt.solves + FEWEST_ITERATIONS) {
            let cause = doubt.settle();
            say(format_args!(
                "warning: {cause}. The solutions are mostly free motion, which only a frequency step can use"
            ));
        }
        let solved = solver.solve_transposed(b, transpose);
        if self.chosen != Some((Caller::Calculix, OnSingular::Support)) {
            return Ok(solved?);
        }
        let load = b.values().iter().map(|load| load.abs()).sum::<f64>() / b.cols().max(1) as f64;
        let [earlier, present] = &mut self.largest_loads;
        *present = present.max(load);
        // A Newton iteration's loads are what is left of earlier ones. An eigensolver's are tiny beside them, but it solves again.
        let scale = if is_first { present.max(*earlier) } else { *present };
        let cause = match solved {
            Ok(solution) if largest_reaction(solver, b, &solution.x)? <= BALANCED * scale => {
                return Ok(solution);
            }
            Ok(_) => {
                format!("{}, and the loads do not balance", Error::Singular(singularity(solver.summary()?)))
            }
            Err(Error::Numerical(cause)) => cause,
            Err(error) => return Err(error.into()),
        };
        // A frequency step wants just what a static one must not have: a solution that is nearly all free motion.
        self.choose(solver, Caller::Calculix, OnSingular::Proceed);
        match solver.factor().map(drop).and_then(|()| solver.solve_transposed(b, transpose)) {
            Err(Error::Numerical(_)) => Err(Failure::numerical(cause)),
            stepped => {
                self.doubt = Some(Doubt::new(cause, self.solves - b.cols()));
                Ok(stepped?)
            }
        }
    }

    /// CalculiX releases the factors of a static step before it uses their solution.
    pub fn close(&mut self) -> Result<()> {
        (self.largest_loads, self.solves) = ([self.largest_loads[0].max(self.largest_loads[1]), 0.0], 0);
        self.doubt.take().map_or(Ok(()), |doubt| Err(Failure::numerical(doubt.settle())))
    }
}

fn largest_reaction<T: Scalar>(solver: &Solver<T>, b: &Dense<T>, x: &Dense<T>) -> Result<f64> {
    let reaction =
        |(i, c)| solver.matrix().entries(i).fold(b[(i, c)], |left, (j, a)| left - a * x[(j, c)]).abs();
    let rows = solver.summary()?.dependent_rows.iter().flat_map(|&i| (0..b.cols()).map(move |c| (i, c)));
    Ok(rows.map(reaction).fold(0.0, f64::max))
}
