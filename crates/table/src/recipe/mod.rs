//! How input columns become features, a target, weights and offsets.
//!
//! Planning yields the stored form, and a working recipe is only ever built from that. So a loaded model reads its data
//! exactly as training did.

mod origin;
mod plan;
mod stored;
mod usage;

use std::fmt;

pub use self::origin::Origin;
use paceline_message::{Message, message, option};

pub use self::stored::StoredRecipe;
use self::stored::{Generated, StoredFeature};
use crate::error::Quoted;
use crate::expression::{Columns, Compiler, DatePart, Program, Slot};
use crate::names::{Names, unknown_column};
use crate::values::{Kind, Reading};
use crate::{Error, Result, Table};

/// What the user says about the columns. Names ignore case and surrounding spaces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecipeOptions {
    /// The column to learn.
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
}

/// One input of a learner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feature {
    /// Unique within a recipe.
    pub name: String,
    pub(crate) slot: Slot,
}

impl Feature {
    /// Whether its values come as [`Column::Categories`](crate::Column::Categories).
    pub fn is_category(&self) -> bool {
        self.slot.kind == Kind::Text
    }
}

/// A checked way from a table's columns to a learner's inputs.
#[derive(Clone)]
pub struct Recipe {
    stored: StoredRecipe,
    columns: KnownColumns,
    features: Vec<Feature>,
    warnings: Vec<Message>,
    pub(crate) program: Program,
    pub(crate) target: Feature,
    pub(crate) weight: Option<Feature>,
    pub(crate) offset: Option<Feature>,
}

impl Recipe {
    /// Settles the features from the options and the table's schema. No rows are read.
    pub fn plan(table: &Table, options: &RecipeOptions) -> Result<Self> {
        let (stored, warnings) = plan::plan(table, options)?;
        Ok(Self { warnings, ..Self::build(stored)? })
    }

    /// The form that goes into a model file.
    pub fn to_stored(&self) -> StoredRecipe {
        self.stored.clone()
    }

    /// Checks a stored recipe, which may have been edited or damaged.
    pub fn from_stored(stored: StoredRecipe) -> Result<Self> {
        Self::build(stored).map_err(|error| Error::Recipe(error.to_string()))
    }

    /// In the order in which batches hold them.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// The target's name, and whether it is a category.
    pub fn target(&self) -> &Feature {
        &self.target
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
        let columns = KnownColumns {
            names: stored.columns.iter().map(|column| column.name.as_str()).collect(),
            kinds: stored.columns.iter().map(|column| column.kind.into()).collect(),
        };
        let mut builder = Builder { program: Program::default(), columns };
        for derived in &stored.derived {
            let slot = Compiler::new(&mut builder.program, &mut builder.columns, &derived.expression).value()?;
            builder.program.define(&derived.name, slot);
        }
        let features = stored.features.iter().map(|feature| builder.feature(feature)).collect::<Result<_>>()?;
        let target = builder.target(&stored.target)?;
        let weight = stored.weight.as_deref().map(|name| builder.number(name, "weight")).transpose()?;
        let offset = stored.offset.as_deref().map(|name| builder.number(name, "offset")).transpose()?;
        let Builder { program, columns } = builder;
        Ok(Self { stored, columns, features, warnings: Vec::new(), program, target, weight, offset })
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
}

impl KnownColumns {
    fn find(&self, name: &str) -> Result<(String, Kind)> {
        let index = self.names.find(name).ok_or_else(|| unknown_column(name, self.names.all()))?;
        Ok((self.names.all()[index].clone(), self.kinds[index]))
    }
}

impl Columns for KnownColumns {
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)> {
        self.find(name).map(|(name, kind)| (name, Some(kind)))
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
        Ok(self.program.read(&column, kind.reading(), kind))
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
        Ok(Feature { name: name.into(), slot: self.of_kind(name, &format!("the {role}"), Kind::is_numeric)? })
    }

    fn feature(&mut self, StoredFeature { name, generated, categorical }: &StoredFeature) -> Result<Feature> {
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
            None if *categorical => match self.input(name) {
                // Read as text from the start, since an identifier may not fit a float.
                Some((column, Kind::Number | Kind::Text)) => self.program.read(&column, Reading::Code, Kind::Text),
                _ => self.value(name)?,
            },
            None => self.of_kind(name, "learned as it is", |kind| !kind.is_time())?,
        };
        Ok(Feature { name: name.clone(), slot: if *categorical { self.program.spelled(slot) } else { slot } })
    }

    fn target(&mut self, stored: &StoredFeature) -> Result<Feature> {
        let Feature { name, slot } = self.feature(stored)?;
        let slot = match (slot.kind, self.input(&name)) {
            (Kind::Boolean, _) => self.program.spelled(slot),
            (Kind::Number, Some((column, _))) => self.program.read(&column, Reading::Target, Kind::Number),
            _ => slot,
        };
        Ok(Feature { name, slot })
    }

    fn input(&self, name: &str) -> Option<(String, Kind)> {
        self.program.derived(name).map_or_else(|| self.columns.find(name).ok(), |_| None)
    }
}
