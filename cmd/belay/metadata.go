package main

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// metadataFlag is a repeatable KEY=VALUE flag for labels or annotations. Unlike
// pflag's own map flag, it leaves the commas and quotes in a value alone.
type metadataFlag struct {
	values   *map[string]string
	validate func(map[string]string, *field.Path) field.ErrorList
}

func (metadataFlag) Type() string { return "key=value" }

func (f metadataFlag) String() string {
	if len(*f.values) == 0 {
		return ""
	}
	return fmt.Sprint(*f.values)
}

func (f metadataFlag) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("must be KEY=VALUE")
	}
	// The API server would otherwise refuse every write of the webhook configurations.
	if errs := f.validate(map[string]string{key: value}, nil); len(errs) > 0 {
		return errors.New(errs[0].Detail)
	}
	if *f.values == nil {
		*f.values = map[string]string{}
	}
	(*f.values)[key] = value
	return nil
}
