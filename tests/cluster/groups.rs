//! A program with a rank on every core, whose ranks form groups.

use std::ops::Range;

use hotloop::cluster::{Balance, GroupSolver, Grouping, Ranks};
use hotloop::gpu::{Placement, Preference};
use hotloop::iterative::Method::{BiCgStab, Pcg};
use hotloop::iterative::Preconditioner::Amg;
use hotloop::iterative::{self, Controls, Stop};
use hotloop::matrix::{Csr, Dense, Generator, LduPattern, LduValues};
use hotloop::{Backend, Error};
use hotloop_command::check::relative_difference;

use crate::on_ranks;
use crate::own_ranks::{at_step, own_range, rows_of};
use crate::solving::convection;

const TIGHT: Controls = Controls {
    norm: iterative::Norm::L2,
    tolerance: 1e-10,
    relative_tolerance: 0.0,
    min_iterations: 0,
    max_iterations: 200,
};

/// The ranks are dealt out to so many `nodes` in turn, so that a group's rows do not lie together.
fn grouping(ranks: &Ranks, nodes: usize, preference: Preference, balance: Balance) -> Grouping {
    let (placement, node) = (Placement { preference, device: 0 }, format!("node{}", ranks.rank() % nodes));
    Grouping { placement, groups: 0, balance, node: Some(node) }
}

/// Some rows of a matrix in OpenFOAM's storage. Each entry in another rank's column is given in two halves.
#[derive(Default)]
struct Mesh {
    addresses: [Vec<u32>; 4],
    values: [Vec<f64>; 4],
}

impl Mesh {
    fn new(a: &Csr, own: Range<usize>) -> Self {
        let mut mesh = Self::default();
        let Self { addresses: [owners, neighbours, rows, columns], values: [diag, upper, lower, interface] } =
            &mut mesh;
        for (i, (j, value)) in own.clone().flat_map(|i| a.entries(i).map(move |entry| (i, entry))) {
            if !own.contains(&j) {
                rows.extend([(i - own.start) as u32; 2]);
                columns.extend([j as u32; 2]);
                interface.extend([-value / 2.0; 2]);
            } else if i == j {
                diag.push(value);
            } else if i < j {
                owners.push((i - own.start) as u32);
                neighbours.push((j - own.start) as u32);
                upper.push(value);
                lower.push(a.get(j, i));
            }
        }
        mesh
    }

    fn pattern(&self) -> LduPattern<'_> {
        let [lower_addr, upper_addr, interface_rows, interface_columns] = &self.addresses;
        LduPattern { cells: self.values[0].len(), lower_addr, upper_addr, interface_rows, interface_columns }
    }

    fn values(&self) -> LduValues<'_> {
        let [diag, upper, lower, interface] = &self.values;
        LduValues { diag, upper, lower: Some(lower), interface }
    }
}

/// Two matrices, the second larger, with two sets of values each, against a single process. Gives the last shares.
fn follow_matrices(ranks: &Ranks, grouping: Grouping, side: usize, is_mesh: bool) -> Vec<f64> {
    let method = if is_mesh { BiCgStab } else { Pcg };
    let mut solver = GroupSolver::new(ranks, grouping, (method, Amg), 1).unwrap();
    for side in [side, side + 4] {
        let a = if is_mesh { convection(side) } else { Generator::TwoPhase(side).sparse().unwrap() };
        let (own, b) = (own_range(ranks, a.rows()), Vec::from_iter((0..a.rows()).map(|i| (i as f64).cos())));
        let mut serial = iterative::Solver::new(&Backend::Cpu, &a, method, Amg).unwrap();
        for step in 0..2 {
            let a = at_step(&a, step);
            let (rows, mesh) = (rows_of(&a, own.clone()), Mesh::new(&a, own.clone()));
            match (is_mesh, step) {
                (false, 0) => solver.set_matrix(&rows),
                (false, _) => solver.set_values(rows.values()),
                (true, 0) => solver
                    .set_ldu_pattern(&mesh.pattern())
                    .and_then(|()| solver.set_ldu_values(&mesh.values())),
                (true, _) => solver.set_ldu_values(&mesh.values()),
            }
            .unwrap();
            let (mut x, mut expected) = (b[own.clone()].to_vec(), b.clone());
            serial.set_values(a.values()).unwrap();
            let alone = serial.solve(&b, &mut expected, &TIGHT).unwrap();
            let outcome = solver.solve(&b[own.clone()], &mut x, &TIGHT).unwrap();
            assert_eq!((outcome.stop, outcome.setups), (Stop::Converged, u32::from(step == 0)));
            assert!((outcome.initial_residual / alone.initial_residual - 1.0).abs() < 1e-12);
            assert!(outcome.iterations <= alone.iterations * 3 / 2, "{outcome:?} for {alone:?}");
            assert!(relative_difference(&x, &expected[own.clone()]) < 1e-6);
        }
    }
    solver.shares().to_vec()
}

#[test]
fn each_node_forms_a_group_and_the_leaders_share_the_work() {
    for (size, nodes, is_mesh) in [(1, 1, true), (4, 1, false), (5, 2, true), (5, 3, false)] {
        on_ranks(size, |ranks| {
            let shares =
                follow_matrices(ranks, grouping(ranks, nodes, Preference::Cpu, Balance::Equal), 10, is_mesh);
            assert!(
                shares.len() == nodes && shares.iter().all(|share| share * nodes as f64 <= 1.1),
                "{shares:?}"
            );
        });
    }
}

#[test]
fn a_group_that_one_matrix_leaves_idle_works_on_the_next() {
    on_ranks(2, |ranks| {
        let equal = grouping(ranks, 2, Preference::Cpu, Balance::Equal);
        let mut solver = GroupSolver::new(ranks, equal, (Pcg, Amg), 1).unwrap();
        for side in [1, 6] {
            let a = Generator::Poisson(side).sparse().unwrap();
            let own = 0..a.rows() * ranks.rank();
            solver.set_matrix(&rows_of(&a, own.clone())).unwrap();
            let outcome = solver.solve(&vec![1.0; own.len()], &mut vec![0.0; own.len()], &TIGHT).unwrap();
            assert_eq!(outcome.stop, Stop::Converged);
        }
        assert!((solver.shares()[0] - 0.5).abs() < 0.01, "{:?}", solver.shares());
    });
}

#[test]
fn a_node_can_have_several_groups() {
    on_ranks(4, |ranks| {
        let two = Grouping { groups: 2, ..grouping(ranks, 1, Preference::Cpu, Balance::Dynamic) };
        assert_eq!(follow_matrices(ranks, two, 8, true).len(), 2);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn groups_share_a_card_or_stand_beside_it() {
    for (balance, others) in [Balance::Equal, Balance::Static]
        .into_iter()
        .flat_map(|b| [(b, Preference::Gpu), (b, Preference::Cpu)])
    {
        on_ranks(5, |ranks| {
            let preference = if ranks.rank() % 2 == 1 { Preference::Gpu } else { others };
            let shares = follow_matrices(
                ranks,
                grouping(ranks, 2, preference, balance),
                24,
                others == Preference::Gpu,
            );
            let working = shares.iter().filter(|&&share| share > 0.0).count();
            assert_eq!(working, if balance == Balance::Equal { 2 } else { 1 }, "{shares:?}");
        });
    }
}

#[test]
fn a_near_null_space_follows_the_rows() {
    // Scaling the unknowns hides the constant vector from multigrid, unless it is told.
    let (a, scale) =
        (Generator::Poisson(14).sparse().unwrap(), |i: usize| if i.is_multiple_of(3) { -1.0 } else { 1.0 });
    let entry = |i, (j, value): (usize, f64)| (j as u32, scale(i) * scale(j) * value);
    let a =
        Csr::from_rows(a.rows(), a.cols(), |i, row| row.extend(a.entries(i).map(|e| entry(i, e)))).unwrap();
    on_ranks(4, |ranks| {
        let (own, on_two) = (own_range(ranks, a.rows()), grouping(ranks, 2, Preference::Cpu, Balance::Equal));
        let mut solver = GroupSolver::new(ranks, on_two, (Pcg, Amg), own.len()).unwrap();
        solver.set_matrix(&rows_of(&a, own.clone())).unwrap();
        let b = Vec::from_iter(own.clone().map(scale));
        let before = solver.solve(&b, &mut vec![0.0; own.len()], &TIGHT).unwrap();
        solver.set_near_null_space(&Dense::from_column(b.clone())).unwrap();
        let after = solver.solve(&b, &mut vec![0.0; own.len()], &TIGHT).unwrap();
        assert!(
            after.stop == Stop::Converged && after.iterations < before.iterations,
            "{after:?} after {before:?}"
        );
    });
}

#[test]
fn a_fault_on_one_rank_reaches_all_and_leaves_the_solver_whole() {
    let a = Generator::Poisson(4).sparse().unwrap();
    let mut lopsided = a.clone();
    lopsided.values_mut()[a.span(63).start] *= 2.0;
    for nodes in [1, 2] {
        on_ranks(4, |ranks| {
            let (own, is_last) = (16 * ranks.rank()..16 * ranks.rank() + 16, ranks.rank() == 3);
            let new = |method| {
                GroupSolver::new(
                    ranks,
                    grouping(ranks, nodes, Preference::Cpu, Balance::Static),
                    (method, Amg),
                    16,
                )
            };
            let refusal = new(if is_last { BiCgStab } else { Pcg }).err().unwrap();
            assert!(refusal.to_string().contains("ranks 0 and 3 differ"), "{refusal}");

            let (mut solver, b, mut x) = (new(Pcg).unwrap(), [1.0; 16], [0.0; 16]);
            assert!(matches!(solver.solve(&b, &mut x, &TIGHT), Err(Error::Input(_))));
            assert!(matches!(solver.set_matrix(&rows_of(&lopsided, own.clone())), Err(Error::Numerical(_))));
            let refusal =
                solver.set_matrix(&rows_of(&a, own.start..own.end - usize::from(is_last))).unwrap_err();
            assert!(refusal.to_string().contains("no column 63"), "{refusal}");

            solver.set_matrix(&rows_of(&a, own)).unwrap();
            let refusal = solver.solve(&b[usize::from(is_last)..], &mut x, &TIGHT).unwrap_err();
            assert!(refusal.to_string().starts_with("on rank 3, b has 15 elements"), "{refusal}");
            let refusal = if is_last {
                solver.refuse(Error::Input("no b".into()))
            } else {
                solver.solve(&b, &mut x, &TIGHT).unwrap_err()
            };
            assert_eq!(refusal.to_string(), "on rank 3, no b");
            assert!(!solver.is_stranded());
            assert_eq!(solver.solve(&b, &mut x, &TIGHT).unwrap().stop, Stop::Converged);
        });
    }
}

#[test]
fn a_rank_that_has_gone_strands_the_others() {
    let a = Generator::Poisson(4).sparse().unwrap();
    on_ranks(4, |ranks| {
        let mut solver =
            GroupSolver::new(ranks, grouping(ranks, 2, Preference::Cpu, Balance::Static), (Pcg, Amg), 16)
                .unwrap();
        solver.set_matrix(&rows_of(&a, 16 * ranks.rank()..16 * ranks.rank() + 16)).unwrap();
        if ranks.rank() != 3 {
            assert!(solver.solve(&[1.0; 16], &mut [0.0; 16], &TIGHT).is_err() && solver.is_stranded());
        }
    });
}
