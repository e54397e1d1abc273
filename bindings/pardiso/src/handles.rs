//! What `pt` stands for, and the analyses that outlive a release.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::controls::Caller;
use crate::failure::{Failure, Result};
use crate::system::AnySystem;

/// A coupled run takes turns between two patterns.
const MOST_RETIRED: usize = 2;
/// Far from any address or small number, so that a `pt` that was never cleared is not taken for a handle.
const FIRST_NUMBER: u64 = 0x484c_5044 << 32;

/// By `mnum`.
pub type Handle = BTreeMap<i64, Box<dyn AnySystem>>;

struct Registry {
    /// With the address of their `pt`. A handle is taken out during a call.
    handles: BTreeMap<u64, (usize, Handle)>,
    issued: u64,
    /// The newest last.
    retired: Vec<Box<dyn AnySystem>>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { handles: BTreeMap::new(), issued: 0, retired: Vec::new() });

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lends the handle that `pt` stands for, or a new one. One that is left empty is gone.
pub fn with_handle(pt: &mut u64, caller: Caller, work: impl FnOnce(&mut Handle) -> Result<()>) -> Result<()> {
    let (address, mut registry) = (std::ptr::from_mut(pt).addr(), locked(&REGISTRY));
    let mut handle = if *pt != 0 {
        let stranger =
            || Failure::input("pt is no handle of this library, or is in use; it must start as zeros");
        registry.handles.remove(pt).ok_or_else(stranger)?.1
    } else {
        // CalculiX clears its `pt`, which never moves, whether or not it has released it.
        let is_abandoned =
            |_: &u64, held: &mut (usize, Handle)| caller == Caller::Calculix && held.0 == address;
        let abandoned = registry.handles.extract_if(.., is_abandoned).next();
        registry.issued += 1;
        *pt = FIRST_NUMBER + registry.issued;
        abandoned.map(|(_, held)| held.1).unwrap_or_default()
    };
    drop(registry);
    let outcome = work(&mut handle);
    if handle.is_empty() {
        *pt = 0;
    } else {
        locked(&REGISTRY).handles.insert(*pt, (address, handle));
    }
    outcome
}

/// Keeps a system that no handle holds, in case its pattern returns.
pub fn retire(system: Box<dyn AnySystem>) {
    let retired = &mut locked(&REGISTRY).retired;
    retired.push(system);
    retired.drain(..retired.len().saturating_sub(MOST_RETIRED));
}

/// A retired system that `fits`. If there is none, they all make room for a new one's factors.
pub fn recall(fits: impl Fn(&dyn AnySystem) -> bool) -> Option<Box<dyn AnySystem>> {
    // Not under the lock, which a thread would hold while it helps with other callers' work.
    let mut retired = std::mem::take(&mut locked(&REGISTRY).retired);
    let found = retired.iter().position(|system| fits(&**system)).map(|at| retired.remove(at));
    for mut system in retired {
        if found.is_none() {
            system.drop_factors();
        }
        retire(system);
    }
    found
}
