//! Writing results as CSV or Parquet. Threads encode chunks of rows, and one of them writes the chunks in order.

mod csv;
mod parquet;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, SchemaRef};
use paceline_files::{Replacement, check_replaceable};
use paceline_message::{message, option};

use crate::error::Quoted;
use crate::values::{Kind, NO_TIME, Texts, Values};
use crate::zone::Times;
use crate::{Error, Kept, MISSING_CODE, Result};

/// The type of an output column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// From [`OutputColumn::Numbers`].
    Number,
    /// From [`OutputColumn::Integers`].
    Integer,
    /// From [`OutputColumn::Numbers`] that are 0 or 1.
    Boolean,
    /// From [`OutputColumn::Labels`].
    Text,
    /// From [`OutputColumn::Timestamps`], without the time of day.
    Date,
    /// From [`OutputColumn::Timestamps`].
    Timestamp,
    /// A kept column, in the type that its files store.
    Stored(DataType),
}

/// Some rows of an output column.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputColumn {
    /// NaN is written as missing.
    Numbers(Vec<f64>),
    /// Whole numbers.
    Integers(Vec<Option<i64>>),
    /// Text, through a dictionary.
    Labels {
        /// Positions in `values`, or [`MISSING_CODE`].
        codes: Vec<u32>,
        /// The labels.
        values: Arc<[String]>,
    },
    /// Microseconds since 1970.
    Timestamps(Vec<Option<i64>>),
}

/// A table being written. An existing file stays as it was until [`finish`](Self::finish).
pub struct Output {
    /// For messages.
    path: PathBuf,
    encoder: Encoder,
    sink: Sink,
}

/// Prepares rows for an [`Output`], on any thread.
#[derive(Clone, Debug)]
pub struct Encoder {
    kinds: Arc<[OutputKind]>,
    format: Format,
}

/// Rows that are ready for [`Output::write`].
#[derive(Debug)]
pub struct Chunk(Encoded);

#[derive(Debug)]
enum Encoded {
    Bytes(Vec<u8>),
    Batch(RecordBatch),
}

#[derive(Clone, Debug)]
enum Format {
    Text(csv::Dialect),
    Parquet(SchemaRef),
}

enum Sink {
    Standard,
    Text(Replacement),
    Parquet(Box<parquet::Writer>),
}

impl Output {
    /// Starts a table of the `kept` columns followed by the `results`. The path's extension decides the format:
    /// `.parquet`, `.csv` or `.tsv`, the last two with `.gz` too. Without one, or without a path, it is CSV.
    pub fn create(
        path: Option<&Path>,
        results: &[(String, OutputKind)],
        kept: &[(String, OutputKind)],
    ) -> Result<Self> {
        let (encoder, columns) = (Encoder::new(path, results, kept)?, [kept, results].concat());
        let format = encoder.format.clone();
        path.map_or(Ok(()), |path| check_replaceable(path, paceline_files::Kind::Table))?;
        let file = path.map(Replacement::begin).transpose()?;
        let path = PathBuf::from(path.unwrap_or(Path::new("standard output")));
        let sink = match (file, &format) {
            (None, _) => Sink::Standard,
            (Some(file), Format::Text(_)) => Sink::Text(file),
            (Some(file), Format::Parquet(schema)) => {
                Sink::Parquet(Box::new(parquet::Writer::new(file, schema).map_err(|cause| unwritable(&path, cause))?))
            }
        };

        let mut output = Self { path, encoder, sink };
        if let Format::Text(dialect) = format {
            output.write(Chunk(Encoded::Bytes(dialect.header(columns.iter().map(|(name, _)| name.as_str())))))?;
        }
        Ok(output)
    }

    /// An encoder for this output's columns and format.
    pub fn encoder(&self) -> Encoder {
        self.encoder.clone()
    }

    /// Appends a chunk from this output's encoder.
    pub fn write(&mut self, Chunk(encoded): Chunk) -> Result<()> {
        let written = match (&mut self.sink, encoded) {
            (Sink::Standard, Encoded::Bytes(bytes)) => io::stdout().lock().write_all(&bytes),
            (Sink::Text(file), Encoded::Bytes(bytes)) => file.write_all(&bytes),
            (Sink::Parquet(writer), Encoded::Batch(batch)) => writer.write(&batch),
            _ => return Err(Error::options("a chunk was encoded for another output")),
        };
        written.map_err(|cause| unwritable(&self.path, cause))
    }

    /// Completes the table and moves it into place.
    pub fn finish(self) -> Result<()> {
        let failed = |cause| unwritable(&self.path, cause);
        match self.sink {
            Sink::Standard => io::stdout().flush().map_err(failed),
            Sink::Text(file) => Ok(file.commit()?),
            Sink::Parquet(writer) => Ok(writer.close().map_err(failed)?.commit()?),
        }
    }
}

impl Encoder {
    /// The encoder of the output that [`Output::create`] would start, for a rank that does not write it.
    pub fn new(path: Option<&Path>, results: &[(String, OutputKind)], kept: &[(String, OutputKind)]) -> Result<Self> {
        let columns = [kept, results].concat();
        let mut seen = HashSet::new();
        if let Some((name, _)) = columns.iter().find(|(name, _)| !seen.insert(name)) {
            let problem = format!("the output would have two columns named {}; take one out of ", Quoted(name));
            return Err(Error::Options(message!(problem, option("keep"))));
        }
        let format = Format::of(path.unwrap_or(Path::new("")), &columns)?;
        Ok(Self { kinds: columns.iter().map(|(_, kind)| kind.clone()).collect(), format })
    }

    /// A chunk from [`Chunk::into_bytes`] on another rank.
    pub fn receive(&self, bytes: Vec<u8>) -> Result<Chunk> {
        let Format::Parquet(_) = self.format else { return Ok(Chunk(Encoded::Bytes(bytes))) };
        let batch = StreamReader::try_new(&bytes[..], None).and_then(|mut reader| reader.next().transpose());
        let batch = batch.ok().flatten().ok_or_else(|| Error::input("another rank", "its rows arrived damaged"))?;
        Ok(Chunk(Encoded::Batch(batch)))
    }

    /// One column for each of the output's results, and the batch's kept columns, all of one length.
    pub fn encode(&self, results: Vec<OutputColumn>, Kept(mut columns): Kept) -> Result<Chunk> {
        columns.extend(results.into_iter().map(Values::from));
        let rows = columns.first().map_or(0, Values::len);
        let fits = |(values, kind): (&Values, &OutputKind)| values.len() == rows && kind.holds(values);
        if columns.len() != self.kinds.len() || !columns.iter().zip(&*self.kinds).all(fits) {
            return Err(Error::options("the columns to write differ in number, kind or length from the output's"));
        }
        Ok(Chunk(match &self.format {
            Format::Text(dialect) => Encoded::Bytes(dialect.rows(&columns, &self.kinds)),
            Format::Parquet(schema) => Encoded::Batch(parquet::batch(schema, columns, &self.kinds)?),
        }))
    }
}

impl Chunk {
    /// The chunk as it travels to the rank that writes.
    pub fn into_bytes(self) -> Vec<u8> {
        match self.0 {
            Encoded::Bytes(bytes) => bytes,
            Encoded::Batch(batch) => StreamWriter::try_new(Vec::new(), batch.schema_ref())
                .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()))
                .expect("writing to memory cannot fail"),
        }
    }
}

/// Writes a whole table at once, in the format that [`Output::create`] picks for `path`.
pub fn write_table(path: &Path, columns: Vec<(String, OutputColumn)>) -> Result<()> {
    let kind = |column: &OutputColumn| match column {
        OutputColumn::Numbers(_) => OutputKind::Number,
        OutputColumn::Integers(_) => OutputKind::Integer,
        OutputColumn::Labels { .. } => OutputKind::Text,
        OutputColumn::Timestamps(_) => OutputKind::Timestamp,
    };
    let (header, columns): (Vec<_>, _) =
        columns.into_iter().map(|(name, column)| ((name, kind(&column)), column)).unzip();
    let mut output = Output::create(Some(path), &header, &[])?;
    output.write(output.encoder().encode(columns, Kept::default())?)?;
    output.finish()
}

impl Format {
    fn of(path: &Path, columns: &[(String, OutputKind)]) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, gzip) = name.strip_suffix(".gz").map_or((name.as_str(), false), |name| (name, true));
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            None | Some("csv" | "txt") => Ok(Self::Text(csv::Dialect { separator: ',', gzip })),
            Some("tsv") => Ok(Self::Text(csv::Dialect { separator: '\t', gzip })),
            Some("parquet" | "pq") if !gzip => Ok(Self::Parquet(parquet::schema(columns))),
            _ => Err(Error::options(format!(
                "cannot tell which format {} should have; end its name with .csv, .csv.gz or .parquet",
                path.display()
            ))),
        }
    }
}

impl OutputKind {
    fn holds(&self, values: &Values) -> bool {
        match (self, values) {
            (Self::Stored(data_type), values) => {
                matches!(values, Values::Stored(array) if array.data_type() == data_type)
            }
            // Kept cells stay text until a format needs their type.
            (_, Values::Texts(Texts { codes, values })) => {
                codes.iter().all(|&code| code == MISSING_CODE || (code as usize) < values.len())
            }
            (Self::Number | Self::Boolean, Values::Numbers(_))
            | (Self::Integer, Values::Integers(_))
            | (Self::Date | Self::Timestamp, Values::Times(_)) => true,
            _ => false,
        }
    }
}

impl From<Kind> for OutputKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Boolean => Self::Boolean,
            Kind::Text => Self::Text,
            Kind::Date => Self::Date,
            Kind::Timestamp => Self::Timestamp,
        }
    }
}

impl From<OutputColumn> for Values {
    fn from(column: OutputColumn) -> Self {
        match column {
            OutputColumn::Numbers(numbers) => Self::Numbers(numbers),
            OutputColumn::Integers(integers) => Self::Integers(integers),
            OutputColumn::Labels { codes, values } => Self::Texts(Texts { codes, values }),
            OutputColumn::Timestamps(times) => {
                Self::Times(Times::naive(times.into_iter().map(|time| time.unwrap_or(NO_TIME)).collect()))
            }
        }
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    paceline_files::Error::Write { path: path.into(), cause }.into()
}
