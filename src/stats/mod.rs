//! Error bars, convergence diagnostics and hypothesis tests. Nothing here knows a model or a device.

mod hotelling;
mod rhat;
mod sums;
mod tallies;
mod trace;
mod units;

pub use hotelling::hotelling_p_value;
pub use rhat::{rank_split_rhat, split_rhat};
pub use sums::{MIN_UNITS, Sums};
pub use tallies::{Census, GROUPS, Pace, Share, Tallies};
pub use trace::Trace;
pub use units::{Mean, Units};
