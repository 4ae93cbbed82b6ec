# A HelmRelease that keeps Reloader's annotation in its values.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chartRef: {kind: OCIRepository, name: app-template}
  values:
    controllers:
      web:
        annotations: {reloader.stakater.com/auto: "true"}
