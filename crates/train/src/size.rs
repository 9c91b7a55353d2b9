//! A training's size, from which the learners state its work and memory. These choose the device, and refuse a job that
//! cannot fit.

use paceline_data::Constructed;
use paceline_forecast::Step;
use paceline_job::devices::Workload;
use paceline_learn::estimate::{LinearFit, LinearMethod, Phase, TreeFit, typical_bins, typical_leaves};
use paceline_learn::loss::Loss;
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::fixed::Hessians;
use paceline_model::Learner;

use crate::construct::searched_rows;
use crate::{Method, Plan, Problem, Training, Validation};

/// Typical numbers of rounds where the run finds its own: boosting's at a rate of 0.1, and descent's.
const USUAL_ROUNDS: f64 = 400.0;
const USUAL_EPOCHS: f64 = 60.0;

/// The memory of a thread's decoders for each column.
const DECODER_BYTES: f64 = 0.15e6;

/// What ranking keeps for a row: its query's key, its place and gain in that query, its score and its derivatives.
const QUERY_BYTES: f64 = 60.0;

/// What splitting the rows keeps for each: its hash, time or group, its class and its side.
const SPLIT_BYTES: f64 = 11.0;

/// What dealing them takes for each key that it lists, and the most of those.
const DEALING: (f64, f64) = (75.0, 2e5);

/// What a sparse table holds for each entry, and for each row.
const SPARSE_BYTES: (f64, f64) = (12.0, 32.0);

/// What stays of the search for constructed columns: for each value of its sample, and in any case.
const SEARCH_BYTES: (f64, f64) = (12.0, 8e6);

/// The size of a training.
#[derive(Debug, Clone)]
pub struct Size {
    /// The kind of model.
    pub learner: Learner,
    /// The rows that train or are held out.
    pub rows: f64,
    /// The features.
    pub features: usize,
    /// The categories among them.
    pub categories: usize,
    /// What is minimised.
    pub loss: Loss,
    /// How a tree grows.
    pub params: TreeParams,
    /// The rounds or epochs.
    pub rounds: f64,
    /// Whether that is more than a guess.
    pub knows_rounds: bool,
    /// The leaves of a tree.
    pub leaves: f64,
    /// The rows that the user named for validation, and those that are held out, as shares of `rows`.
    named: f64,
    held_out: f64,
    bins: f64,
    is_weighted: bool,
    /// One for each fold, and the final one.
    fits: f64,
    /// Those that come before the final one.
    folds: f64,
    batch_rows: Option<u64>,
    /// The dense features that would take as much room and work, if trees grow on sparse ones.
    sparse_width: Option<usize>,
    has_vector_leaves: bool,
    gradient_sample: Option<f64>,
    /// What a row takes beside the learner's own memory.
    row_bytes: f64,
    is_split: bool,
    /// The most rows in the sample of the search for constructed columns, if there is one.
    searched_rows: Option<usize>,
}

impl Size {
    /// That of the plan on this many `rows` like the problem's.
    pub fn of(training: &Training, problem: &Problem<'_>, plan: &Plan, rows: u64) -> Self {
        let (options, dataset, rows) = (&training.options, &problem.dataset, rows as f64);
        let folds =
            if let Validation::BeforeRefit(_) = plan.validation { plan.validation.folds().unwrap_or(1) } else { 0 };
        let (most, is_fixed) = (plan.stopping.rounds as f64, plan.stopping.patience.is_none());
        let (params, rounds, folds) = match &plan.method {
            Method::Boost(boost) if is_fixed => (boost.params.clone(), most, folds),
            Method::Boost(boost) => (boost.params.clone(), most.min(USUAL_ROUNDS * 0.1 / boost.learning_rate), folds),
            Method::Forest(forest) => (forest.params.clone(), most, folds),
            Method::ElasticNet(net) => (TreeParams::default(), 0.0, net.alpha.map_or(net.folds, |_| 0)),
            Method::Descent(_) => (TreeParams::default(), options.epochs.map_or(1e4, f64::from).min(USUAL_EPOCHS), 0),
        };
        let levels = dataset.encoding.dictionaries.iter().map(|levels| Some(levels.as_ref()?.values().len()));
        // An entry takes the room of about six dense cells, and a sparse column has few bins.
        let is_trees = matches!(plan.method, Method::Boost(_) | Method::Forest(_));
        let sparse = dataset.training.table.sparse_shape().filter(|_| is_trees);
        let sparse_width = sparse.map(|(columns, entries)| {
            dataset.features().min(dataset.features().saturating_sub(columns) + 1 + (6.0 * entries) as usize)
        });
        let most_bins =
            sparse_width.map_or(f64::INFINITY, |width| (width * plan.bins.most_bins + 3 * dataset.features()) as f64);
        let held_out = plan.validation.holdout().unwrap_or(0.0);
        let is_split = plan.validation.scheme().is_some() || folds > 0;
        let statistics = dataset.encoding.constructed.iter().filter(|column| matches!(column, Constructed::Lookup(_)));
        let statistics = statistics.count();
        let row_bytes = [
            is_split.then_some(SPLIT_BYTES),
            matches!(problem.loss, Loss::Rank(_)).then_some(QUERY_BYTES),
            sparse.map(|(_, entries)| SPARSE_BYTES.0 * entries + SPARSE_BYTES.1),
            // The scores of the rounds that a refit keeps, and the ordered statistics.
            plan.kept_share.map(|_| (size_of::<f64>() * problem.loss.outputs()) as f64),
            Some((size_of::<f32>() * statistics) as f64),
            // Each fold then has its own bins, target and number.
            (statistics > 0 && folds > 1).then(|| (folds * (dataset.encoding.columns() + 12)) as f64),
        ];
        Self {
            row_bytes: row_bytes.into_iter().flatten().sum(),
            is_split,
            searched_rows: searched_rows(training, problem),
            sparse_width,
            learner: training.learner(),
            rows,
            features: dataset.encoding.columns(),
            categories: levels.clone().flatten().count(),
            loss: problem.loss,
            rounds,
            knows_rounds: is_fixed && training.learner() != Learner::Descent,
            leaves: typical_leaves(&params, rows),
            params,
            named: dataset.validation.as_ref().map_or(0.0, |kept| kept.found.rows as f64 / problem.rows() as f64),
            held_out,
            bins: typical_bins(levels, plan.bins.most_bins).min(most_bins),
            is_weighted: options.weight.is_some() || options.balance_classes,
            fits: folds as f64 + 1.0 - plan.kept_share.unwrap_or(0.0) * (1.0 - held_out),
            folds: folds as f64,
            batch_rows: options.batch_rows,
            has_vector_leaves: plan.method.has_vector_leaves(),
            gradient_sample: plan.method.gradient_sample(),
        }
    }

    /// The same job on `rows` rows and for `rounds` rounds.
    pub fn resized(&self, rows: f64, rounds: f64) -> Self {
        Self { rows, rounds, leaves: self.leaves.min(0.35 * rows).max(1.0), ..self.clone() }
    }

    /// The work of a refit's rounds as a share of that of the rounds that validated, if the plan has both.
    pub fn refit_share(&self) -> Option<f64> {
        let learned = if self.folds > 1.0 { self.folds - 1.0 } else { 1.0 - self.held_out };
        (self.folds > 0.0).then(|| (self.fits - self.folds) / learned)
    }

    /// The rows of both sources.
    pub fn all_rows(&self) -> f64 {
        self.rows * (1.0 + self.named)
    }

    /// One rank's work once the rows have been counted.
    pub fn work(&self, ranks: usize) -> Vec<Step> {
        let phases = self.linear().map_or_else(|| self.trees().work(ranks), |linear| linear.work(ranks));
        let step =
            |Phase { name, calls, operations, bytes, sent }| Step::stated(name, calls, [operations, bytes], sent);
        phases.into_iter().map(step).chain(self.evaluation(ranks)).collect()
    }

    /// The pass that measures the finished model, if there is one.
    pub fn evaluation(&self, ranks: usize) -> Option<Step> {
        let is_linear = self.linear().is_some();
        let (read, scored) = match self.named > 0.0 {
            true => (self.named, self.named),
            false if self.held_out > 0.0 => (1.0, self.held_out),
            false if is_linear && self.fits == 1.0 => (1.0, 1.0),
            false => return None,
        };
        let trees = if is_linear { 1.0 } else { self.rounds * self.loss.outputs() as f64 };
        let counts = [scored * trees, 8.0 * read * self.sparse_width.unwrap_or(self.features) as f64]
            .map(|each| each * self.rows / ranks as f64);
        Some(Step::stated("evaluate", 1.0, counts, 1e3))
    }

    /// The most memory that one rank takes on the host, beside the program itself.
    pub fn peak_bytes(&self, ranks: usize, threads: usize) -> f64 {
        let features = self.sparse_width.unwrap_or(self.features) as f64;
        let reading = DECODER_BYTES * threads as f64 * features.min(120.0 + features / 3.0);
        let searched = |rows: usize| SEARCH_BYTES.0 * self.rows.min(rows as f64) * features + SEARCH_BYTES.1;
        reading
            + if self.is_split { DEALING.0 * self.rows.min(DEALING.1) } else { 0.0 }
            + self.searched_rows.map_or(0.0, searched)
            + self.row_bytes * self.rows / ranks as f64
            + self.linear().map_or_else(|| self.trees().peak_bytes(ranks), |fit| fit.peak_bytes(ranks, threads))
    }

    /// A rank's share of the work that a GPU would take over.
    pub(crate) fn workload(&self, ranks: usize) -> Workload {
        if self.sparse_width.is_some() {
            return Workload::CPU_ONLY;
        }
        let (rows, features) = (self.all_rows() / ranks as f64, self.features as f64);
        let outputs = self.loss.outputs() as f64;
        let (passes, bytes) = match self.learner {
            // Below this, a level's kernels are shorter than their launches.
            _ if rows < 200_000.0 => (0.0, 0.0),
            Learner::Boost => (outputs * self.rounds, 4.0 * features + 16.0 * outputs + 32.0),
            Learner::Descent => (self.rounds, 8.0 * features + 24.0),
            // Most of a deep tree is finished on the host, and the elastic net's one pass is bound by reading.
            _ => (0.0, 0.0),
        };
        Workload { thread_seconds: 1e-9 * rows * features * passes, bytes: (rows * bytes) as u64 + (256 << 20) }
    }

    fn trees(&self) -> TreeFit<'_> {
        let is_unit = self.learner == Learner::Boost && self.loss.has_unit_hessian() && !self.is_weighted;
        TreeFit {
            rows: self.rows,
            validation_rows: self.named * self.rows,
            held_out: self.held_out,
            features: self.sparse_width.unwrap_or(self.features),
            bins: self.bins,
            outputs: self.loss.outputs(),
            has_vector_leaves: self.has_vector_leaves,
            gradient_sample: self.gradient_sample.unwrap_or(1.0),
            classifies: matches!(self.loss, Loss::Logistic | Loss::Softmax(_)),
            is_weighted: self.is_weighted,
            hessians: if is_unit { Hessians::Unit } else { Hessians::Varying },
            fits: self.fits,
            side_by_side: self.folds.max(1.0),
            rounds: self.rounds,
            leaves: self.leaves,
            params: &self.params,
        }
    }

    fn linear(&self) -> Option<LinearFit> {
        let steps_in_epoch = self.batch_rows.map_or(1.0, |each| (self.rows / each as f64).ceil());
        let method = match (self.learner, self.loss) {
            (Learner::Descent, _) => LinearMethod::Descent { epochs: self.rounds, steps_in_epoch },
            (Learner::ElasticNet, Loss::Logistic) => LinearMethod::LogisticElasticNet { fits: self.fits },
            (Learner::ElasticNet, _) => LinearMethod::SquaredElasticNet { fits: self.fits },
            _ => return None,
        };
        Some(LinearFit { rows: self.all_rows(), features: self.features, categories: self.categories, method })
    }
}
