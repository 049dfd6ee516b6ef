//! Which of several schemas that fit a namespace's events is its own.

use super::*;
use crate::wire::RELEASE;

/// Fits every event, and gives it another meaning.
fn rival_document() -> String {
    let text = RELEASE.text.replace("messageTTLInSeconds", "messageTTLInMinutes");
    json!({"getSchemaResponses": [{"version": 0, "type": "AVRO", "data": text}]}).to_string()
}

#[test]
fn a_document_belongs_to_the_stats_beside_it() {
    let mut cluster = cluster(1, 0);
    let schema = cluster.namespace(ORDERS).schema_ledger.unwrap();
    cluster.bookies[0].lose(schema, ..);
    let copier = Copier::new(&cluster);
    let paths = [copier.bookies(cluster.moment()), copier.all_stats(cluster.moment())].concat();
    fs::write(paths[2].join("schemas.json"), rival_document()).unwrap();
    assert_complete(&plain(&paths), ORDERS, &cluster.now.policies(ORDERS));
}

#[test]
fn a_vendors_schema_that_zookeeper_locates_outranks_a_document() {
    let mut cluster = cluster(1, 0);
    cluster.store_schema(ORDERS, &format!(" {}", RELEASE.text));
    let copier = Copier::new(&cluster);
    let paths = [copier.files(cluster.moment()), vec![copier.save_lines(&[rival_document()])]].concat();
    assert_all_true(&plain(&paths), &cluster, "cluster");
}
