//! B-tree leaves: their records' formats, and a seeded simulation of crashes over the real rules and redo.
//!
//! `SIM_CRASHES` sets how many crashes to run, and `SIM_SEED` the first seed.

mod formats;
mod model;
mod recovery;
mod server;

use fastrand::Rng;
use server::{Breach, Server, Tally};

const CRASHES_PER_SEED: u64 = 10;

fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn simulate(breach: Option<Breach>, crashes: u64) -> Result<Tally, String> {
    let (first, mut tally) = (number("SIM_SEED", 0), Tally::default());
    for seed in first..first + crashes.div_ceil(CRASHES_PER_SEED) {
        let mut server = Server::new(Rng::with_seed(seed), breach, &mut tally);
        for _ in 0..CRASHES_PER_SEED {
            server.work();
            server.crash_and_recover().map_err(|fault| format!("SIM_SEED={seed}: {fault}"))?;
        }
    }
    Ok(tally)
}

#[test]
fn every_crash_is_recovered() {
    let tally = simulate(None, number("SIM_CRASHES", 5000)).unwrap();
    println!("{tally:?}");
    let Tally { torn, rebuilt, unproved, proved_by_list, images } = tally;
    assert!([torn, rebuilt, unproved, proved_by_list, images].iter().all(|&count| count > 0), "{tally:?}");
}

#[test]
fn every_broken_rule_is_noticed() {
    for breach in Breach::ALL {
        assert!(simulate(Some(breach), 5000).is_err(), "{breach:?} did no harm");
    }
}
