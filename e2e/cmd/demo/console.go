package main

import (
	"fmt"
	"strings"

	"belay.dev/belay/e2e/internal/founding"
)

func introduce(scenario founding.Scenario) {
	title := scenario.Letter + ". " + scenario.Title
	fmt.Printf("\n\n%s\n%s\n%s\n", title, strings.Repeat("=", len(title)), scenario.Story)
}

// console narrates on standard output.
type console struct{}

func (console) Did(step string) {
	if strings.HasPrefix(step, "kubectl ") {
		step = "$ " + step
	}
	fmt.Printf("  %s\n", step)
}

func (console) Applied(manifest string) {
	fmt.Printf("  One policy is applied:\n      %s\n", strings.ReplaceAll(manifest, "\n", "\n      "))
}

func (console) Saw(subject, observed string, fault bool) {
	if fault {
		observed += "   <-- the fault"
	}
	fmt.Printf("    | %-33s %s\n", subject+":", observed)
}
