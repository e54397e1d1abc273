//! Messages between ranks. Everything is built on one exchange, and sums have a fixed order.

use std::array::from_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::matrix::zeroed;
use crate::{Error, Result};

/// What carries bytes between ranks.
pub trait Transport: Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;

    /// Starts these messages, runs `meanwhile`, and waits for them. No message is empty or to this rank itself,
    /// and each meets one of the same length. Those between two ranks keep their order. It is called only on the
    /// thread that calls the library.
    fn exchange(
        &self,
        sends: Vec<(usize, &[u8])>,
        receives: Vec<(usize, &mut [u8])>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;

    /// Receives one message, which may be long in coming. To wait asleep frees the core for the rank that works meanwhile.
    fn receive_asleep(&self, from: usize, room: &mut [u8]) -> Result<()> {
        self.exchange(Vec::new(), vec![(from, room)], &mut || ())
    }
}

/// Asks until something `is_over`, and sleeps in between. It is noticed within a sixty-fourth of its time, or about 0.1 ms.
pub fn sleep_until(mut is_over: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_over()? {
        std::thread::sleep(
            (started.elapsed() / 64).clamp(Duration::from_micros(30), Duration::from_millis(2)),
        );
    }
    Ok(())
}

/// Some of the ranks, numbered in the order of `members`.
struct Subset {
    all: Ranks,
    members: Vec<usize>,
    rank: usize,
}

impl Transport for Subset {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.members.len()
    }

    fn exchange(
        &self,
        mut sends: Vec<(usize, &[u8])>,
        mut receives: Vec<(usize, &mut [u8])>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let partners =
            sends.iter_mut().map(|send| &mut send.0).chain(receives.iter_mut().map(|room| &mut room.0));
        partners.for_each(|partner| *partner = self.members[*partner]);
        self.all.0.exchange(sends, receives, meanwhile)
    }

    fn receive_asleep(&self, from: usize, room: &mut [u8]) -> Result<()> {
        self.all.0.receive_asleep(self.members[from], room)
    }
}

/// All ranks of a job, as one of them sees it.
#[derive(Clone)]
pub struct Ranks(Arc<dyn Transport>);

/// Consecutive pieces of the given lengths.
pub(crate) fn pieces<'a, T>(mut whole: &'a [T], lengths: &[usize]) -> Vec<&'a [T]> {
    lengths.iter().map(|&length| whole.split_off(..length).expect("the lengths fit")).collect()
}

impl Ranks {
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self(Arc::new(transport))
    }

    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// These `members`, of which this rank is one. Their messages must not overlap in time with others between them.
    pub(crate) fn subset(&self, members: Vec<usize>) -> Self {
        let rank = members.iter().position(|&member| member == self.rank()).expect("this rank is a member");
        Self::new(Subset { all: self.clone(), members, rank })
    }

    /// Sends and receives those of these messages that are not empty.
    pub(crate) fn trade(
        &self,
        mut sends: Vec<(usize, &[u8])>,
        mut receives: Vec<(usize, &mut [u8])>,
    ) -> Result<()> {
        sends.retain(|send| !send.1.is_empty());
        receives.retain(|room| !room.1.is_empty());
        self.0.exchange(sends, receives, &mut || ())
    }

    pub(crate) fn receive_asleep(&self, from: usize, room: &mut [u8]) -> Result<()> {
        self.0.receive_asleep(from, room)
    }

    /// Sends `parts[r]` to each rank `r`, and fills `to` with `lengths[r]` elements from each, by rank.
    pub(crate) fn exchange<T: Pod>(
        &self,
        parts: &[&[T]],
        (mut to, lengths): (&mut [T], &[usize]),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (rank, (&part, &length)) in parts.iter().zip(lengths).enumerate() {
            let room = to.split_off_mut(..length).expect("the lengths fit");
            if rank == self.rank() {
                room.copy_from_slice(part);
                continue;
            }
            sends.extend((!part.is_empty()).then(|| (rank, cast_slice(part))));
            receives.extend((length > 0).then(|| (rank, cast_slice_mut(room))));
        }
        self.0.exchange(sends, receives, meanwhile)
    }

    /// Sends `parts[r]` to each rank `r`. Gives what arrived, end to end by rank, and how much came from each.
    pub(crate) fn deal<T: Pod>(&self, parts: &[&[T]]) -> Result<(Vec<T>, Vec<usize>)> {
        let (ones, mut lengths) = (vec![1; self.size()], vec![0; self.size()]);
        let sent: Vec<usize> = parts.iter().map(|part| part.len()).collect();
        self.exchange(&pieces(&sent, &ones), (&mut lengths, &ones), &mut || ())?;
        let mut arrived = zeroed(lengths.iter().sum())?;
        self.exchange(parts, (&mut arrived, &lengths), &mut || ())?;
        Ok((arrived, lengths))
    }

    /// Every rank's value.
    pub fn all<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; self.size()];
        self.exchange(&vec![&[own][..]; self.size()], (&mut all, &vec![1; self.size()]), &mut || ())?;
        Ok(all)
    }

    /// Every rank's record, which may have any size.
    pub fn all_records<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let (bytes, lengths) = self.deal(&vec![&encode(own)[..]; self.size()])?;
        pieces(&bytes, &lengths).into_iter().map(decode).collect()
    }

    /// The record that rank 0 gives, which may be long in coming. The others give `None`, and wait asleep.
    pub fn announce<T: Serialize + DeserializeOwned>(&self, record: Option<T>) -> Result<T> {
        if self.rank() > 0 {
            let mut length = [0usize];
            self.receive_asleep(0, cast_slice_mut(&mut length))?;
            let mut bytes = zeroed(length[0])?;
            return self.trade(Vec::new(), vec![(0, &mut bytes)]).and_then(|()| decode(&bytes));
        }
        let record = record.ok_or_else(|| Error::Input("rank 0 has nothing to announce".into()))?;
        let bytes = encode(&record);
        let length = [bytes.len()];
        let sends = (1..self.size()).flat_map(|rank| [(rank, cast_slice(&length)), (rank, &bytes[..])]);
        self.trade(sends.collect(), Vec::new()).map(|()| record)
    }

    /// `own`, unless any rank's is an error. Then all get one, so that none is left waiting for the others.
    pub(crate) fn together<T>(&self, own: Result<T>) -> Result<T> {
        let named =
            |error: &Error| error_of_status(error.exit_status(), format!("on rank {}, {error}", self.rank()));
        let first = self.agree(own.as_ref().map(drop).map_err(named))?;
        own.and_then(|own| first.map(|()| own))
    }

    /// `own`, or else the error of the first rank that has one. The outer error is that of the messages.
    pub(crate) fn agree<T>(&self, own: Result<T>) -> Result<Result<T>> {
        let statuses = self.all(own.as_ref().err().map_or(0, Error::exit_status))?;
        let Some(rank) = statuses.iter().position(|&status| status != 0) else { return Ok(own) };
        let mut causes = self.all_records(&own.err().map(|error| error.to_string()).unwrap_or_default())?;
        Ok(Err(error_of_status(statuses[rank], causes.swap_remove(rank))))
    }

    /// Sends to one rank, which calls [`Ranks::receive`].
    pub(crate) fn send<T: Pod>(&self, to: usize, values: &[T]) -> Result<()> {
        self.trade(vec![(to, cast_slice(&[values.len()])), (to, cast_slice(values))], Vec::new())
    }

    pub(crate) fn receive<T: Pod>(&self, from: usize) -> Result<Vec<T>> {
        let mut length = [0usize];
        self.trade(Vec::new(), vec![(from, cast_slice_mut(&mut length))])?;
        let mut values = zeroed(length[0])?;
        self.trade(Vec::new(), vec![(from, cast_slice_mut(&mut values))]).map(|()| values)
    }

    /// The sums over `members`, which alone call this, by recursive doubling (Thakur, Rabenseifner and Gropp,
    /// *Int. J. High Perform. Comput. Appl.* 19, 2005). All get the same bits.
    pub(crate) fn sum_among<const N: usize>(&self, members: &[usize], own: [f64; N]) -> Result<[f64; N]> {
        let place = members.binary_search(&self.rank()).expect("only members take part");
        let trade = |sums: [f64; N], to: Option<usize>, from: Option<usize>| {
            let mut theirs = [0.0; N];
            let sends = to.map(|to| (members[to], cast_slice(&sums[..])));
            let receives = from.map(|from| (members[from], cast_slice_mut(&mut theirs[..])));
            self.0.exchange(Vec::from_iter(sends), Vec::from_iter(receives), &mut || ()).map(|()| theirs)
        };
        let add = |a: [f64; N], b: [f64; N]| from_fn(|k| a[k] + b[k]);
        // Members past the largest power of two hand their sums to one before it.
        let steps = members.len().ilog2();
        if let Some(partner) = place.checked_sub(1 << steps) {
            return trade(own, Some(partner), None).and_then(|_| trade(own, None, Some(partner)));
        }
        let extra = Some(place + (1 << steps)).filter(|&extra| extra < members.len());
        let mut sums = add(own, trade(own, None, extra)?);
        for partner in (0..steps).map(|step| Some(place ^ (1 << step))) {
            sums = add(sums, trade(sums, partner, partner)?);
        }
        trade(sums, extra, None).map(|_| sums)
    }

    /// The sum of every rank's count.
    pub(crate) fn total(&self, own: usize) -> Result<usize> {
        Ok(self.all(own)?.iter().sum())
    }
}

/// Another rank's error, from its exit status and its text.
pub(crate) fn error_of_status(status: u8, cause: String) -> Error {
    match status {
        1 => Error::Numerical(cause),
        2 => Error::Input(cause),
        _ => Error::Machine(cause),
    }
}

pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("records have text keys")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| {
        Error::Machine(format!(
            "a rank's message cannot be read ({cause}); run one version of hotloop on all"
        ))
    })
}
