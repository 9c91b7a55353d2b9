//! Training the chooser on measured runs, and scoring its choices.

use paceline_belief::TRAITS;
use paceline_belief::schedule::Schedule;
use paceline_belief::synthetic::Family;
use paceline_infer::Chooser;
use paceline_job::{Context, Result};
use paceline_table::{OwnedColumn, Source};
use paceline_train::{Options, Training, train};

use super::measure::Timing;

/// How well choices went.
#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    /// The graphs.
    pub graphs: usize,
    /// The share of them on which the choice was within 10% of the fastest.
    pub near: f64,
    /// F1 at naming the very fastest: the mean over the schedules, weighted by their wins.
    pub f1: f64,
    /// The unweighted mean, over the schedules that ever win.
    pub macro_f1: f64,
}

/// Learns which schedules come near the fastest. A graph gives a row for each, and another for the fastest itself.
pub fn train_forest(timings: &[&Timing], context: &Context<'_>) -> Result<Chooser> {
    let good = |timing: &Timing| {
        Schedule::ALL
            .into_iter()
            .filter(|&schedule| timing.is_near(schedule))
            .chain([timing.fastest()])
            .collect::<Vec<_>>()
    };
    let rows: Vec<(&Timing, Schedule)> =
        timings.iter().flat_map(|&timing| good(timing).into_iter().map(move |schedule| (timing, schedule))).collect();
    let feature = |(index, name): (usize, &&str)| {
        (name.to_string(), OwnedColumn::Numbers(rows.iter().map(|(timing, _)| timing.traits[index]).collect()))
    };
    let mut columns: Vec<_> = TRAITS.iter().enumerate().map(feature).collect();
    columns.push((
        "schedule".into(),
        OwnedColumn::Text(rows.iter().map(|(_, schedule)| Some(schedule.name().into())).collect()),
    ));
    let mut options = Options::default();
    for (flag, text) in
        [("learner", "forest"), ("trees", "30"), ("depth", "7"), ("min-leaf-rows", "8"), ("column-sample", "0.5")]
    {
        options.set(flag, text)?;
    }
    let training = Training { options, ..Training::new(Source::columns(columns)?, "schedule") };
    Ok(Chooser(train(&training, &Context { progress: None, ..context.alone() })?.model))
}

/// The choice for each graph, by a forest that saw no graph of its family.
pub fn choose_unseen(timings: &[Timing], context: &Context<'_>) -> Result<Vec<Schedule>> {
    let mut choices = vec![Schedule::Node; timings.len()];
    for family in Family::ALL {
        let chooser =
            train_forest(&timings.iter().filter(|timing| timing.family != family).collect::<Vec<_>>(), context)?;
        for (choice, timing) in choices.iter_mut().zip(timings).filter(|(_, timing)| timing.family == family) {
            *choice = chooser.choose(&timing.traits, &Schedule::ALL)?;
        }
    }
    Ok(choices)
}

impl Score {
    /// That of these choices.
    pub fn of<'a>(choices: impl Iterator<Item = (&'a Timing, Schedule)> + Clone) -> Self {
        let count = |holds: &dyn Fn(&Timing, Schedule) -> bool| {
            choices.clone().filter(|&(timing, choice)| holds(timing, choice)).count() as f64
        };
        let each = Schedule::ALL.map(|schedule| {
            let (wins, chosen) =
                (count(&|timing, _| timing.fastest() == schedule), count(&|_, choice| choice == schedule));
            (
                wins,
                2.0 * count(&|timing, choice| choice == schedule && timing.fastest() == schedule)
                    / (wins + chosen).max(1.0),
            )
        });
        let (graphs, winners) = (count(&|_, _| true), each.iter().filter(|(wins, _)| *wins > 0.0).count());
        Self {
            graphs: graphs as usize,
            near: count(&Timing::is_near) / graphs,
            f1: each.iter().map(|(wins, f1)| wins * f1).sum::<f64>() / graphs,
            macro_f1: each.iter().map(|(_, f1)| f1).sum::<f64>() / winners as f64,
        }
    }
}
