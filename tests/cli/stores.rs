//! Metadata stores that cannot be read, and what is said about them.

use std::net::TcpListener;

use serde_json::json;

use crate::support::{Scratch, capture, run};

#[test]
fn a_stopped_standalone_is_told_of_its_rocksdb_store_and_the_ways_out() {
    let scratch = Scratch::new();
    ["CURRENT", "IDENTITY", "000004.log"]
        .iter()
        .for_each(|name| drop(scratch.write(format!("data/metadata/{name}"), "x")));
    let (store, bookie) = (scratch.path("data/metadata"), scratch.path("data/standalone/bookkeeper0"));
    run("inspect", &[&store]).exits(1).says("is the RocksDB metadata store").says("data/standalone/bookkeeper0");

    std::fs::create_dir(bookie.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(capture("simple-2.7.4").join("bookie0"), &bookie).unwrap();
    for input in [scratch.root(), &scratch.path("data"), &bookie, &bookie.join("ledgers")] {
        let told = run("inspect --json", &[input]).exits(0).says(store.to_str().unwrap()).says("--from-bookies");
        assert_eq!(told.never_says("ZooKeeper").json()["doubt_kinds"], json!(["no-metadata"]));
    }
}

#[test]
fn another_kind_of_store_is_referred_to_the_admin_api() {
    for address in ["oxia://127.0.0.1:1/broker", "metadata-store:etcd:http://127.0.0.1:1", "rocksdb://data/metadata"] {
        run("inspect", &[address]).exits(1).says("only ZooKeeper is read").says("--from-bookies");
    }
}

#[test]
fn a_server_that_is_no_zookeeper_and_a_bad_login_file_are_named() {
    let (scratch, listener) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("zk:{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    run("inspect --timeout 1", &[&address])
        .exits(1)
        .says(&format!("{address} takes connections, and gives no session"));

    for login in ["hunter2", "", "reader:hunter2\nwriter:hunter2"] {
        let file = scratch.write("login", login);
        run(&format!("inspect {address} --zk-login-file"), &[file])
            .exits(1)
            .says("USER:PASSWORD")
            .never_says("hunter2");
    }
}

#[test]
fn a_folder_that_is_named_like_an_address_is_a_folder() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(capture("simple-2.7.4").join("bookie0"), scratch.path("zk:copy")).unwrap();
    let mut command = crate::support::command("inspect --json", &["zk:copy"]);
    let report = crate::support::Run::of(command.current_dir(scratch.root()), b"").exits(0).json();
    assert_eq!(report["doubt_kinds"], json!(["no-metadata"]));
}
