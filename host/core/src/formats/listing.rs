//! What a text file lists, in its order, in parts that threads can share, and with the way back to each item's line.

use bytemuck::Pod;
use rayon::prelude::*;

use crate::matrix::{PART_ENTRIES, fresh};
use crate::{Result, memory};

/// Items from neighbouring lines. Its lines count from 0.
pub struct Part<E> {
    pub items: Vec<E>,
    /// Each item that is not on the line after the one before, with its line.
    jumps: Vec<(u32, u32)>,
    next_line: u32,
}

impl<E> Part<E> {
    pub fn with_capacity(items: usize) -> Self {
        Self { items: Vec::with_capacity(items), jumps: Vec::new(), next_line: 0 }
    }

    #[inline]
    pub fn push(&mut self, item: E, line: u32) {
        if line != self.next_line {
            self.jumps.push((self.items.len() as u32, line));
        }
        self.next_line = line.wrapping_add(1);
        self.items.push(item);
    }

    fn line_of(&self, at: usize) -> u64 {
        let (item, line) = self.jumps.iter().rfind(|jump| jump.0 as usize <= at).unwrap_or(&(0, 0));
        u64::from(*line) + (at - *item as usize) as u64
    }
}

pub struct Listing<E> {
    /// Each with the number of its first line.
    parts: Vec<(Part<E>, u64)>,
    count: usize,
}

impl<E> Default for Listing<E> {
    fn default() -> Self {
        Self { parts: Vec::new(), count: 0 }
    }
}

impl<E> Listing<E> {
    pub fn append(&mut self, part: Part<E>, first_line: u64) {
        if !part.items.is_empty() {
            self.count += part.items.len();
            self.parts.push((part, first_line));
        }
    }

    pub fn push(&mut self, item: E, line: u64) {
        if self.parts.last().is_none_or(|(part, _)| part.items.len() >= PART_ENTRIES) {
            self.parts.push((Part::with_capacity(0), line));
        }
        let (part, first_line) = self.parts.last_mut().expect("there is a part with room");
        part.push(item, (line - *first_line) as u32);
        self.count += 1;
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The line of item `at`. It searches, so it is for errors.
    pub fn line_of(&self, mut at: usize) -> u64 {
        for (part, first_line) in &self.parts {
            match at.checked_sub(part.items.len()) {
                Some(beyond) => at = beyond,
                None => return first_line + part.line_of(at),
            }
        }
        unreachable!("only items that exist are asked for")
    }

    pub fn iter(&self) -> impl Iterator<Item = &E> {
        self.parts.iter().flat_map(|(part, _)| &part.items)
    }
}

impl<E: Send + Sync> Listing<E> {
    pub fn parts(&self) -> impl IndexedParallelIterator<Item = &[E]> {
        self.parts.par_iter().map(|(part, _)| &part.items[..])
    }

    pub fn into_parts(self) -> impl IndexedParallelIterator<Item = Vec<E>> {
        self.parts.into_par_iter().map(|(part, _)| part.items)
    }

    pub fn map<F: Send>(self, change: impl Fn(E) -> F + Sync) -> Listing<F> {
        let change_part = |(Part { items, jumps, next_line }, first_line): (Part<E>, u64)| {
            (Part { items: items.into_iter().map(&change).collect(), jumps, next_line }, first_line)
        };
        Listing { parts: self.parts.into_par_iter().map(change_part).collect(), count: self.count }
    }

    pub fn concat(&self) -> Result<Vec<E>>
    where
        E: Pod,
    {
        memory::ensure(self.count * size_of::<E>(), "the values")?;
        let mut whole = fresh(self.count);
        let mut rest = &mut whole[..];
        let shares =
            Vec::from_iter(self.parts.iter().filter_map(|(part, _)| rest.split_off_mut(..part.items.len())));
        shares.into_par_iter().zip(self.parts()).for_each(|(share, part)| share.copy_from_slice(part));
        Ok(whole)
    }
}
