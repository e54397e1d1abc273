//! `cargo bench --bench direct`: dense and sparse factorisations, on the CPU and on a GPU if there is one.

use criterion::{Criterion, criterion_group, criterion_main};
use hotloop::dense::{Extent, Lu};
use hotloop::direct::{Kind, Options, Solver};
use hotloop::matrix::{Dense, Generator};
use hotloop::{Backend, Gpu};

fn factorisations(criterion: &mut Criterion) {
    let dense = Generator::Dense(2048).build().unwrap().into_dense().unwrap();
    let sparse = Generator::Solid(20).sparse().unwrap();
    let b = Dense::from_column(vec![1.0; sparse.rows()]);
    criterion.bench_function("analyse solid:20", |bencher| {
        bencher.iter(|| Solver::analyse(&Backend::Cpu, sparse.clone(), Options::default()).unwrap())
    });
    for backend in [Backend::Cpu].into_iter().chain(Gpu::open(0).map(Backend::Gpu)) {
        let mut group = criterion.benchmark_group(backend.name());
        group.sample_size(10);
        for (name, extent) in
            [("lu dense:2048", Extent::whole(2048)), ("front of 512 + 1536", Extent::frontal(512))]
        {
            group.bench_function(name, |bencher| {
                bencher.iter(|| Lu::factor(&backend, &dense, extent).unwrap())
            });
        }
        for kind in [Kind::Cholesky, Kind::Ldlt, Kind::Lu] {
            let options = Options { kind: Some(kind), ..Options::default() };
            let mut solver = Solver::analyse(&backend, sparse.clone(), options).unwrap();
            solver.factor().unwrap();
            group.bench_function(format!("{kind:?} solid:20"), |bencher| {
                bencher.iter(|| solver.refactor(sparse.values()).map(drop).unwrap())
            });
            group.bench_function(format!("{kind:?} solid:20, solve"), |bencher| {
                bencher.iter(|| solver.solve(&b).unwrap())
            });
        }
    }
}

criterion_group!(benches, factorisations);
criterion_main!(benches);
