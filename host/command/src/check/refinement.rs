//! The kernels that permute, refine and check a direct solve, against serial loops. Residuals are held to integer
//! arithmetic, which is exact.

use fastrand::Rng;
use hotloop_core::Result;
use hotloop_core::gpu::{Buffer, Stream};
use hotloop_core::matrix::Csr;
use hotloop_device::direct::{Permutation, PermuteIn, PermuteOut};
use hotloop_device::refinement::{
    Columns, CompensatedResidual, CsrRows, MAXIMA, MixColumns, Perturb, Propose, SAMPLES, rounding_errors,
};
use hotloop_device::{In, Out};

use super::{Check, relative_difference};

/// Fewer than the work, so that blocks take several turns.
const BLOCKS: usize = 2;

pub(super) fn kernels(gpu: &Stream) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for (order, columns, width) in [(1, 1, 1), (257, 1, 1), (65, 3, 4), (31, 4, 4), (9, 21, 32)] {
        checks.push(permutations(gpu, order, columns, width)?);
    }
    for order in [1, 33, 255, 769] {
        checks.push(trial(gpu, order)?);
    }
    for (order, lanes_log2) in [(1, 0), (257, 0), (31, 5), (700, 2)] {
        let a = RaggedMatrix::new(gpu, order, lanes_log2)?;
        checks.extend([residual(gpu, &a, false)?, residual(gpu, &a, true)?, perturbation(gpu, &a)?]);
    }
    Ok(checks)
}

fn shuffled(random: &mut Rng, order: usize) -> Vec<u32> {
    let mut indices = Vec::from_iter(0..order as u32);
    random.shuffle(&mut indices);
    indices
}

fn powers_of_two(random: &mut Rng, order: usize) -> Vec<f64> {
    (0..order).map(|_| 2f64.powi(random.i32(-40..40))).collect()
}

/// The product of two needs more bits than a double has.
fn whole_numbers(random: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(random.i32(..))).collect()
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| most.max(value.abs()))
}

/// The largest relative difference between the bits that a kernel left and the `expected` norms.
fn difference_of_norms(gpu: &Stream, bits: In<u64>, expected: [f64; MAXIMA]) -> Result<f64> {
    let found = gpu.download(bits)?.into_iter().map(f64::from_bits);
    Ok(largest(found.zip(expected).map(|(found, expected)| relative_difference(&[found], &[expected]))))
}

fn permutations(gpu: &Stream, order: usize, columns: usize, width: usize) -> Result<Check> {
    let random = &mut Rng::with_seed(order as u64);
    let (indices, scales) = (shuffled(random, order), powers_of_two(random, order));
    let given = whole_numbers(random, order * columns);
    let (mut ordered, mut returned) = (vec![0.0; order * width], given.clone());
    for (i, v) in indices.iter().map(|&v| v as usize).enumerate() {
        for c in 0..columns {
            ordered[v * width + c] = given[i + c * order] * scales[i];
            returned[i + c * order] *= scales[i] * scales[i];
        }
    }

    let (indices, scales) = (gpu.upload(&indices)?, gpu.upload(&scales)?);
    let permutation = Permutation {
        variables: indices.input(),
        scales: scales.input(),
        peaks: Out::empty(),
        width: width as u32,
        is_interleaved: 0,
        conjugates: 0,
    };
    let (mut block, mut variables) = (gpu.upload(&given)?, gpu.allocate::<f64>(ordered.len())?);
    gpu.launch_for(
        permutation.threads(),
        PermuteIn { permutation, columns: block.input(), loads: variables.output() },
    )?;
    gpu.launch_for(
        permutation.threads(),
        PermuteOut { permutation, solved: variables.input(), columns: block.output() },
    )?;
    let is_same = gpu.download(variables.input())? == ordered && gpu.download(block.input())? == returned;
    Ok(Check::new(format!("permutations, {order} x {columns}"), f64::from(!is_same), 0.0))
}

fn trial(gpu: &Stream, order: usize) -> Result<Check> {
    let random = &mut Rng::with_seed(order as u64);
    let ([x, step, b], scales) = ([order; 3].map(|n| whole_numbers(random, n)), powers_of_two(random, order));
    let negligible = 1e6;
    let sums = (0..order).map(|i| (x[i] + step[i], scales[i]));
    let expected =
        Vec::from_iter(sums.map(|(sum, scale)| if sum.abs() <= negligible * scale { 0.0 } else { sum }));
    let plain = |v: &[f64]| largest(v.iter().copied());
    let scaled = |v: &[f64]| largest(v.iter().zip(&scales).map(|(v, scale)| v / scale));
    let expected_norms = [plain(&step), scaled(&step), plain(&expected), scaled(&expected), plain(&b)];

    let (x, step, column_scales) = (gpu.upload(&x)?, gpu.upload(&step)?, gpu.upload(&scales)?);
    let negligible = gpu.upload(&[negligible])?;
    let (mut trial, mut norms) = (gpu.allocate(order)?, gpu.zeroed(MAXIMA)?);
    let mut propose = |b: &[f64], norms: &mut Buffer<u64>| {
        let (b, x, step, column_scales) = (gpu.upload(b)?, x.input(), step.input(), column_scales.input());
        let (trial, norms) = (trial.output(), norms.output());
        gpu.launch(
            BLOCKS,
            Propose {
                columns: Columns::ONE,
                x,
                step,
                b: b.input(),
                column_scales,
                negligible: negligible.input(),
                trial,
                norms,
            },
        )
    };
    propose(&b, &mut norms)?;
    let error = difference_of_norms(gpu, norms.input(), expected_norms)?;
    propose(&[&b[1..], &[f64::NAN]].concat(), &mut norms)?;
    let shows_nan = f64::from_bits(gpu.download(norms.input())?[MAXIMA - 1]).is_nan();
    let is_sound = shows_nan && gpu.download(trial.input())? == expected;
    Ok(Check::new(
        format!("trial solution, order {order}"),
        if is_sound { error } else { f64::INFINITY },
        0.0,
    ))
}

/// Whole numbers, in rows that are empty, short, either side of the limit for a long one, and full. The values are
/// stored in a shuffled order.
struct RaggedMatrix {
    stored: Csr,
    shuffled_values: Vec<f64>,
    lanes_log2: u32,
    /// The offsets, columns, sources and long rows.
    indices: [Buffer<u32>; 4],
    values: Buffer<f64>,
}

impl RaggedMatrix {
    fn new(gpu: &Stream, order: usize, lanes_log2: u32) -> Result<Self> {
        let (random, limit) = (&mut Rng::with_seed(1), CsrRows::<f64>::longest_short(lanes_log2) as usize);
        let mut entries = Vec::new();
        for i in 0..order {
            let length = [order, 0, limit, limit + 1].get(i).map_or(i % 11, |&length| length).min(order);
            let columns = shuffled(random, order).into_iter().zip(whole_numbers(random, length));
            entries.extend(columns.map(|(j, value)| (i as u32, j, value)));
        }
        let stored = Csr::from_entries(order, order, entries)?;
        let (sources, mut shuffled_values) = (shuffled(random, stored.nnz()), vec![0.0; stored.nnz()]);
        sources
            .iter()
            .zip(stored.values())
            .for_each(|(&source, &value)| shuffled_values[source as usize] = value);
        let is_long = |&i: &u32| stored.span(i as usize).len() > limit;
        let long = Vec::from_iter((0..order as u32).filter(is_long));
        let [offsets, columns] = [gpu.upload(stored.offsets())?, gpu.upload(stored.columns())?];
        let indices = [offsets, columns, gpu.upload(&sources)?, gpu.upload(&long)?];
        Ok(Self { values: gpu.upload(&shuffled_values)?, stored, shuffled_values, lanes_log2, indices })
    }

    fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        self.stored.entries(i)
    }

    fn on_card(&self) -> CsrRows<'_, f64> {
        let [offsets, columns, sources, long] = self.indices.each_ref().map(Buffer::input);
        CsrRows { offsets, columns, values: self.values.input(), sources, long, lanes_log2: self.lanes_log2 }
    }

    fn describe(&self) -> String {
        format!("order {}, {} to a row", self.stored.rows(), 1 << self.lanes_log2)
    }
}

fn residual(gpu: &Stream, a: &RaggedMatrix, only_unmet: bool) -> Result<Check> {
    let (random, order) = (&mut Rng::with_seed(2), a.stored.rows());
    let (x, scales) = (whole_numbers(random, order), powers_of_two(random, order));
    // Every third row is far from satisfied, and those whose sums are vast are forgiven that.
    let miss = |i: usize| if i.is_multiple_of(3) { 1e9 * (1 + i % 7) as f64 } else { 0.0 };
    let product = |(j, value): (usize, f64)| value as i128 * x[j] as i128;
    let products = Vec::from_iter((0..order).map(|i| a.row(i).map(product).sum::<i128>()));
    let b = Vec::from_iter((0..order).map(|i| products[i] as f64 + miss(i)));
    let row_sums = Vec::from_iter((0..order).map(|i| [[1e30, 1e29], [1e30, 1.0]][i / 6 % 2]));
    let (norm_of_x, norm_of_b, tiny) = (1e9, 3e31, 1000.0 * f64::EPSILON);

    let (mut expected, mut expected_errors) = (Vec::new(), [0f64; MAXIMA]);
    for i in 0..order {
        let r = (b[i] as i128 - products[i]) as f64;
        let terms = b[i].abs() + a.row(i).map(|(j, value)| (value * x[j]).abs()).sum::<f64>();
        let added = if b[i].abs() > tiny * norm_of_b { 0.0 } else { row_sums[i][1] * norm_of_x };
        let over = |size: f64| if r == 0.0 { 0.0 } else { r.abs() / size };
        let is_forgiven = over(terms) > 1e-14 && terms <= tiny * added;
        let errors = [
            r.abs(),
            over(if is_forgiven { terms + added } else { terms }),
            over(terms + tiny * added),
            over(terms),
            (r.abs() + f64::EPSILON * terms) * scales[i],
        ];
        expected_errors.iter_mut().zip(errors).for_each(|(most, error)| *most = most.max(error));
        expected.push(if only_unmet && over(terms) <= f64::EPSILON { 0.0 } else { r });
    }

    let (x, b, row_sums, scales) =
        (gpu.upload(&x)?, gpu.upload(&b)?, gpu.upload(&row_sums)?, gpu.upload(&scales)?);
    let norms = [[0.0, 0.0, norm_of_x, norm_of_x, norm_of_b].map(f64::to_bits), [0; MAXIMA]];
    let (mut found, mut norms) = (gpu.allocate(order)?, gpu.upload(norms.as_flattened())?);
    let arguments = CompensatedResidual {
        columns: Columns::ONE,
        a: a.on_card(),
        x: x.input(),
        b: b.input(),
        row_sums: row_sums.input(),
        row_scales: scales.input(),
        norms: norms.output(),
        residual: found.output(),
        only_unmet: only_unmet.into(),
    };
    gpu.launch(BLOCKS, arguments)?;
    let is_exact = gpu.download(found.input())? == expected;
    let error = if is_exact {
        difference_of_norms(gpu, norms.input().skip(MAXIMA), expected_errors)?
    } else {
        f64::INFINITY
    };
    let name = format!("{} residual, {}", if only_unmet { "unmet" } else { "whole" }, a.describe());
    Ok(Check::new(name, error, (order + 4) as f64 * f64::EPSILON))
}

fn perturbation(gpu: &Stream, a: &RaggedMatrix) -> Result<Check> {
    let (random, order, weights) = (&mut Rng::with_seed(3), a.stored.rows(), [0.5, -2.0, 3.0, -1.0]);
    // Whole numbers count as exact, and these do not.
    let inexact = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value / 7e9));
    let [x, b] = [order; 2].map(|n| inexact(&whole_numbers(random, n)));
    let mut expected = vec![0.0; SAMPLES * order];
    for (i, changes) in expected.chunks_mut(SAMPLES).enumerate() {
        for (k, change) in changes.iter_mut().enumerate() {
            let of_a: f64 = a.row(i).map(|(j, value)| rounding_errors(value / 7e9)[k] * x[j]).sum();
            *change += weights[k] * (rounding_errors(b[i])[k] - of_a);
        }
    }

    let (x, b, values) = (gpu.upload(&x)?, gpu.upload(&b)?, gpu.upload(&inexact(&a.shuffled_values))?);
    let (rows, mut changes) =
        (CsrRows { values: values.input(), ..a.on_card() }, gpu.allocate(SAMPLES * order)?);
    let (weights, mut mixed) = (gpu.upload(&[weights])?, gpu.allocate(order)?);
    let (x, b, weights) = (x.input(), b.input(), weights.input());
    gpu.launch(
        BLOCKS,
        MixColumns { x, b, weights, width: 1, mixed: mixed.output(), changes: changes.output().cast() },
    )?;
    gpu.launch(BLOCKS, Perturb { a: rows, mixed: mixed.input(), changes: changes.output().cast() })?;
    let error = relative_difference(&gpu.download(changes.input())?, &expected);
    Ok(Check::new(format!("rounding samples, {}", a.describe()), error, (order + 4) as f64 * f64::EPSILON))
}
