//! Inputs are told by their structure. Noise and strays are passed over, and nothing that could be a row is.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Run, Scratch, assert_converts, bookies_and, capture, command, files, run};

fn row(local: &str, policies: Value) -> String {
    json!({"topic": format!("persistent://t/n/{local}"), "policies": policies}).to_string()
}

fn cat(text: impl AsRef<[u8]>) -> Run {
    Run::of(&mut command("cat", &["-"]), text.as_ref())
}

/// As `jq -C` does it, under a prompt that sets the terminal's title.
fn coloured(json: &str) -> String {
    let painted = json.replace('{', "\x1b[1;39m{\x1b[0m").replace("\":", "\"\x1b[0m\x1b[1;39m:");
    format!("\x1b]0;ops@bookie\x07\x1b[01;32mops\x1b[00m$ cat\r\n\x1b[?2004l\r{painted}\x1b[0m\n")
}

#[test]
fn no_name_inside_a_row_changes_what_the_file_is_taken_for() {
    let words =
        ["ledgers", "lastConfirmedEntry", "getSchemaResponses", "--------- Lid=", "ledgerID: 1 LedgerMetadata{"];
    for word in words {
        let rows = cat(row(word, json!({"subscriptionPolicies": {word: {}}}))).exits(0).json_lines();
        assert_eq!(rows[0]["policies"]["subscriptionPolicies"], json!({word: {"dispatchRate": null}}));
    }
}

#[test]
fn no_name_inside_stats_changes_what_the_file_is_taken_for() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let folder = scratch.copy(&simple.join("dumps/acme/orders"));
    let mut stats: Value = serde_json::from_slice(&fs::read(folder.join("stats.json")).unwrap()).unwrap();
    stats["cursors"]["topic"] = json!({"properties": {"policies": 1, "global": 1}});
    fs::write(folder.join("stats.json"), stats.to_string()).unwrap();
    assert_converts(&simple, &[folder], "2.8.4", &["acme/orders"], "complete");
}

#[test]
fn escape_codes_hide_nothing() {
    let [first, second] = ["a", "b"].map(|local| row(local, json!({"messageTTLInSeconds": 1})));
    for text in
        [format!("{first}\n{}", coloured(&second)), coloured(&first) + &second, format!("{first}\n\x1bP\n{second}")]
    {
        assert_eq!(cat(text).exits(0).json_lines().len(), 2);
    }
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let folder = scratch.copy(&simple.join("dumps/acme/orders"));
    for file in files(&folder) {
        let text = fs::read_to_string(&file).unwrap();
        let is_json = file.extension().unwrap() == "json";
        fs::write(file, if is_json { coloured(&text) } else { text.replace("Lid=", "\x1b[31mLid\x1b[m=") }).unwrap();
    }
    assert_converts(&simple, &[folder], "2.8.4", &["acme/orders"], "complete");
}

#[test]
fn a_line_around_json_is_noise_unless_it_has_a_key_of_a_row() {
    let [first, second] = ["a", "b"].map(|local| row(local, json!({"messageTTLInSeconds": 1, "maxMessageSize": 2})));
    for noise in
        ["\"main\" #1 prio=5", "INFO config: {\"serviceUrl\": null}", "[WARN] {no}", "$ jq .topic", "100 --:--:--"]
    {
        assert_eq!(cat(format!("{noise}\n{first}{noise}\n{second}\n{noise}")).exits(0).json_lines().len(), 2);
    }
    let tails = (1..second.find("\"topic\"").unwrap()).map(|start| second[start..].to_owned());
    let marked = ["# ", "> ", "\u{feff}", "rows:2:"].map(|mark| format!("{mark}{second}"));
    for part in tails.step_by(7).chain(marked).chain(["1,\"maxMessageSize\":2}}".into()]) {
        cat(format!("{first}\n{part}\n")).exits(1).says("line 2");
    }
}

#[test]
fn a_row_that_was_appended_in_another_form_is_no_noise() {
    let [first, second] = ["a", "b"].map(|local| row(local, json!({})) + "\r\n");
    cat(format!("{first}{}\n", json!(second))).exits(1).says("line 2").says("outside any JSON object");
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes));
        for mixed in [[first.clone().into(), utf16(&second)], [utf16(&first), second.clone().into()]] {
            cat(mixed.concat()).exits(1).says("line 2").says("another encoding");
        }
    }
}

#[test]
fn rows_are_read_in_a_list_on_one_line_and_from_cat_json() {
    let (scratch, busy) = (Scratch::new(), capture("busy-4.2.4"));
    let printed = run("cat --json --show-secrets", &bookies_and(&busy, &["zookeeper"])).exits(0);
    let (report, rows) = (printed.json(), printed.json()["topics"].take());
    let on_one_line = rows.as_array().unwrap().iter().map(Value::to_string).collect();
    for text in [printed.stdout.clone(), format!("{report:#}"), format!("{rows:#}"), on_one_line] {
        assert_converts(&busy, &[scratch.write("rows", text)], "4.2.4", &[], "unproven");
    }
    cat(&printed.stdout[..printed.stdout.find("\n]").unwrap_or(printed.stdout.len() - 9)]).exits(1).says("cut short");
    cat(run("cat --history", &[&busy.join("expected.jsonl")]).exits(0).stdout).exits(1).says("only a final state");

    let mut salvaged = report;
    salvaged["namespaces"][0]["verdict"] = "incomplete".into();
    cat(salvaged.to_string()).exits(1).says("salvaged from incomplete inputs");
}

#[test]
fn every_shape_of_all_schema_versions_is_read() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let folder = scratch.copy(&simple.join("dumps/acme/orders"));
    let stored: Value = serde_json::from_slice(&fs::read(folder.join("schemas.json")).unwrap()).unwrap();
    let text = stored["getSchemaResponses"][0]["data"].as_str().unwrap();
    let [encoded, parsed] = [BASE64_STANDARD.encode(text).into(), serde_json::from_str::<Value>(text).unwrap()];
    let versions = [
        json!({"name": "__change_events", "schema": encoded, "schemaDefinition": text, "type": "AVRO"}),
        json!({"name": "__change_events", "schema": encoded, "type": "AVRO"}),
        json!({"name": "__change_events", "schema": parsed, "type": "AVRO"}),
    ];
    for saved in
        versions.iter().flat_map(|version| [format!("{version:#}\n{version:#}\n"), format!("[{version},{version}]")])
    {
        fs::write(folder.join("schemas.json"), saved).unwrap();
        assert_converts(&simple, &files(&folder), "2.8.4", &["acme/orders"], "complete");
    }
}

#[test]
fn strays_in_a_walked_folder_are_skipped_and_counted() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("simple-2.7.4"));
    let inputs =
        bookies_and(&copy, &["zookeeper", "admin"]).into_iter().filter(|path| path.exists()).collect::<Vec<_>>();
    let before = assert_converts(&copy, &inputs, "2.8.4", &[], "complete")["files"].take();

    let mut strays = Vec::new();
    for file in inputs.iter().flat_map(|input| files(input)) {
        let (name, bytes) = (file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        let mut names = vec![format!(".{name}.Ab12Cd"), format!("._{name}"), format!(".rsync-partial/{name}")];
        if name.starts_with("log.") || name.starts_with("snapshot.") {
            names.extend([format!("{name}~"), format!("{name}.part"), format!("{name} (1)")]);
        }
        strays
            .extend(names.into_iter().map(|name| (file.with_file_name(name), bytes[..bytes.len().min(700)].to_vec())));
    }
    let logs = [
        "10:00 INFO stats {\"ledgers\": []}\n\"main\" #1 prio=5\n",
        "10:00 INFO  org.apache.bookkeeper.client.LedgerCreateOp - Opened ledgerID: 7 as LedgerMetadata{state=OPEN}\n",
        "{\"level\":\"INFO\",\"stats\":{\"lastConfirmedEntry\":\"1:1\"}}\n{\"level\":",
        "{\"ledgers\": 5}",
    ];
    strays.extend(
        logs.iter()
            .enumerate()
            .map(|(index, log)| (copy.join(format!("bookie0/broker{index}.log")), log.as_bytes().into())),
    );
    strays.iter().for_each(|(path, bytes)| drop(scratch.write(path, bytes)));
    let after = assert_converts(&copy, &inputs, "2.8.4", &[], "complete")["files"].take();
    assert_eq!(after["read"], before["read"]);
    assert_eq!(after["skipped"], before["skipped"].as_u64().unwrap() + strays.len() as u64);
}

#[test]
fn damaged_stats_in_a_walked_folder_are_no_stray() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let folder = scratch.copy(&simple.join("dumps/acme/orders"));
    let stats =
        format!("{:#}", serde_json::from_slice::<Value>(&fs::read(folder.join("stats.json")).unwrap()).unwrap());
    for (damaged, cause) in [(&stats[1..], "outside any JSON object"), (&stats[..stats.len() - 1], "cut short")] {
        fs::write(folder.join("stats.json"), damaged).unwrap();
        run("cat", &[&folder]).exits(1).says("stats.json, line").says(cause);
    }
}
