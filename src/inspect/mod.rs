//! What the SQL functions do: they report on WAL, tables and the server.

pub mod check;
pub mod contents;
pub mod discard;
mod open;
pub mod page;
mod range;
pub mod records;
pub mod stats;
pub mod status;
pub mod usage;
pub mod verify;

pub use open::{block, open};

/// Adds the fields of one JSON object to another.
fn extend(object: &mut serde_json::Value, more: serde_json::Value) {
    if let (Some(object), serde_json::Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
}
