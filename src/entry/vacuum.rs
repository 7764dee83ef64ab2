//! The callbacks of VACUUM.

use crate::pg::sys;

pub fn install(_routine: &mut sys::TableAmRoutine) {}
