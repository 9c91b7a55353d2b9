//! Opening a source on several ranks at once. Each sketches a part of the shards, and all settle one schema from what all
//! found, so a rank's time to open does not grow with the others' data.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::format::{Outline, Shard, will_open};
use crate::listing::Listing;
use crate::source::Contents;
use crate::{Error, Result, Source, Table};

/// A rank's half-opened table.
pub struct Opening {
    source: Source,
    rank: usize,
    ranks: usize,
    /// The length of each file, which stands in for its rows until they have been counted.
    sizes: Vec<u64>,
    sketched: BTreeMap<usize, Shard>,
}

/// What one rank tells the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    /// A digest of the files' lengths, and of the versions of those in a store.
    listing: (usize, u64),
    outlines: Vec<(usize, Outline)>,
}

impl Opening {
    /// Sketches this rank's partitions, or the files that its share of the rows is likely to lie in.
    pub fn begin(source: &Source, rank: usize, ranks: usize) -> Result<Self> {
        let mut sizes = Vec::new();
        let sketched = match &source.0 {
            Contents::Memory(memory) => BTreeMap::from([(0, Shard::in_memory(memory)?)]),
            Contents::Partitions(partitions) => {
                let shards = partitions.par_iter().map(|(position, memory)| {
                    let mut shard = Shard::in_memory(memory)?;
                    shard.label = format!("partition {position}");
                    Ok((*position, shard))
                });
                shards.collect::<Result<_>>()?
            }
            Contents::Files(listing) if ranks == 1 => open_files(listing, (0..listing.files.len()).collect())?,
            Contents::Files(listing) => {
                sizes = listing.files.iter().map(|file| Ok(file.input.size()?.max(1))).collect::<Result<_>>()?;
                open_files(listing, touched(&even_share(&sizes, rank, ranks)).collect())?
            }
        };
        Ok(Self { source: source.clone(), rank, ranks, sizes, sketched })
    }

    /// What to send to every rank.
    pub fn findings(&self) -> Findings {
        let files = if let Contents::Files(listing) = &self.source.0 { &listing.files[..] } else { &[] };
        let versions = files.iter().filter_map(|file| file.input.version_digest());
        let digest = self
            .sizes
            .iter()
            .copied()
            .chain(versions)
            .fold(0u64, |digest, size| digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ size);
        // A rank that is alone keeps its shards, and needs no outlines of them.
        let outlines = self.sketched.iter().filter(|_| self.ranks > 1).map(|(index, shard)| (*index, shard.outline()));
        Findings { listing: (self.sizes.len(), digest), outlines: outlines.collect() }
    }

    /// Completes the table from every rank's findings, in rank order.
    ///
    /// A rank keeps its own partitions. Of any other source it takes a contiguous share, within a row of the others' size.
    pub fn finish(mut self, findings: Vec<Findings>) -> Result<Table> {
        let differs = |rank: usize, what: String| {
            Error::input(
                format!("rank {rank}"),
                format!("{what}; give all ranks the same files, as on a shared file system"),
            )
        };
        if let Some((rank, theirs)) =
            findings.iter().enumerate().find(|(_, theirs)| theirs.listing != findings[0].listing)
        {
            let (theirs, first) = (theirs.listing.0, findings[0].listing.0);
            return Err(differs(
                rank,
                format!("its {theirs} files differ in number, length or version from rank 0's {first}"),
            ));
        }
        let mut outlines: BTreeMap<usize, Outline> = findings.into_iter().flat_map(|rank| rank.outlines).collect();
        let mut rows: BTreeMap<usize, u64> = self.sketched.iter().map(|(index, shard)| (*index, shard.rows)).collect();
        rows.extend(outlines.iter().map(|(index, outline)| (*index, outline.rows)));
        let local: Vec<Range<u64>> = match &self.source.0 {
            Contents::Partitions(_) => {
                rows.iter().map(|(index, &rows)| 0..if self.sketched.contains_key(index) { rows } else { 0 }).collect()
            }
            _ => even_share(&rows.values().copied().collect::<Vec<_>>(), self.rank, self.ranks),
        };
        let listing = if let Contents::Files(listing) = &self.source.0 { Some(listing) } else { None };
        if let Some(listing) = listing {
            let unopened = touched(&local).filter(|index| !self.sketched.contains_key(index));
            self.sketched.append(&mut open_files(listing, unopened.collect())?);
        }
        let file =
            |index: usize| listing.and_then(|listing| Some((listing.files.get(index)?.clone(), listing.text.clone())));
        let shards =
            rows.into_iter().map(|(index, rows)| match (self.sketched.remove(&index), outlines.remove(&index)) {
                (Some(shard), _) if shard.rows == rows => Ok(shard),
                (Some(shard), _) => Err(differs(
                    self.rank,
                    format!("{} has {} rows here and {rows} elsewhere", shard.label, shard.rows),
                )),
                (None, outline) => Ok(Shard::elsewhere(outline.expect("its rows came from it"), file(index))),
            });
        Ok(Table::new(shards.collect::<Result<_>>()?, local, listing.map(AsRef::as_ref)))
    }
}

fn open_files(listing: &Listing, chosen: Vec<usize>) -> Result<BTreeMap<usize, Shard>> {
    will_open(&chosen.iter().map(|&index| &listing.files[index].input).collect::<Vec<_>>());
    // Collected first, so that the error reported is the first file's whichever thread finishes first.
    let opened: Vec<_> = chosen
        .into_par_iter()
        .map(|index| Ok((index, Shard::open(&listing.files[index], &listing.text, listing.wanted.as_ref())?)))
        .collect();
    opened.into_iter().collect()
}

fn touched(share: &[Range<u64>]) -> impl Iterator<Item = usize> {
    (0..share.len()).filter(|&index| !share[index].is_empty())
}

/// One of some contiguous shares of things of these lengths laid end to end, as a range within each.
pub(crate) fn even_share(lengths: &[u64], share: usize, shares: usize) -> Vec<Range<u64>> {
    assert!(share < shares, "share {share} of {shares}");
    let total = u128::from(lengths.iter().sum::<u64>());
    let [from, to] = [share, share + 1].map(|share| (total * share as u128 / shares as u128) as u64);
    let ranges = lengths.iter().scan(0, |next, &length| {
        let base = std::mem::replace(next, *next + length);
        Some(from.saturating_sub(base).min(length)..to.saturating_sub(base).min(length))
    });
    ranges.collect()
}
