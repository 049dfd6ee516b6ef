//! The Java that `scripts/pulsar-lab` runs, and what a test does on a machine without it.

use std::io::Write;
use std::process::Command;

pub fn program() -> String {
    std::env::var("PULSAR_LAB_JAVA").unwrap_or("java".into())
}

/// The jars of a Pulsar release.
pub fn classpath(release: &str) -> String {
    let lab = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/pulsar-lab");
    let run = Command::new(lab).args(["classpath", release]).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    String::from_utf8(run.stdout).unwrap().trim().to_owned()
}

/// Whether Pulsar's jars can be fetched and run. If not, it says that the test is skipped; under CI it fails.
pub fn is_available() -> bool {
    let runs = |program: &str, flag| Command::new(program).arg(flag).output().is_ok_and(|run| run.status.success());
    let has_all = runs(&program(), "-version") && runs("mvn", "--version") && runs("python3", "--version");
    has_all || skip("Java 17, Maven and Python 3 to run Pulsar")
}

/// As [`is_available`], for the Java that Pulsar 5 needs.
#[allow(dead_code, reason = "only the live tests run Pulsar 5")]
pub fn is_21_available() -> bool {
    let program = std::env::var("PULSAR_LAB_JAVA_21").unwrap_or_else(|_| program());
    let printed = Command::new(program).arg("--version").output().map(|run| run.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let major = printed.split([' ', '.']).nth(1).and_then(|number| number.parse::<u32>().ok());
    major >= Some(21) || skip("Java 21, as `java` or in PULSAR_LAB_JAVA_21")
}

fn skip(needs: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "this test needs {needs}, and CI is set");
    // The test harness hides what `eprintln!` prints for a test that passes.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED: {test} needs {needs}");
    false
}
