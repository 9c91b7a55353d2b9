//! The kernels that partition a node's rows by a split: 64 rows at a time for a bitmap, and 8 for a list.

use crate::binning::Column;
use crate::trees::tree::Rule;

/// Leaves in `rows` those that go left and writes the others to `right`; returns how many went left.
/// The bitmaps begin at row `start` of the column.
pub fn partition_bitmap(column: &Column, start: usize, rule: &Rule, rows: &mut [u64], right: &mut [u64]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if paceline_runtime::has_avx2() {
        // SAFETY: the processor has just been found to have the features.
        if let Some(count) = unsafe { avx2::partition_bitmap(column, start, rule, rows, right) } {
            return count;
        }
    }
    partition_plainly(column, start, rule, rows, right)
}

fn partition_plainly(column: &Column, start: usize, rule: &Rule, rows: &mut [u64], right: &mut [u64]) -> usize {
    // Comparing into bytes vectorises everywhere.
    fn mask<B: Copy>(bins: &[B; 64], goes_left: impl Fn(B) -> bool) -> u64 {
        super::bits::flags_to_bits(&bins.map(|bin| u8::from(goes_left(bin))))
    }
    match (column, rule) {
        (Column::Narrow(bins), &Rule::Range { first, last }) => {
            let (first, span) = (first as u8, (last - first) as u8);
            apply(&bins[start..], rows, right, |bins| mask(bins, |bin| bin.wrapping_sub(first) <= span))
        }
        (Column::Narrow(bins), _) => {
            apply(&bins[start..], rows, right, |bins| mask(bins, |b| rule.goes_left(b.into())))
        }
        (Column::Wide(bins), _) => apply(&bins[start..], rows, right, |bins| mask(bins, |bin| rule.goes_left(bin))),
        (Column::Sparse(_), _) => unreachable!("the partitioner makes a sparse column dense"),
    }
}

#[inline(always)]
fn apply<B>(bins: &[B], rows: &mut [u64], right: &mut [u64], mask: impl Fn(&[B; 64]) -> u64) -> usize {
    let mut count = 0;
    for ((rows, right), bins) in rows.iter_mut().zip(right).zip(bins.as_chunks::<64>().0) {
        paceline_runtime::prefetch(bins.as_ptr().wrapping_add(1024));
        let mask = mask(bins);
        (*rows, *right) = (*rows & mask, *rows & !mask);
        count += rows.count_ones() as usize;
    }
    count
}

/// Moves the rows that go left to the front, keeping both sides in order, and returns their number. `room` holds as many
/// rows as the list.
#[inline(always)]
pub fn partition_list<B: Copy>(list: &mut [u16], bins: &[B], room: &mut [u16], goes_left: impl Fn(B) -> bool) -> usize {
    let goes_left = |row: u16| goes_left(bins[usize::from(row)]);
    #[allow(unused_mut)]
    let (mut done, mut lefts) = (0, 0);
    #[cfg(target_arch = "x86_64")]
    if list.len() >= 8 && paceline_runtime::has_avx2() {
        // SAFETY: the processor has just been found to have the features.
        (done, lefts) = unsafe { avx2::partition_eights(list, room, goes_left) };
    }
    for index in done..list.len() {
        let row = list[index];
        (list[lefts], room[index - lefts]) = (row, row);
        lefts += usize::from(goes_left(row));
    }
    let rights = list.len() - lefts;
    list[lefts..].copy_from_slice(&room[..rights]);
    lefts
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    use super::{Column, Rule, apply};
    use crate::trees::cpu::bits::PLACES;

    /// Sets of more than this many groups of 256 bins are quicker to look up one row at a time.
    const MOST_GROUPS: usize = 8;

    #[target_feature(enable = "avx2,popcnt")]
    pub fn partition_bitmap(
        column: &Column,
        start: usize,
        rule: &Rule,
        rows: &mut [u64],
        right: &mut [u64],
    ) -> Option<usize> {
        let bits = |[low, high]: [__m256i; 2]| {
            u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32
        };
        // Packing works within halves of a register, so the quarters are put back in order.
        let in_order = |packed| _mm256_permute4x64_epi64::<0b11_01_10_00>(packed);
        Some(match (column, rule) {
            (Column::Narrow(bins), &Rule::Range { first, last }) => {
                let (first, span) = (_mm256_set1_epi8(first as i8), _mm256_set1_epi8((last - first) as i8));
                let within = |bins| {
                    let above = _mm256_sub_epi8(bins, first);
                    _mm256_cmpeq_epi8(_mm256_min_epu8(above, span), above)
                };
                apply(&bins[start..], rows, right, |bins| {
                    let [low, high]: [__m256i; 2] = cast(*bins);
                    bits([within(low), within(high)])
                })
            }
            (Column::Narrow(bins), Rule::Set(words)) => {
                let group = Group::new(words);
                apply(&bins[start..], rows, right, |bins| {
                    let [low, high]: [__m256i; 2] = cast(*bins);
                    bits([group.holds(low), group.holds(high)])
                })
            }
            (Column::Wide(bins), &Rule::Range { first, last }) => {
                let (first, span) = (_mm256_set1_epi16(first as i16), _mm256_set1_epi16((last - first) as i16));
                let within = |bins| {
                    let above = _mm256_sub_epi16(bins, first);
                    _mm256_cmpeq_epi16(_mm256_min_epu16(above, span), above)
                };
                let both = |a, b| in_order(_mm256_packs_epi16(within(a), within(b)));
                apply(&bins[start..], rows, right, |bins| {
                    let [a, b, c, d]: [__m256i; 4] = cast(*bins);
                    bits([both(a, b), both(c, d)])
                })
            }
            (Column::Wide(bins), Rule::Set(words)) if words.len() <= 8 * MOST_GROUPS => {
                let groups: Vec<Group> = words.chunks_exact(8).map(|words| Group::new(words)).collect();
                let both = |a, b| {
                    let byte = _mm256_set1_epi16(0xff);
                    let low = _mm256_packus_epi16(_mm256_and_si256(a, byte), _mm256_and_si256(b, byte));
                    let high = _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
                    let mut held = _mm256_setzero_si256();
                    for (index, group) in groups.iter().enumerate() {
                        let here = _mm256_cmpeq_epi8(high, _mm256_set1_epi8(index as i8));
                        held = _mm256_or_si256(held, _mm256_and_si256(here, group.holds(low)));
                    }
                    in_order(held)
                };
                apply(&bins[start..], rows, right, |bins| {
                    let [a, b, c, d]: [__m256i; 4] = cast(*bins);
                    bits([both(a, b), both(c, d)])
                })
            }
            (Column::Wide(_), Rule::Set(_)) | (Column::Sparse(_), _) => return None,
        })
    }

    /// Partitions whole groups of eight rows, the left ones in place and the right ones into `room`. Returns how many rows
    /// that was, and how many went left.
    #[target_feature(enable = "avx2,popcnt")]
    pub fn partition_eights(list: &mut [u16], room: &mut [u16], goes_left: impl Fn(u16) -> bool) -> (usize, usize) {
        let chosen = |rows: [u16; 8], bits: u8| -> [u16; 8] {
            let places = _mm_mullo_epi16(cast(PLACES[usize::from(bits)]), _mm_set1_epi16(0x0202));
            cast(_mm_shuffle_epi8(cast(rows), _mm_add_epi16(places, _mm_set1_epi16(0x0100))))
        };
        let (mut done, mut lefts) = (0, 0);
        // A stretch's bins are fetched first, so that no store's address waits on a cache miss.
        let mut flags = [0u8; 64];
        while list.len() - done >= 8 {
            let groups = list[done..].as_chunks::<8>().0;
            let flags = &mut flags[..groups.len().min(64)];
            for (bits, rows) in flags.iter_mut().zip(groups) {
                *bits = rows.iter().rev().fold(0, |bits: u8, &row| bits.wrapping_add(bits) | u8::from(goes_left(row)));
            }
            for &bits in &*flags {
                let rows: [u16; 8] = list[done..done + 8].try_into().expect("eight rows");
                list[lefts..lefts + 8].copy_from_slice(&chosen(rows, bits));
                room[done - lefts..][..8].copy_from_slice(&chosen(rows, !bits));
                (done, lefts) = (done + 8, lefts + bits.count_ones() as usize);
            }
        }
        (done, lefts)
    }

    /// A set of 256 bins, as two tables of 16 bytes for the byte shuffle.
    struct Group([__m256i; 2]);

    impl Group {
        #[target_feature(enable = "avx2")]
        fn new(words: &[u32]) -> Self {
            let table =
                |at: usize| _mm256_broadcastsi128_si256(pod_read_unaligned(bytemuck::cast_slice(&words[at..at + 4])));
            Self([table(0), table(4)])
        }

        /// All ones in each byte whose bin is in the set.
        #[inline]
        #[target_feature(enable = "avx2")]
        fn holds(&self, bins: __m256i) -> __m256i {
            let place = _mm256_and_si256(_mm256_srli_epi16::<3>(bins), _mm256_set1_epi8(15));
            let byte =
                _mm256_blendv_epi8(_mm256_shuffle_epi8(self.0[0], place), _mm256_shuffle_epi8(self.0[1], place), bins);
            let powers = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
            let bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(bins, _mm256_set1_epi8(7)));
            _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit)
        }
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;

    #[test]
    fn a_list_of_any_length_is_divided_in_order() {
        let stream = Stream::new(0, 0, "test");
        let bins: Vec<u8> = (0..4000).map(|row| stream.below(row, 10) as u8).collect();
        for (len, most) in (0..40).chain([511, 512, 513, 1300]).zip((0..11).cycle()) {
            let mut list: Vec<u16> = (0..len).map(|index| 3 * index).collect();
            let (left, right): (Vec<u16>, Vec<u16>) = list.iter().partition(|&&row| bins[usize::from(row)] < most);
            let lefts = partition_list(&mut list, &bins, &mut vec![0; len.into()], |bin| bin < most);
            assert_eq!(list.split_at(lefts), (&*left, &*right));
        }
    }

    #[test]
    fn vector_and_plain_division_equal_the_rule_row_by_row() {
        for (seed, bins) in (0..60).zip([3, 256, 257, 700, 2048, 65_536].into_iter().cycle()) {
            let stream = Stream::new(seed, 0, "test");
            let draws = (0..1088).map(|row| stream.below(row, bins) as u16);
            let column = if bins <= 256 {
                Column::Narrow(draws.map(|b| b as u8).collect())
            } else {
                Column::Wide(draws.collect())
            };
            let set =
                Rule::Set((0..bins.next_multiple_of(256) / 32).map(|i| stream.branch(1).bits(i) as u32).collect());
            let last = 1 + stream.branch(2).below(0, bins - 1) as u16;
            for rule in [set, Rule::Range { first: 0, last }, Rule::Range { first: 1, last }] {
                let rows: Vec<u64> = (0..16).map(|i| stream.branch(3).bits(i)).collect();
                let goes_left = |word: usize| {
                    (0..64).map(|bit| u64::from(rule.goes_left(column.bin(64 + 64 * word + bit))) << bit).sum::<u64>()
                };
                for partition_bitmap in [partition_bitmap, partition_plainly] {
                    let (mut left, mut right) = (rows.clone(), vec![0; 16]);
                    let count = partition_bitmap(&column, 64, &rule, &mut left, &mut right);
                    assert!((0..16).all(|i| (left[i], right[i]) == (rows[i] & goes_left(i), rows[i] & !goes_left(i))));
                    assert_eq!(count as u32, left.iter().map(|word| word.count_ones()).sum());
                }
            }
        }
    }
}
