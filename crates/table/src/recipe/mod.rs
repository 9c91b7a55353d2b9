//! How input columns become features, a target, weights and offsets.
//!
//! Planning yields the stored form, and a working recipe is only ever built from that. So a loaded model reads its data
//! exactly as training did.

mod declared;
mod migration;
mod origin;
mod plan;
mod steps;
mod stored;
mod usage;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use paceline_files::MissingWords;
use paceline_message::{Message, message, option};

pub use self::declared::{DeclaredFeature, level_of_number};
pub use self::origin::Origin;
pub use self::steps::RawColumn;
pub use self::stored::StoredRecipe;
use self::stored::{Generated, StoredFeature};
use crate::conventions::Conventions;
use crate::error::Quoted;
use crate::expression::{Columns, Compiler, DatePart, Program, Slot};
use crate::names::{Names, unknown_column};
use crate::values::{Kind, Reading};
use crate::zone::Zone;
use crate::{Error, Result, Table};

/// What the user says about the columns. Names ignore case and surrounding spaces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecipeOptions {
    /// The column to learn, or several between commas.
    pub target: String,
    /// The columns to learn from, in order; by default all that have no other role.
    pub features: Option<Vec<String>>,
    /// Columns and generated features to leave out.
    pub drop: Vec<String>,
    /// Features, or the target, whose values are categories even if they are numbers.
    pub categorical: Vec<String>,
    /// Each `name = expression`. It may use those before it.
    pub derive: Vec<String>,
    /// The column of row weights.
    pub weight: Option<String>,
    /// The column that is added to each row's score.
    pub offset: Option<String>,
    /// Whether the target is learned as classes, if the loss says.
    pub classifies: Option<bool>,
}

/// One input of a learner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feature {
    /// Unique within a recipe.
    pub name: String,
    pub(crate) slot: Slot,
    ordered: Option<Arc<[String]>>,
}

impl Feature {
    /// Whether it is learned as categories. Its values then come as [`Column::Categories`](crate::Column::Categories).
    pub fn is_category(&self) -> bool {
        self.slot.kind == Kind::Text && self.ordered.is_none()
    }

    /// The levels of an ordered category, from the least. It comes as categories, and is learned as their positions.
    pub fn ordered_levels(&self) -> Option<&Arc<[String]>> {
        self.ordered.as_ref()
    }
}

/// A checked way from a table's columns to a learner's inputs. Clones share what grows with the columns.
#[derive(Clone)]
pub struct Recipe {
    stored: Arc<StoredRecipe>,
    columns: Arc<KnownColumns>,
    features: Arc<[Feature]>,
    missing: MissingWords,
    /// By column, the categories that training met, sorted.
    levels: HashMap<usize, Arc<[String]>>,
    warnings: Vec<Message>,
    pub(crate) program: Arc<Program>,
    pub(crate) target: Feature,
    pub(crate) other_targets: Vec<Feature>,
    pub(crate) weight: Option<Feature>,
    pub(crate) offset: Option<Feature>,
}

impl Recipe {
    /// The input columns that it uses.
    pub(crate) fn column_names(&self) -> impl Iterator<Item = &str> {
        self.stored.columns.iter().map(|column| column.name.as_str())
    }

    /// Settles the features from the options and the table's schema. No rows are read.
    pub fn plan(table: &Table, options: &RecipeOptions) -> Result<Self> {
        table.check_totals(|_| false)?;
        let (stored, warnings) = plan::plan(table, options)?;
        Ok(Self { warnings, ..Self::build(stored)? })
    }

    /// The form that goes into a model file.
    pub fn to_stored(&self) -> StoredRecipe {
        StoredRecipe::clone(&self.stored)
    }

    /// Checks a stored recipe, which may have been edited or damaged.
    pub fn from_stored(stored: StoredRecipe) -> Result<Self> {
        Self::build(stored).map_err(|error| Error::Recipe(error.to_string()))
    }

    /// Tells it the sorted categories of a feature, or the classes of the target. They show which cells of new rows are
    /// values, and how a code is spelled. The model file holds them elsewhere.
    pub fn set_levels(&mut self, name: &str, levels: Arc<[String]>) {
        let Some(column) = self.columns.names.find(name).filter(|_| self.program.derived(name).is_none()) else {
            return;
        };
        if !self.stored.columns[column].read.values.is_empty() {
            Arc::make_mut(&mut self.stored).columns[column].read.values.retain(|value| !levels.contains(value));
        }
        self.levels.insert(column, levels);
    }

    /// The columns of text that only expressions use, and that `table` stores in a format with nulls. Neither levels nor
    /// the table's schema show whether `NA` is a value in those, so it takes [`Self::note_values`].
    pub fn unlisted_texts(&self, table: &Table) -> Vec<String> {
        let is_typed_text = |name: &str| {
            let Some(column) = table.schema().names.find(name).map(|at| &table.schema().columns[at]) else {
                return false;
            };
            let mut holders = table.shards().iter().zip(&column.places).filter(|(_, place)| place.is_some());
            matches!(column.kind, Ok(Some(Kind::Text))) && holders.any(|(shard, _)| shard.separator().is_none())
        };
        let names = self.stored.columns.iter().filter(|column| Kind::from(column.kind) == Kind::Text);
        let names = names.map(|column| &column.name).filter(|name| self.levels(name).is_none() && is_typed_text(name));
        let is_computed =
            |name: &&String| [Reading::Text, Reading::Cast].iter().any(|&way| self.program.has_read(name, way));
        names.filter(is_computed).cloned().collect()
    }

    /// Tells it that training met these words, such as `NA`, as values of a column.
    pub fn note_values(&mut self, name: &str, words: &[String]) {
        let Some(column) = self.columns.names.find(name) else { return };
        let values = &mut Arc::make_mut(&mut self.stored).columns[column].read.values;
        values.extend_from_slice(words);
        values.sort_unstable();
        values.dedup();
    }

    /// The words for a missing value in the text files that it was trained on.
    pub fn missing(&self) -> &MissingWords {
        &self.missing
    }

    /// Whether a feature was there to learn from: none of its columns was empty in training, or absent from a file.
    pub fn expects_values(&self, feature: &Feature) -> bool {
        let mut columns = self.program.columns_behind(feature.slot).into_iter();
        columns.all(|name| {
            self.column(name).is_some_and(|(_, optional)| !optional)
                && !self.conventions(name).is_some_and(|read| read.empty)
        })
    }

    /// Each column of times that is converted to a zone, and that zone.
    pub fn zones(&self) -> impl Iterator<Item = (&str, &str)> {
        let times = self.stored.columns.iter().filter(|column| Kind::from(column.kind) == Kind::Timestamp);
        times.filter_map(|column| Some((column.name.as_str(), column.read.zone.as_deref()?)))
    }

    pub(crate) fn conventions(&self, name: &str) -> Option<&Conventions> {
        Some(&self.stored.columns[self.columns.names.find(name)?].read)
    }

    /// The levels that training saw in a column, if it is a category.
    pub fn levels(&self, name: &str) -> Option<&Arc<[String]>> {
        self.levels.get(&self.columns.names.find(name)?)
    }

    /// In the order in which batches hold them.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// The target's name, and whether it is a category.
    pub fn target(&self) -> &Feature {
        &self.target
    }

    /// The names of all its targets, which are numbers if there are several.
    pub fn target_names(&self) -> Vec<&str> {
        [&self.target].into_iter().chain(&self.other_targets).map(|target| target.name.as_str()).collect()
    }

    /// The name of the column of weights.
    pub fn weight(&self) -> Option<&str> {
        self.weight.as_ref().map(|weight| weight.name.as_str())
    }

    /// The name of the column of offsets.
    pub fn offset(&self) -> Option<&str> {
        self.offset.as_ref().map(|offset| offset.name.as_str())
    }

    /// What planning left out without being asked. A stored recipe has none.
    pub(crate) fn warnings(&self) -> &[Message] {
        &self.warnings
    }

    /// An input column's type in training, and whether some training file lacked it.
    pub(crate) fn column(&self, name: &str) -> Option<(Kind, bool)> {
        let column = &self.stored.columns[self.columns.names.find(name)?];
        Some((column.kind.into(), column.optional))
    }

    pub(crate) fn has_column_spelled(&self, name: &str) -> bool {
        self.columns.names.find_exact(name).is_some()
    }

    fn build(stored: StoredRecipe) -> Result<Self> {
        if let Some(zone) = stored
            .columns
            .iter()
            .filter_map(|column| column.read.zone.as_ref())
            .find(|zone| Zone::parse(zone).is_none())
        {
            return Err(Error::options(format!("{} is not a time zone", Quoted(zone))));
        }
        let mut builder = Builder { program: Program::default(), columns: KnownColumns::of(&stored) };
        for derived in &stored.derived {
            let slot = Compiler::new(&mut builder.program, &mut builder.columns, &derived.expression).value()?;
            builder.program.define(&derived.name, slot);
        }
        let features = stored.features.iter().map(|feature| builder.feature(feature)).collect::<Result<_>>()?;
        let target = builder.target(&stored.target)?;
        let other_targets =
            stored.other_targets.iter().map(|name| builder.other_target(name)).collect::<Result<_>>()?;
        let weight = stored.weight.as_deref().map(|name| builder.number(name, "weight")).transpose()?;
        let offset = stored.offset.as_deref().map(|name| builder.number(name, "offset")).transpose()?;
        let Builder { program, columns } = builder;
        let missing = stored.missing.as_deref().map(MissingWords::given).unwrap_or_default();
        let (levels, warnings) = (HashMap::new(), Vec::new());
        let (stored, columns, program) = (Arc::new(stored), Arc::new(columns), Arc::new(program));
        let mut recipe = Self {
            stored,
            columns,
            features,
            missing,
            levels,
            warnings,
            program,
            target,
            other_targets,
            weight,
            offset,
        };
        let ordered = recipe.stored.features.iter().filter(|feature| !feature.ordered.is_empty());
        for StoredFeature { name, mut ordered, .. } in ordered.cloned().collect::<Vec<_>>() {
            ordered.sort_unstable();
            recipe.set_levels(&name, ordered.into());
        }
        Ok(recipe)
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stored.fmt(f)
    }
}

#[derive(Clone)]
struct KnownColumns {
    names: Names,
    kinds: Vec<Kind>,
    are_float32: Vec<bool>,
    are_integer: Vec<bool>,
}

impl KnownColumns {
    fn of(stored: &StoredRecipe) -> Self {
        Self {
            names: stored.columns.iter().map(|column| column.name.as_str()).collect(),
            kinds: stored.columns.iter().map(|column| column.kind.into()).collect(),
            are_float32: stored.columns.iter().map(|column| column.read.float32).collect(),
            are_integer: stored.columns.iter().map(|column| column.read.integer).collect(),
        }
    }

    fn find(&self, name: &str) -> Result<(String, Kind)> {
        let index = self.names.find(name).ok_or_else(|| unknown_column(name, self.names.all()))?;
        Ok((self.names.all()[index].clone(), self.kinds[index]))
    }
}

impl Columns for KnownColumns {
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)> {
        self.find(name).map(|(name, kind)| (name, Some(kind)))
    }

    fn is_float32(&mut self, name: &str) -> bool {
        self.names.find(name).is_some_and(|index| self.are_float32[index])
    }

    fn is_integer(&mut self, name: &str) -> bool {
        self.names.find(name).is_some_and(|index| self.are_integer[index])
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        self.find(name).map(|(name, _)| name)
    }
}

struct Builder {
    program: Program,
    columns: KnownColumns,
}

impl Builder {
    /// An input or derived column.
    fn value(&mut self, name: &str) -> Result<Slot> {
        if let Some(slot) = self.program.derived(name) {
            return Ok(slot);
        }
        let (column, kind) = self.columns.find(name)?;
        Ok(self.program.read(&column, if kind == Kind::Text { Reading::Level } else { kind.reading() }, kind))
    }

    fn of_kind(&mut self, name: &str, role: &str, fits: fn(Kind) -> bool) -> Result<Slot> {
        match self.value(name)? {
            slot if fits(slot.kind) => Ok(slot),
            Slot { kind, .. } => {
                let (name, held) = (Quoted(name), kind.described());
                let problem =
                    format!("{name} cannot be {role}, as it holds {held}; name another column, or convert it with ");
                Err(Error::Options(message!(problem, option("derive"))))
            }
        }
    }

    fn number(&mut self, name: &str, role: &str) -> Result<Feature> {
        Ok(Feature {
            name: name.into(),
            slot: self.of_kind(name, &format!("the {role}"), Kind::is_numeric)?,
            ordered: None,
        })
    }

    fn feature(&mut self, StoredFeature { name, generated, categorical, ordered }: &StoredFeature) -> Result<Feature> {
        let is_code = *categorical || !ordered.is_empty();
        let mut time = |name: &str| self.of_kind(name, "a time", Kind::is_time);
        let slot = match generated {
            Some(Generated::Calendar { part, of }) => {
                let unknown = || Error::options(format!("{} is not a part of a date", Quoted(part)));
                let (part, of) = (DatePart::named(part).ok_or_else(unknown)?, time(of)?);
                self.program.date_part(part, of)
            }
            Some(Generated::Seconds { from, to }) => {
                let (from, to) = (time(from)?, time(to)?);
                self.program.seconds_between(from, to)
            }
            None if is_code => match self.input(name) {
                // Read as text from the start, since an identifier may not fit a float.
                Some((column, Kind::Number | Kind::Text)) => self.program.read(&column, Reading::Code, Kind::Text),
                _ => self.value(name)?,
            },
            None => self.of_kind(name, "learned as it is", |kind| !kind.is_time())?,
        };
        let slot = if is_code { self.program.spelled(slot) } else { slot };
        Ok(Feature { name: name.clone(), slot, ordered: (!ordered.is_empty()).then(|| ordered[..].into()) })
    }

    fn target(&mut self, stored: &StoredFeature) -> Result<Feature> {
        let Feature { name, slot, .. } = self.feature(stored)?;
        let slot = match (slot.kind, self.input(&name)) {
            (Kind::Boolean, _) => self.program.spelled(slot),
            (Kind::Number, Some((column, _))) => self.program.read(&column, Reading::Target, Kind::Number),
            _ => slot,
        };
        Ok(Feature { name, slot, ordered: None })
    }

    fn other_target(&mut self, name: &str) -> Result<Feature> {
        let slot = match self.input(name) {
            Some((column, Kind::Number)) => self.program.read(&column, Reading::Target, Kind::Number),
            _ => self.of_kind(name, "one of several targets", |kind| kind == Kind::Number)?,
        };
        Ok(Feature { name: name.into(), slot, ordered: None })
    }

    fn input(&self, name: &str) -> Option<(String, Kind)> {
        self.program.derived(name).map_or_else(|| self.columns.find(name).ok(), |_| None)
    }
}
