//! The solver that callers keep: a pattern once, then values and right-hand sides many times.

use hotloop_device::sparse::rows::Structure;

use super::callers::{Observed, OnDevice, OnHost};
use super::controls::{Controls, Method, Outcome, Preconditioner, SYMMETRY_TOLERANCE};
use super::cpu::CpuKernels;
use super::gpu::{CardPattern, GpuKernels};
use super::kernels::Kernels;
use super::multigrid::Coarsening;
use super::near_null_space::{self, NearNullSpace};
use super::outer::OuterLoop;
use super::serial::Serial;
use crate::gpu::{CallerStream, DeviceCsr, DeviceSlice, DeviceSliceMut, Stream, not_on_a_card};
use crate::matrix::{Csr, Dense, LduMap, LduPattern, LduValues};
use crate::process::with_threads;
use crate::{Backend, Error, Remedy, Result};

/// An iterative solver for one pattern, on one backend. It keeps its arrays and its multigrid hierarchy there.
///
/// ```
/// use hotloop::Backend;
/// use hotloop::iterative::{Controls, Method, Preconditioner, Solver, Stop};
/// use hotloop::matrix::Generator;
///
/// let mut a = Generator::TwoPhase(12).sparse()?;
/// let mut solver = Solver::new(&Backend::Cpu, &a, Method::Pcg, Preconditioner::Amg)?;
/// let (b, mut x) = (vec![1.0; a.rows()], vec![0.0; a.rows()]);
/// for _step in 0..3 {
///     let outcome = solver.solve(&b, &mut x, &Controls::default())?;
///     assert_eq!(outcome.stop, Stop::Converged);
///     a.values_mut().iter_mut().for_each(|value| *value *= 1.1);
///     solver.set_values(a.values())?;
/// }
/// # Ok::<(), hotloop::Error>(())
/// ```
pub struct Solver {
    on: OnBackend,
    method: Method,
    rows: usize,
    nnz: usize,
    ldu: Option<LduMap>,
}

enum OnBackend {
    Cpu(Box<Serial<CpuKernels>>),
    Gpu(Box<Serial<GpuKernels>>),
}

/// Runs the same code for either variant of an enum that has `Cpu` and `Gpu`.
macro_rules! on_either {
    ($value:expr, $solver:ident => $work:expr) => {
        match $value {
            OnBackend::Cpu($solver) => $work,
            OnBackend::Gpu($solver) => $work,
        }
    };
}
pub(crate) use on_either;

impl Solver {
    /// A solver for the pattern of `a`, holding its values. PCG refuses a matrix that is not symmetric.
    pub fn new(backend: &Backend, a: &Csr, method: Method, preconditioner: Preconditioner) -> Result<Self> {
        with_threads(|| {
            check_matrix(a, method)?;
            let space =
                if preconditioner == Preconditioner::Jacobi { None } else { NearNullSpace::of_pattern(a)? };
            let mut solver = Self::for_pattern(backend, a, space, method, preconditioner)?;
            solver.set_values(a.values()).map(|()| solver)
        })
    }

    /// As [`Solver::new`], for a matrix on the backend's card. It is checked and copied there, after all that is queued on
    /// `stream`. Only that of a solid goes to the host, where its nodes are found.
    pub fn new_on_device(
        backend: &Backend,
        a: DeviceCsr,
        method: Method,
        preconditioner: Preconditioner,
        stream: CallerStream,
    ) -> Result<Self> {
        let Backend::Gpu(gpu) = backend else { return Err(not_on_a_card()) };
        let (own, nnz) = (Stream::of(gpu).fork()?, a.columns.len());
        check_values(a.values.len(), nnz)?;
        own.follow(stream)?;
        let serial = with_threads(|| {
            let given = Structure { offsets: own.view(a.offsets)?, columns: own.view(a.columns)? };
            Serial::of_card(
                GpuKernels::new(&own)?,
                CardPattern::copy_of(&own, given)?,
                own.view(a.values)?,
                (method, preconditioner),
            )
        });
        // The borrow ends here, also after an error.
        let serial = own.synchronize().and(serial)?;
        Ok(Self { rows: serial.solver.a.rows(), on: OnBackend::Gpu(serial), method, nnz, ldu: None })
    }

    /// A solver for an OpenFOAM mesh. It holds zeros until [`Solver::set_ldu_values`].
    pub fn for_ldu(
        backend: &Backend,
        pattern: &LduPattern,
        method: Method,
        preconditioner: Preconditioner,
    ) -> Result<Self> {
        with_threads(|| {
            let (map, a) = LduMap::new(pattern)?;
            Ok(Self { ldu: Some(map), ..Self::for_pattern(backend, &a, None, method, preconditioner)? })
        })
    }

    /// As [`Solver::new`], for a mesh's matrix. That has no nodes, and the two sides of its patches may differ.
    pub(crate) fn of_mesh(
        backend: &Backend,
        a: &Csr,
        method: Method,
        preconditioner: Preconditioner,
    ) -> Result<Self> {
        let mut solver = Self::for_pattern(backend, a, None, method, preconditioner)?;
        solver.set_values(a.values()).map(|()| solver)
    }

    /// As [`OuterLoop::take_as_diffusion`].
    pub(crate) fn take_as_diffusion(&mut self, is_diffusion: bool) {
        on_either!(&mut self.on, serial => serial.solver.take_as_diffusion(is_diffusion))
    }

    fn for_pattern(
        backend: &Backend,
        a: &Csr,
        space: Option<NearNullSpace>,
        method: Method,
        preconditioner: Preconditioner,
    ) -> Result<Self> {
        let on = match backend {
            Backend::Cpu => {
                OnBackend::Cpu(Serial::new(CpuKernels::default(), a, space, (method, preconditioner))?)
            }
            Backend::Gpu(gpu) => {
                // Iterations are recorded from their stream, so no other solver may use it.
                let k = GpuKernels::new(&Stream::of(gpu).fork()?)?;
                OnBackend::Gpu(Serial::new(k, a, space, (method, preconditioner))?)
            }
        };
        Ok(Self { on, method, rows: a.rows(), nnz: a.nnz(), ldu: None })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Gives multigrid up to 12 vectors that the matrix nearly annihilates, such as a structure's
    /// [`rigid_body_modes`](super::rigid_body_modes). Without them it takes the translations, if the pattern shows nodes.
    pub fn set_near_null_space(&mut self, vectors: Dense) -> Result<()> {
        near_null_space::check_vectors(&vectors, self.rows)?;
        with_threads(|| on_either!(&mut self.on, serial => serial.set_near_null_space(vectors)))
    }

    /// The one that is now in use, which is never [`Preconditioner::Auto`].
    pub fn preconditioner(&self) -> Preconditioner {
        on_either!(&self.on, serial => serial.solver.preconditioner())
    }

    /// The rows of each multigrid level, from the finest. Only that one until a solve has set up the others.
    pub fn level_rows(&self) -> Vec<usize> {
        on_either!(&self.on, serial => serial.solver.level_rows())
    }

    /// The entries of each level after the finest.
    pub fn coarse_entries(&self) -> Vec<usize> {
        on_either!(&self.on, serial => serial.solver.coarse_entries())
    }

    /// Whether the present values are as symmetric as PCG needs.
    pub fn is_symmetric(&mut self) -> Result<bool> {
        with_threads(
            || on_either!(&mut self.on, serial => serial.solver.k.is_symmetric(&serial.solver.a, SYMMETRY_TOLERANCE)),
        )
    }

    /// New values in CSR order. Their symmetry is not tested again; the final residual still is.
    pub fn set_values(&mut self, values: &[f64]) -> Result<()> {
        check_values(values.len(), self.nnz)?;
        with_threads(
            || on_either!(&mut self.on, serial => serial.set_values(|k, own| k.write(own, 0, values))),
        )
    }

    /// As [`Solver::set_values`], from the card that the solver runs on. The array is free again on return.
    pub fn set_values_on_device(&mut self, values: DeviceSlice<f64>, stream: CallerStream) -> Result<()> {
        check_values(values.len(), self.nnz)?;
        let serial = self.on_device(stream)?;
        let own = serial.solver.k.stream().clone();
        let values = own.view(values)?;
        serial.set_values(|_, to| own.copy(to.output(), values))?;
        own.synchronize()
    }

    /// New coefficients for a solver made by [`Solver::for_ldu`]. They travel as they are, and are put in their
    /// places on the backend.
    pub fn set_ldu_values(&mut self, values: &LduValues) -> Result<()> {
        let map = self
            .ldu
            .as_ref()
            .ok_or_else(|| Error::Input("this solver was not made for an LDU pattern".into()))?;
        let sums = with_threads(|| map.sums(values))?;
        self.method.check_ldu(values)?;
        with_threads(
            || on_either!(&mut self.on, serial => serial.set_ldu_values(map.sources(), values, &sums)),
        )
    }

    /// Improves `x` toward the solution of `A x = b`. A solve that does not converge is no error: see
    /// [`Outcome::stop`]. The preconditioner is brought up to date first, if any iteration is needed.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64], controls: &Controls) -> Result<Outcome> {
        self.check(b.len(), x.len(), controls)?;
        with_threads(|| match &mut self.on {
            OnBackend::Cpu(serial) => serial.solve(&mut OnHost { b, x }, controls),
            OnBackend::Gpu(serial) => serial.solve_from_host(b, x, controls),
        })
    }

    /// As [`Solver::solve`], with `b` and `x` on the card that the solver runs on. Neither crosses the bus.
    ///
    /// ```
    /// use hotloop::gpu::{CallerStream, DeviceArray};
    /// use hotloop::iterative::{Controls, Method, Preconditioner, Solver, Stop};
    /// use hotloop::{Backend, Gpu, matrix::Generator};
    ///
    /// # let gpu = Gpu::emulated(hotloop::gpu::Arch::Sm90);
    /// let a = Generator::Poisson(4).sparse()?;
    /// let mut solver = Solver::new(&Backend::Gpu(gpu.clone()), &a, Method::Pcg, Preconditioner::Jacobi)?;
    /// let (b, mut x) = (DeviceArray::from_slice(&gpu, &[1.0; 64])?, DeviceArray::zeroed(&gpu, 64)?);
    /// let outcome = solver.solve_on_device(b.as_slice(), x.as_mut_slice(), &Controls::default(), CallerStream::NONE)?;
    /// assert_eq!(outcome.stop, Stop::Converged);
    /// # Ok::<(), hotloop::Error>(())
    /// ```
    pub fn solve_on_device(
        &mut self,
        b: DeviceSlice<f64>,
        x: DeviceSliceMut<f64>,
        controls: &Controls,
        stream: CallerStream,
    ) -> Result<Outcome> {
        controls.check()?;
        self.with_arrays(b, x, stream, |serial, mut caller| serial.solve(&mut caller, controls))
    }

    /// As [`Solver::solve`], and shows `observe` the iterate after each iteration. An error of that ends the solve.
    pub fn solve_observed(
        &mut self,
        b: &[f64],
        x: &mut [f64],
        controls: &Controls,
        observe: &mut (dyn FnMut(&[f64]) -> Result<()> + Send),
    ) -> Result<Outcome> {
        self.check(b.len(), x.len(), controls)?;
        let mut caller = Observed { caller: OnHost { b, x }, observe: |now: &OnHost| observe(now.x) };
        with_threads(|| on_either!(&mut self.on, serial => serial.solve(&mut caller, controls)))
    }

    /// As [`Solver::solve_on_device`], and calls `observe` after each iteration. Until that returns, `x` holds the iterate, and
    /// may be read.
    pub fn solve_observed_on_device(
        &mut self,
        b: DeviceSlice<f64>,
        x: DeviceSliceMut<f64>,
        controls: &Controls,
        stream: CallerStream,
        observe: &mut (dyn FnMut() -> Result<()> + Send),
    ) -> Result<Outcome> {
        controls.check()?;
        self.with_arrays(b, x, stream, |serial, caller| {
            serial.solve(&mut Observed { caller, observe: |_: &OnDevice| observe() }, controls)
        })
    }

    /// `z = M^-1 r` by the preconditioner alone, for a method of your own. For multigrid that is one V-cycle.
    pub fn precondition(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        check_vectors([r.len(), z.len()], self.rows)?;
        with_threads(
            || on_either!(&mut self.on, serial => serial.serve(&mut OnHost { b: r, x: z }, OuterLoop::precondition)),
        )
    }

    /// As [`Solver::precondition`], for arrays as [`Solver::solve_on_device`] takes them.
    pub fn precondition_on_device(
        &mut self,
        r: DeviceSlice<f64>,
        z: DeviceSliceMut<f64>,
        stream: CallerStream,
    ) -> Result<()> {
        self.with_arrays(r, z, stream, |serial, mut caller| {
            serial.serve(&mut caller, OuterLoop::precondition)
        })
    }

    fn with_arrays<T: Send>(
        &mut self,
        b: DeviceSlice<f64>,
        x: DeviceSliceMut<f64>,
        stream: CallerStream,
        work: impl FnOnce(&mut Serial<GpuKernels>, OnDevice) -> Result<T> + Send,
    ) -> Result<T> {
        check_vectors([b.len(), x.len()], self.rows)?;
        let serial = self.on_device(stream)?;
        let own = serial.solver.k.stream().clone();
        let result = with_threads(|| work(serial, OnDevice { b: own.view(b)?, x: own.view_mut(x)? }));
        // The borrows end here, so after an error too nothing that uses the arrays may stay queued.
        result.inspect_err(|_| drop(own.synchronize()))
    }

    fn on_device(&mut self, stream: CallerStream) -> Result<&mut Serial<GpuKernels>> {
        let OnBackend::Gpu(serial) = &mut self.on else { return Err(not_on_a_card()) };
        serial.solver.k.stream().follow(stream).map(|()| &mut **serial)
    }

    fn check(&self, b: usize, x: usize, controls: &Controls) -> Result<()> {
        controls.check()?;
        check_vectors([b, x], self.rows)
    }
}

pub fn check_matrix(a: &Csr, method: Method) -> Result<()> {
    if a.rows() != a.cols() {
        return Err(not_square(a.rows(), a.cols()));
    }
    match method.needs_symmetric_definite().then(|| a.asymmetry(SYMMETRY_TOLERANCE)).flatten() {
        Some((i, j)) => Err(not_symmetric((i, j), [a.get(i, j), a.get(j, i)])),
        None => Ok(()),
    }
}

pub fn not_square(rows: usize, cols: usize) -> Error {
    Error::Input(format!("the matrix is {rows} x {cols}, and must be square"))
}

pub fn not_symmetric((i, j): (usize, usize), [entry, mirror]: [f64; 2]) -> Error {
    let (i, j) = (i + 1, j + 1);
    let cause = format!(
        "the matrix is not symmetric, as PCG needs: entry ({i}, {j}) is {entry:e} and ({j}, {i}) is {mirror:e}"
    );
    Error::Numerical(Remedy::advise(cause, &[Remedy::BiCgStab, Remedy::DirectSolver]))
}

pub fn check_values(given: usize, entries: usize) -> Result<()> {
    if given != entries {
        return Err(Error::Input(format!("{given} values were given for {entries} entries")));
    }
    Ok(())
}

pub fn check_vectors([b, x]: [usize; 2], rows: usize) -> Result<()> {
    if b != rows || x != rows {
        return Err(Error::Input(format!(
            "b has {b} elements and x has {x}, but the matrix has {rows} rows"
        )));
    }
    Ok(())
}
