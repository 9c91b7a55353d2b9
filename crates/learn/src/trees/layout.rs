//! The row-major copy of the bins that histogram kernels read, on any device.
//!
//! A histogram costs one update for each row and column, so features with few bins are bundled in one: a flag of 2 bins
//! and a weekday of 7 make one code of 14. Each feature's own histogram is recovered exactly by adding up the codes'
//! cells. So the layout cannot change a model, and each rank fits its own to the bins that it holds.

use paceline_runtime::vectorised;
use rayon::prelude::*;

use crate::binning::{Binned, Column};

/// The most bytes in a panel's row.
pub const ROW_BYTES: usize = 16;

/// One feature's part in a code: `(bin - first) * stride`.
#[derive(Debug, Clone)]
pub struct BundleMember {
    /// The feature.
    pub feature: usize,
    /// Its lowest bin among these rows.
    pub first: usize,
    /// The number of bins from there to its highest.
    pub radix: usize,
    /// The product of the radices before it.
    pub stride: usize,
}

impl BundleMember {
    /// The feature's bin in a row with this code.
    pub fn bin(&self, code: usize) -> usize {
        self.first + code / self.stride % self.radix
    }
}

/// Features that share one column of a panel.
#[derive(Debug, Clone)]
pub struct FeatureBundle {
    /// The features that share it.
    pub members: Vec<BundleMember>,
    /// The number of its codes.
    pub codes: usize,
}

/// Columns whose cells fit in fast memory together, and their codes, row by row.
#[derive(Debug, Clone)]
pub struct Panel {
    /// Its columns.
    pub columns: Vec<FeatureBundle>,
    /// A code for each row and column.
    pub codes: Codes,
}

/// A panel's codes.
#[derive(Debug, Clone)]
pub enum Codes {
    /// Of one byte.
    Narrow(Vec<u8>),
    /// Of two.
    Wide(Vec<u16>),
}

/// The columns of each panel of these dense features, which has at most `most_cells` codes in all, or one column.
pub fn plan(rows: &Binned, features: &[usize], most_cells: usize) -> Vec<Vec<FeatureBundle>> {
    let (wide, narrow): (Vec<FeatureBundle>, Vec<FeatureBundle>) =
        make_bundles(rows, features).into_iter().partition(|bundle| bundle.is_wide(rows));
    [group(narrow, ROW_BYTES, most_cells), group(wide, ROW_BYTES / 2, most_cells)].concat()
}

impl FeatureBundle {
    /// Whether its codes take two bytes.
    pub fn is_wide(&self, rows: &Binned) -> bool {
        matches!(rows.columns[self.members[0].feature], Column::Wide(_))
    }
}

impl Panel {
    /// Lays out one panel of the plan on the host.
    pub fn new(rows: &Binned, columns: Vec<FeatureBundle>) -> Self {
        let codes = match columns[0].is_wide(rows) {
            true => Codes::Wide(interleave(rows, &columns, |code| code)),
            false => Codes::Narrow(interleave(rows, &columns, |code| code as u8)),
        };
        Self { columns, codes }
    }
}

/// Packs the features into bytes, each time adding the widest that still fits.
fn make_bundles(rows: &Binned, features: &[usize]) -> Vec<FeatureBundle> {
    let used = features.par_iter().map(|&feature| {
        let (first, last) = match &rows.columns[feature] {
            Column::Narrow(bins) => span(&bins[..rows.rows()]),
            Column::Wide(bins) => span(&bins[..rows.rows()]),
            Column::Sparse(_) => unreachable!("a panel is planned for dense columns"),
        };
        BundleMember { feature, first, radix: last - first + 1, stride: 1 }
    });
    let mut members: Vec<BundleMember> = used.collect();
    members.sort_by_key(|member| std::cmp::Reverse(member.radix));
    let is_narrow = |member: &BundleMember| matches!(rows.columns[member.feature], Column::Narrow(_));
    let (mut full, mut open): (Vec<FeatureBundle>, Vec<FeatureBundle>) = Default::default();
    for member in members {
        let shared = is_narrow(&member) && member.radix <= 128;
        match open.iter().position(|bundle| shared && bundle.codes * member.radix <= 256) {
            Some(index) => {
                let stride = open[index].codes;
                open[index].codes *= member.radix;
                open[index].members.push(BundleMember { stride, ..member });
                full.extend((open[index].codes > 128).then(|| open.remove(index)));
            }
            None => if shared { &mut open } else { &mut full }
                .push(FeatureBundle { codes: member.radix, members: vec![member] }),
        }
    }
    full.extend(open);
    full
}

fn span<B: Copy + Ord + Default + Into<usize>>(bins: &[B]) -> (usize, usize) {
    let first = bins.first().copied().unwrap_or_default();
    let (least, greatest) = vectorised(
        #[inline(always)]
        || bins.iter().fold((first, first), |(least, greatest), &bin| (least.min(bin), greatest.max(bin))),
    );
    (least.into(), greatest.into())
}

/// Divides the columns into as few panels as fit, of like widths.
fn group(columns: Vec<FeatureBundle>, widest: usize, most_cells: usize) -> Vec<Vec<FeatureBundle>> {
    let cells: usize = columns.iter().map(|bundle| bundle.codes).sum();
    let count = cells.div_ceil(most_cells).max(columns.len().div_ceil(widest));
    let width = columns.len().div_ceil(count.max(1));
    let mut panels: Vec<Vec<FeatureBundle>> = Vec::new();
    for bundle in columns {
        let fits = |panel: &[FeatureBundle]| panel.iter().map(|f| f.codes).sum::<usize>() + bundle.codes <= most_cells;
        match panels.last_mut() {
            Some(panel) if panel.len() < width && fits(panel) => panel.push(bundle),
            _ => panels.push(vec![bundle]),
        }
    }
    panels
}

fn interleave<C: Copy + Default + Send>(
    rows: &Binned,
    columns: &[FeatureBundle],
    narrow: impl Fn(u16) -> C + Sync,
) -> Vec<C> {
    const ROWS: usize = 1024;
    let mut all = vec![C::default(); rows.rows() * columns.len()];
    all.par_chunks_mut(ROWS * columns.len()).enumerate().for_each(|(chunk, out)| {
        let span = chunk * ROWS..chunk * ROWS + out.len() / columns.len();
        for (place, bundle) in columns.iter().enumerate() {
            let mut codes = [0u16; ROWS];
            for member in &bundle.members {
                let add = |code: &mut u16, bin: u16| *code += (bin - member.first as u16) * member.stride as u16;
                match &rows.columns[member.feature] {
                    Column::Narrow(bins) => {
                        codes.iter_mut().zip(&bins[span.clone()]).for_each(|(c, &b)| add(c, b.into()))
                    }
                    Column::Wide(bins) => codes.iter_mut().zip(&bins[span.clone()]).for_each(|(c, &b)| add(c, b)),
                    Column::Sparse(_) => unreachable!("a panel is planned for dense columns"),
                }
            }
            out.chunks_exact_mut(columns.len()).zip(codes).for_each(|(row, code)| row[place] = narrow(code));
        }
    });
    all
}
