//! Models that other libraries trained. Each reader gives a [`Foreign`] model, which becomes one of ours.

mod foreign;
mod lightgbm;
mod tree;
mod xgboost;

use std::fmt::Display;
use std::path::Path;

use paceline_files::{Input, MAX_READ_BYTES};
use paceline_job::{Error, ErrorKind, Result, message, option};
use paceline_learn::loss::Loss;

use self::foreign::Foreign;
use crate::Model;

/// What a foreign file does not say, or says otherwise than the data does.
#[derive(Debug, Clone, Default)]
pub struct Import {
    /// The column that the model predicts, or several between commas.
    pub target: Option<String>,
    /// For ranking, the column that names each row's query.
    pub group: Option<String>,
    /// A name for each feature, in the model's order; empty for the file's own.
    pub features: Vec<String>,
    /// A label for each class, in the library's order; empty for the file's own, or else 0, 1 and so on.
    pub classes: Vec<String>,
}

/// A foreign model, as one of ours.
#[derive(Debug, Clone)]
pub struct Imported {
    /// The model.
    pub model: Model,
    /// `XGBoost` or `LightGBM`.
    pub library: &'static str,
    /// Where it must be used otherwise than in that library.
    pub warnings: Vec<String>,
}

/// Why a file cannot be imported. Each continues a sentence that begins with the file's name.
enum Refusal {
    /// It contradicts itself.
    Damaged(String),
    /// It is sound, but our models cannot do what it does.
    Unsupported(String),
}

type Read<T> = std::result::Result<T, Refusal>;

fn damaged(problem: impl Into<String>) -> Refusal {
    Refusal::Damaged(problem.into())
}

fn unsupported(what: impl Into<String>) -> Refusal {
    Refusal::Unsupported(what.into())
}

impl Import {
    /// Reads XGBoost's JSON or LightGBM's text, which may be compressed.
    pub fn file(&self, path: &Path) -> Result<Imported> {
        let input = Input::new(path)?.as_text(MAX_READ_BYTES)?;
        // A wrong file may be large, and is known by its beginning.
        Library::of(&input.head(HEAD_BYTES)?, &path.display())?;
        self.bytes(&input.head(usize::MAX)?, &path.display())
    }

    /// Reads such a file's bytes, which `place` names in messages.
    pub fn bytes(&self, bytes: &[u8], place: &dyn Display) -> Result<Imported> {
        if bytes.len() as u64 > MAX_READ_BYTES {
            return Err(Error::data(format!("{place} passes the limit of {} GiB", MAX_READ_BYTES >> 30)));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Library { name, read } = Library::of(&bytes[..bytes.len().min(HEAD_BYTES)], place)?;
        let refuse = |refusal| {
            let problem = match refusal {
                Refusal::Damaged(problem) => format!("{place} is a damaged {name} model: {problem:.300}"),
                Refusal::Unsupported(what) => format!("{place} cannot be imported: {what}"),
            };
            Error::new(ErrorKind::Format, problem)
        };
        let text = std::str::from_utf8(bytes).map_err(|_| refuse(damaged("it is not UTF-8 text")))?;
        let mut foreign = read(text).map_err(refuse)?;
        foreign.rename(self)?;
        let warnings = foreign.all_warnings();
        let mut model = foreign.into_model().map_err(refuse)?;
        if let Some(target) = &self.target {
            model.encoding.recipe = model.encoding.recipe.with_target_named(target)?;
        }
        if self.group.is_some() && !matches!(model.loss, Loss::Rank(_)) {
            return Err(Error::usage(message!(option("group"), " applies only to a model that ranks")));
        }
        model.group.clone_from(&self.group);
        // Loading checks all that prediction takes for granted, so what is imported can also be saved and opened.
        Ok(Imported { model: Model::from_bytes(&model.to_bytes(), place)?, library: name, warnings })
    }
}

const HEAD_BYTES: usize = 4096;

struct Library {
    name: &'static str,
    read: fn(&str) -> Read<Foreign>,
}

impl Library {
    /// The one that wrote a file with this beginning.
    fn of(head: &[u8], place: &dyn Display) -> Result<Self> {
        let text = String::from_utf8_lossy(head);
        let bare: String = text.split_whitespace().take(8).collect();
        let xgboost_advice = "save it in XGBoost with save_model(\"model.json\")";
        let problem = match head {
            _ if text.trim_start().lines().next().is_some_and(|line| line.trim() == "tree") => {
                return Ok(Self { name: "LightGBM", read: lightgbm::read });
            }
            _ if bare.starts_with(r#"{"format":"paceline-"#) => "is a Paceline file already".to_owned(),
            _ if bare.starts_with(r#"{"name":"tree""#) => {
                "is LightGBM's JSON dump; save the model as text, with save_model".to_owned()
            }
            _ if bare.starts_with("{\"") => return Ok(Self { name: "XGBoost", read: xgboost::read }),
            _ if bare.starts_with(r#"[{"nodeid""#) || bare.starts_with("booster[") => {
                format!("is a dump of XGBoost's trees, which lacks their base score and objective; {xgboost_advice}")
            }
            [b'{', b'L' | b'i' | b'U', ..] => format!("is XGBoost's binary UBJSON; {xgboost_advice}"),
            [0x80, 2..=5, ..] => "is a Python pickle; load it, and write the model with save_model".to_owned(),
            [] => "is empty".to_owned(),
            _ => "is neither XGBoost's JSON nor LightGBM's text, which their save_model writes".to_owned(),
        };
        Err(Error::new(ErrorKind::Format, format!("{place} {problem}")))
    }
}
