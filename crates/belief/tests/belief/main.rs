//! Every method against brute force, and every reader against the model that was written.

mod bounded;
mod brute;
mod fuzzing;
mod methods;
mod reading;
mod sameness;
