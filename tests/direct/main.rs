//! The dense and the sparse direct solvers, through the library and the command.

mod cases;
mod command;
mod device;
mod properties;
mod real;
mod refactoring;
mod scalars;
mod shapes;
mod verdicts;

use hotloop::dense::{Extent, Lu};
use hotloop::gpu::Arch;

use hotloop::matrix::{Csr, Dense, Generator, LinearMap, backward_error};
use hotloop::{Backend, Gpu};

fn emulator() -> Backend {
    Backend::Gpu(Gpu::emulated(Arch::Sm90))
}

fn card() -> Backend {
    Backend::Gpu(Gpu::open(0).unwrap())
}

fn times_ones(a: &Csr) -> Dense {
    Dense::from_column(a.multiply(&vec![1.0; a.rows()]))
}

/// Runs each named function of a backend on the CPU, in the emulator, and on a GPU.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_the_cpu() {
                super::$test(&hotloop::Backend::Cpu)
            }

            #[test]
            fn in_the_emulator() {
                super::$test(&$crate::emulator())
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                super::$test(&$crate::card())
            }
        }
    )*};
}
use on_every_backend;

#[test]
fn the_older_builds_pass_their_checks() {
    for arch in [Arch::Sm70, Arch::Sm80] {
        for (_, suite) in
            hotloop_command::check::SUITES.iter().filter(|(name, _)| ["lu", "solve"].contains(name))
        {
            let checks = suite.run(&Backend::Gpu(Gpu::emulated(arch))).unwrap().unwrap();
            assert!(checks.iter().all(|check| check.passed), "{arch:?}: {checks:#?}");
        }
    }
}

fn solves_dense(backend: &Backend, order: usize) {
    let a = Generator::Dense(order).build().unwrap().into_dense().unwrap();
    let solution = hotloop::dense::Solver::new(backend, &a)
        .unwrap()
        .solve(&Dense::from_column(vec![1.0; order]))
        .unwrap();
    assert!(
        solution.refinement_steps <= 1 && backward_error(&a, solution.x.values(), &vec![1.0; order]) < 1e-14
    );
}

#[test]
fn a_tall_panel_narrows_to_fit_a_small_card() {
    solves_dense(&emulator(), 1100);
}

#[test]
#[ignore = "needs a GPU"]
fn a_large_dense_system_on_a_gpu() {
    solves_dense(&card(), 9001);
}

#[test]
fn a_partial_factorisation_leaves_its_schur_complement() {
    // The largest entry of the first column lies outside the one row that may supply a pivot.
    let front = Dense::new(3, 3, vec![2.0, 4.0, 1.0, 1.0, 5.0, 3.0, 4.0, 9.0, 7.0]).unwrap();
    for backend in [Backend::Cpu, emulator()] {
        let lu = Lu::factor(&backend, &front, Extent::frontal(1)).unwrap();
        assert_eq!(
            (lu.pivots(), lu.schur_complement().unwrap().values()),
            (&[0][..], &[3.0, 2.5, 1.0, 5.0][..])
        );
    }
}
