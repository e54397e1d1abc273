//! Callers' compressed rows.

use std::borrow::Cow;

use hotloop::matrix::{Complex, Csr, CsrMap, CsrPattern, Storage};

use crate::assert_refused;

const UPPER: CsrPattern<i32> =
    CsrPattern { rows: 2, offsets: &[1, 3, 4], columns: &[1, 2, 2], first_index: 1, storage: Storage::Whole };

#[test]
fn sorted_whole_rows_are_borrowed() {
    let map = CsrMap::new(&UPPER).unwrap();
    assert!(map.is_identity() && map.len() == 3);
    assert!(matches!(map.values(&[1.0, 2.0, 3.0]).unwrap(), Cow::Borrowed([1.0, 2.0, 3.0])));
    let expected = Csr::new(2, vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0]).unwrap();
    assert_eq!(map.matrix(&[1.0, 2.0, 3.0]).unwrap(), expected);
    assert_refused(map.values(&[1.0]), 0, "1 values where the pattern has 3");
}

#[test]
fn every_storage_gives_the_sums_of_its_entries() {
    let mut random = fastrand::Rng::with_seed(1);
    for (rows, most) in [(0, 1), (1, 4), (40, 2), (40, 30), (9000, 20)] {
        for (storage, is_upper) in [
            (Storage::Whole, false),
            (Storage::Symmetric, true),
            (Storage::Hermitian, false),
            (Storage::Hermitian, true),
        ] {
            let (mut offsets, mut columns, mut values, mut entries) = (vec![0], vec![], vec![], vec![]);
            for i in 0..rows {
                for _ in 0..random.usize(..most) {
                    let j = match storage {
                        Storage::Whole => random.u32(..rows),
                        _ if is_upper => random.u32(i..rows),
                        _ => random.u32(..=i),
                    };
                    let value = Complex::new(random.f64(), random.f64());
                    columns.push(u64::from(j));
                    values.push(value);
                    entries.push((i, j, value));
                    if i != j && storage != Storage::Whole {
                        entries.push((
                            j,
                            i,
                            if storage == Storage::Hermitian { value.conj() } else { value },
                        ));
                    }
                }
                offsets.push(columns.len() as u64);
            }
            let rows = rows as usize;
            let pattern = CsrPattern { rows, offsets: &offsets, columns: &columns, first_index: 0, storage };
            let (map, expected) =
                (CsrMap::new(&pattern).unwrap(), Csr::from_entries(rows, rows, entries).unwrap());
            assert!(map.matrix(&values).unwrap() == expected, "{rows} rows, {storage:?}");
            assert!(*map.values(&values).unwrap() == *expected.values());
        }
    }
}

#[test]
fn bad_patterns_are_described_in_the_callers_numbers() {
    for (pattern, cause) in [
        (CsrPattern { first_index: 2, ..UPPER }, "0 or 1"),
        (CsrPattern { first_index: 0, ..UPPER }, "offset 0 is 1"),
        (CsrPattern { rows: 3, ..UPPER }, "need 4 offsets"),
        (CsrPattern { rows: usize::MAX, ..UPPER }, "at most"),
        (CsrPattern { offsets: &[1, -3, 4], ..UPPER }, "offset 2 is -3"),
        (CsrPattern { offsets: &[1, 3, 3], ..UPPER }, "offset 3 is 3"),
        (CsrPattern { columns: &[1, 2, 0], ..UPPER }, "row 2 has column 0"),
        (CsrPattern { columns: &[1, 3, 2], ..UPPER }, "row 1 has column 3"),
        (CsrPattern { columns: &[1, 2, 1], storage: Storage::Symmetric, ..UPPER }, "(2, 1) lies below"),
    ] {
        assert_refused(CsrMap::new(&pattern), 0, cause);
    }
    let wide = CsrPattern {
        rows: 1,
        offsets: &[0, 1],
        columns: &[1_i64 << 32],
        first_index: 0,
        storage: Storage::Whole,
    };
    assert_refused(CsrMap::new(&wide), 0, "4294967296");
}
