//! Text in an encoding that no byte order mark names is refused, with the cause, wherever it is given.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Run, Scratch, capture, command, files, run};

const UNMARKED: &str = "as UTF-16 without a byte order mark does. Save it as UTF-8";
const NOT_UTF8: &str = "is not UTF-8, and no byte order mark names another encoding. Save the file as UTF-8";

fn unmarked_utf16(text: &str) -> [Vec<u8>; 2] {
    [u16::to_le_bytes, u16::to_be_bytes].map(|to_bytes| text.encode_utf16().flat_map(to_bytes).collect())
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|letter| u8::try_from(letter).unwrap()).collect()
}

fn name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

#[test]
fn an_input_in_unmarked_utf16_is_refused_whether_named_or_in_a_folder() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let folder = scratch.copy(&simple.join("dumps/acme/orders"));
    let listing = fs::read(simple.join("other-dumps/listledgers-meta.txt")).unwrap();
    fs::write(folder.join("listing.txt"), listing).unwrap();
    for file in files(&folder) {
        let text = fs::read_to_string(&file).unwrap();
        for saved in unmarked_utf16(&text) {
            fs::write(&file, saved).unwrap();
            for input in [&file, &folder] {
                run("cat", &[input]).exits(1).says(name(&file)).says(UNMARKED);
            }
        }
        fs::write(&file, text).unwrap();
    }
}

#[test]
fn a_bookies_own_text_files_are_read_in_marked_utf16_and_refused_in_unmarked() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let (bookie, zookeeper) = (scratch.copy(&simple.join("bookie0")), simple.join("zookeeper"));
    let rows = || run("cat --require-complete", &[&bookie, &zookeeper]);
    let expected = rows().exits(0).json_lines();
    let own: Vec<_> = files(&bookie).into_iter().filter(|file| ["VERSION", "lastId"].contains(&name(file))).collect();
    assert_eq!(own.len(), 3);
    for file in own {
        let text = fs::read_to_string(&file).unwrap();
        for saved in unmarked_utf16(&text) {
            fs::write(&file, saved).unwrap();
            rows().exits(1).says(name(&file)).says(UNMARKED);
        }
        for saved in unmarked_utf16(&format!("\u{feff}{text}")) {
            fs::write(&file, saved).unwrap();
            assert_eq!(rows().exits(0).json_lines(), expected);
        }
        fs::write(&file, text).unwrap();
    }
}

#[test]
fn json_lines_in_another_encoding_are_refused_but_a_prompt_above_them_is_not() {
    let row = r#"{"topic":"persistent://a/b/café","global":false,"policies":{"maxProducerPerTopic":1}}"#;
    let cat = |input: &[u8]| Run::of(&mut command("cat", &["-"]), input);
    for saved in unmarked_utf16(row) {
        cat(&saved).exits(1).says(UNMARKED);
    }
    cat(&latin1(&format!("\n{row}"))).exits(1).says("line 2").says(NOT_UTF8);
    let rows = cat(&[latin1("zoé$ cat rows\n"), row.into()].concat()).exits(0).json_lines();
    assert_eq!(rows[0]["topic"], "persistent://a/b/café");
}

#[test]
fn a_file_that_a_flag_names_is_refused_in_another_encoding() {
    let scratch = Scratch::new();
    let bookie = capture("simple-2.7.4").join("bookie0");
    // The files are read before any connection is made, so nothing needs to answer here.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = PathBuf::from(format!("https://{}", listener.local_addr().unwrap()));
    let text = "hunter2\ncafé\n";
    let [little, big] = unmarked_utf16(text);
    for (flag, input) in [
        ("--schema", &bookie),
        ("--ledger-password-file", &bookie),
        ("--client-conf", &url),
        ("--token-file", &url),
        ("--tls-ca", &url),
    ] {
        for (saved, cause) in [(&little, UNMARKED), (&big, UNMARKED), (&latin1(text), &format!("line 2 {NOT_UTF8}"))] {
            let file = scratch.write("given.txt", saved);
            let refused = run(&format!("cat {flag}"), &[&file, input]).exits(1).says("given.txt").says(cause);
            assert!(!refused.mentions("hunter2"), "{flag}");
        }
    }
}
