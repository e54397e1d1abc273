//! Statistics against two-pass formulas, and the fast parser against `str::parse`.

use std::io::Cursor;

use fastrand::Rng;
use hotloop_device::stats::fields::Dialect;

use super::Check;
use crate::formats::table::Layout;
use crate::stats::{Engine, Moments, Plan, Saltelli, Statistic};
use crate::{Backend, Result};

const GROUPS: usize = 4;
const THRESHOLD: f64 = 0.25;

pub fn suite(backend: &Backend) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    let mut random = Rng::with_seed(1);
    for (cells, card_bytes) in
        [0, 1, 33, 255, 257].map(|cells| (cells, usize::MAX)).into_iter().chain([(600, 1)])
    {
        let error = moments_error(&Engine::new(backend).with_card_bytes(card_bytes), cells, &mut random)?;
        let manner = if card_bytes == 1 { ", in blocks" } else { "" };
        checks.push(Check::new(format!("moments and sensitivities of {cells} cells{manner}"), error, 1e-11));
    }
    let engine = Engine::new(backend);
    // The last text is longer than a chunk.
    for (rows, columns) in [(1, 1), (700, 1), (1, 2000), (61, 47), (1500, 96)] {
        let wrong = misparsed(&engine, rows, columns, &mut random)?;
        checks.push(Check::new(format!("parsing {rows} x {columns} fields"), wrong as f64, 0.0));
    }
    Ok(checks)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn covariance(x: &[f64], y: &[f64]) -> f64 {
    let (x_mean, y_mean) = (mean(x), mean(y));
    mean(&x.iter().zip(y).map(|(x, y)| (x - x_mean) * (y - y_mean)).collect::<Vec<_>>())
}

/// One cell's statistic, from its value in each run of a first-order Saltelli design with two parameters `x`.
fn two_pass(statistic: Statistic, all: &[f64], x: &[Vec<f64>; 2]) -> f64 {
    use Statistic::*;
    let y: Vec<_> = all.iter().copied().filter(|value| !value.is_nan()).collect();
    let moment = |power| mean(&y.iter().map(|value| (value - mean(&y)).powi(power)).collect::<Vec<_>>());
    let correlation = |a: &[f64], b: &[f64]| covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt();
    let (r, between) = ([0, 1].map(|i| correlation(&x[i], all)), correlation(&x[0], &x[1]));
    let src = |i: usize| (r[i] - between * r[1 - i]) / (1.0 - between * between);
    let over_groups = |term: &dyn Fn(&[f64]) -> f64| {
        let pooled: Vec<_> = all.chunks(4).flat_map(|group| [group[0], group[3]]).collect();
        mean(&all.chunks(4).map(term).collect::<Vec<_>>()) / covariance(&pooled, &pooled)
    };
    match statistic {
        Count => y.len() as f64,
        _ if y.is_empty() => f64::NAN,
        Sum => y.iter().sum(),
        Mean => mean(&y),
        Variance => moment(2),
        Std => moment(2).sqrt(),
        Min => y.iter().copied().fold(f64::INFINITY, f64::min),
        Max => y.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        Skewness => moment(3) / moment(2).powf(1.5),
        Kurtosis => moment(4) / moment(2).powi(2) - 3.0,
        Exceedance(_) => y.iter().filter(|&&value| value > THRESHOLD).count() as f64 / y.len() as f64,
        Pearson(i) => r[i],
        Src(i) => src(i),
        R2 => r[0] * src(0) + r[1] * src(1),
        SobolFirst(i) => over_groups(&|group| (group[3] - mean(all)) * (group[1 + i] - group[0])),
        SobolTotal(i) => over_groups(&|group| (group[1 + i] - group[0]).powi(2) / 2.0),
    }
}

/// The largest error of any statistic, both in one pass and merged from two halves.
fn moments_error(engine: &Engine, cells: usize, random: &mut Rng) -> Result<f64> {
    let group = |_| {
        let [a, b] = [(); 2].map(|()| [random.f64(), random.f64()]);
        [a, [b[0], a[1]], [a[0], b[1]], b]
    };
    let parameters: Vec<[f64; 2]> = (0..GROUPS).flat_map(group).collect();
    let mut value = |cell: usize, [p, q]: [f64; 2]| match cell % 8 {
        1 => 0.5,
        2 => f64::NAN,
        3 if random.bool() => f64::NAN,
        _ => (cell % 5) as f64 * p - q * q + random.f64(),
    };
    let runs: Vec<Vec<_>> =
        parameters.iter().map(|&run| (0..cells).map(|cell| value(cell, run)).collect()).collect();

    let saltelli = Some(Saltelli::FirstOrder);
    let plan = Plan { parameters: 2, saltelli, higher_moments: true, thresholds: vec![THRESHOLD] };
    let pairs: Vec<_> = runs.iter().zip(&parameters).map(|(values, run)| (&values[..], &run[..])).collect();
    let accumulate = |pairs: &[(&[f64], &[f64])]| -> Result<Moments> {
        let mut accumulator = engine.accumulator(cells, plan.clone(), 1)?;
        pairs.chunks(4).try_for_each(|group| accumulator.push_group(group))?;
        accumulator.into_moments()
    };
    let (whole, mut merged) = (accumulate(&pairs)?, accumulate(&pairs[..4])?);
    merged.merge(&accumulate(&pairs[4..])?)?;

    let x = [0, 1].map(|i| parameters.iter().map(|run| run[i]).collect());
    let mut worst = whole.summary(0).difference(&merged.summary(0));
    for statistic in plan.statistics() {
        for (cell, found) in whole.summary(0).values(statistic).into_iter().enumerate() {
            let expected = two_pass(statistic, &runs.iter().map(|run| run[cell]).collect::<Vec<_>>(), &x);
            if !(found.is_nan() && expected.is_nan()) {
                worst = worst.max(((found - expected).abs() / expected.abs().max(1.0)).min(f64::INFINITY));
            }
        }
    }
    Ok(worst)
}

fn field(random: &mut Rng) -> String {
    const HARD: [&str; 8] = [
        "0.0",
        "-0.0000043798936530947685",
        "100000000000000000000.0",
        "9007199254740993.0",
        "9007199254740995",
        "1.7976931348623157e308",
        "0.0000000E+00",
        "0.1000000000000000055511151231257827",
    ];
    match random.u8(..8) {
        0 => String::new(),
        1 => HARD[random.usize(..HARD.len())].into(),
        2 => format!("{:e}", f64::from_bits(random.u64(1 << 52..2047 << 52))),
        _ => format!("{} ", (random.f64() - 0.5) * 10_f64.powi(random.i32(-6..12))),
    }
}

/// The cells of a ragged table that come out with other bits than `str::parse` gives, and the faulty texts taken.
fn misparsed(engine: &Engine, rows: usize, columns: usize, random: &mut Rng) -> Result<usize> {
    let mut layout = Layout::new(Vec::new(), vec![Vec::new(); columns]);
    let (mut text, mut expected) = (String::new(), Vec::new());
    for row in 0..rows {
        let label = format!(" {row}:00");
        layout.push_row(label.as_bytes()).map_err(crate::Error::Input)?;
        let fields: Vec<_> = (0..columns - random.usize(..=columns / 8)).map(|_| field(random)).collect();
        text += &format!("{label},{}{}", fields.join(","), if random.bool() { "\n" } else { "\r\n" });
        expected.extend(fields.iter().map(|field| field.trim().parse().unwrap_or(f64::NAN)));
        expected.resize((row + 1) * columns, f64::NAN);
    }
    let mut texts = vec![text.clone()];
    if text.len() < 1 << 20 {
        let too_wide = format!("{}{}1\n", text.trim_end(), ",".repeat(columns));
        texts.extend([
            text.trim_end().into(),
            text.replacen(":00", ":01", 1),
            text.repeat(2),
            too_wide,
            String::new(),
        ]);
    }

    let mut accumulator = engine.accumulator(rows * columns, Plan::default(), texts.len())?;
    let dialect = Dialect { separator: b',', first_may_be_blank: true };
    let open = |slot: usize| Some((dialect, Box::new(Cursor::new(texts[slot].clone())) as _));
    let taken = accumulator.stage_texts(texts.len(), layout.shape(), &open)?;
    accumulator.fold(&[(0, &[])])?;
    let found = accumulator.into_moments()?.summary(0).values(Statistic::Max);
    let wrong_cells =
        found.iter().zip(&expected).filter(|(found, expected)| found.to_bits() != expected.to_bits());
    Ok(wrong_cells.count()
        + taken.iter().enumerate().filter(|&(slot, &is_taken)| is_taken != (slot == 0)).count())
}
