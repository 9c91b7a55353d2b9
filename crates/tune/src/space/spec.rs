//! A space as people write it, in TOML or as the same structure in JSON.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::domain::{Domain, same};
use super::{Parameter, Space, rule};
use crate::{Error, Goal, Result};

const MOST_BYTES: u64 = 1 << 20;
const MOST_PARAMETERS: usize = 200;
const MOST_CHOICES: usize = 10_000;
/// Beyond this, not every integer is a float.
const MOST_WHOLE: f64 = 4e15;

/// The contents of a space's file.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Each parameter's list of values, or its table.
    #[serde(default)]
    pub parameters: Map<String, Value>,
    /// Predicates that every setting must meet.
    #[serde(default)]
    pub constraints: Vec<String>,
    minimize: Option<String>,
    maximize: Option<String>,
    #[serde(default)]
    limits: Vec<String>,
    /// The cluster and the topology, if it is Storm that is tuned.
    pub storm: Option<crate::storm::Options>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    low: Option<serde_json::Number>,
    high: Option<serde_json::Number>,
    step: Option<serde_json::Number>,
    #[serde(default)]
    log: bool,
    values: Option<Vec<Value>>,
    ordered: Option<bool>,
    when: Option<String>,
    default: Option<Value>,
}

impl Spec {
    /// Reads a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&paceline_files::Input::new(path)?.text(MOST_BYTES)?, &path.display())
    }

    /// Reads TOML. `place` names it in an error.
    pub fn parse(text: &str, place: &dyn std::fmt::Display) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before =
                error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
            Error::usage(format!("{place}, line {}: {:.300}", before + 1, error.message()))
        })
    }

    /// One with only these parameters.
    pub fn of(parameters: Map<String, Value>) -> Self {
        Self { parameters, ..Self::default() }
    }

    /// The goal: `asked` if there is one, else the file's, else `otherwise`; and the file's limits.
    pub fn goal(&self, asked: Option<Goal>, otherwise: Goal) -> Result<Goal> {
        let written = match (&self.minimize, &self.maximize) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("the space has both `minimize` and `maximize`; keep one"));
            }
            (less, more) => less.as_ref().or(more.as_ref()).map(|name| Goal::new(name, more.is_some())),
        };
        let limits = self.limits.iter().map(|text| text.parse()).collect::<Result<_, String>>();
        let limits = limits.map_err(Error::usage)?;
        Ok(Goal { limits, ..asked.or(written).unwrap_or(otherwise) })
    }

    /// The space itself.
    pub fn space(&self) -> Result<Space> {
        let (mut entries, mut parameters) = (Vec::new(), Vec::new());
        flatten("", &self.parameters, &mut entries);
        if !(1..=MOST_PARAMETERS).contains(&entries.len()) {
            return Err(Error::usage(format!(
                "the space has {} parameters; list from 1 to {MOST_PARAMETERS} under [parameters], as in `threads = [1, 2, 4]`",
                entries.len()
            )));
        }
        for (name, entry) in entries {
            let found = parameter(&name, entry, &parameters);
            parameters.push(found.map_err(|problem| Error::usage(format!("the parameter `{name:.80}`: {problem}")))?);
        }
        let constraints = self.constraints.iter().map(|text| rule::compile(text, &parameters, "here"));
        let constraints = constraints.collect::<Result<_, _>>().map_err(Error::usage)?;
        Space::new(
            parameters,
            constraints,
            serde_json::json!({"parameters": self.parameters, "constraints": self.constraints}),
        )
    }
}

/// TOML reads an unquoted `topology.workers` as a table within a table.
fn flatten<'a>(prefix: &str, table: &'a Map<String, Value>, entries: &mut Vec<(String, &'a Value)>) {
    for (key, entry) in table {
        let is_group = |inner: &&Map<String, Value>| {
            !inner.is_empty()
                && !inner.contains_key("values")
                && inner.values().all(|member| member.is_object() || member.is_array())
        };
        match entry.as_object().filter(is_group).filter(|inner| !inner.contains_key("choices")) {
            Some(inner) => flatten(&format!("{prefix}{key}."), inner, entries),
            None => entries.push((format!("{prefix}{key}"), entry)),
        }
    }
}

fn parameter(name: &str, entry: &Value, earlier: &[Parameter]) -> Result<Parameter, String> {
    let written = match entry {
        _ if earlier.iter().any(|parameter| parameter.name == name) => return Err("it is given twice".into()),
        Value::Array(_) if name == "constraints" || name == "limits" => return Err("move it above [parameters]".into()),
        Value::Array(values) => Written { values: Some(values.clone()), ..Written::default() },
        Value::Object(_) => Written::deserialize(entry).map_err(|error| error.to_string())?,
        _ => return Err("give a list of values, or a range such as { low = 1, high = 8 }".into()),
    };
    let domain = domain(&written)?;
    let when = written.when.map(|text| rule::compile(&text, earlier, "above it")).transpose()?;
    if let Some(value) = written.default.as_ref().filter(|value| domain.level_of(value).is_none()) {
        return Err(format!("its default, {value}, is not one of its values"));
    }
    Ok(Parameter { name: name.into(), domain, when, default: written.default })
}

fn domain(written: &Written) -> Result<Domain, String> {
    let Written { low, high, step, log: is_log, values, ordered, .. } = written;
    let (low, high) = match (values, low, high) {
        (Some(values), None, None) if step.is_none() && !is_log => {
            if !(1..=MOST_CHOICES).contains(&values.len())
                || values.iter().any(|choice| choice.is_array() || choice.is_object() || choice.is_null())
            {
                return Err(format!("it needs from 1 to {MOST_CHOICES} values, each a number, a text, true or false"));
            }
            // Equal numbers are equal as floats, so only those need comparing.
            let mut seen = HashMap::<_, Vec<&Value>>::new();
            let firsts = values.iter().filter(|&value| {
                let alike =
                    seen.entry((value.as_str(), value.as_f64().map(|number| (number + 0.0).to_bits()))).or_default();
                let is_new = !alike.iter().any(|other| same(other, value));
                alike.extend(is_new.then_some(value));
                is_new
            });
            return Ok(Domain::choices(firsts.cloned().collect(), *ordered));
        }
        (None, Some(low), Some(high)) if ordered.is_none() => (low, high),
        _ => {
            return Err(
                "give either `values` and perhaps `ordered`, or `low` and `high` and perhaps `step` and `log`".into()
            );
        }
    };
    let is_whole = !low.is_f64() && !high.is_f64() && step.as_ref().is_none_or(|step| !step.is_f64());
    let number = |number: &serde_json::Number| number.as_f64().unwrap_or(f64::NAN);
    let (low, high, is_log) = (number(low), number(high), *is_log);
    match step.as_ref().map(number).or(is_whole.then_some(1.0)) {
        _ if low > high => Err(format!("it is empty, since `low`, {low}, is above `high`, {high}")),
        _ if is_log && low <= 0.0 => Err(format!("a logarithmic range must start above 0, not at {low}")),
        _ if low.abs().max(high.abs()) > if is_whole { MOST_WHOLE } else { 1e100 } => {
            Err("its range is too wide".into())
        }
        Some(step) if step <= 0.0 || (high - low) / step > MOST_WHOLE => Err(format!("its step, {step}, is too small")),
        Some(step) => Ok(Domain::Steps { low, step, count: ((high - low) / step + 1e-9) as u64 + 1, is_log, is_whole }),
        None if low == high => Ok(Domain::choices(vec![low.into()], None)),
        None => Ok(Domain::Reals { low, high, is_log }),
    }
}
