//! The study as one self-contained page. This fills in `page.html`.

mod chart;
mod drivers;
mod numbers;

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::{Value, json};

use self::chart::Chart;
use self::drivers::Measure;
use self::numbers::{Unit, number};
use crate::advice::reworded;
use crate::html;
use hotloop_core::ensemble::analysis::{Figure, FigureAnalysis, Figures, Quantity, TableResults};
use hotloop_core::ensemble::{Ensemble, Record, shortener};
use hotloop_core::formats::table::{Frequency, text};
use hotloop_core::stats::{Analysis, Plan, Statistic};

/// The most variables of a table that are shown.
const MAX_VARIABLES: usize = 1000;
const DRIVERS_NAMED: usize = 3;

/// A statistic of a plan that has the band's quantiles.
fn quantile(plan: &Plan, percent: f64) -> Statistic {
    Statistic::Quantile(plan.quantiles.iter().position(|&other| other == percent).unwrap_or(usize::MAX))
}

fn parameters(record: &Record) -> Vec<Value> {
    let describe = |(parameter, name): (usize, &String)| {
        let values = || record.members.iter().map(|run| run.parameters[parameter]);
        let (low, high) =
            (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
        let level = |(index, name): (usize, &String)| json!({ "name": name, "runs": values().filter(|&value| value == index as f64).count() });
        let levels: Vec<_> = record.levels[parameter].iter().enumerate().map(level).collect();
        json!({ "name": name, "low": number(low, high - low), "high": number(high, high - low), "levels": levels })
    };
    record.parameter_names.iter().enumerate().map(describe).collect()
}

/// The figures that sum a variable up: its total if its unit adds up over time, or else its mean; and its peak.
fn headlines(runs: &FigureAnalysis) -> Vec<Quantity> {
    let (figures, table) = (&runs.figures, runs.figures.table);
    let is_by_period = figures.calendar().has_named_rows || !figures.calendar().has_run();
    let periods: Vec<_> = figures
        .periods()
        .into_iter()
        .map(|(period, _)| period)
        .filter(|&period| (period != figures.run()) == is_by_period)
        .collect();
    let is_shown = |quantity: &Quantity| {
        let unit = Unit::of(&table.layout, quantity.column);
        // Of a column that says nothing of itself, either may be wanted.
        let is_unknown = unit.is_none() && Frequency::of(&table.layout.names()[quantity.column]).is_none();
        match quantity.figure {
            figure if figures.calendar().has_named_rows => figure == Figure::Sum,
            Figure::Sum => unit.adds_up() || is_unknown,
            Figure::Mean => !unit.adds_up(),
            // A threshold for temperatures says nothing of joules, which are always above it.
            Figure::Above(index) => {
                let own =
                    runs.values.iter().filter_map(|run| figures.of(run, quantity.column, quantity.period));
                own.map(|own| figures.value(own, Figure::Min)).any(|min| min <= runs.plan.thresholds[index])
            }
            figure => figure == Figure::Max,
        }
    };
    runs.quantities(&periods)
        .into_iter()
        .filter(|quantity| quantity.column < MAX_VARIABLES && is_shown(quantity))
        .collect()
}

/// A figure's mean over the runs, and its range from 5 to 95%.
fn spread(runs: &FigureAnalysis, quantity: Quantity, analysis: &Analysis) -> Value {
    let unit = if let Figure::Above(_) = quantity.figure {
        Unit::default()
    } else {
        Unit::of(&runs.figures.table.layout, quantity.column)
    };
    let [mean, low, high] = [Statistic::Mean, quantile(&runs.plan, 5.0), quantile(&runs.plan, 95.0)]
        .map(|statistic| analysis.get(statistic).value);
    json!({ "mean": unit.show(&[mean], high - low), "range": unit.show(&[low, high], high - low) })
}

fn caption(runs: &FigureAnalysis, Quantity { period, figure, .. }: Quantity) -> String {
    let (calendar, hours) =
        (runs.figures.calendar(), if runs.figures.has_hours() { "Hours" } else { "Rows" });
    let name = match figure {
        Figure::Sum => "Total".into(),
        Figure::Max => "Peak".into(),
        Figure::Above(index) => format!("{hours} above {}", runs.plan.thresholds[index]),
        _ => "Mean".into(),
    };
    match calendar.periods.get(period) {
        Some(period) if calendar.has_named_rows => period.name.clone(),
        Some(period) => format!("{name}, {}", period.name),
        None => name,
    }
}

/// `parts` has the table's results over all runs, and then over each scenario's.
fn table(record: &Record, parts: &[TableResults]) -> Value {
    let (all, table) = (&parts[0], &record.tables[parts[0].table]);
    let quantities = all.figures.as_ref().map_or(Vec::new(), headlines);
    let scenarios: Vec<_> = parts
        .iter()
        .filter_map(|part| part.figures.as_ref())
        .map(|runs| (runs, runs.analyse(&quantities)))
        .collect();
    let (measure, figures) = (Measure::of(&all.summary), Figures::new(table, &record.plan.thresholds));
    let variable = |column: usize| {
        let own = quantities.partition_point(|quantity| quantity.column < column)
            ..quantities.partition_point(|quantity| quantity.column <= column);
        let figure = |index: usize| {
            let (spreads, (runs, analyses)) = (
                scenarios.iter().map(|(runs, analyses)| spread(runs, quantities[index], &analyses[index])),
                &scenarios[0],
            );
            let mut drivers = measure.rank(record, |statistic| analyses[index].get(statistic));
            drivers.retain(|driver| driver.share >= 0.05);
            drivers.truncate(DRIVERS_NAMED);
            let is_constant = analyses[index].get(Statistic::Std).value == 0.0;
            json!({ "name": caption(runs, quantities[index]), "spreads": spreads.collect::<Vec<_>>(), "drivers": drivers, "is_constant": is_constant })
        };
        let headline = own
            .clone()
            .next()
            .map(|index| (caption(scenarios[0].0, quantities[index]), &scenarios[0].1[index]));
        let chart = Chart::new(&figures, record, &all.summary, column);
        json!({
            "name": text(&table.layout.names()[column]),
            "id": format!("v{}-{column}", all.table),
            "figures": own.map(figure).collect::<Vec<_>>(),
            "chart": chart.map(|chart| chart.context(measure, headline)),
        })
    };
    json!({
        "name": table.name,
        "columns": table.layout.columns(),
        "measure": measure.name(),
        "has_figures": !quantities.is_empty(),
        "scenarios": parts[1..].iter().map(|part| json!({ "name": part.scenario, "runs": part.summary.moments().runs() })).collect::<Vec<_>>(),
        "variables": (0..table.layout.columns().min(MAX_VARIABLES)).into_par_iter().map(variable).collect::<Vec<_>>(),
    })
}

pub fn write(file: &mut dyn Write, ensemble: &Ensemble, ddof: u32) -> io::Result<()> {
    let (record, parts) = (&ensemble.record, TableResults::all_of(ensemble, ddof));
    let (mut left_out, shortened) = (record.left_out.clone(), shortener(record));
    let told = |message: &String| shortened(&reworded(message));
    left_out.iter_mut().for_each(|run| run.cause = told(&run.cause));
    let context = json!({
        "title": format!("{} of {} runs", if record.is_interim { "Interim results" } else { "Ensemble" }, record.members.len()),
        "is_interim": record.is_interim,
        "counted": record.members.len(),
        "planned": record.planned(),
        "design": record.design,
        "by": record.by,
        "weights": record.weights,
        "parameters": parameters(record),
        "has_band": !record.plan.quantiles.is_empty(),
        "left_out": left_out,
        "missing": record.missing,
        "notes": Vec::from_iter(ensemble.warnings().iter().map(told)),
        "tables": parts.chunk_by(|a, b| a.table == b.table).map(|parts| table(record, parts)).collect::<Vec<_>>(),
    });
    file.write_all(html::render(include_str!("page.css"), include_str!("page.html"), &context).as_bytes())
}
