//! The scripts that run private servers, and what a release says of itself.

use std::process::Command;

use crate::support::{Database, checkout, directory_from_scripts, wait_until};

#[test]
fn server_stops_when_its_script_is_killed() {
    let server = directory_from_scripts("PG_TALLY_CLUSTERS").join("killed");
    let script = "source scripts/lib/common.sh
        server=$1 PGHOST=$1/cluster
        install -d -m 711 $server
        stop_server_on_exit
        start_server 'fsync = off'
        echo started
        kill -KILL $$";
    let mut bash = Command::new("bash");
    let output = bash.current_dir(checkout()).args(["-c", script, "bash"]).arg(&server).output();
    assert_eq!(output.unwrap().stdout, b"started\n");
    wait_until("the server stops", || !server.join("cluster/data/postmaster.pid").exists());
}

#[test]
fn pgxn_metadata_has_the_version_of_the_extension() {
    let metadata = std::fs::read_to_string(checkout().join("META.json")).unwrap();
    let query = "SELECT meta->>'version', meta#>>'{provides,pg_tally,version}', extversion
                 FROM pg_extension, CAST($1::text AS json) AS meta WHERE extname = 'pg_tally'";
    let row = Database::fresh().connect().query_one(query, &[&metadata]).unwrap();
    assert_eq!([0, 1, 2].map(|column| row.get::<_, &str>(column)), [env!("CARGO_PKG_VERSION"); 3]);
}
