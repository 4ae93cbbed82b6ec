# Lets Helm 4 run reroll inject as a post-renderer. See docs/delivery.md.
apiVersion: v1
type: postrenderer/v1
name: reroll
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: ${HELM_PLUGIN_DIR}/post-render
