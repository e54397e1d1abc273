mod blocks;
mod matchings;
mod trees;

use crate::matrix::Csr;

fn square(n: usize, entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Csr {
    Csr::from_entries(n, n, entries.into_iter().map(|(i, j, value)| (i as u32, j as u32, value)).collect())
        .unwrap()
}

fn on_threads<R: Send>(threads: usize, task: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(task)
}
