//! A steady-state genetic algorithm, whose population is the best trials so far.

use super::screen::Screen;
use super::{History, highest};
use crate::Result;
use crate::random::Random;
use crate::space::Setting;

/// The random trials that found the population, and its size.
const POPULATION: usize = 8;
/// The offspring that the guided search screens for each trial.
const BROOD: usize = 64;

/// `None` leaves the choice to chance.
pub fn plain(history: &History<'_>, random: &mut Random) -> Option<Setting> {
    if history.ranked.len() < POPULATION {
        return None;
    }
    (0..200).map(|_| offspring(history, random)).find(|child| history.is_new(child))
}

/// The offspring that the forests think likeliest to rank high. With other jobs to learn from, it needs no founders.
pub fn guided(history: &History<'_>, random: &mut Random) -> Result<Option<Setting>> {
    let (space, prior, count) = (history.space, history.prior, history.ranked.len());
    if prior.is_empty() && count < POPULATION {
        return Ok(None);
    }
    // Strangers stand in for parents at first, and later keep the population from closing in too soon.
    let mut candidates = history.sample(if count < 4 { 400 } else { BROOD / 8 }, random);
    candidates.extend((0..if count < 2 { 0 } else { BROOD }).map(|_| offspring(history, random)));
    let local = (count >= 4).then(|| Screen::of_this_search(history, random)).transpose()?;
    let trust = prior.trust(history);
    // The search's own trials come to outweigh what other jobs suggest.
    let weight = if prior.is_empty() { 1.0 } else { count as f64 / (count as f64 + 20.0) };
    let score = |setting: Setting| {
        let learned = local.as_ref().map_or(0.0, |local| local.promise(&super::screen::codes(space, &setting)));
        let inherited = prior.promise(space, &setting, &trust);
        (setting, weight * learned + (1.0 - weight) * inherited + 0.02 * random.uniform())
    };
    Ok(highest(history.only_new(candidates).into_iter().map(score)))
}

/// Uniform crossover of two tournament winners, and usually a mutation.
fn offspring(history: &History<'_>, random: &mut Random) -> Setting {
    let population = &history.ranked[..history.ranked.len().min(POPULATION)];
    let [mother, father] =
        [(); 2].map(|()| population[random.below(population.len()).min(random.below(population.len()))].0);
    let genes = mother.iter().zip(father).map(|(&a, &b)| if random.uniform() < 0.5 { a } else { b }).collect();
    let child = history.space.settle(genes, random);
    if history.is_new(&child) && random.uniform() < 0.4 { child } else { history.space.mutate(&child, random) }
}
