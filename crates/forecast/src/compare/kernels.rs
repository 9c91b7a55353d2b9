//! One kernel's settings, timed on several cards.

use std::collections::BTreeMap;

use paceline_message::{Message, message, option};
use paceline_table::Sheet;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Roofline;
use crate::regression::median;
use crate::scale::readers::unit_of;
use crate::{Error, Peaks, Result};

const TIMES: [&str; 6] = ["time_ms", "time", "seconds", "time_s", "time_us", "time_ns"];

/// How to read the tables.
#[derive(Debug, Clone, Default)]
pub struct KernelOptions {
    /// The column of times.
    pub time: Option<String>,
    /// Columns that are not parameters.
    pub ignore: Vec<String>,
    /// The setting that counts as untuned. Without one, the median setting does.
    pub untuned: Vec<(String, String)>,
    /// The operations and bytes of one launch.
    pub work: (f64, f64),
}

/// The tables that have the same parameters.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/comparing.md defines the fields, which are the JSON keys")]
pub struct Kernel {
    pub cards: Vec<Card>,
    pub fastest_tuned: String,
    pub fastest_untuned: String,
    pub portable: Option<Portable>,
}

/// One table.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/comparing.md defines the fields, which are the JSON keys")]
pub struct Card {
    pub name: String,
    pub settings: usize,
    pub failed: usize,
    pub best: Map<String, Value>,
    pub tuned_seconds: f64,
    pub untuned_seconds: f64,
    pub tuning_gain: f64,
    pub near_best: f64,
    pub roofline: Option<Roofline>,
    /// For each card, the time of this one's best setting there, over that of its own best.
    pub carried: Vec<Option<f64>>,
}

/// The setting whose worst slowdown on any card is least.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/comparing.md defines the fields, which are the JSON keys")]
pub struct Portable {
    pub parameters: Map<String, Value>,
    pub slowdowns: Vec<f64>,
}

/// Each parameter's value, in order of their names.
type Setting = Vec<String>;

struct Measured<'a> {
    name: &'a str,
    peaks: Peaks,
    parameters: Vec<String>,
    seconds: BTreeMap<Setting, f64>,
    failed: usize,
    best: (Setting, f64),
    untuned: f64,
}

/// Compares named tables, each with its card's peaks.
pub fn kernels(
    tables: &[(String, Sheet, Peaks)],
    options: &KernelOptions,
    warnings: &mut Vec<Message>,
) -> Result<Vec<Kernel>> {
    let mut groups: Vec<Vec<Measured<'_>>> = Vec::new();
    for (name, sheet, peaks) in tables {
        let table = measured(name, sheet, *peaks, options, warnings)?;
        match groups.iter_mut().find(|group| group[0].parameters == table.parameters) {
            Some(group) => group.push(table),
            None => groups.push(vec![table]),
        }
    }
    if groups.len() > 1 {
        warnings.push("the tables have different parameters, so only those that share them are compared".into());
    }
    let kernels: Vec<Kernel> = groups.iter().map(|group| compare(group, options)).collect();
    for (kernel, _) in
        kernels.iter().zip(&groups).filter(|(kernel, group)| group.len() > 1 && kernel.portable.is_none())
    {
        let name = &kernel.cards[0].name;
        warnings.push(message!(
            "no setting of {name} ran on every card; ",
            option("ignore"),
            " any column that is not a parameter"
        ));
    }
    Ok(kernels)
}

fn measured<'a>(
    name: &'a str,
    sheet: &Sheet,
    peaks: Peaks,
    options: &KernelOptions,
    warnings: &mut Vec<Message>,
) -> Result<Measured<'a>> {
    let label = sheet.label();
    let time = match &options.time {
        Some(name) => sheet.column(name)?,
        None => TIMES.iter().find_map(|name| sheet.find(name)).ok_or_else(|| {
            Error::Usage(message!(
                "give ",
                option("time-column"),
                format!(": {label} has {:.300}", sheet.names().join(", "))
            ))
        })?,
    };
    let mut left_out = options.ignore.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>, _>>()?;
    left_out.extend(sheet.find("status").into_iter().chain([time]));
    let mut columns: Vec<usize> = (0..sheet.names().len()).filter(|column| !left_out.contains(column)).collect();
    columns.sort_by_key(|&column| sheet.names()[column].to_lowercase());
    for &column in &columns {
        warnings.extend(sheet.check_settings(column)?);
    }
    let untuned =
        options.untuned.iter().map(|(name, value)| Ok((sheet.column(name)?, value))).collect::<Result<Vec<_>>>()?;

    let (mut repeats, mut plain, mut failed) = (BTreeMap::<Setting, Vec<f64>>::new(), Vec::new(), 0);
    for (row, outcome) in sheet.outcomes(time)?.into_iter().enumerate() {
        let Some(seconds) = outcome.map(|time_taken| time_taken * unit_of(&sheet.names()[time])) else {
            failed += 1;
            continue;
        };
        if seconds <= 0.0 {
            return Err(sheet
                .fault(row, time, "is not a positive time; leave the cell empty if the run failed")
                .into());
        }
        repeats
            .entry(columns.iter().map(|&column| sheet.text(row, column).into()).collect())
            .or_default()
            .push(seconds);
        plain.extend(untuned.iter().all(|(column, value)| sheet.holds(row, *column, value)).then_some(seconds));
    }
    let seconds: BTreeMap<Setting, f64> = repeats.into_iter().map(|(setting, all)| (setting, median(all))).collect();
    let best = seconds.iter().min_by(|a, b| a.1.total_cmp(b.1)).map(|(setting, seconds)| (setting.clone(), *seconds));
    let best = best.ok_or_else(|| {
        Error::data(format!("{label} has no setting that ran: each lacks a time, or has a `status` other than `ok`"))
    })?;
    if plain.is_empty() {
        return Err(Error::Usage(message!(
            "the setting of ",
            option("untuned"),
            " did not run in {label}; choose another"
        )));
    }
    let parameters = columns.iter().map(|&column| sheet.names()[column].to_lowercase()).collect();
    Ok(Measured { name, peaks, parameters, seconds, failed, best, untuned: median(plain) })
}

fn compare(tables: &[Measured<'_>], options: &KernelOptions) -> Kernel {
    let slowdowns = |setting: &Setting| -> Vec<Option<f64>> {
        tables.iter().map(|table| table.seconds.get(setting).map(|seconds| seconds / table.best.1)).collect()
    };
    let spelled = |setting: &Setting| {
        let value = |text: &String| text.parse().map_or_else(|_| text.as_str().into(), Value::Number);
        tables[0].parameters.iter().cloned().zip(setting.iter().map(value)).collect()
    };
    let card = |table: &Measured<'_>| Card {
        name: table.name.into(),
        settings: table.seconds.len(),
        failed: table.failed,
        best: spelled(&table.best.0),
        tuned_seconds: table.best.1,
        untuned_seconds: table.untuned,
        tuning_gain: table.untuned / table.best.1,
        near_best: table.seconds.values().filter(|seconds| **seconds <= 1.1 * table.best.1).count() as f64
            / table.seconds.len() as f64,
        roofline: Roofline::of(table.peaks, options.work.0, options.work.1, table.best.1),
        carried: slowdowns(&table.best.0),
    };
    let fastest = |by: fn(&Measured<'_>) -> f64| {
        tables.iter().min_by(|a, b| by(a).total_cmp(&by(b))).map_or_else(String::new, |table| table.name.into())
    };
    let everywhere = tables[0]
        .seconds
        .keys()
        .filter_map(|setting| Some((setting, slowdowns(setting).into_iter().collect::<Option<Vec<_>>>()?)));
    let worst = |slowdowns: &[f64]| slowdowns.iter().copied().fold(0.0, f64::max);
    let portable = everywhere.min_by(|a, b| worst(&a.1).total_cmp(&worst(&b.1))).filter(|_| tables.len() > 1);
    Kernel {
        cards: tables.iter().map(card).collect(),
        fastest_tuned: fastest(|table| table.best.1),
        fastest_untuned: fastest(|table| table.untuned),
        portable: portable.map(|(setting, slowdowns)| Portable { parameters: spelled(setting), slowdowns }),
    }
}
