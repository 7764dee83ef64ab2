//! Tests on real servers: crashes, standbys, backups and damage. One binary, to link once.

/// Makes two tests of each `fn(checksums: bool)`.
macro_rules! with_and_without_checksums {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn with_checksums() {
                super::$test(true);
            }

            #[test]
            fn without_checksums() {
                super::$test(false);
            }
        }
    )+};
}

mod backup;
mod checkpoint_race;
mod crash;
mod damage;
mod differential;
mod failover;
mod interruption;
mod large_values;
mod logical;
mod maintenance;
mod pgbackrest;
mod preload;
mod readme;
mod repack;
mod repair;
mod sample;
mod small_writes;
mod standby;
mod status;
mod support;
mod sysbench;
mod thrift;
mod upgrade;
mod usage;
mod vacuum;
mod wraparound;
