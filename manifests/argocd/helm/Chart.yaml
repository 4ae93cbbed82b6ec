apiVersion: v2
name: reroll-values
description: Installs nothing. It prints reroll's values for the argo-cd chart, with the lists from your own values joined in.
version: 0.1.0
