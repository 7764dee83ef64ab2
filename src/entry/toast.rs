//! The callbacks of out-of-line values.

use crate::pg::sys;

pub fn install(_routine: &mut sys::TableAmRoutine) {}
