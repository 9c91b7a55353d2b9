//! The arithmetic of one clique, in logarithms, so that no range of weights or number of factors can underflow.
//!
//! A clique is never stored. It is visited in tiles, each a run of entries of its separator for every state of the variable
//! that it eliminates. Every table lists its variables in the order of elimination, so the largest ones line up with the
//! tiles and are read straight through.

use paceline_runtime::vectorised;
use rayon::prelude::*;

use crate::factors::{log_of, weight_of};

const TILE: usize = 512;
/// The tiles that a thread takes at a time.
const PIECE_TILES: usize = 32;

/// Logarithms of weights. The last variable varies fastest.
#[derive(Clone, Default)]
pub struct Table {
    pub scope: Vec<u32>,
    pub logs: Vec<f64>,
}

/// How far apart a variable's states lie in a table over `scope`, or 0 if it is not in it.
pub fn stride_in(scope: &[u32], variable: u32, states: &[u32]) -> usize {
    let after = |at: usize| scope[at + 1..].iter().map(|&member| states[member as usize] as usize).product();
    scope.iter().position(|&member| member == variable).map_or(0, after)
}

/// The offset of every combination of some axes, each a number of states and a stride. The last varies fastest.
pub fn offsets(axes: impl DoubleEndedIterator<Item = (usize, usize)> + Clone) -> Vec<u32> {
    let mut offsets = Vec::with_capacity(axes.clone().map(|(states, _)| states).product());
    offsets.push(0);
    for (states, stride) in axes.rev() {
        let block = offsets.len();
        for state in 1..states {
            offsets.extend_from_within(..block);
            offsets[state * block..].iter_mut().for_each(|offset| *offset += (state * stride) as u32);
        }
    }
    offsets
}

/// How a table's entries are found from a clique's.
struct Access {
    /// For the eliminated variable, and then for each that is constant within a tile.
    strides: Vec<usize>,
    within: Within,
}

enum Within {
    Constant,
    Consecutive,
    Scattered(Vec<u32>),
}

pub struct Clique {
    /// The states of the eliminated variable, and of each that is constant within a tile.
    outer: Vec<usize>,
    tile: usize,
    accesses: Vec<Access>,
    /// The product of the tables is raised to this.
    power: f64,
}

impl Clique {
    /// Each table's scope is `variable` and then some of `separator`, in order.
    pub fn new(variable: u32, separator: &[u32], tables: &[Table], states: &[u32]) -> Self {
        let count = |axis: &u32| states[*axis as usize] as usize;
        let (mut split, mut tile) = (separator.len(), 1);
        while split > 0 && (tile == 1 || tile * count(&separator[split - 1]) <= TILE) {
            (split, tile) = (split - 1, tile * count(&separator[split - 1]));
        }
        let outer = || [&variable].into_iter().chain(&separator[..split]);
        let access = |table: &Table| {
            let stride = |axis: &u32| stride_in(&table.scope, *axis, states);
            let inner = &separator[split..];
            let within = match inner.iter().filter(|axis| table.scope.contains(axis)).count() {
                0 => Within::Constant,
                shared if shared == inner.len() => Within::Consecutive,
                _ => Within::Scattered(offsets(inner.iter().map(|axis| (count(axis), stride(axis))))),
            };
            Access { strides: outer().map(stride).collect(), within }
        };
        Self { outer: outer().map(count).collect(), tile, accesses: tables.iter().map(access).collect(), power: 1.0 }
    }

    /// The same clique with its entries raised to a power, as a weighted mini-bucket needs.
    pub fn raised_to(self, power: f64) -> Self {
        Self { power, ..self }
    }

    fn separator_size(&self) -> usize {
        self.tile * self.outer[1..].iter().product::<usize>()
    }

    /// Where a tile begins in each table.
    fn locate(&self, mut index: usize, starts: &mut Vec<usize>) {
        starts.clear();
        starts.resize(self.accesses.len(), 0);
        for (axis, &states) in self.outer.iter().enumerate().skip(1).rev() {
            let state = index % states;
            starts.iter_mut().zip(&self.accesses).for_each(|(start, access)| *start += state * access.strides[axis]);
            index /= states;
        }
    }

    /// The sum of the tables over a tile, for one state.
    #[inline(always)]
    fn add_up(&self, tables: &[Table], starts: &[usize], state: usize, row: &mut [f64]) {
        let parts = || {
            tables
                .iter()
                .zip(&self.accesses)
                .zip(starts)
                .map(|((table, access), start)| (&table.logs[start + state * access.strides[0]..], &access.within))
        };
        row.fill(parts().filter(|(_, within)| matches!(within, Within::Constant)).map(|(logs, _)| logs[0]).sum());
        for (logs, within) in parts() {
            match within {
                Within::Constant => {}
                Within::Consecutive => row.iter_mut().zip(logs).for_each(|(sum, log)| *sum += log),
                Within::Scattered(offsets) => {
                    row.iter_mut().zip(offsets).for_each(|(sum, &at)| *sum += logs[at as usize])
                }
            }
        }
        if self.power != 1.0 {
            row.iter_mut().for_each(|log| *log *= self.power);
        }
    }

    /// Sums or maximises the variable out, which gives a table over the separator.
    pub fn eliminate(&self, tables: &[Table], maximise: bool) -> Vec<f64> {
        let (mut logs, piece) = (vec![0.0; self.separator_size()], PIECE_TILES * self.tile);
        if logs.len() <= piece {
            self.eliminate_tiles(tables, maximise, 0, &mut logs);
        } else {
            let pieces = logs.par_chunks_mut(piece).enumerate();
            pieces.for_each(|(index, out)| self.eliminate_tiles(tables, maximise, index * PIECE_TILES, out));
        }
        logs
    }

    /// The same for the separator's tiles from `first` on.
    fn eliminate_tiles(&self, tables: &[Table], maximise: bool, first: usize, out: &mut [f64]) {
        let (mut rows, mut sums, mut starts) = (vec![0.0; self.tile * self.outer[0]], vec![0.0; self.tile], Vec::new());
        vectorised(
            #[inline(always)]
            || {
                for (index, out) in (first..).zip(out.chunks_exact_mut(self.tile)) {
                    self.locate(index, &mut starts);
                    out.fill(f64::NEG_INFINITY);
                    for (state, row) in rows.chunks_exact_mut(self.tile).enumerate() {
                        self.add_up(tables, &starts, state, row);
                        out.iter_mut().zip(row).for_each(|(most, log)| *most = if *log > *most { *log } else { *most });
                    }
                    if !maximise {
                        sums.fill(0.0);
                        for row in rows.chunks_exact(self.tile) {
                            for ((sum, log), most) in sums.iter_mut().zip(row).zip(&*out) {
                                *sum += weight_of(log - most);
                            }
                        }
                        for (most, &sum) in out.iter_mut().zip(&sums) {
                            *most += log_of(sum);
                        }
                    }
                }
            },
        );
    }

    /// Given `outside`, which makes the clique's entries the logarithms of probabilities, finds the variable's marginal
    /// and turns each table from `children` on into the same for the clique that sent it.
    pub fn distribute(&self, tables: &mut [Table], children: usize, outside: &[f64], marginal: &mut [f64]) {
        let (mut row, mut weights, mut starts) = (vec![0.0; self.tile], vec![0.0; self.tile], Vec::new());
        // A table as large as the clique has each entry read once, and so can be overwritten on the way.
        let size = outside.len() * self.outer[0];
        let room = |table: &Table| vec![0.0; if table.logs.len() == size { 0 } else { table.logs.len() }];
        let mut totals: Vec<Vec<f64>> = tables[children..].iter().map(room).collect();
        let less = |log: f64, term: f64| if term > f64::NEG_INFINITY { log - term } else { term };
        vectorised(
            #[inline(always)]
            || {
                for (index, outside) in outside.chunks_exact(self.tile).enumerate() {
                    self.locate(index, &mut starts);
                    for (state, marginal) in marginal.iter_mut().enumerate() {
                        self.add_up(tables, &starts, state, &mut row);
                        for ((log, weight), outside) in row.iter_mut().zip(&mut weights).zip(outside) {
                            *log += outside;
                            *weight = weight_of(*log);
                        }
                        let (fours, rest) = weights.as_chunks::<4>();
                        let lanes =
                            fours.iter().fold([0.0; 4], |sums, four| std::array::from_fn(|at| sums[at] + four[at]));
                        let sum: f64 = lanes.iter().chain(rest).sum();
                        *marginal += sum;
                        for (child, total) in (children..).zip(&mut totals) {
                            let start = starts[child] + state * self.accesses[child].strides[0];
                            match &self.accesses[child].within {
                                _ if total.is_empty() => tables[child].logs[start..]
                                    .iter_mut()
                                    .zip(&row)
                                    .for_each(|(term, &log)| *term = less(log, *term)),
                                Within::Constant => total[start] += sum,
                                Within::Consecutive => {
                                    total[start..].iter_mut().zip(&weights).for_each(|(total, term)| *total += term)
                                }
                                Within::Scattered(offsets) => offsets
                                    .iter()
                                    .zip(&weights)
                                    .for_each(|(&at, term)| total[start + at as usize] += term),
                            }
                        }
                    }
                }
                for (table, total) in tables[children..].iter_mut().zip(&totals) {
                    for (term, &total) in table.logs.iter_mut().zip(total) {
                        *term = less(log_of(total), *term);
                    }
                }
            },
        );
    }
}
