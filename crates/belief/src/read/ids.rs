//! The names of a graph's nodes. While files are read a node is a *key*: its own number, or that of its name.

use foldhash::HashMap;

use super::rows::whole;
use crate::VariableNames;

/// Marks a key that numbers a name.
const NAMED: u32 = 1 << 31;

/// Distinct words, numbered as they come.
#[derive(Default)]
pub struct Words(HashMap<Box<str>, u32>);

impl Words {
    pub fn number(&mut self, word: &str) -> u32 {
        self.0.get(word).copied().unwrap_or_else(|| {
            self.0.insert(word.into(), self.0.len() as u32);
            self.0.len() as u32 - 1
        })
    }

    /// A node's key.
    #[inline]
    pub fn key(&mut self, cell: &str) -> Result<u32, String> {
        match whole(cell) {
            Some(number) if number < NAMED.into() => Ok(number as u32),
            _ if cell.is_empty() => Err("a node's name is empty".into()),
            _ => Ok(NAMED | self.number(cell)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In order of their numbers.
    pub fn into_list(self) -> Vec<String> {
        let mut list = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(word, number)| list[number as usize] = word.replace("\"\"", "\""));
        list
    }

    /// Takes in the words of a piece of a file, and renumbers the keys that were made with them.
    pub fn merge(&mut self, piece: Self, keys: &mut [u32]) {
        if !piece.is_empty() {
            let mut numbers = vec![0; piece.0.len()];
            piece.0.iter().for_each(|(word, &number)| numbers[number as usize] = self.number(word));
            keys.iter_mut()
                .filter(|key| **key >= NAMED)
                .for_each(|key| *key = NAMED | numbers[(*key - NAMED) as usize]);
        }
    }

    /// Turns all keys into consecutive nodes: numbers in order, and then names in order. Returns the nodes' names and count.
    pub fn into_nodes(self, lists: &mut [&mut [u32]]) -> (VariableNames, usize) {
        let numbers = || lists.iter().flat_map(|list| list.iter().copied()).filter(|&key| key < NAMED);
        let mut present = vec![0u64; numbers().max().map_or(0, |most| most as usize / 64 + 1)];
        let is_dense = present.len() <= 1024 + lists.iter().map(|list| list.len()).sum::<usize>();
        let mut sorted: Vec<u32> = Vec::new();
        // The nodes before each word of `present`, which makes a lookup two reads of arrays that fit in the cache.
        let mut before = Vec::new();
        if is_dense {
            numbers().for_each(|key| present[key as usize / 64] |= 1 << (key % 64));
            for (index, &word) in present.iter().enumerate() {
                before.push(sorted.len() as u32);
                sorted.extend((0..64).filter(|bit| word >> bit & 1 == 1).map(|bit| 64 * index as u32 + bit));
            }
        } else {
            sorted.extend(numbers());
            sorted.sort_unstable();
            sorted.dedup();
        }
        let mut words: Vec<(String, usize)> = self.into_list().into_iter().zip(0..).collect();
        words.sort_by_cached_key(|(word, _)| in_order(word));
        let mut places = vec![0; words.len()];
        words.iter().zip(sorted.len() as u32..).for_each(|((_, number), place)| places[*number] = place);
        for key in lists.iter_mut().flat_map(|list| list.iter_mut()) {
            *key = match *key as usize / 64 {
                _ if *key >= NAMED => places[(*key - NAMED) as usize],
                index if is_dense => before[index] + (present[index] & !(u64::MAX << (*key % 64))).count_ones(),
                _ => sorted.partition_point(|other| other < key) as u32,
            };
        }
        let count = sorted.len() + words.len();
        let names = match sorted[..] {
            _ if !words.is_empty() => VariableNames::Words(
                sorted.iter().map(u32::to_string).chain(words.into_iter().map(|(word, _)| word)).collect(),
            ),
            [first, .., last] if (last - first) as usize + 1 == count => VariableNames::From(first),
            _ => VariableNames::Numbers(sorted),
        };
        (names, count)
    }
}

/// Sorts whole numbers by value, before all other words.
pub fn in_order(word: &str) -> (i128, String) {
    (word.parse().unwrap_or(i128::MAX), word.to_owned())
}
