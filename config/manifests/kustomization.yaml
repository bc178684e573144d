# The chart with its default values, less the uninstall hook. `make manifests` renders belay.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - belay.yaml
