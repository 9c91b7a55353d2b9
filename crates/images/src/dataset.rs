//! Which images there are, and their classes.

use std::path::{Path, PathBuf};

use crate::cifar::{self, Records};
use crate::folders::{self, Listing, images_under};
use crate::{Picture, Result, decode, fault};

/// Which part to take of a folder that holds both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    /// `train.bin`, `data_batch_*.bin` or `train/`.
    Train,
    /// `test.bin`, `test_batch.bin`, or the first of `val/`, `valid/`, `validation/` and `test/`.
    Test,
}

enum Item {
    File(PathBuf),
    Record { file: usize, index: usize },
}

/// Numbered images. CIFAR's files are held in memory; other images are read each time that they are wanted.
#[derive(Default)]
pub struct Dataset {
    items: Vec<Item>,
    records: Vec<Records>,
    labels: Vec<u32>,
    classes: Vec<String>,
    left_out: Vec<PathBuf>,
}

impl Dataset {
    /// A CIFAR binary file, a folder of them, or a folder with a folder for each class.
    pub fn labelled(path: &Path, split: Split) -> Result<Self> {
        if !path.is_dir() {
            return Self::of_cifar(path, &[path.into()]);
        }
        let Listing { folders, mut files } = Listing::of(path)?;
        if files.iter().any(|file| cifar::split_of(file).is_some()) {
            files.retain(|file| cifar::split_of(file) == Some(split));
            return Self::of_cifar(path, &files);
        }
        let named = |name: &str| folders.iter().find(|folder| folders::name(folder).eq_ignore_ascii_case(name));
        // Trains are a class in many sets of photographs, but not beside a class called `test`.
        match (named("train"), ["val", "valid", "validation", "test"].into_iter().find_map(named), split) {
            (Some(part), Some(_), Split::Train) | (Some(_), Some(part), Split::Test) => Self::of_classes(part),
            _ => Self::of_classes(path),
        }
    }

    /// Images, folders of them and CIFAR binary files, in the order given.
    pub fn unlabelled(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            if path.is_dir() {
                all.add_folder(path, "has no PNG or JPEG images; name a folder that has some, or a CIFAR file")?;
            } else if folders::name(path).to_ascii_lowercase().trim_end_matches(".gz").ends_with(".bin") {
                all.add_records(Records::read(path)?);
            } else {
                all.items.push(Item::File(path.clone()));
            }
        }
        Ok(all)
    }

    fn of_cifar(given: &Path, files: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for file in files {
            if folders::is_image(file) {
                return Err(fault(file, "is one image; give a folder that holds a folder of images for each class"));
            }
            let records = Records::read(file)?;
            if all.records.first().is_some_and(|first| !first.is_laid_out_as(&records)) {
                return Err(fault(given, "mixes CIFAR-10 and CIFAR-100; give each a folder of its own"));
            }
            all.labels.extend(records.labels());
            all.add_records(records);
        }
        let lacking = || fault(given, "has only one of CIFAR's training and test sets; name the file to read");
        all.classes = all.records.first().ok_or_else(lacking)?.classes()?;
        Ok(all)
    }

    fn of_classes(path: &Path) -> Result<Self> {
        let Listing { folders, files } = Listing::of(path)?;
        if folders.is_empty() {
            let problem = "has neither a folder of images for each class nor CIFAR's binary files, such as train.bin";
            return Err(fault(path, problem));
        }
        let mut all =
            Self { left_out: files.into_iter().filter(|file| folders::is_image(file)).collect(), ..Self::default() };
        for (label, folder) in folders.iter().enumerate() {
            all.add_folder(folder, "is an empty class: it has no PNG or JPEG images; add some, or remove the folder")?;
            all.labels.resize(all.items.len(), label as u32);
            all.classes.push(folders::name(folder));
        }
        Ok(all)
    }

    fn add_folder(&mut self, folder: &Path, if_empty: &str) -> Result<()> {
        let images = images_under(folder, &mut self.left_out)?;
        if images.is_empty() {
            return Err(fault(folder, if_empty));
        }
        self.items.extend(images.into_iter().map(Item::File));
        Ok(())
    }

    fn add_records(&mut self, records: Records) {
        let file = self.records.len();
        self.items.extend((0..records.labels().len()).map(|index| Item::Record { file, index }));
        self.records.push(records);
    }

    /// How many images it has.
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// Each image's place in [`Self::classes`]. Both are empty if it is unlabelled.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The classes' names.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Files that are not images, and images that lie outside every class's folder.
    pub fn left_out(&self) -> &[PathBuf] {
        &self.left_out
    }

    /// An image's path, or a CIFAR file's with `#` and the record's number from 0.
    pub fn name(&self, image: usize) -> String {
        match &self.items[image] {
            Item::File(path) => path.display().to_string(),
            Item::Record { file, index } => format!("{}#{index}", self.records[*file].path.display()),
        }
    }

    /// The longest of the shorter sides of a few images from all over the set, or `most` if that is less.
    pub fn side(&self, most: usize) -> Result<usize> {
        let mut sampled = (0..self.count()).step_by(self.count().div_ceil(16).max(1));
        sampled.try_fold(1, |side, image| {
            let picture = self.picture(image, most)?;
            Ok(picture.width.min(picture.height).clamp(side, most.max(1)))
        })
    }

    /// It may come reduced, but not to a side shorter than `least_side`.
    pub(crate) fn picture(&self, image: usize, least_side: usize) -> Result<Picture> {
        match &self.items[image] {
            Item::File(path) => decode::read(path, least_side),
            Item::Record { file, index } => Ok(self.records[*file].picture(*index)),
        }
    }
}
