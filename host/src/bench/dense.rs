//! Dense LU and its Schur update.

use std::time::Instant;

use super::seconds;
use crate::dense::gpu::GpuStorage;
use crate::dense::{Extent, Lu, Storage};
use crate::matrix::{Dense, Generator};
use crate::report::{Cost, KernelTime, median};
use crate::{Backend, Gpu, Result};

fn random(order: usize) -> Result<Dense> {
    Generator::Dense(order).build()?.into_dense()
}

pub fn kernels(backend: &Backend) -> Result<Vec<KernelTime>> {
    let (mut times, orders) = match backend {
        Backend::Cpu => (Vec::new(), [512, 1024, 2048]),
        Backend::Gpu(gpu) => (schur_updates(gpu, 8192)?, [4096, 8192, 16384]),
    };
    for order in orders {
        let fits =
            if let Backend::Gpu(gpu) = backend { gpu.free_bytes()? > 10 * order * order } else { true };
        if fits {
            times.push(factorisation(
                backend,
                &random(order)?,
                Extent::whole(order),
                format!("lu dense:{order}"),
            )?);
        }
    }
    Ok(times)
}

fn schur_updates(gpu: &Gpu, order: usize) -> Result<Vec<KernelTime>> {
    let padded = order + 512;
    let mut storage = GpuStorage::new(gpu, &random(padded)?)?;
    let time = |depth: usize| {
        let seconds =
            seconds(&Backend::Gpu(gpu.clone()), 2, || storage.update(512 - depth..512, 512..padded))?;
        let (n, k) = (order as f64, depth as f64);
        let cost = Cost { bytes: 16.0 * n * (n + k), flops: 2.0 * n * n * k };
        Ok(KernelTime { name: format!("schur update n={order} k={depth}"), seconds, cost })
    };
    [64, 128, 256, 512].into_iter().map(time).collect()
}

/// On a GPU the upload is left out.
pub(super) fn factorisation(
    backend: &Backend,
    matrix: &Dense,
    extent: Extent,
    name: String,
) -> Result<KernelTime> {
    let sample = || match backend {
        Backend::Cpu => {
            let start = Instant::now();
            Lu::factor(backend, matrix, extent).map(|_| start.elapsed().as_secs_f64())
        }
        Backend::Gpu(gpu) => {
            gpu.start_measuring();
            Lu::factor(backend, matrix, extent)?;
            Ok(gpu.finish_measuring()?.iter().filter(|time| time.name == "lu").map(|time| time.seconds).sum())
        }
    };
    sample()?;
    Ok(KernelTime {
        name,
        seconds: median([sample()?, sample()?, sample()?]),
        cost: extent.cost(matrix.rows()),
    })
}
