//! Training the forest that picks a schedule of belief propagation. It sits above both training and inference.

mod forest;
mod measure;

use std::path::Path;

use paceline_belief::schedule::Schedule;
use paceline_belief::synthetic::Family;
use paceline_job::{Context, counted, message, option};
use serde_json::{Map, Value, json};

use self::forest::{Score, choose_unseen, train_forest};
use self::measure::{Timing, measure};
use crate::{Answer, Error, Result, Runner};

impl Runner {
    /// Times the schedules for about this many `seconds`, and writes the forest for [`Infer::chooser`](crate::Infer::chooser)
    /// to `out`. `runs` gets every graph's traits and seconds.
    pub fn train_chooser(&self, out: &Path, seconds: f64, seed: u64, runs: Option<&Path>) -> Result<Answer> {
        self.within(|context| retrain(out, seconds, seed, runs, context))
    }
}

fn retrain(out: &Path, seconds: f64, seed: u64, runs: Option<&Path>, context: &Context<'_>) -> Result<Answer> {
    if !(seconds > 0.0 && seconds.is_finite()) {
        return Err(Error::usage(message!(option("seconds"), " must be above 0, not {seconds}")));
    }
    runs.into_iter().try_for_each(|runs| paceline_files::check_output(runs, paceline_files::Kind::Table))?;
    paceline_files::check_output(out, paceline_files::Kind::Stored("model"))?;
    let measured = measure(seconds, seed, context)?;
    let timings = &measured.0;
    train_forest(&timings.iter().collect::<Vec<_>>(), context)?.0.save(out)?;
    runs.into_iter().try_for_each(|path| measured.save(path))?;

    let (choices, mut answer) = (choose_unseen(timings, context)?, Answer::default());
    let chosen = || timings.iter().zip(choices.iter().copied());
    answer
        .line("measured", format_args!("{} of {} families", counted(timings.len() as u64, "graph"), Family::ALL.len()));
    answer.field("graphs", timings.len());
    let (unseen, mut always, mut families) = (Score::of(chosen()), Map::new(), Map::new());
    answer.line("unseen families", spelled(&unseen));
    answer.field("unseen", fields(&unseen));
    for schedule in Schedule::ALL {
        let score = Score::of(timings.iter().map(|timing| (timing, schedule)));
        answer.line(format_args!("always {}", schedule.name()), spelled(&score));
        always.insert(schedule.name().into(), fields(&score));
    }
    for family in Family::ALL {
        let (name, timings_of_family) =
            (format!("{family:?}").to_lowercase(), chosen().filter(|(timing, _)| timing.family == family));
        let wins = Schedule::ALL.map(|schedule| {
            (
                schedule.name(),
                timings_of_family.clone().filter(|(timing, _)| Timing::fastest(timing) == schedule).count(),
            )
        });
        let listed: Vec<String> =
            wins.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name} {count}")).collect();
        let near = Score::of(timings_of_family).near;
        answer.line(&name, format_args!("{:.1}% within 10%; won by {}", 100.0 * near, listed.join(", ")));
        let wins: Map<String, Value> = wins.into_iter().map(|(name, count)| (name.into(), count.into())).collect();
        families.insert(name, json!({"within_10_percent": near, "wins": wins}));
    }
    answer.field("always", always);
    answer.field("families", families);
    answer.line("saved", out.display());
    Ok(answer)
}

fn spelled(score: &Score) -> String {
    format!(
        "{:.1}% within 10% of the fastest; F1 {:.3}, unweighted {:.3}",
        100.0 * score.near,
        score.f1,
        score.macro_f1
    )
}

fn fields(score: &Score) -> Value {
    json!({"within_10_percent": score.near, "f1": score.f1, "macro_f1": score.macro_f1})
}
