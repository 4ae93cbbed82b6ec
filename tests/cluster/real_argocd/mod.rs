//! reroll beside the real Argo CD. These tests need `ARGOCD_BINARY` and `ARGOCD_SOURCE`: see `scripts/test`.

mod test_bed;
