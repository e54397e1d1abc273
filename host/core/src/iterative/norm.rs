//! Measuring residuals, in sums that neither overflow nor vanish at any scale of the system.

use hotloop_device::sparse::scalars::{Monitor, quotient};

use super::controls::{Controls, Norm};
use super::kernels::{Kernels, NormSums, Register, Relaxation, Scalars, Vector};
use super::operator::Assembled;
use crate::{Error, Result};

/// Sizes of the residual or of `x` beyond this power of two leave their products no room.
const EXTREME_EXPONENT: f64 = 600.0;

/// No sum of sizes is negative.
const UNMEASURED: f64 = -1.0;

/// A norm, with its scales and divisors for one solve.
#[derive(Clone, Copy)]
pub struct ScaledNorm {
    /// The power of two `s`.
    scale: f64,
    /// Of `|s r|` if Euclidean, else of `sum |r|`.
    factor: f64,
    /// If Euclidean: the power of two `t`, and the factor of `|t D^-1 r|`.
    rows: Option<(f64, f64)>,
    /// The power of two by which `b` and `x` have been multiplied.
    magnification: f64,
}

/// A residual in the caller's norm, and if that is Euclidean, also with each row divided by its diagonal.
#[derive(Clone, Copy)]
pub struct ResidualNorms {
    pub plain: f64,
    pub scaled: Option<f64>,
}

/// What each of the [`ResidualNorms`] must fall below.
#[derive(Clone, Copy)]
pub struct Tolerances {
    pub plain: f64,
    /// The target of the scaled residual, over that of the plain one.
    leeway: f64,
}

impl Tolerances {
    pub fn new(controls: &Controls, initial: ResidualNorms) -> Self {
        let (plain, scaled) =
            (controls.target(initial.plain), controls.target(initial.scaled.unwrap_or(0.0)));
        Self { plain, leeway: quotient(scaled, plain).filter(|&leeway| leeway > 0.0).unwrap_or(1.0) }
    }

    /// The one figure to hold to the plain target.
    pub fn worst(self, norms: ResidualNorms) -> f64 {
        norms.plain.max(norms.scaled.unwrap_or(0.0) / self.leeway)
    }
}

/// `A x = b` and its residual `r`, to be measured.
pub struct Equations<'a, K: Kernels> {
    pub k: &'a mut K,
    pub a: &'a Assembled<K>,
    pub b: &'a mut Vector<K>,
    pub x: &'a mut Vector<K>,
    pub r: &'a mut Vector<K>,
    pub scratch: [&'a mut Vector<K>; 2],
}

impl<K: Kernels> Equations<'_, K> {
    fn recompute_residual(&mut self) -> Result<()> {
        self.k.relax(Relaxation::residual(&self.a.matrix, self.x, self.b), self.r)
    }

    /// Recomputes the residual from the matrix, and gives its sums.
    pub fn residual_sums(&mut self, scale: f64) -> Result<NormSums> {
        self.recompute_residual().and_then(|()| self.sums(scale))
    }

    fn sums(&mut self, scale: f64) -> Result<NormSums> {
        self.k.sum_norms([self.x, self.b, self.r], None, scale)
    }

    /// Puts `D^-1 b` and `D^-1 r` in the scratch vectors.
    fn scale_rows(&mut self) -> Result<()> {
        let ([b, r], weights) = (&mut self.scratch, Some(&self.a.inverse_diagonal));
        self.k.relax(Relaxation::scaled(1.0, weights, self.r), r)?;
        self.k.relax(Relaxation::scaled(1.0, weights, self.b), b)
    }

    fn sums_of_scaled_rows(&mut self, scale: f64) -> Result<NormSums> {
        self.k.sum_norms([self.x, self.scratch[0], self.scratch[1]], None, scale)
    }

    /// OpenFOAM's `normFactor`, where `mean` is that of `x`.
    fn openfoam_factor(&mut self, mean: f64) -> Result<f64> {
        let [constant, product] = &mut self.scratch;
        self.k.fill(constant, mean)?;
        self.k.relax(Relaxation::product(&self.a.matrix, &**constant), product)?;
        Ok(self.k.sum_norms([self.x, self.b, self.r], Some(product), 0.0)?.openfoam + 1e-20)
    }

    fn magnify(&mut self, factor: f64) -> Result<()> {
        for vector in [&mut *self.x, self.b] {
            self.k.relax(Relaxation::scaled(factor, None, vector), self.scratch[0])?;
            self.k.relax(Relaxation::scaled(1.0, None, self.scratch[0]), vector)?;
        }
        Ok(())
    }
}

fn exponent(size: f64) -> f64 {
    size.clamp(1e-305, 1e305).log2().round()
}

fn over(size: f64, factor: f64) -> f64 {
    quotient(size, factor).unwrap_or(f64::INFINITY)
}

impl ScaledNorm {
    /// The norm, and the first residual, from its `sums`. The Euclidean norm needs the inverse of the diagonal.
    pub fn new<K: Kernels>(
        equations: &mut Equations<K>,
        norm: Norm,
        sums: NormSums,
    ) -> Result<(Self, ResidualNorms)> {
        let mean = if norm == Norm::OpenFoam { sums.x / equations.a.order().max(1) as f64 } else { 0.0 };
        if ![mean, sums.r_sizes, sums.b_sizes].iter().all(|sum| sum.is_finite()) {
            return Err(Error::Input(
                "the matrix, the right-hand side or the starting guess is not finite".into(),
            ));
        }
        let factor = match norm {
            Norm::L2 => return Self::euclidean(equations, sums),
            Norm::Sum { factor } => factor,
            Norm::OpenFoam => equations.openfoam_factor(mean)?,
        };
        let this = Self { scale: (-exponent(sums.r_sizes)).exp2(), factor, rows: None, magnification: 1.0 };
        Ok((this, this.norms(sums, None)))
    }

    fn euclidean<K: Kernels>(
        equations: &mut Equations<K>,
        unscaled: NormSums,
    ) -> Result<(Self, ResidualNorms)> {
        if unscaled.b_sizes == 0.0 {
            // No other x has a finite relative residual.
            equations.k.fill(equations.x, 0.0)?;
            let this = Self { scale: 1.0, factor: 1.0, rows: Some((1.0, 1.0)), magnification: 1.0 };
            return Ok((this, ResidualNorms { plain: 0.0, scaled: Some(0.0) }));
        }
        equations.scale_rows()?;
        let [of_r, of_x] = [unscaled, equations.sums_of_scaled_rows(0.0)?]
            .map(|sums| exponent(sums.r_sizes.max(sums.b_sizes)));
        let shift =
            if of_r.abs().max(of_x.abs()) > EXTREME_EXPONENT { -of_r.midpoint(of_x).round() } else { 0.0 };
        let magnification = shift.exp2();
        if shift != 0.0 {
            equations.magnify(magnification)?;
            equations.recompute_residual()?;
            equations.scale_rows()?;
        }
        let [scale, row_scale] = [of_r, of_x].map(|exponent| (-exponent - shift).exp2());
        let (plain, scaled) = (equations.sums(scale)?, equations.sums_of_scaled_rows(row_scale)?);
        // The squares of a tiny `b` beside a large first residual can vanish, where its sum does not.
        let factor_of = |sums: NormSums, scale: f64| {
            sums.b_squares.sqrt().max(scale * sums.b_sizes / equations.a.order() as f64)
        };
        let (factor, row_factor) = (factor_of(plain, scale), factor_of(scaled, row_scale));
        // Only a zero on the diagonal can leave nothing of `b`.
        let rows = Some((row_scale, if row_factor > 0.0 { row_factor } else { 1.0 }));
        let this = Self { scale, factor, rows, magnification };
        Ok((this, this.norms(plain, Some(scaled))))
    }

    fn norms(self, plain: NormSums, scaled: Option<NormSums>) -> ResidualNorms {
        ResidualNorms {
            plain: over(
                if self.rows.is_some() { plain.r_squares.sqrt() } else { plain.r_sizes },
                self.factor,
            ),
            scaled: self.rows.zip(scaled).map(|((_, factor), sums)| over(sums.r_squares.sqrt(), factor)),
        }
    }

    /// Recomputes the residual from the matrix, and measures it.
    pub fn measure<K: Kernels>(self, equations: &mut Equations<K>) -> Result<ResidualNorms> {
        let plain = equations.residual_sums(self.scale)?;
        let scaled = self
            .rows
            .map(|(scale, _)| equations.scale_rows().and_then(|()| equations.sums_of_scaled_rows(scale)));
        Ok(self.norms(plain, scaled.transpose()?))
    }

    pub fn magnification(self) -> f64 {
        self.magnification
    }

    pub fn is_magnified(self) -> bool {
        self.magnification != 1.0
    }

    /// Brings `x` and `b` back to the caller's scale.
    pub fn restore<K: Kernels>(self, equations: &mut Equations<K>) -> Result<()> {
        if self.is_magnified() { equations.magnify(1.0 / self.magnification) } else { Ok(()) }
    }

    /// What the norm of the caller's residual is divided by.
    pub fn norm_factor(self) -> f64 {
        if self.rows.is_some() { self.factor / self.scale / self.magnification } else { self.factor }
    }

    /// The scalars with which the iterations measure as this does.
    pub fn scalars(self, target: Tolerances, monitor: Monitor) -> Scalars {
        const LEAST: f64 = f64::from_bits(1);
        // Within the range of doubles, and above 0 unless the target is 0.
        let limit = |target: f64, factor: f64, power: i32| {
            if target == 0.0 {
                return 0.0;
            }
            match f64::from(power) * (target.log2() + factor.max(LEAST).log2()) {
                ..-1070.0 => LEAST,
                1020.0.. => f64::MAX,
                _ => (target * factor).powi(power).max(LEAST),
            }
        };
        let (row_scale, squares_limit, norm_terms_limit) = match self.rows {
            Some((row_scale, row_factor)) => (
                row_scale,
                limit(target.plain, self.factor, 2),
                limit(target.plain * target.leeway, row_factor, 2),
            ),
            None => (0.0, f64::INFINITY, limit(target.plain, self.factor, 1)),
        };
        let monitor = Monitor {
            row_scale,
            squares: 1.0,
            norm_terms: UNMEASURED,
            squares_limit,
            norm_terms_limit,
            ..monitor
        };
        let mut scalars = Scalars { monitor, ..Scalars::default() };
        scalars[Register::SCALE] = self.scale;
        scalars
    }

    /// The residual as the iterations last measured it, if they have.
    pub fn updated(self, Monitor { squares, norm_terms, .. }: Monitor) -> Option<ResidualNorms> {
        (norm_terms != UNMEASURED).then(|| match self.rows {
            Some((_, row_factor)) => ResidualNorms {
                plain: over(squares.sqrt(), self.factor),
                scaled: Some(over(norm_terms.sqrt(), row_factor)),
            },
            None => ResidualNorms { plain: over(norm_terms, self.factor), scaled: None },
        })
    }
}
