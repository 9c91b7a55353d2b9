//! What a page holds, and its HTML.

use minijinja::{Environment, context};
use paceline_job::Message;
use serde::Serialize;

/// Every text here is escaped by the template, but for [`Section::svg`], which its plotter has escaped.
#[derive(Default, Serialize)]
pub struct Page {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub scores: Vec<Scores>,
    #[serde(skip)]
    pub warnings: Vec<Message>,
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct Scores {
    pub rows: String,
    pub metrics: Vec<(String, String)>,
}

/// One card, which shows whichever of its parts are not empty.
#[derive(Default, Serialize)]
pub struct Section {
    pub title: &'static str,
    pub note: String,
    pub svg: String,
    /// The names of the plot's series, in order.
    pub legend: Vec<String>,
    pub bars: Vec<Bar>,
    /// The first row and the first column are headings.
    pub table: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Bar {
    name: String,
    /// In hundredths of the longest.
    length: String,
    value: String,
}

impl Section {
    pub fn new(title: &'static str, note: impl Into<String>) -> Self {
        Self { title, note: note.into(), ..Self::default() }
    }
}

impl Bar {
    pub fn scaled(values: Vec<(String, f64)>, spell: impl Fn(f64) -> String) -> Vec<Self> {
        let longest = values.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
        let bar =
            |(name, value)| Self { name, length: format!("{:.1}", 100.0 * (value / longest)), value: spell(value) };
        values.into_iter().map(bar).collect()
    }
}

impl Page {
    pub fn render(&self) -> String {
        let warnings: Vec<String> = self.warnings.iter().map(Message::to_string).collect();
        // The name's extension turns escaping on.
        Environment::new()
            .render_named_str(
                "page.html",
                include_str!("page.html"),
                context!(page => self, warnings, version => env!("CARGO_PKG_VERSION")),
            )
            .expect("the template fits the page")
    }
}
