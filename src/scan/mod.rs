//! Reading rows: sequential, bitmap, sample and analyze scans, and fetching by address.

pub mod fetch;
pub mod order;
pub mod page_rows;
pub mod sequential;
