//! MPI as a transport: the only code that calls it.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};

use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

use super::{Ranks, Transport, sleep_until};
use crate::{Error, Result};

/// MPI counts in 32 bits, so a longer message goes in pieces.
const LONGEST_MESSAGE: usize = 1 << 30;

/// This process's part in an MPI job. Dropping it, as a panic does, leaves MPI unfinished: the launcher then ends
/// the other ranks, where finishing would wait for them.
pub struct World {
    universe: ManuallyDrop<Universe>,
    ranks: Ranks,
}

impl World {
    /// Starts MPI, which a process can do once.
    pub fn join() -> Result<Self> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| Error::Machine("MPI has been started already".into()))?;
        let ranks = Ranks::from_communicator(&universe.world());
        Ok(Self { universe: ManuallyDrop::new(universe), ranks })
    }

    /// The first words with which the MPI library describes itself, such as `Open MPI v4.1.4`. It need not be started.
    pub fn library() -> Option<String> {
        let text = mpi::environment::library_version().ok()?;
        Some(text.split([',', '\n', '\0']).next()?.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// The name of this rank's node.
    pub fn node(&self) -> String {
        mpi::environment::processor_name().unwrap_or_default()
    }

    /// Waits for all ranks to leave.
    pub fn leave(self) {
        drop(ManuallyDrop::into_inner(self.universe));
    }

    /// Ends all ranks at once, with this exit status.
    pub fn abort(&self, status: u8) -> ! {
        self.universe.world().abort(status.into())
    }
}

impl Ranks {
    /// The ranks of a communicator, in a program that has started MPI itself and will finish it. All of them call this.
    ///
    /// The library works on a duplicate, so its messages never meet the program's. It calls MPI only on the thread
    /// that calls it, so `MPI_THREAD_FUNNELED` is enough.
    pub fn from_communicator(communicator: &impl Communicator) -> Self {
        let (rank, size) = (communicator.rank() as usize, communicator.size() as usize);
        Self::new(Mpi { rank, size, communicator: Mutex::new(ManuallyDrop::new(communicator.duplicate())) })
    }
}

struct Mpi {
    rank: usize,
    size: usize,
    /// MPI is called by one thread at a time.
    communicator: Mutex<ManuallyDrop<SimpleCommunicator>>,
}

// SAFETY: a communicator is a handle that any thread of the process may hold, and the lock keeps its calls apart.
unsafe impl Send for Mpi {}
// SAFETY: as above.
unsafe impl Sync for Mpi {}

/// After MPI has finished, freeing a communicator would end the program.
impl Drop for Mpi {
    fn drop(&mut self) {
        let mut is_finished = 0;
        // SAFETY: MPI allows this call at any time.
        unsafe { mpi::ffi::MPI_Finalized(&mut is_finished) };
        if is_finished == 0 && !std::thread::panicking() {
            // SAFETY: the communicator is not used again.
            unsafe { ManuallyDrop::drop(self.communicator.get_mut().unwrap_or_else(PoisonError::into_inner)) }
        }
    }
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    /// MPI's own errors end the job, unless the program has set another handler.
    fn exchange(
        &self,
        sends: Vec<(usize, &[u8])>,
        receives: Vec<(usize, &mut [u8])>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let world = self.communicator.lock().unwrap_or_else(PoisonError::into_inner);
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (rank, room) in receives {
                let source = world.process_at_rank(rank as i32);
                let pieces = room.chunks_mut(LONGEST_MESSAGE);
                requests.extend(pieces.map(|piece| source.immediate_receive_into(scope, piece)));
            }
            for (rank, bytes) in sends {
                let destination = world.process_at_rank(rank as i32);
                let pieces = bytes.chunks(LONGEST_MESSAGE);
                requests.extend(pieces.map(|piece| destination.immediate_send(scope, piece)));
            }
            meanwhile();
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
        Ok(())
    }

    fn receive_asleep(&self, from: usize, room: &mut [u8]) -> Result<()> {
        sleep_until(|| {
            let world = self.communicator.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(world.process_at_rank(from as i32).immediate_probe().is_some())
        })?;
        self.exchange(Vec::new(), vec![(from, room)], &mut || ())
    }
}
