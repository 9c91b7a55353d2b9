//! The options of training, each declared once. The command's flags and help, the Rust builder's methods, the Python
//! keywords and the reference page all come from [`training_options`](crate::training_options).

use std::path::PathBuf;

use paceline_job::{choices, declare_options};
use paceline_model::{Learner, LossName as Loss};

use crate::Quantiles;

/// Calls `$then!` with the table of options, after any other tokens. An option's scope is its learners.
#[macro_export]
macro_rules! training_options {
    ($then:ident $($head:tt)*) => {
        $then! {
            $($head)*
            /// What to train. Default: boost.
            learner "learner" "NAME": value(Learner) [] {};
            /// The columns to learn from. Default: all that have no other role.
            features "features" "A,B": list(String) [] {};
            /// Columns, or generated features, to leave out.
            drop "drop" "A,B": list(String) [] {};
            /// Columns whose values are categories even if they are numbers.
            categorical "categorical" "A,B": list(String) [] {};
            /// The words that mean a missing value in text files, in place of the usual ones; '' for none.
            missing "missing" "WORD,WORD": list(String) [] {};
            /// The encoding of text files that have no byte-order mark, such as windows-1252. Default: UTF-8.
            encoding "encoding" "NAME": text(String) [] {};
            /// A new column from an SQL expression. The model keeps it.
            derive "derive" "NAME = EXPRESSION": repeated(String) [] {};
            /// Keep only the training and validation rows for which this SQL predicate holds.
            filter "where" "PREDICATE": text(String) [] {};
            /// The column of row weights.
            weight "weight" "COLUMN": text(String) [] {};
            /// Weight rows so that every class counts the same.
            balance_classes "balance-classes" "": switch(bool) [] {};
            /// A column that is added to each row's score, such as the logarithm of an exposure.
            offset "offset" "COLUMN": text(String) ["boost" "elastic-net" "descent"] {};
            /// Validate on the rows for which this SQL predicate holds, and train on the others.
            valid_where "valid-where" "PREDICATE": text(String) [] {};
            /// Validate on this share of the rows.
            holdout "holdout" "FRACTION": value(f64) [] {0.0..1.0, "at least 0 and below 1"};
            /// Cross-validate in this many folds, and then learn from all rows. Default for the elastic net: 5.
            folds "folds" "N": value(u32) [] {2..=100, "from 2 to 100"};
            /// Rows that share a value of this column stay on one side of every split, and for ranking they are one query. It is no feature.
            group "group" "COLUMN": text(String) [] {};
            /// Validate on the latest rows by this column, or never with `none`. Default: a time feature that the rows follow.
            time "time" "COLUMN": text(String) [] {};
            /// Write each input row's prediction by the fold that did not see it, as CSV or Parquet.
            out_of_fold "out-of-fold" "FILE": text(PathBuf) [] {};
            /// The metric that picks the best round. Default: the loss's own.
            metric "metric" "NAME": value(Metric) ["boost" "forest"] {};
            /// What to minimise. Default: logistic for two distinct values, softmax for other text, squared for other numbers.
            loss "loss" "NAME": value(Loss) [] {};
            /// The quantile that the quantile loss predicts, or several, which never cross. Default: 0.5.
            quantile "quantile" "X,Y": text(Quantiles) ["boost"] {};
            /// Also predict a low and a high end, between which this share of new rows' targets lies.
            interval "interval" "SHARE": value(f64) [] {1e-9..1.0, "between 0 and 1"};
            /// NDCG counts this many of a query's first rows. Default: all.
            ndcg_at "ndcg-at" "N": value(u32) ["boost"] {1.., "at least 1"};
            /// Where the Huber loss turns from squared to absolute. Default: the target's median absolute deviation.
            huber_delta "huber-delta" "X": value(f64) ["boost"] {1e-30..1e30, "above 0"};
            /// The Tweedie loss's variance power. Default: 1.5.
            tweedie_power "tweedie-power" "X": value(f64) ["boost"] {1.000_001..2.0, "between 1 and 2"};
            /// The number of rounds. Default: found by validation for boost, 100 for forest.
            trees "trees" "N": value(u32) ["boost" "forest"] {1..=1_000_000, "from 1 to 1000000"};
            /// How long boosting works when it finds its own number of rounds. Default: normal.
            effort "effort" "LEVEL": value(Effort) ["boost"] {};
            /// Construct no features from combinations of others.
            no_combine "no-combine" "": switch(bool) ["boost"] {};
            /// The most splits above a leaf. Alone, it means depth-wise growth with no limit on leaves.
            depth "depth" "N": value(u32) ["boost" "forest"] {1.., "at least 1"};
            /// The most leaves in a tree, which then grows best-first.
            leaves "leaves" "N": value(u32) ["boost" "forest"] {2.., "at least 2"};
            /// For several classes or targets: a tree for each in every round, or one tree for all. Default: scalar for classes if the rounds are given.
            leaf_values "leaf-values" "KIND": value(LeafValues) ["boost" "forest"] {};
            /// What each tree is multiplied by; for descent, the step size, which by default it finds itself.
            learning_rate "learning-rate" "X": value(f64) ["boost" "descent"] {1e-30..1e30, "above 0"};
            /// The most bins of a numeric feature, the one for missing values included. Default: 256, or fewer for a short, wide table.
            bins "bins" "N": value(u32) ["boost" "forest"] {3..=65_536, "from 3 to 65536"};
            /// The penalty on a leaf's absolute value. Default: 0.
            l1 "l1" "X": value(f64) ["boost"] {0.0..1e30, "at least 0"};
            /// The penalty on half a leaf's square (default: a typical row's hessian), or for descent a standardised coefficient's (default: 0).
            l2 "l2" "X": value(f64) ["boost" "descent"] {0.0..1e30, "at least 0"};
            /// The fewest rows in a leaf, whatever their weights.
            min_leaf_rows "min-leaf-rows" "N": value(u32) ["boost" "forest"] {1.., "at least 1"};
            /// The least sum of hessians in a leaf, which for the squared loss and for forests is the weight of its rows.
            min_leaf_weight "min-leaf-weight" "X": value(f64) ["boost" "forest"] {0.0..1e30, "at least 0"};
            /// The gain that a split must exceed, as XGBoost and LightGBM measure it. Default: 0.
            min_gain "min-gain" "X": value(f64) ["boost" "forest"] {0.0..1e300, "at least 0"};
            /// The share of the rows, or for ranking of the queries, that each tree draws. A forest's default is a bootstrap.
            row_sample "row-sample" "X": value(f64) ["boost" "forest"] {1e-9..=1.0, "above 0 and at most 1"};
            /// Keep each sample of the rows for this many rounds. Default: 1.
            row_sample_rounds "row-sample-rounds" "N": value(u32) ["boost"] {1.., "at least 1"};
            /// The share of the features that each tree draws. Default: 1.
            tree_column_sample "tree-column-sample" "X": value(f64) ["boost" "forest"] {1e-9..=1.0, "above 0 and at most 1"};
            /// The share of its tree's features that each node draws.
            column_sample "column-sample" "X": value(f64) ["boost" "forest"] {1e-9..=1.0, "above 0 and at most 1"};
            /// Stop after this many rounds without a better validation metric, and keep the best round.
            patience "patience" "N": value(u32) ["boost"] {1.., "at least 1"};
            /// Features that the prediction may only rise (`+`) or only fall (`-`) with.
            monotone "monotone" "A:+,B:-": list(String) ["boost" "forest"] {};
            /// A set of features that may share a path in a tree. Features that no set holds together never do.
            interactions "interactions" "A,B": repeated(String) ["boost" "forest"] {};
            /// The penalty's strength, as in scikit-learn. Default: chosen by cross-validation.
            alpha "alpha" "X": value(f64) ["elastic-net"] {0.0..1e300, "at least 0"};
            /// The L1 penalty's share: 1 is the lasso and 0 is ridge regression. Default: 0.5.
            l1_ratio "l1-ratio" "X": value(f64) ["elastic-net"] {0.0..=1.0, "from 0 to 1"};
            /// Penalise coefficients in the data's own units, and not those of standardised columns.
            no_standardize "no-standardize" "": switch(bool) ["elastic-net"] {};
            /// The rows in a mini-batch. Default: all of them in every step.
            batch_rows "batch-rows" "N": value(u64) ["descent"] {1.., "at least 1"};
            /// The share of each move that carries over to the next. Default: Nesterov's schedule, or 0.9 for mini-batches.
            momentum "momentum" "X": value(f64) ["descent"] {0.0..1.0, "at least 0 and below 1"};
            /// The most passes over the rows. Default: 10000, or 200 for mini-batches.
            epochs "epochs" "N": value(u32) ["descent"] {1.., "at least 1"};
            /// The relative duality gap, or for descent the relative gradient, at which the fit has converged.
            tolerance "tolerance" "X": value(f64) ["elastic-net" "descent"] {1e-300..1.0, "between 0 and 1"};
            /// Try this many settings of the options that are not given, and train with the one that validates best.
            tune "tune" "TRIALS": value(u32) ["boost" "forest"] {1..=100_000, "from 1 to 100000"};
            /// The options to tune and their ranges, in TOML. Default: the usual ones.
            tune_space "tune-space" "FILE": text(PathBuf) ["boost" "forest"] {};
            /// Record each trial here, and go on from those that it holds.
            tune_journal "tune-journal" "FILE": text(PathBuf) ["boost" "forest"] {};
            /// Where every random choice comes from. Default: 0.
            seed "seed" "N": value(u64) [] {};
            /// Save the progress here every few seconds, at the end, and on an interrupt.
            checkpoint "checkpoint" "FILE": text(PathBuf) ["boost" "forest"] {};
            /// Go on from the checkpoint, to the model that an unbroken run would give.
            resume "resume" "": switch(bool) ["boost" "forest"] {};
            /// Add rounds to this boosted model, with its features and loss.
            continue_from "continue-from" "MODEL": text(PathBuf) ["boost"] {};
        }
    };
}

choices! {
    /// How long boosting works when it finds its own number of rounds.
    Effort {
        /// Long steps, and no search for features.
        Quick "quick",
        /// Until more would hardly matter.
        Normal "normal",
        /// Short steps, more features, and more folds.
        Best "best",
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
        /// The area under the curve of precision against recall.
        AveragePrecision "average_precision",
        /// The harmonic mean of precision and recall.
        F1 "f1",
        /// The mean of each error over its target.
        Mape "mape",
        /// The root mean squared error of the logarithms of one more than the values.
        Rmsle "rmsle",
        /// The mean over queries of the normalised discounted cumulative gain.
        Ndcg "ndcg",
    }
}

choices! {
    /// What a tree's leaves hold where a row has several scores.
    LeafValues {
        /// One value: each class or target has a tree of its own in every round.
        Scalar "scalar",
        /// A value for each class or target: a round has one tree.
        Vector "vector",
    }
}

training_options!(declare_options);
