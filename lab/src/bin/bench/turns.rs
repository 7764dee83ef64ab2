//! Comparing CPU times closely. Each variant has a schema and a session on one server, and they take short
//! turns, so that the machine's changes of pace fall on all alike.

use std::collections::BTreeMap;

use lab::Sql;
use lab::postgres::Client;

use crate::case::{Sample, Variant};
use crate::meter;
use crate::server::Server;
use crate::workload::{SameRows, Stretches};

/// How many turns each variant has between two checkpoints.
const TURNS: u64 = 10;

/// The variants of one round.
pub struct Turns(Vec<Player>);

struct Player {
    variant: Variant,
    client: Client,
    /// Its CPU time since the last metric, in nanoseconds.
    cpu: f64,
    sample: Sample,
}

/// A trial for [`crate::case::Case::run`], with [`Variant::UNTUNED`]. The first variant that a round asks for
/// has all of them set up, its own tables first, and has `work` done.
pub fn trial(
    server: &Server,
    set_up: impl Fn(Variant),
    work: impl Fn(&mut Turns),
) -> impl FnMut(Variant) -> Sample {
    let mut samples = BTreeMap::new();
    move |wanted| {
        if !samples.contains_key(&wanted) {
            let mut variants = Variant::UNTUNED.to_vec();
            variants.sort_by_key(|&variant| variant < wanted);
            let mut turns =
                Turns(variants.iter().map(|&variant| Player::new(server, variant, &set_up)).collect());
            work(&mut turns);
            let mut same_rows = SameRows::default();
            for Player { variant, sample, .. } in turns.0 {
                server.run(&format!("ALTER SCHEMA {variant:?} RENAME TO work"));
                same_rows.check(server, variant);
                server.run("DROP SCHEMA work CASCADE");
                samples.insert(variant, sample);
            }
        }
        samples.remove(&wanted).expect("only untuned variants share a server's settings")
    }
}

impl Player {
    fn new(server: &Server, variant: Variant, set_up: impl Fn(Variant)) -> Self {
        set_up(variant);
        let mut client = server.connect();
        client
            .run(&format!("ALTER SCHEMA work RENAME TO {variant:?}; SET search_path = {variant:?}, public"));
        Self { variant, client, cpu: 0.0, sample: Vec::new() }
    }
}

impl Turns {
    /// Has each variant run `sql`. Another one is first next time.
    pub fn each(&mut self, sql: &str) {
        for player in &mut self.0 {
            player.cpu += meter::cpu_time(&mut player.client, |client| client.run(sql));
        }
        self.0.rotate_left(1);
    }

    pub fn stretches(&mut self, stretches: &Stretches, statement: &str) {
        let done = |turn: u64| turn * stretches.length / TURNS;
        for turn in 0..stretches.count * TURNS {
            if turn % TURNS == 0 {
                self.0[0].client.run("CHECKPOINT");
            }
            self.each(&stretches.block(statement, done(turn), done(turn + 1) - done(turn)));
        }
    }

    /// Ends a metric: the CPU time since the last one, for each of so many operations.
    pub fn note_cpu(&mut self, metric: &'static str, operations: u64) {
        for player in &mut self.0 {
            player.sample.push((metric, std::mem::take(&mut player.cpu) / operations as f64));
        }
    }

    pub fn note_value(&mut self, metric: &'static str, query: &str) {
        for player in &mut self.0 {
            player.sample.push((metric, player.client.value(query)));
        }
    }
}
