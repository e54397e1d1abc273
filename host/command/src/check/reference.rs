//! Solvers that share no factorisation and no kernel with ours, for `--check` on the CPU backend.

use faer::linalg::solvers::SolveCore;
use faer::sparse::{SparseColMat, Triplet};
use faer::{Conj, Mat, Side};

use hotloop_core::accuracy::{Precision, componentwise_error, rows_of_residual};
use hotloop_core::direct::analysis::{equilibrate, match_rows};
use hotloop_core::iterative::Method;
use hotloop_core::matrix::{Csr, Dense, LinearMap, Scalar, norm_inf};

const MOST_STEPS: usize = 40;
const ACCEPTED_ERROR: f64 = 1e-13;

/// The solution by faer's sparse Cholesky if the matrix `is_definite`, or else its LU, refined with exact residuals.
/// `None` if that finds none.
pub fn direct_reference<T: Scalar>(a: &Csr<T>, b: &Dense<T>, is_definite: bool) -> Option<Dense<T>> {
    // A complex system is solved as the real one in which each entry is the block [re -im; im re].
    let width = if T::IS_COMPLEX { 2 } else { 1 };
    let n = width * a.rows();
    let real_a = Csr::from_rows(n, n, |i, row| {
        for (j, value) in a.entries(i / width) {
            let parts = [[value.real(), -value.imaginary()], [value.imaginary(), value.real()]][i % width];
            row.extend(((width * j) as u32..).zip(parts).take(width));
        }
    })
    .ok()?;
    let part = |value: T, k: usize| [value.real(), value.imaginary()][k];
    let real_b = Dense::from_fn(n, b.cols(), |i, c| part(b[(i / width, c)], i % width));
    let solve = |scales| {
        let parts = solve_scaled(&real_a, &real_b, scales, is_definite)?;
        let element = |i, c| T::from_parts(parts[(width * i, c)], parts[(width * i + width - 1, c)]);
        let x = Dense::from_fn(a.rows(), b.cols(), element);
        (0..b.cols()).all(|c| componentwise_error(a, x.column(c), b.column(c)) <= ACCEPTED_ERROR).then_some(x)
    };
    if is_definite {
        return solve((real_a.diagonal().iter().map(|entry| entry.signum()).collect(), vec![1.0; n]));
    }
    // Partial pivoting needs a scaling, and none can make a wrong answer pass.
    let matching = match_rows(&real_a);
    solve((matching.row_scale, matching.column_scale)).or_else(|| solve(equilibrate(&real_a)))
}

fn solve_scaled(
    a: &Csr,
    b: &Dense,
    (rows, columns): (Vec<f64>, Vec<f64>),
    is_definite: bool,
) -> Option<Dense> {
    let n = a.rows();
    let entry = |i: usize, (j, value): (usize, f64)| Triplet::new(i, j, rows[i] * value * columns[j]);
    let entries =
        Vec::from_iter((0..n).flat_map(|i| a.entries(i).map(move |e| (i, e))).map(|(i, e)| entry(i, e)));
    let scaled = SparseColMat::try_new_from_triplets(n, n, &entries).ok()?;
    let factors: Box<dyn SolveCore<f64>> = if is_definite {
        Box::new(scaled.sp_cholesky(Side::Lower).ok()?)
    } else {
        Box::new(scaled.sp_lu().ok()?)
    };

    let mut solutions = Dense::zeros(n, b.cols());
    for c in 0..b.cols() {
        let (x, b, mut before) = (solutions.column_mut(c), b.column(c), f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let residual = rows_of_residual(a, x, b, Precision::Doubled);
            let mut step = Mat::from_fn(n, 1, |i, _| rows[i] * residual[i].residual());
            factors.solve_in_place_with_conj(Conj::No, step.as_mut());
            let size = norm_inf(step.col_as_slice(0));
            if size >= before / 2.0 || size.is_nan() {
                break;
            }
            (0..n).for_each(|j| x[j] += columns[j] * step[(j, 0)]);
            before = size;
        }
    }
    Some(solutions)
}

/// Jacobi PCG or BiCGStab as in the textbook. Improves `x` until `is_done(r)`, and gives the iterations, unless
/// `most` of them do not get there.
pub fn iterative_reference(
    method: Method,
    (a, b): (&Csr, &[f64]),
    x: &mut [f64],
    most: u32,
    is_done: impl Fn(&[f64]) -> bool,
) -> Option<u32> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let add = |y: &mut [f64], factor: f64, x: &[f64]| y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
    let diagonal = a.diagonal();
    let precondition = |r: &[f64]| Vec::from_iter(r.iter().zip(&diagonal).map(|(r, diagonal)| r / diagonal));
    let mut r = hotloop_core::matrix::residual(a, x, b);
    let (shadow, mut p, mut v) = (r.clone(), vec![0.0; b.len()], vec![0.0; b.len()]);
    let (mut last_rho, mut alpha, mut omega) = (1f64, 1.0, 1.0);
    for iteration in 0..most {
        if is_done(&r) || !last_rho.is_normal() {
            return is_done(&r).then_some(iteration);
        }
        if method == Method::Pcg {
            let z = precondition(&r);
            let rho = dot(&r, &z);
            p.iter_mut().zip(z).for_each(|(p, z)| *p = z + rho / last_rho * *p);
            v = a.multiply(&p);
            (alpha, last_rho) = (rho / dot(&p, &v), rho);
            add(x, alpha, &p);
            add(&mut r, -alpha, &v);
            continue;
        }
        let rho = dot(&shadow, &r);
        let beta = rho / last_rho * alpha / omega;
        (0..b.len()).for_each(|i| p[i] = r[i] + beta * (p[i] - omega * v[i]));
        let y = precondition(&p);
        v = a.multiply(&y);
        (alpha, last_rho) = (rho / dot(&shadow, &v), rho);
        add(x, alpha, &y);
        add(&mut r, -alpha, &v);
        if !is_done(&r) {
            let z = precondition(&r);
            let t = a.multiply(&z);
            omega = dot(&t, &r) / dot(&t, &t);
            add(x, omega, &z);
            add(&mut r, -omega, &t);
        }
    }
    is_done(&r).then_some(most)
}
