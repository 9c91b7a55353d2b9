//! The command and the public crate, run as users run them.

mod bad_input;
mod comparing;
mod damage;
mod desk;
mod explaining;
mod faults;
mod forecasting;
mod formats;
mod inferring;
mod learning;
mod library;
mod mpi;
mod outputs;
mod real_data;
mod reference;
mod reports;
mod resuming;
mod sameness;
mod scaling;
mod shops;
mod tuning;
