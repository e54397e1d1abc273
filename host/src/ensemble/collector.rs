//! Deciding which runs count, so that each counts once, and keeping the checkpoint.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::completion::Completion;
use super::design::{Claim, Matching};
use super::finding::Fault;
use super::identity::follow_moves;
use super::intake::Intake;
use super::job::{matches, with_band};
use super::sighting::{Stamp, nanoseconds};
use super::{Design, Ensemble, Job, LeftOut, Member, Record, Sighting, StateLock, TableRecord, Watch};
use crate::formats::table::Digest;
use crate::stats::{Engine, Plan, Wanted};
use crate::{Backend, Error, Result};

/// Checkpoints are this many times their own duration apart.
const CHECKPOINT_SPACING: u32 = 10;
/// A report goes through all runs, so it cannot follow every batch of small ones.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// The most memory that quantile sketches take for a page alone.
const BAND_BYTES: usize = 4 << 30;

/// How far a collection has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub counted: usize,
    /// Runs that failed, or cannot be counted as they now are.
    pub left_out: Vec<LeftOut>,
}

/// A run to be read.
#[derive(Clone)]
struct Candidate<'s> {
    sighting: Cow<'s, Sighting>,
    row: Option<usize>,
    /// Its place among the members, if it is counted already and is read only for its group's indices.
    member: Option<usize>,
}

/// Gathers runs into an ensemble, by the rules in docs/stats.md.
///
/// Moments cannot forget a run. So if one changes after it was counted, or turns out to be cut short, the count starts
/// again from the files.
pub struct Collector<'a> {
    job: &'a Job,
    design: Option<Cow<'a, Design>>,
    /// Its tables are the intake's. Its left-out runs are those of earlier commands.
    record: Record,
    intake: Intake,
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
            intake: Intake::new(Engine::new(backend), job.expected),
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
            return Err(refuse("it was made without --quantiles".into()));
        }
        state.set_levels(&new.levels).map_err(|cause| refuse(cause.to_string()))?;
        state.ask_for_quantiles(&new.quantiles);
        let old = self.intake.resume(state)?;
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
        self.intake.tables()
    }

    /// Why the run was not counted, if it has not changed since.
    pub(super) fn fault(&self, sighting: &Sighting) -> Option<&Fault> {
        self.faults
            .get(&sighting.run.place)
            .filter(|(stamp, _)| *stamp == sighting.stamp())
            .map(|(_, fault)| fault)
    }

    /// Counts those of these runs that are ready and not yet counted. Pass all that are known, every time.
    pub fn offer(&mut self, sightings: &[Sighting]) -> Result<()> {
        self.recognise(sightings)?;
        self.intake
            .discover(sightings.iter().filter(|sighting| sighting.is_ready()), &self.record.columns)?;
        if self.drop_changed(sightings)? {
            self.intake
                .discover(sightings.iter().filter(|sighting| sighting.is_ready()), &self.record.columns)?;
        }
        self.refuse_old_and_failed(sightings)?;
        self.count(sightings, true)
    }

    /// Knows counted runs again where they have moved, finds each run's row, and holds the members to theirs.
    fn recognise(&mut self, sightings: &[Sighting]) -> Result<()> {
        let design = self.design.as_deref();
        let mut claims: Vec<Claim> = sightings.iter().map(Into::into).collect();
        let alone = design
            .filter(|_| !self.record.members.is_empty())
            .map(|design| design.match_rows(&claims))
            .transpose()?;
        let parameters = |run: usize| Some(design?.parameters_of(alone.as_ref()?.rows[run]?));
        if let moved @ 1.. = follow_moves(&mut self.record.members, sightings, parameters) {
            self.record
                .notes
                .push(format!("{moved} runs are those of the state in another place, and count once"));
            self.is_saved = false;
        }
        let Some(design) = design else { return Ok(()) };

        let places: HashMap<_, _> = sightings.iter().map(|sighting| &sighting.run.place).zip(0..).collect();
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
            .take_if(|_| !sightings.iter().all(|sighting| sighting.is_live));
        doubt.map_or(Ok(()), Err)
    }

    /// Starts the count again if a counted run is no longer what it was, and says so. A run whose tables are gone
    /// stays counted: clearing them away is the point of reducing in situ.
    fn drop_changed(&mut self, sightings: &[Sighting]) -> Result<bool> {
        let (present, intake) = (present(sightings), &self.intake);
        let has_changed = |member: &mut Member| {
            let now = *present.get(&*member.place).filter(|now| now.is_settled)?;
            let is_extra =
                |(name, _): &(String, _)| intake.table(name).is_some() && !member.tables.contains_key(name);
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
        self.restart(sightings, &format!("the run `{changed}` changed after it was counted"))?;
        self.faults.clear();
        self.intake.forget_tables();
        Ok(true)
    }

    /// Forgets the members, and gives them; unless one of them could not be read again.
    fn restart(&mut self, sightings: &[Sighting], why: &str) -> Result<Vec<Member>> {
        let present = present(sightings);
        if let Some(absent) = self.record.members.iter().find(|member| !present.contains_key(&*member.place))
        {
            return Err(Error::Input(format!(
                "{why}, and the count cannot start again without `{}`; put either back, or start with a new state file",
                absent.name
            )));
        }
        self.intake.empty();
        self.resumed = 0;
        Ok(std::mem::take(&mut self.record.members))
    }

    /// Refuses a run that ended before its parameters were written, and a file from a run that did not end well.
    fn refuse_old_and_failed(&mut self, sightings: &[Sighting]) -> Result<()> {
        let counted: HashSet<_> = self.record.members.iter().map(|member| &member.place).collect();
        let written = self
            .design
            .as_ref()
            .zip(self.record.parameter_table)
            .map(|(design, (_, time))| (&design.table.path, time));
        for sighting in sightings.iter().filter(|sighting| !counted.contains(&sighting.run.place)) {
            let has_ended = sighting.must_be_new && (sighting.is_ready() || sighting.has_failed());
            if let Some((path, time)) = written.filter(|_| has_ended) {
                let older = format!(
                    "is older than its parameters in {}, so it may be from an earlier study",
                    path.display()
                );
                if sighting.ended() < time {
                    return Err(Error::in_file(
                        &sighting.run.path,
                        format!("this run {older}; clear such runs away, or take them with --existing"),
                    ));
                }
                if let Some((_, file)) =
                    sighting.tables.iter().find(|(_, file)| nanoseconds(file.modified) < time)
                {
                    let fault = Fault::CutShort(Error::in_file(&file.path, format!("this table {older}")));
                    self.faults.insert(sighting.run.place.clone(), (sighting.stamp(), fault));
                }
            }
            if let Some(cause) = self.cause(sighting).filter(|_| self.must_count(sighting) && sighting.is_own)
            {
                return Err(Error::in_file(
                    &sighting.run.path,
                    format!("{cause}; leave it out, or allow that with --min-runs"),
                ));
            }
        }
        Ok(())
    }

    /// A file is named to be counted, so one that cannot be is an error.
    fn must_count(&self, sighting: &Sighting) -> bool {
        !sighting.run.is_folder && self.job.min_runs.is_none()
    }

    /// Reads every run that is ready. If `may_wait`, one in a watch waits for the others of its group.
    fn count(&mut self, sightings: &[Sighting], may_wait: bool) -> Result<()> {
        self.keep_band_if_it_fits();
        let mut reported = None::<Instant>;
        let mut queue = self.pending(sightings, may_wait);
        let mut has_restarted = false;
        while !queue.is_empty() {
            let ends = queue.iter().scan(0, |end, unit| Some(*end + unit.len()).inspect(|next| *end = *next));
            let room = self.intake.batch_len();
            let units = ends.take_while(|&end| end <= room).count().max(1);
            let is_stale = |run: &Candidate| has_restarted && run.member.is_some();
            let batch: Vec<_> = queue.drain(..units).flatten().filter(|run| !is_stale(run)).collect();
            while !self.take(&batch, sightings)? {
                has_restarted = true;
                if batch.iter().any(|run| run.member.is_some()) {
                    break;
                }
            }
            if reported.is_none_or(|time| time.elapsed() >= REPORT_INTERVAL) {
                self.report(sightings)?;
                reported = Some(Instant::now());
            }
            if queue.is_empty() && std::mem::take(&mut has_restarted) {
                queue = self.pending(sightings, may_wait);
            }
        }
        self.report(sightings)
    }

    fn keep_band_if_it_fits(&mut self) {
        let (runs, scenarios) =
            (self.job.expected, self.design.as_ref().map_or(0, |design| design.scenarios()));
        let bytes =
            Plan::sketch_bytes(runs) + scenarios * Plan::sketch_bytes(runs.div_ceil(scenarios.max(1)));
        if self.job.has_page
            && self.job.quantiles.is_empty()
            && self.record.quantiles.is_empty()
            && self.record.members.is_empty()
        {
            self.record.plan.quantiles =
                if self.intake.cells() * bytes <= BAND_BYTES { with_band(&[]) } else { Vec::new() };
        }
    }

    fn row_of(&self, sighting: usize) -> Option<usize> {
        self.matching.as_ref()?.rows[sighting]
    }

    fn role_of(&self, row: Option<usize>) -> Option<(Digest, usize)> {
        self.design.as_ref()?.roles[row?]
    }

    /// The runs to read, in units that must share a batch: a whole group of the design in its order, or one run.
    fn pending<'s>(&self, sightings: &'s [Sighting], may_wait: bool) -> VecDeque<Vec<Candidate<'s>>> {
        let counted: HashSet<_> = self.record.members.iter().map(|member| &member.place).collect();
        let (mut units, mut unit_of, mut broken) =
            (Vec::<Vec<Candidate>>::new(), HashMap::new(), HashSet::new());
        for (index, sighting) in
            sightings.iter().enumerate().filter(|(_, run)| run.is_own && !counted.contains(&run.run.place))
        {
            let (row, is_lost) =
                (self.row_of(index), sighting.has_failed() || self.fault(sighting).is_some());
            let group = self.role_of(row).map(|(group, _)| group);
            broken.extend(group.filter(|_| is_lost));
            if sighting.is_ready() && !is_lost && row.is_some() == self.design.is_some() {
                let unit = group.map_or(units.len(), |group| *unit_of.entry(group).or_insert(units.len()));
                units.resize_with(units.len().max(unit + 1), Vec::new);
                units[unit].push(Candidate { sighting: Cow::Borrowed(sighting), row, member: None });
            }
        }
        let mut earlier = HashMap::<_, Vec<_>>::new();
        for (index, member) in self.record.members.iter().enumerate() {
            member.group.inspect(|(group, _)| earlier.entry(*group).or_default().push(index));
        }
        let again = |&index: &usize| {
            let sighting = Cow::Owned(Sighting::of_member(&self.record.members[index]).ok()?);
            Some(Candidate { sighting, row: None, member: Some(index) })
        };
        let arrange = |mut unit: Vec<Candidate<'s>>| {
            let Some((group, _)) = self.role_of(unit[0].row) else { return vec![unit] };
            let earlier = earlier.get(&group).map_or(&[][..], Vec::as_slice);
            let is_whole = unit.len() + earlier.len() == self.record.plan.group_len();
            if let Some(again) = earlier.iter().map(again).collect::<Option<Vec<_>>>().filter(|_| is_whole) {
                unit.extend(again);
                unit.sort_by_key(|run| {
                    run.member.map_or(self.role_of(run.row), |index| self.record.members[index].group)
                });
                return vec![unit];
            }
            let waits = may_wait && unit[0].sighting.is_live && !is_whole && !broken.contains(&group);
            unit.into_iter().filter(|_| !waits).map(|run| vec![run]).collect()
        };
        units.into_iter().flat_map(arrange).collect()
    }

    /// Reads a batch and counts its whole runs. Or finds longer rows in it, starts again with those, and says no.
    fn take(&mut self, batch: &[Candidate], sightings: &[Sighting]) -> Result<bool> {
        let runs: Vec<&Sighting> = batch.iter().map(|run| &*run.sighting).collect();
        let mut findings = self.intake.stage(&runs, &self.record)?;
        let mut has_restarted = false;
        for (run, finding) in runs.iter().zip(&mut findings) {
            for (name, layout) in std::mem::take(&mut finding.longer) {
                has_restarted |=
                    self.lengthen(Intake::describe(&name, &layout, run, &self.record.columns), sightings)?;
            }
        }
        if has_restarted {
            return Ok(false);
        }

        let mut read = Vec::new();
        for (slot, (Candidate { sighting, row, member }, finding)) in batch.iter().zip(findings).enumerate() {
            let run = &sighting.run;
            match (member.map(|index| &self.record.members[index]), finding.fault) {
                (Some(member), None)
                    if member.sample.is_some()
                        || member.tables.iter().all(|(name, old)| {
                            finding.tables.get(name).is_some_and(|new| new.digest == old.digest)
                        }) =>
                {
                    read.push((slot, member.clone()));
                }
                (Some(_), _) => {}
                (None, Some(fault)) => self.blame(sighting, fault)?,
                (None, None) => {
                    let of_row = self.design.as_deref().zip(*row);
                    let member = Member {
                        name: run.name.clone(),
                        id: run.id.clone(),
                        place: run.place.clone(),
                        stamp: sighting.stamp(),
                        tables: finding.tables,
                        sample: None,
                        key: self.key_of(*row),
                        parameters: of_row.map_or(Vec::new(), |(design, row)| design.parameters_of(row)),
                        weight: of_row.map_or(1.0, |(design, row)| design.weight_of(row)),
                        scenario: of_row.and_then(|(design, row)| design.scenario_of(row)),
                        group: self.role_of(*row),
                        is_in_indices: false,
                        notes: finding.notes,
                    };
                    read.push((slot, member));
                }
            }
        }
        let groups = self.record.groups_among(&read.iter().map(|(_, member)| member).collect::<Vec<_>>());
        groups.iter().flatten().for_each(|&index| read[index].1.is_in_indices = true);
        let entry = |index: usize| (read[index].0, &read[index].1);
        let fresh: Vec<_> =
            (0..read.len()).map(entry).filter(|(slot, _)| batch[*slot].member.is_none()).collect();
        let groups: Vec<Vec<_>> =
            groups.into_iter().map(|group| group.into_iter().map(entry).collect()).collect();
        self.intake.fold(&self.record.plan, &fresh, &groups)?;
        self.is_saved &= read.is_empty();
        for (slot, member) in read {
            match batch[slot].member {
                Some(index) => self.record.members[index] = member,
                None => self.record.members.push(member),
            }
        }
        Ok(true)
    }

    fn key_of(&self, row: Option<usize>) -> Option<String> {
        Some(self.design.as_ref()?.key_of(row?, self.matching.as_ref()?.column))
    }

    /// Leaves a run out, or fails. A run in a watch may yet be mended, or still be written.
    fn blame(&mut self, sighting: &Sighting, fault: Fault) -> Result<()> {
        match fault {
            Fault::Refused(error) if !sighting.is_live => return Err(error),
            Fault::CutShort(error) if self.must_count(sighting) => return Err(error),
            _ => self.faults.insert(sighting.run.place.clone(), (sighting.stamp(), fault)),
        };
        let cause = self.cause(sighting).filter(|_| self.must_count(sighting));
        cause.map_or(Ok(()), |cause| Err(Error::in_file(&sighting.run.path, cause)))
    }

    /// Takes the rows of `table` if they go on after the ensemble's, and says so. The runs that were counted with the
    /// shorter ones are then cut short, and need not be read again.
    pub(crate) fn lengthen(&mut self, table: TableRecord, sightings: &[Sighting]) -> Result<bool> {
        let Some(known) = self.intake.table(&table.name) else { return Ok(false) };
        let (order, rows) = (table.layout.compare_rows(&known.layout, &known.source), known.layout.rows());
        if order.map_err(|cause| Error::in_file(Path::new(&table.source), cause))? != Ordering::Greater {
            return Ok(false);
        }
        let members =
            self.restart(sightings, &format!("{} has more rows than the runs counted so far", table.source))?;
        let name = table.name.clone();
        self.intake.adopt(table);
        let short =
            members.iter().filter(|member| member.tables.get(&name).is_some_and(|table| table.is_used));
        let present = if members.is_empty() { HashMap::new() } else { present(sightings) };
        short
            .map(|member| present[&*member.place])
            .try_for_each(|run| self.blame(run, Fault::Short(name.clone(), rows)))?;
        Ok(true)
    }

    /// Shows the progress, and saves the state if that is due.
    fn report(&mut self, sightings: &[Sighting]) -> Result<()> {
        if Instant::now() >= self.next_checkpoint {
            self.save()?;
        }
        let lacks_sign = |sighting: &Sighting| {
            sighting.is_settled && sighting.completion == Completion::Unconfirmed(Watch::NO_SIGN.into())
        };
        let decided = sightings
            .iter()
            .filter(|sighting| sighting.is_ready() || sighting.has_failed() || lacks_sign(sighting));
        let left_out = decided.filter_map(|sighting| {
            Some(LeftOut {
                cause: self.cause(sighting)?,
                run: sighting.run.name.clone(),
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
            self.intake.ensemble(self.record.clone(), Wanted::SKETCH)?.save(path)?;
            self.is_saved = true;
            self.next_checkpoint = Instant::now() + CHECKPOINT_SPACING * start.elapsed();
        }
        Ok(())
    }

    /// Why a run cannot be counted as it is.
    fn cause(&self, sighting: &Sighting) -> Option<String> {
        Some(match (&sighting.completion, self.fault(sighting)) {
            (
                Completion::Failed(cause) | Completion::Unfinished(cause) | Completion::Unconfirmed(cause),
                _,
            ) => cause.clone(),
            _ if !sighting.is_settled => "its files were still changing".into(),
            (_, Some(Fault::Refused(error) | Fault::CutShort(error))) => error.to_string(),
            (_, Some(Fault::Short(name, rows))) => {
                let TableRecord { layout, source, .. } = self.intake.table(name)?;
                let table = if name.is_empty() { "it" } else { name };
                format!("it is cut short: {table} has {rows} rows, where {source} has {}", layout.rows())
            }
            (_, None) => return None,
        })
    }

    /// The record, with every run that is not counted.
    fn complete_record(&self, sightings: &[Sighting], is_interim: bool) -> Record {
        let mut record = Record { is_interim, ..self.record.clone() };
        let counted: HashSet<_> = self.record.members.iter().map(|member| &member.place).collect();
        let (places, names): (HashSet<_>, HashSet<_>) =
            sightings.iter().map(|sighting| (&sighting.run.place, &sighting.run.name)).unzip();
        let is_here = |run: &LeftOut| {
            places.contains(&run.place) || (names.contains(&run.run) && !Path::new(&run.place).exists())
        };
        record.left_out.retain(|run| !is_here(run));
        for (index, sighting) in sightings.iter().enumerate().filter(|(_, run)| run.is_own) {
            let (run, cause) = (&sighting.run, self.cause(sighting));
            record.notes.extend(
                run.aliases
                    .iter()
                    .map(|alias| format!("{alias} is a link to the run {}, which counts once", run.name)),
            );
            if !counted.contains(&run.place) {
                record.left_out.push(LeftOut {
                    run: run.name.clone(),
                    is_waiting: is_interim && !sighting.has_failed() && self.fault(sighting).is_none(),
                    cause: cause.unwrap_or_else(|| "it waits for other runs".into()),
                    place: run.place.clone(),
                    key: self.key_of(self.row_of(index)),
                });
            }
        }
        if let Some((design, matching)) = self.design.as_ref().zip(self.matching.as_ref()) {
            let found: HashSet<_> = matching.rows.iter().flatten().collect();
            record.missing = (0..design.roles.len())
                .filter(|row| !found.contains(row))
                .filter_map(|row| self.key_of(Some(row)))
                .collect();
            record.notes.extend(design.notes(matching.column, record.is_from_version_1));
        }
        record.tidy();
        record
    }

    /// The ensemble so far, marked as interim.
    pub(super) fn interim(&self, sightings: &[Sighting]) -> Result<Ensemble> {
        self.intake.ensemble(self.complete_record(sightings, true), Wanted { quantiles: true, sketch: false })
    }

    /// Saves the state a last time, and gives the ensemble. It is an error if too few runs were counted.
    pub fn finish(self, sightings: &[Sighting]) -> Result<Ensemble> {
        let (job, wanted) = (self.job, Wanted { quantiles: true, sketch: self.job.state.is_some() });
        let ensemble = self.finish_part(sightings, wanted, false)?;
        job.accept(&ensemble.record).map(|()| ensemble)
    }

    /// As [`Collector::finish`], for a watch that was stopped: the ensemble is interim, and may have few runs or none.
    pub fn interrupt(self, sightings: &[Sighting]) -> Result<Ensemble> {
        let wanted = Wanted { quantiles: true, sketch: self.job.state.is_some() };
        self.finish_part(sightings, wanted, true)
    }

    /// The ensemble, which has no tables if no run was counted.
    pub(crate) fn finish_part(
        mut self,
        sightings: &[Sighting],
        wanted: Wanted,
        is_interim: bool,
    ) -> Result<Ensemble> {
        if sightings.iter().any(|sighting| sighting.is_live) {
            self.count(sightings, false)?;
        }
        let record = self.complete_record(sightings, is_interim);
        let has_runs = sightings.iter().any(Sighting::is_ready);
        let doubt = self.matching.take().and_then(|matching| matching.doubt).filter(|_| has_runs);
        let refused = sightings.iter().find_map(|run| match self.faults.remove(&run.run.place) {
            Some((stamp, Fault::Refused(error))) if stamp == run.stamp() && run.is_ready() => Some(error),
            _ => None,
        });
        let ensemble = self.intake.into_ensemble(record, wanted)?;
        self.job
            .state
            .as_ref()
            .filter(|_| !ensemble.moments.is_empty())
            .map_or(Ok(()), |path| ensemble.save(path))?;
        doubt.or(refused).filter(|_| !is_interim).map_or(Ok(ensemble), Err)
    }

    pub(crate) fn job(&self) -> &'a Job {
        self.job
    }
}

impl Job {
    /// Fails if too few runs were counted, or if a pattern picks no column.
    pub(crate) fn accept(&self, record: &Record) -> Result<()> {
        let names = || record.tables.iter().flat_map(|table| table.layout.names());
        let is_idle =
            |pattern: &&String| !record.members.is_empty() && !names().any(|name| matches(pattern, name));
        if let Some(pattern) = self.columns.iter().find(is_idle) {
            return Err(Error::Input(format!("no column's name matches `{pattern}`")));
        }
        record.require_runs(self.min_runs)
    }
}

/// The runs that have tables, by their places.
fn present(sightings: &[Sighting]) -> HashMap<&str, &Sighting> {
    sightings
        .iter()
        .filter(|sighting| !sighting.tables.is_empty())
        .map(|sighting| (&*sighting.run.place, sighting))
        .collect()
}
