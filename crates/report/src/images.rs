//! The page about fine-tuning an image model, which PyTorch has done.

use paceline_job::{Error, Result};
use serde::Deserialize;

use super::page::{Bar, Page, Scores, Section};
use super::plot::{Plot, Point, Scale, Series};
use super::{Grid, Report, counted, figure, percent};

/// The parts of the JSON of `python -m paceline.vision train` that the page shows.
#[derive(Deserialize)]
pub struct FineTuning {
    arch: String,
    size: u64,
    classes: u64,
    images: u64,
    test_images: u64,
    device: String,
    ranks: u64,
    threads: u64,
    images_per_second: f64,
    history: Vec<Epoch>,
    confusions: Vec<Confusion>,
    weakest: Vec<Recall>,
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Epoch {
    training_loss: f64,
    seconds: f64,
    metrics: Option<Metrics>,
}

#[derive(Deserialize, Clone, Copy)]
struct Metrics {
    accuracy: f64,
    top5: f64,
    auc: Option<f64>,
    logloss: f64,
}

#[derive(Deserialize)]
struct Confusion {
    class: String,
    taken_for: String,
    images: u64,
    share: f64,
}

#[derive(Deserialize)]
struct Recall {
    class: String,
    recall: f64,
}

type Column = (&'static str, fn(&Epoch) -> Option<f64>);

const LOSSES: [Column; 2] =
    [("training loss", |epoch| Some(epoch.training_loss)), ("test loss", |epoch| Some(epoch.metrics?.logloss))];
const SCORES: [Column; 3] = [
    ("accuracy", |epoch| Some(epoch.metrics?.accuracy)),
    ("top5", |epoch| Some(epoch.metrics?.top5)),
    ("auc", |epoch| epoch.metrics?.auc),
];

impl FineTuning {
    /// Reads it from that JSON.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|cause| Error::data(format!("cannot report on this run: {cause}")))
    }

    fn curves(&self, section: Section, axis: &str, columns: &[Column]) -> Option<Section> {
        let line = |(name, value): &Column| {
            let points =
                (1..).zip(&self.history).filter_map(|(number, epoch)| Some([f64::from(number), value(epoch)?]));
            Some((name.to_string(), points.collect::<Vec<Point>>())).filter(|(_, points)| !points.is_empty())
        };
        let series: Vec<Series> =
            columns.iter().filter_map(line).map(|(name, line)| Series::line(name, line)).collect();
        let plot = Plot::around([("epoch", Scale::Count), (axis, Scale::Linear)], series, Vec::new());
        (!plot.series.is_empty()).then(|| section.with_plot(plot))
    }

    fn confused(&self) -> Option<Section> {
        let mut grid = Grid::new(["class", "taken for", "images", "of the class"]);
        for Confusion { class, taken_for, images, share } in &self.confusions {
            grid.push([class.clone(), taken_for.clone(), images.to_string(), percent(*share)]);
        }
        let section = Section::new("Most confused classes", "The commonest mistakes on the test images.");
        (!self.confusions.is_empty()).then_some(Section { table: grid.0, ..section })
    }

    fn weakest(&self) -> Option<Section> {
        let bars =
            Bar::up_to(1.0, self.weakest.iter().map(|weak| (weak.class.clone(), weak.recall)).collect(), percent);
        let section = Section::new("Weakest classes", "The share of each one's test images that the model gets right.");
        (!bars.is_empty()).then_some(Section { bars, ..section })
    }
}

impl Report {
    /// About fine-tuning an image model.
    pub fn of_fine_tuning(run: &FineTuning) -> Self {
        let seconds: f64 = run.history.iter().map(|epoch| epoch.seconds).sum();
        let facts = vec![
            ("Model", format!("{}, at {} by {1} pixels", run.arch, run.size)),
            ("Data", format!("{} in {} classes", counted(run.images, "image"), run.classes)),
            ("Training", format!("{} in {seconds:.1} s", counted(run.history.len() as u64, "epoch"))),
            ("Speed", format!("{:.0} images a second", run.images_per_second)),
            ("Ran on", format!("{}, {} of {}", run.device, counted(run.ranks, "rank"), counted(run.threads, "thread"))),
        ];
        let scores = run.history.last().filter(|last| last.metrics.is_some()).map(|last| Scores {
            rows: counted(run.test_images, "test image"),
            metrics: SCORES.iter().filter_map(|(name, value)| Some((name.to_string(), figure(value(last)?)))).collect(),
        });
        let losses =
            Section::new("Loss", "The training loss is an epoch's mean, on augmented images with smoothed labels.");
        let sections = [
            run.curves(losses, "cross-entropy", &LOSSES),
            run.curves(Section::new("Scores", "On the test images, after each epoch."), "score", &SCORES),
            run.confused(),
            run.weakest(),
        ];
        Self(Page {
            title: format!("Fine-tuning of {}", run.arch),
            facts,
            scores: Vec::from_iter(scores),
            warnings: run.warnings.iter().map(|warning| warning.as_str().into()).collect(),
            sections: sections.into_iter().flatten().collect(),
        })
    }
}
