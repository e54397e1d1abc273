//! An ensemble across ranks: each reduces its own runs, and the moments merge in a fixed order.

use std::cmp::Reverse;

use super::Ranks;
use super::partition::Cuts;
use super::ranks::{decode, encode};
use crate::Result;
use crate::ensemble::{Collector, Ensemble, Job, Record, Sighting, TableRecord};
use crate::stats::{Moments, Tally};

/// This rank's runs. A Saltelli group stays on one rank.
pub fn own_runs(ranks: &Ranks, job: &Job, sightings: Vec<Sighting>) -> Vec<Sighting> {
    let group_of = |(place, sighting)| job.group_of(sighting).unwrap_or(place);
    let groups: Vec<usize> = sightings.iter().enumerate().map(group_of).collect();
    let mut distinct = groups.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let own = &distinct[Cuts::by_shares(distinct.len(), &vec![1.0; ranks.size()]).of(ranks.rank())];
    let runs = sightings.into_iter().zip(groups);
    runs.filter(|(_, group)| own.binary_search(group).is_ok()).map(|(sighting, _)| sighting).collect()
}

/// Counts each rank's [`own_runs`], and gives the whole ensemble on rank 0.
pub fn reduce(ranks: &Ranks, mut collector: Collector, sightings: &[Sighting]) -> Result<Option<Ensemble>> {
    collector.offer(sightings)?;
    // A rank has taken its tables from its own runs. All now follow the first rank whose tables fit the most runs.
    let all: Vec<(Vec<TableRecord>, String, usize)> = ranks.all_records(&collector.tables_and_count())?;
    let votes = |tables: &[TableRecord]| -> usize {
        all.iter().filter(|(other, ..)| fit(tables, other)).map(|(.., runs)| runs).sum()
    };
    let candidates = all.iter().filter(|(.., runs)| *runs > 0);
    if let Some((tables, source, _)) = candidates.min_by_key(|(tables, ..)| Reverse(votes(tables)))
        && *tables != all[ranks.rank()].0
    {
        collector.impose(tables.clone(), source.clone())?;
        collector.offer(sightings)?;
    }

    let mut ensemble = collector.finish_part(sightings)?;
    // A binary tree, in which the lower ranks' runs always come first.
    for step in (0..ranks.size().next_power_of_two().ilog2()).map(|level| 1 << level) {
        if ranks.rank() & step != 0 {
            return send(ranks, ranks.rank() - step, &ensemble).map(|()| None);
        }
        if ranks.rank() + step < ranks.size() {
            append(&mut ensemble, receive(ranks, ranks.rank() + step)?)?;
        }
    }
    ensemble.unless_empty().map(Some)
}

/// Whether a run with the one set of tables can be counted in the other.
fn fit(ours: &[TableRecord], theirs: &[TableRecord]) -> bool {
    let fits =
        |(a, b): (&TableRecord, &TableRecord)| a.name == b.name && a.layout.columns_in(&b.layout, "").is_ok();
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(fits)
}

fn send(ranks: &Ranks, to: usize, Ensemble { record, moments }: &Ensemble) -> Result<()> {
    let tallies: Vec<_> = moments.iter().map(|moments| moments.parts().0).collect();
    ranks.send(to, &encode(&(record, tallies)))?;
    moments.iter().try_for_each(|moments| ranks.send(to, moments.parts().1))
}

fn receive(ranks: &Ranks, from: usize) -> Result<Ensemble> {
    let (record, tallies): (Record, Vec<Tally>) = decode(&ranks.receive(from)?)?;
    let moments = tallies.into_iter().map(|tally| Moments::from_parts(tally, ranks.receive(from)?));
    Ok(Ensemble { record, moments: moments.collect::<Result<_>>()? })
}

fn append(ensemble: &mut Ensemble, Ensemble { mut record, moments }: Ensemble) -> Result<()> {
    if ensemble.record.members.is_empty() {
        (ensemble.record.tables, ensemble.moments) = (record.tables, moments);
    } else {
        ensemble.moments.iter_mut().zip(&moments).try_for_each(|(ours, theirs)| ours.merge(theirs))?;
    }
    ensemble.record.members.append(&mut record.members);
    ensemble.record.left_out.append(&mut record.left_out);
    Ok(())
}
