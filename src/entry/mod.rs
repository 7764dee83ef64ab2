//! The access method's callbacks, the resource manager's, the hooks and the SQL functions.
//!
//! Each gives core's pointers the lifetimes of the wrappers, and calls the safe code inside a `boundary`. Only
//! what core's calling conventions need is done here: a scan's descriptor, the snapshot of an index build, and
//! signatures that differ between majors. Callbacks that a wrapper registers for itself are in `pg`.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each function here is called by core, as `boundary` requires")]

mod access_method;
mod btree;
mod chosen_pages;
mod definitions;
mod fetches;
mod files;
mod functions;
mod heap_guards;
mod maintenance;
mod resource_manager;
mod rows;
mod scans;
mod toast;

use crate::pg::runtime::error::boundary;
use crate::pg::runtime::shared;
use crate::settings;

pgrx::pg_module_magic!(name, version);

/// Defines a function that SQL can declare as `LANGUAGE c`, from a closure over its `Call`.
macro_rules! sql_function {
    ($name:ident, $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn calling_convention() -> &'static $crate::pg::sys::Pg_finfo_record {
                &$crate::pg::sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn function(
                call: $crate::pg::sys::FunctionCallInfo,
            ) -> $crate::pg::sys::Datum {
                let body: fn($crate::pg::sql::function::Call<'_>) -> $crate::pg::sys::Datum = $body;
                // SAFETY: core has just passed it.
                let call = unsafe { $crate::pg::sql::function::Call::from_raw(call) };
                $crate::pg::runtime::error::boundary(|| body(call))
            }
        };
    };
}
use sql_function;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _PG_init() {
    boundary(|| {
        settings::define();
        definitions::watch();
        heap_guards::install();
        btree::prepare();
        if shared::is_being_preloaded() {
            shared::request();
            resource_manager::register();
        }
        crate::pg::xact::commit::before_each(crate::table::adoption::before_commit);
    });
}
