//! Which month each row is in, how long it lasts, and which rows are sizing days.
//!
//! EnergyPlus marks none of this. ReadVarsESO writes the sizing days first, and the native writer sorts them in.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::energyplus::may_skip_days;
use super::head::is_label_name;
use super::numbers::is_number;
use super::time::{DAY_SECONDS, MONTHS, Time, day_number, is_place};
use super::{Frequency, Layout, quoted, text};

/// The most rows in a piece, which one thread sums.
const PIECE_ROWS: usize = 1024;
/// Rows with names, not times, are each a period up to this many.
const MOST_NAMED_ROWS: usize = 1000;
/// The day of the month of ASHRAE's design conditions, which EnergyPlus's weather files carry.
const DESIGN_DAY: u32 = 21;
const DAY: i64 = DAY_SECONDS as i64;

/// A month, a sizing day, or a row with a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub name: String,
    /// Whether it enters the figures of the whole run.
    pub is_in_run: bool,
}

/// Consecutive rows of one period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// The first, and the one after the last.
    pub rows: [u32; 2],
    pub period: usize,
    /// Set if values for a month or more belong in these rows: the seconds in that month, and in the run period.
    /// Elsewhere, such a value is left over from a sizing day that the native writer overwrote.
    pub closes: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calendar {
    pub periods: Vec<Period>,
    /// They cover the rows in order.
    pub pieces: Vec<Piece>,
    /// The seconds that each row stands for. Empty if the labels do not tell.
    pub seconds: Vec<u32>,
    /// Whether the rows are things with names, such as a report's totals, and not times.
    pub has_named_rows: bool,
    /// What a reader of the totals should know.
    pub note: Option<String>,
}

/// A row's place in time. Labels with no year are given one, which rises after each December.
#[derive(Clone, Copy)]
struct Row {
    time: Time,
    /// Months and days from long ago.
    month: i64,
    day: i64,
    second: i64,
}

/// A table's rows as times.
struct Timeline<'a> {
    layout: &'a Layout,
    rows: Vec<Row>,
    /// Whether a label is the start of its interval, not the end.
    marks_starts: bool,
    finest: Option<Frequency>,
    /// Whether each row is a month or more.
    is_coarse: bool,
    may_skip_days: bool,
}

impl<'a> Timeline<'a> {
    fn new(layout: &'a Layout, is_day_first: bool) -> Option<Self> {
        (layout.rows() > 0).then(|| Time::of(layout.label(0), is_day_first))??;
        let times: Vec<_> = (0..layout.rows())
            .into_par_iter()
            .with_min_len(PIECE_ROWS)
            .map(|row| Time::of(layout.label(row), is_day_first))
            .collect();
        let times: Vec<_> = times.into_iter().collect::<Option<_>>()?;
        times.iter().all(|time| time.month.is_some() == times[0].month.is_some()).then_some(())?;
        let finest = layout.names().iter().map(|name| Frequency::of(name)).min().flatten();
        let is_coarse = finest >= Some(Frequency::Monthly)
            || times.iter().any(|time| time.month.is_some() && time.day.is_none());
        let (marks_starts, may_skip_days) =
            (times[0].second.unwrap_or(0) == 0, may_skip_days(layout.names()));
        // Years that are 4 apart are all leap years, or none.
        let first_year =
            2001 + 3 * u32::from(times.iter().any(|time| (time.month, time.day) == (Some(2), Some(29))));
        let (mut rows, mut year) = (Vec::<Row>::with_capacity(times.len()), first_year);
        for mut time in times {
            if let Some(last) = rows.last().filter(|last| time.month < last.time.month) {
                let is_late =
                    last.time.day.is_none_or(|day| day == 31 || (may_skip_days && day > DESIGN_DAY));
                year = if (last.time.month, time.month) == (Some(12), Some(1)) && is_late {
                    year + 1
                } else {
                    first_year
                };
            }
            let (year, month) = (time.year.unwrap_or(year), time.month.unwrap_or(1));
            let mut row = Row {
                time,
                month: i64::from(12 * year + month - 1),
                day: day_number(year, month, time.day.unwrap_or(1)),
                second: time.second.unwrap_or(0).into(),
            };
            // An interval that ends at midnight belongs to the day before.
            if time.second == Some(0) && !marks_starts {
                row.month -= i64::from(time.day == Some(1));
                time.day = time.day.map(|day| day - 1);
                row = Row { time, day: row.day - 1, second: DAY, ..row };
            }
            rows.push(row);
        }
        Some(Self { layout, rows, marks_starts, finest, is_coarse, may_skip_days })
    }

    /// Stretches of rows in which time neither skips a day nor starts again, and how many come before the last that
    /// goes back.
    fn stretches(&self) -> (Vec<Range<usize>>, usize) {
        let (mut starts, mut before_return, mut day_start) = (vec![0], 0, self.rows[0].second);
        for (index, pair) in self.rows.windows(2).enumerate() {
            let (last, next) = (pair[0], pair[1]);
            let (goes_back, skips) = if self.is_coarse {
                let ends_month =
                    last.time.day.is_none_or(|day| day >= 28) && self.finest <= Some(Frequency::Monthly);
                ((next.month, next.day) <= (last.month, last.day), next.month > last.month + 1 || !ends_month)
            } else {
                // Clocks with a year go back an hour in autumn, and rows of `Each Call` may share a time.
                let slack = if next.time.year.is_some() || self.finest == Some(Frequency::EachCall) {
                    7200
                } else {
                    0
                };
                let is_again = next.second <= day_start
                    && (last.second - next.second >= slack || last.second % DAY == 0);
                // A year that is not named may have no leap day.
                let leap = i64::from(
                    last.time.year.is_none() && (last.time.month, last.time.day) == (Some(2), Some(28)),
                );
                (next.day < last.day || (next.day == last.day && is_again), next.day > last.day + 1 + leap)
            };
            if goes_back || skips {
                before_return = if goes_back { starts.len() } else { before_return };
                starts.push(index + 1);
            }
            day_start = if goes_back || next.day != last.day { next.second } else { day_start };
        }
        let ends = starts[1..].iter().copied().chain([self.rows.len()]);
        (starts.iter().zip(ends).map(|(&start, end)| start..end).collect(), before_return)
    }

    /// The stretches, and whether each is set apart from the run period.
    fn environments(&self) -> Vec<(Range<usize>, bool)> {
        let (stretches, before_return) = self.stretches();
        let (first, rows) = (self.rows[0].time, &self.rows);
        if first.year == Some(0) {
            return stretches
                .into_iter()
                .map(|range| (range.clone(), rows[range.start].time.year == Some(0)))
                .collect();
        }
        if !is_label_name(self.layout.label_name())
            || first.month.is_none()
            // Any logger may write years, and in any order, so only EnergyPlus's frequencies make those a simulation's.
            || (first.year.is_some() && (before_return == 0 || self.finest.is_none()))
        {
            return vec![(0..rows.len(), false)];
        }
        if first.day.is_none() {
            return self.environments_by_month(stretches, before_return);
        }
        let days = |range: &Range<usize>| rows[range.start].day..=rows[range.end - 1].day;
        let is_lone = |range: &Range<usize>| days(range).count() == 1;
        let has_longer = !stretches.iter().all(is_lone);
        let is_sizing_day = |(index, range): (usize, &Range<usize>)| {
            let (first, last) = (rows[range.start], rows[range.end - 1]);
            let is_whole_day =
                !self.is_coarse && !self.may_skip_days && (last.second == 0 || last.second >= DAY - 3600);
            let looks_so =
                stretches.len() > 1 && (first.time.day == Some(DESIGN_DAY) || (is_whole_day && has_longer));
            // What follows the last return is the run period, even if it is one day: sizing days come first.
            let is_last_return =
                before_return > 0 && index == before_return && first.time.day != Some(DESIGN_DAY);
            is_lone(range) && (index < before_return || (looks_so && !is_last_return))
        };
        let mut are_apart: Vec<_> = stretches.iter().enumerate().map(is_sizing_day).collect();
        // A sizing period from the weather file is a stretch that a longer one, or a later one, covers again.
        let (mut order, mut covered) =
            (Vec::from_iter((0..stretches.len()).filter(|&i| !are_apart[i])), HashSet::new());
        order.sort_by_key(|&index| stretches[index].len());
        for index in order.into_iter().rev() {
            are_apart[index] = days(&stretches[index]).any(|day| covered.contains(&day));
            covered.extend(days(&stretches[index]).filter(|_| !are_apart[index]));
        }
        stretches.into_iter().zip(are_apart).collect()
    }

    /// Where labels are the names of months, a sizing day is a row like any other.
    fn environments_by_month(
        &self,
        stretches: Vec<Range<usize>>,
        before_return: usize,
    ) -> Vec<(Range<usize>, bool)> {
        let (count, mut environments) = (stretches.len(), Vec::new());
        let has_longer = stretches.iter().any(|range| range.len() > 1);
        let month = |row: usize| self.rows.get(row).map(|row| row.time.month);
        for (index, mut range) in stretches.into_iter().enumerate() {
            let is_run_period = self.finest <= Some(Frequency::Monthly)
                && !has_longer
                && before_return > 0
                && index == before_return;
            if range.len() == 1 {
                environments.push((range, count > 1 && !is_run_period));
                continue;
            }
            // A winter design day, just before whole years.
            if month(range.start) == Some(Some(12)) && range.len() % 12 == 1 {
                environments.push((range.start..range.start + 1, true));
                range.start += 1;
            }
            // The native writer puts a design day before its month.
            let end = range.end - usize::from(month(range.end - 1) == month(range.end));
            environments.extend([(range.start..end, false), (end..range.end, true)]);
        }
        environments
    }

    /// The seconds that each row stands for: its step, but no more than the usual one, which a gap would exceed.
    fn seconds(&self) -> Vec<u32> {
        let at = |row: &Row| row.day * DAY + row.second;
        let steps: Vec<_> = self.rows.windows(2).map(|pair| at(&pair[1]) - at(&pair[0])).collect();
        let mut sorted: Vec<_> = steps.iter().copied().filter(|&step| step > 0).collect();
        sorted.sort_unstable();
        let alone = Some(self.rows[0].second).filter(|&second| second > 0).unwrap_or(DAY);
        let usual = sorted.chunk_by(PartialEq::eq).rev().max_by_key(|same| same.len()).unwrap_or_default();
        let is_regular =
            self.finest.is_some() || (2 * usual.len() > sorted.len() && usual.first() < Some(&(28 * DAY)));
        let usual = usual.first().copied().unwrap_or(alone);
        let of_row = |row: usize| {
            let step = if self.marks_starts {
                steps.get(row)
            } else {
                row.checked_sub(1).map(|above| &steps[above])
            };
            let step = step.copied().filter(|&step| step > 0 && (step <= usual || !is_regular));
            u32::try_from(step.unwrap_or(usual)).unwrap_or(u32::MAX)
        };
        (0..self.rows.len()).map(of_row).collect()
    }

    /// A row's date, for a person.
    fn date(&self, row: usize) -> String {
        match self.rows[row].time {
            Time { month: Some(month), day: Some(day), .. } => format!("{month:02}/{day:02}"),
            _ => text(self.layout.label(row)),
        }
    }

    fn dates(&self, range: &Range<usize>) -> String {
        let (first, last) = (self.date(range.start), self.date(range.end - 1));
        if first == last { first } else { format!("{first} to {last}") }
    }

    fn calendar(&self) -> Calendar {
        let mut calendar = Calendar::default();
        if !self.is_coarse {
            calendar.seconds = self.seconds();
        }
        let environments = self.environments();
        let in_run = || {
            environments
                .iter()
                .filter(|(_, is_apart)| !is_apart)
                .flat_map(|(range, _)| &self.rows[range.clone()])
        };
        let mut months: Vec<_> = in_run().map(|row| row.month).collect();
        months.dedup();
        let spans_years = months.iter().any(|month| months.contains(&(month + 12)));
        let span = |rows: &[Row]| (rows[rows.len() - 1].day - rows[0].day + 1).max(0) as u64 * DAY as u64;
        let mut names = Names::default();
        let mut period_of_month = HashMap::new();
        for (range, is_apart) in environments.iter().filter(|(range, _)| !range.is_empty()) {
            let (mut first, whole) = (range.start, span(&self.rows[range.clone()]));
            if *is_apart || self.rows[0].time.month.is_none() {
                let period = calendar.add(
                    names.distinct(if *is_apart {
                        format!("sizing {}", self.dates(range))
                    } else {
                        String::new()
                    }),
                    !is_apart,
                );
                calendar.cover(range.clone(), period, Some([whole; 2]));
                continue;
            }
            for rows in self.rows[range.clone()].chunk_by(|a, b| a.month == b.month) {
                let (name, end) = (MONTHS[rows[0].month as usize % 12], first + rows.len());
                let name = if spans_years && rows[0].time.year.is_some() {
                    format!("{name} {}", rows[0].month / 12)
                } else {
                    name.into()
                };
                let period = *period_of_month
                    .entry(rows[0].month)
                    .or_insert_with(|| calendar.add(names.distinct(name), true));
                let last_day =
                    end - rows.iter().rev().take_while(|row| row.day == rows[rows.len() - 1].day).count();
                let (body, closes) =
                    (last_day.min(first + usize::from(self.marks_starts)), Some([span(rows), whole]));
                calendar.cover(first..body, period, closes);
                calendar.cover(body..last_day, period, closes.filter(|_| self.is_coarse));
                calendar.cover(last_day..end, period, closes);
                first = end;
            }
        }
        calendar
    }
}

/// Numbers the names that repeat.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn distinct(&mut self, name: String) -> String {
        match self.0.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        }
    }
}

fn names_a_summary(label: &str) -> bool {
    const WORDS: [&str; 7] = ["grand total", "sum", "mean", "average", "minimum", "maximum", "subtotal"];
    label.starts_with("total") || WORDS.contains(&label.trim_end_matches(':'))
}

/// Why labels that start as times give no months.
fn odd_label(layout: &Layout) -> Option<String> {
    let mut labels = (0..layout.rows()).map(|row| layout.label(row));
    Time::any(labels.next()?)?;
    let odd = labels.find(|label| Time::any(label).is_none());
    let cause = odd.map_or("its labels are not all times of one kind".into(), |odd| {
        format!("the label {} is no time", quoted(odd))
    });
    Some(format!("{cause}, so there are no figures by month, and no row is set apart as a sizing day"))
}

impl Calendar {
    pub fn of(layout: &Layout) -> Self {
        // Rows that a spreadsheet or a report adds at the foot, such as totals, must not enter the totals again.
        let is_series = layout.rows() > 0 && is_place(layout.label(0));
        let is_footer = |&row: &usize| {
            let label = layout.label(row);
            if is_series { !is_place(label) } else { names_a_summary(&text(label).to_lowercase()) }
        };
        let body =
            layout.rows() - (1..layout.rows()).rev().take(MOST_NAMED_ROWS).take_while(is_footer).count();
        let (mut calendar, mut names) = (Self::without_footer(&layout.with_rows(body)), Names::default());
        for row in body..layout.rows() {
            let name = Some(text(layout.label(row))).filter(|name| !name.is_empty());
            let period = calendar.add(names.distinct(name.unwrap_or(format!("row {}", row + 1))), false);
            calendar.cover(row..row + 1, period, Some([0; 2]));
        }
        if !calendar.seconds.is_empty() {
            calendar.seconds.resize(layout.rows(), 0);
        }
        let apart: Vec<_> =
            calendar.periods.iter().filter(|period| !period.is_in_run).map(|period| &*period.name).collect();
        if !apart.is_empty() {
            let more = if apart.len() > 12 { ", and more" } else { "" };
            let list = apart[..apart.len().min(12)].join(", ");
            let note = if calendar.has_run() {
                format!("the figures of the whole run and of its months leave out: {list}{more}")
            } else {
                format!("its labels show no run period, so there are figures only for: {list}{more}")
            };
            calendar.note = Some(calendar.note.map_or(note.clone(), |first| format!("{first}; {note}")));
        }
        calendar
    }

    fn without_footer(layout: &Layout) -> Self {
        // Digits that read either way are in EnergyPlus's order if they have no year; else time must go on by days.
        let month_first = Timeline::new(layout, false);
        let is_open = month_first.as_ref().is_none_or(|timeline| timeline.rows[0].time.year.is_some());
        match (month_first, is_open.then(|| Timeline::new(layout, true)).flatten()) {
            (None, None) => Self { note: odd_label(layout), ..Self::without_times(layout) },
            (Some(a), Some(b)) if a.rows.iter().zip(&b.rows).any(|(a, b)| a.day != b.day) => {
                const OPEN: &str = "its dates leave open which part is the month, so there are no figures by month; \
                                    write them as 2024-01-31";
                match a.stretches().0.len().cmp(&b.stretches().0.len()) {
                    Ordering::Less => a.calendar(),
                    Ordering::Greater => b.calendar(),
                    Ordering::Equal => Self { note: Some(OPEN.into()), ..Self::whole(layout) },
                }
            }
            (Some(timeline), _) | (_, Some(timeline)) => timeline.calendar(),
        }
    }

    /// One period with no name, which is the whole run.
    fn whole(layout: &Layout) -> Self {
        let mut calendar = Self::default();
        calendar.add(String::new(), true);
        calendar.cover(0..layout.rows(), 0, Some([0; 2]));
        calendar
    }

    fn without_times(layout: &Layout) -> Self {
        let labels: Vec<_> =
            (0..layout.rows().min(MOST_NAMED_ROWS + 1)).map(|row| text(layout.label(row))).collect();
        if labels.len() > MOST_NAMED_ROWS
            || labels.iter().any(|label| label.is_empty() || is_number(label.as_bytes()))
        {
            return Self::whole(layout);
        }
        // ReadVarsESO labels each environment by its length, where that is all that it reports.
        let has_lengths = labels.iter().all(|label| label.to_lowercase().starts_with("simdays="));
        let (mut calendar, mut names) =
            (Self { has_named_rows: !has_lengths, ..Self::default() }, Names::default());
        for (row, label) in labels.iter().enumerate() {
            let is_sizing = has_lengths && labels.len() > 1 && label.ends_with("=1");
            let period = calendar
                .add(names.distinct(if is_sizing { "sizing day".into() } else { label.clone() }), !is_sizing);
            calendar.cover(row..row + 1, period, Some([0; 2]));
        }
        calendar
    }

    fn add(&mut self, name: String, is_in_run: bool) -> usize {
        self.periods.push(Period { name, is_in_run });
        self.periods.len() - 1
    }

    fn cover(&mut self, rows: Range<usize>, period: usize, closes: Option<[u64; 2]>) {
        let piece = |first: usize| Piece {
            rows: [first, rows.end.min(first + PIECE_ROWS)].map(|row| row as u32),
            period,
            closes,
        };
        self.pieces.extend(rows.clone().step_by(PIECE_ROWS).map(piece));
    }

    /// Whether any row is in a run period.
    pub fn has_run(&self) -> bool {
        self.periods.iter().any(|period| period.is_in_run)
    }

    /// Whether a deserialised calendar can be indexed.
    pub(crate) fn fits(&self, rows: usize) -> bool {
        let fits = |piece: &Piece| piece.period < self.periods.len() && piece.rows[1] as usize <= rows;
        !self.pieces.is_empty() && self.pieces.iter().all(fits) && [0, rows].contains(&self.seconds.len())
    }
}
