//! Every suite of `hotloop check`, on each backend.

use hotloop::gpu::Arch;
use hotloop::{Backend, Gpu};
use hotloop_command::check::{SUITES, Suite};
use hotloop_core::gpu::Stream;

fn assert_passes(workload: &str, backend: &Backend) {
    let (_, suite) = SUITES.iter().find(|(name, _)| *name == workload).expect("a suite of this name");
    let checks = suite.run(backend).unwrap().expect("the suite runs on this backend");
    let failed: Vec<_> = checks.into_iter().filter(|check| !check.passed).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

macro_rules! suites {
    ($($workload:ident $(($on_the_cpu:ident))?,)*) => {
        #[test]
        fn every_suite_is_listed_here() {
            let suites = SUITES.iter().map(|(name, suite)| (*name, matches!(suite, Suite::GpuOnly(_))));
            let listed = [$((stringify!($workload), stringify!($($on_the_cpu)?).is_empty())),*];
            assert_eq!(Vec::from_iter(suites), listed);
        }

        $(mod $workload {
            use super::*;

            $(#[test]
            fn $on_the_cpu() {
                assert_passes(stringify!($workload), &Backend::Cpu);
            })?

            #[test]
            fn in_the_emulator() {
                assert_passes(stringify!($workload), &Backend::Gpu(Gpu::emulated(Arch::Sm90)));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                assert_passes(stringify!($workload), &Backend::Gpu(Gpu::open(0).unwrap()));
            }
        })*
    };
}

suites! {
    primitives,
    stats(on_the_cpu),
    spmv(on_the_cpu),
    pcg(on_the_cpu),
    halo,
    lu(on_the_cpu),
    solve(on_the_cpu),
}

#[test]
fn a_suite_that_checks_nothing_fails() {
    let error = Suite::AnyBackend(|_| Ok(Vec::new())).run(&Backend::Cpu).unwrap_err();
    assert!(error.to_string().contains("no checks"), "{error}");
}

/// The emulator's memory is the host's, so only the guard stands between this read and success.
#[test]
#[should_panic(expected = "outside a launch")]
fn a_view_cannot_be_read_outside_a_kernel() {
    let gpu = Gpu::emulated(Arch::Sm90);
    Stream::of(&gpu).upload(&[1.0]).unwrap().input().get(0);
}

fn large_copies_keep_every_byte(gpu: &Gpu) {
    let (stream, mut random) = (Stream::of(gpu), fastrand::Rng::with_seed(7));
    for (len, zeros) in [(2 << 20, 0), (2 << 20, 2 << 20), (3 << 20, (3 << 20) - 1), ((43 << 20) + 11, 5000)]
    {
        let mut bytes = vec![0u8; len];
        bytes[zeros..].fill_with(|| random.u8(1..));
        let (mut on_card, mut back) = (stream.allocate(len).unwrap(), vec![7; len]);
        stream.fill_bytes(on_card.output(), 9).unwrap();
        stream.write(on_card.output(), &bytes).unwrap();
        stream.read(&mut back, on_card.input()).unwrap();
        assert!(back == bytes);
    }
}

#[test]
fn large_copies_keep_every_byte_in_the_emulator() {
    large_copies_keep_every_byte(&Gpu::emulated(Arch::Sm90));
}

#[test]
#[ignore = "needs a GPU"]
fn large_copies_keep_every_byte_on_a_gpu() {
    large_copies_keep_every_byte(&Gpu::open(0).unwrap());
}
