//! Tests that run inside a backend.

mod errors;
mod pages;
mod preconditions;

#[cfg(test)]
pub fn setup(_options: Vec<&str>) {}

#[cfg(test)]
pub fn postgresql_conf_options() -> Vec<&'static str> {
    vec!["shared_preload_libraries = 'wal_delta'", "autovacuum = off"]
}
