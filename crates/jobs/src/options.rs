//! The options of training, each declared once. The command's flags and help, the Rust builder's methods, the Python
//! keywords and the reference page all come from [`training_options`](crate::training_options).

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::suggestion;
use crate::{Error, Result};

/// Calls `$then!` with every option, as `field "flag" "VALUE": kind(type) [learners] {requirement};`.
/// No learners means all of them.
#[macro_export]
macro_rules! training_options {
    ($then:ident) => {
        $then! {
            /// What to train. Default: boost.
            learner "learner" "NAME": value(Learner) [] {};
            /// The columns to learn from. Default: all that have no other role.
            features "features" "A,B": list(String) [] {};
            /// Columns, or generated features, to leave out.
            drop "drop" "A,B": list(String) [] {};
            /// Columns whose values are categories even if they are numbers.
            categorical "categorical" "A,B": list(String) [] {};
            /// A new column from an SQL expression. The model keeps it.
            derive "derive" "NAME = EXPRESSION": repeated(String) [] {};
            /// Keep only the training and validation rows for which this SQL predicate holds.
            filter "where" "PREDICATE": text(String) [] {};
            /// The column of row weights.
            weight "weight" "COLUMN": text(String) [] {};
            /// Weight rows so that every class counts the same.
            balance_classes "balance-classes" "": switch(bool) [] {};
            /// A column that is added to each row's score, such as the logarithm of an exposure.
            offset "offset" "COLUMN": text(String) [Boost ElasticNet Descent] {};
            /// Validate on the rows for which this SQL predicate holds, and train on the others.
            valid_where "valid-where" "PREDICATE": text(String) [] {};
            /// Validate on this share of the rows, drawn at random.
            holdout "holdout" "FRACTION": value(f64) [] {0.0..1.0, "at least 0 and below 1"};
            /// The metric that picks the best round. Default: the loss's own.
            metric "metric" "NAME": value(Metric) [Boost Forest] {};
            /// What to minimise. Default: logistic for two distinct values, softmax for other text, squared for other numbers.
            loss "loss" "NAME": value(Loss) [] {};
            /// The quantile that the quantile loss predicts. Default: 0.5.
            quantile "quantile" "X": value(f64) [Boost] {1e-9..1.0, "between 0 and 1"};
            /// Where the Huber loss turns from squared to absolute. Default: the target's median absolute deviation.
            huber_delta "huber-delta" "X": value(f64) [Boost] {1e-30..1e30, "above 0"};
            /// The Tweedie loss's variance power. Default: 1.5.
            tweedie_power "tweedie-power" "X": value(f64) [Boost] {1.000_001..2.0, "between 1 and 2"};
            /// The number of rounds. Default: found by validation for boost, 100 for forest.
            trees "trees" "N": value(u32) [Boost Forest] {1..=1_000_000, "from 1 to 1000000"};
            /// The most splits above a leaf. Alone, it means depth-wise growth with no limit on leaves.
            depth "depth" "N": value(u32) [Boost Forest] {1.., "at least 1"};
            /// The most leaves in a tree, which then grows best-first.
            leaves "leaves" "N": value(u32) [Boost Forest] {2.., "at least 2"};
            /// What each tree is multiplied by; for descent, the step size, which by default it finds itself.
            learning_rate "learning-rate" "X": value(f64) [Boost Descent] {1e-30..1e30, "above 0"};
            /// The most bins of a numeric feature, the one for missing values included. Default: 256.
            bins "bins" "N": value(u32) [Boost Forest] {3..=65_536, "from 3 to 65536"};
            /// The penalty on a leaf's absolute value. Default: 0.
            l1 "l1" "X": value(f64) [Boost] {0.0..1e30, "at least 0"};
            /// The penalty on half a leaf's square (default: 1), or for descent a standardised coefficient's (default: 0).
            l2 "l2" "X": value(f64) [Boost Descent] {0.0..1e30, "at least 0"};
            /// The fewest rows in a leaf, whatever their weights.
            min_leaf_rows "min-leaf-rows" "N": value(u32) [Boost Forest] {1.., "at least 1"};
            /// The share of the rows that each tree draws. A forest's default is a bootstrap.
            row_sample "row-sample" "X": value(f64) [Boost Forest] {1e-9..=1.0, "above 0 and at most 1"};
            /// The share of the features that each node draws.
            column_sample "column-sample" "X": value(f64) [Boost Forest] {1e-9..=1.0, "above 0 and at most 1"};
            /// Stop after this many rounds without a better validation metric, and keep the best round.
            patience "patience" "N": value(u32) [Boost] {1.., "at least 1"};
            /// Features that the prediction may only rise (`+`) or only fall (`-`) with.
            monotone "monotone" "A:+,B:-": list(String) [Boost Forest] {};
            /// The penalty's strength, as in scikit-learn. Default: chosen by cross-validation.
            alpha "alpha" "X": value(f64) [ElasticNet] {0.0..1e300, "at least 0"};
            /// The L1 penalty's share: 1 is the lasso and 0 is ridge regression. Default: 0.5.
            l1_ratio "l1-ratio" "X": value(f64) [ElasticNet] {0.0..=1.0, "from 0 to 1"};
            /// The folds of the cross-validation that chooses the penalty. Default: 5.
            folds "folds" "N": value(u32) [ElasticNet] {2..=100, "from 2 to 100"};
            /// Penalise coefficients in the data's own units, and not those of standardised columns.
            no_standardize "no-standardize" "": switch(bool) [ElasticNet] {};
            /// The rows in a mini-batch. Default: all of them in every step.
            batch_rows "batch-rows" "N": value(u64) [Descent] {1.., "at least 1"};
            /// The share of each move that carries over to the next. Default: Nesterov's schedule, or 0.9 for mini-batches.
            momentum "momentum" "X": value(f64) [Descent] {0.0..1.0, "at least 0 and below 1"};
            /// The most passes over the rows. Default: 10000, or 200 for mini-batches.
            epochs "epochs" "N": value(u32) [Descent] {1.., "at least 1"};
            /// The relative duality gap, or for descent the relative gradient, at which the fit has converged.
            tolerance "tolerance" "X": value(f64) [ElasticNet Descent] {1e-300..1.0, "between 0 and 1"};
            /// Try this many settings of the options that are not given, and train with the one that validates best.
            tune "tune" "TRIALS": value(u32) [Boost Forest] {1..=100_000, "from 1 to 100000"};
            /// The options to tune and their ranges, in TOML. Default: the usual ones.
            tune_space "tune-space" "FILE": text(PathBuf) [Boost Forest] {};
            /// Record each trial here, and go on from those that it holds.
            tune_journal "tune-journal" "FILE": text(PathBuf) [Boost Forest] {};
            /// Where every random choice comes from. Default: 0.
            seed "seed" "N": value(u64) [] {};
            /// Save the progress here every few seconds, at the end, and on an interrupt.
            checkpoint "checkpoint" "FILE": text(PathBuf) [Boost Forest] {};
            /// Go on from the checkpoint, to the model that an unbroken run would give.
            resume "resume" "": switch(bool) [Boost Forest] {};
            /// Add rounds to this boosted model, with its features and loss.
            continue_from "continue-from" "MODEL": text(PathBuf) [Boost] {};
        }
    };
}

macro_rules! choices {
    ($(#[$doc:meta])* $choice:ident { $($(#[$variant_doc:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Value for $choice {
            const EXPECTED: &str = concat!("one of" $(, " ", $name)*);
            const CHOICES: &[&str] = &[$($name),*];
        }

        impl fmt::Display for $choice {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(match self { $(Self::$variant => $name,)* })
            }
        }

        impl FromStr for $choice {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.to_lowercase().replace('_', "-").as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::usage(format!("`{text}` is not {}", Self::EXPECTED))),
                }
            }
        }
    };
}

choices! {
    /// A kind of model.
    Learner {
        /// Gradient-boosted trees.
        Boost "boost",
        /// A random forest.
        Forest "forest",
        /// A linear model with L1 and L2 penalties.
        ElasticNet "elastic-net",
        /// A linear model fitted by gradient descent.
        Descent "descent",
    }
}

choices! {
    /// What training minimises.
    Loss {
        /// Predicts the mean.
        Squared "squared",
        /// Predicts the median.
        Absolute "absolute",
        /// Squared near the target and absolute far from it.
        Huber "huber",
        /// Predicts a quantile.
        Quantile "quantile",
        /// For counts.
        Poisson "poisson",
        /// For positive amounts.
        Gamma "gamma",
        /// For amounts with exact zeros.
        Tweedie "tweedie",
        /// For two classes.
        Logistic "logistic",
        /// For any number of classes.
        Softmax "softmax",
    }
}

choices! {
    /// A measure of predictions.
    Metric {
        /// Mean squared error.
        Mse "mse",
        /// Root mean squared error.
        Rmse "rmse",
        /// Mean absolute error.
        Mae "mae",
        /// The share of the variance that is explained.
        R2 "r2",
        /// The mean Huber loss.
        Huber "huber",
        /// The mean quantile loss.
        Pinball "pinball",
        /// The mean Poisson, gamma or Tweedie deviance.
        Deviance "deviance",
        /// Minus the mean logarithm of the true class's probability.
        LogLoss "logloss",
        /// The share of rows whose likeliest class is the true one.
        Accuracy "accuracy",
        /// The area under the ROC curve.
        Auc "auc",
    }
}

/// What an option's text can be read as.
trait Value: FromStr {
    const EXPECTED: &str = "text";
    const CHOICES: &[&str] = &[];

    fn read(flag: &str, text: &str) -> Result<Self> {
        text.parse().map_err(|_| Error::usage(format!("--{flag} takes {}, not `{text}`", Self::EXPECTED)))
    }
}

impl Value for String {}
impl Value for PathBuf {}
impl Value for bool {
    const EXPECTED: &str = "true or false";
}
impl Value for f64 {
    const EXPECTED: &str = "a number";
}
impl Value for u32 {
    const EXPECTED: &str = "a whole number that is not negative";
}
impl Value for u64 {
    const EXPECTED: &str = u32::EXPECTED;
}

/// How an option is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// With no value.
    Switch,
    /// With one.
    One,
    /// With values between commas.
    List,
    /// Once for each value.
    Repeated,
}

/// One option's declaration.
#[derive(Debug, Clone, Copy)]
pub struct Declaration {
    /// Its flag, without the dashes.
    pub flag: &'static str,
    /// What stands for its value in help.
    pub value_name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// How it is written.
    pub shape: Shape,
    /// Its possible values, if they are few.
    pub choices: &'static [&'static str],
    /// The learners that it applies to; empty for all.
    pub learners: &'static [Learner],
}

macro_rules! by_kind {
    (type switch $type:ty) => { bool };
    (type list $type:ty) => { Vec<$type> };
    (type repeated $type:ty) => { Vec<$type> };
    (type $one:ident $type:ty) => { Option<$type> };
    (shape switch) => { Shape::Switch };
    (shape list) => { Shape::List };
    (shape repeated) => { Shape::Repeated };
    (shape $one:ident) => { Shape::One };
    (set switch $field:expr, $value:expr) => { $field = $value };
    (set list $field:expr, $value:expr) => { $field.push($value) };
    (set repeated $field:expr, $value:expr) => { $field.push($value) };
    (set $one:ident $field:expr, $value:expr) => { $field = Some($value) };
}

macro_rules! declare {
    ($(#[doc = $help:literal] $field:ident $flag:literal $value_name:literal: $kind:ident($type:ty) [$($learner:ident)*]
        {$($range:expr, $requirement:literal)?};)*) => {
        /// What the user asked for. Whatever is unset gets its default once the data is known.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct Options {
            $(#[doc = $help] pub $field: by_kind!(type $kind $type),)*
        }

        /// Every option, in the order of the help.
        pub const DECLARATIONS: &[Declaration] = &[$(Declaration {
            flag: $flag,
            value_name: $value_name,
            help: $help.trim_ascii(),
            shape: by_kind!(shape $kind),
            choices: <$type>::CHOICES,
            learners: &[$(Learner::$learner),*],
        }),*];

        impl Options {
            /// Sets the option with this flag from text. An option of several values gains one.
            pub fn set(&mut self, flag: &str, text: &str) -> Result<()> {
                match flag {
                    $($flag => by_kind!(set $kind self.$field, <$type>::read(flag, text)?),)*
                    _ => {
                        let advice = suggestion(flag, DECLARATIONS.iter().map(|declared| declared.flag));
                        return Err(Error::usage(format!("there is no option `{flag}`{advice}")));
                    }
                }
                Ok(())
            }

            /// Fails for a value out of its range, or an option that the learner does not have.
            pub(crate) fn check(&self) -> Result<()> {
                let (unset, learner) = (Self::default(), self.learner.unwrap_or(Learner::Boost));
                $(
                    let learners: &[Learner] = &[$(Learner::$learner),*];
                    if self.$field != unset.$field && !learners.is_empty() && !learners.contains(&learner) {
                        let others = learners.iter().map(Learner::to_string).collect::<Vec<_>>().join(" and ");
                        return Err(Error::usage(format!("--{} does not apply to --learner {learner}, only to {others}", $flag)));
                    }
                    $(if let Some(value) = self.$field.filter(|value| !($range).contains(value)) {
                        return Err(Error::usage(format!("--{} must be {}, not {value}", $flag, $requirement)));
                    })?
                )*
                Ok(())
            }
        }
    };
}

training_options!(declare);
