//! A group's messages. Its ranks ask their leader, and sleep until it answers, so that it can have their cores.

use std::sync::atomic::{Ordering, fence};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ranks;
use crate::matrix::zeroed;
use crate::ranks::{decode, encode, error_of_status};
use crate::{Error, Result};

/// What goes before a message: an exit status, whether other ranks know nothing of that, and the bytes that follow.
type Envelope = [u64; 3];

/// One group, as one of its ranks sees it.
pub struct Team {
    /// The leader comes first.
    members: Ranks,
    /// All groups' leaders, if this rank is one.
    leaders: Option<Ranks>,
    /// The number of this rank in the whole job.
    rank: usize,
    /// Whether there was a failure of which other ranks know nothing, so that they may be waiting.
    pub is_stranded: bool,
}

/// All ranks, group after group, each with its leader first.
pub fn in_order(leader_of: &[usize]) -> Vec<usize> {
    let mut ranks = Vec::from_iter(0..leader_of.len());
    ranks.sort_by_key(|&rank| (leader_of[rank], leader_of[rank] != rank));
    ranks
}

impl Team {
    pub fn new(ranks: &Ranks, leader_of: &[usize]) -> Self {
        let (rank, order) = (ranks.rank(), in_order(leader_of).into_iter());
        let members = order.clone().filter(|&other| leader_of[other] == leader_of[rank]).collect();
        let leaders = order.filter(|&other| leader_of[other] == other).collect();
        let leaders = (leader_of[rank] == rank).then(|| ranks.subset(leaders));
        Self { members: ranks.subset(members), leaders, rank, is_stranded: false }
    }

    /// All ranks, led by the first.
    pub fn of_all(ranks: &Ranks) -> Self {
        Self::new(ranks, &vec![0; ranks.size()])
    }

    /// Stands in for any question.
    pub fn refuse(&mut self, error: Error) -> Error {
        self.ask_alike::<u8, u8>(Err(error), |_, _| Ok(Vec::new())).expect_err("an error reaches every rank")
    }

    /// Each rank hands in a `question`, and gets its answer from the leader's `work`, which is given all leaders.
    ///
    /// If any rank of the job hands in an error, all get it. So they do for a numerical error of `work`, as those follow from
    /// global sums. Any other strands the leaders, if there are several.
    pub fn ask<Q: Pod, A: Pod>(
        &mut self,
        question: Result<Vec<Q>>,
        work: impl FnOnce(&Ranks, Vec<Vec<Q>>) -> Result<Vec<Vec<A>>>,
    ) -> Result<Vec<A>> {
        if self.is_stranded {
            return Err(Error::Machine("the ranks have been out of step since an earlier failure".into()));
        }
        // Until the messages have gone as planned.
        self.is_stranded = true;
        let question = question.map_err(|error| self.named(error));
        let (answer, is_stranded) = if let Some(leaders) = &self.leaders {
            let others = self.receive(1..self.members.size())?.into_iter().map(|letter| letter.0);
            let questions = leaders.agree([question].into_iter().chain(others).collect())?;
            let answers = questions.map(|questions| work(leaders, questions));
            let is_stranded =
                leaders.size() > 1 && matches!(&answers, Ok(Err(error)) if error.exit_status() > 1);
            let answers = answers.flatten();
            let answer_for = |member: usize| answers.as_ref().map(|answers| &answers[member][..]);
            self.send((1..self.members.size()).map(|member| (member, answer_for(member))), is_stranded)?;
            (answers.map(|mut answers| answers.swap_remove(0)), is_stranded)
        } else {
            self.send([(0, question.as_deref())].into_iter(), false)?;
            self.receive(0..1)?.swap_remove(0)
        };
        self.is_stranded = is_stranded;
        answer
    }

    /// As [`Team::ask`], with one answer for all.
    pub fn ask_alike<Q: Pod, A: Pod>(
        &mut self,
        question: Result<Vec<Q>>,
        work: impl FnOnce(&Ranks, Vec<Vec<Q>>) -> Result<Vec<A>>,
    ) -> Result<Vec<A>> {
        let members = self.members.size();
        self.ask(question, |leaders, questions| Ok(vec![work(leaders, questions)?; members]))
    }

    /// The record of every rank in the job.
    pub fn everyone<T: Serialize + DeserializeOwned>(&mut self, own: Result<T>) -> Result<Vec<T>> {
        let own = own.map(|own| encode(&(self.rank, own)));
        decode(&self.ask_alike(own, |leaders, records| {
            let group: Vec<(usize, T)> =
                records.iter().map(|record| decode(record)).collect::<Result<_>>()?;
            let mut all = Vec::from_iter(leaders.all_records(&group)?.into_iter().flatten());
            all.sort_by_key(|record| record.0);
            Ok(encode(&Vec::from_iter(all.into_iter().map(|record| record.1))))
        })?)
    }

    fn named(&self, error: Error) -> Error {
        if self.members.size() == 1 && self.leaders.as_ref().is_some_and(|leaders| leaders.size() == 1) {
            return error;
        }
        error_of_status(error.exit_status(), format!("on rank {}, {error}", self.rank))
    }

    fn send<'a, T: Pod>(
        &self,
        letters: impl Iterator<Item = (usize, Result<&'a [T], &'a Error>)>,
        is_stranded: bool,
    ) -> Result<()> {
        let letters = Vec::from_iter(letters.map(|(to, letter)| {
            let (status, bytes): (u8, std::borrow::Cow<[u8]>) = match letter {
                Ok(items) => (0, cast_slice(items).into()),
                Err(error) => (error.exit_status(), error.to_string().into_bytes().into()),
            };
            (to, [status.into(), is_stranded.into(), bytes.len() as u64] as Envelope, bytes)
        }));
        let sends =
            letters.iter().flat_map(|(to, envelope, bytes)| [(*to, cast_slice(envelope)), (*to, &bytes[..])]);
        // A message also hands over what was written to shared memory.
        fence(Ordering::Release);
        self.members.trade(sends.collect(), Vec::new())
    }

    fn receive<T: Pod>(&self, from: std::ops::Range<usize>) -> Result<Vec<(Result<Vec<T>>, bool)>> {
        let mut letters = Vec::new();
        for member in from {
            let mut envelope = Envelope::default();
            match member {
                0 => self.members.receive_asleep(member, cast_slice_mut(&mut envelope)),
                _ => self.members.trade(Vec::new(), vec![(member, cast_slice_mut(&mut envelope))]),
            }?;
            let [status, is_stranded, bytes] = envelope;
            let letter = match status {
                0 => Ok(self.contents(member, bytes as usize)?),
                _ => {
                    let cause = String::from_utf8_lossy(&self.contents(member, bytes as usize)?).into_owned();
                    Err(error_of_status(status as u8, cause))
                }
            };
            letters.push((letter, is_stranded != 0));
        }
        fence(Ordering::Acquire);
        Ok(letters)
    }

    fn contents<T: Pod>(&self, from: usize, bytes: usize) -> Result<Vec<T>> {
        let mut items = zeroed(bytes / size_of::<T>())?;
        self.members.trade(Vec::new(), vec![(from, cast_slice_mut(&mut items))]).map(|()| items)
    }
}
