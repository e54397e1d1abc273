//! `hotloop pcg` and `hotloop bicgstab` under `mpirun`

use std::path::Path;

use crate::report::Report;
use clap::ValueEnum;
use hotloop_core::cluster::{
    Balancer, Dynamic, Nominal, Numbering, Period, Ranks, Solver, System, static_shares,
};
use hotloop_core::formats::{read_vector, write_block};
use hotloop_core::iterative::Method;
use hotloop_core::iterative::one_solve_repays_gpu;
use hotloop_core::matrix::{Dense, Generator};
use hotloop_core::report::Phase;
use hotloop_core::{Backend, Error, Result};
use serde_json::{Value, json};

use super::{Arguments, Problem, judge, solve_repeatedly};
use crate::cli::Session;
use crate::cli::launch::{check_shares, list_ranks};
use crate::cli::rhs::NO_RHS;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Balance {
    /// The same work for every rank
    Equal,
    /// By each rank's card or number of threads
    Static,
    /// By measured times, moving rows in mid-solve. The last bits can differ between runs
    Dynamic,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options under mpirun")]
pub struct Balancing {
    /// How the rows are split among the ranks
    #[arg(long, value_enum, default_value = "static", ignore_case = true)]
    balance: Balance,
    /// Each rank's share of the work, such as 6,1,1: a fixed split, or where --balance dynamic starts
    #[arg(long, value_name = "S,S,...", value_delimiter = ',')]
    shares: Vec<f64>,
}

impl Balancing {
    /// Refuses shares that were meant for several ranks.
    pub fn check_alone(&self) -> Result<()> {
        check_shares(&self.shares, 1)
    }

    fn first_shares(&self, ranks: &Ranks, backend: &Backend, [rows, nnz]: [usize; 2]) -> Result<Vec<f64>> {
        match (self.balance, self.shares.is_empty()) {
            (Balance::Equal, true) => Ok(vec![1.0; ranks.size()]),
            (Balance::Equal, false) => Err(Error::Input("give either --balance equal or --shares".into())),
            (_, true) => Ok(static_shares(&ranks.all_records(&Nominal::of(backend))?, rows, nnz)),
            (_, false) => Ok(self.shares.clone()),
        }
    }

    fn name(&self) -> &'static str {
        match self.balance {
            Balance::Equal => "equal",
            Balance::Static if self.shares.is_empty() => "static",
            Balance::Static => "fixed",
            Balance::Dynamic => "dynamic",
        }
    }
}

/// This rank's part of the problem.
struct Part {
    backend: Backend,
    system: System,
    numbering: Numbering,
    b: Vec<f64>,
    x0: Vec<f64>,
    near_null_space: Option<Dense>,
}

/// This rank's rows of vectors that rank 0 may have.
fn scatter_columns(ranks: &Ranks, numbering: &Numbering, whole: Option<Dense>) -> Result<Option<Dense>> {
    let count = ranks.all(whole.as_ref().map_or(0, Dense::cols))?[0];
    let column = |c: usize| numbering.scatter(whole.as_ref().map_or(&[], |whole| whole.column(c)));
    let columns = (0..count).map(column).collect::<Result<Vec<_>>>()?;
    (count > 0).then(|| Dense::new(numbering.own_rows(), count, columns.concat())).transpose()
}

impl Arguments {
    pub(super) fn run_on_ranks(self, method: Method, session: &Session, ranks: &Ranks) -> Result<Report> {
        let (mut report, controls) = (Report::default(), self.controls());
        let Part { backend, system, numbering, b, x0, near_null_space } =
            match self.matrix.to_str().and_then(Generator::parse) {
                Some(generator) => self.generate(generator?, method, session, ranks, &mut report)?,
                None => self.scatter(method, session, ranks, &mut report)?,
            };
        let size = [system.rows(), system.nnz()];
        let is_dynamic = self.balancing.balance == Balance::Dynamic;
        let kinds = is_dynamic.then(|| ranks.all_records(&Nominal::of(&backend))).transpose()?;
        let balancer = kinds.map(|kinds| Box::new(Dynamic::new(&kinds)) as Box<dyn Balancer>);
        let values = session.options.repeat.map(|_| system.own_rows().values().to_vec());
        let new = || Solver::new(ranks, &backend, system, self.preconditioner(), balancer);
        let mut solver = report.seconds.time(Phase::Setup, new)?;
        near_null_space.into_iter().try_for_each(|vectors| solver.set_near_null_space(vectors))?;
        let (outcome, x) = solve_repeatedly(session, &backend, &mut report, &x0, |x, is_repeat, report| {
            if let Some(values) = values.as_ref().filter(|_| is_repeat) {
                report.seconds.time(Phase::Ingest, || solver.set_values(values))?;
            }
            solver.solve(&b, x, &controls)
        })?;

        let used = solver.preconditioner();
        self.describe(size, (used, [solver.level_rows(), solver.coarse_entries()]), &outcome, &mut report);
        judge(solver.residual(&b, &x)?, &outcome, &controls, &mut report);
        report.fact("balance", self.balancing.name());
        let [rows, ghosts] = solver.own_rows_and_ghosts();
        list_ranks(ranks, &backend, json!({ "rows": rows, "halo": ghosts }), &mut report)?;
        report.fact("periods", Vec::from_iter(solver.periods().iter().map(describe_period)));

        if report.failure.is_none() && (session.options.check || self.output.is_some()) {
            drop(solver);
            let x = numbering.gather(&x)?;
            if ranks.rank() == 0 && session.options.check {
                let whole = self.read(session, &mut Report::default())?;
                self.check(&backend, &whole, (method, used), (&x, &outcome), &mut report)?;
            }
            if let Some(path) = self.output.filter(|_| ranks.rank() == 0 && report.failure.is_none()) {
                report.seconds.time(Phase::Write, || write_block(&path, &Dense::from_column(x)))?;
            }
        }
        Ok(report)
    }

    /// Rank 0 reads the files.
    fn scatter(&self, method: Method, session: &Session, ranks: &Ranks, report: &mut Report) -> Result<Part> {
        let (a, b, x0, vectors) = match (ranks.rank() == 0).then(|| self.read(session, report)).transpose()? {
            Some(Problem { a, b, x0, near_null_space }) => (Some(a), b, x0, near_null_space),
            None => (None, Vec::new(), Vec::new(), None),
        };
        let size = ranks.all(a.as_ref().map_or([0; 2], |a| [a.rows(), a.nnz()]))?[0];
        let backend = session.backend(one_solve_repays_gpu(size[1]))?;
        let shares = self.balancing.first_shares(ranks, &backend, size)?;
        report.seconds.time(Phase::Setup, || {
            let (system, numbering) = System::scatter(ranks, a, method, &shares)?;
            let (b, x0) = (numbering.scatter(&b)?, numbering.scatter(&x0)?);
            Ok(Part {
                near_null_space: scatter_columns(ranks, &numbering, vectors)?,
                backend,
                system,
                numbering,
                b,
                x0,
            })
        })
    }

    fn generate(
        &self,
        generator: Generator,
        method: Method,
        session: &Session,
        ranks: &Ranks,
        report: &mut Report,
    ) -> Result<Part> {
        let backend = session.backend(one_solve_repays_gpu(generator.nnz()))?;
        let shares = self.balancing.first_shares(ranks, &backend, [generator.order(), generator.nnz()])?;
        if self.rhs.is_none() {
            report.note(NO_RHS);
        }
        report.seconds.time(Phase::Read, || {
            let (system, numbering) = System::generate(ranks, generator, method, &shares)?;
            let read = |path| {
                let whole = (ranks.rank() == 0).then(|| read_vector(path, system.rows())).transpose()?;
                numbering.scatter(&whole.unwrap_or_default())
            };
            let b = match self.rhs.as_deref() {
                Some(path) if path == Path::new("ones") => vec![1.0; numbering.own_rows()],
                Some(path) => read(path)?,
                None => system.row_sums(),
            };
            let x0 = self.x0.as_deref().map_or_else(|| Ok(vec![0.0; numbering.own_rows()]), read)?;
            let vectors = if ranks.rank() == 0 { self.read_near_null_space(system.rows())? } else { None };
            Ok(Part {
                near_null_space: scatter_columns(ranks, &numbering, vectors)?,
                backend,
                system,
                numbering,
                b,
                x0,
            })
        })
    }
}

fn describe_period(Period { first_iteration, seconds_moving, lap }: &Period) -> Value {
    let each = |seconds: &f64| 1e3 * seconds / f64::from(lap.iterations.max(1));
    json!({
        "from_iteration": first_iteration,
        "seconds_moving": seconds_moving,
        "ms_per_iteration": each(&lap.seconds),
        "shares": lap.shares,
        "ms_working": Vec::from_iter(lap.seconds_working.iter().map(each)),
    })
}
