//! A rank's bins on a card: by column for partitioning, and as records of feature bundles for histograms.

use std::any::Any;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use paceline_learn::binning::{Binned, Column, Staged};
use paceline_learn::trees::layout::{FeatureBundle, ROW_BYTES, plan};

use crate::{Arg, Buffer, Gpu, Module, Result};

/// The cells of a column of bytes, as in `histograms.cu`.
const BYTE_CELLS: usize = 257;

/// The most cells in shared memory: those of a full panel of bytes, in 33 KB.
const WINDOW_CELLS: usize = ROW_BYTES * BYTE_CELLS;

/// These three are described in `histograms.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BundleMember {
    column: u32,
    first: u32,
    stride: u32,
    shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    panel: u32,
    columns: u32,
    wide: u32,
    first_cell: u32,
    cells: u32,
    first_share: u32,
    shares: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Share {
    bin: u32,
    cell: u32,
    run: u16,
    runs: u16,
    pitch: u32,
}

/// Every feature's column, one after another.
pub struct Columns {
    pub bytes: Buffer<u8>,
    /// Where each begins, as `partition.cu` has it.
    pub starts: Vec<u32>,
}

pub struct Bins {
    /// The fits of one training share these.
    pub columns: Arc<Columns>,
    /// Panel after panel, a record for each row.
    pub records: Buffer<[u64; 2]>,
    pub windows: Buffer<Window>,
    pub shares: Buffer<Share>,
    /// The shared memory that the largest window takes.
    pub shared_bytes: usize,
    /// The bins in one histogram.
    pub len: usize,
}

/// The panels, before any memory is taken for them.
pub struct Plan(Vec<Vec<FeatureBundle>>);

fn bytes_of(column: &Column) -> &[u8] {
    match column {
        Column::Narrow(bins) => bins,
        Column::Wide(bins) => bytemuck::cast_slice(bins),
        Column::Sparse(_) => unreachable!("a card is not loaded with sparse columns"),
    }
}

impl Columns {
    /// Room for columns of these sizes.
    pub fn alloc(gpu: &Gpu, columns: &[Column]) -> Result<Self> {
        let (mut starts, mut end) = (Vec::new(), 0);
        for column in columns {
            starts.push((end / 64) as u32 * 2 + u32::from(matches!(column, Column::Wide(_))));
            end += bytes_of(column).len();
        }
        Ok(Self { bytes: gpu.alloc(end)?, starts })
    }

    fn upload(&self, feature: usize, first_row: usize, bins: &[u8]) -> Result<()> {
        let start = self.starts[feature] as usize;
        self.bytes.upload(start / 2 * 64 + (first_row << (start % 2)), bins)
    }

    /// Those that were copied while the rows were binned, or else a new copy.
    fn of(gpu: &Gpu, rows: &Binned) -> Result<Arc<Self>> {
        let staged = rows.staged.clone().and_then(|staged| (staged as Arc<dyn Any + Send + Sync>).downcast().ok());
        staged.map(Ok).unwrap_or_else(|| {
            let copy = Self::alloc(gpu, &rows.columns)?;
            rows.columns
                .iter()
                .enumerate()
                .try_for_each(|(feature, column)| copy.upload(feature, 0, bytes_of(column)))?;
            Ok(Arc::new(copy))
        })
    }
}

impl Staged for Columns {
    fn take(&self, feature: usize, first_row: usize, bins: &[u8]) -> paceline_learn::Result<()> {
        Ok(self.upload(feature, first_row, bins)?)
    }
}

impl std::fmt::Debug for Columns {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Columns").finish_non_exhaustive()
    }
}

impl Plan {
    pub fn new(rows: &Binned) -> Self {
        Self(plan(rows, &Vec::from_iter(0..rows.columns.len()), WINDOW_CELLS))
    }

    /// The card's memory that the bins have yet to take.
    pub fn bytes(&self, rows: &Binned) -> usize {
        let columns = rows.columns.iter().filter(|_| rows.staged.is_none());
        columns.map(|column| bytes_of(column).len()).sum::<usize>() + ROW_BYTES * self.0.len() * rows.rows()
    }

    /// Builds the records from the columns, on the card.
    pub fn upload(&self, gpu: &Gpu, module: &Module, rows: &Binned) -> Result<Bins> {
        let columns = Columns::of(gpu, rows)?;
        let (count, offsets) = (rows.rows(), rows.bin_offsets());
        let (records, interleave) = (gpu.alloc(self.0.len() * count)?, module.kernel("interleave")?);
        let (mut windows, mut shares) = (Vec::new(), Vec::new());
        for (panel, bundles) in self.0.iter().enumerate() {
            let wide = bundles[0].is_wide(rows);
            let (mut members, mut panel_shares, mut bases, mut cells) = (Vec::new(), Vec::new(), 0u128, 0);
            for (place, column) in bundles.iter().enumerate() {
                let shift = place as u32 * if wide { 16 } else { 8 };
                bases |= if wide { (cells as u128) << shift } else { 0 };
                for member in &column.members {
                    members.push(BundleMember {
                        column: columns.starts[member.feature],
                        first: member.first as u32,
                        stride: member.stride as u32,
                        shift,
                    });
                    panel_shares.extend((0..member.radix).map(|value| Share {
                        bin: (offsets[member.feature] + member.first + value) as u32,
                        cell: (cells + value * member.stride) as u32,
                        run: member.stride as u16,
                        runs: (column.codes / (member.stride * member.radix)) as u16,
                        pitch: (member.stride * member.radix) as u32,
                    }));
                }
                cells += if wide { column.codes } else { BYTE_CELLS };
            }
            let (table, sizes) =
                (gpu.upload(&members)?, (count as u64, members.len() as u32, bases as u64, (bases >> 64) as u64));
            let (length, low, high) = (Arg::value(&sizes.1), Arg::value(&sizes.2), Arg::value(&sizes.3));
            let arguments =
                [Arg::value(&sizes.0), columns.bytes.arg(), table.arg(), length, low, high, records.at(panel * count)];
            interleave.launch(gpu.elementwise(count), &arguments)?;

            // Only a single wide column can need several windows, and each of its shares is one cell.
            for first in (0..cells as u32).step_by(WINDOW_CELLS) {
                let (cells, first_share) = ((cells as u32 - first).min(WINDOW_CELLS as u32), shares.len() as u32);
                let within = panel_shares.iter().filter(|share| (first..first + cells).contains(&share.cell));
                shares.extend(within.map(|share| Share { cell: share.cell - first, ..*share }));
                let (panel, columns, shares) = (panel as u32, bundles.len() as u32, shares.len() as u32 - first_share);
                windows.push(Window {
                    panel,
                    columns,
                    wide: wide.into(),
                    first_cell: first,
                    cells,
                    first_share,
                    shares,
                });
            }
        }
        Ok(Bins {
            columns,
            records,
            shared_bytes: 8 * windows.iter().map(|window| window.cells as usize).max().unwrap_or(0),
            windows: gpu.upload(&windows)?,
            shares: gpu.upload(&shares)?,
            len: offsets[offsets.len() - 1],
        })
    }
}
