//! A pattern on the card, and the patterns that are made from it there.

use hotloop_device::In;
use hotloop_device::sparse::patterns::{
    CheckPattern, CountColumns, MultiplyPatterns, RankEntries, ScatterEntries,
};
use hotloop_device::sparse::rows::{Rows, Structure};
use hotloop_device::sparse::scan::{self, ScanLengths, SumLengths};
use rayon::prelude::*;

use crate::gpu::{Buffer, Stream};
use crate::matrix::check_limit;
use crate::{Error, Result};

const MOST_SCAN_BLOCKS: usize = 1024;

/// As the host's `Pattern`.
pub struct CardPattern {
    pub cols: usize,
    pub offsets: Buffer<u32>,
    pub columns: Buffer<u32>,
    /// The entries in the longest row.
    pub longest: usize,
}

/// Turns lengths, followed by one element of any value, into offsets. Gives their sum and the largest.
pub fn scan(gpu: &Stream, lengths: &mut Buffer<u32>) -> Result<[usize; 2]> {
    let blocks = lengths.len().div_ceil(4 * scan::THREADS).min(MOST_SCAN_BLOCKS);
    let mut parts = gpu.allocate(blocks)?;
    gpu.launch(blocks, SumLengths { lengths: lengths.input(), parts: parts.output() })?;
    gpu.launch(blocks, ScanLengths { lengths: lengths.output(), parts: parts.input() })?;
    let merge =
        |[sum, most]: [usize; 2], part: [u64; 2]| [sum + part[0] as usize, most.max(part[1] as usize)];
    Ok(gpu.download(parts.input())?.into_iter().fold([0; 2], merge))
}

impl CardPattern {
    pub fn upload(gpu: &Stream, cols: usize, offsets: &[u32], columns: &[u32]) -> Result<Self> {
        let longest = offsets.par_windows(2).with_min_len(1 << 16).map(|ends| ends[1] - ends[0]).max();
        let longest = longest.unwrap_or(0) as usize;
        Ok(Self { cols, offsets: gpu.upload(offsets)?, columns: gpu.upload(columns)?, longest })
    }

    /// A checked copy of a caller's square pattern.
    pub fn copy_of(gpu: &Stream, given: Structure) -> Result<Self> {
        let faulty = || {
            Error::Input("row offsets must ascend from 0 to the number of entries, and each row's columns must ascend, without repeats, and stay below the order".into())
        };
        let cols = given.offsets.len().checked_sub(1).ok_or_else(faulty)?;
        check_limit(cols.max(given.columns.len()))?;
        let (offsets, columns) = (gpu.allocate(cols + 1)?, gpu.allocate(given.columns.len())?);
        let (mut this, mut longest) = (Self { cols, offsets, columns, longest: 0 }, gpu.zeroed(1)?);
        gpu.copy(this.offsets.output(), given.offsets)?;
        gpu.copy(this.columns.output(), given.columns)?;
        gpu.launch_for(cols + 1, CheckPattern { a: this.structure(), longest: longest.output() })?;
        match gpu.download(longest.input())?[0] {
            u64::MAX => Err(faulty()),
            longest => Ok(Self { longest: longest as usize, ..this }),
        }
    }

    /// Rows of these `lengths`, as [`scan`] takes them. Their columns are still to be written.
    pub fn with_lengths(gpu: &Stream, cols: usize, mut lengths: Buffer<u32>) -> Result<Self> {
        let [entries, longest] = scan(gpu, &mut lengths)?;
        check_limit(entries)?;
        Ok(Self { cols, offsets: lengths, columns: gpu.allocate(entries)?, longest })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    pub fn mean_length(&self) -> usize {
        self.nnz() / self.rows().max(1)
    }

    pub fn structure(&self) -> Structure<'_> {
        Structure { offsets: self.offsets.input(), columns: self.columns.input() }
    }

    pub fn by_rows<'a>(&'a self, values: &'a Buffer<f64>) -> Rows<'a> {
        assert_eq!(values.len(), self.nnz());
        Rows { pattern: self.structure(), values: values.input() }
    }

    /// As `Pattern::times`.
    pub fn times(&self, gpu: &Stream, b: &Self, wanted: Option<&Self>) -> Result<Self> {
        assert!(self.cols == b.rows() && wanted.is_none_or(|wanted| wanted.rows() == self.rows()));
        let lanes = (self.mean_length() + 1).next_power_of_two().min(32);
        let mut cursors = gpu.allocate(if self.longest > lanes { self.nnz() } else { 0 })?;
        let mut lengths = gpu.allocate(self.rows() + 1)?;
        let mut merge = |offsets: &mut Buffer<u32>, columns: Option<&mut Buffer<u32>>| {
            let step = MultiplyPatterns {
                a: self.structure(),
                b: b.structure(),
                wanted: wanted.map_or(In::empty(), |wanted| wanted.offsets.input()),
                cursors: cursors.output(),
                offsets: offsets.output(),
                columns: super::output(columns),
                lane_bits: lanes.ilog2(),
            };
            gpu.launch_for(self.rows() * lanes, step)
        };
        merge(&mut lengths, None)?;
        let mut product = Self::with_lengths(gpu, b.cols, lengths)?;
        if product.nnz() > 0 {
            merge(&mut product.offsets, Some(&mut product.columns))?;
        }
        Ok(product)
    }

    /// As `Pattern::transpose`, for a matrix whose columns are short.
    pub fn transpose(&self, gpu: &Stream) -> Result<(Self, Buffer<u32>)> {
        let (nnz, columns) = (self.nnz(), self.columns.input());
        let (mut counts, mut sources) = (gpu.zeroed(self.cols + 1)?, gpu.allocate(nnz)?);
        gpu.launch_for(nnz, CountColumns { columns, counts: counts.output(), arrivals: sources.output() })?;
        let (mut turned, mut entries) = (Self::with_lengths(gpu, self.rows(), counts)?, gpu.allocate(nnz)?);
        let (a, offsets) = (self.structure(), turned.offsets.input());
        gpu.launch_for(
            self.rows(),
            ScatterEntries { a, arrivals: sources.input(), offsets, entries: entries.output() },
        )?;
        let step = RankEntries {
            entries: entries.input(),
            columns_of_a: columns,
            offsets,
            columns: turned.columns.output(),
            sources: sources.output(),
        };
        gpu.launch_for(nnz, step).map(|()| (turned, sources))
    }
}
