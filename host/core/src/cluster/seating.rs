//! Which ranks form a group, who leads it, and on which device.

use std::env;

use serde::{Deserialize, Serialize};

use super::Ranks;
use super::balance::Nominal;
use super::team::Team;
use crate::gpu::{Placement, Workload};
use crate::{Backend, Gpu, Result, process};

/// How the rows are shared out among the groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Balance {
    /// By [`static_shares`](super::static_shares). Every run gives the same bits.
    #[default]
    Static,
    Equal,
    /// By measured times, starting from the static shares. The last bits can differ between runs.
    Dynamic,
}

/// How ranks form groups. The default is one for each GPU of a node, or one for a node with none.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// A node's groups take its GPUs in turn, from this one on.
    pub placement: Placement,
    /// The groups on each node, or 0 for the default.
    pub groups: usize,
    /// The same on all ranks.
    pub balance: Balance,
    /// What tells nodes apart, if not their host names.
    pub node: Option<String>,
}

/// What a rank tells the others on its node.
#[derive(Serialize, Deserialize)]
struct Seat {
    /// Only ranks that agree in this share a group: the GPUs that they may see, and what they ask for.
    kind: (Option<String>, Placement, usize),
    cores: Vec<usize>,
    threads: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub leader: usize,
    pub nominal: Nominal,
    pub device: String,
    /// The same with the cause, if a GPU has failed.
    pub description: String,
}

pub struct Seating {
    /// For each rank.
    pub leader_of: Vec<usize>,
    node_of: Vec<u64>,
    /// By their leaders' ranks.
    pub groups: Vec<Group>,
    /// This rank's, if it leads.
    pub backend: Option<Backend>,
    pub is_large: bool,
}

/// Which of so many `groups` the rank at `place` among `ranks` joins.
fn group_at(place: usize, ranks: usize, groups: usize) -> usize {
    place * groups.min(ranks) / ranks
}

impl Seating {
    /// `is_large` says whether the problem repays a GPU.
    pub fn new(ranks: &Ranks, team: &mut Team, grouping: &Grouping, is_large: bool) -> Result<Self> {
        let Grouping { placement, groups, node, .. } = grouping;
        let node = node.clone().unwrap_or_else(process::host_name);
        let node_of = team.everyone(Ok(twox_hash::XxHash3_128::oneshot(node.as_bytes()) as u64))?;
        let on_node =
            Vec::from_iter((0..ranks.size()).filter(|&rank| node_of[rank] == node_of[ranks.rank()]));
        let node = ranks.subset(on_node.clone());
        let seats = node.all_records(&Seat {
            kind: (env::var("CUDA_VISIBLE_DEVICES").ok(), *placement, *groups),
            cores: process::own_cores(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
        })?;
        let own = node.rank();
        let alike = Vec::from_iter((0..seats.len()).filter(|&seat| seats[seat].kind == seats[own].kind));

        // Starting the driver takes long, so one rank counts for all.
        let counts = alike[0] == own && placement.wants_gpu(is_large);
        let cards =
            counts.then(Gpu::count).and_then(Result::ok).unwrap_or(0).saturating_sub(placement.device);
        let cards = team.everyone(Ok(cards as usize))?[on_node[alike[0]]].max(1);
        let groups = if *groups == 0 { cards } else { *groups };
        let group_of =
            |seat: usize| group_at(alike.partition_point(|&other| other < seat), alike.len(), groups);
        let members = Vec::from_iter(alike.iter().copied().filter(|&seat| group_of(seat) == group_of(own)));

        let is_leader = members[0] == own;
        let planned = plan_threads(&seats, if is_leader { &members } else { std::slice::from_ref(&own) });
        let open = || {
            let placement =
                Placement { device: placement.device + (group_of(own) % cards) as u32, ..*placement };
            let (backend, description) = placement.open(Workload::Iterative, is_large)?;
            let (nominal, device) = (Nominal::of(&backend), backend.description());
            Ok((backend, Group { leader: ranks.rank(), nominal, device, description }))
        };
        let mut backend = None;
        let own = planned.and_then(|()| is_leader.then(open).transpose()).map(|opened| {
            let group;
            (backend, group) = opened.unzip();
            (on_node[members[0]], group)
        });
        let (leader_of, groups): (_, Vec<_>) = team.everyone(own)?.into_iter().unzip();
        Ok(Self { leader_of, node_of, groups: groups.into_iter().flatten().collect(), backend, is_large })
    }

    pub fn share_a_node(&self, a: usize, b: usize) -> bool {
        self.node_of[a] == self.node_of[b]
    }
}

/// Takes the cores of these `members`, wherever a launcher has bound them, and leaves other ranks their part of any that they share.
fn plan_threads(seats: &[Seat], members: &[usize]) -> Result<()> {
    let members = || members.iter().map(|&member| &seats[member]);
    let part =
        |own: &Seat| own.threads as f64 / seats.iter().filter(|seat| seat.cores == own.cores).count() as f64;
    let cores = members().flat_map(|seat| seat.cores.clone()).collect();
    process::plan_threads((members().map(part).sum::<f64>().round() as usize).max(1), cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_ranks_form_groups_of_nearly_one_size() {
        let groups = |ranks, groups| Vec::from_iter((0..ranks).map(|place| group_at(place, ranks, groups)));
        assert_eq!(groups(7, 3), [0, 0, 0, 1, 1, 2, 2]);
        assert_eq!(groups(2, 8), [0, 1]);
    }
}
