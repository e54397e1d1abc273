//! The sparse product on its own.

use super::cpu::CpuKernels;
use super::gpu::GpuKernels;
use super::kernels::{Local, Purpose, Relaxation, Sparse, Vector};
use crate::gpu::Stream;
use crate::matrix::{Csr, zeroed};
use crate::process::with_threads;
use crate::report::Cost;
use crate::{Backend, Error, Result};

/// A matrix of any shape, kept on a backend to be multiplied with vectors.
///
/// ```
/// use hotloop::{Backend, iterative::Spmv, matrix::Csr};
///
/// let a = Csr::from_entries(1, 2, vec![(0, 0, 2.0), (0, 1, 3.0)])?;
/// assert_eq!(Spmv::new(&Backend::Cpu, &a)?.multiply(&[1.0, 10.0])?, [32.0]);
/// # Ok::<(), hotloop::Error>(())
/// ```
pub struct Spmv {
    operands: Box<dyn AnyOperands>,
    shape: (usize, usize),
    cost: Cost,
}

struct Operands<K: Local> {
    k: K,
    a: Sparse<K>,
    x: Vector<K>,
    y: Vector<K>,
}

trait AnyOperands: Send {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()>;
    fn repeat(&mut self) -> Result<()>;
}

impl<K: Local> Operands<K> {
    fn new(mut k: K, matrix: &Csr) -> Result<Self> {
        let (_, a) = k.place_matrix(matrix, Purpose::Vectors)?;
        Ok(Self { a, x: k.zeros(matrix.cols())?, y: k.zeros(matrix.rows())?, k })
    }
}

impl<K: Local> AnyOperands for Operands<K> {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.k.write(&mut self.x, 0, x)?;
        self.k.measured("spmv", &mut |k| k.relax(Relaxation::product(&self.a, &self.x), &mut self.y))?;
        self.k.read(y, &self.y)
    }

    fn repeat(&mut self) -> Result<()> {
        self.k.relax(Relaxation::product(&self.a, &self.x), &mut self.y)
    }
}

impl Spmv {
    pub fn new(backend: &Backend, a: &Csr) -> Result<Self> {
        with_threads(|| Self::place(backend, a))
    }

    fn place(backend: &Backend, a: &Csr) -> Result<Self> {
        let (operands, read): (Box<dyn AnyOperands>, _) = match backend {
            Backend::Cpu => {
                let read = 12 * a.nnz() + 4 * a.rows() + 8 * a.cols();
                (Box::new(Operands::new(CpuKernels::default(), a)?), read as f64)
            }
            Backend::Gpu(gpu) => {
                let operands = Operands::new(GpuKernels::new(Stream::of(gpu))?, a)?;
                let read = operands.a.layout.tiling().cost.bytes;
                (Box::new(operands), read)
            }
        };
        let cost = Cost { bytes: read + 8.0 * a.rows() as f64, flops: 2.0 * a.nnz() as f64 };
        Ok(Self { operands, shape: (a.rows(), a.cols()), cost })
    }

    /// `A x`.
    pub fn multiply(&mut self, x: &[f64]) -> Result<Vec<f64>> {
        let (rows, cols) = self.shape;
        if x.len() != cols {
            return Err(Error::Input(format!(
                "x has {} elements, but the matrix has {cols} columns",
                x.len()
            )));
        }
        let mut y = zeroed(rows)?;
        with_threads(|| self.operands.multiply(x, &mut y)).map(|()| y)
    }

    /// Queues the last product again, with no transfer: for timing it.
    pub fn repeat(&mut self) -> Result<()> {
        with_threads(|| self.operands.repeat())
    }

    /// What one product moves and computes, in the form that this backend stores the matrix.
    pub fn cost(&self) -> Cost {
        self.cost
    }
}
