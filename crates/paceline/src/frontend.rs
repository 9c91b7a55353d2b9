//! What the command and the Python bindings need beyond the documented interface. It may change in any release.

use std::path::Path;
use std::sync::Arc;

pub use paceline_files::{Kind, has_table_extension, shown, without_secrets};
pub use paceline_job::{counted, figure, message, option};
pub use paceline_runtime::{Collective, Error as ExchangeError, available_threads};
use paceline_table::Source;
pub use paceline_table::arrow::{ELEMENT_KEY, RecordBatch, SchemaRef};
pub use paceline_table::{SparseColumn, SparseColumns, SparseRows, SparseType, takes_in};

pub use crate::cluster::Cluster;
use crate::{Data, Result, Runner};

/// Fails, before a long job, if `path` could not be written after it.
pub fn check_writable(path: &Path) -> Result<()> {
    Ok(paceline_files::check_writable(path)?)
}

/// Fails if this kind of file would replace one of another kind at `path`.
pub fn check_replaceable(path: &Path, kind: Kind<'_>) -> Result<()> {
    Ok(paceline_files::check_replaceable(path, kind)?)
}

/// Fails if a new run must not write its checkpoint to `path`.
pub fn check_checkpoint(path: &Path) -> Result<()> {
    paceline_train::check_checkpoint(path, false)
}

/// A whole file or object, or `None` if there is none.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    paceline_files::Places::default().entry(path)?.map(|_| paceline_job::stored::read(path)).transpose()
}

/// Writes a file beside its place, and renames it there.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(paceline_files::replace(path, |out| out.write_all(contents))?)
}

/// Writes the page of an image model's fine-tuning, from the JSON that Python made of it.
pub fn report_fine_tuning(json: &str, path: &Path) -> Result<()> {
    paceline_report::Report::of_fine_tuning(&paceline_report::FineTuning::from_json(json)?).save(path)
}

#[doc(hidden)]
impl Data {
    /// Arrow batches, which are shared and not copied.
    pub fn arrow_batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        Ok(Self(Source::arrow(schema, batches)?))
    }

    /// The same rows in memory with these sparse columns too.
    pub fn with_sparse_columns(self, sparse: SparseColumns) -> Result<Self> {
        Ok(Self(self.0.with_sparse(sparse)?))
    }

    /// One rank's partitions of a table, each with its position among those of all ranks.
    pub fn partitions(partitions: Vec<(usize, Self)>) -> Result<Self> {
        Ok(Self(Source::partitions(partitions.into_iter().map(|(position, data)| (position, data.0)).collect())?))
    }
}

#[doc(hidden)]
impl Runner {
    /// Run as one rank of a cluster.
    pub fn cluster(self, cluster: Arc<dyn Collective + Send>) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Call this with the seconds that the machine's profile expects a job to take.
    pub fn on_expectation(self, listener: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { expectation: Some(Arc::new(listener)), ..self }
    }

    /// Whether this process prints and writes the results: it does unless it is a later rank of a cluster.
    pub fn leads(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.rank() == 0)
    }

    /// Whether its device is a card. An unknown device is an error.
    pub fn names_a_card(&self) -> Result<bool> {
        use paceline_job::devices::DeviceChoice::{Auto, Cpu};
        self.within(|context| Ok(!matches!(context.device, Auto | Cpu)))
    }
}

/// Says where the running Python finds its packages, among which a GPU's compiler may be.
pub fn set_python_path(folders: Vec<std::path::PathBuf>) {
    paceline_gpu::set_python_path(folders);
}
