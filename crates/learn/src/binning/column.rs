//! One feature's bins for all of a rank's rows.

use std::ops::Range;

use paceline_runtime::vectorised;

/// The rows that vote for a column's commonest bin.
const VOTERS: usize = 256;

/// A column is kept sparse if at most one row in this many is outside its usual bin.
const LEAST_SPARSITY: usize = 8;

/// One feature's bins. A dense column is padded to a multiple of 64 rows so that vector loads need no tail.
#[derive(Debug, Clone)]
pub enum Column {
    /// At most 256 bins.
    Narrow(Vec<u8>),
    /// More.
    Wide(Vec<u16>),
    /// Nearly all in one bin.
    Sparse(Box<SparseColumn>),
}

/// The rows of a column that are outside its usual bin.
#[derive(Debug, Clone)]
pub struct SparseColumn {
    usual: u16,
    /// Each such row, ascending, and its bin.
    others: Vec<(u32, u16)>,
}

impl SparseColumn {
    /// Those among these rows.
    fn within(&self, rows: &Range<usize>) -> &[(u32, u16)] {
        let first = |row: usize| self.others.partition_point(|&(other, _)| (other as usize) < row);
        &self.others[first(rows.start)..first(rows.end)]
    }

    /// A dense column of what `of` makes of each of these rows' bins.
    pub(crate) fn map(&self, rows: Range<usize>, of: impl Fn(u16) -> u8) -> Column {
        let mut dense = vec![of(self.usual); rows.len().next_multiple_of(64)];
        self.within(&rows).iter().for_each(|&(row, bin)| dense[row as usize - rows.start] = of(bin));
        Column::Narrow(dense)
    }
}

impl Column {
    /// A column of `rows` rows and this many `bins`, in which all are `usual` but the `others`, which ascend.
    pub(super) fn mostly(usual: u16, others: Vec<(u32, u16)>, rows: usize, bins: usize) -> Self {
        let (is_sparse, sparse) = (others.len() * LEAST_SPARSITY <= rows, SparseColumn { usual, others });
        match bins {
            _ if is_sparse => Self::Sparse(Box::new(sparse)),
            ..=256 => sparse.map(0..rows, |bin| bin as u8),
            _ => {
                let mut dense = vec![usual; rows.next_multiple_of(64)];
                sparse.others.iter().for_each(|&(row, bin)| dense[row as usize] = bin);
                Self::Wide(dense)
            }
        }
    }

    /// Whether it lists only the rows outside one bin.
    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    /// One row's bin.
    #[inline(always)]
    pub fn bin(&self, row: usize) -> u16 {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row],
            Self::Sparse(column) => column.within(&(row..row + 1)).first().map_or(column.usual, |&(_, bin)| bin),
        }
    }

    /// The bin that most of a sample of its `rows` rows are in, if there is one, and its lead (Boyer and Moore's vote).
    pub(crate) fn majority(&self, rows: usize) -> (u16, i64) {
        if let Self::Sparse(column) = self {
            return (column.usual, rows.min(VOTERS) as i64);
        }
        let voters = (0..rows).step_by(rows.div_ceil(VOTERS) | 1).map(|row| self.bin(row));
        voters.fold((0, 0), |(leader, lead), bin| match lead {
            0 => (bin, 1),
            _ => (leader, if bin == leader { lead + 1 } else { lead - 1 }),
        })
    }

    /// How many of its `rows` rows are not in this bin.
    pub(crate) fn count_others(&self, bin: u16, rows: usize) -> usize {
        fn count<B: Copy + Eq>(bins: &[B], common: B) -> usize {
            vectorised(
                #[inline(always)]
                || {
                    let mut others = 0;
                    for run in bins.chunks(128) {
                        others += usize::from(run.iter().fold(0u8, |n, &bin| n.wrapping_add(u8::from(bin != common))));
                    }
                    others
                },
            )
        }
        match self {
            Self::Narrow(bins) => count(&bins[..rows], bin as u8),
            Self::Wide(bins) => count(&bins[..rows], bin),
            Self::Sparse(column) if column.usual == bin => column.others.len(),
            Self::Sparse(column) => rows - column.others.iter().filter(|other| other.1 == bin).count(),
        }
    }

    /// Calls `each` with the row and the bin of those of these rows that are not in the bin `common`, in order.
    #[inline(always)]
    pub(crate) fn each_other(&self, common: u16, rows: Range<usize>, mut each: impl FnMut(usize, u16)) {
        match self {
            Self::Narrow(bins) => {
                const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
                let (groups, rest) = bins[rows.clone()].as_chunks::<8>();
                for (start, group) in rows.clone().step_by(8).zip(groups) {
                    let differences = u64::from_le_bytes(*group) ^ u64::from_le_bytes([common as u8; 8]);
                    // The top bit of each byte that differs.
                    let mut tops = (((differences & LOW) + LOW) | differences) & !LOW;
                    while tops != 0 {
                        let place = tops.trailing_zeros() as usize / 8;
                        each(start + place, group[place].into());
                        tops &= tops - 1;
                    }
                }
                let rest = (rows.end - rest.len()..).zip(rest).filter(|(_, bin)| u16::from(**bin) != common);
                rest.for_each(|(row, &bin)| each(row, bin.into()));
            }
            Self::Sparse(column) if column.usual == common => {
                column.within(&rows).iter().for_each(|&(row, bin)| each(row as usize, bin));
            }
            _ => rows
                .map(|row| (row, self.bin(row)))
                .filter(|(_, bin)| *bin != common)
                .for_each(|(row, bin)| each(row, bin)),
        }
    }
}
