//! Approximate minimum degree on a whole graph.
//!
//! An eliminated vertex becomes an *element*, which stands for the clique among its *variables*. Variables that come to
//! have the same neighbours merge.
//!
//! Amestoy, Davis and Duff (1996), "An approximate minimum degree ordering algorithm", SIAM J. Matrix Anal. Appl. 17.

use super::graph::Graph;

/// It gives up after reading the graph's lists so many times over, as it would among many hubs.
const MOST_READINGS: usize = 200;

/// An order for all of `graph`, unless that takes too long.
pub fn order(graph: &Graph) -> Option<Vec<u32>> {
    let mut quotient = QuotientGraph::new(graph);
    let effort = MOST_READINGS * quotient.pool.len();
    let mut order = Vec::with_capacity(graph.len());
    while let Some(pivot) = quotient.queue.pop() {
        quotient.eliminate(pivot as usize);
        let next = |&v: &u32| Some(quotient.ring[v as usize]).filter(|&next| next != pivot);
        order.extend(std::iter::successors(Some(pivot), next));
        if quotient.reads > effort {
            return None;
        }
    }
    Some(order)
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// Its list in the pool. A variable's has its `elements` first, and then variables.
    start: usize,
    length: u32,
    elements: u32,
    /// The rows of a variable; zero once it is eliminated or merged.
    weight: u32,
    /// The rows that a variable is joined to, at most, or those of an element; zero once that is absorbed.
    degree: u32,
    /// The step at which it was last met, and then the rows of an element outside that step's.
    met: u32,
    outside: u32,
}

impl Node {
    fn list(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.length as usize
    }
}

struct QuotientGraph {
    nodes: Vec<Node>,
    /// The variables' lists, which never grow, and then the elements'.
    pool: Vec<u32>,
    /// Links the vertices that are eliminated together.
    ring: Vec<u32>,
    queue: DegreeLists,
    rows_left: u32,
    step: u32,
    reads: usize,
    /// The new element's variables, each below a hash of its list.
    hashed: Vec<u64>,
    /// Marks one list while others are compared with it.
    is_listed: Vec<bool>,
}

impl QuotientGraph {
    fn new(graph: &Graph) -> Self {
        let (count, rows_left) = (graph.len(), graph.weights.iter().sum());
        let (mut pool, mut queue) = (Vec::new(), DegreeLists::new(count, rows_left));
        let node = |v: usize| {
            let (start, degree) = (pool.len(), graph.weight_of(graph.neighbours(v)) as u32);
            pool.extend(graph.neighbours(v));
            queue.insert(v, degree);
            Node {
                start,
                length: graph.degree(v) as u32,
                weight: graph.weights[v],
                degree,
                ..Node::default()
            }
        };
        let (nodes, ring) = ((0..count).map(node).collect(), (0..count as u32).collect());
        let is_listed = vec![false; count];
        Self { nodes, pool, ring, queue, rows_left, step: 0, reads: 0, hashed: Vec::new(), is_listed }
    }

    fn eliminate(&mut self, pivot: usize) {
        self.step += 1;
        self.form_element(pivot);
        let variables = self.nodes[pivot].list();
        variables.clone().for_each(|at| self.measure_elements(self.pool[at] as usize));
        self.hashed.clear();
        variables.clone().for_each(|at| self.update(self.pool[at] as usize, pivot));
        self.merge_indistinguishable();

        let (rows, mut end) = (self.nodes[pivot].degree, variables.start);
        for at in variables.clone() {
            let v = self.pool[at];
            let node = &mut self.nodes[v as usize];
            if node.weight > 0 {
                node.degree = (node.degree + rows).min(self.rows_left) - node.weight;
                self.queue.insert(v as usize, node.degree);
                (self.pool[end], end) = (v, end + 1);
            }
        }
        self.pool.truncate(end);
        self.nodes[pivot].length = (end - variables.start) as u32;
    }

    /// Lists the variables that `pivot` reaches, and absorbs the elements through which it does.
    fn form_element(&mut self, pivot: usize) {
        let Self { nodes, pool, queue, step, .. } = self;
        let (old, start, mut rows) = (nodes[pivot], pool.len(), 0);
        nodes[pivot].weight = 0;
        for at in old.list() {
            let mut reached = at..at + 1;
            if at < old.start + old.elements as usize {
                let element = &mut nodes[pool[at] as usize];
                reached = element.list();
                (element.degree, element.length) = (0, 0);
            }
            for at in reached {
                let v = pool[at];
                let node = &mut nodes[v as usize];
                if node.weight > 0 && node.met != *step {
                    (node.met, rows) = (*step, rows + node.weight);
                    queue.remove(v as usize);
                    pool.push(v);
                }
            }
        }
        nodes[pivot] = Node { start, length: (pool.len() - start) as u32, degree: rows, ..Node::default() };
        self.rows_left -= old.weight;
    }

    /// Takes `v` from the rows that each of its elements has outside the new one.
    fn measure_elements(&mut self, v: usize) {
        let Node { start, elements, weight, .. } = self.nodes[v];
        for &e in &self.pool[start..start + elements as usize] {
            let element = &mut self.nodes[e as usize];
            let rows = if element.met == self.step { element.outside } else { element.degree };
            (element.met, element.outside) = (self.step, rows.saturating_sub(weight));
        }
    }

    /// Prunes the list of `v`, adds `pivot` to it, and bounds its degree outside the new element.
    fn update(&mut self, v: usize, pivot: usize) {
        let Self { nodes, pool, step, .. } = self;
        let old = nodes[v];
        let list = &mut pool[old.list()];
        let (mut length, mut degree, mut hash) = (0, 0u64, 0u32);
        for at in 0..old.elements as usize {
            let (e, element) = (list[at], &mut nodes[list[at] as usize]);
            if element.outside == 0 {
                element.degree = 0;
            } else {
                (list[length], length) = (e, length + 1);
                (degree, hash) = (degree + u64::from(element.outside), hash.wrapping_add(e));
            }
        }
        let elements = length;
        for at in old.elements as usize..list.len() {
            let (u, other) = (list[at], &nodes[list[at] as usize]);
            if other.weight > 0 && other.met != *step {
                (list[length], length) = (u, length + 1);
                (degree, hash) = (degree + u64::from(other.weight), hash.wrapping_add(u));
            }
        }
        self.reads += list.len();
        if length == 0 {
            // It has no neighbour that the pivot lacks, and goes with it.
            (nodes[v].weight, nodes[pivot].degree) = (0, nodes[pivot].degree - old.weight);
            self.rows_left -= old.weight;
            self.ring.swap(v, pivot);
            return;
        }
        // There is room: the list has lost the pivot, or an element that it absorbed.
        (list[length], list[elements]) = (list[elements], pivot as u32);
        let degree = degree.min(old.degree.into()) as u32;
        nodes[v] = Node { length: length as u32 + 1, elements: elements as u32 + 1, degree, ..old };
        self.hashed.push(u64::from(hash) << 32 | v as u64);
    }

    fn merge_indistinguishable(&mut self) {
        let Self { nodes, pool, hashed, is_listed, ring, .. } = self;
        hashed.sort_unstable();
        for mut alike in hashed.chunk_by(|a, b| a >> 32 == b >> 32) {
            while let [first, others @ ..] = alike
                && !others.is_empty()
            {
                alike = others;
                let v = *first as u32 as usize;
                if nodes[v].weight == 0 {
                    continue;
                }
                let list = &pool[nodes[v].list()];
                list.iter().for_each(|&x| is_listed[x as usize] = true);
                for u in others.iter().map(|&key| key as u32 as usize) {
                    let other = &pool[nodes[u].list()];
                    if nodes[u].weight > 0
                        && other.len() == list.len()
                        && other.iter().all(|&x| is_listed[x as usize])
                    {
                        nodes[v].weight += std::mem::take(&mut nodes[u].weight);
                        ring.swap(u, v);
                    }
                }
                list.iter().for_each(|&x| is_listed[x as usize] = false);
                self.reads += list.len() + others.len();
            }
        }
    }
}

/// Variables by least degree and, among equals, the longest unchanged, which spreads the pivots and keeps the tree low.
///
/// Each degree has a circular list, whose head follows the variables in `links`.
struct DegreeLists {
    /// The previous and the next.
    links: Vec<[u32; 2]>,
    variables: usize,
    lowest_head: usize,
}

impl DegreeLists {
    fn new(variables: usize, rows: u32) -> Self {
        let links = (0..variables as u32 + rows).map(|k| [k; 2]).collect();
        Self { links, variables, lowest_head: variables }
    }

    fn insert(&mut self, v: usize, degree: u32) {
        let head = self.variables + degree as usize;
        let last = std::mem::replace(&mut self.links[head][0], v as u32);
        (self.links[v], self.links[last as usize][1]) = ([last, head as u32], v as u32);
        self.lowest_head = self.lowest_head.min(head);
    }

    fn remove(&mut self, v: usize) {
        let [previous, next] = self.links[v];
        (self.links[previous as usize][1], self.links[next as usize][0]) = (next, previous);
    }

    fn pop(&mut self) -> Option<u32> {
        self.lowest_head = (self.lowest_head..self.links.len()).find(|&k| self.links[k][1] as usize != k)?;
        let v = self.links[self.lowest_head][1];
        self.remove(v as usize);
        Some(v)
    }
}
