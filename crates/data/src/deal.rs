//! Dealing rows to the sides of a split, so that rows with one key stay together and each side gets its share of each class.
//!
//! A hash of the key does that well for a large class. For a small table, for a few large groups and for rare classes it
//! does not, so there the keys are listed, and each goes to the side that most lacks its class.

use std::cmp::Reverse;

use foldhash::{HashMap, HashMapExt};
use paceline_job::Result;
use paceline_runtime::Worker;
use paceline_runtime::random::{Stream, threshold};

/// The most pairs of a key and a class that are listed.
const MOST_LISTED: usize = 200_000;

/// The sides and their shares.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sides {
    /// Side 0 gets this share, and side 1 the rest.
    Holdout(f64),
    /// So many of one size.
    Folds(usize),
}

/// This rank's rows.
#[derive(Clone, Copy)]
pub(crate) struct Deck<'a> {
    pub keys: &'a [u64],
    /// Each row's class; empty if the target is a number.
    pub classes: &'a [u16],
    /// The rows of each class on all ranks.
    pub class_rows: &'a [u64],
}

impl Sides {
    fn shares(self) -> Vec<f64> {
        match self {
            Self::Holdout(share) => vec![share, 1.0 - share],
            Self::Folds(count) => vec![1.0 / count as f64; count],
        }
    }

    /// Each key's side by its hash alone.
    pub fn hashing(self, seed: u64) -> impl Fn(u64) -> u8 {
        let stream = Stream::new(seed, 0, "holdout");
        move |key| match self {
            Self::Holdout(share) => u8::from(stream.bits(key) >= threshold(share)),
            Self::Folds(count) => stream.below(key, count as u64) as u8,
        }
    }
}

impl Deck<'_> {
    /// Each row's side.
    pub fn deal(self, sides: Sides, seed: u64, worker: &Worker) -> Result<Vec<u8>> {
        let listed = match self.list(|_| true, worker)? {
            Some(all) => all,
            None => {
                let is_rare = self.rare_classes();
                self.list(|class| is_rare[class], worker)?.unwrap_or_default()
            }
        };
        let (dealt, hashed) = (self.deal_listed(&listed, &sides.shares(), seed), sides.hashing(seed));
        Ok(self.keys.iter().map(|key| dealt.get(key).copied().unwrap_or_else(|| hashed(*key))).collect())
    }

    /// The rarest classes that can be listed together.
    fn rare_classes(self) -> Vec<bool> {
        let mut order: Vec<usize> = (0..self.class_rows.len()).collect();
        order.sort_by_key(|&class| self.class_rows[class]);
        let (mut is_rare, mut total) = (vec![false; order.len()], 0);
        for class in order {
            total += self.class_rows[class];
            is_rare[class] = total <= MOST_LISTED as u64;
        }
        is_rare
    }

    /// The key, class and rows of each pair of the wanted classes on all ranks, in order; or nothing if they are too many.
    fn list(self, is_wanted: impl Fn(usize) -> bool, worker: &Worker) -> Result<Option<Vec<[u64; 3]>>> {
        let mut counts = HashMap::<(u64, usize), u64>::new();
        for (row, &key) in self.keys.iter().enumerate() {
            let class = self.classes.get(row).map_or(0, |&class| usize::from(class));
            if is_wanted(class) {
                *counts.entry((key, class)).or_default() += 1;
            }
            if counts.len() > MOST_LISTED {
                break;
            }
        }
        if worker.all_gather(&[u8::from(counts.len() > MOST_LISTED)])?.concat().contains(&1) {
            return Ok(None);
        }
        let local: Vec<[u64; 3]> = counts.into_iter().map(|((key, class), rows)| [key, class as u64, rows]).collect();
        let mut all = worker.all_gather(&local)?.concat();
        all.sort_unstable();
        let merged = all
            .chunk_by(|a, b| a[..2] == b[..2])
            .map(|same| [same[0][0], same[0][1], same.iter().map(|pair| pair[2]).sum()]);
        Ok(Some(merged.collect::<Vec<_>>()).filter(|all| all.len() <= MOST_LISTED))
    }

    /// Rare classes go first, and large groups before small ones, which can then even out what is left.
    fn deal_listed(self, listed: &[[u64; 3]], shares: &[f64], seed: u64) -> HashMap<u64, u8> {
        let stream = Stream::new(seed, 0, "deal");
        let rarest = |unit: &[[u64; 3]]| {
            unit.iter().map(|pair| (self.class_rows[pair[1] as usize], pair[1])).min().unwrap_or_default()
        };
        let size = |unit: &[[u64; 3]]| unit.iter().map(|pair| pair[2]).sum::<u64>();
        let mut units: Vec<&[[u64; 3]]> = listed.chunk_by(|a, b| a[0] == b[0]).collect();
        units.sort_by_cached_key(|unit| (rarest(unit), Reverse(size(unit).ilog2()), stream.bits(unit[0][0])));

        // The rows of each class on each side, and after them the rows of all classes.
        let all = self.class_rows.len();
        let (mut held, mut dealt) = (vec![vec![0.0; shares.len()]; all + 1], HashMap::with_capacity(units.len()));
        for unit in units {
            let class = rarest(unit).1 as usize;
            let of_class = unit.iter().find(|pair| pair[1] as usize == class).map_or(0, |pair| pair[2]);
            let totals = [(class, of_class), (all, size(unit))]
                .map(|(class, more)| (class, held[class].iter().sum::<f64>() + more as f64));
            let lack = |side: usize| totals.map(|(class, total)| shares[side] * total - held[class][side]);
            let side = (1..shares.len()).fold(0, |best, side| if lack(side) > lack(best) { side } else { best });
            unit.iter().for_each(|&[_, class, rows]| held[class as usize][side] += rows as f64);
            held[all][side] += size(unit) as f64;
            dealt.insert(unit[0][0], side as u8);
        }
        // Of a few large groups, none may have been small enough for a holdout. It gets the smallest.
        if held[all][0] == 0.0
            && let Some(unit) = listed.chunk_by(|a, b| a[0] == b[0]).min_by_key(|unit| size(unit))
        {
            dealt.insert(unit[0][0], 0);
        }
        dealt
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::mix;

    use super::*;

    #[test]
    fn every_side_gets_its_share_of_every_class_and_keys_stay_whole() {
        for (rows, copies) in [(1000, 1), (3000, 3), (2 * MOST_LISTED, 1)] {
            let keys: Vec<u64> = (0..rows).map(|row| mix((row / copies) as u64)).collect();
            let classes: Vec<u16> = (0..rows).map(|row| u16::from(row < 30 * copies)).collect();
            let deck =
                Deck { keys: &keys, classes: &classes, class_rows: &[(rows - 30 * copies) as u64, 30 * copies as u64] };
            for sides in [Sides::Folds(5), Sides::Holdout(0.2)] {
                let dealt = deck.deal(sides, 7, &Worker::alone()).unwrap();
                assert!(dealt.chunks(copies).all(|same| same.iter().all(|&side| side == same[0])));
                for (side, share) in sides.shares().into_iter().enumerate() {
                    let count = |rows: &[u8]| rows.iter().filter(|&&dealt| usize::from(dealt) == side).count() as f64;
                    assert_eq!(count(&dealt[..30 * copies]), (share * (30 * copies) as f64).round());
                    assert!((count(&dealt) / rows as f64 - share).abs() < 0.005);
                }
            }
        }
    }
}
