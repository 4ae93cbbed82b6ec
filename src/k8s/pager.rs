//! Reads a list a page at a time, so that any number of objects fits in memory.

use std::ops::Range;

use kube::core::{Request, params::ListParams};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{
    client::Api,
    error::{Error, decode},
    incoming::{Priority, Received},
    stream::List,
};

/// One list, from its first page to its last. A page that is too long for a reply is asked for again, smaller.
pub struct Pager {
    api: Api,
    collection: Request,
    params: ListParams,
    only_metadata: bool,
    priority: Priority,
    is_done: bool,
    /// The resource version of the list, once a page has been read.
    pub version: String,
}

pub struct Page {
    reply: Received,
    /// Where each object is in the reply.
    items: Vec<Range<usize>>,
}

impl Page {
    /// The JSON of each object.
    pub fn objects(&self) -> impl Iterator<Item = &[u8]> {
        self.items.iter().filter_map(|item| self.reply.bytes.get(item.clone()))
    }

    pub fn items<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        self.objects().map(decode).collect()
    }

    pub fn bytes(&self) -> usize {
        self.reply.bytes.len()
    }
}

impl Pager {
    /// The limit in `params` is the size of a page.
    pub fn new(api: &Api, collection: Request, params: ListParams) -> Self {
        let (api, priority, version) = (api.clone(), Priority::Urgent, String::new());
        Self { api, collection, params, only_metadata: false, priority, is_done: false, version }
    }

    #[must_use]
    pub fn only_metadata(self) -> Self {
        Self { only_metadata: true, ..self }
    }

    /// A new pager is urgent.
    #[must_use]
    pub fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    pub fn set_page_size(&mut self, size: u32) {
        self.params.limit = Some(size);
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// `None` after the last page. After an error, the next call asks for the same page.
    pub async fn next(&mut self) -> Result<Option<Page>, Error> {
        while !self.is_done {
            match self.read().await {
                Err(Error::TooLong) if self.params.limit > Some(1) => {
                    self.params.limit = self.params.limit.map(|size| size.div_ceil(8));
                }
                page => return page.map(Some),
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<Page, Error> {
        let request = if self.only_metadata {
            self.collection.list_metadata(&self.params)
        } else {
            self.collection.list(&self.params)
        };
        let reply = self.api.open(request, self.priority).await?.read_to_end().await?;
        let List::<&RawValue> { metadata, items } = decode(&reply.bytes)?;
        self.params.continue_token = metadata.next_page.filter(|token| !token.is_empty());
        (self.is_done, self.version) = (self.params.continue_token.is_none(), metadata.resource_version);
        let place = |json: &str| {
            let start = json.as_ptr().addr() - reply.bytes.as_ptr().addr();
            start..start + json.len()
        };
        let items = items.iter().map(|item| place(item.get())).collect();
        Ok(Page { reply, items })
    }

    /// Reads every page. `keep` drops the items that are not wanted as they arrive, to save memory.
    pub async fn collect<T: DeserializeOwned, K>(mut self, keep: impl Fn(T) -> Option<K>) -> Result<Vec<K>, Error> {
        let mut kept = Vec::new();
        while let Some(page) = self.next().await? {
            kept.extend(page.items()?.into_iter().filter_map(&keep));
        }
        Ok(kept)
    }
}
