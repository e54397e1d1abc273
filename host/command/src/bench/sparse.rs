//! The sparse product, and the iterative solvers.

use super::seconds;
use crate::report::median;
use hotloop_core::iterative::{Controls, Method, Outcome, Preconditioner, Solver, Spmv};
use hotloop_core::matrix::{Csr, Generator};
use hotloop_core::report::{Cost, KernelTime, Phase};
use hotloop_core::{Backend, Error, Result};

/// The side of the large problems: that of the published figures if the card has room for it.
fn side(backend: &Backend) -> Result<usize> {
    Ok(match backend {
        Backend::Gpu(gpu) if gpu.free_bytes()? > 4 << 30 => 160,
        _ => 80,
    })
}

/// Each of `n`^3 nodes is joined to a random half of the 26 around it, so no two rows are alike. Shuffled, the
/// nodes are also numbered at random, which leaves no locality at all.
fn irregular(n: usize, is_shuffled: bool) -> Result<Csr> {
    let mut node_of_row = Vec::from_iter(0..n.pow(3));
    if is_shuffled {
        fastrand::Rng::with_seed(1).shuffle(&mut node_of_row);
    }
    let mut row_of_node = vec![0; node_of_row.len()];
    node_of_row.iter().zip(0..).for_each(|(&node, row)| row_of_node[node] = row);
    Csr::from_rows(n.pow(3), n.pow(3), |row, entries| {
        let node = node_of_row[row];
        for step in 0..27 {
            let along = |stride: usize, digit: usize| {
                Some((node / stride % n + step / digit % 3).wrapping_sub(1)).filter(|&at| at < n)
            };
            let (Some(x), Some(y), Some(z)) = (along(1, 1), along(n, 3), along(n * n, 9)) else { continue };
            let other = (z * n + y) * n + x;
            let draw = fastrand::Rng::with_seed((node.min(other) << 32 | node.max(other)) as u64).f64();
            if other == node || draw < 0.5 {
                entries.push((row_of_node[other], draw + 0.5));
            }
        }
        entries.sort_unstable_by_key(|entry| entry.0);
    })
}

pub fn products(backend: &Backend) -> Result<Vec<KernelTime>> {
    let time = |name: String, a: Csr| {
        let (mut spmv, mut random) = (Spmv::new(backend, &a)?, fastrand::Rng::with_seed(1));
        spmv.multiply(&Vec::from_iter((0..a.cols()).map(|_| random.f64())))?;
        Ok(KernelTime {
            name: format!("spmv {name}"),
            seconds: seconds(backend, 10, || spmv.repeat())?,
            cost: spmv.cost(),
        })
    };
    let side = side(backend)?;
    let (poisson, solid, n) = (Generator::Poisson(side), Generator::Solid(side * 3 / 8 + 1), side * 4 / 5);
    Ok(vec![
        time(poisson.to_string(), poisson.sparse()?)?,
        time(solid.to_string(), solid.sparse()?)?,
        time(format!("irregular mesh, {n}^3 nodes"), irregular(n, false)?)?,
        time("irregular mesh, shuffled".into(), irregular(n, true)?)?,
    ])
}

/// Three solves of `A x = ones` to 1e-8 after two others, each with its values given anew, and what a GPU
/// measured in the second.
fn solves(
    backend: &Backend,
    a: &Csr,
    preconditioner: Preconditioner,
) -> Result<([Outcome; 3], Vec<KernelTime>)> {
    let mut solver = Solver::new(backend, a, Method::Pcg, preconditioner)?;
    let (b, mut x) = (vec![1.0; a.rows()], vec![0.0; a.rows()]);
    let mut solve = || {
        x.fill(0.0);
        solver.set_values(a.values())?;
        let outcome = solver.solve(&b, &mut x, &Controls::default())?;
        outcome.failure().map_or(Ok(outcome), |cause| Err(Error::Numerical(cause)))
    };
    solve()?;
    let (_, kernels) = backend.measuring(&mut solve)?;
    Ok(([solve()?, solve()?, solve()?], kernels))
}

/// Times are by the host's clock, so they include its launches and its waits, but no transfer.
pub fn solvers(backend: &Backend) -> Result<Vec<KernelTime>> {
    let (side, mut times) = (side(backend)?, Vec::new());
    for generator in [Generator::Poisson(54), Generator::Poisson(side)] {
        let a = generator.sparse()?;
        let (product, n) = (Spmv::new(backend, &a)?.cost(), a.rows() as f64);
        let (outcomes, _) = solves(backend, &a, Preconditioner::Jacobi)?;
        times.push(KernelTime {
            name: format!("jacobi pcg {generator}, an iteration"),
            seconds: median(
                outcomes.map(|outcome| outcome.seconds_iterating / f64::from(outcome.iterations)),
            ),
            cost: Cost { bytes: product.bytes + 80.0 * n, flops: product.flops + 14.0 * n },
        });
    }
    let generator = Generator::TwoPhase(side);
    let a = generator.sparse()?;
    for (name, preconditioner) in [("jacobi", Preconditioner::Jacobi), ("amg", Preconditioner::Amg)] {
        let (outcomes, kernels) = solves(backend, &a, preconditioner)?;
        let cost = |name| {
            kernels.iter().find(|kernel| kernel.name == name).map_or(Cost::default(), |kernel| kernel.cost)
        };
        if preconditioner == Preconditioner::Amg {
            let seconds = median(outcomes.iter().filter_map(|outcome| outcome.seconds.get(Phase::Refresh)));
            times.push(KernelTime {
                name: format!("amg refresh {generator}"),
                seconds,
                cost: cost("refresh"),
            });
        }
        times.push(KernelTime {
            name: format!("{name} pcg {generator}, {} iterations", outcomes[0].iterations),
            seconds: median(outcomes.map(|outcome| outcome.seconds_iterating)),
            cost: cost("iterations"),
        });
    }
    Ok(times)
}
