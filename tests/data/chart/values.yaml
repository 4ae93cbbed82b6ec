a: "1"
replicas: 1
podAnnotations: {}
migrate: false
