package ownership

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// BindingVersion is the version of the format of belay.dev/bindings.
const BindingVersion = 1

var errNewerBinding = errors.New("it was written by a newer Belay")

// Claim is what ties a child to one owner.
type Claim struct {
	// Policies names the policies under which the claim holds.
	Policies []string
	// Owner lacks its name while a claim by UID is pending.
	Owner object.Ref
	// UID is empty while a claim by name is pending.
	UID   types.UID
	State State
	// Since is when the claim was found orphaned, when its owner went if it is
	// scheduled, and when it was found pending if a pendingGrace applies.
	Since time.Time
	// Undefined says that an orphaned claim's owner went with its CRD.
	Undefined bool
	// Final says that an orphaned claim's owner was seen to be deleted, but that this never takes
	// the child: the delete may have been an orphaning one, or its cascade was not approved.
	Final bool
	// OwnerVersion is the version of the owner at which the claim became contested.
	OwnerVersion string
}

// Binding is the content of the belay.dev/bindings annotation.
type Binding struct {
	// For is the object that the binding was issued for. Admission comes before
	// a name is generated, so GenerateName stands in until the controller has seen the object.
	For          object.Ref
	GenerateName string
	Claims       []Claim
}

type storedBinding struct {
	Version int           `json:"v"`
	For     storedRef     `json:"for"`
	Claims  []storedClaim `json:"claims"`
}

type storedRef struct {
	Kind         string `json:"kind"`
	Namespace    string `json:"namespace,omitempty"`
	Name         string `json:"name,omitempty"`
	GenerateName string `json:"generateName,omitempty"`
}

type storedClaim struct {
	Policies     []string  `json:"policies"`
	Owner        string    `json:"owner"`
	UID          types.UID `json:"uid,omitempty"`
	State        State     `json:"state"`
	Since        time.Time `json:"since,omitzero"`
	Undefined    bool      `json:"undefined,omitempty"`
	Final        bool      `json:"final,omitempty"`
	OwnerVersion string    `json:"ownerVersion,omitempty"`
}

// ReadBinding returns an object's binding, which is empty if it has none or it can't be read.
func ReadBinding(o *object.Object) (Binding, error) {
	text, ok := o.Annotations[v1alpha1.AnnotationBindings]
	if !ok {
		return Binding{}, nil
	}
	b, err := parseBinding(text)
	if err != nil {
		return Binding{}, fmt.Errorf("annotation %s can't be read: %w", v1alpha1.AnnotationBindings, err)
	}
	return b, nil
}

func parseBinding(text string) (Binding, error) {
	var stored storedBinding
	err := jsonv2.Unmarshal([]byte(text), &stored)
	if err != nil {
		// The slower decoder goes on past a field of another shape, and so still reads the version.
		_ = json.Unmarshal([]byte(text), &stored)
	}
	switch {
	case stored.Version > BindingVersion:
		return Binding{}, errNewerBinding
	case err != nil || stored.Version != BindingVersion || stored.For.Kind == "" || len(stored.Claims) == 0:
		return Binding{}, errors.New("it is not a binding; remove it to have it issued again")
	}
	b := Binding{
		For:          object.Ref{Kind: schema.ParseGroupKind(stored.For.Kind), Namespace: stored.For.Namespace, Name: stored.For.Name},
		GenerateName: stored.For.GenerateName,
		Claims:       make([]Claim, len(stored.Claims)),
	}
	for i, c := range stored.Claims {
		kind, rest, _ := strings.Cut(c.Owner, "/")
		namespace, name := splitName(rest)
		b.Claims[i] = Claim{
			Policies: c.Policies, Owner: object.Ref{Kind: schema.ParseGroupKind(kind), Namespace: namespace, Name: name},
			UID: c.UID, State: c.State, Since: c.Since, Undefined: c.Undefined, Final: c.Final, OwnerVersion: c.OwnerVersion,
		}
		if !b.Claims[i].wellFormed() {
			return Binding{}, fmt.Errorf("claim %d is damaged; remove the annotation to have it issued again", i+1)
		}
	}
	return b, nil
}

func (c Claim) wellFormed() bool {
	if c.Owner.Kind.Kind == "" || len(c.Policies) == 0 {
		return false
	}
	if c.State == Pending || c.State == Copied {
		return true
	}
	return transitions[c.State] != nil &&
		c.Owner.Name != "" && !strings.ContainsAny(c.Owner.Name, "/%") && isUID(string(c.UID)) &&
		(c.State != Orphaned && c.State != Scheduled || !c.Since.IsZero())
}

func (b Binding) encode() string {
	stored := storedBinding{
		Version: BindingVersion,
		For:     storedRef{Kind: b.For.Kind.String(), Namespace: b.For.Namespace, Name: b.For.Name, GenerateName: b.GenerateName},
		Claims:  make([]storedClaim, len(b.Claims)),
	}
	for i, c := range b.Claims {
		stored.Claims[i] = storedClaim{
			Policies: c.Policies, Owner: c.Owner.String(), UID: c.UID, State: c.State,
			Since: c.Since, Undefined: c.Undefined, Final: c.Final, OwnerVersion: c.OwnerVersion,
		}
	}
	// Strings, booleans and times that were parsed or read from a clock always encode.
	text, _ := json.Marshal(stored)
	return string(text)
}

// issuedFor says whether the binding is the object's own.
func (b Binding) issuedFor(o *object.Object) bool {
	if b.For.Name == "" {
		return b.For.Kind == o.Kind && b.For.Namespace == o.Namespace && o.GenerateName != "" && b.GenerateName == o.GenerateName
	}
	return b.For == o.Ref
}
