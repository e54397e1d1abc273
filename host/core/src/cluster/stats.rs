//! An ensemble across ranks: each reduces its own runs, and the moments merge in a fixed order.

use super::Ranks;
use super::partition::Partition;
use crate::ensemble::{Collector, Ensemble, Job, RunSnapshot, TableRecord};
use crate::ranks::{decode, encode};
use crate::stats::Wanted;
use crate::{Error, Result};

/// The ranks that merge into one at each level of the tree. Each level adds to the error of quantile sketches.
const FAN_IN: usize = 16;

/// The runs, with only this rank's to be read. A group of the design stays on one rank.
pub fn own_runs(ranks: &Ranks, job: &Job, mut snapshots: Vec<RunSnapshot>) -> Vec<RunSnapshot> {
    let leaders = job.leaders(&snapshots);
    let distinct: Vec<_> = (0..leaders.len()).filter(|&run| leaders[run] == run).collect();
    let own = &distinct[Partition::by_shares(distinct.len(), &vec![1.0; ranks.size()]).of(ranks.rank())];
    snapshots
        .iter_mut()
        .zip(leaders)
        .for_each(|(snapshot, leader)| snapshot.is_own = own.binary_search(&leader).is_ok());
    snapshots
}

/// Counts each rank's [`own_runs`], and gives the whole ensemble on rank 0.
pub fn reduce(
    ranks: &Ranks,
    mut collector: Collector,
    snapshots: &[RunSnapshot],
) -> Result<Option<Ensemble>> {
    collector.offer(snapshots)?;
    // All began with the rows of the same run. Where a rank has found more, the others' runs are cut short.
    let longer: Vec<Vec<TableRecord>> = ranks.all_records(&collector.tables().cloned().collect())?;
    let mut has_restarted = false;
    for table in longer.into_iter().flatten() {
        has_restarted |= collector.lengthen(table, snapshots)?;
    }
    if has_restarted {
        collector.offer(snapshots)?;
    }

    let job = collector.job();
    let mut ensemble = collector.finish_part(snapshots, Wanted::SKETCH, false)?;
    // The lower ranks' runs always come first.
    for step in (0..).map(|level| FAN_IN.pow(level)).take_while(|&step| step < ranks.size()) {
        if let offset @ 1.. = ranks.rank() % (step * FAN_IN) {
            return send(ranks, ranks.rank() - offset, &ensemble).map(|()| None);
        }
        for other in (1..FAN_IN).map(|turn| ranks.rank() + turn * step).filter(|&other| other < ranks.size())
        {
            ensemble.absorb(receive(ranks, other)?, "another rank")?;
        }
    }
    job.accept(&ensemble.record)?;
    ensemble.read_quantiles();
    Ok(Some(ensemble))
}

fn send(ranks: &Ranks, to: usize, ensemble: &Ensemble) -> Result<()> {
    let (header, arrays) = ensemble.take_apart();
    ranks.send(to, &encode(&header))?;
    arrays.into_iter().try_for_each(|array| ranks.send(to, array))
}

fn receive(ranks: &Ranks, from: usize) -> Result<Ensemble> {
    let ensemble = Ensemble::put_together(decode(&ranks.receive(from)?)?, |_| {
        ranks.receive(from).map_err(std::io::Error::other)
    });
    ensemble.map_err(|cause| {
        Error::Machine(format!("the statistics of rank {from} did not arrive whole: {cause}"))
    })
}
