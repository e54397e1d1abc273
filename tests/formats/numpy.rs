//! Files that NumPy and SciPy wrote, and damaged ones.

use std::fs;
use std::io::{Cursor, Read, Write};

use hotloop::formats::{
    load_any_system, load_system, read_any_block, read_block, read_unknowns, read_vector, write_block,
};
use hotloop::matrix::{Complex, Dense};
use zip::write::SimpleFileOptions;

use crate::{assert_refused, by_columns, fixture, fuzz, load_real, mangle, with_file};

/// The 4 x 6 matrix of `make_fixtures.py`, by columns.
const A: [u8; 24] = [4, 2, 0, 9, 1, 5, 0, 0, 0, 0, 6, 0, 0, 0, 3, 8, 0, 0, 0, 0, 7, 0, 0, 1];

const SPARSE: [&str; 6] =
    ["csr.npz", "csc_f32.npz", "coo_i16.npz", "bsr.npz", "dia.npz", "csr_untidy_i64.npz"];
const DENSE: [&str; 4] = ["c_order.npy", "fortran_big_f4.npy", "u16.npy", "dense.npz"];

fn npy(kind: &str, shape: &str, items: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), items].concat()
}

fn members(name: &str) -> Vec<(String, Vec<u8>)> {
    let mut zip = zip::ZipArchive::new(fs::File::open(fixture(name)).unwrap()).unwrap();
    let count = zip.len();
    let member = |k| {
        let (name, mut bytes) = (zip.name_for_index(k).unwrap().unwrap().into_owned(), Vec::new());
        zip.by_index(k).unwrap().read_to_end(&mut bytes).unwrap();
        (name, bytes)
    };
    (0..count).map(member).collect()
}

fn npz(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_form_gives_the_same_matrix() {
    let expected = A.map(f64::from);
    for name in SPARSE.iter().chain(&DENSE).chain(&["unsigned.mtx", "single.mtx"]) {
        let matrix = load_system(&fixture(name)).unwrap().matrix;
        assert_eq!((matrix.shape(), by_columns(matrix)), ((4, 6), expected.to_vec()), "{name}");
        assert_eq!(read_block(&fixture(name), 4).unwrap().values(), expected, "{name}");
    }
    assert_eq!(read_block(&fixture("savetxt.txt"), 4).unwrap().values(), expected);
    assert_eq!(
        read_block(&fixture("pattern_bool.npz"), 4).unwrap().values(),
        expected.map(|value| value.min(1.0))
    );
    for name in ["vector.npy", "vector_coo.npz"] {
        assert_eq!(read_vector(&fixture(name), 4).unwrap(), expected[..4]);
    }
    for name in ["csr.npz", "coo_c8.npz", "big.npy", "savetxt.txt", "array.mtx"] {
        let path = fixture(&format!("complex_{name}"));
        let block = read_any_block(&path, 4).unwrap().into_complex().unwrap();
        assert_eq!(block.values(), expected.map(|value| Complex::new(value, -2.0 * value)), "{name}");
        assert_refused(read_block(&path, 4), 0, "complex");
    }
}

#[test]
fn one_column_is_written_with_one_dimension() {
    let written = with_file("x.npy", "", |path| {
        write_block(path, &Dense::from_column(vec![1.5, 2.0])).unwrap();
        fs::read(path).unwrap()
    });
    let (header, items) = written.split_at(128);
    assert!(header.ends_with(b" \n") && String::from_utf8_lossy(header).contains("'shape': (2,)"));
    assert_eq!(items, [1.5_f64, 2.0].map(f64::to_ne_bytes).concat());
}

#[test]
fn bad_arrays_name_the_cause() {
    let two = [1.0, f64::NAN].map(f64::to_le_bytes).concat();
    for (file, cause) in [
        (npy("<f8", "2,", &two), "NaN as item 2"),
        (npy("<f8", "1,", &two), "goes on"),
        (npy("<f8", "100000, 100000", &two), "cut short"),
        (npy("<f8", "4294967296, 4294967296", &two), "limit"),
        (npy("<f8", "1, 1, 2", &two), "3 dimensions"),
        (npy("<f8", "0,", &[]), "nothing"),
        (npy("<f8", "-2,", &two), "damaged header"),
        (npy("<f16", "1,", &two), "float64"),
        (npy("|O", "", &two), "save_npz"),
        (npy("<U4", "1,", &two), "text"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "header claims"),
    ] {
        assert_refused(load_real("a.npy", file), 0, cause);
    }
}

#[test]
fn bad_archives_name_the_cause() {
    let with = |file, member: &str, bytes: Vec<u8>| {
        let mut members = members(file);
        members.retain(|other| other.0 != format!("{member}.npy"));
        members.extend((!bytes.is_empty()).then(|| (format!("{member}.npy"), bytes)));
        load_real("a.npz", npz(&members))
    };
    assert_refused(with("csr.npz", "format", vec![]), 0, "save_npz");
    assert_refused(with("csr.npz", "indices", vec![]), 0, "\"indices\"");
    assert_refused(with("csr.npz", "format", npy("|S3", "", b"lil")), 0, "\"lil\"");
    assert_refused(with("csr.npz", "shape", npy("|u1", "2,", &[4, 5])), 0, "5 as item 3");
    assert_refused(with("csr.npz", "shape", npy("<u4", "2,", &[0x7f; 8])), 0, "empty");
    assert_refused(with("csr.npz", "indptr", npy("|u1", "5,", &[0, 5, 3, 7, 10])), 0, "ascend");
    assert_refused(with("csr.npz", "indptr", npy("|u1", "4,", &[0, 3, 5, 10])), 0, "need 5");
    assert_refused(with("csr.npz", "data", npy("<f8", "2000000000,", &[0; 8])), 0, "need 2000000000");
    assert_refused(with("bsr.npz", "shape", npy("|u1", "2,", &[4, 7])), 0, "tile");

    let whole = fs::read(fixture("csr_untidy_i64.npz")).unwrap();
    assert_refused(load_real("a.npz", &whole[..whole.len() / 2]), 0, "cut short");
    let mut flipped = whole.clone();
    flipped[whole.windows(8).position(|item| item == 9_f64.to_le_bytes()).unwrap()] ^= 1;
    assert_refused(load_real("a.npz", flipped), 0, "checksum");

    let mut bomb = fs::read(fixture("csr.npz")).unwrap();
    let directory = bomb.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    bomb[directory + 24..][..4].copy_from_slice(&2_000_000_000_u32.to_le_bytes());
    assert_refused(load_real("a.npz", bomb), 0, "would unpack");
}

const PIECES: [&str; 14] =
    ["", "0", "9", "-", ",", "(", "'", "é", "\0", "\x01", "\x7f", "True", "c", "4294967296"];

#[test]
fn mangled_files_never_panic() {
    let files = DENSE.iter().chain(&["vector.npy", "complex_big.npy", "csr.npz"]);
    let files = Vec::from_iter(files.map(|name| fs::read(fixture(name)).unwrap()));
    fuzz(&files, &PIECES, |path| vec![load_any_system(path).err(), read_unknowns(path, 9).err()]);
}

/// Damage to an archive seldom gets past its checksums.
#[test]
fn mangled_members_never_panic() {
    let archives = Vec::from_iter(SPARSE.iter().chain(&["vector_coo.npz"]).map(|name| members(name)));
    let (mut mangle, mut random) = (mangle::mangler::<[u8]>(&PIECES), fastrand::Rng::with_seed(1));
    for members in archives.iter().cycle().take(mangle::rounds()) {
        let mut members = members.clone();
        let bytes = &mut random.choice(&mut members).unwrap().1;
        if random.bool() {
            *bytes = mangle(bytes);
        } else {
            let item = random.usize(128..bytes.len());
            bytes[item] = random.choice([0, 1, 2, 3, 6, 12, 255]).unwrap();
        }
        let error = with_file("a.npz", npz(&members), load_any_system).err();
        assert!(matches!(error, None | Some(hotloop::Error::File { .. })), "{error:?}");
    }
}
