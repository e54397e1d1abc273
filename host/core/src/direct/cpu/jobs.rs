//! The tree cut into jobs for threads: whole subtrees below, and single fronts above. No result depends on the cut.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;
use crate::direct::front::Family;
use crate::direct::problem::Problem;
use crate::matrix::Scalar;

/// The least job that repays a thread, in operations.
const LEAST_JOB: f64 = 4e6;
const JOBS_A_THREAD: f64 = 16.0;

#[derive(Default)]
pub(super) struct Job {
    /// Children first.
    pub fronts: Vec<u32>,
    /// As in the summary.
    pub level: usize,
    parent: Option<usize>,
    children: Vec<usize>,
}

pub(super) struct Jobs {
    pub jobs: Vec<Job>,
    /// For each front, its job and its place there.
    pub homes: Vec<[u32; 2]>,
    /// For each stage, its jobs with no children, and those with no parent.
    stages: Vec<[Vec<usize>; 2]>,
}

impl Jobs {
    pub fn new<T: Scalar>(problem: &Problem<T>, family: &Family) -> Self {
        let (tree, count) = (&problem.tree, problem.tree.parent.len());
        let work = family.subtree_work(tree, problem.kind);
        let total: f64 = (0..count).filter(|&f| tree.parent[f].is_none()).map(|f| work[f]).sum();
        let most = (total / JOBS_A_THREAD / rayon::current_num_threads() as f64).max(LEAST_JOB);

        // From the roots down. Small subtrees with one parent, or of one stage, share a job until it is full.
        let (mut jobs, mut homes) = (Vec::<Job>::new(), vec![[0; 2]; count]);
        let (mut open, mut stages) = (
            HashMap::new(),
            vec![[Vec::new(), Vec::new()]; problem.stages.as_ref().map_or(1, |stages| stages.count)],
        );
        let mut is_subtrees = Vec::new();
        for f in (0..count).rev() {
            let (parent, stage) =
                (tree.parent[f].map(|parent| parent as usize), problem.stage(tree.first[f], false));
            let above = parent.map(|parent| homes[parent][0] as usize);
            let job = match parent {
                Some(parent) if work[parent] <= most => homes[parent][0] as usize,
                _ => {
                    let (job, load) = open.entry((parent, stage)).or_insert((0, f64::INFINITY));
                    if *load + work[f] > most {
                        (*job, *load) = (jobs.len(), 0.0);
                        above.map_or(&mut stages[stage][1], |above| &mut jobs[above].children).push(*job);
                        jobs.push(Job {
                            parent: above,
                            level: above.map_or(0, |above| jobs[above].level + 1),
                            ..Job::default()
                        });
                        is_subtrees.push(work[f] <= most);
                    }
                    *load += work[f];
                    *job
                }
            };
            homes[f][0] = job as u32;
            jobs[job].fronts.push(f as u32);
        }
        let bottom = jobs
            .iter()
            .zip(&is_subtrees)
            .filter(|(_, is)| !**is)
            .map(|(job, _)| job.level + 1)
            .max()
            .unwrap_or(0);
        for (number, job) in jobs.iter_mut().enumerate() {
            job.fronts.reverse();
            job.fronts.iter().zip(0..).for_each(|(&f, place)| homes[f as usize][1] = place);
            job.level = if is_subtrees[number] { bottom } else { job.level };
            if job.children.is_empty() {
                stages[problem.stage(tree.first[job.fronts[0] as usize], false)][0].push(number);
            }
        }
        Self { jobs, homes, stages }
    }

    pub fn stages(&self) -> usize {
        self.stages.len()
    }

    /// A count for each job, for [`Jobs::upward`].
    pub fn counts(&self) -> Vec<AtomicUsize> {
        self.jobs.iter().map(|job| AtomicUsize::new(job.children.len())).collect()
    }

    /// Does each job of these stages after its children, until one fails.
    pub fn upward<E: Send + Sync>(
        &self,
        stages: std::ops::Range<usize>,
        counts: &[AtomicUsize],
        work: impl Fn(usize) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let failure = OnceLock::new();
        let next = |job: usize| {
            failure.get().is_none().then(|| work(job))?.map_err(|error| failure.set(error)).ok()?;
            self.jobs[job].parent.filter(|&parent| counts[parent].fetch_sub(1, Ordering::AcqRel) == 1)
        };
        match &self.stages[stages] {
            [[leaves, _]] if leaves.len() == 1 => {
                std::iter::successors(Some(leaves[0]), |&job| next(job)).for_each(drop)
            }
            stages => rayon::scope(|scope| {
                stages.iter().flat_map(|stage| &stage[0]).for_each(|&leaf| climb(scope, leaf, &next))
            }),
        }
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Does each job of a stage after its parent.
    pub fn downward(&self, stage: usize, work: impl Fn(usize) + Sync) {
        match self.stages[stage][1][..] {
            [job] if self.jobs[job].children.is_empty() => work(job),
            ref roots => {
                rayon::scope(|scope| roots.iter().for_each(|&root| self.descend(scope, root, &work)))
            }
        }
    }

    fn descend<'a>(&'a self, scope: &rayon::Scope<'a>, job: usize, work: &'a (impl Fn(usize) + Sync)) {
        scope.spawn(move |scope| {
            work(job);
            self.jobs[job].children.iter().for_each(|&child| self.descend(scope, child, work));
        });
    }
}

/// Each job is a task of its own. A thread that waits within a large front takes up other tasks, and holds that front up
/// for as long as one lasts.
fn climb<'a>(scope: &rayon::Scope<'a>, job: usize, next: &'a (impl Fn(usize) -> Option<usize> + Sync)) {
    scope.spawn(move |scope| next(job).into_iter().for_each(|parent| climb(scope, parent, next)));
}
