//! The summary as one self-contained page: each variable's mean and spread over time, and its parameters ranked.

use rayon::prelude::*;

use super::Record;
use crate::formats::table::Layout;
use crate::report::html;
use crate::stats::{Statistic, Summary};

/// The most points on a curve. A year's rows then make about a point a day.
const POINTS: usize = 366;
const MAX_VARIABLES: usize = 1000;
const MAX_RANKED: usize = 8;
/// The height of every chart, in its own units.
const HEIGHT: f64 = 500.0;

fn escaped(text: impl AsRef<[u8]>) -> String {
    html::escaped(text.as_ref().trim_ascii())
}

/// The value with enough digits to tell it from one that is `step` away.
fn number(value: f64, step: f64) -> String {
    let magnitude = |x: f64| x.abs().log10().floor();
    let digits = if step > 0.0 { (magnitude(value) - magnitude(step) + 2.0).clamp(0.0, 15.0) } else { 4.0 };
    match value.abs() {
        0.0 => "0".into(),
        1e-3..1e6 => format!("{value:.*}", (digits - magnitude(value)).max(0.0) as usize),
        _ => format!("{value:.*e}", digits as usize),
    }
}

/// A curve's points from left to right, as steps if they are few. Heights run from 0 to 1.
fn curve(heights: impl ExactSizeIterator<Item = f64>) -> Vec<String> {
    let as_steps = heights.len() <= 31;
    let points = heights.enumerate().flat_map(|(index, height)| {
        let y = if height.is_finite() { HEIGHT * (1.0 - height.clamp(0.0, 1.0)) } else { HEIGHT };
        let xs = if as_steps { vec![2 * index, 2 * index + 2] } else { vec![2 * index + 1] };
        xs.into_iter().map(move |x| format!("{x},{y:.0}"))
    });
    points.collect()
}

fn band(class: &str, upper: Vec<String>, mut lower: Vec<String>) -> String {
    lower.reverse();
    format!(r#"<path class="{class}" d="M{} {}Z"/>"#, upper.join(" "), lower.join(" "))
}

fn chart(class: &str, label: &str, points: usize, shapes: &str) -> String {
    let view = format!(r#"viewBox="0 0 {} {HEIGHT}" preserveAspectRatio="none""#, 2 * points);
    format!(r#"<svg class="{class}" {view} role="img" aria-label="{label}">{shapes}</svg>"#)
}

/// One column of a table.
struct Variable<'a> {
    record: &'a Record,
    layout: &'a Layout,
    summary: &'a Summary<'a>,
    /// The cells that have values, in order of time.
    cells: Vec<usize>,
}

impl Variable<'_> {
    /// The cells that each point stands for.
    fn points(&self) -> std::slice::Chunks<'_, usize> {
        self.cells.chunks(self.cells.len().div_ceil(POINTS))
    }

    fn averages(&self, statistic: Statistic) -> Vec<f64> {
        let average = |cells: &[usize]| {
            let values = cells.iter().map(|&cell| self.summary.value(statistic, cell));
            values.filter(|value| value.is_finite()).map(|value| value / cells.len() as f64).sum()
        };
        self.points().map(average).collect()
    }

    /// The mean of `figure` over those of these cells that have it, weighted by their variance.
    fn weighted(&self, cells: &[usize], figure: impl Fn(usize) -> f64) -> f64 {
        let terms = cells.iter().map(|&cell| (self.summary.value(Statistic::Variance, cell), figure(cell)));
        let known = terms.filter(|(weight, figure)| (weight * figure).is_finite());
        let (sum, weights) =
            known.fold((0.0, 0.0), |(sum, all), (weight, figure)| (sum + weight * figure, all + weight));
        sum / weights
    }

    fn values(&self) -> String {
        use Statistic::*;
        let [mean, std, min, max] = [Mean, Std, Min, Max].map(|statistic| self.averages(statistic));
        let edge =
            |side: f64| (0..mean.len()).map(|i| (mean[i] + side * std[i]).max(min[i]).min(max[i])).collect();
        let [above, below]: [Vec<_>; 2] = [1.0, -1.0].map(edge);
        let low = min.iter().copied().fold(f64::INFINITY, f64::min);
        let high = max.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let scaled = |values: &[f64]| {
            curve(values.iter().map(|value| if high > low { (value - low) / (high - low) } else { 0.5 }))
        };
        let shapes = band("range", scaled(&max), scaled(&min))
            + &band("spread", scaled(&above), scaled(&below))
            + &format!(r#"<path class="mean" d="M{}"/>"#, scaled(&mean).join(" "));

        let span = |text: String| format!("<span>{text}</span>");
        let scale = [high, low.midpoint(high), low].map(|value| span(number(value, high - low))).concat();
        let last = self.cells.len() - 1;
        let mut ticks =
            if last > 31 || last.is_multiple_of(2) { vec![0, last / 2, last] } else { vec![0, last] };
        ticks.dedup();
        let label =
            |index: usize| span(escaped(self.layout.label(self.cells[index] / self.layout.columns())));
        let axis: String = ticks.into_iter().map(label).collect();
        let chart = chart("values", "Mean and spread over time", mean.len(), &shapes);
        format!(r#"<div class="scale">{scale}</div>{chart}<div></div><div class="axis">{axis}</div>"#)
    }

    /// A row for each of the strongest parameters, and a line about them.
    fn ranking(&self) -> (String, String) {
        let share = |parameter, cell| match self.record.plan.saltelli {
            Some(_) => self.summary.value(Statistic::SobolTotal(parameter), cell),
            None if self.summary.has_fit() => self.summary.value(Statistic::Src(parameter), cell).powi(2),
            None => self.summary.value(Statistic::Pearson(parameter), cell).powi(2),
        };
        let overall = |statistic| self.weighted(&self.cells, |cell| self.summary.value(statistic, cell));
        let shares =
            (0..self.record.plan.parameters).map(|i| (i, self.weighted(&self.cells, |cell| share(i, cell))));
        let mut ranked: Vec<_> = shares.filter(|(_, share)| share.is_finite()).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let row = |&(parameter, overall_share): &(usize, f64)| {
            let name = escaped(&self.record.parameter_names[parameter]);
            let heights = self.points().map(|cells| self.weighted(cells, |cell| share(parameter, cell)));
            let shape = band("share", curve(heights), curve(self.points().map(|_| 0.0)));
            let slope = if self.summary.has_fit() {
                Statistic::Src(parameter)
            } else {
                Statistic::Pearson(parameter)
            };
            let arrow = match overall(slope) {
                0.1.. => "↑ ",
                ..-0.1 => "↓ ",
                _ => "",
            };
            let percent = 100.0 * overall_share;
            let label = format!("<span>{name}</span><b>{arrow}{percent:.0}%</b>");
            let chart = chart("", "Share of the variance over time", self.points().len(), &shape);
            format!(r#"<div class="rank" style="--width:{percent:.0}%">{label}</div>{chart}"#)
        };
        let fit = overall(Statistic::R2);
        let remark = if self.cells.iter().all(|&cell| self.summary.value(Statistic::Variance, cell) == 0.0) {
            "The same in every run.".into()
        } else if fit.is_finite() && self.record.plan.saltelli.is_none() {
            let doubt = if fit < 0.7 { ", too little to trust the ranking" } else { "" };
            format!("A linear fit explains {:.0}% of the variance{doubt}.", 100.0 * fit)
        } else {
            String::new()
        };
        (ranked.iter().take(MAX_RANKED).map(row).collect(), remark)
    }

    fn render(&self) -> String {
        let Some(rows) = (!self.cells.is_empty()).then(|| self.cells.len().div_ceil(POINTS)) else {
            return "<p>No run has a value.</p>".into();
        };
        let (ranking, remark) = self.ranking();
        let averaging =
            if rows > 1 { format!(" Each point is the average of {rows} rows.") } else { String::new() };
        format!(r#"<div class="grid">{}{ranking}</div><p>{remark}{averaging}</p>"#, self.values())
    }
}

fn render_table(record: &Record, index: usize, summary: &Summary) -> String {
    let layout = &record.tables[index].layout;
    let names = &layout.names()[..layout.columns().min(MAX_VARIABLES)];
    let section = |(column, name): (usize, &Vec<u8>)| {
        let cells = (column..layout.cells()).step_by(layout.columns());
        let cells = cells.filter(|&cell| summary.value(Statistic::Count, cell) > 0.0).collect();
        let body = Variable { record, layout, summary, cells }.render();
        format!("<section id=\"v{index}-{column}\"><h3>{}</h3>{body}</section>\n", escaped(name))
    };
    let link = |(column, name)| format!("<li><a href=\"#v{index}-{column}\">{}</a>", escaped(name));
    let links: String = names.iter().enumerate().map(link).collect();
    let shown =
        if names.len() < layout.columns() { format!("The first {} of ", names.len()) } else { String::new() };
    format!(
        "<h2 id=\"t{index}\">{}</h2><details><summary>{shown}{} variables, {} rows</summary><ul>{links}</ul></details>\n{}",
        escaped(&record.tables[index].name),
        layout.columns(),
        layout.rows(),
        names.par_iter().enumerate().map(section).collect::<String>()
    )
}

pub(super) fn render(record: &Record, summaries: &[Summary], ddof: u32, warnings: &[String]) -> String {
    let divisor = if ddof == 0 { "n".into() } else { format!("n − {ddof}") };
    let measure = match record.plan.saltelli {
        Some(_) => "total Sobol index",
        None if summaries.iter().all(Summary::has_fit) => "squared standardised regression coefficient",
        None => "squared correlation",
    };
    let mut guide = format!(
        "<p>The line is the mean of the runs, the light band their range, and the dark band one standard deviation \
         (divisor {divisor}) either side, within that range."
    );
    if record.plan.parameters > 0 {
        guide += &format!(
            " Below it, parameters are ranked by their share of the variance: the {measure}, averaged over time with \
             the variance as weight. An arrow shows whether a larger parameter raises or lowers the variable. Each \
             strip shows that share over time, from 0 to 100%."
        );
    }
    let left_out = record.left_out.iter().map(|run| format!("{} is left out: {}", run.run, run.cause));
    let notes: String =
        left_out.chain(warnings.iter().cloned()).map(|note| format!("<li>{}", escaped(note))).collect();
    let link = |(index, table): (usize, &super::TableRecord)| {
        format!("<a href=\"#t{index}\">{}</a>", escaped(&table.name))
    };
    let links: Vec<_> =
        record.tables.iter().enumerate().filter(|_| record.tables.len() > 1).map(link).collect();
    let tables: String =
        summaries.iter().enumerate().map(|(index, summary)| render_table(record, index, summary)).collect();
    let title = format!("Ensemble of {} runs", record.members.len());
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>{title}</title>\n<style>{}</style>\n<h1>{title}</h1>{guide}</p><ul>{notes}</ul><nav>{}</nav>\n{tables}</html>\n",
        include_str!("page.css"),
        links.join(" · ")
    )
}
