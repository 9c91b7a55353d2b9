//! From a factor graph's last messages to answers.

use std::collections::VecDeque;

use super::state::{Scratch, State, Wiring};
use crate::Messages;
use crate::factors::{greatest, likeliest, log_of, weight_of};

pub fn messages(wiring: &Wiring, state: &State) -> Messages {
    let links = 0..wiring.graph.scopes.len();
    Messages(links.flat_map(|link| &state.messages[wiring.place(link)]).map(|&weight| weight as f32).collect())
}

/// The Bethe estimate of ln Z: the normalisers of the variables and the factors, less those of the links. In this form
/// an error in the messages shows only in its square.
pub fn bethe(wiring: &Wiring, state: &State) -> f64 {
    let (graph, mut scratch, mut logs) = (wiring.graph, Scratch::default(), Vec::new());
    let log_dot = |a: &[f64], b: &[f64]| log_of(a.iter().zip(b).map(|(a, b)| a * b).sum());
    let mut total = wiring.log_scale;
    for variable in 0..graph.variables() {
        wiring.log_priors[graph.state_range(variable)].clone_into(&mut logs);
        for &link in wiring.links.of(variable) {
            let place = wiring.place(link as usize);
            logs.iter_mut().zip(&state.messages[place.clone()]).for_each(|(log, &weight)| *log += log_of(weight));
            total -= log_dot(&state.messages[place.clone()], &state.cavities[place]);
        }
        let most = greatest(&logs);
        total += most + log_of(logs.iter().map(|log| weight_of(log - most)).sum());
    }
    for link in (0..graph.factors()).map(|factor| graph.links(factor).start) {
        total += log_dot(
            wiring.message(link, |place| &state.cavities[place], &mut scratch),
            &state.cavities[wiring.place(link)],
        );
    }
    total
}

/// Fixes the variables breadth first, each at its best state given those fixed before it. Taking each belief's best alone
/// would mix two assignments that tie.
pub fn decode(wiring: &Wiring, state: &mut State) -> Vec<u32> {
    let (graph, mut scratch, mut logs) = (wiring.graph, Scratch::default(), Vec::new());
    let (mut assignment, mut is_seen) = (vec![0; graph.variables()], vec![false; graph.variables()]);
    let mut waiting = VecDeque::new();
    for root in 0..graph.variables() {
        waiting.extend((!std::mem::replace(&mut is_seen[root], true)).then_some(root));
        while let Some(variable) = waiting.pop_front() {
            let states = graph.state_range(variable);
            wiring.log_priors[states.clone()].clone_into(&mut logs);
            for &link in wiring.links.of(variable) {
                let message = wiring.message(link as usize, |place| &state.cavities[place], &mut scratch);
                logs.iter_mut().zip(message).for_each(|(log, weight)| *log += log_of(*weight));
            }
            let best = likeliest(if greatest(&logs).is_finite() { &logs } else { &state.beliefs[states] });
            assignment[variable] = best as u32;
            let cavities = &mut state.cavities[wiring.places(variable)];
            cavities.iter_mut().enumerate().for_each(|(at, weight)| *weight = f64::from(at % logs.len() == best));
            let neighbours = wiring.neighbours(variable).map(|other| other as usize);
            waiting.extend(neighbours.filter(|&other| !std::mem::replace(&mut is_seen[other], true)));
        }
    }
    assignment
}
