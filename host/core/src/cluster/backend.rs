//! The solvers' backend across ranks: a rank's own backend, with a halo exchange before each product and a
//! global sum before each step of the scalars.

use std::mem::transmute;
use std::time::Instant;

use hotloop_device::Plain;
use hotloop_device::sparse::scalars::status;

use super::Ranks;
use super::border::{BorderKernels, BorderStep};
use super::ledger::Ledger;
use super::matrix::DistributedMatrix;
use super::pattern::DistributedPattern;
use crate::Result;
use crate::iterative::cpu::invert_in_place;
use crate::iterative::kernels::{
    Batches, DirectionUpdate, Interpolation, Kernels, NormSums, Purpose, Recurrence, Register, Relaxation,
    ResidualUpdate, Scalars, Signs, Vector,
};

const SCALAR_WORDS: usize = size_of::<Scalars>() / 8;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Outside the iterations, all ranks take part in a sum.
    Together,
    /// Inside them only those with rows do, so that the others cannot hold them up.
    Iterating,
    /// This rank has every row, and its backend iterates as in a single process.
    Alone,
}

pub struct Distributed<K: BorderKernels> {
    pub own: K,
    pub ranks: Ranks,
    pub ledger: Ledger,
    /// The most of any rank's backend.
    pub setup_iterations: f64,
    mode: Mode,
    /// The same on all ranks that take part.
    scalars: Scalars,
    seconds_waiting: f64,
}

impl<K: BorderKernels> Distributed<K> {
    pub fn new(own: K, ranks: &Ranks, ledger: Ledger) -> Result<Self> {
        Ok(Self {
            own,
            ranks: ranks.clone(),
            ledger,
            setup_iterations: ranks.all(K::HOST_SETUP_ITERATIONS)?.into_iter().fold(0.0, f64::max),
            mode: Mode::Together,
            scalars: Scalars::default(),
            seconds_waiting: 0.0,
        })
    }

    fn is_halted(&self) -> bool {
        self.mode == Mode::Iterating && self.scalars.monitor.status != status::RUNNING
    }

    fn sum_over_ranks<const N: usize>(&mut self, own: [f64; N]) -> Result<[f64; N]> {
        let started = Instant::now();
        let sums = match self.mode {
            Mode::Together => self.ranks.sum_among(&Vec::from_iter(0..self.ranks.size()), own),
            _ => self.ranks.sum_among(&self.ledger.workers, own),
        };
        self.seconds_waiting += started.elapsed().as_secs_f64();
        sums
    }

    /// Sums over the ranks, and runs the recurrence on each.
    fn absorb<const N: usize>(&mut self, own: [f64; N], then: Recurrence) -> Result<()> {
        let sums = self.sum_over_ranks(own)?;
        self.scalars.absorb(sums, then);
        self.own.set_scalars(self.scalars)
    }

    /// Runs an operation that makes `N` sums of this rank's vectors.
    fn reduce<const N: usize>(
        &mut self,
        then: Recurrence,
        operation: impl FnOnce(&mut K, Recurrence) -> Result<()>,
    ) -> Result<()> {
        match self.mode {
            Mode::Alone => operation(&mut self.own, then),
            _ if self.is_halted() => Ok(()),
            _ => {
                operation(&mut self.own, Recurrence::EMPTY)?;
                let own = self.own.scalars()?.sums::<N>();
                self.absorb(own, then)
            }
        }
    }

    /// Tells the idle ranks the scalars, and all ranks each other's times.
    fn share_news(&mut self, seconds: f64, iterations_before: u32) -> Result<()> {
        let mut news = [0; SCALAR_WORDS + 2];
        // SAFETY: `Scalars` is `Plain`, so it has no padding, and any bits are valid.
        news[2..].copy_from_slice(&unsafe { transmute::<Scalars, [u64; SCALAR_WORDS]>(self.scalars) });
        news[..2].copy_from_slice(&[seconds - self.seconds_waiting, seconds].map(f64::to_bits));
        let all = self.ranks.all(news)?;
        let [_, _, words @ ..] = all[self.ledger.workers[0]];
        // SAFETY: as above.
        self.set_scalars(unsafe { transmute::<[u64; SCALAR_WORDS], Scalars>(words) })?;
        let times: Vec<_> = all.iter().map(|news| [news[0], news[1]].map(f64::from_bits)).collect();
        self.ledger.note(self.scalars.monitor.iterations - iterations_before, &times);
        Ok(())
    }
}

impl<K: BorderKernels> Kernels for Distributed<K> {
    type Array<T: Plain> = K::Array<T>;
    type Pattern = DistributedPattern;
    type Matrix = DistributedMatrix<K>;
    type Recording = K::Recording;

    fn upload<T: Plain>(&self, values: &[T]) -> Result<K::Array<T>> {
        self.own.upload(values)
    }

    fn zeros(&self, length: usize) -> Result<Vector<K>> {
        self.own.zeros(length)
    }

    fn length(vector: &Vector<K>) -> usize {
        K::length(vector)
    }

    fn fill(&mut self, to: &mut Vector<K>, value: f64) -> Result<()> {
        self.own.fill(to, value)
    }

    fn write(&mut self, to: &mut Vector<K>, start: usize, values: &[f64]) -> Result<()> {
        self.own.write(to, start, values)
    }

    fn read(&mut self, to: &mut [f64], from: &Vector<K>) -> Result<()> {
        self.own.read(to, from)
    }

    fn matrix(&mut self, pattern: &DistributedPattern, purpose: Purpose) -> Result<Self::Matrix> {
        DistributedMatrix::new(&mut self.own, &self.ranks, pattern, purpose)
    }

    fn own_rows(pattern: &DistributedPattern) -> usize {
        pattern.local.rows()
    }

    fn all_rows(pattern: &DistributedPattern) -> usize {
        pattern.rows.total()
    }

    fn scalars(&mut self) -> Result<Scalars> {
        Ok(self.scalars)
    }

    fn set_scalars(&mut self, scalars: Scalars) -> Result<()> {
        self.scalars = scalars;
        self.own.set_scalars(scalars)
    }

    fn iterate(
        &mut self,
        recording: &mut Option<K::Recording>,
        batches: Batches,
        iteration: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<Scalars> {
        let (started, before, rank) = (Instant::now(), self.scalars.monitor.iterations, self.ranks.rank());
        self.seconds_waiting = 0.0;
        let result = if self.ledger.workers == [rank] {
            self.mode = Mode::Alone;
            K::iterate_within(self, |this| &mut this.own, recording, batches, iteration)
                .map(|scalars| self.scalars = scalars)
        } else if self.ledger.workers.contains(&rank) {
            // The hosts see every sum anyway, so a look after each batch is cheap.
            self.mode = Mode::Iterating;
            (0..batches.iterations_each).try_for_each(|_| iteration(self))
        } else {
            Ok(())
        };
        self.mode = Mode::Together;
        result?;
        self.share_news(started.elapsed().as_secs_f64(), before).map(|()| self.scalars)
    }

    fn measured(&mut self, _: &'static str, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        work(self).and_then(|()| self.own.wait())
    }

    fn relax(&mut self, step: Relaxation<Self>, y: &mut Vector<K>) -> Result<()> {
        if self.is_halted() {
            return Ok(());
        }
        let Relaxation { product, b, weights, base, factor, .. } = step;
        let with = |product| Relaxation::<K> { product, rounded: None, b, weights, base, factor };
        let Some((a, x)) = product else {
            return if K::length(y) == 0 { Ok(()) } else { self.own.relax(with(None), y) };
        };
        let step = BorderStep { x, terms: with(None), other: None };
        let mut inner = |k: &mut K, y: &mut Vector<K>| k.relax(with(Some((&a.local, x))), y);
        self.seconds_waiting += a.multiply(&mut self.own, &self.ranks, step, y, &mut inner)?.1;
        Ok(())
    }

    fn product(
        &mut self,
        a: &Self::Matrix,
        x: &Vector<K>,
        y: &mut Vector<K>,
        other: &Vector<K>,
        then: Recurrence,
    ) -> Result<()> {
        match self.mode {
            Mode::Alone => return self.own.product(&a.local, x, y, other, then),
            _ if self.is_halted() => return Ok(()),
            _ => {}
        }
        let mut inside = [0.0; 2];
        let mut inner = |k: &mut K, y: &mut Vector<K>| {
            k.product(&a.local, x, y, other, Recurrence::EMPTY)?;
            k.scalars().map(|scalars| inside = scalars.sums())
        };
        let terms =
            Relaxation { product: None, rounded: None, b: None, weights: None, base: None, factor: -1.0 };
        let step = BorderStep { x, terms, other: Some((other, self.scalars[Register::SCALE])) };
        let (border, waited) = a.multiply(&mut self.own, &self.ranks, step, y, &mut inner)?;
        self.seconds_waiting += waited;
        self.absorb([0, 1].map(|which| inside[which] + border[which]), then)
    }

    fn update_direction(&mut self, step: DirectionUpdate<Vector<K>>) -> Result<()> {
        if self.is_halted() { Ok(()) } else { self.own.update_direction(step) }
    }

    fn update_residual(&mut self, step: ResidualUpdate<Vector<K>>, then: Recurrence) -> Result<()> {
        self.reduce::<3>(then, |k, then| k.update_residual(step, then))
    }

    fn dot(&mut self, r: &Vector<K>, u: &Vector<K>, then: Recurrence) -> Result<()> {
        self.reduce::<1>(then, |k, then| k.dot(r, u, then))
    }

    fn sum_norms(&mut self, vectors: [&Vector<K>; 3], y: Option<&Vector<K>>, scale: f64) -> Result<NormSums> {
        let NormSums { x, r_sizes, b_sizes, r_squares, b_squares, openfoam } =
            self.own.sum_norms(vectors, y, scale)?;
        self.sum_over_ranks([x, r_sizes, b_sizes, r_squares, b_squares, openfoam]).map(NormSums::named)
    }

    fn invert_diagonal(&mut self, a: &Self::Matrix, inverses: &mut Vector<K>) -> Result<()> {
        self.own.invert_diagonal(&a.local, inverses)
    }

    fn signs(&mut self) -> Result<Signs> {
        let Signs { positive, negative } = self.own.signs()?;
        Ok(Signs { positive: self.ranks.total(positive)?, negative: self.ranks.total(negative)? })
    }

    fn weigh(&mut self, a: &Self::Matrix, inverses: &Vector<K>, weights: &mut Vector<K>) -> Result<()> {
        a.with_ghosts(&mut self.own, &self.ranks, inverses, |k, inverses| {
            k.weigh(&a.local, inverses, weights)
        })
    }

    fn interpolate(
        &mut self,
        a: &Self::Matrix,
        inverses: &Vector<K>,
        plan: (&Interpolation<K::Array<u8>>, f64),
        p: &mut Self::Matrix,
    ) -> Result<()> {
        self.own.interpolate(&a.local, inverses, plan, &mut p.local)
    }

    fn jacobi_matrix(
        &mut self,
        a: &Self::Matrix,
        weights: &Vector<K>,
        damping: f64,
        s: &mut Self::Matrix,
    ) -> Result<()> {
        self.own.jacobi_matrix(&a.local, weights, damping, &mut s.local)
    }

    /// The matrix is tiny, so each rank that has rows of it inverts the whole on its host.
    fn invert(&mut self, a: &Self::Matrix, inverse: &mut Self::Matrix) -> Result<()> {
        let (DistributedPattern { rows, map, local }, values) =
            (a.pattern(), self.own.download(&a.local.values)?);
        let n = rows.total();
        let mut own = vec![0.0; local.rows() * n];
        for i in 0..local.rows() {
            local.span(i).for_each(|k| own[i * n + map.global(local.columns[k]) as usize] = values[k]);
        }
        let parts = Vec::from_iter(rows.ranges().map(|rows| if rows.is_empty() { &[][..] } else { &own }));
        let (mut whole, _) = self.ranks.deal(&parts)?;
        if whole.is_empty() {
            return Ok(());
        }
        invert_in_place(n, &mut whole);
        let (full, whole) = (&inverse.pattern().map, &whole);
        let row = |i: usize| (0..n as u32).map(move |j| whole[i * n + full.global(j) as usize]);
        self.own.write(&mut inverse.local.values, 0, &Vec::from_iter(map.own.clone().flat_map(row)))
    }
}
