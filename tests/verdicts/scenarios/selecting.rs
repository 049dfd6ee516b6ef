//! Selecting namespaces, and dropping missing topics.

use super::*;

#[test]
fn globs_select_and_exclude_namespaces() {
    let cluster = cluster(1, 0);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    for (flags, selected) in [("--namespace acme/*", ORDERS), ("--namespace * --exclude-namespace ?cme/orders", IOT)] {
        let report = run(&format!("inspect --json {flags}"), &paths).exits(0).json();
        let names: Vec<_> = report["namespaces"].as_array().unwrap().iter().map(|own| &own["namespace"]).collect();
        assert_eq!((names, &report["covers"]), (vec![&json!(selected)], &json!("namespaces")));
    }
    run("inspect --namespace initech/*", &paths).exits(1).says("no namespace initech/*");
    run("inspect --exclude-namespace acme", &paths).exits(2).says("TENANT/NAMESPACE");
}

#[test]
fn a_topic_is_dropped_as_missing_only_by_a_current_list() {
    let dropping = |paths: &[PathBuf]| read(paths, |inputs| inputs.drop_missing_topics = true);
    for ensembles in [1, 3] {
        let mut cluster = cluster(ensembles, 0);
        let early = cluster.moment();
        cluster.put("/managed-ledgers/acme/orders/persistent/t0", b"");
        cluster.roll_over(LOG);
        let (copier, now) = (Copier::new(&cluster), cluster.moment());
        let current = dropping(&[copier.files(now), copier.all_stats(now)].concat());
        assert_complete(&current, ORDERS, &ttls(ORDERS, &[("t0", 1)]));
        assert_eq!(current.report["warnings"], json!([]));

        let stale = dropping(&[copier.bookies(now), copier.ensembles(early), copier.all_stats(now)].concat());
        assert_eq!(stale.policies(ORDERS), cluster.now.policies(ORDERS));
        let warning = stale.report["warnings"][0].as_str().unwrap();
        assert!(warning.contains("dropped nothing in acme/orders: ZooKeeper's list of its topics is older"));
    }

    let mut cluster = cluster(1, 0);
    let early = cluster.moment();
    cluster.put("/managed-ledgers/acme/orders/persistent/t0", b"");
    let ledger = cluster.create_ledger(Vec::new());
    cluster.write(ledger, b"a message of the new topic");
    cluster.tick();
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let stale = dropping(&[copier.bookies(now), copier.ensembles(early), copier.all_stats(now)].concat());
    assert_eq!(stale.policies(ORDERS), cluster.now.policies(ORDERS));

    let narrowed = export(&copier.files(now), &[IOT.into()], &copier.fresh("bundle")).unwrap();
    let unlisted = dropping(&[copier.bookies(now), vec![narrowed], copier.all_stats(now)].concat());
    assert_eq!([unlisted.policies(ORDERS), unlisted.policies(IOT)], [cluster.now.policies(ORDERS), Policies::new()]);
    assert!(unlisted.report["warnings"][0].as_str().unwrap().contains("acme/orders: no input has a whole list"));
}

#[test]
fn an_exclusion_of_nothing_or_of_everything_is_named() {
    let cluster = cluster(1, 0);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    run("inspect -q --exclude-namespace acme/ordres", &paths).exits(0).says("acme/ordres matches no namespace");
    run("inspect --exclude-namespace */*", &paths).exits(1).says("--exclude-namespace leaves out every namespace");
    let narrowed = read(&paths, |inputs| (inputs.excluded_namespaces, inputs.all_ledgers) = (vec![IOT.into()], true));
    let fates = narrowed.report["ledger_accounts"].as_array().unwrap().iter().map(|account| &account["fate"]);
    assert_eq!(Vec::from_iter(fates), ["left-out", "counted"]);
    assert_eq!(narrowed.report["warnings"], json!([]));
}

#[test]
fn only_a_tree_of_managed_ledgers_lists_topics_and_a_bundle_keeps_its_own() {
    let mut cluster = cluster(3, 0);
    cluster.put("/managed-ledgers/globex/iot/persistent/t0", b"");
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let dropping = |paths: &[PathBuf]| read(paths, |inputs| inputs.drop_missing_topics = true);
    let without_topics = [copier.bookies(now), vec![copier.ensemble(1, now)], copier.all_stats(now)].concat();
    assert!(dropping(&without_topics).error.contains("--drop-missing-topics"));

    let narrowed = export(&copier.files(now), &[IOT.into()], &copier.fresh("bundle")).unwrap();
    let reading = dropping(&[without_topics, vec![narrowed]].concat());
    assert_eq!(
        [reading.policies(ORDERS), reading.policies(IOT)],
        [cluster.now.policies(ORDERS), ttls(IOT, &[("t0", 1)])]
    );
}

#[test]
fn no_topic_is_dropped_by_a_configuration_store_or_by_a_cut_log() {
    let dropping = |paths: &[PathBuf]| read(paths, |inputs| inputs.drop_missing_topics = true);
    let split = cluster(3, 0);
    let (copier, now) = (Copier::new(&split), split.moment());
    let narrowed = export(&copier.files(now), &[IOT.into()], &copier.fresh("bundle")).unwrap();
    let unlisted = dropping(&[copier.bookies(now), vec![copier.ensemble(1, now), narrowed]].concat());
    assert_eq!(unlisted.policies(ORDERS), split.now.policies(ORDERS));

    let mut cluster = cluster(1, 0);
    cluster.snapshot(0);
    cluster.roll_over(LOG);
    cluster.elect(0);
    cluster.roll_over(LOG);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    let is_before = |file: &PathBuf| file.file_stem().unwrap() == "log" && file.extension().unwrap().len() < 9;
    let before = files(&paths[1]).into_iter().find(is_before).unwrap();
    fs::write(&before, &fs::read(&before).unwrap()[..200]).unwrap();
    assert_eq!(dropping(&paths).policies(ORDERS), cluster.now.policies(ORDERS));
}
