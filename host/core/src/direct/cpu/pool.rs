//! Large arrays that fronts hand on to each other, since fresh pages cost more than filling them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::matrix::{FactorScalar, zeroed};

/// Smaller arrays stay among the `spares` of one thread.
const LEAST: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Pool<F>(Mutex<Vec<Vec<F>>>);

impl<F: FactorScalar> Pool<F> {
    /// In ascending order of length.
    fn idle(&self) -> MutexGuard<'_, Vec<Vec<F>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// At least `len` values, of any content.
    pub fn take(&self, len: usize, spares: &mut Vec<Vec<F>>) -> Result<Vec<F>> {
        if len < LEAST {
            let mut array = if len > 0 { spares.pop().unwrap_or_default() } else { Vec::new() };
            if array.len() < len {
                array = vec![F::ZERO; len.next_power_of_two().min(LEAST - 1)];
            }
            return Ok(array);
        }
        let mut idle = self.idle();
        let at = idle.partition_point(|array| array.len() < len);
        if idle.get(at).is_some_and(|array| array.len() <= 4 * len) {
            return Ok(idle.remove(at));
        }
        // The new array takes the place of the longest that is too short, so the pool does not outgrow the need.
        let outgrown = at.checked_sub(1).filter(|&at| idle[at].len() > len / 4).map(|at| idle.remove(at));
        drop((idle, outgrown));
        zeroed(len)
    }

    pub fn give(&self, array: Vec<F>, spares: &mut Vec<Vec<F>>) {
        if array.len() >= LEAST {
            let mut idle = self.idle();
            let at = idle.partition_point(|other| other.len() < array.len());
            idle.insert(at, array);
        } else if !array.is_empty() {
            spares.push(array);
        }
    }
}
