//! `paceline train`.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};
use paceline_jobs::options::{DECLARATIONS, Declaration, Learner, Options, Shape};
use paceline_jobs::report::{Report, tuning};
use paceline_jobs::{Context, MeasuredOn, Trained, Training};
use paceline_table::Source;
use serde_json::json;

use super::answer::{Answer, counted, figure, metrics_line, metrics_object};
use super::apply::describe_weights;
use super::{Running, place};
use crate::Result;

#[derive(Args)]
pub struct Train {
    /// Parquet or CSV files, folders of them, or globs
    #[arg(required = true, value_name = "DATA")]
    pub(super) data: Vec<PathBuf>,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// Where to write the model
    #[arg(long, required = true, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Validate on all the files that follow
    #[arg(long, num_args = 1.., value_name = "DATA")]
    valid: Vec<PathBuf>,
    #[command(flatten)]
    declared: Declared,
    #[command(flatten)]
    pub(super) running: Running,
    /// Train as this many ranks within the process, each with its share of the rows and threads
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub(super) ranks: Option<usize>,
}

/// The flag and text of each declared option that was given.
struct Declared(Vec<(&'static str, String)>);

fn argument(declared: &Declaration) -> Arg {
    let mut help = declared.help.to_owned();
    if !declared.choices.is_empty() {
        help += &format!(" One of {}.", declared.choices.join(", "));
    }
    if !declared.learners.is_empty() {
        help += &format!(" [{}]", declared.learners.iter().map(Learner::to_string).collect::<Vec<_>>().join(", "));
    }
    let argument = Arg::new(declared.flag).long(declared.flag).help(help);
    let valued = argument.clone().value_name(declared.value_name).allow_negative_numbers(true);
    match declared.shape {
        Shape::Switch => argument.action(ArgAction::Set).num_args(0).default_missing_value("true"),
        Shape::One => valued,
        Shape::List => valued.action(ArgAction::Append).value_delimiter(','),
        Shape::Repeated => valued.action(ArgAction::Append),
    }
}

impl Args for Declared {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(DECLARATIONS.iter().map(argument))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Declared {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given = |flag: &'static str| {
            matches.get_many::<String>(flag).into_iter().flatten().map(move |text| (flag, text.clone()))
        };
        Ok(Self(DECLARATIONS.iter().flat_map(|declared| given(declared.flag)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl Train {
    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        self.declared.0.iter().try_for_each(|(flag, text)| options.set(flag, text)).map(|()| options)
    }

    pub fn training(&self) -> Result<Training> {
        let valid = (!self.valid.is_empty()).then(|| Source::files(&self.valid)).transpose()?;
        Ok(Training { options: self.options()?, data: Source::files(&self.data)?, valid, target: self.target.clone() })
    }

    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        // Only a forecast may leave it out.
        let (options, out) = (self.options()?, self.out.clone().unwrap_or_default());
        let outputs = [Some(out.as_path()), options.checkpoint.as_deref(), options.tune_journal.as_deref()];
        // A model may be continued in place, but nothing else may replace it.
        let earlier = Vec::from_iter(options.continue_from.clone().filter(|path| place(path) != place(&out)));
        let inputs: [&[PathBuf]; 4] = [&self.data, &self.valid, &earlier, options.tune_space.as_slice()];
        let context = self.running.context(Context { ranks: self.ranks, ..context }, &inputs, &outputs)?;
        let training = self.training()?;
        let mut trained = paceline_jobs::train(&training, &context)?;
        if !context.leads() {
            return Ok(Answer::default());
        }

        let saving = Instant::now();
        trained.model.save(&out)?;
        trained.run.trace.append("save", saving.elapsed().as_secs_f64());
        let mut answer = self.running.conclude(&trained.run)?;
        self.running.report(|| Report::of_training(&training, &trained, &context))?;
        tabulate(&trained, &mut answer);
        add_fields(&trained, &mut answer);
        answer.timing(&trained.run.trace);
        answer.line("saved", out.display());
        Ok(answer)
    }
}

fn tabulate(Trained { model, summary, .. }: &Trained, answer: &mut Answer) {
    let mut kind = format!("{} for {}, {} loss", model.learner, model.encoding.recipe.target().name, model.loss_name());
    if let Some(rounds) = summary.rounds {
        kind +=
            &format!(", {}", counted(rounds as u64, if model.learner == Learner::Descent { "epoch" } else { "round" }));
    }
    kind.extend(summary.alpha.map(|alpha| format!(", alpha {}", figure(alpha))));
    answer.line("model", kind);
    let mut rows = format!(
        "{} and {}",
        counted(summary.rows, "row"),
        counted(model.encoding.dictionaries.len() as u64, "feature")
    );
    for (count, cause) in [(summary.filtered_out, "filtered out"), (summary.without_target, "without a target")] {
        rows.extend((count > 0).then(|| format!("; {} {cause}", counted(count, "row"))));
    }
    answer.line("trained on", rows);
    for measured in &summary.measured {
        answer.line(
            measured.on,
            format_args!("{}   ({})", metrics_line(&measured.metrics), counted(measured.rows, "row")),
        );
    }
    if let Some((found, best)) = summary.tuned.as_ref().and_then(|found| Some((found, found.best()?))) {
        let flags = best.parameters.iter().map(|(name, value)| format!("--{} {value}", name.replace('_', "-")));
        answer.line("tuned", flags.reduce(|a, b| format!("{a} {b}")).unwrap_or_else(|| "the defaults won".into()));
        let [best, untuned] = [best.value, found.baseline().unwrap_or(f64::NAN)].map(figure);
        let (metric, trials) = (&found.goal.objective, counted(found.trials.len() as u64, "trial"));
        answer.line(
            "",
            format_args!("{metric} {best} after {trials}, from {untuned}; the rows that chose it flatter it"),
        );
        answer.field("tuning", tuning::fields(found));
    }
    describe_weights(model, 5, answer);
}

fn add_fields(Trained { model, summary, .. }: &Trained, answer: &mut Answer) {
    answer.field("learner", model.learner.to_string());
    answer.field("loss", model.loss_name().to_string());
    answer.field("rows", summary.rows);
    answer.field("rows_filtered_out", summary.filtered_out);
    answer.field("rows_without_target", summary.without_target);
    answer.field("features", model.encoding.names());
    let validated = summary.validated();
    answer.field("metrics", metrics_object(validated.map_or(&[], |measured| &measured.metrics)));
    answer.field("metrics_on", validated.map(|measured| measured.on.to_string()));
    answer.field("metrics_rows", validated.map_or(0, |measured| measured.rows));
    for measured in &summary.measured {
        match measured.on {
            MeasuredOn::Training => answer.field("training_metrics", metrics_object(&measured.metrics)),
            MeasuredOn::OutOfBag => answer.field("out_of_bag_metrics", metrics_object(&measured.metrics)),
            _ => {}
        }
    }
    summary.rounds.into_iter().for_each(|rounds| answer.field("rounds", rounds));
    summary.alpha.into_iter().for_each(|alpha| answer.field("alpha", alpha));
    summary.converged.into_iter().for_each(|converged| answer.field("converged", converged));
    if let Some(curve) = &summary.curve {
        answer.field("curve", json!({"metric": curve.metric, "on": curve.on.to_string(), "values": curve.values}));
    }
    if !summary.path.is_empty() {
        let points = summary.path.iter().map(|point| {
            json!({
                "alpha": point.alpha,
                "nonzero": point.nonzero,
                "training_loss": point.training_loss,
                "validation_loss": point.validation_loss,
                "coefficients": point.coefficients,
            })
        });
        answer.field("path", points.collect::<Vec<_>>());
    }
}
