//! A matrix as the factorisation sees it: rows matched, pattern symmetric, variables ordered and scaled.

use rayon::prelude::*;

use super::Kind;
use super::analysis::{Tree, assembly_tree, match_rows, match_symmetric};
use super::survey::Survey;
use crate::Result;
use crate::accuracy::Scaling;
use crate::matrix::{Csr, Dense};

/// The user's matrix with its rows permuted and zeros added to make its pattern symmetric.
struct Rearranged {
    matrix: Csr,
    /// For each entry, its place among the user's, counted from one; zero for an added one.
    sources: Vec<u32>,
}

impl Rearranged {
    fn new(original: &Csr, new_row: &[u32]) -> Result<Self> {
        let mut entries = Vec::with_capacity(2 * original.nnz());
        for (i, &row) in new_row.iter().enumerate() {
            for at in original.span(i) {
                let column = original.columns()[at];
                entries.extend([(row, column, at as f64 + 1.0), (column, row, 0.0)]);
            }
        }
        let matrix = Csr::from_entries(original.rows(), original.cols(), entries)?;
        Ok(Self { sources: matrix.values().iter().map(|&source| source as u32).collect(), matrix })
    }

    fn take_values(&mut self, original: &Csr) {
        let value = |&source: &u32| source.checked_sub(1).map_or(0.0, |at| original.values()[at as usize]);
        self.matrix
            .values_mut()
            .par_iter_mut()
            .zip(&self.sources)
            .for_each(|(to, source)| *to = value(source));
    }
}

/// What matching gives: scales, and either a row permutation or pairs of rows.
struct Balance {
    scaling: Scaling,
    new_row: Option<Vec<u32>>,
    partners: Option<Vec<u32>>,
}

impl Balance {
    fn of(matrix: &Csr, survey: &Survey, kind: Kind) -> Result<Self> {
        let symmetric = |scale: Vec<f64>, partners| {
            let sign = survey.definite_sign.filter(|_| kind == Kind::Cholesky).unwrap_or(1.0);
            let scaling = Scaling::new(scale.iter().map(|scale| sign * scale).collect(), scale);
            Self { scaling, new_row: None, partners }
        };
        Ok(if let Some(scale) = &survey.diagonal_scale {
            symmetric(scale.clone(), None)
        } else if kind == Kind::Lu {
            let matching = match_rows(matrix)?;
            let scaling = Scaling::new(matching.row_scale, matching.column_scale);
            Self { scaling, new_row: Some(matching.column_of_row), partners: None }
        } else {
            let pairing = match_symmetric(matrix)?;
            symmetric(pairing.scale, Some(pairing.partners))
        })
    }
}

fn inverse(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().zip(0..).for_each(|(&to, from)| inverse[to as usize] = from);
    inverse
}

/// Variable `v` is row and column `tree.order[v]` of [`Problem::matrix`].
pub(super) struct Problem {
    pub kind: Kind,
    pub tree: Tree,
    /// The inverse of `tree.order`.
    pub rank: Vec<u32>,
    pub is_matched: bool,
    /// In the user's numbering. A negative definite matrix has negative row scales.
    pub scaling: Scaling,
    /// For each of the user's rows, its variable, and the inverse of that.
    row_variables: Vec<u32>,
    variable_rows: Vec<u32>,
    rearranged: Option<Rearranged>,
}

impl Problem {
    pub fn new(original: &Csr, survey: &Survey, kind: Kind) -> Result<Self> {
        let Balance { scaling, new_row, partners } = Balance::of(original, survey, kind)?;
        let is_matched = new_row.is_some() || partners.is_some();
        let rearranges = new_row.is_some() || !survey.has_symmetric_pattern;
        let new_row = new_row.unwrap_or_else(|| (0..original.rows() as u32).collect());
        let mut rearranged = rearranges.then(|| Rearranged::new(original, &new_row)).transpose()?;
        rearranged.iter_mut().for_each(|rearranged| rearranged.take_values(original));
        let tree = assembly_tree(rearranged.as_ref().map_or(original, |r| &r.matrix), partners.as_deref());
        let rank = inverse(&tree.order);
        let row_variables: Vec<u32> = new_row.par_iter().map(|&i| rank[i as usize]).collect();
        let variable_rows = inverse(&row_variables);
        Ok(Self { kind, tree, rank, is_matched, scaling, row_variables, variable_rows, rearranged })
    }

    /// Takes new values, or another symmetric kind, and keeps the order.
    pub fn renew(&mut self, original: &Csr, survey: &Survey, kind: Kind) -> Result<()> {
        self.scaling = Balance::of(original, survey, kind)?.scaling;
        self.kind = kind;
        self.rearranged.iter_mut().for_each(|rearranged| rearranged.take_values(original));
        Ok(())
    }

    pub fn matrix<'a>(&'a self, original: &'a Csr) -> &'a Csr {
        self.rearranged.as_ref().map_or(original, |rearranged| &rearranged.matrix)
    }

    /// For each variable, the scales of its row and of its column.
    pub fn variable_scales(&self) -> Vec<[f64; 2]> {
        let scales =
            |(&i, &j): (&u32, &u32)| [self.scaling.rows[i as usize], self.scaling.columns[j as usize]];
        self.variable_rows.par_iter().zip(&self.tree.order).map(scales).collect()
    }

    /// Runs `solve` on `block` scaled and in the order of the variables, and brings the result back.
    pub fn in_variables(
        &self,
        block: &mut Dense,
        transposed: bool,
        solve: impl FnOnce(&mut Dense) -> Result<()>,
    ) -> Result<()> {
        let (scale_before, scale_after) = self.scaling.around_solve(transposed);
        let (before, after) = if transposed {
            (&self.tree.order, &self.row_variables)
        } else {
            (&self.variable_rows, &self.rank)
        };
        let mut ordered = Dense::zeros(block.rows(), block.cols());
        for c in 0..block.cols() {
            let (from, to) = (block.column(c), ordered.column_mut(c).par_iter_mut().with_min_len(1 << 14));
            to.zip(before).for_each(|(to, &i)| *to = from[i as usize] * scale_before[i as usize]);
        }
        solve(&mut ordered)?;
        for c in 0..block.cols() {
            let (from, to) = (ordered.column(c), block.column_mut(c).par_iter_mut().with_min_len(1 << 14));
            to.zip(scale_after).zip(after).for_each(|((x, scale), &v)| *x = from[v as usize] * scale);
        }
        Ok(())
    }
}
