//! `hotloop solve` under `mpirun`: rank 0 reads, analyses and writes, and all factor.

use hotloop_core::cluster::Ranks;
use hotloop_core::direct::{Offer, Workers};
use hotloop_core::{Backend, Error, Result};

use crate::cli::Session;
use crate::cli::launch::check_shares;

#[derive(clap::Args)]
#[command(next_help_heading = "Options under mpirun")]
pub struct Shares {
    /// Each rank's share of the work, such as 6,1,1, as far as its memory allows. By default by its card or its threads
    #[arg(long, value_name = "S,S,...", value_delimiter = ',')]
    shares: Vec<f64>,
}

impl Shares {
    pub fn check(&self, session: &Session) -> Result<()> {
        check_shares(&self.shares, session.ranks.as_ref().map_or(1, Ranks::size))
    }

    /// This process's backend, and under `mpirun` the workers. Only rank 0 knows whether the job `is_large`.
    pub fn open(&self, session: &Session, is_large: Option<bool>) -> Result<(Backend, Option<Workers>)> {
        let Some(ranks) = &session.ranks else { return Ok((session.backend(is_large == Some(true))?, None)) };
        let backend = session.backend(ranks.announce(is_large)?)?;
        let offer = Offer { speed: self.shares.get(ranks.rank()).copied(), memory: None };
        Workers::new(ranks, &backend, offer).map(|workers| (backend, Some(workers)))
    }
}

/// Runs `work` on all the cores that this process may use, while the other ranks sleep.
pub fn alone<R: Send>(session: &Session, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    if session.ranks.is_none() {
        return work();
    }
    let pool = rayon::ThreadPoolBuilder::new().build();
    pool.map_err(|cause| Error::Machine(format!("cannot start threads: {cause}")))?.install(work)
}

/// Runs rank 0's `work`, or that of a single process.
pub fn lead<R>(workers: Option<&Workers>, work: impl FnOnce() -> Result<R>) -> Result<R> {
    match workers {
        Some(workers) => workers.lead(work).map(|result| result.expect("rank 0 leads")),
        None => work(),
    }
}
