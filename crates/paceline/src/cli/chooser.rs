//! `paceline chooser`.

use std::path::PathBuf;

use clap::Args;
use paceline_belief::schedule::Schedule;
use paceline_jobs::Context;
use paceline_jobs::infer::chooser::{Chooser, Score};
use paceline_jobs::infer::synthetic::Family;
use paceline_jobs::infer::{Timing, measure};
use serde_json::{Map, Value, json};

use super::answer::{Answer, counted};
use crate::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Retrain {
    /// Where to write the forest, for `infer --chooser`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The CPU time to spend on measuring
    #[arg(long, default_value_t = 210.0, value_name = "N")]
    seconds: f64,
    /// Also write every graph's traits and seconds, as CSV or Parquet
    #[arg(long, value_name = "FILE")]
    runs: Option<PathBuf>,
    /// Draws the graphs
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
}

impl Retrain {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        if !(self.seconds > 0.0 && self.seconds.is_finite()) {
            return Err(Error::new(ErrorKind::Usage, format!("--seconds must be above 0, not {}", self.seconds)));
        }
        self.runs.iter().chain([&self.out]).try_for_each(|path| paceline_files::check_writable(path))?;
        let measured = measure(self.seconds, self.seed, &context)?;
        let timings = &measured.0;
        Chooser::train(&timings.iter().collect::<Vec<_>>(), &context)?.0.save(&self.out)?;
        self.runs.iter().try_for_each(|path| measured.save(path))?;

        let (choices, mut answer) = (Chooser::choose_unseen(timings, &context)?, Answer::default());
        let chosen = || timings.iter().zip(choices.iter().copied());
        answer.line(
            "measured",
            format_args!("{} of {} families", counted(timings.len() as u64, "graph"), Family::ALL.len()),
        );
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
            let (name, own) =
                (format!("{family:?}").to_lowercase(), chosen().filter(|(timing, _)| timing.family == family));
            let wins = Schedule::ALL.map(|schedule| {
                (schedule.name(), own.clone().filter(|(timing, _)| Timing::fastest(timing) == schedule).count())
            });
            let listed: Vec<String> =
                wins.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name} {count}")).collect();
            let near = Score::of(own).near;
            answer.line(&name, format_args!("{:.1}% within 10%; won by {}", 100.0 * near, listed.join(", ")));
            let wins: Map<String, Value> = wins.into_iter().map(|(name, count)| (name.into(), count.into())).collect();
            families.insert(name, json!({"within_10_percent": near, "wins": wins}));
        }
        answer.field("always", always);
        answer.field("families", families);
        answer.line("saved", self.out.display());
        Ok(answer)
    }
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
