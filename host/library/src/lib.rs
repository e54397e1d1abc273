//! The hot loops of engineering simulation on the GPU, each checked against a CPU path.
//!
//! This file is the whole public API. What it does not name is internal, and changes freely.

pub use hotloop_core::{Backend, Error, Gpu, Remedy, Result, Singularity};

/// How near a direct solver's solution is to the true one.
pub mod accuracy {
    pub use hotloop_core::accuracy::{
        Accuracy, BACKWARD_ERROR_LIMIT, Rounding, Solution, componentwise_error,
    };
}

/// One job on many ranks: the iterative solvers, load balance, and ensembles.
///
/// A function that takes [`Ranks`](cluster::Ranks) is collective: every rank calls it, in the same order. Where one
/// fails on some ranks only, the others may be waiting for them, so the caller must end all ranks.
pub mod cluster {
    pub use hotloop_core::cluster::{
        Balance, Balancer, Dynamic, GroupSolver, Grouping, Lap, Nominal, Numbering, Period, Ranks, Residual,
        Solver, System, Transport, own_runs, reduce, sleep_until, static_shares,
    };
    #[cfg(feature = "mpi")]
    pub use hotloop_core::cluster::{World, mpi};
}

/// Dense LU, whole or stopped at a Schur complement.
pub mod dense {
    pub use hotloop_core::dense::{Extent, Lu, Solver};
}

/// Sparse factorisation by the multifrontal method.
pub mod direct {
    pub use hotloop_core::direct::{
        Complement, Inertia, Kind, Level, LogDeterminant, Needs, Offer, OnSingular, Options, Precision,
        RankNeeds, Schur, Solver, Summary, Transpose, Workers,
    };
}

/// Ensembles on disk: finding runs, counting them, checkpoints, and results.
///
/// A [`Job`](ensemble::Job) says what to gather. A [`Collector`](ensemble::Collector) counts the runs that it is
/// offered, and ends with an [`Ensemble`](ensemble::Ensemble), which an [`Output`](ensemble::Output) writes.
///
/// ```
/// use hotloop::Backend;
/// use hotloop::ensemble::{Collector, Job, Output, Run, RunSnapshot};
/// use hotloop::formats::table::Compression;
/// use hotloop::stats::Statistic;
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// std::fs::write("a.csv", "hour,load\n1,10\n2,30\n")?;
/// std::fs::write("b.csv", "hour,load\n1,20\n2,50\n")?;
/// let runs = Run::named(&["a.csv".into(), "b.csv".into()], &[])?;
/// let runs = RunSnapshot::of_all(runs, &[])?;
///
/// let job = Job { expected: runs.len(), ..Job::default() };
/// let mut collector = Collector::new(&job, &Backend::Cpu, &|_progress| {})?;
/// collector.offer(&runs)?;
/// let ensemble = collector.finish(&runs)?;
/// assert_eq!(ensemble.record.tables[0].layout.cells(), 2);
/// assert_eq!(ensemble.moments[0].summary(0).values(Statistic::Mean), [15.0, 40.0]);
///
/// let output = Output { folder: "summary".into(), compression: Compression::None, ..Output::default() };
/// output.write(&ensemble, &[])?;
/// assert!(std::fs::read_to_string("summary/mean.csv")?.contains("2,40"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub mod ensemble {
    pub use hotloop_core::ensemble::{
        Checked, Collector, Design, Ensemble, ExtraFile, Job, LeftOut, Member, Output, Progress, Record, Run,
        RunSnapshot, StateLock, TableRecord, Watch,
    };
}

/// Reading and writing matrices and vectors.
///
/// [`load_system`](formats::load_system) takes any file or generator by its name. The modules read one format from
/// any stream.
///
/// ```
/// use hotloop::formats::{load_system, market};
///
/// assert_eq!(load_system("poisson:4".as_ref())?.matrix.shape(), (64, 64));
/// let text = "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 0.5\n";
/// assert_eq!(market::read(text.as_bytes(), "in memory".as_ref())?.shape(), (2, 3));
/// # Ok::<(), hotloop::Error>(())
/// ```
pub mod formats {
    pub use hotloop_core::formats::{
        calculix, harwell, ldu, load_any_system, load_system, market, read_any_block, read_block,
        read_coordinates, read_unknowns, read_vector, write_block,
    };

    /// The CSV tables of an [`ensemble`](crate::ensemble): their rows and columns, and how results are compressed.
    pub mod table {
        pub use hotloop_core::formats::table::{Compression, Layout};
    }
}

/// A card, and arrays on it.
///
/// No safe call leads to the card's addresses, or to memory that was never written. So this compiles:
///
/// ```
/// fn round_trip(gpu: &hotloop::Gpu) -> hotloop::Result<Vec<f64>> {
///     hotloop::gpu::DeviceArray::from_slice(gpu, &[1.0])?.to_vec()
/// }
/// ```
///
/// but raw buffers, pinned memory and the kernels' views are out of reach:
///
/// ```compile_fail,E0599
/// fn upload(gpu: &hotloop::Gpu) {
///     let _ = gpu.upload(&[1.0]);
/// }
/// ```
///
/// ```compile_fail,E0599
/// fn pin(gpu: &hotloop::Gpu) {
///     let _ = gpu.pinned::<f64>(1);
/// }
/// ```
///
/// ```compile_fail,E0432
/// use hotloop::gpu::Stream;
/// ```
///
/// ```compile_fail,E0599
/// fn view(array: &hotloop::gpu::DeviceArray<f64>) {
///     let _ = array.input();
/// }
/// ```
pub mod gpu {
    pub use hotloop_core::gpu::{
        Arch, Backend, CallerStream, Card, DeviceArray, DeviceCsr, DeviceSlice, DeviceSliceMut, Gpu,
        Placement, Plain, Preference, Workload,
    };
}

/// Sparse products, and the iterative solvers: PCG and BiCGStab, with Jacobi or multigrid.
pub mod iterative {
    pub use hotloop_core::iterative::{
        Controls, Method, Norm, Outcome, Preconditioner, Residual, Solver, Spmv, Stop, many_solves_repay_gpu,
        one_solve_repays_gpu, rigid_body_modes,
    };
}

/// Sparse and dense matrices, generated problems, and norms.
pub mod matrix {
    pub use hotloop_core::matrix::{
        AnyBlock, AnySystem, Complex, Csr, CsrMap, CsrPattern, Dense, Generator, LduMap, LduPattern,
        LduValues, LinearMap, Matrix, Scalar, Storage, System, backward_error, norm_2, norm_inf, residual,
    };
}

/// Asking for host memory before taking it, so that a lack is an error and not an abort.
pub mod memory {
    pub use hotloop_core::memory::{HugePages, ensure};
}

/// Threads, also in a process that was forked; stopping a long call; and calls from other languages.
pub mod process {
    pub use hotloop_core::process::{interruptible, sheltered, start_threads, with_threads};
}

/// Times and costs, as the solvers give them.
pub mod report {
    pub use hotloop_core::report::{Cost, KernelTime, Phase, Phases};
}

/// Per-cell statistics of an ensemble, one run at a time, in memory that does not grow with the runs.
///
/// ```
/// use hotloop::Backend;
/// use hotloop::stats::{Accumulator, Plan, Statistic};
///
/// let plan = Plan { parameters: 1, quantiles: vec![25.0], ..Plan::default() };
/// let mut ensemble = Accumulator::new(&Backend::Cpu, 2, plan)?;
/// ensemble.push(&[20.0, 5.0], &[0.1])?;
/// ensemble.push(&[22.0, f64::NAN], &[0.2])?; // NaN: absent from this run
/// let moments = ensemble.into_moments()?;
/// let summary = moments.summary(0);
/// assert_eq!(summary.values(Statistic::Mean), [21.0, 5.0]);
/// assert_eq!(summary.values(Statistic::Count), [2.0, 1.0]);
/// assert_eq!(summary.values(Statistic::Quantile(0)), [20.5, 5.0]);
/// assert!(summary.value(Statistic::Pearson(0), 0) > 0.999);
/// # Ok::<(), hotloop::Error>(())
/// ```
pub mod stats {
    pub use hotloop_core::stats::{Accumulator, Moments, Plan, Saltelli, Statistic, Summary, Tally};
}
