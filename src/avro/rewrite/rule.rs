//! What a caller tells the compiler, beyond the two schemas.

use std::sync::Arc;

use serde_json::Value;

/// Gives a string's replacement, or `None` to keep the string.
pub type ReplaceText = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What to do at one dotted path, where matching by name is not enough.
#[derive(Clone)]
pub struct Rule {
    pub path: String,
    pub action: RuleAction,
}

#[derive(Clone)]
pub enum RuleAction {
    /// The target's value where the source has none. Of two fills for one path, the later counts.
    Fill(Value),
    /// The target's value, whatever the source has.
    Set(Value),
    /// The target takes the first of these two sibling fields that has a value. A datum with neither is an error.
    TakeFrom([&'static str; 2]),
    /// Leaving out this value of the source is no loss.
    Harmless(Value),
    /// Leaving out any value of the source is no loss.
    Disposable,
    /// The target's map must not hold this key.
    DropKey(&'static str),
    /// Replaces a string, or each string of a list.
    Rewrite(ReplaceText),
    /// A hint for speed: nearly every datum has the same value here as the datum before it.
    Repeats,
}
