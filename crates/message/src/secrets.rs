//! Keeping the secret parts of a URL, its password and its signed query, out of all that is shown.

/// `text` with every URL in it as [`public_url`] gives it.
pub fn without_secrets(text: &str) -> String {
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(mark) = rest.find("://") {
        let start = rest[..mark].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric()).len();
        let word = rest[start..].split(|letter: char| letter.is_whitespace() || letter == '`').next().unwrap_or("");
        let url = &word[..word.trim_end_matches([':', ',', ';', ')', '\'', '"']).len().max(mark + 3 - start)];
        shown += &rest[..start];
        shown += &public_url(url);
        rest = &rest[start + url.len()..];
    }
    shown + rest
}

/// A URL without its user, password and query.
///
/// In a store's path `?` may be a wildcard, and Azure puts the container before an `@`, so there only `?name=` starts a
/// query, and only `user:password@` is secret.
pub fn public_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let is_web = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let starts_query = |&at: &usize| is_web || rest[at + 1..].split_once('=').is_some_and(|(name, _)| is_name(name));
    let rest = &rest[..rest.match_indices('?').map(|(at, _)| at).find(starts_query).unwrap_or(rest.len())];
    let host = rest.split('/').next().unwrap_or(rest);
    // An AWS secret may hold a slash, so whatever follows a colon and is not a port runs on to the last `@`.
    let is_port = |after: &str| after.parse::<u16>().is_ok();
    let has_password = host.split_once(':').is_some_and(|(name, after)| !name.starts_with('[') && !is_port(after));
    let user = if has_password { rest.rfind('@') } else { host.rfind('@').filter(|_| is_web) };
    format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_and_passwords_go_and_the_rest_stays() {
        for (text, shown) in [
            ("cannot read https://h/a.csv?sig=a/b&c=d: gone", "cannot read https://h/a.csv: gone"),
            ("'HTTP://token@h:80/a@b?x', `http://u:p@h/é`", "'HTTP://h:80/a@b', `http://h/é`"),
            ("s3://KEY:se/cret@bucket/a and az://box/a?sv=1&sig=2", "s3://bucket/a and az://box/a"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
        for plain in ["s3://b/year=202?/m=1/*.csv", "abfs://box@account.example/a", "a ://: b", "http://[::1]:9/a@b"] {
            assert_eq!(without_secrets(plain), plain);
        }
    }
}
