//! Tables, through the public interface.

mod expressions;
mod formats;
mod harness;
mod outputs;
mod real_files;
mod recipes;
mod text;
