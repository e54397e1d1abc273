//! A program's ranks, and the functions that carry its messages.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::{Duration, Instant};

use hotloop::cluster::{Balance, Grouping, Ranks, Transport, sleep_until};
use hotloop::gpu::Placement;
use hotloop::{Error, Result};

use crate::boundary::chosen;

/// MPI counts in 32 bits, so a longer message goes in pieces.
const LONGEST_MESSAGE: usize = 1 << 30;
/// A wait spins for so long. After that the rank that it waits for may need this core.
const SPINNING: Duration = Duration::from_micros(300);
/// So many bytes travel at once, and can be waited for asleep, after which a busy core is given back sooner. More may move only
/// while both ranks test for them.
const EAGER_BYTES: usize = 1024;

pub type hotloop_balance = u32;
/// By each group's card or threads. One card keeps all rows if that is faster. Every run gives the same bits.
pub const HOTLOOP_BALANCE_STATIC: hotloop_balance = 0;
pub const HOTLOOP_BALANCE_EQUAL: hotloop_balance = 1;
/// By measured times, starting from the static shares. The last bits can differ between runs.
pub const HOTLOOP_BALANCE_DYNAMIC: hotloop_balance = 2;

/// The ranks of a job, as one of them sees it. `hotloop_mpi.h` fills this in for an MPI communicator.
///
/// The three functions give 0 for success, and are called only on the thread that calls the library. A message has 1 byte to
/// 1 GiB, and meets one of the same length. Those between two ranks must keep their order, and not mix with the program's others.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hotloop_ranks {
    pub rank: u32,
    pub size: u32,
    /// Passed to the functions for as long as the solver lives.
    pub context: *mut c_void,
    pub start_send: Option<
        unsafe extern "C" fn(context: *mut c_void, to: u32, bytes: *const c_void, length: usize) -> c_int,
    >,
    pub start_receive: Option<
        unsafe extern "C" fn(context: *mut c_void, from: u32, room: *mut c_void, length: usize) -> c_int,
    >,
    /// Without waiting, sets `*finished` to whether all messages that were started have ended.
    pub test: Option<unsafe extern "C" fn(context: *mut c_void, finished: *mut c_int) -> c_int>,
    /// The groups on each node, which take its GPUs in turn. 0 gives one for each GPU, or one for a node with none.
    pub groups: u32,
    pub balance: hotloop_balance,
    /// What tells nodes apart. NULL gives the host's name.
    pub node: *const c_char,
}

struct Callbacks(hotloop_ranks);

// SAFETY: the library calls the functions only on its caller's thread, and a handle serves one thread at a time.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

impl hotloop_ranks {
    /// # Safety
    /// The functions do as this struct's comments say.
    pub(crate) unsafe fn ranks(&self) -> Result<Ranks> {
        if self.rank >= self.size {
            return Err(Error::Input(format!("there is no rank {} among {}", self.rank, self.size)));
        }
        if self.size > 1 && (self.start_send.is_none() || self.start_receive.is_none() || self.test.is_none())
        {
            return Err(Error::Input("start_send, start_receive or test is NULL".into()));
        }
        Ok(Ranks::new(Callbacks(*self)))
    }

    /// # Safety
    /// `node` is null or a C string.
    pub(crate) unsafe fn grouping(&self, placement: Placement) -> Result<Grouping> {
        let choices = [
            (HOTLOOP_BALANCE_STATIC, Balance::Static),
            (HOTLOOP_BALANCE_EQUAL, Balance::Equal),
            (HOTLOOP_BALANCE_DYNAMIC, Balance::Dynamic),
        ];
        // SAFETY: the caller's duty.
        let node =
            (!self.node.is_null()).then(|| unsafe { CStr::from_ptr(self.node) }.to_string_lossy().into());
        let balance = chosen(self.balance, "the balance", &choices)?;
        Ok(Grouping { placement, groups: self.groups as usize, balance, node })
    }
}

fn succeeded(status: Option<c_int>, function: &str) -> Result<()> {
    match status.unwrap_or(0) {
        0 => Ok(()),
        status => Err(Error::Machine(format!("the program's {function} has failed with {status}"))),
    }
}

impl Callbacks {
    /// # Safety
    /// `room` outlives the messages.
    unsafe fn start_receive(&self, from: usize, room: &mut [u8]) -> Result<()> {
        room.chunks_mut(LONGEST_MESSAGE).try_for_each(|piece| {
            let (room, length) = (piece.as_mut_ptr().cast(), piece.len());
            // SAFETY: the caller's duty.
            let status =
                self.0.start_receive.map(|start| unsafe { start(self.0.context, from as u32, room, length) });
            succeeded(status, "start_receive")
        })
    }

    fn is_finished(&self) -> Result<bool> {
        let mut finished = 1;
        // SAFETY: the header's contract.
        let status = self.0.test.map(|test| unsafe { test(self.0.context, &mut finished) });
        succeeded(status, "test").map(|()| finished != 0)
    }
}

impl Transport for Callbacks {
    fn rank(&self) -> usize {
        self.0.rank as usize
    }

    fn size(&self) -> usize {
        self.0.size as usize
    }

    fn exchange(
        &self,
        sends: Vec<(usize, &[u8])>,
        receives: Vec<(usize, &mut [u8])>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let bytes: usize =
            sends.iter().map(|send| send.1.len()).chain(receives.iter().map(|room| room.1.len())).sum();
        for (from, room) in receives {
            // SAFETY: this waits for the messages below. After a failure the header has the program end the job.
            unsafe { self.start_receive(from, room) }?;
        }
        for (to, piece) in
            sends.iter().flat_map(|&(to, bytes)| bytes.chunks(LONGEST_MESSAGE).map(move |piece| (to, piece)))
        {
            let (bytes, length) = (piece.as_ptr().cast(), piece.len());
            // SAFETY: as above.
            let status =
                self.0.start_send.map(|start| unsafe { start(self.0.context, to as u32, bytes, length) });
            succeeded(status, "start_send")?;
        }
        meanwhile();
        let end_of_spinning = Instant::now() + SPINNING;
        while bytes > 0 && !self.is_finished()? {
            if Instant::now() > end_of_spinning {
                if bytes <= EAGER_BYTES {
                    return sleep_until(|| self.is_finished());
                }
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn receive_asleep(&self, from: usize, room: &mut [u8]) -> Result<()> {
        // SAFETY: as in `exchange`.
        unsafe { self.start_receive(from, room) }?;
        sleep_until(|| self.is_finished())
    }
}
