//! One step's particles: choosing them among their parents' offspring, and merging those that have one future.

use paceline_runtime::random::Stream;

/// The ways by which a step's particles came about: for each, a parent among the particles before, and a new state.
#[derive(Default)]
pub struct Generation {
    pub parents: Vec<u16>,
    pub states: Vec<u16>,
    /// Each way's weight, and after merging each particle's.
    pub weights: Vec<f64>,
    /// The particle that each way has merged into, and its share of that one's weight.
    pub merged: Vec<(u16, f32)>,
}

impl Generation {
    #[inline(always)]
    fn push(&mut self, parent: usize, state: usize, weight: f64) {
        self.parents.push(parent as u16);
        self.states.push(state as u16);
        self.weights.push(weight);
    }

    /// The way that gives a particle most of its weight.
    pub fn heaviest_way(&self, particle: usize) -> usize {
        let ways = self.merged.iter().enumerate().filter(|(_, (into, _))| usize::from(*into) == particle);
        ways.max_by(|a, b| a.1.1.total_cmp(&b.1.1)).map_or(0, |(way, _)| way)
    }
}

/// A table from hashes to particles, kept between steps for the sake of its memory.
#[derive(Default)]
pub struct Merger {
    slots: Vec<u16>,
    firsts: Vec<u16>,
}

impl Merger {
    const EMPTY: u16 = u16::MAX;

    /// Merges the ways of equal hashes, which become the particles'. Weights add up, or else the greatest stands.
    /// Returns each particle's first way.
    pub fn merge(&mut self, ways: &mut Generation, hashes: &mut Vec<u64>, keeps_greatest: bool) -> &[u16] {
        let size = (8 * hashes.len()).next_power_of_two().max(2);
        self.slots.clear();
        self.slots.resize(size, Self::EMPTY);
        self.firsts.clear();
        let mut weights = Vec::<f64>::with_capacity(hashes.len());
        ways.merged.reserve_exact(hashes.len());
        for (way, &weight) in ways.weights.iter().enumerate() {
            let hash = hashes[way];
            let mut slot = (hash >> (64 - size.ilog2())) as usize;
            while self.slots[slot] != Self::EMPTY && hashes[usize::from(self.slots[slot])] != hash {
                slot = (slot + 1) & (size - 1);
            }
            if self.slots[slot] == Self::EMPTY {
                (self.slots[slot], hashes[weights.len()]) = (weights.len() as u16, hash);
                self.firsts.push(way as u16);
                weights.push(weight);
            } else {
                let merged = &mut weights[usize::from(self.slots[slot])];
                *merged = if keeps_greatest { merged.max(weight) } else { *merged + weight };
            }
            ways.merged.push((self.slots[slot], 0.0));
        }
        for ((into, share), weight) in ways.merged.iter_mut().zip(&ways.weights) {
            *share = (weight / weights[usize::from(*into)].max(f64::MIN_POSITIVE)) as f32;
        }
        hashes.truncate(weights.len());
        ways.weights = weights;
        &self.firsts
    }
}

/// The heaviest of the offspring. The first of equals wins.
pub fn keep_best(offspring: &[f64], parents: usize, wanted: usize) -> Generation {
    let mut places: Vec<usize> = (0..offspring.len()).filter(|&place| offspring[place] > 0.0).collect();
    if places.len() > wanted {
        places.select_nth_unstable_by(wanted, |&a, &b| offspring[b].total_cmp(&offspring[a]).then(a.cmp(&b)));
        places.truncate(wanted);
        places.sort_unstable();
    }
    let mut next = Generation::default();
    places.into_iter().for_each(|place| next.push(place % parents, place / parents, offspring[place]));
    next
}

/// The weight at which about `wanted` particles remain, if the heavier offspring are all kept and the lighter ones are drawn
/// (Fearnhead and Clifford, 2003). Each round lowers it towards that weight, and any weight leaves the estimates unbiased.
fn threshold(offspring: &[f64], wanted: usize) -> f64 {
    let (fours, rest) = offspring.as_chunks::<4>();
    let mut threshold = f64::INFINITY;
    for round in 0..8 {
        let (mut light, mut heavy) = ([0.0; 4], [0.0; 4]);
        let mut add = |lane: usize, weight: f64| {
            light[lane] += if weight < threshold { weight } else { 0.0 };
            heavy[lane] += if weight < threshold { 0.0 } else { 1.0 };
        };
        fours.iter().for_each(|four| (0..4).for_each(|lane| add(lane, four[lane])));
        rest.iter().for_each(|&weight| add(0, weight));
        let (light, left) = (light.iter().sum::<f64>(), wanted as f64 - heavy.iter().sum::<f64>());
        if light < 1e-290 || left < 1.0 {
            break;
        }
        let last = std::mem::replace(&mut threshold, light / left);
        if threshold > 0.8 * last {
            break;
        } else if round == 2 {
            // Weights that span many orders of magnitude give way a few at a time, so start again from a middle one.
            let mut sorted = offspring.to_vec();
            let middle = (3 * wanted / 4).min(sorted.len() - 1);
            let (_, weight, _) = sorted.select_nth_unstable_by(middle, |a, b| b.total_cmp(a));
            // Its equals count as light, so that ties cannot swell the generation.
            threshold = threshold.min(weight.next_up()).max(1e-290);
        }
    }
    threshold
}

/// About `wanted` of the offspring, each with the weight that it had on average. A parent whose offspring weigh near the
/// threshold keeps exactly one, so lines of descent end only where the weights demand it.
pub fn resample(offspring: &[f64], parents: usize, wanted: usize, stream: Stream) -> Generation {
    let (threshold, mut next) = (threshold(offspring, wanted), Generation::default());
    let (least, states) = (0.5 * threshold, offspring.len() / parents);
    let mut gathered = least * stream.uniform(u64::MAX);
    for parent in 0..parents {
        let weight = |state: usize| offspring[state * parents + parent];
        let mut light = 0.0;
        for state in 0..states {
            match weight(state) < threshold {
                true => light += weight(state),
                false => next.push(parent, state, weight(state)),
            }
        }
        let (draws, each) = if light >= 1.5 * threshold {
            let draws = (light / threshold + 0.5) as usize;
            (draws, light / draws as f64)
        } else if light >= least {
            (1, light)
        } else {
            gathered += light;
            if gathered < least || light == 0.0 {
                continue;
            }
            gathered -= least;
            (1, least)
        };
        let offset = stream.uniform(parent as u64);
        for draw in 0..draws {
            // Counting the running sums that the point has passed finds its state without a branch.
            let point = (draw as f64 + offset) * if draws == 1 { light } else { each };
            let (mut sum, mut chosen) = (0.0, 0);
            for state in 0..states - 1 {
                sum += if weight(state) < threshold { weight(state) } else { 0.0 };
                chosen += usize::from(sum <= point);
            }
            if weight(chosen) > 0.0 {
                next.push(parent, chosen, each);
            }
        }
    }
    next
}
