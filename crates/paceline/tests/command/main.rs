//! The command and the public crate, run as users run them.

mod bad_input;
mod comparing;
mod completing;
mod damage;
mod damaged_expressions;
mod desk;
mod explaining;
mod faults;
mod forecasting;
mod formats;
mod inferring;
mod interruptions;
mod learning;
mod library;
mod mpi;
mod mutants;
mod outputs;
mod real_data;
mod reference;
mod reports;
mod resuming;
mod sameness;
mod scaling;
mod shops;
mod tuning;
