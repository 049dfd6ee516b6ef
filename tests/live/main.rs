//! ledgerlift against real Pulsar brokers. Starting a cluster takes a while, so each test runs several scenarios on one.
//!
//! Without Java and Maven the tests say that they were skipped, and with `CI` set they fail.

mod admin;
mod busy_front;
mod damage;
mod deadlock;
mod fault_proxy;
#[path = "../support/interface.rs"]
mod interface;
mod issuer;
#[path = "../support/java.rs"]
mod java;
mod lab;
mod old_cluster;
mod runbook;
mod tool;
mod wire;
mod zookeeper_tap;

mod batches;
mod bookies;
mod bookies_secured;
mod faults;
mod logins;
mod metadata_store;
mod moving;
mod outages;
mod peers;
mod reaching;
mod reading;
mod rebuilding;
mod released;
mod replaying;
mod restoring;
mod secured;
mod sizes;
mod stalling;
mod upgrading;
mod whole_move;

use deadlock::despite_deadlocks;
use lab::Lab;

/// Compaction runs when a scenario asks for it, not at a moment of the broker's choosing.
const QUIET: [&str; 2] = ["--set", "brokerServiceCompactionMonitorIntervalInSeconds=0"];

/// By its name it starts early, so that its five minutes of waiting pass while other tests run.
#[test]
fn a_cluster_moves_in_one_command() {
    let defaults = ["--auth", "--brokers", "2", "--set", "brokerDeleteInactiveTopicsEnabled=true"];
    let Some(mut lab) = Lab::start("4.2.4", &defaults) else { return };
    let blue = ["--cluster", old_cluster::NAME];
    let old = whole_move::Stopped::new(lab.start_beside("2.7.4", &blue), "2.7.4");
    lab.scenario("nothing changes unasked", || whole_move::nothing_changes_unasked(&old, &lab));
    let ended = whole_move::a_killed_move_is_finished(&old, &lab);
    lab.scenario("an unprotected topic", || whole_move::move_an_unprotected_topic(&old, &lab));
    lab.scenario("a real client", || whole_move::a_granted_client_uses_its_schema(&lab, "acme/orders"));
    lab.scenario("what differs", || whole_move::what_differs_is_left_or_saved(&old, &lab));
    lab.scenario("odd subscriptions", || whole_move::subscriptions_keep_odd_names(&lab));
    lab.scenario("429 and 503", || whole_move::a_busy_cluster_is_waited_for(&old, &lab));

    let live = lab.start_beside("3.0.7", &[&blue[..], &["--set", "ttlDurationDefaultInSeconds=600"]].concat());
    lab.scenario("a live 3.0.7", || whole_move::a_live_cluster_is_moved(&live, "3.0.7", &lab));
    lab.scenario("a real client", || whole_move::a_granted_client_uses_its_schema(&lab, "live/orders"));
    lab.scenario("replication", || whole_move::replication_must_be_asked_for(&live, &lab));
    drop(live);

    let older = lab.start_beside("2.8.2", &["--auth", "--brokers", "2"]);
    older.scenario("the runbook", || whole_move::the_runbook_finishes_a_killed_move(&old, &older));
    older.scenario("a real client", || whole_move::a_granted_client_uses_its_schema(&older, "acme/orders"));
    older.scenario("losses", || {
        whole_move::what_a_release_cannot_hold_is_a_loss(&lab.dir().join("live.bundle"), &older)
    });
    older.scenario("odd subscriptions", || whole_move::subscriptions_keep_odd_names(&older));
    older.scenario("a stalled source", || whole_move::a_source_that_has_stalled_gets_a_warning(&older));
    drop(older);

    lab.end_turn();
    lab.scenario("five minutes later", || whole_move::the_move_stands_after_five_minutes(&old, &lab, ended));
}

#[test]
fn a_move_to_2_8_0() {
    despite_deadlocks(|| {
        let Some(mut lab) = Lab::start("2.8.0", &QUIET) else { return };
        lab.scenario("preflight lists every problem", || replaying::preflight_lists_every_problem(&lab));
        lab.scenario("a short read points to the files", || reading::a_short_read_is_incomplete_until_repaired(&lab));
        let moved = moving::move_busy_cluster(&lab, "2.8.0");
        // Loading a partitioned log often deadlocks this broker, so it is kept from reading while the logs are checked.
        lab.set_options(&[QUIET, ["--set", "topicLevelPoliciesEnabled=false"]].concat());
        lab.scenario("compaction and two restarts", || moved.assert_log_stays_whole(&lab));
        lab.scenario("policies are off", || replaying::disabled_policies_are_refused(&lab));
        lab.scenario("no log is loaded for its stats", || {
            bookies::a_broker_without_policies_is_not_made_to_load_a_log(&lab, "acme/orders")
        });
        lab.set_options(&QUIET);
        lab.restart_broker();
        lab.scenario("what is not served is cured", || moved.cure_what_is_not_served(&lab));
    });
}

#[test]
fn a_move_to_2_8_2() {
    let Some(lab) = Lab::start("2.8.2", &QUIET) else { return };
    lab.scenario("reading creates nothing", || reading::reading_creates_nothing(&lab));
    let moved = moving::move_busy_cluster(&lab, "2.8.2");
    lab.scenario("compaction and two restarts", || moved.assert_still_served(&lab));
    lab.scenario("a live cluster is an input", || reading::every_command_reads_a_cluster(&lab));
    lab.scenario("the runbook for a move", || moved.follow_the_runbook(&lab));
    lab.scenario("the runbook for a backup", || reading::follow_the_backup_runbook(&lab));
    lab.scenario("undo", || replaying::undo_restores_the_earlier_state(&lab));
    lab.scenario("history", || replaying::a_history_is_folded_first(&lab));
    lab.scenario("odd names", || replaying::odd_names_are_routed_and_served(&lab));
    lab.scenario("no batches", || batches::a_large_replay_outlasts_deletion_compaction_and_a_load(&lab, 1));
    lab.scenario("a deleted member", || batches::a_load_that_waits_for_a_deleted_member_is_cured(&lab, "2.8.2"));
    lab.scenario("a limit on consumers", || stalling::a_namespace_at_its_limit_stops_no_other(&lab));
    lab.scenario("killed halfway", || faults::a_killed_replay_is_finished_by_a_rerun(&lab));
    lab.scenario("broker restart", || faults::a_replay_outlasts_a_restart(&lab));
    lab.scenario("network faults", || faults::replay_converges_through_faults(&lab));
    lab.scenario("faults among the events", || faults::one_replay_gets_over_faults(&lab, "2.8.2"));
}

#[test]
fn a_move_to_4_2_4() {
    let Some(mut lab) = Lab::start("4.2.4", &QUIET) else { return };
    let moved = moving::move_busy_cluster(&lab, "4.2.4");
    lab.scenario("compaction and two restarts", || moved.assert_still_served(&lab));
    lab.scenario("odd names", || replaying::odd_names_are_routed_and_served(&lab));
    lab.scenario("the newest policies", || replaying::global_and_recent_policies_are_served(&lab));
    lab.scenario("a list without this cluster", || replaying::a_fatal_cluster_list_is_refused(&lab));
    lab.scenario("the released interface", || released::exit_codes_and_json_fields_are_kept(&lab));
    lab.scenario("batches", || batches::a_large_replay_outlasts_deletion_compaction_and_a_load(&lab, 10));
    lab.scenario("faults among the batches", || faults::one_replay_gets_over_faults(&lab, "4.2.4"));
    lab.scenario("a long subscription name", || sizes::a_name_too_long_to_ask_about_is_passed_over(&lab));
    sizes::write_before_the_limit_is_lowered(&lab);
    lab.set_options(&[QUIET, ["--set", sizes::LOW_LIMIT]].concat());
    lab.restart_broker();
    lab.scenario("stored entries past the limit", || sizes::entries_that_brokers_discard_are_named(&lab));
    lab.scenario("new events past the limit", || sizes::what_is_published_stays_within_the_limit(&lab));
    lab.scenario("an entry far past the limit", || sizes::an_entry_far_past_the_limit_points_to_it(&lab));
}

#[test]
fn restores_on_4_2_4_beside_a_peer() {
    let Some(mut lab) = Lab::start("4.2.4", &QUIET) else { return };
    lab.scenario("a dry run stores nothing", || restoring::a_dry_run_stores_nothing(&lab));
    lab.scenario("each restore has its undo file", || restoring::each_restore_has_an_exact_undo_file(&lab));
    lab.scenario("prune and scope", || restoring::a_prune_clears_what_is_selected_and_is_undone(&lab));
    lab.scenario("invalid values", || restoring::what_the_admin_api_refuses_is_refused(&lab));
    lab.scenario("a vendor's field", || restoring::a_vendors_field_survives_undo_and_repair(&lab));
    lab.scenario("slips", || restoring::slips_are_said_by_every_command_on_a_cluster(&lab));
    lab.scenario("a Pulsar proxy", || reaching::a_replay_and_its_undo_go_through_a_proxy(&lab));

    let west = lab.start_peer("west");
    lab.scenario("global sets reach the peer", || peers::global_sets_are_followed_to_the_peer(&lab, &west));
    lab.scenario("a list without the peer", || peers::a_list_that_lacks_the_peer_is_refused(&lab, &west));
    lab.scenario("batches stay here", || batches::a_batch_stays_on_its_cluster(&lab, &west));
    lab.scenario("the peer's namespace", || peers::a_namespace_of_the_peer_is_refused(&lab));
    lab.scenario("two clusters, one undo name", || {
        peers::another_cluster_is_an_input_and_gets_its_own_undo_file(&lab, &west)
    });
    lab.scenario("the peer is down", || peers::a_peer_that_is_down_needs_a_flag(&lab, &west));
    drop(west);

    lab.add_broker("4.2.4");
    lab.scenario("finished through another broker", || {
        reaching::a_killed_replay_is_finished_through_another_broker(&lab)
    });
    lab.scenario("a broker dies for good", || reaching::a_replay_outlives_its_broker(&lab));
}

#[test]
fn restores_on_3_0_7_beside_a_peer() {
    let Some(mut lab) = Lab::start("3.0.7", &QUIET) else { return };
    lab.scenario("a dry run stores nothing", || restoring::a_dry_run_stores_nothing(&lab));
    moving::move_busy_cluster(&lab, "3.0.7");
    lab.scenario("undo", || replaying::undo_restores_the_earlier_state(&lab));
    lab.scenario("both scopes under one key", || restoring::both_scopes_are_restored_without_a_loss(&lab));
    lab.scenario("batches", || batches::a_large_replay_outlasts_deletion_compaction_and_a_load(&lab, 10));

    let mut west = lab.start_peer("west");
    lab.scenario("global sets reach the peer", || peers::global_sets_are_followed_to_the_peer(&lab, &west));
    lab.scenario("a list without the peer", || peers::a_list_that_lacks_the_peer_is_refused(&lab, &west));
    lab.scenario("batches stay here", || batches::a_batch_stays_on_its_cluster(&lab, &west));
    lab.scenario("the peer's local set", || peers::a_set_that_would_erase_the_peers_is_refused(&lab, &west));
    west.set_options(&["--set", "systemTopicEnabled=false"]);
    west.restart_broker();
    lab.scenario("system topics are off", || restoring::disabled_system_topics_are_noticed(&west));
    lab.scenario("a schema without a topic", || whole_move::a_schema_without_a_topic_is_carried(&west));
    drop(west);

    lab.add_broker("4.2.4");
    lab.scenario("mixed releases", || reaching::mixed_releases_stop_a_repair_and_not_a_replay(&lab));
}

#[test]
fn a_secured_cluster_of_two_brokers() {
    let Some(lab) = Lab::start("4.2.4", &[["--auth", "--tls", "--brokers", "2"], logins::SETTINGS].concat()) else {
        return;
    };
    lab.scenario("every way to log in", || secured::every_way_to_log_in_works(&lab));
    lab.scenario("refusals", || secured::refusals_are_clear(&lab));
    lab.scenario("redirects and unloads", || secured::a_replay_follows_topics_between_brokers(&lab));
    lab.scenario("OAuth 2 from flags", || logins::oauth2_from_flags_outlasts_its_tokens(&lab));
    lab.scenario("OAuth 2 from client.conf", || logins::oauth2_from_client_conf_needs_no_url(&lab));
    lab.scenario("an issuer's refusal", || logins::an_issuers_refusal_is_clear(&lab));
    lab.scenario("a token file", || logins::a_token_file_is_read_again(&lab));
    lab.scenario("X.509 version 1", || logins::a_certificate_from_pulsars_guide_logs_in(&lab));
    lab.scenario("prefixed subscriptions", || logins::a_reader_is_named_after_its_role_where_that_is_asked(&lab));
}

#[test]
fn policies_in_the_metadata_store_of_4_2_4() {
    let Some(mut lab) = Lab::start("4.2.4", &QUIET) else { return };
    metadata_store::set_up_logs(&lab);
    metadata_store::the_runbook_goes_there_and_back(&mut lab, &QUIET);
    lab.scenario("every route", || metadata_store::every_route_reads_the_same(&lab));
    lab.scenario("replay and undo", || metadata_store::a_replay_and_its_undo_go_through_the_admin_api(&lab));
    lab.scenario("a killed replay", || metadata_store::a_killed_replay_keeps_its_undo_file_whole(&lab));
    lab.scenario("a move", || metadata_store::a_move_creates_no_log(&lab));
    lab.scenario("a log hides them", || metadata_store::a_log_that_hides_them_is_a_doubt(&lab));
    lab.set_options(&[metadata_store::UNKNOWN_SERVICE]);
    lab.restart_broker();
    lab.scenario("an unknown service", || metadata_store::an_unknown_service_is_never_complete(&lab));
}

#[test]
fn a_secured_2_7_1() {
    let Some(lab) = Lab::start("2.7.1", &["--auth"]) else { return };
    lab.scenario("no version route", || logins::a_release_without_a_version_route_is_told(&lab));
}

#[test]
fn a_move_to_5_0_1() {
    if !java::is_21_available() {
        return;
    }
    let Some(lab) = Lab::start("5.0.1", &[&QUIET[..], &reaching::LISTENERS].concat()) else { return };
    moving::move_busy_cluster(&lab, "5.0.1");
    lab.scenario("undo", || replaying::undo_restores_the_earlier_state(&lab));
    lab.scenario("the newest policies", || replaying::global_and_recent_policies_are_served(&lab));
    lab.scenario("repair", || lab.run("repair --url URL --namespace undo/n").exits(0).says("healthy   undo/n"));
    lab.scenario("batches", || batches::a_large_replay_outlasts_deletion_compaction_and_a_load(&lab, 10));
    lab.scenario("a listener", || reaching::a_named_listener_is_used(&lab));
    lab.scenario("hidden brokers", || reaching::brokers_that_cannot_be_reached_are_found_out_at_once(&lab));
}

#[test]
fn an_upgrade_in_place_to_2_8_0() {
    despite_deadlocks(|| {
        let Some(lab) = upgrading::break_by_upgrading("2.8.0") else { return };
        lab.scenario("repair", || upgrading::repair_from_a_live_read(&lab));
        upgrading::assert_cured(&lab);
    });
}

#[test]
fn an_upgrade_in_place_to_2_8_1() {
    let Some(lab) = upgrading::break_by_upgrading("2.8.1") else { return };
    lab.scenario("settings come back", || faults::repair_always_restores_settings(&lab));
    lab.scenario("network faults", || faults::repair_converges_through_faults(&lab));
    upgrading::assert_cured(&lab);
}

#[test]
fn an_upgrade_in_place_to_2_8_2() {
    despite_deadlocks(|| {
        let Some(mut lab) = upgrading::break_by_upgrading("2.8.2") else { return };
        lab.scenario("the runbook for a repair", || upgrading::runbook(&lab).follow("In the window"));
        upgrading::assert_cured(&lab);
        lab.switch_broker_to("2.7.4");
        lab.scenario("going back to 2.7.4", || upgrading::go_back(&lab));
    });
}

/// Trims soon, so that a topic without its retention would be seen to lose messages.
const TRIMMING: [&str; 2] = ["--set", "retentionCheckIntervalInSeconds=1"];

#[test]
fn outages_on_2_10_5_and_3_0_7() {
    let Some(mut lab) = Lab::start("2.10.5", &[QUIET, TRIMMING].concat()) else { return };
    moving::move_busy_cluster(&lab, "2.10.5");
    lab.scenario("undo", || replaying::undo_restores_the_earlier_state(&lab));
    lab.scenario("a terminated partition", || outages::a_terminated_partition_is_rebuilt(&lab));
    let incidents = [outages::ON_EVERY_RELEASE.as_slice(), &outages::ON_3_0_7].concat();
    outages::set_up_before_an_upgrade(&lab, &incidents);
    lab.populate("cured/two-schemas", 0);
    lab.switch_broker_to("3.0.7");
    lab.scenario("the older of two schemas", || outages::a_lost_schema_is_replaced(&lab, "cured/two-schemas", 2));
    lab.populate("cured/schema", 0);
    lab.scenario("a lost schema", || outages::a_lost_schema_is_replaced(&lab, "cured/schema", 1));
    lab.scenario("a ledger that is open", || outages::a_ledger_lost_under_a_loaded_log_is_found(&lab));
    lab.scenario("a stale backup", || outages::a_backup_is_weighed_against_a_deleted_log(&lab));
    outages::strike_and_cure(&lab, &incidents);
    lab.scenario("killed at every step", || rebuilding::messages_outlast_a_rebuild_that_is_killed(&lab));
    lab.scenario("replication", || rebuilding::a_replicated_log_is_not_rebuilt(&lab));
    lab.scenario("a restart", || outages::assert_served_after_a_restart(&lab, &["outage", "cured"]));
}

#[test]
fn outages_on_4_2_4() {
    let time_limit = ["--set", stalling::TIME_LIMIT];
    let Some(lab) = Lab::start("4.2.4", &[QUIET, TRIMMING, time_limit].concat()) else { return };
    lab.populate("cured/schema", 0);
    lab.scenario("a lost schema", || outages::a_lost_schema_is_replaced(&lab, "cured/schema", 1));
    lab.scenario("a ledger that is open", || outages::a_ledger_lost_under_a_loaded_log_is_found(&lab));
    outages::strike_and_cure(&lab, &[outages::ON_EVERY_RELEASE.as_slice(), &outages::ON_4_2_4].concat());
    lab.scenario("unreadable ledgers", || stalling::unreadable_ledgers_time_out_and_are_cured(&lab));
    lab.scenario("silence", || stalling::silence_lasts_until_the_timeout(&lab));
    lab.scenario("stalls and a backlog", || stalling::stalls_and_a_backlog_are_cured(&lab));
    lab.scenario("salvage", || rebuilding::a_salvaged_namespace_goes_on_keeping_messages(&lab));
    lab.scenario("others' trouble", || stalling::namespaces_that_cannot_be_read_stop_no_other(&lab));
    lab.scenario("a restart", || outages::assert_served_after_a_restart(&lab, &["outage", "cured"]));
}

/// Stripes each ledger over three bookies, and rolls over and trims often.
const STRIPED: [&str; 8] = [
    "--bookies=3",
    "--set=managedLedgerDefaultEnsembleSize=3",
    "--set=managedLedgerMaxEntriesPerLedger=25",
    "--set=managedLedgerMinLedgerRolloverTimeMinutes=0",
    QUIET[0],
    QUIET[1],
    TRIMMING[0],
    TRIMMING[1],
];

#[test]
fn reading_the_bookies_of_2_7_4() {
    let Some(lab) = Lab::start("2.7.4", &STRIPED) else { return };
    bookies::populate(&lab);
    lab.scenario("as from the files", || bookies::both_routes_agree_with_the_files(&lab));
    lab.scenario("the open ledger stays open", || bookies::the_open_ledger_stays_open(&lab));
    lab.scenario("a log that is not served", || bookies::a_log_that_no_broker_serves_is_not_loaded(&lab));
    lab.scenario("every command", || bookies::every_command_takes_zookeeper(&lab));
    lab.scenario("changes and compaction", || bookies::a_changing_log_is_read_whole(&lab));
    lab.scenario("a hidden log", || bookies::a_hidden_log_is_read_and_repaired(&lab));
    lab.scenario("a bookie is down", || bookies::one_bookie_may_be_down(&lab));
    lab.scenario("the broker is down", || bookies::the_broker_may_be_down(&lab));
    lab.scenario("many topics", || bookies::requests_do_not_follow_topics(&lab));
    lab.scenario("ZooKeeper's connection breaks", || bookies::a_broken_connection_to_zookeeper_is_replaced(&lab));
    lab.scenario("split stores", || bookies::stores_may_be_split_and_have_chroots(&lab));
    lab.scenario("a later configuration", || bookies::the_configuration_may_be_in_another_store(&lab));
    lab.scenario("a digest login", || bookies_secured::a_login_opens_guarded_nodes(&lab, "digest"));
    lab.scenario("two bookies are down", || bookies::a_bookie_with_the_only_copy_is_named(&lab));
}

#[test]
fn reading_the_bookies_of_4_2_4() {
    let with_ids = ["--secure-storage", "--set-bookie=bookieId=shelf-{index}"];
    let Some(lab) = Lab::start("4.2.4", &[&STRIPED[..], &with_ids].concat()) else { return };
    bookies::populate(&lab);
    lab.scenario("as from the files", || bookies::both_routes_agree_with_the_files(&lab));
    lab.scenario("the open ledger stays open", || bookies::the_open_ledger_stays_open(&lab));
    lab.scenario("a log that is not served", || bookies::a_log_that_no_broker_serves_is_not_loaded(&lab));
    lab.scenario("changes and compaction", || bookies::a_changing_log_is_read_whole(&lab));
    lab.scenario("a lost ledger", || bookies::a_lost_ledger_is_read_and_repaired(&lab));
    lab.scenario("TLS", || bookies_secured::tls_works_or_is_refused_clearly(&lab));
    lab.scenario("a bookie is down", || bookies::one_bookie_may_be_down(&lab));
    lab.scenario("the broker is down", || bookies::the_broker_may_be_down(&lab));
    lab.scenario("a SASL login", || bookies_secured::a_login_opens_guarded_nodes(&lab, "sasl"));
    lab.scenario("two bookies are down", || bookies::a_bookie_with_the_only_copy_is_named(&lab));
}
