//! What the released binary's `replay`, `verify` and `repair` promised.

use serde_json::Value;

use crate::interface::assert_runs_as_recorded;
use crate::lab::Lab;
use crate::tool::numbered;

/// The namespace, topic and files are those of the recording, which was made on 4.2.4.
pub fn exit_codes_and_json_fields_are_kept(lab: &Lab) {
    lab.create_namespace("released/n", 0);
    lab.create_topic("persistent://released/n/t00000");
    for (name, topics, first_ttl) in [("first", 3, 60), ("fewer", 2, 100), ("more", 5, 60)] {
        lab.replay_file(name, "4.2.4", numbered("released/n", topics, first_ttl));
    }
    assert_runs_as_recorded("runs-on-a-cluster.json", &[], |line, exit| lab.run(line).exits(exit).stdout);
    lab.await_policy("persistent://released/n/t00000", "messageTTL", "", &Value::from(60));
}
