//! Starting to read in the middle of a row group.
//!
//! Skipping to a row means parsing the header of every page before it. If each part of a large row group did so, the
//! cost would be quadratic, and most files have no page index. So a column's headers are walked once, and the pages'
//! positions are kept.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use paceline_files::{Input, Reader};
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

/// An open input, as the Parquet decoder reads it.
pub(super) struct Ranges {
    start: Reader,
    size: u64,
}

impl Ranges {
    pub(super) fn open(input: &Input) -> paceline_files::Result<Self> {
        Ok(Self { start: input.reader()?, size: input.size()? })
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Ranges {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(self.start.skipping(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        // A damaged length asks for one byte more than the file has, and no more.
        let mut bytes = vec![0; (length as u64).min(self.size + 1) as usize];
        self.start.skipping(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// `None` where the headers could not be walked; the decoder then meets the damage and reports it.
type Locations = OnceLock<Option<Vec<PageLocation>>>;

/// The pages of one file's column chunks, by row group and column.
#[derive(Default)]
pub(super) struct PageMap(Mutex<HashMap<(usize, usize), Arc<Locations>>>);

/// One row group, as the Arrow decoder asks for it.
pub(super) struct Group<'a> {
    pub(super) file: Arc<Ranges>,
    pub(super) metadata: &'a ParquetMetaData,
    pub(super) index: usize,
    /// Given when rows will be skipped.
    pub(super) pages: Option<&'a PageMap>,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.index).num_rows() as usize
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, rows) = (self.metadata.row_group(self.index).column(column), self.num_rows());
        let locations = self.pages.and_then(|PageMap(map)| {
            let entry =
                map.lock().unwrap_or_else(PoisonError::into_inner).entry((self.index, column)).or_default().clone();
            entry.get_or_init(|| locate(&self.file, chunk, rows)).clone()
        });
        let pages = SerializedPageReader::new(self.file.clone(), chunk, rows, locations)?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.index)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// Only flat columns are read, and they have one level for each row.
fn locate(file: &Arc<Ranges>, chunk: &ColumnChunkMetaData, rows: usize) -> Option<Vec<PageLocation>> {
    let watched = Arc::new(Watched { file: file.clone(), header: AtomicU64::new(0) });
    let mut pages = SerializedPageReader::new(watched.clone(), chunk, rows, None).ok()?;
    let (mut locations, mut first_row_index) = (Vec::new(), 0);
    while let Some(page) = pages.peek_next_page().ok()? {
        if !page.is_dict {
            let offset = watched.header.load(Ordering::Relaxed) as i64;
            locations.push(PageLocation { offset, compressed_page_size: 0, first_row_index });
            first_row_index = first_row_index.checked_add(page.num_levels?.try_into().ok()?)?;
        }
        pages.skip_next_page().ok()?;
    }
    let (start, length) = chunk.byte_range();
    let mut end = (start + length) as i64;
    for location in locations.iter_mut().rev() {
        location.compressed_page_size = (end - location.offset).try_into().ok().filter(|&size: &i32| size > 0)?;
        end = location.offset;
    }
    (first_row_index == rows as i64).then_some(locations)
}

/// Notes where the latest page header was read, which the page reader does not tell.
struct Watched {
    file: Arc<Ranges>,
    header: AtomicU64,
}

impl Length for Watched {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Watched {
    type T = <Ranges as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.header.store(start, Ordering::Relaxed);
        self.file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}
