//! Seeded damage to files, for the parsers' tests.

/// `HOTLOOP_FUZZ_ROUNDS` asks for a longer run.
pub fn rounds() -> usize {
    std::env::var("HOTLOOP_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap())
}

/// Gives a function that splices a few of `pieces` into a file.
pub fn mangler<File: AsRef<[u8]> + ?Sized>(pieces: &[&str]) -> impl FnMut(&File) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    move |file| {
        let mut bytes = file.as_ref().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..3));
            bytes.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
        }
        bytes
    }
}
