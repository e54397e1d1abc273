//! Results for `numpy.load` and `scipy.sparse.load_npz`.

use std::io::{self, BufWriter, Write};

use bytemuck::{bytes_of, cast_slice};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::array::MAGIC;
use crate::matrix::{Dense, Scalar};

/// The items start at a multiple of this.
const ALIGNMENT: usize = 64;

/// One column is written with one dimension.
pub fn write_npy<T: Scalar>(out: &mut dyn Write, block: &Dense<T>) -> io::Result<()> {
    let shape = [block.rows(), block.cols()];
    write_header(out, type_of::<T>(), &shape[..if block.cols() == 1 { 1 } else { 2 }])?;
    out.write_all(cast_slice(block.values()))
}

/// The entries that are not zero, by compressed columns.
pub fn write_npz<T: Scalar>(out: &mut dyn Write, block: &Dense<T>) -> io::Result<()> {
    let column = |j| (0_i64..).zip(block.column(j)).filter(|entry| *entry.1 != T::ZERO);
    let entries = || (0..block.cols()).flat_map(column);
    let mut offsets = vec![0_i64];
    (0..block.cols()).for_each(|j| offsets.push(offsets[j] + column(j).count() as i64));
    let count = offsets[block.cols()] as usize;

    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(1))
        .large_file(count.max(offsets.len()) * size_of::<T>() >= 1 << 31);
    let mut zip = ZipWriter::new_stream(out);
    let mut member = |name: &str, kind, shape: &[usize], fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        zip.start_file(format!("{name}.npy"), options)?;
        let mut out = BufWriter::new(&mut zip);
        write_header(&mut out, kind, shape)?;
        fill(&mut out)?;
        out.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    };
    member("format", "S3", &[], &|out| out.write_all(b"csc"))?;
    member("shape", "i8", &[2], &|out| out.write_all(bytes_of(&[block.rows() as i64, block.cols() as i64])))?;
    member("indptr", "i8", &[offsets.len()], &|out| out.write_all(cast_slice(&offsets)))?;
    member("indices", "i8", &[count], &|out| entries().try_for_each(|(i, _)| out.write_all(bytes_of(&i))))?;
    member("data", type_of::<T>(), &[count], &|out| {
        entries().try_for_each(|(_, value)| out.write_all(bytes_of(value)))
    })?;
    zip.finish()?;
    Ok(())
}

fn type_of<T: Scalar>() -> &'static str {
    if T::IS_COMPLEX { "c16" } else { "f8" }
}

/// For items by columns, in this machine's order of bytes.
fn write_header(out: &mut dyn Write, kind: &str, shape: &[usize]) -> io::Result<()> {
    let byte_order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let is_by_columns = if shape.len() > 1 { "True" } else { "False" };
    let shape = String::from_iter(shape.iter().map(|size| format!("{size},")));
    let header =
        format!("{{'descr': '{byte_order}{kind}', 'fortran_order': {is_by_columns}, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + header.len() + 1).next_multiple_of(ALIGNMENT) - before;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{header:width$}", width = length - 1)
}
