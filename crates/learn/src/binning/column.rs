//! One feature's bins for all of a rank's rows.

use std::ops::Range;

use paceline_runtime::vectorised;

/// The rows that vote for a column's commonest bin.
const VOTERS: usize = 256;

/// One feature's bins, padded with zeros to a multiple of 64 rows so that vector loads need no tail.
#[derive(Debug, Clone)]
pub enum Column {
    /// At most 256 bins.
    Narrow(Vec<u8>),
    /// More.
    Wide(Vec<u16>),
}

impl Column {
    /// One row's bin.
    #[inline(always)]
    pub fn bin(&self, row: usize) -> u16 {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row],
        }
    }

    /// The bin that most of a sample of its `rows` rows are in, if there is one, and its lead (Boyer and Moore's vote).
    pub(crate) fn majority(&self, rows: usize) -> (u16, i64) {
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
            Self::Wide(bins) => rows.filter(|&row| bins[row] != common).for_each(|row| each(row, bins[row])),
        }
    }
}
