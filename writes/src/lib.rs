//! Leaves unchanged 4 kB chunks out of WAL writes.
