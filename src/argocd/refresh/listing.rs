//! Lists the Applications of one Argo CD a page at a time, so that any number of them fits in memory.

use http::StatusCode;
use kube::core::params::ListParams;

use super::application::{self, Application};
use crate::{
    decide::output::Failure,
    k8s::{
        client::Api,
        collection::Pager,
        error::{ApiError, classify},
    },
};

/// A page should have about this many bytes. The size of an Application grows with its resources.
const PAGE_BYTES: usize = 512 << 10;
const FIRST_PAGE: u32 = 16;
const LARGEST_PAGE: u32 = 100;

/// Can list many times, and remembers how the earlier lists went.
pub struct Listing {
    api: Api,
    /// A controller that serves other namespaces lists them all, so its service account may. Any other may be refused.
    in_all_namespaces: bool,
    page_size: u32,
    /// Set once the first page of a list has been read.
    pages: Option<Pager>,
}

pub struct Page {
    pub applications: Vec<Application>,
    pub is_last: bool,
}

impl Listing {
    pub fn new(api: Api) -> Self {
        Self { api, in_all_namespaces: true, page_size: FIRST_PAGE, pages: None }
    }

    /// Makes the next page the first of a new list.
    pub fn rewind(&mut self) {
        self.pages = None;
    }

    pub async fn next_page(&mut self) -> Result<Page, Failure> {
        loop {
            match self.read_page().await {
                Ok(page) => return Ok(page),
                Err(error) if error.is(StatusCode::FORBIDDEN) && self.in_all_namespaces && self.pages.is_none() => {
                    self.in_all_namespaces = false;
                }
                // The CRD is not installed yet, so there are none.
                Err(error) if error.is(StatusCode::NOT_FOUND) => {
                    return Ok(Page { applications: Vec::new(), is_last: true });
                }
                // The list took so long that the server has forgotten it.
                Err(error) if error.is(StatusCode::GONE) => return Err(Failure::Outdated),
                Err(error) => return Err(classify(&error, application::access())),
            }
        }
    }

    async fn read_page(&mut self) -> Result<Page, ApiError> {
        let namespace = Some(self.api.namespace.as_str()).filter(|_| !self.in_all_namespaces);
        let mut first = None;
        let pages = self.pages.as_mut().unwrap_or_else(|| {
            first.insert(Pager::new(&self.api, application::requests(namespace), ListParams::default()))
        });
        pages.set_page_size(self.page_size);
        let Some(page) = pages.next().await? else { return Ok(Page { applications: Vec::new(), is_last: true }) };
        let (mut applications, is_last) = (page.items::<Application>()?, pages.is_done());
        self.pages = first.or(self.pages.take()).filter(|_| !is_last);

        let would_fit = u32::try_from(PAGE_BYTES * applications.len() / page.bytes().max(1)).unwrap_or(u32::MAX);
        self.page_size = would_fit.clamp(1, LARGEST_PAGE.min(self.page_size * 2));
        applications.retain(|application| application.is_reconciled_from(&self.api.namespace));
        Ok(Page { applications, is_last })
    }
}
