//! What a page holds, and its HTML.

use minijinja::{Environment, context};
use paceline_job::Message;
use serde::Serialize;

use crate::plot::{Drawing, Plot};

/// A cell with more letters than this may wrap.
const PROSE: usize = 28;
/// The width of a table's letter, which is generous, and the gap between its columns, in pixels.
const LETTER: f64 = 8.4;
const GAP: f64 = 12.0;

/// Every text here is escaped by the template.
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
    pub title: String,
    pub note: String,
    pub plot: Option<Drawing>,
    pub bars: Vec<Bar>,
    /// Small sets of bars, each under its name.
    pub groups: Vec<(String, Vec<Bar>)>,
    /// The first row and the first column are headings.
    pub table: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Bar {
    name: String,
    /// Whether the name needs a line of its own in a narrow card.
    is_long: bool,
    /// In hundredths of the room. A bar for a negative value starts before zero.
    start: String,
    length: String,
    value: String,
}

impl Section {
    pub fn new(title: impl Into<String>, note: impl Into<String>) -> Self {
        Self { title: title.into(), note: note.into(), ..Self::default() }
    }

    pub fn with_plot(self, plot: Plot) -> Self {
        Self { plot: Some(plot.drawn()), ..self }
    }

    /// The pixels that its table needs, rounded up so that a page has few such numbers.
    fn table_need(&self) -> usize {
        let letters = |cell: &String| match cell.chars().count() {
            count if count <= PROSE => count,
            _ => cell.split(' ').map(|word| word.chars().count()).fold(PROSE, usize::max),
        };
        let widest =
            |column: usize| self.table.iter().filter_map(|row| row.get(column)).map(letters).max().unwrap_or(0);
        let width: f64 =
            (0..self.table.first().map_or(0, Vec::len)).map(|column| LETTER * widest(column) as f64 + GAP).sum();
        ((width - GAP) as usize).next_multiple_of(20)
    }
}

impl Bar {
    /// The longest fills the room.
    pub fn scaled(values: Vec<(String, f64)>, spell: impl Fn(f64) -> String) -> Vec<Self> {
        Self::up_to(f64::MIN_POSITIVE, values, spell)
    }

    /// The room is for `whole`, or for the longest if that is more.
    pub fn up_to(whole: f64, values: Vec<(String, f64)>, spell: impl Fn(f64) -> String) -> Vec<Self> {
        let (low, high) = values.iter().fold((0.0, whole), |(low, high), (_, value)| (value.min(low), value.max(high)));
        let share = |length: f64| format!("{:.1}", (100.0 * length / (high - low)).max(0.0));
        let bar = |(name, value): (String, f64)| Self {
            is_long: name.chars().count() > 16,
            name,
            start: share(value.min(0.0) - low),
            length: share(value.abs()),
            value: spell(value),
        };
        values.into_iter().map(bar).collect()
    }
}

impl Page {
    pub fn render(&self) -> String {
        let warnings: Vec<String> = self.warnings.iter().map(Message::to_string).collect();
        let table_needs: Vec<usize> = self.sections.iter().map(Section::table_need).collect();
        let needs: std::collections::BTreeSet<_> = table_needs.iter().filter(|need| **need > 0).collect();
        let (style, version, mut templates) = (include_str!("page.css"), env!("CARGO_PKG_VERSION"), Environment::new());
        templates.add_test("prose", |cell: &str| cell.chars().count() > PROSE);
        templates.add_test("flag", |word: &str| word.starts_with("--") && word.len() <= PROSE);
        templates.add_filter("words", |text: &str| Vec::from_iter(text.split(' ').map(String::from)));
        // The name's extension turns escaping on.
        let values = context!(page => self, warnings, needs, table_needs, style, version);
        templates.render_named_str("page.html", include_str!("page.html"), values).expect("the template fits the page")
    }
}
