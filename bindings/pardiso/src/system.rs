//! A pattern with its solver, for either scalar.

use hotloop::Backend;
use hotloop::direct::{Needs, Options, Solver, Summary, Transpose};
use hotloop::matrix::{Complex, CsrMap, CsrPattern, Dense, Scalar, Storage};

use crate::call::Integer;
use crate::controls::Caller;
use crate::environment;
use crate::failure::{Failure, Result};
use crate::matrix::{MatrixType, Pattern, are_same, keep};
use crate::singular::Policy;

/// What an analysis depends on, in the caller's own bits.
pub struct Identity {
    pub matrix_type: MatrixType,
    pub order: usize,
    first_index: usize,
    offsets: Vec<u8>,
    columns: Vec<u8>,
    pub ordering: Option<Vec<u32>>,
}

impl Identity {
    pub fn is_of<I: Integer>(&self, matrix_type: MatrixType, pattern: Pattern<I>) -> bool {
        (self.matrix_type, self.first_index) == (matrix_type, pattern.first_index)
            && are_same(&self.offsets, pattern.offsets)
            && are_same(&self.columns, pattern.columns)
    }

    pub fn bytes(&self) -> usize {
        self.offsets.len() + self.columns.len()
    }
}

/// Values and vectors are doubles, two for a complex number.
pub trait AnySystem: Send {
    fn identity(&self) -> &Identity;
    fn ordering(&self) -> &[u32];
    fn needs(&self) -> Needs;
    /// Does nothing if these values have their factors.
    fn factor(&mut self, values: &[f64], caller: Caller) -> Result<&Summary>;
    /// Gives the solutions, and the steps of refinement.
    fn solve(&mut self, b: &[f64], transpose: Transpose) -> Result<(Vec<f64>, usize)>;
    fn is_factored(&self) -> bool;
    /// Ends the use of the factors. Fails if a solution that they gave proves to be none.
    fn close(&mut self) -> Result<()>;
    fn drop_factors(&mut self);
}

struct System<T> {
    identity: Identity,
    map: CsrMap,
    solver: Solver<T>,
    backend: Backend,
    /// The values that the solver holds.
    values: Vec<u8>,
    /// Whether the caller has asked for factors since it last ended their use, and got them.
    is_factored: bool,
    policy: Policy,
}

/// `values` may be absent, or not be set yet.
pub fn analyse<I: Integer>(
    matrix_type: MatrixType,
    pattern: Pattern<I>,
    values: Option<&[f64]>,
    ordering: Option<Vec<u32>>,
) -> Result<Box<dyn AnySystem>> {
    let (Pattern { offsets, columns, first_index }, storage) = (pattern, matrix_type.storage);
    let order = offsets.len() - 1;
    let map = CsrMap::new(&CsrPattern { rows: order, offsets, columns, first_index, storage })?;
    let mut identity =
        Identity { matrix_type, order, first_index, offsets: vec![], columns: vec![], ordering };
    keep(&mut identity.offsets, offsets)?;
    keep(&mut identity.columns, columns)?;
    let blank;
    let values = match values.filter(|values| values.iter().all(|value| value.is_finite())) {
        Some(values) => values,
        None => {
            hotloop::memory::ensure(8 * matrix_type.width() * map.len(), "the matrix")?;
            blank = vec![0.0; matrix_type.width() * map.len()];
            &blank
        }
    };
    Ok(if matrix_type.is_complex {
        Box::new(System::<Complex>::new(identity, map, values)?)
    } else {
        Box::new(System::<f64>::new(identity, map, values)?)
    })
}

impl<T: Scalar> System<T> {
    fn new(identity: Identity, map: CsrMap, values: &[f64]) -> Result<Self> {
        let (a, options) = (map.matrix(bytemuck::cast_slice(values))?, Options::default());
        let mut solver = match &identity.ordering {
            Some(ordering) => Solver::analyse_in_order(&Backend::Cpu, a, options, ordering),
            None => Solver::analyse(&Backend::Cpu, a, options),
        }?;
        let (backend, mut kept) = (environment::backend(solver.repays_gpu())?, Vec::new());
        solver.move_to(&backend);
        keep(&mut kept, values)?;
        Ok(Self {
            identity,
            map,
            solver,
            backend,
            values: kept,
            is_factored: false,
            policy: Policy::default(),
        })
    }
}

impl<T: Scalar> AnySystem for System<T> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn ordering(&self) -> &[u32] {
        self.solver.ordering()
    }

    fn needs(&self) -> Needs {
        self.solver.needs()
    }

    fn factor(&mut self, values: &[f64], caller: Caller) -> Result<&Summary> {
        self.close()?;
        self.policy.prepare(&mut self.solver, caller);
        if !are_same(&self.values, values) {
            // After a failure, it is not known which values the solver holds.
            let mut kept = std::mem::take(&mut self.values);
            self.solver.refactor(&self.map.values(bytemuck::cast_slice(values))?)?;
            keep(&mut kept, values)?;
            self.values = kept;
        } else if self.solver.summary().is_err() {
            self.solver.factor()?;
        }
        let summary = self.solver.summary()?;
        if self.identity.matrix_type.storage == Storage::Hermitian && summary.inertia.is_none() {
            return Err(Failure::input(
                "the matrix is not Hermitian, as its mtype says: its diagonal is not real",
            ));
        } else if self.identity.matrix_type.is_positive_definite
            && summary.inertia.is_none_or(|signs| signs.positive < self.identity.order)
        {
            return Err(Failure::numerical("the matrix is not positive definite, as its mtype says"));
        }
        self.policy.judge(summary, self.identity.first_index)?;
        self.is_factored = true;
        Ok(summary)
    }

    fn solve(&mut self, b: &[f64], transpose: Transpose) -> Result<(Vec<f64>, usize)> {
        hotloop::memory::ensure(size_of_val(b), "the right-hand sides")?;
        let (b, order): (&[T], _) = (bytemuck::cast_slice(b), self.identity.order);
        let b = Dense::new(order, b.len() / order, b.to_vec())?;
        let solution = self.policy.solve(&mut self.solver, &b, transpose)?;
        Ok((bytemuck::cast_slice(solution.x.values()).to_vec(), solution.refinement_steps))
    }

    fn is_factored(&self) -> bool {
        self.is_factored
    }

    fn close(&mut self) -> Result<()> {
        self.is_factored = false;
        self.policy.close()
    }

    fn drop_factors(&mut self) {
        self.solver.move_to(&self.backend);
        self.policy.forget_warning();
    }
}
