package noharm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// The deletions fall between these moments. Before the first, the operators and tools get going.
const firstDeletion, lastDeletion = 2 * time.Second, 12 * time.Second

// story is an owner with children in two namespaces, a few traits that make it hard, and one way to delete it.
type story struct {
	name     string
	traits   []trait
	deletion deletion
	at       time.Duration
	// files are the shipped files whose TeardownPolicies select its namespaces, if the run applies them.
	files []string
}

// shortTimeout says that the story has a wait that only a timeout can end, and so needs policies with a short one.
// Every other story has the default of an hour, so a needless wait can't hide behind it.
func (s *story) shortTimeout() bool { return s.traits[0].needsTimeout }

func (s *story) String() string {
	var traits []string
	for _, t := range s.traits {
		traits = append(traits, t.name)
	}
	return fmt.Sprintf("%s (%s; %s; under %s)", s.name, strings.Join(traits, ", "), s.deletion.name, strings.Join(s.files, ", "))
}

// admits says whether a trait can join the story's.
func (s *story) admits(extra trait) bool {
	// An unprotected uninstall leaves a finalizer whose operator has gone.
	abandons := slices.ContainsFunc(s.traits, func(t trait) bool { return t.spoils(extra) || extra.spoils(t) })
	needsTimeout := extra.needsTimeout || abandons
	repeats := slices.ContainsFunc(s.traits, func(t trait) bool { return t.name == extra.name })
	misleading := slices.ContainsFunc(s.traits, func(t trait) bool { return t.misleads(extra) || extra.misleads(t) })
	if needsTimeout && !s.shortTimeout() {
		return false
	}
	return extra.allows(s.deletion) && !repeats && !misleading
}

// drawStories deals each trait in turn as the lead of a story, which is deleted in a way that
// the lead makes hard, and adds up to two more traits at random.
func drawStories(random *rand.Rand, count int, files []string) []*story {
	deck := slices.Clone(traits)
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	if count == 0 {
		count = len(deck)
	}
	stories := make([]*story, count)
	for i := range stories {
		lead := deck[i%len(deck)]
		s := &story{name: fmt.Sprintf("story%03d", i), traits: []trait{lead}, at: firstDeletion + time.Duration(random.Int64N(int64(lastDeletion-firstDeletion)))}
		ways := slices.DeleteFunc(slices.Clone(deletions), func(d deletion) bool {
			// The first deal takes only the deletions that are hardest for the lead, so that a short run meets them all.
			return i < len(deck) && d.target != lead.target || !lead.allows(d)
		})
		s.deletion = ways[random.IntN(len(ways))]
		for range 2 {
			extra := deck[random.IntN(len(deck))]
			if s.admits(extra) {
				s.traits = append(s.traits, extra)
			}
		}
		s.files = drawFiles(random, files)
		for _, t := range s.traits {
			if t.file != "" && !slices.Contains(s.files, t.file) {
				s.files = append(s.files, t.file)
			}
		}
		stories[i] = s
	}
	return stories
}
