//! The parallel steps of a setup against serial ones, on the host and on a card.

use hotloop_device::Arch;

use super::aggregation::{ALONE, Aggregates, Criteria, MUTUAL, Pass};
use super::{Multigrid, galerkin_step};
use crate::gpu::Stream;
use crate::iterative::gpu::{CardPattern, GpuKernels};
use crate::iterative::kernels::{Kernels, Local, Purpose};
use crate::iterative::operator::Assembled;
use crate::iterative::pattern::Pattern;
use crate::iterative::{Controls, Method, Preconditioner, Solver, Stop};
use crate::matrix::Csr;
use crate::{Backend, Gpu};

/// Diffusion on a graph with lone rows, a hub, and weights over two decades. In a `wind` some couplings go one way.
fn graph(n: u32, wind: bool) -> Csr {
    let mut random = fastrand::Rng::with_seed(n.into());
    let mut entries = Vec::from_iter((0..n).map(|i| (i, i, 0.01)));
    for _ in 0..3 * n {
        let (i, weight) = (random.u32(..n), 10f64.powf(-2.0 * random.f64()));
        let j = if random.u8(..8) == 0 { 7 } else { (i + random.u32(1..40)) % n };
        if i % 50 != 0 && j % 50 != 0 && i != j {
            entries.extend([(i, i, weight), (i, j, -weight)]);
            entries.extend([(j, j, weight), (j, i, -weight)].into_iter().filter(|_| !wind || random.bool()));
        }
    }
    Csr::from_entries(n as usize, n as usize, entries).unwrap()
}

#[test]
fn reservations_give_what_a_serial_pass_does() {
    for (n, wind, gaps) in
        [(300, false, Pass::GAPS), (9000, true, Pass::GAPS), (9001, false, Pass::SPARSE_GAPS)]
    {
        let a = graph(n, wind);
        let pattern = Pattern::of(&a);
        let found = Aggregates::new(&pattern, a.values(), &[], Criteria { threshold: 0.25, gaps }).unwrap();
        let mutual = |i: usize| found.strong(&pattern, i, MUTUAL).map(|(j, _)| j);
        let mut order = Vec::from_iter(0..a.rows());
        order.sort_by_key(|&i| std::cmp::Reverse(Pass::WHOLE.claim(i, 1, mutual(i).map(|_| true))));
        let mut roots = vec![None; a.rows()];
        for (pass, &i) in
            [Pass::WHOLE, gaps].into_iter().flat_map(|pass| order.iter().map(move |i| (pass, i)))
        {
            if roots[i].is_none() && pass.claim(i, 1, mutual(i).map(|j| roots[j].is_none())).is_some() {
                mutual(i).chain([i]).for_each(|j| _ = roots[j].get_or_insert(i));
            }
        }
        let mut founded =
            Vec::from_iter((0..a.rows()).filter(|&i| roots[i] == Some(i)).map(|i| found.of_column[i]));
        assert!(founded.len() > a.rows() / 10 && founded.is_sorted_by(|a, b| a < b));
        for (i, root) in roots.iter().enumerate() {
            assert!(root.is_none_or(|root| found.of_column[i] == found.of_column[root]));
            assert!(found.of_column[i] != ALONE || found.strong(&pattern, i, 0).next().is_none());
        }
        founded.extend(found.of_column.iter().filter(|&&own| own != ALONE));
        founded.sort_unstable();
        founded.dedup();
        assert!(founded.into_iter().eq(0..found.count as u32));
    }
}

/// Each coarse matrix is the next input, as the CPU has it, so that both see the same bits.
fn a_card_coarsens_as_the_host_does(gpu: &Gpu, n: u32) {
    for wind in [false, true] {
        let mut a = graph(n, wind);
        while a.rows() > 80 {
            let [host, card] =
                [Backend::Cpu, Backend::Gpu(gpu.clone())].map(|on| galerkin_step(&on, &a, false).unwrap());
            assert_eq!(host.is_smoothing, card.is_smoothing);
            for (host, card) in
                [(&host.tentative, &card.tentative), (&host.p, &card.p), (&host.coarse, &card.coarse)]
            {
                assert!(
                    (host.cols(), host.offsets(), host.columns())
                        == (card.cols(), card.offsets(), card.columns())
                );
                assert!(
                    host.values()
                        .iter()
                        .zip(card.values())
                        .all(|(a, b)| (a - b).abs() < 1e-11 * (1.0 + a.abs()))
                );
            }
            a = host.coarse;
        }
    }
}

/// Rows are empty, short, and far longer than a group of lanes holds.
fn products_and_transposes_are_the_hosts(gpu: &Gpu) {
    let (mut k, mut random) = (GpuKernels::new(Stream::of(gpu)).unwrap(), fastrand::Rng::with_seed(2));
    for (rows, inner, cols, length) in
        [(1, 1, 1, 1), (3, 2, 5, 0), (1500, 90, 40_000, 3), (70, 400, 2500, 45)]
    {
        let mut matrix = |rows: u32, cols: u32| {
            let lengths = Vec::from_iter(
                (0..rows).map(|i| if i % 29 == 5 { 40 * length } else { random.u32(..=2 * length) }),
            );
            let of_rows = lengths.into_iter().zip(0..).flat_map(|(length, i)| (0..length).map(move |_| i));
            let entries = of_rows.map(|i| (i, random.u32(..cols), f64::from(random.u8(1..9)))).collect();
            Csr::from_entries(rows as usize, cols as usize, entries).unwrap()
        };
        let (a, b, wanted) = (matrix(rows, inner), matrix(inner, cols), matrix(rows, 1));
        let [(of_a, on_card_a), (of_b, on_card_b), (of_wanted, _)] =
            [&a, &b, &wanted].map(|matrix| k.place_matrix(matrix, Purpose::Matrices).unwrap());
        let is_same = |k: &GpuKernels, card: &CardPattern, host: &Pattern| {
            let arrays = [&card.offsets, &card.columns].map(|array| k.fetch(array).unwrap());
            let longest = (0..host.rows()).map(|i| host.span(i).len()).max();
            arrays == [&host.offsets[..], &host.columns] && Some(card.longest) == longest
        };
        let ((turned, sources), expected) =
            (of_a.transpose(k.stream()).unwrap(), Pattern::of(&a).transpose());
        assert!(is_same(&k, &turned, &expected.0) && k.fetch(&sources).unwrap() == expected.1);

        let product = of_a.times(k.stream(), &of_b, Some(&of_wanted)).unwrap();
        assert!(is_same(
            &k,
            &product,
            &Pattern::of(&a).times(&Pattern::of(&b), Some(&Pattern::of(&wanted))).unwrap()
        ));
        let mut c = k.matrix(&product.into(), Purpose::Matrices).unwrap();
        k.multiply_matrices(&on_card_a, &on_card_b, &mut c).unwrap();
        let c = k.fetch_matrix(&c).unwrap();
        let entry =
            |i: usize, j: usize| a.entries(i).map(|(inner, value)| value * b.get(inner, j)).sum::<f64>();
        assert!((0..c.rows()).all(|i| c.entries(i).all(|(j, value)| value == entry(i, j))));
    }
}

/// A plate of `side` by `side` cells, held at one corner. The square in its middle conducts `contrast` times better.
fn plate(side: u32, contrast: f64, scale: f64) -> Csr {
    let (n, mut random, mut entries) = (side * side, fastrand::Rng::with_seed(6), vec![(0, 0, scale)]);
    let is_inside = |i: u32| [i / side, i % side].iter().all(|at| (side / 4..side / 2).contains(at));
    for i in 0..n {
        for j in [i + 1, i + side].into_iter().filter(|&j| j < n && (j > i + 1 || j % side > 0)) {
            let value =
                scale * (1.0 + random.f64()) * if is_inside(i) && is_inside(j) { contrast } else { 1.0 };
            entries.extend([(i, i, value), (j, j, value), (i, j, -value), (j, i, -value)]);
        }
    }
    Csr::from_entries(n as usize, n as usize, entries).unwrap()
}

fn a_hierarchy_is_rounded_where_that_costs_no_iteration(gpu: &Gpu, side: u32) {
    for (contrast, scale, is_rounded) in [(1e2, 1e-200, true), (1.0, 1e200, true), (1e9, 1.0, false)] {
        let (a, mut k) = (plate(side, contrast, scale), GpuKernels::new(Stream::of(gpu)).unwrap());
        let pattern = k.place_pattern_of(&a).unwrap();
        let (mut placed, mut multigrid) = (Assembled::new(&mut k, pattern).unwrap(), Multigrid::new(true));
        k.write(&mut placed.matrix.values, 0, a.values()).unwrap();
        placed.invert_diagonal(&mut k).unwrap();
        multigrid.set_up(&mut k, &placed).unwrap();
        assert_eq!(multigrid.is_rounded, is_rounded, "{contrast:e}");
    }
    // The second values need the rounded copies refreshed.
    let [host, card] = [Backend::Cpu, Backend::Gpu(gpu.clone())].map(|backend| {
        let mut solver =
            Solver::new(&backend, &plate(side, 1.0, 1e-200), Method::Pcg, Preconditioner::Amg).unwrap();
        [1.0, 30.0].map(|contrast| {
            let (b, controls) =
                (vec![1.0; solver.rows()], Controls { tolerance: 1e-6, ..Controls::default() });
            solver.set_values(plate(side, contrast, 1e-200).values()).unwrap();
            let outcome = solver.solve(&b, &mut vec![0.0; b.len()], &controls).unwrap();
            (outcome.stop, outcome.iterations)
        })
    });
    assert!(host == card && card[1].0 == Stop::Converged, "{host:?} {card:?}");
}

#[test]
fn in_the_emulator() {
    a_hierarchy_is_rounded_where_that_costs_no_iteration(&Gpu::emulated(Arch::Sm80), 60);
    products_and_transposes_are_the_hosts(&Gpu::emulated(Arch::Sm90));
    a_card_coarsens_as_the_host_does(&Gpu::emulated(Arch::Sm70), 2500);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    a_hierarchy_is_rounded_where_that_costs_no_iteration(&Gpu::open(0).unwrap(), 500);
    products_and_transposes_are_the_hosts(&Gpu::open(0).unwrap());
    a_card_coarsens_as_the_host_does(&Gpu::open(0).unwrap(), 1_200_000);
}
