//! A rank's rows on its backend. The inner rows are multiplied while the halo travels, and the border rows after it.

use std::cell::RefCell;

use super::Ranks;
use super::border::{Border, BorderKernels, BorderStep};
use super::halo::{Halo, Import};
use super::pattern::DistributedPattern;
use crate::Result;
use crate::iterative::kernels::{Purpose, Sparse, Vector};

pub struct DistributedMatrix<K: BorderKernels> {
    pub local: Sparse<K>,
    /// Only if it multiplies vectors. Products see the matrix as constant.
    ghosts: Option<RefCell<Ghosts<K>>>,
}

struct Ghosts<K: BorderKernels> {
    pattern: DistributedPattern,
    import: Import<K>,
    border: Border<K>,
    /// A vector and its ghosts, made when first needed.
    extended: Option<Vector<K>>,
}

impl<K: BorderKernels> DistributedMatrix<K> {
    pub fn new(k: &mut K, ranks: &Ranks, pattern: &DistributedPattern, purpose: Purpose) -> Result<Self> {
        let DistributedPattern { map, local, .. } = pattern;
        let placed = k.place(local)?;
        if purpose == Purpose::Matrices {
            return Ok(Self { local: k.sparse(&placed, None)?, ghosts: None });
        }
        let rows = Vec::from_iter(local.rows_reaching(map.own.len()).into_iter().map(|i| i as u32));
        let border = Border {
            rows: k.upload(&rows)?,
            ghosts: k.zeros(map.ghosts.len())?,
            sums: k.zeros(2 * K::sum_parts(rows.len()))?,
        };
        let import = Import::new(k, Halo::new(ranks, map)?)?;
        let ghosts = Some(RefCell::new(Ghosts { pattern: pattern.clone(), import, border, extended: None }));
        Ok(Self { local: k.sparse(&placed, Some(map.own.len()))?, ghosts })
    }

    fn ghosts(&self) -> &RefCell<Ghosts<K>> {
        self.ghosts.as_ref().expect("the matrix is laid out for vectors")
    }

    pub fn pattern(&self) -> DistributedPattern {
        self.ghosts().borrow().pattern.clone()
    }

    /// Runs `work` on `x` followed by its ghosts.
    pub fn with_ghosts(
        &self,
        k: &mut K,
        ranks: &Ranks,
        x: &Vector<K>,
        work: impl FnOnce(&mut K, &Vector<K>) -> Result<()>,
    ) -> Result<()> {
        let Ghosts { import, extended, .. } = &mut *self.ghosts().borrow_mut();
        if extended.is_none() {
            *extended = import.room(k, K::length(x))?;
        }
        import.extend(k, ranks, x, extended.as_mut())?;
        work(k, extended.as_ref().unwrap_or(x))
    }

    /// Gathers the halo of `step.x`, runs `inner` on `y` while it travels, and then does the border rows. Gives their
    /// sums `DOT` and `SQUARES`, if the step makes any, and the seconds spent waiting for other ranks.
    pub fn multiply(
        &self,
        k: &mut K,
        ranks: &Ranks,
        step: BorderStep<K>,
        y: &mut Vector<K>,
        inner: &mut dyn FnMut(&mut K, &mut Vector<K>) -> Result<()>,
    ) -> Result<([f64; 2], f64)> {
        let Ghosts { import, border, .. } = &mut *self.ghosts().borrow_mut();
        // A rank with no rows here may still own elements that others need.
        let waited = import
            .exchange(k, ranks, step.x, &mut |k| if K::length(y) == 0 { Ok(()) } else { inner(k, y) })?;
        let mut parts = Vec::new();
        if !import.incoming.is_empty() {
            k.write(&mut border.ghosts, 0, &import.incoming)?;
            let has_sums = step.other.is_some();
            k.relax_border(&self.local, border, step, y)?;
            if has_sums {
                parts.resize(K::length(&border.sums), 0.0);
                k.read(&mut parts, &border.sums)?;
            }
        }
        Ok(([0, 1].map(|which| parts.iter().skip(which).step_by(2).sum()), waited))
    }
}
