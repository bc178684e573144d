---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: deferreduninstalls.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: DeferredUninstall
    listKind: DeferredUninstallList
    plural: deferreduninstalls
    shortNames:
    - duni
    singular: deferreduninstall
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.release.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.release.name
      name: Release
      type: string
    - jsonPath: .status.deferred
      name: Deferred
      type: integer
    - jsonPath: .status.deadline
      name: Deadline
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .status.objects
      name: Objects
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DeferredUninstall records the deletes that Belay has put off in one uninstall of a Helm release.
          Belay writes it, makes the deletes once the release's dependents have gone, and then removes it.
          Label it belay.dev/teardown=released to have them made now, or delete it to cancel them.
          Whoever may write one can have Belay delete objects of a Helm release.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says what is deferred, and what for.
            properties:
              definitions:
                description: Definitions lists the kinds that the release's CRDs define.
                  Their objects are dependents too.
                items:
                  description: ResourceReference names a kind, and where the API serves
                    it.
                  properties:
                    group:
                      description: Group is the API group. Empty means the core group.
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it.
                      type: string
                    resource:
                      description: Resource is the kind's plural name.
                      type: string
                    version:
                      description: Version is a version in which the kind is served.
                      type: string
                  required:
                  - kind
                  - resource
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              deletes:
                description: Deletes lists the deferred deletes. It is empty if every
                  policy is in Audit mode.
                items:
                  description: DeferredDelete is a delete that Helm asked for, and
                    that Belay has yet to make.
                  properties:
                    group:
                      description: Group is the API group. Empty means the core group.
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is empty for a cluster-scoped object.
                      type: string
                    propagationPolicy:
                      description: PropagationPolicy is the one that the request had.
                      enum:
                      - Background
                      - Foreground
                      - Orphan
                      type: string
                    resource:
                      description: Resource is the kind's plural name.
                      type: string
                    uid:
                      description: UID is the object's UID.
                      type: string
                    user:
                      description: User is who sent the request.
                      type: string
                    version:
                      description: Version is a version in which the kind is served.
                      type: string
                  required:
                  - kind
                  - name
                  - resource
                  - uid
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              dependents:
                description: Dependents lists the release's objects that had an awaited
                  finalizer.
                items:
                  description: ObjectReference identifies one object, and no successor
                    of the same name.
                  properties:
                    group:
                      description: Group is the API group. Empty means the core group.
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is empty for a cluster-scoped object.
                      type: string
                    resource:
                      description: Resource is the kind's plural name.
                      type: string
                    uid:
                      description: UID is the object's UID.
                      type: string
                    version:
                      description: Version is a version in which the kind is served.
                      type: string
                  required:
                  - kind
                  - name
                  - resource
                  - uid
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              policies:
                description: Policies names the TeardownPolicies that applied then,
                  those in Audit mode included.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              release:
                description: Release is the revision that was uninstalled.
                properties:
                  name:
                    description: Name is the release's name.
                    type: string
                  namespace:
                    description: Namespace is the release's namespace.
                    type: string
                  revision:
                    description: Revision is the revision's number.
                    format: int64
                    type: integer
                  storageUID:
                    description: StorageUID is the UID of the Secret in which Helm
                      stored the revision.
                    type: string
                required:
                - name
                - namespace
                - revision
                - storageUID
                type: object
              since:
                description: Since is when the uninstall began. Each policy's timeout
                  counts from it.
                format: date-time
                type: string
            required:
            - deletes
            - policies
            - release
            - since
            type: object
          status:
            description: Status says where the uninstall stands.
            properties:
              deadline:
                description: Deadline is when they are made in any case.
                format: date-time
                type: string
              deferred:
                description: Deferred is the number of deletes that have yet to be
                  made.
                format: int32
                type: integer
              message:
                description: Message says what is awaited, or why a delete fails.
                type: string
              objects:
                description: Objects names the first of their objects.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
