//! The callbacks of CLUSTER and VACUUM FULL.

use crate::pg::sys;

pub fn install(_routine: &mut sys::TableAmRoutine) {}
