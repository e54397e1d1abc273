//! One `.npy` array: a header in Python's syntax, then the items' bytes.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use crate::formats::entries::is_finite;
use crate::formats::text::{as_integer, quoted};
use crate::matrix::{Dense, Scalar};
use crate::{Error, Result, memory};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses a header of over 10,000 bytes.
const LONGEST_HEADER: usize = 1 << 16;
const CHUNK_ITEMS: usize = 1 << 14;

/// The type of an array's items.
#[derive(Clone, Copy)]
struct Item {
    /// NumPy's letter, such as `f`.
    kind: u8,
    bytes: usize,
    is_big_endian: bool,
}

impl Item {
    /// From a description such as `<f8`.
    fn parse(text: &str) -> Option<Self> {
        let &[order @ (b'<' | b'>' | b'|' | b'='), kind, ..] = text.as_bytes() else { return None };
        let size: usize = text.get(2..)?.parse().ok()?;
        let bytes = match (kind, size) {
            (b'b', 1) | (b'i' | b'u', 1 | 2 | 4 | 8) | (b'f', 4 | 8) | (b'c', 8 | 16) | (b'S', 1..=16) => {
                size
            }
            (b'U', 1..=16) => 4 * size,
            _ => return None,
        };
        Some(Self { kind, bytes, is_big_endian: order == b'>' })
    }

    /// The real and the imaginary part of a little-endian item.
    #[inline(always)]
    fn parts(self, item: &[u8]) -> [f64; 2] {
        fn bytes<const N: usize>(item: &[u8]) -> [u8; N] {
            *item.first_chunk().expect("the item has its type's size")
        }
        let single = |item| f64::from(f32::from_le_bytes(bytes(item)));
        let double = |item| f64::from_le_bytes(bytes(item));
        let real = match (self.kind, self.bytes) {
            (b'f', 8) => double(item),
            (b'i', 4) => i32::from_le_bytes(bytes(item)).into(),
            (b'i', 8) => i64::from_le_bytes(bytes(item)) as f64,
            (b'f', _) => single(item),
            (b'c', 8) => return [single(item), single(&item[4..])],
            (b'c', _) => return [double(item), double(&item[8..])],
            (b'i', 2) => i16::from_le_bytes(bytes(item)).into(),
            (b'i', _) => item[0].cast_signed().into(),
            (b'b', _) => f64::from(item[0] != 0),
            _ => item.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)) as f64,
        };
        [real, 0.0]
    }
}

/// An array whose header has been read.
pub struct Array<'a, R> {
    reader: R,
    pub path: &'a Path,
    /// The subject of errors' sentences.
    name: String,
    item: Item,
    /// Its product is at most [`Dense::LIMIT`].
    pub shape: Vec<usize>,
    /// Whether the first index runs fastest.
    pub is_by_columns: bool,
}

impl<'a, R: Read> Array<'a, R> {
    pub fn open(mut reader: R, path: &'a Path, name: &str) -> Result<Self> {
        let refuse = |cause: &str| Error::in_file(path, format!("{name} {cause}"));
        let header = read_header(&mut reader).map_err(|cause| refuse(&unreadable(cause)))?;
        let after = |key: &str| Some(header.split_once(&format!("'{key}':"))?.1);
        let sizes = |list: &str| -> Option<Vec<usize>> {
            let sizes = list.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
            sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect()
        };
        let order = after("fortran_order").and_then(|flag| match flag.split([',', '}']).next()? {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        });
        let (Some(kind), Some(is_by_columns), Some(shape)) =
            (after("descr"), order, after("shape").and_then(sizes))
        else {
            return Err(refuse("has a damaged header"));
        };
        let kind = kind.strip_prefix('\'').and_then(|kind| kind.split('\'').next()).unwrap_or("records");
        let item = Item::parse(kind).ok_or_else(|| {
            refuse(&match kind {
                "|O" => "holds Python objects; save a sparse matrix with scipy.sparse.save_npz".into(),
                _ => format!("holds the type {}; save it as float64 or complex128", quoted(kind.as_bytes())),
            })
        })?;
        if shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size.max(1))) > Dense::LIMIT {
            return Err(refuse(&format!(
                "has the shape {shape:?}, past the limit of {} items",
                Dense::LIMIT
            )));
        }
        Ok(Self { reader, path, name: name.to_owned(), item, shape, is_by_columns })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_complex(&self) -> bool {
        self.item.kind == b'c'
    }

    /// How far apart in the file the neighbours along each dimension lie.
    pub fn strides(&self) -> Vec<usize> {
        let faster = |k: usize| if self.is_by_columns { &self.shape[..k] } else { &self.shape[k + 1..] };
        (0..self.shape.len()).map(|k| faster(k).iter().product()).collect()
    }

    pub fn error(&self, predicate: impl Display) -> Error {
        Error::in_file(self.path, format!("{} {predicate}", self.name))
    }

    /// The one short word that the array holds.
    pub fn word(mut self) -> Result<String> {
        let mut word = vec![0; self.item.bytes];
        self.reader.read_exact(&mut word).map_err(|cause| self.error(unreadable(cause)))?;
        word.retain(|&byte| byte != 0);
        Ok(String::from_utf8_lossy(&word).into_owned())
    }

    pub fn scalars<T: Scalar>(self) -> Result<Vec<T>> {
        self.items("a finite number", |[re, im]| {
            Some(T::from_parts(re, im)).filter(|&value| is_finite(value))
        })
    }

    pub fn integers(self) -> Result<Vec<i64>> {
        self.items("a whole number", |[re, im]| as_integer(re).filter(|_| im == 0.0))
    }

    /// Whole numbers from 0, below `end`.
    pub fn indices(self, end: usize) -> Result<Vec<u32>> {
        self.items(&format!("an index from 0, below {end}"), |[re, im]| {
            Some(re as u32).filter(|&index| f64::from(index) == re && (index as usize) < end && im == 0.0)
        })
    }

    /// In the file's order. Memory is taken as the items arrive, whatever the header promises.
    fn items<V>(mut self, expected: &str, convert: impl Fn([f64; 2]) -> Option<V>) -> Result<Vec<V>> {
        let (item, count) = (self.item, self.count());
        if matches!(item.kind, b'S' | b'U') {
            return Err(self.error("holds text, not numbers"));
        }
        let (mut values, mut chunk) = (Vec::new(), vec![0; CHUNK_ITEMS.min(count) * item.bytes]);
        while values.len() < count {
            let length = CHUNK_ITEMS.min(count - values.len());
            let chunk = &mut chunk[..length * item.bytes];
            self.reader.read_exact(chunk).map_err(|cause| self.error(unreadable(cause)))?;
            if values.capacity() < values.len() + length {
                let more = values.len().clamp(length, count - values.len());
                memory::ensure(more * size_of::<V>(), "an array")?;
                values.reserve_exact(more);
            }
            if item.is_big_endian {
                chunk
                    .chunks_exact_mut(item.bytes / (1 + usize::from(self.is_complex())))
                    .for_each(<[u8]>::reverse);
            }
            for bytes in chunk.chunks_exact(item.bytes) {
                let [re, im] = item.parts(bytes);
                let Some(value) = convert([re, im]) else {
                    let found = if im == 0.0 { re.to_string() } else { format!("{re}{im:+}j") };
                    return Err(self.error(format!(
                        "has {found} as item {}, which is not {expected}",
                        values.len() + 1
                    )));
                };
                values.push(value);
            }
        }
        // A checksum is compared only at the end.
        match self.reader.read(&mut [0]) {
            Ok(0) => Ok(values),
            Ok(_) => Err(self.error(format!("goes on after the {count} items that its header gives"))),
            Err(cause) => Err(self.error(unreadable(cause))),
        }
    }
}

/// The header's dictionary, with no white space and one kind of quote.
fn read_header(reader: &mut impl Read) -> io::Result<String> {
    let (mut start, mut length) = ([0; 8], [0; 4]);
    reader.read_exact(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => reader.read_exact(&mut length[..2])?,
        Some([2 | 3, _]) => reader.read_exact(&mut length)?,
        _ => return Err(io::Error::other("it is not in versions 1 to 3 of NumPy's format")),
    }
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_HEADER {
        return Err(io::Error::other(format!("its header claims {length} bytes")));
    }
    let mut header = vec![0; length];
    reader.read_exact(&mut header)?;
    header.retain(|byte| !byte.is_ascii_whitespace());
    Ok(String::from_utf8_lossy(&header).replace('"', "'"))
}

fn unreadable(cause: io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => "ends too soon; the file was cut short".into(),
        _ => format!("cannot be read: {cause}"),
    }
}
