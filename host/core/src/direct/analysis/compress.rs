//! From a matrix to an undirected graph whose vertices are sets of rows that stay together.
//!
//! Ashcraft (1995), "Compressed graphs and the minimum degree algorithm", SIAM J. Sci. Comput. 16.

use rayon::prelude::*;

use super::graph::{Graph, Groups, scramble};

/// A square pattern in compressed rows, each ascending.
#[derive(Clone, Copy)]
pub struct Pattern<'a> {
    pub offsets: &'a [u32],
    pub columns: &'a [u32],
}

impl<'a> Pattern<'a> {
    pub fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    pub fn row(self, i: usize) -> &'a [u32] {
        &self.columns[self.offsets[i] as usize..self.offsets[i + 1] as usize]
    }
}

/// The graph of A + Aᵀ with a vertex for each row.
pub fn uncompressed(pattern: Pattern) -> (Graph, Groups) {
    let rows = Groups::by_number((0..pattern.rows() as u32).collect(), pattern.rows());
    (symmetrised(quotient(&rows, &|i| pattern.row(i), 1)), rows)
}

/// The graph of A + Aᵀ with ascending lists, and the rows behind each vertex, partners side by side.
///
/// The last `kept` rows are the last vertices, one each.
pub fn compress(pattern: Pattern, partners: Option<&[u32]>, kept: usize) -> (Graph, Groups) {
    let row = |i: usize| pattern.row(i);
    let (graph, pairs) = if let Some(partners) = partners {
        let eliminated = (pattern.rows() - kept) as u32;
        let leader = |(&j, i): (&u32, u32)| if i < eliminated { j.min(i) } else { i };
        let pairs = Groups::by_leader(&Vec::from_iter(partners.iter().zip(0..).map(leader)));
        (symmetrised(quotient(&pairs, &row, 2)), pairs)
    } else if is_plainly_unsymmetric(pattern) {
        uncompressed(pattern)
    } else {
        let twins = twins(pattern.rows(), kept, &row);
        let graph = quotient(&twins, &row, 1);
        if is_symmetric(graph.len(), |v| graph.neighbours(v)) {
            return (graph, twins);
        }
        // Equal rows of an unsymmetric pattern may have different columns.
        uncompressed(pattern)
    };
    let list = |v: usize| graph.neighbours(v);
    let twins = twins(graph.len(), kept, &list);
    let mut graph = quotient(&twins, &list, 1);

    let mut offsets = vec![0];
    let mut members = Vec::with_capacity(pattern.rows());
    for (vertex, weight) in graph.weights.iter_mut().enumerate() {
        members.extend(twins.members(vertex).iter().flat_map(|&pair| pairs.members(pair as usize)));
        *weight = members.len() as u32 - offsets[vertex];
        offsets.push(members.len() as u32);
    }
    let group_of = pairs.group_of.iter().map(|&pair| twins.group_of[pair as usize]).collect();
    (graph, Groups { group_of, offsets, members })
}

/// Whether a few rows show it.
fn is_plainly_unsymmetric(pattern: Pattern) -> bool {
    let lacks_mirror = |i: usize| {
        pattern.row(i).iter().any(|&j| pattern.row(j as usize).binary_search(&(i as u32)).is_err())
    };
    (0..pattern.rows()).step_by(pattern.rows() / 64 + 1).any(lacks_mirror)
}

type Lists<'a> = dyn Fn(usize) -> &'a [u32] + Sync + 'a;

/// Groups the vertices whose lists are equal once each is counted as its own neighbour, except the last `kept`.
fn twins<'a>(count: usize, kept: usize, list: &Lists<'a>) -> Groups {
    let hash = |v: usize| {
        let others = list(v).iter().filter(|&&u| u as usize != v);
        others.fold(scramble(v as u64), |sum, &u| sum.wrapping_add(scramble(u.into())))
    };
    let hashes: Vec<u64> = (0..count).into_par_iter().map(hash).collect();
    let are_twins = |u: u32, v: u32| {
        let (of_u, of_v) = (list(u as usize), list(v as usize));
        let is_third = |&&w: &&u32| w != u && w != v;
        of_u == of_v || of_u.contains(&v) && of_u.iter().filter(is_third).eq(of_v.iter().filter(is_third))
    };
    // Twins are neighbours, so the first of them is in each one's list.
    let leader = |v: u32| {
        let mut earlier =
            list(v as usize).iter().copied().take_while(|&u| u < v && (v as usize) < count - kept);
        earlier.find(|&u| hashes[u as usize] == hashes[v as usize] && are_twins(u, v)).unwrap_or(v)
    };
    Groups::by_leader(&(0..count as u32).into_par_iter().map(leader).collect::<Vec<_>>())
}

/// The directed graph among `groups`, read from the lists of the first `speakers` members of each.
fn quotient<'a>(groups: &Groups, list: &Lists<'a>, speakers: usize) -> Graph {
    let lists = |group: usize| groups.members(group).iter().take(speakers).map(|&v| list(v as usize));
    Graph::build(
        groups.offsets.windows(2).map(|ends| ends[1] - ends[0]).collect(),
        false,
        |group| lists(group).map(<[u32]>::len).sum(),
        Vec::new,
        |found, group, room| {
            found.clear();
            lists(group).for_each(|list| found.extend(list.iter().map(|&v| groups.group_of[v as usize])));
            found.dedup();
            found.sort_unstable();
            found.dedup();
            found.retain(|&other| other as usize != group);
            room.neighbours[..found.len()].copy_from_slice(found);
            found.len()
        },
    )
}

/// Whether `count` ascending lists hold the reverse of each edge.
pub fn is_symmetric<'a>(count: usize, list: impl Fn(usize) -> &'a [u32] + Sync) -> bool {
    // If each edge to a later vertex has its reverse, and as many lead to earlier ones, there are no others.
    let surplus = |v: usize| {
        let (earlier, rest) = list(v).split_at(list(v).partition_point(|&u| (u as usize) < v));
        let later = rest.strip_prefix(&[v as u32]).unwrap_or(rest);
        let is_mirrored = later.iter().all(|&u| list(u as usize).binary_search(&(v as u32)).is_ok());
        is_mirrored.then_some(earlier.len() as isize - later.len() as isize)
    };
    (0..count).into_par_iter().with_min_len(512).map(surplus).sum::<Option<isize>>() == Some(0)
}

/// Adds the reverse of each edge that lacks one.
fn symmetrised(graph: Graph) -> Graph {
    if is_symmetric(graph.len(), |v| graph.neighbours(v)) {
        return graph;
    }
    let lacking = |v: u32| {
        let graph = &graph;
        let is_one_way = move |&&u: &&u32| graph.neighbours(u as usize).binary_search(&v).is_err();
        graph.neighbours(v as usize).iter().filter(is_one_way).map(move |&u| (u, v))
    };
    let (ends, starts): (Vec<u32>, Vec<u32>) =
        (0..graph.len() as u32).into_par_iter().flat_map_iter(lacking).unzip();
    let added = Groups::by_number(ends, graph.len());
    Graph::build(
        graph.weights.clone(),
        false,
        |v| graph.degree(v) + added.members(v).len(),
        || (),
        |(), v, room| {
            let all =
                graph.neighbours(v).iter().chain(added.members(v).iter().map(|&edge| &starts[edge as usize]));
            let length = all.zip(room.neighbours.iter_mut()).map(|(&u, slot)| *slot = u).count();
            room.neighbours[..length].sort_unstable();
            length
        },
    )
}
