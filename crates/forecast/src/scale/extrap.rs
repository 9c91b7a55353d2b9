//! Extra-P's text, JSON and JSON Lines formats, and hyperfine's JSON, each as a sheet with a row for each run.

use std::collections::BTreeMap;

use paceline_table::Sheet;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

/// The columns that follow the parameters.
pub const REGION: &str = "region";
pub const METRIC: &str = "metric";
pub const VALUE: &str = "value";

/// Parameters' names, and rows that begin with their values.
struct Rows {
    parameters: Vec<String>,
    rows: Vec<(u64, Vec<String>)>,
}

impl Rows {
    fn add(&mut self, line: u64, point: &[String], [region, metric]: [&str; 2], value: &str) -> Result<(), String> {
        if point.len() != self.parameters.len() {
            return Err(format!("a point has {} coordinates for {} parameters", point.len(), self.parameters.len()));
        }
        self.rows.push((
            line,
            point.iter().cloned().chain([region, metric, value].map(|cell| cell.trim().into())).collect(),
        ));
        Ok(())
    }
}

/// The sheet and its number of parameters, or `None` if the text is in none of these formats.
pub fn sheet(text: &str, label: &str) -> Result<Option<(Sheet, usize)>> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or("");
    let found = if first.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("PARAMETER")) {
        from_text(text)
    } else if first.starts_with('{') {
        from_json(text)
    } else {
        return Ok(None);
    };
    let Rows { mut parameters, rows } = found.map_err(|problem| Error::data(format!("{label}: {problem:.300}")))?;
    let count = parameters.len();
    parameters.extend([REGION, METRIC, VALUE].map(String::from));
    Ok(Some((Sheet::new(label, &parameters, rows), count)))
}

fn from_text(text: &str) -> Result<Rows, String> {
    let mut found = Rows { parameters: Vec::new(), rows: Vec::new() };
    let (mut coordinates, mut section, mut taken) = (Vec::<String>::new(), ["", ""], 0);
    // The last line closes the last section.
    for (line, number) in text.lines().map(str::trim).chain(["REGION"]).zip(1..) {
        let (word, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()));
        let (width, at) = (found.parameters.len().max(1), |problem: String| format!("line {number}: {problem}"));
        let points = coordinates.len() / width;
        match word.to_uppercase().as_str() {
            _ if line.is_empty() || line.starts_with('#') => {}
            "PARAMETER" => found.parameters.extend(rest.split_whitespace().map(String::from)),
            "POINTS" => {
                coordinates.extend(rest.replace(['(', ')'], " ").split_whitespace().map(String::from));
                if coordinates.len() % width != 0 {
                    return Err(at(format!("each point needs {width} coordinates, one for each parameter")));
                }
            }
            "REGION" | "METRIC" if taken != 0 && taken != points => {
                return Err(at(format!("the section above has {taken} DATA lines for {points} points")));
            }
            "REGION" => (section[0], taken) = (rest, 0),
            "METRIC" => (section[1], taken) = (rest, 0),
            "DATA" => {
                let point = coordinates.chunks(width).nth(taken);
                let point = point.ok_or_else(|| at(format!("there are more DATA lines than the {points} points")))?;
                rest.split_whitespace().try_for_each(|value| found.add(number, point, section, value))?;
                taken += 1;
            }
            _ => return Err(at(format!("`{word:.40}` is not PARAMETER, POINTS, REGION, METRIC or DATA"))),
        }
    }
    Ok(found)
}

#[derive(Deserialize)]
struct Experiment {
    parameters: Vec<String>,
    /// Maps of regions and of metrics, whose order matters.
    measurements: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
struct Measurement {
    point: Vec<Value>,
    values: Vec<Value>,
}

#[derive(Deserialize)]
struct Line {
    params: BTreeMap<String, Value>,
    value: Value,
    #[serde(default)]
    callpath: String,
    #[serde(default)]
    metric: String,
}

#[derive(Deserialize)]
struct Hyperfine {
    results: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    command: String,
    mean: Option<f64>,
    #[serde(default)]
    times: Vec<f64>,
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
}

fn cell(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

fn from_json(text: &str) -> Result<Rows, String> {
    let first = serde_json::Deserializer::from_str(text).into_iter::<BTreeMap<String, serde::de::IgnoredAny>>().next();
    let keys = first.transpose().map_err(|error| format!("damaged JSON: {error}"))?.unwrap_or_default();
    let explain = |error: serde_json::Error| error.to_string();
    if keys.contains_key("results") {
        from_hyperfine(serde_json::from_str(text).map_err(explain)?)
    } else if keys.contains_key("callpaths") {
        Err("this is Extra-P's older JSON with ids; save it in the current JSON, JSON Lines or text format".into())
    } else if keys.contains_key("measurements") {
        let Experiment { parameters, measurements } = serde_json::from_str(text).map_err(explain)?;
        let mut found = Rows { parameters, rows: Vec::new() };
        for (region, metrics) in measurements {
            for (metric, all) in BTreeMap::<String, Vec<Measurement>>::deserialize(metrics).map_err(explain)? {
                for Measurement { point, values } in all {
                    let point: Vec<String> = point.iter().map(cell).collect();
                    values.iter().try_for_each(|value| found.add(0, &point, [&region, &metric], &cell(value)))?;
                }
            }
        }
        Ok(found)
    } else if keys.contains_key("params") {
        from_lines(text)
    } else {
        Err("this JSON is not a trace, nor from Extra-P or hyperfine".into())
    }
}

fn from_lines(text: &str) -> Result<Rows, String> {
    let mut found = Rows { parameters: Vec::new(), rows: Vec::new() };
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let Line { params, value, callpath, metric } = serde_json::from_str(line)
            .map_err(|error| format!("line {number}: {error}").replace(" at line 1", " at"))?;
        if found.rows.is_empty() {
            found.parameters = params.keys().cloned().collect();
        } else if !params.keys().eq(&found.parameters) {
            return Err(format!("line {number}: its parameters are not those of the first line"));
        }
        let point: Vec<String> = params.values().map(cell).collect();
        for value in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            found.add(number, &point, [&callpath, &metric], &cell(value))?;
        }
    }
    Ok(found)
}

fn from_hyperfine(Hyperfine { results }: Hyperfine) -> Result<Rows, String> {
    let parameters: Vec<String> = results.iter().take(1).flat_map(|first| first.parameters.keys().cloned()).collect();
    if parameters.is_empty() {
        return Err("hyperfine's results have no parameter; run it with --parameter-scan or --parameter-list".into());
    }
    let (mut found, mut seen) = (Rows { parameters, rows: Vec::new() }, BTreeMap::new());
    for result in results {
        if result.exit_codes.iter().any(|code| *code != Some(0)) {
            return Err(format!("`{:.100}` failed in some runs, so its times mean nothing", result.command));
        }
        // Several commands over the same parameters differ only in their order.
        let point: Vec<String> = result.parameters.values().map(cell).collect();
        let command = format!("command {}", seen.entry(point.clone()).and_modify(|count| *count += 1).or_insert(1));
        for seconds in result.times.iter().chain(result.mean.iter().filter(|_| result.times.is_empty())) {
            found.add(0, &point, [&command, ""], &seconds.to_string())?;
        }
    }
    Ok(found)
}
