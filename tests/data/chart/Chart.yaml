apiVersion: v2
name: app
description: A chart that knows nothing of reroll, and has no value for annotations on its Deployment
version: 1.0.0
