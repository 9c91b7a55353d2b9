//! The random forest that picks a schedule from a graph's traits. It is an ordinary model file, trained on measured runs.

use std::path::Path;

use paceline_belief::TRAITS;
use paceline_belief::schedule::Schedule;
use paceline_learn::rows::Batch;
use paceline_table::{OwnedColumn, Source};

use super::measure::Timing;
use crate::devices::Device;
use crate::options::Options;
use crate::{Context, Error, ErrorKind, Model, Result, Training, train};

/// A schedule counts as a good choice if it takes at most this many times the fastest one's seconds.
pub const NEAR: f64 = 1.1;

/// A forest whose features are traits and whose classes are schedules.
pub struct Chooser(pub Model);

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

impl Chooser {
    /// The one in a file, or else the shipped one.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        path.map_or_else(|| Model::from_bytes(include_bytes!("chooser.json"), &"the shipped chooser"), Model::load)
            .map(Self)
    }

    /// Learns which schedules come near the fastest. A graph gives a row for each, and another for the fastest itself.
    pub fn train(timings: &[&Timing], context: &Context<'_>) -> Result<Self> {
        let good = |timing: &Timing| {
            Schedule::ALL.into_iter().filter(|&own| timing.is_near(own)).chain([timing.fastest()]).collect::<Vec<_>>()
        };
        let rows: Vec<(&Timing, Schedule)> =
            timings.iter().flat_map(|&timing| good(timing).into_iter().map(move |own| (timing, own))).collect();
        let feature = |(index, name): (usize, &&str)| {
            (name.to_string(), OwnedColumn::Numbers(rows.iter().map(|(timing, _)| timing.traits[index]).collect()))
        };
        let mut columns: Vec<_> = TRAITS.iter().enumerate().map(feature).collect();
        columns.push((
            "schedule".into(),
            OwnedColumn::Text(rows.iter().map(|(_, own)| Some(own.name().into())).collect()),
        ));
        let mut options = Options::default();
        for (flag, text) in
            [("learner", "forest"), ("trees", "30"), ("depth", "7"), ("min-leaf-rows", "8"), ("column-sample", "0.5")]
        {
            options.set(flag, text)?;
        }
        let training = Training { data: Source::columns(columns)?, valid: None, target: "schedule".into(), options };
        Ok(Self(train(&training, &Context { progress: None, ..context.alone() })?.model))
    }

    /// The likeliest of the candidates to be fast.
    pub fn choose(&self, traits: &[f64; TRAITS.len()], candidates: &[Schedule]) -> Result<Schedule> {
        let foreign = || {
            Error::new(
                ErrorKind::Format,
                "the --chooser file is another kind of model; make one with `paceline chooser`",
            )
        };
        let encoding = &self.0.encoding;
        let feature = |name: &str| TRAITS.iter().position(|own| *own == name).map(|index| vec![traits[index]]);
        let features = encoding.names().iter().map(|name| feature(name)).collect::<Option<_>>();
        let features = features.filter(|_| encoding.dictionaries.iter().all(Option::is_none)).ok_or_else(foreign)?;
        let shares = self.0.scorer(&Device::Cpu)?.predictions(&Batch {
            first_row: 0,
            features,
            targets: vec![0.0],
            weights: None,
            offsets: None,
        })?;
        let classes = encoding.labels.as_ref().ok_or_else(foreign)?.names();
        let share =
            |&own: &Schedule| classes.iter().position(|class| class == own.name()).map(|class| (own, shares[class][0]));
        Ok(candidates.iter().filter_map(share).max_by(|a, b| a.1.total_cmp(&b.1)).ok_or_else(foreign)?.0)
    }

    /// The choice for each graph, by a forest that saw no graph of its family.
    pub fn choose_unseen(timings: &[Timing], context: &Context<'_>) -> Result<Vec<Schedule>> {
        let mut choices = vec![Schedule::Node; timings.len()];
        for family in paceline_belief::synthetic::Family::ALL {
            let chooser =
                Self::train(&timings.iter().filter(|timing| timing.family != family).collect::<Vec<_>>(), context)?;
            for (choice, timing) in choices.iter_mut().zip(timings).filter(|(_, timing)| timing.family == family) {
                *choice = chooser.choose(&timing.traits, &Schedule::ALL)?;
            }
        }
        Ok(choices)
    }
}

impl Score {
    /// That of these choices.
    pub fn of<'a>(choices: impl Iterator<Item = (&'a Timing, Schedule)> + Clone) -> Self {
        let count = |holds: &dyn Fn(&Timing, Schedule) -> bool| {
            choices.clone().filter(|&(timing, choice)| holds(timing, choice)).count() as f64
        };
        let each = Schedule::ALL.map(|own| {
            let (wins, chosen) = (count(&|timing, _| timing.fastest() == own), count(&|_, choice| choice == own));
            (wins, 2.0 * count(&|timing, choice| choice == own && timing.fastest() == own) / (wins + chosen).max(1.0))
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
