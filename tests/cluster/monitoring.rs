//! The alerts and the dashboard of manifests/monitoring, in a real Prometheus that scrapes real sidecars.
