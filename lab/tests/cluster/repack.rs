//! pg_repack, which swaps a table's files for those of a copy that has the default access method.

use lab::{Cluster, Run};

use crate::support::{Ledger, Load, server};

fn repack(cluster: &Cluster, table: &str, method: &str) -> Result<String, String> {
    let mut pg_repack = cluster.tool("pg_repack");
    pg_repack.env("PGOPTIONS", format!("-c default_table_access_method={method}"));
    pg_repack.args(["--no-kill-backend", "--table", table]).try_run()
}

#[test]
#[ignore = "needs pg_repack.so"]
fn a_busy_table_is_repacked_with_its_own_method_and_no_other() {
    let (mut cluster, method) = (server(true).start(), lab::access_method());
    let ledger = Ledger::create(&cluster);
    cluster.run("CREATE EXTENSION pg_repack");
    let file = cluster.relation_path("ledger");

    let load = Load::start_without_vacuum(&ledger, &cluster);
    if method != "heap" {
        for (table, right, wrong) in [("ledger", &*method, "heap"), ("progress", "heap", &*method)] {
            let report = repack(&cluster, table, wrong).expect_err("the methods differ");
            assert!(report.contains(&format!("default_table_access_method={right}")), "{report}");
        }
        assert_eq!(cluster.relation_path("ledger"), file);
    }
    repack(&cluster, "ledger", &method).unwrap_or_else(|report| panic!("{report}"));
    assert_ne!(cluster.relation_path("ledger"), file);
    load.advance(50);
    load.crash(&mut cluster);
    cluster.start();
    ledger.check(&cluster);
}
