//! A column's conventions, made ready for decoding.

use std::sync::Arc;

use arrow_schema::DataType;
use foldhash::HashMap;
use paceline_files::MissingWords;

use crate::cell::number;
use crate::cell::time::{SpelledOffset, parse_offset};
use crate::conventions::Conventions;
use crate::error::BadCell;
use crate::values::{NO_TIME, Reading};
use crate::zone::{NAIVE, Times, Zone};

/// How one input of a scan is read, in any file.
pub(crate) struct Rules {
    pub(crate) reading: Reading,
    pub(super) conventions: Conventions,
    pub(super) missing: MissingWords,
    /// For [`Reading::Stored`].
    pub(crate) stored_type: Option<DataType>,
    pub(super) zone: Option<Zone>,
    offsets: Vec<i32>,
    /// The categories that training met in the column, sorted.
    levels: Arc<[String]>,
    /// For each number that is no level itself, the one level that spells it otherwise.
    spellings: HashMap<String, Option<String>>,
}

impl Rules {
    pub(crate) fn new(
        reading: Reading,
        conventions: Conventions,
        missing: MissingWords,
        levels: Arc<[String]>,
    ) -> Self {
        let mut spellings = HashMap::default();
        for level in levels.iter().filter(|_| reading == Reading::Code && conventions.verbatim) {
            let number = number::canonical(level, conventions.mark().or(Some(number::Decimal::Point)));
            if number != **level && !has(&levels, &number) {
                spellings.entry(number.into_owned()).and_modify(|one| *one = None).or_insert(Some(level.clone()));
            }
        }
        let zone = conventions.zone.as_deref().and_then(Zone::parse);
        let offsets = conventions.offsets.iter().filter_map(|offset| parse_offset(offset)).collect();
        Self { reading, conventions, missing, stored_type: None, zone, offsets, levels, spellings }
    }

    /// Whether a trimmed cell of a text file is a missing category.
    #[inline]
    pub(crate) fn is_missing(&self, cell: &str) -> bool {
        let is_value = || self.conventions.values.iter().any(|value| value == cell) || has(&self.levels, cell);
        cell.is_empty() || (self.missing.holds(cell) && (self.missing.are_given() || !is_value()))
    }

    /// The level of a number that a format stores as one: 870 is `0870` if that was its only spelling.
    pub(super) fn level_of_number<'a>(&'a self, number: &'a str) -> &'a str {
        self.spellings.get(number).and_then(Option::as_deref).unwrap_or(number)
    }

    /// The level of a code in text. A program that has held 132 as a float writes `132.0`.
    #[inline]
    pub(super) fn level_of_code<'a>(&self, code: &'a str) -> &'a str {
        without_point(code).filter(|whole| has(&self.levels, whole) && !has(&self.levels, code)).unwrap_or(code)
    }

    /// Times as the model's clock shows them.
    pub(super) fn localized(&self, times: Times) -> Result<Times, BadCell> {
        if let Some(zone) = &self.zone {
            return Ok(times.in_zone(zone));
        }
        let (Some(&least), Some(&most)) = (self.offsets.iter().min(), self.offsets.iter().max()) else {
            return Ok(times);
        };
        // Offsets an hour apart are one place's winter and summer, and no file says when it changes between them. Among
        // those of many places, any is local but UTC, to which programs convert.
        let is_local =
            |offset| offset == NAIVE || self.offsets.contains(&offset) || (most - least > 3600 && offset != 0);
        let Some(row) = (0..times.local.len()).find(|&row| times.local[row] != NO_TIME && !is_local(times.get(row).1))
        else {
            return Ok(times);
        };
        let [found, least, most] = [times.get(row).1, least, most].map(SpelledOffset);
        let problem = format!(
            "the time has the offset {found}, but the model learned local times with offsets from {least} to {most}, and \
             does not know their zone; give local times"
        );
        Err(BadCell { row, problem })
    }
}

fn has(sorted: &[String], text: &str) -> bool {
    sorted.binary_search_by(|level| level.as_str().cmp(text)).is_ok()
}

/// `132` of `132.0`.
#[inline]
pub(super) fn without_point(cell: &str) -> Option<&str> {
    cell.strip_suffix(".0").filter(|whole| number::shape(whole) == Some(number::Shape::Integer))
}
