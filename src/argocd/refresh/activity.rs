//! Reports whether any Application is syncing, while a restart waits for that.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{application::Application, listing::Listing};
use crate::{
    decide::{dependents::Activity, input::Observation, output::Failure},
    k8s::watch::Observer,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A pause is this many times as long as the look before it, so that a large install is asked less often.
const PAUSE_FACTOR: u32 = 4;

/// Looks again and again. A watch would deliver every Application in full at each of its frequent status updates.
pub async fn follow(Observer { api, reporter }: Observer) {
    let mut listing = Listing::new(api);
    loop {
        let started = Instant::now();
        let activity = look(&mut listing).await.unwrap_or_else(|failure| {
            tracing::warn!(?failure, "cannot tell whether Applications are syncing, so the restart does not wait");
            Activity::Unknown(failure)
        });
        reporter.report(Observation::Activity(activity)).await;
        sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
    }
}

async fn look(listing: &mut Listing) -> Result<Activity, Failure> {
    listing.rewind();
    let mut activity = Activity::Idle;
    loop {
        let page = listing.next_page().await?;
        if let Some(syncing) = page.applications.iter().find(|application| application.is_syncing()) {
            return Ok(Activity::Syncing(format!("the Application {}", syncing.qualified_name())));
        }
        if page.applications.iter().any(Application::awaits_a_refresh) {
            activity = Activity::Refreshing;
        }
        if page.is_last {
            return Ok(activity);
        }
    }
}
