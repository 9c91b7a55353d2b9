//! The pages that `--report` writes for models. Each is one self-contained HTML file.

use std::path::Path;

use paceline_report::Report;

use crate::{Data, Evaluation, Model, Result, Run, Runner, Train, Trained};

impl Model {
    /// Writes a page with its importance or coefficients, as `paceline explain --report` does.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        Report::of_model(self.fitted()).save(path.as_ref())
    }
}

impl Runner {
    /// Writes the page of a training. It reads a sample of the rows again.
    pub fn report_training(&self, train: &Train, trained: &Trained, path: impl AsRef<Path>) -> Result<()> {
        let found = (trained.model.fitted(), &trained.summary, &trained.run.record);
        self.within(|context| Report::of_training(&train.0, found, context))?.save(path.as_ref())
    }

    /// Writes the page of an evaluation, given the arguments that [`Runner::eval`] had.
    pub fn report_evaluation(
        &self,
        model: &Model,
        data: &Data,
        filter: Option<&str>,
        evaluation: &Evaluation,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let found = (evaluation.ordered_metrics(), &evaluation.run.record);
        self.within(|context| Report::of_evaluation(model.fitted(), (&data.0, filter), found, context))?
            .save(path.as_ref())
    }

    /// Writes the page of a run of predictions.
    pub fn report_predictions(&self, model: &Model, data: &Data, run: &Run, path: impl AsRef<Path>) -> Result<()> {
        self.within(|context| Report::of_predictions(model.fitted(), &data.0, &run.record, context))?
            .save(path.as_ref())
    }

    /// Writes the page of a run of SHAP values.
    pub fn report_explanations(&self, model: &Model, data: &Data, run: &Run, path: impl AsRef<Path>) -> Result<()> {
        self.within(|context| Report::of_explanations(model.fitted(), &data.0, &run.record, context))?
            .save(path.as_ref())
    }
}
