//! The callbacks of building and cleaning indexes.

use crate::pg::sys;

pub fn install(_routine: &mut sys::TableAmRoutine) {}
