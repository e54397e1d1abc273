//! What multigrid's setup needs of other ranks. The setup itself is that of a single process.
//!
//! An aggregate is made of one rank's rows. Prolongators are smoothed across ranks, and coarse matrices are whole
//! Galerkin products, so the iterations hardly grow with the ranks.

use super::Ranks;
use super::backend::Distributed;
use super::border::BorderKernels;
use super::halo::{ColumnMap, Halo, Import, deal_rows};
use super::matrix::DistributedMatrix;
use super::partition::Partition;
use super::pattern::DistributedPattern;
use super::rows::{RowBlock, asymmetry};
use crate::Result;
use crate::iterative::kernels::{Interpolation, Kernels, Purpose, Sparse, Vector};
use crate::iterative::multigrid::aggregation::{ALONE, Aggregates, Criteria, MUTUAL, Smoothing};
use crate::iterative::multigrid::{Coarsening, Groups, Slots, tentative};
use crate::iterative::near_null_space::NearNullSpace;
use crate::iterative::operator::Assembled;
use crate::matrix::Csr;

/// A coarse level of up to this many rows goes to one rank, as its halos would take longer than its work.
const GATHERED_ROWS: usize = 1000;

/// Who gets the coarse rows: those `proposed`, unless they are better gathered.
fn coarse_owners(ranks: &Ranks, fine: &Partition, proposed: Partition) -> Partition {
    let count = proposed.total();
    // A level that has hardly shrunk was kept from it by the cuts between ranks.
    if count <= GATHERED_ROWS || count > fine.total() / 4 * 3 {
        return Partition::all_to(fine.largest(), ranks.size(), count);
    }
    proposed
}

/// Who gets so many coarse rows after the fine ones have moved.
fn in_proportion(ranks: &Ranks, fine: &Partition, count: usize) -> Partition {
    let shares = Vec::from_iter(fine.ranges().map(|rows| rows.len() as f64));
    coarse_owners(ranks, fine, Partition::by_shares(count, &shares))
}

/// A rank's rows of a tentative prolongator, and who has its columns.
pub struct DistributedTentative {
    t: RowBlock,
    owners: Partition,
}

pub struct DistributedAggregates {
    fine: DistributedPattern,
    /// Numbered by `map`.
    local: Aggregates,
    map: ColumnMap,
}

impl DistributedAggregates {
    /// From the global aggregate of each own row. The `owners` get the coarse rows.
    fn new(
        ranks: &Ranks,
        fine: &DistributedPattern,
        strengths: Vec<u8>,
        own: &[u32],
        owners: Partition,
    ) -> Result<Self> {
        let all = [own, &Halo::new(ranks, &fine.map)?.fetch(ranks, own)?].concat();
        let map = ColumnMap::new(ranks, owners, &Vec::from_iter(all.iter().copied().filter(|&k| k != ALONE)));
        let of_column = all.iter().map(|&k| if k == ALONE { k } else { map.local(k) }).collect();
        Ok(Self { fine: fine.clone(), local: Aggregates { strengths, of_column, count: map.len() }, map })
    }

    fn moved(self, ranks: &Ranks, a: &DistributedPattern) -> Result<Self> {
        let Self { fine, local, map } = self;
        let (rows, counts) = (0..fine.local.rows(), a.rows.overlaps(fine.rows.of(ranks.rank())));
        let own = Vec::from_iter(
            local.of_column[rows.clone()].iter().map(|&k| if k == ALONE { k } else { map.global(k) }),
        );
        let own = fine.rows.shift(ranks, &a.rows, &own)?;

        // Once the aggregates are chosen, it matters only whether a coupling is strong, and whether it is mutual.
        let mut strengths = vec![0; a.local.nnz()];
        for weakest in [0, MUTUAL] {
            let strong = |i| local.strong(&fine.local, i, weakest).map(|(j, _)| fine.map.global(j as u32));
            let columns = Vec::from_iter(rows.clone().flat_map(strong));
            let strong = deal_rows(ranks, rows.clone().map(|i| strong(i).count()), &columns, &counts)?;
            for i in 0..a.local.rows() {
                let place = |&j: &u32| a.local.find(i, a.map.find(j)? as usize);
                strong.columns[strong.span(i)]
                    .iter()
                    .filter_map(place)
                    .for_each(|k| strengths[k] = weakest + 1);
            }
        }
        Self::new(ranks, a, strengths, &own, in_proportion(ranks, &a.rows, map.owners.total()))
    }
}

pub struct TransposePlan<K: BorderKernels> {
    import: Import<K>,
    extended: Option<Vector<K>>,
    sources: K::Array<u32>,
}

pub struct ProductPlan<K: BorderKernels> {
    import: Import<K>,
    extended: Option<Sparse<K>>,
}

impl<K: BorderKernels> Coarsening for Distributed<K> {
    type Aggregates = DistributedAggregates;
    type Tentative = DistributedTentative;
    type TransposePlan = TransposePlan<K>;
    type ProductPlan = ProductPlan<K>;

    const SURVIVES_FAILURE: bool = false;

    fn setup_iterations(&self) -> f64 {
        self.setup_iterations
    }

    fn all_entries(&self, pattern: &DistributedPattern) -> Result<usize> {
        self.ranks.total(pattern.local.nnz())
    }

    fn is_symmetric(&mut self, a: &Assembled<Self>, tolerance: f64) -> Result<bool> {
        let found =
            asymmetry(&self.ranks, &a.pattern, &self.own.download(&a.matrix.local.values)?, tolerance)?;
        Ok(self.ranks.total(found.is_some().into())? == 0)
    }

    fn aggregate(
        &mut self,
        a: &Assembled<Self>,
        criteria: Criteria,
    ) -> Result<Option<DistributedAggregates>> {
        let (ranks, local, values) =
            (&self.ranks, &a.pattern.local, self.own.download(&a.matrix.local.values)?);
        let diagonal =
            Vec::from_iter((0..local.rows()).map(|i| local.find(i, i).map_or(0.0, |at| values[at])));
        let ghost_diagonal = Halo::new(ranks, &a.pattern.map)?.fetch(ranks, &diagonal)?;
        let Aggregates { strengths, mut of_column, count } =
            Aggregates::new(local, &values, &ghost_diagonal, criteria)?;

        // A ghost's aggregate is its owner's choice, so one made of ghosts alone is dropped.
        of_column.truncate(local.rows());
        let mut numbers = vec![ALONE; count];
        of_column.iter().filter(|&&k| k != ALONE).for_each(|&k| numbers[k as usize] = 0);
        let makers =
            Partition::of_lengths(ranks.all(numbers.iter().filter(|&&number| number != ALONE).count())?);
        if makers.total() == 0 {
            return Ok(None);
        }
        let used = numbers.iter_mut().filter(|number| **number != ALONE);
        used.zip(makers.of(ranks.rank())).for_each(|(number, global)| *number = global as u32);
        of_column.iter_mut().filter(|k| **k != ALONE).for_each(|k| *k = numbers[*k as usize]);
        let owners = coarse_owners(ranks, &a.pattern.rows, makers);
        DistributedAggregates::new(ranks, &a.pattern, strengths, &of_column, owners).map(Some)
    }

    fn aggregate_nodes(
        &mut self,
        (a, weights): (&Assembled<Self>, &Vector<K>),
        space: &NearNullSpace,
        criteria: Criteria,
    ) -> Result<Option<(DistributedTentative, NearNullSpace)>> {
        let (values, inverses) =
            (self.own.download(&a.matrix.local.values)?, self.own.download(&a.inverse_diagonal)?);
        let Aggregates { of_column, count, .. } =
            Aggregates::of_nodes(&a.pattern.local, [&values, &inverses], &space.nodes, criteria)?;
        let weights = self.own.download(weights)?;
        let (ranks, (t, vectors)) =
            (&self.ranks, tentative::factor(space, [&inverses, &weights], (&of_column, count))?);
        let makers = Partition::of_lengths(ranks.all(t.cols())?);
        if makers.total() == 0 {
            return Ok(None);
        }
        let columns = t.columns().iter().map(|&j| makers.of(ranks.rank()).start as u32 + j).collect();
        let own = Csr::new(makers.total(), t.offsets().to_vec(), columns, t.values().to_vec())?;
        let owners = coarse_owners(ranks, &a.pattern.rows, makers.clone());
        let space = tentative::coarse_space(makers.shift_columns(ranks, &owners, &vectors)?);
        Ok(Some((DistributedTentative { t: RowBlock { rows: a.pattern.rows.clone(), own }, owners }, space)))
    }

    fn carry_over(&mut self, groups: Groups<Self>, a: &DistributedPattern) -> Result<Groups<Self>> {
        match groups {
            Groups::Rows(aggregates) => aggregates.moved(&self.ranks, a).map(Groups::Rows),
            Groups::Nodes(DistributedTentative { mut t, owners }) => {
                t.move_to(&self.ranks, &a.rows)?;
                let owners = in_proportion(&self.ranks, &a.rows, owners.total());
                Ok(Groups::Nodes(DistributedTentative { t, owners }))
            }
        }
    }

    fn prolongator(
        &mut self,
        a: &DistributedPattern,
        aggregates: &DistributedAggregates,
        smoothing: Smoothing,
    ) -> Result<(DistributedPattern, Slots<Self>)> {
        let (local, Interpolation { slots, own }) = aggregates.local.prolongator(&a.local, smoothing)?;
        let slots = Interpolation { slots: self.upload(&slots)?, own: self.upload(&own)? };
        Ok((DistributedPattern::new(a.rows.clone(), &aggregates.map, local), slots))
    }

    fn tentative_matrix(
        &mut self,
        DistributedTentative { t, owners }: &DistributedTentative,
        purpose: Purpose,
    ) -> Result<(DistributedPattern, DistributedMatrix<K>)> {
        let (pattern, values) = t.to_local_with(&self.ranks, owners)?;
        let mut matrix = self.matrix(&pattern, purpose)?;
        self.own.write(&mut matrix.local.values, 0, &values).map(|()| (pattern, matrix))
    }

    fn full_pattern(&mut self, a: &DistributedPattern) -> Result<DistributedPattern> {
        DistributedPattern::full(&self.ranks, &a.rows)
    }

    fn symbolic_transpose(
        &mut self,
        p: &DistributedPattern,
    ) -> Result<(DistributedPattern, TransposePlan<K>)> {
        let (r, transposition) = p.transpose(&self.ranks)?;
        let (import, sources) =
            (Import::new(&self.own, transposition.values)?, self.own.upload(&transposition.sources)?);
        Ok((r, TransposePlan { extended: import.room(&self.own, p.local.nnz())?, import, sources }))
    }

    fn numeric_transpose(
        &mut self,
        TransposePlan { import, extended, sources }: &mut TransposePlan<K>,
        p: &DistributedMatrix<K>,
        r: &mut DistributedMatrix<K>,
    ) -> Result<()> {
        import.extend(&mut self.own, &self.ranks, &p.local.values, extended.as_mut())?;
        let values = extended.as_ref().unwrap_or(&p.local.values);
        self.own.gather(sources, values, (K::length(values), 0), &mut r.local.values)
    }

    fn symbolic_product(
        &mut self,
        [a, b]: [&DistributedPattern; 2],
        wanted: Option<&DistributedPattern>,
    ) -> Result<(DistributedPattern, ProductPlan<K>)> {
        let (product, right) = a.times(&self.ranks, b, wanted.map(|wanted| &*wanted.local))?;
        let extended = right.extended.map(|pattern| self.own.place(&pattern)).transpose()?;
        let extended = extended.map(|pattern| self.own.sparse(&pattern, None)).transpose()?;
        Ok((product, ProductPlan { import: Import::new(&self.own, right.values)?, extended }))
    }

    fn numeric_product(
        &mut self,
        ProductPlan { import, extended }: &mut ProductPlan<K>,
        [a, b]: [&DistributedMatrix<K>; 2],
        product: &mut DistributedMatrix<K>,
    ) -> Result<()> {
        import.extend(
            &mut self.own,
            &self.ranks,
            &b.local.values,
            extended.as_mut().map(|b| &mut b.values),
        )?;
        self.own.multiply_matrices(&a.local, extended.as_ref().unwrap_or(&b.local), &mut product.local)
    }
}
