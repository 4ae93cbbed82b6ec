# Use these values if you apply argocd-cm yourself. The chart then restarts no Pod for an edit of it, and reroll decides.
# You also lose the chart's default exclusions and ignoreResourceUpdates, so start from the argocd-cm that the chart renders.
configs:
  cm:
    create: false
