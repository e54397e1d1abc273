//! Solves whose vectors and values live on the card.

use hotloop::gpu::{CallerStream, DeviceArray, DeviceCsr, DeviceSlice, DeviceSliceMut};
use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::{Amg, Jacobi};
use hotloop::iterative::{Controls, Solver, Stop};
use hotloop::matrix::{Dense, Generator};
use hotloop::{Backend, Error, Gpu, direct};

fn card(backend: &Backend) -> &Gpu {
    let Backend::Gpu(gpu) = backend else { panic!("these tests need a card") };
    gpu
}

fn gives_the_bits_of_a_host_solve(backend: &Backend, side: usize) {
    let (gpu, a, controls) =
        (card(backend), Generator::TwoPhase(side).sparse().unwrap(), Controls::default());
    let (n, values) = (a.rows(), Vec::from_iter(a.values().iter().map(|value| 3.0 * value)));
    let waves = Vec::from_iter((0..=n).map(|i| (i as f64).sin()));
    for (method, preconditioner) in [(Pcg, Jacobi), (BiCgStab, Amg)] {
        let mut solver = Solver::new(backend, &a, method, preconditioner).unwrap();
        solver.set_values(&values).unwrap();
        let mut expected = waves.clone();
        assert_eq!(solver.solve(&waves[1..], &mut expected[1..], &controls).unwrap().stop, Stop::Converged);

        solver.set_values(a.values()).unwrap();
        let [values, b, mut x] =
            [&values, &waves, &waves].map(|host| DeviceArray::from_slice(gpu, host).unwrap());
        // SAFETY: each slice is its array but for the first element, which leaves it aligned to 8 bytes only.
        let (b_slice, x_slice) = unsafe {
            let (b, x) = (b.as_slice().address().wrapping_add(1), x.as_mut_slice().address().wrapping_add(1));
            (DeviceSlice::from_raw_parts(gpu, b, n), DeviceSliceMut::from_raw_parts(gpu, x, n))
        };
        let solve = || {
            solver.set_values_on_device(values.as_slice(), CallerStream::NONE)?;
            solver.solve_on_device(b_slice, x_slice, &controls, CallerStream::NONE)
        };
        let (outcome, kernels) = backend.measuring(solve).unwrap();
        assert!((x.to_vec().unwrap(), b.to_vec().unwrap()) == (expected.clone(), waves.clone()));
        // Large vectors now travel during the refresh.
        let mut again = waves.clone();
        solver.set_values(&values.to_vec().unwrap()).unwrap();
        solver.solve(&waves[1..], &mut again[1..], &controls).unwrap();
        assert!(again == expected);
        let transfers = kernels.iter().filter(|kernel| ["upload", "download"].contains(&&kernel.name[..]));
        let bytes: f64 = transfers.map(|kernel| kernel.cost.bytes).sum();
        assert!(bytes > 0.0 && bytes < 8.0 * n as f64, "{bytes} bytes crossed the bus: {outcome:?}");
    }
}

#[test]
fn a_device_solve_gives_the_bits_of_a_host_solve_in_the_emulator() {
    gives_the_bits_of_a_host_solve(&crate::emulator(), 10);
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_solve_gives_the_bits_of_a_host_solve_on_a_gpu() {
    gives_the_bits_of_a_host_solve(&crate::gpu(), 70);
}

fn of_card(backend: &Backend, offsets: &[u32], columns: &[u32], values: &[f64]) -> hotloop::Result<Solver> {
    let [offsets, columns] =
        [offsets, columns].map(|host| DeviceArray::from_slice(card(backend), host).unwrap());
    let values = DeviceArray::from_slice(card(backend), values)?;
    let a = DeviceCsr { offsets: offsets.as_slice(), columns: columns.as_slice(), values: values.as_slice() };
    Solver::new_on_device(backend, a, Pcg, Amg, CallerStream::NONE)
}

fn a_matrix_from_the_card_is_checked_and_gives_the_same_bits(backend: &Backend, side: usize) {
    for a in [Generator::TwoPhase(2 * side), Generator::Solid(side)].map(|kind| kind.sparse().unwrap()) {
        let solvers =
            [of_card(backend, a.offsets(), a.columns(), a.values()), Solver::new(backend, &a, Pcg, Amg)];
        let [found, expected] = solvers.map(|solver| {
            let mut x = vec![0.0; a.rows()];
            solver.unwrap().solve(&vec![1.0; x.len()], &mut x, &Controls::default()).map(|_| x).unwrap()
        });
        assert!(found == expected);
    }
    for (offsets, columns, cause) in [
        (&[0, 2, 3][..], [0, 1, 1], "not symmetric"),
        (&[0, 2, 3], [1, 0, 1], "must ascend"),
        (&[0, 2, 3], [0, 0, 1], "must ascend"),
        (&[0, 2, 3], [0, 1, 2], "must ascend"),
        (&[0, u32::MAX, 3], [0, 1, 1], "must ascend"),
        (&[1, 2, 3], [0, 1, 1], "must ascend"),
        (&[0, 1, 2], [0, 1, 1], "must ascend"),
        (&[], [0, 1, 1], "must ascend"),
    ] {
        let error = of_card(backend, offsets, &columns, &[1.0; 3]).err().unwrap();
        assert!(error.to_string().contains(cause), "{offsets:?} {columns:?}: {error}");
    }
}

#[test]
fn a_matrix_from_the_card_in_the_emulator() {
    a_matrix_from_the_card_is_checked_and_gives_the_same_bits(&crate::emulator(), 4);
}

#[test]
#[ignore = "needs a GPU"]
fn a_matrix_from_the_card_on_a_gpu() {
    a_matrix_from_the_card_is_checked_and_gives_the_same_bits(&crate::gpu(), 20);
}

#[test]
fn arrays_elsewhere_or_of_another_length_are_refused() {
    let (own, other, a) = (crate::emulator(), crate::emulator(), Generator::Poisson(2).sparse().unwrap());
    for (backend, rows, cause) in
        [(&Backend::Cpu, 8, "on the CPU"), (&other, 8, "another card"), (&own, 7, "8 rows")]
    {
        let [b, mut x] = [(); 2].map(|()| DeviceArray::zeroed(card(&own), rows).unwrap());
        let mut solver = Solver::new(backend, &a, Pcg, Jacobi).unwrap();
        let result =
            solver.solve_on_device(b.as_slice(), x.as_mut_slice(), &Controls::default(), CallerStream::NONE);
        assert!(matches!(&result, Err(Error::Input(text)) if text.contains(cause)), "{result:?}");
    }
}

/// The right-hand side is zero until the end of much other work on the program's own stream. Both families wait for it.
#[test]
#[ignore = "needs a GPU"]
fn a_solve_starts_after_the_callers_stream_on_a_gpu() {
    use cust::stream::{Stream, StreamFlags};
    use cust::sys::{CUresult::CUDA_SUCCESS, cuMemcpyAsync, cuMemsetD8Async};

    let (backend, a) = (crate::gpu(), Generator::Poisson(8).sparse().unwrap());
    let (gpu, n) = (card(&backend), a.rows());
    let mut solver = Solver::new(&backend, &a, Pcg, Jacobi).unwrap();
    let (ones, mut expected) = (vec![1.0; n], vec![0.0; n]);
    solver.solve(&ones, &mut expected, &Controls::default()).unwrap();

    let mut factors = direct::Solver::analyse(&backend, a.clone(), direct::Options::default()).unwrap();
    factors.factor().unwrap();
    let by_factors = factors.solve(&Dense::from_column(ones.clone())).unwrap().x;

    let _context = cust::quick_init().unwrap();
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
    let (ones, mut ballast) =
        (DeviceArray::from_slice(gpu, &ones).unwrap(), DeviceArray::<u8>::zeroed(gpu, 1 << 30).unwrap());
    for is_direct in [false, true] {
        let [mut b, mut x] = [(); 2].map(|()| DeviceArray::<f64>::zeroed(gpu, n).unwrap());
        // SAFETY: the ranges are whole arrays, which outlast the stream's work, and the stream is of the primary context.
        let caller = unsafe {
            let (ballast, stream) = (ballast.as_mut_slice().address() as u64, stream.as_inner());
            (0..200).for_each(|_| assert_eq!(cuMemsetD8Async(ballast, 1, 1 << 30, stream), CUDA_SUCCESS));
            let (to, from) = (b.as_mut_slice().address() as u64, ones.as_slice().address() as u64);
            assert_eq!(cuMemcpyAsync(to, from, 8 * n, stream), CUDA_SUCCESS);
            CallerStream::from_raw(stream.cast())
        };
        if is_direct {
            factors.solve_on_device(b.as_slice(), x.as_mut_slice(), caller).unwrap();
        } else {
            solver.solve_on_device(b.as_slice(), x.as_mut_slice(), &Controls::default(), caller).unwrap();
        }
        assert_eq!(x.to_vec().unwrap(), if is_direct { by_factors.values() } else { &expected });
    }
}
