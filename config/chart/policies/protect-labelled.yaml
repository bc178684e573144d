# An object labelled belay.dev/protect=true can't be deleted, nor can anything that would take it along.
# See docs/protection-policy.md.
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata:
  name: labelled
spec:
  objects:
    - {group: "", kind: Namespace, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: "", kind: PersistentVolume, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: "", kind: PersistentVolumeClaim, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: "", kind: Secret, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: "", kind: ConfigMap, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: "", kind: Service, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: apps, kind: Deployment, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: apps, kind: StatefulSet, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: apps, kind: DaemonSet, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: batch, kind: CronJob, selector: {matchLabels: {belay.dev/protect: "true"}}}
    - {group: apiextensions.k8s.io, kind: CustomResourceDefinition, selector: {matchLabels: {belay.dev/protect: "true"}}}
