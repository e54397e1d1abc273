//! Deciding which runs count, so that each counts once, and keeping the checkpoint.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::completion::Completion;
use super::intake::{Candidate, Form, Intake, outline};
use super::run::Stamp;
use super::{Design, Ensemble, LeftOut, Member, Record, Sighting, TableRecord};
use crate::stats::{Engine, Plan};
use crate::{Backend, Error, Result};

/// Checkpoints are this many times their own duration apart.
const CHECKPOINT_SPACING: u32 = 10;
/// A report goes through all runs, so it cannot follow every batch of small ones.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// What to gather.
#[derive(Default)]
pub struct Job {
    pub design: Option<Design>,
    pub higher_moments: bool,
    pub thresholds: Vec<f64>,
    /// The checkpoint to resume from, if it exists, and to keep up to date.
    pub state: Option<PathBuf>,
    /// About how many runs there will be.
    pub expected: usize,
}

impl Job {
    /// The group of the design's rows that a run is in. Runs of one group count together or not at all.
    pub(crate) fn group_of(&self, sighting: &Sighting) -> Option<usize> {
        let design = self.design.as_ref()?;
        let plan =
            Plan { parameters: design.table.names.len(), saltelli: design.saltelli, ..Plan::default() };
        Some(design.row(&sighting.run).ok()? / plan.group_len())
    }
}

/// How far a collection has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub counted: usize,
    /// Runs that failed, or cannot be counted as they now are.
    pub left_out: Vec<LeftOut>,
}

/// Gathers runs into an ensemble.
///
/// Among files, any bad run is an error. Among folders it is left out, and the ensemble has the tables and labels
/// that most runs have. Moments cannot forget a run, so if the majority turns out to be another, or a run changes
/// after it was counted, the count starts again from the files.
pub struct Collector<'a> {
    job: &'a Job,
    engine: Engine,
    /// Its tables are set when it is saved.
    record: Record,
    intake: Option<Intake>,
    /// Why a run, by its identity, could not be counted as it was then.
    faults: HashMap<String, (Stamp, String)>,
    forms: BTreeMap<String, (Stamp, Form)>,
    resumed: usize,
    is_saved: bool,
    /// Whether the tables stay as they are, whatever most runs have.
    is_imposed: bool,
    next_checkpoint: Instant,
    show: &'a dyn Fn(Progress),
}

impl<'a> Collector<'a> {
    /// Starts, or resumes from the job's state file. `show` is told of progress.
    pub fn new(job: &'a Job, backend: &Backend, show: &'a dyn Fn(Progress)) -> Result<Self> {
        let parameter_names = job.design.as_ref().map_or(Vec::new(), |design| design.table.names.clone());
        let plan = Plan {
            parameters: parameter_names.len(),
            saltelli: job.design.as_ref().and_then(|design| design.saltelli),
            higher_moments: job.higher_moments,
            thresholds: job.thresholds.clone(),
        };
        let mut collector = Self {
            job,
            engine: Engine::new(backend),
            record: Record { plan, parameter_names, ..Record::default() },
            intake: None,
            faults: HashMap::new(),
            forms: BTreeMap::new(),
            resumed: 0,
            is_saved: true,
            is_imposed: false,
            next_checkpoint: Instant::now(),
            show,
        };
        if let Some(path) = job.state.as_ref().filter(|path| path.exists()) {
            let Ensemble { record, moments } = Ensemble::load(path)?;
            let Record { plan, parameter_names, .. } = &collector.record;
            if let Some(difference) = record.other_statistics(plan, parameter_names) {
                return Err(Error::in_file(
                    path,
                    format!("{difference}; give the same options, or another state file"),
                ));
            }
            if !record.members.is_empty() {
                let source = path.display().to_string();
                let mut intake = Intake::new(&collector.engine, plan, record.tables, source, job.expected)?;
                intake.resume(&moments)?;
                let form = intake.form();
                collector.forms =
                    record.members.iter().map(|run| (run.path.clone(), (run.stamp, form))).collect();
                (collector.intake, collector.resumed) = (Some(intake), record.members.len());
                collector.record.members = record.members;
            }
        }
        Ok(collector)
    }

    /// How many of the counted runs came with the state file.
    pub fn resumed(&self) -> usize {
        self.resumed
    }

    /// The ensemble's tables, where they were taken from, and the number of runs counted.
    pub(crate) fn tables_and_count(&self) -> (Vec<TableRecord>, String, usize) {
        let (tables, source) = self.intake.as_ref().map(|it| (it.tables.clone(), it.source.clone())).unzip();
        (tables.unwrap_or_default(), source.unwrap_or_default(), self.record.members.len())
    }

    /// Starts the count again, with the tables of another collector.
    pub(crate) fn impose(&mut self, tables: Vec<TableRecord>, source: String) -> Result<()> {
        self.restart();
        self.intake = Some(Intake::new(&self.engine, &self.record.plan, tables, source, self.job.expected)?);
        self.is_imposed = true;
        Ok(())
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.record.members
    }

    /// Why the run was refused, if it has not changed since.
    pub(super) fn fault(&self, sighting: &Sighting) -> Option<&str> {
        self.faults
            .get(&sighting.run.id)
            .filter(|(stamp, _)| *stamp == sighting.stamp())
            .map(|(_, cause)| &**cause)
    }

    /// Counts those of these runs that are ready and not yet counted. Pass all that are known, every time.
    pub fn offer(&mut self, sightings: &[Sighting]) -> Result<()> {
        self.follow_moves(sightings);
        let by_id: HashMap<_, _> =
            sightings.iter().map(|sighting| (sighting.run.id.as_str(), sighting)).collect();
        // A run whose tables are gone stays counted: clearing them away is the point of reducing in situ.
        let present = |id: &str| by_id.get(id).copied().filter(|sighting| !sighting.tables.is_empty());
        let has_changed = |id: &str, stamp: Stamp| {
            present(id).is_some_and(|now| now.is_settled && (!now.is_ready() || now.stamp() != stamp))
        };
        let is_stale = |member: &&Member| {
            let parameters =
                present(&member.path).map(|now| self.candidate(now).ok().map(|(_, (_, values))| values));
            has_changed(&member.path, member.stamp)
                || parameters.is_some_and(|now| now != Some(&member.parameters[..]))
        };
        let absent = |members: &[Member]| {
            members.iter().find(|run| present(&run.path).is_none()).map(|run| run.name.clone())
        };
        if let Some(stale) = self.record.members.iter().find(is_stale) {
            if let Some(absent) = absent(&self.record.members) {
                return Err(Error::Input(format!(
                    "the run `{}` or its parameters changed after it was counted, and the count cannot start again \
                     without `{absent}`; put either back, or start with a new state file",
                    stale.name
                )));
            }
            self.restart();
        }
        self.forms.retain(|id, (stamp, _)| !has_changed(id, *stamp));

        let mut tried = HashSet::new();
        let (mut exemplar, mut reported) = (None, None::<Instant>);
        loop {
            let pending = self.pending(sightings)?;
            self.adopt(exemplar.into_iter().chain(pending.iter().map(|(sighting, _)| *sighting)))?;
            let Some(batch_len) = self.intake.as_ref().map(|intake| intake.batch_len) else { break };
            let can_restart = absent(&self.record.members).is_none();
            let rival = |this: &Self, lead| {
                let is_usable =
                    |id: &str, form| present(id).is_some_and(Sighting::is_ready) && !tried.contains(&form);
                this.rival(lead, is_usable).filter(|_| can_restart)
            };
            for batch in pending.chunks(batch_len) {
                let has_dissent = self.take(batch)?;
                if reported.is_none_or(|time| time.elapsed() >= REPORT_INTERVAL) {
                    self.report(sightings)?;
                    reported = Some(Instant::now());
                }
                if has_dissent && rival(self, 2).is_some() {
                    break;
                }
            }
            let Some((id, form)) = rival(self, 1) else { break };
            exemplar = present(&id);
            tried.insert(form);
            self.restart();
        }
        self.report(sightings)
    }

    /// Knows counted runs again where their folder has been moved or copied.
    fn follow_moves(&mut self, sightings: &[Sighting]) {
        let ids: HashSet<_> = sightings.iter().map(|sighting| &sighting.run.id).collect();
        let counted: HashSet<_> = self.record.members.iter().map(|member| member.path.clone()).collect();
        let uncounted = sightings.iter().filter(|sighting| !counted.contains(&sighting.run.id));
        let by_name: HashMap<_, _> = uncounted.map(|sighting| (&sighting.run.name, sighting)).collect();
        for member in self.record.members.iter_mut().filter(|member| !ids.contains(&member.path)) {
            if let Some(moved) =
                by_name.get(&member.name).filter(|sighting| sighting.digest() == member.digest)
            {
                let form = self.forms.remove(&member.path);
                (member.path, member.stamp) = (moved.run.id.clone(), moved.stamp());
                self.forms.extend(form.map(|(_, form)| (member.path.clone(), (member.stamp, form))));
            }
        }
    }

    fn restart(&mut self) {
        self.record.members.clear();
        self.faults.clear();
        (self.intake, self.resumed) = (None, 0);
    }

    /// The run's row in the design, and the run with its parameters.
    fn candidate<'s>(&self, sighting: &'s Sighting) -> Result<(usize, Candidate<'s>)>
    where
        'a: 's,
    {
        let Some(design) = &self.job.design else { return Ok((0, (sighting, &[]))) };
        let row = design.row(&sighting.run)?;
        Ok((row, (sighting, &design.table.rows[row])))
    }

    /// The runs to read next, in whole groups.
    fn pending<'s>(&mut self, sightings: &'s [Sighting]) -> Result<Vec<Candidate<'s>>>
    where
        'a: 's,
    {
        let counted: HashSet<_> = self.record.members.iter().map(|member| member.path.clone()).collect();
        let (mut pending, mut owners) = (Vec::new(), HashMap::new());
        for sighting in sightings.iter().filter(|sighting| sighting.is_ready()) {
            let (row, candidate) = match self.candidate(sighting) {
                Err(fault) if sighting.is_live => {
                    self.refuse(sighting, fault)?;
                    continue;
                }
                candidate => candidate?,
            };
            if let Some((design, other)) =
                self.job.design.as_ref().zip(owners.insert(row, &sighting.run.name))
            {
                let cause = format!(
                    "the runs `{other}` and `{}` have the same row; name each in a column `run`",
                    sighting.run.name
                );
                return Err(Error::in_file(&design.table.path, cause));
            }
            if !counted.contains(&sighting.run.id) && self.fault(sighting).is_none() {
                pending.push((row, candidate));
            }
        }
        let group_len = self.record.plan.group_len();
        if group_len > 1 {
            pending.sort_by_key(|(row, _)| *row);
            let groups = pending.chunk_by(|a, b| a.0 / group_len == b.0 / group_len);
            pending = groups.filter(|group| group.len() == group_len).flatten().copied().collect();
        }
        Ok(pending.into_iter().map(|(_, candidate)| candidate).collect())
    }

    /// If there are no layouts yet, takes those of the first of these runs that has any.
    fn adopt<'s>(&mut self, mut runs: impl Iterator<Item = &'s Sighting>) -> Result<()> {
        while self.intake.is_none()
            && let Some(sighting) = runs.next()
        {
            let (tables, prepared) = rayon::join(|| outline(sighting), || self.engine.prepare_to_parse());
            prepared?;
            match tables {
                Ok(tables) => {
                    let source = sighting.run.path.display().to_string();
                    self.intake = Some(Intake::new(
                        &self.engine,
                        &self.record.plan,
                        tables,
                        source,
                        self.job.expected,
                    )?);
                }
                Err(fault) => self.refuse(sighting, fault)?,
            }
        }
        Ok(())
    }

    fn refuse(&mut self, sighting: &Sighting, fault: Error) -> Result<()> {
        if !sighting.run.is_folder {
            return Err(fault);
        }
        self.faults.insert(sighting.run.id.clone(), (sighting.stamp(), fault.to_string()));
        Ok(())
    }

    /// Reads a batch, and says whether any run in it has another form than the ensemble.
    fn take(&mut self, batch: &[Candidate]) -> Result<bool> {
        let Some(intake) = &mut self.intake else { return Ok(false) };
        let (findings, members) = intake.take(batch)?;
        let has_dissent =
            findings.iter().any(|finding| finding.form().is_some_and(|form| form != intake.form()));
        self.is_saved &= members.is_empty();
        self.record.members.extend(members);
        for ((sighting, _), finding) in batch.iter().zip(findings) {
            self.forms.extend(finding.form().map(|form| (sighting.run.id.clone(), (sighting.stamp(), form))));
            finding.fault.map_or(Ok(()), |fault| self.refuse(sighting, fault))?;
        }
        Ok(has_dissent)
    }

    /// A usable run of the form that most runs have, if they are `lead` times as many as those of the ensemble's.
    /// Of two forms that are as common, the larger wins, since a run is sooner cut short than drawn out.
    fn rival(&self, lead: usize, is_usable: impl Fn(&str, Form) -> bool) -> Option<(String, Form)> {
        let current = self.intake.as_ref().filter(|_| !self.is_imposed)?.form();
        let mut votes = HashMap::from([(current, 0)]);
        self.forms.values().for_each(|(_, form)| *votes.entry(*form).or_default() += 1);
        let usable =
            self.forms.iter().rev().filter(|(id, (_, form))| *form != current && is_usable(id, *form));
        let (id, (_, form)) = usable.max_by_key(|(_, (_, form))| (votes[form], *form))?;
        ((votes[form], form.cells) > (lead * votes[&current], current.cells)).then(|| (id.clone(), *form))
    }

    /// Shows the progress, and saves the state if that is due.
    fn report(&mut self, sightings: &[Sighting]) -> Result<()> {
        let start = Instant::now();
        if let Some((path, intake)) = self.job.state.as_ref().zip(self.intake.as_ref())
            && !self.is_saved
            && start >= self.next_checkpoint
        {
            let record = Record { tables: intake.tables.clone(), ..self.record.clone() };
            Ensemble { record, moments: intake.moments()? }.save(path)?;
            self.is_saved = true;
            self.next_checkpoint = Instant::now() + CHECKPOINT_SPACING * start.elapsed();
        }
        let is_decided = |sighting: &&Sighting| {
            sighting.is_ready()
                || (sighting.is_settled && matches!(sighting.completion, Completion::Failed(_)))
        };
        let left_out = sightings.iter().filter(is_decided).filter_map(|sighting| {
            Some(LeftOut { cause: self.own_cause(sighting)?, run: sighting.run.name.clone() })
        });
        (self.show)(Progress { counted: self.record.members.len(), left_out: left_out.collect() });
        Ok(())
    }

    fn own_cause(&self, sighting: &Sighting) -> Option<String> {
        match &sighting.completion {
            Completion::Failed(cause) | Completion::Unfinished(cause) => Some(cause.clone()),
            _ if !sighting.is_settled => Some("its files were still changing".into()),
            _ => self.fault(sighting).map(str::to_owned),
        }
    }

    /// Why each of these runs that is not counted was left out.
    fn left_out(&self, sightings: &[Sighting]) -> Vec<LeftOut> {
        let counted: HashSet<_> = self.record.members.iter().map(|member| &member.path).collect();
        let row_of = |sighting: &Sighting| self.candidate(sighting).ok().map(|(row, _)| row);
        let sound = sightings.iter().filter(|sighting| self.own_cause(sighting).is_none());
        let sound_rows: HashSet<_> = sound.filter_map(row_of).collect();
        let group_cause = |sighting: &Sighting| {
            let (design, group_len) = (self.job.design.as_ref()?, self.record.plan.group_len());
            let first = row_of(sighting)? / group_len * group_len;
            let lost = (first..first + group_len).find(|row| !sound_rows.contains(row))?;
            Some(format!("its Saltelli group is dropped, since it lacks the run {}", design.name_of(lost)))
        };
        let uncounted = sightings.iter().filter(|sighting| !counted.contains(&sighting.run.id));
        let left_out = uncounted.map(|sighting| LeftOut {
            run: sighting.run.name.clone(),
            cause: self.own_cause(sighting).or_else(|| group_cause(sighting)).unwrap_or_default(),
        });
        left_out.collect()
    }

    /// Saves the state a last time, and gives the ensemble. It is an error if no run was counted.
    pub fn finish(self, sightings: &[Sighting]) -> Result<Ensemble> {
        let state = &self.job.state;
        let ensemble = self.finish_part(sightings)?.unless_empty()?;
        state.as_ref().map_or(Ok(()), |path| ensemble.save(path))?;
        Ok(ensemble)
    }

    /// The ensemble, which has no tables if no run was counted.
    pub(crate) fn finish_part(self, sightings: &[Sighting]) -> Result<Ensemble> {
        let left_out = self.left_out(sightings);
        let (tables, moments) = match self.intake.filter(|_| !self.record.members.is_empty()) {
            Some(intake) => (intake.tables.clone(), intake.into_moments()?),
            None => Default::default(),
        };
        Ok(Ensemble { record: Record { tables, left_out, ..self.record }, moments })
    }
}

impl Ensemble {
    pub(crate) fn unless_empty(self) -> Result<Self> {
        if self.record.members.is_empty() {
            let left_out = self.record.left_out.iter().take(10);
            let causes = left_out.map(|LeftOut { run, cause }| format!("\n  {run}: {cause}"));
            return Err(Error::Input(format!("no run could be counted{}", causes.collect::<String>())));
        }
        Ok(self)
    }
}
