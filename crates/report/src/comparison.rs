//! What is shown about runs or kernels side by side.

use paceline_forecast::compare::{Kernel, Roofline, Side};
use paceline_job::Message;
use paceline_tune::spelled;

use super::page::{Bar, Page, Section};
use super::{Answer, Grid, Report, figure, percent};

/// Runs or kernels side by side.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    /// One for each trace.
    pub runs: Vec<Side>,
    /// One for each set of tables with the same parameters.
    pub kernels: Vec<Kernel>,
    /// What the user should know.
    pub warnings: Vec<Message>,
}

/// Phases under this share of every run's time are not listed.
const LEAST_SHARE: f64 = 0.005;

/// A table under its title and a sentence.
type Titled = (&'static str, String, Grid);

/// All that there is to show.
fn tables(comparison: &Comparison) -> Vec<Titled> {
    let runs = Some(&comparison.runs).filter(|runs| !runs.is_empty()).map(|runs| of_runs(runs));
    runs.into_iter().chain(comparison.kernels.iter().map(of_kernel)).flatten().collect()
}

fn roofline(roofline: Option<Roofline>) -> String {
    roofline.map_or_else(String::new, |own| format!("{} {}", percent(own.share), own.bound))
}

fn of_runs(sides: &[Side]) -> Vec<Titled> {
    let mut phases: Vec<&str> = Vec::new();
    for (side, phase) in sides.iter().flat_map(|side| side.phases.iter().map(move |phase| (side, phase))) {
        if phase.seconds >= LEAST_SHARE * side.seconds && !phases.contains(&phase.phase.as_str()) {
            phases.push(&phase.phase);
        }
    }
    let is_whole = sides.iter().flat_map(|side| &side.phases).all(|phase| phases.contains(&phase.phase.as_str()));
    let scope = if is_whole {
        String::new()
    } else {
        format!(" Phases under {} of every run are left out.", percent(LEAST_SHARE))
    };
    let row = |name: &str, of: &dyn Fn(&Side) -> String| {
        [name.to_owned()].into_iter().chain(sides.iter().map(of)).collect::<Vec<_>>()
    };
    let [mut times, mut roofs] = [(); 2].map(|()| Grid::new(row("", &|side| side.name.clone())));
    times.push(row("device", &|side| side.device.clone()));
    times.push(row("ranks x threads", &|side| format!("{} x {}", side.ranks, side.threads)));
    for name in phases {
        let phase_of = |side: &Side| side.phases.iter().find(|phase| phase.phase == name).cloned();
        times.push(row(name, &|side| phase_of(side).map_or_else(String::new, |phase| figure(phase.seconds))));
        roofs.push(row(name, &|side| roofline(phase_of(side).and_then(|phase| phase.roofline))));
    }
    times.push(row("total", &|side| figure(side.seconds)));
    times.push(row("speed-up", &|side| format!("{:.2}", side.speedup)));
    times.push(row("communication", &|side| percent(side.communication)));
    roofs.push(row("whole run", &|side| side.roofline_share.map_or_else(String::new, percent)));

    let fastest = sides.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).map_or("", |side| &side.name);
    let roofs = match sides.iter().any(|side| side.roofline_share.is_some()) {
        true => ("The least time that the peaks allow, over the time taken, and the peak that binds.", roofs),
        false => {
            ("The traces do not state their devices' peaks; give --peak-operations or --peak-bytes.", Grid::default())
        }
    };
    vec![
        ("Seconds by phase", format!("{fastest} is the fastest.{scope}"), times),
        ("Share of the roofline", roofs.0.into(), roofs.1),
    ]
}

fn of_kernel(Kernel { cards, fastest_tuned, fastest_untuned, portable }: &Kernel) -> Vec<Titled> {
    let times = |ratio: f64| format!("{ratio:.2}x");
    let mut tuning = Grid::new(["", "tuned ms", "untuned ms", "gain", "within 10%", "ran", "failed", "roofline"]);
    let together = portable.iter().map(|portable| ("all together", &portable.parameters));
    let settings: Vec<_> = cards.iter().map(|card| (card.name.as_str(), &card.best)).chain(together).collect();
    let mut best = Grid::new([""].into_iter().chain(settings.iter().map(|(name, _)| *name)));
    for name in cards[0].best.keys() {
        best.push([name.clone()].into_iter().chain(settings.iter().map(|(_, setting)| spelled(&setting[name]))));
    }
    let mut carried = Grid::new(["best of"].into_iter().chain(cards.iter().map(|card| card.name.as_str())));
    for card in cards {
        tuning.push([
            card.name.clone(),
            figure(1e3 * card.tuned_seconds),
            figure(1e3 * card.untuned_seconds),
            times(card.tuning_gain),
            percent(card.near_best),
            card.settings.to_string(),
            card.failed.to_string(),
            roofline(card.roofline),
        ]);
        let there = card.carried.iter().map(|ratio| ratio.map_or_else(|| "did not run".into(), times));
        carried.push([card.name.clone()].into_iter().chain(there));
    }
    if let Some(portable) = portable {
        carried.push(["all together".to_owned()].into_iter().chain(portable.slowdowns.iter().copied().map(times)));
    }
    let winner = match fastest_tuned == fastest_untuned {
        true => format!("{fastest_tuned} is the fastest, tuned or not."),
        false => format!("Tuning changes the winner: {fastest_tuned} when tuned, and {fastest_untuned} when not."),
    };
    let mut tables =
        vec![("Tuned against untuned", winner, tuning.without_empty_columns()), ("Best settings", String::new(), best)];
    let note = "The time of each row's setting on each column's card, over that card's own best.";
    tables.extend((cards.len() > 1).then(|| ("Carrying settings over", note.into(), carried)));
    tables
}

#[doc(hidden)]
impl Answer {
    /// About runs or kernels side by side.
    pub fn of_comparison(found: Comparison) -> Self {
        let mut answer = Self::warning(found.warnings.clone());
        for (title, note, grid) in tables(&found) {
            answer.separate();
            answer.text(&format!("{title}. {note}"));
            answer.grid(&grid);
        }
        answer.field("runs", &found.runs);
        answer.field("kernels", &found.kernels);
        answer.with_page(move || Report::of_comparison(&found))
    }
}

impl Report {
    /// About runs or kernels side by side.
    fn of_comparison(comparison: &Comparison) -> Self {
        let mut page = Page { title: "Comparison".into(), warnings: comparison.warnings.clone(), ..Page::default() };
        let runs = comparison.runs.iter().map(|side| (side.name.clone(), side.seconds)).collect();
        let tuned = |kernel: &Kernel| kernel.cards.iter().map(|card| (card.name.clone(), card.tuned_seconds)).collect();
        for times in
            [runs].into_iter().chain(comparison.kernels.iter().map(tuned)).filter(|times: &Vec<_>| !times.is_empty())
        {
            page.facts.push(("Compared", times.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")));
            page.sections.push(Section { bars: Bar::scaled(times, |s| figure(s) + " s"), ..Section::new("Time", "") });
        }
        page.sections.extend(
            tables(comparison)
                .into_iter()
                .map(|(title, note, grid)| Section { table: grid.0, ..Section::new(title, note) }),
        );
        Self(page)
    }
}
