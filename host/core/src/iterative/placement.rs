//! From which size a GPU repays its start. docs/performance.md has the measurements.

/// Whether one solve with a matrix of so many entries does.
pub fn one_solve_repays_gpu(entries: usize) -> bool {
    entries >= 400_000 * rayon::current_num_threads()
}

/// Whether a solver of so many rows does within some hundred solves.
pub fn many_solves_repay_gpu(rows: usize) -> bool {
    rows >= 5_000
}
