//! Makes text fit a limit without cutting a word.

/// The start of `text`, at most `limit` bytes of it, up to the end of a word. Only a first word can be cut.
pub fn head(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let end = text.floor_char_boundary(limit);
    let last_space = text[..text.floor_char_boundary(limit + 1)].rfind(' ');
    text[..last_space.unwrap_or(end)].trim_end()
}

/// The end of `text`, at most `limit` bytes of it, from the start of a word. Only a last word can be cut.
pub fn tail(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let start = text.ceil_char_boundary(text.len() - limit);
    let is_at_a_word = text[..start].ends_with(' ');
    let first_space = text[start..].find(' ').filter(|_| !is_at_a_word);
    text[start + first_space.unwrap_or(0)..].trim_start()
}

/// `text` if it fits in `limit` bytes. Otherwise its first words, and a mark that more followed.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{} …", head(text, limit)) }
}

/// Joins the first items that fit in `limit` bytes, and counts the rest, as in "a, b, 3 more". The first always shows.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str, limit: usize) -> String {
    let mut items = items.into_iter();
    let mut text = items.next().map(|first| first.as_ref().to_owned()).unwrap_or_default();
    while let Some(item) = items.next() {
        if text.len() + separator.len() + item.as_ref().len() > limit {
            return format!("{text}{separator}{} more", items.count() + 1);
        }
        text.extend([separator, item.as_ref()]);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_is_kept_fits_and_is_whole_words(words in prop::collection::vec("[aé.]{1,5}", 1..20), limit in 10..60_usize) {
            let text = words.join(" ");
            let (head, tail) = (head(&text, limit), tail(&text, limit));
            prop_assert!(head.len() <= limit && tail.len() <= limit);
            let words_of = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
            prop_assert!(words.starts_with(&words_of(head)) && words.ends_with(&words_of(tail)));
        }
    }

    #[test]
    fn a_list_counts_what_does_not_fit() {
        assert_eq!(list(["one", "two", "three"], ", ", 15), "one, two, three");
        assert_eq!(list(["one", "two", "three"], ", ", 14), "one, two, 1 more");
        assert_eq!(list(["one", "two", "three"], ", ", 0), "one, 2 more");
    }
}
