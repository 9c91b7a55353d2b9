//! The schedules by node and by edge, on threads and ranks.

use paceline_runtime::{Worker, grain};
use rayon::prelude::*;

use super::General;
use super::state::{Scratch, State, Wiring, damp, distance, normalise};
use crate::disjoint::Disjoint;
use crate::partition::{Border, Groups, Partition, colour};
use crate::queue::Queue;
use crate::schedule::{Kernel, Rules, Tally};
use crate::{Error, Result};

/// A rank updates its own variables, and learns the cavities of others that share a factor with them.
pub struct Sweep<'a> {
    wiring: &'a Wiring<'a>,
    state: State,
    rules: Rules,
    /// This rank's variables in each stage.
    stages: Groups,
    /// Links, by stage and rank.
    borders: Vec<Vec<Border>>,
    queue: Option<Queue>,
    /// Whether each variable changed in this iteration.
    moved: Vec<bool>,
    tally: Tally,
}

fn partition(wiring: &Wiring, worker: &Worker) -> Partition {
    let degrees: Vec<u32> = wiring.links.starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    Partition::new(&degrees, worker.ranks())
}

/// Fills in the other ranks' parts of an array in which each variable's part begins at `start`.
pub fn gather(values: &mut Vec<f64>, start: impl Fn(usize) -> usize, wiring: &Wiring, worker: &Worker) -> Result<()> {
    if worker.ranks() > 1 {
        let share = partition(wiring, worker).share(worker.rank());
        *values = worker.all_gather(&values[start(share.start as usize)..start(share.end as usize)])?.concat();
    }
    Ok(())
}

impl<'a> Sweep<'a> {
    pub fn new(wiring: &'a Wiring<'a>, state: State, rules: Rules, worker: &Worker) -> Self {
        let (variables, partition, rank) = (wiring.graph.variables(), partition(wiring, worker), worker.rank());
        let (colours, count) = match rules.schedule.is_by_node() {
            true => colour(variables, |variable| wiring.neighbours(variable)),
            false => (vec![0; variables], 1),
        };
        let stages = Groups::new(count, partition.share(rank).map(|variable| (colours[variable as usize], variable)));
        let mut borders = vec![vec![Border::default(); worker.ranks()]; count];
        for (link, &variable) in wiring.graph.scopes.iter().enumerate().filter(|_| worker.ranks() > 1) {
            let (owner, borders) = (partition.owner(variable), &mut borders[colours[variable as usize] as usize]);
            for reader in wiring.siblings(link).map(|other| partition.owner(wiring.graph.scopes[other])) {
                let list = match (owner == rank, reader == rank) {
                    (true, false) => &mut borders[reader].sent,
                    (false, true) => &mut borders[owner].received,
                    _ => continue,
                };
                if list.last() != Some(&(link as u32)) {
                    list.push(link as u32);
                }
            }
        }
        let queue = rules.schedule.has_queue().then(|| Queue::full(variables));
        Self { wiring, state, rules, stages, borders, queue, moved: vec![false; variables], tally: Tally::default() }
    }
}

impl Kernel for Sweep<'_> {
    fn stages(&self) -> usize {
        self.borders.len()
    }

    fn update(&mut self, stage: usize, damping: f64) -> Result<()> {
        let Self { wiring, state, queue, .. } = self;
        let is_due = |variable: &u32| queue.as_ref().is_none_or(|queue| queue.take(*variable));
        let due: Vec<u32> = self.stages.of(stage).iter().copied().filter(is_due).collect();
        let updates: usize = due.iter().map(|&variable| wiring.links.range(variable as usize).len()).sum();
        let [messages, cavities, beliefs] =
            [&mut state.messages, &mut state.cavities, &mut state.beliefs].map(|values| Disjoint::new(values));
        let receive = |variable: usize, scratch: &mut Scratch| {
            wiring.links.of(variable).iter().fold(0.0, |most: f64, &link| {
                // SAFETY: these are the cavities of neighbours. By node, those are in other stages; by edge, no cavity is
                // written until every message has been.
                let fresh = wiring.message(link as usize, |place| unsafe { cavities.read(place) }, scratch);
                normalise(fresh);
                // SAFETY: only the variable's own task touches its messages.
                let message = unsafe { messages.write(wiring.place(link as usize)) };
                let change = distance(fresh, message);
                damp(message, fresh, damping);
                most.max(change)
            })
        };
        let absorb = |variable: usize, scratch: &mut Scratch| {
            let (places, states) = (wiring.places(variable), wiring.graph.state_range(variable));
            // SAFETY: these are the variable's own, and no neighbour is receiving.
            let (received, outputs) =
                unsafe { (messages.read(places.clone()), (cavities.write(places), beliefs.write(states))) };
            wiring.absorb(variable, received, outputs, scratch).unwrap_or(f64::INFINITY)
        };
        let mut changes = vec![0.0f64; due.len()];
        let mut each = |work: &(dyn Fn(usize, &mut Scratch) -> f64 + Sync)| {
            let tasks = changes.par_iter_mut().zip(&due).with_min_len(grain(20 * updates).max(16));
            tasks.for_each_init(Scratch::default, |scratch, (change, &member)| {
                *change = change.max(work(member as usize, scratch))
            });
        };
        if self.rules.schedule.is_by_node() {
            each(&|variable, scratch| receive(variable, scratch).max(absorb(variable, scratch)));
        } else {
            each(&receive);
            each(&absorb);
        }
        for (&variable, &change) in due.iter().zip(&changes) {
            if change == f64::INFINITY {
                return Err(Error::Impossible(Some(variable)));
            } else if let Some(queue) = queue.as_ref().filter(|_| change > self.rules.tolerance) {
                self.moved[variable as usize] = true;
                wiring
                    .neighbours(variable as usize)
                    .chain((damping > 0.0).then_some(variable))
                    .for_each(|other| queue.push(other));
            }
        }
        self.tally =
            self.tally.and(Tally { updates: updates as u64, residual: changes.into_iter().fold(0.0, f64::max) });
        Ok(())
    }

    /// Each cavity follows a flag that says whether its variable moved.
    fn export(&mut self, stage: usize) -> Result<Vec<Vec<u8>>> {
        let pack = |border: &Border| {
            let mut bytes = Vec::new();
            for &link in &border.sent {
                bytes.push(self.moved[self.wiring.graph.scopes[link as usize] as usize].into());
                bytes.extend_from_slice(bytemuck::cast_slice(&self.state.cavities[self.wiring.place(link as usize)]));
            }
            bytes
        };
        Ok(self.borders[stage].iter().map(pack).collect())
    }

    fn import(&mut self, stage: usize, messages: &[Vec<u8>]) -> Result<()> {
        for (border, bytes) in self.borders[stage].iter().zip(messages) {
            let mut rest = &bytes[..];
            for &link in &border.received {
                let cavity: &mut [u8] =
                    bytemuck::cast_slice_mut(&mut self.state.cavities[self.wiring.place(link as usize)]);
                let (record, after) = rest.split_at(1 + cavity.len());
                cavity.copy_from_slice(&record[1..]);
                if let Some(queue) = self.queue.as_ref().filter(|_| record[0] != 0) {
                    self.wiring.siblings(link as usize).for_each(|other| queue.push(self.wiring.graph.scopes[other]));
                }
                rest = after;
            }
        }
        Ok(())
    }

    fn tally(&mut self) -> Result<Tally> {
        self.moved.fill(false);
        Ok(std::mem::take(&mut self.tally))
    }
}

impl General for Sweep<'_> {
    fn beliefs(&self) -> &[f64] {
        &self.state.beliefs
    }

    fn finish(mut self: Box<Self>, worker: &Worker) -> Result<State> {
        if worker.ranks() > 1 {
            gather(&mut self.state.messages, |variable| self.wiring.starts[variable], self.wiring, worker)?;
            self.state.absorb_all(self.wiring)?;
        }
        Ok(self.state)
    }
}
