//! Factor graphs.

use std::ops::Range;

use paceline_runtime::math::{exp, ln};

use crate::error::check_weights;

/// The most variables, and the most pairs of a factor and one of its variables.
pub(crate) const MOST_ITEMS: usize = (1 << 31) - 1;

/// Variables, each with a prior, and tables over two or more of them.
#[derive(Debug, Clone)]
pub struct FactorGraph {
    /// Where each variable's states begin among those of all variables.
    pub(crate) state_starts: Vec<usize>,
    /// Factors of one variable end up here. Logarithms, since any number of them may be multiplied.
    pub(crate) log_priors: Vec<f64>,
    pub(crate) scope_starts: Vec<u32>,
    /// A position in this array is a *link*: one factor's tie to one variable.
    pub(crate) scopes: Vec<u32>,
    /// Each factor's part of `tables`. Factors may share one.
    pub(crate) spans: Vec<Range<usize>>,
    /// The last variable varies fastest. Each table is divided by its greatest entry.
    pub(crate) tables: Vec<f64>,
    /// The logarithm of all that was divided out.
    pub(crate) log_scale: f64,
}

/// The logarithm, with that of zero.
#[inline(always)]
pub(crate) fn log_of(weight: f64) -> f64 {
    if weight > 0.0 { ln(weight) } else { f64::NEG_INFINITY }
}

/// The inverse of [`log_of`]. What would be subnormal is zero.
#[inline(always)]
pub(crate) fn weight_of(log: f64) -> f64 {
    let weight = exp(if log > -700.0 { log } else { 0.0 });
    if log > -700.0 { weight } else { 0.0 }
}

#[inline(always)]
pub(crate) fn greatest(values: &[f64]) -> f64 {
    values.iter().fold(f64::NEG_INFINITY, |most, &value| if value > most { value } else { most })
}

/// The position of the first of the greatest values.
pub(crate) fn likeliest(values: &[f64]) -> usize {
    let most = greatest(values);
    values.iter().position(|&value| value == most).unwrap_or(0)
}

/// Divides by the greatest entry, and returns its logarithm.
pub(crate) fn rescale(table: &mut [f64]) -> f64 {
    let most = greatest(table);
    if most > 0.0 && most != 1.0 {
        table.iter_mut().for_each(|entry| *entry /= most);
    }
    log_of(most)
}

impl FactorGraph {
    /// Variables with these numbers of states, and no factors.
    pub fn new(states: &[usize]) -> Result<Self, String> {
        if let Some(variable) = states.iter().position(|&count| count == 0) {
            return Err(format!("variable {variable} has no states"));
        } else if states.iter().fold(0usize, |sum, &count| sum.saturating_add(count)) > MOST_ITEMS {
            return Err(format!("the variables have more than {MOST_ITEMS} states in all"));
        }
        let mut state_starts = vec![0];
        states.iter().for_each(|count| state_starts.push(state_starts[state_starts.len() - 1] + count));
        Ok(Self {
            log_priors: vec![0.0; state_starts[states.len()]],
            state_starts,
            scope_starts: vec![0],
            scopes: Vec::new(),
            spans: Vec::new(),
            tables: Vec::new(),
            log_scale: 0.0,
        })
    }

    /// The entries in a table over `scope`, which must name distinct variables.
    pub fn table_size(&self, scope: &[u32]) -> Result<usize, String> {
        if let Some(unknown) = scope.iter().find(|&&variable| variable as usize >= self.variables()) {
            return Err(format!("there is no variable {unknown}; the {} are numbered from 0", self.variables()));
        }
        let mut sorted = scope.to_vec();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("variable {} appears twice in one factor", pair[0]));
        }
        Ok(scope.iter().fold(1usize, |size, &variable| size.saturating_mul(self.states(variable as usize))))
    }

    /// Multiplies the model by a table in which the last variable of `scope` varies fastest.
    pub fn add(&mut self, scope: &[u32], table: &[f64]) -> Result<(), String> {
        let size = self.table_size(scope)?;
        if table.len() != size {
            return Err(format!("the table has {} entries, but its variables' states make {size}", table.len()));
        } else if self.scopes.len() + scope.len() > MOST_ITEMS {
            return Err(format!("the factors have more than {MOST_ITEMS} variables in all"));
        }
        check_weights(table)?;
        if greatest(table) == 0.0 {
            return Err("every entry of the table is zero, so nothing is possible".into());
        }
        // A variable of one state changes no index.
        let scope: Vec<u32> = scope.iter().copied().filter(|&variable| self.states(variable as usize) > 1).collect();
        match scope[..] {
            [] => self.log_scale += log_of(table[0]),
            [variable] => {
                let states = self.state_range(variable as usize);
                self.log_priors[states].iter_mut().zip(table).for_each(|(prior, &entry)| *prior += log_of(entry));
            }
            _ => {
                let start = self.tables.len();
                self.tables.extend_from_slice(table);
                self.log_scale += rescale(&mut self.tables[start..]);
                let same = self.spans.last().filter(|last| self.tables[(*last).clone()] == self.tables[start..]);
                let span = same.cloned().unwrap_or(start..start + size);
                self.tables.truncate(span.end);
                self.spans.push(span);
                self.scopes.extend(scope);
                self.scope_starts.push(self.scopes.len() as u32);
            }
        }
        Ok(())
    }

    /// How many variables it has.
    pub fn variables(&self) -> usize {
        self.state_starts.len() - 1
    }

    /// How many states a variable has.
    #[inline]
    pub fn states(&self, variable: usize) -> usize {
        self.state_range(variable).len()
    }

    #[inline]
    pub(crate) fn state_range(&self, variable: usize) -> Range<usize> {
        self.state_starts[variable]..self.state_starts[variable + 1]
    }

    pub(crate) fn state_counts(&self) -> Vec<u32> {
        (0..self.variables()).map(|variable| self.states(variable) as u32).collect()
    }

    /// A table of zeros over some variables, or nothing if there are none.
    pub(crate) fn empty_joint(&self, scope: &[u32]) -> Vec<f64> {
        let size = scope.iter().map(|&variable| self.states(variable as usize)).reduce(|a, b| a * b);
        vec![0.0; size.unwrap_or(0)]
    }

    pub(crate) fn factors(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(crate) fn links(&self, factor: usize) -> Range<usize> {
        self.scope_starts[factor] as usize..self.scope_starts[factor + 1] as usize
    }

    #[inline]
    pub(crate) fn scope(&self, factor: usize) -> &[u32] {
        &self.scopes[self.links(factor)]
    }

    pub(crate) fn table(&self, factor: usize) -> &[f64] {
        &self.tables[self.spans[factor].clone()]
    }

    /// The logarithm of the product of all tables at an assignment.
    pub(crate) fn log_weight(&self, assignment: &[u32]) -> f64 {
        let state = |variable: usize| assignment[variable] as usize;
        let priors =
            (0..self.variables()).map(|variable| self.log_priors[self.state_starts[variable] + state(variable)]);
        let entries = (0..self.factors()).map(|factor| {
            let index = self
                .scope(factor)
                .iter()
                .fold(0, |at, &member| at * self.states(member as usize) + state(member as usize));
            log_of(self.table(factor)[index])
        });
        self.log_scale + priors.chain(entries).sum::<f64>()
    }
}
