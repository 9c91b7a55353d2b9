//! Exporting a stored model or trace.

use std::path::Path;

use paceline_job::stored::trace::load_trace;
use paceline_job::{message, option};
use paceline_model::inputs_beside;

use crate::{Answer, Error, ExportFormat, Model, Result};

/// Writes the model at `path` in another program's format, as `paceline export` does. With the format `perfetto`, `path`
/// is a trace.
pub fn export_file(path: impl AsRef<Path>, format: &str, out: impl AsRef<Path>) -> Result<Answer> {
    let (path, out) = (path.as_ref(), out.as_ref());
    if format.eq_ignore_ascii_case("perfetto") {
        export_trace(path, out)
    } else {
        export_model(path, format.parse()?, out)
    }
}

fn export_model(path: &Path, format: ExportFormat, out: &Path) -> Result<Answer> {
    let model = Model::load(path)?;
    [out, &inputs_beside(out)].into_iter().try_for_each(|written| protect(path, "model", written))?;
    let (exported, mut answer) = (model.export(out, format)?, Answer::default());
    exported.warnings.into_iter().for_each(|warning| answer.warn(warning));
    answer.line("saved", format_args!("{} in the {format} format", out.display()));
    answer.line("inputs", exported.inputs.display());
    exported.instructions.iter().for_each(|step| answer.line("", step));
    answer.field("format", format);
    answer.field("features", model.features());
    answer.field("inputs", exported.inputs.to_string_lossy());
    answer.field("instructions", exported.instructions);
    Ok(answer)
}

fn export_trace(path: &Path, out: &Path) -> Result<Answer> {
    protect(path, "trace", out)?;
    let (trace, mut answer) = (load_trace(path)?, Answer::default());
    paceline_files::check_replaceable(out, paceline_files::Kind::Export)?;
    paceline_files::replace(out, |out| trace.write_perfetto(out))?;
    answer.line("saved", format_args!("{}, for Perfetto to open", out.display()));
    answer.field("format", "perfetto");
    answer.field("supersteps", trace.supersteps.len());
    Ok(answer)
}

/// Fails if `written` is the `source` itself.
fn protect(source: &Path, noun: &str, written: &Path) -> Result<()> {
    if written.canonicalize().is_ok_and(|written| source.canonicalize().ok() == Some(written)) {
        let written = written.display();
        return Err(Error::usage(message!(
            "{written} is the {noun} itself, which would be lost; choose another ",
            option("out")
        )));
    }
    Ok(())
}
