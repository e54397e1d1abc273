//! The benchmark as one self-contained page.

use super::{Ceilings, JobTime, Study};
use crate::Backend;
use crate::report::html::{Axis, Plot, document, escaped, table};
use crate::report::{KernelTime, Phase, four_digits};

/// Everything that the page shows.
pub struct Page<'a> {
    pub backend: &'a Backend,
    pub ceilings: Option<Ceilings>,
    /// What starting the driver took, which every command on the GPU pays once.
    pub start_seconds: f64,
    /// Each kernel, with its workload.
    pub kernels: &'a [(&'a str, KernelTime)],
    pub study: &'a Study,
}

const PHASES: [Phase; 5] = [Phase::Analyse, Phase::Setup, Phase::Ingest, Phase::Factor, Phase::Solve];

fn milliseconds(seconds: f64) -> String {
    four_digits(seconds * 1e3)
}

fn rate(value: f64) -> String {
    if value > 0.0 { four_digits(value) } else { String::new() }
}

fn section(title: &str, text: &str, body: &str) -> String {
    format!("<h2>{title}</h2>\n<p>{text}</p>\n{body}\n")
}

/// Names with the colours of the series numbered like them.
fn legend(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let key = |(series, name): (usize, _)| {
        format!("<span><i class=\"s{series}\"></i>{}</span>", escaped(AsRef::<str>::as_ref(&name)))
    };
    format!("<p class=\"legend\">{}</p>", names.into_iter().enumerate().map(key).collect::<String>())
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let parts =
            [self.machine(), self.roofline(), self.phases(), self.sizes(), self.fronts(), self.levels()];
        let device = if let Backend::Gpu(gpu) = self.backend { &gpu.card().name } else { "the CPU" };
        document(&format!("hotloop {} on {device}", env!("CARGO_PKG_VERSION")), &parts.concat())
    }

    fn machine(&self) -> String {
        let mut facts = vec![("CPU threads", rayon::current_num_threads().to_string())];
        if let (Backend::Gpu(gpu), Some(ceilings)) = (self.backend, self.ceilings) {
            let card = gpu.card();
            facts.extend([
                ("Multiprocessors", card.multiprocessors.to_string()),
                ("Memory, GB", format!("{:.0}", card.memory_bytes as f64 / 1e9)),
                ("PTX build", format!("sm_{}", card.arch as u32)),
                ("Device copy, GB/s", four_digits(ceilings.copy_gb_s)),
                ("Pinned upload, GB/s", four_digits(ceilings.upload_gb_s)),
                ("FP64 peak, GFLOP/s", four_digits(ceilings.fp64_gflop_s)),
                ("Driver start, s", format!("{:.2}", self.start_seconds)),
            ]);
        }
        let fact = |(name, value): &(&str, String)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>");
        format!("<dl>{}</dl>\n", facts.iter().map(fact).collect::<String>())
    }

    fn roofline(&self) -> String {
        let mut workloads: Vec<&str> = self.kernels.iter().map(|&(workload, _)| workload).collect();
        workloads.dedup();
        let numbered = || (1..).zip(self.kernels);
        let point = |kernel: &KernelTime| (kernel.cost.flops / kernel.cost.bytes, kernel.gflop_s());
        let plotted =
            || numbered().filter(|(_, (_, kernel))| kernel.cost.flops > 0.0 && kernel.cost.bytes > 0.0);
        let roof =
            |intensity: f64| self.ceilings.map(|top| (intensity * top.copy_gb_s).min(top.fp64_gflop_s));
        let x = Axis::spanning("Operations a byte", plotted().map(|(_, (_, kernel))| point(kernel).0));
        let rates = plotted().map(|(_, (_, kernel))| kernel.gflop_s());
        let y = Axis::spanning("GFLOP/s", rates.chain(roof(x.low())).chain(roof(x.high())));
        let mut plot = Plot::new(860.0, 440.0, x, y);
        if let Some(top) = self.ceilings {
            let ridge = (top.fp64_gflop_s / top.copy_gb_s).clamp(x.low(), x.high());
            plot.line("roof", [x.low(), ridge, x.high()].map(|at| (at, roof(at).unwrap_or_default())));
        }
        for (number, (workload, kernel)) in plotted() {
            let series = workloads.iter().position(|other| other == workload).unwrap_or_default();
            plot.dot(series, point(kernel), &kernel.name);
            plot.label(point(kernel), &number.to_string());
        }
        let row = |(number, (_, kernel)): (usize, &(&str, KernelTime))| {
            let share = self
                .ceilings
                .map(|top| (kernel.gb_s() / top.copy_gb_s).max(kernel.gflop_s() / top.fp64_gflop_s));
            let share = share.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
            [
                format!("{number}. {}", kernel.name),
                milliseconds(kernel.seconds),
                rate(kernel.gb_s()),
                rate(kernel.gflop_s()),
                share,
            ]
        };
        let kernels = table(["Kernel", "ms", "GB/s", "GFLOP/s", "Of the roof"], numbered().map(row));
        let text = "Rates count the least that each kernel must move and compute. On a GPU, the roof is the card's own \
                    copy and FP64 peak as measured in this run; work that stays in the cache can pass it.";
        section("Kernels", text, &[legend(&workloads), plot.svg(), kernels].concat())
    }

    /// Each workload's jobs on one backend, the smallest first.
    fn series(&self, backend: &str) -> Vec<Vec<&JobTime>> {
        let jobs: Vec<_> = self.study.jobs.iter().filter(|job| job.backend == backend).collect();
        jobs.chunk_by(|a, b| a.workload == b.workload).map(<[_]>::to_vec).collect()
    }

    fn phases(&self) -> String {
        let bar = |job: &JobTime| {
            let part = |(series, phase): (usize, Phase)| {
                let seconds = job.seconds.get(phase)?;
                let (share, time) = (100.0 * seconds / job.total(), milliseconds(seconds));
                Some(format!(
                    "<i class=\"s{series}\" style=\"width:{share:.1}%\" title=\"{phase:?}: {time} ms\"></i>"
                ))
            };
            format!(
                "<div class=\"job\"><span>{} {}: {} ms, with {} ms of transfers</span><div>{}</div>\
                 <div class=\"bus\" style=\"width:{:.1}%\"></div></div>",
                job.workload,
                escaped(&job.problem),
                milliseconds(job.total()),
                milliseconds(job.transfer_seconds),
                PHASES.into_iter().enumerate().filter_map(part).collect::<String>(),
                (100.0 * job.transfer_seconds / job.total()).min(100.0),
            )
        };
        let bars: String = self
            .series(self.backend.name())
            .iter()
            .filter_map(|jobs| jobs.last().copied())
            .map(bar)
            .collect();
        let text = "Whole jobs from data in memory. The thin bar is the part of that time in which the bus was busy.";
        if bars.is_empty() {
            bars
        } else {
            section("Time by phase", text, &(legend(PHASES.map(|phase| format!("{phase:?}"))) + &bars))
        }
    }

    fn sizes(&self) -> String {
        let on_gpu = self.series("gpu");
        let plot = |(index, on_cpu): (usize, &Vec<&JobTime>)| {
            let on_gpu = on_gpu.get(index).map_or(&[][..], Vec::as_slice);
            let curves = [(&on_cpu[..], 0.0), (on_gpu, 0.0), (on_gpu, self.start_seconds)];
            let points = |(jobs, extra): (&[&JobTime], f64)| {
                Vec::from_iter(jobs.iter().map(|job| (job.size as f64, job.total() + extra)))
            };
            let all = curves.map(points).concat();
            let title = format!(
                "{}: {}",
                on_cpu[0].workload,
                if on_cpu[0].workload == "stats" { "values" } else { "unknowns" }
            );
            let (x, y) = (
                Axis::spanning(&title, all.iter().map(|point| point.0)),
                Axis::spanning("Seconds", all.iter().map(|point| point.1)),
            );
            let mut plot = Plot::new(420.0, 280.0, x, y);
            for (series, curve) in curves.into_iter().enumerate() {
                plot.line(&format!("s{series}"), points(curve));
                points(curve)
                    .into_iter()
                    .zip(curve.0)
                    .for_each(|(point, job)| plot.dot(series, point, &job.problem));
            }
            plot.svg()
        };
        let plots: String = self.series("cpu").iter().enumerate().map(plot).collect();
        let names = &["CPU", "GPU", "GPU, with the driver's start"][..if on_gpu.is_empty() { 1 } else { 3 }];
        let text = "A single command gains from the GPU once it repays the driver's start; a program that stays running, sooner.";
        if plots.is_empty() {
            plots
        } else {
            section("GPU against CPU", text, &format!("{}<div class=\"grid\">{plots}</div>", legend(names)))
        }
    }

    fn fronts(&self) -> String {
        let rows: Vec<_> = self.study.fronts.chunk_by(|a, b| a.pivots == b.pivots).collect();
        let Some(first) = rows.first() else { return String::new() };
        let headings = ["Pivots \\ update order".to_owned()]
            .into_iter()
            .chain(first.iter().map(|front| front.update.to_string()));
        let cells = rows.iter().map(|row| {
            [row[0].pivots.to_string()].into_iter().chain(row.iter().map(|front| rate(front.gflop_s)))
        });
        let text =
            "GFLOP/s of one dense LU that pivots among its leading rows and leaves the Schur complement.";
        section("Frontal matrices", text, &table(headings, cells))
    }

    fn levels(&self) -> String {
        let Study { levels, levels_of, .. } = self.study;
        let (operations, seconds) =
            levels.iter().fold((0.0, 0.0), |sums, level| (sums.0 + level.operations, sums.1 + level.seconds));
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let rows = levels.iter().map(|level| {
            let counts = [level.level, level.fronts, level.largest].map(|count| count.to_string());
            counts.into_iter().chain([
                percent(level.operations / operations),
                percent(level.seconds / seconds),
                rate(level.gflop_s),
            ])
        });
        let body = table(["Level", "Fronts", "Largest", "Of the work", "Of the time", "GFLOP/s"], rows);
        let text = format!("The Cholesky factorisation of {}, from the root down.", escaped(levels_of));
        if levels.is_empty() { String::new() } else { section("Work by tree level", &text, &body) }
    }
}
