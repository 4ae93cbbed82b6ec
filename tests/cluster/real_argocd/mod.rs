//! reroll beside the real Argo CD. These tests need `ARGOCD_BINARY` and `ARGOCD_SOURCE`: see `scripts/test`.

mod applications;
mod gate;
mod mutants;
mod no_effect;
mod secrets;
mod self_managed;
mod test_bed;
mod time_to_effect;
