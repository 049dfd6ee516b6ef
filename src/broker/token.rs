//! The token of a run, which can be replaced while the run goes on.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use oauth2::TokenResponse as _;

use super::access::{read_text, unusable};
use super::issuer::Issuer;
use super::{Access, Error};

/// The part of its life after which an issued token is replaced.
const RENEWAL_POINT: f64 = 0.75;

pub struct Token {
    origin: TokenOrigin,
    held: Mutex<HeldTokens>,
}

enum TokenOrigin {
    Given,
    File(PathBuf),
    Issuer(Box<Issuer>),
}

#[derive(Default)]
struct HeldTokens {
    /// The last is in use. A server can still quote the others.
    all: Vec<String>,
    /// When the last was asked for, and for how many seconds it is good, if its issuer said.
    life: Option<(Instant, f64)>,
}

impl HeldTokens {
    /// 1 at the moment that the token expires.
    fn age(&self) -> f64 {
        self.life.map_or(0.0, |(start, seconds)| start.elapsed().as_secs_f64() / seconds)
    }
}

impl Token {
    pub fn of(access: &Access) -> Result<Option<Self>, Error> {
        let (origin, first) = match (&access.token_file, &access.oauth2, &access.token) {
            (Some(path), ..) => (TokenOrigin::File(path.clone()), Some(read_token(path)?)),
            (_, Some(settings), _) => (TokenOrigin::Issuer(Issuer::new(settings, access)?.into()), None),
            (.., Some(token)) => {
                let malformed = Error::Credentials("the token is empty, or holds spaces or line breaks");
                (TokenOrigin::Given, Some(clean_token(token).ok_or(malformed)?))
            }
            (None, None, None) => return Ok(None),
        };
        Ok(Some(Token { origin, held: HeldTokens { all: Vec::from_iter(first), life: None }.into() }))
    }

    /// The token to send now. Threads that need a new one wait for the first of them to get it.
    pub fn current(&self) -> Result<String, Error> {
        let mut held = self.held();
        if held.all.is_empty() || held.age() >= RENEWAL_POINT {
            // An issuer that is down for a moment does not matter while the last token is good.
            self.fetch(&mut held)
                .or_else(|error| if held.all.is_empty() || held.age() >= 1.0 { Err(error) } else { Ok(()) })?;
        }
        Ok(held.all.last().cloned().unwrap_or_default())
    }

    /// Gets another token in place of one that a broker no longer takes, and says whether there is one.
    pub fn replace(&self, refused: &str) -> Result<bool, Error> {
        let mut held = self.held();
        let is_in_use = |held: &HeldTokens| held.all.last().is_some_and(|last| last == refused);
        if is_in_use(&held) || matches!(self.origin, TokenOrigin::File(_)) {
            self.fetch(&mut held)?;
        }
        Ok(!is_in_use(&held))
    }

    pub fn scrub(&self, text: &str) -> String {
        self.held().all.iter().rev().fold(text.to_owned(), |text, token| text.replace(token, "(token)"))
    }

    fn held(&self) -> MutexGuard<'_, HeldTokens> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fetch(&self, held: &mut HeldTokens) -> Result<(), Error> {
        let token = match &self.origin {
            TokenOrigin::Given => None,
            // A file that is just being rewritten has no newer token.
            TokenOrigin::File(path) => read_token(path).ok(),
            TokenOrigin::Issuer(issuer) => {
                let (start, issued) = (Instant::now(), issuer.issue()?);
                let malformed =
                    Error::Credentials("the OAuth 2 issuer's token is empty, or holds spaces or line breaks");
                let token = clean_token(issued.access_token().secret()).ok_or(malformed)?;
                held.life = issued.expires_in().filter(|life| !life.is_zero()).map(|life| (start, life.as_secs_f64()));
                Some(token)
            }
        };
        if token.as_ref() != held.all.last() {
            held.all.extend(token);
        }
        Ok(())
    }
}

fn read_token(path: &Path) -> Result<String, Error> {
    clean_token(&read_text(path)?).ok_or_else(|| unusable(path, "it should hold one token and no more"))
}

fn clean_token(text: &str) -> Option<String> {
    let text = text.trim();
    let token = text.strip_prefix("token:").or(text.strip_prefix("Bearer ")).unwrap_or(text);
    (!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_again_once_its_token_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "first\n").unwrap();
        let token = Token::of(&Access { token_file: Some(file.path().into()), ..Access::default() }).unwrap().unwrap();
        for (content, is_replaced, in_use) in
            [("first", false, "first"), ("", false, "first"), ("second", true, "second")]
        {
            std::fs::write(&file, content).unwrap();
            assert_eq!((token.replace("first"), token.current()), (Ok(is_replaced), Ok(in_use.into())));
        }
        assert_eq!(token.scrub("first, second"), "(token), (token)");
    }
}
