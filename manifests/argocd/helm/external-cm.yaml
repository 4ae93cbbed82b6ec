# argocd-cm is yours to apply, so the chart puts no checksum/cm on the pods and reroll alone decides.
# The chart's default exclusions and ignoreResourceUpdates go with it: start from the argocd-cm that it renders.
configs:
  cm:
    create: false
