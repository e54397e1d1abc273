//! The array `iparm`, in MKL's meanings. Its entries count from 1 here, as in the manuals.

use hotloop::direct::{Needs, Summary, Transpose};

use crate::call::{Integer, Spelling};
use crate::failure::{Failure, Result};

/// Entries that ask for another result than the solution, with the largest value that does.
const UNSUPPORTED: [(usize, i64, &str); 10] = [
    (26, 3, "a part of the substitution"),
    (28, 1, "arrays in single precision"),
    (29, 1, "arrays in single precision"),
    (31, 3, "a partial solution"),
    (33, 1, "the determinant"),
    (36, 2, "a Schur complement"),
    (37, 1000, "a matrix in blocks"),
    (38, 1 << 20, "a Schur complement"),
    (43, 1, "the diagonal of the inverse"),
    (56, 1, "control of the pivots"),
];
/// The same for those that are honoured.
const HONOURED: [(usize, i64); 5] = [(4, 200), (5, 2), (6, 1), (12, 2), (35, 1)];

/// What a caller can be told, and so what a singular matrix gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// It sets `iparm` itself, as Ipopt does, and gets an error.
    Expert,
    /// It takes the defaults, and gets a solution if there is one.
    Plain,
    /// It never reads the error.
    Calculix,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Permutation {
    Own,
    Given,
    Wanted,
}

#[derive(Clone, Copy)]
pub struct Controls {
    pub caller: Caller,
    /// Whether a solve is with the values that come with it, even if others were factored.
    pub follows_values: bool,
    pub permutation: Permutation,
    pub overwrites_b: bool,
    pub transpose: Transpose,
    pub first_index: usize,
}

pub struct Iparm<'a, I>(pub &'a mut [I; 64]);

impl<I: Integer> Iparm<'_, I> {
    fn get(&self, k: usize) -> i64 {
        self.0[k - 1].into()
    }

    fn set(&mut self, k: usize, value: usize) {
        self.0[k - 1] = I::try_from(value as i64).unwrap_or(I::from(i32::MAX));
    }

    /// CalculiX asks for the defaults, and yet names an ordering.
    pub fn caller(&self, spelling: Spelling) -> Caller {
        match (self.get(1), self.get(2), spelling) {
            (0, 3, Spelling::Fortran) => Caller::Calculix,
            (0, ..) => Caller::Plain,
            _ => Caller::Expert,
        }
    }

    /// Callers that ask for the defaults still set entries, as pypardiso does for a transpose. But they may also leave the
    /// array as it was allocated, which shows in several values that mean nothing.
    pub fn read(&mut self, caller: Caller) -> Result<Controls> {
        let limits = HONOURED.into_iter().chain(UNSUPPORTED.map(|(k, most, _)| (k, most)));
        // Negative values of the 37th only choose an internal format.
        let is_meaningless =
            |&(k, most): &(usize, i64)| !(if k == 37 { -100 } else { 0 }..=most).contains(&self.get(k));
        match Vec::from_iter(limits.filter(is_meaningless))[..] {
            [] => {}
            [_, _, _, ..] if caller != Caller::Expert => self.0[2..].fill(I::from(0)),
            [(k, _), ..] => {
                return Err(Failure::input(format!("iparm({k}) = {} is not offered", self.get(k))));
            }
        }
        if let Some((k, _, what)) = UNSUPPORTED.into_iter().find(|entry| self.get(entry.0) > 0) {
            return Err(Failure::input(format!(
                "iparm({k}) = {} asks for {what}, which is not offered",
                self.get(k)
            )));
        }
        Ok(Controls {
            caller,
            follows_values: caller == Caller::Plain || self.get(4) != 0,
            permutation: [Permutation::Own, Permutation::Given, Permutation::Wanted][self.get(5) as usize],
            overwrites_b: self.get(6) == 1,
            transpose: [Transpose::No, Transpose::Conjugate, Transpose::Yes][self.get(12) as usize],
            first_index: 1 - self.get(35) as usize,
        })
    }

    /// Whether solutions go to `x`, as doubles.
    pub fn has_double_solutions(&self) -> bool {
        self.get(6) != 1 && self.get(28) != 1 && self.get(29) != 1
    }

    pub fn report_analysis(&mut self, needs: Needs, held_bytes: usize) {
        self.set(15, held_bytes / 1000);
        self.set(16, held_bytes / 1000);
        self.set(17, needs.cpu_bytes / 1000);
        self.set(18, needs.factor_nnz);
        self.set(19, (needs.operations / 1e6) as usize);
    }

    pub fn report_factors(&mut self, summary: &Summary) {
        let (positive, negative) = summary.inertia.map_or((0, 0), |signs| (signs.positive, signs.negative));
        // No pivot is ever perturbed.
        self.set(14, 0);
        self.set(18, summary.factor_nnz);
        self.set(22, positive);
        self.set(23, negative);
    }

    pub fn report_refinement(&mut self, steps: usize) {
        self.set(7, steps);
    }
}
