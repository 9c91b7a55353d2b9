//! Dividing a graph: among ranks, and into stages whose nodes are not neighbours.

use std::ops::Range;

/// Each rank's consecutive variables, with about the same number of messages each.
pub(crate) struct Partition(Vec<u32>);

impl Partition {
    pub fn new(degrees: &[u32], ranks: usize) -> Self {
        let total: u64 = degrees.iter().map(|&degree| u64::from(degree) + 1).sum();
        let (mut ends, mut so_far) = (vec![0], 0);
        for (variable, &degree) in degrees.iter().enumerate() {
            so_far += u64::from(degree) + 1;
            while ends.len() < ranks && so_far * ranks as u64 >= total * ends.len() as u64 {
                ends.push(variable as u32 + 1);
            }
        }
        ends.resize(ranks + 1, degrees.len() as u32);
        Self(ends)
    }

    pub fn share(&self, rank: usize) -> Range<u32> {
        self.0[rank]..self.0[rank + 1]
    }

    pub fn owner(&self, variable: u32) -> usize {
        self.0.partition_point(|&start| start <= variable) - 1
    }
}

/// What one rank exchanges with one other after one stage. The two list the messages in the same order.
#[derive(Debug, Clone, Default)]
pub struct Border {
    /// The messages that leave.
    pub sent: Vec<u32>,
    /// The messages that arrive.
    pub received: Vec<u32>,
}

/// Items sorted by group, keeping their order within each.
pub(crate) struct Groups {
    pub starts: Vec<u32>,
    pub items: Vec<u32>,
}

impl Groups {
    /// From pairs of a group and an item.
    pub fn new(groups: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0u32; groups + 2];
        pairs.clone().for_each(|(group, _)| starts[group as usize + 2] += 1);
        (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut items = vec![0; starts[groups + 1] as usize];
        pairs.for_each(|(group, item)| {
            let next = &mut starts[group as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    #[inline]
    pub fn range(&self, group: usize) -> Range<usize> {
        self.starts[group] as usize..self.starts[group + 1] as usize
    }

    #[inline]
    pub fn of(&self, group: usize) -> &[u32] {
        &self.items[self.range(group)]
    }
}

/// Gives each variable in turn the least colour that no earlier neighbour has. Returns the colours and their number.
pub(crate) fn colour<I: Iterator<Item = u32>>(variables: usize, neighbours: impl Fn(usize) -> I) -> (Vec<u32>, usize) {
    let (mut colours, mut last_taken_near) = (vec![0u32; variables], vec![usize::MAX]);
    for variable in 0..variables {
        for earlier in neighbours(variable).filter(|&other| (other as usize) < variable) {
            last_taken_near[colours[earlier as usize] as usize] = variable;
        }
        let free = last_taken_near.iter().position(|&near| near != variable).unwrap_or(last_taken_near.len());
        if free == last_taken_near.len() {
            last_taken_near.push(usize::MAX);
        }
        colours[variable] = free as u32;
    }
    (colours, last_taken_near.len())
}
