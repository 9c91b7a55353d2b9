//! `paceline completions`.

use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;

use super::Arguments;
use crate::{Answer, Declared, Infer, Train, Tune};

#[derive(Args)]
pub struct Completions {
    /// The shell that will run the script
    #[arg(ignore_case = true)]
    shell: Shell,
    #[command(flatten)]
    _seed: super::flags::Seed,
}

impl Completions {
    pub fn run(self) -> Answer {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut with_choices(Arguments::command()), "paceline", &mut script);
        let script = String::from_utf8_lossy(&script);
        let mut answer = Answer::default();
        script.lines().for_each(|line| answer.text(&line.replace('\t', "    ")));
        answer.field("script", script);
        answer
    }
}

/// The jobs check these values themselves, for Python too, so the parser does not know them.
fn with_choices(command: Command) -> Command {
    let offered = |argument: Arg| {
        let choices = choices(argument.get_long().unwrap_or_default());
        if choices.is_empty() { argument } else { argument.value_parser(PossibleValuesParser::new(choices)) }
    };
    command.mut_args(offered).mut_subcommands(with_choices)
}

fn choices(flag: &str) -> &'static [&'static str] {
    match flag {
        "device" => &["auto", "cpu", "cuda", "rocm"],
        "format" => &["xgboost", "onnx", "perfetto"],
        "job" => &["squared", "logistic", "forest"],
        _ => {
            let mut declared = [Train::OPTIONS, Infer::OPTIONS, Tune::OPTIONS].into_iter().flatten();
            declared.find(|declared| declared.flag == flag).map_or(&[], |declared| declared.choices)
        }
    }
}
