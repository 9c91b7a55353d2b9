//! The kernels for trees that grow on a sketch of the gradients.

use paceline_runtime::{grain, vectorised, widely_vectorised};
use rayon::prelude::*;

use super::Device;
use super::bits::{flags_to_bits, ones};
use crate::Result;
use crate::trees::device::Scored;
use crate::trees::fixed::{Magnitudes, Scale};
use crate::trees::sketch::{GradientSampling, Sketcher, Source};
use crate::trees::tree::Tree;
use crate::trees::words::{add_word, sum_words};

/// Rows are worked on this many at a time.
const ROWS: usize = 512;

/// Neighbouring rows are often in one leaf, and each add to a sum must wait for the one before. So a leaf has this many.
const COPIES: usize = 4;

/// The gradient and the hessian of each row.
fn pairs(floats: &[f32]) -> &[[f32; 2]] {
    floats.as_chunks().0
}

impl Device<'_> {
    fn block_rows(&self) -> usize {
        self.blocks.first().map_or(1, |block| block.rows.len())
    }

    fn begin_sketch(&mut self) {
        self.sketch.resize(2 * self.problem.rows.rows(), 0.0);
        self.is_sketched = true;
    }
}

impl Sketcher for Device<'_> {
    fn project(&mut self, direction: &[f32]) -> Result<Magnitudes> {
        self.begin_sketch();
        let (floats, least) = (&self.floats, grain(self.sketch.len() * direction.len() / 4).max(16));
        let chunks = self.sketch.par_chunks_mut(2 * ROWS).enumerate().with_min_len(least);
        let project = |(chunk, sketch): (usize, &mut [f32])| {
            widely_vectorised(
                #[inline(always)]
                || {
                    sketch.fill(0.0);
                    for (floats, &part) in floats.iter().zip(direction) {
                        let factors = [part, part * part];
                        for (sums, pair) in
                            sketch.as_chunks_mut::<2>().0.iter_mut().zip(pairs(&floats[2 * ROWS * chunk..]))
                        {
                            *sums = [sums[0] + factors[0] * pair[0], sums[1] + factors[1] * pair[1]];
                        }
                    }
                    measure(pairs(sketch))
                },
            )
        };
        Ok(chunks.map(project).reduce(Magnitudes::default, Magnitudes::merge))
    }

    fn gradient_mass(&mut self, source: Source, scale: Scale) -> Result<i64> {
        let all = pairs(if let Source::Output(output) = source { &self.floats[output] } else { &self.sketch });
        let mass = |pairs: &[[f32; 2]]| {
            widely_vectorised(
                #[inline(always)]
                || pairs.iter().fold(0, |sum: i64, pair| sum.wrapping_add(scale.quantise(pair[0].abs(), 1.0).gradient)),
            )
        };
        Ok(all.par_chunks(16 * ROWS).with_min_len(grain(all.len() / 2)).map(mass).sum())
    }

    fn sample_by_gradient(&mut self, source: Source, sampling: GradientSampling) -> Result<Magnitudes> {
        self.begin_sketch();
        let (problem, size) = (self.problem, self.block_rows());
        let source = if let Source::Output(output) = source { Some(pairs(&self.floats[output])) } else { None };
        let blocks = self.blocks.par_iter_mut().zip(self.sketch.par_chunks_mut(2 * size));
        let sampled = blocks.with_min_len(grain(2 * problem.rows.rows())).with_max_len(1).map(|(block, sketch)| {
            let (mut words, mut found) = (block.sampled.take().unwrap_or_default(), Magnitudes::default());
            words.clear();
            for (start, sketch) in block.rows.clone().step_by(ROWS).zip(sketch.as_chunks_mut::<2>().0.chunks_mut(ROWS))
            {
                let rows = start..start + sketch.len();
                let of_rows = source.map_or(&*sketch, |source| &source[rows.clone()]);
                let (numbers, mut weights) = (problem.rows.numbers.within(rows.clone()), [0.0; ROWS]);
                let taken = widely_vectorised(
                    #[inline(always)]
                    || {
                        let mut taken = [0; ROWS];
                        for (((pair, &number), weight), taken) in
                            of_rows.iter().zip(&numbers).zip(&mut weights).zip(&mut taken)
                        {
                            *weight = sampling.weight(number, pair[0]);
                            *taken = u8::from(*weight > 0.0);
                        }
                        taken
                    },
                );
                let trains = &problem.roles.trains[start / 64..rows.end.div_ceil(64)];
                words.extend(
                    taken.as_chunks().0.iter().zip(trains).map(|(taken, trains)| flags_to_bits(taken) & trains),
                );
                // Only the sampled rows' sketch is ever read.
                let (mut gradients, mut hessians, mut count) = ([0.0; ROWS], [0.0; ROWS], 0);
                for row in ones(&words[words.len() - trains.len()..]) {
                    sketch[row] =
                        source.map_or(sketch[row], |source| source[start + row]).map(|float| float * weights[row]);
                    ([gradients[count], hessians[count]], count) = (sketch[row], count + 1);
                }
                found = found.merge(vectorised(
                    #[inline(always)]
                    || Magnitudes::of(&gradients[..count], &hessians[..count]),
                ));
            }
            block.sampled = Some(words);
            found
        });
        Ok(sampled.reduce(Magnitudes::default, Magnitudes::merge))
    }

    fn leaf_sums(&mut self, tree: &Tree, outputs: &[(usize, Scale)]) -> Result<Vec<[i64; 2]>> {
        let (problem, leaves) = (self.problem, tree.leaves.len());
        // The rows that are not sampled count towards one more leaf.
        let empty = || (vec![[[0; 2]; COPIES]; outputs.len() * (leaves + 1)], Vec::new());
        let share = self.blocks.len().div_ceil(2 * rayon::current_num_threads());
        let blocks = self.blocks.par_iter_mut().with_min_len(share.max(grain(problem.rows.rows() * outputs.len())));
        let summed = blocks.fold(empty, |(mut sums, mut counted), block| {
            self.spaces.with(|room, _| block.find_leaves(problem, tree, room));
            let mut of_rows = &block.leaves;
            if let Some(sampled) = &block.sampled {
                counted.clone_from(of_rows);
                unsampled(sampled, of_rows.len(), |row| counted[row] = leaves as u32);
                of_rows = &counted;
            }
            for (&(output, scale), sums) in outputs.iter().zip(sums.chunks_mut(leaves + 1)) {
                add_by_leaf(&pairs(&self.floats[output])[block.rows.clone()], scale, of_rows, sums);
            }
            (sums, counted)
        });
        let mut totals = vec![[0; 2]; outputs.len() * leaves];
        for (sums, _) in summed.collect::<Vec<_>>() {
            let of_leaves = sums.chunks(leaves + 1).flat_map(|sums| &sums[..leaves]);
            totals.iter_mut().zip(of_leaves).for_each(|(total, copies)| add_word(total, &sum_words(copies)));
        }
        Ok(totals)
    }

    fn add_leaves(&mut self, values: &[(usize, &[f64])], scored: Scored) -> Result<()> {
        self.update_scores(values.last().map_or(0, |(output, _)| *output), &|block, _| {
            for &(output, values) in values {
                let (scores, leaves) = (&mut block.scores[output], &block.leaves);
                match (scored, &block.sampled) {
                    (Scored::All, _) => {
                        scores.iter_mut().zip(leaves).for_each(|(score, &leaf)| *score += values[leaf as usize])
                    }
                    (Scored::Unsampled, Some(sampled)) => {
                        unsampled(sampled, leaves.len(), |row| scores[row] += values[leaves[row] as usize]);
                    }
                    (Scored::Unsampled, None) => {}
                }
            }
        });
        Ok(())
    }
}

/// Calls `each` with those of a block's `rows` rows whose bit is clear.
fn unsampled(sampled: &[u64], rows: usize, each: impl FnMut(usize)) {
    let others: Vec<u64> = sampled.iter().map(|word| !word).collect();
    ones(&others).take_while(|&row| row < rows).for_each(each);
}

#[inline(always)]
fn measure(pairs: &[[f32; 2]]) -> Magnitudes {
    let (mut gradients, mut hessians) = ([0.0; ROWS], [0.0; ROWS]);
    for ((gradient, hessian), pair) in gradients.iter_mut().zip(&mut hessians).zip(pairs) {
        [*gradient, *hessian] = *pair;
    }
    Magnitudes::of(&gradients, &hessians)
}

fn add_by_leaf(pairs: &[[f32; 2]], scale: Scale, leaves: &[u32], sums: &mut [[[i64; 2]; COPIES]]) {
    vectorised(
        #[inline(always)]
        move || {
            let mut words = [[0; 2]; 64];
            for (pairs, leaves) in pairs.chunks(64).zip(leaves.chunks(64)) {
                scale.quantise_pairs(pairs, &mut words);
                let (groups, rest) = leaves.as_chunks::<COPIES>();
                for (leaves, words) in groups.iter().zip(words.as_chunks::<COPIES>().0) {
                    for copy in 0..COPIES {
                        add_word(&mut sums[leaves[copy] as usize][copy], &words[copy]);
                    }
                }
                for (&leaf, word) in rest.iter().zip(&words[COPIES * groups.len()..]) {
                    add_word(&mut sums[leaf as usize][0], word);
                }
            }
        },
    );
}
