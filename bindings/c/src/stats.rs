//! Statistics of an ensemble whose runs are in memory.

use std::ffi::{CString, c_char};

use hotloop::gpu::Workload;
use hotloop::stats::{Accumulator, Moments, Plan, Saltelli, Statistic};
use hotloop::{Backend, Error};

use crate::boundary::{chosen, create, destroy, guarded, hotloop_status, input, output, required};
use crate::placement::hotloop_placement;

/// The cells from which some hundred runs repay starting the GPU.
const GPU_CELLS: usize = 1 << 20;

pub type hotloop_design = u32;
/// Runs are independent samples.
pub const HOTLOOP_DESIGN_NONE: hotloop_design = 0;
/// Saltelli groups in SALib's order: A, AB1 to ABD, B, for D parameters.
pub const HOTLOOP_DESIGN_SALTELLI: hotloop_design = 1;
/// A, AB1 to ABD, BA1 to BAD, B.
pub const HOTLOOP_DESIGN_SALTELLI_SECOND_ORDER: hotloop_design = 2;

pub type hotloop_statistic = u32;
pub const HOTLOOP_STATISTIC_COUNT: hotloop_statistic = 0;
pub const HOTLOOP_STATISTIC_SUM: hotloop_statistic = 1;
pub const HOTLOOP_STATISTIC_MEAN: hotloop_statistic = 2;
pub const HOTLOOP_STATISTIC_VARIANCE: hotloop_statistic = 3;
pub const HOTLOOP_STATISTIC_STD: hotloop_statistic = 4;
pub const HOTLOOP_STATISTIC_MIN: hotloop_statistic = 5;
pub const HOTLOOP_STATISTIC_MAX: hotloop_statistic = 6;
pub const HOTLOOP_STATISTIC_SKEWNESS: hotloop_statistic = 7;
/// Less 3, so 0 for a normal distribution.
pub const HOTLOOP_STATISTIC_KURTOSIS: hotloop_statistic = 8;
/// The share of values above threshold `index`.
pub const HOTLOOP_STATISTIC_EXCEEDANCE: hotloop_statistic = 9;
/// The correlation with parameter `index`.
pub const HOTLOOP_STATISTIC_PEARSON: hotloop_statistic = 10;
/// The standardised regression coefficient of parameter `index`.
pub const HOTLOOP_STATISTIC_SRC: hotloop_statistic = 11;
/// The share of the variance that the regression explains.
pub const HOTLOOP_STATISTIC_R2: hotloop_statistic = 12;
/// The Sobol indices of parameter `index`.
pub const HOTLOOP_STATISTIC_SOBOL_FIRST: hotloop_statistic = 13;
pub const HOTLOOP_STATISTIC_SOBOL_TOTAL: hotloop_statistic = 14;
/// Quantile `index` of those given to `hotloop_stats_keep_quantiles`.
pub const HOTLOOP_STATISTIC_QUANTILE: hotloop_statistic = 15;

#[repr(C)]
pub struct hotloop_stats_options {
    pub placement: hotloop_placement,
    /// 0 divides the variance by n, and 1 by n - 1.
    pub ddof: u32,
    /// Not 0 for skewness and kurtosis.
    pub higher_moments: u32,
    /// The number of parameters that come with each run.
    pub parameters: usize,
    pub design: hotloop_design,
    pub threshold_count: usize,
    pub thresholds: *const f64,
}

/// The moments of an ensemble so far, in memory that does not grow with the runs.
pub struct hotloop_stats {
    backend: Backend,
    accumulator: Accumulator,
    has_runs: bool,
    cells: usize,
    plan: Plan,
    ddof: u32,
    /// Read from the backend, and kept until the next run.
    moments: Option<Moments>,
    device: CString,
}

/// Makes an empty ensemble of runs with `cells` values each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_stats_create(
    cells: usize,
    options: Option<&hotloop_stats_options>,
    stats: Option<&mut *mut hotloop_stats>,
) -> hotloop_status {
    create(stats, || {
        let (mut plan, mut ddof, mut placement) = (Plan::default(), 0, hotloop_placement::default());
        if let Some(options) = options {
            let designs = [
                (HOTLOOP_DESIGN_NONE, None),
                (HOTLOOP_DESIGN_SALTELLI, Some(Saltelli::FirstOrder)),
                (HOTLOOP_DESIGN_SALTELLI_SECOND_ORDER, Some(Saltelli::SecondOrder)),
            ];
            plan = Plan {
                parameters: options.parameters,
                saltelli: chosen(options.design, "the design", &designs)?,
                higher_moments: options.higher_moments != 0,
                // SAFETY: the header's contract.
                thresholds: unsafe { input(options.thresholds, options.threshold_count, "thresholds") }?
                    .to_vec(),
                ..Plan::default()
            };
            (ddof, placement) = (options.ddof, options.placement);
        }
        if ddof > 1 {
            return Err(Error::Input(format!("ddof is 0 or 1, not {ddof}")));
        }
        let (backend, device) = placement.open(Workload::Stats, cells >= GPU_CELLS)?;
        let accumulator = Accumulator::new(&backend, cells, plan.clone())?;
        Ok(hotloop_stats { backend, accumulator, has_runs: false, cells, plan, ddof, moments: None, device })
    })
}

/// Has these quantiles kept, in percent. Call it before the first run. They are exact for up to 128 runs, and
/// within 1% in rank beyond; a cell then takes up to 5 KB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_stats_keep_quantiles(
    stats: Option<&mut hotloop_stats>,
    count: usize,
    percents: *const f64,
) -> hotloop_status {
    guarded(|| {
        let stats = required(stats, "stats")?;
        if stats.has_runs {
            return Err(Error::Input("quantiles must be asked for before the first run".into()).into());
        }
        // SAFETY: the header's contract.
        let quantiles = unsafe { input(percents, count, "percents") }?.to_vec();
        let plan = Plan { quantiles, ..stats.plan.clone() };
        stats.accumulator = Accumulator::new(&stats.backend, stats.cells, plan.clone())?;
        (stats.plan, stats.moments) = (plan, None);
        Ok(())
    })
}

/// Adds one run, or with a design one whole group, run after run. Each has a value for every cell, where NaN
/// means absent and infinity is a value, and one for every parameter. A call that is refused changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_stats_push(
    stats: Option<&mut hotloop_stats>,
    values: *const f64,
    parameters: *const f64,
) -> hotloop_status {
    guarded(|| {
        let hotloop_stats { accumulator, has_runs, cells, plan, moments, .. } = required(stats, "stats")?;
        let (runs, cells, each) = (plan.group_len(), *cells, plan.parameters);
        // SAFETY: the header's contract.
        let (values, parameters) = unsafe {
            (input(values, runs * cells, "values")?, input(parameters, runs * each, "parameters")?)
        };
        let run = |k: usize| (&values[k * cells..][..cells], &parameters[k * each..][..each]);
        *moments = None;
        accumulator.push_group(&(0..runs).map(run).collect::<Vec<_>>())?;
        *has_runs = true;
        Ok(())
    })
}

/// Writes a statistic of every cell, NaN where it is undefined. More runs may follow.
///
/// `index` picks the threshold, quantile or parameter, for statistics that have one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_stats_get(
    stats: Option<&mut hotloop_stats>,
    statistic: hotloop_statistic,
    index: usize,
    values: *mut f64,
) -> hotloop_status {
    guarded(|| {
        let stats = required(stats, "stats")?;
        let statistics = [
            (HOTLOOP_STATISTIC_COUNT, Statistic::Count),
            (HOTLOOP_STATISTIC_SUM, Statistic::Sum),
            (HOTLOOP_STATISTIC_MEAN, Statistic::Mean),
            (HOTLOOP_STATISTIC_VARIANCE, Statistic::Variance),
            (HOTLOOP_STATISTIC_STD, Statistic::Std),
            (HOTLOOP_STATISTIC_MIN, Statistic::Min),
            (HOTLOOP_STATISTIC_MAX, Statistic::Max),
            (HOTLOOP_STATISTIC_SKEWNESS, Statistic::Skewness),
            (HOTLOOP_STATISTIC_KURTOSIS, Statistic::Kurtosis),
            (HOTLOOP_STATISTIC_EXCEEDANCE, Statistic::Exceedance(index)),
            (HOTLOOP_STATISTIC_PEARSON, Statistic::Pearson(index)),
            (HOTLOOP_STATISTIC_SRC, Statistic::Src(index)),
            (HOTLOOP_STATISTIC_R2, Statistic::R2),
            (HOTLOOP_STATISTIC_SOBOL_FIRST, Statistic::SobolFirst(index)),
            (HOTLOOP_STATISTIC_SOBOL_TOTAL, Statistic::SobolTotal(index)),
            (HOTLOOP_STATISTIC_QUANTILE, Statistic::Quantile(index)),
        ];
        let statistic = chosen(statistic, "the statistic", &statistics)?;
        if !stats.plan.statistics().contains(&statistic) {
            return Err(
                Error::Input(format!("the options of this ensemble do not ask for {statistic:?}")).into()
            );
        }
        // SAFETY: the header's contract.
        let values = unsafe { output(values, stats.cells, "values") }?;
        let moments = stats.moments.take().map_or_else(|| stats.accumulator.moments(), Ok)?;
        stats.moments.insert(moments).summary(stats.ddof).write_values(statistic, values);
        Ok(())
    })
}

/// Where the ensemble is kept. Valid as long as the ensemble.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_stats_device(stats: Option<&hotloop_stats>) -> *const c_char {
    stats.map_or(c"", |stats| &stats.device).as_ptr()
}

/// Frees an ensemble. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_stats_destroy(stats: *mut hotloop_stats) {
    // SAFETY: the header's contract.
    unsafe { destroy(stats) }
}
