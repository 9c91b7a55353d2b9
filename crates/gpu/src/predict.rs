//! Predicting with trees on a card.

use std::sync::Mutex;

use paceline_learn::ensemble::predict::{Flat, FlatNode, Predictor};

use crate::gpu::lock;
use crate::transfer::Mirror;
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Result, sources};

/// An ensemble's trees on a card.
pub struct GpuPredictor {
    gpu: Gpu,
    kernel: Kernel,
    roots: Buffer<u32>,
    nodes: Buffer<FlatNode>,
    values: Buffer<f64>,
    sets: Buffer<u32>,
    slots: Buffer<[u32; 2]>,
    /// The features that any tree asks about. Only they are copied.
    used: Vec<usize>,
    /// Room for a batch, for each thread that has predicted at one time, so that they fill theirs side by side.
    idle: Mutex<Vec<Mirror<f64>>>,
}

impl GpuPredictor {
    /// Copies the trees to the card.
    pub fn new(gpu: &Gpu, flat: &Flat) -> Result<Self> {
        let arrays = flat.arrays();
        gpu.require(size_of_val(arrays.nodes) as u64 + size_of_val(arrays.values) as u64, "the model")?;
        let mut used: Vec<usize> = arrays.slots.iter().map(|&(feature, _)| feature).collect();
        used.sort_unstable();
        used.dedup();
        let slots = arrays
            .slots
            .iter()
            .map(|&(feature, keying)| [used.partition_point(|&f| f < feature) as u32, keying as u32]);
        Ok(Self {
            gpu: gpu.clone(),
            kernel: gpu.module(&sources::PREDICT)?.kernel("predict")?,
            roots: gpu.upload(&arrays.trees.iter().map(|flat_tree| flat_tree.root).collect::<Vec<_>>())?,
            nodes: gpu.upload(arrays.nodes)?,
            values: gpu.upload(arrays.values)?,
            sets: gpu.upload(arrays.sets)?,
            slots: gpu.upload(&slots.collect::<Vec<_>>())?,
            used,
            idle: Mutex::default(),
        })
    }
}

impl Predictor for GpuPredictor {
    fn add_scores(&self, features: &[Vec<f64>], scores: &mut [Vec<f64>]) -> paceline_learn::Result<()> {
        let (rows, outputs) = (scores[0].len(), scores.len());
        if rows == 0 {
            return Ok(());
        }
        let (len, idle) = ((outputs + self.used.len()) * rows, lock(&self.idle).pop());
        let mut room = idle.map_or_else(|| Mirror::new(&self.gpu, len), Ok)?;
        room.send(len, |host| {
            let columns = scores.iter().chain(self.used.iter().map(|&feature| &features[feature]));
            host.chunks_exact_mut(rows).zip(columns).for_each(|(host, column)| host.copy_from_slice(column));
        })?;
        let threads = self.gpu.shapes().predict_threads;
        let shape =
            Launch { grid: (rows.div_ceil(32) as u32, outputs as u32), block: threads, shared_bytes: 8 * threads };
        let sizes = [rows as u32, (self.roots.len() / outputs) as u32];
        let model = [self.roots.arg(), self.nodes.arg(), self.values.arg(), self.sets.arg(), self.slots.arg()];
        let batch = [room.card.at(outputs * rows), room.card.arg()];
        self.kernel.launch(shape, &[&sizes.each_ref().map(Arg::value)[..], &model, &batch].concat())?;
        scores
            .iter_mut()
            .zip(room.fetch(0..outputs * rows)?.chunks_exact(rows))
            .for_each(|(column, found)| column.copy_from_slice(found));
        lock(&self.idle).push(room);
        Ok(())
    }
}
