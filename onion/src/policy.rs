//! Whether a Content-Security-Policy lets a page load dummies. The proxy never loosens one.

/// `policies` is a header's or a `<meta>`'s value. A policy that names its own host is taken as a
/// refusal, which only moves the padding into the page.
pub(crate) fn allows_dummies(policies: &str) -> bool {
    policies.to_ascii_lowercase().split(',').all(|policy| {
        // Of two directives with one name, the first counts (CSP 3, section 2.2.1).
        let sources = |name| {
            let mut directives = policy.split(';').map(str::split_ascii_whitespace);
            directives.find_map(|mut words| (words.next() == Some(name)).then_some(words))
        };
        let sources = sources("img-src").or_else(|| sources("default-src"));
        sources.is_none_or(|mut sources| sources.any(|source| ["'self'", "*"].contains(&source)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_policy_must_allow_images_from_the_site() {
        for allowing in ["", "script-src 'none'", "default-src 'none'; IMG-SRC data: 'Self'"] {
            assert!(allows_dummies(allowing), "{allowing}");
        }
        for refusing in [
            "default-src 'none'",
            "default-src *; img-src",
            "img-src data:; img-src *",
            "img-src *, default-src https:",
        ] {
            assert!(!allows_dummies(refusing), "{refusing}");
        }
    }
}
