//! CIFAR's binary files: records of one or two label bytes and three planes of 32 by 32 bytes.

use std::path::{Path, PathBuf};

use crate::{Picture, Result, Split, fault};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;

#[derive(PartialEq)]
struct Layout {
    name: &'static str,
    /// How many values each label byte has. The last byte is the class.
    labels: &'static [u8],
    names_file: &'static str,
}

const LAYOUTS: [Layout; 2] = [
    Layout { name: "CIFAR-100", labels: &[20, 100], names_file: "fine_label_names.txt" },
    Layout { name: "CIFAR-10", labels: &[10], names_file: "batches.meta.txt" },
];

impl Layout {
    fn record(&self) -> usize {
        self.labels.len() + 3 * PLANE
    }

    /// The first record, whole or not, whose labels are out of range.
    fn first_misfit(&self, bytes: &[u8]) -> Option<usize> {
        bytes
            .chunks(self.record())
            .position(|record| record.iter().zip(self.labels).any(|(label, count)| label >= count))
    }
}

/// A whole file, in memory.
pub struct Records {
    pub path: PathBuf,
    layout: &'static Layout,
    bytes: Vec<u8>,
}

impl Records {
    /// Nothing in a file says which layout it has. Its length alone could suit both, or the wrong one if it was cut
    /// short, so the labels decide: read out of step, they are pixels and soon fall out of range.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = paceline_files::read(path)?;
        if bytes.is_empty() {
            return Err(fault(path, "is empty; copy it again"));
        }
        let fit = |layout: &&Layout| {
            let misfit = layout.first_misfit(&bytes);
            (misfit.unwrap_or(usize::MAX), bytes.len().is_multiple_of(layout.record()))
        };
        let layout = LAYOUTS.iter().rev().max_by_key(fit).expect("there are layouts");
        let (name, record) = (layout.name, layout.record());
        let problem = match layout.first_misfit(&bytes) {
            Some(0 | 1) => {
                "is not a CIFAR binary file. Give a file such as train.bin from CIFAR's binary version (not \
                            its Python version), or a folder that holds a folder of images for each class"
                    .to_owned()
            }
            Some(index) => {
                let labels = &bytes[index * record..bytes.len().min(index * record + layout.labels.len())];
                format!("is damaged: image {} has the labels {labels:?}, which {name} lacks; copy it again", index + 1)
            }
            None if !bytes.len().is_multiple_of(record) => format!(
                "is truncated: after {} whole {name} images it has {} of the next one's {record} bytes; copy it again",
                bytes.len() / record,
                bytes.len() % record
            ),
            None => return Ok(Self { path: path.into(), layout, bytes }),
        };
        Err(fault(path, problem))
    }

    pub fn labels(&self) -> impl ExactSizeIterator<Item = u32> {
        self.bytes.chunks(self.layout.record()).map(|record| record[self.layout.labels.len() - 1].into())
    }

    pub fn is_laid_out_as(&self, other: &Self) -> bool {
        self.layout == other.layout
    }

    /// The names in the list beside the file, or the labels' numbers if there is none.
    pub fn classes(&self) -> Result<Vec<String>> {
        let count = usize::from(self.layout.labels[self.layout.labels.len() - 1]);
        let list = self.path.with_file_name(self.layout.names_file);
        if !list.exists() {
            return Ok((0..count).map(|label| label.to_string()).collect());
        }
        let text = paceline_files::read_text(&list)?;
        let names: Vec<String> =
            text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        if names.len() != count {
            let problem = format!("has {} names for {count} classes; give one a line, or remove it", names.len());
            return Err(fault(&list, problem));
        }
        match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            Some((_, name)) => Err(fault(&list, format!("names two classes {name:?}; give each its own name"))),
            None => Ok(names),
        }
    }

    pub fn picture(&self, index: usize) -> Picture {
        let planes = &self.bytes[index * self.layout.record() + self.layout.labels.len()..][..3 * PLANE];
        let mut pixels = vec![0; 3 * PLANE];
        for (place, pixel) in pixels.as_chunks_mut().0.iter_mut().enumerate() {
            *pixel = [planes[place], planes[PLANE + place], planes[2 * PLANE + place]];
        }
        Picture { width: SIDE, height: SIDE, pixels }
    }
}

/// The split that a file of this name holds in CIFAR's own folders.
pub fn split_of(path: &Path) -> Option<Split> {
    let name = path.file_name()?.to_str()?.to_ascii_lowercase();
    match name.trim_end_matches(".gz").strip_suffix(".bin")? {
        "test" | "test_batch" => Some(Split::Test),
        stem => (stem == "train" || stem.starts_with("data_batch_")).then_some(Split::Train),
    }
}
