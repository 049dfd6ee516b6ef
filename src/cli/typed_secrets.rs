//! Keeps a password or a token that was typed in the wrong place out of the messages that quote the command line.

use std::ffi::OsString;
use std::path::Path;

use clap::{Command, CommandFactory};

const MASK: &str = "********";
/// A flag with one of these in its name takes a secret, or a file that holds one.
const WORDS: [&str; 8] =
    ["token", "password", "secret", "credential", "login", "auth-params", "tls-key", "private-key"];
/// A shorter secret could as well be a part of one of the message's own words.
const DISTINCT_LENGTH: usize = 8;

/// The parts of the arguments that may be secrets, longest first.
#[derive(Default)]
pub struct TypedSecrets(Vec<String>);

/// Whether it names a file, or one that is missing from a folder that exists.
fn is_path(word: &str) -> bool {
    let path = Path::new(word);
    path.exists() || path.parent().is_some_and(|folder| folder != "/" && folder.is_dir())
}

/// What in a word is a secret by its form: a token, a key, a URL's user or query, or a credential's value.
fn by_form(word: &str) -> impl Iterator<Item = &str> {
    let after = |mark: &str| word.find(mark).map(|at| &word[at + mark.len()..]);
    let address = after("://").unwrap_or(word);
    let user = address.rsplit_once('@').map(|(user, _)| user).filter(|user| address != word || user.contains(':'));
    let query = address.split_once('?').filter(|_| address != word).map(|(_, query)| query);
    let web_token = word.find("eyJ").map(|at| &word[at..]);
    let assigned = word.split_once(['=', ':']).filter(|(name, _)| is_for_a_secret(name)).map(|(_, value)| value);
    let whole = [user, query, web_token, assigned, after("Bearer "), after("Basic "), after("data:")];
    // A PEM text starts like a flag, and is quoted only up to its first `=`, so each of its lines counts alone.
    let bodies = after("-----BEGIN ").into_iter().flat_map(|pem| pem.split("-----").skip(1).step_by(2));
    whole.into_iter().flatten().chain(bodies.flat_map(|body| body.split(['\r', '\n', ' ', '='])))
}

/// The password of `user:password`. A host with its port, a `zk:` address and a path with a folder are no logins.
fn password_of_login(word: &str) -> Option<&str> {
    let (user, password) = word.split_once(':')?;
    let is_port = password.split(',').next()?.parse::<u16>().is_ok();
    (!is_port && user != "zk" && !user.starts_with('-') && !word.contains('/')).then_some(password)
}

/// A flag's value, such as a topic or a file to write, can look like a login, and remedies repeat it.
fn takes_a_value(flag: &str) -> bool {
    let cli = super::Cli::command();
    let known = cli.get_subcommands().chain([&cli]).flat_map(Command::get_arguments);
    known.filter(|known| known.get_action().takes_values()).any(|known| match flag.strip_prefix("--") {
        Some(long) => known.get_long() == Some(long),
        None => flag.starts_with('-') && known.get_short().is_some_and(|short| flag.ends_with(short)),
    })
}

fn is_for_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word))
}

impl TypedSecrets {
    pub fn among(arguments: impl IntoIterator<Item = OsString>) -> Self {
        let words: Vec<_> = arguments.into_iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (mut secrets, mut is_in_json, mut is_after_user) = (Vec::new(), false, false);
        for [before, word] in words.array_windows() {
            let is_flag = |word: &str| word.starts_with('-');
            let takes_a_secret =
                is_flag(before) && !before.contains('=') && is_for_a_secret(before) && before != "--show-secrets";
            let is_value = (takes_a_secret || is_in_json || is_after_user || before == "Bearer") && !is_flag(word);
            // A shell splits JSON that is not quoted at its spaces.
            is_in_json = is_value && (is_in_json || word.starts_with('{')) && !word.ends_with('}');
            // A login that is typed in place of its file is two words.
            is_after_user = takes_a_secret && before.contains("login") && !is_path(word);
            let password = password_of_login(word).filter(|_| !takes_a_value(before));
            let parts = is_value.then_some(word.as_str()).into_iter().chain(password).chain(by_form(word));
            let is_file =
                |part: &str| if part == word { is_path(word) } else { Path::new(word).exists() || is_path(part) };
            secrets.extend(parts.filter(|part| !part.trim().is_empty() && !is_file(part)));
        }
        // What is printed has been escaped for the terminal.
        let spellings = |secret: &str| [secret.to_owned(), super::text::escape(secret).into_owned()];
        let mut secrets: Vec<_> = secrets.into_iter().flat_map(spellings).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.dedup();
        TypedSecrets(secrets)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hide(&self, message: &str) -> String {
        self.0.iter().fold(message.to_owned(), |message, secret| {
            let (mut hidden, mut copied) = (String::new(), 0);
            for (at, _) in message.match_indices(secret) {
                let (before, after) = (&message[..at], &message[at + secret.len()..]);
                let is_in_a_word = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
                if secret.len() >= DISTINCT_LENGTH || !is_in_a_word {
                    hidden.extend([&message[copied..at], MASK]);
                    copied = at + secret.len();
                }
            }
            hidden + &message[copied..]
        })
    }
}
