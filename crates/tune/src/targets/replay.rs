//! A table of settings that were measured already, for trying strategies at no cost.

use std::collections::{BTreeMap, HashMap, HashSet};

use paceline_message::{Message, message, option};
use paceline_table::Sheet;
use serde_json::{Value, json};

use crate::space::{Domain, Setting};
use crate::verdict::median;
use crate::{Error, Goal, Outcome, Parameters, Result, Space, Status, Target, Trial, spelled};

/// The table's space and its measurements. Rows with the same setting count as their median.
pub struct Replay {
    /// Exactly the table's settings.
    pub space: Space,
    /// What the user should know.
    pub warnings: Vec<Message>,
    outcomes: BTreeMap<Setting, Outcome>,
}

fn value(sheet: &Sheet, row: usize, column: usize) -> Value {
    let text = sheet.text(row, column);
    text.parse().map_or_else(|_| text.as_ref().into(), Value::Number)
}

impl Replay {
    /// Every column is a parameter, but for the goal's, `status` and those to `ignore`.
    pub fn new(sheet: &Sheet, goal: &Goal, ignore: &[String]) -> Result<Self> {
        goal.check_bare()?;
        let objective = sheet.column(&goal.objective)?;
        let limited = goal
            .limits
            .iter()
            .map(|limit| Ok((&limit.measure, sheet.column(&limit.measure)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut left_out = ignore.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>, _>>()?;
        left_out.extend(limited.iter().map(|(_, column)| *column).chain([objective]).chain(sheet.find("status")));
        let mut columns: Vec<usize> = (0..sheet.names().len()).filter(|column| !left_out.contains(column)).collect();
        let mut warnings = measurements(sheet, &mut columns);
        if columns.is_empty() || sheet.rows() == 0 {
            return Err(Error::usage(format!("{} has no rows, or no column left to be a parameter", sheet.label())));
        }

        let (mut domains, mut settings) = (Vec::new(), vec![Setting::new(); sheet.rows()]);
        for &column in &columns {
            warnings.extend(sheet.check_settings(column)?);
            let texts: Vec<String> = (0..sheet.rows()).map(|row| spelled(&value(sheet, row, column))).collect();
            let distinct: BTreeMap<&String, usize> = texts.iter().zip(0..).collect();
            let domain = Domain::choices(distinct.values().map(|&row| value(sheet, row, column)).collect(), None);
            let levels: HashMap<String, u64> =
                (0..domain.count()).map(|level| (spelled(&domain.value(level)), level)).collect();
            settings.iter_mut().zip(&texts).for_each(|(setting, text)| setting.push(levels[text]));
            domains.push((sheet.names()[column].clone(), domain));
        }
        let (values, mut rows) = (sheet.outcomes(objective)?, BTreeMap::<Setting, Vec<usize>>::new());
        for (row, setting) in settings.into_iter().enumerate() {
            rows.entry(setting).or_default().extend(values[row].map(|_| row));
        }
        let outcome = |(setting, rows): (Setting, Vec<usize>)| {
            let middle = median(&rows.iter().filter_map(|&row| values[row]).collect::<Vec<_>>());
            let mut outcome =
                middle.map_or_else(|| Outcome::without(Status::Failed, "the table has no result for it"), Outcome::of);
            for &(name, column) in &limited {
                let all = rows
                    .iter()
                    .filter_map(|&row| sheet.number(row, column).transpose())
                    .collect::<Result<Vec<_>, _>>()?;
                outcome.measures.extend(median(&all).map(|middle| (name.clone(), middle.into())));
            }
            Ok((setting, goal.judge(outcome)))
        };
        let outcomes: BTreeMap<Setting, Outcome> = rows.into_iter().map(outcome).collect::<Result<_>>()?;
        Ok(Self { space: Space::listing(domains, outcomes.keys().cloned().collect()), warnings, outcomes })
    }

    /// The best value in the whole table.
    pub fn optimum(&self, goal: &Goal) -> Option<f64> {
        self.outcomes.values().filter_map(Outcome::valid).min_by(|a, b| goal.cost(*a).total_cmp(&goal.cost(*b)))
    }

    /// Every row as a trial, with every other column as a parameter.
    pub(crate) fn trials(sheet: &Sheet, goal: &Goal) -> Result<Vec<Trial>> {
        let objective = sheet.column(&goal.objective)?;
        (0..sheet.names().len()).try_for_each(|column| sheet.check_settings(column).map(drop))?;
        let trial = |(row, measured): (usize, Option<f64>)| {
            let columns = (0..sheet.names().len()).filter(|&column| column != objective);
            let parameters = columns.map(|column| (sheet.names()[column].clone(), value(sheet, row, column))).collect();
            Trial { parameters, outcome: Outcome::of(measured.unwrap_or(f64::NAN)) }
        };
        Ok(sheet.outcomes(objective)?.into_iter().enumerate().map(trial).collect())
    }
}

/// Takes out the columns that are other results, which would give the answer away: they have far more values than a
/// grid's parameters, and the rest tell the rows apart without them.
fn measurements(sheet: &Sheet, columns: &mut Vec<usize>) -> Vec<Message> {
    let distinct = |columns: &[usize]| {
        let row = |row: usize| columns.iter().map(|&column| sheet.text(row, column)).collect::<Vec<_>>();
        (0..sheet.rows()).map(row).collect::<HashSet<_>>().len()
    };
    let (many, few): (Vec<usize>, Vec<usize>) =
        columns.iter().partition(|&&column| distinct(&[column]) > (sheet.rows() / 2).max(10));
    if many.is_empty() || distinct(&few) < distinct(columns) {
        return Vec::new();
    }
    *columns = few;
    let warn = |column: usize| {
        let name = &sheet.names()[column];
        message!("`{name}` looks like a result, so it is not a parameter; ", option("ignore"), " it to confirm that")
    };
    many.into_iter().map(warn).collect()
}

impl Target for &Replay {
    fn identity(&self) -> Value {
        let bits = self.outcomes.values().map(|outcome| outcome.value.map_or(1, f64::to_bits));
        json!({"table": format!("{:016x}", bits.fold(0, |hash, word| paceline_runtime::random::mix(hash ^ word)))})
    }

    fn is_noisy(&self) -> bool {
        false
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> Result<Outcome> {
        let found = self.space.setting_of(parameters).map(|setting| self.outcomes[&setting].clone());
        Ok(found.unwrap_or_else(|| Outcome::without(Status::Failed, "the table does not have it")))
    }
}
