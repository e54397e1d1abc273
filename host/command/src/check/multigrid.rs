//! Multigrid's kernels against their formulas, worked out in dense matrices, and their patterns against the CPU's.

use hotloop_core::iterative::{GalerkinStep, galerkin_step};
use hotloop_core::matrix::{Csr, Dense, Generator};
use hotloop_core::{Backend, Result};

use super::{Check, relative_difference};

pub fn checks(backend: &Backend) -> Result<Vec<Check>> {
    let two_phase = Generator::TwoPhase(7).sparse()?;
    let upwind = |i: usize, (j, value): (usize, f64)| (j as u32, if j <= i { 3.0 * value } else { value });
    let windy =
        Csr::from_rows(343, 343, |i, row| row.extend(two_phase.entries(i).map(|entry| upwind(i, entry))))?;
    // Row 0 joins no aggregate, and row 100 makes rows of the products that need several passes.
    let links = (1..1500).flat_map(|i| [(0, i), (i - 1, i)]).chain((200..1500).step_by(5).map(|i| (100, i)));
    let entries = links.flat_map(|(i, j)| [(i, j, -1.0), (j, i, -1.0), (i, i, 1.1), (j, j, 1.1)]);
    let hubs = Csr::from_entries(1500, 1500, entries.collect())?;

    let mut checks = Vec::new();
    for (name, a, by_nodes) in [
        ("twophase:7", &two_phase, false),
        ("solid:4", &Generator::Solid(4).sparse()?, false),
        ("solid:6 by nodes", &Generator::Solid(6).sparse()?, true),
        ("a wind", &windy, false),
        ("a chain with hubs", &hubs, false),
    ] {
        let step = galerkin_step(backend, a, by_nodes)?;
        if let Backend::Gpu(_) = backend {
            let on_cpu = galerkin_step(&Backend::Cpu, a, by_nodes)?;
            let pairs =
                [[&step.tentative, &on_cpu.tentative], [&step.p, &on_cpu.p], [&step.coarse, &on_cpu.coarse]];
            let differ = pairs.iter().any(|[a, b]| (a.offsets(), a.columns()) != (b.offsets(), b.columns()));
            checks.push(Check::new(format!("aggregates and patterns, {name}"), f64::from(differ), 0.0));
        }
        let mut compare = |what: &str, found: &[f64], expected: &[f64], terms: usize| {
            let limit = terms as f64 * f64::EPSILON;
            checks.push(Check::new(format!("{what}, {name}"), relative_difference(found, expected), limit));
        };
        let (p, n) = (prolongator(a, &step), a.rows());
        compare("smoother's weights", &step.weights, &weights(a), n);
        compare("prolongator", dense(&step.p).values(), p.values(), n);
        let transposed = Dense::from_fn(p.cols(), n, |i, j| p[(j, i)]);
        let coarse = product(&transposed, &product(&dense(a), &p));
        compare("Galerkin product", dense(&step.coarse).values(), coarse.values(), n);
        if let Some(inverse) = step.inverse.as_ref().map(dense) {
            // Inversion without exchanges is accurate up to the condition.
            let largest =
                |matrix: &Dense| matrix.values().iter().fold(0.0, |size, value| value.abs().max(size));
            let (m, condition) = (coarse.rows(), largest(&coarse) * largest(&inverse));
            let identity = Dense::from_fn(m, m, |i, j| f64::from(i == j));
            compare(
                "coarsest inverse",
                product(&inverse, &coarse).values(),
                identity.values(),
                m * condition.ceil() as usize,
            );
        }
    }
    Ok(checks)
}

fn dense(a: &Csr) -> Dense {
    Dense::from_fn(a.rows(), a.cols(), |i, j| a.get(i, j))
}

fn product(a: &Dense, b: &Dense) -> Dense {
    let mut c = Dense::from_fn(a.rows(), b.cols(), |_, _| 0.0);
    for (k, j) in (0..b.cols()).flat_map(|j| (0..b.rows()).map(move |k| (k, j))).filter(|&at| b[at] != 0.0) {
        c.column_mut(j).iter_mut().zip(a.column(k)).for_each(|(c, a)| *c += a * b[(k, j)]);
    }
    c
}

/// The inverse diagonal, over Gershgorin's bound for the row of `D^-1/2 A D^-1/2`.
fn weights(a: &Csr) -> Vec<f64> {
    let d = a.diagonal();
    let bound =
        |i: usize| a.entries(i).map(|(j, value)| value.abs() / (d[i] * d[j]).abs().sqrt()).sum::<f64>();
    (0..a.rows()).map(|i| 1.0 / d[i] / bound(i)).collect()
}

/// `(I - damping L^-1 F) T`, where `T` is the tentative one.
///
/// By nodes, `F` is `A` and `L^-1` has the smoother's weights. Otherwise `F` is `A` with its weak entries moved to the diagonal,
/// and `L` has the sums of the sizes in the rows of `F`, kept to at least a fifth of `A`'s diagonal.
fn prolongator(a: &Csr, step: &GalerkinStep) -> Dense {
    let (n, tentative) = (a.rows(), dense(&step.tentative));
    let Some(is_smoothing) = &step.is_smoothing else {
        let weights = weights(a);
        let jacobi = Dense::from_fn(n, n, |i, j| f64::from(i == j) - step.damping * weights[i] * a.get(i, j));
        return product(&jacobi, &tentative);
    };
    let mut filtered = Dense::from_fn(n, n, |_, _| 0.0);
    for i in 0..n {
        for ((j, value), &is_smoothing) in a.entries(i).zip(&is_smoothing[a.span(i)]) {
            filtered[(i, if is_smoothing { j } else { i })] += value;
        }
    }
    let size = |i: usize| (0..n).map(|j| filtered[(i, j)].abs()).sum::<f64>().max(0.2 * a.get(i, i).abs());
    let bounds = Vec::from_iter((0..n).map(|i| size(i).copysign(a.get(i, i))));
    product(
        &Dense::from_fn(n, n, |i, j| f64::from(i == j) - step.damping * filtered[(i, j)] / bounds[i]),
        &tentative,
    )
}
