//! ZooKeeper and bookies behind TLS or a login.

use futures_lite::future::block_on;
use zookeeper_client::{Acl, AuthId, Permission};

use crate::bookies::populated;
use crate::lab::Lab;
use crate::zookeeper_tap::ZooKeeperTap;

const CA: &str = "--tls-ca cluster/tls/ca.pem";
const CERTIFICATE: &str = "--tls-cert cluster/tls/client.pem --tls-key cluster/tls/client.key";
/// What ZooKeeper's `DigestAuthenticationProvider.generateDigest` makes of `reader:secret`.
const DIGEST: &str = "reader:TwMYkJISsEPORbrSYGWeRLjeNEk=";

/// The cluster was started with `--secure-storage`.
pub fn tls_works_or_is_refused_clearly(lab: &Lab) {
    let (plain, secure) = (lab.zookeeper(), format!("zk:127.0.0.1:{}", lab.port + 7));
    let inputs = format!("{secure} --zk-tls --bookie-tls {CA} {CERTIFICATE} --namespace 'wire/*' --require-complete");
    assert_eq!(lab.ttls(&inputs), populated());

    lab.run(&format!("inspect {secure} --timeout 2")).exits(1).says("add --zk-tls");
    lab.run(&format!("inspect {secure} --zk-tls {CA} --timeout 2")).exits(1).says("--tls-cert");
    lab.run(&format!("inspect {plain} --bookie-tls {CA}")).exits(1).says("bookie shelf-").says("--tls-cert");
    let stranger = "--tls-ca cluster/tls/client.pem";
    lab.run(&format!("inspect {plain} --bookie-tls {stranger} {CERTIFICATE}"))
        .exits(1)
        .says("invalid peer certificate");
}

/// `scheme` is that of the access list. The broker is down, as it could not read the node either.
pub fn a_login_opens_guarded_nodes(lab: &Lab, scheme: &str) {
    const GUARDED: &str = "/managed-ledgers/wire/wide/persistent";
    let client = lab.zookeeper_client();
    let reader = AuthId::new(scheme, if scheme == "digest" { DIGEST } else { "reader" });
    let guarded = [Acl::new(Permission::READ, reader), Acl::new(Permission::ADMIN, AuthId::anyone())];
    block_on(client.set_acl(GUARDED, &guarded, None)).unwrap();

    let inputs = format!("{} --namespace wire/wide", lab.zookeeper());
    lab.run(&format!("inspect {inputs}")).exits(1).says(GUARDED).says("--zk-login-file");
    std::fs::write(lab.dir().join("wrong.login"), "reader:hunter2").unwrap();
    lab.run(&format!("inspect {inputs} --zk-login-file wrong.login")).exits(1).says(GUARDED).never_says("hunter2");
    std::fs::write(lab.dir().join("right.login"), "\u{feff}reader:secret\r\n").unwrap();
    let mut expected = populated();
    expected.retain(|topic, _| topic.contains("/wire/wide/"));
    let tap = ZooKeeperTap::start(lab, &[]);
    assert_eq!(lab.ttls(&format!("{} --namespace wire/wide --zk-login-file right.login", tap.input)), expected);
    assert_eq!(tap.count("secret") > 0, scheme == "digest", "only that scheme needs the password itself");
    block_on(client.set_acl(GUARDED, &[Acl::new(Permission::ALL, AuthId::anyone())], None)).unwrap();
}
