//! The features that a scan takes straight from sparse columns, past its program.

use std::collections::HashSet;
use std::ops::Range;

use crate::binding::Binding;
use crate::expression::{Program, Slot};
use crate::sparse::{SparseRows, SparseType};
use crate::values::Reading;
use crate::{Batch, Column, Table};

#[derive(Default)]
pub(super) struct SparseFeatures {
    /// Which features they are, ascending.
    pub features: Vec<usize>,
    /// For each shard and each of its sparse columns, the feature that it is.
    by_shard: Vec<Vec<Option<u32>>>,
}

impl SparseFeatures {
    /// Takes out of `slots` those that are columns which every shard holds sparse, or leaves at 0.
    pub fn take(slots: &mut Vec<Slot>, program: &Program, binding: &Binding<'_>) -> Self {
        let shards = binding.table.shards();
        if !shards.iter().any(|shard| shard.has_sparse_columns) {
            return Self::default();
        }
        let by_shard = shards.iter().map(|shard| vec![None; shard.sparse().map_or(0, |all| all.columns().len())]);
        let (mut found, mut taken) = (Self { features: Vec::new(), by_shard: by_shard.collect() }, HashSet::new());
        let mut features = 0..;
        slots.retain(|slot| {
            let feature = features.next().unwrap_or_default();
            let Some((name, reading)) = program.column_of(*slot) else { return true };
            let places = binding.position(name).map(|column| &binding.table.schema().columns[column].places);
            let place = |shard: usize| places.and_then(|places| places[shard]).map(|place| place.position);
            let is_read_as_it_is = |(_, kind): (u32, SparseType)| match reading {
                Reading::Boolean => kind == SparseType::Boolean,
                _ => reading == Reading::Number,
            };
            let is_sparse = shards.iter().enumerate().all(|(index, shard)| match place(index) {
                Some(position) => shard.sparse_column(position).is_some_and(is_read_as_it_is),
                None => shard.implies(name) && reading == Reading::Number,
            });
            if !(is_sparse && taken.insert(slot.index)) {
                return true;
            }
            for (index, (shard, features)) in shards.iter().zip(&mut found.by_shard).enumerate() {
                let column = place(index).and_then(|position| shard.sparse_column(position));
                if let Some(entry) = column.and_then(|(column, _)| features.get_mut(column as usize)) {
                    *entry = Some(feature as u32);
                }
            }
            found.features.push(feature);
            false
        });
        found
    }

    /// Adds them to a batch of the other features, which holds the rows at these `positions` among a shard's `rows`.
    pub fn add(&self, batch: &mut Batch, table: &Table, (shard, rows): (usize, Range<u64>), form: Form) {
        let Some(columns) = table.shards()[shard].sparse().filter(|_| !self.features.is_empty()) else { return };
        let rows = batch.positions.iter().map(|&position| rows.start as usize + position as usize);
        let entries = columns.select(rows, &self.by_shard[shard]);
        let (mut others, mut sparse) =
            (std::mem::take(&mut batch.features).into_iter(), self.features.iter().peekable());
        let zeros = if form == Form::Dense { batch.rows } else { 0 };
        let column = |feature: usize| match sparse.next_if_eq(&&feature) {
            Some(_) => Some(Column::Numbers(vec![0.0; zeros])),
            None => others.next(),
        };
        batch.features = (0..).map_while(column).collect();
        match form {
            Form::Sparse => batch.sparse = Some(entries),
            Form::Dense => scatter(&entries, &mut batch.features),
        }
    }
}

/// How a batch holds them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Dense,
    Sparse,
}

fn scatter(entries: &SparseRows, features: &mut [Column]) {
    for row in 0..entries.rows() {
        for (feature, value) in entries.row(row) {
            if let Column::Numbers(numbers) = &mut features[feature as usize] {
                numbers[row] = value;
            }
        }
    }
}
