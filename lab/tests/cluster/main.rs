//! Tests on real servers: crashes, standbys, backups and damage. One binary, to link once.
//!
//! A test that cannot run everywhere never returns early. It is marked `#[ignore = "needs ..."]`, and
//! `scripts/test-cluster`, which lists the needs, runs it where it can.

/// Makes two tests of each `fn(checksums: bool)`, with any attribute that precedes its name.
macro_rules! with_and_without_checksums {
    ($($(#[$attribute:meta])? $test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            $(#[$attribute])?
            fn with_checksums() {
                super::$test(true);
            }

            #[test]
            $(#[$attribute])?
            fn without_checksums() {
                super::$test(false);
            }
        }
    )+};
}

mod backup;
mod borrowing;
mod check;
mod checkpoint_race;
mod contrib;
mod convert;
mod crash;
mod damage;
mod differential;
mod extensions;
mod failover;
mod flips;
mod interruption;
mod large_values;
mod leaves;
mod logical;
mod maintenance;
mod pgbackrest;
mod preload;
mod readme;
mod repack;
mod repair;
mod replay;
mod sample;
mod small_writes;
mod standby;
mod status;
mod support;
mod sysbench;
mod thrift;
mod unflushed;
mod upgrade;
mod usage;
mod vacuum;
mod wraparound;
