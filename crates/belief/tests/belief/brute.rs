//! Small random models, solved by visiting every assignment.

use paceline_belief::{Evidence, FactorGraph, Finding, Graph};
use paceline_runtime::random::Stream;

pub struct Random(Stream, u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Stream::new(seed, 0, "tests"), 0)
    }

    pub fn uniform(&mut self) -> f64 {
        self.1 += 1;
        self.0.uniform(self.1)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.uniform() * bound as f64) as usize
    }
}

#[derive(Debug, Clone)]
pub struct Plain {
    pub states: Vec<usize>,
    pub factors: Vec<(Vec<u32>, Vec<f64>)>,
    pub evidence: Evidence,
}

pub struct Truth {
    pub marginals: Vec<f64>,
    pub z: f64,
    pub best: f64,
}

/// How the entries of tables are drawn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entries {
    Mild,
    /// 1 or 2, so that many assignments tie.
    Tied,
    /// Zeros, and a range of 1e24.
    Harsh,
}

impl Plain {
    /// A tree of factors, and `loops` more. With `pairwise` states, every variable has that many and every factor two variables.
    pub fn random(seed: u64, pairwise: Option<usize>, entries: Entries, loops: usize) -> Self {
        let random = &mut Random::new(seed);
        let count = if pairwise > Some(5) { 3 } else { 3 + random.below(5) };
        let states: Vec<usize> = (0..count).map(|_| pairwise.unwrap_or_else(|| 1 + random.below(4))).collect();
        let (mut scopes, mut joined): (Vec<Vec<u32>>, usize) =
            ((0..count as u32).map(|member| vec![member]).collect(), 1);
        while joined < count {
            let end = count.min(joined + 1 + if pairwise.is_some() { 0 } else { random.below(3) });
            let mut scope: Vec<u32> = (joined as u32..end as u32).collect();
            scope.insert(random.below(scope.len() + 1), random.below(joined) as u32);
            scopes.push(scope);
            joined = end;
        }
        for _ in 0..loops {
            let first = random.below(count);
            scopes.push(vec![first as u32, ((first + 1 + random.below(count - 1)) % count) as u32]);
        }
        let mut entry = || match entries {
            Entries::Mild => 0.1 + 3.0 * random.uniform().powi(2),
            Entries::Tied => 1.0 + random.below(2) as f64,
            Entries::Harsh if random.below(5) == 0 => 0.0,
            Entries::Harsh => 1e-24f64.powf(random.uniform().powi(3)),
        };
        let table = |scope: Vec<u32>| {
            let mut table: Vec<f64> =
                (0..scope.iter().map(|&member| states[member as usize]).product()).map(|_| entry()).collect();
            table[0] += f64::from(table.iter().all(|&value| value == 0.0));
            (scope, table)
        };
        let factors = scopes.into_iter().map(table).collect();
        let (hard, soft) = (random.below(count), random.below(count));
        let mut evidence = vec![(hard as u32, Finding::State(random.below(states[hard]) as u32))];
        evidence
            .push((soft as u32, Finding::Weights((0..states[soft]).map(|_| 0.5 + 4.0 * random.uniform()).collect())));
        evidence.truncate(random.below(3));
        Self { states, factors, evidence }
    }

    pub fn graph(&self) -> Graph {
        let mut graph = FactorGraph::new(&self.states).unwrap();
        self.factors.iter().for_each(|(scope, table)| graph.add(scope, table).unwrap());
        graph.into()
    }

    pub fn weight(&self, assignment: &[u32]) -> f64 {
        let index = |scope: &[u32]| {
            scope.iter().fold(0, |at, &member| at * self.states[member as usize] + assignment[member as usize] as usize)
        };
        let findings = self.evidence.iter().map(|(variable, finding)| match finding {
            Finding::State(state) => f64::from(*state == assignment[*variable as usize]),
            Finding::Weights(weights) => weights[assignment[*variable as usize] as usize],
        });
        self.factors.iter().map(|(scope, table)| table[index(scope)]).chain(findings).product()
    }

    pub fn truth(&self) -> Truth {
        let mut sums: Vec<Vec<f64>> = self.states.iter().map(|&count| vec![0.0; count]).collect();
        let (mut z, mut best) = (0.0, 0.0f64);
        for mut number in 0..self.states.iter().product::<usize>() {
            let digit = |&count: &usize| {
                let state = number % count;
                number /= count;
                state as u32
            };
            let assignment: Vec<u32> = self.states.iter().map(digit).collect();
            let weight = self.weight(&assignment);
            (z, best) = (z + weight, best.max(weight));
            sums.iter_mut().zip(&assignment).for_each(|(sums, &state)| sums[state as usize] += weight);
        }
        Truth { marginals: sums.concat().into_iter().map(|sum| sum / z).collect(), z, best }
    }
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert!(a.len() == b.len() && a.iter().chain(b).all(|value| value.is_finite()), "{a:?} and {b:?}");
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}
