//! The record that every run leaves.

/// The work in a superstep, as its algorithm counts it. It does not depend on the device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    /// Elementary operations: a bin update, a multiply-add, a candidate split.
    pub operations: u64,
    /// Bytes read from and written to memory.
    pub bytes: u64,
}

impl Cost {
    /// The cost of `items` things that each take `operations` and move `bytes`.
    pub fn of(items: u64, operations: usize, bytes: usize) -> Self {
        Self { operations: items * operations as u64, bytes: items * bytes as u64 }
    }
}

/// What one rank spent on one phase of one round.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Superstep {
    /// What was done, such as `histograms`.
    pub phase: &'static str,
    /// The boosting round, tree or iteration.
    pub round: u64,
    /// How many times the phase ran in the round (once for each level of a tree, say).
    pub calls: u64,
    /// Seconds from the start of the job to the first of them.
    pub start: f64,
    /// Seconds in all of them, exchanging and waiting included.
    pub seconds: f64,
    /// The work done.
    pub cost: Cost,
    /// Bytes handed to collectives.
    pub bytes_exchanged: u64,
    /// Collectives called.
    pub exchanges: u64,
    /// Seconds inside collectives once every rank had arrived.
    pub seconds_exchanging: f64,
    /// Seconds waiting for the slowest rank.
    pub seconds_waiting: f64,
}

impl Superstep {
    /// Folds in another call of the same phase.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.calls += other.calls;
        self.seconds += other.seconds;
        self.cost.operations += other.cost.operations;
        self.cost.bytes += other.cost.bytes;
        self.bytes_exchanged += other.bytes_exchanged;
        self.exchanges += other.exchanges;
        self.seconds_exchanging += other.seconds_exchanging;
        self.seconds_waiting += other.seconds_waiting;
    }
}
