//! The seam through which a device derives the gradients of ranking.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::trees::device::Sampling;

/// A device's kernels for LambdaMART, which must give exactly the CPU's bits. Each round calls the last three in turn.
pub trait Ranker {
    /// Takes the rank's queries. It is called once, before the others.
    fn prepare(&mut self, lists: Lists) -> Result<()>;

    /// Gives the present scores of the rows that are lent.
    fn begin_round(&mut self) -> Result<Vec<f64>>;

    /// Derives each query, given the borrowed rows' scores, and gives those rows' gradients and hessians. Those of a query
    /// whose key the `sampling` does not take are 0.
    fn derive(&mut self, borrowed: &[f64], sampling: Sampling) -> Result<Vec<[f32; 2]>>;

    /// Takes the gradients and hessians of the rows that were lent.
    fn accept(&mut self, answers: &[[f32; 2]]) -> Result<()>;
}

/// The queries that a rank derives. Its own rows are numbered first, and then those that it borrows.
#[derive(Default)]
pub struct Lists {
    /// Each query's stretch of the members.
    pub spans: Vec<Span>,
    /// Query after query, each row's number.
    pub members: Vec<u32>,
    /// Each member's gain.
    pub gains: Vec<f32>,
    /// The rows whose queries other ranks derive.
    pub lent: Vec<u32>,
    /// Where each row's derivatives are. There is a slot for each member, then for each row that is lent, and a last one that
    /// holds zeros for all others.
    pub slots: Vec<u32>,
    /// The share of its gain that a row keeps in each place.
    pub discounts: Vec<f32>,
}

/// One query.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    /// Its key.
    pub key: u64,
    /// The discounted gain of its best order.
    pub ideal: f64,
    /// Its first member.
    pub first: u32,
    /// The number of its members.
    pub rows: u32,
}

impl Lists {
    /// The number of slots.
    pub fn slot_count(&self) -> usize {
        self.members.len() + self.lent.len() + 1
    }
}

impl Span {
    /// Where its members are.
    pub fn members(&self) -> Range<usize> {
        self.first as usize..self.first as usize + self.rows as usize
    }
}
