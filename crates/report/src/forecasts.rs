//! What is shown about a forecast, and about a machine.

use paceline_forecast::{Choice, Estimate, Plan, Profile, Rates, Step};
use paceline_gpu::Size;
use paceline_job::Message;

use super::page::{Bar, Page, Section};
use super::plot::{MOST_SERIES, Plot, Scale, Series};
use super::{Answer, Grid, Report, counted, percent};

/// What a job is expected to take.
#[derive(Debug, Clone)]
pub struct Forecast {
    /// The plan that was asked about, and the others.
    pub choice: Choice,
    /// The input rows, or a graph's edges.
    pub rows: u64,
    /// The rounds, epochs or iterations that it assumes.
    pub rounds: Option<u64>,
    /// Whether the job was probed or traced.
    pub is_measured: bool,
    /// What making it took.
    pub seconds: f64,
    /// What the user should know.
    pub warnings: Vec<Message>,
}

/// Such as `0.52 s`, `14 s` and `2.5 h`: no more digits than a forecast has.
fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{value:.*} {unit}", (1.0 - value.max(1e-3).log10().floor()).max(0.0) as usize)
}

/// Such as `cpu, 2 ranks of 4 threads`.
fn plan_name(Plan { device, threads, ranks }: &Plan) -> String {
    let ranks = if *ranks > 1 { format!("{ranks} ranks of ") } else { String::new() };
    format!("{device}, {ranks}{}", counted(*threads as u64, "thread"))
}

/// A forecast's headlines, each under its name.
fn facts(forecast: &Forecast) -> Vec<(&'static str, String)> {
    let (Estimate { plan, seconds, peak_bytes, .. }, choice) = (&forecast.choice.asked, &forecast.choice);
    let [total, low, high] = [seconds.total, seconds.low, seconds.high].map(duration);
    let other = |estimate: &Option<Estimate>| {
        estimate.as_ref().map_or("no plan can run".into(), |other| {
            format!("{}: {}", plan_name(&other.plan), duration(other.seconds.total))
        })
    };
    let mut facts =
        vec![("time", format!("{total}, and 4 times in 5 from {low} to {high}")), ("plan", plan_name(plan))];
    if !choice.asked.can_run {
        facts.insert(0, ("verdict", "This plan cannot run: the job is too large for it.".into()));
    }
    facts.extend((plan.ranks > 1).then(|| ("communication", percent(seconds.communication / seconds.total))));
    facts.extend(
        peak_bytes
            .map(|bytes| ("peak memory", format!("{}{}", Size(bytes), if plan.ranks > 1 { " a rank" } else { "" }))),
    );
    facts.extend(forecast.rounds.map(|rounds| ("rounds", rounds.to_string())));
    let basis = if forecast.is_measured { "the job's own measurements" } else { "the profile alone" };
    facts.push(("from", format!("{basis}, in {}", duration(forecast.seconds))));
    facts.extend([("fastest", other(&choice.fastest)), ("most efficient", other(&choice.most_efficient))]);
    facts
}

/// Every plan of a forecast.
fn plans(forecast: &Forecast) -> Grid {
    let mut grid = Grid::new(["plan", "time", "80% interval", "communication", "memory of a rank", ""]);
    for Estimate { plan, seconds, peak_bytes, far, can_run } in &forecast.choice.plans {
        grid.push([
            plan_name(plan),
            duration(seconds.total),
            format!("{} to {}", duration(seconds.low), duration(seconds.high)),
            if plan.ranks > 1 { percent(seconds.communication / seconds.total) } else { String::new() },
            peak_bytes.map_or_else(String::new, |bytes| Size(bytes).to_string()),
            [(!can_run).then_some("cannot run"), far.then_some("far extrapolation")]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", "),
        ]);
    }
    grid.without_empty_columns()
}

fn name(rates: &Rates) -> String {
    plan_name(&Plan { device: rates.device.clone(), threads: rates.threads, ranks: 1 })
}

/// Each device of a profile.
fn devices(profile: &Profile) -> Grid {
    let billions = |rate: Option<f64>| rate.map_or_else(String::new, |rate| format!("{:.1}", rate / 1e9));
    let mut grid = Grid::new(["device", "Gop/s", "memory GB/s", "from the host GB/s", "phases"]);
    for rates in &profile.rates {
        let transfer = billions(rates.transfer.map(|line| 1.0 / line.seconds_per_byte));
        let [operations, bytes] = [rates.peaks.operations_per_second, rates.peaks.bytes_per_second].map(billions);
        grid.push([name(rates), operations, bytes, transfer, rates.phases.len().to_string()]);
    }
    grid.without_empty_columns()
}

#[doc(hidden)]
impl Answer {
    /// About a run that has not happened.
    pub fn of_forecast(found: Forecast) -> Self {
        let mut answer = Self::warning(found.warnings.clone());
        facts(&found).into_iter().for_each(|(name, fact)| answer.line(name, fact));
        answer.text("");
        answer.grid(&plans(&found));
        let Estimate { plan, seconds, peak_bytes, far, can_run } = &found.choice.asked;
        answer.field("seconds", seconds);
        answer.field("peak_bytes", *peak_bytes);
        answer.field("plan", plan);
        answer.field("far", *far);
        answer.field("can_run", *can_run);
        answer.field("rows", found.rows);
        answer.field("rounds", found.rounds);
        answer.field("measured", found.is_measured);
        answer.field("fastest", &found.choice.fastest);
        answer.field("most_efficient", &found.choice.most_efficient);
        answer.field("plans", &found.choice.plans);
        answer.with_page(move || Report::of_forecast(&found))
    }

    /// About a machine, whose profile is at `path`.
    pub fn of_profile(profile: Profile, path: &std::path::Path, warnings: Vec<Message>) -> Self {
        let mut answer = Self::warning(warnings.clone());
        answer.line("machine", &profile.machine);
        answer.grid(&devices(&profile));
        answer.line("noise", format_args!("{} between repeats of a job", percent(profile.noise)));
        if let Some(model) = &profile.communication {
            let (ranks, micro) = (model.most_ranks(), |bytes| 1e6 * model.seconds(model.most_ranks(), bytes));
            answer.line(
                "all-reduce",
                format_args!(
                    "{:.1} µs for 8 bytes and {:.0} µs for 1 MiB, on {}",
                    micro(8),
                    micro(1 << 20),
                    counted(ranks as u64, "rank")
                ),
            );
        }
        answer.line("saved", path.display());
        answer.field("path", path.to_string_lossy());
        answer.field("profile", &profile);
        answer.with_page(move || Report::of_profile(&profile, &warnings))
    }
}

impl Report {
    /// About a run that has not happened.
    fn of_forecast(forecast: &Forecast) -> Self {
        let times = forecast
            .choice
            .plans
            .iter()
            .filter(|estimate| estimate.can_run)
            .map(|estimate| (plan_name(&estimate.plan), estimate.seconds.total))
            .collect();
        let note = "The most efficient plan has the greatest speed-up times efficiency.";
        let sections = vec![
            Section { bars: Bar::scaled(times, duration), ..Section::new("Time by plan", "The plans that can run.") },
            Section { table: plans(forecast).0, ..Section::new("Plans", note) },
        ];
        Self(Page {
            title: "Forecast".into(),
            facts: facts(forecast),
            warnings: forecast.warnings.clone(),
            sections,
            ..Page::default()
        })
    }

    /// About a machine.
    fn of_profile(profile: &Profile, warnings: &[Message]) -> Self {
        let plot = |title: &str, (across, up), mut series: Vec<Series>| {
            let rest = series.len().saturating_sub(MOST_SERIES);
            let scope = if rest > 0 { format!(" The last {rest} are not drawn.") } else { String::new() };
            series.truncate(MOST_SERIES);
            let axes = [(across, Scale::Logarithmic), (up, Scale::Logarithmic)];
            Section::new(title, format!("As fitted.{scope}")).with_plot(Plot::around(axes, series, Vec::new()))
        };
        let roofline = |rates: &Rates| {
            let step = |power: u32| Step { calls: 1, operations: 1 << (26 + power), bytes: 1 << 30, ..Step::default() };
            (0..11)
                .map(step)
                .map(|step| {
                    [
                        step.operations as f64 / step.bytes as f64,
                        step.operations as f64 / 1e9 / rates.general.seconds(&step),
                    ]
                })
                .collect()
        };
        let series = profile.rates.iter().map(|rates| Series::curve(name(rates), roofline(rates))).collect();
        let mut sections = vec![
            Section { table: devices(profile).0, ..Section::new("Devices", "") },
            plot("Roofline", ("operations for each byte", "billions of operations a second"), series),
        ];
        if let Some(model) = &profile.communication {
            let line =
                |ranks: usize| (3..24).map(|power| [f64::from(1 << power), model.seconds(ranks, 1 << power)]).collect();
            let counts =
                std::iter::successors(Some(model.most_ranks()), |&ranks| (ranks >= 8).then_some(ranks / 4)).take(6);
            let series = counts.map(|ranks| Series::curve(counted(ranks as u64, "rank"), line(ranks))).collect();
            sections.push(plot("All-reduce", ("bytes", "seconds"), series));
        }
        let facts = vec![("Machine", profile.machine.to_string()), ("Noise", percent(profile.noise))];
        Self(Page { title: "Machine profile".into(), facts, warnings: warnings.to_vec(), sections, ..Page::default() })
    }
}
