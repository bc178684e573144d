---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ownershippolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: OwnershipPolicy
    listKind: OwnershipPolicyList
    plural: ownershippolicies
    shortNames:
    - opol
    singular: ownershippolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner.kind
      name: Owner
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .status.children.bound
      name: Bound
      type: integer
    - jsonPath: .status.children.pending
      name: Pending
      type: integer
    - jsonPath: .status.children.orphaned
      name: Orphaned
      type: integer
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
          OwnershipPolicy ties children to the owners that their marks name, wherever
          the two live, so that the children go when their owner does.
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
            description: Spec says which objects are children, who owns them and how
              they go.
            properties:
              cascadeLimit:
                description: |-
                  CascadeLimit is how many children a cascade may delete, chains counted, before it
                  pauses for approval. Owners that are deleted together count together. At the
                  timeout the owner is let go, and its children are reported as orphans.
                format: int32
                minimum: 0
                type: integer
              childFinalizer:
                default: Observe
                description: |-
                  ChildFinalizer is Observe: children carry a finalizer that Belay removes as
                  soon as they are deleted; Hold: a child deleted while its owner is going
                  stays until the owner's other finalizers have cleared; or None: labels only.
                enum:
                - Observe
                - Hold
                - None
                type: string
              children:
                description: Children selects the objects that may be owned.
                properties:
                  kinds:
                    description: Kinds lists the kinds of the children.
                    items:
                      description: Kind names a kind of object, in whichever version
                        the cluster prefers.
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
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  match:
                    description: 'Match is a CEL expression over child: a further
                      filter, not a security boundary.'
                    maxLength: 4096
                    type: string
                  namespaceSelector:
                    description: |-
                      NamespaceSelector selects the namespaces of the children. A Namespace is
                      matched by its own labels; other cluster-scoped children always match.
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
                  selector:
                    description: Selector selects children by their labels.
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
                - kinds
                type: object
              delay:
                description: |-
                  Delay is how long after the owner has gone its children are deleted. An owner of
                  that name that is back in time gets them back. It needs deleteChildren: AfterOwner.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              deleteChildren:
                default: AfterFinalizers
                description: |-
                  DeleteChildren is AfterFinalizers: once the owner's other finalizers have
                  cleared; Immediately: as soon as the owner's deletion begins; or AfterOwner:
                  after the owner has gone, by 5 seconds or by delay, for a dispatcher that
                  would otherwise create the children again.
                enum:
                - AfterFinalizers
                - Immediately
                - AfterOwner
                type: string
              keepIf:
                description: |-
                  KeepIf is a CEL expression over child, owner, namespaceObject and related,
                  evaluated just before a claim would end. Where it is true the child stays,
                  as after --cascade=orphan. It carries a dispatcher's own opt-outs.
                maxLength: 4096
                type: string
              keepWhile:
                description: |-
                  KeepWhile is a CEL expression over child, owner and namespaceObject. A
                  child for which it has been false for 30 seconds is pruned.
                maxLength: 4096
                type: string
              mode:
                default: Enforce
                description: |-
                  Mode is Enforce, or Audit: report what would happen in status and events,
                  and write nothing on children or owners.
                enum:
                - Enforce
                - Audit
                type: string
              order:
                description: |-
                  Order is First for children that go before all of their owner's others, so that
                  offboarding begins by revoking access. Unset, they go in the wave of their kind.
                enum:
                - First
                type: string
              orphanGrace:
                description: |-
                  OrphanGrace is how long after Belay finds that an owner vanished unseen its
                  children are pruned. Unset, they are reported and never deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              owner:
                description: Owner says what owns them, and how a child names it.
                properties:
                  from:
                    description: |-
                      From says where a child names its owner. Absent, the belay.dev/owner
                      annotations do.
                    properties:
                      name:
                        description: Name is where the child holds "name" or "namespace/name"
                          of its owner.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                      namespace:
                        description: Namespace is where the child holds its owner's
                          namespace. It goes with name.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                      ownerReferences:
                        description: |-
                          OwnerReferences reads native references, even those that Kubernetes can't
                          follow, and the belay.dev/owner annotations.
                        type: boolean
                      suffixMatch:
                        description: |-
                          SuffixMatch is for a name that may have more words before the owner's, as in TEMPLATE-STATEFULSET.
                          The whole name and what follows each hyphen in it may then name an owner, and this CEL
                          expression over child and owner says which of those objects are. It goes with name.
                        maxLength: 4096
                        type: string
                      uid:
                        description: UID is where the child holds its owner's UID.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                    type: object
                  group:
                    default: ""
                    description: Group is the owner's API group, without a version.
                      Empty means the core group.
                    maxLength: 253
                    type: string
                  kind:
                    description: Kind is the owner's kind as manifests spell it, such
                      as ConfigMap.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespaceSelector:
                    description: |-
                      NamespaceSelector says where a namespaced owner may live. Absent, it must be
                      in the child's namespace; {} allows every namespace.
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
                  selector:
                    description: Selector selects owners by their labels.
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
              pendingGrace:
                description: |-
                  PendingGrace is how long a child may name an owner that Belay has never seen
                  before it is pruned. A restore must bring the owner back within that time.
                  Unset, pending children are reported and never deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              pruneLimit:
                default: 100
                description: |-
                  PruneLimit is how many prunes may happen in an hour before they pause for
                  approval. With 0, every prune needs approval.
                format: int32
                minimum: 0
                type: integer
              related:
                description: |-
                  Related names one more object that keepIf may read, such as the rule that
                  dispatched the child. It is null in the expression if it doesn't exist.
                properties:
                  group:
                    default: ""
                    description: Group is the API group, without a version. Empty
                      means the core group.
                    maxLength: 253
                    type: string
                  kind:
                    description: Kind is the kind as manifests spell it, such as Secret.
                    maxLength: 63
                    minLength: 1
                    type: string
                  match:
                    description: |-
                      Match is a CEL expression over child and related. It finds the first object in the
                      child's namespace that is not being deleted, and for which it is true or fails.
                    maxLength: 4096
                    type: string
                  name:
                    description: Name is where the child holds "name" or "namespace/name"
                      of the object.
                    properties:
                      annotation:
                        description: Annotation is the key of one of the child's annotations.
                        maxLength: 317
                        type: string
                      field:
                        description: 'Field is "name": the child''s own name.'
                        enum:
                        - name
                        type: string
                      label:
                        description: Label is the key of one of the child's labels.
                        maxLength: 317
                        type: string
                      pattern:
                        description: |-
                          Pattern is an RE2 expression whose first group is the result. Text that it
                          doesn't match is no mark.
                        maxLength: 512
                        type: string
                      value:
                        description: Value is fixed text.
                        maxLength: 317
                        type: string
                    type: object
                  namespace:
                    description: Namespace is where the child holds the object's namespace.
                      It goes with name, and the default is the child's own.
                    properties:
                      annotation:
                        description: Annotation is the key of one of the child's annotations.
                        maxLength: 317
                        type: string
                      field:
                        description: 'Field is "name": the child''s own name.'
                        enum:
                        - name
                        type: string
                      label:
                        description: Label is the key of one of the child's labels.
                        maxLength: 317
                        type: string
                      pattern:
                        description: |-
                          Pattern is an RE2 expression whose first group is the result. Text that it
                          doesn't match is no mark.
                        maxLength: 512
                        type: string
                      value:
                        description: Value is fixed text.
                        maxLength: 317
                        type: string
                    type: object
                required:
                - kind
                type: object
              sharedKeys:
                description: |-
                  SharedKeys is a CEL expression over owner and child that lists this owner's
                  keys in a shared child's data and binaryData. They go with the owner,
                  unless a remaining owner yields them too.
                maxLength: 4096
                type: string
              timeout:
                default: 1h
                description: |-
                  Timeout is how long a cascade waits for a child to go. After it Belay
                  deletes the remaining children, lets the owner go and records a warning.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
            required:
            - children
            - owner
            type: object
          status:
            description: Status says whether the policy is in force, and counts its
              children.
            properties:
              children:
                description: Children counts the children by state. In Audit mode
                  it counts what they would be.
                properties:
                  bound:
                    description: Bound children are tied to an owner that exists.
                    format: int32
                    type: integer
                  contested:
                    description: Contested children were created again after a prune.
                    format: int32
                    type: integer
                  copied:
                    description: Copied objects got their mark inside another object's
                      binding.
                    format: int32
                    type: integer
                  kept:
                    description: Kept children have outlived their owner on request.
                    format: int32
                    type: integer
                  orphaned:
                    description: Orphaned children have outlived their owner.
                    format: int32
                    type: integer
                  pending:
                    description: Pending children name an owner that Belay has not
                      seen.
                    format: int32
                    type: integer
                  prunable:
                    description: Prunable children are due to be pruned. They also
                      count in one other state.
                    format: int32
                    type: integer
                  scheduled:
                    description: Scheduled children go when the policy's delay has
                      passed, unless their owner comes back.
                    format: int32
                    type: integer
                  unreadable:
                    description: Unreadable children have a mark, a binding or an
                      expression that can't be evaluated.
                    format: int32
                    type: integer
                type: object
              conditions:
                description: |-
                  Conditions are Ready: the policy is in force; Paused: deletions wait for
                  approval; and Degraded: part of its work fails.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              recentPrunes:
                description: RecentPrunes counts the prunes of the last hour, so that
                  pruneLimit outlasts a restart.
                items:
                  description: PruneCount is the number of prunes begun in one minute.
                  properties:
                    count:
                      description: Count is the number of prunes.
                      format: int32
                      type: integer
                    time:
                      description: Time is the end of that minute.
                      format: date-time
                      type: string
                  required:
                  - count
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stampedKinds:
                description: |-
                  StampedKinds lists the kinds, of children and owners, that may carry this
                  policy's stamps. Belay records a kind before it stamps it, so that it can
                  remove the stamps after the kind has left the spec.
                items:
                  description: Kind names a kind of object, in whichever version the
                    cluster prefers.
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
                  required:
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
