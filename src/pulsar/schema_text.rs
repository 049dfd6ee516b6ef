//! The text of a stored schema. Every namespace stores its own copy of the same few, so equal texts are shared.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

/// More than the releases that one cluster is likely to have run.
const REMEMBERED: usize = 32;

static RECENT: Mutex<VecDeque<SchemaText>> = Mutex::new(VecDeque::new());

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchemaText(Arc<(String, [u8; 32])>);

impl SchemaText {
    /// What Pulsar's schema locator knows the text by.
    pub fn sha256(&self) -> &[u8] {
        &self.0.1
    }
}

impl From<&str> for SchemaText {
    fn from(text: &str) -> Self {
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = recent.iter().find(|known| ***known == *text) {
            return known.clone();
        }
        let new = SchemaText(Arc::new((text.to_owned(), Sha256::digest(text).into())));
        if text.len() <= crate::limits::SCHEMA_BYTES {
            recent.truncate(REMEMBERED - 1);
            recent.push_front(new.clone());
        }
        new
    }
}

impl std::ops::Deref for SchemaText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.0
    }
}

impl serde::Serialize for SchemaText {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for SchemaText {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| text.as_str().into())
    }
}
