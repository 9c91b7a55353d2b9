//! Reading the Intel MPI Benchmarks' timings.

use std::path::Path;

use paceline_files::Input;
use paceline_message::Message;
use paceline_table::Sheet;

use crate::scale::readers::{text_of, unit_of};
use crate::{Error, Exchange, Result};

/// The all-reduce timings in `IMB-MPI1`'s output, or in a CSV file with the columns `processes` (or `ranks`), `bytes`
/// and `t_avg_us` (or `seconds`), and any warnings. Output without all-reduce gives its ping-pong timings.
///
/// A CSV file's column `system` may name several machines, and then `system` chooses one.
pub fn read_imb(path: &Path, system: Option<&str>) -> Result<(Vec<Exchange>, Vec<Message>)> {
    let input = Input::new(path)?;
    let (text, label, mut warnings) = (text_of(&input)?, path.display().to_string(), Vec::new());
    if !text.lines().any(|line| benchmark(line).is_some()) {
        return Ok((samples(&Sheet::from_input(&input)?, system)?, warnings));
    }
    let mut rows = rows_of(&text, "Allreduce", &label)?;
    if rows.is_empty() {
        rows = rows_of(&text, "PingPong", &label)?;
        warnings.push(format!("{label} has no Allreduce, so PingPong between 2 ranks stands in for it").into());
    }
    if rows.is_empty() {
        return Err(Error::data(format!("{label} has no timings of Allreduce or PingPong; run `IMB-MPI1 Allreduce`")));
    }
    Ok((samples(&Sheet::new(label, &["processes", "bytes", "t_avg_us"], rows), None)?, warnings))
}

fn benchmark(line: &str) -> Option<&str> {
    line.trim().strip_prefix('#')?.trim().strip_prefix("Benchmarking ").map(str::trim)
}

/// The processes, bytes and microseconds on each line of one benchmark's tables.
fn rows_of(text: &str, wanted: &str, label: &str) -> Result<Vec<(u64, Vec<String>)>> {
    let (mut rows, mut is_wanted, mut processes, mut columns) = (Vec::new(), false, "", None);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let words: Vec<&str> = line.split_whitespace().collect();
        if let Some(name) = benchmark(line) {
            (is_wanted, processes, columns) = (name.eq_ignore_ascii_case(wanted), "", None);
        } else if let Some((_, count)) = line.split_once("#processes =") {
            processes = count.trim();
        } else if words.first() == Some(&"#bytes") {
            let time = words.iter().position(|word| ["t_avg[usec]", "t[usec]"].contains(word));
            columns = time.map(|time| (time, words.len()));
        } else if line.starts_with('#') {
            columns = None;
        } else if let Some((time, width)) =
            columns.filter(|_| is_wanted && line.starts_with(|c: char| c.is_ascii_digit()))
        {
            // The benchmark says so in words where it gave up on a size.
            if words.get(1).is_some_and(|word| word.starts_with(char::is_alphabetic)) {
                continue;
            }
            if words.len() < width {
                return Err(Error::data(format!("{label}, line {number}: `{line:.80}` is cut short; delete the line")));
            }
            rows.push((number, [processes, words[0], words[time]].map(String::from).to_vec()));
        }
    }
    Ok(rows)
}

fn samples(sheet: &Sheet, system: Option<&str>) -> Result<Vec<Exchange>> {
    let any = |names: &[&str]| {
        names.iter().find_map(|name| sheet.find(name)).ok_or_else(|| {
            Error::data(format!("{} is not IMB-MPI1's output, nor a table with a column `{}`", sheet.label(), names[0]))
        })
    };
    let columns =
        [any(&["processes", "ranks"])?, any(&["bytes", "#bytes"])?, any(&["t_avg_us", "t_avg[usec]", "seconds"])?];
    let mut rows: Vec<usize> = (0..sheet.rows()).collect();
    if let Some(column) = sheet.find("system") {
        let known: std::collections::BTreeSet<_> = rows.iter().map(|&row| sheet.text(row, column)).collect();
        rows.retain(|&row| system.map_or(known.len() == 1, |system| sheet.holds(row, column, system)));
        if rows.is_empty() && !known.is_empty() {
            let known = Vec::from_iter(known).join(", ");
            return Err(Error::usage(format!("{} holds the systems {known:.200}; choose one of them", sheet.label())));
        }
    }
    let sample = |row: usize| {
        let [ranks, bytes, time] = columns.map(|column| {
            let number = sheet.number(row, column)?.filter(|number| *number >= 0.0);
            number.ok_or_else(|| sheet.fault(row, column, "must be a number that is not negative"))
        });
        let whole = |number: f64, column: usize| match number.fract() == 0.0 {
            true => Ok(number),
            false => Err(sheet.fault(row, column, "is not a whole number; save it without thousands separators")),
        };
        Ok(Exchange {
            ranks: whole(ranks?, columns[0])? as usize,
            bytes: whole(bytes?, columns[1])? as u64,
            seconds: time? * unit_of(&sheet.names()[columns[2]]),
        })
    };
    rows.into_iter().map(sample).collect()
}
