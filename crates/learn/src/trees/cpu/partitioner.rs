//! Which node each of a block's rows is in.
//!
//! Real trees are lopsided: a few nodes hold most of the rows. Those keep a bitmap, which a vector comparison partitions
//! at a small fraction of a cycle for each row of the block, without moving any row. The many small nodes keep lists.

use std::ops::Range;

use super::bits::{self, SLACK};
use super::block::MOST_ROWS;
use super::partition::{partition_bitmap, partition_list};
use crate::binning::Column;
use crate::trees::tree::{NodeId, Rule};

/// A node with less than one row in this many keeps a list. So at most this many keep a bitmap.
pub const SPARSE: usize = 32;

/// A node's rows in one block.
#[derive(Debug, Clone, Copy, Default)]
struct Place {
    count: u32,
    /// The start of its list, or the number of its bitmap.
    at: u32,
}

/// A view of a node's rows.
pub enum Rows<'a> {
    Bitmap(&'a [u64]),
    List(&'a [u16]),
}

pub struct RowPartitioner {
    /// The block's rows in the rank's table.
    rows: Range<usize>,
    /// By node. A partitioned node, and one past the end, has no rows.
    places: Vec<Place>,
    bitmaps: Vec<Vec<u64>>,
    unused_bitmaps: Vec<u32>,
    /// Every list. A row enters once in a tree, and its list is then partitioned in place.
    lists: Vec<u16>,
    listed: usize,
}

impl RowPartitioner {
    pub fn new(rows: Range<usize>) -> Self {
        let lists = vec![0; rows.len() + SLACK];
        Self { rows, places: Vec::new(), bitmaps: Vec::new(), unused_bitmaps: Vec::new(), lists, listed: 0 }
    }

    /// Puts every row in the root.
    pub fn reset(&mut self) {
        self.unused_bitmaps.clear();
        self.unused_bitmaps.extend(0..self.bitmaps.len() as u32);
        let (at, len) = (self.fresh_bitmap(), self.rows.len());
        let all = &mut self.bitmaps[at as usize];
        all.fill(u64::MAX);
        all[(len - 1) / 64] >>= len.wrapping_neg() % 64;
        self.places.clear();
        self.places.push(Place { count: len as u32, at });
        self.listed = 0;
    }

    pub fn count(&self, node: NodeId) -> usize {
        self.places.get(node as usize).map_or(0, |place| place.count as usize)
    }

    pub fn rows(&self, node: NodeId) -> Rows<'_> {
        let place = self.places.get(node as usize).copied().unwrap_or_default();
        if self.is_sparse(place.count as usize) {
            Rows::List(&self.lists[place.at as usize..][..place.count as usize])
        } else {
            Rows::Bitmap(&self.bitmaps[place.at as usize])
        }
    }

    /// The nodes that hold rows.
    pub fn occupied(&self) -> impl Iterator<Item = NodeId> {
        (0..).zip(&self.places).filter(|(_, place)| place.count > 0).map(|(node, _)| node)
    }

    /// A node's rows in ascending order: those whose bit in `mask` is `wanted`, if there is a mask.
    pub fn list<'a>(&'a self, node: NodeId, mask: Option<&[u64]>, wanted: bool, room: &'a mut [u16]) -> &'a [u16] {
        let flip = if wanted { 0 } else { u64::MAX };
        let count = match (self.rows(node), mask) {
            (Rows::List(rows), None) => return rows,
            (Rows::List(rows), Some(mask)) => rows.iter().fold(0, |count, &row| {
                room[count] = row;
                count + ((mask[usize::from(row) / 64] ^ flip) >> (row % 64) & 1) as usize
            }),
            (Rows::Bitmap(words), None) => bits::list(words, self.count(node), room),
            (Rows::Bitmap(words), Some(mask)) => {
                let mut both = [0; MOST_ROWS / 64];
                both.iter_mut().zip(words).zip(mask).for_each(|((both, word), mask)| *both = word & (mask ^ flip));
                bits::list(&both[..words.len()], self.count(node), room)
            }
        };
        &room[..count]
    }

    /// Asks for the bins that partitioning a listed node will need. Asking for many nodes' at once keeps memory busy, which
    /// their short loops alone do not.
    pub fn prefetch(&self, node: NodeId, column: &Column) {
        let Rows::List(rows) = self.rows(node) else { return };
        let (start, width) = match column {
            Column::Narrow(bins) => (bins[self.rows.start..].as_ptr(), 1),
            Column::Wide(bins) => (bins[self.rows.start..].as_ptr().cast(), 2),
            Column::Sparse(_) => return,
        };
        rows.iter().for_each(|&row| paceline_runtime::prefetch(start.wrapping_add(width * usize::from(row))));
    }

    /// Moves a node's rows to its children, `left` and the next. `room` holds a block's rows.
    pub fn split(&mut self, node: NodeId, left: NodeId, column: &Column, rule: &Rule, room: &mut [u16]) {
        let Some(place) = self.places.get_mut(node as usize).filter(|place| place.count > 0) else { return };
        let Place { count, at } = std::mem::take(place);
        let sides;
        let (column, rule, rows) = match column {
            Column::Sparse(sparse) => {
                sides = sparse.map(self.rows.clone(), |bin| u8::from(!rule.goes_left(bin)));
                (&sides, &Rule::Range { first: 0, last: 0 }, 0..self.rows.len())
            }
            _ => (column, rule, self.rows.clone()),
        };
        let children = if self.is_sparse(count as usize) {
            let list = &mut self.lists[at as usize..][..count as usize];
            let lefts = match (column, rule) {
                (Column::Narrow(bins), &Rule::Range { first, last }) => {
                    let (first, span) = (first as u8, (last - first) as u8);
                    partition_list(list, &bins[rows], room, |bin| bin.wrapping_sub(first) <= span)
                }
                (Column::Narrow(bins), _) => partition_list(list, &bins[rows], room, |bin| rule.goes_left(bin.into())),
                (Column::Wide(bins), _) => partition_list(list, &bins[rows], room, |bin| rule.goes_left(bin)),
                (Column::Sparse(_), _) => unreachable!("it has been made dense"),
            } as u32;
            [Place { count: lefts, at }, Place { count: count - lefts, at: at + lefts }]
        } else {
            let other = self.fresh_bitmap();
            let mut right = std::mem::take(&mut self.bitmaps[other as usize]);
            let lefts = partition_bitmap(column, rows.start, rule, &mut self.bitmaps[at as usize], &mut right) as u32;
            self.bitmaps[other as usize] = right;
            [Place { count: lefts, at }, Place { count: count - lefts, at: other }].map(|place| self.settle(place))
        };
        let left = left as usize;
        self.places.resize(self.places.len().max(left + 2), Place::default());
        self.places[left..left + 2].copy_from_slice(&children);
    }

    fn is_sparse(&self, count: usize) -> bool {
        count * SPARSE < self.rows.len()
    }

    fn fresh_bitmap(&mut self) -> u32 {
        self.unused_bitmaps.pop().unwrap_or_else(|| {
            self.bitmaps.push(vec![0; self.rows.len().div_ceil(64)]);
            self.bitmaps.len() as u32 - 1
        })
    }

    /// Turns a new bitmap into a list if it has become sparse.
    fn settle(&mut self, place: Place) -> Place {
        let count = place.count as usize;
        if !self.is_sparse(count) {
            return place;
        }
        let at = self.listed;
        if count > 0 {
            self.listed += bits::list(&self.bitmaps[place.at as usize], count, &mut self.lists[at..]);
        }
        self.unused_bitmaps.push(place.at);
        Place { count: place.count, at: at as u32 }
    }
}
