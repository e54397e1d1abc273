//! `hotloop pcg` and `hotloop bicgstab`

mod ranks;

use std::path::PathBuf;

use crate::check::{iterative_reference, relative_difference};
use crate::report::Report;
use clap::ValueEnum;
use hotloop_core::formats::{load_system, read_block, read_coordinates, read_vector, write_block};
use hotloop_core::iterative::{
    Controls, Method, Norm, Outcome, Preconditioner, Residual, Solver, one_solve_repays_gpu, rigid_body_modes,
};
use hotloop_core::matrix::{Csr, Dense, norm_2};
use hotloop_core::report::Phase;
use hotloop_core::{Backend, Error, Result};

use super::session::while_showing;
use super::{Session, rhs};

#[derive(Clone, Copy, ValueEnum)]
enum PreconditionerName {
    /// Jacobi, and multigrid once that would take over a hundred iterations
    Auto,
    /// The diagonal: nothing to set up
    Jacobi,
    /// Algebraic multigrid: few iterations on pressure, diffusion and solids, whatever their size
    Amg,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum NormName {
    /// |b - Ax| / |b|, also with each row divided by its diagonal
    L2,
    /// OpenFOAM's own measure
    Openfoam,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A matrix file, plain or gzipped, or a generator such as poisson:160
    matrix: PathBuf,
    /// The right-hand side, or `ones`. By default the matrix file's own, or A times ones
    #[arg(long, value_name = "FILE|ones")]
    rhs: Option<PathBuf>,
    /// The starting guess. By default the matrix file's own, or zero
    #[arg(long, value_name = "FILE")]
    x0: Option<PathBuf>,
    /// Where to write the solution: as .npy or .npz by that ending, and else as a Matrix Market array
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The preconditioner
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    precond: PreconditionerName,
    /// For multigrid on a structure: a row of 2 or 3 coordinates for each node, in the order of the unknowns
    #[arg(long, value_name = "FILE")]
    coordinates: Option<PathBuf>,
    /// For multigrid: up to 12 columns that the matrix nearly annihilates, such as rigid-body modes
    #[arg(long, value_name = "FILE", conflicts_with = "coordinates")]
    near_null_space: Option<PathBuf>,
    /// The residual to get below [default: 1e-8 for l2, 1e-6 for openfoam]
    #[arg(long, value_name = "T", value_parser = tolerance)]
    tol: Option<f64>,
    /// How the residual is measured
    #[arg(long, value_enum, default_value = "l2", ignore_case = true)]
    norm: NormName,
    /// The iterations after which to give up
    #[arg(long, value_name = "N", default_value_t = Controls::default().max_iterations, value_parser = clap::value_parser!(u32).range(1..))]
    max_iter: u32,
    #[command(flatten)]
    balancing: ranks::Balancing,
}

fn tolerance(text: &str) -> Result<f64, String> {
    let value = hotloop_core::formats::text::real(text.as_bytes())?;
    if value > 0.0 { Ok(value) } else { Err("no residual is below that; give a number above 0".into()) }
}

struct Problem {
    a: Csr,
    b: Vec<f64>,
    x0: Vec<f64>,
    near_null_space: Option<Dense>,
}

impl Problem {
    fn solver(&self, backend: &Backend, method: Method, preconditioner: Preconditioner) -> Result<Solver> {
        let mut solver = Solver::new(backend, &self.a, method, preconditioner)?;
        self.near_null_space.iter().try_for_each(|vectors| solver.set_near_null_space(vectors.clone()))?;
        Ok(solver)
    }
}

impl Arguments {
    pub fn run(self, method: Method, session: &Session) -> Result<Report> {
        super::files::protect(
            &self.matrix,
            &[
                rhs::file(self.rhs.as_deref()),
                self.x0.as_deref(),
                self.coordinates.as_deref(),
                self.near_null_space.as_deref(),
            ],
            &[self.output.as_deref()],
        )?;
        if self.preconditioner() == Preconditioner::Jacobi
            && (self.coordinates.is_some() || self.near_null_space.is_some())
        {
            return Err(Error::Input(
                "Jacobi has no use for coordinates or a near-null space; leave out --precond".into(),
            ));
        }
        if let Some(ranks) = &session.ranks {
            return self.run_on_ranks(method, session, ranks);
        }
        self.balancing.check_alone()?;
        let mut report = Report::default();
        let problem = while_showing("reading", || self.read(session, &mut report))?;
        let (Problem { a, b, x0, .. }, controls) = (&problem, self.controls());
        let preconditioner = self.preconditioner();
        let backend = session.backend(one_solve_repays_gpu(a.nnz()))?;
        let mut solver =
            report.seconds.time(Phase::Setup, || problem.solver(&backend, method, preconditioner))?;

        let (outcome, x) = solve_repeatedly(session, &backend, &mut report, x0, |x, is_repeat, report| {
            if is_repeat {
                report.seconds.time(Phase::Ingest, || solver.set_values(a.values()))?;
            }
            while_showing("solving", || solver.solve(b, x, &controls))
        })?;

        self.describe(
            [a.rows(), a.nnz()],
            (solver.preconditioner(), [solver.level_rows(), solver.coarse_entries()]),
            &outcome,
            &mut report,
        );
        judge(Residual::of(a, &x, b), &outcome, &controls, &mut report);
        if session.options.check && report.failure.is_none() {
            self.check(&backend, &problem, (method, solver.preconditioner()), (&x, &outcome), &mut report)?;
        }
        if let Some(path) = self.output.filter(|_| report.failure.is_none()) {
            report.seconds.time(Phase::Write, || write_block(&path, &Dense::from_column(x)))?;
        }
        Ok(report)
    }

    fn describe(
        &self,
        [rows, nnz]: [usize; 2],
        (used, [level_rows, coarse_entries]): (Preconditioner, [Vec<usize>; 2]),
        outcome: &Outcome,
        report: &mut Report,
    ) {
        let is_amg = used == Preconditioner::Amg;
        report.fact("rows", rows);
        report.fact("nnz", nnz);
        report.fact("preconditioner", if is_amg { "amg" } else { "jacobi" });
        if is_amg {
            report.fact("level_rows", level_rows);
            report.fact("level_entries", [vec![nnz], coarse_entries].concat());
        }
        report.fact("norm", if self.norm == NormName::L2 { "l2" } else { "openfoam" });
        report.fact("tolerance", self.controls().tolerance);
        report.fact("iterations", outcome.iterations);
        report.fact("initial_residual", outcome.initial_residual);
    }

    /// Solves again: after a GPU on the CPU, and after the CPU by the textbook's loop.
    fn check(
        &self,
        backend: &Backend,
        problem @ Problem { a, b, x0, .. }: &Problem,
        (method, used): (Method, Preconditioner),
        (x, outcome): (&[f64], &Outcome),
        report: &mut Report,
    ) -> Result<()> {
        let (mut other, controls) = (x0.clone(), self.controls());
        let is_jacobi_alone = used == Preconditioner::Jacobi && outcome.setups == 0;
        let (name, iterations, is_comparable) = if let Backend::Gpu(_) = backend {
            let mut solver = problem.solver(&Backend::Cpu, method, self.preconditioner())?;
            let on_cpu = solver.solve(b, &mut other, &controls)?;
            if let Some(cause) = on_cpu.failure() {
                report.failure = Some(format!("the CPU path disagrees: {cause}"));
                return Ok(());
            }
            // Two solvers that choose for themselves may turn at different times.
            let is_same =
                self.preconditioner() != Preconditioner::Auto || is_jacobi_alone && on_cpu.setups == 0;
            ("cpu", on_cpu.iterations, is_same)
        } else {
            let diagonal = a.diagonal();
            let scaled =
                |v: &[f64]| norm_2(&Vec::from_iter(v.iter().zip(&diagonal).map(|(v, entry)| v / entry)));
            let scaled_b = scaled(b);
            let is_done = |r: &[f64]| match controls.norm {
                Norm::L2 => {
                    norm_2(r) <= controls.tolerance * outcome.norm_factor
                        && scaled(r) <= controls.tolerance * scaled_b
                }
                _ => r.iter().map(|r| r.abs()).sum::<f64>() < controls.tolerance * outcome.norm_factor,
            };
            let Some(iterations) = iterative_reference(method, (a, b), &mut other, self.max_iter, is_done)
            else {
                report.note(
                    "not checked: the reference, the textbook's method with Jacobi, does not converge here",
                );
                return Ok(());
            };
            // BiCGStab's count is erratic, and its reference has another shadow.
            ("reference", iterations, method == Method::Pcg && is_jacobi_alone)
        };
        report.fact(&format!("iterations_on_{name}"), iterations);
        report.fact(&format!("difference_from_{name}"), relative_difference(x, &other));
        // Both residuals meet the tolerance, and how far x may then differ depends on the matrix.
        if is_comparable && iterations.max(outcome.iterations) / 2 > iterations.min(outcome.iterations) + 2 {
            report.failure = Some(format!("the {name} solver disagrees: it takes {iterations} iterations"));
        }
        Ok(())
    }

    fn preconditioner(&self) -> Preconditioner {
        match self.precond {
            PreconditionerName::Auto => Preconditioner::Auto,
            PreconditionerName::Jacobi => Preconditioner::Jacobi,
            PreconditionerName::Amg => Preconditioner::Amg,
        }
    }

    fn controls(&self) -> Controls {
        let defaults = Controls::default();
        let (norm, usual) =
            if self.norm == NormName::L2 { (Norm::L2, defaults.tolerance) } else { (Norm::OpenFoam, 1e-6) };
        Controls { norm, tolerance: self.tol.unwrap_or(usual), max_iterations: self.max_iter, ..defaults }
    }

    fn read(&self, session: &Session, report: &mut Report) -> Result<Problem> {
        let system = report.seconds.time(Phase::Read, || load_system(&self.matrix))?;
        super::files::order(&self.matrix, system.matrix.shape())?;
        let a = report.seconds.time(Phase::Read, || system.matrix.into_sparse())?;
        session.expect(one_solve_repays_gpu(a.nnz()));
        let b = match rhs::file(self.rhs.as_deref()) {
            Some(path) => report.seconds.time(Phase::Read, || read_vector(path, a.rows()))?,
            None => rhs::without_file(self.rhs.as_deref(), system.rhs, &a, a.rows(), report),
        };
        let x0 = match self.x0.as_deref() {
            Some(path) => report.seconds.time(Phase::Read, || read_vector(path, a.cols()))?,
            None => system.x0.unwrap_or_else(|| vec![0.0; a.cols()]),
        };
        let near_null_space = report.seconds.time(Phase::Read, || self.read_near_null_space(a.rows()))?;
        Ok(Problem { a, b, x0, near_null_space })
    }

    fn read_near_null_space(&self, rows: usize) -> Result<Option<Dense>> {
        let modes = |path: &PathBuf| {
            rigid_body_modes(&read_coordinates(path, rows)?, rows).map_err(|error| match error {
                Error::Input(cause) => Error::in_file(path, cause),
                other => other,
            })
        };
        let given = || self.near_null_space.as_ref().map(|path| read_block(path, rows));
        self.coordinates.as_ref().map(modes).or_else(given).transpose()
    }
}

/// The last outcome and solution. A repeat is what a simulation's next step would be: new values, on the first run's
/// hierarchy.
fn solve_repeatedly(
    session: &Session,
    backend: &Backend,
    report: &mut Report,
    x0: &[f64],
    mut solve: impl FnMut(&mut [f64], bool, &mut Report) -> Result<Outcome>,
) -> Result<(Outcome, Vec<f64>)> {
    let (mut first_setup, mut x) = (None, x0.to_vec());
    let outcome = session.measure(backend, report, |report| {
        if first_setup.is_some() {
            x.copy_from_slice(x0);
        }
        let outcome = solve(&mut x, first_setup.is_some(), report)?;
        first_setup.get_or_insert(outcome.seconds.get(Phase::Setup).unwrap_or(0.0));
        for (phase, seconds) in outcome.seconds.iter().filter(|&(phase, _)| phase != Phase::Setup) {
            report.seconds.add(phase, seconds);
        }
        Ok(outcome)
    })?;
    report.seconds.add(Phase::Setup, first_setup.unwrap_or(0.0));
    Ok((outcome, x))
}

/// Gives the verdict, from a residual that was recomputed outside the solver.
fn judge(sizes: Residual, outcome: &Outcome, controls: &Controls, report: &mut Report) {
    let is_euclidean = controls.norm == Norm::L2;
    let mut residual = if is_euclidean { sizes.euclidean } else { sizes.sum_of_sizes } / outcome.norm_factor;
    report.fact("residual", residual);
    if is_euclidean {
        report.fact("scaled_residual", sizes.scaled);
        residual = residual.max(sizes.scaled);
    }
    report.fact("backward_error", sizes.backward_error);
    report.fact("componentwise_error", sizes.componentwise_error);
    // Near round-off, two orders of summing a row give residuals that differ.
    let is_confirmed =
        residual < controls.tolerance || residual < 2.0 * controls.tolerance && sizes.backward_error < 1e-14;
    let doubt =
        || (!is_confirmed).then(|| format!("the recomputed residual is {residual:.3e}, above the tolerance"));
    report.failure = outcome.failure().or_else(doubt);
}
