//! Analyse, factor, refactor and solve, with the fallbacks that make the defaults safe.

use super::Kind;
use super::analysis::equilibrate;
use super::cpu::CpuEngine;
use super::engine::{Engine, Job};
use super::factor::{Factors, Threshold, factor};
use super::front::Front;
use super::gpu::GpuEngine;
use super::problem::Problem;
use super::summary::{Summary, operations};
use super::survey::Survey;
use crate::accuracy::{self, Inverse, Scaling, Solution};
use crate::matrix::{Csr, Dense};
use crate::{Backend, Error, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default the cheapest kind that suits the values, moving on from Cholesky to LDLt if need be.
    pub kind: Option<Kind>,
    /// The most bytes to take on the card; by default, what is free. Factors beyond it are kept on the host.
    pub gpu_memory: Option<usize>,
}

struct Factored {
    factors: Factors,
    threshold: Threshold,
    summary: Summary,
}

/// A sparse matrix with its analysis and, after [`Solver::factor`], its factors.
pub struct Solver {
    backend: Backend,
    options: Options,
    matrix: Csr,
    survey: Survey,
    problem: Problem,
    /// Whether `problem` has yet to take the matrix's values, which can fail.
    is_stale: bool,
    /// Holds the problem's current values. Absent until first needed, and after a change of kind.
    engine: Option<Box<dyn Engine>>,
    factored: Option<Factored>,
    substitutions: usize,
}

impl Solver {
    /// Matches, scales and orders the matrix, given with both its triangles. Uses the CPU only.
    pub fn analyse(backend: &Backend, matrix: Csr, options: Options) -> Result<Self> {
        accuracy::check_square(matrix.rows(), matrix.cols())?;
        accuracy::check_finite(matrix.values(), "the matrix")?;
        let survey = Survey::of(&matrix);
        let problem = Problem::new(&matrix, &survey, choose_kind(&survey, options.kind)?)?;
        Ok(Self {
            backend: backend.clone(),
            options,
            matrix,
            survey,
            problem,
            is_stale: false,
            engine: None,
            factored: None,
            substitutions: 0,
        })
    }

    /// Whether one factorisation is large enough to repay starting a GPU.
    pub fn repays_gpu(&self) -> bool {
        const OPERATIONS_A_THREAD: f64 = 1e9;
        let of = |front: &Front| operations(self.problem.kind, front.own.len(), front.passed());
        Front::all_of(&self.problem.tree).iter().map(of).sum::<f64>()
            >= OPERATIONS_A_THREAD * rayon::current_num_threads() as f64
    }

    /// Keeps the analysis, drops any factors, and does all further work on `backend`.
    pub fn move_to(&mut self, backend: &Backend) {
        (self.backend, self.engine, self.factored) = (backend.clone(), None, None);
    }

    /// Plans and takes the backend's memory, and sends it the matrix. Says what is needed if it does not
    /// fit. [`Solver::factor`] does this if it has not been done.
    pub fn prepare(&mut self) -> Result<()> {
        if self.is_stale {
            self.follow_values()?;
        }
        if self.engine.is_none() {
            let (problem, matrix) = (&self.problem, self.problem.matrix(&self.matrix));
            let mut engine: Box<dyn Engine> = match &self.backend {
                Backend::Cpu => Box::new(CpuEngine::new(problem)?),
                Backend::Gpu(gpu) => Box::new(GpuEngine::new(gpu, problem, matrix, self.options.gpu_memory)?),
            };
            engine.load(problem, matrix)?;
            self.engine = Some(engine);
        }
        Ok(())
    }

    /// Factors the matrix and estimates its condition. Fails with [`Error::Singular`] if it has no inverse
    /// in double precision.
    pub fn factor(&mut self) -> Result<&Summary> {
        match self.factor_with(Threshold::Usual) {
            // The verdict may rest on growth in the factors, so it is confirmed with less of that.
            Err(verdict @ Error::Singular(_)) if self.problem.kind != Kind::Cholesky => {
                self.factor_with(Threshold::Strict).map_err(|_| verdict)?;
            }
            outcome => outcome?,
        }
        self.summary()
    }

    /// Factors new values, in the order of the matrix's own. The analysis is redone only if the matrix has
    /// stopped being symmetric.
    pub fn refactor(&mut self, values: &[f64]) -> Result<&Summary> {
        if values.len() != self.matrix.nnz() {
            return Err(Error::Input(format!(
                "{} values were given for {} entries",
                values.len(),
                self.matrix.nnz()
            )));
        }
        accuracy::check_finite(values, "the matrix")?;
        self.matrix.values_mut().copy_from_slice(values);
        (self.is_stale, self.factored) = (true, None);
        self.prepare()?;
        self.factor()
    }

    fn follow_values(&mut self) -> Result<()> {
        self.survey = Survey::of(&self.matrix);
        let engine = self.engine.take();
        let kind = choose_kind(&self.survey, self.options.kind)?;
        // A kind that has been needed once is kept: it serves the cheaper kinds' matrices too.
        if kind as u32 <= self.problem.kind as u32 {
            self.problem.renew(&self.matrix, &self.survey, self.problem.kind)?;
            if let Some(mut engine) = engine {
                engine.load(&self.problem, self.problem.matrix(&self.matrix))?;
                self.engine = Some(engine);
            }
        } else if kind == Kind::Lu {
            drop(engine);
            self.problem = Problem::new(&self.matrix, &self.survey, kind)?;
        } else {
            drop(engine);
            self.problem.renew(&self.matrix, &self.survey, kind)?;
        }
        self.is_stale = false;
        Ok(())
    }

    /// Solves for each column of `b`, and refines. Fails unless every backward error is within
    /// [`accuracy::BACKWARD_ERROR_LIMIT`].
    pub fn solve(&mut self, b: &Dense) -> Result<Solution> {
        accuracy::check_right_hand_sides(b, self.matrix.rows())?;
        loop {
            let (Some(engine), Some(factored)) = (&mut self.engine, &self.factored) else {
                return Err(not_factored());
            };
            let job = Job {
                problem: &self.problem,
                matrix: self.problem.matrix(&self.matrix),
                fronts: &factored.factors.fronts,
            };
            match accuracy::refine(
                &self.matrix,
                &self.problem.scaling,
                &mut Substitution { engine: engine.as_mut(), job, count: &mut self.substitutions },
                b,
            ) {
                Err(Error::Numerical(_))
                    if factored.threshold == Threshold::Usual && self.problem.kind != Kind::Cholesky =>
                {
                    self.factor_with(Threshold::Strict)?;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn matrix(&self) -> &Csr {
        &self.matrix
    }

    /// How many solves with the factors have been made, for condition estimates and refinement too.
    pub fn substitutions(&self) -> usize {
        self.substitutions
    }

    /// The description of the current factors.
    pub fn summary(&self) -> Result<&Summary> {
        self.factored.as_ref().map(|factored| &factored.summary).ok_or_else(not_factored)
    }

    fn factor_with(&mut self, threshold: Threshold) -> Result<()> {
        self.factored = None;
        self.prepare()?;
        let engine = self.engine.as_deref_mut().expect("just prepared");
        let (problem, matrix) = (&self.problem, self.problem.matrix(&self.matrix));
        let Some(factors) = factor(engine, problem, matrix, threshold)? else {
            if self.options.kind.is_some() {
                return Err(not_definite());
            }
            self.engine = None;
            self.problem.renew(&self.matrix, &self.survey, Kind::Ldlt)?;
            return self.factor_with(threshold);
        };
        let equilibrated = || {
            let (rows, columns) = equilibrate(&self.matrix);
            Some(Scaling::new(rows, columns))
        };
        let job = Job { problem, matrix, fronts: &factors.fronts };
        let condition = accuracy::judge(
            &self.matrix,
            &problem.scaling,
            equilibrated,
            &mut Substitution { engine, job, count: &mut self.substitutions },
        )?;
        let summary = Summary::new(problem, &factors, condition, engine.streamed_bytes());
        self.factored = Some(Factored { factors, threshold, summary });
        Ok(())
    }
}

fn choose_kind(survey: &Survey, asked: Option<Kind>) -> Result<Kind> {
    match (asked, survey.asymmetry, survey.definite_sign) {
        (Some(Kind::Lu), ..) | (None, Some(_), _) => Ok(Kind::Lu),
        (Some(_), Some((i, j)), _) => Err(Error::Numerical(format!(
            "the matrix is not symmetric: entries ({0}, {1}) and ({1}, {0}) differ; use --kind lu or auto",
            i + 1,
            j + 1
        ))),
        (Some(Kind::Ldlt), ..) | (None, None, None) => Ok(Kind::Ldlt),
        (_, None, Some(_)) => Ok(Kind::Cholesky),
        (Some(Kind::Cholesky), None, None) => Err(not_definite()),
    }
}

fn not_definite() -> Error {
    Error::Numerical(
        "the matrix is not definite, so it has no Cholesky factors; use --kind ldlt or auto".into(),
    )
}

fn not_factored() -> Error {
    Error::Input("the matrix has no factors: factor it first".into())
}

struct Substitution<'a> {
    engine: &'a mut dyn Engine,
    job: Job<'a>,
    count: &'a mut usize,
}

impl Inverse for Substitution<'_> {
    fn apply(&mut self, block: &mut Dense, transposed: bool) -> Result<()> {
        *self.count += 1;
        self.job
            .problem
            .in_variables(block, transposed, |ordered| self.engine.substitute(self.job, ordered, transposed))
    }
}
