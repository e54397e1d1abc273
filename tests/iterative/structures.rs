//! Structures whose rigid-body modes are known.

use hotloop::matrix::{Csr, Dense};

/// A block of nodes, each joined to the 26 around it by a bar, and their coordinates. Only the first face is held, by springs.
///
/// With no `jitter`, many entries are zero. They are stored.
pub fn truss([nx, ny, nz]: [usize; 3], jitter: f64, spring: f64) -> (Csr, Dense) {
    let (nodes, mut random) = (nx * ny * nz, fastrand::Rng::with_seed(1));
    let place = |node: usize| [node / (ny * nz), node / nz % ny, node % nz];
    let x = Dense::from_fn(nodes, 3, |node, axis| place(node)[axis] as f64 + jitter * random.f64());
    let mut entries = Vec::from_iter((0..3 * (ny * nz) as u32).map(|i| (i, i, spring)));
    for (a, b) in (0..nodes).flat_map(|a| (a + 1..nodes.min(a + ny * nz + nz + 2)).map(move |b| (a, b))) {
        if (0..3).all(|axis| place(a)[axis].abs_diff(place(b)[axis]) <= 1) {
            let bar = [0, 1, 2].map(|axis| x[(b, axis)] - x[(a, axis)]);
            let cube = bar.iter().map(|step| step * step).sum::<f64>().powf(1.5);
            for (p, q) in (0..9).map(|k| (k / 3, k % 3)) {
                let entry = |(i, j, sign): (usize, usize, f64)| {
                    ((3 * i + p) as u32, (3 * j + q) as u32, sign * (bar[p] * bar[q]) / cube)
                };
                entries.extend([(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)].map(entry));
            }
        }
    }
    (Csr::from_entries(3 * nodes, 3 * nodes, entries).unwrap(), x)
}
