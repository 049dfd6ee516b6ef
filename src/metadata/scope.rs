//! Which namespaces something speaks for.

use wildmatch::WildMatch;

/// One selection of namespaces, by names or globs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamespaceFilter {
    /// Every namespace if empty.
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

/// The namespaces that pass every one of the filters. Each export can add one. The default is every namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NamespaceScope(pub Vec<NamespaceFilter>);

/// Pulsar allows neither of these characters in a namespace's name (`NamedEntity`).
pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

pub fn matches(pattern: &str, namespace: &str) -> bool {
    if is_glob(pattern) { WildMatch::new(pattern).matches(namespace) } else { pattern == namespace }
}

/// What a [`NamespaceFilter`] of these patterns says of `namespace`.
pub fn selects(included: &[String], excluded: &[String], namespace: &str) -> bool {
    let is_in = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, namespace));
    (included.is_empty() || is_in(included)) && !is_in(excluded)
}

impl NamespaceScope {
    pub fn new(included: &[String], excluded: &[String]) -> Self {
        let is_everything = included.is_empty() && excluded.is_empty();
        NamespaceScope(Vec::from_iter(
            (!is_everything).then(|| NamespaceFilter { included: included.into(), excluded: excluded.into() }),
        ))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.0.iter().all(|filter| selects(&filter.included, &filter.excluded, namespace))
    }

    /// Leaves the namespaces that are in `other` too.
    pub fn narrow(&mut self, other: &NamespaceScope) {
        for filter in &other.0 {
            if !self.0.contains(filter) {
                self.0.push(filter.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_narrowing_only_takes_namespaces_away() {
        let members = |scope: &NamespaceScope| ["a/x", "a/y", "a/yy", "b/x"].map(|name| scope.contains(name));
        let mut scope = NamespaceScope::new(&[], &[]);
        assert_eq!((members(&scope), scope.is_everything()), ([true; 4], true));
        scope.narrow(&NamespaceScope::new(&["a/*".into()], &[]));
        assert_eq!((members(&scope), scope.is_everything()), ([true, true, true, false], false));
        scope.narrow(&NamespaceScope::new(&[], &["a/?".into()]));
        assert_eq!(members(&scope), [false, false, true, false]);
        scope.narrow(&NamespaceScope::new(&["b/x".into()], &[]));
        assert_eq!(members(&scope), [false; 4]);
    }
}
