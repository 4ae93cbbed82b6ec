//! A source's `managedFields`: who wrote its keys, and when.

use serde::Deserialize;

use super::{error::Error, string_map::StringMap};
use crate::model::{clock::Time, key_names::KeyNames, writers::Writers};

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct ManagedFields<'a>(Vec<Manager<'a>>);

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Manager<'a> {
    #[serde(rename = "manager")]
    name: String,
    time: Option<Time>,
    #[serde(rename = "fieldsV1")]
    fields: Fields<'a>,
}

/// Each has an entry `f:KEY` for every key that the manager owns.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Fields<'a> {
    #[serde(rename = "f:data")]
    data: StringMap<'a>,
    #[serde(rename = "f:binaryData")]
    binary_data: StringMap<'a>,
    #[serde(rename = "f:stringData")]
    string_data: StringMap<'a>,
}

impl<'a> Manager<'a> {
    fn key_lists(&self) -> impl Iterator<Item = StringMap<'a>> {
        let Fields { data, binary_data, string_data } = self.fields;
        [data, binary_data, string_data].into_iter().filter(|list| list.is_present())
    }
}

impl ManagedFields<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The last write by a manager that owns any key.
    pub fn last_edit(&self) -> Option<Time> {
        self.0.iter().filter(|manager| manager.key_lists().next().is_some()).filter_map(|manager| manager.time).max()
    }

    /// Of several managers that share a key, the one that wrote last is named.
    pub fn writers(&self, keys: &KeyNames) -> Result<Writers, Error> {
        let mut oldest_first: Vec<&Manager<'_>> = self.0.iter().filter(|manager| !manager.name.is_empty()).collect();
        oldest_first.sort_by_key(|manager| manager.time);
        let mut writers = Writers::new(keys.clone());
        for manager in oldest_first {
            for list in manager.key_lists() {
                list.for_each(|field, _| {
                    if let Some(key) = field.strip_prefix("f:") {
                        writers.note(&manager.name, key);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(writers)
    }
}
