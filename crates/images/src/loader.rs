//! One rank's batches of one epoch, made ahead of their use.

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use paceline_runtime::random::Stream;

use crate::resize::resize;
use crate::{Augment, Dataset, Result};

/// The order of an epoch's images.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The data set's own.
    Stored,
    /// A new one for each seed and epoch.
    Shuffled,
}

/// One pass over a data set, in which each image comes once, to one rank.
#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    /// With `number`, it fixes the order and the crops.
    pub seed: u64,
    /// Which epoch this is.
    pub number: u64,
    /// Whether it is shuffled.
    pub order: Order,
    /// How images are cropped.
    pub augment: Augment,
    /// The side of the square pictures that it gives.
    pub size: NonZeroUsize,
    /// The most images in a step, over all ranks. Steps differ by at most one image, so the last is never a tiny one.
    pub batch: NonZeroUsize,
    /// Whose share of each step to give, below `ranks`. It is empty if the step has too few images.
    pub rank: usize,
    /// How many share each step.
    pub ranks: NonZeroUsize,
}

/// One rank's share of a step.
#[derive(Debug, PartialEq, Eq)]
pub struct Batch {
    /// The images' indices in the data set.
    pub images: Vec<usize>,
    /// Red, green and blue bytes, by image, row and column.
    pub pixels: Vec<u8>,
    /// The images of all ranks in this step.
    pub step_images: usize,
}

/// The `index`th of `parts` nearly equal parts.
fn part(whole: Range<usize>, index: usize, parts: usize) -> Range<usize> {
    let edge = |index: usize| whole.start + (whole.len() as u128 * index as u128 / parts as u128) as usize;
    edge(index)..edge(index + 1)
}

impl Epoch {
    fn steps(&self, images: usize) -> usize {
        images.div_ceil(self.batch.get())
    }

    fn sequence(&self, images: usize) -> Arc<[usize]> {
        let mut sequence: Vec<usize> = (0..images).collect();
        if self.order == Order::Shuffled {
            let random = Stream::new(self.seed, self.number, "image order");
            (1..images).rev().for_each(|last| sequence.swap(last, random.below(last as u64, last as u64 + 1) as usize));
        }
        sequence.into()
    }

    fn make(&self, dataset: &Dataset, sequence: &[usize], step: usize) -> Result<Batch> {
        let all = part(0..sequence.len(), step, self.steps(sequence.len()));
        let images = sequence[part(all.clone(), self.rank, self.ranks.get())].to_vec();
        let (size, random) = (self.size.get(), Stream::new(self.seed, self.number, "image crop"));
        let mut pixels = vec![0; images.len() * 3 * size * size];
        for (&image, out) in images.iter().zip(pixels.chunks_exact_mut(3 * size * size)) {
            let picture = dataset.picture(image, self.augment.side_for(size))?;
            resize(&picture, self.augment.crop(picture.width, picture.height, random.branch(image as u64)), size, out);
        }
        Ok(Batch { images, pixels, step_images: all.len() })
    }
}

/// The batches in order. Of n threads, each makes every nth batch and is at most two ahead. Dropping it ends them.
pub struct Batches {
    lanes: Vec<Receiver<Result<Batch>>>,
    threads: Vec<JoinHandle<()>>,
    steps: Range<usize>,
}

impl Batches {
    /// Fails only if a thread cannot be started.
    pub fn start(dataset: &Arc<Dataset>, epoch: Epoch, threads: NonZeroUsize) -> io::Result<Self> {
        assert!(epoch.rank < epoch.ranks.get());
        let (sequence, steps) = (epoch.sequence(dataset.count()), epoch.steps(dataset.count()));
        let lanes = threads.get().min(steps);
        let mut batches = Self { lanes: Vec::new(), threads: Vec::new(), steps: 0..steps };
        for lane in 0..lanes {
            let (sender, receiver) = sync_channel(1);
            let (dataset, sequence) = (Arc::clone(dataset), Arc::clone(&sequence));
            let work = move || {
                for step in (lane..steps).step_by(lanes) {
                    if sender.send(epoch.make(&dataset, &sequence, step)).is_err() {
                        break;
                    }
                }
            };
            batches.lanes.push(receiver);
            batches.threads.push(std::thread::Builder::new().name(format!("paceline-images-{lane}")).spawn(work)?);
        }
        Ok(batches)
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.steps.next()?;
        Some(self.lanes[step % self.lanes.len()].recv().expect("a thread sends each of its batches"))
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.lanes.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
