//! The CUDA driver, through cust.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fmt, slice};

use cust::context::{Context, CurrentContext};
use cust::device::{Device, DeviceAttribute};
use cust::error::{CudaError, CudaResult};
use cust::function::Function;
use cust::module::Module;
use cust::stream::StreamFlags;
use cust::sys::{self, CUresult};
use cust::{CudaApiVersion, CudaFlags};
use hotloop_device::Arch;

use super::Card;
use super::driver::{Driver, Entry, Handle, Memory};
use crate::pages::{self, HUGE_PAGE_BYTES};
use crate::{Error, Result};

/// Each module's name, compute capability and PTX.
const MODULES: &[(&str, u32, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// The driver that first had all that this file calls, and the one that first read the sm_90 PTX.
const OLDEST_DRIVER: (u32, u32) = (11, 4);
const OLDEST_SM90_DRIVER: (u32, u32) = (11, 8);

/// Names the operation of a failed CUDA call.
trait During<T> {
    fn during(self, operation: impl fmt::Display) -> Result<T>;
}

fn failure(operation: impl fmt::Display, cause: String, out_of_memory: bool) -> Error {
    let advice = if out_of_memory { "; free some of the card's memory, or use --backend cpu" } else { "" };
    Error::Cuda { operation: operation.to_string(), cause: cause + advice }
}

impl<T> During<T> for CudaResult<T> {
    fn during(self, operation: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            failure(operation, error.to_string().replace('"', ""), error == CudaError::OutOfMemory)
        })
    }
}

impl During<()> for CUresult {
    fn during(self, operation: impl fmt::Display) -> Result<()> {
        if self == CUresult::CUDA_SUCCESS {
            return Ok(());
        }
        let mut text = c"unknown error".as_ptr();
        // SAFETY: on success the driver points `text` at a static string.
        let text = unsafe {
            (sys::cuGetErrorString(self, &mut text) == CUresult::CUDA_SUCCESS).then(|| CStr::from_ptr(text))
        };
        let cause = text.map_or_else(|| format!("{self:?}"), |text| text.to_string_lossy().into_owned());
        Err(failure(operation, cause, self == CUresult::CUDA_ERROR_OUT_OF_MEMORY))
    }
}

/// Makes a raw driver call and names its operation.
macro_rules! call {
    ($operation:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the stream's context is current; handles come from this driver and are alive, results go
        // to locals, and the `Driver` trait's callers vouch for memory ranges.
        unsafe { sys::$function($($argument),*) }.during($operation)
    };
}

pub(super) fn count() -> Result<u32> {
    let absent = |why: &str| Error::Machine(format!("no GPU can be used: {why}; --backend cpu needs none"));
    // SAFETY: only tries to open the driver's library. Any other call would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(absent("no NVIDIA driver is installed"));
    }
    let version = driver_version()?;
    if version < OLDEST_DRIVER {
        let ((major, minor), (needed_major, needed_minor)) = (version, OLDEST_DRIVER);
        return Err(absent(&format!(
            "the NVIDIA driver supports CUDA {major}.{minor}, so update it to {needed_major}.{needed_minor} or later"
        )));
    }
    match cust::init(CudaFlags::empty()).and_then(|()| Device::num_devices()) {
        Ok(0) | Err(CudaError::NoDevice) => Err(absent("the NVIDIA driver finds no device")),
        counted => counted.during("start the driver"),
    }
}

fn driver_version() -> Result<(u32, u32)> {
    let version = CudaApiVersion::get().during("read the driver's version")?;
    Ok((version.major() as u32, version.minor() as u32))
}

/// A card's context and loaded kernels. They last as long as the process, so opening a card again is free.
struct Loaded {
    context: Context,
    card: Card,
    modules: Mutex<HashMap<&'static str, &'static Module>>,
    functions: Mutex<HashMap<(&'static str, &'static str), &'static Function<'static>>>,
}

// SAFETY: the CUDA driver's handles may be used from any thread on which their context is current.
unsafe impl Sync for Loaded {}

impl Loaded {
    fn open(ordinal: u32) -> Result<Self> {
        let cards = count()?;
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
        let mut shared_bytes = 0;
        let opt_in = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        call!("describe the device", cuDeviceGetAttribute(&mut shared_bytes, opt_in, device.as_raw()))?;
        let driver_version = driver_version()?;
        let card = Card {
            name: device.name().during("describe the device")?,
            compute_capability,
            driver_version,
            arch: choose_arch(compute_capability, driver_version, env::var("HOTLOOP_PTX").ok().as_deref())?,
            multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)? as usize,
            memory_bytes: device.total_memory().during("describe the device")?,
            l2_bytes: attribute(DeviceAttribute::L2CacheSize)? as usize,
            shared_bytes: shared_bytes as usize,
        };
        let context = Context::new(device).during("create a context")?;
        Ok(Self { context, card, modules: Mutex::default(), functions: Mutex::default() })
    }

    fn module(&self, name: &'static str) -> Result<&'static Module> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = modules.get(name) {
            return Ok(module);
        }
        let wanted = (name, self.card.arch as u32);
        let (_, _, ptx) =
            MODULES.iter().find(|&&(name, sm, _)| (name, sm) == wanted).expect("every module is built");
        let module = Module::from_ptx(ptx, &[]).during(format_args!("compile the {name} kernels"))?;
        Ok(*modules.entry(name).or_insert(Box::leak(Box::new(module))))
    }

    fn function(&self, entry: Entry) -> Result<&'static Function<'static>> {
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (entry.module, entry.name);
        if let Some(function) = functions().get(&key) {
            return Ok(function);
        }
        let function = self
            .module(entry.module)?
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

/// The newest build that both the card and the driver can run, or the one asked for.
fn choose_arch((major, minor): (u32, u32), driver: (u32, u32), asked: Option<&str>) -> Result<Arch> {
    let runs = |&arch: &Arch| {
        arch as u32 <= 10 * major + minor && (arch < Arch::Sm90 || driver >= OLDEST_SM90_DRIVER)
    };
    let mut builds = Arch::ALL.into_iter().filter(runs);
    match asked {
        None => builds.next_back().ok_or_else(|| {
            Error::Machine(format!(
                "the GPU has compute capability {major}.{minor}, and 7.0 is needed; use --backend cpu"
            ))
        }),
        Some(name) => builds.find(|&arch| name == format!("sm_{}", arch as u32)).ok_or_else(|| {
            Error::Input(format!(
                "HOTLOOP_PTX is {name}, which is not one of sm_70, sm_80 and sm_90 that this card runs"
            ))
        }),
    }
}

/// Large pinned arrays are our own huge pages, registered with the driver: a seventh of the time of its allocation.
fn registered_layout(bytes: usize) -> Option<Layout> {
    // Whole pages, since a copy fails if its range is registered in part.
    let layout = Layout::from_size_align(bytes, HUGE_PAGE_BYTES).ok()?.pad_to_align();
    (cfg!(target_os = "linux") && bytes >= 32 << 20).then_some(layout)
}

pub(super) struct Stream {
    loaded: &'static Loaded,
    stream: cust::stream::Stream,
    capturing: AtomicBool,
}

impl Stream {
    pub fn open(ordinal: u32) -> Result<Self> {
        static OPENED: Mutex<BTreeMap<u32, &'static Loaded>> = Mutex::new(BTreeMap::new());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match opened.get(&ordinal) {
            Some(loaded) => *loaded,
            None => Box::leak(Box::new(Loaded::open(ordinal)?)),
        };
        opened.insert(ordinal, loaded);
        Self::new(loaded, false)
    }

    fn new(loaded: &'static Loaded, urgent: bool) -> Result<Self> {
        CurrentContext::set_current(&loaded.context).during("select the context")?;
        let stream = cust::stream::Stream::new(StreamFlags::NON_BLOCKING, Some(-i32::from(urgent)));
        Ok(Self { loaded, stream: stream.during("create a stream")?, capturing: AtomicBool::new(false) })
    }

    /// Makes the context current on the calling thread, and gives the stream.
    fn enter(&self) -> Result<sys::CUstream> {
        CurrentContext::set_current(&self.loaded.context).during("select the context")?;
        Ok(self.stream.as_inner())
    }
}

// The `drop_` methods and `free` ignore failure: it means a fault that a call with a result has reported.
impl Driver for Stream {
    fn card(&self) -> &Card {
        &self.loaded.card
    }

    fn free_bytes(&self) -> Result<usize> {
        self.enter()?;
        Ok(cust::memory::mem_get_info().during("read the free memory")?.0)
    }

    fn fork(&self, urgent: bool) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(Self::new(self.loaded, urgent)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.enter()?;
        self.stream.synchronize().during("finish the queued kernels")
    }

    fn allocate(&self, memory: Memory, bytes: usize) -> Result<NonNull<u8>> {
        self.enter()?;
        let megabytes = bytes.div_ceil(1_000_000);
        let start = if memory == Memory::Device {
            let mut address = 0;
            call!(format_args!("allocate {megabytes} MB on the card"), cuMemAlloc_v2(&mut address, bytes))?;
            address as *mut u8
        } else if let Some(layout) = registered_layout(bytes) {
            // SAFETY: the layout is not empty.
            let start = NonNull::new(unsafe { System.alloc(layout) });
            let start =
                start.ok_or_else(|| Error::Machine(format!("not enough memory to pin {megabytes} MB")))?;
            // SAFETY: the range was just allocated.
            pages::take::<u8>(unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), bytes) });
            let start = start.as_ptr();
            call!(
                format_args!("pin {megabytes} MB of host memory"),
                cuMemHostRegister_v2(start.cast(), bytes, 0)
            )
            // SAFETY: as allocated above.
            .inspect_err(|_| unsafe { System.dealloc(start, layout) })?;
            start
        } else {
            let mut address = ptr::null_mut();
            call!(format_args!("pin {megabytes} MB of host memory"), cuMemHostAlloc(&mut address, bytes, 0))?;
            address.cast()
        };
        Ok(NonNull::new(start).expect("a successful allocation is not null"))
    }

    unsafe fn free(&self, memory: Memory, start: NonNull<u8>, bytes: usize) {
        // Every arm waits for the device, so queued work never sees its memory go.
        let _ = self.enter().and_then(|_| match memory {
            Memory::Device => call!("free memory", cuMemFree_v2(start.as_ptr() as u64)),
            Memory::Pinned if let Some(layout) = registered_layout(bytes) => {
                call!("finish the queued kernels", cuCtxSynchronize())?;
                call!("free memory", cuMemHostUnregister(start.as_ptr().cast()))?;
                // SAFETY: `allocate` took this memory with this layout, and the driver has let go of it.
                unsafe { System.dealloc(start.as_ptr(), layout) };
                Ok(())
            }
            Memory::Pinned => call!("free memory", cuMemFreeHost(start.as_ptr().cast())),
        });
    }

    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        let stream = self.enter()?;
        call!(format_args!("copy {bytes} bytes"), cuMemcpyAsync(to as u64, from as u64, bytes, stream))
    }

    unsafe fn fill(&self, to: *mut u8, byte: u8, bytes: usize) -> Result<()> {
        let stream = self.enter()?;
        call!(format_args!("fill {bytes} bytes"), cuMemsetD8Async(to as u64, byte, bytes, stream))
    }

    fn resident_blocks(&self, entry: Entry) -> Result<usize> {
        self.enter()?;
        let function = self.loaded.function(entry)?;
        let each =
            function.max_active_blocks_per_multiprocessor((entry.threads as u32).into(), entry.shared_bytes);
        Ok(each.during(format_args!("size a launch of {}", entry.name))? as usize
            * self.card().multiprocessors)
    }

    unsafe fn launch(
        &self,
        entry: Entry,
        blocks: usize,
        cooperative: bool,
        arguments: *const u8,
    ) -> Result<()> {
        let stream = self.enter()?;
        let function = self.loaded.function(entry)?;
        let operation = format_args!("launch {} on {blocks} blocks", entry.name);
        // The driver refuses a count that has saturated.
        let blocks = u32::try_from(blocks).unwrap_or(u32::MAX);
        let (threads, shared) = (entry.threads as u32, entry.shared_bytes as u32);
        let mut list = [arguments.cast_mut().cast()];
        if cooperative {
            let (function, list) = (function.to_raw(), list.as_mut_ptr());
            call!(
                operation,
                cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, list)
            )
        } else {
            // SAFETY: the entry takes one argument, and the caller vouches for it.
            unsafe { self.stream.launch(function, blocks, threads, shared, &list) }.during(operation)
        }
    }

    fn record_event(&self) -> Result<Handle> {
        let (stream, mut event) = (self.enter()?, ptr::null_mut());
        call!("create an event", cuEventCreate(&mut event, 0))?;
        call!("record an event", cuEventRecord(event, stream))?;
        Ok(event as Handle)
    }

    fn queue_wait(&self, event: Handle) -> Result<()> {
        let stream = self.enter()?;
        call!("order two streams", cuStreamWaitEvent(stream, event as sys::CUevent, 0))
    }

    fn wait(&self, event: Handle) -> Result<()> {
        self.enter()?;
        call!("finish the queued kernels", cuEventSynchronize(event as sys::CUevent))
    }

    fn seconds_between(&self, start: Handle, end: Handle) -> Result<f64> {
        self.wait(end)?;
        let mut milliseconds = 0.0;
        call!(
            "read a timer",
            cuEventElapsedTime(&mut milliseconds, start as sys::CUevent, end as sys::CUevent)
        )?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    fn drop_event(&self, event: Handle) {
        let _ = self.enter().and_then(|_| call!("free an event", cuEventDestroy_v2(event as sys::CUevent)));
    }

    fn begin_capture(&self) -> Result<()> {
        let (stream, mode) = (self.enter()?, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        call!("begin a graph", cuStreamBeginCapture_v2(stream, mode))?;
        self.capturing.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn is_capturing(&self) -> bool {
        self.capturing.load(Ordering::Relaxed)
    }

    fn end_capture(&self) -> Result<Handle> {
        self.capturing.store(false, Ordering::Relaxed);
        let (stream, mut graph, mut ready) = (self.enter()?, ptr::null_mut(), ptr::null_mut());
        call!("end a graph", cuStreamEndCapture(stream, &mut graph))?;
        let built = call!("build a graph", cuGraphInstantiateWithFlags(&mut ready, graph, 0));
        call!("free a graph", cuGraphDestroy(graph))?;
        built.map(|()| ready as Handle)
    }

    fn replay(&self, graph: Handle) -> Result<()> {
        let stream = self.enter()?;
        call!("launch a graph", cuGraphLaunch(graph as sys::CUgraphExec, stream))
    }

    fn drop_graph(&self, graph: Handle) {
        let _ =
            self.enter().and_then(|_| call!("free a graph", cuGraphExecDestroy(graph as sys::CUgraphExec)));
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
    fn the_compiler_does_not_copy_a_barrier_into_branches() {
        let probes: Vec<_> = MODULES.iter().filter(|(name, ..)| *name == "probe").collect();
        assert_eq!(probes.len(), Arch::ALL.len());
        for (_, sm, ptx) in probes {
            for (name, barriers) in [("one_barrier(", 1), ("gather(", 4)] {
                let entry = ptx.split(".entry ").find(|entry| entry.starts_with(name)).unwrap();
                assert_eq!(entry.matches("barrier.sync").count(), barriers, "{name}) for sm_{sm}");
            }
        }
    }
}
