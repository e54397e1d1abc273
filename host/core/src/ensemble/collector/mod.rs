//! Deciding which runs count, so that each counts once, and keeping the checkpoint.

mod counting;
mod outcome;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Instant;

use rayon::prelude::*;

use super::completion::Completion;
use super::design::{Matching, RunToMatch};
use super::identity::follow_moves;
use super::read_outcome::Fault;
use super::reducer::EnsembleReducer;
use super::snapshot::{Stamp, nanoseconds};
use super::{Design, Ensemble, Job, LeftOut, Member, Record, RunSnapshot, StateLock, TableRecord, Watch};
use crate::stats::{Wanted, Workspace};
use crate::{Backend, Error, Remedy, Result};

/// Checkpoints are this many times their own duration apart.
const CHECKPOINT_SPACING: u32 = 10;

/// How far a collection has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub counted: usize,
    /// Runs that failed, or cannot be counted as they now are.
    pub left_out: Vec<LeftOut>,
}

/// Gathers runs into an ensemble, by the rules in docs/runs.md.
///
/// Moments cannot forget a run. So if one changes after it was counted, or turns out to be cut short, the count starts
/// again from the files.
pub struct Collector<'a> {
    job: &'a Job,
    design: Option<Cow<'a, Design>>,
    /// Its tables are the reducer's. Its left-out runs are those of earlier commands.
    record: Record,
    reducer: EnsembleReducer,
    /// Why a run, by its place, could not be counted as it was then.
    faults: HashMap<String, (Stamp, Fault)>,
    /// The row of each run that was last offered, and then of each member that was not among them.
    matching: Option<Matching>,
    resumed: usize,
    is_saved: bool,
    next_checkpoint: Instant,
    show: &'a dyn Fn(Progress),
    _lock: Option<StateLock>,
}

impl<'a> Collector<'a> {
    /// Starts, or resumes from the job's state file. `show` is told of progress.
    pub fn new(job: &'a Job, backend: &Backend, show: &'a dyn Fn(Progress)) -> Result<Self> {
        let mut collector = Self {
            _lock: job.state.as_deref().map(StateLock::take).transpose()?,
            job,
            design: job.design.as_ref().map(Cow::Borrowed),
            record: job.record(job.design.as_ref()),
            reducer: EnsembleReducer::new(Workspace::new(backend), job.expected),
            faults: HashMap::new(),
            matching: None,
            resumed: 0,
            is_saved: true,
            next_checkpoint: Instant::now(),
            show,
        };
        collector.record.plan.check()?;
        job.state.as_ref().filter(|path| path.exists()).map_or(Ok(()), |path| collector.resume(path))?;
        Ok(collector)
    }

    fn resume(&mut self, path: &Path) -> Result<()> {
        let refuse = |cause| {
            Error::in_file(
                path,
                format!("{cause}; give the same options and parameters, or another state file"),
            )
        };
        let mut state = Ensemble::load(path)?;
        let old = &state.record;
        if let Some(design) = self.job.design.as_ref().filter(|_| old.is_from_version_1) {
            self.design = Some(design.as_in_version_1(old).map_or(Cow::Borrowed(design), Cow::Owned));
        }
        let mut new = self.job.record(self.design.as_deref());
        old.other_statistics(&new).map_or(Ok(()), |difference| Err(refuse(difference)))?;
        if new.plan.has_quantiles() && !old.plan.has_quantiles() && !old.is_from_version_1 {
            return Err(refuse(format!("it was made without {}", Remedy::Quantiles)));
        }
        state.set_levels(&new.levels).map_err(|cause| refuse(cause.to_string()))?;
        state.ask_for_quantiles(&new.quantiles);
        let old = self.reducer.resume(state)?;
        if let (Some((digest, time)), Some((old_digest, old_time))) =
            (&mut new.parameter_table, old.parameter_table)
        {
            *time = if *digest == old_digest { old_time.min(*time) } else { *time };
        }
        let Record { design, parameter_table, .. } = new;
        self.record =
            Record { design, parameter_table, notes: Vec::new(), is_interim: false, awaited: None, ..old };
        self.resumed = self.record.members.len();
        Ok(())
    }

    /// How many of the counted runs came with the state file.
    pub fn resumed(&self) -> usize {
        self.resumed
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.record.members
    }

    pub(super) fn await_runs(&mut self, runs: usize) {
        self.record.awaited = Some(runs);
    }

    /// The tables that any run has shown so far.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &TableRecord> {
        self.reducer.tables()
    }

    /// Why the run was not counted, if it has not changed since.
    pub(super) fn fault(&self, snapshot: &RunSnapshot) -> Option<&Fault> {
        self.faults
            .get(&snapshot.run.place)
            .filter(|(stamp, _)| *stamp == snapshot.stamp())
            .map(|(_, fault)| fault)
    }

    /// Counts those of these runs that are ready and not yet counted. Pass all that are known, every time.
    pub fn offer(&mut self, snapshots: &[RunSnapshot]) -> Result<()> {
        self.recognise(snapshots)?;
        self.reducer
            .discover(snapshots.iter().filter(|snapshot| snapshot.is_ready()), &self.record.columns)?;
        if self.drop_changed(snapshots)? {
            self.reducer
                .discover(snapshots.iter().filter(|snapshot| snapshot.is_ready()), &self.record.columns)?;
        }
        self.refuse_old_and_failed(snapshots)?;
        self.count(snapshots, true)
    }

    /// Knows counted runs again where they have moved, finds each run's row, and holds the members to theirs.
    fn recognise(&mut self, snapshots: &[RunSnapshot]) -> Result<()> {
        let design = self.design.as_deref();
        let mut claims: Vec<RunToMatch> = snapshots.iter().map(Into::into).collect();
        let alone = design
            .filter(|_| !self.record.members.is_empty())
            .map(|design| design.match_rows(&claims))
            .transpose()?;
        let parameters = |run: usize| Some(design?.parameters_of(alone.as_ref()?.rows[run]?));
        if let moved @ 1.. = follow_moves(&mut self.record.members, snapshots, parameters) {
            self.record
                .notes
                .push(format!("{moved} runs are those of the state in another place, and count once"));
            self.is_saved = false;
        }
        let Some(design) = design else { return Ok(()) };

        let places: HashMap<_, _> = snapshots.iter().map(|snapshot| &snapshot.run.place).zip(0..).collect();
        let mut claimed = Vec::new();
        for member in &self.record.members {
            let index = places.get(&member.place).copied().unwrap_or(claims.len());
            claims.resize(claims.len().max(index + 1), member.into());
            claims[index] = member.into();
            claimed.push(index);
        }
        let matching = design.match_rows(&claims)?;
        for (member, row) in self
            .record
            .members
            .iter_mut()
            .zip(claimed)
            .filter_map(|(member, claim)| Some((member, matching.rows[claim]?)))
        {
            let now = (design.parameters_of(row), design.weight_of(row), design.scenario_of(row));
            if (&now.0, now.1, &now.2) != (&member.parameters, member.weight, &member.scenario) {
                let cause = format!(
                    "the run `{}` was counted with other parameters; for a new study, take a new state file",
                    member.name
                );
                return Err(Error::in_file(&design.table.path, cause));
            }
            (member.key, member.group) = (Some(design.key_of(row, matching.column)), design.roles[row]);
        }
        let doubt = self
            .matching
            .insert(matching)
            .doubt
            .take_if(|_| !snapshots.iter().all(|snapshot| snapshot.is_live));
        doubt.map_or(Ok(()), Err)
    }

    /// Starts the count again if a counted run is no longer what it was, and says so. A run whose tables are gone
    /// stays counted: clearing them away is the point of reducing in situ.
    fn drop_changed(&mut self, snapshots: &[RunSnapshot]) -> Result<bool> {
        let (present, reducer) = (present(snapshots), &self.reducer);
        let has_changed = |member: &mut Member| {
            let now = *present.get(&*member.place).filter(|now| now.is_settled)?;
            let is_extra =
                |(name, _): &(String, _)| reducer.table(name).is_some() && !member.tables.contains_key(name);
            let has_extra = member.sample.is_none() && now.tables.iter().any(is_extra);
            if matches!(now.completion, Completion::Unfinished(_) | Completion::Failed(_))
                || has_extra
                || !member.is_as_in(now)
            {
                return Some(member.name.clone());
            }
            member.follow(now);
            None
        };
        let changed: Vec<_> = self.record.members.par_iter_mut().filter_map(has_changed).collect();
        let Some(changed) = changed.first() else { return Ok(false) };
        self.restart(snapshots, &format!("the run `{changed}` changed after it was counted"))?;
        self.faults.clear();
        self.reducer.forget_tables();
        Ok(true)
    }

    /// Forgets the members, and gives them; unless one of them could not be read again.
    fn restart(&mut self, snapshots: &[RunSnapshot], why: &str) -> Result<Vec<Member>> {
        let present = present(snapshots);
        if let Some(absent) = self.record.members.iter().find(|member| !present.contains_key(&*member.place))
        {
            return Err(Error::Input(format!(
                "{why}, and the count cannot start again without `{}`; put either back, or start with a new state file",
                absent.name
            )));
        }
        self.reducer.empty();
        self.resumed = 0;
        Ok(std::mem::take(&mut self.record.members))
    }

    /// Refuses a run that ended before its parameters were written, and a file from a run that did not end well.
    fn refuse_old_and_failed(&mut self, snapshots: &[RunSnapshot]) -> Result<()> {
        let counted: HashSet<_> = self.record.members.iter().map(|member| &member.place).collect();
        let written = self
            .design
            .as_ref()
            .zip(self.record.parameter_table)
            .map(|(design, (_, time))| (&design.table.path, time));
        for snapshot in snapshots.iter().filter(|snapshot| !counted.contains(&snapshot.run.place)) {
            let has_ended = snapshot.must_be_new && (snapshot.is_ready() || snapshot.has_failed());
            if let Some((path, time)) = written.filter(|_| has_ended) {
                let older = format!(
                    "is older than its parameters in {}, so it may be from an earlier study",
                    path.display()
                );
                if snapshot.ended() < time {
                    return Err(Error::in_file(
                        &snapshot.run.path,
                        format!("this run {older}; clear such runs away, or {}", Remedy::ExistingRuns),
                    ));
                }
                if let Some((_, file)) =
                    snapshot.tables.iter().find(|(_, file)| nanoseconds(file.modified) < time)
                {
                    let fault = Fault::CutShort(Error::in_file(&file.path, format!("this table {older}")));
                    self.faults.insert(snapshot.run.place.clone(), (snapshot.stamp(), fault));
                }
            }
            if let Some(cause) = self.cause(snapshot).filter(|_| self.must_count(snapshot) && snapshot.is_own)
            {
                return Err(Error::in_file(
                    &snapshot.run.path,
                    format!("{cause}; leave it out, or allow that with {}", Remedy::MinRuns),
                ));
            }
        }
        Ok(())
    }

    /// A file is named to be counted, so one that cannot be is an error.
    fn must_count(&self, snapshot: &RunSnapshot) -> bool {
        !snapshot.run.is_folder && self.job.min_runs.is_none()
    }

    /// Shows the progress, and saves the state if that is due.
    fn report(&mut self, snapshots: &[RunSnapshot]) -> Result<()> {
        if Instant::now() >= self.next_checkpoint {
            self.save()?;
        }
        crate::interruption::check()?;
        let lacks_sign = |snapshot: &RunSnapshot| {
            snapshot.is_settled && snapshot.completion == Completion::Unconfirmed(Watch::no_sign())
        };
        let decided = snapshots
            .iter()
            .filter(|snapshot| snapshot.is_ready() || snapshot.has_failed() || lacks_sign(snapshot));
        let left_out = decided.filter_map(|snapshot| {
            Some(LeftOut {
                cause: self.cause(snapshot)?,
                run: snapshot.run.name.clone(),
                ..LeftOut::default()
            })
        });
        (self.show)(Progress { counted: self.record.members.len(), left_out: left_out.collect() });
        Ok(())
    }

    /// Brings the state file, if there is one, up to date with the runs that are counted.
    pub(super) fn save(&mut self) -> Result<()> {
        let start = Instant::now();
        if let Some(path) =
            self.job.state.as_ref().filter(|_| !self.is_saved && !self.record.members.is_empty())
        {
            self.reducer.ensemble(self.record.clone(), Wanted::SKETCH)?.save(path)?;
            self.is_saved = true;
            self.next_checkpoint = Instant::now() + CHECKPOINT_SPACING * start.elapsed();
        }
        Ok(())
    }

    /// Why a run cannot be counted as it is.
    fn cause(&self, snapshot: &RunSnapshot) -> Option<String> {
        Some(match (&snapshot.completion, self.fault(snapshot)) {
            (
                Completion::Failed(cause) | Completion::Unfinished(cause) | Completion::Unconfirmed(cause),
                _,
            ) => cause.clone(),
            _ if !snapshot.is_settled => "its files were still changing".into(),
            (_, Some(Fault::Refused(error) | Fault::CutShort(error))) => error.to_string(),
            (_, Some(Fault::Short(name, rows))) => {
                let TableRecord { layout, source, .. } = self.reducer.table(name)?;
                let table = if name.is_empty() { "it" } else { name };
                format!("it is cut short: {table} has {rows} rows, where {source} has {}", layout.rows())
            }
            (_, None) => return None,
        })
    }

    pub(crate) fn job(&self) -> &'a Job {
        self.job
    }
}

/// The runs that have tables, by their places.
fn present(snapshots: &[RunSnapshot]) -> HashMap<&str, &RunSnapshot> {
    snapshots
        .iter()
        .filter(|snapshot| !snapshot.tables.is_empty())
        .map(|snapshot| (&*snapshot.run.place, snapshot))
        .collect()
}
