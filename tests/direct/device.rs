//! Solves whose vectors stay on the card.

use fastrand::Rng;
use hotloop::accuracy::{Solution, componentwise_error};
use hotloop::direct::{OnSingular, Options, Solver};
use hotloop::gpu::{CallerStream, DeviceArray, DeviceSlice, DeviceSliceMut};
use hotloop::matrix::{Csr, Dense, Generator, LinearMap};
use hotloop::{Backend, Error, Gpu, Result};
use hotloop_command::check::relative_difference;

use crate::{emulator, times_ones};

/// Runs each named function of a card in the emulator, and on a GPU.
macro_rules! on_every_card {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn in_the_emulator() {
                super::$test(&hotloop::Gpu::emulated(hotloop::gpu::Arch::Sm90))
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                super::$test(&hotloop::Gpu::open(0).unwrap())
            }
        }
    )*};
}

on_every_card!(
    any_number_of_columns_is_solved,
    only_norms_cross_the_bus,
    the_solution_and_its_error_are_the_cpus,
    singular_systems_get_their_verdicts,
    a_programs_own_arrays_and_stream_serve,
    unusable_arrays_are_refused,
);

fn factored(gpu: &Gpu, a: &Csr, choice: OnSingular) -> Solver {
    let mut solver = Solver::analyse(&Backend::Gpu(gpu.clone()), a.clone(), Options::default()).unwrap();
    solver.on_singular(choice);
    solver.factor().unwrap();
    solver
}

/// `solver.solve(b)`, after holding the same solve with arrays on `backend`'s card to it, bit for bit.
pub fn solve_also_on_device(backend: &Backend, solver: &mut Solver, b: &Dense) -> Result<Solution> {
    let Backend::Gpu(gpu) = backend else { return solver.solve(b) };
    let (on_card, mut x) =
        (DeviceArray::from_slice(gpu, b.values())?, DeviceArray::zeroed(gpu, b.values().len())?);
    let accuracy = solver.solve_on_device(on_card.as_slice(), x.as_mut_slice(), CallerStream::NONE);
    let solution = solver.solve(b);
    match (accuracy, &solution) {
        (Ok(found), Ok(expected)) => {
            assert_eq!(x.to_vec()?, expected.x.values());
            assert_eq!(
                (
                    found.backward_error,
                    found.componentwise_error,
                    found.forward_error,
                    found.refinement_steps
                ),
                (
                    expected.backward_error,
                    expected.componentwise_error,
                    expected.forward_error,
                    expected.refinement_steps
                )
            );
        }
        (found, expected) => assert_eq!(
            found.err().map(|error| error.to_string()),
            expected.as_ref().err().map(Error::to_string)
        ),
    }
    solution
}

/// Its rows must be permuted, the first is full, and its scales span 24 decades.
fn uneven(n: usize) -> Csr {
    let mut random = Rng::with_seed(1);
    let mut entries = Vec::from_iter((0..n).map(|j| (0, j, 0.01 * random.f64())));
    for i in 0..n {
        entries.extend([(i, (i + 7) % n, 4.0), (i, random.usize(..n), random.f64())]);
    }
    let scale = |k: usize| 10f64.powi((k * 5 % 13) as i32 - 6);
    let scaled = |(i, j, value)| (i as u32, j as u32, scale(i) * value * scale(j + 3));
    Csr::from_entries(n, n, entries.into_iter().map(scaled).collect()).unwrap()
}

fn any_number_of_columns_is_solved(gpu: &Gpu) {
    let (a, mut random) = (uneven(301), Rng::with_seed(2));
    let mut solver = factored(gpu, &a, OnSingular::Refuse);
    for count in [0, 1, 2, 4, 9] {
        let b = Dense::from_fn(301, count, |_, c| if c % 4 == 1 { 0.0 } else { random.f64() - 0.5 });
        let solution = solve_also_on_device(&Backend::Gpu(gpu.clone()), &mut solver, &b).unwrap();
        assert_eq!((solution.x.rows(), solution.x.cols()), (301, count));
        let errors = (0..count).map(|c| componentwise_error(&a, solution.x.column(c), b.column(c)));
        let error = errors.fold(0.0, f64::max);
        assert!(
            error <= 1e-14 && (error - solution.componentwise_error).abs() <= f64::EPSILON,
            "{count}: {error:e}"
        );
    }
}

/// A beam, whose condition calls for several steps and for an estimate of the error.
fn beam(n: usize) -> Csr {
    let row = |i: usize, entries: &mut Vec<_>| {
        let near = i.saturating_sub(2)..n.min(i + 3);
        entries.extend(near.map(|j| (j as u32, [6.0, -4.0, 1.0][i.abs_diff(j)] * std::f64::consts::LN_2)))
    };
    Csr::from_rows(n, n, row).unwrap()
}

fn only_norms_cross_the_bus(gpu: &Gpu) {
    let mut solver = factored(gpu, &beam(1000), OnSingular::Refuse);
    let b = DeviceArray::from_slice(gpu, &[0.1; 1000]).unwrap();
    let mut x = DeviceArray::zeroed(gpu, 1000).unwrap();
    let solve = || solver.solve_on_device(b.as_slice(), x.as_mut_slice(), CallerStream::NONE);
    let (accuracy, kernels) = Backend::Gpu(gpu.clone()).measuring(solve).unwrap();
    let bytes = |name: &str| {
        kernels.iter().filter(|kernel| kernel.name == name).map(|kernel| kernel.cost.bytes).sum()
    };
    assert!(accuracy.refinement_steps > 0 && accuracy.forward_error > 1e-9, "{accuracy:?}");
    assert!(bytes("upload") < 100.0 && (1.0..1000.0).contains::<f64>(&bytes("download")), "{kernels:?}");
}

fn the_solution_and_its_error_are_the_cpus(gpu: &Gpu) {
    // The column of zeros is done first, so the others change their slots.
    let (a, b) = (beam(1000), Dense::from_fn(1000, 4, |i, c| c as f64 * (0.1 + ((i * c) as f64).sin())));
    let on_card = factored(gpu, &a, OnSingular::Refuse).solve(&b).unwrap();
    let mut solver = Solver::analyse(&Backend::Cpu, a, Options::default()).unwrap();
    solver.factor().unwrap();
    let on_cpu = solver.solve(&b).unwrap();
    assert!(
        on_card.refinement_steps > 1 && relative_difference(on_card.x.values(), on_cpu.x.values()) < 1e-12
    );
    let (found, expected) = (on_card.forward_error, on_cpu.forward_error);
    assert!(expected > 1e-9 && (found / expected - 1.0).abs() < 1e-3, "{found:e} and {expected:e}");
}

fn singular_systems_get_their_verdicts(gpu: &Gpu) {
    let links = (1..70).flat_map(|i| [(i, i, 0.1), (i - 1, i - 1, 0.1), (i, i - 1, -0.1), (i - 1, i, -0.1)]);
    let (chain, backend) = (Csr::from_entries(70, 70, links.collect()).unwrap(), Backend::Gpu(gpu.clone()));
    let mut solver = factored(gpu, &chain, OnSingular::Allow);
    let balanced = Dense::from_column(chain.multiply(&Vec::from_iter((0..70).map(f64::from))));
    let x = solve_also_on_device(&backend, &mut solver, &balanced).unwrap().x;
    assert!(x.values().windows(2).all(|pair| (pair[1] - pair[0] - 1.0).abs() < 1e-11));
    let unbalanced = solve_also_on_device(&backend, &mut solver, &Dense::from_column(vec![1.0; 70]));
    assert!(unbalanced.is_err_and(|error| error.to_string().contains("inconsistent")));
}

/// The arrays are aligned to no more than an element.
fn a_programs_own_arrays_and_stream_serve(gpu: &Gpu) {
    let a = Generator::Poisson(3).sparse().unwrap();
    let padded = [&[-7.0], times_ones(&a).values(), &[-7.0; 29]].concat();
    let mut both = DeviceArray::from_slice(gpu, &padded).unwrap();
    let start = both.as_mut_slice().address();
    // SAFETY: the two ranges lie apart inside `both`, which nothing else uses until the solve has returned.
    let (b, x) = unsafe {
        (
            DeviceSlice::from_raw_parts(gpu, start.wrapping_add(1), 27),
            DeviceSliceMut::from_raw_parts(gpu, start.wrapping_add(29), 27),
        )
    };
    // SAFETY: null is the default stream.
    let stream = unsafe { CallerStream::from_raw(std::ptr::null_mut()) };
    factored(gpu, &a, OnSingular::Refuse).solve_on_device(b, x, stream).unwrap();
    let after = both.to_vec().unwrap();
    assert!(after[..29] == padded[..29] && after[56] == -7.0);
    assert!(after[29..56].iter().all(|x| (x - 1.0).abs() < 1e-14));
}

fn refusal(gpu: &Gpu, solver: &mut Solver, b: &[f64], length_of_x: usize) -> String {
    let (b, mut x) =
        (DeviceArray::from_slice(gpu, b).unwrap(), DeviceArray::zeroed(gpu, length_of_x).unwrap());
    match solver.solve_on_device(b.as_slice(), x.as_mut_slice(), CallerStream::NONE) {
        Err(Error::Input(cause)) => cause,
        other => panic!("{other:?}"),
    }
}

fn unusable_arrays_are_refused(gpu: &Gpu) {
    let a = Generator::Poisson(2).sparse().unwrap();
    let mut solver = factored(gpu, &a, OnSingular::Refuse);
    assert!(refusal(gpu, &mut solver, &[1.0; 9], 9).contains("8 rows"));
    assert!(refusal(gpu, &mut solver, &[1.0; 16], 8).contains("8 rows"));
    for bad in [f64::NAN, -f64::NAN, f64::INFINITY] {
        let b = [&[1.0; 39][..], &[bad]].concat();
        assert!(refusal(gpu, &mut solver, &b, 40).contains("not finite"));
    }
    assert!(solver.solve(&times_ones(&a)).is_ok(), "a refusal keeps the factors");
    solver.move_to(&Backend::Gpu(gpu.clone()));
    assert!(refusal(gpu, &mut solver, &[1.0; 8], 8).contains("no factors"));
    solver.move_to(&Backend::Cpu);
    assert!(refusal(gpu, &mut solver, &[1.0; 8], 8).contains("CPU"));
    solver.move_to(&emulator());
    assert!(refusal(gpu, &mut solver, &[1.0; 8], 8).contains("another card"));
}
