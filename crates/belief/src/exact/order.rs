//! Finding an order of elimination that keeps the tables small.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use paceline_runtime::random::Stream;

/// An order, with the neighbours that each variable has left when its turn comes.
#[derive(Clone, Default)]
pub struct Order {
    pub variables: Vec<u32>,
    pub separators: Vec<Vec<u32>>,
    /// The entries of all cliques, which is about the work.
    pub work: f64,
    /// The entries of all separators, which are kept, and of the largest.
    pub kept: f64,
    pub largest: f64,
}

impl Order {
    /// The bytes of its tables.
    pub fn bytes(&self) -> f64 {
        8.0 * (self.kept + self.largest)
    }

    fn count(&mut self, separator_size: f64, states: u32) {
        self.work += separator_size * f64::from(states);
        (self.kept, self.largest) = (self.kept + separator_size, self.largest.max(separator_size));
    }

    /// The same order once a variable is fixed.
    pub fn without(&self, fixed: u32, states: &[u32]) -> Self {
        let mut order = Self::default();
        for (&variable, separator) in self.variables.iter().zip(&self.separators).filter(|pair| *pair.0 != fixed) {
            let separator: Vec<u32> = separator.iter().copied().filter(|&member| member != fixed).collect();
            order.count(entries(&separator, states), states[variable as usize]);
            order.variables.push(variable);
            order.separators.push(separator);
        }
        order
    }
}

/// The entries of a table over these variables. Whole numbers make it the same in any order.
pub fn entries<'a>(scope: impl IntoIterator<Item = &'a u32>, states: &[u32]) -> f64 {
    scope.into_iter().fold(1u128, |size, &member| size.saturating_mul(states[member as usize].into())) as f64
}

/// What an order may cost.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub work: f64,
    pub entries: f64,
    /// The steps that the search itself may take.
    pub effort: f64,
}

/// A graph from which variables are being eliminated.
#[derive(Clone)]
struct Remaining<'a> {
    states: &'a [u32],
    neighbours: Vec<HashSet<u32>>,
}

impl<'a> Remaining<'a> {
    fn new(states: &'a [u32], scopes: &[Vec<u32>]) -> Self {
        let mut neighbours = vec![HashSet::default(); states.len()];
        for scope in scopes {
            for &member in scope {
                neighbours[member as usize].extend(scope.iter().filter(|&&other| other != member));
            }
        }
        Self { states, neighbours }
    }

    /// The entries of a variable's separator. Every variable has two states or more, so a hub needs no counting.
    fn size(&self, variable: u32) -> f64 {
        let near = &self.neighbours[variable as usize];
        if near.len() > 64 { f64::INFINITY } else { entries(near, self.states) }
    }

    /// The edges that eliminating a variable would add.
    fn fill(&self, variable: u32, mut each: impl FnMut(u32, u32)) {
        let near: Vec<u32> = self.neighbours[variable as usize].iter().copied().collect();
        for (index, &a) in near.iter().enumerate() {
            near[..index].iter().filter(|b| !self.neighbours[a as usize].contains(b)).for_each(|&b| each(a, b));
        }
    }

    /// Eliminates a variable unless that would break the bounds. Notes whose cost may have changed.
    fn eliminate(&mut self, variable: u32, order: &mut Order, bounds: Bounds, touched: &mut Vec<u32>) -> Option<()> {
        order.count(self.size(variable), self.states[variable as usize]);
        if order.work > bounds.work || order.kept + order.largest > bounds.entries {
            return None;
        }
        let mut added = Vec::new();
        self.fill(variable, |a, b| added.push((a as usize, b as usize)));
        let near: Vec<u32> = std::mem::take(&mut self.neighbours[variable as usize]).into_iter().collect();
        near.iter().for_each(|&other| _ = self.neighbours[other as usize].remove(&variable));
        added.iter().for_each(|&(a, b)| touched.extend(self.neighbours[a].intersection(&self.neighbours[b])));
        for (a, b) in added {
            self.neighbours[a].insert(b as u32);
            self.neighbours[b].insert(a as u32);
        }
        touched.extend(&near);
        order.variables.push(variable);
        order.separators.push(near);
        Some(())
    }

    /// Always the variable that adds the lightest edges. After the first attempt, the costs are shaken.
    fn greedy(mut self, free: &[u32], attempt: u64, bounds: Bounds, effort: &mut f64) -> Option<Order> {
        let noise = Stream::new(0, attempt, "elimination");
        let cost = |graph: &Self, variable: u32, effort: &mut f64| {
            let (size, mut fill) = (graph.size(variable), 0u64);
            if size > bounds.entries {
                return (u64::MAX, 0);
            }
            let weight =
                |member: u32| if attempt.is_multiple_of(2) { u64::from(graph.states[member as usize]) } else { 1 };
            graph.fill(variable, |a, b| fill += weight(a) * weight(b));
            *effort += 30.0 + graph.neighbours[variable as usize].len().pow(2) as f64;
            match attempt {
                0 | 1 => (fill, size as u64),
                _ => (fill.saturating_mul(64 + noise.below(variable.into(), 32)), noise.bits(variable.into())),
            }
        };
        let mut costs = vec![None; self.states.len()];
        free.iter().for_each(|&variable| costs[variable as usize] = Some(cost(&self, variable, effort)));
        let mut heap: BinaryHeap<_> =
            free.iter().map(|&variable| Reverse((costs[variable as usize], variable))).collect();
        let (mut order, mut touched) = (Order::default(), Vec::new());
        while let Some(Reverse((noted, variable))) = heap.pop() {
            if costs[variable as usize].take_if(|cost| Some(*cost) == noted).is_none() {
                continue;
            }
            self.eliminate(variable, &mut order, bounds, &mut touched)?;
            if *effort > 2.0 * bounds.effort {
                return None;
            }
            touched.sort_unstable();
            touched.dedup();
            for other in touched.drain(..) {
                let fresh = Some(cost(&self, other, effort));
                if std::mem::replace(&mut costs[other as usize], fresh) != fresh {
                    heap.push(Reverse((fresh, other)));
                }
            }
        }
        Some(order)
    }

    /// One front that crosses the graph from a far corner. On lattices, greed makes many fronts that meet in a wide one.
    fn sweep(&self, free: &[u32]) -> Vec<u32> {
        let (mut visits, mut sequence) = (vec![0u8; self.states.len()], Vec::new());
        for &start in free {
            let mut reached = vec![start];
            for pass in visits[start as usize] + 1..=3 {
                reached = vec![reached[reached.len() - 1]];
                visits[reached[0] as usize] = pass;
                let mut next = 0;
                while let Some(&variable) = reached.get(next) {
                    let (known, near) = (reached.len(), self.neighbours[variable as usize].iter());
                    reached.extend(near.filter(|&&other| std::mem::replace(&mut visits[other as usize], pass) != pass));
                    reached[known..].sort_unstable();
                    next += 1;
                }
                sequence.extend(reached.iter().filter(|_| pass == 3));
            }
        }
        sequence
    }

    fn follow(mut self, sequence: Vec<u32>, bounds: Bounds) -> Option<Order> {
        let mut order = Order::default();
        sequence.into_iter().try_for_each(|variable| self.eliminate(variable, &mut order, bounds, &mut Vec::new()))?;
        Some(order)
    }
}

/// The `free` variables as one front meets them, however wide it grows.
pub fn sweep(states: &[u32], free: &[u32], scopes: &[Vec<u32>]) -> Vec<u32> {
    Remaining::new(states, scopes).sweep(free)
}

/// The cheapest order found for the `free` variables within the bounds. The search takes a fraction of the time that the
/// elimination will, and counts steps instead of seconds so that its result is the same everywhere.
pub fn find(states: &[u32], free: &[u32], scopes: &[Vec<u32>], mut bounds: Bounds) -> Option<Order> {
    let graph = Remaining::new(states, scopes);
    let (mut best, mut effort) = (None::<Order>, 0.0);
    for attempt in 0..200 {
        let found = match attempt {
            1 => graph.clone().follow(graph.sweep(free), bounds),
            _ => graph.clone().greedy(free, attempt.max(1) - 1, bounds, &mut effort),
        };
        bounds.work = found.as_ref().map_or(bounds.work, |order| order.work);
        best = found.or(best);
        // The sweep is tried unless the first order is already cheap.
        let [usual, most] = if attempt == 0 { [f64::INFINITY; 2] } else { [4e7, bounds.effort] };
        if effort > best.as_ref().map_or(usual, |order| 0.3 * order.work).min(most) {
            break;
        }
    }
    best
}
