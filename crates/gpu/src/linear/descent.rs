//! Rows that stay on the card, and the fused pass over them. `descent.cu` describes their layout.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use paceline_learn::linear::{LoadedMatrix, Loss, Matrix, Sums, TILE};

use crate::{Arg, Buffer, Error, Gpu, Kernel, Launch, Pinned, Result, sources};

/// As `Rows` in `descent.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rows {
    values: u64,
    targets: u64,
    weights: u64,
    offsets: u64,
    codes: u64,
    start: u64,
    end: u64,
    numbers: u32,
    categories: u32,
    indicators: u32,
    team: u32,
    depth: u32,
    logistic: u32,
}

/// Each kernel, the depth that it holds in registers, and the slabs that it takes at a time.
const PASSES: [(&str, usize, usize); 5] =
    [("pass_2", 2, 4), ("pass_4", 4, 4), ("pass_8", 8, 2), ("pass_16", 16, 1), ("pass_long", usize::MAX, 1)];

/// The most of the host's tiles that wait on the card to be rearranged.
const PIECE_BYTES: usize = 128 << 20;

/// A [`Matrix`] on a card.
pub struct Slabs {
    rows: Rows,
    /// What `rows` points into.
    _columns: (Vec<Buffer<f64>>, Buffer<u32>),
    pass: Kernel,
    add_partials: Kernel,
    /// The largest launch.
    shape: Launch,
    /// The rows that a block takes at a time.
    block_rows: usize,
    coefficients: Buffer<f64>,
    partials: Buffer<f64>,
    sums: Buffer<f64>,
    /// The coefficients on their way out, and then the sums on their way back.
    mail: Pinned<f64>,
}

impl Slabs {
    pub fn upload(gpu: &Gpu, matrix: &Matrix) -> Result<Self> {
        let (shapes, numbers) = (gpu.shapes(), matrix.numbers);
        let threads = shapes.descent_threads as usize;
        if !threads.is_power_of_two() || !(32..=512).contains(&threads) {
            return Err(Error::failed("the descent pass", "its threads must be a power of two from 32 to 512"));
        }
        let team = numbers.div_ceil(shapes.descent_depth.clamp(1, 16) as usize).next_power_of_two().min(threads);
        let (depth, teams) = (numbers.div_ceil(team), threads / team);
        let (name, _, slabs) = PASSES[PASSES.partition_point(|pass| pass.1 < depth)];
        let most = (gpu.properties().multiprocessors * shapes.descent_blocks.max(1)) as usize;
        let blocks = most.min(matrix.rows.div_ceil(teams * slabs) + 1);

        let (len, count) = (matrix.rows.div_ceil(teams) * depth * threads, 3 + numbers + matrix.indicators);
        let piece_tiles = (PIECE_BYTES / (8 * TILE * numbers.max(1))).clamp(1, matrix.targets.len().max(1));
        let per_row = [Some(&matrix.targets), matrix.weights.as_ref(), matrix.offsets.as_ref()];
        let floats = len + (piece_tiles * numbers + per_row.iter().flatten().count() * matrix.targets.len()) * TILE;
        let bytes = 8 * (floats + (blocks + 2) * count) + size_of_val(matrix.codes.as_slice());
        gpu.require(bytes as u64, &format!("{} rows of {} features", matrix.rows, numbers + matrix.categories))?;

        let (values, codes) = (gpu.zeros(len)?, gpu.upload(matrix.codes.as_flattened())?);
        let (mut columns, mut addresses) = (Vec::new(), [0; 3]);
        for (address, column) in addresses.iter_mut().zip(per_row) {
            if let Some(column) = column {
                let buffer = gpu.upload(column.as_flattened())?;
                *address = buffer.address(0);
                columns.push(buffer);
            }
        }
        let [targets, weights, offsets] = addresses;
        let rows = Rows {
            values: values.address(0),
            targets,
            weights,
            offsets,
            codes: codes.address(0),
            start: 0,
            end: matrix.rows as u64,
            numbers: numbers as u32,
            categories: matrix.categories as u32,
            indicators: matrix.indicators as u32,
            team: team as u32,
            depth: depth as u32,
            logistic: 0,
        };
        let module = gpu.module(&sources::DESCENT)?;
        let (arrange, waiting) = (module.kernel("arrange")?, gpu.alloc(piece_tiles * numbers * TILE)?);
        for (first_tile, tiles) in (0u64..).step_by(piece_tiles).zip(matrix.values.chunks(piece_tiles * numbers.max(1)))
        {
            let (piece, threads) = (tiles.as_flattened(), Arg::value(&shapes.descent_threads));
            waiting.upload(0, piece)?;
            let len = piece.len();
            let arguments =
                [waiting.arg(), Arg::value(&first_tile), Arg::value(&len), Arg::value(&rows), threads, values.arg()];
            arrange.launch(gpu.elementwise(len), &arguments)?;
        }
        columns.push(values);
        Ok(Self {
            rows,
            _columns: (columns, codes),
            pass: module.kernel(name)?,
            add_partials: module.kernel("add_partials")?,
            shape: Launch::new(blocks as u32, threads as u32),
            block_rows: teams * slabs,
            coefficients: gpu.alloc(count - 2)?,
            partials: gpu.alloc(blocks * count)?,
            sums: gpu.alloc(count)?,
            mail: gpu.pinned(count)?,
        })
    }
}

impl LoadedMatrix for Slabs {
    fn pass(&mut self, range: Range<usize>, loss: Loss, coefficients: &[f64]) -> paceline_learn::Result<Sums> {
        assert!(range.end as u64 <= self.rows.end && coefficients.len() == self.coefficients.len());
        let (start, end, logistic) = (range.start as u64, range.end as u64, u32::from(loss == Loss::Logistic));
        let (rows, count) = (Rows { start, end, logistic, ..self.rows }, self.sums.len() as u32);
        let blocks = range.len().div_ceil(self.block_rows).clamp(1, self.shape.grid.0 as usize) as u32;
        self.mail.write()?[..coefficients.len()].copy_from_slice(coefficients);
        self.coefficients.upload_async(0, &mut self.mail, 0..coefficients.len())?;
        let arguments = [Arg::value(&rows), self.coefficients.arg(), self.partials.arg()];
        self.pass.launch(Launch::new(blocks, self.shape.block), &arguments)?;
        let arguments = [self.partials.arg(), Arg::value(&blocks), Arg::value(&count), self.sums.arg()];
        self.add_partials.launch(Launch::new(count.div_ceil(4), 256), &arguments)?;
        self.sums.download_async(0, &mut self.mail, 0..self.sums.len())?;
        Ok(Sums(self.mail.read()?.to_vec()))
    }
}
