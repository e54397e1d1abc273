//! Starting the driver, and a card's context and kernels.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, ptr};

use cust::context::{Context, CurrentContext};
use cust::device::{Device, DeviceAttribute};
use cust::function::Function;
use cust::module::Module;
use cust::sys::{self, CUdevice_attribute, CUresult, CUstreamCaptureMode};
use cust::{CudaApiVersion, CudaFlags};
use hotloop_device::Arch;

use super::failure::{During, call};
use crate::gpu::Card;
use crate::gpu::driver::{Entry, ModuleName};
use crate::{Error, Remedy, Result, process};

/// Each module's name, compute capability and PTX.
const MODULES: &[(ModuleName, u32, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// The driver that first had all that this file calls, and the one that first read the sm_90 PTX.
const OLDEST_DRIVER: (u32, u32) = (11, 4);
const OLDEST_SM90_DRIVER: (u32, u32) = (11, 8);
/// The one that first compiled a module's kernels on several threads.
const OLDEST_SPLITTING_DRIVER: (u32, u32) = (13, 0);
const COMPILER_THREADS: usize = 8;

/// The generation of the process that started the driver.
static STARTED_IN: OnceLock<u32> = OnceLock::new();

/// CUDA does not survive a fork: in the child, its calls hang or fail.
pub(super) fn check_process() -> Result<()> {
    if STARTED_IN.get().is_some_and(|&started| started != process::generation()) {
        return Err(Error::Machine(
            "the GPU cannot be used in a process that was forked after CUDA had started; use the CPU there, or start the \
             child as a new program"
                .into(),
        ));
    }
    Ok(())
}

/// The number of cards, or why the machine has none. An error if it may have one that cannot be used.
pub(in crate::gpu) fn count() -> Result<Result<u32, &'static str>> {
    check_process()?;
    if !sys::is_driver_present() {
        return Ok(Err("no NVIDIA driver is installed"));
    }
    STARTED_IN.get_or_init(process::generation);
    let counted = driver_version().and_then(|version| {
        if version < OLDEST_DRIVER {
            let ((major, minor), (needed_major, needed_minor)) = (version, OLDEST_DRIVER);
            return Err(Error::Machine(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}, so update it to {needed_major}.{needed_minor} or later"
            )));
        }
        cust::init(CudaFlags::empty()).and_then(|()| Device::num_devices()).during("start the driver")
    });
    let failed_with =
        |code: CUresult| matches!(counted, Err(Error::Cuda { .. })) && sys::last_failure() == code as u32;
    if failed_with(CUresult::CUDA_ERROR_STUB_LIBRARY) {
        Ok(Err("the only libcuda is the toolkit's stub, and no NVIDIA driver"))
    } else if failed_with(CUresult::CUDA_ERROR_NO_DEVICE) || matches!(counted, Ok(0)) {
        Ok(Err("the NVIDIA driver finds no device"))
    } else {
        counted.map(Ok)
    }
}

fn driver_version() -> Result<(u32, u32)> {
    let version = CudaApiVersion::get().during("read the driver's version")?;
    Ok((version.major() as u32, version.minor() as u32))
}

/// The calling thread's context and capture mode, which are put back when this is dropped.
pub(super) struct Visit {
    context: sys::CUcontext,
    mode: CUstreamCaptureMode,
}

impl Visit {
    fn begin() -> Result<Self> {
        check_process()?;
        // In any other mode, an allocation or a wait would spoil a graph that another thread is capturing.
        let (mut context, mut mode) = (ptr::null_mut(), CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        call!("read the context", cuCtxGetCurrent(&mut context))?;
        call!("set the capture mode", cuThreadExchangeStreamCaptureMode(&mut mode))?;
        Ok(Self { context, mode })
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let _ = call!("restore the capture mode", cuThreadExchangeStreamCaptureMode(&mut self.mode));
        let _ = call!("restore the context", cuCtxSetCurrent(self.context));
    }
}

/// A card's context and loaded kernels. They last as long as the process, so opening a card again is free.
pub(super) struct Loaded {
    context: Context,
    pub card: Card,
    pub ordinal: u32,
    modules: Mutex<HashMap<(ModuleName, Option<&'static str>), &'static Module>>,
    functions: Mutex<HashMap<(ModuleName, &'static str), &'static Function<'static>>>,
}

// SAFETY: the CUDA driver's handles may be used from any thread on which their context is current.
unsafe impl Sync for Loaded {}

impl Loaded {
    pub fn get(ordinal: u32) -> Result<&'static Self> {
        static OPENED: Mutex<BTreeMap<u32, &'static Loaded>> = Mutex::new(BTreeMap::new());
        check_process()?;
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match opened.get(&ordinal) {
            Some(loaded) => *loaded,
            None => Box::leak(Box::new(Self::open(ordinal)?)),
        };
        Ok(*opened.entry(ordinal).or_insert(loaded))
    }

    /// Makes the context current on the calling thread, for as long as the visit lasts.
    pub fn enter(&self) -> Result<Visit> {
        let visit = Visit::begin()?;
        CurrentContext::set_current(&self.context).during("select the context").map(|()| visit)
    }

    fn open(ordinal: u32) -> Result<Self> {
        let cards = crate::Gpu::count()?;
        if ordinal >= cards {
            return Err(Error::Machine(format!(
                "there is no GPU {ordinal}: the driver finds {cards}, numbered from 0"
            )));
        }
        let device = Device::get_device(ordinal).during("find the device")?;
        let attribute =
            |which| device.get_attribute(which).during("describe the device").map(|value| value as u32);
        let compute_capability = (
            attribute(DeviceAttribute::ComputeCapabilityMajor)?,
            attribute(DeviceAttribute::ComputeCapabilityMinor)?,
        );
        // cust has no names for these.
        let newer_attribute = |which: CUdevice_attribute| {
            let mut value = 0;
            call!("describe the device", cuDeviceGetAttribute(&mut value, which, device.as_raw()))
                .map(|()| value as u32)
        };
        let driver_version = driver_version()?;
        let card = Card {
            name: device.name().during("describe the device")?,
            compute_capability,
            driver_version,
            arch: choose_arch(compute_capability, driver_version, env::var("HOTLOOP_PTX").ok().as_deref())?,
            multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)? as usize,
            memory_bytes: device.total_memory().during("describe the device")?,
            l2_bytes: attribute(DeviceAttribute::L2CacheSize)? as usize,
            shared_bytes: newer_attribute(
                CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )? as usize,
            single_speedup: newer_attribute(
                CUdevice_attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
            )?,
        };
        let _visit = Visit::begin()?;
        let context = Context::new(device).during("create a context")?;
        Ok(Self { context, card, ordinal, modules: Mutex::default(), functions: Mutex::default() })
    }

    /// The part of a module that has this kernel, or the part that all uses of it need.
    pub fn module(&self, name: ModuleName, kernel: Option<&'static str>) -> Result<&'static Module> {
        let runs = |&&(built, sm, _): &&_| built == name && sm <= self.card.arch as u32;
        let (_, _, ptx) = MODULES.iter().rfind(runs).expect("every module is built");
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let (alone, text) = if name.1.is_empty() { (None, vec![*ptx]) } else { part_with(ptx, kernel) };
        if let Some(module) = modules.get(&(name, alone)) {
            return Ok(module);
        }
        let module = self.compile(name, &text.concat())?;
        Ok(*modules.entry((name, alone)).or_insert(Box::leak(Box::new(module))))
    }

    /// The machine code is the same on any number of threads.
    fn compile(&self, name: ModuleName, ptx: &str) -> Result<Module> {
        const SPLIT_COMPILE: u32 = 34;
        let (ptx, mut module) = (CString::new(ptx).expect("PTX is text"), ptr::null_mut());
        let (mut option, mut threads) = (SPLIT_COMPILE, ptr::without_provenance_mut(COMPILER_THREADS));
        let options = u32::from(self.card.driver_version >= OLDEST_SPLITTING_DRIVER);
        call!(
            format_args!("compile the {} kernels", name.0),
            cuModuleLoadDataEx(
                &mut module,
                ptx.as_ptr().cast(),
                options,
                (&raw mut option).cast(),
                &mut threads
            )
        )?;
        // SAFETY: a `Module` is this handle and nothing else, as the sizes show. cust has no such option.
        Ok(unsafe { std::mem::transmute::<sys::CUmodule, Module>(module) })
    }

    pub fn function(&self, entry: Entry) -> Result<&'static Function<'static>> {
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (entry.module, entry.name);
        if let Some(function) = functions().get(&key) {
            return Ok(function);
        }
        let function = self
            .module(entry.module, Some(entry.name))?
            .get_function(entry.name)
            .during(format_args!("find {}", entry.name))?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(
            format_args!("give {} its {} bytes of shared memory", entry.name, entry.shared_bytes),
            cuFuncSetAttribute(function.to_raw(), limit, entry.shared_bytes as i32)
        )?;
        Ok(*functions().entry(key).or_insert(Box::leak(Box::new(function))))
    }
}

/// The pieces of a module's PTX that are compiled with this kernel, and its name if it is compiled alone.
///
/// The direct solver has long kernels for each kind of matrix and of solve, and a program uses few of them.
fn part_with<'a>(ptx: &'a str, kernel: Option<&'a str>) -> (Option<&'a str>, Vec<&'a str>) {
    const ENTRY: &str = ".visible .entry ";
    const LONG: usize = 40_000;
    let starts = Vec::from_iter(memchr::memmem::find_iter(ptx.as_bytes(), ENTRY).chain([ptx.len()]));
    let (head, entries) = (&ptx[..starts[0]], starts.windows(2).map(|ends| &ptx[ends[0]..ends[1]]));
    let (long, short): (Vec<&str>, Vec<&str>) = entries.partition(|entry| entry.len() > LONG);
    match long.into_iter().find(|entry| entry[ENTRY.len()..].split('(').next() == kernel) {
        Some(entry) => (kernel, vec![head, entry]),
        None => (None, [vec![head], short].concat()),
    }
}

/// The newest build that both the card and the driver can run, or the one asked for.
fn choose_arch((major, minor): (u32, u32), driver: (u32, u32), asked: Option<&str>) -> Result<Arch> {
    let runs = |&arch: &Arch| {
        arch as u32 <= 10 * major + minor && (arch < Arch::Sm90 || driver >= OLDEST_SM90_DRIVER)
    };
    let mut builds = Arch::ALL.into_iter().filter(runs);
    match asked {
        None => builds.next_back().ok_or_else(|| {
            Error::Machine(format!(
                "the GPU has compute capability {major}.{minor}, and 7.0 is needed; {}",
                Remedy::CpuBackend
            ))
        }),
        Some(name) => builds.find(|&arch| name == format!("sm_{}", arch as u32)).ok_or_else(|| {
            Error::Input(format!(
                "HOTLOOP_PTX is {name}, which is not one of sm_70, sm_80 and sm_90 that this card runs"
            ))
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_the_newest_build_that_it_and_its_driver_run() {
        let choose = |card, driver, asked| choose_arch(card, driver, asked).ok();
        assert_eq!(choose((6, 1), (12, 0), None), None);
        assert_eq!(choose((7, 5), (12, 0), None), Some(Arch::Sm70));
        assert_eq!(choose((8, 9), (12, 0), None), Some(Arch::Sm80));
        assert_eq!(choose((12, 0), (13, 0), None), Some(Arch::Sm90));
        assert_eq!(choose((9, 0), (11, 4), None), Some(Arch::Sm80));
        assert_eq!(choose((9, 0), (13, 0), Some("sm_70")), Some(Arch::Sm70));
        assert_eq!(choose((8, 0), (13, 0), Some("sm_90")), None);
    }

    #[test]
    fn every_kernel_is_in_its_part_of_a_module() {
        for (name, _, ptx) in MODULES.iter().filter(|(name, ..)| !name.1.is_empty()) {
            assert!(!ptx.contains(".func"), "{name:?} has a function, which the parts would have to share");
            for kernel in ptx.split(".entry ").skip(1).filter_map(|entry| entry.split('(').next()) {
                let (alone, pieces) = part_with(ptx, Some(kernel));
                assert!(pieces[0].contains(".target") && pieces.concat().contains(&format!(" {kernel}(")));
                assert_eq!(alone.is_none(), pieces == part_with(ptx, None).1);
            }
        }
    }

    #[test]
    fn the_compiler_does_not_copy_a_barrier_into_branches() {
        let probes: Vec<_> = MODULES.iter().filter(|(name, ..)| name.0 == "probe").collect();
        assert_eq!(probes.len(), Arch::ALL.len());
        for (_, sm, ptx) in probes {
            for (name, barriers) in [("one_barrier(", 1), ("gather(", 4)] {
                let entry = ptx.split(".entry ").find(|entry| entry.starts_with(name)).unwrap();
                assert_eq!(entry.matches("barrier.sync").count(), barriers, "{name}) for sm_{sm}");
            }
        }
    }
}
