//! Random numbers in sequence, for one proposal.

use paceline_runtime::random::Stream;

pub struct Random {
    stream: Stream,
    drawn: u64,
}

impl Random {
    pub fn new(seed: u64, trial: usize, purpose: &str) -> Self {
        Self { stream: Stream::new(seed, trial as u64, purpose), drawn: 0 }
    }

    fn next(&mut self) -> u64 {
        self.drawn += 1;
        self.drawn
    }

    pub fn uniform(&mut self) -> f64 {
        self.stream.uniform(self.next())
    }

    pub fn bell(&mut self) -> f64 {
        self.stream.bell(self.next())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.stream.below(self.next(), bound as u64) as usize
    }
}
