//! LightGBM's text as it is written: a header, the trees, the parameters, and from Python a last line of categories.

use std::collections::HashMap;
use std::str::FromStr;

use crate::import::{Read, damaged};

pub struct Document<'a> {
    pub header: Fields<'a>,
    pub trees: Vec<Fields<'a>>,
    pub parameters: Fields<'a>,
    /// JSON.
    pub pandas_categorical: Option<&'a str>,
}

/// Lines of `key=value`. A line without a value is a flag.
#[derive(Default)]
pub struct Fields<'a>(HashMap<&'a str, &'a str>);

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Read<Self> {
        let mut lines = text.split(['\n', '\r']).map(str::trim_ascii).filter(|line| !line.is_empty());
        let (mut header, mut trees) = (Fields::default(), Vec::new());
        loop {
            let line = lines.next().ok_or(damaged("it ends before its trees do, and may be a truncated copy"))?;
            match line.split_once('=').unwrap_or((line, "")) {
                ("end of trees", _) => break,
                ("Tree", number) if number == trees.len().to_string() => trees.push(Fields::default()),
                (key, value) => {
                    if key == "Tree" || trees.last_mut().unwrap_or(&mut header).0.insert(key, value).is_some() {
                        return Err(damaged(format!("the line `{line:.40}` is repeated or out of place")));
                    }
                }
            }
        }
        let (mut parameters, mut pandas_categorical, mut is_cut_short) = (Fields::default(), None, false);
        for line in lines {
            if let Some((key, value)) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')?.split_once(':'))
            {
                parameters.0.insert(key, value.trim());
            }
            pandas_categorical = line.strip_prefix("pandas_categorical:").or(pandas_categorical);
            is_cut_short = line == "parameters:" || (is_cut_short && line != "end of parameters");
        }
        if is_cut_short {
            return Err(damaged("it ends before its parameters do, and may be a truncated copy"));
        }
        Ok(Self { header, trees, parameters, pandas_categorical })
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied()
    }

    pub fn one<T: FromStr>(&self, key: &str) -> Read<T> {
        self.get(key)
            .and_then(|value| value.parse().ok())
            .ok_or_else(|| damaged(format!("it lacks a number for `{key}`")))
    }

    /// Only a plain space divides, since a feature's name may hold any other.
    pub fn words(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.get(key).unwrap_or("").split(' ').filter(|word| !word.is_empty())
    }

    /// A list of exactly `count` numbers.
    pub fn list<T: FromStr>(&self, key: &str, count: usize) -> Read<Vec<T>> {
        let values: Option<Vec<T>> = self.words(key).map(|word| word.parse().ok()).collect();
        values
            .filter(|values| values.len() == count)
            .ok_or_else(|| damaged(format!("`{key}` is not a list of {count} numbers")))
    }
}
