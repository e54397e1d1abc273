//! What a handle holds: a solver in one process, or one rank's part in a solver on many.

use std::ffi::CString;

use hotloop::cluster::GroupSolver;
use hotloop::gpu::Workload;
use hotloop::iterative::{Controls, Outcome, Solver, many_solves_repay_gpu};
use hotloop::matrix::{Csr, Dense, LduPattern, LduValues};
use hotloop::{Error, Result};

use super::hotloop_iterative_options;
use crate::boundary::hotloop_status::HOTLOOP_STRANDED;
use crate::boundary::{Failure, text};
use crate::ranks::hotloop_ranks;

/// An iterative solver, with its matrix and preconditioner.
pub struct hotloop_iterative {
    on: On,
    options: hotloop_iterative_options,
    /// Of this rank.
    pub(super) rows: usize,
    pub(super) storage: Storage,
    pub(super) device: CString,
}

enum On {
    /// Without a solver after a matrix was refused.
    Process(Option<Solver>),
    Ranks(Box<GroupSolver>),
}

pub(super) enum Storage {
    Csr { entries: usize },
    Ldu { faces: usize, interface_faces: usize },
}

pub(super) enum Matrix<'a> {
    Csr(Csr),
    Ldu(LduPattern<'a>),
}

impl hotloop_iterative {
    pub(super) fn in_process(options: Option<&hotloop_iterative_options>) -> Self {
        let options = options.copied().unwrap_or_default();
        Self {
            on: On::Process(None),
            options,
            rows: 0,
            storage: Storage::Csr { entries: 0 },
            device: CString::default(),
        }
    }

    /// # Safety
    /// `ranks` keeps the header's contract.
    pub(super) unsafe fn on_ranks(
        ranks: &hotloop_ranks,
        options: Option<&hotloop_iterative_options>,
        rows: usize,
    ) -> Result<Self, Failure> {
        let alone = Self::in_process(options);
        // SAFETY: the caller's duty.
        let (all, grouping) = unsafe {
            (ranks.ranks()?, alone.options.placement.read().and_then(|placement| ranks.grouping(placement)))
        };
        let choices = grouping.and_then(|grouping| Ok((grouping, alone.options.choices()?)));
        let solver = match choices {
            Ok((grouping, choices)) => GroupSolver::new(&all, grouping, choices, rows)?,
            Err(error) => return Err(GroupSolver::refuse_new(&all, error).into()),
        };
        Ok(Self { on: On::Ranks(Box::new(solver)), ..alone })
    }

    pub(super) fn is_on_ranks(&self) -> bool {
        matches!(self.on, On::Ranks(_))
    }

    /// On ranks, a fault in this one's `arguments` is told to the others.
    fn call<A, T>(
        &mut self,
        arguments: Result<A>,
        in_process: impl FnOnce(&mut Option<Solver>, A) -> Result<T>,
        on_ranks: impl FnOnce(&mut GroupSolver, A) -> Result<T>,
    ) -> Result<T, Failure> {
        let solver = match &mut self.on {
            On::Process(solver) => return Ok(in_process(solver, arguments?)?),
            On::Ranks(solver) => solver,
        };
        let result =
            arguments.map_err(|error| solver.refuse(error)).and_then(|arguments| on_ranks(solver, arguments));
        let device = text(&solver.description());
        if device != self.device {
            self.device = device;
        }
        let is_stranded = solver.is_stranded();
        result.map_err(
            |error| if is_stranded { Failure(HOTLOOP_STRANDED, error.to_string()) } else { error.into() },
        )
    }

    pub(super) fn set_matrix(&mut self, matrix: Result<Matrix>) -> Result<(), Failure> {
        let sizes = matrix.as_ref().ok().map(|matrix| match matrix {
            Matrix::Csr(a) => (a.rows(), Storage::Csr { entries: a.nnz() }),
            Matrix::Ldu(mesh) => (
                mesh.cells,
                Storage::Ldu { faces: mesh.lower_addr.len(), interface_faces: mesh.interface_rows.len() },
            ),
        });
        let (options, rows, mut device) = (self.options, sizes.as_ref().map_or(0, |sizes| sizes.0), None);
        let in_process = |solver: &mut Option<Solver>, matrix| {
            // The old one goes first, to make room.
            *solver = None;
            let (method, preconditioner) = options.choices()?;
            let (backend, name) = options.placement.open(Workload::Iterative, many_solves_repay_gpu(rows))?;
            *solver = Some(match matrix {
                Matrix::Csr(a) => Solver::new(&backend, &a, method, preconditioner),
                Matrix::Ldu(mesh) => Solver::for_ldu(&backend, &mesh, method, preconditioner),
            }?);
            device = Some(name);
            Ok(())
        };
        self.call(matrix, in_process, |solver, matrix| match matrix {
            Matrix::Csr(a) => solver.set_matrix(&a),
            Matrix::Ldu(mesh) => solver.set_ldu_pattern(&mesh),
        })?;
        sizes.into_iter().for_each(|sizes| (self.rows, self.storage) = sizes);
        device.into_iter().for_each(|device| self.device = device);
        Ok(())
    }

    pub(super) fn set_values(&mut self, values: Result<&[f64]>) -> Result<(), Failure> {
        self.call(values, |solver, values| present(solver)?.set_values(values), GroupSolver::set_values)
    }

    pub(super) fn set_ldu_values(&mut self, values: Result<LduValues>) -> Result<(), Failure> {
        self.call(
            values,
            |solver, values| present(solver)?.set_ldu_values(&values),
            |solver, values| solver.set_ldu_values(&values),
        )
    }

    pub(super) fn set_near_null_space(&mut self, vectors: Result<Dense>) -> Result<(), Failure> {
        self.call(
            vectors,
            |solver, vectors| present(solver)?.set_near_null_space(vectors),
            |solver, vectors| solver.set_near_null_space(&vectors),
        )
    }

    pub(super) fn solve(
        &mut self,
        arguments: Result<(&[f64], &mut [f64], Controls)>,
    ) -> Result<Outcome, Failure> {
        self.call(
            arguments,
            |solver, (b, x, controls)| present(solver)?.solve(b, x, &controls),
            |solver, (b, x, controls)| solver.solve(b, x, &controls),
        )
    }
}

fn present(solver: &mut Option<Solver>) -> Result<&mut Solver> {
    solver.as_mut().ok_or_else(|| Error::Input("the solver has no matrix".into()))
}
