//! Jobs across ranks. Ranks are threads here, but for `command`, which needs the `mpi` feature and Open MPI.

mod command;
mod direct;
mod groups;
mod own_ranks;
mod solving;
mod stats;
#[path = "../iterative/structures.rs"]
mod structures;

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use hotloop::cluster::{Ranks, Transport};
use hotloop::{Error, Result};

/// A channel to and from each rank.
struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Transport for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn exchange(
        &self,
        sends: Vec<(usize, &[u8])>,
        receives: Vec<(usize, &mut [u8])>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let gone = |rank| Error::Machine(format!("rank {rank} has ended"));
        for (rank, bytes) in sends {
            assert!(rank != self.rank && !bytes.is_empty());
            self.to[rank].send(bytes.to_vec()).map_err(|_| gone(rank))?;
        }
        meanwhile();
        for (rank, room) in receives {
            room.copy_from_slice(&self.from.lock().unwrap()[rank].recv().map_err(|_| gone(rank))?);
        }
        Ok(())
    }
}

/// What each of `size` ranks gives.
fn on_ranks<T: Send>(size: usize, work: impl Fn(&Ranks) -> T + Sync) -> Vec<T> {
    let mut senders = vec![Vec::new(); size];
    let mut listen = || {
        let connect = |to: &mut Vec<_>| {
            let (sender, receiver) = channel();
            to.push(sender);
            receiver
        };
        Mutex::new(senders.iter_mut().map(connect).collect())
    };
    let receivers: Vec<_> = (0..size).map(|_| listen()).collect();
    thread::scope(|scope| {
        let work = &work;
        let start = |(rank, (to, from))| scope.spawn(move || work(&Ranks::new(Channels { rank, to, from })));
        let threads: Vec<_> = senders.into_iter().zip(receivers).enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
