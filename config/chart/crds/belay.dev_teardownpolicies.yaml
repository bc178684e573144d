---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: teardownpolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: TeardownPolicy
    listKind: TeardownPolicyList
    plural: teardownpolicies
    shortNames:
    - tpol
    singular: teardownpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.heldCount
      name: Held
      type: integer
    - jsonPath: .spec.timeout
      name: Timeout
      type: string
    - jsonPath: .spec.scope
      name: Scope
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TeardownPolicy holds RBAC, or whatever else it lists, in a terminating namespace or
          in a Helm release that is being uninstalled, until the finalizers that need it have cleared.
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
            default: {}
            description: Spec says what is held, where, and until when. Every field
              is optional.
            properties:
              failurePolicy:
                default: Fail
                description: |-
                  FailurePolicy says what happens to namespace deletions while Belay is down.
                  Fail: they wait. Ignore: they go on unprotected, as a Helm uninstall always does.
                enum:
                - Fail
                - Ignore
                type: string
              hold:
                description: |-
                  Hold lists what stays until the dependents have gone. With neither this nor HoldNeeded, that is every
                  Role, RoleBinding and ServiceAccount. In a namespace, holding Pods holds NetworkPolicies too.
                items:
                  description: Hold selects objects that stay until the dependents
                    have gone.
                  properties:
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                    selector:
                      description: Selector selects objects of the kind by their labels.
                        Absent, all are held.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  required:
                  - kind
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              holdNeeded:
                description: |-
                  HoldNeeded holds what each dependent needs, beside what Hold lists: the operator behind
                  its finalizer, whatever that operator runs on, and the objects that its spec names.
                type: boolean
              mode:
                default: Enforce
                description: |-
                  Mode is Enforce, or Audit: report what would be held in status and events,
                  and hold nothing.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: |-
                  NamespaceSelector selects the namespaces, or the Helm releases by their namespace.
                  Belay's own is never held, and neither is the namespace kube-system.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              scope:
                default: Namespace
                description: |-
                  Scope is Namespace, for the deletion of a namespace, or HelmRelease, for the
                  uninstall of a Helm release, whose cluster-scoped objects count too.
                enum:
                - Namespace
                - HelmRelease
                type: string
              timeout:
                default: 1h
                description: Timeout is how long after the deletion or the uninstall
                  began the hold ends in any case.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              waitFor:
                default: {}
                description: WaitFor says which finalizers make an object a dependent.
                properties:
                  exceptFinalizers:
                    description: ExceptFinalizers lists, as globs, finalizers that
                      are not awaited.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  finalizers:
                    default:
                    - '*'
                    description: Finalizers lists the awaited finalizers as globs,
                      in which * matches a slash too.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  kinds:
                    description: Kinds lists the kinds of dependents. The default
                      is every kind.
                    items:
                      description: Awaited selects objects whose finalizers a teardown
                        waits for.
                      properties:
                        group:
                          default: ""
                          description: Group is the API group, without a version.
                            Empty means the core group.
                          maxLength: 253
                          type: string
                        kind:
                          description: Kind is the kind as manifests spell it, such
                            as Secret.
                          maxLength: 63
                          minLength: 1
                          type: string
                        selector:
                          description: Selector selects objects of the kind by their
                            labels. Absent, all count.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
            type: object
          status:
            description: Status says whether the policy is in force, and what it holds
              now.
            properties:
              conditions:
                description: 'Conditions has Ready: the policy is in force, and Degraded:
                  one of Belay''s writes is refused.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              held:
                description: Held lists the 50 oldest of them.
                items:
                  description: HeldNamespace is a terminating namespace that waits
                    for its dependents, or a Helm release in a namespace that does.
                  properties:
                    awaiting:
                      description: Awaiting names the first of them with their finalizers,
                        and any kind that can't be listed.
                      type: string
                    deadline:
                      description: Deadline is when it is released in any case.
                      format: date-time
                      type: string
                    deferred:
                      description: Deferred is no longer set.
                      format: int32
                      type: integer
                    dependents:
                      description: Dependents is the number of objects that it waits
                        for.
                      format: int32
                      type: integer
                    helmRelease:
                      description: HelmRelease is the name of the Helm release, under
                        a policy of that scope.
                      type: string
                    name:
                      description: Name is the namespace's name.
                      type: string
                    since:
                      description: Since is when its deletion began.
                      format: date-time
                      type: string
                  required:
                  - awaiting
                  - deadline
                  - dependents
                  - name
                  - since
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              heldCount:
                description: HeldCount is the number of namespaces or Helm releases
                  held now, or in Audit mode, that would be.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
