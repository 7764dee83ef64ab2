//! Logical decoding and replication. Heap is the oracle: the same statements must give the same changes.

mod changes;
mod conversion;
mod published;
mod routes;
mod slots;
mod subscribers;
mod twins;
mod upgrade;
mod workload;

use lab::{Builder, Cluster};

/// Text that does not compress, so that its length decides whether it goes out of line.
const NOISE: &str = "
    CREATE FUNCTION noise(seed bigint, len int) RETURNS text LANGUAGE sql IMMUTABLE AS $$
        SELECT left(string_agg(md5(seed || ':' || i), '' ORDER BY i), len) FROM generate_series(0, len / 32) i
    $$;";

/// A server that can publish and subscribe. With so little memory for decoding, modest transactions spill.
fn server() -> Builder {
    crate::support::server(false)
        .set("wal_level", "logical")
        .set("logical_decoding_work_mem", "64kB")
        .set("max_prepared_transactions", "10")
        .set("wal_writer_delay", "10ms")
        .set("autovacuum", "off")
}

/// A [`server`] that logs for decoding only what is published.
fn withholding_server() -> Builder {
    server().set("wal_delta.decode", "published")
}

/// Subscribes to the publication `name` under the same name, and waits for the end of the initial copy.
fn subscribe(subscriber: &Cluster, publisher: &Cluster, name: &str, options: &str) {
    let source = publisher.conninfo();
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION {name} CONNECTION '{source}' PUBLICATION {name} WITH ({options})"
    ));
    wait_for_subscriber(
        subscriber,
        "SELECT NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')",
    );
}

/// Waits until the subscription has applied all that the publisher has committed.
fn catch_up(subscriber: &Cluster, publisher: &Cluster) {
    let end = publisher.flush_wal();
    let query = format!("SELECT max(latest_end_lsn) >= '{end}' FROM pg_stat_subscription");
    wait_for_subscriber(subscriber, &query);
}

/// A worker that fails is started again for ever, so this gives up at the first error.
#[track_caller]
fn wait_for_subscriber(subscriber: &Cluster, condition: &str) {
    let errors = "(SELECT sum(apply_error_count + sync_error_count) FROM pg_stat_subscription_stats)";
    subscriber.wait_for_query(&format!("SELECT ({condition}) OR {errors} > 0"));
    assert!(subscriber.value::<bool>(&format!("SELECT {errors} = 0")), "a subscription has failed");
}
