//! The scalar side of PCG and BiCGStab. It runs wherever the sums arrive: in one thread of a GPU, or on the CPU.

use crate::Plain;
use crate::intrinsics::math::sqrt;

/// Values of [`Scalars::status`].
pub mod status {
    pub const RUNNING: u32 = 0;
    /// The updated residual has met the target.
    pub const CONVERGED: u32 = 1;
    pub const EXHAUSTED: u32 = 2;
    /// PCG met curvature of the wrong sign.
    pub const INDEFINITE: u32 = 3;
    /// A divisor vanished, or the residual ran away.
    pub const BREAKDOWN: u32 = 4;
}

/// Which sums have just arrived. `s` is [`Scalars::scale`].
///
/// A product `y = A x` brings `s y.u` and `s s y.y`. A pass over the residual brings the sum of [`first_term`],
/// `s s r.r` and `s r.u`. What `u` is depends on the stage.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Only kept, for the host to read.
    Keep,
    /// `u` is the preconditioned residual.
    CgDirection,
    /// `u` is the direction.
    CgProduct,
    CgResidual,
    /// Both [`Stage::CgResidual`] and [`Stage::CgDirection`].
    CgResidualAndDirection,
    /// `u` is the shadow residual, here and in the next.
    StabDirection,
    StabFirstProduct,
    StabHalfResidual,
    /// `u` is the residual.
    StabSecondProduct,
    /// `u` is the shadow residual.
    StabResidualAndDirection,
}

/// All that a solve knows besides its vectors.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Scalars {
    /// Comes first, so that a kernel can test it alone.
    pub status: u32,
    pub iterations: u32,
    pub min_iterations: u32,
    pub max_iterations: u32,
    /// Multiplies the residual `r` when the next vector step runs: `r -= step v`, `x += step d`.
    pub step: f64,
    /// Near the inverse of the residual's size, so that no product in a sum overflows or vanishes.
    pub scale: f64,
    /// As `scale`, for the residual divided by the diagonal, `D^-1 r`. 0 where the norm is a sum of sizes.
    pub row_scale: f64,
    /// With a `row_scale` `t`, the residual is the larger of `|t D^-1 r| / row_factor` and `|s r| / norm_factor`.
    /// Without, it is `sum |r| / norm_factor`.
    pub row_factor: f64,
    pub beta: f64,
    pub omega: f64,
    pub alpha: f64,
    /// 0 before the first iteration.
    pub rho: f64,
    /// The sign of the matrix, for PCG.
    pub sign: f64,
    /// `s s r.r`.
    pub squares: f64,
    pub norm_factor: f64,
    pub residual: f64,
    /// The residual must fall below this.
    pub target: f64,
    pub sums: [f64; 6],
}

// SAFETY: `repr(C)` numbers, with no padding.
unsafe impl Plain for Scalars {}

/// `a / b`, unless that is NaN or far out of range. Never inlined on the host, where a division hoisted above
/// its test would raise the traps that some callers leave on.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
pub fn quotient(a: f64, b: f64) -> Option<f64> {
    let is_safe = b.abs() >= f64::MIN_POSITIVE && a.abs() * 1e-300 <= b.abs();
    // The bits are mixed so that no compiler sees a division by `b` itself.
    let keep = u64::from(is_safe).wrapping_neg();
    let divisor = f64::from_bits((b.to_bits() & keep) | (1f64.to_bits() & !keep));
    is_safe.then_some(a / divisor)
}

/// One element's part in the norm that only some solves need: `|r|`, or with a `row_scale` `t`, `(t r / diagonal)^2`.
#[inline(always)]
pub fn first_term(r: f64, inverse_diagonal: f64, row_scale: f64) -> f64 {
    let scaled = row_scale * (inverse_diagonal * r);
    if row_scale == 0.0 { r.abs() } else { scaled * scaled }
}

/// Growth past these factors, in one step and in all, counts as a breakdown.
const WILDEST_STEP: f64 = 1e13;
const WILDEST_RESIDUAL: f64 = 1e50;

impl Scalars {
    /// Takes in the sums of `stage`.
    #[inline(always)]
    pub fn absorb<const N: usize>(&mut self, stage: Stage, sums: [f64; N]) {
        self.sums[..N].copy_from_slice(&sums);
        if self.advance(stage).is_none() {
            self.status = status::BREAKDOWN;
        }
    }

    #[inline(always)]
    fn advance(&mut self, stage: Stage) -> Option<()> {
        let [first, second, ..] = self.sums;
        match stage {
            Stage::CgProduct => {
                self.step = 0.0;
                if self.has_right_sign(first) {
                    self.step = quotient(self.rho, first)?;
                }
            }
            Stage::StabFirstProduct => {
                self.alpha = quotient(self.rho, first)?;
                self.step = self.alpha;
                (self.alpha.abs() * sqrt(second) <= WILDEST_STEP * sqrt(self.squares)).then_some(())?;
            }
            Stage::StabSecondProduct => {
                self.omega = quotient(first * self.scale, second)?;
                self.step = self.omega;
            }
            Stage::StabHalfResidual => {
                self.measure()?;
                if self.has_converged() {
                    self.iterations += 1;
                    self.status = status::CONVERGED;
                }
            }
            Stage::CgResidual | Stage::CgResidualAndDirection | Stage::StabResidualAndDirection => {
                self.iterations += 1;
                self.measure()?;
                if self.has_converged() {
                    self.status = status::CONVERGED;
                } else if self.iterations >= self.max_iterations.max(self.min_iterations) {
                    self.status = status::EXHAUSTED;
                }
            }
            Stage::Keep | Stage::CgDirection | Stage::StabDirection => {}
        }
        match stage {
            _ if self.status != status::RUNNING => Some(()),
            Stage::CgDirection | Stage::CgResidualAndDirection => {
                if self.has_right_sign(self.sums[2]) {
                    self.turn(1.0)
                } else {
                    Some(())
                }
            }
            Stage::StabDirection => self.turn(1.0),
            Stage::StabResidualAndDirection => self.turn(quotient(self.alpha, self.omega)?),
            _ => Some(()),
        }
    }

    #[inline(always)]
    fn has_right_sign(&mut self, curvature: f64) -> bool {
        // Sums of terms that have underflowed prove nothing.
        if curvature * self.sign < -1e-290 {
            self.status = status::INDEFINITE;
        }
        self.status == status::RUNNING
    }

    #[inline(always)]
    fn turn(&mut self, factor: f64) -> Option<()> {
        let rho = self.sums[2];
        self.beta = quotient(rho, self.rho).unwrap_or(0.0) * factor;
        self.rho = rho;
        (rho.abs() > 1e-290).then_some(())
    }

    #[inline(always)]
    fn measure(&mut self) -> Option<()> {
        self.squares = self.sums[1];
        self.residual = if self.row_scale == 0.0 {
            quotient(self.sums[0], self.norm_factor)?
        } else {
            quotient(sqrt(self.squares), self.norm_factor)?
                .max(quotient(sqrt(self.sums[0]), self.row_factor)?)
        };
        (self.squares < WILDEST_RESIDUAL * WILDEST_RESIDUAL).then_some(())
    }

    #[inline(always)]
    fn has_converged(&self) -> bool {
        self.residual < self.target && self.iterations >= self.min_iterations
    }
}
