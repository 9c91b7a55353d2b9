//! Flags that are made from a job's declared options.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};

use crate::{Data, Declaration, Declared, Result, Shape};

/// The flag and text of each option of a `Job` that was given. The job reads and checks the text.
pub struct Flags<Job>(Vec<(&'static str, String)>, PhantomData<Job>);

impl<Job: Declared> Flags<Job> {
    /// The job with these options.
    pub fn given_to(&self, mut job: Job) -> Result<Job> {
        self.0.iter().try_for_each(|(flag, text)| job.set(flag, text)).map(|()| job)
    }

    /// The values of the flags that name files.
    pub fn paths(&self, flags: &[&str]) -> Vec<PathBuf> {
        self.0.iter().filter(|(flag, _)| flags.contains(flag)).map(|(_, text)| text.into()).collect()
    }
}

fn argument(declared: &Declaration) -> Arg {
    let mut help = declared.help.to_owned();
    if !declared.choices.is_empty() {
        help += &format!(" One of {}.", declared.choices.join(", "));
    }
    if !declared.scope.is_empty() {
        help += &format!(" [{}]", declared.scope.join(", "));
    }
    let argument = Arg::new(declared.flag).long(declared.flag).help(help).help_heading(None);
    let valued = argument.clone().value_name(declared.value_name).allow_negative_numbers(true);
    match declared.shape {
        Shape::Switch => argument.action(ArgAction::Set).num_args(0).default_missing_value("true"),
        Shape::One => valued,
        // A list such as `-999,NA` is no negative number.
        Shape::List => {
            valued.action(ArgAction::Append).value_delimiter(',').allow_hyphen_values(declared.flag == "missing")
        }
        Shape::Repeated => valued.action(ArgAction::Append),
        Shape::Several => valued.action(ArgAction::Append).num_args(1..),
    }
}

impl<Job: Declared> Args for Flags<Job> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Job::OPTIONS.iter().map(argument))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<Job: Declared> FromArgMatches for Flags<Job> {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given = |flag: &'static str| {
            matches.get_many::<String>(flag).into_iter().flatten().map(move |text| (flag, text.clone()))
        };
        Ok(Self(Job::OPTIONS.iter().flat_map(|declared| given(declared.flag)).collect(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

/// What may be stated about text files.
#[derive(Args)]
pub struct Text {
    /// The words that mean a missing value, in place of the model's or the usual ones; '' for none
    #[arg(long, value_name = "WORD,WORD", value_delimiter = ',', allow_hyphen_values = true)]
    pub missing: Option<Vec<String>>,
    /// The encoding of text files that have no byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
}

impl Text {
    /// The table in these files.
    pub fn data(&self, paths: &[PathBuf]) -> Result<Data> {
        let data = self.missing.iter().fold(Data::files(paths)?, Data::missing);
        self.encoding.iter().try_fold(data, |data, name| data.encoding(name))
    }
}

/// Every command takes a seed, so that scripts can pass the same running options to all. These draw nothing from it.
#[derive(Args)]
pub struct Seed {
    #[arg(long = "seed", hide = true)]
    _value: Option<u64>,
}
