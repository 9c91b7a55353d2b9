//! Residual belief propagation: always send the message that would change most. It is sequential by nature.

use paceline_runtime::Worker;

use super::General;
use super::state::{Scratch, State, Wiring, damp, distance, normalise};
use crate::Result;
use crate::schedule::{Kernel, Tally};

/// A variable with more links passes its news on only after this share of them has changed. Doing so after each would
/// make a hub cost the square of its degree.
const PATIENT_DEGREE: usize = 32;

pub struct Residual<'a> {
    wiring: &'a Wiring<'a>,
    state: State,
    /// What each message would be if it were sent now.
    pending: Vec<f64>,
    residuals: Tournament,
    /// The messages that each variable has received but not passed on.
    unheard: Vec<u32>,
    tolerance: f64,
    updates: u64,
    scratch: Scratch,
}

/// Finds the greatest of some values that keep changing. Each parent holds the greater of its two children.
struct Tournament(Vec<f32>);

impl Tournament {
    fn set(&mut self, index: usize, value: f32) {
        let (mut at, mut value) = (self.0.len() / 2 + index, value);
        while at > 0 && self.0[at] != value {
            self.0[at] = value;
            value = value.max(self.0[at ^ 1]);
            at /= 2;
        }
    }

    fn winner(&self) -> usize {
        let mut at = 1;
        while at < self.0.len() / 2 {
            at = 2 * at + usize::from(self.0[2 * at] < self.0[at]);
        }
        at - self.0.len() / 2
    }

    fn most(&self) -> f64 {
        self.0[1].into()
    }
}

impl<'a> Residual<'a> {
    pub fn new(wiring: &'a Wiring<'a>, state: State, tolerance: f64) -> Self {
        let links = wiring.graph.scopes.len();
        let (pending, residuals) = (state.messages.clone(), Tournament(vec![0.0; 2 * links.max(1)]));
        let unheard = vec![0; wiring.graph.variables()];
        let mut kernel =
            Self { wiring, state, pending, residuals, unheard, tolerance, updates: 0, scratch: Scratch::default() };
        (0..links).for_each(|link| kernel.prepare(link));
        kernel
    }

    fn prepare(&mut self, link: usize) {
        let fresh = self.wiring.message(link, |place| &self.state.cavities[place], &mut self.scratch);
        normalise(fresh);
        self.pending[self.wiring.place(link)].copy_from_slice(fresh);
        self.updates += 1;
        self.rank(link);
    }

    /// The residual is the change in the message or in the belief, whichever is greater: a weight that goes from 1e-9 to
    /// 1e-12 matters if the cavity leans as far the other way.
    fn rank(&mut self, link: usize) {
        let place = self.wiring.place(link);
        let (old, new, cavity) =
            (&self.state.messages[place.clone()], &self.pending[place.clone()], &self.state.cavities[place]);
        let scale = |message: &[f64]| 1.0 / message.iter().zip(cavity).map(|(a, b)| a * b).sum::<f64>().max(1e-300);
        let (before, after) = (scale(old), scale(new));
        let moves = cavity
            .iter()
            .zip(old.iter().zip(new))
            .map(|(other, (old, new))| (other * old * before - other * new * after).abs());
        self.residuals.set(link, moves.fold(distance(old, new), f64::max) as f32);
    }

    fn pass_on(&mut self, variable: usize, only_news: Option<usize>) -> Result<()> {
        self.unheard[variable] = 0;
        self.state.absorb(self.wiring, variable, &mut self.scratch)?;
        for link in
            self.wiring.links.of(variable).iter().map(|&link| link as usize).filter(|&link| Some(link) != only_news)
        {
            self.rank(link);
            self.wiring.siblings(link).for_each(|other| self.prepare(other));
        }
        Ok(())
    }
}

impl Kernel for Residual<'_> {
    fn stages(&self) -> usize {
        1
    }

    /// An iteration sends at most as many messages as the graph has.
    fn update(&mut self, _: usize, damping: f64) -> Result<()> {
        for _ in 0..self.wiring.graph.scopes.len() {
            if self.residuals.most() <= self.tolerance {
                break;
            }
            let link = self.residuals.winner();
            let (place, variable) = (self.wiring.place(link), self.wiring.graph.scopes[link] as usize);
            damp(&mut self.state.messages[place.clone()], &self.pending[place], damping);
            self.rank(link);
            self.unheard[variable] += 1;
            let degree = self.wiring.links.range(variable).len();
            if degree <= PATIENT_DEGREE || 4 * self.unheard[variable] as usize >= degree {
                self.pass_on(variable, (self.unheard[variable] == 1).then_some(link))?;
            }
        }
        (0..self.unheard.len())
            .try_for_each(|variable| if self.unheard[variable] > 0 { self.pass_on(variable, None) } else { Ok(()) })
    }

    fn export(&mut self, _: usize) -> Result<Vec<Vec<u8>>> {
        unreachable!("the residual schedule is never divided among ranks")
    }

    fn import(&mut self, _: usize, _: &[Vec<u8>]) -> Result<()> {
        unreachable!("the residual schedule is never divided among ranks")
    }

    fn tally(&mut self) -> Result<Tally> {
        Ok(Tally { updates: std::mem::take(&mut self.updates), residual: self.residuals.most() })
    }
}

impl General for Residual<'_> {
    fn beliefs(&self) -> &[f64] {
        &self.state.beliefs
    }

    fn finish(mut self: Box<Self>, _: &Worker) -> Result<State> {
        if self.residuals.most() <= self.tolerance {
            self.state.messages = self.pending;
            self.state.absorb_all(self.wiring)?;
        }
        Ok(self.state)
    }
}
