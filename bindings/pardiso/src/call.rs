//! One call of `pardiso`: its arguments, its phases, and how a failure is told.

use std::ffi::c_void;
use std::fmt::Display;
use std::slice;
use std::time::Instant;

use hotloop::process::{sheltered, with_threads};

use crate::controls::{Caller, Controls, Iparm, Permutation};
use crate::environment;
use crate::failure::{EXIT_STATUS, Failure, INTERNAL, Result, SINGULAR, say};
use crate::handles::{self, Handle};
use crate::matrix::{MatrixType, Pattern};
use crate::system::{self, AnySystem};

pub trait Integer:
    bytemuck::Pod + Send + Sync + Display + From<i32> + Into<i64> + TryFrom<i64> + TryInto<usize>
{
}

impl Integer for i32 {}
impl Integer for i64 {}

#[derive(Clone, Copy)]
pub enum Spelling {
    C,
    Fortran,
}

/// Each pointer is null, or is as the header says for this phase. One that the phase has no use for may be anything.
#[derive(Clone, Copy)]
pub struct Call<I> {
    pub pt: *mut u64,
    pub maxfct: *const I,
    pub mnum: *const I,
    pub mtype: *const I,
    pub phase: *const I,
    pub n: *const I,
    pub a: *const c_void,
    pub ia: *const I,
    pub ja: *const I,
    pub perm: *mut I,
    pub nrhs: *const I,
    pub iparm: *mut I,
    pub msglvl: *const I,
    pub b: *mut c_void,
    pub x: *mut c_void,
    pub error: *mut I,
}

/// A [`Call`] whose pointers have been vouched for.
struct Valid<I>(Call<I>);

// SAFETY: in a forked child the work runs on another thread, while the caller's waits.
unsafe impl<I> Sync for Valid<I> {}

fn check<T>(start: *const T, name: &str) -> Result<()> {
    if start.is_null() || !start.is_aligned() {
        return Err(Failure::input(format!("{name} is NULL or misaligned")));
    }
    Ok(())
}

impl<I: Integer> Call<I> {
    /// # Safety
    /// The pointers are as the type says.
    pub unsafe fn answer(self, spelling: Spelling) {
        let call = Valid(self);
        let caller = call.iparm().map_or(Caller::Expert, |iparm| iparm.caller(spelling));
        let work = || {
            environment::start_threads()?;
            with_threads(|| Ok(call.run(caller)))?
        };
        let failure = sheltered(work).unwrap_or_else(|cause| Err(Failure { code: INTERNAL, cause })).err();
        if let Ok([error]) = call.output(self.error, 1, "error") {
            *error = I::from(failure.as_ref().map_or(0, |failure| failure.code));
        }
        let Some(Failure { code, cause }) = failure else { return };
        // To an optimiser a singular matrix is an everyday answer.
        if code != SINGULAR || call.is_verbose() {
            say(format_args!("error {code}: {cause}"));
        }
        if caller == Caller::Calculix {
            say("the run ends here, since CalculiX would go on with a wrong solution");
            std::process::exit(EXIT_STATUS);
        }
        // For a caller that does not look. Its `b` stays, so that it may try again.
        if let Ok(x) = call.solutions() {
            x.fill(f64::NAN);
        }
    }
}

impl<I: Integer> Valid<I> {
    fn input<T>(&self, start: *const T, length: usize, name: &str) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller has vouched for the arrays that the phase reads, which are all that are asked for here.
        check(start, name).map(|()| unsafe { slice::from_raw_parts(start, length) })
    }

    #[expect(clippy::mut_from_ref, reason = "the arrays are the caller's")]
    fn output<T>(&self, start: *mut T, length: usize, name: &str) -> Result<&mut [T]> {
        if length == 0 {
            return Ok(&mut []);
        }
        // SAFETY: as above. No slice of `b` lives on when `x` is written, since they may be one array.
        check(start, name).map(|()| unsafe { slice::from_raw_parts_mut(start, length) })
    }

    fn number(&self, at: *const I, name: &str) -> Result<i64> {
        Ok(self.input(at, 1, name)?[0].into())
    }

    fn count(&self, at: *const I, name: &str) -> Result<usize> {
        let number = self.number(at, name)?;
        let count = i32::try_from(number).ok().and_then(|count| usize::try_from(count).ok());
        count.ok_or_else(|| Failure::input(format!("{name} is {number}, not from 0 to {}", i32::MAX)))
    }

    fn iparm(&self) -> Result<Iparm<'_, I>> {
        Ok(Iparm(self.output(self.0.iparm, 64, "iparm")?.try_into().expect("it has that length")))
    }

    fn is_verbose(&self) -> bool {
        self.number(self.0.msglvl, "msglvl").is_ok_and(|level| level > 0) || environment::is_tracing()
    }

    fn matrix_type(&self) -> Result<MatrixType> {
        MatrixType::of(self.number(self.0.mtype, "mtype")?)
    }

    fn pattern(&self, first_index: usize) -> Result<Pattern<'_, I>> {
        let offsets = self.input(self.0.ia, self.count(self.0.n, "n")? + 1, "ia")?;
        let [first, end]: [i64; 2] = [offsets[0].into(), offsets[offsets.len() - 1].into()];
        // A wrong base or width shows here, before it leads past the end of `ja`.
        if first != first_index as i64 {
            let cause =
                format!("ia starts at {first}, but iparm(35) says that indices count from {first_index}");
            return Err(Failure::input(cause));
        } else if !offsets.is_sorted_by_key(|&offset| Into::<i64>::into(offset)) || end > i32::MAX.into() {
            let (bits, most) = (8 * size_of::<I>(), i32::MAX);
            return Err(Failure::input(format!(
                "ia must hold {bits}-bit integers that ascend, to {most} at most"
            )));
        }
        Ok(Pattern { offsets, columns: self.input(self.0.ja, (end - first) as usize, "ja")?, first_index })
    }

    fn values(&self, pattern: Pattern<I>) -> Result<&[f64]> {
        self.input(self.0.a.cast(), pattern.columns.len() * self.matrix_type()?.width(), "a")
    }

    fn ordering(&self, pattern: Pattern<I>) -> Result<Vec<u32>> {
        let unknown = |&index: &I| {
            u32::try_from(Into::<i64>::into(index).saturating_sub(pattern.first_index as i64))
                .map_err(|_| Failure::input(format!("perm has {index}, which is no unknown")))
        };
        self.input(self.0.perm, pattern.offsets.len() - 1, "perm")?.iter().map(unknown).collect()
    }

    /// The doubles in `b`, if the phase solves.
    fn vectors_len(&self) -> Result<usize> {
        if !matches!(self.number(self.0.phase, "phase")?, 13 | 23 | 33 | 331..=333) {
            return Ok(0);
        }
        Ok(self.count(self.0.n, "n")? * self.count(self.0.nrhs, "nrhs")? * self.matrix_type()?.width())
    }

    /// The array `x`, unless that is `b` too, or holds single precision.
    fn solutions(&self) -> Result<&mut [f64]> {
        let is_own = self.0.x != self.0.b && self.iparm()?.has_double_solutions();
        self.output(self.0.x.cast(), if is_own { self.vectors_len()? } else { 0 }, "x")
    }

    fn run(&self, caller: Caller) -> Result<()> {
        let (start, phase) = (Instant::now(), self.number(self.0.phase, "phase")?);
        handles::with_handle(&mut self.output(self.0.pt, 1, "pt")?[0], caller, |handle| match phase {
            -1 => std::mem::take(handle).into_values().try_for_each(|system| release(system, caller)),
            0 => handle.remove(&self.mnum()?).map_or(Ok(()), |system| release(system, caller)),
            11 | 12 | 13 | 22 | 23 | 33 => self.work(handle, phase, self.iparm()?.read(caller)?),
            331..=333 => {
                Err(Failure::input(format!("phase {phase}, a part of the substitution, is not offered")))
            }
            _ => Err(Failure::input(format!("there is no phase {phase}"))),
        })?;
        if self.is_verbose() {
            say(format_args!("phase {phase} took {:.6} s", start.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    fn mnum(&self) -> Result<i64> {
        let (mnum, maxfct) = (self.number(self.0.mnum, "mnum")?, self.number(self.0.maxfct, "maxfct")?);
        if !(1..=maxfct).contains(&mnum) {
            return Err(Failure::input(format!("mnum is {mnum}, not from 1 to maxfct, which is {maxfct}")));
        }
        Ok(mnum)
    }

    fn work(&self, handle: &mut Handle, phase: i64, controls: Controls) -> Result<()> {
        let (mnum, matrix_type, order) = (self.mnum()?, self.matrix_type()?, self.count(self.0.n, "n")?);
        if order == 0 {
            return Ok(());
        }
        let has_factors = |system: &dyn AnySystem| {
            system.is_factored()
                && (system.identity().order, system.identity().matrix_type) == (order, matrix_type)
        };
        if phase == 33 && !handle.get(&mnum).is_some_and(|system| has_factors(&**system)) {
            return Err(Failure::input("phase 33 needs the factors of a matrix with this n, mtype and mnum"));
        }
        let has_matrix = !(self.0.a.is_null() || self.0.ia.is_null() || self.0.ja.is_null());
        if phase != 33 || controls.follows_values && has_matrix {
            // Earlier factors are not this matrix's, whether or not it gets its own.
            handle.get_mut(&mnum).map_or(Ok(()), |system| system.close())?;
            let pattern = self.pattern(controls.first_index)?;
            let system = self.analyse(handle.remove(&mnum), pattern, phase < 22, controls)?;
            let system = handle.entry(mnum).or_insert(system);
            if phase != 11 {
                self.iparm()?.report_factors(system.factor(self.values(pattern)?, controls.caller)?);
            }
        }
        if phase % 10 == 3 {
            let (length, system) = (self.vectors_len()?, handle.get_mut(&mnum).expect("it has factors"));
            let (to, name) = if controls.overwrites_b { (self.0.b, "b") } else { (self.0.x, "x") };
            self.output(to.cast::<f64>(), length, name)?;
            let (x, steps) = system.solve(self.input(self.0.b.cast(), length, "b")?, controls.transpose)?;
            self.output(to.cast(), length, name)?.copy_from_slice(&x);
            self.iparm()?.report_refinement(steps);
        }
        Ok(())
    }

    /// The system for this pattern: the one `held`, a retired one, or a new one. `perm` counts only if the analysis `is_asked`.
    fn analyse(
        &self,
        held: Option<Box<dyn AnySystem>>,
        pattern: Pattern<I>,
        is_asked: bool,
        controls: Controls,
    ) -> Result<Box<dyn AnySystem>> {
        let (matrix_type, permutation) = (self.matrix_type()?, is_asked.then_some(controls.permutation));
        let ordering =
            (permutation == Some(Permutation::Given)).then(|| self.ordering(pattern)).transpose()?;
        let fits = |system: &dyn AnySystem| {
            system.identity().is_of(matrix_type, pattern)
                && (!is_asked || system.identity().ordering == ordering)
        };
        let known = match held {
            Some(system) if fits(&*system) => Some(system),
            other => {
                let known = handles::recall(fits);
                other.map_or(Ok(()), |system| release(system, Caller::Plain))?;
                known
            }
        };
        if known.is_none() && self.is_verbose() {
            say(format_args!("a new pattern, of order {}, is analysed", pattern.offsets.len() - 1));
        }
        let system = known
            .map_or_else(|| system::analyse(matrix_type, pattern, self.values(pattern).ok(), ordering), Ok)?;
        if is_asked {
            self.iparm()?.report_analysis(system.needs(), system.identity().bytes());
        }
        if permutation == Some(Permutation::Wanted) {
            let perm = self.output(self.0.perm, system.ordering().len(), "perm")?;
            for (to, &unknown) in perm.iter_mut().zip(system.ordering()) {
                *to = I::from((unknown as usize + pattern.first_index) as i32);
            }
        }
        Ok(system)
    }
}

/// CalculiX releases after every Newton step, so its factors' memory is kept for the next.
fn release(mut system: Box<dyn AnySystem>, caller: Caller) -> Result<()> {
    system.close()?;
    if caller != Caller::Calculix {
        system.drop_factors();
    }
    handles::retire(system);
    Ok(())
}
