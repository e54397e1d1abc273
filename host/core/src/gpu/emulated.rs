//! The emulator as a driver. Work runs as it is queued, so streams and events order nothing.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hotloop_device::{Arch, emulator};

use super::Card;
use super::driver::{Driver, Entry, Handle, Memory};
use crate::{Error, Result};

/// New memory: NaN in either precision, or an index out of bounds, but not the all ones that kernels use as a mark.
const FRESH: [u8; 4] = 0xfffb_0001_u32.to_ne_bytes();

type Step = Arc<dyn Fn() + Send + Sync>;

/// What the streams of one emulated card share.
struct Shared {
    card: Card,
    opened: Instant,
    used_bytes: AtomicUsize,
    graphs: Mutex<Vec<Vec<Step>>>,
}

pub(super) struct Emulator {
    shared: Arc<Shared>,
    capture: Mutex<Option<Vec<Step>>>,
}

impl Emulator {
    pub fn new(arch: Arch) -> Self {
        let card = Card {
            name: "emulator".into(),
            compute_capability: (arch as u32 / 10, 0),
            driver_version: (0, 0),
            arch,
            multiprocessors: 3,
            memory_bytes: 4 << 30,
            l2_bytes: 1 << 20,
            single_speedup: 2,
            // The least of any card that runs each build.
            shared_bytes: [64 << 10, 99 << 10, 99 << 10][(arch as usize - 70) / 10],
        };
        let shared = Shared {
            card,
            opened: Instant::now(),
            used_bytes: AtomicUsize::new(0),
            graphs: Mutex::default(),
        };
        Self { shared: Arc::new(shared), capture: Mutex::default() }
    }

    fn queue(&self, step: impl Fn() + Send + Sync + 'static) -> Result<()> {
        if let Some(steps) = self.capture.lock().unwrap().as_mut() {
            steps.push(Arc::new(step));
            return Ok(());
        }
        step();
        Ok(())
    }
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 256).expect("no more than the card holds")
}

impl Driver for Emulator {
    fn card(&self) -> &Card {
        &self.shared.card
    }

    fn card_identity(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.card().memory_bytes - self.shared.used_bytes.load(Ordering::Relaxed))
    }

    fn fork(&self) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(Self { shared: self.shared.clone(), capture: Mutex::default() }))
    }

    fn synchronize(&self) -> Result<()> {
        assert!(!self.is_capturing(), "a stream cannot be waited for while it records a graph");
        Ok(())
    }

    fn allocate(&self, memory: Memory, bytes: usize) -> Result<NonNull<u8>> {
        if memory == Memory::Device {
            if bytes > self.free_bytes()? {
                return Err(Error::Cuda {
                    operation: format!("allocate {bytes} bytes"),
                    cause: "out of memory".into(),
                });
            }
            self.shared.used_bytes.fetch_add(bytes, Ordering::Relaxed);
        }
        // SAFETY: `bytes` is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout(bytes)) }).expect("host memory");
        // SAFETY: the range was just allocated.
        unsafe { std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>().as_ptr(), bytes) }
            .iter_mut()
            .zip(FRESH.iter().cycle())
            .for_each(|(byte, &value)| _ = byte.write(value));
        Ok(start)
    }

    unsafe fn free(&self, memory: Memory, start: NonNull<u8>, bytes: usize) {
        if memory == Memory::Device {
            self.shared.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
        }
        // SAFETY: the caller passes what `allocate` gave.
        unsafe { alloc::dealloc(start.as_ptr(), layout(bytes)) }
    }

    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        let (to, from) = (to as usize, from as usize);
        // SAFETY: the caller vouches for both ranges.
        self.queue(move || unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) })
    }

    unsafe fn fill(&self, to: *mut u8, byte: u8, bytes: usize) -> Result<()> {
        let to = to as usize;
        // SAFETY: the caller vouches for the range.
        self.queue(move || unsafe { ptr::write_bytes(to as *mut u8, byte, bytes) })
    }

    fn resident_blocks(&self, _: Entry) -> Result<usize> {
        Ok(self.card().multiprocessors)
    }

    unsafe fn launch(
        &self,
        entry: Entry,
        blocks: usize,
        cooperative: bool,
        arguments: *const u8,
    ) -> Result<()> {
        let Entry { name, threads, shared_bytes, .. } = entry;
        assert!(
            shared_bytes <= self.card().shared_bytes,
            "{name} wants more shared memory than the card has"
        );
        assert!(
            !cooperative || blocks <= self.resident_blocks(entry)?,
            "{name} has more blocks than run at once"
        );
        let launch = emulator::Launch { arch: self.card().arch, blocks, threads, shared_bytes, cooperative };
        // SAFETY: the caller passes the entry's argument struct, whose padding stays uninitialised.
        let arguments =
            unsafe { slice::from_raw_parts(arguments.cast::<MaybeUninit<u8>>(), entry.argument_bytes) }
                .to_vec();
        // SAFETY: `arguments` is a copy of that struct.
        self.queue(move || emulator::run(launch, &|| unsafe { (entry.run)(arguments.as_ptr().cast()) }))
    }

    fn record_event(&self, _: Option<Handle>) -> Result<Handle> {
        Ok(self.shared.opened.elapsed().as_nanos() as Handle)
    }

    fn queue_wait(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn wait(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn seconds_between(&self, start: Handle, end: Handle) -> Result<f64> {
        Ok((end - start) as f64 / 1e9)
    }

    fn drop_event(&self, _: Handle) {}

    fn begin_capture(&self) -> Result<()> {
        *self.capture.lock().unwrap() = Some(Vec::new());
        Ok(())
    }

    fn is_capturing(&self) -> bool {
        self.capture.lock().unwrap().is_some()
    }

    fn end_capture(&self) -> Result<Handle> {
        let mut graphs = self.shared.graphs.lock().unwrap();
        graphs.push(self.capture.lock().unwrap().take().expect("a capture was begun"));
        Ok(graphs.len() - 1)
    }

    fn replay(&self, graph: Handle) -> Result<()> {
        let steps = self.shared.graphs.lock().unwrap()[graph].clone();
        self.queue(move || steps.iter().for_each(|step| step()))
    }

    fn drop_graph(&self, graph: Handle) {
        self.shared.graphs.lock().unwrap()[graph].clear();
    }
}
