//! What to train.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use paceline_train::{CustomMetric, Options, Training};

use crate::options::builder;
use crate::{Data, Derivatives, Effort, Error, LeafValues, Learner, Loss, Metric, Quantiles, Round, Scored};

/// What to train on, and how. Each method is the `paceline train` flag of its name; `filter` is `--where`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Train(pub(crate) Training);

impl Train {
    /// Learns the column `target` from the others. Several targets are named between commas.
    pub fn new(data: &Data, target: impl Into<String>) -> Self {
        Self(Training::new(data.0.clone(), target))
    }

    /// Validate on these rows.
    pub fn valid(mut self, data: &Data) -> Self {
        self.0.valid = Some(data.0.clone());
        self
    }

    /// Also measure each round of trees on these rows, which choose nothing. [`Summary::evaluation_curves`](crate::Summary) has
    /// an entry for each call.
    pub fn evaluation_set(mut self, data: &Data) -> Self {
        self.0.evaluation_sets.push(data.0.clone());
        self
    }

    /// Measure the evaluation sets by this metric too, before the one that is watched. NDCG counts the first `cutoff` rows of
    /// a query, or all; the other metrics have no cutoff.
    pub fn evaluation_metric(mut self, metric: Metric, cutoff: Option<u32>) -> Self {
        self.0.evaluation_metrics.push((metric, cutoff));
        self
    }

    /// Call this after each round of trees: those on a holdout, if there is one. A break ends training in good order, with the rounds so far.
    ///
    /// ```
    /// # use paceline::{Column, Data, Runner, Train};
    /// use std::ops::ControlFlow::{Break, Continue};
    ///
    /// # let x: Vec<f64> = (0..200).map(f64::from).collect();
    /// # let data = Data::columns([("x", Column::Numbers(&x)), ("y", Column::Numbers(&x))])?;
    /// let train = Train::new(&data, "y").trees(100).callback(|round| if round.number < 7 { Continue(()) } else { Break(()) });
    /// assert_eq!(Runner::new().train(&train)?.summary.rounds, Some(7));
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn callback(mut self, callback: impl Fn(&Round<'_>) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        self.0.hooks.callback = Some(Arc::new(callback));
        self
    }

    /// Boost on a loss of your own. The function takes the targets and a column of scores for each output, and gives the
    /// loss's derivatives. [`loss`](Self::loss) still decides the first score, the link and the metrics.
    ///
    /// ```
    /// # use paceline::{Column, Data, Derivatives, Runner, Train};
    /// # let x: Vec<f64> = (0..200).map(f64::from).collect();
    /// # let data = Data::columns([("x", Column::Numbers(&x)), ("y", Column::Numbers(&x))])?;
    /// let squared = |targets: &[f64], scores: &[Vec<f64>]| {
    ///     let gradients = scores[0].iter().zip(targets).map(|(score, target)| score - target).collect();
    ///     Ok(Derivatives { gradients: vec![gradients], hessians: vec![vec![1.0; targets.len()]] })
    /// };
    /// let (runner, train) = (Runner::new(), Train::new(&data, "y").trees(50).learning_rate(0.3));
    /// let model = runner.train(&train.objective(squared))?.model;
    /// assert!(runner.eval(&model, &data, None)?.metrics["r2"] > 0.99);
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn objective<F>(mut self, objective: F) -> Self
    where
        F: Fn(&[f64], &[Vec<f64>]) -> Result<Derivatives, Box<dyn std::error::Error + Send + Sync>>,
        F: Send + Sync + 'static,
    {
        self.0.hooks.objective =
            Some(Arc::new(move |targets, scores| objective(targets, scores).map_err(Error::from_caller)));
        self
    }

    /// Watch a metric of your own, which then picks the best round. Lower is better unless `maximize`.
    ///
    /// ```
    /// # use paceline::{Column, Data, Runner, Train};
    /// # let x: Vec<f64> = (0..200).map(f64::from).collect();
    /// # let data = Data::columns([("x", Column::Numbers(&x)), ("y", Column::Numbers(&x))])?;
    /// let train = Train::new(&data, "y").trees(20).folds(3).custom_metric("worst", false, |rows| {
    ///     Ok(rows.targets.iter().zip(&rows.predictions[0]).map(|(y, p)| (y - p).abs()).fold(0.0, f64::max))
    /// });
    /// let metrics = Runner::new().train(&train)?.metrics;
    /// assert!(metrics["worst"] > metrics["rmse"]);
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn custom_metric<F>(mut self, name: impl Into<String>, maximize: bool, metric: F) -> Self
    where
        F: Fn(&Scored<'_>) -> Result<f64, Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    {
        let function = Arc::new(move |rows: &Scored<'_>| metric(rows).map_err(Error::from_caller));
        self.0.hooks.metric = Some(CustomMetric { name: name.into(), maximize, function });
        self
    }

    fn options_mut(&mut self) -> &mut Options {
        &mut self.0.options
    }
}

paceline_train::training_options!(builder Train, Options;);
