//! Text that is long enough for many tasks.

use std::collections::BTreeMap;
use std::fmt::Write;

use hotloop::formats::load_system;
use hotloop::matrix::Csr;

use crate::{assert_refused, load_real, with_file};

const ORDER: u32 = 3000;
const COUNT: usize = 120_000;

/// The lines of a symmetric matrix in random order, with repeats and comments, and its sums in that order.
fn lines_and_matrix() -> (Vec<String>, Csr) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines =
        vec!["%%MatrixMarket matrix coordinate real symmetric".into(), format!("{ORDER} {ORDER} {COUNT}")];
    let mut sums = BTreeMap::new();
    for _ in 0..COUNT {
        let i = random.u32(..ORDER);
        let (j, value) = (i / random.u32(1..30), (random.f64() - 0.5) * 10_f64.powi(random.i32(-9..9)));
        if random.u8(..100) == 0 {
            lines.push("% a comment".into());
        }
        lines.push(format!(
            "{} {} {}{value:e}",
            i + 1,
            j + 1,
            if value > 0.0 && random.bool() { "+" } else { "" }
        ));
        let sum = sums.get(&(i, j)).map_or(value, |&sum: &f64| sum + value);
        sums.extend([((i, j), sum), ((j, i), sum)]);
    }
    let offsets = (0..ORDER).scan(0, |end, i| {
        *end += sums.range((i, 0)..(i + 1, 0)).count() as u32;
        Some(*end)
    });
    let (columns, values) = sums.iter().map(|(&(_, j), &sum)| (j, sum)).unzip();
    (lines, Csr::new(ORDER as usize, [0].into_iter().chain(offsets).collect(), columns, values).unwrap())
}

#[test]
fn any_number_of_threads_sums_in_the_files_order() {
    let (lines, expected) = lines_and_matrix();
    with_file("a.mtx", lines.join("\n") + "\n", |path| {
        for threads in [1, 5] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            assert!(pool.install(|| load_system(path)).unwrap().matrix.into_sparse().unwrap() == expected);
        }
    });
}

#[test]
fn the_first_bad_line_is_named() {
    let (lines, _) = lines_and_matrix();
    let with = |changes: &[(usize, &str)]| {
        let mut lines = lines.clone();
        changes.iter().for_each(|&(line, text)| lines[line - 1] = text.into());
        load_real("a.mtx", lines.join("\n") + "\n")
    };
    assert_refused(with(&[(70_001, "1 1 x"), (90_000, "0 1 1")]), 70_001, "\"x\"");
    assert_refused(with(&[(5, "2 1 1"), (80_000, "1 2 1"), (80_001, "%")]), lines.len(), "cut short");
    assert_refused(with(&[(5, "2 1 1"), (80_000, "1 2 1")]), 80_000, "one triangle");
    let mut data_lines = (1..).zip(&lines).skip(2).filter(|(_, line)| !line.starts_with('%'));
    let surplus = data_lines.nth(60_000).unwrap().0;
    assert_refused(with(&[(2, "3000 3000 60000"), (surplus + 1, "x")]), surplus, "more entries");
    for length in [1 << 20, 5 << 20] {
        assert_refused(with(&[(50_000, &format!("1 1 1{}", " ".repeat(length)))]), 50_000, "longer");
    }
}

#[test]
fn an_array_keeps_its_order() {
    let mut text = format!("%%MatrixMarket matrix array real general\n{COUNT} 1\n");
    (0..COUNT).for_each(|k| writeln!(text, "{k}").unwrap());
    assert!(load_real("a.mtx", text).unwrap().into_iter().eq((0..COUNT).map(|k| k as f64)));
}
