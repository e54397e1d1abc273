//! Lines of a few indices and a value, read on all threads: the body of every format that lists entries.

mod line;

use rayon::prelude::*;

pub use self::line::Syntax;
use super::file;
use super::listing::{Listing, Part};
use super::text::{CUT_IN_A_NUMBER, LONGEST_LINE, Lines, TOO_LONG, seems_cut};
use crate::matrix::Scalar;
use crate::process::with_threads;
use crate::{Error, Result, memory};

/// The text of one task.
const BLOCK_BYTES: usize = 1 << 17;
/// The text that is read at a time, at first.
const FIRST_BATCH_BYTES: usize = 1 << 14;
/// After that, the least and the most blocks for each thread in a batch.
const BLOCKS_PER_THREAD: [usize; 2] = [2, 16];
const MOST_BATCH_BYTES: usize = 32 << 20;
/// Fresh memory costs as much as parsing it, so a batch grows only to this fraction of the text so far.
const BATCH_FRACTION: usize = 8;
/// The most bytes of items that a byte of text gives.
const EXPANSION: usize = 4;

/// Reads the lines after the current one, and has `make` turn each one's indices and value into an item, or into a
/// cause to show. An error names the first bad line. `lines` is left on the last line, if that has no line end.
pub fn read<const INDICES: usize, T: Scalar, E: Send>(
    lines: &mut Lines,
    syntax: Syntax,
    make: impl Fn([i64; INDICES], T) -> Result<E, String> + Sync,
) -> Result<Listing<E>> {
    let threads = with_threads(|| Ok(rayon::current_num_threads()))?;
    let [least_bytes, most_bytes] =
        BLOCKS_PER_THREAD.map(|blocks| MOST_BATCH_BYTES.min(blocks * threads * BLOCK_BYTES));
    let mut found = Found { listing: Listing::default(), shortest: usize::MAX, promised: syntax.promised };
    let (mut batch, mut kept, mut total, mut granted) = (vec![0; FIRST_BATCH_BYTES], 0, 0, 0);
    loop {
        let (length, outcome) = file::fill(lines.rest(), &mut batch[kept..]);
        let filled = kept + length;
        let held = found.listing.len() * size_of::<E>();
        if held + EXPANSION * filled > granted {
            let more = held / 2 + EXPANSION * filled;
            memory::ensure(more, "the file's entries")?;
            granted = held + more;
        }
        let end = memchr::memrchr(b'\n', &batch[..filled]).map_or(0, |at| at + 1);
        let parse_all =
            || Ok(blocks(&batch[..end]).into_par_iter().map(|text| parse(text, syntax, &make)).collect());
        for block in with_threads::<Vec<_>>(parse_all)? {
            let (first_line, count) = (lines.number() + 1, block.lines);
            found.take(block, first_line, lines)?;
            lines.pass(count.into());
        }
        outcome.map_err(|cause| lines.unreadable(cause))?;
        batch.copy_within(end..filled, 0);
        kept = filled - end;
        if kept >= LONGEST_LINE {
            return Err(Error::at_line(lines.path(), lines.number() + 1, TOO_LONG));
        }
        if filled < batch.len() {
            break;
        }
        total += length;
        let bytes = (total / BATCH_FRACTION).clamp(least_bytes, most_bytes).max(2 * kept);
        if bytes >= 2 * batch.len() {
            memory::ensure(bytes, "the file's text")?;
            let mut larger = vec![0; bytes];
            larger[..kept].copy_from_slice(&batch[..kept]);
            batch = larger;
        }
    }

    lines.put_back(batch[..kept].to_vec());
    if lines.advance()? {
        let last = parse(&[lines.line(), b"\n"].concat(), syntax, &make);
        let is_cut = seems_cut(last.shortest, found.listing.len(), found.shortest);
        found.take(last, lines.number(), lines)?;
        if is_cut {
            return Err(lines.error(CUT_IN_A_NUMBER));
        }
    }
    match (found.listing.len(), syntax.promised) {
        (count, Some(promised)) if count < promised => {
            Err(lines
                .error(format!("the file ends after {count} of its {promised} entries; it was cut short")))
        }
        _ => Ok(found.listing),
    }
}

/// Cuts whole lines into tasks.
fn blocks(mut text: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| {
        let least = BLOCK_BYTES.min(text.len()).checked_sub(1)?;
        text.split_off(..=least + memchr::memchr(b'\n', &text[least..])?)
    })
    .collect()
}

/// What a task makes of its lines, up to the first bad one.
struct Block<E> {
    part: Part<E>,
    /// The number of good lines.
    lines: u32,
    fault: Option<String>,
    /// The fewest characters in a line's last number, without its sign.
    shortest: usize,
}

fn parse<const INDICES: usize, T: Scalar, E>(
    text: &[u8],
    syntax: Syntax,
    make: &impl Fn([i64; INDICES], T) -> Result<E, String>,
) -> Block<E> {
    let mut part = Part::with_capacity(memchr::memchr_iter(b'\n', text).count());
    let (mut at, mut lines, mut shortest, mut fault) = (0, 0, usize::MAX, None);
    while at < text.len() {
        let record = match syntax.read_tidy(text, &mut at) {
            Some(record) => record,
            None => match syntax.read_untidy(text, &mut at) {
                Ok(Some(record)) => record,
                Ok(None) => {
                    lines += 1;
                    continue;
                }
                Err(cause) => {
                    fault = Some(cause);
                    break;
                }
            },
        };
        match make(record.indices, record.value) {
            Ok(item) => part.push(item, lines),
            Err(cause) => {
                fault = Some(cause);
                break;
            }
        }
        shortest = shortest.min(record.last_length);
        lines += 1;
    }
    part.items.shrink_to_fit();
    Block { part, lines, fault, shortest }
}

/// The blocks so far, in the file's order.
struct Found<E> {
    listing: Listing<E>,
    shortest: usize,
    promised: Option<usize>,
}

impl<E> Found<E> {
    fn take(&mut self, block: Block<E>, first_line: u64, lines: &Lines) -> Result<()> {
        self.listing.append(block.part, first_line);
        self.shortest = self.shortest.min(block.shortest);
        let (count, bad_line) = (self.listing.len(), first_line + u64::from(block.lines));
        let surplus = |promised| format!("there are more entries than the {promised} that the header gives");
        let (line, cause) = match (self.promised, block.fault) {
            (Some(promised), _) if count > promised => (self.listing.line_of(promised), surplus(promised)),
            (Some(promised), Some(_)) if count == promised => (bad_line, surplus(promised)),
            (_, Some(cause)) => (bad_line, cause),
            (_, None) => return Ok(()),
        };
        Err(Error::at_line(lines.path(), line, cause))
    }
}
